//! Checking a model's answer, and finding one in a reply's text.

mod repair;
mod written_call;

use std::sync::LazyLock;

use jsonschema::Validator;
use regex::Regex;
use serde_json::Value;

pub(crate) use self::written_call::{is_loose_call, is_written_call};
use super::submit::unwrap_answer;
use crate::document::compile_schema;

/// What a structured answer must meet.
pub(crate) struct AnswerSchema {
    schema: Value,
    validator: Validator,
}

impl AnswerSchema {
    pub(crate) fn new(schema: &Value) -> AnswerSchema {
        let validator = compile_schema(schema).expect("answer schemas are validated");
        AnswerSchema {
            schema: schema.clone(),
            validator,
        }
    }

    /// The answer in the arguments of a `submit` call.
    pub(crate) fn submitted<'a>(&self, arguments: &'a Value) -> &'a Value {
        unwrap_answer(&self.schema, arguments)
    }

    /// The answer with those slips mended whose meaning is beyond doubt.
    pub(crate) fn repaired(&self, answer: Value) -> Value {
        repair::repaired(&self.validator, answer)
    }

    /// Gives the answer back if it is valid, and otherwise its first faults.
    pub(crate) fn check(&self, answer: Value) -> Result<Value, String> {
        let errors = self.validator.iter_errors(&answer).take(8);
        let faults: Vec<_> = errors.map(|error| repair::describe(&error)).collect();
        if faults.is_empty() {
            Ok(answer)
        } else {
            Err(faults.join("; "))
        }
    }
}

/// A reply without the thinking that some local servers leave at its start.
pub(crate) fn without_thinking(reply: &str) -> &str {
    let thinking = reply.trim_start().strip_prefix("<think>");
    let after = thinking.and_then(|rest| rest.split_once("</think>"));
    after.map_or(reply, |(_, answer)| answer)
}

/// The JSON that is the whole reply, its only fenced block, or its last lines.
///
/// An empty list of findings amid much prose is not taken, since it may be a quotation or
/// contradict that prose.
pub(crate) fn json_in(reply: &str) -> Option<Value> {
    const MAX_LEAD_IN_BYTES: usize = 160;
    let text = format!("\n{}", reply.trim());
    let mut candidates = vec![text.as_str()];
    if let [_, block, _] = text.split("\n```").collect::<Vec<_>>()[..]
        && let Some((_language, body)) = block.split_once('\n')
    {
        candidates.push(body);
    }
    let starts = text.match_indices("\n{").chain(text.match_indices("\n["));
    candidates.extend(starts.take(20).map(|(start, _)| &text[start..]));
    for json in candidates {
        let Ok(value) = serde_json::from_str::<Value>(json) else {
            continue;
        };
        if has_no_findings(&value) && text.len() - json.len() > MAX_LEAD_IN_BYTES {
            return None;
        }
        return Some(value);
    }
    None
}

fn has_no_findings(answer: &Value) -> bool {
    answer["findings"].as_array().is_some_and(Vec::is_empty)
}

/// How many findings an answer of any shape may have in it.
pub(crate) fn findings_held(answer: &Value) -> usize {
    match &answer["findings"] {
        Value::Array(findings) if !findings.is_empty() => findings.len(),
        Value::String(prose) => may_report_findings(prose).into(),
        _ => may_hold_findings(answer).into(),
    }
}

fn may_hold_findings(answer: &Value) -> bool {
    match answer {
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => {
            fields.contains_key("title")
                || fields.contains_key("severity")
                || fields.values().any(may_hold_findings)
        }
        Value::String(text) => has_signs_of_findings(text),
        _ => false,
    }
}

/// Whether text gives a severity, a title or a line, as a finding does.
pub(crate) fn has_signs_of_findings(text: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)\b(severity|title)["'*]*\s*[:=]|\blines? \d|\.[a-z]+:\d"#)
            .expect("the pattern is valid")
    });
    SIGNS.is_match(text)
}

/// Whether prose in place of an answer may describe a finding. Any may, in any language, unless it
/// is only a few words, announces work, or says with no reservation that all is well.
pub(crate) fn may_report_findings(prose: &str) -> bool {
    const SHORTEST: usize = 24;
    const RESERVATIONS: [&str; 7] = [
        " but ",
        "however",
        "except",
        "apart from",
        "no other",
        "otherwise",
        "以外",
    ];
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r"^(let me|i'll|i will)\b[^.\n]*\.?$",
            r"\b(no|not find any|n't find any)\b[^,.]*\b(issue|problem|finding|bug|defect)s?\b",
            r"\b(nothing to report|(looks?|is) (good|fine|correct|clean))\b",
            "(問題|指摘)(点|事項)?[はがも]?(ありません|見つかりません|見当たりません|なし)",
        ];
        Regex::new(&forms.join("|")).expect("the pattern is valid")
    });
    let prose = prose.trim().to_lowercase();
    let is_harmless =
        HARMLESS.is_match(&prose) && !RESERVATIONS.iter().any(|word| prose.contains(word));
    has_signs_of_findings(&prose) || (prose.len() >= SHORTEST && !is_harmless)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_faulty_answer_with_findings_is_told_from_one_without() {
        for (answer, expected) in [
            (json!({"findings": [{"severity": "very grave"}, {}]}), 2),
            (json!({"issues": ["SQL injection"]}), 1),
            (json!({"findings": {"title": "Injection"}}), 1),
            (json!({"findings": "[{\"severity\": \"high\""}), 1),
            (json!({"findings": "app.py has a command injection"}), 1),
            (json!({"findings": null}), 0),
            (json!({"findings": "none"}), 0),
            (json!([]), 0),
        ] {
            assert_eq!(findings_held(&answer), expected, "{answer}");
        }
    }

    #[test]
    fn prose_may_report_a_finding_unless_it_says_that_there_is_none() {
        for (prose, expected) in [
            ("There is an injection at app.py:3.", true),
            ("Critical: `run` passes name to os.system.", true),
            (
                "The query can be injected. I found no other problems.",
                true,
            ),
            ("No problems, except for the injection.", true),
            ("重大: コマンドインジェクションがあります。", true),
            ("I found no high-severity problems in app.py.", false),
            ("I reviewed the change. It looks good!", false),
            ("I found no issues. The change is a simple rename.", false),
            ("Let me look at the callers first.", false),
            ("問題は見つかりませんでした。", false),
            ("", false),
        ] {
            assert_eq!(may_report_findings(prose), expected, "{prose}");
        }
    }

    #[test]
    fn json_is_found_only_where_it_is_clearly_the_answer() {
        let prose = "The query is built from the user's input. ".repeat(5);
        for (reply, expected) in [
            (" {\"a\": 1} ".to_owned(), Some(json!({"a": 1}))),
            ("Here:\n```json\n[1]\n```\nDone.".into(), Some(json!([1]))),
            ("Here:\n{\n\"a\": [\n1]}".into(), Some(json!({"a": [1]}))),
            ("```\n1\n```\nor\n```\n2\n```".into(), None),
            ("It returns {\"a\": 1} here.".into(), None),
            ("{\"a\": 1".into(), None),
            (
                "Clean.\n{\"findings\": []}".into(),
                Some(json!({"findings": []})),
            ),
            (format!("{prose}\n{{\"findings\": []}}"), None),
            (
                format!("{prose}\n{{\"findings\": [1]}}"),
                Some(json!({"findings": [1]})),
            ),
        ] {
            assert_eq!(json_in(&reply), expected, "{reply}");
        }
    }
}
