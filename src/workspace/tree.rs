//! The workspace's files as the disk, the git index or a commit has them.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::git::{Blob, Blobs};
use super::secrets::is_git_path;
use super::walk::{Ignores, Visit, walk};
use super::{RelPath, Workspace};
use crate::types::Failure;

const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    File,
    Dir,
    Link,
    Submodule,
    /// A pipe, socket or device.
    Special,
    /// A folder that cannot be listed, or a name that is not UTF-8.
    Unreadable,
}

impl Kind {
    pub fn of(file_type: std::fs::FileType) -> Kind {
        match file_type {
            _ if file_type.is_file() => Kind::File,
            _ if file_type.is_dir() => Kind::Dir,
            _ if file_type.is_symlink() => Kind::Link,
            _ => Kind::Special,
        }
    }
}

#[derive(Debug)]
pub struct Tree {
    workspace: Workspace,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Disk(Dir),
    Git {
        files: BTreeMap<RelPath, Blob>,
        blobs: Mutex<Blobs>,
    },
}

impl Tree {
    pub fn on_disk(workspace: &Workspace) -> Result<Tree, Failure> {
        Ok(Tree {
            workspace: workspace.clone(),
            content: Content::Disk(workspace.open()?),
        })
    }

    pub fn of_index(workspace: &Workspace) -> Result<Tree, Failure> {
        Tree::of_listing(workspace, workspace.git().index()?)
    }

    pub fn of_revision(workspace: &Workspace, revision: &str) -> Result<Tree, Failure> {
        let git = workspace.git();
        Tree::of_listing(workspace, git.tree(&git.commit(revision)?)?)
    }

