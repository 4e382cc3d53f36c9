//! What a contract knows of a tool: its name and its effects.
//!
//! Each tool's file in `gate/tools/` registers these facts when the program is linked, so the
//! modules below the gate can reason about tools without importing them.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What a tool can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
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
}

impl Effect {
    pub const WRITING: [Effect; 5] = [
        Effect::Edit,
        Effect::Create,
        Effect::Overwrite,
        Effect::Delete,
        Effect::Move,
    ];
}

pub struct ToolInfo {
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
pub struct Tool(&'static ToolInfo);

pub type Tools = BTreeSet<Tool>;

impl Tool {
    pub fn all() -> impl Iterator<Item = Tool> + Clone {
        static ALL: LazyLock<Tools> =
            LazyLock::new(|| inventory::iter::<ToolInfo>().map(Tool).collect());
        ALL.iter().copied()
    }

    pub fn named(name: &str) -> Option<Tool> {
        Tool::all().find(|tool| tool.name() == name)
    }

    /// The tools that do the job of another agent's tool, such as `Bash`. One whose name starts
    /// with that name comes first.
    pub fn equivalents(foreign: &str) -> Vec<Tool> {
        let foreign = foreign.to_ascii_lowercase();
        let mut tools: Vec<_> = Tool::all()
            .filter(|tool| tool.0.aliases.contains(&foreign.as_str()))
            .collect();
        tools.sort_by_key(|tool| !tool.name().starts_with(&foreign));
        tools
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Whether forbidding these tools forbids this one.
    pub fn is_taken_by<'a>(self, forbidden: impl IntoIterator<Item = &'a Tool>) -> bool {
        let takes = |other: &Tool| *other == self || self.0.goes_with.contains(&other.name());
        forbidden.into_iter().any(takes)
    }

    pub fn claude_name(self) -> &'static str {
        self.0.claude_name
    }
}

/// What a tool, or any tool of a set, can do.
pub trait Effects {
    fn can(&self, effect: Effect) -> bool;

    /// Whether it can change files by itself. A shell does so only by other tools' rights.
    fn writes(&self) -> bool {
        Effect::WRITING.into_iter().any(|effect| self.can(effect))
    }

    fn only_reads(&self) -> bool {
        !self.writes() && !self.can(Effect::Run)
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

/// The names with commas between them, or "nothing".
pub fn tool_list<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> String {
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
        Tool::named(&name)
            .ok_or_else(|| serde::de::Error::custom(format!("there is no tool `{name}`")))
    }
}

impl JsonSchema for Tool {
    fn schema_name() -> Cow<'static, str> {
        "Tool".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A tool that a contract can grant or forbid.",
            "type": "string",
            "enum": Vec::from_iter(Tool::all()),
        })
    }
}
