//! Splits a Markdown file into its front matter and its body, as leniently as their own tools do.

use std::collections::BTreeMap;

use serde_json::Value;

/// The fields by name. A file with no front matter has none.
#[derive(Default)]
pub(crate) struct FrontMatter(BTreeMap<String, Value>);

impl FrontMatter {
    /// The first of these fields that has a value.
    pub(crate) fn get(&self, keys: &[&str]) -> Option<&Value> {
        let mut values = keys.iter().filter_map(|key| self.0.get(*key));
        values.find(|value| !value.is_null())
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        let text = self.0.get(key)?.as_str()?.trim();
        Some(text).filter(|text| !text.is_empty())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The front matter and the body.
pub(crate) fn split(text: &str) -> Result<(FrontMatter, String), String> {
    let mut front_matter = FrontMatter::default();
    let mut body = text.trim().to_owned();
    let lines: Vec<_> = unwrapped(text).lines().collect();
    if let [first, rest @ ..] = &lines[..]
        && is_rule(first)
    {
        let end = rest.iter().position(|line| is_rule(line));
        let head = &rest[..end.unwrap_or(rest.len())];
        front_matter = fields(head);
        // In Markdown, `---` also draws a line. If prose and no field follows it, the file has no
        // front matter.
        if !front_matter.is_empty() || !head.iter().any(|line| is_prose(line)) {
            let end = end.ok_or("its front matter has no closing `---`")?;
            body = rest[end + 1..].join("\n").trim().to_owned();
        }
    }
    if body.is_empty() {
        body = front_matter
            .text("description")
            .ok_or("it has no prompt")?
            .into();
    }
    Ok((front_matter, body))
}

fn is_prose(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn is_rule(line: &str) -> bool {
    line.trim_end() == "---"
}

/// The text without a licence comment above it, and without the code fence that an editor can
/// leave around all of it. Either would hide the front matter, and with it the list of tools.
fn unwrapped(text: &str) -> &str {
    let mut text = text.trim();
    if text.starts_with("<!--")
        && let Some((_, rest)) = text.split_once("-->")
    {
        text = rest.trim_start();
    }
    if text.starts_with("```")
        && let Some((_, rest)) = text.split_once('\n')
    {
        text = rest.trim_end_matches('`').trim();
    }
    text
}

/// Each field is read on its own, since many real files are not YAML as a whole: their
/// description has an unquoted `: `. Such a value is taken as it stands.
fn fields(lines: &[&str]) -> FrontMatter {
    let mut fields: Vec<(&str, String)> = Vec::new();
    for line in lines {
        if let Some((key, value)) = line.split_once(':')
            && let key = key.trim_end().trim_matches(['"', '\''])
            && (is_key(key) || line.trim_end() == "context: fork")
        {
            fields.push((key, value.into()));
        } else if let Some((_, value)) = fields.last_mut() {
            value.push('\n');
            value.push_str(line);
        }
    }
    let mut values = BTreeMap::new();
    for (key, raw) in fields {
        values
            .entry(key.to_owned())
            .or_insert_with(|| field_value(key, &raw));
    }
    FrontMatter(values)
}

/// Whether the text before a colon starts a field. The lines of a description's examples, such
/// as `user: …`, do not.
fn is_key(word: &str) -> bool {
    let in_examples = ["context", "user", "assistant", "example", "examples"];
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    word.starts_with(char::is_alphabetic)
        && word.chars().all(is_plain)
        && !in_examples.contains(&word.to_lowercase().as_str())
}

fn field_value(key: &str, raw: &str) -> Value {
    // Unquoted prose is not read as YAML, since ` #` starts no comment in it, and `[` no list.
    let is_unquoted = !raw.trim_start().starts_with(['"', '\'', '|', '>']);
    if matches!(key, "description" | "argument-hint") && is_unquoted {
        return raw.trim().into();
    }
    if let Ok(mut field) = serde_saphyr::from_str::<Value>(&format!("value: {raw}\n")) {
        return field["value"].take();
    }
    // Leave comments out all the same, since one can name a tool that is not meant.
    let lines = raw.lines().filter_map(|line| line.split('#').next());
    lines.collect::<Vec<_>>().join("\n").trim().into()
}
