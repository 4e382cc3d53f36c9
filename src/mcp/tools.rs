//! A capability as an MCP client is told of it.

use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::capability::manifest::{Capability, InputKind, Output};
use crate::gate::moved_to;
use crate::types::{Effect, Effects, Failure};

/// What a caller may choose besides the capability's own inputs.
#[derive(Deserialize)]
pub(crate) struct EngineArguments {
    pub staged: Option<bool>,
    pub diff: Option<String>,
    pub steps: Option<Vec<String>>,
    pub hold: Option<bool>,
}

impl EngineArguments {
    /// Takes those that apply to this capability out of a call's arguments.
    pub(crate) fn take(
        capability: &Capability,
        arguments: &mut Map<String, Value>,
    ) -> Result<EngineArguments, Failure> {
        let schemas = engine_arguments(capability);
        let taken: Map<_, _> = schemas
            .keys()
            .filter_map(|name| arguments.shift_remove_entry(name))
            .collect();
        EngineArguments::deserialize(taken).map_err(|error| {
            Failure::refused(format!(
                "`staged`, `diff`, `steps` or `hold` has the wrong type: {error}"
            ))
        })
    }
}

/// The schema of each of the [`EngineArguments`] that applies to this capability.
fn engine_arguments(capability: &Capability) -> Map<String, Value> {
    let mut arguments = Map::new();
    if capability.input_of_kind(InputKind::Files).is_some() {
        let staged = json!({"type": "boolean", "description": "Take the staged changes"});
        let diff = json!({
            "type": "string",
            "description": "Take the changes since the merge base with this revision, \
                            or with A..B those between two commits",
        });
        arguments.insert("staged".into(), staged);
        arguments.insert("diff".into(), diff);
    }
    if capability.steps.len() > 1 {
        let names: Vec<_> = capability.steps.iter().map(|step| &step.name).collect();
        let steps = json!({
            "type": "array",
            "items": {"type": "string", "enum": names},
            "description": "Default: all",
        });
        arguments.insert("steps".into(), steps);
    }
    if capability.contract.grantable().writes() {
        let hold = json!({
            "type": "boolean",
            "description": "Leave the changes unapplied, for `show` and then `apply` or `discard`",
        });
        arguments.insert("hold".into(), hold);
    }
    arguments
}

pub(crate) fn object(schema: Value) -> Map<String, Value> {
    schema.as_object().cloned().unwrap_or_default()
}

pub(crate) fn tool(capability: &Capability) -> Tool {
    let contract = &capability.contract;
    let mut input = capability.input_schema();
    for (name, schema) in engine_arguments(capability) {
        input["properties"][name] = schema;
    }
    let answer = match &capability.output {
        // A workflow that stops early has the output of whichever stage ran last.
        _ if capability.workflow.is_some() => json!({}),
        Output::Text => json!({"type": "string"}),
        Output::Findings => {
            json!({"type": "object", "properties": {"findings": {"type": "array"}}})
        }
        Output::Json { schema } => moved_to(schema, "/properties/output/anyOf/0"),
    };
    // A client may give the whole list of tools to its model, so the rest is only pointed at.
    let output = json!({
        "type": "object",
        "description": "The run's envelope. `yori-code schema envelope` and `findings` give all fields",
        "properties": {
            "status": {"type": "string"},
            "output": {"anyOf": [answer, {"type": "null"}]},
        },
        "required": ["status"],
    });
    let online = contract.scope.network.is_granted() && contract.grantable().can(Effect::Run);
    let calls_servers = contract.grantable().can(Effect::CallServer);
    let changes_a_server = calls_servers && !contract.reversible;
    let read_only = !online && !changes_a_server && !contract.grantable().writes();
    let hints = ToolAnnotations::new()
        .read_only(read_only)
        .destructive(!read_only && !contract.reversible)
        .open_world(online || calls_servers);
    let description = format!(
        "{}\nContract, enforced: {}.",
        capability.description,
        contract.summary()
    );
    Tool::new(capability.name.clone(), description, object(input))
        .with_raw_output_schema(object(output).into())
        .with_annotations(hints)
}
