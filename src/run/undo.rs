//! `undo`, as a run of its own: it is recorded, and it saves what it replaces.

use std::io::ErrorKind;

use serde_json::json;

use super::Caller;
use super::answers::StageOutput;
use super::changed::history_of;
use super::lifecycle::{Limits, Run};
use super::lock::try_lock;
use crate::base::text::{clip, count};
use crate::config::Host;
use crate::state::store::{RunFolder, Store};
use crate::state::undo::{History, Journal, Restoration};
use crate::types::{Envelope, Failure, Start};

const NAME: &str = "undo";

/// By default, the latest run with changes that are not yet undone.
pub(crate) fn undo(given: Option<&str>, force: bool, host: &Host) -> Envelope {
    attempt(given, force, host).unwrap_or_else(|failure| Envelope::of_failure(Some(NAME), failure))
}

fn attempt(given: Option<&str>, force: bool, host: &Host) -> Result<Envelope, Failure> {
    let store = host.store()?;
    let lock = try_lock(host)?.ok_or_else(|| {
        Failure::refused("another run is changing this workspace").hint("wait for it to end")
    })?;
    let (run, history) = choose(given, &store)?;
    let cannot = |error| Failure::error(format!("cannot undo run {}: {error}", run.id));
    let redone = history.undoes.clone();
    let dir = host.workspace.open()?;
    let restoration = Restoration::plan(history, &host.workspace, &dir, &store).map_err(cannot)?;
    if !restoration.conflicts.is_empty() && !force {
        let lines: Vec<_> = restoration
            .conflicts
            .iter()
            .map(|conflict| format!("\n  {} {}", conflict.path, conflict.why))
            .collect();
        let refusal = Failure::refused(format!(
            "nothing was undone of run {}:{}",
            run.id,
            clip(&lines.concat(), 4000)
        ));
        return Err(refusal.hint("--force undoes it all the same, and saves what it replaces"));
    }

    let start = Start {
        capability: NAME.into(),
        inputs: json!({"force": force}),
        about: Some(run.id.clone()),
        ..Start::default()
    };
    let caller = Caller::silent(Default::default());
    let undoing = Run::start(
        host,
        Default::default(),
        start,
        Some(lock),
        Some(&run.id),
        Limits::default(),
        caller,
    );
    let undoing = match undoing {
        Ok(undoing) => undoing,
        Err(failure) => return without_record(&run, host, &store).ok_or(failure),
    };
    let mut envelope = Envelope {
        capability: Some(NAME.into()),
        ..Envelope::default()
    };
    let journal = undoing.shared.journal.as_ref().expect("it has the lock");
    let restored = restoration.apply(&mut journal.lock().expect("no one else has it"));
    let is_full = restored.as_ref().is_err_and(|error| {
        matches!(
            error.kind(),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded
        )
    });
    let marked = restored.and_then(|()| {
        History::mark(&run, true)?;
        // Undoing an undo brings its run back, so that one can be undone again.
        match redone.and_then(|id| store.find_run(&id).ok()) {
            Some(redone) => History::mark(&redone, false),
            None => Ok(()),
        }
    });
    if let Err(error) = marked {
        envelope.fail(
            cannot(error)
                .hint("remove the cause and run `yori-code undo` again; it goes on from here"),
        );
    }
    if !restoration.beyond_reach.is_empty() {
        let files = count(restoration.beyond_reach.len(), "ignored or oversized file");
        undoing.notice(format!(
            "left as they are, {files}: {}",
            clip(&restoration.beyond_reach.join(", "), 1000)
        ));
    }
    let output = StageOutput::Value(json!({"undone": run.id}));
    let mut envelope = undoing.finish(envelope, output).envelope;
    if is_full && let Some(mut rest) = without_record(&run, host, &store) {
        rest.changes.append(&mut envelope.changes);
        return Ok(rest);
    }
    Ok(envelope)
}

/// Undoes a run with no write to the store, which may be full. That is safe only if every file is
/// as the run left it, since only that content is saved. `None` if it cannot be done.
fn without_record(run: &RunFolder, host: &Host, store: &Store) -> Option<Envelope> {
    let lock = try_lock(host).ok()??;
    let dir = host.workspace.open().ok()?;
    let restoration =
        Restoration::plan(History::of(run).ok()?, &host.workspace, &dir, store).ok()?;
    if !restoration.conflicts.is_empty() {
        return None;
    }
    let mut journal = Journal::unrecorded(dir, store, run, lock);
    let mut envelope = Envelope {
        capability: Some(NAME.into()),
        output: json!({"undone": run.id}),
        notices: vec![
            "the store cannot be written, so this undo is not recorded and cannot be undone".into(),
        ],
        ..Envelope::default()
    };
    match restoration.apply(&mut journal) {
        // Without the mark, a later undo of this run finds nothing left to do.
        Ok(()) => History::mark(run, true).unwrap_or_default(),
        Err(error) => envelope.fail(Failure::error(format!(
            "cannot undo run {}: {error}",
            run.id
        ))),
    }
    envelope.changes = journal.close().0;
    Some(envelope)
}

fn choose(given: Option<&str>, store: &Store) -> Result<(RunFolder, History), Failure> {
    if let Some(id) = given {
        let run = store.find_run(id)?;
        return match history_of(&run)? {
            history if history.is_undoable() => Ok((run, history)),
            history if history.undone => Err(Failure::refused(format!(
                "run {} is undone already",
                run.id
            ))),
            _ => Err(Failure::refused(format!(
                "run {} changed nothing that can be undone",
                run.id
            ))),
        };
    }
    for run in store.runs() {
        let history = history_of(&run)?;
        if history.is_undoable() && history.undoes.is_none() {
            return Ok((run, history));
        }
    }
    Err(Failure::refused(
        "there is nothing to undo in this workspace",
    ))
}
