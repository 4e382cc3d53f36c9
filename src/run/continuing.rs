//! `--continue`: gives a run what an earlier one was asked, did and answered. That is text in the
//! prompt, so it works on every backend, and the contract is the new run's alone.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::applying::{names, protected_paths};
use super::changed::held_of;
use super::confirm::Approval;
use super::drafting::has_unapplied_changes;
use super::past_run::PastRun;
use super::{CompiledRun, Picture, RunChanges, RunSpec, inputs, past_run};
use crate::base::text::clip_middle;
use crate::capability::manifest::InputKind;
use crate::config::Host;
use crate::plan::Plan;
use crate::review::FileSource;
use crate::review::findings::Severity;
use crate::review::selection::ChangeRange;
use crate::state::held::Release;
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::types::{
    Change, Effects, Envelope, Failure, ItemReport, Layers, StageLabel, Status, Tools,
};
use crate::workspace::View;

/// The most that is told of the earlier runs, if the window and the budget have room for it.
const MAX_BYTES: usize = 48 << 10;

/// Which run to take up.
#[derive(Clone)]
pub(crate) enum Continue {
    /// The last run of the same capability.
    Last,
    Run(String),
}

/// The flags that a record keeps among its inputs, so that a later run can take them up.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RecordedFlags {
    #[serde(rename = "--diff", skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
    /// The same with the commits that it stood for, since `HEAD~1` is soon another.
    #[serde(rename = "--diff commits", skip_serializing_if = "Option::is_none")]
    diff_commits: Option<String>,
    #[serde(rename = "--deny", skip_serializing_if = "Vec::is_empty")]
    deny: Layers,
    #[serde(rename = "--forbid", skip_serializing_if = "Tools::is_empty")]
    forbid: Tools,
    #[serde(rename = "--hold", skip_serializing_if = "std::ops::Not::not")]
    hold: bool,
    #[serde(rename = "--fail-on", skip_serializing_if = "Option::is_none")]
    fail_on: Option<Severity>,
    #[serde(rename = "--staged", skip_serializing_if = "std::ops::Not::not")]
    staged: bool,
    #[serde(rename = "--exclude", skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    #[serde(rename = "--step", skip_serializing_if = "Vec::is_empty")]
    steps: Vec<String>,
    #[serde(rename = "--attach", skip_serializing_if = "Vec::is_empty")]
    pictures: Vec<String>,
    /// The id of the run that it continues.
    #[serde(rename = "--continue", skip_serializing_if = "Option::is_none")]
    continues: Option<String>,
}

pub(super) fn flags_to_record(run: &CompiledRun) -> Map<String, Value> {
    let options = &run.spec.options;
    let mut deny = options.flags.deny.clone();
    deny.retain(|layer| !layer.is_empty());
    let diff = options.flags.source.diff();
    let pictures = options.pictures.iter();
    let flags = RecordedFlags {
        diff_commits: diff.and(run.range.as_ref()).map(ChangeRange::by_commits),
        pictures: pictures
            .map(|picture| picture.path.to_string_lossy().into())
            .collect(),
        deny,
        forbid: options.flags.forbid.clone(),
        hold: options.hold,
        fail_on: options.review.fail_on,
        diff: diff.map(String::from),
        staged: options.flags.source.is_staged(),
        exclude: options.exclude.clone(),
        steps: run.spec.steps.clone(),
        continues: run.earlier.as_ref().map(|earlier| earlier.id().into()),
    };
    json!(flags)
        .as_object()
        .cloned()
        .expect("a struct is an object")
}

fn recorded_flags(record: &Record) -> Result<RecordedFlags, Failure> {
    let id = &record.start.run_id;
    RecordedFlags::deserialize(&record.start.inputs)
        .map_err(|error| Failure::refused(format!("cannot read the record of run {id}: {error}")))
}

/// The run that is taken up, and then those that it continued in its turn.
pub(super) struct EarlierRuns {
    runs: Vec<PastRun>,
    /// Where [`EarlierRuns::last_to_change`] stands among them.
    last_to_change: usize,
}

