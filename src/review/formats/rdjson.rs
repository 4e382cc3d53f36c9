//! Findings in reviewdog's diagnostic format. Code hosts show each message as Markdown.

use serde_json::{Value, json};

use super::markdown::{escaped, explanation_blocks};
use super::{gravest_first, unfinished, untracked};
use crate::base::text::escape_line;
use crate::review::findings::{Finding, Report, Severity};
use crate::types::Envelope;

pub(crate) fn render(report: &Report, envelope: &Envelope) -> Value {
    let mut diagnostics = Vec::new();
    if let Some(failure) = unfinished(envelope) {
        let message = format!(
            "**The review did not finish:** {}",
            escaped(&failure.message)
        );
        diagnostics.push(about_the_review("ERROR", &message));
    }
    for finding in gravest_first(report) {
        diagnostics.push(diagnostic(finding, envelope));
    }
    if let Some(message) = untracked(envelope) {
        diagnostics.push(about_the_review("WARNING", &message));
    }
    json!({"source": {"name": "yori-code"}, "diagnostics": diagnostics})
}

/// A diagnostic that has no place in a file.
fn about_the_review(severity: &str, message: &str) -> Value {
    json!({"message": message, "location": {"path": ""}, "severity": severity})
}

fn diagnostic(finding: &Finding, envelope: &Envelope) -> Value {
    let severity = match finding.severity {
        Severity::Critical | Severity::High => "ERROR",
        Severity::Medium => "WARNING",
        Severity::Low => "INFO",
    };
    let title = escaped(&escape_line(&finding.title));
    let mut blocks = vec![format!("**{}**: {title}", finding.severity)];
    // reviewdog knows a comment that it has posted by its text, so that must not change when the
    // finding goes from new to open. The id is in `code`.
    let without_id = Finding {
        id: String::new(),
        ..finding.clone()
    };
    blocks.extend(explanation_blocks(&without_id, envelope));
    let mut diagnostic = json!({
        "message": blocks.join("\n\n"),
        "location": {"path": finding.file},
        "severity": severity,
        "code": {"value": finding.id},
    });
    if let (Some(first), Some(last)) = (finding.line, finding.end_line) {
        // A range with no columns stands for whole lines.
        let range = json!({"start": {"line": first}, "end": {"line": last}});
        if let Some(text) = &finding.replacement {
            diagnostic["suggestions"] = json!([{"range": range, "text": text}]);
        }
        diagnostic["location"]["range"] = range;
    }
    diagnostic
}
