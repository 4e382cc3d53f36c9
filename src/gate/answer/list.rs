//! Counting the items of a list that was given in a form that does not count.
//!
//! A model that is corrected will at times answer with an empty list, and a review would then pass.
//! So the list that is accepted must be as long as any that was rejected.

use serde_json::Value;

use crate::base::json::items;

/// The list in an answer that must not shrink between corrections.
pub(crate) struct GuardedList {
    key: &'static str,
    /// The fields that the schema requires of each item.
    fields: Vec<String>,
}

impl GuardedList {
    pub(crate) fn new(schema: &Value, key: &'static str) -> GuardedList {
        let required = items(&schema["properties"][key]["items"]["required"]);
        let fields = required.iter().filter_map(Value::as_str);
        GuardedList {
            key,
            fields: fields.map(String::from).collect(),
        }
    }

    /// Its items in an answer that has it in the right place.
    pub(crate) fn items<'a>(&self, answer: &'a Value) -> &'a [Value] {
        items(&answer[self.key])
    }

    /// How many items an answer of any shape holds.
    pub(crate) fn count_in_json(&self, answer: &Value) -> usize {
        match answer {
            Value::Array(list) if list.iter().all(Value::is_object) => list.len(),
            Value::Array(_) => 1,
            Value::String(text) => self.count_in_text(text),
            Value::Object(fields) => match fields.get(self.key) {
                Some(Value::Array(list)) if !list.is_empty() => list.len(),
                Some(Value::Object(item)) if !item.is_empty() => 1,
                _ => {
                    let own = usize::from(self.spells_an_item(&answer.to_string()));
                    let inner = fields.values().map(|field| self.count_in_json(field));
                    inner.fold(own, usize::max)
                }
            },
            _ => 0,
        }
    }

    /// One, if the text spells out an item or names a place. Its meaning is not judged.
    pub(crate) fn count_in_text(&self, text: &str) -> usize {
        usize::from(self.spells_an_item(text) || names_a_place(text))
    }

    /// Whether two of an item's fields stand as labels, as in broken JSON or `**Title**: …`.
    pub(crate) fn spells_an_item(&self, text: &str) -> bool {
        let bare = text.to_lowercase().replace(['"', '\'', '*', '\\'], "");
        let is_label = |field: &&String| {
            bare.contains(&format!("{field}:")) || bare.contains(&format!("{field}="))
        };
        self.fields.iter().filter(is_label).count() >= 2
    }
}

/// Whether the text has a file name, a colon and a number, as `app.py:4`. A URL's port is not one.
pub(crate) fn names_a_place(text: &str) -> bool {
    let is_place = |word: &str| {
        word.match_indices(':').any(|(colon, _)| {
            let stem = word[..colon].trim_end_matches(|c: char| c.is_ascii_alphabetic());
            stem.len() < colon
                && stem.ends_with('.')
                && !stem.contains("://")
                && word[colon + 1..].starts_with(|c: char| c.is_ascii_digit())
        })
    };
    text.replace('`', "").split_whitespace().any(is_place)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn items_are_counted_in_any_shape() {
        let item = json!({"required": ["file", "severity", "title"]});
        let list = GuardedList::new(&json!({"properties": {"bugs": {"items": item}}}), "bugs");
        for (answer, expected) in [
            (json!({"bugs": [{"severity": "very grave"}, {}]}), 2),
            (json!({"issues": [{}, {}, {}]}), 3),
            (json!({"issues": ["SQL injection"]}), 1),
            (json!({"bugs": {"title": "Injection"}}), 1),
            (json!({"title": "Injection", "severity": "high"}), 1),
            (json!({"bugs": "[{\"file\": \"a\", \"severity\": \"hi"}), 1),
            (json!("**Severity**: high\n**Title:** Injection"), 1),
            (json!("重大: app.py:4にインジェクションがあります。"), 1),
            (json!({"bugs": null, "file": "a.py"}), 0),
            (json!({"bugs": "none"}), 0),
            (json!([]), 0),
            (json!("I read the file: LGTM, but it is long."), 0),
            (json!("At 10:30, http://a.org:80 and 10.0.0.1:80 are up"), 0),
        ] {
            assert_eq!(list.count_in_json(&answer), expected, "{answer}");
        }
    }
}
