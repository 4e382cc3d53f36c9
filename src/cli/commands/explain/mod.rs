//! `yori-code explain`.

mod stages;

use serde::Serialize;
use serde_json::{Value, json};

use crate::backend::{Invocation, invocation};
use crate::base::text::{escape_controls, escape_line};
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, paint, print, print_json, width};
use crate::cli::render::{table, wrap};
use crate::plan::{Enforcement, Plan};
use crate::run::{Options, Purpose, RunSpec, compile};
use crate::types::Status;

pub(crate) fn explain(context: &Context, name: &str, options: &Options) -> CommandResult {
    let (found, catalog) = context.capability(name)?;
    let host = context.host()?;
    let answer_schema = found.capability.output.answer_schema();
    let spec = RunSpec::new(found.capability, context.folder.clone(), options.clone());
    let compiled = compile(spec, Purpose::Explain, &host, &catalog)?;
    if compiled.spec.capability.workflow.is_some() {
        return stages::explain(context, &compiled);
    }
    compiled.check()?;
    let mut described = Vec::new();
    for plan in compiled.root.plans() {
        let invocation = invocation(plan, &host, answer_schema.as_ref());
        if !context.json {
            print(in_words(plan, &invocation));
        }
        described.push(as_json(plan, &invocation));
    }
    if context.json {
        match &described[..] {
            [only] => print_json(only),
            panel => print_json(&panel),
        }
    }
    Ok(Status::Ok)
}

fn as_json(plan: &Plan, invocation: &Invocation) -> Value {
    #[derive(Serialize)]
    struct Explained<'a> {
        #[serde(flatten)]
        plan: &'a Plan,
        #[serde(flatten)]
        invocation: &'a Invocation,
    }
    json!(Explained { plan, invocation })
}

/// The table of clauses, and a section each for the notices and for what we cannot enforce.
fn clauses_in_words(plan: &Plan, clauses: &[Enforcement]) -> Vec<String> {
    let mut rows = vec![vec![
        "CLAUSE".into(),
        "WHAT IT SAYS, AND WHAT ENFORCES IT".into(),
    ]];
    for clause in clauses {
        rows.push(vec![clause.title.clone(), escape_line(&clause.value)]);
        rows.push(vec![
            String::new(),
            paint(DIM, format!("by: {}", clause.enforced_by)),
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

/// Such as "lense on sdk (claude-sonnet-5-6)".
fn title(plan: &Plan) -> String {
    let mut title = format!("{} on {}", plan.capability, plan.backend);
    if let Some(model) = &plan.model {
        title += &format!(" ({model})");
    }
    escape_line(&title)
}

fn in_words(plan: &Plan, invocation: &Invocation) -> String {
    let (heading, text) = match &invocation.command {
        Some(words) => (
            "Command (the prompt goes on stdin; TEMP is a private folder)",
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(),
        ),
        None => ("Tool declarations", invocation.declarations.to_string()),
    };
    let mut sections = vec![title(plan)];
    sections.extend(clauses_in_words(plan, &plan.clauses));
    sections.push(format!(
        "{}\n{}",
        paint(BOLD, heading),
        escape_controls(&text)
    ));
    sections.join("\n\n")
}
