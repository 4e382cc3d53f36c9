//! What an agent program printed, read through its profile's pointers.

use serde_json::Value;

use crate::config::OutputPointers;
use crate::model::Tokens;

#[derive(Default)]
pub(crate) struct Output {
    pub text: String,
    pub error: Option<String>,
    pub tokens: Tokens,
}

impl Output {
    /// With no pointers, all that was printed is the answer.
    pub(crate) fn parse(printed: &str, pointers: Option<&OutputPointers>) -> Output {
        let Some(pointers) = pointers else {
            return Output {
                text: printed.into(),
                ..Output::default()
            };
        };
        let values = json_values(printed);
        let last_text = |pointer: &str| {
            let mut last_first = values.iter().rev();
            last_first.find_map(|value| value.pointer(pointer)?.as_str().map(String::from))
        };
        let last_count = |pointer: &Option<String>| {
            let mut last_first = values.iter().rev();
            last_first
                .find_map(|value| sum(value, pointer.as_ref()?))
                .unwrap_or(0)
        };
        Output {
            text: last_text(&pointers.text).unwrap_or_default(),
            error: pointers.error.as_deref().and_then(last_text),
            tokens: Tokens {
                input: last_count(&pointers.input_tokens),
                output: last_count(&pointers.output_tokens),
                cached: last_count(&pointers.cached_tokens),
                cache_written: 0,
            },
        }
    }
}

/// One JSON value after any notices, or one on each line.
fn json_values(printed: &str) -> Vec<Value> {
    let start = printed.rfind("\n{\n").unwrap_or(0);
    if let Ok(whole) = serde_json::from_str(&printed[start..]) {
        return vec![whole];
    }
    printed
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// The count at a pointer, where a `*` sums over a table.
fn sum(value: &Value, pointer: &str) -> Option<u64> {
    let Some((table, rest)) = pointer.split_once("/*") else {
        let count = value.pointer(pointer)?.as_u64()?;
        return Some(count.min(u32::MAX.into()));
    };
    let table = value.pointer(table)?.as_object()?;
    Some(table.values().filter_map(|entry| sum(entry, rest)).sum())
}
