//! `yori-code show`.

use serde::Deserialize;
use serde_json::json;

use crate::base::text::{clip, escape_controls, escape_line};
use crate::cli::args::Format;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, YELLOW, note, paint, print, print_json};
use crate::cli::render::calls::{command_output, diff_style};
use crate::cli::{CommandResult, render};
use crate::review::findings::Report;
use crate::review::formats::LowFindings;
use crate::run::RunChanges;
use crate::state::record::Record;
use crate::types::{CallReport, Effect, Effects, Failure, Status, Tool, Verdict};

pub(crate) fn show(context: &Context, given: Option<&str>) -> CommandResult {
    let host = context.host_with(Default::default())?;
    let store = host.store()?;
    let run = match given {
        Some(id) => store.find_run(id)?,
        None => store
            .runs()
            .into_iter()
            .next()
            .ok_or_else(|| Failure::refused("this workspace has no runs"))?,
    };
    let record = Record::read(&run)?;
    let changed = RunChanges::read(&run)?;
    let diff = changed.diff(&record, &host)?;
    if context.json {
        let mut shown = json!(record);
        for (key, value) in [
            ("status", json!(record.state(&run))),
            ("changes", json!(changed.set.list())),
            ("held", json!(changed.held)),
            ("undone", json!(changed.undone)),
            ("diff", json!(diff)),
        ] {
            shown[key] = value;
        }
        print_json(&shown);
        return Ok(Status::Ok);
    }
    print_record(&record, &(record.state(&run) + &changed.mark()));
    print(render::trailer::changes(&changed.set.list()).join("\n"));
    print(
        escape_controls(&diff)
            .lines()
            .map(|line| format!("\n{}", paint(diff_style(line), line)))
            .collect::<String>(),
    );
    if let Some(why) = changed.why_gone() {
        print(note(&format!("its changes to files {why}")));
    }
    if changed.held {
        print(format!(
            "\n{}",
            render::trailer::held_advice(&run.id, &context.program)
        ));
    }
    Ok(Status::Ok)
}

fn print_record(record: &Record, state: &str) {
    let start = &record.start;
    let heading = format!("Run {}: {}, {state}", start.run_id, start.capability);
    print(paint(BOLD, escape_line(&heading)));
    let inputs = start.inputs.to_string();
    let started = format!("Started {}. Inputs: {}", start.started, clip(&inputs, 2000));
    print(escape_line(&started) + "\n\n");
    for call in &record.calls {
        print(call_line(call));
        // Older records have no `exit`, so a command is known by its tool too.
        if call.exit.is_some() || Tool::named(&call.tool).is_some_and(|tool| tool.can(Effect::Run))
        {
            print(command_output(call).join("\n"));
        }
    }
    let Some(envelope) = &record.outcome else {
        return;
    };
    // The last stage's output is the run's, which follows.
    if let Some((last, earlier)) = envelope.stages.split_last()
        && last.round > 0
    {
        for stage in earlier {
            print(format!("\n{}", render::stages::result(stage)));
        }
        print(format!("\n{}", paint(BOLD, render::stages::ending(last))));
    }
    print("\n");
    super::run::present(
        envelope,
        Report::deserialize(&envelope.output).ok(),
        Format::Human,
        LowFindings::Whole,
    );
    for notice in &envelope.notices {
        print(note(notice));
    }
    if let Some(failure) = &envelope.error {
        print(render::failure(failure));
    }
    for round in &envelope.rounds {
        print(render::stages::round(round));
    }
    print(paint(DIM, render::trailer::usage(&envelope.usage)));
}

/// A call and how it ended. For a command that is its exit status.
fn call_line(call: &CallReport) -> String {
    let is_done = call.verdict == Verdict::Done;
    let ending = match call.exit {
        Some(exit) => exit.to_string(),
        None => call.verdict.to_string(),
    };
    let ending = paint(
        if is_done { DIM } else { YELLOW },
        format!("{ending} ({})", call.clause),
    );
    let target = clip(call.target(), 200);
    format!(
        "{} {ending}",
        escape_line(&format!("[{}] {} {target}", call.step, call.tool))
    )
}
