//! Findings for a person at a terminal.

use anstyle::Style;

use super::{cut, wrap};
use crate::base::text::{escape_controls, escape_line};
use crate::cli::output::{BOLD, CYAN, DIM, GREEN, RED, YELLOW, paint};
use crate::review::findings::{Finding, Report, Severity};
use crate::review::formats::{agreement, remarks, summary};
use crate::types::Envelope;

pub fn render(report: &Report, envelope: &Envelope, width: usize) -> String {
    let mut lines = Vec::new();
    for file in report.findings.chunk_by(|a, b| a.file == b.file) {
        lines.push(paint(BOLD.underline(), escape_line(&file[0].file)));
        lines.push(String::new());
        lines.extend(
            file.iter()
                .flat_map(|finding| one(finding, envelope, width)),
        );
    }
    if !report.rejected.is_empty() {
        lines.push(paint(BOLD.underline(), "Rejected on a second look"));
        for finding in &report.rejected {
            let reason = finding
                .escalation
                .as_ref()
                .map_or("", |judgement| &judgement.reason);
            lines.extend(paragraph(
                &format!("{} {}: {reason}", finding.place(), finding.title),
                "  - ",
                "  │ ",
                DIM,
                width,
            ));
        }
        lines.push(String::new());
    }
    lines.extend(
        agreement(report, envelope)
            .iter()
            .flat_map(|line| wrap(line, width)),
    );
    lines.push(paint(BOLD, summary(report, envelope)));
    lines.join("\n")
}

fn one(finding: &Finding, envelope: &Envelope, width: usize) -> Vec<String> {
    let colour = match finding.severity {
        Severity::Critical | Severity::High => RED,
        Severity::Medium => YELLOW,
        Severity::Low => CYAN,
    };
    let bar = paint(colour, "  │ ");
    let label = format!("  {} ", finding.severity.to_string().to_uppercase());
    let mut lines = wrap(&escape_line(&finding.title), width - label.len());
    for (index, line) in lines.iter_mut().enumerate() {
        let start = if index == 0 {
            paint(colour.bold(), &label)
        } else {
            format!("{bar}{}", " ".repeat(label.len() - 4))
        };
        *line = format!("{start}{}", paint(BOLD, &line));
    }
    let about = [finding.place()]
        .into_iter()
        .chain(remarks(finding, envelope))
        .collect::<Vec<_>>()
        .join(" · ");
    lines.extend(paragraph(&about, &bar, &bar, DIM, width));
    if let Some(excerpt) = &finding.excerpt {
        let source: Vec<_> = excerpt
            .lines
            .iter()
            .map(|line| escape_line(&line.replace('\t', "    ")))
            .collect();
        let indent = source
            .iter()
            .filter(|line| !line.trim().is_empty())
            .map(|line| line.len() - line.trim_start_matches(' ').len())
            .min()
            .unwrap_or(0);
        let digits = (excerpt.first_line + source.len()).to_string().len();
        for (number, line) in (excerpt.first_line..).zip(&source) {
            let quoted = (finding.line..=finding.end_line).contains(&Some(number));
            let (gutter, text) = (
                format!("{} {number:>digits$}  ", if quoted { '>' } else { ' ' }),
                line.get(indent..).unwrap_or_default(),
            );
            let room = width - 4 - gutter.len();
            // The fault may be at the end of a quoted line, so that one wraps.
            let rows = if quoted {
                wrap(&cut(text, room * 3), room)
            } else {
                vec![cut(text, room)]
            };
            for (index, row) in rows.iter().enumerate() {
                let row = format!(
                    "{:1$}{row}",
                    if index == 0 { gutter.as_str() } else { "" },
                    gutter.len()
                );
                lines.push(format!(
                    "{bar}{}",
                    paint(if quoted { Style::new() } else { DIM }, row.trim_end())
                ));
            }
        }
    } else if let Some(quote) = &finding.quote {
        lines.extend(paragraph(
            &format!("quoted: {quote}"),
            &bar,
            &bar,
            DIM,
            width,
        ));
    }
    lines.extend(paragraph(&finding.detail, &bar, &bar, Style::new(), width));
    lines.extend(
        finding
            .suggestion
            .iter()
            .flat_map(|fix| paragraph(&format!("Fix: {fix}"), &bar, &bar, GREEN, width)),
    );
    lines.push(String::new());
    lines
}

/// Each line starts with a mark of ours, four columns wide, so none can pass for a command.
fn paragraph(text: &str, first: &str, rest: &str, style: Style, width: usize) -> Vec<String> {
    let lines = wrap(&escape_controls(text).replace('\t', "    "), width - 4);
    lines
        .iter()
        .enumerate()
        .map(|(index, line)| {
            format!(
                "{}{}",
                if index == 0 { first } else { rest },
                paint(style, line)
            )
        })
        .collect()
}
