//! What a tool call did, in the lines below the one that names it.

use anstyle::Style;

use super::cut;
use crate::base::text::{count, escape_controls, without_colours};
use crate::cli::output::{BOLD, CYAN, DIM, GREEN, RED, paint};
use crate::types::CallReport;

/// The first lines of an edit, or the last lines of a command that failed.
pub(crate) fn call_details(call: &CallReport, max_lines: usize, width: usize) -> Vec<String> {
    let mut details = Vec::new();
    if let Some(diff) = &call.diff {
        let lines = printable_lines(diff);
        for line in lines.iter().take(max_lines) {
            details.push(quoted(&paint(diff_style(line), cut(line, width - 4))));
        }
        if lines.len() > max_lines {
            let rest = count(lines.len() - max_lines, "more line");
            details.push(quoted(&paint(DIM, format!("… {rest}"))));
        }
    } else if call.exit.is_some() && !call.succeeded() {
        let lines = printable_lines(&call.result);
        let last_lines = &lines[lines.len().saturating_sub(max_lines)..];
        details.extend(last_lines.iter().map(|line| quoted(&cut(line, width - 4))));
    }
    details
}

/// All that the record has of a command's output.
pub(crate) fn command_output(call: &CallReport) -> Vec<String> {
    let lines = printable_lines(&call.result);
    lines.iter().map(|line| quoted(line)).collect()
}

pub(crate) fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] => BOLD,
        [b'+', ..] => GREEN,
        [b'-', ..] => RED,
        [b'@', ..] => CYAN,
        _ => Style::new(),
    }
}

fn printable_lines(text: &str) -> Vec<String> {
    let text = escape_controls(&without_colours(text)).replace('\t', "    ");
    text.trim_matches('\n').lines().map(String::from).collect()
}

/// Each line follows a bar, so that none can pass for a call or for a question of ours.
fn quoted(line: &str) -> String {
    format!("  {} {line}", paint(DIM, "│"))
}
