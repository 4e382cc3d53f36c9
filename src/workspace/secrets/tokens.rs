//! Secrets that show by their form in any text: services' tokens, and passwords inside URLs.

use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};

use super::signs::Signs;
use super::values::{is_placeholder, is_unusual, looks_generated};
use super::{Secret, private_keys};

pub(super) const URL_PASSWORD: &str = "a password in a URL";

/// What to look for once a keyword has been seen.
pub(super) enum SecretFormat {
    Token(Token),
    UrlPassword,
    PrivateKey,
}

pub(super) struct Token {
    kind: &'static str,
    pattern: &'static str,
    is_doubtful: bool,
    /// Compiled on first use, since compiling all patterns would take longer than a short run.
    regex: OnceLock<Regex>,
}

pub(super) struct SecretFormats {
    pub formats: Vec<SecretFormat>,
    /// Each keyword, with the index of the format that it is a sign of.
    pub keywords: Vec<(&'static str, usize)>,
}

pub(super) static FORMATS: LazyLock<SecretFormats> = LazyLock::new(|| {
    let pattern = r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}";
    let mut web_token = Token::new("a JSON Web Token", pattern);
    // One in a repository is usually test data.
    web_token.is_doubtful = true;
    let mut table = vec![
        ("PRIVATE KEY,Private-Lines", SecretFormat::PrivateKey),
        ("://", SecretFormat::UrlPassword),
        (".eyJ", SecretFormat::Token(web_token)),
    ];
    for line in include_str!("tokens.txt").lines() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let mut columns = line
            .split("  ")
            .map(str::trim)
            .filter(|column| !column.is_empty());
        let mut column = || columns.next().expect("each format has three columns");
        let (kind, keywords, pattern) = (column(), column(), column());
        table.push((keywords, SecretFormat::Token(Token::new(kind, pattern))));
    }
    let (mut formats, mut keywords) = (Vec::new(), Vec::new());
    for (words, format) in table {
        keywords.extend(words.split(',').map(|word| (word, formats.len())));
        formats.push(format);
    }
    SecretFormats { formats, keywords }
});

/// Adds the secrets that the text holds, in no order.
pub(super) fn find(signs: &Signs, found: &mut Vec<Secret>) {
    let text = signs.text;
    for format in &signs.formats {
        match format {
            SecretFormat::Token(token) => token.find(text, found),
            SecretFormat::UrlPassword => find_url_passwords(text, found),
            SecretFormat::PrivateKey => found.extend(
                private_keys::find(text)
                    .into_iter()
                    .map(|range| Secret::new(range, private_keys::KIND)),
            ),
        }
    }
}

impl Token {
    fn new(kind: &'static str, pattern: &'static str) -> Token {
        Token {
            kind,
            pattern,
            is_doubtful: false,
            regex: OnceLock::new(),
        }
    }

    fn find(&self, text: &str, found: &mut Vec<Secret>) {
        let regex = self.regex.get_or_init(|| {
            let regex = RegexBuilder::new(self.pattern).unicode(false).build();
            regex.expect("the table's patterns are valid")
        });
        for captures in regex.captures_iter(text.as_bytes()) {
            let whole = captures.get_match();
            let range = captures.get(1).unwrap_or(whole).range();
            if starts_a_word(text, whole.start()) && !is_sample_token(&text[range.clone()]) {
                found.push(Secret {
                    range,
                    kind: self.kind,
                    is_doubtful: self.is_doubtful,
                });
            }
        }
    }
}

