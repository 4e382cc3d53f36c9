//! Reading what a command changed from the layer's top folder.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::Layer;
use super::upper::is_whiteout;
use crate::base::text::decode;
use crate::gate::Gate;
use crate::types::ChangeKind;
use crate::workspace::IgnoreRules;

pub(super) struct Change {
    pub path: PathBuf,
    /// Whether the command found something of this kind at the path.
    pub existed: bool,
    pub what: What,
    pub is_ignored: bool,
}

impl Change {
    pub(super) fn kind(&self) -> ChangeKind {
        match self.what {
            What::RemovedFile | What::RemovedFolder => ChangeKind::Deleted,
            _ if self.existed => ChangeKind::Modified,
            _ => ChangeKind::Created,
        }
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self.what, What::Folder { .. } | What::RemovedFolder)
    }
}

pub(super) enum What {
    File { mode: u32, length: u64 },
    Link,
    Folder { mode: u32 },
    RemovedFile,
    RemovedFolder,
}

#[derive(Default)]
pub(super) struct Changes {
    /// In an order in which they can be applied.
    pub list: Vec<Change>,
    /// The entries of the top folder that are to go once the changes are dealt with.
    pub written: Vec<PathBuf>,
    /// Its folders, the innermost first. They go if nothing in them stays.
    pub folders: Vec<PathBuf>,
    /// The outermost of the entries that stay in it.
    pub ignored: Vec<(PathBuf, Metadata)>,
    /// Ignored entries that the command removed with their folder. They stay hidden in the layer.
    pub still_removed: Vec<PathBuf>,
}

struct Reader<'a> {
    layer: &'a Layer,
    gate: &'a Gate,
    /// With the ignore files that the command wrote. They judge only what it made, so that no
    /// change to a file that exists is lost to a new rule.
    later_rules: IgnoreRules,
    carried: &'a BTreeSet<PathBuf>,
    changes: Changes,
}

/// What becomes of an entry.
enum Fate {
    /// It stays in the layer, for the run's later commands.
    Stays,
    Judged {
        is_ignored: bool,
    },
}

impl Changes {
    /// What is at or below a path of `carried` is judged although it is ignored.
    pub(super) fn read(
        layer: &Layer,
        gate: &Gate,
        carried: &BTreeSet<PathBuf>,
    ) -> io::Result<Changes> {
        let later_rules = layer.survey.ignore_rules.clone();
        let mut reader = Reader {
            layer,
            gate,
            later_rules,
            carried,
            changes: Changes::default(),
        };
        let top = Path::new("");
        layer.upper.open_up(top, &layer.upper.dir.dir_metadata()?)?;
        reader.folder(top, false)?;
        Ok(reader.changes)
    }
}

