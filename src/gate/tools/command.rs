//! A tool that a manifest defines: one fixed command in the sandbox, with the model's arguments
//! as some of its words.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{CallContext, ToolOutput};
use crate::base::json::plain;
use crate::capability::{expression, template};
use crate::gate::Refusal;
use crate::gate::shell::ShellCommand;
use crate::model::ToolSpec;
use crate::types::{Clause, CommandTool, Tool};

/// The tool before its limits narrow the schema.
pub(super) fn declaration(tool: &Tool, defined: &CommandTool) -> ToolSpec {
    let mut required = Vec::new();
    for (name, schema) in defined.limit.listed() {
        if schema.get("default").is_none() {
            required.push(name);
        }
    }
    ToolSpec {
        name: tool.name().into(),
        description: defined.description.clone(),
        schema: json!({"type": "object", "required": required}),
    }
}

/// The arguments must have met the tool's limits.
pub(in crate::gate) async fn call(
    tool: &Tool,
    arguments: &Value,
    context: CallContext,
) -> Result<ToolOutput, Refusal> {
    let plan = &context.files.plan;
    let arguments = arguments
        .as_object()
        .expect("the limits have made it an object");
    let command = ShellCommand {
        words: words(&plan.contract.tools[tool], arguments)?,
        time_limit: Duration::from_secs(plan.budget.seconds),
        max_output_bytes: context.files.reporter.max_result_bytes / 2,
        is_manifests_tool: true,
    };
    Ok(context.run_command(command).await?.into_output())
}

fn words(defined: &CommandTool, arguments: &Map<String, Value>) -> Result<Vec<String>, Refusal> {
    // Whether the manifest says what this argument's text may be.
    let is_spelled_out = |name: &String| {
        let Some(schema) = defined.limit.schema_of(name) else {
            return true;
        };
        let has = |keyword: &str| schema.get(keyword).is_some();
        has("const")
            || has("enum")
            || has("pattern")
            || !arguments[name].is_string() && !arguments[name].is_array()
    };
    let mut words = Vec::new();
    for (place, text) in defined.run.iter().enumerate() {
        let word = match expression::of_template(text) {
            Some(whole) => expression::value(whole, arguments).map(|value| plain(&value)),
            None => template::render(text, arguments),
        };
        let word =
            word.map_err(|why| Refusal::Failed(format!("The command cannot be made: {why}.")))?;
        if word.contains('\0') {
            return Err(Refusal::Failed("An argument has a NUL character.".into()));
        }
        // A program would take such a value for an option, as in `flag.sh get --delete`.
        let options_have_ended = defined.run[..place].iter().any(|earlier| earlier == "--");
        if word.starts_with('-')
            && text.starts_with('{')
            && !options_have_ended
            && let Some(name) = template::variables(text)
                .iter()
                .find(|name| !is_spelled_out(name))
        {
            return Err(Refusal::Denied {
                clause: Clause::Limits,
                why: format!("`{name}` cannot start with `-`"),
            });
        }
        words.push(word);
    }
    Ok(words)
}
