//! What a contract knows of a tool: its name and its effects.
//!
//! Each tool's file in `gate/tools/` registers these facts when the program is linked, so the
//! modules below the gate can reason about tools without importing them.
//!
//! A tool of a user's MCP server is only a name here, `SERVER.TOOL`, since a manifest is checked
//! without the user's config. It is in no [`Tool::all`], so walk a contract's own sets to meet it.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{LazyLock, Mutex};

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::text::sha256;

/// Model APIs take 64, and agent programs put a prefix of their own before it.
const MAX_DECLARED_BYTES: usize = 50;
const HASH_BYTES: usize = 8;
/// What a server may be called.
const SERVER_NAME_PATTERN: &str = "[A-Za-z][A-Za-z0-9_-]*";

/// What a tool can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Shows the model something of the workspace.
    Read,
    /// Changes part of a file that exists.
    Edit,
    /// Makes a new file.
    Create,
    /// Replaces all of a file's content.
    Overwrite,
    /// Removes a file.
    Delete,
    /// Gives a file another path.
    Move,
    /// Runs a program.
    Run,
    /// Asks one of the user's servers, which may do anything.
    CallServer,
}

impl Effect {
    pub(crate) const WRITING: [Effect; 5] = [
        Effect::Edit,
        Effect::Create,
        Effect::Overwrite,
        Effect::Delete,
        Effect::Move,
    ];
}

pub(crate) struct ToolInfo {
    pub name: &'static str,
    /// Its place in every list of tools.
    pub rank: u8,
    pub effects: &'static [Effect],
    /// The tools with which it is taken away, so that a list that does not know it still binds it.
    pub goes_with: &'static [&'static str],
    /// Claude Code's nearest tool.
    pub claude_name: &'static str,
    /// What other agents call a tool that does this job, in lower case.
    pub aliases: &'static [&'static str],
}

inventory::collect!(ToolInfo);

/// A tool that a contract can grant or forbid.
#[derive(Clone, Copy)]
pub(crate) struct Tool(&'static ToolInfo);

pub(crate) type Tools = BTreeSet<Tool>;

impl Tool {
    pub(crate) fn all() -> impl Iterator<Item = Tool> + Clone {
        static ALL: LazyLock<Tools> =
            LazyLock::new(|| inventory::iter::<ToolInfo>().map(Tool).collect());
        ALL.iter().copied()
    }

    pub(crate) fn named(name: &str) -> Option<Tool> {
        Tool::all().find(|tool| tool.name() == name)
    }

    /// One of our own tools, `SERVER.TOOL`, or `SERVER.*`, which only takes tools away.
    pub(crate) fn parse(name: &str) -> Option<Tool> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&server_tool_pattern()).expect("the pattern is valid"));
        // Each name is kept once, for as long as the program runs, so that a tool stays `Copy`.
        static KNOWN: Mutex<Vec<Tool>> = Mutex::new(Vec::new());

        if !name.contains('.') || !FORM.is_match(name) {
            return Tool::named(name);
        }
        let mut known = KNOWN.lock().expect("nothing panics while it is held");
        if let Some(tool) = known.iter().find(|tool| tool.name() == name) {
            return Some(*tool);
        }
        let tool = Tool(Box::leak(Box::new(ToolInfo {
            name: String::from(name).leak(),
            rank: u8::MAX,
            effects: &[Effect::CallServer],
            goes_with: &[],
            claude_name: "",
            aliases: &[],
        })));
        known.push(tool);
        Some(tool)
    }

    /// The name of the user's server that has this tool. `None` for one of our own.
    pub(crate) fn server(self) -> Option<&'static str> {
        Some(self.name().split_once('.')?.0)
    }

    /// The name without its server's.
    pub(crate) fn short_name(self) -> &'static str {
        self.name()
            .split_once('.')
            .map_or(self.name(), |(_, tool)| tool)
    }

    /// The name that a model is given, in the few signs that every API takes. Where that could
    /// be another tool's too, it ends in a hash.
    pub(crate) fn declared_name(self) -> String {
        let Some(server) = self.server() else {
            return self.name().into();
        };
        let joined = format!("{server}__{}", self.short_name());
        let mut plain = joined.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let is_unambiguous = plain == joined && joined.find("__") == Some(server.len());
        if is_unambiguous && plain.len() <= MAX_DECLARED_BYTES {
            return plain;
        }
        plain.truncate(MAX_DECLARED_BYTES - HASH_BYTES - 1);
        format!("{plain}_{}", &sha256(self.name())[..HASH_BYTES])
    }

    /// Whether a model means this tool by that name. Prompts and scripts use the contract's.
    pub(crate) fn answers_to(self, name: &str) -> bool {
        self.name() == name || self.declared_name() == name
    }

    /// Whether it is `SERVER.*`.
    pub(crate) fn is_whole_server(self) -> bool {
        self.short_name() == "*"
    }

    /// The tools that do the job of another agent's tool, such as `Bash`. One whose name starts
    /// with that name comes first.
    pub(crate) fn equivalents(foreign: &str) -> Vec<Tool> {
        let foreign = foreign.to_ascii_lowercase();
        let mut tools: Vec<_> = Tool::all()
            .filter(|tool| tool.0.aliases.contains(&foreign.as_str()))
            .collect();
        tools.sort_by_key(|tool| !tool.name().starts_with(&foreign));
        tools
    }

    pub(crate) fn name(self) -> &'static str {
        self.0.name
    }

    /// Whether forbidding these tools forbids this one.
    pub(crate) fn is_taken_by<'a>(self, forbidden: impl IntoIterator<Item = &'a Tool>) -> bool {
        let takes = |other: &Tool| {
            *other == self
                || self.0.goes_with.contains(&other.name())
                || (other.is_whole_server() && other.server() == self.server())
        };
        forbidden.into_iter().any(takes)
    }

    pub(crate) fn claude_name(self) -> &'static str {
        self.0.claude_name
    }
}

