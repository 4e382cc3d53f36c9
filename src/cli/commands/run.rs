//! `yori-code CAPABILITY`.

use std::ffi::OsString;
use std::io::IsTerminal;

use clap::FromArgMatches;
use serde_json::Value;

use super::run_files::Destinations;
use super::{dry_run, run_files, stdin};
use crate::authoring::pack;
use crate::base::text::escape_controls;
use crate::capability::manifest::{Capability, InputKind, Output};
use crate::cli::args::{Format, RunArgs};
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json, print_raw, width};
use crate::cli::{CommandResult, ask, interruptible, invocation, progress, render, usage};
use crate::config::Host;
use crate::review;
use crate::review::FileSource;
use crate::review::findings::Report;
use crate::review::formats::LowFindings;
use crate::review::{ReviewOptions, formats};
use crate::run::{Caller, Cancellation, Continue, Options, Outcome, RunSpec, User, execute};
use crate::run::{Picture, RunChanges};
use crate::types::{Envelope, Event, Failure, StageReport};
use crate::workspace::repository_root;

pub(crate) fn run(context: &Context, name: &str, words: Vec<OsString>) -> CommandResult {
    let (found, catalog) = context.capability(name)?;
    let capability = &found.capability;
    let has_dash = words.iter().any(|word| word == "-");
    let parsed = invocation::command_for(capability)
        .try_get_matches_from(words)
        .and_then(|matches| Ok((RunArgs::from_arg_matches(&matches)?, matches)));
    let (args, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return usage(error),
    };
    check_flags_apply(&args, capability)?;
    let (mut steps, inputs) = invocation::inputs_from(&matches, capability)?;
    check_steps_are_not_paths(&steps, capability, context)?;
    steps.extend(args.steps.step.clone());
    let format = if context.json {
        Format::Json
    } else {
        args.output.format
    };
    let low = if args.findings.all {
        LowFindings::Whole
    } else {
        LowFindings::Folded
    };
    let events = args.output.events;
    let dry_run = args.output.dry_run;
    let destinations = Destinations {
        script: run_files::destination(context, &args.output.record)?,
        baseline: run_files::destination(context, &args.findings.write_baseline)?,
    };
    let mut notices = Vec::from_iter(pack::notice_of_edits(&catalog));
    let options = options_from(args, context, &mut notices)?;
    if let Some(file) = catalog.shadowed_file(&found) {
        notices.push(format!(
            "{file} is not used, since a workspace cannot replace `{name}`; \
             `yori-code run {file}` runs it"
        ));
    }
    let spec = RunSpec {
        inputs,
        steps,
        notices,
        ..RunSpec::new(capability.clone(), context.folder.clone(), options)
    };
    let host = context.host()?;
    if dry_run {
        return dry_run::show(
            context,
            stdin::take(spec, has_dash, &host)?,
            &host,
            &catalog,
        );
    }
    let mut user = User::default();
    if ask::can_ask(context) {
        user.ask = Some(ask::confirm);
        user.confirm = Some(std::sync::Arc::new(confirm_stage));
    }

    let events_on_stdout = events && format == Format::Human;
    let sink = if events {
        progress::stream(events_on_stdout)
    } else {
        progress::display()
    };
    let mut outcome = interruptible(|interrupted| async {
        let cancellation = Cancellation::new(interrupted, spec.options.flags.caps.seconds);
        let own_host = host.clone();
        let reading = move || stdin::take(spec, has_dash, &own_host);
        let spec = cancellation.or_blocking(reading).await?;
        let caller = Caller {
            sink: sink.clone(),
            cancellation,
            wants_script: destinations.script.is_some(),
            user,
        };
        Ok(execute(spec, &host, &catalog, caller).await)
    })?;
    destinations.save(&mut outcome);
    let Outcome {
        envelope,
        mut report,
        ..
    } = outcome;
    // A run that never began has sent no event, and the stream must still end with the envelope.
    if events && envelope.run_id.is_none() {
        sink(&Event::RunFinished {
            envelope: Box::new(envelope.clone()),
        });
    }
    if report.is_none()
        && matches!(format, Format::Rdjson | Format::Gitlab)
        && let Ok(store) = host.store()
    {
        report = Some(Report {
            unchecked: review::left_open(&store, &host.workspace, &capability.name),
            ..Report::default()
        });
    }
    if let Some(report) = &mut report
        && !matches!(format, Format::Human | Format::Json | Format::Markdown)
    {
        rebase_paths(report, format, context);
    }
    if !events_on_stdout {
        present(&envelope, report, format, low);
    }
    if format != Format::Json && !events {
        eprint(trailer(&envelope, &context.program, &host));
    }
    Ok(envelope.status)
}

/// On a terminal, each changed file also has its counts of lines.
fn trailer(envelope: &Envelope, program: &str, host: &Host) -> String {
    if std::io::stderr().is_terminal()
        && !envelope.changes.is_empty()
        && let Some(id) = &envelope.run_id
        && let Ok(store) = host.store()
        && let Ok(changes) = RunChanges::read(&store.run(id))
    {
        let stat = |path: &str| render::diff::stat(path, &changes.set, &store.objects());
        return render::trailer::render(envelope, program, stat);
    }
    render::trailer::render(envelope, program, |_| None)
}

