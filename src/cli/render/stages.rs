//! A workflow's stages and rounds as text.

use serde::Deserialize;
use serde_json::Value;

use super::trailer;
use crate::base::text::{count, escape_controls, escape_line};
use crate::cli::output::{BOLD, DIM, paint};
use crate::review::findings::Report;
use crate::types::{RoundReport, StageReport};

/// How a stage ended, such as "review: ok, 2 findings".
pub(crate) fn ending(report: &StageReport) -> String {
    let mut line = format!("{}: {}", report.stage, report.status);
    if let Ok(review) = Report::deserialize(&report.output) {
        line += &format!(", {}", count(review.findings.len(), "finding"));
    }
    if !report.changes.is_empty() {
        line += &format!(", {} changed", count(report.changes.len(), "file"));
    }
    escape_line(&line)
}

/// A stage's ending, output and changes. The output follows a bar, so that no line of it can pass
/// for a question of ours.
pub(crate) fn result(report: &StageReport) -> String {
    let text = match (Report::deserialize(&report.output), &report.output) {
        (Ok(review), _) => {
            let mut lines = Vec::new();
            for finding in &review.findings {
                let (id, severity, title) = (&finding.id, finding.severity, &finding.title);
                lines.push(format!("{id} {severity} {}: {title}", finding.place()));
            }
            lines.join("\n")
        }
        (_, Value::Null) => String::new(),
        (_, Value::String(text)) => text.clone(),
        (_, value) => format!("{value:#}"),
    };
    let mut lines = vec![paint(BOLD, ending(report))];
    for line in escape_controls(&text).lines() {
        lines.push(format!("{} {line}", paint(DIM, "│")));
    }
    lines.extend(trailer::changes(&report.changes));
    lines.join("\n")
}

pub(crate) fn round(report: &RoundReport) -> String {
    let round = report.round;
    let usage = trailer::usage(&report.usage);
    match (report.found, report.fixed, report.left) {
        (Some(found), Some(fixed), Some(left)) => {
            format!("round {round}: {found} found, {fixed} fixed, {left} left · {usage}")
        }
        _ => format!("round {round}: {usage}"),
    }
}
