//! The end of a run that worked on a draft: its changes are applied, or it is held.

use tokio_util::sync::CancellationToken;

use super::{Cancellation, lock};
use crate::base::text::clip;
use crate::config::Host;
use crate::draft::apply::{Applied, ApplyError, OnConflict, apply, remove_leftovers};
use crate::state::changes::ChangeSet;
use crate::state::held::Held;
use crate::state::store::{Objects, RunFolder, WriteLock};
use crate::state::undo::{History, JournalWriter};
use crate::types::{Envelope, Event, Failure, Sink};
use crate::workspace::{Protected, RelPath, Workspace};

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
    let Proposal { objects, .. } = proposal;
    let held = Held::new(proposal.changes, proposal.commit, proposal.also_protected);
    envelope.changes = held.changes.list();
    // Hold the run first, so that its work is kept whatever happens next.
    let stored = objects.sync().and_then(|()| held.write(run));
    if let Err(error) = stored.and_then(|()| proposal.continues.iter().try_for_each(Held::release))
    {
        envelope.fail(not_saved(&error));
        return objects.added_bytes();
    }
    if proposal.hold || !envelope.status.finished() {
        return objects.added_bytes();
    }
    if held.changes.is_empty() {
        envelope.applied = true;
        return objects.added_bytes();
    }
    let protected = protected_paths(&held.changes, &held, &host.workspace);
    if !proposal.may_change_protected && !protected.is_empty() {
        let message = format!(
            "the run is held, since it changes protected paths: {}",
            names(&protected)
        );
        envelope.fail(Failure::error(message).hint("`yori-code apply --yes` applies it"));
        return objects.added_bytes();
    }
    let changes = held.changes;
    let objects = std::sync::Arc::new(objects);
    let applying = Applying {
        workspace: host.workspace.clone(),
        run: run.clone(),
        objects: objects.clone(),
        on_conflict: OnConflict::Refuse,
    };
    match applying.in_turn(changes, host, sink, cancellation).await {
        Ok((applied, _lock)) => {
            envelope.applied = true;
            let mut notices = Vec::from_iter(folders_left(&applied));
            if let Err(error) = Held::release(run) {
                notices.push(format!(
                    "the run is applied, but still listed as held: {error}"
                ));
            }
            for message in notices {
                sink(&Event::Notice { message });
            }
        }
        Err(failure) => envelope.fail(failure),
    }
    objects.added_bytes()
}

pub(crate) fn not_saved(error: &std::io::Error) -> Failure {
    Failure::error(format!(
        "nothing was applied, since the store cannot take the run's changes: {error}"
    ))
    .hint("point XDG_STATE_HOME at a writable folder that has room")
}

/// One apply of a held run's changes to the workspace.
pub(super) struct Applying {
    pub workspace: Workspace,
    pub run: RunFolder,
    pub objects: std::sync::Arc<Objects>,
    pub on_conflict: OnConflict,
}

impl Applying {
    /// Waits for other applies, and then applies on another thread, so that Ctrl-C is heard.
    async fn in_turn(
        self,
        changes: ChangeSet,
        host: &Host,
        sink: &Sink,
        cancellation: &Cancellation,
    ) -> Result<(Applied, WriteLock), Failure> {
        let lock = cancellation.or(lock::wait(host, sink)).await?;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let work = move || Ok((self.apply(&changes, &lock, &stopped)?, lock));
        let mut work = tokio::task::spawn_blocking(work);
        let done = match cancellation.or(async { Ok((&mut work).await) }).await {
            Ok(done) => done,
            Err(reason) => {
                // Wait for the apply to be taken back. It may also turn out to be complete.
                stop.cancel();
                let done = work.await;
                if matches!(&done, Ok(Err(failure)) if *failure == Failure::interrupted()) {
                    return Err(reason);
                }
                done
            }
        };
        done.map_err(|error| Failure::error(error.to_string()))?
    }

    pub(super) fn apply(
        &self,
        changes: &ChangeSet,
        lock: &WriteLock,
        interrupted: &CancellationToken,
    ) -> Result<Applied, Failure> {
        let dir = self.workspace.open()?;
        let attempt = || {
            let earlier = History::of(&self.run).map_err(ApplyError::Store)?;
            remove_leftovers(&dir, &earlier.unfinished);
            let mut journal =
                JournalWriter::open(&self.run, lock, None).map_err(ApplyError::Store)?;
            let is_cancelled = || interrupted.is_cancelled();
            apply(
                &dir,
                changes,
                &self.objects,
                self.on_conflict,
                Some(&mut journal),
                &is_cancelled,
            )
        };
        attempt().map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &ApplyError) -> Failure {
        let id = &self.run.id;
        let held = Failure::error(format!("nothing was applied, and the run is held: {error}"));
        match error {
            ApplyError::Cancelled => Failure::interrupted(),
            ApplyError::Conflicts(_) => held.hint(format!(
                "`yori-code apply {id} --merge` writes conflict markers, and `--branch NAME` makes a commit"
            )),
            ApplyError::NotTakenBack { .. } => Failure::error(format!("the run is partly applied: {error}"))
                .hint(format!("`yori-code undo {id}` takes it back")),
            _ => held.hint(format!("remove the cause, and run `yori-code apply {id}`")),
        }
    }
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
    let folders = &applied.folders_left;
    (!folders.is_empty()).then(|| {
        format!(
            "these folders stay, since other files are in them: {}",
            names(folders)
        )
    })
}

pub(super) fn names<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> String {
    let names: Vec<_> = paths.into_iter().map(RelPath::to_string).collect();
    clip(&names.join(", "), 1000).into()
}
