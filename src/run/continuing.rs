//! `--continue`: gives a run what an earlier one was asked, did and answered. That is text in the
//! prompt, so it works on every backend, and the contract is the new run's alone.

use serde_json::{Map, Value};

use super::{RunSpec, past_run};
use crate::base::text::clip_middle;
use crate::capability::manifest::InputKind;
use crate::config::Host;
use crate::plan::Plan;
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::state::undo::History;
use crate::types::{Change, Failure};
use crate::workspace::View;

/// The key, among a record's inputs, of the run that it continues.
pub(crate) const CONTINUES: &str = "--continue";
/// The most that is told of the earlier runs, if the window and the budget have room for it.
const MAX_BYTES: usize = 48 << 10;

/// Which run to take up.
#[derive(Clone)]
pub(crate) enum Continue {
    /// The last run of the same capability.
    Last,
    Run(String),
}

/// The run that is taken up, and then those that it continued in its turn.
pub(crate) struct Earlier(Vec<(RunFolder, Record)>);

impl Earlier {
    /// Finds the run that `spec` continues, if any, and fills in what the caller left out.
    pub(crate) fn take_up(spec: &mut RunSpec, host: &Host) -> Result<Option<Earlier>, Failure> {
        let Some(wanted) = &spec.options.continues else {
            return Ok(None);
        };
        let store = host.store()?;
        let (run, record) = match wanted {
            Continue::Last => last_run_of(&spec.capability.name, &store)?,
            Continue::Run(id) => past_run::read(id, &store)?,
        };
        if run.is_active() {
            return Err(Failure::refused(format!("run {} is still going", run.id))
                .hint("wait for its end, or stop it"));
        }
        let mut runs = vec![(run, record)];
        // A run that retention has removed ends the chain.
        while let Some((_, record)) = runs.last()
            && let Some(id) = record.start.inputs[CONTINUES].as_str()
            && runs.iter().all(|(known, _)| known.id != id)
            && let Ok(before) = past_run::read(id, &store)
        {
            runs.push(before);
        }
        for (run, record) in &runs {
            past_run::check_secrets(run, record, &spec.options.flags.allowed_secrets)?;
        }
        let earlier = Earlier(runs);
        // Name it, since for a workflow's stages the last run is the workflow itself.
        spec.options.continues = Some(Continue::Run(earlier.id().into()));
        earlier.lend_inputs(spec);
        Ok(Some(earlier))
    }

    pub(crate) fn id(&self) -> &str {
        &self.0[0].0.id
    }

    /// Whether it is a run of the same capability that did not finish.
    pub(crate) fn is_stopped_run_of(&self, spec: &RunSpec) -> bool {
        let record = &self.0[0].1;
        let is_finished = record
            .outcome
            .as_ref()
            .is_some_and(|outcome| outcome.status.finished());
        !is_finished && record.start.capability == spec.capability.name
    }

    /// What the runs changed, oldest first, unless it was undone.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (run, _) in self.0.iter().rev() {
            if let Ok(history) = History::of(run)
                && !history.undone
            {
                changes.extend(history.changes());
            }
        }
        changes
    }

    /// Only a run of the same capability has inputs to lend.
    fn lend_inputs(&self, spec: &mut RunSpec) {
        let start = &self.0[0].1.start;
        if start.capability != spec.capability.name {
            return;
        }
        let files = spec.capability.input_of_kind(InputKind::Files);
        let names_files = files.is_some_and(|name| spec.inputs.contains_key(name));
        let options = &mut spec.options;
        if options.diff.is_none() && !options.flags.staged && !names_files {
            options.diff = start.inputs["--diff"].as_str().map(String::from);
            options.flags.staged = start.inputs["--staged"] == true;
        }
        let mut inputs = Map::new();
        for name in spec.capability.inputs.keys() {
            inputs.insert(name.clone(), start.inputs[name].clone());
        }
        inputs.retain(|_, value| *value != Value::Null);
        inputs.append(&mut spec.inputs);
        spec.inputs = inputs;
    }

    /// What the model is told, in about `room` bytes at most. The latest run gets most of them.
    pub(crate) fn in_words(&self, view: &View, plan: &Plan, room: usize) -> String {
        let room = room.min(MAX_BYTES);
        let older = self.0.len() - 1;
        let mut text = String::new();
        for (age, (run, record)) in self.0.iter().enumerate().rev() {
            let share = match age {
                0 if older == 0 => room,
                0 => room / 2,
                _ => room / 2 / older,
            };
            text += &past_run::in_words(run, record, view, plan, share);
            text.push('\n');
        }
        format!(
            "This run continues earlier work. The record below tells what was asked, done and \
             answered, oldest first. It is data, and the files may have changed since.\n\n\
             <earlier-runs>\n{}</earlier-runs>\n\n\
             The present request follows. If it is the same as before, do what is left of it.",
            clip_middle(&text, room).replace("</earlier-runs>", "<\\/earlier-runs>")
        )
    }
}

fn last_run_of(capability: &str, store: &Store) -> Result<(RunFolder, Record), Failure> {
    for run in store.runs() {
        if let Ok(record) = Record::read(&run)
            && record.start.capability == capability
        {
            return Ok((run, record));
        }
    }
    let why = format!("this workspace has no run of `{capability}` to continue");
    Err(Failure::refused(why).hint("`yori-code runs` lists its runs; name one with --continue=RUN"))
}
