//! Lowers TOML into the located tree.

use std::sync::Arc;

use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::{MAX_DEPTH, Place, Span, too_deep, with_lookalike_help};
use crate::types::{Code, Diagnostic, Source};

const MAX_SYNTAX_ERRORS: usize = 20;

pub(super) fn lower(source: &Arc<Source>) -> Result<(Value, Place), Vec<Diagnostic>> {
    let (table, mut errors) = DeTable::parse_recoverable(&source.text);
    errors.sort_by_key(|error| error.span().map(|span| span.start));
    let fault = |error: &toml::de::Error| match error.span().unwrap_or_default() {
        span if error.message().contains("recurs") => too_deep(source, span),
        span => with_lookalike_help(Diagnostic::new(
            Code::Syntax,
            format!("invalid TOML: {}", error.message()),
            source,
            span,
        )),
    };
    let mut faults: Vec<_> = errors.iter().take(MAX_SYNTAX_ERRORS).map(fault).collect();
    // One slip confuses the parser for the rest of its line.
    faults.dedup_by_key(|fault| fault.line);
    if !faults.is_empty() {
        return Err(faults);
    }
    node(&DeValue::Table(table.into_inner()), 0..0, 0, source)
}

fn node(
    value: &DeValue,
    span: Span,
    depth: usize,
    source: &Arc<Source>,
) -> Result<(Value, Place), Vec<Diagnostic>> {
    if depth > MAX_DEPTH {
        return Err(too_deep(source, span).into());
    }
    let mut place = Place {
        span: span.clone(),
        ..Place::default()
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
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_err(|_| out_of_range())?
            .into(),
        DeValue::Float(number) => number
            .as_str()
            .parse()
            .ok()
            .and_then(serde_json::Number::from_f64)
            .ok_or_else(out_of_range)?
            .into(),
        DeValue::Array(items) => {
            let mut values = Vec::new();
            for (index, item) in items.iter().enumerate() {
                let (value, child) = node(item.get_ref(), item.span(), depth + 1, source)?;
                values.push(value);
                place.children.insert(index.to_string(), child);
            }
            values.into()
        }
        DeValue::Table(table) => {
            let mut values = Map::new();
            for (key, item) in table {
                let (value, child) = node(item.get_ref(), item.span(), depth + 1, source)?;
                values.insert(key.get_ref().to_string(), value);
                place.children.insert(
                    key.get_ref().to_string(),
                    Place {
                        key: Some(key.span()),
                        ..child
                    },
                );
            }
            values.into()
        }
    };
    Ok((value, place))
}
