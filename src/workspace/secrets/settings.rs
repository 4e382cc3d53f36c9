//! Settings that are named like a password, secret, token or key, in any of the usual syntaxes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::values::is_placeholder;

/// A name with one of these as a word of its own is a secret's.
const WORDS: &[&str] = &[
    "auth",
    "authorization",
    "credential",
    "credentials",
    "key",
    "keys",
    "pass",
    "passwords",
    "pat",
    "pw",
    "pwd",
    "salt",
    "secrets",
];
/// So is a name with a word that ends in one of these.
const ENDINGS: &[&str] = &[
    "accesskey",
    "apikey",
    "authkey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "requirepass",
    "secret",
    "secretkey",
    "token",
];
/// A name that ends in one of these says something about a secret, and does not hold it.
const ABOUT: &[&str] = &[
    "dir", "enabled", "endpoint", "file", "length", "method", "mode", "name", "path", "size",
    "sock", "timeout", "ttl", "type", "uri", "url",
];

/// A name, and what comes between it and its value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // `<add key="Password" value="…"/>`
        r#"(?:key|name)="([\w.-]+)"\s+value="#,
        // `- name: PASSWORD` with `value:` on the next line
        r#"name:[ \t]*"?([\w.-]+)"?\s+value:[ \t]*"#,
        // `define('PASSWORD', '…')`
        r#"\(\s*["']([\w.-]+)["']\s*,\s*"#,
        // `<password>…</password>`
        r"<([\w.-]+)>",
        // `password = …`, `"password": …`, `'password' => …` and `password: str = …`
        r#"([\w.-]+)["'\]]*[ \t]*(?::[ \t]*(?:str|string|String)[ \t]*=|=>|:=|[:=])[ \t]*"#,
        // `password …`, at the start of a line
        r"(?m:^)[ \t]*([\w.-]+)[ \t]+\b",
    ];
    RegexBuilder::new(&forms.join("|"))
        .unicode(false)
        .build()
        .expect("the pattern is valid")
});

/// A setting's name and the place of its value.
pub(crate) struct Setting<'a> {
    pub name: &'a str,
    pub value: Range<usize>,
    /// A value without quotes is an expression in source code, and a text anywhere else.
    pub quoted: bool,
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let is_secret = |word: &String| {
        WORDS.contains(&word.as_str()) || ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    words.iter().any(is_secret)
        && words
            .last()
            .is_some_and(|last| !ABOUT.contains(&last.as_str()))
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

/// The settings whose name passes the test and whose value is no placeholder. A value of several
/// lines gives one for each line.
pub(crate) fn find(text: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    for captures in ASSIGNMENT.captures_iter(text.as_bytes()) {
        let Some(name) = captures.iter().skip(1).flatten().next() else {
            continue;
        };
        let before = text[..name.start()].chars().next_back();
        let name = &text[name.range()];
        if !is_wanted(name) {
            continue;
        }
        let (value, quoted) = value_at(text, captures.get_match().end(), before);
        let mut start = value.start;
        for line in text[value].split_inclusive('\n') {
            let indent = line.len() - line.trim_start().len();
            let value = start + indent..start + indent + line.trim().len();
            start += line.len();
            if !is_placeholder(&text[value.clone()]) {
                settings.push(Setting {
                    name,
                    value,
                    quoted,
                });
            }
        }
    }
    settings
}

/// The value that starts at `start`, and whether it is in quotes. `before` precedes its name.
fn value_at(text: &str, start: usize, before: Option<char>) -> (Range<usize>, bool) {
    let rest = &text[start..];
    let line = rest.lines().next().unwrap_or_default();
    for quote in ["\"\"\"", "'''", "\"", "'", "`"] {
        if let Some(inner) = rest.strip_prefix(quote) {
            let unclosed = line.len() - quote.len();
            let length =
                closing_quote(inner, quote).filter(|length| quote.len() == 3 || *length < unclosed);
            let start = start + quote.len();
            return (start..start + length.unwrap_or(unclosed), true);
        }
    }
    if ["|", "|-", "|+", ">", ">-", ">+"].contains(&line.trim_end()) {
        return (indented_block(text, start), false);
    }
    let end = match before {
        // Inside an element, a connection string or a query.
        Some('<') => line.find('<'),
        Some(';' | '?' | '&') => line.find([';', '&', '"', '\'', '<']),
        // A table or a list, whose own settings are found by their names.
        _ if ["{", "[", "("].contains(&line.trim_end())
            || line.starts_with("{\"")
            || line.starts_with("{ ") =>
        {
            Some(0)
        }
        _ => line.find(" #"),
    };
    (start..start + end.unwrap_or(line.len()), false)
}

fn closing_quote(inner: &str, quote: &str) -> Option<usize> {
    let is_escaped = |at: usize| (at - inner[..at].trim_end_matches('\\').len()) % 2 == 1;
    inner
        .match_indices(quote)
        .map(|(at, _)| at)
        .find(|at| !is_escaped(*at))
}

/// The lines after the one at `start` that are indented further than it, as in a YAML block.
fn indented_block(text: &str, start: usize) -> Range<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let own = indent(text[..start].rsplit('\n').next().unwrap_or_default());
    let mut lines = text[start..].split_inclusive('\n');
    let first = start + lines.next().map_or(0, str::len);
    let length: usize = lines
        .take_while(|line| indent(line) > own)
        .map(str::len)
        .sum();
    first..first + length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_a_secret_setting_is_found_in_each_syntax() {
        for text in [
            "password = s3 cret # ours\nregion = north",
            "export DB_PASSWORD='s3 cret'",
            "{\"apiKey\":\"s3 cret\",\"region\":\"north\"}",
            "auth:\n  client_secret: s3 cret\r\n",
            "token: |\n  s3 cret\nregion: north\n",
            "token = \"\"\"\ns3 cret\n\"\"\"",
            "define('DB_PASSWORD', 's3 cret');",
            "$config['pass'] = 's3 cret';",
            "SECRET_KEY: str = \"s3 cret\"",
            "<server><password>s3 cret</password></server>",
            "<add key=\"ClearTextPassword\" value=\"s3 cret\" />",
            "- name: DB_PASSWORD\n  value: s3 cret",
            "\"db\": \"Server=x;Password=s3 cret;Port=1\"",
            "requirepass s3 cret",
        ] {
            let values: Vec<_> = find(text, is_secret_name)
                .into_iter()
                .map(|setting| &text[setting.value])
                .collect();
            assert_eq!(values, ["s3 cret"], "{text}");
        }
        for text in [
            "max_tokens = 5",
            "key_file = a.pem",
            "keyboard: us",
            "token: ${TOKEN}",
            "auth = true",
            "password =",
        ] {
            assert!(find(text, is_secret_name).is_empty(), "{text}");
        }
    }
}
