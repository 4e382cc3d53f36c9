//! Lowers YAML into the located tree.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    Error, ExternalMessageSource, Location, MessageFormatter, Spanned, UserMessageFormatter,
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
    match serde_saphyr::from_str_with_options::<Spanned<YamlNode>>(&source.text, options) {
        Ok(root) => Ok(located(root)),
        Err(error) => Err(diagnose(&error, source).into()),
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
            "with its aliases expanded, this file is past the limit of {MAX_DEPTH} levels, \
             {MAX_EVENTS} YAML nodes or {} MiB",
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
    line_start + column..line_start + column + span(location).len().max(1)
}

fn span(location: &Location) -> Span {
    let start = location.span().byte_offset().unwrap_or(0) as usize;
    start..start + location.span().byte_len().unwrap_or(0) as usize
}

fn located(node: Spanned<YamlNode>) -> (Value, SpanTree) {
    let place = SpanTree {
        span: span(&node.defined),
        key: None,
        children: node.value.children,
    };
    (node.value.value, place)
}

/// A value, with the places of its items or fields.
struct YamlNode {
    value: Value,
    children: Vec<SpanTree>,
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<YamlNode, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<YamlNode, E> {
    Ok(YamlNode {
        value: value.into(),
        children: Vec::new(),
    })
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = YamlNode;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, number, boolean, list or table")
    }

    fn visit_unit<E>(self) -> Result<YamlNode, E> {
        scalar(Value::Null)
    }

    fn visit_none<E>(self) -> Result<YamlNode, E> {
        scalar(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<YamlNode, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<YamlNode, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<YamlNode, E> {
        scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<YamlNode, E> {
        scalar(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<YamlNode, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<YamlNode, A::Error> {
        let mut values = Vec::new();
        let mut children = Vec::new();
        while let Some(item) = items.next_element()? {
            let (value, place) = located(item);
            children.push(place);
            values.push(value);
        }
        Ok(YamlNode {
            value: values.into(),
            children,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<YamlNode, A::Error> {
        let mut values = Map::new();
        let mut children = IndexMap::new();
        while let Some((key, item)) = entries.next_entry::<Spanned<String>, _>()? {
            let (value, mut place) = located(item);
            place.key = Some(span(&key.defined));
            children.insert(key.value.clone(), place);
            values.insert(key.value, value);
        }
        Ok(YamlNode {
            value: values.into(),
            children: children.into_values().collect(),
        })
    }
}
