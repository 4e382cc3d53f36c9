//! `yori-code verify`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use crate::authoring::verify::{self, CONTRACTS, Check, Mark};
use crate::base::text::{count, escape_line};
use crate::cli::context::Context;
use crate::cli::output::{DIM, GREEN, RED, eprint, paint, print, print_json};
use crate::cli::render::table;
use crate::cli::{CommandResult, interruptible};
use crate::run::Options;
use crate::types::{Effect, Effects, Failure, Status};

#[derive(Serialize)]
struct Column {
    backend: String,
    checks: Vec<Check>,
    /// Why it was not tried, under `--all`.
    skipped: Option<Failure>,
}

pub fn verify(
    context: &Context,
    name: Option<&str>,
    all: bool,
    mut options: Options,
) -> CommandResult {
    let host = context.host()?;
    let (capabilities, catalog) = match name {
        Some(name) => context
            .capability(name)
            .map(|(found, catalog)| (vec![found.capability], catalog))?,
        None => {
            let catalog = context.catalog()?;
            let contracts = CONTRACTS
                .iter()
                .map(|(file, text)| catalog.check_text(file, text).map(Arc::new))
                .collect::<Result<_, _>>()?;
            (contracts, catalog.into())
        }
    };
    // The workspace is a scratch one, so there is nothing to ask about.
    options.flags.consent |= name.is_none() || capabilities[0].contract.requires.can(Effect::Run);
    let specs = if all {
        host.profiles.names()
    } else {
        options.members(&host)
    };
    let columns = interruptible(|interrupted| {
        let (options, host) = (&options, &host);
        async move {
            let mut columns = Vec::new();
            for spec in specs {
                let mut column = Column {
                    backend: spec.into(),
                    checks: Vec::new(),
                    skipped: None,
                };
                if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
                    eprint(paint(DIM, format!("trying {}", escape_line(spec))));
                }
                for capability in &capabilities {
                    match verify::verify(capability, spec, options, host, &catalog, &interrupted)
                        .await
                    {
                        Ok(checks) => column.checks.extend(checks),
                        Err(failure) if all && failure.status == Status::Refused => {
                            column.skipped = Some(failure);
                        }
                        Err(failure) => return Err(failure),
                    }
                }
                columns.push(column);
            }
            Ok(columns)
        }
    })?;
    let checks = || columns.iter().flat_map(|column| &column.checks);
    let faults = checks().filter(|check| check.result != Mark::Ok).count();
    let status = if faults == 0 && checks().count() > 0 {
        Status::Ok
    } else {
        Status::Failed
    };
    if context.json {
        print_json(&json!({"status": status, "backends": columns}));
    } else {
        print(format!(
            "{}\n{}, {}",
            matrix(&columns),
            count(checks().count(), "check"),
            count(faults, "fault")
        ));
    }
    Ok(status)
}

/// A row for each check, with its worst result over the contracts.
fn matrix(columns: &[Column]) -> String {
    let tried: Vec<_> = columns
        .iter()
        .filter(|column| !column.checks.is_empty())
        .collect();
    let mut marks: IndexMap<(&str, &str), Vec<Option<Mark>>> = IndexMap::new();
    let mut remarks = Vec::new();
    for (place, column) in tried.iter().enumerate() {
        for check in &column.checks {
            let row = marks
                .entry((check.clause, &check.check))
                .or_insert_with(|| vec![None; tried.len()]);
            row[place] = row[place].max(Some(check.result));
            remarks.extend(
                check
                    .detail
                    .iter()
                    .map(|detail| format!("{}, {}: {detail}", column.backend, check.capability)),
            );
        }
    }
    remarks.extend(columns.iter().filter_map(|column| {
        Some(format!(
            "{} was not tried: {}",
            column.backend,
            column.skipped.as_ref()?
        ))
    }));
    let clauses: Vec<_> = marks.keys().map(|(clause, _)| *clause).collect();
    marks.sort_by_cached_key(|(clause, _), _| {
        (
            *clause == "situation",
            clauses.iter().position(|first| first == clause),
        )
    });
    let cell = |mark: &Option<Mark>| match mark {
        Some(Mark::Ok) => paint(GREEN, "ok"),
        Some(Mark::Untested) => paint(RED, "untested"),
        Some(Mark::Failed) => paint(RED.bold(), "FAILED"),
        None => "-".into(),
    };
    let heading = ["CLAUSE".into(), "CHECK".into()]
        .into_iter()
        .chain(tried.iter().map(|column| escape_line(&column.backend)))
        .collect();
    let rows = marks.iter().map(|((clause, check), row)| {
        [(*clause).into(), (*check).into()]
            .into_iter()
            .chain(row.iter().map(cell))
            .collect()
    });
    table(
        &[heading].into_iter().chain(rows).collect::<Vec<_>>(),
        usize::MAX,
    ) + &remarks
        .iter()
        .map(|remark| format!("\n{}", escape_line(remark)))
        .collect::<String>()
}
