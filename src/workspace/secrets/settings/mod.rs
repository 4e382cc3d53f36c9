//! Settings that are named like a password, secret, token or key, in any of the usual syntaxes.

mod names;
mod syntax;

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

pub(crate) use self::names::is_secret_name;
use self::names::{HINT, is_clear_name, only_describes};
pub(super) use self::names::{is_doubtful, is_doubtful_in_code};
use self::syntax::{
    QUOTES, indent, indented_block, is_code_between_strings, line_before, line_from, list_length,
    near, quoted_at, without_comment,
};
use super::values::{is_placeholder, is_unusual, random_words};

static NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"[\w.-]*{HINT}[\w.-]*")));

/// What can come between a name and its value.
#[derive(Clone, Copy)]
enum Separator {
    Assignment,
    /// The comma after a call's first argument.
    Comma,
    /// The end of an XML tag.
    Tag,
    /// The end of a section's heading.
    Heading,
    Space,
}

/// The separators, in the order in which they are tried.
static SEPARATORS: LazyLock<[(Separator, Regex); 7]> = LazyLock::new(|| {
    let text_type = r"(?:&(?:'static )?)?(?:str|[sS]tring|bytes|Final(?:\[str\])?)";
    [
        // `key="Password" value="…"`, and such pairs in YAML and JSON
        (
            Separator::Assignment,
            r#"["']?,?\s*["']?value["']?[ \t]*[:=][ \t]*"#,
        ),
        // `password: str = …` and `var password string = …`
        (
            Separator::Assignment,
            &format!(r"[ \t]*[: ][ \t]*{text_type}[ \t]*=[ \t]*"),
        ),
        // `password = …`, `"password": …`, `'password' => …` and `char password[] = …`
        (
            Separator::Assignment,
            r#"["'\]]*(?:\[\d*\])?[ \t]*(?:=>|[:?]=|[:=])[ \t]*"#,
        ),
        // `define('PASSWORD', '…')`
        (Separator::Comma, r#"["']\s*,\s*"#),
        // `<password>…`, `<string name="password">…` and `<key>Password</key><string>…`
        (
            Separator::Tag,
            r#"(?:</key>\s*<string|"?)>\s*(?:<!\[CDATA\[)?"#,
        ),
        // `[passwords]`
        (Separator::Heading, r"\][ \t]*\r?\n"),
        // `password …`, and `variable "password" {`
        (Separator::Space, r#"[ \t]+|"[ \t]+\{"#),
    ]
    .map(|(separator, pattern)| (separator, compile(&format!("^(?:{pattern})"))))
});

/// What may stand before a value: a YAML anchor, or a string's prefix.
static LEAD_IN: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"^(?:(&[a-z_]+[ \t]+)|([bruL@]{1,2})["'])"#));

fn compile(pattern: &str) -> Regex {
    let mut builder = RegexBuilder::new(pattern);
    builder
        .unicode(false)
        .build()
        .expect("the pattern is valid")
}

/// A setting's name and the place of its value.
pub(super) struct Setting<'a> {
    pub name: &'a str,
    pub value: Range<usize>,
}

/// The settings with a secret's name whose value is no placeholder. A value of several lines gives
/// one for each line, and a list one for each item. In source code only a text in quotes is a value.
pub(super) fn find(text: &str, is_code: bool) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    for name in NAME.find_iter(text.as_bytes()) {
        let mut reader = Reader {
            text,
            is_code,
            name: &text[name.range()],
            settings: &mut settings,
        };
        if is_secret_name(reader.name) {
            reader.read(name.range());
        }
    }
    settings
}

/// Collects the values that one name has.
struct Reader<'a, 'b> {
    text: &'a str,
    is_code: bool,
    name: &'a str,
    settings: &'b mut Vec<Setting<'a>>,
}

