//! The copy-on-write layer that commands run on. A command never has the real workspace to write.
//!
//! ```text
//! upper       what commands wrote. Between commands, only what git ignores
//! mask        a whiteout for each hidden entry, and a stand-in for each file with a secret
//! workspace   the real files
//! ```
//!
//! After a command, its changes are read from `upper`, judged, and applied through the journal.

mod apply;
mod changes;
mod leftovers;
mod likeness;
mod mask;
mod moves;
mod survey;
mod upper;
mod watcher;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(crate) use self::apply::Dropped;
use self::changes::Changes;
use self::mask::Mask;
use self::moves::Moves;
use self::survey::Survey;
use self::upper::Upper;
use crate::gate::{Gate, Refusal};
use crate::sandbox::{Access, Overlay};
use crate::workspace::{RelPath, View};

/// By this file, build tools mark a folder that holds only what they can make again.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// A file's time of last change, as seconds and nanoseconds.
type ChangeTime = (i64, i64);

fn change_time(metadata: &std::fs::Metadata) -> ChangeTime {
    (metadata.ctime(), metadata.ctime_nsec())
}

pub(crate) struct Layer {
    overlay: Overlay,
    upper: Upper,
    survey: Survey,
    /// The folders of `scope.scratch`.
    scratch: Vec<PathBuf>,
    /// When the latest command began, by the file system's clock.
    began: ChangeTime,
    /// The ignored paths of which the user has been told that they are not kept.
    named_as_unkept: BTreeSet<PathBuf>,
}

impl Layer {
    /// Keeps its files in `folder`.
    pub(crate) fn new(folder: &Path, view: &View, scratch: &[String]) -> io::Result<Layer> {
        let workspace = view.tree.workspace();
        let mask = folder.join("mask");
        let overlay = Overlay {
            lower: vec![mask.clone(), workspace.root().into()],
            upper: folder.join("upper"),
            work: folder.join("work"),
        };
        for folder in [&mask, &overlay.upper, &overlay.work] {
            std::fs::create_dir_all(folder)?;
        }
        let scratch: Vec<PathBuf> = scratch
            .iter()
            .filter_map(RelPath::new)
            .map(|path| path.as_str().into())
            .collect();
        Ok(Layer {
            upper: Upper::open(&overlay.upper)?,
            survey: Survey::new(view.clone(), Mask { folder: mask }, scratch.clone()),
            overlay,
            scratch,
            began: ChangeTime::default(),
            named_as_unkept: BTreeSet::new(),
        })
    }

    /// Brings the layer up to date with the workspace, and gives the rules that show it.
    pub(crate) fn before_command(&mut self, gate: &Gate) -> io::Result<Vec<Access>> {
        let clock = tempfile::tempfile_in(&self.overlay.work)?;
        let previous = std::mem::replace(&mut self.began, change_time(&clock.metadata()?));
        let news = self.survey.refresh()?;
        self.upper
            .drop_stale(&self.survey, &news, previous, &self.scratch)?;
        for folder in &self.scratch {
            if folder
                .parent()
                .is_some_and(|parent| self.survey.folder_mode(parent).is_some())
            {
                self.upper.make_folders(folder, &self.survey)?;
            }
        }
        let root = self.survey.root();
        let mut rules = vec![Access::Overlay {
            path: root.into(),
            overlay: self.overlay.clone(),
        }];
        // A `.git` that the user allowed is read-only, so that git itself says what it cannot do.
        let git = root.join(".git");
        if self.survey.shows(".git".as_ref()) && !git.is_symlink() {
            rules.push(Access::Read(git));
        }
        if super::shows_git(&gate.view) {
            rules.extend(self.git_index(gate));
        }
        Ok(rules)
    }

