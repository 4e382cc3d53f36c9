//! Counting the items of a list that was given in a form that does not count.
//!
//! A model that is corrected will at times answer with an empty list, and a review would then pass.
//! So the list that is accepted must be as long as any that was rejected.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use regex::Regex;
use serde_json::Value;

use super::AnswerFault;
use crate::base::json::items;
use crate::review::{Answer, AnswerList};

/// The list in an answer that must not shrink between corrections.
pub(crate) struct GuardedList {
    list: AnswerList,
    /// The fields that the schema requires of each item.
    fields: Vec<String>,
    /// The most items that the model has given at once, in any form.
    given_items: AtomicUsize,
}

impl GuardedList {
    pub(crate) fn new(schema: &Value, list: AnswerList) -> GuardedList {
        let required = items(&schema["properties"][list.key]["items"]["required"]);
        let fields = required.iter().filter_map(Value::as_str);
        GuardedList {
            list,
            fields: fields.map(String::from).collect(),
            given_items: AtomicUsize::new(0),
        }
    }

    /// Parses an answer that meets the schema, unless its list has shrunk.
    pub(crate) fn parse(&self, answer: &Value) -> Result<Answer, AnswerFault> {
        self.note(self.count_in([answer]));
        if self.length_in(answer) < self.given_items.load(Relaxed) {
            return Err(AnswerFault::ShorterList);
        }
        let parsed = (self.list.parse)(&answer[self.list.key]);
        parsed.map_err(|error| AnswerFault::Form(error.to_string()))
    }

    /// Takes note that the model has given this many items.
    pub(crate) fn note(&self, items: usize) {
        self.given_items.fetch_max(items, Relaxed);
    }

    /// How long the list is in an answer that has it in the right place.
    fn length_in(&self, answer: &Value) -> usize {
        items(&answer[self.list.key]).len()
    }

    /// How many different items these values hold, wherever in them and whatever their faults.
    pub(crate) fn count_in<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> usize {
        let mut found = HashSet::new();
        let mut pending = Vec::from_iter(values);
        while let Some(value) = pending.pop() {
            match value {
                Value::Object(fields) if self.is_item(|field| fields.contains_key(field)) => {
                    found.insert(value);
                }
                Value::Object(fields) => pending.extend(fields.values()),
                other => pending.extend(items(other)),
            }
        }
        found.len()
    }

    /// How many items an answer may have held that was rejected. Any list in it counts.
    pub(crate) fn count_in_rejected(&self, answer: &Value) -> usize {
        let meant = match answer {
            Value::String(text) => self.count_in_text(text),
            Value::Array(list) => list.len(),
            Value::Object(fields) => {
                let is_one_item = answer[self.list.key]
                    .as_object()
                    .is_some_and(|item| !item.is_empty());
                let inner = fields.values().map(|field| self.count_in_rejected(field));
                match self.length_in(answer) {
                    0 => inner.fold(usize::from(is_one_item), usize::max),
                    length => length,
                }
            }
            _ => 0,
        };
        meant.max(self.count_in([answer]))
    }

    /// Counts the items in broken JSON by their keys. Other text counts as one if it names a place;
    /// what it means is not judged.
    fn count_in_text(&self, text: &str) -> usize {
        let times = |field: &str| text.matches(&format!("\"{field}\"")).count();
        let mut counts: Vec<_> = self.fields.iter().map(|field| times(field)).collect();
        counts.sort_unstable();
        let second_highest = counts.into_iter().nth_back(1).unwrap_or(0);
        second_highest.max(usize::from(names_a_place(text)))
    }

    /// An object counts as an item if it has two of the required fields. One could be chance.
    fn is_item(&self, has: impl Fn(&str) -> bool) -> bool {
        self.fields.iter().filter(|field| has(field)).count() >= 2
    }
}

/// Whether the text has a file's name and then a line's number, as in `app.py:4`, `Makefile:3`,
/// `app.py#L4` or `app.py, line 4`. A URL's port is not one.
pub(crate) fn names_a_place(text: &str) -> bool {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        let file = r"(\.[A-Za-z][A-Za-z0-9]*|[A-Za-z]file)[`*]*";
        Regex::new(&format!(r"(://\S*)|{file}(:|：|#L|,? lines? | \| )[0-9]")).expect("it is valid")
    });
    PLACE
        .captures_iter(text)
        .any(|found| found.get(1).is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_are_counted_in_any_shape() {
        let item = json!({"required": ["file", "severity", "title"]});
        let list = GuardedList::new(
            &json!({"properties": {"bugs": {"items": item}}}),
            AnswerList {
                key: "bugs",
                ..crate::review::FINDINGS
            },
        );
        for (answer, expected) in [
            (json!({"bugs": [{"severity": "very grave"}, {}]}), 2),
            (json!({"issues": [{}, {}, {}]}), 3),
            (json!({"issues": ["SQL injection"]}), 1),
            (json!({"bugs": {"title": "Injection"}}), 1),
            (json!({"title": "Injection", "severity": "high"}), 1),
            (json!({"bugs": "[{\"file\": \"a\", \"severity\": \"hi"}), 1),
            (json!("**run.ps1**:4"), 1),
            (json!("In Dockerfile, line 3"), 1),
            (json!("重大: app.py:4にインジェクションがあります。"), 1),
            (json!({"bugs": null, "file": "a.py"}), 0),
            (json!({"bugs": "none"}), 0),
            (json!([]), 0),
            (json!("I read the file: LGTM, but it is long."), 0),
            (json!("At 10:30, http://a.org:80 and 10.0.0.1:80 are up"), 0),
        ] {
            assert_eq!(list.count_in_rejected(&answer), expected, "{answer}");
        }
    }
}
