//! A file's list of tools as a contract. What a contract could only say more widely is left out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::copilot;
use super::front_matter::FrontMatter;
use crate::capability::manifest::command_words;
use crate::types::{Effect, Effects, Tool, Tools, tool_list};
use crate::workspace::Patterns;

const NO_EQUIVALENT: &str = "has no equivalent, and is left out";

#[derive(Default)]
pub(crate) struct Grants {
    /// The tools that were listed without a rule.
    unlimited: Tools,
    /// The others, with the commands or the folders that they were listed for.
    limited: BTreeMap<Tool, BTreeSet<String>>,
}

impl Grants {
    /// `in_place` fills in the variables that an entry may hold.
    pub(crate) fn listed_in(
        fields: &FrontMatter,
        is_copilot: bool,
        in_place: impl Fn(&str) -> String,
        notes: &mut Vec<String>,
    ) -> Grants {
        let listed = fields.get(&["tools", "allowed-tools", "allowed_tools", "allowedTools"]);
        let entries = listed.and_then(entries_of).unwrap_or_else(|| {
            notes.push("it sets no limit on its tools; it is imported read-only".into());
            ["Read", "Glob", "Grep"].map(Into::into).into()
        });
        let mut grants = Grants::default();
        for entry in &entries {
            if let Err(why) = grants.add(&in_place(entry), is_copilot) {
                notes.push(format!("`{entry}` {why}"));
            }
        }
        if let Some(disallowed) = fields.get(&["disallowedTools", "disallowed-tools"]) {
            let Some(entries) = entries_of(disallowed) else {
                return Grants::default();
            };
            for entry in entries {
                let taken = equivalents(name_and_rule(&entry).0, is_copilot);
                grants.retain(|tool| !tool.is_taken_by(&taken));
            }
        }
        grants.settle_folders(notes);
        let forbidden = grants.forbidden();
        grants.retain(|tool| !tool.is_taken_by(&forbidden));
        grants.explain(notes);
        grants
    }

    pub(crate) fn reads_files(&self) -> bool {
        self.tools().iter().any(|tool| tool.name() == "read_file")
    }

    pub(crate) fn contract(&self) -> Value {
        let (requires, allows): (Tools, Tools) =
            self.tools().iter().partition(|tool| tool.only_reads());
        let forbids = self.forbidden();
        let mut contract = json!({"requires": requires, "allows": allows, "forbids": forbids});
        for (tool, limits) in &self.limited {
            if tool.can(Effect::Run) {
                contract["scope"]["commands"] = json!(limits);
            } else {
                contract["scope"]["write"] = json!(limits);
            }
        }
        contract
    }

    fn tools(&self) -> Tools {
        let tools = self.unlimited.iter().chain(self.limited.keys());
        tools.copied().collect()
    }

    fn forbidden(&self) -> Tools {
        &Tools::from_iter(Tool::all()) - &self.tools()
    }

    fn retain(&mut self, keeps: impl Fn(Tool) -> bool) {
        self.unlimited.retain(|tool| keeps(*tool));
        self.limited.retain(|tool, _| keeps(*tool));
    }

