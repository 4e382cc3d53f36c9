//! Results as text. All text from users and models is escaped here.

pub(crate) mod calls;
pub(crate) mod diff;
pub(crate) mod human;
pub(crate) mod markdown;
pub(crate) mod stages;
pub(crate) mod trailer;

use annotate_snippets::{AnnotationKind, Group, Level as Kind, Origin, Renderer, Snippet};
use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::output::{BOLD, CYAN, RED, paint};
use crate::base::text::{escape_controls, escape_line, is_control_or_bidi};
use crate::types::{Diagnostic, Failure, Level};

pub(crate) fn failure(failure: &Failure) -> String {
    if !failure.diagnostics.is_empty() {
        return diagnostics(&failure.diagnostics);
    }
    let message = escape_controls(&failure.message).replace('\n', "\n  | ");
    let mut text = format!("{} {message}", paint(RED.bold(), "error:"));
    if let Some(hint) = &failure.hint {
        text += &format!(
            "\n{} {}",
            paint(CYAN, "hint:"),
            escape_controls(hint).replace('\n', "\n  ")
        );
    }
    text
}

pub(crate) fn diagnostics(diagnostics: &[Diagnostic]) -> String {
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
    let file = escape_line(&fault.file);
    let text = &fault.source.text;
    let start = text[..fault.span.start]
        .rfind('\n')
        .map_or(0, |newline| newline + 1);
    let line = mask_controls(text[start..].lines().next().unwrap_or_default());
    let title = Group::with_title(
        level
            .primary_title(escape_line(&fault.message))
            .id(fault.code.to_string()),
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

/// Replaces each control character with one `?` for each of its bytes, so that spans stay right.
fn mask_controls(line: &str) -> String {
    let mut masked = String::new();
    for c in line.chars() {
        if is_control_or_bidi(c) && c != '\t' {
            masked.push_str(&"?".repeat(c.len_utf8()));
        } else {
            masked.push(c);
        }
    }
    masked
}

/// The first row of a [`table`].
pub(crate) fn heading(titles: &[&str]) -> Vec<String> {
    titles.iter().copied().map(String::from).collect()
}

/// Columns under a bold heading row. The last one wraps. Cells may be painted.
pub(crate) fn table(rows: &[Vec<String>], width: usize) -> String {
    const GAP: usize = 2;
    const MIN_LAST_WIDTH: usize = 30;
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![GAP; columns.saturating_sub(1)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = (*width).max(measure_text_width(cell) + GAP);
        }
    }
    let indent = " ".repeat(widths.iter().sum());
    let last_width = width.saturating_sub(indent.len()).max(MIN_LAST_WIDTH);
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let Some((last, cells)) = row.split_last() else {
            continue;
        };
        let mut line = String::new();
        for (cell, width) in cells.iter().zip(&widths) {
            line += &pad_str(cell, *width, Alignment::Left, None);
        }
        line += &wrap(last, last_width).join(&format!("\n{indent}"));
        if index == 0 {
            text += &paint(BOLD, line.trim_end());
        } else {
            text += line.trim_end();
        }
        text.push('\n');
    }
    text
}

/// Breaks at spaces, and between the characters of scripts that have none. Paths stay whole.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<String> {
    let separator = if text.is_ascii() {
        textwrap::WordSeparator::AsciiSpace
    } else {
        textwrap::WordSeparator::UnicodeBreakProperties
    };
    let options = textwrap::Options::new(width)
        .word_separator(separator)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    let lines = textwrap::wrap(text, options);
    lines.into_iter().map(Into::into).collect()
}

/// At most `width` columns of a line, with `…` for what is left out.
pub(crate) fn cut(text: &str, width: usize) -> String {
    truncate_str(text, width, "…").into()
}
