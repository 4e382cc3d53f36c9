//! Lowers YAML into the located tree.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser};
use serde_saphyr::{
    Error, ExternalMessageSource, Location, MessageFormatter, UserMessageFormatter,
};

use super::lookalikes::with_lookalike_help;
use super::{MAX_DEPTH, Span, SpanTree};
use crate::types::{Code, Diagnostic, Source};

/// Counted with aliases expanded, so that a small file cannot unfold into a huge tree.
const MAX_EVENTS: usize = 20_000;
const MAX_EXPANDED_BYTES: usize = 16 << 20;

pub(super) fn lower(source: &Arc<Source>) -> Result<(Value, SpanTree), Vec<Diagnostic>> {
    let mut options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    options.alias_limits.max_total_replayed_events = MAX_EVENTS;
    options.budget = serde_saphyr::budget! {
        max_events: MAX_EVENTS,
        max_depth: MAX_DEPTH + 1,
        max_total_scalar_bytes: MAX_EXPANDED_BYTES,
        enforce_alias_anchor_ratio: false,
    };
    let value = serde_saphyr::from_str_with_options(&source.text, options)
        .map_err(|error| diagnose(&error, source))?;
    // A value does not say where it stands, so go through the parser's events for that.
    let mut events = Parser::new_from_str(&source.text)
        .map_while(Result::ok)
        .map(|(event, span)| (event, span.byte_range().unwrap_or_default()));
    let (_, root) = next_node(&mut events, &mut HashMap::new()).unwrap_or_default();
    Ok((value, root))
}

/// The next value's text, if it is a scalar, and its place. `None` at the end of a list or table.
/// An alias gets the place of its anchor, so that a fault there is reported once.
fn next_node<'a>(
    events: &mut impl Iterator<Item = (Event<'a>, Span)>,
    anchored: &mut HashMap<usize, SpanTree>,
) -> Option<(String, SpanTree)> {
    loop {
        let (event, span) = events.next()?;
        let mut place = SpanTree {
            span,
            ..SpanTree::default()
        };
        let (anchor, mut text) = (event.anchor_id(), String::new());
        match event {
            Event::Scalar { value, .. } => text = value.into(),
            Event::SequenceStart { .. } => {
                while let Some((_, item)) = next_node(events, anchored) {
                    place.add(place.children.len().to_string(), item);
                }
            }
            Event::MappingStart { .. } => {
                while let Some((name, key)) = next_node(events, anchored) {
                    let (_, mut field) = next_node(events, anchored)?;
                    field.key = Some(key.span);
                    place.add(name, field);
                }
                // `<<` merges in the fields of one table, or of each in a list. They come last,
                // since the table's own fields win.
                if let Some(index) = place.children.iter().position(|field| &*field.name == "<<") {
                    for merged in place.children.remove(index).children {
                        match merged.key {
                            Some(_) => place.children.push(merged),
                            None => place.children.extend(merged.children),
                        }
                    }
                }
            }
            Event::Alias { anchor_id, .. } => {
                place = anchored.get(&anchor_id).cloned().unwrap_or(place);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => return None,
            _ => continue,
        }
        anchored.extend(anchor.map(|id| (id, place.clone())));
        return Some((text, place));
    }
}

fn diagnose(error: &Error, source: &Arc<Source>) -> Diagnostic {
    let at = match error.location() {
        Some(location) => position(&location, &source.text),
        None => 0..0,
    };
    let cause = error.original_error();
    if is_a_limit(cause) {
        let message = format!(
            "this file is past the limit of {MAX_DEPTH} levels, {MAX_EVENTS} YAML nodes or {} MiB, \
             which counts any aliases as expanded",
            MAX_EXPANDED_BYTES >> 20
        );
        return Diagnostic::new(Code::Limit, message, source, at);
    }
    let message = format!(
        "invalid YAML: {}",
        UserMessageFormatter.format_message(cause)
    );
    let mut fault = Diagnostic::new(Code::Syntax, message, source, at);
    let line = source.text.lines().nth(fault.line - 1).unwrap_or_default();
    if line.starts_with('\t') {
        fault = fault.help("indent with spaces, not tabs");
    } else if line.contains(": {{") || line.matches(": ").count() > 1 {
        fault = fault.help("put quotes around a value that starts with `{{` or holds `: `");
    }
    with_lookalike_help(fault)
}

fn is_a_limit(error: &Error) -> bool {
    match error {
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. } => true,
        Error::ExternalMessage { source, .. } => match source.as_ref() {
            ExternalMessageSource::Parser(scan) => {
                *scan.kind() == ErrorKind::RecursionLimitExceeded
            }
            _ => false,
        },
        _ => false,
    }
}

/// The span of an error. It is counted from the line and column, as a byte offset may be missing.
fn position(location: &Location, text: &str) -> Span {
    let line_start: usize = text
        .split_inclusive('\n')
        .take((location.line() as usize).saturating_sub(1))
        .map(str::len)
        .sum();
    let column: usize = text[line_start..]
        .chars()
        .take((location.column() as usize).saturating_sub(1))
        .map(char::len_utf8)
        .sum();
    let length = location.span().byte_len().unwrap_or(0).max(1) as usize;
    line_start + column..line_start + column + length
}
