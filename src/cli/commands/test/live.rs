//! `yori-code test --live`.

use std::path::Path;

use serde_json::json;

use super::CaseSelection;
use crate::authoring::case::live::{LiveComparison, Score};
use crate::authoring::case::{BoundCase, CaseFile};
use crate::base::text::{count, escape_line};
use crate::capability::catalog::{Catalog, FoundCapability, Origin};
use crate::cli::args::TestArgs;
use crate::cli::commands::run_files::read_script;
use crate::cli::context::Context;
use crate::cli::output::{GREEN, RED, eprint, note, paint, print, print_json, width};
use crate::cli::{CommandResult, interruptible, render};
use crate::document::has_manifest_extension;
use crate::types::{Failure, Status, Usage, suggest};

pub(super) fn test_live(context: &Context, args: TestArgs) -> CommandResult {
    let host = context.host()?;
    let name = args.capability.as_deref();
    let present = CaseSelection::new(context, name)?;
    // A case that cannot be read may be a live one.
    for source in &present.files {
        source.case.as_ref().map_err(Failure::clone)?;
    }
    let files = choose(&present, &args.case);
    for name in &args.case {
        if !files
            .iter()
            .any(|source| file_stem(&source.file) == file_stem(name))
        {
            let live = present.files.iter().filter(|source| source.is_live());
            let unknown = Failure::refused(format!("there is no live case `{name}`"));
            return Err(unknown.hint(suggest(name, live.map(|source| file_stem(&source.file)))));
        }
    }
    if files.is_empty() {
        let hint = "add a case with no `script` in tests/ beside the manifests";
        return Err(Failure::refused("there are no live cases for this capability").hint(hint));
    }
    let mut options = args.plan.options(false);
    if let Some(file) = &args.replay {
        options.script = Some(read_script(&context.path(file))?);
    }
    // The capability may not have existed at that revision, so look a name up only later, for each case.
    let mut earlier = None;
    if let Some(revision) = &args.against {
        let mut context = context.clone();
        context.trust = Some(revision.clone());
        let path = name.filter(|name| Catalog::is_path(name));
        earlier = Some((CaseSelection::new(&context, path)?, revision));
    }

    let (mut cases, mut notices) = (Vec::new(), Vec::new());
    for file in &files {
        let bound = present.bind(file, &host)?;
        cases.push(bound.clone());
        let Some((earlier, revision)) = &earlier else {
            continue;
        };
        let capability = &bound.case.capability;
        match earlier_version(earlier, capability)? {
            Some(found) => cases.push(BoundCase {
                capability: found.capability,
                catalog: &earlier.catalog,
                against: Some(revision),
                ..bound
            }),
            None => notices.push(format!("the workspace had no `{capability}` at {revision}")),
        }
    }
    notices.dedup();
    if earlier.is_some() && cases.len() == files.len() {
        let refusal = Failure::refused(format!("nothing to compare: {}", notices.join("; ")));
        return Err(refusal.hint("--against compares the workspace's own manifests"));
    }

    let comparison = LiveComparison {
        cases,
        host: &host,
        options,
        runs: args.runs,
        min_pass: args.min_pass,
    };
    let report_run = |score: &Score, has_passed| {
        let (case, backend) = (file_stem(&score.file), backend_label(score));
        let ending = if has_passed { "passed" } else { "failed" };
        let line = format!("{case} on {backend}, run {}: {ending}", score.runs);
        eprint(escape_line(&line));
    };
    let (scores, stop) = interruptible(async |interrupted| {
        comparison.check()?;
        Ok(comparison.run(&interrupted, report_run).await)
    })?;

    // The earlier version is there for comparison, and fails nothing.
    let is_below = |score: &Score| score.against.is_none() && !score.passed;
    let status = match &stop {
        Some(failure) => failure.status,
        None if scores.iter().any(is_below) => Status::Failed,
        None => Status::Ok,
    };
    if context.json {
        print_json(&json!({"status": status, "cases": scores, "error": stop, "notices": notices}));
        return Ok(status);
    }
    print_scores(&scores);
    for notice in &notices {
        eprint(note(notice));
    }
    if let Some(failure) = &stop {
        eprint(render::failure(failure));
    }
    Ok(status)
}

