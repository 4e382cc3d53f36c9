//! A run from its start to its end, with all that its stages share.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::answers::StageOutput;
use super::applying::beyond_undo;
use super::drafting::DraftSource;
use super::events::{Events, unrecorded};
use super::executor::RunResults;
use super::lock::unwritable;
use super::{Caller, Cancellation, CompiledRun, Outcome, User, attribution};
use crate::backend::Ledger;
use crate::base::private::{TemporaryFolder, temporary_folder};
use crate::config::Host;
use crate::gate::SharedByGates;
use crate::gate::servers::Servers;
use crate::model::script::Script;
use crate::state::record::Recorder;
use crate::state::store::{RunFolder, Store, run_id};
use crate::types::{Attribution, Effects, Envelope, Event, FORMAT, Failure, Sink, Start};
use crate::workspace::Secrets;

pub(crate) struct Run<'a> {
    pub host: &'a Host,
    pub id: String,
    pub(super) results: Mutex<RunResults>,
    /// `None` if the run is not recorded.
    record: Option<(Store, RunFolder)>,
    events: Arc<Events>,
    pub secrets: Arc<Secrets>,
    /// Takes the run's events.
    pub sink: Sink,
    /// What its gates have in common.
    pub shared: Arc<SharedByGates>,
    pub ledger: Arc<Ledger>,
    /// A permit for each pass that may run at once.
    pub slots: Semaphore,
    pub cancellation: Cancellation,
    pub user: User,
    /// Fires when a pass ends in a violation, and stops all others.
    pub violated: CancellationToken,
    /// The turns of every pass, for `--record`.
    pub script: Option<Mutex<Script>>,
    /// Holds the draft of a run that has no store.
    spare_store: Option<TemporaryFolder>,
}

/// Masks the messages of a run's failures, which can quote a program or a server. All else in an
/// envelope comes from answers and events, which are masked as they arrive.
fn mask_failures(envelope: &mut Envelope, secrets: &Secrets) {
    let of_passes = envelope.steps.iter_mut().map(|report| &mut report.error);
    for failure in of_passes.chain([&mut envelope.error]).flatten() {
        for text in failure.hint.iter_mut().chain([&mut failure.message]) {
            *text = secrets.mask(text).into_owned();
        }
    }
}

/// Gives a run that begins now its id.
pub(super) fn stamped(start: Start) -> Start {
    let now = jiff::Timestamp::now();
    Start {
        format: FORMAT,
        run_id: run_id(now),
        started: format!("{now:.0}"),
        ..start
    }
}

fn open_record(host: &Host, id: &str) -> std::io::Result<(Store, Recorder)> {
    let store = host.store().map_err(std::io::Error::other)?;
    let recorder = Recorder::create(&store, id)?;
    Ok((store, recorder))
}

/// Records a run that a policy refused, so that an audit finds it. Its inputs are left out, since
/// nothing is known yet of the secrets that they may hold.
pub(super) fn record_refusal(
    host: &Host,
    request: Attribution,
    envelope: &Envelope,
) -> std::io::Result<()> {
    let start = stamped(Start {
        capability: envelope.capability.clone().unwrap_or_default(),
        attribution: attribution::with_machine(request, host),
        ..Start::default()
    });
    let (_, mut recorder) = open_record(host, &start.run_id)?;
    recorder.write(&Event::RunStarted(start.into()))?;
    let envelope = Box::new(envelope.clone());
    recorder.write(&Event::RunFinished { envelope })
}

impl<'a> Run<'a> {
    /// A run that writes needs the store. Any other goes on unrecorded if it must.
    pub(super) fn start(
        compiled: &'a CompiledRun,
        servers: Arc<Servers>,
        start: Start,
        caller: Caller,
    ) -> Result<Run<'a>, Failure> {
        let (host, options, start) = (&*compiled.host, &compiled.spec.options, stamped(start));
        let (id, secrets) = (start.run_id.clone(), compiled.secrets.clone());
        let (record, recorder) = match open_record(host, &id) {
            Ok((store, recorder)) => (Ok((store.clone(), store.run(&id))), Some(recorder)),
            Err(error) if compiled.writes() => return Err(unwritable(error)),
            Err(error) => (Err(error), None),
        };
        let events = Arc::new(Events::new(recorder, caller.sink, secrets.clone()));
        events.emit(&Event::RunStarted(start.into()));
        if let Err(error) = &record {
            events.emit(&unrecorded(error));
        }
        let emitter = events.clone();
        let sink: Sink = Arc::new(move |event| emitter.emit(event));
        Ok(Run {
            host,
            id,
            results: Mutex::default(),
            record: record.ok(),
            spare_store: None,
            events,
            secrets,
            shared: Arc::new(SharedByGates::new(servers, sink.clone())),
            sink,
            ledger: Arc::new(Ledger::new(options.flags.caps, options.jobs())),
            slots: Semaphore::new(options.jobs()),
            cancellation: caller.cancellation,
            user: caller.user,
            violated: CancellationToken::new(),
            script: caller.wants_script.then(Mutex::default),
        })
    }

    /// The store, and the run's folder in it.
    pub(super) fn record(&self) -> Option<(&Store, &RunFolder)> {
        self.record.as_ref().map(|(store, folder)| (store, folder))
    }

    /// Begins the copy that every gate of the run will work on.
    pub(super) fn use_draft(
        &mut self,
        compiled: &Arc<CompiledRun>,
        source: DraftSource,
    ) -> Result<(), Failure> {
        let store = match &self.record {
            Some((store, _)) => store.clone(),
            None => {
                let spare = temporary_folder().map_err(unwritable)?;
                let spare = self.spare_store.insert(spare);
                Store::of_workspace(spare.path(), self.host.workspace.root())
            }
        };
        let draft = compiled.begin_draft(source, store, &self.id, self.sink.clone());
        self.shared = self.shared.with_draft(Some(draft));
        Ok(())
    }

    pub(crate) fn notice(&self, message: impl Into<String>) {
        self.events.emit(&Event::Notice {
            message: message.into(),
        });
    }

    /// Completes the envelope and records it. `saved_bytes` is what the store has grown by.
    pub(crate) fn finish(
        mut self,
        mut envelope: Envelope,
        output: StageOutput,
        saved_bytes: u64,
    ) -> Outcome {
        // Let go of the draft, since retention does not count one that is in use.
        self.shared = self.shared.with_draft(None);
        if let Some(notice) = beyond_undo(&envelope.changes) {
            self.notice(notice);
        }
        if envelope.changes.is_empty() && envelope.granted.writes() {
            self.notice("no file changed");
        }
        envelope.output = json!(output);
        if let Some((store, folder)) = &self.record {
            let more_bytes = saved_bytes + json!(envelope).to_string().len() as u64;
            let pruned = self.host.retention.after(store, folder, more_bytes);
            for notice in pruned.unwrap_or_default() {
                self.notice(notice);
            }
        }
        envelope.run_id = Some(self.id);
        self.events.summarise(&mut envelope);
        mask_failures(&mut envelope, &self.secrets);
        self.events.emit(&Event::RunFinished {
            envelope: Box::new(envelope.clone()),
        });
        self.events.close();
        let script = self.script.and_then(|script| script.into_inner().ok());
        Outcome {
            envelope,
            report: output.report().cloned(),
            script,
        }
    }
}
