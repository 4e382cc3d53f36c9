//! A run from its start to its end, with all that its stages share.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::answers::StageOutput;
use super::drafting::DraftSource;
use super::events::{Events, unrecorded};
use super::lock::unwritable;
use super::{Caller, Cancellation, CompiledRun, Outcome, User, attribution};
use crate::backend::Ledger;
use crate::base::private::{TemporaryFolder, temporary_folder};
use crate::base::text::count;
use crate::config::Host;
use crate::gate::servers::Servers;
use crate::gate::{CallCounts, Shared};
use crate::model::script::Script;
use crate::state::record::Recorder;
use crate::state::retention;
use crate::state::store::{RunFolder, Store, run_id};
use crate::types::{Attribution, Caps, Effects, Envelope, Event, FORMAT, Failure, Sink, Start};
use crate::workspace::{Barrier, Secrets};

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub caps: Caps,
    /// How many passes may run at once.
    pub jobs: usize,
}

pub(crate) struct Run<'a> {
    pub host: &'a Host,
    pub id: String,
    /// `None` if the run is not recorded.
    record: Option<(Store, RunFolder)>,
    events: Arc<Events>,
    pub secrets: Arc<Secrets>,
    /// Takes the run's events.
    pub sink: Sink,
    /// What its gates have in common.
    pub shared: Arc<Shared>,
    pub call_counts: Arc<CallCounts>,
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

fn open_record(host: &Host, id: &str) -> std::io::Result<(Store, RunFolder, Recorder)> {
    let store = host.store().map_err(std::io::Error::other)?;
    let folder = store.create_run(id)?;
    let recorder = Recorder::create(&folder)?;
    Ok((store, folder, recorder))
}

/// Records a run that a policy refused, so that an audit finds it. Its inputs are left out, since
/// nothing is known yet of the secrets that they may hold.
pub(super) fn record_refusal(
    host: &Host,
    request: Attribution,
    envelope: &Envelope,
) -> std::io::Result<()> {
    let now = jiff::Timestamp::now();
    let id = run_id(now);
    let (_, _, mut recorder) = open_record(host, &id)?;
    recorder.write(&Event::RunStarted(Box::new(Start {
        format: FORMAT,
        run_id: id,
        started: format!("{now:.0}"),
        capability: envelope.capability.clone().unwrap_or_default(),
        attribution: attribution::with_machine(request, host),
        ..Start::default()
    })))?;
    let envelope = Box::new(envelope.clone());
    recorder.write(&Event::RunFinished { envelope })
}

impl<'a> Run<'a> {
    /// A run that `writes` needs the store. Any other goes on unrecorded if it must.
    pub(crate) fn start(
        host: &'a Host,
        secrets: Arc<Secrets>,
        start: Start,
        writes: bool,
        limits: Limits,
        caller: Caller,
    ) -> Result<Run<'a>, Failure> {
        let now = jiff::Timestamp::now();
        let id = run_id(now);
        let record = open_record(host, &id);
        if writes {
            record.as_ref().map_err(unwritable)?;
        }
        let notice = record.as_ref().err().map(unrecorded);
        let (record, recorder) = record
            .ok()
            .map(|(store, folder, recorder)| ((store, folder), recorder))
            .unzip();
        let events = Arc::new(Events::new(recorder, caller.sink, secrets.clone()));
        let started = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        events.emit(&Event::RunStarted(Box::new(Start {
            format: FORMAT,
            run_id: id.clone(),
            started,
            ..start
        })));
        if let Some(notice) = &notice {
            events.emit(notice);
        }
        let emitter = events.clone();
        let sink: Sink = Arc::new(move |event| emitter.emit(event));
        Ok(Run {
            host,
            id,
            record,
            spare_store: None,
            events,
            secrets,
            shared: Arc::new(Shared::new(None, sink.clone())),
            sink,
            call_counts: Arc::default(),
            ledger: Arc::new(Ledger::new(limits.caps, limits.jobs)),
            slots: Semaphore::new(limits.jobs),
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
        compiled: &CompiledRun,
        source: DraftSource,
    ) -> Result<(), Failure> {
        let store = match &self.record {
            Some((store, _)) => store.clone(),
            None => {
                let spare = self
                    .spare_store
                    .insert(temporary_folder().map_err(unwritable)?);
                Store::of_workspace(spare.path(), self.host.workspace.root())
            }
        };
        let draft = compiled.begin_draft(source, store, &self.id, self.sink.clone());
        self.shared = Arc::new(Shared::new(Some(draft), self.sink.clone()));
        Ok(())
    }

    /// Gives every gate of the run these servers, and tells which tools they lack.
    pub(crate) fn use_servers(&self, servers: &Arc<Servers>) {
        self.shared.servers.get_or_init(|| servers.clone());
        for notice in &servers.notices {
            self.notice(notice);
        }
    }

    pub(crate) fn notice(&self, message: impl Into<String>) {
        self.events.emit(&Event::Notice {
            message: message.into(),
        });
    }

    /// Prunes the state folder, and announces the undo data that goes.
    fn keep_store_in_bounds(&self, more_bytes: u64) {
        if let Some(state) = &self.host.state
            && let Some((_, folder)) = &self.record
            && let Ok(evicted) = self.host.retention.after(state, folder, more_bytes)
        {
            for notice in retention::notices(&evicted) {
                self.notice(notice);
            }
        }
    }

    /// Completes the envelope and records it. `saved_bytes` is what the store has grown by.
    pub(crate) fn finish(
        mut self,
        mut envelope: Envelope,
        output: StageOutput,
        saved_bytes: u64,
    ) -> Outcome {
        // Let go of the draft, since retention does not count one that is in use.
        self.shared = Arc::new(Shared::new(None, self.sink.clone()));
        let beyond_undo = envelope
            .changes
            .iter()
            .filter(|change| !change.undoable)
            .count();
        if beyond_undo > 0 {
            let files = count(beyond_undo, "file");
            self.notice(format!(
                "a command changed {files}, ignored or oversized, that `undo` cannot take back"
            ));
        }
        if self.events.has_denial(Barrier::Protected.clause()) {
            self.notice(
                "a protected path was left as it is, since it runs or grants something later; \
                 --yes allows the change",
            );
        }
        if envelope.changes.is_empty() && envelope.granted.writes() {
            self.notice("no file changed");
        }
        envelope.output = output.to_value();
        let report = match output {
            StageOutput::Value(_) => None,
            StageOutput::Review(report) => Some(report),
        };
        self.keep_store_in_bounds(saved_bytes + json!(envelope).to_string().len() as u64);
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
            report,
            script,
        }
    }
}