impl Reader<'_, '_> {
    fn read(&mut self, name: Range<usize>) {
        let text = self.text;
        let after = &text.as_bytes()[name.end..];
        let Some((separator, start)) = SEPARATORS
            .iter()
            .find_map(|(separator, regex)| Some((*separator, name.end + regex.find(after)?.end())))
        else {
            return;
        };
        let (before, rest) = (&text[..name.start], &text[start..]);
        match separator {
            Separator::Assignment => {
                let has_own_quotes = text[name.end..start].contains(QUOTES);
                if has_own_quotes || !is_code_between_strings(text, start) {
                    self.assigned(start, Ending::of(before, has_own_quotes));
                }
            }
            Separator::Comma if before.trim_end_matches(QUOTES).trim_end().ends_with('(') => {
                self.assigned(start, Ending::Line);
            }
            Separator::Tag if before.ends_with(['<', '"', '>']) => {
                if let Some((content, _)) = near(text, start).split_once('<') {
                    let content = content.split("]]>").next().unwrap_or_default();
                    self.add_lines(start..start + content.len(), false);
                }
            }
            Separator::Heading if line_before(text, name.start) == "[" => {
                let section = near(text, start).split("\n[").next().unwrap_or_default();
                self.add_random_words(start..start + section.len());
            }
            Separator::Space if text[..start].ends_with('{') => {
                self.add_random_words(indented_block(text, start));
            }
            Separator::Space => {
                let is_word = rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
                let is_string = rest.starts_with(QUOTES) && !is_code_between_strings(text, start);
                let is_directive = self.starts_a_directive(line_before(text, name.start));
                // As in SQL's `WITH PASSWORD '…'`.
                let is_clause = is_string && !self.is_code && is_clear_name(self.name);
                if is_clause || (is_directive && (is_word || is_string)) {
                    self.assigned(start, Ending::Line);
                }
            }
            _ => {}
        }
    }

    /// Whether a name that follows this start of a line takes its value after a space.
    fn starts_a_directive(&self, before: &str) -> bool {
        let words: Vec<_> = before.split_whitespace().collect();
        match words[..] {
            _ if before.ends_with(|c: char| !c.is_whitespace()) => false,
            ["#define"] => true,
            [] | ["ARG" | "ENV" | "set" | "setenv"] => !self.is_code,
            ["set", flags] => flags.starts_with('-'),
            _ => false,
        }
    }

    /// Reads the value that starts here.
    fn assigned(&mut self, mut start: usize, ending: Ending) {
        let text = self.text;
        if let Some(lead_in) = LEAD_IN.captures(&text.as_bytes()[start..]) {
            let skipped = lead_in.iter().skip(1).flatten();
            start += skipped.map(|part| part.len()).sum::<usize>();
        }
        if let Some(value) = quoted_at(text, start) {
            return self.add_lines(value, true);
        }
        let line = line_from(text, start);
        let value = without_comment(line).trim_end();
        if ["|", "|-", "|+", ">", ">-", ">+"].contains(&value) {
            self.add_lines(indented_block(text, start), false);
        } else if value.is_empty() && self.is_code {
            // A formatter puts a long value on the next line. Any further lines are a body.
            let block = indented_block(text, start);
            let first = line_from(text, block.start).len().min(block.len());
            self.add_items(block.start..block.start + first, '\n');
        } else if ["", "{", "[", "("].contains(&value) {
            self.add_items(indented_block(text, start), '\n');
        } else if let Some(length) = list_length(value) {
            self.add_items(start + 1..start + length, ',');
        } else if value.starts_with("{\"") || value.starts_with("{ ") {
            // A table's own settings are found by their names.
            let length = value.find('}').unwrap_or(value.len());
            self.add_random_words(start..start + length);
        } else {
            let length = match ending {
                Ending::Line => value.len(),
                Ending::Query => line.find([';', '&', '"', '\'', '<']).unwrap_or(line.len()),
                Ending::Json => value.find([',', '}']).unwrap_or(value.len()),
            };
            self.add_lines(start..start + length, false);
        }
    }

    /// Reads what lies below a name: its value, the items of a list, or further settings.
    fn add_items(&mut self, items: Range<usize>, divider: char) {
        let has_several = self.text[items.clone()].trim_end().contains(divider);
        let mut next = items.start;
        for whole in self.text[items].split_inclusive(divider) {
            next += whole.len();
            let after_dash = whole.trim_start().strip_prefix("- ");
            let item = after_dash.unwrap_or(whole).trim_start();
            let start = next - item.len();
            let item = without_comment(item)
                .trim_end()
                .trim_end_matches([',', ';']);
            let value = match item
                .strip_prefix(QUOTES)
                .and_then(|rest| rest.strip_suffix(QUOTES))
            {
                Some(inner) if !inner.contains(QUOTES) => Some(inner),
                // A line that starts with a tab is a Makefile's command.
                _ if item.contains([':', '=', '#', '{', '[', '"', '\''])
                    || whole.starts_with('\t') =>
                {
                    None
                }
                _ => Some(item),
            };
            // A list is as likely to hold the names of secrets, so its items must be unusual.
            let is_listed = has_several || after_dash.is_some();
            match value.filter(|value| !is_listed || (is_unusual(value) && !is_secret_name(value)))
            {
                Some(value) => {
                    let quoted = value.len() < item.len();
                    let start = start + usize::from(quoted);
                    self.add_lines(start..start + value.len(), quoted);
                }
                None => self.add_random_words(start..start + item.len()),
            }
        }
    }

