//! Results as text. All text from users and models is made inert or escaped here.

pub mod github;
pub mod human;
pub mod markdown;
pub mod sarif;
pub mod trailer;

use annotate_snippets::{AnnotationKind, Group, Level as Kind, Origin, Renderer, Snippet};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::output::{BOLD, CYAN, RED, paint};
use crate::diagnostic::{Diagnostic, Level};
use crate::findings::{Finding, Report, Severity};
use crate::outcome::{Envelope, Failure};
use crate::text::{count, inert, inert_line, is_obeyed, variant_name};

pub fn failure(failure: &Failure) -> String {
    if !failure.diagnostics.is_empty() {
        return diagnostics(&failure.diagnostics);
    }
    let hint = failure.hint.as_ref().map(|hint| format!("\n{} {}", paint(CYAN, "hint:"), inert_line(hint)));
    format!(
        "{} {}{}",
        paint(RED.bold(), "error:"),
        inert(&failure.message).replace('\n', "\n  | "),
        hint.unwrap_or_default()
    )
}

pub fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().map(|fault| diagnostic(fault) + "\n\n").collect()
}

fn diagnostic(fault: &Diagnostic) -> String {
    let level = if fault.level == Level::Error { Kind::ERROR } else { Kind::WARNING };
    let (file, text) = (inert_line(&fault.file), &fault.source.text);
    let start = text[..fault.span.start].rfind('\n').map_or(0, |newline| newline + 1);
    // As many bytes as the character had, so that the span stays right.
    let harmless = |c: char| if is_obeyed(c) && c != '\t' { "?".repeat(c.len_utf8()) } else { c.into() };
    let line: String = text[start..].lines().next().unwrap_or_default().chars().map(harmless).collect();
    let title =
        Group::with_title(level.primary_title(inert_line(&fault.message)).id(variant_name(fault.code)));
    let mut group = match line.is_empty() {
        true => title.element(Origin::path(&file).line(fault.line).char_column(fault.column)),
        false => {
            let underlined = AnnotationKind::Primary.span(fault.span.start - start..fault.span.end - start);
            title.element(Snippet::source(&line).line_start(fault.line).path(&file).annotation(underlined))
        }
    };
    if let Some(help) = &fault.help {
        group = group.element(Kind::HELP.message(inert_line(help)));
    }
    Renderer::styled().render(&[group])
}

/// Columns under a bold heading row. The last one wraps. Cells may be painted.
pub fn table(rows: &[Vec<String>], width: usize) -> String {
    let measure = |cell: &str| anstream::adapter::strip_str(cell).to_string().width();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.saturating_sub(1))
        .map(|column| {
            rows.iter().filter_map(|row| row.get(column)).map(|cell| measure(cell)).max().unwrap_or(0) + 2
        })
        .collect();
    let indent: usize = widths.iter().sum();
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let Some((last, cells)) = row.split_last() else { continue };
        let mut line: String = cells
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - measure(cell))))
            .collect();
        line.push_str(
            &wrap(last, width.saturating_sub(indent).max(30)).join(&format!("\n{}", " ".repeat(indent))),
        );
        text.push_str(&if index == 0 { paint(BOLD, line.trim_end()) } else { line.trim_end().into() });
        text.push('\n');
    }
    text
}

/// Breaks at spaces, and between the characters of scripts that have none. Paths stay whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let separator = if text.is_ascii() {
        textwrap::WordSeparator::AsciiSpace
    } else {
        textwrap::WordSeparator::UnicodeBreakProperties
    };
    let options = textwrap::Options::new(width)
        .word_separator(separator)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options.wrap_algorithm(textwrap::WrapAlgorithm::FirstFit))
        .into_iter()
        .map(Into::into)
        .collect()
}

/// At most `width` columns of a line.
pub fn cut(text: &str, width: usize) -> String {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    let kept: String = text.chars().take_while(fits).collect();
    if kept.len() < text.len() { kept + "…" } else { kept }
}

/// The review in one line.
pub fn summary(report: &Report, envelope: &Envelope) -> String {
    let findings = &report.findings;
    let of_severity = |severity: &Severity| {
        Some(findings.iter().filter(|finding| finding.severity == *severity).count())
            .filter(|n| *n > 0)
            .map(|n| format!("{n} {severity}"))
    };
    let files = findings.chunk_by(|a, b| a.file == b.file).count();
    let mut line = match findings.len() {
        0 => "No findings".into(),
        n => format!(
            "{} in {}: {}",
            count(n, "finding"),
            count(files, "file"),
            Severity::ALL.iter().rev().filter_map(of_severity).collect::<Vec<_>>().join(", ")
        ),
    };
    if !report.rejected.is_empty() {
        line.push_str(&format!("; {} rejected", report.rejected.len()));
    }
    if !envelope.status.finished() {
        line.push_str(&format!("; INCOMPLETE ({})", envelope.status));
    }
    if envelope.model.as_deref() == Some("scripted") {
        line.push_str(" (scripted)");
    }
    line
}

/// For a panel: how many findings several members share, and how many each saw alone.
pub fn agreement(report: &Report, envelope: &Envelope) -> Option<String> {
    let members = panel_of(envelope)?;
    let alone = |member: &&str| {
        format!(
            "only {member} {}",
            report.findings.iter().filter(|finding| finding.found_by.iter().eq([member])).count()
        )
    };
    let shared = report.findings.iter().filter(|finding| finding.found_by.len() > 1).count();
    Some(inert_line(&format!(
        "Panel: {shared} agreed by two or more; {}",
        members.iter().map(alone).collect::<Vec<_>>().join(", ")
    )))
}

fn panel_of(envelope: &Envelope) -> Option<Vec<&str>> {
    Some(envelope.backend.as_ref()?.split(',').collect::<Vec<_>>()).filter(|members| members.len() > 1)
}

/// What is known about a finding besides its text.
pub fn remarks(finding: &Finding, envelope: &Envelope) -> Vec<String> {
    let list = |names: &std::collections::BTreeSet<String>| Vec::from_iter(names.iter().cloned()).join(", ");
    let mut remarks = vec![list(&finding.steps)];
    remarks.extend(panel_of(envelope).map(|_| {
        format!(
            "found {}by {}",
            if finding.found_by.len() == 1 { "only " } else { "" },
            list(&finding.found_by)
        )
    }));
    remarks.extend((!finding.located).then(|| "not located in the source".into()));
    remarks.extend(finding.also.iter().map(|other| format!("also reported as: {}", other.title)));
    if let Some(judgement) = &finding.escalation {
        let from = if judgement.scan_severity == finding.severity {
            String::new()
        } else {
            format!(" from {}", judgement.scan_severity)
        };
        remarks.push(format!(
            "{}{from} by {}: {}",
            variant_name(judgement.decision),
            judgement.by,
            judgement.reason
        ));
    }
    remarks
}

/// A finding's detail, fix and remarks as plain paragraphs.
pub fn explanation(finding: &Finding, envelope: &Envelope) -> String {
    let fix = finding.suggestion.iter().map(|suggestion| format!("Fix: {suggestion}"));
    let paragraphs: Vec<_> = [finding.detail.clone()]
        .into_iter()
        .chain(fix)
        .chain([format!("({})", remarks(finding, envelope).join("; "))])
        .collect();
    inert(&paragraphs.join("\n\n"))
}
