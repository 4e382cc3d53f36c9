//! The one executor. A run owns the id, lock, journal, budget, events and cancellation, and
//! carries out stages. A stage is one capability under one contract.

mod applying;
mod baseline;
mod cache;
mod cancellation;
mod changed;
mod continuing;
mod digest;
mod escalation;
mod estimate;
mod events;
mod execution;
mod findings;
mod guidelines;
mod history;
mod inputs;
mod lifecycle;
mod linked;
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

pub(crate) use self::baseline::remember_dismissal;
pub(crate) use self::cancellation::Cancellation;
pub(crate) use self::changed::Changed;
pub(crate) use self::continuing::Continue;
pub(crate) use self::estimate::Estimate;
use self::execution::{announce, prepare_to_run, run_stages};
use self::lifecycle::{Limits, Run};
use self::output::StageOutput;
pub(crate) use self::planning::plan_for;
pub(crate) use self::prepare::{Prepared, plans_for, prepare};
use self::scheduler::Connections;
pub(crate) use self::spec::{Options, RunSpec};
pub(crate) use self::stage::FirstRequest;
pub(crate) use self::undo::undo;
pub(crate) use self::workflow::{PlannedStage, StagePreview, planned_stages, preview};
use crate::base::private;
use crate::capability::catalog::Catalog;
use crate::config::Host;
use crate::gate::servers::Servers;
use crate::model::script::Script;
use crate::review::findings::Report;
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
    // Sweep last, when a thread is idle. At the start it would take a new one, and a core.
    let _ = tokio::task::spawn_blocking(private::sweep).await;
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
