//! Findings in reviewdog's diagnostic format. Code hosts show each message as Markdown.

use serde_json::{Value, json};

use super::markdown::{escaped, explanation_blocks, list};
use super::{LowFindings, Problem, Problems, gravest_first, level, unfinished, untracked};
use crate::base::text::escape_line;
use crate::review::findings::{Finding, Report};
use crate::types::Envelope;

/// reviewdog posts nothing once ten diagnostics lie outside the diff's files. Up to four of ours
/// have no file at all.
const MAX_OUTSIDE_CHANGE: usize = 5;

/// reviewdog deletes each comment of its own that is not repeated. So the findings that are still
/// open from earlier reviews are given again.
pub(crate) fn render(report: &Report, envelope: &Envelope, low: LowFindings) -> Value {
    let mut diagnostics = Vec::new();
    if let Some(failure) = unfinished(envelope) {
        let why = escaped(&failure.message);
        let message = format!("**The review did not finish:** {why}");
        diagnostics.push(about_the_review("ERROR", &message));
    }
    let open = report.still_open();
    let problems = Problems::new(gravest_first(open), low);
    let mut outside = 0;
    let mut too_many = Vec::new();
    for problem in &problems.whole {
        let finding = problem.first;
        let is_outside = finding.outside_change || !finding.located;
        outside += usize::from(is_outside);
        if is_outside && outside > MAX_OUTSIDE_CHANGE {
            too_many.push(format!("{}: {}", finding.severity, problem.in_one_line()));
        } else {
            diagnostics.push(diagnostic(problem, envelope));
        }
    }
    if !too_many.is_empty() {
        let message = list("More findings outside the change", too_many.into_iter());
        diagnostics.push(about_the_review("WARNING", &message));
    }
    if let Some(heading) = problems.folded_heading() {
        let message = list(&heading, problems.folded.iter().map(Problem::in_one_line));
        diagnostics.push(about_the_review("INFO", &message));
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

fn diagnostic(problem: &Problem, envelope: &Envelope) -> Value {
    let finding = problem.first;
    let severity = level(finding.severity, ["ERROR", "WARNING", "INFO"]);
    let title = escaped(&escape_line(&finding.title));
    let mut blocks = vec![format!("**{}**: {title}", finding.severity)];
    // reviewdog knows a comment that it has posted by a hash of the whole diagnostic, so that must
    // not change when the finding goes from new to open. The id is in `code`.
    let without_id = Finding {
        id: String::new(),
        ..finding.clone()
    };
    blocks.extend(explanation_blocks(&without_id, envelope));
    blocks.extend(problem.other_places().iter().map(|line| escaped(line)));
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
