//! `--dry-run`: the first request of each pass, with nothing sent.

use serde_json::{Value, json};

use super::describe::describe_stage;
use crate::base::json::plain;
use crate::base::text::{count, escape_controls, escape_line};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Action;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, eprint, paint, print, print_json};
use crate::cli::render::trailer;
use crate::config::Host;
use crate::model::Prompt;
use crate::run::{Prepared, RunSpec, StagePreview, prepare, preview};
use crate::types::{Failure, Status};

pub fn show(context: &Context, spec: RunSpec, host: &Host, catalog: &Catalog) -> CommandResult {
    let caps = spec.options.flags.caps;
    let mut stages = Vec::new();
    let mut only = None;
    let mut envelope = if spec.capability.workflow.is_some() {
        let preview = preview(&spec, host, catalog)?;
        stages = preview.stages;
        preview.envelope
    } else {
        only.insert(prepare(spec, host, catalog)?).envelope()
    };
    let of_stages = stages.iter().filter_map(|stage| stage.prepared.as_ref());
    let all: Vec<&Prepared> = only.iter().chain(of_stages).collect();

    envelope.notices.push("dry run: nothing was sent".into());
    let mut requests = 0;
    let mut input_tokens = 0;
    for prepared in &all {
        let estimate = prepared.stage.estimate(host)?;
        requests += estimate.requests as usize;
        input_tokens += estimate.input_tokens;
        envelope
            .notices
            .extend(prepared.notices().into_iter().map(String::from));
        if let Err(failure) = estimate.check_fit(caps) {
            envelope.notices.push(failure.message);
        }
    }
    if context.json {
        envelope.output =
            json!({"prompts": prompts_as_json(&all)?, "estimated_input_tokens": input_tokens});
        if !stages.is_empty() {
            envelope.output["stages"] = stages.iter().map(stage_as_json).collect();
        }
        print_json(&envelope);
        return Ok(Status::Ok);
    }
    if let Some(prepared) = &only {
        print_prompts(prepared)?;
    }
    for stage in &stages {
        print_stage(stage)?;
    }
    let total = format!(
        "═══ {}, about {input_tokens} input tokens. Each tool round sends its step's prompt again.",
        count(requests, "first request")
    );
    print(paint(BOLD, total));
    eprint(trailer::render(&envelope));
    for notice in &envelope.notices {
        eprint(format!("note: {}", escape_line(notice)));
    }
    Ok(Status::Ok)
}

fn prompts_as_json(stages: &[&Prepared]) -> Result<Vec<Value>, Failure> {
    let mut prompts = Vec::new();
    for request in stages
        .iter()
        .flat_map(|prepared| prepared.stage.first_requests())
    {
        let request = request?;
        prompts.push(json!({
            "step": request.pass.to_string(),
            "backend": request.plan.backend,
            "system": request.prompt.system,
            "user": request.prompt.user(),
            "estimated_tokens": request.prompt.estimate_tokens(),
        }));
    }
    Ok(prompts)
}

fn stage_as_json(stage: &StagePreview) -> Value {
    let mut described = json!(stage.planned.declared);
    described["name"] = json!(stage.planned.path);
    if let Some(words) = &stage.planned.words {
        described["run"] = json!(words);
    }
    described
}

/// A stage's prompts or command. Where they need earlier results, its templates stand for them.
fn print_stage(stage: &StagePreview) -> Result<(), Failure> {
    let planned = &stage.planned;
    let mut declared = planned.declared.clone();
    declared.name.clone_from(&planned.path);
    if let Some(words) = &planned.words {
        declared.action = Action::Run { run: words.clone() };
    }
    print(paint(
        BOLD,
        escape_line(&format!("═══ stage {}", describe_stage(&declared))),
    ));
    if let Some(prepared) = &stage.prepared {
        return print_prompts(prepared);
    }
    if let Action::Use { with, .. } = &declared.action {
        print(paint(DIM, "─── its prompts depend on the earlier stages"));
        for (name, value) in with {
            print_block(&format!("with.{name}"), &plain(value), "");
        }
    }
    Ok(())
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