impl Reader<'_> {
    /// `is_opaque` tells that the command removed this folder or one above it, and made it again.
    fn folder(&mut self, folder: &Path, is_opaque: bool) -> io::Result<()> {
        let upper = &self.layer.upper;
        let is_opaque = is_opaque || upper.is_opaque(folder)?;
        let entries = upper.entries(folder)?;
        let ignore_file = folder.join(".gitignore");
        if entries
            .iter()
            .any(|(path, metadata)| *path == ignore_file && metadata.is_file())
            && let Ok(bytes) = upper.dir.read(&ignore_file)
        {
            self.later_rules
                .set_file(&ignore_file, decode(&bytes).0.into_owned());
        }
        if is_opaque {
            let made_again: HashSet<_> = entries.iter().map(|(path, _)| path).collect();
            for path in self.layer.survey.children(folder) {
                if !made_again.contains(&path) {
                    self.removal(&path);
                }
            }
        }
        for (path, metadata) in entries {
            self.entry(path, &metadata, is_opaque)?;
        }
        Ok(())
    }

    fn entry(&mut self, path: PathBuf, metadata: &Metadata, is_opaque: bool) -> io::Result<()> {
        let survey = &self.layer.survey;
        let was_folder = survey.folder_mode(&path).is_some();
        let is_folder = metadata.is_dir() || (is_whiteout(metadata) && was_folder);
        let Fate::Judged { is_ignored } = self.fate(&path, is_folder) else {
            self.changes.ignored.push((path, metadata.clone()));
            return Ok(());
        };
        let existed =
            survey.shows(&path) && was_folder == metadata.is_dir() && !is_whiteout(metadata);
        if survey.shows(&path) && !existed {
            self.removal(&path);
        }
        let mut change = Change {
            path: path.clone(),
            existed,
            what: What::Link,
            is_ignored,
        };
        if metadata.is_dir() {
            let mode = self.layer.upper.open_up(&path, metadata)?;
            change.what = What::Folder { mode };
            return self.made_folder(change, mode, is_opaque);
        }
        if metadata.is_file() {
            let mode = self.layer.upper.open_up(&path, metadata)? & 0o777;
            change.what = What::File {
                mode,
                length: metadata.len(),
            };
        }
        // A pipe or a socket is never applied.
        if metadata.is_file() || metadata.is_symlink() {
            self.changes.list.push(change);
        }
        self.changes.written.push(path);
        Ok(())
    }

    fn made_folder(&mut self, change: Change, mode: u32, is_opaque: bool) -> io::Result<()> {
        let path = change.path.clone();
        let is_new = !change.existed;
        let is_ignored = change.is_ignored;
        let old_mode = self.layer.survey.folder_mode(&path);
        let has_new_mode = old_mode.is_none_or(|old| (old | 0o700) & 0o777 != mode & 0o777);
        if has_new_mode {
            self.changes.list.push(change);
        }
        let listed = self.changes.list.len();
        self.folder(&path, is_opaque)?;
        // A new folder that holds only what stays in the layer, such as a cache, stays there too.
        if is_new
            && self.changes.list.len() == listed
            && !self.layer.upper.entries(&path)?.is_empty()
        {
            self.changes.list.pop();
        }
        if !has_new_mode && self.changes.list.len() > listed {
            self.unlock(&path, is_ignored, listed);
        }
        self.changes.folders.push(path);
        Ok(())
    }

    /// Makes a read-only folder writable before the changes inside it, as the command must have.
    fn unlock(&mut self, folder: &Path, is_ignored: bool, position: usize) {
        if let Some(mode) = self.layer.survey.folder_mode(folder)
            && mode & 0o700 != 0o700
        {
            let what = What::Folder { mode: mode | 0o700 };
            self.changes.list.insert(
                position,
                Change {
                    path: folder.into(),
                    existed: true,
                    what,
                    is_ignored,
                },
            );
        }
    }

    /// Lists the removal of an entry, and of all below it that the command could see.
    fn removal(&mut self, path: &Path) {
        let is_folder = self.layer.survey.folder_mode(path).is_some();
        let Fate::Judged { is_ignored } = self.fate(path, is_folder) else {
            self.changes.still_removed.push(path.into());
            return;
        };
        self.unlock(path, is_ignored, self.changes.list.len());
        for inner in self.layer.survey.children(path) {
            self.removal(&inner);
        }
        let what = if is_folder {
            What::RemovedFolder
        } else {
            What::RemovedFile
        };
        self.changes.list.push(Change {
            path: path.into(),
            existed: true,
            what,
            is_ignored,
        });
    }

    fn fate(&self, path: &Path, is_folder: bool) -> Fate {
        let layer = self.layer;
        if layer.is_scratch(path) {
            return Fate::Stays;
        }
        let rules = if layer.survey.shows(path) {
            &layer.survey.ignore_rules
        } else {
            &self.later_rules
        };
        let is_named = rules.matches(path, is_folder);
        if !(is_named || layer.is_in_cache(path)) || rules.holds_tracked(path) {
            return Fate::Judged { is_ignored: false };
        }
        let applies_ignored = self.gate.shell().rights.applies_ignored;
        if is_named && applies_ignored && self.gate.may_apply(path, is_folder, true).is_ok() {
            return Fate::Judged { is_ignored: true };
        }
        if self.is_carried(path) {
            return Fate::Judged { is_ignored: false };
        }
        Fate::Stays
    }

    /// Whether the path is at, below or on the way to a carried one.
    fn is_carried(&self, path: &Path) -> bool {
        let next = self.carried.range(path.to_owned()..).next();
        next.is_some_and(|carried| carried.starts_with(path))
            || path.ancestors().any(|above| self.carried.contains(above))
    }
}
