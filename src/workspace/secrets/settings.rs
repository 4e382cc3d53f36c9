//! The value that follows a secret's name on one line, as in `db_password = "hunter2"`.
//!
//! No file format is parsed. Each value gets a [`Strength`], and the kind of file decides which
//! strength is enough.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::lists::{POSSIBLE_SECRET_NAMES, SECRET_NAMES};
use super::signs::Signs;
use super::values::{generated_words, is_address, is_mixed, is_placeholder, is_version};

pub(super) const KIND: &str = "a password, token or key";
/// Every secret's name has one of these in it.
pub(super) const NAME_HINTS: [&str; 11] = [
    "auth", "cookie", "cred", "key", "pass", "pat", "psk", "pw", "salt", "secret", "token",
];
/// A name or a value is looked for no further than this, since a bundle is one endless line.
const MAX_BYTES: usize = 4096;

/// How much a value by itself looks like a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    /// Any value, such as `sunshine`.
    Word,
    /// It has a letter and a digit, such as `hunter2`.
    Mixed,
    /// It looks generated, or is a mixed password in a URL's query.
    Generated,
}

pub(super) struct NamedValue {
    pub range: Range<usize>,
    pub strength: Strength,
    /// In code it is no name or expression: it is in quotes, or has a sign that no name has.
    pub is_literal: bool,
    /// False for a name such as `cache_key`, which as often is no secret's.
    pub has_clear_name: bool,
}

/// Whether the name may be a secret's.
pub(crate) fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let is_listed = |word: &String| SECRET_NAMES.has(word) || POSSIBLE_SECRET_NAMES.has(word);
    words.iter().any(is_listed) && !words.iter().any(|word| word == "public")
}

/// Whether a variable holds a secret, by its name and its value.
pub(crate) fn is_secret_variable(name: &str, value: &str) -> bool {
    is_secret_name(name)
        && (is_clear_name(name) || (!is_address(value) && !generated_words(value).is_empty()))
}

