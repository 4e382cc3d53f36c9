//! `yori-code describe`.

use serde_json::{Value, json};

use crate::base::text::escape_line;
use crate::capability::catalog::FoundCapability;
use crate::capability::manifest::{Action, Input, StageSpec};
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::invocation::step_names;
use crate::cli::output::{print, print_json, width};
use crate::cli::render::table;
use crate::types::{Status, tool_list};

/// All that another program needs in order to choose a capability and call it.
pub(crate) fn as_json(found: &FoundCapability) -> Value {
    let mut described = json!(*found.capability);
    described["origin"] = json!(found.directory.origin);
    described["file"] = json!(found.file);
    described["input_schema"] = found.capability.input_schema();
    for (index, stage) in found.capability.stages().iter().enumerate() {
        described["stages"][index]["contract"] = json!(found.capability.of_stage(stage).contract);
    }
    described
}

pub(crate) fn describe(context: &Context, name: &str) -> CommandResult {
    let (found, _) = context.capability(name)?;
    if context.json {
        print_json(&as_json(&found));
    } else {
        print(table(&rows(&found), width()));
    }
    Ok(Status::Ok)
}

fn rows(found: &FoundCapability) -> Vec<Vec<String>> {
    let capability = &found.capability;
    let contract = &capability.contract;
    let mut rows = Vec::new();
    let mut add = |key: &str, value: &str| rows.push(vec![key.to_owned(), escape_line(value)]);

    add(&capability.name, &capability.description);
    add("file", &found.file);
    if let Some(parent) = &capability.extends {
        add("extends", parent);
    }
    for (name, value) in contract.terms() {
        add(&name, &value);
    }
    add("reversible", &contract.reversible.to_string());

    for (name, input) in &capability.inputs {
        add("input", &describe_input(name, input));
    }

    if let Some(workflow) = &capability.workflow {
        let recheck = if workflow.recheck {
            ", and a recheck"
        } else {
            ""
        };
        add("rounds", &format!("{}{recheck}", workflow.rounds));
        for stage in &workflow.stages {
            let tools = capability.of_stage(stage).contract.grantable();
            add(
                "stage",
                &format!("{}; gets {}", describe_stage(stage), tool_list(&tools)),
            );
        }
        return rows;
    }
    let persona = capability
        .persona
        .as_ref()
        .map_or("none", |persona| &persona.name);
    if contract.persona_required {
        add("persona", &format!("{persona} (one is required)"));
    } else {
        add("persona", persona);
    }
    add("budget", &format!("{}, for each step", capability.budget));
    if !capability.steps.is_empty() {
        add(
            "steps",
            &format!("{} ({})", step_names(capability), capability.mode),
        );
    }
    add("output", &capability.output.to_string());
    rows
}

fn describe_input(name: &str, input: &Input) -> String {
    let need = match &input.default {
        Some(default) => format!(", default {default}"),
        None if input.is_required() => ", required".into(),
        None => String::new(),
    };
    format!("{name} ({}{need}): {}", input.kind, input.description)
}

/// What a stage does, and when.
pub(crate) fn describe_stage(stage: &StageSpec) -> String {
    let mut text = match &stage.action {
        Action::Use { uses, .. } => format!("{}: uses {}", stage.name, uses.name),
        Action::Run { run } => format!("{}: runs {}", stage.name, json!(run)),
    };
    if let Some(list) = &stage.for_each {
        text += &format!(", for each of `{list}`");
    }
    if let Some(condition) = &stage.when {
        text += &format!(", when `{condition}`");
    }
    if stage.confirm {
        text += ", if you confirm";
    }
    if let Some(condition) = &stage.stop_when {
        text += &format!("; stops when `{condition}`");
    }
    text
}
