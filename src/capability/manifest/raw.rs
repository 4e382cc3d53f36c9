//! A manifest as written. These doc comments become the JSON Schema's descriptions.
//!
//! The schema decides what is required. The types accept gaps (list items are `Option`s), so
//! that a manifest with schema faults still reaches the other checks.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::types::{AnyToolName, Tool};

const NAME: &str = "^[a-z][a-z0-9_-]{0,63}$";

/// A yori-code capability: what an AI may do, and what it is asked.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "yori-code capability", transform = require_fields)]
pub(crate) struct Manifest {
    /// Lower-case letters, digits, `-` and `_`, starting with a letter; at most 64.
    #[schemars(regex(pattern = NAME))]
    pub name: Option<String>,
    /// One line that says what it does. People and other AIs choose by it.
    #[schemars(length(min = 1))]
    pub description: Option<String>,
    /// The capability to build on. What it forbids stays forbidden.
    pub extends: Option<String>,
    /// The oldest yori-code that can run it, such as "0.2.0".
    #[schemars(regex(pattern = r"^[0-9]{1,9}(\.[0-9]{1,9}){0,2}$"))]
    #[expect(
        dead_code,
        reason = "it is checked before the schema, which a newer manifest may not meet"
    )]
    pub min_version: Option<String>,
    /// A Markdown file in `personas/`, without `.md`. Its text opens the system prompt.
    pub persona: Option<String>,
    /// How steps run: a pass each at once, a pass each in order, or all in one pass. Default: parallel.
    pub mode: Option<Mode>,
    #[serde(default)]
    pub contract: Contract,
    /// Commands that the model may call as tools, with no shell. The contract must grant each.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 100))]
    pub tools: IndexMap<String, Option<CommandTool>>,
    #[serde(default)]
    pub budget: Budget,
    /// Each becomes a flag or an argument, and a variable in the prompts.
    #[serde(default)]
    pub inputs: IndexMap<String, Input>,
    #[serde(default)]
    pub prompt: Prompt,
    /// Several passes over the same input, each with its own instruction.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub steps: Vec<Option<Step>>,
    pub output: Option<Output>,
    /// In place of a prompt: capabilities and commands that run in order, under this contract.
    #[serde(default)]
    #[schemars(length(min = 1, max = 100))]
    pub stages: Vec<Option<Stage>>,
    /// How many times the stages may run. Default: 1.
    #[schemars(range(min = 1, max = 100))]
    pub rounds: Option<u32>,
    /// After the last round, run the stages up to the last `stop_when` once more. Default: false.
    pub recheck: Option<bool>,
}

fn require_fields(schema: &mut schemars::Schema) {
    schema.insert("required".into(), json!(["name", "description"]));
    // With nowhere for a tool to be defined, an editor can tell a mistyped name.
    let known = json!({"items": Tool::json_schema(&mut Default::default())});
    let may_define = ["tools", "extends", "stages"].map(|field| json!({"required": [field]}));
    let lists = json!({"properties": {"requires": known, "allows": known, "forbids": known}});
    schema.insert(
        "allOf".into(),
        json!([{"if": {"anyOf": may_define}, "else": {"properties": {"contract": lists}}}]),
    );
    schema.insert("if".into(), json!({"required": ["extends"]}));
    schema.insert(
        "else".into(),
        json!({
            "required": ["contract"],
            "if": {"required": ["stages"]},
            "else": {
                "required": ["prompt"],
                "properties": {"prompt": {"required": ["user"]}},
            },
        }),
    );
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Parallel,
    Chain,
    Together,
}

/// What the model may do. Every backend enforces it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Contract {
    /// Must be available, or the run is refused.
    #[serde(default)]
    #[schemars(with = "Vec<AnyToolName>")]
    pub requires: Vec<Option<Tool>>,
    /// Granted unless the backend or `--forbid` takes it away.
    #[serde(default)]
    #[schemars(with = "Vec<AnyToolName>")]
    pub allows: Vec<Option<Tool>>,
    /// Nothing can grant these.
    #[serde(default)]
    #[schemars(with = "Vec<AnyToolName>")]
    pub forbids: Vec<Option<Tool>>,
    /// `undo` can take back every effect. Default: true.
    pub reversible: Option<bool>,
    /// No persona, no run. Default: false.
    pub persona_required: Option<bool>,
    #[serde(default)]
    pub scope: Scope,
    /// Limits on the calls of granted tools, by the tool's name.
    #[serde(default)]
    pub limits: IndexMap<String, Option<Limit>>,
}

/// What the calls of one tool may be. A child or a stage can only tighten it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limit {
    /// How many calls the whole run may make. Default: any number.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub calls: Option<u64>,
    /// A JSON Schema for each argument that a call may have; any other is refused. A `const` is filled in and not shown to the model, and may be a template that reads the inputs. Default: any arguments.
    pub arguments: Option<IndexMap<String, Option<Map<String, Value>>>>,
}

/// A command that the model may call as a tool. It runs in the sandbox.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["description", "run"]))]
pub(crate) struct CommandTool {
    /// What the model is told that it does.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub description: String,
    /// The program and its arguments. Each word is a template that sees the tool's arguments and the inputs, and stays one word.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub run: Vec<Option<String>>,
    /// A JSON Schema for each argument. A call must give each that has no `default` or `const`.
    #[serde(default)]
    pub arguments: IndexMap<String, Option<Map<String, Value>>>,
}

