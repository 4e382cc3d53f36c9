//! How far a value looks like a secret, by itself.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::mask::MASK_PREFIX;

/// A shorter value could be part of any word.
pub(super) const SHORTEST: usize = 8;
/// What people write where a secret is to go, in lower case and without signs.
const PLACEHOLDERS: &[&str] = &[
    "bar",
    "changeme",
    "example",
    "false",
    "foo",
    "include",
    "mypassword",
    "nil",
    "no",
    "none",
    "null",
    "off",
    "omit",
    "on",
    "pass",
    "passwd",
    "password",
    "pw",
    "pwd",
    "redacted",
    "sameorigin",
    "secret",
    "test",
    "todo",
    "token",
    "true",
    "undefined",
    "yes",
    "yourpassword",
];

/// Whether the value only stands for a secret: a variable, a format's field, a filler or a mask.
pub(crate) fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| {
        name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
            || name.chars().all(|c| c.is_ascii_lowercase() || c == '_')
    };
    let is_enclosed = [
        ("${", "}"),
        ("$(", ")"),
        ("{", "}"),
        ("#{", "}"),
        ("<", ">"),
        ("[", "]"),
        ("%(", ")s"),
    ]
    .iter()
    .any(|(open, close)| value.starts_with(open) && value.ends_with(close));
    let is_variable = value
        .strip_prefix(['$', '%'])
        .is_some_and(|name| is_name(name.trim_end_matches('%')));
    let letters: String = value
        .chars()
        .filter(|c| c.is_alphanumeric())
        .collect::<String>()
        .to_lowercase();
    let is_word = value
        .chars()
        .all(|c| c.is_alphanumeric() || "_-".contains(c))
        && PLACEHOLDERS.contains(&letters.as_str());
    let is_instruction = letters.starts_with("your") && letters.ends_with("here");
    is_enclosed
        || is_variable
        || is_word
        || is_instruction
        || letters.chars().all(|c| c == 'x')
        || value.contains(MASK_PREFIX)
}

/// Whether the value is too unusual to be ordinary words, so that it can be masked wherever it
/// turns up without harming other text.
pub(super) fn is_unusual(value: &str) -> bool {
    const LONGEST_WORD: usize = 15;
    const LONGEST_PHRASE: usize = 14;
    let is_word = |word: &str| {
        let lower_case = word.chars().skip(1).all(|c| c.is_ascii_lowercase());
        word.len() <= LONGEST_WORD && lower_case && word.chars().all(|c| c.is_ascii_alphabetic())
    };
    let words: Vec<_> = value.split(['_', '-', '.', ' ']).collect();
    let is_short = words.len() <= 2 || value.len() <= LONGEST_PHRASE;
    let is_phrase = is_short && words.into_iter().all(is_word);
    let is_small_number =
        value.len() <= SHORTEST && value.bytes().all(|byte| byte.is_ascii_digit());
    value.len() >= SHORTEST
        && !is_phrase
        && !is_small_number
        && !is_placeholder(value)
        && !is_version(value)
        && (!is_address(value) || looks_generated(value))
}

pub(super) fn is_address(value: &str) -> bool {
    value.contains("://")
        || ["/", "./", "../", "~/"]
            .iter()
            .any(|start| value.starts_with(start))
}

/// Package lists are full of lines such as `"jsonwebtoken": "^9.0.0-rc1"`.
pub(super) fn is_version(value: &str) -> bool {
    let number = value.trim_start_matches(['^', '~', '<', '>', '=', 'v']);
    let rest = number.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < number.len() && rest.starts_with('.')
}

/// Whether the value is one word with a letter and a digit, and no expression.
pub(super) fn is_mixed(value: &str) -> bool {
    const SHORTEST: usize = 6;
    value.len() >= SHORTEST
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && !value.contains(|c: char| c.is_whitespace() || "([{|\\".contains(c))
}

