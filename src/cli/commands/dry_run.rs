//! `--dry-run`: the first request of each pass, with nothing sent.

use serde_json::json;

use crate::base::text::{count, escape_controls, escape_line};
use crate::capability::catalog::Catalog;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, eprint, paint, print, print_json};
use crate::cli::render::trailer;
use crate::config::Host;
use crate::model::Prompt;
use crate::run::{Prepared, RunSpec, prepare};
use crate::types::{Failure, Status};

pub fn show(context: &Context, spec: RunSpec, host: &Host, catalog: &Catalog) -> CommandResult {
    let prepared = prepare(spec, host, catalog)?;
    let estimate = prepared.stage.estimate(host)?;
    let mut envelope = prepared.envelope();
    envelope.notices.push("dry run: nothing was sent".into());
    envelope
        .notices
        .extend(prepared.notices().into_iter().map(String::from));
    if let Err(failure) = estimate.check_fit(prepared.spec.options.flags.caps) {
        envelope.notices.push(failure.message);
    }
    if context.json {
        let mut prompts = Vec::new();
        for request in prepared.stage.first_requests() {
            let request = request?;
            prompts.push(json!({
                "step": request.pass.to_string(),
                "backend": request.plan.backend,
                "system": request.prompt.system,
                "user": request.prompt.user(),
                "estimated_tokens": request.prompt.estimate_tokens(),
            }));
        }
        envelope.output =
            json!({"prompts": prompts, "estimated_input_tokens": estimate.input_tokens});
        print_json(&envelope);
        return Ok(Status::Ok);
    }
    print_prompts(&prepared)?;
    let requests = count(estimate.requests as usize, "first request");
    let total = format!(
        "═══ {requests}, about {} input tokens. Each tool round sends its step's prompt again.",
        estimate.input_tokens
    );
    print(paint(BOLD, total));
    eprint(trailer::render(&envelope));
    for notice in &envelope.notices {
        eprint(format!("note: {}", escape_line(notice)));
    }
    Ok(Status::Ok)
}

fn print_prompts(prepared: &Prepared) -> Result<(), Failure> {
    let mut previous = Prompt::default();
    for request in prepared.stage.first_requests() {
        let request = request?;
        let prompt = request.prompt;
        let pass = escape_line(&request.pass.to_string());
        print(paint(
            BOLD,
            format!("═══ {pass} (about {} tokens)", prompt.estimate_tokens()),
        ));
        print_block("system", &prompt.system, &previous.system);
        print_block("user", &prompt.shared, &previous.shared);
        print_block("user, this step only", &prompt.own, "");
        previous = prompt;
    }
    Ok(())
}

/// A block that the pass before had too is not printed again.
fn print_block(role: &str, text: &str, previous: &str) {
    if text.is_empty() {
        return;
    }
    if text == previous {
        print(paint(DIM, format!("─── {role}: as above")));
    } else {
        print(paint(DIM, format!("─── {role}")));
        print(escape_controls(text));
    }
}
