//! A `run` input: a past run's record as text, with nothing that this run may not read.

use std::fmt::Write;

use serde_json::json;

use crate::base::json::plain;
use crate::base::text::{clip, clip_middle};
use crate::config::Host;
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::types::{Failure, Verdict};
use crate::workspace::View;

const MAX_CALLS_BYTES: usize = 80_000;
const MAX_OUTPUT_BYTES: usize = 30_000;

/// The run's id and its text.
pub fn describe(
    given: Option<&str>,
    host: &Host,
    view: &View,
    allowed_secrets: &[String],
) -> Result<(String, String), Failure> {
    let (run, record) = choose(given, &host.store()?)?;
    let mut lifted = record.start.allowed_secrets.iter();
    if let Some(pattern) = lifted.find(|pattern| !allowed_secrets.contains(pattern)) {
        let refusal = Failure::refused(format!(
            "run {} could read secrets, so its record may hold them",
            run.id
        ));
        return Err(refusal.hint(format!(
            "to send it all the same, pass --allow-secret '{pattern}'"
        )));
    }
    let text = in_words(&run, &record, view.rules.narrows_reading());
    Ok((run.id, text))
}

/// By default, the last run that was not itself about a run.
fn choose(given: Option<&str>, store: &Store) -> Result<(RunFolder, Record), Failure> {
    if let Some(id) = given {
        let run = store.find_run(id)?;
        let record = Record::read(&run)?;
        return Ok((run, record));
    }
    for run in store.runs() {
        if !run.is_active()
            && let Ok(record) = Record::read(&run)
            && record.start.about.is_none()
        {
            return Ok((run, record));
        }
    }
    Err(
        Failure::refused("this workspace has no past run to look at")
            .hint("run another capability first"),
    )
}

/// A narrower scope withholds the results and the answer, since they can quote any file that the
/// past run could read.
fn in_words(run: &RunFolder, record: &Record, narrower_scope: bool) -> String {
    let shown = |text: &str| {
        if narrower_scope {
            "[withheld: this run's scope is narrower]".to_owned()
        } else {
            text.to_owned()
        }
    };
    let start = &record.start;
    let mut text = format!(
        "Run {} of `{}`, started {}\nStatus: {}\nInputs: {}\n",
        run.id,
        start.capability,
        start.started,
        record.state(run),
        clip(&start.inputs.to_string(), 8000)
    );
    for plan in &start.plans {
        let _ = writeln!(
            text,
            "Backend: {}, model {}, granted {}, shell {}",
            plan["backend"], plan["model"], plan["granted"], plan["shell"]
        );
    }
    let mut calls = String::new();
    for (number, call) in (1..).zip(&record.calls) {
        let verdict = if call.verdict == Verdict::Denied {
            format!("denied by {}", call.clause)
        } else {
            call.verdict.to_string()
        };
        let result = shown(&format!("{}\n{}", call.arguments, call.result)).replace('\n', "\n    ");
        let _ = writeln!(
            calls,
            "#{number} [{}] {}: {verdict}\n    {result}",
            call.step, call.tool
        );
    }
    let _ = write!(
        text,
        "\n{} tool calls (long results are clipped):\n{}",
        record.calls.len(),
        clip_middle(&calls, MAX_CALLS_BYTES)
    );
    if let Some(outcome) = &record.outcome {
        let output = plain(&outcome.output);
        let facts = json!({"error": outcome.error, "usage": outcome.usage, "changes": outcome.changes, "skipped": outcome.skipped, "notices": outcome.notices});
        let _ = write!(
            text,
            "\nOutcome: {}\n\nFinal answer:\n{}\n",
            clip(&facts.to_string(), MAX_OUTPUT_BYTES),
            shown(&clip_middle(&output, MAX_OUTPUT_BYTES))
        );
    }
    text
}
