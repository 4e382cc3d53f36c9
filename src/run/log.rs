//! A run's place in the store, and the one stream of its events.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::text::{count, without_secrets};
use crate::config::Host;
use crate::gate::SharedJournal;
use crate::state::record::Recorder;
use crate::state::store::{RunFolder, WriteLock, run_id};
use crate::state::undo::Journal;
use crate::types::{Denial, Envelope, Event, FORMAT, Failure, Sink, Start, Verdict};

#[derive(Default)]
struct Seen {
    recorder: Option<Recorder>,
    denied: Vec<Denial>,
    notices: Vec<String>,
}

pub struct Log {
    id: String,
    folder: Option<RunFolder>,
    seen: Arc<Mutex<Seen>>,
    /// Feeds the record, the envelope and the caller.
    pub sink: Sink,
    pub journal: Option<SharedJournal>,
}

fn unwritable(why: impl std::fmt::Display) -> Failure {
    Failure::refused(format!(
        "the undo store cannot be written, so nothing may be changed: {why}"
    ))
    .hint("point XDG_STATE_HOME at a writable folder that has room")
}

pub fn try_lock(host: &Host) -> Result<Option<WriteLock>, Failure> {
    host.store()
        .map_err(unwritable)?
        .try_lock()
        .map_err(unwritable)
}

/// Waits for any other writing run in this workspace to end.
pub async fn lock(host: &Host, caller: &Sink) -> Result<WriteLock, Failure> {
    let mut told = false;
    loop {
        if let Some(lock) = try_lock(host)? {
            return Ok(lock);
        } else if !std::mem::replace(&mut told, true) {
            caller(&Event::Notice {
                message: "waiting for another run that is changing this workspace".into(),
            });
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Log {
    /// With the lock, the run may write, and needs the store. Without, it goes on unrecorded if need be.
    pub fn open(
        host: &Host,
        start: Start,
        lock: Option<WriteLock>,
        undoes: Option<&str>,
        caller: &Sink,
    ) -> Result<Log, Failure> {
        let now = jiff::Timestamp::now();
        let id = run_id(now);
        let store = host.store().map_err(std::io::Error::other);
        let recording = store.and_then(|store| {
            let folder = store.create_run(&id)?;
            Ok((Recorder::create(&folder)?, folder, store))
        });
        let journal = match (lock, &recording) {
            (None, _) => None,
            (Some(_), Err(error)) => return Err(unwritable(error)),
            (Some(lock), Ok((_, folder, store))) => Some(
                Journal::begin(host.workspace.open()?, store, folder, lock, undoes)
                    .map_err(unwritable)?,
            ),
        };
        let unrecorded = |error: &std::io::Error| Event::Notice {
            message: format!("this run is not recorded: {error}"),
        };
        let notice = recording.as_ref().err().map(unrecorded);
        let (recorder, folder) = recording
            .ok()
            .map(|(recorder, folder, _)| (recorder, folder))
            .unzip();
        let seen = Arc::new(Mutex::new(Seen {
            recorder,
            ..Seen::default()
        }));
        let (shared, caller, keys) = (seen.clone(), caller.clone(), host.keys());
        let sink: Sink = Arc::new(move |event| {
            let cleaned = without_keys(event, &keys);
            let event = cleaned.as_ref().unwrap_or(event);
            let mut seen = shared.lock().expect("no sink panics");
            let failed = seen
                .recorder
                .as_mut()
                .and_then(|recorder| recorder.write(event).err())
                .map(|error| unrecorded(&error));
            seen.recorder.take_if(|_| failed.is_some());
            for event in [event].into_iter().chain(&failed) {
                seen.note(event);
                caller(event);
            }
        });
        let started = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        sink(&Event::RunStarted(Box::new(Start {
            format: FORMAT,
            run_id: id.clone(),
            started,
            ..start
        })));
        notice.iter().for_each(|notice| sink(notice));
        Ok(Log {
            id,
            folder,
            seen,
            sink,
            journal: journal.map(|journal| Arc::new(Mutex::new(journal))),
        })
    }

    pub fn notice(&self, message: impl Into<String>) {
        (self.sink)(&Event::Notice {
            message: message.into(),
        });
    }

    /// Completes the envelope, records it, and lets the next writing run in.
    pub fn close(self, host: &Host, mut envelope: Envelope) -> Envelope {
        let journal = self
            .journal
            .as_ref()
            .and_then(|journal| Some(journal.lock().ok()?.close()));
        let (changes, saved_bytes) = journal.unwrap_or_default();
        let beyond_undo = changes.iter().filter(|change| !change.undoable).count();
        if beyond_undo > 0 {
            self.notice(format!(
                "a command changed {}, ignored or oversized, that `undo` cannot take back",
                count(beyond_undo, "file")
            ));
        }
        {
            let mut seen = self.seen.lock().expect("no sink panics");
            seen.denied.sort_by(|a, b| a.step.cmp(&b.step));
            envelope = Envelope {
                run_id: Some(self.id),
                changes,
                denied: seen.denied.clone(),
                notices: seen.notices.clone(),
                ..envelope
            };
        }
        let envelope = without_keys(&envelope, &host.keys()).unwrap_or(envelope);
        (self.sink)(&Event::RunFinished {
            envelope: Box::new(envelope.clone()),
        });
        self.seen.lock().expect("no sink panics").recorder = None;
        if let Some((state, folder)) = host.state.as_ref().zip(self.folder) {
            let _ = host.retention.after(state, &folder, saved_bytes);
        }
        envelope
    }
}

/// `None` if it holds no key. A file, or a program's error message, can.
fn without_keys<T: serde::Serialize + serde::de::DeserializeOwned>(
    value: &T,
    keys: &[String],
) -> Option<T> {
    let text = serde_json::to_string(value).ok()?;
    serde_json::from_str(&Some(without_secrets(&text, keys)).filter(|cleaned| *cleaned != text)?)
        .ok()
}

impl Seen {
    fn note(&mut self, event: &Event) {
        match event {
            Event::ToolCall(call) if call.verdict == Verdict::Denied => {
                self.denied.push(Denial {
                    step: call.step.clone(),
                    tool: call.tool.clone(),
                    target: call.target().into(),
                    clause: call.clause.clone(),
                });
            }
            Event::Notice { message } if !self.notices.contains(message) => {
                self.notices.push(message.clone());
            }
            _ => {}
        }
    }
}
