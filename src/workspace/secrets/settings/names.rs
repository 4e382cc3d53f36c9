//! What a setting's name says of its value.

use crate::workspace::secrets::values::{is_random, is_unusual};

/// A name with one of these as a word of its own is a secret's.
const WORDS: &[&str] = &[
    "credential",
    "credentials",
    "pass",
    "passwords",
    "psk",
    "pw",
    "pwd",
    "secrets",
];
/// So is a name with a word that ends in one of these.
const ENDINGS: &[&str] = &[
    "accesskey",
    "adminpass",
    "apikey",
    "authkey",
    "dbpass",
    "dbpwd",
    "keypass",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "requirepass",
    "rootpass",
    "secret",
    "secretkey",
    "smtppass",
    "sshpass",
    "storepass",
    "token",
    "userpass",
];
/// These name a secret too, but just as often something else, as in `primary_key`.
const AMBIGUOUS_WORDS: &[&str] = &[
    "auth",
    "authorization",
    "cookie",
    "key",
    "keys",
    "pat",
    "salt",
];
/// With one of these, an ambiguous word is meant as a secret.
const QUALIFIERS: &[&str] = &[
    "access",
    "api",
    "app",
    "basic",
    "client",
    "encryption",
    "jwt",
    "license",
    "master",
    "private",
    "signing",
];
/// A name that ends in one of these says something about a secret, and does not hold it.
const ABOUT: &[&str] = &[
    "dir", "enabled", "endpoint", "file", "length", "method", "mode", "name", "path", "size",
    "sock", "timeout", "ttl", "type", "uri", "url",
];
/// One that ends in one of these often does, so its value decides.
const OFTEN_ABOUT: &[&str] = &[
    "algorithm",
    "audience",
    "backend",
    "backends",
    "class",
    "count",
    "days",
    "domain",
    "expiration",
    "expiry",
    "field",
    "format",
    "from",
    "host",
    "hours",
    "issuer",
    "lifetime",
    "limit",
    "minutes",
    "model",
    "port",
    "prefix",
    "provider",
    "region",
    "required",
    "scheme",
    "seconds",
    "suffix",
    "version",
];

/// A pattern that matches within every secret's name, and is far quicker than [`is_secret_name`].
pub(super) const HINT: &str = "(?i:auth|cookie|credential|key|pass|pat|psk|pw|salt|secret|token)";

pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let is_secret = |word: &String| is_clear(word) || AMBIGUOUS_WORDS.contains(&word.as_str());
    words.iter().any(is_secret)
        && words
            .last()
            .is_some_and(|last| !ABOUT.contains(&last.as_str()))
}

/// Whether a secret's name leaves no doubt, as `api_key` does and `key` does not.
pub(super) fn is_clear_name(name: &str) -> bool {
    let words = words_of(name);
    words
        .iter()
        .any(|word| is_clear(word) || QUALIFIERS.contains(&word.as_str()))
}

/// Whether a setting with a secret's name only says something about one, as `token_limit = 4096`.
pub(super) fn only_describes(name: &str, value: &str) -> bool {
    let is_mixed = |run: &str| {
        run.len() >= 7
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(char::is_alphabetic)
    };
    words_of(name)
        .last()
        .is_some_and(|last| OFTEN_ABOUT.contains(&last.as_str()))
        && !value.split(|c: char| !c.is_alphanumeric()).any(is_mixed)
}

/// Whether a text in source code is more likely a label or a pattern, as in `key: "FirstPaint"` and
/// `TOKEN_RE = "(\w+)"`.
pub(crate) fn is_doubtful_in_code(name: &str, value: &str) -> bool {
    if is_random(value) {
        return false;
    }
    let is_pattern = value.contains(['\\', '[', '(', '|', '{']);
    if !is_clear_name(name) {
        return is_pattern || !value.contains(|c: char| c.is_ascii_digit());
    }
    let words = words_of(name);
    is_pattern
        && !words
            .last()
            .is_some_and(|last| is_clear(last) || last == "key")
}

/// Whether a setting with a secret's name is more likely an ordinary one, such as `key = "id"` or
/// `pass = 12`.
pub(crate) fn is_doubtful(name: &str, value: &str) -> bool {
    let is_count = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_identifier = value.len() <= 24
        && value.starts_with(|c: char| c.is_ascii_lowercase())
        && value
            .chars()
            .all(|c| c.is_ascii_alphabetic() || "_.".contains(c));
    let is_word = !is_unusual(value) && !value.contains(|c: char| c.is_ascii_digit());
    is_count || (!is_clear_name(name) && (is_identifier || is_word))
}

fn is_clear(word: &str) -> bool {
    WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// The words of `snake_case` or `camelCase`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() {
            c.to_ascii_lowercase()
        } else {
            ' '
        });
        previous = c;
    }
    spaced.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hint_matches_every_word_of_a_secrets_name() {
        let hint = regex::Regex::new(HINT).unwrap();
        for word in [WORDS, ENDINGS, AMBIGUOUS_WORDS].concat() {
            assert!(hint.is_match(&word.to_uppercase()), "{word}");
        }
    }

    #[test]
    fn in_code_labels_and_patterns_are_doubtful() {
        for (name, value, expected) in [
            ("insightKey", "RenderBlocking", true),
            ("_HEX_PAT", "[0-9a-f]{1,4}", true),
            ("TOKEN_RE", r"(\w+)", true),
            ("SECRET_KEY", "a(b|c", false),
            ("PASSWORD_PROD", "sunshine", false),
            ("key", "hunter2", false),
        ] {
            assert_eq!(
                is_doubtful_in_code(name, value),
                expected,
                "{name} = {value}"
            );
        }
    }

    #[test]
    fn only_an_ordinary_value_under_an_ambiguous_name_is_doubtful() {
        for (name, value, expected) in [
            ("primaryKey", "id", true),
            ("queryKey", "userProfile", true),
            ("CACHE_KEY", "my_shop_backend", true),
            ("pass", "12", true),
            ("pass", "1234", false),
            ("api_key", "sunshine", false),
            ("password", "id", false),
            ("key", "hunter2", false),
            ("key", "correct-horse-battery-staple", false),
        ] {
            assert_eq!(is_doubtful(name, value), expected, "{name} = {value}");
        }
    }
}
