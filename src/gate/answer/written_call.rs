//! Knowing a tool call that a model has written out as text, as small models do when their server
//! does not parse their calls.

use std::sync::LazyLock;

use regex::{Regex, bytes};
use serde_json::Value;

use crate::base::json::items;

/// A call amid more prose than this is a quotation, unless the reply starts or ends with it.
const MAX_PROSE_BYTES: usize = 300;
const MAX_LINES: usize = 2000;
const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_KEYS: &[&str] = &["arguments", "parameters", "args", "input", "action_input"];
/// How the chat templates of open models start a call.
const MARKERS: &[&str] = &[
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

/// Whether the reply is a call rather than an answer. `is_tool` knows the tools' names.
pub(crate) fn is_written_call(reply: &str, is_tool: &dyn Fn(&str) -> bool) -> bool {
    let reply = reply.trim();
    if has_marker(reply) {
        return true;
    }
    let line_starts = reply.match_indices('\n').map(|(at, _)| at + 1);
    let after_colons = reply.match_indices(": {").map(|(at, _)| at + 1);
    for start in [0]
        .into_iter()
        .chain(line_starts.take(MAX_LINES))
        .chain(after_colons.take(1))
    {
        let (before, rest) = reply.split_at(start);
        let Some(after) = after_call(rest.trim_start(), is_tool) else {
            continue;
        };
        let is_bare = |text: &str| {
            text.lines()
                .all(|line| line.trim().is_empty() || line.starts_with("```"))
        };
        if is_bare(before) || is_bare(after) || before.len() + after.len() <= MAX_PROSE_BYTES {
            return true;
        }
    }
    false
}

/// Whether a reply is little else than a tool's name and an argument, in any spelling. It is only for
/// answers in prose, since a finding may well quote such code.
pub(crate) fn is_loose_call(reply: &str, is_tool: &dyn Fn(&str) -> bool) -> bool {
    static ARGUMENT: LazyLock<bytes::Regex> = LazyLock::new(|| {
        let link = r"(?:\W+(?:ARGS|args|arguments|input|json|name|parameters|with))*";
        let pattern =
            format!(r#"(?-u)^{link}\W+(?:command|content|from|path|pattern)["']?\s*[:=]"#);
        bytes::Regex::new(&pattern).expect("it is valid")
    });
    let reply = reply.trim();
    // An answer may end with a source, such as `(io.py:3)`.
    let ends_with_source = reply
        .trim_end_matches([')', '`'])
        .ends_with(|c: char| c.is_ascii_digit());
    if !reply.ends_with([')', '}', ']', '>', '`']) || ends_with_source {
        return false;
    }
    let mut end = 0;
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    for piece in reply.split_inclusive(|c| !is_in_name(c)) {
        let name = piece.trim_end_matches(|c| !is_in_name(c));
        if is_tool(name) && ARGUMENT.is_match(&reply.as_bytes()[end + name.len()..]) {
            return true;
        }
        end += piece.len();
        if end > MAX_PROSE_BYTES {
            break;
        }
    }
    false
}

/// Whether a marker stands outside all code and quotation marks, where an answer would cite it.
fn has_marker(reply: &str) -> bool {
    let is_cited = |before: &str| {
        let line = before.rsplit('\n').next().unwrap_or_default();
        before.matches("```").count() % 2 == 1
            || line.matches('`').count() % 2 == 1
            || line.matches('"').count() % 2 == 1
    };
    let inside_fence = match reply.strip_prefix("```") {
        Some(fenced) => fenced.split_once('\n').unwrap_or_default().1,
        None => "",
    };
    MARKERS.iter().any(|marker| {
        inside_fence.starts_with(marker)
            || reply.find(marker).is_some_and(|at| !is_cited(&reply[..at]))
    })
}

/// What follows the call that the text starts with, if it starts with one.
fn after_call<'a>(text: &'a str, is_tool: &dyn Fn(&str) -> bool) -> Option<&'a str> {
    static ARGUMENTS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"^(?:\((?:[a-z_]+ ?=|["'{)])| ?\{ ?")[^\n]*"#;
        Regex::new(pattern).expect("it is valid")
    });
    if text.starts_with(['{', '[']) {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        if let Some(Ok(value)) = values.next() {
            return is_call(&value, is_tool).then(|| &text[values.byte_offset()..]);
        }
        // Small models leave quotes and line breaks unescaped in a file's content.
        let opening: Vec<_> = text.splitn(7, '"').collect();
        if let [_, key, _, name, _, arguments, _] = opening[..]
            && NAME_KEYS.contains(&key)
            && ARGUMENT_KEYS.contains(&arguments)
            && is_tool(name)
        {
            return Some(text.rsplit('}').next().unwrap_or_default());
        }
    }
    // Some models learnt to write a call as an element with the tool's name, or as two labelled lines.
    if let Some((name, rest)) = text.strip_prefix('<').and_then(|tag| tag.split_once('>'))
        && is_tool(name)
    {
        return Some(rest.split_once(&format!("</{name}>"))?.1);
    }
    if let Some((name, rest)) = text
        .strip_prefix("Action:")
        .and_then(|line| line.split_once("\nAction Input:"))
        && is_tool(name.trim())
    {
        return Some(rest.split_once('\n').unwrap_or_default().1);
    }
    // Look at the name first, so that an ordinary answer never has the pattern compiled.
    let named = text.strip_prefix('[').unwrap_or(text);
    let (name, rest) = named.split_at(named.find(['(', '{', ' '])?);
    if !is_tool(name) {
        return None;
    }
    let arguments = ARGUMENTS.find(rest)?;
    let is_whole = arguments.as_str().trim_end().ends_with([')', ']', '}']);
    is_whole.then(|| &rest[arguments.end()..])
}