/// The live cases to run. Each costs money, so the built-in ones count only where the user has
/// none of their own, or when they are named.
pub(super) fn choose<'a>(selection: &'a CaseSelection, names: &[String]) -> Vec<&'a CaseFile> {
    let mut files: Vec<&CaseFile> = Vec::new();
    for source in selection.files.iter().filter(|source| source.is_live()) {
        let is_named = names
            .iter()
            .any(|name| file_stem(name) == file_stem(&source.file));
        // A manifest that is named by its path puts its folder in the catalog a second time.
        let is_listed = files.iter().any(|other| other.file == source.file);
        if (names.is_empty() || is_named) && !is_listed {
            files.push(source);
        }
    }
    let is_own = |source: &&CaseFile| source.directory.origin != Origin::BuiltIn;
    if files.iter().any(is_own) {
        files.retain(is_own);
    }
    files
}

/// A case's name: that of its file, without the folder and the extension.
fn file_stem(file: &str) -> &str {
    let name = file.rsplit('/').next().unwrap_or(file);
    match Path::new(name).file_stem().and_then(|stem| stem.to_str()) {
        Some(stem) if has_manifest_extension(name) => stem,
        _ => name,
    }
}

/// `None` for one that was not there. A built-in or the user's own has no earlier version.
fn earlier_version(
    earlier: &CaseSelection,
    name: &str,
) -> Result<Option<FoundCapability>, Failure> {
    let mut directories = earlier.catalog.directories().iter();
    match directories.find(|one| one.origin == Origin::Workspace && one.declares(name)) {
        Some(own) if earlier.chosen.is_none() => earlier.catalog.find_beside(own, name).map(Some),
        _ => Ok(earlier.chosen.clone()),
    }
}

fn backend_label(score: &Score) -> String {
    match &score.against {
        Some(revision) => format!("{} at {revision}", score.backend),
        None => score.backend.clone(),
    }
}

fn print_scores(scores: &[Score]) {
    let titles = ["CASE", "BACKEND", "PASSES", "TOKENS", "DOLLARS", "SECONDS"];
    let mut rows = vec![render::heading(&titles)];
    let mut by_backend = indexmap::IndexMap::<_, Vec<_>>::new();
    for score in scores {
        let mut cells = row(file_stem(&score.file), &[score]);
        cells[2] = paint(if score.passed { GREEN } else { RED }, &cells[2]);
        rows.push(cells);
        by_backend
            .entry(backend_label(score))
            .or_default()
            .push(score);
    }
    for own in by_backend.values().filter(|own| own.len() > 1) {
        rows.push(row(&format!("all {}", count(own.len(), "case")), own));
    }
    print(render::table(&rows, width()));
    for score in scores.iter().filter(|score| !score.unmet.is_empty()) {
        let title = format!("{} on {}:", score.file, backend_label(score));
        print(format!("\n{}", escape_line(&title)));
        for line in score.unmet.iter().flat_map(|reason| reason.lines()) {
            print(format!("  {}", escape_line(line)));
        }
    }
}

/// The sums of scores that share a backend.
fn row(name: &str, scores: &[&Score]) -> Vec<String> {
    let passes: u32 = scores.iter().map(|score| score.passes).sum();
    let runs: u32 = scores.iter().map(|score| score.runs).sum();
    let usage: Usage = scores.iter().map(|score| score.usage).sum();
    let seconds: f64 = scores.iter().map(|score| score.seconds).sum();
    vec![
        escape_line(name),
        escape_line(&backend_label(scores[0])),
        format!("{passes}/{runs}"),
        usage.tokens().to_string(),
        usage
            .usd
            .map_or("unknown".into(), |usd| format!("{usd:.4}")),
        format!("{seconds:.1}"),
    ]
}
