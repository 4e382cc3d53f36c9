//! The values of the user's key variables and ignored files, which are masked wherever they turn up.

use std::collections::BTreeMap;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::settings::{self, Strength};
use super::signs::Signs;
use super::tokens;
use super::values::{generated_words, is_mixed, is_unusual, looks_generated};
use crate::base::text::{escape_for_url, hex};

/// A file with more words than this that look like secrets is data, such as a list of hashes.
const MAX_NAMELESS_WORDS: usize = 32;

#[derive(Debug)]
pub(super) struct KnownValue {
    pub text: String,
    /// Nothing but its looks says that it is a secret.
    pub is_doubtful: bool,
}

pub(super) struct KnownValues {
    values: Vec<KnownValue>,
    searcher: AhoCorasick,
    /// For each pattern of the searcher, the index of the value that it spells.
    spelled: Vec<usize>,
}

impl KnownValues {
    /// Takes each value with whether it is doubtful. `None` if there are none.
    pub(super) fn new(values: BTreeMap<String, bool>) -> Option<KnownValues> {
        if values.is_empty() {
            return None;
        }
        let values: Vec<_> = values
            .into_iter()
            .map(|(text, is_doubtful)| KnownValue { text, is_doubtful })
            .collect();
        let (mut patterns, mut spelled) = (Vec::new(), Vec::new());
        for (index, value) in values.iter().enumerate() {
            patterns.extend(spellings(&value.text));
            spelled.resize(patterns.len(), index);
        }
        Some(KnownValues {
            searcher: AhoCorasick::new(&patterns).expect("the values are of bounded size"),
            values,
            spelled,
        })
    }

    pub(super) fn values(&self) -> &[KnownValue] {
        &self.values
    }

    /// Each place where the text spells a value.
    pub(super) fn find(&self, text: &str) -> Vec<(Range<usize>, &KnownValue)> {
        let hits = self.searcher.find_overlapping_iter(text);
        hits.map(|hit| (hit.range(), &self.values[self.spelled[hit.pattern()]]))
            .collect()
    }
}

/// The values to know of a key variable. One of several lines is known by its words, since a mask
/// never spans lines.
pub(super) fn values_in_variable(value: &str) -> Vec<&str> {
    if value.contains(['\n', '\r']) {
        generated_words(value)
            .into_iter()
            .map(|word| &value[word])
            .collect()
    } else if is_unusual(value) {
        vec![value]
    } else {
        Vec::new()
    }
}

/// The values to know of a file, each with whether it is doubtful. In a file that the model can read,
/// more words are suspect, since nothing else keeps them from it.
pub(super) fn values_in_file(text: &str, is_code: bool, is_readable: bool) -> Vec<(&str, bool)> {
    let mut by_form = Vec::new();
    let signs = Signs::in_text(text);
    tokens::find(&signs, &mut by_form);
    let mut values = Vec::new();
    for secret in by_form {
        values.push((&text[secret.range], secret.is_doubtful));
    }
    for value in settings::find(&signs, Strength::Word) {
        let is_suspect =
            value.has_clear_name || is_readable || looks_generated(&text[value.range.clone()]);
        if is_suspect && (value.is_literal || !is_code) {
            values.push((&text[value.range], !value.has_clear_name));
        }
    }
    let mut nameless = Vec::new();
    for word in generated_words(text) {
        nameless.push(&text[word]);
    }
    // A key may be one step of a URL's path.
    for step in text.split('/') {
        nameless.extend(generated_words(step).into_iter().map(|word| &step[word]));
    }
    if is_readable {
        nameless.extend(quoted_passwords(text));
    }
    nameless.sort_unstable();
    nameless.dedup();
    if nameless.len() <= MAX_NAMELESS_WORDS {
        values.extend(nameless.into_iter().map(|word| (word, true)));
    }
    // A file such as `db_password.txt` is nothing but its value.
    let whole = text.trim();
    if !whole.contains(char::is_whitespace) && !whole.trim_end_matches('=').contains(['=', ':']) {
        values.push((whole, false));
    }
    values.retain(|(value, _)| is_unusual(value));
    values
}

/// The quoted words that look as people write passwords: with a letter and a digit, and no parts as
/// in `us-east-1`.
fn quoted_passwords(text: &str) -> impl Iterator<Item = &str> {
    let between_quotes = text.split(['"', '\'']).skip(1);
    between_quotes
        .filter(|word| is_mixed(word) && !word.contains(['/', ':', ',', ';', '<', '-', '_', '.']))
}

/// A value as it is, and as a URL, JSON, hex or base64 would spell it.
fn spellings(value: &str) -> Vec<String> {
    let in_json = value.replace('\\', "\\\\").replace('"', "\\\"");
    let in_hex = hex(value.as_bytes());
    let mut spellings = vec![
        value.into(),
        escape_for_url(value),
        in_json.replace('/', "\\/"),
        in_json,
        in_hex.to_uppercase(),
        in_hex,
    ];
    // Base64 spells three bytes at a time, so a value inside a longer text has one of three
    // spellings. The letters at each end also depend on its neighbours, and are left out.
    for bytes_before in 0..3_usize {
        let bytes = [&[0; 2][..bytes_before], value.as_bytes()].concat();
        let own_letters = (bytes_before * 8).div_ceil(6)..bytes.len() * 8 / 6;
        for engine in [&STANDARD_NO_PAD, &URL_SAFE_NO_PAD] {
            spellings.push(engine.encode(&bytes)[own_letters.clone()].into());
        }
    }
    spellings.sort_unstable();
    spellings.dedup();
    spellings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_base64_wherever_it_starts() {
        let known = KnownValues::new([("Zq05@s/W0rd".into(), false)].into()).unwrap();
        for before in ["", "a", "a:", "me:"] {
            let encoded = STANDARD_NO_PAD.encode(format!("{before}Zq05@s/W0rd\n"));
            assert_eq!(known.find(&encoded).len(), 1, "{before}");
        }
        assert_eq!(known.find(&hex(b"Zq05@s/W0rd")).len(), 1);
        assert!(
            known
                .find(&STANDARD_NO_PAD.encode("Zq05@s/Word"))
                .is_empty()
        );
    }

    #[test]
    fn a_password_with_no_name_is_told_from_ordinary_strings() {
        let code =
            "connect('db-1.internal', 'us-east-1', 'utf8mb4_bin', 'Sunny2024!', 'text/X-c99')";
        assert_eq!(values_in_file(code, true, true), [("Sunny2024!", true)]);
    }

    #[test]
    fn a_list_of_hashes_gives_no_values() {
        let hashes = |count: u8| {
            (0..count)
                .map(|n| crate::base::text::sha256([n]) + "\n")
                .collect::<String>()
        };
        assert_eq!(values_in_file(&hashes(3), false, false).len(), 3);
        assert!(values_in_file(&hashes(100), false, false).is_empty());
    }
}
