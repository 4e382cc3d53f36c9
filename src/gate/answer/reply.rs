//! Reading a reply that came as text: the JSON in it, or a tool call that was not made properly.

use serde_json::Value;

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

/// The JSON in a reply, and the words around it.
pub(crate) struct JsonReply {
    pub value: Value,
    pub words: String,
}

/// The JSON that is the whole reply, its last lines, or its last fenced block.
pub(crate) fn json_in(reply: &str) -> Option<JsonReply> {
    let text = format!("\n{}", reply.trim());
    let parse = |before: &str, json: &str, after: &str| {
        Some(JsonReply {
            value: serde_json::from_str(json).ok()?,
            words: format!("{before}{after}").trim().into(),
        })
    };
    let in_last_lines = || {
        let mut starts = text.match_indices("\n{").chain(text.match_indices("\n["));
        starts.find_map(|(start, _)| parse(&text[..start], &text[start..], ""))
    };
    let in_last_block = || {
        let (rest, after) = text.rsplit_once("\n```")?;
        let (before, block) = rest.rsplit_once("\n```")?;
        let (_language, json) = block.split_once('\n')?;
        parse(before, json, after)
    };
    parse("", &text, "")
        .or_else(in_last_lines)
        .or_else(in_last_block)
}

/// Whether a template's marker stands outside all code and quotation marks, where an answer would
/// cite it.
pub(crate) fn has_call_marker(reply: &str) -> bool {
    let is_cited = |before: &str| {
        let line = before.rsplit('\n').next().unwrap_or_default();
        before.matches("```").count() % 2 == 1
            || line.matches('`').count() % 2 == 1
            || line.matches('"').count() % 2 == 1
    };
    CALL_MARKERS.iter().any(|marker| {
        unfenced(reply).starts_with(marker)
            || reply.find(marker).is_some_and(|at| !is_cited(&reply[..at]))
    })
}

/// The name of the tool, if the reply is wholly a call in JSON.
pub(crate) fn called_tool(reply: &str) -> Option<String> {
    let text = unfenced(reply);
    if let Ok(value) = serde_json::from_str(text) {
        return tool_named_in(&value);
    }
    // Small models leave the quotes and line breaks in a file's content unescaped, so only the
    // call's opening is JSON.
    match text.splitn(7, '"').collect::<Vec<_>>()[..] {
        [open, name_key, _, name, _, arguments_key, rest]
            if open.trim() == "{"
                && NAME_KEYS.contains(&name_key)
                && ARGUMENT_KEYS.contains(&arguments_key)
                && rest.ends_with('}') =>
        {
            Some(name.into())
        }
        _ => None,
    }
}

/// Looks inside a list of calls, and inside an API's wrapper such as `{"function": CALL}`.
fn tool_named_in(value: &Value) -> Option<String> {
    const WRAPPERS: [&str; 4] = ["function", "function_call", "functionCall", "tool_calls"];
    let call = one_or_many(value).first()?.as_object()?;
    if ARGUMENT_KEYS.iter().any(|key| call.contains_key(*key))
        && let Some(name) = NAME_KEYS.iter().find_map(|key| call.get(*key)?.as_str())
    {
        return Some(name.into());
    }
    WRAPPERS
        .iter()
        .find_map(|key| tool_named_in(call.get(*key)?))
}

/// What is inside the fence, if the reply is one fenced block.
fn unfenced(reply: &str) -> &str {
    let block = reply
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    match block.and_then(|block| block.split_once('\n')) {
        Some((_language, inside)) => inside.trim(),
        None => reply,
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
        ] {
            assert!(!is_call(reply), "{reply}");
        }
    }

    #[test]
    fn json_is_found_after_any_words() {
        let long = "この変更を確認しました。".repeat(50);
        for (reply, expected) in [
            (" {\"a\": 1} ", Some((json!({"a": 1}), ""))),
            ("A\n```json\n[1]\n```\nB", Some((json!([1]), "A\nB"))),
            ("A\n{\n\"a\": [\n1]}", Some((json!({"a": [1]}), "A"))),
            (&format!("{long}\n[]"), Some((json!([]), &long))),
            ("It returns {\"a\": 1} here.", None),
            ("{\"a\": 1", None),
        ] {
            let found = json_in(reply).map(|found| (found.value, found.words));
            assert_eq!(found, expected.map(|(value, words)| (value, words.into())));
        }
    }
}