fn is_call(value: &Value, is_tool: &dyn Fn(&str) -> bool) -> bool {
    const WRAPPERS: &[&str] = &[
        "function",
        "function_call",
        "functionCall",
        "tool_call",
        "tool_calls",
    ];
    let Some(fields) = value.as_object() else {
        return items(value).iter().any(|item| is_call(item, is_tool));
    };
    let names_a_tool = NAME_KEYS
        .iter()
        .any(|key| value[key].as_str().is_some_and(is_tool));
    let has_arguments = ARGUMENT_KEYS.iter().any(|key| fields.contains_key(*key));
    (names_a_tool && has_arguments) || WRAPPERS.iter().any(|key| is_call(&value[key], is_tool))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = r#"{"name": "read_file", "arguments": {"path": "a"}}"#;

    fn is_one(reply: &str) -> bool {
        is_written_call(reply, &|name| name == "read_file")
    }

    #[test]
    fn a_call_is_known_in_each_spelling() {
        let prose = "I have to look at the file first. ".repeat(20);
        for reply in [
            CALL,
            &format!("[{CALL}, {CALL}]"),
            &format!("{prose}\n```json\n{CALL}\n```"),
            &format!("{CALL}\n{prose}"),
            &format!("I will read it:\n{CALL}\nThen I will answer."),
            &format!("I will call: {CALL}"),
            &format!(r#"{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}"#),
            &format!("Let me look. <tool_call>\n{CALL}\n</tool_call>"),
            &format!("```xml\n<tool_call>{CALL}</tool_call>\n```"),
            "{\"name\": \"read_file\", \"parameters\": {\"path\": \"a \"b\"\n\"}}",
            "<function=read_file>\n<parameter=path>a</parameter>\n</function>",
            "[TOOL_CALLS]read_file[ARGS]{\"path\": \"a\"}",
            "```tool_code\nprint(default_api.read_file(path='a'))\n```",
            "[read_file(path=\"a\")]",
            "<read_file>\n<path>a</path>\n</read_file>",
            "Thought: I must look.\nAction: read_file\nAction Input: {\"path\": \"a\"}",
            "read_file {\"path\": \"a\"}",
        ] {
            assert!(is_one(reply), "{reply}");
        }
    }

    #[test]
    fn a_name_and_an_argument_with_little_else_are_a_call() {
        for (reply, expected) in [
            (&*format!("<tools>{CALL}</tools>"), true),
            (&format!("I will read it. {CALL}"), true),
            (&CALL.replace('"', "'"), true),
            (
                "```python\nprint(default_api.read_file(\n  path='a'\n))\n```",
                true,
            ),
            (r#"{"tool": "read_file", "path": "a"}"#, true),
            ("read_file\n```json\n{\"path\": \"a\"}\n```", true),
            ("call:read_file{path:a}", true),
            ("<read_file path=\"a\"/>", true),
            (&format!("It sends `{CALL}`."), false),
            ("It calls read_file(path=name) (io.py:3)", false),
            ("I used read_file, and the path is `a`", false),
        ] {
            assert_eq!(
                is_loose_call(reply, &|name| name == "read_file"),
                expected,
                "{reply}"
            );
        }
    }

    #[test]
    fn an_answer_that_speaks_of_calls_is_not_one() {
        let prose = "The stand-in sends this to the gate. ".repeat(6);
        for reply in [
            &format!("{prose}\n```json\n{CALL}\n```\n{prose}"),
            &format!("It sends `{CALL}`."),
            "The parser looks for `<tool_call>` (parse.py:3).",
            r#"{"findings": [{"quote": "<tool_call>"}]}"#,
            r#"{"name": "resize", "arguments": {"width": 1}}"#,
            r#"{"name": "read_file", "line": 3}"#,
            "read_file(path) opens the file (io.py:3)",
            "<read_file> is the tag that it looks for.",
        ] {
            assert!(!is_one(reply), "{reply}");
        }
    }
}
