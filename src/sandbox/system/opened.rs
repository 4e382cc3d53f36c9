//! A folder outside the workspace that commands may read, under the rules for secrets.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use rayon::prelude::*;

use super::Machine;
use crate::base::private;
use crate::base::text::sha256;
use crate::sandbox::Access;
use crate::workspace::{CommandCopy, RelPath, View};

/// What to do about one entry.
struct EntryRules {
    rules: Vec<Access>,
    shows_anything: bool,
}

pub(crate) struct OpenedFolder {
    pub view: View,
    /// The only entries of it that are shown, unless all are.
    pub only: Option<BTreeSet<OsString>>,
}

impl Machine<'_> {
    pub(super) fn open(&mut self, folder: &OpenedFolder) -> io::Result<()> {
        let survey = OpenedWalk {
            view: &folder.view,
            only: folder.only.as_ref(),
            copies: self.throwaway,
        };
        let root = folder.view.tree.workspace().root();
        self.policy.rules.push(Access::Read(root.into()));
        for verdict in survey.entries_in(Path::new(""))? {
            self.policy.rules.extend(verdict.rules);
        }
        // The workspace may name it as `../NAME`, or name something below it so.
        if let Some(parent) = self.workspace.root().parent()
            && let Ok(below) = root.strip_prefix(parent)
        {
            let names: Vec<OsString> = match below.iter().next() {
                Some(name) => vec![name.into()],
                None => root
                    .read_dir()?
                    .flatten()
                    .map(|entry| entry.file_name())
                    .collect(),
            };
            let links = names
                .into_iter()
                .map(|name| (name.clone(), parent.join(name)));
            self.beside.extend(links);
        }
        Ok(())
    }
}

struct OpenedWalk<'a> {
    view: &'a View,
    only: Option<&'a BTreeSet<OsString>>,
    /// Where the masked copies of files go.
    copies: &'a Path,
}

impl OpenedWalk<'_> {
    fn entries_in(&self, folder: &Path) -> io::Result<Vec<EntryRules>> {
        let entries = self.view.tree.workspace().root().join(folder).read_dir()?;
        let entries: Vec<_> = entries.collect::<io::Result<_>>()?;
        let judge = |entry: &std::fs::DirEntry| {
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            let is_wanted = folder != Path::new("")
                || self
                    .only
                    .is_none_or(|only| only.contains(&entry.file_name()));
            let rules = if kind.is_symlink() {
                // A link's target is judged by itself.
                Some(Vec::new())
            } else if is_wanted && kind.is_dir() {
                self.folder(&path)
            } else if is_wanted && kind.is_file() {
                self.file(&path, &entry.path())?
            } else {
                None
            };
            let hide = if kind.is_dir() {
                Access::HideFolder
            } else {
                Access::HideFile
            };
            Ok(EntryRules {
                shows_anything: rules.is_some(),
                rules: rules.unwrap_or_else(|| vec![hide(entry.path())]),
            })
        };
        entries.par_iter().map(judge).collect()
    }

    /// The rules inside a folder, or `None` if it is hidden whole.
    fn folder(&self, path: &Path) -> Option<Vec<Access>> {
        self.view.rules.may_read(path, true).ok()?;
        if self.view.rules.secrets.is_in_dependency(path) {
            return Some(Vec::new());
        }
        let verdicts = self.entries_in(path).ok()?;
        // A folder of data that git ignores would otherwise take a rule for each file.
        if !verdicts.is_empty() && !verdicts.iter().any(|verdict| verdict.shows_anything) {
            return None;
        }
        Some(verdicts.into_iter().flat_map(|one| one.rules).collect())
    }

    /// The rule that masks a file, if it needs one, or `None` if it is hidden.
    fn file(&self, path: &Path, whole_path: &Path) -> io::Result<Option<Vec<Access>>> {
        let copy = RelPath::new(path).map(|path| self.view.for_commands(&path));
        Ok(match copy {
            Some(Ok(CommandCopy::AsItIs)) => Some(Vec::new()),
            Some(Ok(CommandCopy::Masked(bytes))) => {
                let with = self.copies.join(sha256(&bytes));
                private::replace(&with, bytes)?;
                Some(vec![Access::Substitute {
                    path: whole_path.into(),
                    with,
                    writable: false,
                }])
            }
            _ => None,
        })
    }
}
