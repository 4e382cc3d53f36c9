//! `yori-code explain` for a workflow: a table of stages against tools, and then each plan.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{as_json, clauses_in_words, title};
use crate::backend::invocation;
use crate::base::text::escape_line;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, GREEN, paint, print, print_json};
use crate::cli::render::table;
use crate::config::Host;
use crate::plan::{Enforcement, Plan};
use crate::run::{CompiledRun, CompiledStage};
use crate::types::{Clause, Status, Tool};

pub(crate) fn explain(context: &Context, compiled: &CompiledRun) -> CommandResult {
    let stages = compiled.stages();
    // A stage with a condition may never run, so its refusal is only shown.
    for stage in &stages {
        if let Some(refusal) = stage.refusal()
            && stage
                .declared
                .as_ref()
                .is_none_or(|declared| declared.when.is_none())
        {
            return Err(refusal.clone());
        }
    }
    if context.json {
        let stages: Vec<_> = stages
            .iter()
            .map(|stage| described(stage, &compiled.host))
            .collect();
        print_json(&json!({"capability": compiled.spec.capability.name, "stages": stages}));
        return Ok(Status::Ok);
    }
    let mut sections = vec![matrix(&stages).trim_end().to_owned()];
    for stage in &stages {
        if let Some(refusal) = stage.refusal() {
            sections.push(escape_line(&format!("If it is to run, {refusal}")));
        }
        for plan in stage.plans() {
            sections.push(paint(BOLD, heading(stage, plan)));
            let mut clauses = plan.clauses.clone();
            if stage.is_command() {
                clauses.retain(|clause| !binds_only_a_model(clause, plan));
            }
            sections.extend(clauses_in_words(plan, &clauses));
        }
    }
    print(sections.join("\n\n"));
    Ok(Status::Ok)
}

/// Whether a clause is about the tools that a model is offered, or about its budget.
fn binds_only_a_model(row: &Enforcement, plan: &Plan) -> bool {
    let name = row.clause;
    [Clause::Requires, Clause::Allows, Clause::Budget].contains(&name)
        || plan.withheld.values().any(|by| *by == name)
}

fn described(stage: &CompiledStage, host: &Host) -> Value {
    let answer_schema = stage.capability.output.answer_schema();
    let mut plans = Vec::new();
    for plan in stage.plans() {
        plans.push(if stage.is_command() {
            json!(**plan)
        } else {
            as_json(plan, &invocation(plan, host, answer_schema.as_ref()))
        });
    }
    json!({"stage": stage.label.to_string(), "plans": plans, "refused": stage.refusal()})
}

fn heading(stage: &CompiledStage, plan: &Plan) -> String {
    let work = if stage.is_command() {
        "a command, with no model".into()
    } else {
        title(plan)
    };
    format!("Stage {}: {work}", stage.label)
}

/// A column for each stage and backend, and a row for each tool.
fn matrix(stages: &[&CompiledStage]) -> String {
    let mut titles = vec!["STAGE".to_owned()];
    let mut backends = vec!["backend".to_owned()];
    let mut plans = Vec::new();
    let mut tools = BTreeSet::from_iter(Tool::all());
    for stage in stages {
        for plan in stage.plans() {
            titles.push(stage.label.to_string());
            backends.push(escape_line(if stage.is_command() {
                "none"
            } else {
                &plan.backend
            }));
            tools.extend(plan.granted.clone());
            plans.push(plan);
        }
    }
    let mut rows = vec![titles, backends];
    for tool in tools {
        let mut row = vec![escape_line(tool.name())];
        row.extend(plans.iter().map(|plan| cell(plan, &tool)));
        rows.push(row);
    }
    table(&rows, usize::MAX)
}

fn cell(plan: &Plan, tool: &Tool) -> String {
    match plan.withheld.get(tool) {
        _ if plan.granted.contains(tool) => paint(GREEN, "yes"),
        None | Some(Clause::NotGranted) => paint(DIM, "no"),
        Some(clause) => paint(DIM, format!("no ({clause})")),
    }
}
