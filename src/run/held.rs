//! What can be done with a held run: apply it, make it a branch or a patch, or discard it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Caller;
use super::applying::{apply_held, names, protected_paths};
use super::changed::{held_of, history_of, only};
use super::lock::{self, ApplyTurn};
use crate::base::text::{clip, escape_controls};
use crate::config::{Host, Policy};
use crate::draft::apply::{Exporter, OnConflict, list, remove_leftovers};
use crate::state::changes::ChangeSet;
use crate::state::drafts;
use crate::state::held::{Held, Release};
use crate::state::record::Record;
use crate::state::store::{RunFolder, Store};
use crate::types::{Envelope, Failure, Status};
use crate::workspace::{PolicyPaths, RelPath};

/// A held run, and the part of its changes that a command is about.
pub(crate) struct HeldRun {
    host: Arc<Host>,
    store: Store,
    pub run: RunFolder,
    held: Held,
    changes: ChangeSet,
    /// The files and folders that `--only` named.
    only: Vec<RelPath>,
}

impl HeldRun {
    /// By default, the last run that is held. With no `paths`, all of its changes.
    pub(crate) fn find(
        given: Option<&str>,
        paths: &[RelPath],
        host: &Arc<Host>,
    ) -> Result<HeldRun, Failure> {
        let store = host.store()?;
        let run = match given {
            Some(id) => store.find_run(id)?,
            None => {
                let mut runs = store.runs().into_iter();
                let last = runs.find(|run| run.is_held() && !run.is_active());
                last.ok_or_else(|| Failure::refused("no run is held in this workspace"))?
            }
        };
        if run.is_active() {
            let refusal = Failure::refused(format!("run {} has not ended", run.id));
            return Err(refusal.hint("wait for it to end"));
        }
        let held = held_of(&run)?.ok_or_else(|| {
            Failure::refused(format!("run {} is not held", run.id))
                .hint("`yori-code runs` marks the runs that are")
        })?;
        Ok(HeldRun {
            changes: only(&held.changes, paths, &run)?,
            only: paths.into(),
            host: host.clone(),
            store,
            run,
            held,
        })
    }

    /// [`HeldRun::find`], but it also takes a run that only waits for approval: by default, if that
    /// is the last run. Discarding it withdraws its plan.
    pub(crate) fn find_to_discard(
        given: Option<&str>,
        host: &Arc<Host>,
    ) -> Result<HeldRun, Failure> {
        let store = host.store()?;
        let named = given.map(|id| store.find_run(id)).transpose()?;
        let only_waits = |run: &RunFolder| {
            let outcome = Record::read(run).ok().and_then(|record| record.outcome);
            let waits = outcome.is_some_and(|outcome| outcome.status == Status::Waiting);
            waits && !run.is_held() && run.release().is_none()
        };
        match named.or_else(|| store.runs().into_iter().next()) {
            Some(run) if only_waits(&run) => Ok(HeldRun {
                host: host.clone(),
                store,
                run,
                held: Held::new(ChangeSet::default(), None, Vec::new()),
                changes: ChangeSet::default(),
                only: Vec::new(),
            }),
            _ => HeldRun::find(given, &[], host),
        }
    }

    /// Says which protected paths it changes, if any. Those need the user's consent.
    pub(crate) fn needs_consent(&self) -> Option<String> {
        let mut paths = protected_paths(&self.changes, &self.held, &self.host.workspace);
        match self.bound_by_policies() {
            Ok(bound) => paths.extend(bound),
            Err(failure) => return Some(format!("a policy cannot be read: {failure}")),
        }
        paths.sort();
        paths.dedup();
        (!paths.is_empty()).then(|| {
            format!(
                "run {} changes protected paths, which run or grant something later: {}",
                self.run.id,
                names(&paths)
            )
        })
    }