fn is_clear_name(name: &str) -> bool {
    match words_of(name).as_slice() {
        [.., last] if SECRET_NAMES.has(last) => true,
        [.., before, last] => SECRET_NAMES.has(format!("{before}{last}")),
        _ => false,
    }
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

/// The values in a text that are at least of the given strength.
pub(super) fn find(signs: &Signs, weakest: Strength) -> Vec<NamedValue> {
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let mut found = Vec::new();
    let mut name_end = 0;
    for &hint in &signs.name_hints {
        // One name may have several hints in it.
        if hint < name_end {
            continue;
        }
        let (before, after) = signs.text.as_bytes().split_at(hint);
        let name_start = hint - before.iter().rev().take_while(is_in_name).count();
        name_end = hint + after.iter().take_while(is_in_name).count();
        found.extend(values_after(signs.text, name_start..name_end));
    }
    found.retain(|value| value.strength >= weakest);
    found
}

/// What is written after a name.
struct Written {
    range: Range<usize>,
    is_quoted: bool,
    /// It follows a sign such as `=` or `:`, and not a mere space or comma.
    is_assigned: bool,
    /// Where the words end, if it has no quotes and the line goes on, as in `pass = next(x);` or
    /// `password: open sesame`.
    line_end: Option<usize>,
}

fn values_after(text: &str, name: Range<usize>) -> Vec<NamedValue> {
    let is_in_query =
        text[..name.start].ends_with(['?', '&', ';']) && text[name.end..].starts_with('=');
    let written = written_after(text, name.end);
    let name = &text[name];
    let Some(written) = written.filter(|_| is_secret_name(name)) else {
        return Vec::new();
    };
    let value = &text[written.range.clone()];
    let has_clear_name = is_clear_name(name);
    let named = |range, strength| NamedValue {
        range,
        strength,
        is_literal: written.is_quoted
            || is_in_connection_string(text, &written.range)
            || (written.line_end.is_none()
                && is_mixed(value)
                && value.contains(['!', '#', '%', '^'])),
        has_clear_name,
    };
    let mut values = Vec::new();
    // A constant may get its value with no sign, as in `define('DB_PASSWORD', 'x')`.
    let is_constant = written.is_quoted && !name.contains(char::is_lowercase);
    // A space goes on with the password, and a sign such as `,` ends it.
    let mut range = written.range.clone();
    if let Some(end) = written.line_end
        && text[range.end..].starts_with(' ')
    {
        range.end = end;
    }
    if (written.is_assigned || is_constant) && can_be_secret(name, &text[range.clone()]) {
        values.extend(match (has_clear_name, is_mixed(value), written.line_end) {
            (true, _, Some(_)) => Some(named(range, Strength::Word)),
            (true, true, None) if is_in_query => Some(named(range, Strength::Generated)),
            (true, true, None) if !is_resource_name(value) => Some(named(range, Strength::Mixed)),
            (true, _, None) => Some(named(range, Strength::Word)),
            (false, true, _) if written.is_quoted => Some(named(range, Strength::Word)),
            (false, ..) => None,
        });
    }
    if !value.contains("://") && (has_clear_name || !is_address(value)) {
        // `key` alone names much else, such as a cache's entry.
        let is_specific = has_clear_name || (written.is_assigned && words_of(name).len() > 1);
        let strength = if is_specific && written.line_end.is_none() {
            Strength::Generated
        } else {
            Strength::Word
        };
        let start = written.range.start;
        for word in generated_words(value) {
            values.push(named(start + word.start..start + word.end, strength));
        }
    }
    values
}

/// Whether the value follows a `=` inside a string, as in `connect("user=a password=b")`.
fn is_in_connection_string(text: &str, value: &Range<usize>) -> bool {
    let before = &text[text.ceil_char_boundary(value.start.saturating_sub(MAX_BYTES))..value.start];
    let after = &text[value.start..text.floor_char_boundary(value.end + MAX_BYTES)];
    let mut open = None;
    for c in before.rsplit('\n').next().unwrap_or_default().chars() {
        if open == Some(c) {
            open = None;
        } else if open.is_none() && matches!(c, '"' | '\'') {
            open = Some(c);
        }
    }
    let rest_of_line = after.lines().next().unwrap_or_default();
    let is_closed = open.is_some_and(|quote| rest_of_line.contains(quote));
    before.ends_with('=') && is_closed && !after.starts_with('{')
}

fn written_after(text: &str, name_end: usize) -> Option<Written> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?x)^
            (?: (?<sign> ["']? \]? (?:
                    (?: \[[0-9]*\] | :?[\ \t]*&?[A-Za-z]+ )[\ \t]+=    # a type, and then `=`
                  | [\ \t]* (?: [:?]?=>? | :-? )
                  | > | [\ \t]+value= ) )                              # XML
              | ["'][\ \t]*, | \( | [\ \t] )
            (?<gap>[\ \t]*) (?: (?:Bearer|Basic)\ )?
            (?: (?: [(\[][\ \t\r\n]* )? [br@]?
                (?<quoted> "(?:[^"\\\r\n]|\\[^\r\n])*" | '[^'\r\n]*' | `[^`\ \r\n]*` )
              | (?<bare>[^\x00-\x20;"'<`]+) )"#;
        Regex::new(pattern).expect("it is valid")
    });
    let rest = &text[name_end..text.floor_char_boundary(name_end + MAX_BYTES)];
    let captures = VALUE.captures(rest)?;
    let is_assigned = captures.name("sign").is_some();
    if let Some(quoted) = captures.name("quoted") {
        return Some(Written {
            range: name_end + quoted.start() + 1..name_end + quoted.end() - 1,
            is_quoted: true,
            is_assigned,
            line_end: None,
        });
    }
    let bare = captures.name("bare")?;
    let (start, length) = (name_end + bare.start(), bare_length(bare.as_str()));
    // With no space after the sign, as in `A=1 B=2` or a URL, a space or a sign ends the value.
    let line = rest[bare.start()..].split(['\r', '\n']).next()?;
    let words = line.split(" #").next()?.trim_end();
    let goes_on = !captures["gap"].is_empty() && (words.len() > length || words.contains('('));
    Some(Written {
        range: start..start + length,
        is_quoted: false,
        is_assigned,
        line_end: goes_on.then_some(start + words.len()),
    })
}

/// A value without quotes ends before the next field of a query, and before closing signs.
fn bare_length(value: &str) -> usize {
    let value = match value.split_once('&') {
        Some((first, rest)) if rest.contains('=') => first,
        _ => value,
    };
    value.trim_end_matches([',', ')', '}', ']', '\\']).len()
}

/// Deployments refer to a secret by a name, as in `secret: shop-v2-tls`.
fn is_resource_name(value: &str) -> bool {
    value.contains('-')
        && value
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn can_be_secret(name: &str, value: &str) -> bool {
    const SHORTEST: usize = 4;
    // Such a "value" is the code between two strings, as in `"token: " + token + "!"`.
    let is_code = value.starts_with([' ', ',', ')', '=', ':'])
        || value.strip_prefix('$').is_some_and(|name| {
            !name.starts_with(char::is_lowercase) || name.contains(['-', '.', '/'])
        })
        || value.contains("$(")
        || value.contains("${")
        || value.contains("{{");
    // A label or another setting's name, as in `password = "password2"`.
    let repeats_name = words_of(value).ends_with(&words_of(name));
    value.len() >= SHORTEST
        && !is_code
        && !repeats_name
        && !is_placeholder(value)
        && !is_version(value)
        && !is_address(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::check;

    fn values(text: &str, weakest: Strength) -> Vec<&str> {
        let found = find(&Signs::in_text(text), weakest).into_iter();
        let mut values: Vec<_> = found.map(|value| &text[value.range]).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_value_is_found_however_its_line_is_written() {
        for form in [
            "password: VALUE",
            "Authorization: Bearer VALUE",
            "password = `VALUE`",
            "PASSWORD = (\n    'VALUE'\n)",
            "A=${TOKEN:-VALUE}",
            "export DB_PASSWORD=VALUE # ours",
            "spring.datasource.password = VALUE\r\n",
            "{\"clientSecret\":\"VALUE\",\"a\":1}",
            "'pass' => 'VALUE',",
            "config['API_KEY'] = 'VALUE'",
            "SECRET_KEY: str = b\"VALUE\"",
            "const API_KEY: &str = \"VALUE\";",
            "\tPassword string = \"VALUE\"",
            "apiKey := \"VALUE\"",
            "const char password[] = \"VALUE\";",
            "#define WIFI_PASSWORD \"VALUE\"",
            "define('DB_PASSWORD', 'VALUE');",
            "<server><password>VALUE</password></server>",
            "<add key=\"ClearTextPassword\" value=\"VALUE\" />",
            "\"db\": \"Server=x;Password=VALUE;Port=1\"",
            "jdbc:postgresql://db/shop?password=VALUE&user=app",
        ] {
            for (value, weakest) in [
                ("sunshine", Strength::Word),
                ("hunter22", Strength::Mixed),
                ("Zq01x7Lm9Rt4Vw2Kp", Strength::Generated),
            ] {
                let text = form.replace("VALUE", value);
                assert_eq!(values(&text, weakest), [value], "{text}");
            }
        }
    }

    #[test]
    fn a_bare_value_in_code_is_a_literal_only_inside_a_string() {
        for (text, is_literal) in [
            ("connect('host=db password=hunter22 dbname=x')", true),
            ("connect(\"o'neil\", password=hunter22 )", false),
            ("f'host=db password={hunter22} x'", false),
            ("fn f<'a>(token: Base64Str , b: &'a str)", false),
        ] {
            let found = find(&Signs::in_text(text), Strength::Word);
            assert_eq!(
                found.iter().any(|value| value.is_literal),
                is_literal,
                "{text}"
            );
        }
    }

    #[test]
    fn a_vague_name_or_a_missing_sign_needs_a_generated_value() {
        for form in [
            "STRIPE_KEY=VALUE",
            "PASSWORD_PROD = VALUE",
            "\"--api-key\", \"VALUE\"",
            "machine a login b password VALUE",
        ] {
            let generated = form.replace("VALUE", "Zq01x7Lm9Rt4Vw2Kp");
            assert_eq!(
                values(&generated, Strength::Word),
                ["Zq01x7Lm9Rt4Vw2Kp"],
                "{form}"
            );
            assert!(
                values(&form.replace("VALUE", "argon2id"), Strength::Word).is_empty(),
                "{form}"
            );
        }
    }

    #[test]
    fn ordinary_lines_have_no_value() {
        for text in [
            "max_tokens = 5000",
            "token_expiry = 3600",
            "key_file = a.pem",
            "token: ${{ secrets.TOKEN }}",
            "password =",
            "{\"apiKey\": null, \"pass\": 12}",
            "password: <%= ENV['DB'] %>",
            "if token == \"ident1\":",
            "\"jsonwebtoken\": \"^9.0.0-rc1\"",
            "fields = [\"password\", \"address1\"]",
            "PublicKeyToken=b77a5c561934e089",
            "token_url: https://login.example/9f8a7b6c5d4e3f2a1b0c/token",
            "log(\"token: \" + token + \"!\")",
            "Enter the password below",
            "password = MASKED_SECRET_3f9a1c07",
        ] {
            assert_eq!(values(text, Strength::Word), [""; 0], "{text}");
        }
        for text in [
            "pass=dlpreopen",
            "id-token: write",
            "secret: shop-v2-tls",
            "password: パスワードは8文字以上です",
            "token = sha256(a)",
        ] {
            assert_eq!(values(text, Strength::Mixed), [""; 0], "{text}");
        }
    }

    #[test]
    fn ordinary_code_has_no_generated_value() {
        for text in [
            "key: XChaCha20Poly1305,",
            "private_key: Secp256k1PrivateKey",
            "KEY_ALGORITHM = \"PBKDF2WithHmacSHA256\";",
            "render_pass = vkCreate2D3D4KHR(dev);",
            "pass = VK_FORMAT_R8G8B8A8_UNORM;",
            "address token = 0xA0b86991c6218b36c1d19D4a2e9E;",
            "<li key=\"550e8400-e29b-41d4-a716-446655440000\">",
            "ENV GPG_KEY 7169605F62C751356D054A26A821E680E5FA6305",
        ] {
            assert_eq!(values(text, Strength::Generated), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_password_may_have_spaces_or_start_like_a_variable() {
        assert_eq!(
            values("password: my sesame # ours", Strength::Word),
            ["my sesame"]
        );
        assert_eq!(
            values("PASSWORD = '$unshine1'", Strength::Word),
            ["$unshine1"]
        );
        assert_eq!(values("PASSWORD=\"$DB_LOGIN1\"", Strength::Word), [""; 0]);
    }

    #[test]
    fn each_listed_word_is_searched_for() {
        for word in SECRET_NAMES
            .entries()
            .chain(POSSIBLE_SECRET_NAMES.entries())
        {
            let text = format!("{} = Zq01x7Lm9Rt4Vw2Kp", word.replace('*', "db"));
            assert_eq!(values(&text, Strength::Word).len(), 1, "{word}");
        }
    }

    #[test]
    fn no_value_spans_lines() {
        let pieces = "password|key|:|=| |\n|\r\n|\"|'|[|(|,|<|>|&|é|\\|x7Lm9Rt4Vw2Kp0Zq1";
        let words = prop::collection::vec(
            prop::sample::select(Vec::from_iter(pieces.split('|'))),
            0..25,
        );
        check(2000, words, |words| {
            let text = words.concat();
            assert!(
                values(&text, Strength::Word)
                    .iter()
                    .all(|value| !value.contains(['\r', '\n']))
            );
        });
    }
}
