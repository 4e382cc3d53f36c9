//! `--dry-run`: the first request of each pass, with nothing sent.

use serde_json::{Value, json};

use super::describe::describe_stage;
use crate::base::json::plain;
use crate::base::text::{count, escape_line};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Action;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{
    BOLD, DIM, eprint, escape_json, note, paint, print, print_escaped, print_raw,
};
use crate::cli::render::trailer;
use crate::config::Host;
use crate::model::Prompt;
use crate::run::{Estimate, FirstRequest, Prepared, RunSpec, StagePreview, prepare, preview};
use crate::types::{Caps, Envelope, Failure, Status};

pub(crate) fn show(
    context: &Context,
    spec: RunSpec,
    host: &Host,
    catalog: &Catalog,
) -> CommandResult {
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
    envelope.notices.push("dry run: nothing was sent".into());
    let mut tally = Tally {
        host,
        caps,
        requests: 0,
        input_tokens: 0,
        notices: Vec::new(),
    };
    if context.json {
        let of_stages = stages.iter().filter_map(|stage| stage.prepared.as_ref());
        let all: Vec<_> = only.iter().chain(of_stages).collect();
        // Render all once beforehand, so that a fault cannot break the JSON off.
        for prepared in &all {
            tally.show_each(prepared, |_| {})?;
        }
        envelope.output["prompts"] = json!([]);
        envelope.output["estimated_input_tokens"] = tally.input_tokens.into();
        if !stages.is_empty() {
            envelope.output["stages"] = stages.iter().map(stage_as_json).collect();
        }
        envelope.notices.extend(tally.notices);
        print_with_prompts(&envelope, &all)?;
        return Ok(Status::Ok);
    }
    if let Some(prepared) = &only {
        print_prompts(prepared, &mut tally)?;
    }
    for stage in &stages {
        print_stage(stage, &mut tally)?;
    }
    let total = format!(
        "═══ {}, about {} input tokens. Each tool round sends its step's prompt again.",
        count(tally.requests, "first request"),
        tally.input_tokens
    );
    print(paint(BOLD, total));
    // Leak the selection: the process is about to end, and freeing thousands of files takes time.
    std::mem::forget(only);
    envelope.notices.extend(tally.notices);
    eprint(trailer::render(&envelope, &context.program));
    for notice in &envelope.notices {
        eprint(note(notice));
    }
    Ok(Status::Ok)
}

/// Adds up the requests as they are shown, so that each is rendered only once.
struct Tally<'a> {
    host: &'a Host,
    caps: Caps,
    requests: usize,
    input_tokens: u64,
    notices: Vec<String>,
}

impl Tally<'_> {
    fn show_each(
        &mut self,
        prepared: &Prepared,
        mut show: impl FnMut(FirstRequest),
    ) -> Result<(), Failure> {
        let mut estimate = Estimate::default();
        for request in prepared.stage.first_requests() {
            let request = request?;
            estimate.add(&request, self.host);
            show(request);
        }
        self.requests += estimate.requests as usize;
        self.input_tokens += estimate.input_tokens;
        self.notices
            .extend(prepared.notices().into_iter().map(String::from));
        if let Err(failure) = estimate.check_fit(self.caps) {
            self.notices.push(failure.message);
        }
        if let Err(failure) = estimate.check_size(&prepared.spec.options) {
            self.notices.push(format!(
                "{failure}, so it needs your consent or --max-tokens"
            ));
        }
        Ok(())
    }
}

/// Prints the envelope, and fills its empty list of prompts one at a time, since all of them
/// together can be very large.
fn print_with_prompts(envelope: &Envelope, stages: &[&Prepared]) -> Result<(), Failure> {
    const OPENING: &str = "\"prompts\": [";
    let text = escape_json(format!("{:#}", json!(envelope)));
    let (before, after) = text.split_once(OPENING).expect("the output has the list");
    print_raw(&format!("{before}{OPENING}"));
    let mut requests = stages
        .iter()
        .flat_map(|prepared| prepared.stage.first_requests())
        .peekable();
    while let Some(request) = requests.next() {
        let comma = if requests.peek().is_some() { "," } else { "" };
        print_raw(&escape_json(format!(
            "      {}{comma}",
            request_as_json(&request?)
        )));
    }
    print_raw(&format!("    {after}"));
    Ok(())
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

fn stage_as_json(stage: &StagePreview) -> Value {
    let mut described = json!(stage.planned.declared);
    described["name"] = json!(stage.planned.path);
    if let Some(words) = &stage.planned.words {
        described["run"] = json!(words);
    }
    described
}

/// A stage's prompts or command. Where they need earlier results, its templates stand for them.
fn print_stage(stage: &StagePreview, tally: &mut Tally) -> Result<(), Failure> {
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
        return print_prompts(prepared, tally);
    }
    if let Action::Use { with, .. } = &declared.action {
        print(paint(DIM, "─── its prompts depend on the earlier stages"));
        for (name, value) in with {
            print_block(&format!("with.{name}"), &plain(value), "");
        }
    }
    Ok(())
}

fn print_prompts(prepared: &Prepared, tally: &mut Tally) -> Result<(), Failure> {
    let mut previous = Prompt::default();
    tally.show_each(prepared, |request| {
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
