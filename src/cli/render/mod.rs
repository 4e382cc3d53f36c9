//! Results as text. All text from users and models is made inert or escaped here.

pub mod human;
pub mod trailer;

use annotate_snippets::{AnnotationKind, Group, Level as Kind, Origin, Renderer, Snippet};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::output::{BOLD, CYAN, RED, paint};
use crate::base::text::{escape_controls, escape_line, is_control_or_bidi, variant_name};
use crate::types::{Diagnostic, Failure, Level};

pub fn failure(failure: &Failure) -> String {
    if !failure.diagnostics.is_empty() {
        return diagnostics(&failure.diagnostics);
    }
    let hint = failure
        .hint
        .as_ref()
        .map(|hint| format!("\n{} {}", paint(CYAN, "hint:"), escape_line(hint)));
    format!(
        "{} {}{}",
        paint(RED.bold(), "error:"),
        escape_controls(&failure.message).replace('\n', "\n  | "),
        hint.unwrap_or_default()
    )
}

pub fn diagnostics(diagnostics: &[Diagnostic]) -> String {
    diagnostics
        .iter()
        .map(|fault| diagnostic(fault) + "\n\n")
        .collect()
}

fn diagnostic(fault: &Diagnostic) -> String {
    let level = if fault.level == Level::Error {
        Kind::ERROR
    } else {
        Kind::WARNING
    };
    let (file, text) = (escape_line(&fault.file), &fault.source.text);
    let start = text[..fault.span.start]
        .rfind('\n')
        .map_or(0, |newline| newline + 1);
    // As many bytes as the character had, so that the span stays right.
    let harmless = |c: char| {
        if is_control_or_bidi(c) && c != '\t' {
            "?".repeat(c.len_utf8())
        } else {
            c.into()
        }
    };
    let line: String = text[start..]
        .lines()
        .next()
        .unwrap_or_default()
        .chars()
        .map(harmless)
        .collect();
    let title = Group::with_title(
        level
            .primary_title(escape_line(&fault.message))
            .id(variant_name(fault.code)),
    );
    let mut group = if line.is_empty() {
        title.element(
            Origin::path(&file)
                .line(fault.line)
                .char_column(fault.column),
        )
    } else {
        let underlined =
            AnnotationKind::Primary.span(fault.span.start - start..fault.span.end - start);
        title.element(
            Snippet::source(&line)
                .line_start(fault.line)
                .path(&file)
                .annotation(underlined),
        )
    };
    if let Some(help) = &fault.help {
        group = group.element(Kind::HELP.message(escape_line(help)));
    }
    Renderer::styled().render(&[group])
}

/// Columns under a bold heading row. The last one wraps. Cells may be painted.
pub fn table(rows: &[Vec<String>], width: usize) -> String {
    let measure = |cell: &str| anstream::adapter::strip_str(cell).to_string().width();
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.saturating_sub(1))
        .map(|column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|cell| measure(cell))
                .max()
                .unwrap_or(0)
                + 2
        })
        .collect();
    let indent: usize = widths.iter().sum();
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let Some((last, cells)) = row.split_last() else {
            continue;
        };
        let mut line: String = cells
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - measure(cell))))
            .collect();
        line.push_str(
            &wrap(last, width.saturating_sub(indent).max(30))
                .join(&format!("\n{}", " ".repeat(indent))),
        );
        text.push_str(&if index == 0 {
            paint(BOLD, line.trim_end())
        } else {
            line.trim_end().into()
        });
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
    textwrap::wrap(
        text,
        options.wrap_algorithm(textwrap::WrapAlgorithm::FirstFit),
    )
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
    if kept.len() < text.len() {
        kept + "…"
    } else {
        kept
    }
}
