//! Findings as GitHub Actions annotations.

use super::{
    LowFindings, Problem, Problems, explanation, gravest_first, level, summary, unfinished,
};
use crate::base::text::escape_controls;
use crate::review::findings::Report;
use crate::types::Envelope;

pub(crate) fn render(report: &Report, envelope: &Envelope, low: LowFindings) -> String {
    let mut lines = Vec::new();
    if let Some(failure) = unfinished(envelope) {
        let why = escape_data(&failure.message);
        lines.push(format!("::error title=The review did not finish::{why}"));
    }
    let problems = Problems::new(gravest_first(&report.findings), low);
    for problem in &problems.whole {
        let finding = problem.first;
        let level = level(finding.severity, ["error", "warning", "notice"]);
        let place = match (finding.line, finding.end_line) {
            (Some(line), Some(end)) => format!(",line={line},endLine={end}"),
            _ => String::new(),
        };
        let title = escape_property(&format!("{}: {}", finding.severity, finding.title));
        let mut text = vec![explanation(finding, envelope)];
        text.extend(problem.other_places());
        let (file, text) = (
            escape_property(&finding.file),
            escape_data(&text.join("\n")),
        );
        lines.push(format!(
            "::{level} file={file}{place},title={title}::{text}"
        ));
    }
    if let Some(heading) = problems.folded_heading() {
        let folded: Vec<_> = problems.folded.iter().map(Problem::in_one_line).collect();
        let (title, text) = (escape_property(&heading), escape_data(&folded.join("\n")));
        lines.push(format!("::notice title={title}::{text}"));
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
