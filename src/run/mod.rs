//! The one executor: a request becomes plans, steps and parts, and ends in an envelope.

mod conclude;
mod crew;
mod escalation;
mod log;
mod panel;
mod past_run;
mod prepare;
mod request;
mod review;
mod steps;
mod undo;

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::crew::Cancellation;
use self::crew::{Crew, Member};
use self::log::Log;
pub use self::panel::plan_for;
pub use self::prepare::{Prepared, prepare};
pub use self::request::{Options, RunSpec};
pub use self::undo::undo;
use crate::backend::{Ledger, Runner};
use crate::capability::catalog::Catalog;
use crate::config::Host;
use crate::gate::Gate;
use crate::model::script::Script;
use crate::plan::Plan;
use crate::types::{Envelope, Failure, Sink, Start};

const DEFAULT_JOBS: usize = 8;

/// Who watches a run and can end it.
pub struct Caller {
    pub sink: Sink,
    pub interrupted: CancellationToken,
    /// Whether to keep the model's turns.
    pub wants_script: bool,
}

impl Caller {
    pub fn silent(interrupted: CancellationToken) -> Caller {
        Caller {
            sink: Arc::new(|_| {}),
            interrupted,
            wants_script: false,
        }
    }
}

pub async fn execute(
    request: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    caller: Caller,
) -> (Envelope, Option<Script>) {
    let mut envelope = Envelope {
        capability: Some(request.capability.name.clone()),
        ..Envelope::default()
    };
    envelope.backend = Some(if request.options.script.is_some() {
        "replay".into()
    } else {
        request.options.members(host).join(",")
    });
    match attempt(request, host, catalog, caller, &mut envelope).await {
        Ok(script) => (envelope, script),
        Err(failure) => {
            envelope.fail(failure);
            (envelope, None)
        }
    }
}

/// An error means that the run never began: nothing was sent, and nothing is recorded.
async fn attempt(
    request: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    caller: Caller,
    envelope: &mut Envelope,
) -> Result<Option<Script>, Failure> {
    let (caps, jobs) = (
        request.options.flags.caps,
        request.options.jobs.unwrap_or(DEFAULT_JOBS),
    );
    let cancellation = Cancellation::new(caller.interrupted, caps.seconds);
    let (own_host, catalog) = (host.clone(), catalog.clone());
    let preparing = cancellation.or_blocking(move || {
        let prepared = prepare(request, &own_host, &catalog)?;
        prepared
            .estimate(&own_host)
            .map(|estimate| (prepared, estimate))
    });
    let (prepared, estimate) = preparing.await?;
    let (options, plans) = (&prepared.request.options, &prepared.panel.plans);
    *envelope = prepared.envelope();

    // With nothing to review, no key is needed.
    let working = if estimate.requests == 0 {
        &[][..]
    } else {
        plans
    };
    let runners = working
        .iter()
        .map(|plan| Runner::connect(plan, host, options.script.as_ref()))
        .collect::<Result<Vec<_>, _>>()?;
    prepared.check_fit(&estimate)?;
    let lock = if working.iter().any(|plan| plan.writes()) {
        Some(cancellation.or(log::lock(host, &caller.sink)).await?)
    } else {
        None
    };
    let log = Log::open(
        host,
        start_of(&prepared, estimate.requests),
        lock,
        None,
        &caller.sink,
    )?;
    options
        .notices
        .iter()
        .chain(&prepared.selection.notices)
        .chain(plans.iter().flat_map(|plan| &plan.notices))
        .for_each(|notice| log.notice(notice));
    if options.script.is_some() {
        log.notice(
            "scripted run: the model's turns come from a replay file, and no model was asked",
        );
    }
    if estimate.requests == 0 {
        log.notice("there is nothing to review, so no model was asked");
    }

    let member = |(runner, plan): (Runner, &Arc<Plan>)| {
        Ok(Member::new(
            runner,
            Gate::new(
                plan.clone(),
                host,
                prepared.view.clone(),
                log.journal.clone(),
                log.sink.clone(),
            )?,
        ))
    };
    let mut script = None;
    match runners.into_iter().zip(plans).map(member).collect() {
        Err(failure) => envelope.fail(failure),
        Ok(members) => {
            let crew = Crew {
                prepared: &prepared,
                members,
                sink: log.sink.clone(),
                cancellation,
                ledger: Arc::new(Ledger::new(caps, jobs.min(estimate.requests as usize))),
                slots: Semaphore::new(jobs),
                script: caller.wants_script.then(Mutex::default),
                violated: CancellationToken::new(),
            };
            let steps = crew
                .perform_steps(prepared.request.capability.output.answer_schema().as_ref())
                .await;
            crew.conclude(steps, &log, envelope).await;
            for member in &crew.members {
                member.gate.settle().await;
            }
            script = crew.script.and_then(|script| script.into_inner().ok());
        }
    }
    *envelope = log.close(host, std::mem::take(envelope));
    Ok(script)
}

fn start_of(prepared: &Prepared, steps: u64) -> Start {
    let options = &prepared.request.options;
    let mut inputs = prepared.inputs.clone();
    inputs.extend(
        options
            .diff
            .as_ref()
            .map(|revision| ("--diff".to_owned(), json!(revision))),
    );
    inputs.extend(
        options
            .flags
            .staged
            .then(|| ("--staged".to_owned(), json!(true))),
    );
    Start {
        capability: prepared.request.capability.name.clone(),
        inputs: inputs.into(),
        plans: prepared
            .panel
            .plans
            .iter()
            .map(|plan| json!(**plan))
            .collect(),
        steps: steps as usize,
        about: prepared.about.clone(),
        allowed_secrets: options.flags.allowed_secrets.clone(),
        ..Start::default()
    }
}
