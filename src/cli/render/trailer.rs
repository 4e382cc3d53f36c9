//! What follows a run's result: denials, skipped files, changes, errors and cost.

use crate::base::text::{clip, count, escape_line};
use crate::cli::output::{DIM, GREEN, YELLOW, paint};
use crate::types::{Change, Envelope, Usage};

const MAX_LISTED: usize = 30;

/// `program` is how a command line for this workspace starts. What `stat` gives for a changed
/// file's path is put on its line.
pub(crate) fn render(
    envelope: &Envelope,
    program: &str,
    stat: impl Fn(&str) -> Option<String>,
) -> String {
    let label = if envelope.applied {
        paint(GREEN, "changed:")
    } else {
        paint(YELLOW, "held:")
    };
    let mut changed = labelled_changes(&label, &envelope.changes);
    for (line, change) in changed.iter_mut().zip(&envelope.changes).take(MAX_LISTED) {
        line.extend(stat(&change.path).map(|stat| format!("  {stat}")));
    }
    let mut lines = [denied(envelope), skipped(envelope), changed].concat();
    lines.extend(undo_advice(envelope, program));
    lines.extend(unfinished(envelope));
    lines.extend(cost(envelope));
    if let Some(failure) = &envelope.error {
        lines.push(super::failure(failure));
    }
    lines.join("\n")
}

fn denied(envelope: &Envelope) -> Vec<String> {
    let mut items = Vec::new();
    for call in &envelope.denied {
        let target = clip(&call.target, 120);
        items.push(format!("{} {target} (clause: {})", call.tool, call.clause));
    }
    items.dedup();
    listed(&paint(YELLOW, "denied:"), &items)
}

fn skipped(envelope: &Envelope) -> Vec<String> {
    let mut items = Vec::new();
    for file in &envelope.skipped {
        items.push(format!("{} ({})", file.path, file.reason));
    }
    listed(&paint(DIM, "skipped:"), &items)
}

pub(crate) fn changes(changes: &[Change]) -> Vec<String> {
    labelled_changes(&paint(GREEN, "changed:"), changes)
}

fn labelled_changes(label: &str, changes: &[Change]) -> Vec<String> {
    let mut items = Vec::new();
    for change in changes {
        let mut item = format!("{} {}", change.kind, change.path);
        if !change.undoable {
            item += " (cannot be undone)";
        }
        items.push(item);
    }
    listed(label, &items)
}

pub(crate) fn held_advice(id: &str, program: &str) -> String {
    format!("The run is held: `{program} apply {id}` applies it, and `discard` drops it")
}

fn undo_advice(envelope: &Envelope, program: &str) -> Option<String> {
    let id = envelope.run_id.as_ref()?;
    if !envelope.applied && !envelope.changes.is_empty() {
        Some(held_advice(id, program) + "; `show` has the diff")
    } else if envelope.changes.iter().any(|change| change.undoable) {
        Some(format!(
            "`{program} show` has the diff; `{program} undo {id}` takes it back"
        ))
    } else {
        None
    }
}

/// The steps that did not finish. For a run of one step, the run's own error says it all.
fn unfinished(envelope: &Envelope) -> Vec<String> {
    if envelope.steps.len() <= 1 {
        return Vec::new();
    }
    let mut items = Vec::new();
    for step in &envelope.steps {
        if !step.status.finished() {
            let stage = step
                .stage
                .as_ref()
                .map(|stage| format!("{stage}/"))
                .unwrap_or_default();
            items.push(format!(
                "{stage}{}, part {}, on {}: {}",
                step.name, step.part, step.backend, step.status
            ));
        }
    }
    listed(&paint(YELLOW, "unfinished:"), &items)
}

fn cost(envelope: &Envelope) -> Vec<String> {
    let mut lines = Vec::new();
    for round in &envelope.rounds {
        lines.push(super::stages::round(round));
    }
    if envelope.rounds.is_empty() {
        for stage in &envelope.stages {
            lines.push(paint(
                DIM,
                format!("{}: {}", stage.stage, usage(&stage.usage)),
            ));
        }
    }
    if envelope.usage.tokens() > 0 {
        let names: Vec<_> = envelope
            .backend
            .iter()
            .chain(&envelope.model)
            .cloned()
            .collect();
        let names = escape_line(&names.join(", "));
        lines.push(paint(DIM, format!("{} · {names}", usage(&envelope.usage))));
    }
    lines
}

/// A labelled line for each of the first items, and a count of the others.
fn listed(label: &str, items: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    for item in items.iter().take(MAX_LISTED) {
        lines.push(format!("{label} {}", escape_line(item)));
    }
    if items.len() > MAX_LISTED {
        let others = count(items.len() - MAX_LISTED, "other");
        lines.push(format!("{label} and {others}; --json lists them all"));
    }
    lines
}

pub(crate) fn usage(usage: &Usage) -> String {
    let cached = if usage.cached_tokens > 0 {
        format!(" ({} cached)", usage.cached_tokens)
    } else {
        String::new()
    };
    let cost = usage
        .usd
        .map_or("cost unknown".into(), |usd| format!("${usd:.4}"));
    format!(
        "{} tokens in{cached}, {} out · {cost}",
        usage.input_tokens, usage.output_tokens
    )
}