    /// The changed paths that a policy protects or denies now, which it may not have during the run.
    fn bound_by_policies(&self) -> Result<Vec<RelPath>, Failure> {
        let folders = self.changes.paths().flat_map(RelPath::folders);
        let folders: BTreeSet<_> = folders
            .map(|folder| PathBuf::from(folder.as_str()))
            .collect();
        let mut policies = Policy::paths_below(&self.host.workspace, &Vec::from_iter(folders))?;
        policies.extend(self.host.policies(&[])?.iter().map(Policy::paths));
        let mut bound = Vec::new();
        for path in self.changes.paths() {
            let binds = |policy: &PolicyPaths| {
                policy.protects(path.as_ref(), false) || policy.denies(path.as_ref(), false)
            };
            if policies.iter().any(binds) {
                bound.push(path.clone());
            }
        }
        Ok(bound)
    }

    fn envelope(&self, command: &str, output: Value) -> Envelope {
        Envelope {
            capability: Some(command.into()),
            run_id: Some(self.run.id.clone()),
            changes: self.changes.list(),
            output,
            ..Envelope::default()
        }
    }

    /// Applies the changes to the workspace. The run stays held with those that are left.
    pub(crate) async fn apply(
        self,
        on_conflict: OnConflict,
        caller: Caller,
    ) -> Result<Envelope, Failure> {
        let host = self.host.clone();
        let work = move |turn: &ApplyTurn| self.apply_in_turn(on_conflict, turn);
        lock::in_turn(&host, &caller.sink, &caller.cancellation, work).await
    }

    fn apply_in_turn(
        mut self,
        on_conflict: OnConflict,
        turn: &ApplyTurn,
    ) -> Result<Envelope, Failure> {
        self.check_still_held()?;
        let (workspace, objects) = (&self.host.workspace, self.store.objects());
        let chosen = self.changes.clone();
        let (applied, notices) =
            apply_held(workspace, &self.run, chosen, &objects, on_conflict, turn)?;
        let is_left = |path: &RelPath| applied.conflicts.iter().any(|left| left.path == *path);
        let chosen: BTreeSet<_> = self.changes.paths().collect();
        let rest = &mut self.held.changes;
        *rest = rest.part(|path| is_left(path) || !chosen.contains(path));
        let still_held: Vec<_> = rest.list().into_iter().map(|change| change.path).collect();
        let output = json!({"conflicts": applied.marked, "held": still_held});
        let mut envelope = self.envelope("apply", output);
        envelope.changes = self.changes.part(|path| !is_left(path)).list();
        envelope.applied = true;
        envelope.notices = notices;
        let mut problems = Vec::new();
        if !applied.marked.is_empty() {
            let files = names(&applied.marked);
            problems.push(format!("conflict markers are in {files}"));
        }
        if !applied.conflicts.is_empty() {
            let conflicts = list(&applied.conflicts, "the run began");
            problems.push(format!(
                "these changes cannot be merged, and stay held: {conflicts}"
            ));
        }
        if !problems.is_empty() {
            envelope.fail(Failure::new(Status::Failed, problems.join("; ")));
        }
        if let Err(error) = self.held.write(&self.run) {
            let notice = format!("the changes are applied, but still listed as held: {error}");
            envelope.notices.push(notice);
        }
        Ok(envelope)
    }

    /// Another `apply` or a `discard` may have had its turn first.
    fn check_still_held(&self) -> Result<(), Failure> {
        let now = held_of(&self.run)?.map(|held| held.changes);
        if now.unwrap_or_default() == self.held.changes {
            return Ok(());
        }
        Err(Failure::refused(format!(
            "run {} has just been applied or discarded",
            self.run.id
        )))
    }