fn server_tool_pattern() -> String {
    format!(r"^{SERVER_NAME_PATTERN}\.(\*|[^*\x00-\x1f\x7f]+)$")
}

/// What a tool, or any tool of a set, can do.
pub(crate) trait Effects {
    fn can(&self, effect: Effect) -> bool;

    /// Whether it can change files by itself. A shell does so only by other tools' rights.
    fn writes(&self) -> bool {
        Effect::WRITING.into_iter().any(|effect| self.can(effect))
    }

    /// Whether it does nothing but read the workspace.
    fn only_reads(&self) -> bool {
        !self.writes() && !self.can(Effect::Run) && !self.can(Effect::CallServer)
    }
}

impl Effects for Tool {
    fn can(&self, effect: Effect) -> bool {
        self.0.effects.contains(&effect)
    }
}

impl Effects for Tools {
    fn can(&self, effect: Effect) -> bool {
        self.iter().any(|tool| tool.can(effect))
    }
}

/// What to tell someone who named a tool that cannot exist.
pub(crate) fn suggest_tool(given: &str) -> String {
    if let Some(rest) = given.strip_prefix("mcp__") {
        let name = rest.replacen("__", ".", 1);
        return format!("a server's tool is written SERVER.TOOL, such as `{name}`");
    }
    if given.contains('.') {
        return "a server's tool is written SERVER.TOOL, and all of its tools SERVER.*".into();
    }
    super::suggest(given, Tool::all().map(Tool::name))
}

/// The names with commas between them, or "nothing".
pub(crate) fn tool_list<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> String {
    let names: Vec<_> = tools.into_iter().map(|tool| tool.name()).collect();
    if names.is_empty() {
        "nothing".into()
    } else {
        names.join(", ")
    }
}

impl Ord for Tool {
    fn cmp(&self, other: &Tool) -> Ordering {
        (self.0.rank, self.name()).cmp(&(other.0.rank, other.name()))
    }
}

impl PartialOrd for Tool {
    fn partial_cmp(&self, other: &Tool) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Tool {
    fn eq(&self, other: &Tool) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Tool {}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Tool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Tool, D::Error> {
        let name = String::deserialize(deserializer)?;
        Tool::parse(&name)
            .ok_or_else(|| serde::de::Error::custom(format!("there is no tool `{name}`")))
    }
}

impl JsonSchema for Tool {
    fn schema_name() -> Cow<'static, str> {
        "Tool".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A tool that a contract can grant or forbid: one of yori-code's own, or SERVER.TOOL for a tool of a server in the user's config. SERVER.* forbids all of a server's tools.",
            "type": "string",
            "anyOf": [{"enum": Vec::from_iter(Tool::all())}, {"pattern": server_tool_pattern()}],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_tools_are_declared_under_one_name() {
        let long = "x".repeat(60);
        let names =
            format!("a.b_c a.b.c a.b/c a.b__c a__b.c a_.b a._b a.é a.è a.{long}1 a.{long}2");
        let mut declared = BTreeSet::new();
        for name in names.split(' ') {
            let plain = Tool::parse(name).unwrap().declared_name();
            assert!(plain.is_ascii() && plain.len() <= MAX_DECLARED_BYTES);
            assert!(declared.insert(plain), "{name}");
        }
        assert!(declared.contains("a__b_c"));
    }
}
