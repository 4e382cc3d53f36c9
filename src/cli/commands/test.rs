//! `yori-code test`.

use serde_json::json;

use crate::authoring::case::{Case, files_on};
use crate::base::text::{count, escape_line};
use crate::cli::context::Context;
use crate::cli::output::{GREEN, RED, paint, print, print_json};
use crate::cli::{CommandResult, interruptible};
use crate::types::{Failure, Status};

pub fn test(context: &Context, name: Option<&str>) -> CommandResult {
    let host = context.host_with(Default::default())?;
    let (chosen, catalog) = match name {
        Some(name) => context
            .capability(name)
            .map(|(found, catalog)| (Some(found), catalog))?,
        None => (None, context.catalog()?.into()),
    };
    let results = interruptible(|interrupted| async move {
        let mut results = Vec::new();
        for (place, directory) in catalog
            .directories()
            .iter()
            .enumerate()
            .filter(|(place, _)| {
                chosen
                    .as_ref()
                    .is_none_or(|found| found.directory == *place)
            })
        {
            for file in files_on(directory) {
                let case = Case::read(directory, &file).map_err(Failure::from);
                // A case that cannot be read may be the chosen capability's, so it is never passed over.
                if chosen
                    .as_ref()
                    .zip(case.as_ref().ok())
                    .is_some_and(|(found, case)| found.capability.name != case.capability)
                {
                    continue;
                }
                let ran = async {
                    let case = case?;
                    let found = chosen
                        .clone()
                        .map_or_else(|| catalog.find_beside(place, &case.capability), Ok)?;
                    case.run(found.capability, directory, &host, &catalog, &interrupted)
                        .await
                };
                let unmet = ran
                    .await
                    .unwrap_or_else(|failure| failure.message.lines().map(String::from).collect());
                if interrupted.is_cancelled() {
                    return Err(Failure::interrupted());
                }
                results.push((directory.shown(&file), unmet));
            }
        }
        Ok(results)
    })?;
    if results.is_empty() {
        return Err(
            Failure::refused(format!("`{}` has no test cases", name.unwrap_or_default()))
                .hint("add one in tests/ beside its manifest, with its name as `capability`"),
        );
    }
    let failed = results
        .iter()
        .filter(|(_, unmet)| !unmet.is_empty())
        .count();
    let status = if failed == 0 {
        Status::Ok
    } else {
        Status::Failed
    };
    if context.json {
        let cases: Vec<_> = results
            .iter()
            .map(|(file, unmet)| json!({"file": file, "passed": unmet.is_empty(), "unmet": unmet}))
            .collect();
        print_json(&json!({"status": status, "cases": cases}));
        return Ok(status);
    }
    for (file, unmet) in &results {
        print(format!(
            "{} {}",
            if unmet.is_empty() {
                paint(GREEN, "ok    ")
            } else {
                paint(RED.bold(), "FAILED")
            },
            escape_line(file)
        ));
        unmet
            .iter()
            .for_each(|line| print(format!("       {}", escape_line(line))));
    }
    print(format!("{}, {failed} failed", count(results.len(), "case")));
    Ok(status)
}
