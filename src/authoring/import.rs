//! Claude Code subagent files (Markdown with front matter) as manifests.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::capability::template;
use crate::types::{Effect, Effects, Tool, Tools};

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
    let left = fields.keys().filter(|key| {
        [
            "model",
            "permissionMode",
            "hooks",
            "skills",
            "mcpServers",
            "memory",
        ]
        .contains(&key.as_str())
    });
    notes.extend(left.map(|key| format!("`{key}` is left out: a manifest has no such setting")));
    let mut manifest = json!({
        "name": name,
        "description": description,
        "contract": contract,
        "inputs": {"instruction": {"description": "What to do", "positional": true}},
        "prompt": {"system": template::literal(body.trim()) + "\n", "user": "{{ instruction }}"},
    });
    fields
        .get("maxTurns")
        .and_then(Value::as_u64)
        .into_iter()
        .for_each(|turns| manifest["budget"] = json!({"turns": turns}));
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
        // A description's examples can have lines such as `user: …`, which start no field.
        let is_key = |key: &str| {
            key.starts_with(char::is_alphabetic)
                && key
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                && !["context", "user", "assistant", "example", "examples"]
                    .contains(&key.to_lowercase().as_str())
        };
        match (
            line.split_once(':').filter(|(key, _)| is_key(key)),
            fields.last_mut(),
        ) {
            (Some((key, value)), _) => fields.push((key, value.into())),
            (None, Some((_, value))) => value.extend(["\n", line]),
            (None, None) => {}
        }
    }
    let read = |(key, raw): (&str, String)| {
        let parsed = serde_saphyr::from_str::<Value>(&format!("value: {raw}\n"))
            .ok()
            .map(|mut field| field["value"].take());
        // In a plain description, ` #` starts no comment.
        let is_plain_text =
            key == "description" && !raw.trim_start().starts_with(['"', '\'', '|', '>']);
        (
            key.to_owned(),
            parsed
                .filter(|_| !is_plain_text)
                .unwrap_or(raw.trim().into()),
        )
    };
    fields.into_iter().rev().map(read).collect()
}

fn slug(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let words: Vec<_> = name
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let slug = words.join("-");
    let slug = if slug.starts_with(|c: char| c.is_ascii_lowercase()) {
        slug
    } else {
        format!("agent-{slug}")
    };
    (!words.is_empty()).then(|| slug.chars().take(64).collect())
}

/// `None` where Claude Code would grant everything.
fn tool_names(field: Option<&Value>) -> Option<Vec<String>> {
    let list = match field? {
        Value::Array(items) => items
            .iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join(","),
        other => other.as_str()?.to_owned(),
    };
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c.is_whitespace() || ",[]\"'".contains(c))
    };
    let names: Vec<_> = list
        .split(separates)
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect();
    (!names
        .iter()
        .any(|name| name == "*" || name.eq_ignore_ascii_case("all")))
    .then_some(names)
}

fn contract(fields: &BTreeMap<String, Value>, notes: &mut Vec<String>) -> Value {
    let names = tool_names(fields.get("tools")).unwrap_or_else(|| {
        notes.push(
            "it lists no tools, which in Claude Code means all of them; it is imported read-only"
                .into(),
        );
        ["Read", "Glob", "Grep"].map(Into::into).into()
    });
    let (mut granted, mut commands, mut any_command) = (Tools::new(), BTreeSet::new(), false);
    let mut folders = BTreeSet::new();
    for name in &names {
        let (tool, rule) = name
            .split_once('(')
            .map_or((name.as_str(), None), |(tool, rule)| {
                (tool, Some(rule.trim_end_matches(')')))
            });
        match (
            &Tool::equivalents(tool)[..],
            rule.map(|rule| rule.trim_end_matches(['*', ':', ' '])),
        ) {
            ([shell], Some(command))
                if shell.can(Effect::Run) && !command.is_empty() && !command.contains('*') =>
            {
                granted.insert(*shell);
                commands.insert(command.to_owned());
            }
            (tools @ [first, ..], Some(folder))
                if first.writes() && folder.ends_with('/') && !folder.contains('*') =>
            {
                granted.extend(tools);
                folders.insert(format!("{folder}**"));
            }
            (tools @ [_, ..], None | Some("")) => {
                any_command |= tools[0].can(Effect::Run);
                granted.extend(tools);
            }
            _ => notes.push(format!("`{name}` has no equivalent, and is left out")),
        }
    }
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
    let (requires, allows): (Vec<_>, Vec<_>) = granted.iter().partition(|tool| tool.only_reads());
    let forbids: Vec<_> = Tool::all().filter(|tool| !granted.contains(tool)).collect();
    let mut contract =
        json!({"requires": requires as Vec<&Tool>, "allows": allows, "forbids": forbids});
    if granted.can(Effect::Run) {
        notes.push(
            "its shell is read-only and offline, and sees .git only with --allow-secret .git"
                .into(),
        );
        if !any_command {
            contract["scope"]["commands"] = json!(commands);
        }
    }
    if !folders.is_empty() {
        contract["scope"]["write"] = json!(folders);
    }
    contract
}
