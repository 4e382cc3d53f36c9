//! What a contract knows of a tool: its name and its effects.
//!
//! A tool of a user's MCP server is only a name here, `SERVER.TOOL`, since a manifest is checked
//! without the user's config. Neither it nor a tool that a manifest defines is in [`Tool::all`], so
//! walk a contract's own sets to meet them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::VariantArray;

use crate::base::text::sha256;

/// Model APIs take 64, and agent programs put a prefix of their own before it.
const MAX_DECLARED_BYTES: usize = 50;
const HASH_BYTES: usize = 8;
/// What a server may be called.
const SERVER_NAME_PATTERN: &str = "[A-Za-z][A-Za-z0-9_-]*";

/// What a manifest may call a tool that it defines.
const COMMAND_NAME_PATTERN: &str = "^[a-z][a-z0-9_-]{0,49}$";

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

/// One of yori-code's own tools, in the order in which lists show them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum OwnTool {
    ReadFile,
    ListDir,
    GrepSimple,
    ReadGit,
    EditFile,
    CreateFile,
    WriteFile,
    DeleteFile,
    MoveFile,
    ShellExec,
}

impl OwnTool {
    pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> + Clone {
        Self::VARIANTS.iter().map(|tool| -> &str { tool.into() })
    }

    fn effect(self) -> Effect {
        match self {
            Self::ReadFile | Self::ListDir | Self::GrepSimple | Self::ReadGit => Effect::Read,
            Self::EditFile => Effect::Edit,
            Self::CreateFile => Effect::Create,
            Self::WriteFile => Effect::Overwrite,
            Self::DeleteFile => Effect::Delete,
            Self::MoveFile => Effect::Move,
            Self::ShellExec => Effect::Run,
        }
    }

    /// Forbidding any of these forbids this tool too. So a manifest that forbids `write_file`, and
    /// does not name `delete_file`, cannot delete.
    fn goes_with(self) -> &'static [OwnTool] {
        match self {
            Self::ReadGit => &[Self::ReadFile],
            Self::DeleteFile => &[Self::WriteFile],
            Self::MoveFile => &[Self::WriteFile, Self::CreateFile],
            _ => &[],
        }
    }

    /// Claude Code's nearest tool.
    pub(crate) fn claude_name(self) -> &'static str {
        match self {
            Self::ReadFile | Self::ReadGit => "Read",
            Self::ListDir => "Glob",
            Self::GrepSimple => "Grep",
            Self::EditFile => "Edit",
            Self::CreateFile | Self::WriteFile | Self::DeleteFile | Self::MoveFile => "Write",
            Self::ShellExec => "Bash",
        }
    }

    /// What other agents call a tool that does this job, in lower case.
    fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::ReadFile => &["read"],
            Self::ListDir => &["glob", "ls", "list_directory"],
            Self::GrepSimple => &["grep", "grep_search"],
            Self::EditFile => &["edit", "multiedit", "replace", "apply_patch"],
            Self::CreateFile | Self::WriteFile => &["write"],
            Self::ShellExec => &["bash", "shell", "run_shell_command"],
            Self::ReadGit | Self::DeleteFile | Self::MoveFile => &[],
        }
    }
}

/// A tool that a contract can grant or forbid.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tool {
    Own(OwnTool),
    /// A tool that a manifest defines under `[tools]`.
    Command(String),
    /// A tool of one of the user's servers. It holds the whole of `SERVER.TOOL`.
    Server(String),
}

pub(crate) type Tools = BTreeSet<Tool>;

impl Tool {
    /// All of our own tools.
    pub(crate) fn all() -> impl Iterator<Item = Tool> + Clone {
        OwnTool::VARIANTS.iter().copied().map(Tool::Own)
    }

    /// Our own tool of that name.
    pub(crate) fn named(name: &str) -> Option<Tool> {
        Tool::all().find(|tool| tool.name() == name)
    }

