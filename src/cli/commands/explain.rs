//! `yori-code explain`: each plan of each stage. A workflow first gets a table of stages against tools.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::backend::{Invocation, invocation};
use crate::base::text::{escape_controls, escape_line};
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, GREEN, paint, print, print_json, width};
use crate::cli::render::{heading, table, wrap};
use crate::plan::Plan;
use crate::run::{CompiledStage, Options, Purpose, RunSpec, compile};
use crate::types::{Clause, Status, Tool};

pub(crate) fn explain(context: &Context, name: &str, options: Options) -> CommandResult {
    let (found, catalog) = context.capability(name)?;
    let host = context.host()?;
    let is_workflow = found.capability.workflow.is_some();
    let spec = RunSpec::new(found.capability, context.folder.clone(), options);
    let compiled = compile(spec, Purpose::Explain, &host, &catalog)?;
    let (mut sections, mut described) = (Vec::new(), Vec::new());
    if is_workflow {
        sections.push(matrix(&compiled.stages()));
    } else {
        compiled.check()?;
    }
    for stage in compiled.stages() {
        if let Some(refusal) = stage.refusal() {
            // A stage with a condition may never run, so its refusal is only shown.
            if stage.declared.as_ref().is_none_or(|own| own.when.is_none()) {
                return Err(refusal.clone());
            }
            sections.push(escape_line(&format!("If it is to run, {refusal}")));
        }
        let mut plans = Vec::new();
        for plan in stage.plans() {
            sections.push(title(stage, plan));
            sections.extend(clauses_in_words(plan));
            let mut fields = json!(**plan);
            if !stage.is_command() {
                let answer_schema = stage.capability.output.answer_schema();
                let invocation = invocation(plan, &host, answer_schema.as_ref());
                if !is_workflow {
                    sections.push(invocation_in_words(&invocation));
                }
                if let Some(command) = invocation.command {
                    fields["command"] = command.into();
                }
                fields["declarations"] = invocation.declarations;
            }
            plans.push(fields);
        }
        described.push(
            json!({"stage": stage.label.to_string(), "plans": plans, "refused": stage.refusal()}),
        );
    }
    if !context.json {
        print(sections.join("\n\n"));
    } else if is_workflow {
        print_json(&json!({"capability": compiled.spec.capability.name, "stages": described}));
    } else {
        match &described[0]["plans"] {
            Value::Array(plans) if plans.len() == 1 => print_json(&plans[0]),
            panel => print_json(panel),
        }
    }
    Ok(Status::Ok)
}

/// Such as "lense on sdk (claude-sonnet-5-6)".
fn title(stage: &CompiledStage, plan: &Plan) -> String {
    let work = match &plan.model {
        _ if stage.is_command() => "a command, with no model".into(),
        Some(model) => format!("{} on {} ({model})", plan.capability, plan.backend),
        None => format!("{} on {}", plan.capability, plan.backend),
    };
    match stage.label.name() {
        Some(label) => paint(BOLD, format!("Stage {label}: {}", escape_line(&work))),
        None => escape_line(&work),
    }
}

/// The table of clauses, and a section each for the notices and for what we cannot enforce.
fn clauses_in_words(plan: &Plan) -> Vec<String> {
    let mut rows = vec![heading(&["CLAUSE", "WHAT IT SAYS, AND WHAT ENFORCES IT"])];
    for row in &plan.clauses {
        rows.push(vec![row.clause.clone(), escape_line(&row.value)]);
        rows.push(vec![
            String::new(),
            paint(DIM, format!("by: {}", row.enforced_by)),
        ]);
    }
    let mut sections = vec![table(&rows, width()).trim_end().into()];
    for (heading, lines) in [
        ("Notices", &plan.notices),
        ("Outside our control", &plan.outside_control),
    ] {
        let bullets: String = lines
            .iter()
            .map(|line| format!("\n- {}", wrap(&escape_line(line), width() - 2).join("\n  ")))
            .collect();
        if !lines.is_empty() {
            sections.push(paint(BOLD, heading) + &bullets);
        }
    }
    sections
}

fn invocation_in_words(invocation: &Invocation) -> String {
    let (heading, text) = match &invocation.command {
        Some(words) => (
            "Command (the prompt goes on stdin; TEMP is a private folder)",
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
        ),
        None => ("Tool declarations", invocation.declarations.to_string()),
    };
    format!("{}\n{}", paint(BOLD, heading), escape_controls(&text))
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
    table(&rows, usize::MAX).trim_end().into()
}

fn cell(plan: &Plan, tool: &Tool) -> String {
    match plan.withheld.get(tool) {
        _ if plan.granted.contains(tool) => paint(GREEN, "yes"),
        None | Some(Clause::NotGranted) => paint(DIM, "no"),
        Some(clause) => paint(DIM, format!("no ({clause})")),
    }
}
