//! Takes a request through all that can still refuse it, and then begins the run.

use std::sync::Arc;

use serde_json::json;

use super::attribution;
use super::compile::{Work, in_stage};
use super::executor::Executor;
use super::lifecycle::Run;
use super::prepare::prepare;
use super::{Caller, CompiledRun, Outcome, PreparedStage, Purpose, RunSpec, compile, continuing};
use crate::base::text::escape_line;
use crate::capability::catalog::Catalog;
use crate::config::Host;
use crate::gate::servers::Servers;
use crate::types::{Envelope, Failure, FailureKind, Start};

const SCRIPTED: &str =
    "scripted run: the model's turns come from a replay file, and no model was asked";

/// An error means that the run never began: nothing was sent. `known` then holds what was found out
/// before it.
pub(super) async fn attempt(
    spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    caller: Caller,
    known: &mut Envelope,
) -> Result<Outcome, Failure> {
    let cancellation = caller.cancellation.clone();
    let (own_host, catalog, ask) = (host.clone(), catalog.clone(), caller.user.ask);
    let compiling = move || compile_with_consent(spec, &own_host, &catalog, ask);
    let compiled = Arc::new(cancellation.or_blocking(compiling).await?);
    *known = compiled.envelope();
    let mut draft_source = compiled.draft_source()?;

    // A run that is one model stage is prepared before it begins. A mistyped path then leaves no
    // record, and with nothing to review no backend is connected, so no key is needed. One
    // that continues a held run must wait for its draft, which has the files that it is to see.
    let mut first = None;
    let mut stages = compiled.stages();
    if let Work::Model(stage) = &compiled.root.work
        && compiled.held_run().is_none()
    {
        let (run, own) = (compiled.clone(), stage.clone());
        let preparing = move || prepare(&run, &own, run.root_call(), None);
        let prepared = cancellation.or_blocking(preparing).await?;
        known.skipped.clone_from(&prepared.selection.skipped);
        let (run, stage, user) = (compiled.clone(), stage.clone(), caller.user.clone());
        let admitting = move || run.admit(&stage, prepared, &user);
        let prepared = first.insert(cancellation.or_blocking(admitting).await?);
        if prepared.selection.parts.is_empty() {
            stages.clear();
            draft_source = None;
        }
    }
    // Connect all backends and start all servers now, so that no stage begins if one is missing.
    let mut plans = Vec::new();
    for stage in stages {
        if let Work::Model(model) = &stage.work {
            let connected = model.connect(host);
            connected.map_err(|why| in_stage(&stage.label, why))?;
            plans.extend(model.plans.clone());
        }
    }
    let starting = Servers::start(&plans, host, &compiled.secrets);
    let servers = Arc::new(cancellation.or(starting).await?);
    known.granted = &known.granted - &servers.absent;

    let start = first_event(&compiled, first.as_ref());
    let mut run = Run::start(&compiled, servers.clone(), start, caller)?;
    if let Some(source) = draft_source {
        run.use_draft(&compiled, source)?;
    }
    for notice in servers.notices.iter().chain(&compiled.spec.notices) {
        run.notice(notice);
    }
    if compiled.spec.options.script.is_some() {
        run.notice(SCRIPTED);
    }
    let mut envelope = std::mem::take(known);
    let output = Executor::new(&run, &compiled)
        .run(first, &mut envelope)
        .await;
    servers.close().await;
    let saved_bytes = run.conclude_draft(&compiled, &mut envelope).await;
    Ok(run.finish(envelope, output, saved_bytes))
}

/// Compiles the run, and asks the user if a stage would be refused for want of `--yes`.
fn compile_with_consent(
    mut spec: RunSpec,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
    ask: Option<fn(&str) -> bool>,
) -> Result<CompiledRun, Failure> {
    let mut compiled = compile(spec.clone(), Purpose::Run, host, catalog)?;
    let mut wishes = Vec::new();
    for refusal in compiled.stages().iter().filter_map(|stage| stage.refusal()) {
        if refusal.kind == FailureKind::NeedsConsent {
            wishes.push(escape_line(&refusal.message));
        }
    }
    if !wishes.is_empty()
        && ask.is_some_and(|ask| ask(&format!("{}\nAllow it?", wishes.join("\n"))))
    {
        spec.options.flags.consent = true;
        compiled = compile(spec, Purpose::Run, host, catalog)?;
        // The user agreed to the contract only, so a stage with `confirm` must still ask.
        compiled.is_confirmed_by_yes = false;
    }
    compiled.check()?;
    Ok(compiled)
}

/// The first event of the record. `first` is the run's one stage, if it is prepared already.
fn first_event(compiled: &CompiledRun, first: Option<&PreparedStage>) -> Start {
    let mut plans = Vec::new();
    for stage in compiled.stages() {
        for plan in stage.plans() {
            let mut described = json!(**plan);
            // A workflow's stages learn their inputs only as they start.
            let known = stage
                .arguments
                .as_ref()
                .map(|arguments| plan.with_paths(&arguments.paths));
            described["readable"] = json!(known.as_ref().unwrap_or(plan).readable());
            if !stage.label.is_root() {
                described["stage"] = stage.label.to_string().into();
            }
            plans.push(described);
        }
    }
    let (spec, host) = (&compiled.spec, &compiled.host);
    let mut inputs = match first {
        Some(prepared) => prepared.call.arguments.inputs.clone(),
        None => compiled.root_call().arguments.inputs,
    };
    inputs.append(&mut continuing::flags_to_record(compiled));
    let folder = spec.folder.strip_prefix(host.workspace.root()).ok();
    let mut request = attribution::for_request(spec);
    let known = compiled.range.as_ref().and_then(|range| range.head());
    request.commit = known.or_else(|| compiled.secrets.head_commit().map(String::from));
    Start {
        capability: spec.capability.name.clone(),
        inputs: inputs.into(),
        folder: folder.map(|folder| folder.to_string_lossy().into()),
        steps: first.map_or(plans.len(), |prepared| prepared.passes.len()),
        plans,
        about: first.and_then(|prepared| prepared.about.clone()),
        attribution: attribution::with_machine(request, host),
        encodings: spec.options.flags.encodings.clone(),
        allowed_secrets: spec.options.flags.allowed_secrets.clone(),
        ..Start::default()
    }
}
