//! The changes of a run that wait for `apply`.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::file::read_if_present;
use crate::base::json::check_format;
use crate::base::private;
use crate::state::changes::ChangeSet;
use crate::state::store::{Appender, RunFolder, read_lines, sync};

const FORMAT: u32 = 1;
const HELD: &str = "held.json";
/// The same content, once a branch has the changes.
const COMMITTED: &str = "committed.json";
/// A line for each change of a run that has not ended, so that a killed run is held too.
const SO_FAR: &str = "held-so-far.jsonl";
/// Says what became of changes that were never applied.
const RELEASED: &str = "released";

/// How a run has ceased to be held, other than by being applied.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Release {
    Discarded,
    /// A later run has taken its changes over.
    Continued,
    /// A branch has its changes. They can still be shown, and applied by the run's id.
    Committed,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Held {
    format: u32,
    /// The commit that the workspace was at when the run began.
    pub commit: Option<String>,
    /// What the run protected besides the usual paths, such as a manifest that it ran by its path.
    pub also_protected: Vec<PathBuf>,
    pub changes: ChangeSet,
}

impl Held {
    pub(crate) fn new(
        changes: ChangeSet,
        commit: Option<String>,
        also_protected: Vec<PathBuf>,
    ) -> Held {
        Held {
            format: FORMAT,
            commit,
            also_protected,
            changes,
        }
    }

    /// The run's changes that are not applied, also if a branch has them.
    pub(crate) fn read(run: &RunFolder) -> io::Result<Option<Held>> {
        for name in [HELD, COMMITTED] {
            if let Some(bytes) = read_if_present(&run.path.join(name))? {
                check_format(&bytes, FORMAT).map_err(io::Error::other)?;
                return Ok(Some(serde_json::from_slice(&bytes)?));
            }
        }
        match read_lines(&run.path.join(SO_FAR), FORMAT) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            lines => Ok(Held::joined(lines?)),
        }
    }

    /// Takes each path from its first state to its last. `None` if that changes nothing.
    fn joined(lines: Vec<Held>) -> Option<Held> {
        let commit = lines.first()?.commit.clone();
        let mut whole = Held::new(ChangeSet::default(), commit, Vec::new());
        for line in lines {
            for (path, mut change) in line.changes.saved {
                if let Some(earlier) = whole.changes.saved.remove(&path) {
                    change.before = earlier.before;
                }
                whole.changes.insert(path, change);
            }
            whole.also_protected.extend(line.also_protected);
        }
        (!whole.changes.is_empty()).then_some(whole)
    }

    /// Holds the run with these changes, or releases it if there are none.
    pub(crate) fn write(&self, run: &RunFolder) -> io::Result<()> {
        if self.changes.is_empty() {
            return Held::remove(run);
        }
        let is_committed = run.path.join(COMMITTED).exists();
        let file = run.path.join(if is_committed { COMMITTED } else { HELD });
        private::replace(&file, serde_json::to_vec(self)?)?;
        sync(&file)?;
        remove_if_present(&run.path.join(SO_FAR))
    }

    pub(crate) fn release(run: &RunFolder, how: Release) -> io::Result<()> {
        if how == Release::Committed {
            if run.is_held()
                && let Some(held) = Held::read(run)?
            {
                // A killed run has only its lines so far.
                private::replace(&run.path.join(HELD), serde_json::to_vec(&held)?)?;
                remove_if_present(&run.path.join(SO_FAR))?;
                std::fs::rename(run.path.join(HELD), run.path.join(COMMITTED))?;
            }
            return Ok(());
        }
        Held::remove(run)?;
        // This only labels the run, so a full disk must not stop a discard.
        let _ = private::replace(&run.path.join(RELEASED), how.to_string());
        Ok(())
    }

    /// Drops the changes that are not applied.
    pub(crate) fn remove(run: &RunFolder) -> io::Result<()> {
        for name in [SO_FAR, HELD, COMMITTED] {
            remove_if_present(&run.path.join(name))?;
        }
        Ok(())
    }
}

fn remove_if_present(file: &Path) -> io::Result<()> {
    match std::fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Writes down the changes of a run that is under way. [`Held::write`] takes their place.
pub(crate) struct HeldSoFar {
    run: RunFolder,
    file: Option<Appender>,
}

impl HeldSoFar {
    pub(crate) fn new(run: RunFolder) -> HeldSoFar {
        HeldSoFar { run, file: None }
    }

    /// Adds changes that start where the earlier ones ended. A kill keeps all of them, or none.
    pub(crate) fn add(&mut self, more: &Held) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Appender::resume(&self.run.path.join(SO_FAR))?),
        };
        file.append(&(serde_json::to_string(more)? + "\n"))
    }
}

impl RunFolder {
    pub(crate) fn release(&self) -> Option<Release> {
        if self.path.join(COMMITTED).exists() {
            return Some(Release::Committed);
        }
        std::fs::read_to_string(self.path.join(RELEASED))
            .ok()?
            .parse()
            .ok()
    }

    /// Whether it has not ended and has changed anything, if only to change it back.
    pub(crate) fn has_changes_so_far(&self) -> bool {
        self.path.join(SO_FAR).exists()
    }

    /// Whether it has changes that wait for `apply` or `discard`.
    pub(crate) fn is_held(&self) -> bool {
        let was_killed = || self.has_changes_so_far() && !self.is_active();
        self.path.join(HELD).exists() || (was_killed() && !matches!(Held::read(self), Ok(None)))
    }
}
