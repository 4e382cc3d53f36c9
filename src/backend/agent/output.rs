//! What an agent program printed, read through its profile's pointers.

use serde_json::Value;

use crate::config::OutputPointers;
use crate::model::Tokens;

#[derive(Default)]
pub(crate) struct AgentOutput {
    pub text: String,
    pub error: Option<String>,
    pub tokens: Tokens,
}

impl AgentOutput {
    /// With no pointers, all that was printed is the answer.
    pub(crate) fn parse(printed: &str, pointers: Option<&OutputPointers>) -> AgentOutput {
        let Some(pointers) = pointers else {
            return AgentOutput {
                text: printed.into(),
                ..AgentOutput::default()
            };
        };
        let values = json_values(printed);
        let last_text = |pointer: &str| {
            let mut last_first = matching_values(&values, pointer).rev();
            last_first
                .find_map(|(value, pointer)| value.pointer(pointer)?.as_str().map(String::from))
        };
        let count = |terms: &Option<String>| {
            let mut total = 0;
            for term in terms.iter().flat_map(|terms| terms.split(" + ")) {
                let mut counts = matching_values(&values, term)
                    .filter_map(|(value, pointer)| sum(value, pointer));
                total += if pointers.counts_each_request {
                    counts.sum()
                } else {
                    counts.next_back().unwrap_or(0)
                };
            }
            total
        };
        AgentOutput {
            text: last_text(&pointers.text).unwrap_or_default(),
            error: pointers.error.as_deref().and_then(last_text),
            tokens: Tokens {
                input: count(&pointers.input_tokens),
                output: count(&pointers.output_tokens),
                cached: count(&pointers.cached_tokens),
                cache_written: 0,
            },
        }
    }
}

/// The values to which a pointer applies, each with the pointer proper. `result/text` is `/text`
/// in the values whose `type` is `result`.
fn matching_values<'a>(
    values: &'a [Value],
    pointer: &'a str,
) -> impl DoubleEndedIterator<Item = (&'a Value, &'a str)> {
    let (wanted, pointer) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    let values = values
        .iter()
        .filter(move |value| wanted.is_empty() || value["type"] == wanted);
    values.map(move |value| (value, pointer))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_can_name_a_type_and_counts_can_add_up() {
        let printed = r#"{"type":"step","tokens":{"fresh":1,"cache":{"read":2,"write":4}}}
{"type":"reply","text":"Hello."}
{"type":"step","tokens":{"fresh":8}}
{"type":"echo","text":"The request."}"#;
        let mut pointers = OutputPointers {
            text: "reply/text".into(),
            input_tokens: Some("/tokens/fresh + step/tokens/cache/*".into()),
            ..OutputPointers::default()
        };
        let output = AgentOutput::parse(printed, Some(&pointers));
        assert_eq!((output.text.as_str(), output.tokens.input), ("Hello.", 14));
        pointers.counts_each_request = true;
        assert_eq!(
            AgentOutput::parse(printed, Some(&pointers)).tokens.input,
            15
        );
    }
}
