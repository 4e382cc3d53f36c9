//! Lowers TOML into the located tree.

use std::sync::Arc;

use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::lookalikes::with_lookalike_help;
use super::{MAX_DEPTH, Span, SpanTree};
use crate::types::{Code, Diagnostic, Source};

const MAX_SYNTAX_ERRORS: usize = 20;

pub(super) fn lower(source: &Arc<Source>) -> Result<(Value, SpanTree), Vec<Diagnostic>> {
    let (table, mut errors) = DeTable::parse_recoverable(&source.text);
    let lowered = lower_value(&DeValue::Table(table.into_inner()), 0..0, 0, source);
    // The parser gives up at a depth of its own, which is past ours, so name our limit first.
    if lowered
        .as_ref()
        .is_err_and(|faults| faults[0].code == Code::Limit)
        || errors.is_empty()
    {
        return lowered;
    }
    errors.sort_by_key(|error| error.span().map(|span| span.start));
    errors.truncate(MAX_SYNTAX_ERRORS);
    let mut faults: Vec<_> = errors.iter().map(|error| diagnose(error, source)).collect();
    // Keep one fault for each line, since one slip confuses the parser for the rest of it.
    faults.dedup_by_key(|fault| fault.line);
    Err(faults)
}

fn diagnose(error: &toml::de::Error, source: &Arc<Source>) -> Diagnostic {
    let span = error.span().unwrap_or_default();
    let message = format!("invalid TOML: {}", error.message());
    with_lookalike_help(Diagnostic::new(Code::Syntax, message, source, span))
}

fn lower_value(
    value: &DeValue,
    span: Span,
    depth: usize,
    source: &Arc<Source>,
) -> Result<(Value, SpanTree), Vec<Diagnostic>> {
    if depth > MAX_DEPTH {
        let message = format!("this is nested deeper than the limit of {MAX_DEPTH} levels");
        return Err(Diagnostic::new(Code::Limit, message, source, span).into());
    }
    let mut place = SpanTree {
        span: span.clone(),
        ..SpanTree::default()
    };
    let out_of_range = || {
        Diagnostic::new(
            Code::BadValue,
            "this number is out of range",
            source,
            span.clone(),
        )
    };
    let value = match value {
        DeValue::String(text) => Value::from(text.as_ref()),
        DeValue::Boolean(flag) => Value::from(*flag),
        DeValue::Datetime(moment) => Value::from(moment.to_string()),
        DeValue::Integer(number) => {
            let integer = i64::from_str_radix(number.as_str(), number.radix());
            Value::from(integer.map_err(|_| out_of_range())?)
        }
        DeValue::Float(number) => match number.as_str().parse::<f64>() {
            Ok(float) if float.is_finite() => Value::from(float),
            _ => return Err(out_of_range().into()),
        },
        DeValue::Array(items) => {
            let mut values = Vec::new();
            for item in items {
                let (value, child) = lower_value(item.get_ref(), item.span(), depth + 1, source)?;
                place.add(values.len().to_string(), child);
                values.push(value);
            }
            values.into()
        }
        DeValue::Table(table) => {
            let mut values = Map::with_capacity(table.len());
            place.children.reserve_exact(table.len());
            for (key, item) in table {
                let (value, mut child) =
                    lower_value(item.get_ref(), item.span(), depth + 1, source)?;
                child.key = Some(key.span());
                values.insert(key.get_ref().to_string(), value);
                place.add(&**key.get_ref(), child);
            }
            values.into()
        }
    };
    Ok((value, place))
}
