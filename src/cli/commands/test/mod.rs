//! `yori-code test`.

mod live;

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::authoring::case::{BoundCase, Case, case_files};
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
    let live_files = selection.live_files();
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
    fn new(context: &Context, name: Option<&str>) -> Result<CaseSelection, Failure> {
        let (chosen, catalog) = match name {
            Some(name) => {
                let (found, catalog) = context.capability(name)?;
                (Some(found), catalog)
            }
            None => (None, context.catalog()?.into()),
        };
        Ok(CaseSelection { catalog, chosen })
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
        for (index, directory) in self.catalog.directories().iter().enumerate() {
            if self
                .chosen
                .as_ref()
                .is_some_and(|chosen| chosen.directory != index)
            {
                continue;
            }
            for file in case_files(directory) {
                let outcome = match Case::read(directory, &file) {
                    Ok(case) if case.is_live() || !self.wants(&case) => continue,
                    Ok(case) => match self.bind(&case, index, directory.shown(&file), host) {
                        Ok(bound) => bound.run(&options, &interrupted).await,
                        Err(failure) => Err(failure),
                    },
                    // An unreadable case always fails, since it may be the chosen capability's.
                    Err(faults) => Err(Failure::from(faults)),
                };
                if interrupted.is_cancelled() {
                    return Err(Failure::interrupted());
                }
                let unmet = match outcome {
                    Ok(run) => run.unmet,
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

    /// `directory` is the index of the one that has the case.
    fn bind<'a>(
        &'a self,
        case: &'a Case,
        directory: usize,
        file: String,
        real: &'a Host,
    ) -> Result<BoundCase<'a>, Failure> {
        let found = match &self.chosen {
            Some(chosen) => chosen.clone(),
            None => self.catalog.find_beside(directory, &case.capability)?,
        };
        Ok(BoundCase {
            case,
            file,
            directory: &self.catalog.directories()[directory],
            capability: found.capability,
            catalog: &self.catalog,
            against: None,
            real,
        })
    }

    /// The cases that `--live` would run. With a faulty case or no live one, it would run none.
    fn live_files(&self) -> Vec<String> {
        let files = live::choose(self, &[]).into_iter().flatten();
        files.map(|file| file.shown).collect()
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
