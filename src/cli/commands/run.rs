//! `yori-code CAPABILITY`.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};

use clap::FromArgMatches;
use serde::Deserialize;
use serde_json::Value;

use super::{dry_run, run_files};
use crate::base::text::{decode, escape_controls, escape_line};
use crate::capability::manifest::{Capability, InputKind, Output};
use crate::cli::args::{Format, RunArgs};
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json, print_raw, width};
use crate::cli::{CommandResult, interruptible, invocation, progress, render, usage};
use crate::review::findings::Report;
use crate::review::formats;
use crate::run::{Caller, Cancellation, Options, RunSpec, execute};
use crate::types::{Envelope, Event, Failure, FailureKind};
use crate::workspace::secrets::without_private_keys;
use crate::workspace::{MAX_FILE_BYTES, repository_root};

pub fn run(context: &Context, name: &str, words: Vec<OsString>) -> CommandResult {
    let (found, catalog) = context.capability(name)?;
    let capability = &found.capability;
    let parsed = invocation::command_for(capability)
        .try_get_matches_from(words)
        .and_then(|matches| Ok((RunArgs::from_arg_matches(&matches)?, matches)));
    let (args, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return usage(error),
    };
    check_flags_apply(&args, capability)?;
    let (steps, inputs) = invocation::inputs_from(&matches, capability)?;
    let format = if context.json {
        Format::Json
    } else {
        args.output.format
    };
    let (record, new_baseline) = (
        run_files::destination(context, &args.output.record)?,
        run_files::destination(context, &args.findings.write_baseline)?,
    );

    let mut options = Options {
        script: args
            .output
            .replay
            .map(|path| run_files::read_script(&context.path(path)))
            .transpose()?,
        diff: args.files.diff,
        exclude: args.files.exclude,
        chain: args.steps.chain,
        jobs: args.steps.jobs.map(usize::from),
        assign: args.steps.assign,
        escalate: args.findings.escalate,
        fail_on: args.findings.fail_on,
        ..args.plan.options(args.consent.yes)
    };
    options.flags.staged = args.files.staged;
    if let Some(path) = args.findings.baseline {
        options.baseline = run_files::read_baseline(context, &path, &mut options.notices)?;
    }
    let shadowed = catalog.shadowed_file(&found);
    options.notices.extend(shadowed.map(|file| {
        format!(
            "{file} is not used, since a workspace cannot replace `{name}`; `yori-code run {file}` runs it"
        )
    }));
    let mut request = RunSpec {
        capability: capability.clone(),
        inputs,
        folder: context.folder.clone(),
        stdin: None,
        steps,
        options,
    };
    let host = context.host()?;
    if args.output.dry_run {
        return dry_run::show(context, with_stdin(request)?, &host, &catalog);
    }
    if !context.json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
        let plan_of = |spec: &&str| {
            crate::run::plan_for(
                capability,
                spec,
                request.options.model.as_deref(),
                &request.options,
                &host,
                &catalog,
            )
            .err()
        };
        let question = request
            .options
            .members(&host)
            .iter()
            .filter_map(plan_of)
            .find(|refusal| refusal.kind == FailureKind::NeedsConsent);
        request.options.flags.consent |= question.is_some_and(|refusal| ask(&refusal.message));
    }

    let events_on_stdout = args.output.events && format == Format::Human;
    let sink = if args.output.events {
        progress::stream(events_on_stdout)
    } else {
        progress::display()
    };
    let caller_sink = sink.clone();
    let (mut envelope, script) = interruptible(|interrupted| async {
        let cancellation =
            Cancellation::new(interrupted.clone(), request.options.flags.caps.seconds);
        let request = cancellation.or_blocking(|| with_stdin(request)).await?;
        Ok(execute(
            request,
            &host,
            &catalog,
            Caller {
                sink: caller_sink,
                interrupted,
                wants_script: record.is_some(),
            },
        )
        .await)
    })?;
    let report = Report::deserialize(&envelope.output)
        .ok()
        .filter(|_| capability.output == Output::Findings);
    run_files::save(
        &mut envelope,
        record.zip(script),
        new_baseline.zip(report.as_ref()),
    );
    if args.output.events && envelope.run_id.is_none() {
        sink(&Event::RunFinished {
            envelope: Box::new(envelope.clone()),
        });
    }
    if !events_on_stdout {
        present(
            &envelope,
            report.map(|report| as_code_hosts_name_it(report, format, context)),
            format,
        );
    }
    if format != Format::Json && !args.output.events {
        eprint(render::trailer::render(&envelope));
    }
    Ok(envelope.status)
}

pub fn present(envelope: &Envelope, report: Option<Report>, format: Format) {
    match (format, report) {
        (Format::Json, _) => print_json(envelope),
        (Format::Sarif, report) => print_json(&formats::sarif::render(
            &report.unwrap_or_default(),
            envelope,
        )),
        (Format::Github, report) => print_raw(&formats::github::render(
            &report.unwrap_or_default(),
            envelope,
        )),
        (Format::Markdown, report) => print(formats::markdown::render(
            &report.unwrap_or_default(),
            envelope,
        )),
        (Format::Human, Some(report)) => print(render::human::render(&report, envelope, width())),
        (Format::Human, None) => match &envelope.output {
            Value::Null => {}
            Value::String(text) => print(escape_controls(text)),
            value => print_json(value),
        },
    }
}

/// They resolve an annotation's path from the repository's root, which `-C` may be below.
fn as_code_hosts_name_it(mut report: Report, format: Format, context: &Context) -> Report {
    let root = context.workspace.root();
    let below = repository_root(root).and_then(|top| root.strip_prefix(top).ok());
    if let (Some(below), Format::Sarif | Format::Github) = (below, format) {
        let findings = report.findings.iter_mut().chain(&mut report.rejected);
        findings
            .for_each(|finding| finding.file = below.join(&finding.file).to_string_lossy().into());
    }
    report
}

/// A flag that did nothing would let a user believe in a gate that is not there.
fn check_flags_apply(args: &RunArgs, capability: &Capability) -> Result<(), Failure> {
    let (files, findings) = (&args.files, &args.findings);
    let for_files = [
        ("--staged", files.staged),
        ("--diff", files.diff.is_some()),
        ("--exclude", !files.exclude.is_empty()),
    ];
    let for_findings = [
        ("--fail-on", findings.fail_on.is_some()),
        ("--baseline", findings.baseline.is_some()),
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
    if capability.output != Output::Findings {
        refuse(&for_findings, "findings as its output")?;
    }
    Ok(())
}

/// Stdin is read only for `-`: as a file, or as the text of a string input.
fn with_stdin(mut request: RunSpec) -> Result<RunSpec, Failure> {
    let is_dash = |value: &Value| {
        value == "-"
            || value
                .as_array()
                .is_some_and(|paths| paths.iter().any(|path| path == "-"))
    };
    let mut takers = request
        .inputs
        .iter_mut()
        .filter(|(_, value)| is_dash(value));
    let Some((_, value)) = takers.next() else {
        return Ok(request);
    };
    if takers.next().is_some() {
        return Err(Failure::refused("only one input can be `-`"));
    }
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Failure::refused(format!("cannot read stdin: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Failure::refused(format!(
            "stdin has more than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    } else if value.is_string() {
        *value = without_private_keys(&decode(&bytes).0)
            .replace("\r\n", "\n")
            .into();
    } else {
        request.stdin = Some(bytes);
    }
    Ok(request)
}

fn ask(why: &str) -> bool {
    eprint(format!("{}\nAllow it? [y/N]", escape_line(why)));
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer).is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
