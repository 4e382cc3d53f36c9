//! The one executor. A run owns the id, lock, journal, budget, events and cancellation, and
//! carries out stages. A stage is one capability under one contract.

mod cache;
mod cancellation;
mod changed;
mod continuing;
mod digest;
mod escalation;
mod estimate;
mod events;
mod findings;
mod guidelines;
mod history;
mod inputs;
mod lifecycle;
mod lock;
mod open_findings;
mod output;
mod panel;
mod past_run;
mod planning;
mod prepare;
mod prompts;
mod scheduler;
mod spec;
mod stage;
mod undo;
mod verdict;
mod workflow;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use self::cancellation::Cancellation;
pub(crate) use self::changed::{Changed, compare_lines};
pub(crate) use self::continuing::Continue;
pub(crate) use self::estimate::Estimate;
use self::history::History;
use self::lifecycle::{Limits, Run};
use self::output::StageOutput;
pub(crate) use self::planning::plan_for;
pub(crate) use self::prepare::{Prepared, plans_for, prepare};
use self::scheduler::{Connections, PassResult, Scheduler};
pub(crate) use self::spec::{Options, RunSpec};
pub(crate) use self::stage::FirstRequest;
pub(crate) use self::undo::undo;
pub(crate) use self::workflow::{PlannedStage, StagePreview, planned_stages, preview};
use crate::base::private;
use crate::base::text::count;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Output;
use crate::config::Host;
use crate::gate::servers::Servers;
use crate::model::script::Script;
use crate::review::findings::{Report, sort};
use crate::review::selection::is_added_secret;
use crate::types::{Envelope, Failure, Sink};

const SCRIPTED: &str =
    "scripted run: the model's turns come from a replay file, and no model was asked";

/// Who watches a run and can end it.
pub(crate) struct Caller {
    pub sink: Sink,
    pub cancellation: Cancellation,
    /// Whether to keep the model's turns.
    pub wants_script: bool,
}

impl Caller {
    pub(crate) fn silent(interrupted: CancellationToken) -> Caller {
        Caller {
            sink: Arc::new(|_| {}),
            cancellation: Cancellation::new(interrupted, None),
            wants_script: false,
        }
    }
}

/// How a run ended.
#[derive(Default)]
pub(crate) struct Outcome {
    pub envelope: Envelope,
    /// The envelope's output, for a capability that reports findings.
    pub report: Option<Report>,
    /// The model's turns, if the caller wanted them.
    pub script: Option<Script>,
}

pub(crate) async fn execute(
    spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    caller: Caller,
) -> Outcome {
    let backend = match spec.options.script {
        Some(_) => "replay".into(),
        None => spec.options.members(host).join(","),
    };
    let mut envelope = Envelope {
        capability: Some(spec.capability.name.clone()),
        backend: Some(backend),
        ..Envelope::default()
    };
    let sweeping = tokio::task::spawn_blocking(private::sweep);
    let attempted = if spec.capability.workflow.is_some() {
        Box::pin(workflow::attempt(
            spec,
            host,
            catalog,
            caller,
            &mut envelope,
        ))
        .await
    } else {
        attempt(spec, host, catalog, caller, &mut envelope).await
    };
    let _ = sweeping.await;
    match attempted {
        Ok(outcome) => outcome,
        Err(failure) => {
            envelope.fail(failure);
            Outcome {
                envelope,
                ..Outcome::default()
            }
        }
    }
}

/// An error means that the run never began: nothing was sent, and nothing is recorded. `known`
/// then holds what was found out before it.
async fn attempt(
    spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    caller: Caller,
    known: &mut Envelope,
) -> Result<Outcome, Failure> {
    // Take the lock before any file is read, since the run that holds it may change them.
    let mut write_lock = None;
    if prepare::will_write(&spec, host, catalog)? {
        let waiting = lock::wait(host, &caller.sink);
        write_lock = Some(caller.cancellation.or(waiting).await?);
    }
    let (prepared, estimate) = prepare_to_run(spec, host, catalog, &caller.cancellation).await?;
    let options = &prepared.spec.options;
    *known = prepared.envelope();

    // With nothing to review, no backend is connected, so no key is needed.
    let plans = if prepared.stage.selection.parts.is_empty() {
        &[]
    } else {
        &prepared.plans[..]
    };
    let connections = Connections::open(plans, host)?;
    estimate.check_fit(options.flags.caps)?;
    estimate.confirm_size(options, &caller.cancellation).await?;
    let starting = Servers::start(plans, host, &prepared.stage.view.rules.secrets);
    let servers = Arc::new(caller.cancellation.or(starting).await?);
    known.granted = &known.granted - &servers.absent;
    let limits = Limits {
        caps: options.flags.caps,
        jobs: options.jobs(),
        passes: estimate.requests as usize,
    };
    let run = Run::start(
        host,
        prepared.stage.view.rules.secrets.clone(),
        prepared.start(limits.passes),
        write_lock,
        None,
        limits,
        caller,
    )?;
    run.use_servers(&servers);
    announce(&run, &prepared);
    if options.script.is_some() {
        run.notice(SCRIPTED);
    }

    let mut envelope = std::mem::take(known);
    let output = match run_stages(&run, &prepared, &connections, &mut envelope).await {
        Ok(output) => output,
        Err(failure) => {
            envelope.fail(failure);
            StageOutput::default()
        }
    };
    servers.close().await;
    Ok(run.finish(envelope, output))
}

