//! Settings that are named like a password, secret, token or key, in any of the usual syntaxes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::setting_names::{HINT, is_clear_name, is_secret_name};
use super::values::{is_placeholder, is_unusual, random_words};

/// Only so much of a line is looked at, since a bundle is one line with thousands of names.
const MAX_LINE_BYTES: usize = 64 << 10;
const QUOTES: [char; 2] = ['"', '\''];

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

/// What may stand before a value: a YAML anchor, or a bracket or a string's prefix before a quote.
static LEAD_IN: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"^(?:(&\w+[ \t]+)|(\(?[ \t]*[bruL@]{0,2})["'])"#));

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
    /// A value without quotes is an expression in source code, and a text anywhere else.
    pub quoted: bool,
}

/// The settings with a secret's name whose value is no placeholder. A value of several lines gives
/// one for each line, and a list one for each item.
pub(super) fn find(text: &str) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    for name in NAME.find_iter(text.as_bytes()) {
        let mut reader = Reader {
            text,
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
        let before = line_before(text, name.start);
        let rest = &text[start..];
        match separator {
            Separator::Assignment => self.assigned(start, before.chars().next_back()),
            Separator::Comma if before.trim_end_matches(QUOTES).trim_end().ends_with('(') => {
                self.assigned(start, None);
            }
            Separator::Tag if before.ends_with(['<', '"', '>']) => {
                let content = rest.split('<').next().unwrap_or_default();
                let content = content.split("]]>").next().unwrap_or_default();
                self.add_lines(start..start + content.len(), false);
            }
            Separator::Heading if before == "[" => {
                let length = rest.find("\n[").unwrap_or(rest.len());
                self.add_random_words(start..start + length);
            }
            Separator::Space if text[..start].ends_with('{') => {
                self.add_random_words(indented_block(text, start));
            }
            Separator::Space if rest.starts_with(QUOTES) && is_clear_name(self.name) => {
                self.assigned(start, None);
            }
            Separator::Space
                if rest.starts_with(|c: char| c.is_ascii_alphanumeric() || QUOTES.contains(&c))
                    && starts_a_directive(before) =>
            {
                self.assigned(start, None);
            }
            _ => {}
        }
    }

    /// Reads the value that starts here. `before` precedes its name.
    fn assigned(&mut self, mut start: usize, before: Option<char>) {
        let text = self.text;
        if let Some(lead_in) = LEAD_IN.captures(&text.as_bytes()[start..]) {
            let skipped = lead_in.iter().skip(1).flatten();
            start += skipped.map(|part| part.len()).sum::<usize>();
        }
        if let Some(value) = quoted_at(text, start) {
            if !ends_a_string(text, start) {
                self.add_lines(value, true);
            }
            return;
        }
        let line = line_from(text, start);
        let value = without_comment(line).trim_end();
        if ["|", "|-", "|+", ">", ">-", ">+"].contains(&value) {
            self.add_lines(indented_block(text, start), false);
        } else if ["", "{", "[", "("].contains(&value) {
            self.add_items(indented_block(text, start), '\n');
        } else if value.starts_with('[') && value.contains(']') {
            let length = value.find(']').unwrap_or_default();
            self.add_items(start + 1..start + length, ',');
        } else if value.starts_with("{\"") || value.starts_with("{ ") {
            // A table's own settings are found by their names.
            let length = value.find('}').unwrap_or(value.len());
            self.add_random_words(start..start + length);
        } else {
            let length = match before {
                // Inside a connection string or a query.
                Some(';' | '?' | '&') => line.find([';', '&', '"', '\'', '<']).or(Some(line.len())),
                // Inside JSON, where only a number, a switch or null has no quotes.
                Some('"') if text[..start].trim_end().ends_with("\":") => value.find([',', '}']),
                _ => None,
            };
            self.add_lines(start..start + length.unwrap_or(value.len()), false);
        }
    }

    /// Reads what lies below a name: its value, the items of a list, or further settings.
    fn add_items(&mut self, items: Range<usize>, divider: char) {
        let mut next = items.start;
        for item in self.text[items].split_inclusive(divider) {
            let whole = next..next + item.len();
            next = whole.end;
            let unlisted = item.trim_start().strip_prefix("- ");
            let is_listed = unlisted.is_some() || divider == ',' || item.trim_end().ends_with(',');
            let item = unlisted.unwrap_or(item).trim_start();
            let start = whole.end - item.len();
            let item = without_comment(item)
                .trim_end()
                .trim_end_matches([',', ';']);
            let quoted = quoted_at(self.text, start);
            let is_alone = match &quoted {
                Some(value) => value.end + 1 >= start + item.len(),
                None => !item.contains([':', '=', '#', '{', '[']),
            };
            let value = quoted.clone().unwrap_or(start..start + item.len());
            // A list is as likely to hold the names of secrets, so its items must be unusual.
            if is_alone && (!is_listed || is_unusual(&self.text[value.clone()])) {
                self.add_lines(value, quoted.is_some());
            } else {
                self.add_random_words(whole);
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
        let mut start = lines.start;
        for line in self.text[lines].split_inclusive('\n') {
            let first = start + indent(line);
            let value = first..first + line.trim().len();
            start += line.len();
            if !is_placeholder(&self.text[value.clone()]) {
                self.settings.push(Setting {
                    name: self.name,
                    value,
                    quoted,
                });
            }
        }
    }
}

/// Whether a name that follows this start of a line takes its value after a space.
fn starts_a_directive(before: &str) -> bool {
    let mut words = before
        .split_whitespace()
        .filter(|word| !word.starts_with('-'));
    let is_apart = before.is_empty() || before.ends_with([' ', '\t']);
    is_apart
        && !before.trim_start().starts_with('-')
        && words.all(|word| ["#define", "ARG", "ENV", "set", "setenv"].contains(&word))
}

/// The content of the string that starts here. One that is not closed ends with its line.
fn quoted_at(text: &str, start: usize) -> Option<Range<usize>> {
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    let quote = quotes
        .into_iter()
        .find(|quote| text[start..].starts_with(quote))?;
    let start = start + quote.len();
    let line = line_from(text, start);
    let inner = if quote.len() == 3 {
        &text[start..]
    } else {
        line
    };
    let is_escaped = |at: usize| (at - inner[..at].trim_end_matches('\\').len()) % 2 == 1;
    let mut places = inner.match_indices(quote).map(|(at, _)| at);
    Some(start..start + places.find(|at| !is_escaped(*at)).unwrap_or(line.len()))
}

/// Whether the quote here closes a string that holds the name, as in `"token: " + token`.
fn ends_a_string(text: &str, at: usize) -> bool {
    let earlier = line_before(text, at).matches(&text[at..=at]).count();
    earlier % 2 == 1 && text[at + 1..].starts_with([' ', '+', ',', ')', ';', '.', '%'])
}

fn without_comment(line: &str) -> &str {
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|sign| line.find(sign))
        .min();
    &line[..comment.unwrap_or(line.len())]
}

fn line_from(text: &str, start: usize) -> &str {
    let rest = &text[start..text.floor_char_boundary(start + MAX_LINE_BYTES)];
    rest.lines().next().unwrap_or_default()
}

/// The last few hundred bytes of a line, up to this place in it.
fn line_before(text: &str, end: usize) -> &str {
    let before = &text[text.ceil_char_boundary(end.saturating_sub(500))..end];
    before.rsplit('\n').next().unwrap_or_default()
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The lines after the one at `start` that are indented further than it, or are the items of a
/// YAML list, which need not be.
fn indented_block(text: &str, start: usize) -> Range<usize> {
    let own_line = line_before(text, start);
    let own = indent(own_line);
    let opens_list = own_line.trim_end().ends_with(':') && !own_line[own..].starts_with('-');
    let is_inside = |line: &&str| {
        indent(line) > own || (opens_list && indent(line) == own && line[own..].starts_with("- "))
    };
    let mut lines = text[start..].split_inclusive('\n');
    let first = start + lines.next().map_or(0, str::len);
    first..first + lines.take_while(is_inside).map(str::len).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::check;

    fn values(text: &str) -> Vec<&str> {
        let mut values: Vec<_> = find(text).into_iter().map(|one| &text[one.value]).collect();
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
            "password =",
            "{\n \"useAuth\": true,\n \"apiKey\": null}",
            "sort_keys = [\"a\", \"b\"]",
            "secrets:\n  - db_password\n",
            "log(\"token: \" + token + \"!\")",
            "log(\"bad password \", name, \"!\")",
            "Enter the password below",
        ] {
            assert_eq!(values(text), [""; 0], "{text}");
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
            assert!(values(&text).iter().all(|value| !value.contains('\n')));
        });
    }
}
