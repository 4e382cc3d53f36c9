//! A run's one stream of events. It feeds the record, the envelope and the caller.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::state::record::Recorder;
use crate::types::{Denial, Envelope, Event, Sink, Verdict};
use crate::workspace::Secrets;

pub(crate) struct Events {
    caller: Sink,
    secrets: Arc<Secrets>,
    state: Mutex<EventLog>,
}

#[derive(Default)]
struct EventLog {
    recorder: Option<Recorder>,
    denied: Vec<Denial>,
    notices: Vec<String>,
}

pub(crate) fn unrecorded(error: &std::io::Error) -> Event {
    Event::Notice {
        message: format!("this run is not recorded: {error}"),
    }
}

impl Events {
    pub(crate) fn new(recorder: Option<Recorder>, caller: Sink, secrets: Arc<Secrets>) -> Events {
        Events {
            caller,
            secrets,
            state: Mutex::new(EventLog {
                recorder,
                ..EventLog::default()
            }),
        }
    }

    /// Masks an event and passes it on. If the record cannot be written, the run goes on without it.
    pub(crate) fn emit(&self, event: &Event) {
        let Some(event) = self.secrets.mask_all(event) else {
            return self.emit(&Event::Notice {
                message: "an event was left out, since it could not be masked".into(),
            });
        };
        let event = &*event;
        let mut state = self.state();
        // Each round and each item would give the notices of its stages again.
        if matches!(event, Event::Notice { message } if state.notices.contains(message)) {
            return;
        }
        let recorded = state
            .recorder
            .as_mut()
            .map_or(Ok(()), |recorder| recorder.write(event));
        match event {
            Event::ToolCall(call) if call.verdict == Verdict::Denied => {
                state.denied.push(call.into());
            }
            Event::Notice { message } => state.notices.push(message.clone()),
            _ => {}
        }
        (self.caller)(event);
        if let Err(error) = recorded {
            state.recorder = None;
            drop(state);
            self.emit(&unrecorded(&error));
        }
    }

    /// Puts the denials and notices so far into the envelope.
    pub(crate) fn summarise(&self, envelope: &mut Envelope) {
        let state = self.state();
        envelope.denied = state.denied.clone();
        envelope.denied.sort_by(|a, b| a.step.cmp(&b.step));
        envelope.notices = state.notices.clone();
    }

    /// Closes the record, which tells other runs that this one has ended.
    pub(crate) fn close(&self) {
        self.state().recorder = None;
    }

    fn state(&self) -> MutexGuard<'_, EventLog> {
        self.state.lock().expect("no sink panics")
    }
}