/// Prepares a stage on another thread, and estimates its first requests.
async fn prepare_to_run(
    mut spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    cancellation: &Cancellation,
) -> Result<(Prepared, Estimate), Failure> {
    spec.options.will_run = true;
    let (host, catalog) = (host.clone(), catalog.clone());
    let preparing = cancellation.or_blocking(move || {
        let prepared = prepare(spec, &host, &catalog)?;
        if let Some(on_stage) = &prepared.spec.options.on_stage {
            on_stage(&prepared);
        }
        let estimate = prepared.stage.estimate(&host)?;
        Ok((prepared, estimate))
    });
    preparing.await
}

/// Tells the user what they should know before a stage starts.
fn announce(run: &Run, prepared: &Prepared) {
    let stage = &prepared.stage;
    for notice in prepared.notices() {
        run.notice(notice);
    }
    if prepared.open_findings.leaves_nothing_to_do() {
        run.notice("no finding is open, so no model was asked");
    } else if stage.selection.parts.is_empty() {
        run.notice("there is nothing to review, so no model was asked");
    }
    if let Some(notice) = stage.files_without_steps() {
        run.notice(notice);
    }
    if stage.capability.output == Output::Findings
        && run.host.state.is_some()
        && cache::memory_folder(run.host).is_none()
    {
        run.notice("reviews are not remembered, since the state folder lies inside the repository");
    }
}

/// Carries out the capability's stage and then the escalation, and judges how they went.
async fn run_stages(
    run: &Run<'_>,
    prepared: &Prepared,
    connections: &Connections,
    envelope: &mut Envelope,
) -> Result<StageOutput, Failure> {
    let options = &prepared.spec.options;
    let scheduler = Scheduler::new(run, &prepared.stage, connections)?;
    let mut passes: Vec<PassResult> = scheduler.run_steps().await;
    let mut output = output::join(&scheduler, &mut passes).await;
    scheduler.settle().await;

    if let StageOutput::Findings(report) = &mut output {
        let added_secrets = &prepared.stage.selection.added_secrets;
        report.findings.extend(added_secrets.iter().cloned());
        sort(&mut report.findings);
        let mut history = History::load(prepared, run.host);
        history.compare(
            report,
            passes.iter().all(|pass| pass.report.status.finished()),
        );
        let scan = &prepared.stage;
        let before = report.findings.len();
        report.findings = scan
            .baseline
            .hide_known(std::mem::take(&mut report.findings));
        report.hidden = before - report.findings.len();
        // The model was told to leave out what is dismissed, so its silence proves no fix.
        report.fixed = scan.baseline.hide_known(std::mem::take(&mut report.fixed));
        if options.baseline.is_some() {
            let hidden = count(report.hidden, "known finding");
            run.notice(format!("the baseline hides {hidden}"));
        }
        if let Some(cache) = &scan.cache {
            report.cached = cache.settled_files(scan);
        }
        if let Some(plan) = &prepared.escalation {
            // No model may reject a secret: it has not seen the value.
            let secrets: Vec<_> = report
                .findings
                .extract_if(.., |finding| is_added_secret(finding))
                .collect();
            let mut stage = escalation::stage(scan, plan, &report.findings);
            stage.schedule(run.host, options.fresh, escalation::is_complete)?;
            let scheduler = Scheduler::new(run, &stage, connections)?;
            let mut judging = scheduler.run_steps().await;
            scheduler.settle().await;
            escalation::apply(report, &mut judging);
            report.findings.extend(secrets);
            sort(&mut report.findings);
            passes.append(&mut judging);
        }
        if let Err(error) = history.save(report) {
            run.notice(format!("this review is not remembered: {error}"));
        }
        if let Some(threshold) = options.fail_on {
            verdict::fail_on(threshold, report, envelope);
        }
    }
    if let StageOutput::Value(answer) = &output
        && let Some(notice) = prepared.open_findings.unanswered(answer)
    {
        run.notice(notice);
    }
    verdict::of_passes(passes, prepared, envelope);
    if let Some(failure) = run.ledger.overrun() {
        envelope.fail(failure);
    }
    Ok(output)
}