/// Where the tools reach. Patterns are gitignore-style, relative to the workspace. One in `read`, `write` or `deny` may be an input, such as `{{ file }}`, whose value is then a literal path.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scope {
    /// What may be read. Default: everything.
    #[schemars(length(max = 1000))]
    pub read: Option<Vec<Option<String>>>,
    /// What may be written. Default: everything readable.
    #[schemars(length(max = 1000))]
    pub write: Option<Vec<Option<String>>>,
    /// What may be neither read nor written.
    #[schemars(length(max = 1000))]
    pub deny: Option<Vec<Option<String>>>,
    /// `shell_exec` runs only commands that start with these words, and without a shell.
    #[schemars(length(max = 1000))]
    pub commands: Option<Vec<Option<String>>>,
    /// What `shell_exec` may reach: true for the whole network, "on_request" for what the user names with `--allow-host`, or a list of hosts such as `packages.example.org`, `*.example.com` and `localhost:5432`. Needs `reversible = false`. Default: false.
    #[serde(default)]
    #[schemars(schema_with = "crate::types::contract_network_schema")]
    pub network: Option<Value>,
    /// Folders that `shell_exec` may always write. They start empty and are thrown away.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub scratch: Vec<Option<String>>,
}

/// Limits for each step and part. The `--max-*` flags and `--timeout` replace them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Budget {
    /// Requests to the model. Default: 30.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub turns: Option<u64>,
    /// Input and output tokens, summed over the turns. Default: 400000.
    #[schemars(range(min = 1, max = 4_000_000_000_u64))]
    pub tokens: Option<u64>,
    /// Default: 600.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    /// Default: string.
    #[serde(rename = "type", default)]
    pub kind: InputKind,
    /// Shown in `--help`.
    #[serde(default)]
    pub description: String,
    /// An argument instead of a flag. Default: true for `files`, otherwise false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub positional: Option<bool>,
    /// With no default, a string, integer or choice is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// The values of a `choice`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Option<String>>,
    /// The names of the rule files of a `guidelines` input. Default: AGENTS.md and CLAUDE.md.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 20))]
    pub names: Option<Vec<Option<String>>>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum InputKind {
    #[default]
    String,
    Integer,
    Boolean,
    Choice,
    Files,
    Run,
    Guidelines,
    Orientation,
    Findings,
    Ids,
    Severity,
}

/// minijinja templates. They see the inputs, and `locale`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prompt {
    /// Follows the persona, and the parent's system prompt.
    pub system: Option<String>,
    /// The request. It replaces the parent's.
    #[schemars(length(min = 1))]
    pub user: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["name", "prompt"]))]
pub(crate) struct Step {
    /// Lower-case letters, digits, `-` and `_`, starting with a letter; at most 64.
    #[serde(default)]
    #[schemars(regex(pattern = NAME))]
    pub name: String,
    /// A template that follows `prompt.user`.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub prompt: String,
    /// The step applies only to the selected files that match these gitignore-style patterns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 1000))]
    pub paths: Vec<Option<String>>,
}

/// One stage of a workflow. Its templates and conditions see the inputs, `round` and `stages`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("required" = ["name"]))]
pub(crate) struct Stage {
    /// Lower-case letters, digits, `-` and `_`, starting with a letter; at most 64.
    #[serde(default)]
    #[schemars(regex(pattern = NAME))]
    pub name: String,
    /// The capability to run. It gets what both its own contract and the workflow's grant.
    pub uses: Option<String>,
    /// That capability's inputs. A string is a template.
    #[serde(default)]
    pub with: IndexMap<String, Value>,
    /// A command to run in the sandbox, with no model. Each word is a template, and stays one word.
    #[schemars(length(min = 1))]
    pub run: Option<Vec<Option<String>>>,
    /// An expression that gives a list; a `files` input gives its paths. The stage runs for each `item`, on a draft of its own, and keeps the changes of those that end well.
    pub for_each: Option<String>,
    /// An expression. The stage is skipped unless it holds.
    pub when: Option<String>,
    /// An expression. If it holds after this stage, the workflow ends with success.
    pub stop_when: Option<String>,
    /// Show the results so far, and ask first. With no terminal the run is held there. Default: false.
    #[serde(default)]
    pub confirm: bool,
    /// Tools that this stage does not get, though the workflow grants them.
    #[serde(default)]
    #[schemars(with = "Vec<AnyToolName>")]
    pub forbids: Vec<Option<Tool>>,
}

/// The form of the answer.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Output {
    /// Default: text.
    pub kind: Option<OutputKind>,
    /// For `json`: the JSON Schema that the answer must meet.
    pub schema: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputKind {
    Text,
    Findings,
    Json,
}

/// The items of the list at a pointer that passed the schema, each with its own pointer.
pub(crate) fn present<'a, T>(list: &str, items: &'a [Option<T>]) -> Vec<(String, &'a T)> {
    let numbered = items.iter().enumerate();
    numbered
        .filter_map(|(index, item)| Some((format!("{list}/{index}"), item.as_ref()?)))
        .collect()
}
