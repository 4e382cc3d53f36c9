//! The tools as a model is told of them. Every request pays for these words.

use serde_json::{Map, Value, json};

use super::Compiled;
use crate::model::ToolSpec;
use crate::types::Tool;

pub const SUBMIT: &str = "submit";
pub const COMMAND_SECONDS: u64 = 300;

pub fn spec(tool: Tool, plan: &Compiled) -> ToolSpec {
    let (description, required, optional): (String, &[&str], &[&str]) = match tool {
        Tool::ReadFile => (
            "Read a text file, with line numbers. Paths start at the workspace root. `offset` is the first line.".into(),
            &["path"],
            &["offset", "limit"],
        ),
        Tool::ListDir => ("List a folder (`.` is the root), `depth` levels deep.".into(), &["path"], &["depth"]),
        Tool::GrepSimple => (
            "Search files for a regular expression. `glob` filters file names, such as `*.rs`.".into(),
            &["pattern"],
            &["path", "glob"],
        ),
        Tool::EditFile => (
            "Replace `old` with `new` in a file. `old` must occur exactly once; copy it without line numbers.".into(),
            &["path", "old", "new"],
            &[],
        ),
        Tool::CreateFile => ("Create a new file, and its folders. It never overwrites.".into(), &["path", "content"], &[]),
        Tool::WriteFile => ("Replace all of a file's content.".into(), &["path", "content"], &[]),
        Tool::ShellExec => (shell_description(plan), &["command"], &[]),
    };
    let property = |name: &&str| {
        let kind = if ["offset", "limit", "depth"].contains(name) {
            "integer"
        } else {
            "string"
        };
        (name.to_string(), json!({"type": kind}))
    };
    let properties: Map<_, _> = required.iter().chain(optional).map(property).collect();
    let schema = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec {
        name: tool.name().into(),
        description,
        schema,
    }
}

fn shell_description(plan: &Compiled) -> String {
    let rights = plan.shell.clone().unwrap_or_default();
    let commands = match &plan.contract.scope.commands {
        None => "Run a shell command".into(),
        Some(commands) => {
            let commands: Vec<_> = commands
                .iter()
                .map(|words| format!("`{}`", words.join(" ")))
                .collect();
            format!(
                "Run one command that starts with {}, with no shell syntax,",
                commands.join(" or ")
            )
        }
    };
    format!(
        "{commands} at the workspace root, in a sandbox, for at most {COMMAND_SECONDS} s. The workspace is {}. There is {} network.",
        if rights.writes() {
            "writable"
        } else {
            "read-only for it"
        },
        if rights.network { "a" } else { "no" },
    )
}

/// A tool's arguments must be an object, so any other answer goes in a field.
fn needs_wrapping(schema: &Value) -> bool {
    schema["type"] != "object"
        || ["oneOf", "anyOf", "allOf"]
            .iter()
            .any(|key| schema.get(key).is_some())
}

/// A schema as it must be written at this place inside another.
pub fn moved_to(schema: &Value, pointer: &str) -> Value {
    let moved = schema
        .to_string()
        .replace("\"$ref\":\"#", &format!("\"$ref\":\"#{pointer}"));
    let mut moved: Value = serde_json::from_str(&moved).expect("only the text of strings changed");
    // Some APIs also reject a draft's name at the root.
    moved
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, _| key != "$schema" && key != "$id"));
    moved
}

pub fn submit_tool(answer_schema: &Value) -> ToolSpec {
    let schema = if needs_wrapping(answer_schema) {
        json!({"type": "object", "properties": {"answer": moved_to(answer_schema, "/properties/answer")}, "required": ["answer"]})
    } else {
        moved_to(answer_schema, "")
    };
    ToolSpec {
        name: SUBMIT.into(),
        description: "Give your final answer. Call it once, last: it ends your work.".into(),
        schema,
    }
}

/// The answer in the arguments of a `submit` call.
pub fn unwrap_answer<'a>(answer_schema: &Value, arguments: &'a Value) -> &'a Value {
    arguments
        .get("answer")
        .filter(|_| needs_wrapping(answer_schema))
        .unwrap_or(arguments)
}
