//! What follows a run's result: denials, skipped files, changes, errors and cost.

use crate::base::text::{clip, count, escape_line, variant_name};
use crate::cli::output::{DIM, GREEN, YELLOW, paint};
use crate::types::{Change, Effects, Envelope, Usage};

const MAX_LISTED: usize = 30;

pub fn render(envelope: &Envelope) -> String {
    let mut denied: Vec<_> = envelope
        .denied
        .iter()
        .map(|call| {
            format!(
                "{} {} (clause: {})",
                call.tool,
                clip(&call.target, 120),
                call.clause
            )
        })
        .collect();
    denied.dedup();
    let mut lines = listed(&paint(YELLOW, "denied:"), denied);
    lines.extend(listed(
        &paint(DIM, "skipped:"),
        envelope
            .skipped
            .iter()
            .map(|file| format!("{} ({})", file.path, variant_name(file.reason)))
            .collect(),
    ));
    lines.extend(changes(&envelope.changes));
    if let Some(id) = envelope
        .run_id
        .as_ref()
        .filter(|_| envelope.changes.iter().any(|change| change.undoable))
    {
        lines.push(format!(
            "`yori-code show` has the diff; `yori-code undo {id}` takes it back"
        ));
    } else if envelope.changes.is_empty() && envelope.run_id.is_some() && envelope.granted.writes()
    {
        lines.push("no file changed".into());
    }
    if envelope.steps.len() > 1 {
        let unfinished = envelope.steps.iter().filter(|step| !step.status.finished());
        let named = unfinished.map(|step| {
            format!(
                "{}, part {}, on {}: {}",
                step.name, step.part, step.backend, step.status
            )
        });
        lines.extend(listed(&paint(YELLOW, "unfinished:"), named.collect()));
    }
    lines.extend(envelope.stages.iter().map(|stage| {
        paint(
            DIM,
            format!("{}: {}", variant_name(stage.stage), usage(&stage.usage)),
        )
    }));
    if envelope.usage.tokens() > 0 {
        let by = [&envelope.backend, &envelope.model]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(", ");
        lines.push(paint(
            DIM,
            format!("{} · {}", usage(&envelope.usage), escape_line(&by)),
        ));
    }
    lines.extend(envelope.error.iter().map(super::failure));
    lines.join("\n")
}

pub fn changes(changes: &[Change]) -> Vec<String> {
    let line = |change: &Change| {
        format!(
            "{} {}{}",
            variant_name(change.kind),
            change.path,
            if change.undoable {
                ""
            } else {
                " (cannot be undone)"
            }
        )
    };
    listed(
        &paint(GREEN, "changed:"),
        changes.iter().map(line).collect(),
    )
}

fn listed(label: &str, items: Vec<String>) -> Vec<String> {
    let more = (items.len() > MAX_LISTED).then(|| {
        format!(
            "and {}; --json lists them all",
            count(items.len() - MAX_LISTED, "other")
        )
    });
    items
        .iter()
        .take(MAX_LISTED)
        .chain(&more)
        .map(|item| format!("{label} {}", escape_line(item)))
        .collect()
}

pub fn usage(usage: &Usage) -> String {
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