    /// A copy of git's index, with which git takes a file that is masked or hidden for unchanged,
    /// unless the real one has changed. If git fails, commands get the real index.
    fn git_index(&self, gate: &Gate) -> Option<Access> {
        let copy = self.overlay.work.join("index");
        let git = gate.view.tree.workspace().git();
        let is_altered = |path: &Path| !self.survey.shows(path) || self.survey.has_stand_in(path);
        let index = git.copy_index(&copy, is_altered).ok()??;
        if !index.starts_with(self.survey.root()) && !gate.shell().machine.shows(&index) {
            return None;
        }
        Some(Access::Substitute {
            path: index,
            with: copy,
            writable: false,
        })
    }

    /// Applies what the command changed and the contract grants, and gives the rest. Nothing is
    /// applied of a command that did not end by itself.
    pub(crate) fn after_command(
        &mut self,
        gate: &Gate,
        ended: bool,
    ) -> Result<Vec<Dropped>, Refusal> {
        let broken =
            |error| gate.break_down(format!("the command's changes cannot be read: {error}"));
        let mut changes = Changes::read(self, gate, &BTreeSet::new()).map_err(broken)?;
        let mut dropped = Vec::new();
        if ended {
            let mut moves = Moves::find(self, &changes);
            if !moves.ignored_ends.is_empty() {
                changes = Changes::read(self, gate, &moves.ignored_ends).map_err(broken)?;
                moves = Moves::find(self, &changes);
            }
            let takes_content_out = leftovers::takes_content_out(self, gate, &changes, &moves);
            dropped = apply::apply(self, gate, &changes, &moves);
            dropped.extend(leftovers::folders(self, gate, &changes));
            if takes_content_out {
                dropped.extend(leftovers::new_ignored_entries(self, gate, &changes));
            }
        }
        for path in &changes.written {
            self.upper.remove(path).map_err(broken)?;
        }
        for folder in &changes.folders {
            self.upper.clear_opaque(folder).map_err(broken)?;
            self.upper.remove_if_empty(folder);
        }
        for path in &changes.still_removed {
            // It fails where the command's folder gave way to a file, which hides the path anyway.
            let _ = self.upper.hide(path, &self.survey);
        }
        Ok(dropped)
    }

    /// Where the entry is that commands see at a path: the real one, or its stand-in.
    fn as_seen(&self, path: &Path) -> PathBuf {
        if self.survey.has_stand_in(path) {
            self.survey.mask.folder.join(path)
        } else {
            self.survey.root().join(path)
        }
    }

    fn is_scratch(&self, path: &Path) -> bool {
        self.scratch.iter().any(|folder| path.starts_with(folder))
    }

    fn is_filled_by_a_tool(&self, path: &Path) -> bool {
        self.survey.is_in_dependency(path) || self.is_in_cache(path)
    }

    /// Whether the latest command put this entry in the top folder.
    fn was_put(&self, entry: &cap_std::fs::Metadata) -> bool {
        use cap_std::fs::MetadataExt;
        (entry.ctime(), entry.ctime_nsec()) >= self.began
    }

    /// Whether the path is, or lies in, a folder that a build tool has marked as its cache.
    fn is_in_cache(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().filter(|folder| *folder != Path::new(""));
        folders.any(|folder| {
            let tag = folder.join(CACHE_TAG);
            self.survey.shows(&tag) || self.upper.has(&tag)
        })
    }

    /// Whether someone else changed, made or removed this path while the command ran.
    fn changed_meanwhile(&self, path: &Path, was_there: bool) -> bool {
        // Below a link that the command replaced with a folder, the real path leads elsewhere.
        let was_no_folder =
            |above| self.survey.shows(above) && self.survey.folder_mode(above).is_none();
        if path.ancestors().skip(1).any(was_no_folder) {
            return false;
        }
        match self.survey.root().join(path).symlink_metadata() {
            Err(_) => was_there,
            Ok(_) if !was_there => !self.survey.shows(path),
            // A change in the very tick in which the command began came before it could read.
            Ok(now) => change_time(&now) > self.began && !self.survey.is_as_seen(path, &now),
        }
    }
}