impl EarlierRuns {
    /// Finds the run that `spec` continues, if any, and fills in what the caller left out.
    pub(super) fn take_up(spec: &mut RunSpec, host: &Host) -> Result<Option<EarlierRuns>, Failure> {
        let Some(wanted) = &spec.options.continues else {
            return Ok(None);
        };
        let store = host.store()?;
        let name = &spec.capability.name;
        let latest = match wanted {
            Continue::Run(id) => PastRun::read(id, &store)?,
            Continue::Last => PastRun::all(&store)
                .find(|past| past.record.start.capability == *name)
                .ok_or_else(|| {
                    Failure::refused(format!("this workspace has no run of `{name}` to continue"))
                        .hint("`yori-code runs` lists its runs; name one with --continue=RUN")
                })?,
        };
        if latest.folder.is_active() {
            let message = format!("run {} is still going", latest.folder.id);
            return Err(Failure::refused(message).hint("wait for its end, or stop it"));
        }
        let mut runs = vec![latest];
        // A run that retention has removed ends the chain.
        while let Some(past) = runs.last()
            && let Some(id) = recorded_flags(&past.record)?.continues
            && runs.iter().all(|known| known.folder.id != id)
            && let Ok(before) = PastRun::read(&id, &store)
        {
            runs.push(before);
        }
        for past in &runs {
            past_run::check_secrets(&past.record.start, &spec.options.flags.allowed_secrets)?;
        }
        let earlier = EarlierRuns {
            last_to_change: find_last_to_change(&runs),
            runs,
        };
        check_changes(earlier.last_to_change(), spec, host)?;
        earlier.lend_selection_and_inputs(spec, host)?;
        Ok(Some(earlier))
    }

    pub(super) fn folder(&self) -> &RunFolder {
        &self.runs[0].folder
    }

    /// The latest run, or else the held one before it if no run since has taken its changes over.
    pub(super) fn last_to_change(&self) -> &RunFolder {
        &self.runs[self.last_to_change].folder
    }

    /// [`EarlierRuns::last_to_change`], and then the runs after it.
    pub(super) fn since_last_to_change(&self) -> impl Iterator<Item = &RunFolder> {
        let runs = self.runs[..=self.last_to_change].iter().rev();
        runs.map(|past| &past.folder)
    }

    fn record(&self) -> &Record {
        &self.runs[0].record
    }

    pub(super) fn id(&self) -> &str {
        &self.folder().id
    }

    /// Whether it is a run of the same capability that did not finish.
    pub(super) fn is_stopped_run_of(&self, spec: &RunSpec) -> bool {
        let Record { start, outcome, .. } = self.record();
        start.capability == spec.capability.name
            && outcome.iter().all(|outcome| !outcome.status.finished())
    }

    /// Whether any of the runs ended at a stage with `confirm`, unanswered or declined.
    pub(super) fn has_waited(&self) -> bool {
        let mut outcomes = self.runs.iter().flat_map(|past| &past.record.outcome);
        outcomes.any(|outcome| outcome.waits_at.is_some())
    }

    /// What `--confirm` approves. The results stand only for the inputs and files that led to them,
    /// and `spec` gets the earlier run's `--forbid` and `--hold`, since a yes lifts neither.
    pub(super) fn approval(&self, spec: &mut RunSpec, host: &Host) -> Result<Approval, Failure> {
        let (id, record) = (self.id(), self.record());
        let Some(Envelope {
            waits_at: Some(stage),
            stages,
            ..
        }) = record.outcome.clone()
        else {
            return Err(Failure::refused(format!("run {id} waits for no approval")));
        };
        let fault = if !self.was_asked_the_same(spec) {
            format!("--confirm needs the same capability and the same inputs as run {id} had")
        } else if let Some(later) = self.continued_by(&host.store()?) {
            format!("run {later} has gone on from run {id} already")
        } else if !self.changes_stand() {
            format!("the changes of run {id} have been undone or discarded")
        } else {
            let flags = recorded_flags(record)?;
            spec.options.flags.forbid.extend(flags.forbid);
            spec.options.hold |= flags.hold;
            return Ok(Approval { stage, stages });
        };
        Err(Failure::refused(fault).hint("leave --confirm out, to start the stages again"))
    }

