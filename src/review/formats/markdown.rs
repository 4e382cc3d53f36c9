//! Findings as Markdown, for a pull request's comment or a job summary.

use super::{LowFindings, Problem, Problems, agreement, rejection, remarks, summary, unfinished};
use crate::base::text::{escape_controls, escape_line};
use crate::review::findings::{Finding, Report};
use crate::types::Envelope;

pub(crate) fn render(report: &Report, envelope: &Envelope, low: LowFindings) -> String {
    let mut blocks = vec![format!("## {}", escaped(&summary(report, envelope)))];
    if let Some(failure) = unfinished(envelope) {
        let why = escaped(&failure.message);
        blocks.push(format!("**The review did not finish:** {why}"));
    }
    if let Some(line) = agreement(report, envelope) {
        blocks.push(escaped(&line));
    }
    let problems = Problems::new(&report.findings, low);
    for of_file in problems.whole.chunk_by(|a, b| a.first.file == b.first.file) {
        let file = escaped(&escape_line(&of_file[0].first.file));
        blocks.push(format!("### {file}"));
        for problem in of_file {
            blocks.extend(problem_blocks(problem, envelope));
        }
    }
    if let Some(heading) = problems.folded_heading() {
        let items = problems.folded.iter().map(Problem::in_one_line);
        blocks.push(list(&heading, items));
    }
    if !report.fixed.is_empty() {
        let fixed = report.fixed.iter();
        let items = fixed.map(|finding| format!("{} {}", finding.place(), finding.title));
        blocks.push(list("Fixed since the last review", items));
    }
    if !report.rejected.is_empty() {
        let rejected = report.rejected.iter();
        let items = rejected.map(|finding| rejection(finding, envelope));
        blocks.push(list("Rejected on a second look", items));
    }
    if !envelope.skipped.is_empty() {
        let files = envelope.skipped.iter();
        let items = files.map(|file| format!("{} ({})", file.path, file.reason));
        blocks.push(list("Not reviewed", items));
    }
    blocks.join("\n\n")
}

pub(super) fn list(heading: &str, items: impl Iterator<Item = String>) -> String {
    let mut text = format!("### {heading}\n");
    for item in items {
        text.push_str(&format!("\n- {}", escaped(&escape_line(&item))));
    }
    text
}

fn problem_blocks(problem: &Problem, envelope: &Envelope) -> Vec<String> {
    let finding = problem.first;
    let line = match finding.line {
        Some(line) => format!(", line {line}"),
        None => String::new(),
    };
    let title = escaped(&escape_line(&finding.title));
    let mut blocks = vec![format!("**{}**{line}: {title}", finding.severity)];
    if let Some(excerpt) = &finding.excerpt {
        // Each line starts with its number, so none can close the fence.
        let lines = (excerpt.first_line..)
            .zip(&excerpt.lines)
            .map(|(number, line)| format!("{number:>4}  {}\n", escape_controls(line)));
        blocks.push(format!("```\n{}```", lines.collect::<String>()));
    }
    blocks.extend(explanation_blocks(finding, envelope));
    blocks.extend(problem.other_places().iter().map(|line| escaped(line)));
    blocks
}

/// A finding's detail, fix and remarks.
pub(super) fn explanation_blocks(finding: &Finding, envelope: &Envelope) -> Vec<String> {
    let mut blocks = vec![escaped(&finding.detail)];
    if let Some(fix) = &finding.suggestion {
        blocks.push(format!("Fix: {}", escaped(fix)));
    }
    let remarks = remarks(finding, envelope).join("; ");
    blocks.push(format!("({})", escaped(&remarks)));
    blocks
}

/// Escapes text so that no tag, link, image, mention or heading gets through. Inline code
/// stays, since nothing in it is markup.
pub(super) fn escaped(text: &str) -> String {
    let text = escape_controls(text);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(escaped_line).collect::<Vec<_>>().join("\\\n")
}

fn escaped_line(line: &str) -> String {
    let mut escaped = String::new();
    let mut rest = line;
    while let Some(start) = rest.find('`') {
        let (before, from_ticks) = rest.split_at(start);
        escaped.push_str(&escaped_prose(before));
        let ticks = leading_ticks(from_ticks);
        match code_span_length(from_ticks) {
            Some(length) => {
                escaped.push_str(&from_ticks[..length]);
                rest = &from_ticks[length..];
            }
            None => {
                escaped.push_str(&"\\`".repeat(ticks));
                rest = &from_ticks[ticks..];
            }
        }
    }
    escaped + &escaped_prose(rest)
}

fn leading_ticks(text: &str) -> usize {
    text.len() - text.trim_start_matches('`').len()
}

/// The length of the code span that opens `text`. It ends at the next run of as many backticks.
fn code_span_length(text: &str) -> Option<usize> {
    let opening = leading_ticks(text);
    let mut end = opening;
    loop {
        end += text[end..].find('`')?;
        let ticks = leading_ticks(&text[end..]);
        end += ticks;
        if ticks == opening {
            return Some(end);
        }
    }
}

fn escaped_prose(line: &str) -> String {
    let mut escaped = String::new();
    for (index, c) in line.char_indices() {
        let is_markup = "\\`*_[]#|~$".contains(c)
            || (index == 0 && "+-=:".contains(c))
            || line[index..].starts_with("://")
            // A bare link would swallow the backtick that opens a code span after it.
            || (c == '.' && line[..index].ends_with("www"));
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '@' => escaped.push_str("@&#8203;"),
            _ if is_markup => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inline_code_stays_and_all_else_is_text() {
        for (text, expected) in [
            ("Use `a_b<T>`, not a_b.", r"Use `a_b<T>`, not a\_b."),
            ("``a ` b`` <i>", "``a ` b`` &lt;i&gt;"),
            ("`open <i>", r"\`open &lt;i&gt;"),
            ("``a` <i>", r"\`\`a\` &lt;i&gt;"),
            (r"\`<i>`", r"\\`<i>`"),
            ("www.a.b/`<i>`", r"www\.a.b/`<i>`"),
            ("`a\n<i>`", "\\`a\\\n&lt;i&gt;\\`"),
        ] {
            assert_eq!(escaped(text), expected);
        }
    }
}
