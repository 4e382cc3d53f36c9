//! Lowers YAML into the located tree.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Location, Spanned};

use super::{MAX_DEPTH, Place, Span, too_deep, with_lookalike_help};
use crate::types::{Code, Diagnostic, Source};

/// Counted with aliases expanded, so that a small file cannot unfold into a huge tree.
const MAX_EVENTS: usize = 20_000;
const MAX_EXPANDED_BYTES: usize = 16 << 20;

pub(super) fn lower(source: &Arc<Source>) -> Result<(Value, Place), Vec<Diagnostic>> {
    let mut options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    options.alias_limits.max_total_replayed_events = MAX_EVENTS;
    options.budget = serde_saphyr::budget! {
        max_events: MAX_EVENTS,
        max_depth: MAX_DEPTH + 1,
        max_total_scalar_bytes: MAX_EXPANDED_BYTES,
        enforce_alias_anchor_ratio: false,
    };
    match serde_saphyr::from_str_with_options::<Spanned<Node>>(&source.text, options) {
        Ok(root) => Ok(located(root)),
        Err(error) => Err(reword(&error, source).into()),
    }
}

fn reword(error: &serde_saphyr::Error, source: &Arc<Source>) -> Diagnostic {
    let at = error
        .location()
        .map_or(0..0, |location| position(&location, &source.text));
    let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let message = rendered.split(" at line ").next().unwrap_or_default();
    let limit = |message: String| Diagnostic::new(Code::Limit, message, source, at.clone());
    match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => return too_deep(source, at),
        Some(BudgetBreach::ScalarBytes { .. }) => {
            return limit(format!(
                "aliases expand this file past the limit of {} MiB",
                MAX_EXPANDED_BYTES >> 20
            ));
        }
        None if message.contains("recursion") => return too_deep(source, at),
        None if !message.contains("limit") => {}
        _ => {
            return limit(format!(
                "with its aliases expanded, this file is past the limit of {MAX_EVENTS} YAML nodes"
            ));
        }
    }
    let fault = Diagnostic::new(Code::Syntax, format!("invalid YAML: {message}"), source, at);
    let line = source.text.lines().nth(fault.line - 1).unwrap_or_default();
    with_lookalike_help(if line.starts_with('\t') {
        fault.help("indent with spaces, not tabs")
    } else if line.contains(": {{") || line.matches(": ").count() > 1 {
        fault.help("put quotes around a value that starts with `{{` or holds `: `")
    } else {
        fault
    })
}

/// Errors carry a line and a column, but not always a byte offset.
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

fn located(node: Spanned<Node>) -> (Value, Place) {
    let Node(value, children) = node.value;
    (
        value,
        Place {
            span: span(&node.defined),
            key: None,
            children,
        },
    )
}

struct Node(Value, indexmap::IndexMap<String, Place>);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<Node, E> {
    Ok(Node(value.into(), indexmap::IndexMap::new()))
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, number, boolean, list or table")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        scalar(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        scalar(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let (mut values, mut children) = (Vec::new(), indexmap::IndexMap::new());
        while let Some(item) = items.next_element()? {
            let (value, place) = located(item);
            children.insert(values.len().to_string(), place);
            values.push(value);
        }
        Ok(Node(values.into(), children))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let (mut values, mut children) = (Map::new(), indexmap::IndexMap::new());
        while let Some((key, item)) = entries.next_entry::<Spanned<String>, _>()? {
            let (value, place) = located(item);
            children.insert(
                key.value.clone(),
                Place {
                    key: Some(span(&key.defined)),
                    ..place
                },
            );
            values.insert(key.value, value);
        }
        Ok(Node(values.into(), children))
    }
}