    fn add_random_words(&mut self, within: Range<usize>) {
        for word in random_words(&self.text[within.clone()]) {
            let word = within.start + word.start..within.start + word.end;
            self.add_lines(word.clone(), self.text[..word.start].ends_with(QUOTES));
        }
    }

    fn add_lines(&mut self, lines: Range<usize>, quoted: bool) {
        if self.is_code && !quoted {
            return;
        }
        let mut start = lines.start;
        for line in self.text[lines].split_inclusive('\n') {
            let first = start + indent(line);
            start += line.len();
            let value = line.trim();
            if !is_placeholder(value) && !only_describes(self.name, value) {
                self.settings.push(Setting {
                    name: self.name,
                    value: first..first + value.len(),
                });
            }
        }
    }
}

/// Where a value without quotes ends.
#[derive(Clone, Copy)]
enum Ending {
    Line,
    /// With its part of a query or a connection string.
    Query,
    /// At the next field. In JSON, only a number, a switch or null has no quotes.
    Json,
}

impl Ending {
    fn of(before_name: &str, name_has_quotes: bool) -> Ending {
        match before_name.chars().next_back() {
            Some(';' | '?' | '&') => Ending::Query,
            Some('"') if name_has_quotes => Ending::Json,
            _ => Ending::Line,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::check;

    fn values(text: &str) -> Vec<&str> {
        let mut values: Vec<_> = find(text, false)
            .into_iter()
            .map(|one| &text[one.value])
            .collect();
        values.dedup();
        values
    }

    #[test]
    fn the_value_of_a_secret_setting_is_found_in_each_syntax() {
        for text in [
            "password = s3 cret # ours\nregion = north",
            "password = s3 cret\t# ours",
            "export DB_PASSWORD='s3 cret'",
            "DBPASS=s3 cret",
            "API_TOKEN ?= s3 cret",
            "{\"apiKey\":\"s3 cret\",\"region\":\"north\"}",
            "{\n \"password\":\n  \"s3 cret\"\n}",
            "{\"key\": \"api_token\", \"value\": \"s3 cret\"}",
            "auth:\n  client_secret: s3 cret\r\n",
            "password:\n  s3 cret\nregion: north\n",
            "password: &shared s3 cret",
            "token: |\n  s3 cret\nregion: north\n",
            "token: >- # ours\n  s3 cret\n",
            "token = \"\"\"\ns3 cret\n\"\"\"",
            "define('DB_PASSWORD', 's3 cret');",
            "$config['pass'] = 's3 cret';",
            "SECRET_KEY: str = \"s3 cret\"",
            "SECRET_KEY = b\"s3 cret\"",
            "SECRET_KEY = (\n    \"s3 cret\"\n)",
            "const apiKey =\n  's3 cret';",
            "const API_KEY: &str = \"s3 cret\";",
            "\tPassword string = \"s3 cret\"",
            "const char password[] = \"s3 cret\";",
            "#define WIFI_PASSWORD \"s3 cret\"",
            "<server><password>s3 cret</password></server>",
            "<password>\n  s3 cret\n</password>",
            "<password><![CDATA[s3 cret]]></password>",
            "<string name=\"maps_key\">s3 cret</string>",
            "<key>API_KEY</key>\n<string>s3 cret</string>",
            "<add key=\"ClearTextPassword\" value=\"s3 cret\" />",
            "- name: DB_PASSWORD\n  value: s3 cret",
            "\"db\": \"Server=x;Password=s3 cret;Port=1\"",
            "requirepass s3 cret",
            "setdefault(\n    \"SECRET_KEY\", \"s3 cret\"\n)",
            "SECRET_KEY = (\"s3 cret\")",
            "    storePassword \"s3 cret\"",
            "CREATE USER a WITH PASSWORD 's3 cret';",
            "ENV API_TOKEN s3 cret",
            "set -gx API_TOKEN s3 cret",
        ] {
            let mut found = values(text);
            // In a pair, the name is itself the value of a `key`.
            found.retain(|value| !is_secret_name(value));
            assert_eq!(found, ["s3 cret"], "{text}");
        }
    }

    #[test]
    fn what_looks_generated_is_found_below_a_secrets_name() {
        const VALUE: &str = "Zq01x7Lm9Rt4Vw2Kp";
        for form in [
            "api_keys:\n  - VALUE\nregion: north",
            "api_keys:\n- VALUE\nregion: north",
            "API_KEYS = [\"VALUE\", \"id\"]",
            "{\"api_keys\": [\n  \"VALUE\",\n  \"id\",\n]}",
            "secrets:\n  stripe: VALUE\n  region: north",
            "secrets = { stripe = \"VALUE\" }",
            "[passwords]\nalice = \"VALUE\"\n[build]\nid = \"9f8a7b6c5d4e3f2a1b0c\"",
            "variable \"db_password\" {\n  type = string\n  default = \"VALUE\"\n}",
        ] {
            assert_eq!(values(&form.replace("VALUE", VALUE)), [VALUE], "{form}");
        }
    }

    #[test]
    fn switches_names_and_code_are_no_values() {
        for text in [
            "max_tokens = 5",
            "token_expiry = 3600",
            "key_file = a.pem",
            "keyboard: us",
            "token: ${TOKEN}",
            "auth = true",
            "fetch(url, { credentials: 'same-origin' })",
            "password =",
            "{\n \"useAuth\": true,\n \"apiKey\": null}",
            "sort_keys = [\"a\", \"b\"]",
            "secrets:\n  - db_password_v2\n",
            "pass:\n\t./run-checks\n",
            "AUTH0_DOMAIN=acme.eu.auth0.example",
            "log(\"token: \" + token + \"!\")",
            "log(\"bad password \", name, \"!\")",
            "Enter the password below",
        ] {
            assert_eq!(values(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn a_value_may_look_like_syntax_or_follow_a_name_that_often_describes() {
        for (text, value) in [
            (
                "{\"name\":\"O'Neil\",\"password\":\"+Hunt3r+\"}",
                "+Hunt3r+",
            ),
            ("password = [x9]Hunt3r", "[x9]Hunt3r"),
            ("password: &Hunt3r x", "&Hunt3r x"),
            ("requirepass _Hunt3r", "_Hunt3r"),
            ("auth=(\"admin\", \"Hunt3r66Zq\")", "Hunt3r66Zq"),
            ("DB_PASSWORD_BACKEND=Hunt3r66Zq", "Hunt3r66Zq"),
        ] {
            assert_eq!(values(text), [value], "{text}");
        }
    }

    #[test]
    fn in_code_a_body_or_an_import_is_no_value() {
        for text in [
            "def f() -> Key:\n    \"\"\"One.\n\n    Two.\n    \"\"\"\n    return 1\ndef g():\n    \"\"\"Three.\"\"\"\n",
            "class Token:\n    \"\"\"A word.\"\"\"\n",
            "import (\n\ttoken \"go/token\"\n)",
            "password = ask()",
        ] {
            assert!(find(text, true).is_empty(), "{text}");
        }
        for text in [
            "#define PSK \"s3\"",
            "{\n  apiKey:\n    's3',\n}",
            "KEY = (\n  's3'\n)",
        ] {
            assert_eq!(find(text, true).len(), 1, "{text}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = [
            "password",
            "key",
            ":",
            "=",
            " ",
            "\n",
            "\r\n",
            "\"",
            "'",
            "\"\"\"",
            "[",
            "]",
            "{",
            "}",
            "(",
            ",",
            "- ",
            "<",
            ">",
            "#",
            "é",
            "\u{3000}",
            "\\",
            "&a ",
            "x7Lm9Rt4Vw2Kp0Zq1",
        ];
        let words = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..25);
        check(3000, words, |words| {
            let text = words.concat();
            find(&text, true);
            assert!(values(&text).iter().all(|value| !value.contains('\n')));
        });
    }
}
