//! `yori-code verify`.

use std::io::IsTerminal;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use crate::authoring::verify::{self, CONTRACTS, Check, Mark, Subject};
use crate::base::text::{count, escape_line};
use crate::cli::args::VerifyArgs;
use crate::cli::context::Context;
use crate::cli::output::{DIM, GREEN, RED, eprint, paint, print, print_json};
use crate::cli::render::{heading, table};
use crate::cli::{CommandResult, interruptible, verdict};
use crate::run::{Purpose, RunSpec, compile};
use crate::types::{Contract, Effect, Effects, Failure, Status};

#[derive(Default, Serialize)]
struct Column {
    backend: String,
    /// Set for a workflow, which has a column for each stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<String>,
    checks: Vec<Check>,
    /// Why it was not tried, under `--all` or in a workflow.
    skipped: Option<Failure>,
}

impl Column {
    fn title(&self) -> String {
        match &self.stage {
            Some(stage) => format!("{stage}@{}", self.backend),
            None => self.backend.clone(),
        }
    }
}

fn needs_consent(contract: &Contract) -> bool {
    contract.requires.can(Effect::Run) || contract.requires.can(Effect::CallServer)
}

pub(crate) fn verify(context: &Context, args: VerifyArgs) -> CommandResult {
    let (name, all) = (args.capability.as_deref(), args.all);
    let mut options = args.backends.options(args.consent.yes);
    let host = context.host()?;
    // Each group shares a column, and has its stage's name if it is a workflow's.
    let mut groups = Vec::new();
    let catalog = if let Some(name) = name {
        let (found, catalog) = context.capability(name)?;
        let spec = RunSpec::new(found.capability, context.folder.clone(), options.clone());
        for stage in compile(spec, Purpose::Explain, &host, &catalog)?.stages() {
            groups.push((stage.label.name(), vec![stage.capability.clone()]));
        }
        catalog
    } else {
        let catalog = context.catalog()?;
        let mut contracts = Vec::new();
        for (file, text) in CONTRACTS {
            contracts.push(Arc::new(catalog.check_text(file, text)?));
        }
        groups.push((None, contracts));
        catalog.into()
    };
    // Consent without asking, since a shell sees only a scratch workspace, and servers are stand-ins.
    let mut contracts = groups.iter().flat_map(|(_, capabilities)| capabilities);
    options.flags.consent |= name.is_none() || contracts.any(|one| needs_consent(&one.contract));
    let specs = if all {
        &host.profiles.specs()[..]
    } else {
        options.members(&host)
    };
    let columns = interruptible(async |interrupted| {
        let mut columns = Vec::new();
        for spec in specs {
            for (stage, capabilities) in &groups {
                let mut column = Column {
                    backend: spec.to_string(),
                    stage: stage.clone(),
                    ..Column::default()
                };
                if std::io::stderr().is_terminal() {
                    eprint(paint(
                        DIM,
                        format!("trying {}", escape_line(&column.title())),
                    ));
                }
                let may_skip = all || stage.is_some();
                for capability in capabilities {
                    let trying =
                        verify::verify(capability, spec, &options, &host, &catalog, &interrupted);
                    match trying.await {
                        Ok(checks) => column.checks.extend(checks),
                        Err(failure) if may_skip && failure.status == Status::Refused => {
                            column.skipped = Some(failure);
                        }
                        Err(failure) => return Err(failure),
                    }
                }
                columns.push(column);
            }
        }
        Ok(columns)
    })?;
    let checks: Vec<_> = columns.iter().flat_map(|column| &column.checks).collect();
    let faults = checks
        .iter()
        .filter(|check| check.result != Mark::Ok)
        .count();
    let status = verdict(faults == 0 && !checks.is_empty());
    if context.json {
        print_json(&json!({"status": status, "backends": columns}));
    } else {
        let mut lines = vec![matrix(&columns)];
        lines.extend(remarks(&columns).iter().map(|remark| escape_line(remark)));
        lines.push(format!(
            "{}, {}",
            count(checks.len(), "check"),
            count(faults, "fault")
        ));
        print(lines.join("\n"));
    }
    Ok(status)
}

/// A table with a column for each backend that was tried, and a row for each check. A cell holds
/// the check's worst result over the contracts.
fn matrix(columns: &[Column]) -> String {
    let tried: Vec<_> = columns
        .iter()
        .filter(|column| !column.checks.is_empty())
        .collect();
    let mut by_clause: IndexMap<Subject, IndexMap<&str, Vec<Option<Mark>>>> = IndexMap::new();
    for (index, column) in tried.iter().enumerate() {
        for check in &column.checks {
            let checks = by_clause.entry(check.clause).or_default();
            let marks = checks
                .entry(&check.check)
                .or_insert_with(|| vec![None; tried.len()]);
            marks[index] = marks[index].max(Some(check.result));
        }
    }
    // Move the situations to the end. The sort is stable, so the clauses keep their order.
    by_clause.sort_by_key(|clause, _| *clause == Subject::Situation);

    let mut titles = heading(&["CLAUSE", "CHECK"]);
    titles.extend(tried.iter().map(|column| escape_line(&column.title())));
    let mut rows = vec![titles];
    for (clause, checks) in by_clause {
        for (check, marks) in checks {
            let mut row = vec![clause.to_string(), check.to_owned()];
            row.extend(marks.into_iter().map(mark_text));
            rows.push(row);
        }
    }
    table(&rows, usize::MAX)
}

fn mark_text(mark: Option<Mark>) -> String {
    match mark {
        Some(Mark::Ok) => paint(GREEN, "ok"),
        Some(Mark::Untested) => paint(RED, "untested"),
        Some(Mark::Failed) => paint(RED.bold(), "FAILED"),
        None => "-".into(),
    }
}

/// The details of the checks, and why each skipped backend was skipped.
fn remarks(columns: &[Column]) -> Vec<String> {
    let mut remarks = Vec::new();
    for column in columns {
        let title = column.title();
        for check in &column.checks {
            if let Some(detail) = &check.detail {
                remarks.push(format!("{title}, {}: {detail}", check.capability));
            }
        }
        if let Some(failure) = &column.skipped {
            remarks.push(format!("{title} was not tried: {failure}"));
        }
    }
    remarks
}