fn options_from(
    args: RunArgs,
    context: &Context,
    notices: &mut Vec<String>,
) -> Result<Options, Failure> {
    let mut options = Options {
        trust: context.trust.clone(),
        exclude: args.files.exclude,
        hold: args.hold,
        mode: args.steps.mode(),
        confirm: args.confirm,
        review: ReviewOptions {
            // A recorded script must hold the turns of every pass.
            fresh: args.findings.fresh || args.output.record.is_some(),
            fail_on: args.findings.fail_on,
            baseline: None,
            writes_baseline: args.findings.write_baseline.is_some(),
        },
        jobs: args.steps.jobs.map(usize::from),
        assign: args.steps.assign,
        escalate: args.findings.escalate,
        ..args.plan.options(args.consent.yes)
    };
    options.continues = args
        .continues
        .map(|run| run.map_or(Continue::Last, Continue::Run));
    options.flags.source = FileSource::from_flags(args.files.staged, args.files.diff);
    for path in args.attach {
        options.pictures.push(Picture::read(&context.path(path))?);
    }
    if let Some(path) = args.output.replay {
        options.script = Some(run_files::read_script(&context.path(path))?);
    }
    if let Some(path) = args.findings.baseline {
        options.review.baseline = run_files::read_baseline(context, &path, notices)?;
    }
    Ok(options)
}

fn confirm_stage(stage: &str, results: &[StageReport]) -> bool {
    for result in results {
        eprint(render::stages::result(result));
    }
    ask::confirm(&format!("Go on with the stage `{stage}`?"))
}

pub(crate) fn present(
    envelope: &Envelope,
    report: Option<Report>,
    format: Format,
    low: LowFindings,
) {
    let is_review = report.is_some();
    let report = &report.unwrap_or_default();
    match format {
        Format::Json => print_json(envelope),
        Format::Sarif => print_json(&formats::sarif::render(report, envelope)),
        Format::Gitlab => print_json(&formats::gitlab::render(report, envelope)),
        Format::Rdjson => print_json(&formats::rdjson::render(report, envelope, low)),
        Format::Github => print_raw(&formats::github::render(report, envelope, low)),
        Format::Markdown => print(formats::markdown::render(report, envelope, low)),
        Format::Human if is_review => print(render::human::render(report, envelope, low, width())),
        Format::Human => match &envelope.output {
            Value::Null => {}
            Value::String(text) if std::io::stdout().is_terminal() => {
                print(render::markdown::render(text, width()));
            }
            Value::String(text) => print(escape_controls(text)),
            value => print_json(value),
        },
    }
}

/// Code hosts count a path from the top of the repository, which `-C` may be below. reviewdog counts
/// it from the folder that it runs in, which is taken to be ours.
fn rebase_paths(report: &mut Report, format: Format, context: &Context) {
    let root = context.workspace.root();
    let top = repository_root(root).unwrap_or(root);
    let start = match std::env::current_dir() {
        Ok(folder) if format == Format::Rdjson && folder.starts_with(top) => folder,
        _ => top.to_owned(),
    };
    let lists = [
        &mut report.findings,
        &mut report.rejected,
        &mut report.unchecked,
    ];
    for finding in lists.into_iter().flatten() {
        let file = root.join(&finding.file);
        for (levels, folder) in start.ancestors().enumerate() {
            if let Ok(below) = file.strip_prefix(folder) {
                finding.file = format!("{}{}", "../".repeat(levels), below.display());
                break;
            }
        }
    }
}

/// Refuses a flag that this capability has no use for.
/// A flag that did nothing would let a user believe in a gate that is not there.
fn check_flags_apply(args: &RunArgs, capability: &Capability) -> Result<(), Failure> {
    let files = &args.files;
    let findings = &args.findings;
    let for_files = [
        ("--staged", files.staged),
        ("--diff", files.diff.is_some()),
        ("--exclude", !files.exclude.is_empty()),
    ];
    let for_reviews = [
        ("--fail-on", findings.fail_on.is_some()),
        ("--all", findings.all),
        ("--baseline", findings.baseline.is_some()),
    ];
    let for_findings = [
        ("--write-baseline", findings.write_baseline.is_some()),
        (
            "this --format",
            !matches!(args.output.format, Format::Human | Format::Json),
        ),
    ];
    let refuse = |flags: &[(&str, bool)], need: &str| match flags.iter().find(|(_, given)| *given) {
        Some((flag, _)) => Err(Failure::refused(format!(
            "{flag} needs {need}, which `{}` does not have",
            capability.name
        ))),
        None => Ok(()),
    };
    if capability.input_of_kind(InputKind::Files).is_none() {
        refuse(&for_files, "a `files` input")?;
    }
    if !capability.has_review() {
        refuse(&for_reviews, "findings as its output")?;
    }
    if capability.output != Output::Findings {
        refuse(&for_findings, "findings as its output")?;
    }
    Ok(())
}

/// Refuses a bare word that is both a step and a path, since either guess would review the
/// wrong thing.
fn check_steps_are_not_paths(
    words: &[String],
    capability: &Capability,
    context: &Context,
) -> Result<(), Failure> {
    if capability.input_of_kind(InputKind::Files).is_some()
        && let Some(word) = words.iter().find(|word| context.path(word).exists())
    {
        return Err(
            Failure::refused(format!("`{word}` is both a step and a path")).hint(format!(
                "write `--step {word}` for the step, or `./{word}` for the path"
            )),
        );
    }
    Ok(())
}
