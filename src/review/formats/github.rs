//! Findings as GitHub Actions annotations.

use super::{explanation, summary};
use crate::base::text::escape_controls;
use crate::review::findings::{Report, Severity};
use crate::types::Envelope;

pub fn render(report: &Report, envelope: &Envelope) -> String {
    let mut lines = Vec::new();
    for finding in &report.findings {
        let level = match finding.severity {
            Severity::Critical | Severity::High => "error",
            Severity::Medium => "warning",
            Severity::Low => "notice",
        };
        let place = finding
            .line
            .zip(finding.end_line)
            .map(|(line, end)| format!(",line={line},endLine={end}"))
            .unwrap_or_default();
        let title = property(&format!("{}: {}", finding.severity, finding.title));
        lines.push(format!(
            "::{level} file={}{place},title={title}::{}",
            property(&finding.file),
            data(&explanation(finding, envelope))
        ));
    }
    if let Some(failure) = envelope
        .error
        .as_ref()
        .filter(|_| !envelope.status.finished())
    {
        lines.push(format!(
            "::error title=The review did not finish::{}",
            data(&failure.message)
        ));
    }
    lines.push(summary(report, envelope));
    lines.join("\n")
}

fn data(text: &str) -> String {
    escape_controls(text)
        .replace('%', "%25")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