    /// Makes a commit of the changes on a new branch. Its parent is HEAD or, if the changes
    /// conflict with that, the commit at which the run began.
    pub(crate) fn commit(self, branch: &str, message: Option<&str>) -> Result<Envelope, Failure> {
        let git = self.host.workspace.git();
        git.check_new_branch(branch)?;
        let message = match message {
            Some(message) => message.into(),
            None => commit_message(&Record::read(&self.run)?),
        };
        let mut parent = git.commit("HEAD").ok();
        let objects = &self.store.objects();
        let exporter = Exporter { git, objects };
        let mut tree = exporter.tree(&self.changes, parent.as_deref())?;
        let mut notices = Vec::new();
        if !tree.conflicts.is_empty()
            && let Some(start) = &self.held.commit
            && exporter.git.commit(start).is_ok()
        {
            tree = exporter.tree(&self.changes, Some(start))?;
            parent = Some(start.clone());
            notices.push(
                "the changes conflict with HEAD, so the branch starts where the run began".into(),
            );
        }
        if !tree.conflicts.is_empty() {
            let refusal = Failure::error(format!(
                "no branch was made, since the run built on lines that are not committed: {}",
                names(&tree.conflicts)
            ));
            return Err(refusal.hint("commit your own changes first, or use --patch FILE"));
        }
        if !tree.added_whole.is_empty() {
            notices.push(format!(
                "these files were not committed, so the commit adds them whole: {}",
                names(&tree.added_whole)
            ));
        }
        if !tree.left_out.is_empty() {
            notices.push(format!(
                "the commit leaves out what is ignored or in a submodule: {}",
                names(&tree.left_out)
            ));
        }
        let commit =
            exporter
                .git
                .commit_on_new_branch(branch, &tree.id, parent.as_deref(), &message)?;
        if self.only.is_empty()
            && tree.left_out.is_empty()
            && let Err(error) = Held::release(&self.run, Release::Committed)
        {
            notices.push(format!("the run is still listed as held: {error}"));
        }
        let envelope = self.envelope("apply", json!({"branch": branch, "commit": commit}));
        Ok(Envelope {
            notices,
            ..envelope
        })
    }

    /// The changes as a patch. The run stays held.
    pub(crate) fn patch(self) -> Result<(Vec<u8>, Envelope), Failure> {
        let exporter = Exporter {
            git: self.host.workspace.git(),
            objects: &self.store.objects(),
        };
        let mut envelope = self.envelope("apply", Value::Null);
        if !self.changes.unsaved.is_empty() {
            let paths = names(self.changes.unsaved.keys());
            envelope.notices.push(format!(
                "the patch leaves out installed and oversized files: {paths}"
            ));
        }
        Ok((exporter.patch(&self.changes)?, envelope))
    }

    /// Drops the changes, and the draft that they were made in.
    pub(crate) async fn discard(self, caller: Caller) -> Result<Envelope, Failure> {
        let host = self.host.clone();
        lock::in_turn(&host, &caller.sink, &caller.cancellation, move |_| {
            self.check_still_held()?;
            let id = &self.run.id;
            let mut envelope = self.envelope("discard", json!({"discarded": id}));
            Held::release(&self.run, Release::Discarded)
                .map_err(|error| Failure::cannot_write("the store", &error))?;
            drafts::forget_run(&self.store, &self.run);
            let history = history_of(&self.run)?;
            remove_leftovers(&self.host.workspace.open()?, &history.unfinished);
            if history.is_undoable() {
                envelope.notices.push(format!(
                    "a part of the run is applied; `yori-code undo {id}` takes that back"
                ));
            }
            Ok(envelope)
        })
        .await
    }
}

/// What the run was asked as the subject, and its answer as the body.
fn commit_message(record: &Record) -> String {
    let asked = record.input_text();
    let first_line = asked.lines().map(str::trim).find(|line| !line.is_empty());
    let capability = &record.start.capability;
    let subject = first_line.map_or(format!("Run {capability}"), |line| clip(line, 72).into());
    let answer = record
        .outcome
        .as_ref()
        .and_then(|envelope| envelope.output.as_str());
    let run = format!(
        "Made by `yori-code {capability}`, run {}.",
        record.start.run_id
    );
    let mut paragraphs = vec![
        subject,
        clip(answer.unwrap_or_default().trim(), 4000).into(),
        run,
    ];
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    escape_controls(&paragraphs.join("\n\n"))
}
