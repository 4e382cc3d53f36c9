//! `--dry-run`: the first request of each pass, with nothing sent.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::describe::describe_stage;
use crate::base::json::plain;
use crate::base::text::{count, escape_line};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Action, StageSpec};
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, eprint, note, paint, print, print_escaped, print_json};
use crate::cli::render::trailer;
use crate::config::Host;
use crate::model::Prompt;
use crate::run::{
    CompiledRun, CompiledStage, Estimate, FirstRequest, PreparedStage, Purpose, RunSpec,
    StagePreview, compile, preview,
};
use crate::types::{Failure, Status};

pub(crate) fn show(
    context: &Context,
    spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
) -> CommandResult {
    let run = compile(spec, Purpose::DryRun, host, catalog)?;
    let (mut envelope, stages) = preview(&run)?;
    let mut totals = RequestTotals {
        run: &run,
        requests: 0,
        input_tokens: 0,
        notices: IndexSet::from(["dry run: nothing was sent".into()]),
    };
    totals.notices.extend(run.spec.notices.clone());
    if context.json {
        let mut prompts = Vec::new();
        for prepared in stages.iter().filter_map(|stage| stage.prepared.as_ref()) {
            totals.show_each(prepared, |request| prompts.push(request_as_json(&request)))?;
        }
        envelope.output["prompts"] = prompts.into();
        envelope.output["estimated_input_tokens"] = totals.input_tokens.into();
        let declared: Vec<_> = stages
            .iter()
            .filter_map(|preview| as_known(preview.stage))
            .collect();
        if !declared.is_empty() {
            envelope.output["stages"] = json!(declared);
        }
        envelope.notices.extend(totals.notices);
        print_json(&envelope);
        return Ok(Status::Ok);
    }
    for stage in &stages {
        print_stage(stage, &mut totals)?;
    }
    let total = format!(
        "═══ {}, about {} input tokens. Each tool round sends its step's prompt again.",
        count(totals.requests, "first request"),
        totals.input_tokens
    );
    print(paint(BOLD, total));
    envelope.notices.extend(totals.notices);
    eprint(trailer::render(&envelope, &context.program, |_| None));
    for notice in &envelope.notices {
        eprint(note(notice));
    }
    Ok(Status::Ok)
}

/// Adds up the requests as they are shown, so that each is rendered only once.
struct RequestTotals<'a> {
    run: &'a CompiledRun,
    requests: usize,
    input_tokens: u64,
    notices: IndexSet<String>,
}

impl RequestTotals<'_> {
    fn show_each(
        &mut self,
        prepared: &PreparedStage,
        mut show: impl FnMut(FirstRequest),
    ) -> Result<(), Failure> {
        let mut estimate = Estimate::default();
        for request in prepared.first_requests() {
            let request = request?;
            estimate.add(&request, &self.run.host);
            show(request);
        }
        self.requests += estimate.requests as usize;
        self.input_tokens += estimate.input_tokens;
        self.notices.extend(prepared.notices.clone());
        let options = &self.run.spec.options;
        if let Err(failure) = estimate.check_fit(options.flags.caps) {
            self.notices.insert(failure.message);
        }
        if let Err(failure) = estimate.check_size(options) {
            self.notices.insert(format!(
                "{failure}, so it needs your consent or --max-tokens"
            ));
        }
        Ok(())
    }
}

fn request_as_json(request: &FirstRequest) -> Value {
    json!({
        "step": request.pass.to_string(),
        "backend": request.plan.backend,
        "system": request.prompt.system,
        "user": request.prompt.user(),
        "estimated_tokens": request.prompt.estimate_tokens(),
    })
}

/// A workflow's stage under its whole name, and with its command's words where they are known.
fn as_known(stage: &CompiledStage) -> Option<StageSpec> {
    let mut declared = stage.declared.clone()?;
    declared.name = stage.label.to_string();
    if let (Action::Run { run }, Some(known)) = (&mut declared.action, &stage.arguments) {
        run.clone_from(&known.words);
    }
    Some(declared)
}

/// A stage's prompts or command. Where they need earlier results, its templates stand for them.
fn print_stage(stage: &StagePreview, totals: &mut RequestTotals) -> Result<(), Failure> {
    let declared = as_known(stage.stage);
    if let Some(declared) = &declared {
        let heading = format!("═══ stage {}", describe_stage(declared));
        print(paint(BOLD, escape_line(&heading)));
    }
    if let Some(prepared) = &stage.prepared {
        return print_prompts(prepared, totals);
    }
    if let Some(Action::Use { with, .. }) = declared.map(|declared| declared.action) {
        print(paint(DIM, "─── its prompts depend on the earlier stages"));
        for (name, value) in &with {
            print_block(&format!("with.{name}"), &plain(value), "");
        }
    }
    Ok(())
}

fn print_prompts(prepared: &PreparedStage, totals: &mut RequestTotals) -> Result<(), Failure> {
    let mut previous = Prompt::default();
    totals.show_each(prepared, |request| {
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
    })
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
        print_escaped(text);
    }
}
