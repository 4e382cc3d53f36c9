//! What makes a tool narrow: a fixed command behind it, and limits on its calls. No I/O.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::{Contract, Tool};

/// A tool that a manifest defines under `[tools]`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct CommandTool {
    pub description: String,
    /// The program and its arguments. Each word is a template that sees the tool's arguments.
    pub run: Vec<String>,
    /// It always lists its arguments, and a call must give each that has no `const` or `default`.
    #[serde(flatten)]
    pub limit: ToolLimit,
}

/// What one manifest allows in the calls of one tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ToolLimit {
    /// The name of the capability that sets it. All stages under it share its count of calls.
    #[serde(skip)]
    pub set_by: String,
    /// Whose inputs its templates read: 0 for the stage's own, 1 for its workflow's, and so on.
    #[serde(skip)]
    pub workflows_up: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    /// A JSON Schema for each argument that may be given. `None` allows any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<IndexMap<String, Value>>,
}

impl ToolLimit {
    pub(crate) fn listed(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.arguments.iter().flatten()
    }

    pub(crate) fn schema_of(&self, argument: &str) -> Option<&Value> {
        self.arguments.as_ref()?.get(argument)
    }

    /// Whether it lets a call have this argument at all.
    pub(crate) fn lists(&self, argument: &str) -> bool {
        self.arguments.is_none() || self.schema_of(argument).is_some()
    }
}

impl std::fmt::Display for ToolLimit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = Vec::from_iter(self.calls.map(|calls| format!("calls {calls}")));
        for (name, schema) in self.listed() {
            parts.push(match schema.get("const") {
                Some(value) => format!("{name} = {value}"),
                None => format!("{name}: {schema}"),
            });
        }
        if self.arguments.as_ref().is_some_and(IndexMap::is_empty) {
            parts.push("no arguments".into());
        }
        f.write_str(&parts.join(", "))
    }
}

impl Contract {
    /// All that a call of this tool must meet. The tool's own definition comes first, and then
    /// the limits from the outermost to the innermost.
    pub(crate) fn limits_of(&self, tool: &Tool) -> Vec<&ToolLimit> {
        let defined = self.tools.get(tool).map(|defined| &defined.limit);
        let added = self.limits.get(tool).into_iter().flatten();
        defined.into_iter().chain(added).collect()
    }
}
