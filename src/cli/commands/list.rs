//! `yori-code list`.

use super::describe::as_json;
use crate::base::text::{escape_line, variant_name};
use crate::capability::catalog::Origin;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json, width};
use crate::cli::render::table;
use crate::types::{Contract, Level, Status, Tool};

pub fn list(context: &Context) -> CommandResult {
    let catalog = context.catalog()?;
    let usable = catalog.usable();
    if context.json {
        print_json(&usable.iter().map(as_json).collect::<Vec<_>>());
    } else {
        let mut rows = vec![
            ["NAME", "FROM", "MAY", "DESCRIPTION"]
                .map(String::from)
                .into(),
        ];
        for found in &usable {
            let capability = &found.capability;
            rows.push(vec![
                capability.name.clone(),
                variant_name(found.origin),
                powers(&capability.contract),
                escape_line(&capability.description),
            ]);
        }
        print(table(&rows, width()));
    }
    let mut faults = catalog
        .audit(&[Origin::User, Origin::Workspace])
        .diagnostics;
    faults.retain(|fault| fault.level == Level::Error);
    faults.dedup_by(|a, b| a.file == b.file);
    faults.iter().for_each(|fault| {
        eprint(format!(
            "warning: left out: {}",
            escape_line(&fault.to_string())
        ))
    });
    Ok(Status::Ok)
}

fn powers(contract: &Contract) -> String {
    let grants = |tools: &[Tool]| contract.grantable().iter().any(|tool| tools.contains(tool));
    let powers = [
        ("read", grants(&Tool::READING)),
        ("write", grants(&Tool::WRITING)),
        ("run", grants(&[Tool::ShellExec])),
    ];
    powers
        .into_iter()
        .filter(|(_, granted)| *granted)
        .map(|(power, _)| power)
        .collect::<Vec<_>>()
        .join(",")
}
