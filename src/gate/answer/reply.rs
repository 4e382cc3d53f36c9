//! Reading a reply that came as text: the JSON in it, or a tool call that was not made properly.

use serde_json::{Deserializer, Value};

use crate::base::json::one_or_many;

/// How the chat templates of open models start a call. One reaches us as text when the model's
/// server does not parse it.
const CALL_MARKERS: &[&str] = &[
    "<tool_call>",
    "<|tool_call",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "<|python_tag|>",
    "<｜tool▁call",
    "<|channel|>commentary to=",
    "[TOOL_CALLS]",
    "```tool_code",
    "```tool_call",
];
const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_KEYS: &[&str] = &["arguments", "parameters", "args", "input", "action_input"];

/// A reply without the thinking that some local servers leave at its start.
pub(crate) fn without_thinking(reply: &str) -> &str {
    let thinking = reply.trim_start().strip_prefix("<think>");
    let after = thinking.and_then(|rest| rest.split_once("</think>"));
    after.map_or(reply, |(_, answer)| answer).trim()
}

/// A reply, taken apart.
#[derive(Default)]
pub(crate) struct ReplyParts {
    /// Each JSON value that starts a line. JSON inside a sentence is a quotation.
    pub values: Vec<Value>,
    /// All else, without the fences of code blocks.
    pub words: String,
}

pub(crate) fn parts_of(reply: &str) -> ReplyParts {
    let mut parts = ReplyParts::default();
    let mut rest = reply.trim();
    while !rest.is_empty() {
        if let Some(fenced) = rest.strip_prefix("```") {
            let after_language = fenced.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            rest = after_language.trim_start();
            continue;
        }
        let mut values = Deserializer::from_str(rest).into_iter::<Value>();
        let value = values.next().and_then(Result::ok);
        let after = &rest[values.byte_offset()..];
        let rest_of_line = after.lines().next().unwrap_or_default();
        // A line such as `[1] See above` or `3 files` only starts like JSON.
        if let Some(value) = value
            && (value.is_object() || rest_of_line.trim_matches([' ', '`']).is_empty())
        {
            parts.values.push(value);
            rest = after.trim_start();
        } else {
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            parts.words.extend([line, "\n"]);
            rest = after.trim_start();
        }
    }
    parts.words.pop();
    parts
}

/// Whether a template's marker starts a call. One in code, in quotation marks or before a word is
/// only cited.
pub(crate) fn has_call_marker(reply: &str) -> bool {
    let is_cited = |before: &str, after: &str| {
        let line = before.rsplit('\n').next().unwrap_or_default();
        let is_first_in_block = before.starts_with("```") && before.lines().count() == 1;
        (before.matches("```").count() % 2 == 1 && !is_first_in_block)
            || line.matches('`').count() % 2 == 1
            || line.matches('"').count() % 2 == 1
            || line.ends_with('\'')
            || after
                .strip_prefix(' ')
                .is_some_and(|word| word.starts_with(char::is_alphabetic))
    };
    CALL_MARKERS.iter().any(|marker| {
        let around = reply.split_once(marker);
        around.is_some_and(|(before, after)| !is_cited(before, after))
    })
}

/// The name of the first tool, if the reply is nothing but calls in JSON.
pub(crate) fn called_tool(reply: &str) -> Option<String> {
    let parts = parts_of(reply);
    if parts.words.is_empty() {
        return tool_named_in(parts.values.first()?);
    }
    // Small models leave the quotes and line breaks in a file's content unescaped, so only the
    // call's opening is JSON.
    let opening = parts.words.split_inclusive('"').take(6).collect::<String>();
    let call = serde_json::from_str(&format!("{opening}: 0}}")).ok()?;
    tool_named_in(&call).filter(|_| parts.words.ends_with('}'))
}

/// A call has a name, arguments, and no other field but an API's `id` and `type`.
fn tool_named_in(value: &Value) -> Option<String> {
    let call = one_or_many(value).first()?.as_object()?;
    let mut fields = call
        .iter()
        .filter(|(key, _)| *key != "id" && *key != "type");
    match [fields.next(), fields.next(), fields.next()] {
        [Some((_wrapper, inner)), None, _] => tool_named_in(inner),
        [Some(_), Some(_), None] if ARGUMENT_KEYS.iter().any(|key| call.contains_key(*key)) => {
            NAME_KEYS
                .iter()
                .find_map(|key| Some(call.get(*key)?.as_str()?.into()))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CALL: &str = r#"{"name": "bash", "arguments": {"command": "ls"}}"#;

    fn is_call(reply: &str) -> bool {
        has_call_marker(reply) || called_tool(reply).is_some()
    }

    #[test]
    fn a_marker_or_a_reply_that_is_wholly_a_json_call_is_a_call() {
        for reply in [
            CALL,
            &format!("[{CALL}, {CALL}]"),
            &format!("```json\n{CALL}\n```"),
            &format!(r#"{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}"#),
            &format!("Let me look. <tool_call>\n{CALL}\n</tool_call>"),
            &format!("```xml\n<tool_call>{CALL}</tool_call>\n```"),
            "{\"name\": \"read_file\", \"parameters\": {\"path\": \"a \"b\"\n\"}}",
            "[TOOL_CALLS]read_file[ARGS]{\"path\": \"a\"}",
            "```tool_code\nprint(default_api.read_file(path='a'))\n```",
        ] {
            assert!(is_call(reply), "{reply}");
        }
    }

    #[test]
    fn an_answer_that_speaks_of_calls_is_not_one() {
        for reply in [
            &format!("The client sends this:\n```json\n{CALL}\n```"),
            "The parser looks for `<tool_call>` (parse.py:3).",
            "It is loaded by `read_file(path='app.ini')`",
            r#"{"findings": [{"quote": "<tool_call>"}]}"#,
            r#"{"name": "read_file", "line": 3}"#,
            r#"{"name": "Debug", "request": "launch", "args": ["-v"]}"#,
            "Qwen wraps each call in <tool_call> tags.",
        ] {
            assert!(!is_call(reply), "{reply}");
        }
    }

    #[test]
    fn json_that_starts_a_line_is_found_among_any_words() {
        for (reply, values, words) in [
            (" {\"a\": 1} ", json!([{"a": 1}]), ""),
            ("A\n  ```json\n  [1]\n  ```\nB", json!([[1]]), "A\nB"),
            (
                "確認しました。\n{\n\"a\": 1}\n{}",
                json!([{"a": 1}, {}]),
                "確認しました。",
            ),
            ("```json [7]```", json!([[7]]), ""),
            ("It gives {}.\n[1] See", json!([]), "It gives {}.\n[1] See"),
            ("{\"a\": 1", json!([]), "{\"a\": 1"),
        ] {
            let parts = parts_of(reply);
            assert_eq!((json!(parts.values), &*parts.words), (values, words));
        }
    }
}
