//! Findings for a person at a terminal.

use anstyle::Style;

use super::{cut, wrap};
use crate::base::text::{escape_controls, escape_line};
use crate::cli::output::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, paint};
use crate::review::findings::{Excerpt, Finding, Report, Severity};
use crate::review::formats::{LowFindings, Problem, Problems, agreement, remarks, summary};
use crate::types::Envelope;

/// The width of the mark that starts each line of a finding.
const MARGIN: usize = 4;
const BAR: &str = "  │ ";

pub(crate) fn render(
    report: &Report,
    envelope: &Envelope,
    low: LowFindings,
    width: usize,
) -> String {
    let mut lines = Vec::new();
    let problems = Problems::new(&report.findings, low);
    for of_file in problems.whole.chunk_by(|a, b| a.first.file == b.first.file) {
        lines.push(paint(BOLD.underline(), escape_line(&of_file[0].first.file)));
        lines.push(String::new());
        for problem in of_file {
            lines.extend(problem_lines(problem, envelope, width));
            lines.push(String::new());
        }
    }
    let mut list = |heading: &str, style, items: Vec<String>| {
        if !items.is_empty() {
            lines.push(paint(BOLD.underline(), heading));
            for item in items {
                lines.extend(paragraph(&item, "  - ", BAR, style, width));
            }
            lines.push(String::new());
        }
    };
    let folded = problems.folded.iter().map(Problem::in_one_line).collect();
    let heading = problems.folded_heading().unwrap_or_default();
    list(&heading, Style::new(), folded);
    let named = |finding: &Finding| format!("{} {}", finding.place(), finding.title);
    let fixed = report.fixed.iter().map(named).collect();
    list("Fixed since the last review", GREEN, fixed);
    let with_reason = |finding: &Finding| match &finding.escalation {
        Some(judgement) => format!("{}: {}", named(finding), judgement.reason),
        None => named(finding),
    };
    let rejected = report.rejected.iter().map(with_reason).collect();
    list("Rejected on a second look", DIM, rejected);
    if let Some(line) = agreement(report, envelope) {
        lines.extend(wrap(&line, width));
    }
    lines.push(paint(BOLD, summary(report, envelope)));
    lines.join("\n")
}

fn problem_lines(problem: &Problem, envelope: &Envelope, width: usize) -> Vec<String> {
    let finding = problem.first;
    let colour = match finding.severity {
        Severity::Critical | Severity::High => RED,
        Severity::Medium => YELLOW,
        Severity::Low => CYAN,
    };
    let bar = paint(colour, BAR);
    let barred = |text: &str, style| paragraph(text, &bar, &bar, style, width);

    // The title wraps beside the severity.
    let label = format!("  {} ", finding.severity.to_string().to_uppercase());
    let (first, extra) = (paint(colour.bold(), &label), label.len() - MARGIN);
    let (title, rest) = (
        escape_line(&finding.title),
        bar.clone() + &" ".repeat(extra),
    );
    let mut lines = paragraph(&title, &first, &rest, BOLD, width - extra);
    let mut about = vec![finding.place()];
    about.extend(remarks(finding, envelope));
    lines.extend(barred(&about.join(" · "), DIM));
    if let Some(excerpt) = &finding.excerpt {
        for line in excerpt_lines(finding, excerpt, width - MARGIN) {
            lines.push(format!("{bar}{line}"));
        }
    } else if let Some(quote) = &finding.quote {
        lines.extend(barred(&format!("quoted: {quote}"), DIM));
    }
    lines.extend(barred(&finding.detail, Style::new()));
    if let Some(fix) = &finding.suggestion {
        lines.extend(barred(&format!("Fix: {fix}"), GREEN));
    }
    for place in problem.other_places() {
        lines.extend(barred(&place, Style::new()));
    }
    lines
}

/// Numbered source lines without their common indentation. The quoted ones are marked with `>`.
fn excerpt_lines(finding: &Finding, excerpt: &Excerpt, width: usize) -> Vec<String> {
    let source: Vec<_> = excerpt
        .lines
        .iter()
        .map(|line| escape_line(&line.replace('\t', "    ")))
        .collect();
    let indent = common_indent(&source);
    let digits = (excerpt.first_line + source.len()).to_string().len();
    let mut lines = Vec::new();
    for (number, line) in (excerpt.first_line..).zip(&source) {
        let text = line.get(indent..).unwrap_or_default();
        let quoted = (finding.line..=finding.end_line).contains(&Some(number));
        let marker = if quoted { '>' } else { ' ' };
        let mut gutter = format!("{marker} {number:>digits$}  ");
        let room = width - gutter.len();
        // Wrap a quoted line, since the fault may be at its end. Cut the others.
        let (rows, style) = if quoted {
            (wrap(&cut(text, room * 3), room), Style::new())
        } else {
            (vec![cut(text, room)], DIM)
        };
        for row in rows {
            lines.push(paint(style, format!("{gutter}{row}").trim_end()));
            gutter = " ".repeat(gutter.len());
        }
    }
    lines
}

fn common_indent(lines: &[String]) -> usize {
    let with_text = lines.iter().filter(|line| !line.trim().is_empty());
    let indents = with_text.map(|line| line.len() - line.trim_start_matches(' ').len());
    indents.min().unwrap_or(0)
}

/// Wraps text behind the mark `first`, and `rest` on later lines. With a mark of ours before it,
/// no line of a model's text can pass for a command.
fn paragraph(text: &str, first: &str, rest: &str, style: Style, width: usize) -> Vec<String> {
    let text = escape_controls(text).replace('\t', "    ");
    let mut lines = Vec::new();
    for line in wrap(&text, width - MARGIN) {
        let mark = if lines.is_empty() { first } else { rest };
        lines.push(format!("{mark}{}", paint(style, line)));
    }
    lines
}