    /// One of our own tools, `SERVER.TOOL`, or `SERVER.*`, which only takes tools away.
    pub(crate) fn parse(name: &str) -> Option<Tool> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&server_tool_pattern()).expect("the pattern is valid"));
        if !name.contains('.') {
            return Tool::named(name);
        }
        FORM.is_match(name).then(|| Tool::Server(name.into()))
    }

    /// [`Tool::parse`], which also takes any name that a manifest could give a tool of its own.
    pub(crate) fn parse_or_command(name: &str) -> Option<Tool> {
        static FORM: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(COMMAND_NAME_PATTERN).expect("the pattern is valid"));
        // The gate has `submit` for answers, and `__` marks a server's tool for the model.
        let is_free = || FORM.is_match(name) && name != "submit" && !name.contains("__");
        Tool::parse(name).or_else(|| is_free().then(|| Tool::Command(name.into())))
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self, Tool::Command(_))
    }

    /// Which of our own tools it is, if it is one.
    pub(crate) fn own(&self) -> Option<OwnTool> {
        match self {
            Tool::Own(own) => Some(*own),
            Tool::Command(_) | Tool::Server(_) => None,
        }
    }

    /// The name of the user's server that has this tool, if one does.
    pub(crate) fn server(&self) -> Option<&str> {
        self.name().split_once('.').map(|(server, _)| server)
    }

    /// The name without its server's.
    pub(crate) fn short_name(&self) -> &str {
        self.name()
            .split_once('.')
            .map_or(self.name(), |(_, tool)| tool)
    }

    /// The name that a model is given, in the few signs that every API takes. Where that could
    /// be another tool's too, it ends in a hash.
    pub(crate) fn declared_name(&self) -> String {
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
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name() == name || self.declared_name() == name
    }

    /// Whether it is `SERVER.*`.
    pub(crate) fn is_whole_server(&self) -> bool {
        self.short_name() == "*"
    }

    /// The tools that do the job of another agent's tool, such as `Bash`. One whose name starts
    /// with that name comes first.
    pub(crate) fn equivalents(foreign: &str) -> Vec<Tool> {
        let foreign = foreign.to_ascii_lowercase();
        let is_alias = |own: OwnTool| own.aliases().contains(&foreign.as_str());
        let mut tools: Vec<_> = Tool::all()
            .filter(|tool| tool.own().is_some_and(is_alias))
            .collect();
        tools.sort_by_key(|tool| !tool.name().starts_with(&foreign));
        tools
    }

    /// The name as a contract writes it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Tool::Own(own) => own.into(),
            Tool::Command(name) | Tool::Server(name) => name,
        }
    }

    /// Whether forbidding these tools forbids this one.
    pub(crate) fn is_taken_by<'a>(&self, forbidden: impl IntoIterator<Item = &'a Tool>) -> bool {
        let takes = |other: &Tool| match (self, other) {
            _ if self == other => true,
            (Tool::Own(own), Tool::Own(other)) => own.goes_with().contains(other),
            (Tool::Command(_), Tool::Own(OwnTool::ShellExec)) => true,
            _ => other.is_whole_server() && other.server() == self.server(),
        };
        forbidden.into_iter().any(takes)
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
        match self {
            Tool::Own(own) => own.effect() == effect,
            Tool::Command(_) => effect == Effect::Run,
            Tool::Server(_) => effect == Effect::CallServer,
        }
    }
}

impl Effects for Tools {
    fn can(&self, effect: Effect) -> bool {
        self.iter().any(|tool| tool.can(effect))
    }
}

/// What to tell someone who named a tool that cannot exist.
pub(crate) fn suggest_tool(given: &str) -> String {
    suggest_tool_among(given, &Tools::new())
}

/// The same, where a manifest has defined these tools.
pub(crate) fn suggest_tool_among(given: &str, defined: &Tools) -> String {
    if let Some(rest) = given.strip_prefix("mcp__") {
        let name = rest.replacen("__", ".", 1);
        return format!("a server's tool is written SERVER.TOOL, such as `{name}`");
    }
    if given.contains('.') {
        return "a server's tool is written SERVER.TOOL, and all of its tools SERVER.*".into();
    }
    super::suggest(
        given,
        OwnTool::names().chain(defined.iter().map(Tool::name)),
    )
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

impl fmt::Display for Tool {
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
        Tool::parse_or_command(&name)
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

/// The schema of a tool's name where that may also be one that a manifest defines.
pub(crate) struct AnyToolName;

impl JsonSchema for AnyToolName {
    fn schema_name() -> Cow<'static, str> {
        "AnyToolName".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "One of yori-code's own tools, a tool that is defined under `tools`, or SERVER.TOOL for a tool of a server in the user's config. SERVER.* forbids all of a server's tools.",
            "type": "string",
            "anyOf": [
                {"enum": Vec::from_iter(Tool::all())},
                {"pattern": server_tool_pattern()},
                {"pattern": COMMAND_NAME_PATTERN, "not": {"pattern": "^submit$|__"}},
            ],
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
