//! The end of a run that worked on a draft: its changes are applied, or it is held.

use super::Cancellation;
use super::lock::{self, ApplyTurn};
use crate::base::text::{clip, count};
use crate::config::Host;
use crate::draft::apply::{Applied, ApplyError, ConflictKind, OnConflict, apply, remove_leftovers};
use crate::state::changes::ChangeSet;
use crate::state::held::{Held, Release};
use crate::state::store::{Objects, RunFolder};
use crate::state::undo::{History, JournalWriter};
use crate::types::{Change, ChangeKind, Envelope, Event, Failure, Sink};
use crate::workspace::{Protected, RelPath, Secrets, Workspace};

/// What a run has made of its draft.
pub(crate) struct Proposal {
    pub changes: ChangeSet,
    /// Has the content that `changes` names.
    pub objects: Objects,
    /// The commit that the workspace was at when the run began.
    pub commit: Option<String>,
    /// `--hold`.
    pub hold: bool,
    /// `--yes`.
    pub may_change_protected: bool,
    pub also_protected: Vec<std::path::PathBuf>,
    /// An earlier run whose held changes are part of these.
    pub continues: Option<RunFolder>,
}

/// Applies the changes of a run that finished, and holds those of any other. Sets the envelope's
/// `changes` and `applied`, and gives the number of bytes that the store has grown by.
pub(crate) async fn conclude(
    host: &Host,
    run: &RunFolder,
    proposal: Proposal,
    sink: &Sink,
    cancellation: &Cancellation,
    envelope: &mut Envelope,
) -> u64 {
    let Proposal {
        objects,
        mut changes,
        continues,
        ..
    } = proposal;
    let notify = |message| sink(&Event::Notice { message });
    date_unsaved(&mut changes, run, continues.as_ref());
    let held = Held::new(changes, proposal.commit, proposal.also_protected);
    for message in killed_applies(host) {
        notify(message);
    }
    let saved_bytes = objects.added_bytes();
    // Hold the run first, so that its work is kept whatever happens next.
    let hold = || {
        objects.adopt(held.changes.hashes());
        objects.sync()?;
        held.write(run)?;
        continues.map_or(Ok(()), |earlier| {
            Held::release(&earlier, Release::Continued)
        })
    };
    if let Err(error) = hold() {
        envelope.fail(not_saved(&error));
        return saved_bytes;
    }
    envelope.changes = held.changes.list();
    if proposal.hold || !envelope.status.finished() {
        return saved_bytes;
    }
    if held.changes.is_empty() {
        envelope.applied = true;
        return saved_bytes;
    }
    let protected = protected_paths(&held.changes, &held, &host.workspace);
    if !proposal.may_change_protected && !protected.is_empty() {
        let paths = names(&protected);
        let message = format!("the run is held, since it changes protected paths: {paths}");
        envelope.fail(Failure::error(message).hint("`yori-code apply --yes` applies it"));
        return saved_bytes;
    }
    let (workspace, run) = (host.workspace.clone(), run.clone());
    let work = move |turn: &ApplyTurn| {
        let (_, mut notices) = apply_held(
            &workspace,
            &run,
            held.changes,
            &objects,
            OnConflict::Refuse,
            turn,
        )?;
        if let Err(error) = Held::remove(&run) {
            notices.push(format!(
                "the run is applied, but still listed as held: {error}"
            ));
        }
        Ok((notices, objects.added_bytes()))
    };
    match lock::in_turn(host, sink, cancellation, work).await {
        Ok((notices, saved_bytes)) => {
            envelope.applied = true;
            for message in notices {
                notify(message);
            }
            saved_bytes
        }
        Err(failure) => {
            envelope.fail(failure);
            saved_bytes
        }
    }
}

/// Notes when each unsaved change began: with this run, or with the one that it continues.
fn date_unsaved(changes: &mut ChangeSet, run: &RunFolder, continues: Option<&RunFolder>) {
    let earlier = continues.and_then(|run| Held::read(run).ok()?);
    for (path, change) in &mut changes.unsaved {
        let carried = earlier
            .as_ref()
            .and_then(|held| held.changes.unsaved.get(path));
        change.since = carried.map_or(run.began(), |carried| carried.since);
    }
}

/// Names each run whose apply was killed, since the workspace may have only a part of it.
fn killed_applies(host: &Host) -> Vec<String> {
    let mut notices = Vec::new();
    for run in host.store().iter().flat_map(|store| store.runs()) {
        let is_unfinished = |history: History| !history.undone && !history.unfinished.is_empty();
        if run.is_held() && !run.is_active() && History::of(&run).is_ok_and(is_unfinished) {
            let id = run.id;
            notices.push(format!(
                "run {id} is only partly applied; `yori-code apply {id}` finishes it, and `undo {id}` takes it back"
            ));
        }
    }
    notices
}

