//! The one executor. A capability is compiled once into stages, and a run carries them out. The
//! run owns the id, lock, journal, budget, events and cancellation.

mod answers;
mod applying;
mod arguments;
mod attachments;
mod attribution;
mod cache_key;
mod caller;
mod cancellation;
mod changed;
mod compile;
mod confirm;
mod continuing;
mod drafting;
mod estimate;
mod events;
mod executor;
mod fan_out;
mod guidelines;
mod held;
mod inputs;
mod items;
mod lifecycle;
mod linked;
mod lock;
mod openings;
mod orientation;
mod panel;
mod passes;
mod past_run;
mod planning;
mod prepare;
mod preview;
mod prompts;
#[cfg(test)]
mod properties;
mod reviewing;
mod scheduler;
mod spec;
mod start;
mod undo;
mod values;
mod view;
mod workflow;

use std::sync::Arc;

pub(crate) use self::attachments::Picture;
pub(crate) use self::caller::{Caller, User};
pub(crate) use self::cancellation::Cancellation;
pub(crate) use self::changed::RunChanges;
pub(crate) use self::compile::{CompiledRun, CompiledStage, Purpose, compile};
pub(crate) use self::continuing::Continue;
pub(crate) use self::estimate::Estimate;
pub(crate) use self::held::HeldRun;
pub(crate) use self::passes::FirstRequest;
pub(crate) use self::prepare::PreparedStage;
pub(crate) use self::preview::{StagePreview, preview};
pub(crate) use self::spec::{Options, RunSpec};
pub(crate) use self::undo::{UndoRequest, undo};
use crate::base::private;
use crate::capability::catalog::Catalog;
use crate::config::{BackendSpec, Host};
use crate::model::script::Script;
use crate::review::findings::Report;
use crate::types::{Envelope, FailureKind};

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
        None => BackendSpec::join(spec.options.members(host)),
    };
    let mut envelope = Envelope {
        capability: Some(spec.capability.name.clone()),
        backend: Some(backend),
        ..Envelope::default()
    };
    let request = attribution::for_request(&spec);
    let attempted = Box::pin(start::attempt(spec, host, catalog, caller, &mut envelope)).await;
    let _ = tokio::task::spawn_blocking(private::sweep).await;
    attempted.unwrap_or_else(|failure| {
        let is_by_policy = failure.kind == FailureKind::Policy;
        envelope.fail(failure);
        if is_by_policy && let Err(error) = lifecycle::record_refusal(host, request, &envelope) {
            envelope
                .notices
                .push(format!("this run is not recorded: {error}"));
        }
        Outcome {
            envelope,
            ..Outcome::default()
        }
    })
}
