//! `--dry-run`.

use serde_json::json;

use crate::base::text::{count, escape_controls, escape_line};
use crate::capability::catalog::Catalog;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, eprint, paint, print, print_json};
use crate::cli::render::trailer;
use crate::config::Host;
use crate::run::{RunSpec, prepare};
use crate::types::{Envelope, Status};

pub fn show(context: &Context, request: RunSpec, host: &Host, catalog: &Catalog) -> CommandResult {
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
        print(paint(
            BOLD,
            format!("═══ {} (about {tokens} tokens)", escape_line(&label)),
        ));
        for (index, (role, text)) in [
            ("system", &prompt.system),
            ("user", &prompt.shared),
            ("user, this step only", &prompt.own),
        ]
        .into_iter()
        .enumerate()
        {
            match previous.get(index) {
                _ if text.is_empty() => {}
                Some(same) if same == text => print(paint(DIM, format!("─── {role}: as above"))),
                _ => print(format!(
                    "{}\n{}",
                    paint(DIM, format!("─── {role}")),
                    escape_controls(text)
                )),
            }
        }
        previous = [prompt.system, prompt.shared];
    }
    envelope.notices.push("dry run: nothing was sent".into());
    envelope.notices.extend(
        prepared
            .check_fit(&estimate)
            .err()
            .map(|failure| failure.message),
    );
    if context.json {
        print_json(&Envelope {
            output: json!({"prompts": prompts, "estimated_input_tokens": estimate.input_tokens}),
            ..envelope
        });
    } else {
        let requests = count(estimate.requests as usize, "first request");
        print(paint(
            BOLD,
            format!(
                "═══ {requests}, about {} input tokens. Each tool round sends its step's prompt again.",
                estimate.input_tokens
            ),
        ));
        eprint(trailer::render(&envelope));
        envelope
            .notices
            .iter()
            .for_each(|notice| eprint(format!("note: {notice}")));
    }
    Ok(Status::Ok)
}