    fn of_listing(workspace: &Workspace, listing: Vec<(PathBuf, Blob)>) -> Result<Tree, Failure> {
        let files = listing
            .into_iter()
            .filter_map(|(path, blob)| Some((RelPath::new(path)?, blob)))
            .collect();
        let blobs = Mutex::new(workspace.git().blobs()?);
        Ok(Tree {
            workspace: workspace.clone(),
            content: Content::Git { files, blobs },
        })
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// What is at the path itself, without following a link there.
    pub fn kind(&self, path: &RelPath) -> Option<Kind> {
        match &self.content {
            Content::Disk(_) => Some(Kind::of(
                self.workspace
                    .root()
                    .join(path)
                    .symlink_metadata()
                    .ok()?
                    .file_type(),
            )),
            Content::Git { files, .. } => match files.get(path) {
                Some(blob) => Some(blob.kind),
                None => (path.is_root() || files_below(files, path).next().is_some())
                    .then_some(Kind::Dir),
            },
        }
    }

    /// Follows `..` and every link, also where the end of the path does not exist yet.
    /// `None` means that the path ends outside the workspace, or never ends.
    pub fn resolve(&self, given: impl AsRef<Path>) -> Option<RelPath> {
        let root = self.workspace.root();
        let inside = |path: &Path| RelPath::new(path.strip_prefix(root).ok()?);
        // The root has no links in it. An absolute path starts afresh with its first component.
        let mut resolved = root.to_owned();
        let mut pending = given.as_ref().to_owned();
        let mut links = 0;
        loop {
            let mut components = pending.components();
            let Some(next) = components.next() else {
                return inside(&resolved);
            };
            let mut rest = components.as_path().to_owned();
            if next == Component::ParentDir {
                resolved.pop();
            } else if next != Component::CurDir {
                resolved.push(next);
                if let Some(target) = self.link_target(&resolved, inside(&resolved)) {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    resolved.pop();
                    rest = target.join(rest);
                }
            }
            pending = rest;
        }
    }

    fn link_target(&self, absolute: &Path, inside: Option<RelPath>) -> Option<PathBuf> {
        match (&self.content, inside) {
            (Content::Git { .. }, Some(path)) if self.kind(&path) != Some(Kind::Link) => None,
            (Content::Git { .. }, Some(path)) => {
                Some(String::from_utf8(self.read(&path, 4096).ok()?).ok()?.into())
            }
            _ => std::fs::read_link(absolute).ok(),
        }
    }

    /// At most `limit` bytes of a resolved path.
    pub fn read(&self, path: &RelPath, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(path, limit, &mut bytes).map(|()| bytes)
    }

    /// [`Tree::read`], for a caller that reads many files into one buffer.
    pub fn read_into(&self, path: &RelPath, limit: u64, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.clear();
        bytes.reserve(16 << 10);
        match &self.content {
            Content::Disk(dir) => {
                // A pipe or link swapped in after the path was judged must not block or be followed.
                let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
                let file =
                    dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
                file.take(limit).read_to_end(bytes)?;
            }
            Content::Git { files, blobs } => {
                let blob = files.get(path).ok_or(io::ErrorKind::NotFound)?;
                *bytes = blobs
                    .lock()
                    .expect("no reader panics")
                    .read(&blob.id, limit)?;
            }
        }
        Ok(())
    }

    /// The names directly in a folder, sorted. Ignore files play no part.
    pub fn children(&self, folder: &RelPath) -> Vec<String> {
        let mut names: Vec<String> = match &self.content {
            Content::Disk(dir) => {
                let entries = dir.read_dir(folder).into_iter().flatten().flatten();
                entries
                    .filter_map(|entry| entry.file_name().into_string().ok())
                    .collect()
            }
            Content::Git { files, .. } => files_below(files, folder)
                .filter_map(|(path, _)| Some(path.below(folder)?.split('/').next()?.to_owned()))
                .collect(),
        };
        names.sort();
        names.dedup();
        names
    }

    /// All below a folder, down to `depth` levels, sorted. Ignore files hide only what git
    /// does not track, so that a change cannot ignore itself.
    pub fn entries(&self, folder: &RelPath, depth: usize) -> Vec<(RelPath, Kind)> {
        let mut entries = match &self.content {
            Content::Disk(_) => self.entries_on_disk(folder, depth),
            Content::Git { files, .. } => {
                let files = files_below(files, folder);
                files
                    .flat_map(|(path, blob)| with_folders(path, blob.kind, folder))
                    .collect()
            }
        };
        entries.retain(|(path, _)| {
            path.below(folder)
                .is_some_and(|rest| rest.split('/').count() <= depth)
        });
        entries.sort();
        entries.dedup();
        entries
    }

    fn entries_on_disk(&self, folder: &RelPath, depth: usize) -> Vec<(RelPath, Kind)> {
        let root = self.workspace.root();
        let unreadable = |path: &Path| {
            (
                RelPath::new(&*path.to_string_lossy()).unwrap_or_default(),
                Kind::Unreadable,
            )
        };
        let (mut entries, tracked) = std::thread::scope(|scope| {
            let tracked = scope.spawn(|| {
                super::repository_root(root).and_then(|_| self.workspace.git().tracked().ok())
            });
            let walked = walk(root, folder.as_ref(), Ignores::Honour, |path, entry| {
                let kind = entry.file_type().map_or(Kind::Special, Kind::of);
                let hidden = is_git_path(entry.file_name().as_ref());
                let keep = (!hidden).then(|| {
                    RelPath::new(path).map_or_else(|| unreadable(path), |path| (path, kind))
                });
                Visit {
                    keep,
                    descend: !hidden && entry.depth() < depth,
                }
            });
            let mut entries = walked.kept;
            entries.extend(walked.unreadable.iter().map(|path| unreadable(path)));
            entries.sort_unstable();
            (entries, tracked.join().ok().flatten().unwrap_or_default())
        });
        let mut ignored = Vec::new();
        for path in &tracked {
            let name = path.to_string_lossy();
            if entries
                .binary_search_by(|(seen, _)| seen.as_str().cmp(&name))
                .is_ok()
            {
                continue;
            }
            let Some(path) = RelPath::new(&*name) else {
                continue;
            };
            let Some(rest) = path.below(folder) else {
                continue;
            };
            // Deeper than `depth`, only its folder at that depth is wanted.
            let excess = rest.split('/').count().saturating_sub(depth);
            let path = (0..excess).fold(path.clone(), |path, _| path.parent());
            let walked = entries
                .binary_search_by(|(seen, _)| seen.cmp(&path))
                .is_ok();
            if !walked && self.resolve(path.parent()) == Some(path.parent()) {
                let kind = self
                    .kind(&path)
                    .or(name.contains('\u{fffd}').then_some(Kind::Unreadable));
                ignored.extend(
                    kind.into_iter()
                        .flat_map(|kind| with_folders(&path, kind, folder)),
                );
            }
        }
        entries.append(&mut ignored);
        entries
    }
}

fn files_below<'a>(
    files: &'a BTreeMap<RelPath, Blob>,
    folder: &'a RelPath,
) -> impl Iterator<Item = (&'a RelPath, &'a Blob)> {
    let same_start = files
        .range(folder.clone()..)
        .take_while(|(path, _)| path.as_str().starts_with(folder.as_str()));
    same_start.filter(|(path, _)| path.starts_with(folder))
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