/// Whether no letter or digit comes just before, other than that of an escape such as `\n` or `%3D`.
fn starts_a_word(text: &str, start: usize) -> bool {
    match text.as_bytes()[..start] {
        [.., b'\\', b'n' | b'r' | b't']
        | [.., b'%', _, _]
        | [.., 0x1b, b'[', _, b'm']
        | [.., 0x1b, b'[', _, _, b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Documentation writes tokens such as `ghp_xxxx…`.
fn is_sample_token(token: &str) -> bool {
    let end = &token.as_bytes()[token.len().saturating_sub(12)..];
    let is_filler = end.iter().all(|byte| b"xX0".contains(byte));
    is_filler || token.contains("EXAMPLE")
}

/// Finds the password in `scheme://user:password@host`.
fn find_url_passwords(text: &str, found: &mut Vec<Secret>) {
    const MAX_AUTHORITY_BYTES: usize = 512;
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let rest = &text[start..text.floor_char_boundary(start + MAX_AUTHORITY_BYTES)];
        let url = rest
            .split(|c: char| c.is_whitespace() || "\"'`<>".contains(c))
            .next()
            .unwrap_or_default();
        // Some registries take a token as the user, with no password.
        if let Some((user, _)) = url.split_once('@')
            && !user.contains([':', '/'])
            && looks_generated(user)
        {
            found.push(Secret::doubtful(start..start + user.len(), URL_PASSWORD));
        }
        let Some((user, after_user)) = url.split_once(':') else {
            continue;
        };
        let Some(first_at) = after_user.find('@') else {
            continue;
        };
        // People leave `/`, `#` and `@` unescaped in a password, so it ends at the last `@` before the path.
        let path = after_user[first_at..]
            .find(['/', '?', '#', ',', ';'])
            .map_or(after_user.len(), |length| first_at + length);
        let password = &after_user[..after_user[..path].rfind('@').unwrap_or(first_at)];
        let is_port = password
            .split_once(['/', '?', '#'])
            .is_some_and(|(port, _)| {
                port.bytes().all(|byte| byte.is_ascii_digit()) || is_placeholder(port)
            });
        if user.contains(['/', '?', '#', '['])
            || is_port
            || password == user
            || is_placeholder(password)
        {
            continue;
        }
        let start = start + user.len() + 1;
        let secret = if is_unusual(password) {
            Secret::new
        } else {
            Secret::doubtful
        };
        found.push(secret(start..start + password.len(), URL_PASSWORD));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        let mut secrets = Vec::new();
        find(&Signs::in_text(text), &mut secrets);
        secrets
            .into_iter()
            .map(|secret| &text[secret.range])
            .collect()
    }

    #[test]
    fn every_pattern_compiles() {
        for format in &FORMATS.formats {
            if let SecretFormat::Token(token) = format {
                token.find("", &mut Vec::new());
                assert!(
                    token.regex.get().unwrap().captures_len() <= 2,
                    "{}",
                    token.kind
                );
            }
        }
    }

    #[test]
    fn a_token_is_found_whole_and_only_at_the_start_of_a_word() {
        let body = "aB3".repeat(16);
        for prefix in [
            "ghp_",
            "sk-",
            "sk-ant-api03-",
            "sk-proj-",
            "xoxb-12-",
            "glpat-",
            "AIza",
            "npm_",
        ] {
            let token = format!("{prefix}{body}");
            for text in [
                format!("key = \"{token}\";"),
                format!("a\\n{token}"),
                format!("キー{token}"),
            ] {
                assert_eq!(found(&text), [&token], "{text}");
            }
            assert!(found(&format!("ta{token}")).is_empty(), "{token}");
            assert!(
                found(&format!("{prefix}{}", "x".repeat(48))).is_empty(),
                "{prefix}"
            );
        }
    }

    #[test]
    fn only_a_real_password_of_a_url_is_found() {
        for (url, password) in [
            ("postgres://app:hunter2@db/shop", Some("hunter2")),
            ("redis://:w0rdy@cache", Some("w0rdy")),
            ("amqp://me:a#b/c@host:5672/x@y", Some("a#b/c")),
            ("https://me:p@ssw0rd@host/x", Some("p@ssw0rd")),
            ("https://host:8080/users/@me", None),
            ("https://host/a:b@c", None),
            ("https://user:password@host", None),
            ("postgres://shop:shop@db", None),
            ("postgres://app:${PASSWORD}@db", None),
            ("ssh://git@host:22/x", None),
        ] {
            assert_eq!(found(url), Vec::from_iter(password), "{url}");
        }
    }
}