    fn was_asked_the_same(&self, spec: &RunSpec) -> bool {
        let start = &self.record().start;
        start.capability == spec.capability.name
            && spec
                .inputs
                .iter()
                .all(|(name, value)| start.inputs[name] == *value)
    }

    /// The id of a later run that has taken this one up.
    fn continued_by(&self, store: &Store) -> Option<String> {
        let mut later = PastRun::all(store).take_while(|past| past.folder.id != self.id());
        let found = later.find(|past| {
            recorded_flags(&past.record)
                .is_ok_and(|flags| flags.continues.as_deref() == Some(self.id()))
        });
        found.map(|past| past.folder.id)
    }

    /// How the items of a stage last ended. If a run did all of its items and the inputs have
    /// changed since, this is new work and there are none.
    pub(super) fn items(&self, stage: &StageLabel, spec: &RunSpec) -> &[ItemReport] {
        for PastRun { record, .. } in &self.runs {
            let Some(outcome) = &record.outcome else {
                continue;
            };
            if record.start.capability != spec.capability.name
                || (outcome.status == Status::Ok && !self.was_asked_the_same(spec))
            {
                break;
            }
            if let Some(items) = reported_items(outcome, stage) {
                return items;
            }
        }
        &[]
    }

    /// The items of a stage that killed runs have ended since a run last reported on them.
    pub(super) fn items_before_kill(&self, stage: &StageLabel, spec: &RunSpec) -> Vec<&ItemReport> {
        let records = self.runs.iter().map(|past| &past.record);
        let unreported = records.take_while(|record| {
            let has_reported = record.outcome.as_ref().is_some_and(|outcome| {
                outcome.status == Status::Ok || reported_items(outcome, stage).is_some()
            });
            !has_reported && record.start.capability == spec.capability.name
        });
        unreported
            .filter(|record| record.outcome.is_none())
            .flat_map(|record| &record.items)
            .filter(|(own, _)| *own == stage.to_string())
            .map(|(_, report)| report)
            .collect()
    }

    pub(super) fn had_the_files_of(&self, spec: &RunSpec) -> bool {
        let files = spec.capability.input_of_kind(InputKind::Files);
        files.is_none_or(|name| {
            self.record().start.inputs[name] == spec.inputs.get(name).cloned().unwrap_or_default()
        })
    }

    /// Whether what the runs changed is in the workspace, or is held. The held changes of an older
    /// run have passed to the one that continued it.
    fn changes_stand(&self) -> bool {
        self.runs.iter().enumerate().all(|(age, past)| {
            let mut outcome = past.record.outcome.iter();
            let changed_nothing = outcome.any(|outcome| outcome.changes.is_empty());
            RunChanges::read(&past.folder).is_ok_and(|changed| {
                let is_there = age > 0 || changed_nothing || !changed.set.is_empty();
                let is_discarded = age == 0 && changed.released == Some(Release::Discarded);
                changed.held || (is_there && !changed.undone && !is_discarded)
            })
        })
    }

