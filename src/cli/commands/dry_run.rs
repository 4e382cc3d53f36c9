//! `--dry-run`.

use serde_json::json;

use crate::catalog::Catalog;
use crate::cli::Ending;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, paint, say, say_json, tell};
use crate::cli::render::trailer;
use crate::host::Host;
use crate::outcome::{Envelope, Status};
use crate::run::{Request, prepare};
use crate::text::{count, inert, inert_line};

pub fn show(context: &Context, request: Request, host: &Host, catalog: &Catalog) -> Ending {
    let prepared = prepare(request, host, catalog)?;
    let estimate = prepared.estimate(host)?;
    let mut envelope = prepared.envelope();
    let (mut prompts, mut previous) = (Vec::new(), [String::new(), String::new()]);
    for job in prepared.prompts() {
        let (label, plan, prompt) = job?;
        let tokens = prompt.estimate_tokens();
        if context.json {
            prompts.push(json!({"step": label, "backend": plan.backend, "system": prompt.system, "user": prompt.user(), "estimated_tokens": tokens}));
            continue;
        }
        say(paint(BOLD, format!("═══ {} (about {tokens} tokens)", inert_line(&label))));
        for (index, (role, text)) in
            [("system", &prompt.system), ("user", &prompt.shared), ("user, this step only", &prompt.own)]
                .into_iter()
                .enumerate()
        {
            match previous.get(index) {
                _ if text.is_empty() => {}
                Some(same) if same == text => say(paint(DIM, format!("─── {role}: as above"))),
                _ => say(format!("{}\n{}", paint(DIM, format!("─── {role}")), inert(text))),
            }
        }
        previous = [prompt.system, prompt.shared];
    }
    envelope.notices.push("dry run: nothing was sent".into());
    envelope.notices.extend(prepared.check_fit(&estimate).err().map(|failure| failure.message));
    if context.json {
        say_json(&Envelope {
            output: json!({"prompts": prompts, "estimated_input_tokens": estimate.input_tokens}),
            ..envelope
        });
    } else {
        let requests = count(estimate.requests as usize, "first request");
        say(paint(
            BOLD,
            format!(
                "═══ {requests}, about {} input tokens. Each tool round sends its step's prompt again.",
                estimate.input_tokens
            ),
        ));
        tell(trailer::render(&envelope));
        envelope.notices.iter().for_each(|notice| tell(format!("note: {notice}")));
    }
    Ok(Status::Ok)
}
