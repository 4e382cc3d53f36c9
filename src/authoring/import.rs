//! Claude Code subagent files (Markdown with front matter) as manifests.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::capability::template;
use crate::types::{Effect, Effects, Tool, Tools};

/// The front matter's fields that a manifest has no setting for.
const LEFT_OUT: [&str; 6] = [
    "model",
    "permissionMode",
    "hooks",
    "skills",
    "mcpServers",
    "memory",
];

pub struct Imported {
    pub name: String,
    pub manifest: String,
    /// What did not carry over.
    pub notes: Vec<String>,
}

/// `stem` names the capability if the front matter does not.
pub fn import(text: &str, stem: &str, schema: &str) -> Result<Imported, String> {
    let mut lines = text.trim_start().lines();
    if lines.next().map(str::trim_end) != Some("---") {
        return Err("it does not start with front matter between `---` lines".into());
    }
    let fields = front_matter(lines.by_ref().take_while(|line| line.trim_end() != "---"));
    let body = lines.collect::<Vec<_>>().join("\n");
    if body.trim().is_empty() {
        return Err("there is no prompt after the front matter's closing `---`".into());
    }
    let text_of = |key: &str| {
        fields
            .get(key)
            .and_then(Value::as_str)
            .map(str::trim)
            .filter(|text| !text.is_empty())
    };
    let name = slug(text_of("name").unwrap_or(stem))
        .or(slug(stem))
        .ok_or("its name has no Latin letters; give it a `name` that has")?;
    let description = text_of("description")
        .unwrap_or(&name)
        .replace("\\n", " ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");

    let mut notes = Vec::new();
    let contract = contract(&fields, &mut notes);
    for key in fields.keys() {
        if LEFT_OUT.contains(&key.as_str()) {
            notes.push(format!(
                "`{key}` is left out: a manifest has no such setting"
            ));
        }
    }
    let mut manifest = json!({
        "name": name,
        "description": description,
        "contract": contract,
        "inputs": {"instruction": {"description": "What to do", "positional": true}},
        "prompt": {"system": template::literal(body.trim()) + "\n", "user": "{{ instruction }}"},
    });
    if let Some(turns) = fields.get("maxTurns").and_then(Value::as_u64) {
        manifest["budget"] = json!({"turns": turns});
    }
    let manifest = toml::to_string(&manifest).map_err(|error| error.to_string())?;
    Ok(Imported {
        name,
        manifest: format!("#:schema {schema}\n{manifest}"),
        notes,
    })
}

/// Each field is read on its own, since many real files are not YAML as a whole: their
/// description has an unquoted `: `. Such a value is taken as it stands.
fn front_matter<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeMap<String, Value> {
    let mut fields: Vec<(&str, String)> = Vec::new();
    for line in lines {
        if let Some((key, value)) = line.split_once(':')
            && is_key(key)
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
    values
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
    // An unquoted description is not read as YAML, since ` #` starts no comment in it.
    let is_unquoted = !raw.trim_start().starts_with(['"', '\'', '|', '>']);
    if key == "description" && is_unquoted {
        return raw.trim().into();
    }
    match serde_saphyr::from_str::<Value>(&format!("value: {raw}\n")) {
        Ok(mut field) => field["value"].take(),
        Err(_) => raw.trim().into(),
    }
}

/// A capability's name made from any text, if it has Latin letters or digits.
fn slug(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return None;
    }
    let mut slug = words.join("-");
    if !slug.starts_with(|c: char| c.is_ascii_lowercase()) {
        slug.insert_str(0, "agent-");
    }
    slug.truncate(64);
    Some(slug)
}

/// The entries of a list of tools, or `None` where it means all of them.
fn tool_names(field: Option<&Value>) -> Option<Vec<String>> {
    let list = match field? {
        Value::Array(items) => {
            let names: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            names.join(",")
        }
        other => other.as_str()?.to_owned(),
    };
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c.is_whitespace() || ",[]\"'".contains(c))
    };
    let mut names = Vec::new();
    for name in list.split(separates) {
        if name == "*" || name.eq_ignore_ascii_case("all") {
            return None;
        }
        if !name.is_empty() {
            names.push(name.to_owned());
        }
    }
    Some(names)
}

/// What a list of Claude Code's tools amounts to.
#[derive(Default)]
struct Grants {
    tools: Tools,
    commands: BTreeSet<String>,
    /// The shell was listed without a rule, so `commands` sets no limit.
    any_command: bool,
    folders: BTreeSet<String>,
}

impl Grants {
    /// Adds an entry such as `Read` or `Bash(git log:*)`. Gives false if it has no equivalent.
    fn add(&mut self, entry: &str) -> bool {
        let (name, rule) = entry.split_once('(').unwrap_or((entry, ""));
        let rule = rule.trim_end_matches(')').trim_end_matches(['*', ':', ' ']);
        let tools = Tool::equivalents(name);
        let Some(first) = tools.first() else {
            return false;
        };
        if rule.is_empty() {
            self.any_command |= first.can(Effect::Run);
        } else if rule.contains('*') {
            return false;
        } else if first.can(Effect::Run) {
            self.commands.insert(rule.to_owned());
        } else if first.writes() && rule.ends_with('/') {
            self.folders.insert(format!("{rule}**"));
        } else {
            return false;
        }
        self.tools.extend(tools);
        true
    }
}

fn contract(fields: &BTreeMap<String, Value>, notes: &mut Vec<String>) -> Value {
    let names = tool_names(fields.get("tools")).unwrap_or_else(|| {
        notes.push(
            "it lists no tools, which in Claude Code means all of them; it is imported read-only"
                .into(),
        );
        ["Read", "Glob", "Grep"].map(Into::into).into()
    });
    let mut grants = Grants::default();
    for name in &names {
        if !grants.add(name) {
            notes.push(format!("`{name}` has no equivalent, and is left out"));
        }
    }
    let mut granted = grants.tools;
    let disallowed = fields
        .get("disallowedTools")
        .filter(|field| !field.is_null());
    if disallowed.is_some() && tool_names(disallowed).is_none() {
        granted.clear();
    }
    for name in tool_names(disallowed).unwrap_or_default() {
        let disallowed = Tool::equivalents(name.split('(').next().unwrap_or_default());
        granted.retain(|tool| !disallowed.contains(tool));
    }
    let (requires, allows): (Vec<&Tool>, Vec<&Tool>) =
        granted.iter().partition(|tool| tool.only_reads());
    let forbids: Vec<_> = Tool::all().filter(|tool| !granted.contains(tool)).collect();
    let mut contract = json!({"requires": requires, "allows": allows, "forbids": forbids});
    if granted.can(Effect::Run) {
        notes.push(
            "its shell is read-only and offline, and sees .git only with --allow-secret .git"
                .into(),
        );
        if !grants.any_command {
            contract["scope"]["commands"] = json!(grants.commands);
        }
    }
    if !grants.folders.is_empty() {
        contract["scope"]["write"] = json!(grants.folders);
    }
    contract
}
