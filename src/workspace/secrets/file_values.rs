//! The values of a secret file, which are masked wherever else they turn up.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::settings::is_doubtful;
use super::values::{is_random, is_unusual, random_words};
use super::{settings, tokens};

/// The unusual values of a secret file, each with whether it is doubtful.
pub(super) fn values_in<'a>(path: &Path, text: &'a str) -> Vec<(&'a str, bool)> {
    let mut by_form = Vec::new();
    tokens::find(text, &mut by_form);
    let mut values: Vec<_> = by_form
        .into_iter()
        .map(|secret| (&text[secret.range], false))
        .collect();
    for setting in settings::find(text, false) {
        let value = &text[setting.value];
        values.push((value, is_doubtful(setting.name, value)));
        // A value may be a list of keys, or a key after `Bearer`.
        values.extend(
            random_words(value)
                .into_iter()
                .map(|word| (&value[word], false)),
        );
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.contains("env") || name.ends_with(".vars") {
        values.extend(
            generated_values(text)
                .into_iter()
                .map(|value| (value, true)),
        );
    }
    // `.netrc` has its password amid other words, and `.pgpass` at the end of a line.
    let words: Vec<_> = text.split_whitespace().collect();
    for pair in words.windows(2).filter(|pair| pair[0] == "password") {
        values.push((pair[1], false));
    }
    if path.ends_with(".pgpass") {
        values.extend(
            text.lines()
                .filter_map(|line| Some((line.splitn(5, ':').nth(4)?, false))),
        );
    }
    // A file such as `master.key` is nothing but its value.
    if let [only] = words[..]
        && !only.trim_end_matches('=').contains(['=', ':'])
    {
        values.push((only, false));
    }
    values.retain(|(value, _)| is_unusual(value));
    values
}

/// What looks generated in a list of variables. Each may be a key under an odd name, or a public id.
fn generated_values(text: &str) -> Vec<&str> {
    let mut values = Vec::new();
    for (_, rest) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
        let value = rest.split_whitespace().next().unwrap_or_default();
        let value = value.trim_matches(['"', '\'', ',']);
        if is_random(value) && !value.contains('@') {
            values.push(value);
        }
        // A key may be one step of a URL's path.
        for piece in [rest].into_iter().chain(rest.split('/')) {
            values.extend(random_words(piece).into_iter().map(|word| &piece[word]));
        }
    }
    values
}

/// A value as it is, and as a URL or JSON would spell it in a log.
pub(super) fn spellings(value: &str) -> [String; 4] {
    const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    let in_json = value.replace('\\', "\\\\").replace('"', "\\\"");
    [
        value.into(),
        utf8_percent_encode(value, ESCAPED_IN_URLS).to_string(),
        in_json.replace('/', "\\/"),
        in_json,
    ]
}
