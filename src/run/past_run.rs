//! A `run` input: a past run's record as text, with nothing that this run may not read.

use std::fmt::Write;

use serde::Deserialize;
use serde_json::json;

use super::RunChanges;
use crate::base::json::plain;
use crate::base::text::clip_middle;
use crate::config::Host;
use crate::plan::Plan;
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::types::{Failure, Start, Verdict};
use crate::workspace::{Area, Excess, View};

const MAX_BYTES: usize = 120_000;
/// What a run was asked matters more than how it went about it.
const LEAST_INPUT_BYTES: usize = 4000;

pub(super) struct PastRun {
    pub folder: RunFolder,
    pub record: Record,
}

impl PastRun {
    pub(super) fn read(id: &str, store: &Store) -> Result<PastRun, Failure> {
        let folder = store.find_run(id)?;
        let record = Record::read(&folder)?;
        Ok(PastRun { folder, record })
    }

    /// Those that began and whose records can be read, the newest first.
    pub(super) fn all(store: &Store) -> impl Iterator<Item = PastRun> {
        store.runs().into_iter().filter_map(|folder| {
            let record = Record::read(&folder).ok()?;
            (!record.never_began()).then_some(PastRun { folder, record })
        })
    }
}

/// The run's id and its text. `notices` is told if that is not the whole record.
pub(crate) fn describe(
    given: Option<&str>,
    host: &Host,
    view: &View,
    plan: &Plan,
    notices: &mut Vec<String>,
) -> Result<(String, String), Failure> {
    let past = choose(given, &host.store()?)?;
    check_secrets(&past.record.start, &plan.flags.allowed_secrets)?;
    let id = past.folder.id.clone();
    let text = in_words(&past, view, plan, MAX_BYTES);
    if text != in_words(&past, view, plan, usize::MAX) {
        notices.push(format!(
            "the record of run {id} is too long, so the model is given it with gaps"
        ));
    }
    Ok((id, text))
}

/// Refuses the record of a run that could read a secret which this one may not.
pub(crate) fn check_secrets(past: &Start, allowed_secrets: &[String]) -> Result<(), Failure> {
    let mut allowed_then = past.allowed_secrets.iter();
    if let Some(pattern) = allowed_then.find(|pattern| !allowed_secrets.contains(pattern)) {
        let message = format!(
            "run {} could read secrets, so its record may hold them",
            past.run_id
        );
        let hint = format!("to send it all the same, pass --allow-secret '{pattern}'");
        return Err(Failure::refused(message).hint(hint));
    }
    Ok(())
}

/// By default, the last run that was not itself about a run.
fn choose(given: Option<&str>, store: &Store) -> Result<PastRun, Failure> {
    if let Some(id) = given {
        return PastRun::read(id, store);
    }
    let is_wanted = |past: &PastRun| !past.folder.is_active() && past.record.start.about.is_none();
    PastRun::all(store).find(is_wanted).ok_or_else(|| {
        Failure::refused("this workspace has no past run to look at")
            .hint("run another capability first")
    })
}

/// Whether some part of the past run could read a file that the plan may not. A record that does
/// not say what was readable counts as one of a run that could read all.
fn hides_more(plan: &Plan, record: &Record) -> bool {
    let past_plans = record.start.plans.iter();
    let mut areas: Vec<_> = past_plans
        .map(|past| Area::deserialize(&past["readable"]).unwrap_or_default())
        .collect();
    if areas.is_empty() {
        areas.push(Area::default());
    }
    areas
        .iter()
        .any(|area| area.beyond(&plan.readable()) != Excess::None)
}

/// A narrower scope withholds the results and the answer, since they can quote any file that the
/// past run could read. The calls get two thirds of `room`, which is in bytes.
pub(super) fn in_words(past: &PastRun, view: &View, plan: &Plan, room: usize) -> String {
    let (run, record) = (&past.folder, &past.record);
    // Mask before clipping, since half a secret would not be recognised.
    let fit = |text: &str, bytes| clip_middle(&view.rules.secrets.mask(text), bytes).into_owned();
    let is_narrower = hides_more(plan, record);
    let shown = |text: &str| {
        if is_narrower {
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
        fit(&start.inputs.to_string(), (room / 4).max(LEAST_INPUT_BYTES))
    );
    let changes = RunChanges::read(run).unwrap_or_default();
    if let Some(why) = changes.why_gone() {
        text += &format!("Its changes to files {why}. The files do not have them.\n");
    }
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
        fit(&calls, room / 3 * 2)
    );
    if let Some(outcome) = &record.outcome {
        // Under `--escalate` the stages have no output.
        let stages = outcome.stages.iter();
        for stage in stages.filter(|stage| !stage.output.is_null()) {
            let output = fit(&plain(&stage.output), room / 4 / outcome.stages.len());
            let (name, status) = (&stage.stage, stage.status);
            text += &format!("\nStage {name}, {status}:\n{}\n", shown(&output));
        }
        let output = plain(&outcome.output);
        let facts = json!({"error": outcome.error, "usage": outcome.usage, "changes": outcome.changes, "skipped": outcome.skipped, "notices": outcome.notices});
        let _ = write!(
            text,
            "\nOutcome: {}\n\nFinal answer:\n{}\n",
            fit(&facts.to_string(), room / 4),
            shown(&fit(&output, room / 4))
        );
    }
    text
}
