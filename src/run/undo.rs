//! `undo`, as a run of its own: it is recorded, and it saves what it replaces.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use cap_std::fs::Dir;
use serde_json::json;

use super::Caller;
use super::applying::{folders_left, names};
use super::attribution::with_machine;
use super::changed::{history_of, only};
use super::lifecycle::stamped;
use super::lock::{self, ApplyTurn};
use crate::base::text::{clip, count};
use crate::config::Host;
use crate::draft::apply::{Applied, ApplyError, OnConflict, apply, list, remove_leftovers};
use crate::state::changes::ChangeSet;
use crate::state::held::Held;
use crate::state::record::Recorder;
use crate::state::store::{Objects, RunFolder, Store};
use crate::state::undo::{History, JournalWriter, Reversal};
use crate::types::{Attribution, Envelope, Event, Failure, Start};
use crate::workspace::RelPath;

const NAME: &str = "undo";

#[derive(Default)]
pub(crate) struct UndoRequest {
    /// By default, the run that was applied last and is not yet undone.
    pub run: Option<String>,
    /// Files and folders. With none, all that the run changed.
    pub only: Vec<RelPath>,
    pub force: bool,
}

pub(crate) async fn undo(request: UndoRequest, host: &Arc<Host>, caller: Caller) -> Envelope {
    let own_host = host.clone();
    let work = move |turn: &ApplyTurn| {
        let undoing = Undoing::prepare(request, &own_host, turn)?;
        Ok((undoing.run(&own_host)?, undoing.objects.added_bytes()))
    };
    let (mut envelope, saved_bytes) =
        match lock::in_turn(host, &caller.sink, &caller.cancellation, work).await {
            Ok(done) => done,
            Err(failure) => return Envelope::of_failure(Some(NAME), failure),
        };
    // Prune after the lock is gone, since saved content cannot be removed under it.
    if let (Some(id), Ok(store)) = (&envelope.run_id, host.store()) {
        let pruned = host.retention.after(&store, &store.run(id), saved_bytes);
        envelope.notices.extend(pruned.unwrap_or_default());
    }
    envelope
}

struct Undoing<'a> {
    request: UndoRequest,
    store: Store,
    objects: Objects,
    dir: Dir,
    turn: &'a ApplyTurn,
    run: RunFolder,
    history: History,
    changes: ChangeSet,
    /// Whether nothing of the run is left after these changes.
    is_whole: bool,
}

