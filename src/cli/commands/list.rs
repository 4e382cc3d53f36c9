//! `yori-code list`.

use super::describe::as_json;
use crate::base::text::escape_line;
use crate::capability::catalog::Origin;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json, width};
use crate::cli::render::{heading, table};
use crate::types::{Contract, Effect, Effects, Level, Status};

pub(crate) fn list(context: &Context) -> CommandResult {
    let catalog = context.catalog()?;
    let usable = catalog.usable();
    if context.json {
        print_json(&usable.iter().map(as_json).collect::<Vec<_>>());
    } else {
        let mut rows = vec![heading(&["NAME", "FROM", "MAY", "DESCRIPTION"])];
        for found in &usable {
            let capability = &found.capability;
            rows.push(vec![
                capability.name.clone(),
                found.directory.origin.to_string(),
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
    for fault in faults {
        eprint(format!(
            "warning: left out: {}",
            escape_line(&fault.to_string())
        ));
    }
    Ok(Status::Ok)
}

fn powers(contract: &Contract) -> String {
    let tools = contract.grantable();
    let powers = [
        ("read", tools.can(Effect::Read)),
        ("write", tools.writes()),
        ("run", tools.can(Effect::Run)),
        ("servers", tools.can(Effect::CallServer)),
    ];
    let held = powers.into_iter().filter(|(_, is_held)| *is_held);
    Vec::from_iter(held.map(|(power, _)| power)).join(",")
}
