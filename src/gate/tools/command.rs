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
    let defined = &plan.contract.tools[tool];
    let mut arguments = arguments
        .as_object()
        .expect("the limits have made it an object")
        .clone();
    // JSON Schema takes 2.0 for an integer, but a program does not.
    for (name, schema) in defined.limit.listed() {
        if schema["type"] == "integer"
            && let Some(value) = arguments.get_mut(name).filter(|value| value.is_f64())
            && let Some(whole) = value
                .as_f64()
                .and_then(|number| number.to_string().parse::<i64>().ok())
        {
            *value = whole.into();
        }
    }
    let command = ShellCommand {
        words: words(defined, &arguments)?,
        time_limit: Duration::from_secs(plan.budget.seconds),
        max_output_bytes: context.files.reporter.max_result_bytes / 2,
        is_manifests_tool: true,
    };
    Ok(context.run_command(command).await?.into_output())
}

fn words(defined: &CommandTool, arguments: &Map<String, Value>) -> Result<Vec<String>, Refusal> {
    // Whether a `-` that comes of this argument was written in the manifest.
    let is_spelled_out = |name: &String| {
        let (Some(schema), Some(value)) = (defined.limit.schema_of(name), arguments.get(name))
        else {
            return true;
        };
        schema.get("const").is_some()
            || schema.get("enum").is_some()
            || schema.get("default") == Some(value)
            || value.is_boolean()
            || value.is_null()
            || value.as_f64().is_some_and(f64::is_sign_positive)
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
