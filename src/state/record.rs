//! The record of a run: its events, one to a line.

use std::io;

use serde::Serialize;
use serde_json::{Value, json};

use crate::state::store::{Appender, RunFolder, read_lines};
use crate::types::{CallReport, Envelope, Event, FORMAT, Failure, Start};

pub struct Recorder {
    file: Appender,
}

impl Recorder {
    pub fn create(run: &RunFolder) -> io::Result<Recorder> {
        Ok(Recorder {
            file: Appender::create(&run.record())?,
        })
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        self.file.append(&format!("{}\n", json!(event)))
    }
}

#[derive(Debug, Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub start: Start,
    pub calls: Vec<CallReport>,
    /// Null while the run goes on, and if it was killed.
    pub outcome: Option<Envelope>,
}

impl Record {
    pub fn read(run: &RunFolder) -> Result<Record, Failure> {
        let unreadable = |why: &dyn std::fmt::Display| {
            Failure::refused(format!("cannot read the record of run {}: {why}", run.id))
        };
        let lines: Vec<Value> = read_lines(&run.record()).map_err(|error| unreadable(&error))?;
        if lines
            .first()
            .is_some_and(|start| start["format"].as_u64() > Some(FORMAT.into()))
        {
            return Err(unreadable(&"a newer yori-code wrote it"));
        }
        let (mut start, mut calls, mut outcome) = (None, Vec::new(), None);
        for line in lines {
            match serde_json::from_value(line).map_err(|error| unreadable(&error))? {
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
    pub fn state(&self, run: &RunFolder) -> String {
        match &self.outcome {
            Some(envelope) => envelope.status.to_string(),
            None if run.is_active() => "running".into(),
            None => "killed".into(),
        }
    }
}
