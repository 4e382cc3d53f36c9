//! The record of a run: its events, one to a line.

use std::collections::HashMap;
use std::io;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::file::read_text_if_present;
use crate::base::json::one_or_many;
use crate::base::private;
use crate::state::store::{Appender, RunFolder, Store, read_lines};
use crate::types::{Attribution, CallReport, Envelope, Event, FORMAT, Failure, ItemReport, Start};

const LATER_CONSENTS: &str = "consents.txt";

/// Notes a consent that was given for a run that has ended, such as one to apply protected paths.
pub(crate) fn note_consent(run: &RunFolder, consent: &str) -> io::Result<()> {
    let file = run.path.join(LATER_CONSENTS);
    let earlier = read_text_if_present(&file)?.unwrap_or_default();
    private::replace(&file, format!("{earlier}{consent}\n"))
}

pub(crate) struct Recorder(Appender);

impl Recorder {
    /// Makes the folder and the record of a new run.
    pub(crate) fn create(store: &Store, id: &str) -> io::Result<Recorder> {
        Appender::create(&store.create_run(id)?.record()).map(Recorder)
    }

    pub(crate) fn write(&mut self, event: &Event) -> io::Result<()> {
        self.0.append(&format!("{}\n", json!(event)))
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub start: Start,
    /// In the order in which they began, so a command comes before what it was denied.
    pub calls: Vec<CallReport>,
    /// Each item of a fan-out that has ended, with its stage.
    #[serde(skip)]
    pub items: Vec<(String, ItemReport)>,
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
        // Each call that is under way, with the place of the event that began it.
        let mut begun = HashMap::new();
        let mut items = Vec::new();
        let mut outcome = None;
        for (place, event) in events.into_iter().enumerate() {
            match event {
                Event::RunStarted(started) => start = Some(*started),
                Event::ToolStarted {
                    step,
                    tool,
                    arguments,
                } => {
                    begun.insert((step, tool, arguments), place);
                }
                Event::ToolCall(call) => {
                    let key = (call.step.clone(), call.tool.clone(), call.arguments.clone());
                    calls.push((begun.remove(&key).unwrap_or(place), call));
                }
                Event::ItemFinished { stage, report, .. } => items.push((stage, report)),
                Event::RunFinished { envelope } => outcome = Some(*envelope),
                _ => {}
            }
        }
        calls.sort_by_key(|(place, _)| *place);
        Ok(Record {
            start: start.ok_or_else(|| unreadable(&"it is empty"))?,
            calls: calls.into_iter().map(|(_, call)| call).collect(),
            items,
            outcome,
        })
    }

    /// What the run was about, followed by the text of its inputs.
    pub(crate) fn input_text(&self) -> String {
        let mut texts = Vec::from_iter(self.start.about.as_deref());
        for (name, input) in self.start.inputs.as_object().into_iter().flatten() {
            // A name such as `--continue` is that of a flag.
            if !name.starts_with("--") {
                texts.extend(one_or_many(input).iter().filter_map(Value::as_str));
            }
        }
        texts.join(" ")
    }

    /// Who ran what, with the consents that were given after the run had ended.
    pub(crate) fn attribution(&self, run: &RunFolder) -> Attribution {
        let mut attribution = self.start.attribution.clone();
        match read_text_if_present(&run.path.join(LATER_CONSENTS)) {
            Ok(text) => attribution
                .consents
                .extend(text.unwrap_or_default().lines().map(String::from)),
            Err(error) => attribution.consents.push(format!("unknown: {error}")),
        }
        attribution
    }

    /// Whether it only says that the run was refused before it began.
    pub(crate) fn never_began(&self) -> bool {
        self.outcome
            .as_ref()
            .is_some_and(|envelope| envelope.run_id.is_none())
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

    #[test]
    fn a_command_comes_before_the_changes_that_it_was_denied() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::of_workspace(state.path(), "/w".as_ref());
        let mut recorder = Recorder::create(&store, "r").unwrap();
        let start = Start {
            format: FORMAT,
            ..Start::default()
        };
        recorder.write(&Event::RunStarted(start.into())).unwrap();
        for (event, tool) in [
            ("tool_started", "shell_exec"),
            ("tool_call", "edit_file"),
            ("tool_call", "shell_exec"),
            ("tool_call", "read_file"),
        ] {
            let event = json!({
                "event": event, "step": "main", "tool": tool, "arguments": {},
                "verdict": "done", "clause": "allows", "result": "",
            });
            recorder
                .write(&serde_json::from_value(event).unwrap())
                .unwrap();
        }
        let calls = Record::read(&store.run("r")).unwrap().calls;
        let tools: Vec<_> = calls.iter().map(|call| &call.tool).collect();
        assert_eq!(tools, ["shell_exec", "edit_file", "read_file"]);
    }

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
