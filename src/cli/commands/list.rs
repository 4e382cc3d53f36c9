//! `yori-code list`.

use super::describe::as_json;
use crate::base::text::{escape_line, variant_name};
use crate::capability::catalog::Origin;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json, width};
use crate::cli::render::table;
use crate::types::{Contract, Effect, Effects, Level, Status};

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
    let tools = contract.grantable();
    let powers = [
        ("read", tools.can(Effect::Read)),
        ("write", tools.writes()),
        ("run", tools.can(Effect::Run)),
    ];
    powers
        .into_iter()
        .filter(|(_, granted)| *granted)
        .map(|(power, _)| power)
        .collect::<Vec<_>>()
        .join(",")
}
