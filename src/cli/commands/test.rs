//! `yori-code test`.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::authoring::case::{Case, files_on};
use crate::base::text::{count, escape_line};
use crate::capability::catalog::{Catalog, Found};
use crate::cli::context::Context;
use crate::cli::output::{GREEN, RED, paint, print, print_json};
use crate::cli::{CommandResult, interruptible};
use crate::config::Host;
use crate::types::{Failure, Status};

#[derive(Serialize)]
struct CaseResult {
    file: String,
    passed: bool,
    /// The expectations that were not met, or why the case could not run.
    unmet: Vec<String>,
}

struct Runner {
    host: Arc<Host>,
    catalog: Arc<Catalog>,
    /// The capability that the user named. With none, every case runs.
    chosen: Option<Found>,
}

pub(crate) fn test(context: &Context, name: Option<&str>) -> CommandResult {
    let host = context.host_with(Default::default())?;
    let (chosen, catalog) = match name {
        Some(name) => {
            let (found, catalog) = context.capability(name)?;
            (Some(found), catalog)
        }
        None => (None, context.catalog()?.into()),
    };
    let runner = Runner {
        host,
        catalog,
        chosen,
    };
    let results = interruptible(|interrupted| runner.run_all(interrupted))?;
    if results.is_empty() {
        let message = format!("`{}` has no test cases", name.unwrap_or_default());
        let hint = "add one in tests/ beside its manifest, with its name as `capability`";
        return Err(Failure::refused(message).hint(hint));
    }
    let failed = results.iter().filter(|result| !result.passed).count();
    let status = if failed == 0 {
        Status::Ok
    } else {
        Status::Failed
    };
    if context.json {
        print_json(&json!({"status": status, "cases": results}));
    } else {
        for result in &results {
            print_result(result);
        }
        print(format!("{}, {failed} failed", count(results.len(), "case")));
    }
    Ok(status)
}

impl Runner {
    async fn run_all(&self, interrupted: CancellationToken) -> Result<Vec<CaseResult>, Failure> {
        let mut results = Vec::new();
        for (index, directory) in self.catalog.directories().iter().enumerate() {
            if self
                .chosen
                .as_ref()
                .is_some_and(|chosen| chosen.directory != index)
            {
                continue;
            }
            for file in files_on(directory) {
                let outcome = match Case::read(directory, &file) {
                    Ok(case) if !self.wants(&case) => continue,
                    Ok(case) => self.run(&case, index, &interrupted).await,
                    // An unreadable case always fails, since it may be the chosen capability's.
                    Err(faults) => Err(Failure::from(faults)),
                };
                if interrupted.is_cancelled() {
                    return Err(Failure::interrupted());
                }
                let unmet = match outcome {
                    Ok(unmet) => unmet,
                    Err(failure) => failure.message.lines().map(String::from).collect(),
                };
                results.push(CaseResult {
                    file: directory.shown(&file),
                    passed: unmet.is_empty(),
                    unmet,
                });
            }
        }
        Ok(results)
    }

    fn wants(&self, case: &Case) -> bool {
        self.chosen
            .as_ref()
            .is_none_or(|chosen| chosen.capability.name == case.capability)
    }

    /// Runs one case of the directory at `index`, and returns its unmet expectations.
    async fn run(
        &self,
        case: &Case,
        index: usize,
        interrupted: &CancellationToken,
    ) -> Result<Vec<String>, Failure> {
        let Runner {
            host,
            catalog,
            chosen,
        } = self;
        let capability = match chosen {
            Some(chosen) => chosen.capability.clone(),
            None => catalog.find_beside(index, &case.capability)?.capability,
        };
        let directory = &catalog.directories()[index];
        case.run(capability, directory, host, catalog, interrupted)
            .await
    }
}

fn print_result(result: &CaseResult) {
    let mark = if result.passed {
        paint(GREEN, "ok    ")
    } else {
        paint(RED.bold(), "FAILED")
    };
    print(format!("{mark} {}", escape_line(&result.file)));
    for line in &result.unmet {
        print(format!("       {}", escape_line(line)));
    }
}
