//! The record of a run: its events, one to a line.

use std::io;

use serde::Serialize;
use serde_json::json;

use crate::state::store::{Appender, RunFolder, read_lines};
use crate::types::{CallReport, Envelope, Event, FORMAT, Failure, Start};

pub(crate) struct Recorder {
    file: Appender,
}

impl Recorder {
    pub(crate) fn create(run: &RunFolder) -> io::Result<Recorder> {
        Ok(Recorder {
            file: Appender::create(&run.record())?,
        })
    }

    pub(crate) fn write(&mut self, event: &Event) -> io::Result<()> {
        self.file.append(&format!("{}\n", json!(event)))
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub start: Start,
    pub calls: Vec<CallReport>,
    /// Null while the run goes on, and if it was killed.
    pub outcome: Option<Envelope>,
}

impl Record {
    pub(crate) fn read(run: &RunFolder) -> Result<Record, Failure> {
        let unreadable = |why: &dyn std::fmt::Display| {
            Failure::refused(format!("cannot read the record of run {}: {why}", run.id))
        };
        let events = read_lines(&run.record(), FORMAT).map_err(|error| unreadable(&error))?;
        let mut start = None;
        let mut calls = Vec::new();
        let mut outcome = None;
        for event in events {
            match event {
                Event::RunStarted(started) => start = Some(*started),
                Event::ToolCall(call) => calls.push(call),
                Event::RunFinished { envelope } => outcome = Some(*envelope),
                _ => {}
            }
        }
        Ok(Record {
            start: start.ok_or_else(|| unreadable(&"it is empty"))?,
            calls,
            outcome,
        })
    }

    /// The status, or why there is none.
    pub(crate) fn state(&self, run: &RunFolder) -> String {
        match &self.outcome {
            Some(envelope) => envelope.status.to_string(),
            None if run.is_active() => "running".into(),
            None => "killed".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::store::Store;

    #[test]
    fn a_newer_record_is_refused_though_its_events_do_not_parse() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::of_workspace(state.path(), "/w".as_ref());
        let run = store.create_run("r").unwrap();
        for (format, is_newer) in [(FORMAT, false), (FORMAT + 1, true)] {
            let start = json!({"event": "unknown", "format": format});
            std::fs::write(run.record(), format!("{start}\nnot JSON\n")).unwrap();
            let message = Record::read(&run).unwrap_err().message;
            assert_eq!(message.ends_with("a newer yori-code wrote it"), is_newer);
        }
    }
}
