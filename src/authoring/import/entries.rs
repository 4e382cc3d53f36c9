//! The entries of a list of tools, such as `Read` and `Bash(git log:*)`.

use serde_json::Value;

use crate::capability::manifest::command_words;
use crate::types::{Effect, Effects, Tool};
use crate::workspace::Patterns;

/// Why an entry is left out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Omission {
    NoEquivalent,
    WholeServer,
    ExactCommand,
}

impl Omission {
    pub(crate) fn note(self, entries: &[String]) -> String {
        let names = format!("`{}`", entries.join("`, `"));
        let (has, is) = if entries.len() == 1 {
            ("has", "is")
        } else {
            ("have", "are")
        };
        match self {
            Omission::NoEquivalent => format!("{names} {has} no equivalent, and {is} left out"),
            Omission::WholeServer => format!(
                "{names} {is} left out: name each of a server's tools in `allows`, as SERVER.TOOL"
            ),
            Omission::ExactCommand => format!(
                "{names} {is} left out: in `scope.commands` any arguments may follow a command, \
                 so add it there yourself if they may"
            ),
        }
    }
}

/// The entries of a field, or `None` where it means all tools.
pub(crate) fn entries_of(field: &Value, is_copilot: bool) -> Option<Vec<String>> {
    let names: Vec<&str> = match field {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        Value::Object(switches) => {
            let on = switches.iter().filter(|(_, is_on)| **is_on == true);
            on.map(|(name, _)| name.as_str()).collect()
        }
        other => vec![other.as_str()?],
    };
    // In Copilot's lists a space is part of a name, as in `Cloud MCP/search`.
    let spaces_separate = !(is_copilot && field.is_array());
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (",[]\"'“”‘’".contains(c) || (spaces_separate && c.is_whitespace()))
    };
    let mut entries = Vec::new();
    for entry in names.join(",").split(separates).map(str::trim) {
        if entry == "*" || entry.eq_ignore_ascii_case("all") {
            return None;
        }
        if !entry.is_empty() && entry != "-" {
            entries.push(entry.to_owned());
        }
    }
    Some(entries)
}

/// An entry's name, and what stands in its parentheses.
pub(crate) fn name_and_rule(entry: &str) -> (&str, &str) {
    match entry.split_once('(') {
        Some((name, rule)) => (name, rule.strip_suffix(')').unwrap_or(rule).trim()),
        None => (entry, ""),
    }
}

/// The starts of commands, or the patterns, to which a rule limits a tool. Empty if it is no limit.
pub(crate) fn limits_of(rule: &str, tool: &Tool) -> Result<Vec<String>, Omission> {
    if without_wildcard(rule).is_empty() {
        return Ok(Vec::new());
    }
    // A variable that is left, such as a plugin's folder, has no value here.
    if rule.contains('$') || tool.server().is_some() {
        return Err(Omission::NoEquivalent);
    }
    if !tool.can(Effect::Run) {
        return pattern_of(rule);
    }
    if rule.split(',').all(|command| command.ends_with('*')) {
        return rule.split(',').map(command_start).collect();
    }
    Ok(vec![command_start(rule)?])
}

fn without_wildcard(rule: &str) -> &str {
    rule.trim_start().trim_end_matches(['*', ':', ' '])
}

fn command_start(rule: &str) -> Result<String, Omission> {
    let start = without_wildcard(rule);
    // Commands are matched by whole words, so `scripts/*` would match none.
    if start.contains('*') || rule.ends_with("/*") || command_words(start).is_none() {
        return Err(Omission::NoEquivalent);
    }
    if !rule.ends_with('*') {
        return Err(Omission::ExactCommand);
    }
    Ok(start.into())
}

/// Claude Code's patterns are gitignore-style too. In them, `//` starts an absolute path.
fn pattern_of(rule: &str) -> Result<Vec<String>, Omission> {
    let below_root = rule.trim_start_matches("./").trim_start_matches('/');
    if ["*", "**", "**/*"].contains(&below_root) {
        return Ok(Vec::new());
    }
    if rule.starts_with(['~', '!']) || rule.starts_with("//") || Patterns::check(rule).is_err() {
        return Err(Omission::NoEquivalent);
    }
    Ok(vec![rule.into()])
}
