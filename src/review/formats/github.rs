//! Findings as GitHub Actions annotations.

use super::{explanation, gravest_first, summary, unfinished};
use crate::base::text::escape_controls;
use crate::review::findings::{Report, Severity};
use crate::types::Envelope;

pub(crate) fn render(report: &Report, envelope: &Envelope) -> String {
    let mut lines = Vec::new();
    if let Some(failure) = unfinished(envelope) {
        lines.push(format!(
            "::error title=The review did not finish::{}",
            escape_data(&failure.message)
        ));
    }
    for finding in gravest_first(report) {
        let level = match finding.severity {
            Severity::Critical | Severity::High => "error",
            Severity::Medium => "warning",
            Severity::Low => "notice",
        };
        let place = match (finding.line, finding.end_line) {
            (Some(line), Some(end)) => format!(",line={line},endLine={end}"),
            _ => String::new(),
        };
        let title = escape_property(&format!("{}: {}", finding.severity, finding.title));
        lines.push(format!(
            "::{level} file={}{place},title={title}::{}",
            escape_property(&finding.file),
            escape_data(&explanation(finding, envelope))
        ));
    }
    lines.push(summary(report, envelope));
    lines.join("\n")
}

fn escape_data(text: &str) -> String {
    escape_controls(text)
        .replace('%', "%25")
        .replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_data(text).replace(':', "%3A").replace(',', "%2C")
}
