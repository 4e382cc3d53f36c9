//! `yori-code test`.

mod live;

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::authoring::case::{BoundCase, Case, CaseFile, case_files};
use crate::base::text::{count, escape_line};
use crate::capability::catalog::{Catalog, FoundCapability};
use crate::cli::args::TestArgs;
use crate::cli::context::Context;
use crate::cli::output::{GREEN, RED, eprint, note, paint, print, print_json};
use crate::cli::{CommandResult, interruptible, verdict};
use crate::config::Host;
use crate::run::Options;
use crate::types::{Caps, Failure};

#[derive(Serialize)]
struct CaseResult {
    file: String,
    passed: bool,
    /// The expectations that were not met, or why the case could not run.
    unmet: Vec<String>,
}

/// The cases that the user asks for.
struct CaseSelection {
    catalog: Arc<Catalog>,
    /// The capability that the user named. With none, every case counts.
    chosen: Option<FoundCapability>,
    /// The cases that name that capability, and those that cannot be read, since they may too.
    files: Vec<CaseFile>,
}

pub(crate) fn test(context: &Context, args: TestArgs) -> CommandResult {
    if args.live {
        return live::test_live(context, args);
    }
    let options = args.plan.options(false);
    if !options.backends.is_empty()
        || options.model.is_some()
        || options.flags.caps != Caps::default()
    {
        let refusal = Failure::refused("a backend, a model or a cap is only for live cases");
        return Err(refusal.hint("add --live"));
    }
    let name = args.capability.as_deref();
    let host = context.host_with(Default::default())?;
    let selection = CaseSelection::new(context, name)?;
    let results = interruptible(|interrupted| selection.run_scripted(&host, interrupted))?;
    let live_files = Vec::from_iter(live::choose(&selection, &[]).iter().map(|case| &case.file));
    if results.is_empty() && live_files.is_empty() {
        let message = format!("`{}` has no test cases", name.unwrap_or_default());
        let hint = "add one in tests/ beside its manifest, with its name as `capability`";
        return Err(Failure::refused(message).hint(hint));
    }
    let failed = results.iter().filter(|result| !result.passed).count();
    let status = verdict(failed == 0);
    if context.json {
        print_json(&json!({"status": status, "cases": results, "live": live_files}));
    } else {
        for result in &results {
            print_result(result);
        }
        print(format!("{}, {failed} failed", count(results.len(), "case")));
        if !live_files.is_empty() {
            let cases = count(live_files.len(), "live case");
            eprint(note(&format!(
                "passed over {cases}, which --live runs on real models"
            )));
        }
    }
    Ok(status)
}

impl CaseSelection {
    fn new(context: &Context, name: Option<&str>) -> Result<Self, Failure> {
        let (chosen, catalog) = match name {
            Some(name) => {
                let (found, catalog) = context.capability(name)?;
                (Some(found), catalog)
            }
            None => (None, context.catalog()?.into()),
        };
        let mut files = Vec::from_iter(catalog.directories().iter().flat_map(case_files));
        if let Some(found) = &chosen {
            let names_another = |case: &Case| case.capability != found.capability.name;
            files.retain(|file| !file.case.as_ref().is_ok_and(names_another));
        }
        Ok(CaseSelection {
            catalog,
            chosen,
            files,
        })
    }

    async fn run_scripted(
        &self,
        host: &Host,
        interrupted: CancellationToken,
    ) -> Result<Vec<CaseResult>, Failure> {
        // A script needs a profile, and this one forbids nothing.
        let options = Options {
            backends: vec!["gemini".into()],
            ..Options::default()
        };
        let mut results = Vec::new();
        for source in self.files.iter().filter(|source| !source.is_live()) {
            // A script is written for the manifest beside it, and not for another of that name.
            if let Some(found) = &self.chosen
                && !Arc::ptr_eq(&found.directory, &source.directory)
            {
                continue;
            }
            let running = async { self.bind(source, host)?.run(&options, &interrupted).await };
            let unmet = match running.await {
                _ if interrupted.is_cancelled() => return Err(Failure::interrupted()),
                Ok(run) => run.unmet,
                Err(failure) => failure.message.lines().map(String::from).collect(),
            };
            results.push(CaseResult {
                file: source.file.clone(),
                passed: unmet.is_empty(),
                unmet,
            });
        }
        Ok(results)
    }

    fn bind<'a>(&'a self, source: &'a CaseFile, real: &'a Host) -> Result<BoundCase<'a>, Failure> {
        let case = source.case.as_ref().map_err(Failure::clone)?;
        let found = match &self.chosen {
            Some(chosen) => chosen.clone(),
            None => self
                .catalog
                .find_beside(&source.directory, &case.capability)?,
        };
        Ok(BoundCase {
            case,
            source,
            capability: found.capability,
            catalog: &self.catalog,
            against: None,
            real,
        })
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
