//! Lines, strings, lists and indented blocks, as most languages write them.

use std::ops::Range;

/// Only so much after a name is looked at, since a bundle is one line with thousands of names.
const MAX_VALUE_BYTES: usize = 16 << 10;
pub(super) const QUOTES: [char; 2] = ['"', '\''];

/// The place of the closing bracket, if a list or a tuple starts here.
pub(super) fn list_length(value: &str) -> Option<usize> {
    let length = match value.chars().next()? {
        '[' => value.find(']')?,
        '(' => value.find(')')?,
        _ => return None,
    };
    let holds_strings = value[1..].trim_start().starts_with(QUOTES);
    (holds_strings || length + 1 == value.len()).then_some(length)
}

/// The content of the string that starts here. One that is not closed ends with its line.
pub(super) fn quoted_at(text: &str, start: usize) -> Option<Range<usize>> {
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    let quote = quotes
        .into_iter()
        .find(|quote| text[start..].starts_with(quote))?;
    let start = start + quote.len();
    let line = line_from(text, start);
    let inner = if quote.len() == 3 {
        &text[start..]
    } else {
        line
    };
    let is_escaped = |at: usize| (at - inner[..at].trim_end_matches('\\').len()) % 2 == 1;
    let mut places = inner.match_indices(quote).map(|(at, _)| at);
    Some(start..start + places.find(|at| !is_escaped(*at)).unwrap_or(line.len()))
}

/// Whether a quote here closes a string that holds the name, as in `"token: " + token + "!"`.
pub(super) fn is_code_between_strings(text: &str, at: usize) -> bool {
    let Some(between) = quoted_at(text, at).map(|range| &text[range]) else {
        return false;
    };
    let starts = [" + ", " . ", " % ", " << ", ", ", ");", ".format("];
    let is_joint = |sign| between.len() > 2 && between.starts_with(sign) && between.ends_with(sign);
    between == ")"
        || starts.iter().any(|start| between.starts_with(start))
        || is_joint('+')
        || is_joint(',')
}

pub(super) fn without_comment(line: &str) -> &str {
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|sign| line.find(sign))
        .min();
    &line[..comment.unwrap_or(line.len())]
}

pub(super) fn near(text: &str, start: usize) -> &str {
    &text[start..text.floor_char_boundary(start + MAX_VALUE_BYTES)]
}

pub(super) fn line_from(text: &str, start: usize) -> &str {
    near(text, start).lines().next().unwrap_or_default()
}

/// The last few hundred bytes of a line, up to this place in it.
pub(super) fn line_before(text: &str, end: usize) -> &str {
    let before = &text[text.ceil_char_boundary(end.saturating_sub(500))..end];
    before.rsplit('\n').next().unwrap_or_default()
}

pub(super) fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The lines after the one at `start` that are indented further than it, or are the items of a
/// YAML list, which need not be.
pub(super) fn indented_block(text: &str, start: usize) -> Range<usize> {
    let own_line = line_before(text, start);
    let own = indent(own_line);
    let opens_list = own_line.trim_end().ends_with(':') && !own_line[own..].starts_with('-');
    let is_inside = |line: &&str| {
        indent(line) > own || (opens_list && indent(line) == own && line[own..].starts_with("- "))
    };
    let mut lines = text[start..].split_inclusive('\n');
    let first = start + lines.next().map_or(0, str::len);
    first..first + lines.take_while(is_inside).map(str::len).sum::<usize>()
}