    /// What the runs changed, oldest first, unless it was undone.
    pub(super) fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for past in self.runs.iter().rev() {
            if let Ok(changed) = RunChanges::read(&past.folder)
                && (changed.held || !changed.undone)
            {
                changes.extend(changed.set.list());
            }
        }
        changes
    }

    /// A run of the same capability goes on in the earlier one's folder, with each part of its
    /// selection, its `--deny`, its `--fail-on`, its pictures and each of its inputs that the caller
    /// has not given anew.
    fn lend_selection_and_inputs(&self, spec: &mut RunSpec, host: &Host) -> Result<(), Failure> {
        let record = self.record();
        let start = &record.start;
        if start.capability != spec.capability.name {
            return Ok(());
        }
        let files = spec.capability.input_of_kind(InputKind::Files);
        let named_files = files.and_then(|name| spec.inputs.get_mut(name));
        let flags = recorded_flags(record)?;
        let options = &mut spec.options;
        if options.flags.source == FileSource::Paths && named_files.is_none() {
            options.flags.source =
                FileSource::from_flags(flags.staged, flags.diff_commits.or(flags.diff));
        }
        options.review.fail_on = options.review.fail_on.or(flags.fail_on);
        if options.flags.deny.iter().all(Vec::is_empty) {
            options.flags.deny = flags.deny;
        }
        if options.exclude.is_empty() {
            options.exclude = flags.exclude;
        }
        if options.pictures.is_empty() {
            for path in flags.pictures {
                // A screenshot is soon deleted, and must not keep the run from going on.
                match Picture::read(path.as_ref()) {
                    Ok(picture) => options.pictures.push(picture),
                    Err(why) => spec
                        .notices
                        .push(format!("a picture of the earlier run is left out: {why}")),
                }
            }
        }
        if spec.steps.is_empty() {
            spec.steps = flags.steps;
        }
        if let Some(below_root) = &start.folder {
            let folder = host.workspace.root().join(below_root);
            if !folder.is_dir() {
                let id = self.id();
                let message = format!("run {id} was started in {below_root}, which is gone");
                return Err(Failure::refused(message).hint("start a new run"));
            }
            // Paths that the caller has just named still start at the folder where they are.
            if let Some(paths) = named_files
                && folder != spec.folder
            {
                let anchored = |path: &str| match path {
                    "-" => path.into(),
                    _ => spec.folder.join(path).to_string_lossy().into_owned(),
                };
                *paths = inputs::strings(paths).into_iter().map(anchored).collect();
            }
            spec.folder = folder.components().collect();
        }
        let mut inputs = Map::new();
        for name in spec.capability.inputs.keys() {
            inputs.insert(name.clone(), start.inputs[name].clone());
        }
        inputs.retain(|_, value| *value != Value::Null);
        inputs.append(&mut spec.inputs);
        spec.inputs = inputs;
        Ok(())
    }

    /// What the model is told, in about `room` bytes at most. The latest run gets most of them.
    pub(super) fn in_words(&self, view: &View, plan: &Plan, room: usize) -> String {
        let room = room.min(MAX_BYTES);
        let older = self.runs.len() - 1;
        let mut text = String::new();
        for (age, past) in self.runs.iter().enumerate().rev() {
            let share = match age {
                0 if older == 0 => room,
                0 => room / 2,
                _ => room / 2 / older,
            };
            text += &past_run::in_words(past, view, plan, share);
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

/// Passes over the latest runs if they left a held run's changes alone, as one does that only reads,
/// or that is stopped before it has its draft.
fn find_last_to_change(runs: &[PastRun]) -> usize {
    let changed_nothing = |past: &PastRun| {
        !past.folder.has_changes_so_far()
            && RunChanges::read(&past.folder)
                .is_ok_and(|changed| changed.set.is_empty() && changed.released.is_none())
    };
    let is_held = |past: &PastRun| has_unapplied_changes(&past.folder);
    match runs.iter().position(is_held) {
        Some(held) if runs[..held].iter().all(changed_nothing) => held,
        _ => 0,
    }
}

/// `None` if the run did not get to the stage's items.
fn reported_items<'a>(outcome: &'a Envelope, stage: &StageLabel) -> Option<&'a [ItemReport]> {
    let mut reports = outcome.stages.iter();
    let report = reports.find(|own| own.stage == stage.to_string() && !own.items.is_empty())?;
    Some(&report.items)
}

/// Tells the user if the changes of the run that is taken up are gone, and refuses a run that
/// would take over changes which it could not apply.
fn check_changes(run: &RunFolder, spec: &mut RunSpec, host: &Host) -> Result<(), Failure> {
    let id = &run.id;
    if let Some(why) = RunChanges::read(run)?.why_gone() {
        spec.notices.push(format!(
            "the changes of run {id} {why}, so this run starts without them"
        ));
    }
    let will_apply = spec.capability.contract.grantable().writes() && !spec.options.hold;
    if will_apply
        && !spec.options.flags.consent
        && let Some(held) = held_of(run)?
    {
        let protected = protected_paths(&held.changes, &held, &host.workspace);
        if !protected.is_empty() {
            let paths = names(&protected);
            let message = format!("run {id} holds changes to protected paths: {paths}");
            return Err(Failure::refused(message)
                .hint("continue it with --hold, or with --yes to apply them"));
        }
    }
    Ok(())
}