    /// Adds an entry such as `Read` or `Bash(git log:*)`, or says why it cannot.
    fn add(&mut self, entry: &str, is_copilot: bool) -> Result<(), &'static str> {
        let (name, rule) = name_and_rule(entry);
        let tools = equivalents(name, is_copilot);
        let first = *tools.first().ok_or(NO_EQUIVALENT)?;
        if first.is_whole_server() {
            return Err("is left out: name each of the server's tools in `allows`, as SERVER.TOOL");
        }
        let start = rule.trim_end_matches(['*', ':', ' ']);
        if start.is_empty() {
            self.unlimited.extend(tools);
            return Ok(());
        }
        let limit = if first.can(Effect::Run) {
            command_start(start, rule)?
        } else if first.writes() {
            folder_pattern(start, rule).ok_or(NO_EQUIVALENT)?
        } else {
            return Err(NO_EQUIVALENT);
        };
        for tool in tools {
            self.limited.entry(tool).or_default().insert(limit.clone());
        }
        Ok(())
    }

    /// A contract has one list of folders for all writing tools. It becomes the first tool's, and
    /// a tool that was not listed for all of them is left out.
    fn settle_folders(&mut self, notes: &mut Vec<String>) {
        self.limited
            .retain(|tool, _| !self.unlimited.contains(tool));
        let first = self.limited.iter().find(|(tool, _)| tool.writes());
        let Some(shared) = first.map(|(_, folders)| folders.clone()) else {
            return;
        };
        for (tool, folders) in std::mem::take(&mut self.limited) {
            if !tool.writes() {
                self.limited.insert(tool, folders);
            } else if folders.is_superset(&shared) {
                self.limited.insert(tool, shared.clone());
            } else {
                notes.push(format!(
                    "{tool} is left out: all writing tools share `scope.write`, and it was listed \
                     for other folders"
                ));
            }
        }
    }

    fn explain(&self, notes: &mut Vec<String>) {
        let mut tools = self.tools();
        if tools.is_empty() {
            notes.push("it has no tools, so it can only answer from its prompt".into());
        }
        if tools.can(Effect::Run) {
            let note = "its shell is offline, changes files only as its other tools may, \
                        and sees .git only with --allow-secret .git";
            notes.push(note.into());
        }
        tools.retain(|tool| tool.server().is_some());
        if !tools.is_empty() {
            notes.push(format!(
                "for {}, define the server under [servers] in your config; a tool that is not in \
                 its `read_only` also needs `reversible = false` and --yes",
                tool_list(&tools)
            ));
        }
    }
}

fn name_and_rule(entry: &str) -> (&str, &str) {
    match entry.split_once('(') {
        Some((name, rule)) => (name, rule.strip_suffix(')').unwrap_or(rule)),
        None => (entry, ""),
    }
}

/// Our tools for one of theirs. Either product takes many of the other's names.
fn equivalents(name: &str, is_copilot: bool) -> Vec<Tool> {
    if let Some(rest) = name.strip_prefix("mcp__") {
        let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
        return Vec::from_iter(Tool::parse(&format!("{server}.{tool}")));
    }
    let of_claude = Tool::equivalents(name);
    let of_copilot = copilot::equivalents(name);
    if of_claude.is_empty() || (is_copilot && !of_copilot.is_empty()) {
        of_copilot
    } else {
        of_claude
    }
}

/// `start` is the rule without its final wildcard.
fn command_start(start: &str, rule: &str) -> Result<String, &'static str> {
    if start.contains('*') || command_words(start).is_none() {
        return Err(NO_EQUIVALENT);
    }
    if !rule.ends_with('*') {
        return Err(
            "is left out: in `scope.commands` any arguments could follow it, \
                    so add it there yourself if they may",
        );
    }
    Ok(start.into())
}

/// The pattern for a rule that is a whole folder of the workspace, such as `docs/**`.
fn folder_pattern(start: &str, rule: &str) -> Option<String> {
    let is_outside = start.starts_with('~') || start.starts_with("//");
    let is_whole_folder = rule.ends_with("/**") || rule.ends_with('/');
    let pattern = format!("{start}**");
    if is_outside || !is_whole_folder || start.contains('*') {
        return None;
    }
    Patterns::check(&pattern).ok()?;
    Some(pattern)
}

/// The entries of a list of tools, or `None` where it means all of them.
fn entries_of(field: &Value) -> Option<Vec<String>> {
    let list = match field {
        Value::Array(items) => {
            let names: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            names.join(",")
        }
        Value::Object(switches) => {
            let on = switches.iter().filter(|(_, is_on)| **is_on == true);
            on.map(|(name, _)| name.as_str())
                .collect::<Vec<_>>()
                .join(",")
        }
        other => other.as_str()?.to_owned(),
    };
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && (c.is_whitespace() || ",[]\"'".contains(c))
    };
    let mut entries = Vec::new();
    for entry in list.split(separates) {
        if entry == "*" || entry.eq_ignore_ascii_case("all") {
            return None;
        }
        if !entry.is_empty() && entry != "-" {
            entries.push(entry.to_owned());
        }
    }
    Some(entries)
}
