//! A workflow as one run: all stages are checked, and then carried out in rounds.

mod command;
mod preflight;
mod preview;
#[cfg(test)]
mod properties;
mod rounds;
mod runner;
mod stage_spec;
mod values;

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::json;

pub(crate) use self::preflight::{PlannedStage, planned_stages};
pub(crate) use self::preview::{StagePreview, preview};
use self::runner::Runner;
pub(crate) use self::stage_spec::Setting;
use super::continuing::{CONTINUES, Continue, Earlier};
use super::lifecycle::{Limits, Run};
use super::output::StageOutput;
use super::{Caller, Outcome, Prepared, RunSpec, inputs, lock, prepare, verdict};
use crate::capability::catalog::Catalog;
use crate::config::Host;
use crate::gate::servers::Servers;
use crate::types::{Envelope, Failure, StageReport, Start};

/// Asks the user whether a stage may start. It is given the stage's name and the results since it
/// last asked, and may block.
pub(crate) type Confirm = Arc<dyn Fn(&str, &[StageReport]) -> bool + Send + Sync>;

pub(crate) type OnStage = Arc<dyn Fn(&Prepared) + Send + Sync>;

/// An error means that the run never began. `known` then holds what was found out before it.
pub(super) async fn attempt(
    mut spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    caller: Caller,
    known: &mut Envelope,
) -> Result<Outcome, Failure> {
    take_up_earlier(&mut spec, host)?;
    let stages = preflight::check(&spec, host, catalog)?;
    *known = envelope_of(&spec, &stages);
    let mut write_lock = None;
    if stages.iter().any(PlannedStage::writes) {
        let waiting = lock::wait(host, &caller.sink);
        write_lock = Some(caller.cancellation.or(waiting).await?);
    }
    let (own_spec, own_host) = (spec.clone(), host.clone());
    let discovering = move || prepare::secrets_for(&own_spec, &own_host);
    let secrets = caller.cancellation.or_blocking(discovering).await?;

    // Start the servers once, so that all stages share them and none begins if one is missing.
    let mut plans = Vec::new();
    for stage in stages.iter().filter(|stage| !stage.is_command) {
        plans.extend(stage.plans.iter().flatten().cloned());
    }
    let starting = Servers::start(&plans, host, &secrets);
    let servers = Arc::new(caller.cancellation.or(starting).await?);
    known.granted = &known.granted - &servers.absent;

    let options = &spec.options;
    let limits = Limits {
        caps: options.flags.caps,
        jobs: options.jobs(),
        passes: options.jobs(),
    };
    let start = start_of(&spec, &stages)?;
    let run = Run::start(host, secrets, start, write_lock, None, limits, caller)?;
    run.use_servers(&servers);
    for notice in &options.notices {
        run.notice(notice);
    }
    if options.script.is_some() {
        run.notice(super::SCRIPTED);
    }

    let runner = Runner::new(&run, host, catalog, std::mem::take(known));
    let (mut envelope, output) = runner.run_workflow(&spec).await;
    if let (Some(threshold), StageOutput::Findings(report)) = (options.fail_on, &output) {
        verdict::fail_on(threshold, report, &mut envelope);
    }
    servers.close().await;
    Ok(run.finish(envelope, output))
}

/// Under `--continue`, takes the earlier run's inputs, and counts what it changed as this run's
/// work, so that a review covers it.
fn take_up_earlier(spec: &mut RunSpec, host: &Host) -> Result<(), Failure> {
    if let Some(earlier) = Earlier::take_up(spec, host)? {
        spec.options.setting.changed_before = earlier.changes();
    }
    Ok(())
}

/// The envelope with what is known before the first stage.
fn envelope_of(spec: &RunSpec, stages: &[PlannedStage]) -> Envelope {
    let mut envelope = Envelope {
        capability: Some(spec.capability.name.clone()),
        ..Envelope::default()
    };
    let mut backends = IndexSet::new();
    let mut models = IndexSet::new();
    for stage in stages {
        for plan in stage.plans.iter().flatten() {
            envelope.granted.extend(plan.granted.clone());
            if !stage.is_command {
                backends.insert(plan.backend.clone());
                models.insert(plan.model.clone());
            }
        }
    }
    if !backends.is_empty() {
        envelope.backend = Some(Vec::from_iter(backends).join(","));
    }
    if models.len() == 1 {
        envelope.model = models.pop().flatten();
    }
    envelope
}

/// The first event of the record.
fn start_of(spec: &RunSpec, stages: &[PlannedStage]) -> Result<Start, Failure> {
    let mut plans = Vec::new();
    for stage in stages {
        for plan in stage.plans.iter().flatten() {
            let mut described = json!(**plan);
            described["stage"] = json!(stage.path);
            plans.push(described);
        }
    }
    let mut inputs = inputs::complete(spec)?;
    if let Some(Continue::Run(id)) = &spec.options.continues {
        inputs.insert(CONTINUES.into(), id.clone().into());
    }
    Ok(Start {
        steps: plans.len(),
        plans,
        ..spec.start(inputs)
    })
}