impl<'a> Undoing<'a> {
    fn prepare(
        request: UndoRequest,
        host: &Host,
        turn: &'a ApplyTurn,
    ) -> Result<Undoing<'a>, Failure> {
        let store = host.store()?;
        let (run, history) = choose(request.run.as_deref(), &store)?;
        let (dir, objects) = (host.workspace.open()?, store.objects());
        let reversal = Reversal::new(&history, &host.workspace, &dir, &objects)
            .map_err(|error| cannot_undo(&run, &error))?;
        let changes = only(&reversal.changes, &request.only, &run)?;
        let mut doubts = Vec::new();
        for (path, why) in &reversal.doubts {
            if changes.saved.contains_key(path) && !request.force {
                doubts.push(format!("{path} {why}"));
            }
        }
        if !doubts.is_empty() {
            return Err(refusal(&run, &clip(&doubts.join("; "), 4000)));
        }
        Ok(Undoing {
            is_whole: changes == reversal.changes,
            request,
            store,
            objects,
            dir,
            turn,
            run,
            history,
            changes,
        })
    }

    fn run(&self, host: &Host) -> Result<Envelope, Failure> {
        // An undo that was killed may have left temporary files too.
        let touched = self.history.unfinished.iter().chain(self.changes.paths());
        remove_leftovers(&self.dir, touched);
        let mut envelope = Envelope {
            capability: Some(NAME.into()),
            output: json!({"undone": self.run.id}),
            applied: true,
            ..Envelope::default()
        };
        let start = stamped(Start {
            capability: NAME.into(),
            attribution: with_machine(Attribution::default(), host),
            inputs: json!({"force": self.request.force, "only": self.request.only}),
            about: Some(self.run.id.clone()),
            ..Start::default()
        });
        let own = self.store.run(&start.run_id);
        let mut recorder = None;
        let result = match self.apply_with_record(&own, start) {
            Ok((applied, opened)) => {
                envelope.run_id = Some(own.id);
                recorder = Some(opened);
                Ok(applied)
            }
            Err(error @ ApplyError::NotTakenBack { .. }) => Err(error),
            Err(error) => {
                let _ = std::fs::remove_dir_all(&own.path);
                self.apply_without_record(error, &mut envelope)
            }
        };
        let applied = result.map_err(|error| self.failure(&error))?;
        let written = self.changes.part(|path| applied.written.contains(path));
        envelope.changes = written.list();
        envelope.notices.extend(folders_left(&applied));
        envelope.notices.extend(self.beyond_reach());
        // Without the mark, a later undo of this run finds nothing left to do.
        if let Err(error) = self.mark() {
            let notice = format!("the run is not marked as undone: {error}");
            envelope.notices.push(notice);
        }
        let finished = Event::RunFinished {
            envelope: envelope.clone().into(),
        };
        if let Some(Err(error)) = recorder.map(|mut recorder| recorder.write(&finished)) {
            let notice = format!("the record of this undo is not complete: {error}");
            envelope.notices.push(notice);
        }
        Ok(envelope)
    }

    fn apply_with_record(
        &self,
        own: &RunFolder,
        start: Start,
    ) -> Result<(Applied, Recorder), ApplyError> {
        let open = || {
            let mut recorder = Recorder::create(&self.store, &own.id)?;
            recorder.write(&Event::RunStarted(start.into()))?;
            let journal = JournalWriter::open(own, &self.turn.lock, Some(&self.run.id))?;
            Ok((recorder, journal))
        };
        let (recorder, mut journal) = open().map_err(ApplyError::Store)?;
        let on_conflict = if self.request.force {
            OnConflict::Replace
        } else {
            OnConflict::Refuse
        };
        let applied = self.apply(&self.changes, on_conflict, Some(&mut journal))?;
        Ok((applied, recorder))
    }

    /// Goes on with no write to the store, if a full disk is what stopped the undo. Nothing is
    /// forced then, so all that goes is the run's own work, which the store has already.
    fn apply_without_record(
        &self,
        error: ApplyError,
        envelope: &mut Envelope,
    ) -> Result<Applied, ApplyError> {
        let is_full = |error: &ApplyError| {
            matches!(error, ApplyError::Io { source, .. }
                if matches!(source.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
        };
        if !is_full(&error) && !matches!(error, ApplyError::Store(_)) {
            return Err(error);
        }
        let notice =
            "there is no room to save it, so this undo is not recorded and cannot be undone";
        envelope.notices.push(notice.into());
        match self.apply(&self.changes, OnConflict::Refuse, None) {
            // Make room by removing the run's new files first.
            Err(error) if is_full(&error) => {
                let mut removals = self.changes.clone();
                removals.saved.retain(|_, change| change.after.is_none());
                self.apply(&removals, OnConflict::Refuse, None)?;
                self.apply(&self.changes, OnConflict::Refuse, None)
            }
            result => result,
        }
    }

    fn apply(
        &self,
        changes: &ChangeSet,
        on_conflict: OnConflict,
        journal: Option<&mut JournalWriter>,
    ) -> Result<Applied, ApplyError> {
        let (dir, stops) = (&self.dir, || self.turn.stop.is_cancelled());
        apply(dir, changes, &self.objects, on_conflict, journal, &stops)
    }

    fn mark(&self) -> io::Result<()> {
        // What is taken back of a run that is still held goes back to its other held changes.
        if let Some(mut held) = Held::read(&self.run)? {
            let mut applied = self.history.change_set().saved;
            applied.retain(|path, _| self.changes.saved.contains_key(path));
            applied.append(&mut held.changes.saved);
            held.changes.saved = applied;
            held.write(&self.run)?;
        }
        if self.is_whole {
            History::mark(&self.run, true)?;
        } else {
            // A folder above the named paths may still hold other files of the run.
            let named = self
                .changes
                .paths()
                .filter(|path| self.request.only.iter().any(|only| path.starts_with(only)));
            let paths = self.history.undone_paths.iter().chain(named);
            History::mark_paths(&self.run, &paths.cloned().collect())?;
        }
        // Undoing an undo brings changes of its run back, so those can be undone again.
        let redone = self.history.undoes.as_ref().map(|id| self.store.run(id));
        if let Some(redone) = redone.filter(|run| run.path.exists()) {
            let mut still_undone = History::of(&redone)?.undone_paths;
            still_undone.retain(|path| !self.changes.saved.contains_key(path));
            History::mark_paths(&redone, &still_undone)?;
            History::mark(&redone, false)?;
        }
        Ok(())
    }

    /// Names the changed files whose old content was never saved.
    fn beyond_reach(&self) -> Option<String> {
        let paths = Vec::from_iter(self.history.changes.unsaved.keys());
        if paths.is_empty() || !self.request.only.is_empty() {
            return None;
        }
        let files = count(paths.len(), "ignored or oversized file");
        Some(format!("left as they are, {files}: {}", names(paths)))
    }

    fn failure(&self, error: &ApplyError) -> Failure {
        match error {
            ApplyError::Cancelled => Failure::interrupted(),
            ApplyError::Conflicts(conflicts) if !self.request.force => {
                refusal(&self.run, &list(conflicts, "the run"))
            }
            _ => cannot_undo(&self.run, error)
                .hint("remove the cause, and run `yori-code undo` again"),
        }
    }
}

fn cannot_undo(run: &RunFolder, why: &dyn std::fmt::Display) -> Failure {
    Failure::error(format!("cannot undo run {}: {why}", run.id))
}

fn refusal(run: &RunFolder, conflicts: &str) -> Failure {
    Failure::refused(format!("nothing was undone of run {}: {conflicts}", run.id)).hint(
        "--force undoes it all the same, and saves what it replaces; --only PATH takes a part",
    )
}

fn choose(given: Option<&str>, store: &Store) -> Result<(RunFolder, History), Failure> {
    let Some(id) = given else {
        for run in History::last_applied_first(store.runs()) {
            let history = history_of(&run)?;
            if history.is_undoable() && history.undoes.is_none() {
                return Ok((run, history));
            }
        }
        let refusal = Failure::refused("there is nothing to undo in this workspace");
        if store.runs().iter().any(RunFolder::is_held) {
            return Err(
                refusal.hint("a held run has changed nothing; `yori-code discard` drops it")
            );
        }
        return Err(refusal);
    };
    let run = store.find_run(id)?;
    let history = history_of(&run)?;
    let why = if history.is_undoable() {
        return Ok((run, history));
    } else if history.undone {
        "is undone already"
    } else if run.is_held() {
        "is held, so there is nothing to undo; `yori-code discard` drops it"
    } else {
        "changed nothing that can be undone"
    };
    Err(Failure::refused(format!("run {} {why}", run.id)))
}
