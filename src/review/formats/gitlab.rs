//! Findings as a GitLab Code Quality report.

use serde_json::{Value, json};

use super::{gravest_first, unfinished};
use crate::base::text::escape_line;
use crate::review::findings::{Report, Severity};
use crate::types::Envelope;

/// GitLab compares two reports by their fingerprints, and calls fixed what the later one lacks. So
/// the findings that are still open from earlier reviews are repeated.
pub(crate) fn render(report: &Report, envelope: &Envelope) -> Value {
    let check_name = envelope.capability.as_deref().unwrap_or("yori-code");
    let mut issues = Vec::new();
    let mut add = |description: String, fingerprint: &str, severity, path: &str, line| {
        issues.push(json!({
            "description": escape_line(&description),
            "check_name": check_name,
            "fingerprint": fingerprint,
            "severity": severity,
            "location": {"path": path, "lines": {"begin": line}},
        }));
    };
    if let Some(failure) = unfinished(envelope) {
        let description = format!("The review did not finish: {}", failure.message);
        add(description, "unfinished", "blocker", ".", 1);
    }
    for finding in gravest_first(report.still_open()) {
        let severity = match finding.severity {
            Severity::Critical => "blocker",
            Severity::High => "critical",
            Severity::Medium => "major",
            Severity::Low => "minor",
        };
        let description = format!("{}: {} ({})", finding.title, finding.detail, finding.id);
        let line = finding.line.unwrap_or(1);
        add(description, &finding.id, severity, &finding.file, line);
    }
    issues.into()
}
