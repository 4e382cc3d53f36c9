//! What lies in a tree's folders.

use std::path::{Path, PathBuf};

use super::{DraftFiles, Kind, Storage, Tree, files_below};
use crate::base::parallel;
use crate::types::Failure;
use crate::workspace::secrets::is_git_path;
use crate::workspace::walk::{Ignores, walk};
use crate::workspace::{RelPath, repository_root};

impl Tree {
    /// What lies directly in a folder, sorted by name. Ignore files play no part.
    pub(crate) fn children(&self, folder: &RelPath) -> Vec<(String, Kind)> {
        let mut children = Vec::new();
        match &self.content {
            Storage::Disk(_) => {
                let entries = self.place(folder).read_dir();
                for entry in entries.into_iter().flatten().flatten() {
                    if let Ok(name) = entry.file_name().into_string() {
                        children
                            .push((name, entry.file_type().map_or(Kind::Unreadable, Kind::from)));
                    }
                }
            }
            Storage::Git { files, .. } => {
                for (path, blob) in files_below(files, folder) {
                    let below = path.below(folder).unwrap_or_default();
                    children.push(match below.split_once('/') {
                        Some((name, _)) => (name.to_owned(), Kind::Dir),
                        None => (below.to_owned(), blob.kind),
                    });
                }
            }
        }
        children.sort_unstable();
        children.dedup();
        children
    }

    /// All below a folder, down to `depth` levels, sorted. Ignore files hide only what git
    /// does not track, so that a change cannot ignore itself.
    pub(crate) fn entries(&self, folder: &RelPath, depth: usize) -> Vec<(RelPath, Kind)> {
        self.entries_and_git_failure(folder, depth).0
    }

    /// [`Tree::entries`], and why git could not list the tracked files, if so. The entries then
    /// lack the tracked files that an ignore file names.
    pub(crate) fn entries_and_git_failure(
        &self,
        folder: &RelPath,
        depth: usize,
    ) -> (Vec<(RelPath, Kind)>, Option<Failure>) {
        let mut entries = Vec::new();
        let mut git_failure = None;
        match &self.content {
            Storage::Disk(_) if let Some((draft, _)) = self.draft_with(folder) => {
                entries = self.entries_in_draft(&**draft, folder, depth);
            }
            Storage::Disk(_) => {
                let (unignored, tracked) =
                    parallel::both(|| self.unignored(folder, depth), || self.tracked());
                entries = unignored;
                match tracked {
                    Ok(tracked) => entries.extend(self.missed(&tracked, &entries, folder, depth)),
                    Err(failure) => git_failure = Some(failure),
                }
            }
            Storage::Git { files, .. } => {
                for (path, blob) in files_below(files, folder) {
                    entries.extend(with_folders(path, blob.kind, folder));
                }
            }
        }
        entries.retain(|(path, _)| {
            path.below(folder)
                .is_some_and(|rest| rest.split('/').count() <= depth)
        });
        entries.sort();
        entries.dedup();
        (entries, git_failure)
    }

    fn entries_in_draft(
        &self,
        draft: &dyn DraftFiles,
        folder: &RelPath,
        depth: usize,
    ) -> Vec<(RelPath, Kind)> {
        let Some(mut entries) = draft.entries(folder, depth) else {
            return walk_entries(draft.folder(), folder, depth, Ignores::Disregard);
        };
        let mut inside_lacking = Vec::new();
        for (path, kind) in entries
            .iter_mut()
            .filter(|(path, _)| draft.lacks(path.as_ref()))
        {
            *kind = self.kind(path).unwrap_or(Kind::Unreadable);
            if *kind == Kind::Dir {
                inside_lacking.extend(self.unignored(path, depth));
            }
        }
        entries.extend(inside_lacking);
        entries
    }

    /// What git tracks, which outside a repository is nothing.
    fn tracked(&self) -> Result<Vec<PathBuf>, Failure> {
        if repository_root(self.workspace.root()).is_none() {
            return Ok(Vec::new());
        }
        self.workspace.git().tracked()
    }

    /// The entries on disk that no ignore file names, sorted.
    fn unignored(&self, folder: &RelPath, depth: usize) -> Vec<(RelPath, Kind)> {
        let ignores = Ignores::Honour(self.workspace.users_ignore_file());
        walk_entries(self.workspace.root(), folder, depth, ignores)
    }

    /// The tracked paths on disk that the sorted `walked` lacks, with the folders above them.
    fn missed(
        &self,
        tracked: &[PathBuf],
        walked: &[(RelPath, Kind)],
        folder: &RelPath,
        depth: usize,
    ) -> Vec<(RelPath, Kind)> {
        let was_walked = |name: &str| {
            walked
                .binary_search_by(|(seen, _)| seen.as_str().cmp(name))
                .is_ok()
        };
        let mut missed = Vec::new();
        for path in tracked {
            let name = path.to_string_lossy();
            if was_walked(&name) {
                continue;
            }
            let Some(mut path) = RelPath::new(&*name) else {
                continue;
            };
            let Some(rest) = path.below(folder) else {
                continue;
            };
            // Of a path deeper than `depth`, take the folder at that depth.
            for _ in depth..rest.split('/').count() {
                path = path.parent();
            }
            // Skip a path with a link above it, since it is really somewhere else.
            if was_walked(path.as_str()) || self.resolve(path.parent()) != Some(path.parent()) {
                continue;
            }
            let kind = match self.kind(&path) {
                Some(kind) => kind,
                None if name.contains('\u{fffd}') => Kind::Unreadable,
                None => continue,
            };
            missed.extend(with_folders(&path, kind, folder));
        }
        missed
    }
}

/// The entries below a folder of `root`, sorted.
fn walk_entries(
    root: &Path,
    folder: &RelPath,
    depth: usize,
    ignores: Ignores,
) -> Vec<(RelPath, Kind)> {
    let keeps = |path: &Path, _| {
        !path
            .file_name()
            .is_some_and(|name| is_git_path(name.as_ref()))
    };
    let mut entries = Vec::new();
    for (path, kind) in walk(root, folder.as_ref(), depth, ignores, keeps) {
        let kind = path.to_str().map_or(Kind::Unreadable, |_| kind);
        entries.push((RelPath::lossy(&path), kind));
    }
    entries.sort_unstable();
    entries
}

fn with_folders(path: &RelPath, kind: Kind, below: &RelPath) -> Vec<(RelPath, Kind)> {
    let folders = path
        .folders()
        .filter(|folder| folder.as_str().len() > below.as_str().len());
    folders
        .map(|folder| (folder, Kind::Dir))
        .chain([(path.clone(), kind)])
        .collect()
}