pub(super) fn not_saved(error: &std::io::Error) -> Failure {
    Failure::error(format!(
        "nothing was applied, since the store cannot take the run's changes: {error}"
    ))
    .hint("point XDG_STATE_HOME at a writable folder that has room")
}

/// Applies changes of a held run to the workspace. Gives what was done, and the notices for the user.
pub(super) fn apply_held(
    workspace: &Workspace,
    run: &RunFolder,
    mut changes: ChangeSet,
    objects: &Objects,
    on_conflict: OnConflict,
    turn: &ApplyTurn,
) -> Result<(Applied, Vec<String>), Failure> {
    let dir = workspace.open()?;
    let mut notices = Vec::from_iter(spare_private_files(workspace, &mut changes)?);
    let attempt = || {
        let earlier = History::of(run).map_err(ApplyError::Store)?;
        remove_leftovers(&dir, &earlier.unfinished);
        let mut journal = JournalWriter::open(run, &turn.lock, None).map_err(ApplyError::Store)?;
        let stops = || turn.stop.is_cancelled();
        apply(
            &dir,
            &changes,
            objects,
            on_conflict,
            Some(&mut journal),
            &stops,
        )
    };
    let applied = attempt().map_err(|error| not_applied(&run.id, &error))?;
    notices.extend(folders_left(&applied));
    notices.extend(beyond_undo(&changes.list()));
    Ok((applied, notices))
}

/// Drops each new file at whose path the user has a private file by now, and names those.
fn spare_private_files(
    workspace: &Workspace,
    changes: &mut ChangeSet,
) -> Result<Option<String>, Failure> {
    let mut taken = Vec::new();
    for change in changes.list() {
        let now = workspace.root().join(&change.path).symlink_metadata();
        if change.kind == ChangeKind::Created && now.is_ok_and(|now| !now.is_dir()) {
            taken.extend(RelPath::new(change.path));
        }
    }
    if taken.is_empty() {
        return Ok(None);
    }
    let secrets = Secrets::discover(workspace, Vec::new(), &[])?;
    taken.retain(|path| secrets.is_private(path.as_ref()));
    for path in &taken {
        changes.saved.remove(path);
        changes.unsaved.remove(path);
    }
    let notice = format!("these private files were not replaced: {}", names(&taken));
    Ok((!taken.is_empty()).then_some(notice))
}

fn not_applied(id: &str, error: &ApplyError) -> Failure {
    let held = Failure::error(format!("nothing was applied, and the run is held: {error}"));
    match error {
        ApplyError::Cancelled => Failure::interrupted(),
        ApplyError::Conflicts(all) => {
            let has_lines = all.iter().any(|one| one.why == ConflictKind::Lines);
            let merges = if has_lines {
                "writes conflict markers"
            } else {
                "applies all the rest"
            };
            held.hint(format!(
                "`yori-code apply {id} --merge` {merges}, and `--branch NAME` makes a commit"
            ))
        }
        ApplyError::NotTakenBack { .. } => {
            Failure::error(format!("the run is partly applied: {error}"))
                .hint(format!("`yori-code undo {id}` takes it back"))
        }
        _ => held.hint(format!("remove the cause, and run `yori-code apply {id}`")),
    }
}

pub(super) fn beyond_undo(changes: &[Change]) -> Option<String> {
    let total = changes.iter().filter(|change| !change.undoable).count();
    let files = count(total, "file");
    (total > 0).then(|| {
        format!("a command changed {files}, ignored or oversized, that `undo` cannot take back")
    })
}

/// Those of the changed paths that run or grant something later.
pub(super) fn protected_paths(
    changes: &ChangeSet,
    held: &Held,
    workspace: &Workspace,
) -> Vec<RelPath> {
    let protected = Protected::new(workspace, held.also_protected.clone());
    let mut paths = Vec::new();
    for path in changes.paths() {
        let is_folder = changes
            .saved
            .get(path)
            .is_some_and(|change| change.is_of_folder());
        if protected.covers(path.as_ref(), is_folder) {
            paths.push(path.clone());
        }
    }
    paths
}

pub(super) fn folders_left(applied: &Applied) -> Option<String> {
    let folders = names(&applied.folders_left);
    let notice = format!("these folders stay, since other files are in them: {folders}");
    (!folders.is_empty()).then_some(notice)
}

pub(super) fn names<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> String {
    let names: Vec<_> = paths.into_iter().map(RelPath::to_string).collect();
    clip(&names.join(", "), 1000).into()
}
