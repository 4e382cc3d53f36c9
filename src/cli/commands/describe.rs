//! `yori-code describe`.

use serde_json::{Value, json};

use crate::base::text::{escape_line, variant_name};
use crate::capability::catalog::Found;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{print, print_json, width};
use crate::cli::render::table;
use crate::types::{Status, tool_list};

/// All that another program needs in order to choose a capability and call it.
pub fn as_json(found: &Found) -> Value {
    let mut described = json!(*found.capability);
    described["origin"] = json!(found.origin);
    described["file"] = json!(found.file);
    described["input_schema"] = found.capability.input_schema();
    described
}

pub fn describe(context: &Context, name: &str) -> CommandResult {
    let (found, _) = context.capability(name)?;
    if context.json {
        print_json(&as_json(&found));
        return Ok(Status::Ok);
    }
    let (capability, contract, budget) = (
        &found.capability,
        &found.capability.contract,
        found.capability.budget,
    );
    let mut rows = vec![
        (capability.name.as_str(), capability.description.clone()),
        ("file", found.file.clone()),
    ];
    rows.extend(capability.extends.clone().map(|parent| ("extends", parent)));
    rows.extend(
        [
            ("requires", &contract.requires),
            ("allows", &contract.allows),
            ("forbids", &contract.forbids),
        ]
        .map(|(verb, tools)| (verb, tool_list(tools))),
    );
    rows.extend(contract.scope.clauses());
    rows.push(("reversible", contract.reversible.to_string()));
    let persona = capability
        .persona
        .as_ref()
        .map_or("none", |persona| &persona.name);
    rows.push((
        "persona",
        format!(
            "{persona}{}",
            if contract.persona_required {
                " (one is required)"
            } else {
                ""
            }
        ),
    ));
    rows.push((
        "budget",
        format!(
            "{} turns, {} tokens, {} s, for each step",
            budget.turns, budget.tokens, budget.seconds
        ),
    ));
    for (name, input) in &capability.inputs {
        let need = input.default.as_ref().map_or(
            if input.is_required() {
                ", required"
            } else {
                ""
            }
            .into(),
            |default| format!(", default {default}"),
        );
        rows.push((
            "input",
            format!(
                "{name} ({}{need}): {}",
                variant_name(input.kind),
                input.description
            ),
        ));
    }
    let steps: Vec<_> = capability
        .steps
        .iter()
        .map(|step| step.name.as_str())
        .collect();
    rows.extend((!steps.is_empty()).then(|| {
        (
            "steps",
            format!("{} ({})", steps.join(", "), variant_name(capability.mode)),
        )
    }));
    rows.push((
        "output",
        json!(capability.output)["kind"]
            .as_str()
            .unwrap_or_default()
            .into(),
    ));
    print(table(
        &rows
            .into_iter()
            .map(|(key, value)| vec![key.into(), escape_line(&value)])
            .collect::<Vec<_>>(),
        width(),
    ));
    Ok(Status::Ok)
}