/// Whether the word looks generated: it has a digit, and changes between digits, small letters and
/// capitals more often than names do.
pub(super) fn looks_generated(word: &str) -> bool {
    const FEWEST_CHARACTERS: usize = 12;
    const FEWEST_CHANGES: usize = 4;
    const CHARACTERS_FOR_A_CHANGE: usize = 5;
    let is_change = |pair: &&[u8]| match **pair {
        [b'0'..=b'9', next] => next.is_ascii_alphabetic(),
        [b'a'..=b'z', next] => next.is_ascii_digit() || next.is_ascii_uppercase(),
        [b'A'..=b'Z', next] => next.is_ascii_digit(),
        _ => false,
    };
    let characters = word.bytes().filter(u8::is_ascii_alphanumeric).count();
    let changes = word.as_bytes().windows(2).filter(is_change).count();
    characters >= FEWEST_CHARACTERS
        && changes >= FEWEST_CHANGES.max(characters / CHARACTERS_FOR_A_CHANGE)
        && word.contains(|c: char| c.is_ascii_digit())
        && !word.contains(MASK_PREFIX)
        && !is_camel_case(word)
}

/// Whether the small letters of a name such as `PBKDF2WithHmacSHA256` spell words.
fn is_camel_case(name: &str) -> bool {
    const MOST_CHARACTERS_FOR_A_WORD: usize = 10;
    static SMALL_LETTERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]?[a-z]+").expect("it is valid"));
    let (mut words, mut strays) = (0, 0);
    for piece in SMALL_LETTERS.find_iter(name).map(|piece| piece.as_str()) {
        let vowels = piece.matches(['a', 'e', 'i', 'o', 'u']).count();
        if piece.len() >= 2 && piece.starts_with(char::is_alphabetic) && vowels * 4 >= piece.len() {
            words += 1;
        } else {
            strays += 1;
        }
    }
    words >= 2 && strays <= 1 && words * MOST_CHARACTERS_FOR_A_WORD >= name.len()
}

/// The places of the words in a text that look generated. A word has none of the signs that code
/// needs, so no code can hide from a review behind its mask.
pub(super) fn generated_words(text: &str) -> Vec<Range<usize>> {
    let is_inside = |c: char| c.is_ascii_alphanumeric() || "_-+/!#%^*~".contains(c);
    let mut words = Vec::new();
    let mut start = 0;
    for piece in text.split_inclusive(|c| !is_inside(c)) {
        let word = piece.trim_end_matches(|c| !is_inside(c));
        // The dash may be that of a default, as in `${TOKEN:-value}`.
        let dashes = word.len() - word.trim_start_matches('-').len();
        if looks_generated(&word[dashes..]) {
            words.push(start + dashes..start + word.len());
        }
        start += piece.len();
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_words_are_not_unusual() {
        for value in [
            "password",
            "Postgres",
            "test_password",
            "lm-studio",
            "12345678",
            "${DB_PASSWORD}",
            "/etc/ssl/key.pem",
            "hunter2",
        ] {
            assert!(!is_unusual(value), "{value}");
        }
        for value in [
            "Tr0ub4dor&3",
            "correct-horse-battery-staple",
            "hunter2hunter2",
            "$2b$12$Zk",
            "KEY-CANARY",
        ] {
            assert!(is_unusual(value), "{value}");
        }
    }

    #[test]
    fn names_and_addresses_do_not_look_generated() {
        for value in [
            "componentDidMount",
            "us-east-1",
            "https://db-prod-1.internal:5432",
            "convertUtf8Strings",
            "x86_64-unknown-linux-gnu",
            "my-s3-bucket-v2-eu1",
        ] {
            assert!(!looks_generated(value), "{value}");
        }
        for value in [
            "9f8a7b6c5d4e3f2a1b0c",
            "123e4567-e89b-12d3-a456-426614174000",
        ] {
            assert!(looks_generated(value), "{value}");
        }
    }
}
