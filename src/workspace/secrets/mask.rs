//! Putting masks in place of secret values, and keeping the values when a file tool edits beside
//! their masks.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Secret, Secrets};

/// A mask is one word, so that it is valid wherever the value was: in a URL, or without quotes.
pub(crate) const MASK_PREFIX: &str = "MASKED_SECRET_";
const NUMBER_DIGITS: usize = 8;

/// The value that each mask stands for.
pub(crate) type Masks = HashMap<String, String>;

pub(crate) struct Masked<'a> {
    pub text: Cow<'a, str>,
    pub masks: Masks,
}

impl Secrets {
    /// Any text, as a model, a record or a report may have it.
    pub(crate) fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.replace(text, &self.find(text)).text
    }

    /// A file's text as a model may see it.
    pub(crate) fn mask_file<'a>(&self, path: &Path, text: &'a str) -> Masked<'a> {
        self.replace(text, &self.find_in_file(path, text))
    }

    /// A file's text as a command may see it.
    pub(crate) fn mask_for_commands<'a>(&self, path: &Path, text: &'a str) -> Masked<'a> {
        self.replace(text, &self.find_for_commands(path, text))
    }

    fn replace<'a>(&self, text: &'a str, secrets: &[Secret]) -> Masked<'a> {
        let mut masks = Masks::new();
        if secrets.is_empty() {
            return Masked {
                text: text.into(),
                masks,
            };
        }
        let mut masked = String::new();
        let mut copied = 0;
        for secret in secrets {
            let value = &text[secret.range.clone()];
            let mask = format!(
                "{MASK_PREFIX}{}",
                &self.mask_key.hash(value)[..NUMBER_DIGITS]
            );
            masked.extend([&text[copied..secret.range.start], &mask]);
            copied = secret.range.end;
            masks.insert(mask, value.into());
        }
        masked.push_str(&text[copied..]);
        Masked {
            text: masked.into(),
            masks,
        }
    }

    /// Masks each string of a JSON value, and tells whether any held a secret.
    pub(crate) fn mask_json(&self, value: &mut Value) -> bool {
        let mut changed = false;
        match value {
            Value::String(text) => {
                if let Cow::Owned(masked) = self.mask(text) {
                    *text = masked;
                    changed = true;
                }
            }
            Value::Array(items) => {
                for item in items {
                    changed |= self.mask_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    changed |= self.mask_json(field);
                }
                if fields.keys().any(|key| !self.find(key).is_empty()) {
                    for (key, field) in std::mem::take(fields) {
                        fields.insert(self.mask(&key).into_owned(), field);
                    }
                    changed = true;
                }
            }
            _ => {}
        }
        changed
    }

    /// Masks each string of a typed value. `None` if the masked value is no longer of its type.
    pub(crate) fn mask_all<'a, T: Clone + Serialize + DeserializeOwned>(
        &self,
        value: &'a T,
    ) -> Option<Cow<'a, T>> {
        let mut json = serde_json::to_value(value).ok()?;
        if !self.mask_json(&mut json) {
            return Some(Cow::Borrowed(value));
        }
        serde_json::from_value(json).ok().map(Cow::Owned)
    }

    /// The text to write in place of `old`: `new`, with each of `masks` turned into its value.
    /// An error says why that would write a mask or uncover a secret.
    pub(crate) fn unmask(
        &self,
        path: &Path,
        old: &str,
        new: &str,
        masks: &Masks,
    ) -> Result<String, String> {
        let mut text = String::new();
        let mut restored = Vec::new();
        let mut copied = 0;
        for (start, _) in new.match_indices(MASK_PREFIX) {
            let end = start + MASK_PREFIX.len() + NUMBER_DIGITS;
            let Some(mask) = new.get(start..end).filter(|mask| is_mask(mask)) else {
                continue;
            };
            if let Some(value) = masks.get(mask) {
                text.push_str(&new[copied..start]);
                restored.push(text.len()..text.len() + value.len());
                text.push_str(value);
                copied = end;
            } else if !old.contains(mask) {
                return Err(format!(
                    "{mask} stands for a secret that this file does not hold, and a mask is never written"
                ));
            }
        }
        text.push_str(&new[copied..]);
        for mask in masks.keys() {
            let number = &mask[MASK_PREFIX.len()..];
            if text.contains(number) && !old.contains(number) {
                return Err(format!(
                    "it alters the mask {mask}; keep a mask whole, or take it out whole"
                ));
            }
        }
        if !restored.is_empty() {
            let secrets = self.find_in_file(path, &text);
            for place in restored {
                if !secrets.iter().any(|secret| {
                    secret.range.start <= place.start && place.end <= secret.range.end
                }) {
                    return Err(
                        "it would uncover a secret; keep the name or the markers around the mask"
                            .into(),
                    );
                }
            }
        }
        Ok(text)
    }
}

/// The text with the number taken out of each mask, so that all masks compare as equal.
pub(crate) fn without_mask_numbers(text: &str) -> Cow<'_, str> {
    let Some((before, rest)) = text.split_once(MASK_PREFIX) else {
        return text.into();
    };
    let mut plain = before.to_owned();
    for after in rest.split(MASK_PREFIX) {
        plain.extend([MASK_PREFIX, after.get(NUMBER_DIGITS..).unwrap_or_default()]);
    }
    plain.into()
}

fn is_mask(word: &str) -> bool {
    word[MASK_PREFIX.len()..]
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_turns_back_into_its_value_or_the_change_is_refused() {
        let (secrets, path) = (Secrets::default(), Path::new("db.py"));
        let old = "a = 'pg://u:first-Pw1@h'\nb = 'pg://u:other-Pw2@h'\n";
        let masked = secrets.mask_file(path, old);
        assert!(!masked.text.contains("-Pw"));
        let unmask = |new: &str| secrets.unmask(path, old, new, &masked.masks);
        let swapped = |text: &str| text.lines().rev().collect::<Vec<_>>().join("\n");

        assert_eq!(unmask(&masked.text).unwrap(), old);
        assert_eq!(unmask(&swapped(&masked.text)).unwrap(), swapped(old));
        assert_eq!(unmask("a = env()\n").unwrap(), "a = env()\n");
        assert!(
            unmask(&masked.text.replace("pg://", ""))
                .unwrap_err()
                .contains("uncover")
        );
        assert!(
            unmask(&masked.text.replace("SECRET", "TOKEN"))
                .unwrap_err()
                .contains("alters")
        );
        let foreign = secrets.mask("pg://u:third-Pw3@h");
        assert!(unmask(&foreign).unwrap_err().contains("never written"));
    }
}
