//! The workspace's files as the disk, a run's draft, the git index or a commit has them.

mod listing;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::git::{Blob, BlobReader, Replacement};
use super::{RelPath, Workspace};
use crate::types::Failure;

const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    File,
    Dir,
    Link,
    Submodule,
    /// A pipe, socket or device.
    Special,
    /// A folder that cannot be listed, or a name that is not UTF-8.
    Unreadable,
}

impl From<std::fs::FileType> for Kind {
    fn from(file_type: std::fs::FileType) -> Kind {
        if file_type.is_file() {
            Kind::File
        } else if file_type.is_dir() {
            Kind::Dir
        } else if file_type.is_symlink() {
            Kind::Link
        } else {
            Kind::Special
        }
    }
}

/// What a tree needs of a run's draft.
pub(crate) trait DraftFiles: std::fmt::Debug + Send + Sync {
    /// Where its files are.
    fn folder(&self) -> &Path;

    /// Whether it was made without this path of the workspace.
    fn lacks(&self, path: &Path) -> bool;

    /// All below a folder that is not ignored, down to `depth` levels. What the draft lacks is
    /// listed as `Unreadable`, without what is inside it. `None` if the folder itself is ignored.
    fn entries(&self, folder: &RelPath, depth: usize) -> Option<Vec<(RelPath, Kind)>>;

    /// A file's real content, if the draft holds a masked copy of it. A view masks it anew.
    fn unmasked(&self, path: &RelPath) -> io::Result<Option<Vec<u8>>>;

    /// The path that commands know its files by, where that is not the workspace's.
    fn own_path(&self) -> &Path;
}

#[derive(Debug)]
pub(crate) struct Tree {
    workspace: Workspace,
    content: Storage,
    /// Its files take the place of those on disk. What it lacks still comes from the disk, so that
    /// the rules can say why that is out of reach.
    draft: Option<(Arc<dyn DraftFiles>, Dir)>,
}

#[derive(Debug)]
enum Storage {
    Disk(Dir),
    Git {
        files: BTreeMap<RelPath, Blob>,
        blobs: Mutex<BlobReader>,
        /// The submodules whose files are among `files`. An inner one comes after its outer one.
        submodules: Vec<OpenSubmodule>,
    },
}

#[derive(Debug)]
struct OpenSubmodule {
    path: RelPath,
    commit: String,
    blobs: Mutex<BlobReader>,
}

impl Tree {
    pub(crate) fn on_disk(workspace: &Workspace) -> Result<Tree, Failure> {
        Ok(Tree {
            workspace: workspace.clone(),
            content: Storage::Disk(workspace.open()?),
            draft: None,
        })
    }

    pub(crate) fn in_draft(
        workspace: &Workspace,
        draft: Arc<dyn DraftFiles>,
    ) -> Result<Tree, Failure> {
        let dir = Dir::open_ambient_dir(draft.folder(), cap_std::ambient_authority())
            .map_err(|error| Failure::error(format!("cannot open the run's draft: {error}")))?;
        Ok(Tree {
            draft: Some((draft, dir)),
            ..Tree::on_disk(workspace)?
        })
    }

    pub(crate) fn of_index(workspace: &Workspace) -> Result<Tree, Failure> {
        Tree::of_listing(workspace, workspace.git().index()?)
    }

    pub(crate) fn of_revision(workspace: &Workspace, revision: &str) -> Result<Tree, Failure> {
        Tree::of_object(workspace, &workspace.git().commit(revision)?)
    }

    /// `id` is that of a commit or of a tree.
    pub(crate) fn of_object(workspace: &Workspace, id: &str) -> Result<Tree, Failure> {
        Tree::of_listing(workspace, workspace.git().tree(id)?)
    }

    fn of_listing(workspace: &Workspace, listing: Vec<(PathBuf, Blob)>) -> Result<Tree, Failure> {
        let files = by_path(listing);
        let blobs = Mutex::new(workspace.git().blobs());
        Ok(Tree {
            workspace: workspace.clone(),
            content: Storage::Git {
                files,
                blobs,
                submodules: Vec::new(),
            },
            draft: None,
        })
    }

    /// Gives a stored tree the files of each submodule at its pin, where this clone has that commit.
    pub(crate) fn with_submodules(mut self) -> Tree {
        let Storage::Git {
            files, submodules, ..
        } = &mut self.content
        else {
            return self;
        };
        let mut pending = Vec::from_iter(pins_among(files));
        while let Some((path, commit)) = pending.pop() {
            let Some(git) = self.workspace.submodule_git(&path) else {
                continue;
            };
            let Ok(listing) = git.tree(&commit) else {
                continue;
            };
            let inner = by_path(
                listing
                    .into_iter()
                    .map(|(file, blob)| (Path::new(path.as_str()).join(file), blob)),
            );
            pending.extend(pins_among(&inner));
            files.remove(&path);
            files.extend(inner);
            let blobs = Mutex::new(git.blobs());
            submodules.push(OpenSubmodule {
                path,
                commit,
                blobs,
            });
        }
        self
    }

    /// The commit that each submodule is pinned at. On disk, that is the one in the index.
    pub(crate) fn pins(&self) -> Result<BTreeMap<RelPath, String>, Failure> {
        match &self.content {
            Storage::Git {
                files, submodules, ..
            } => {
                let mut pins = pins_among(files);
                pins.extend(
                    submodules
                        .iter()
                        .map(|open| (open.path.clone(), open.commit.clone())),
                );
                Ok(pins)
            }
            Storage::Disk(_) => Ok(pins_among(&by_path(self.workspace.git().index()?))),
        }
    }

    /// Whether the tree has a submodule's files as of this commit.
    pub(crate) fn has_submodule_at(&self, path: &RelPath, commit: &str) -> bool {
        match &self.content {
            Storage::Git { submodules, .. } => submodules.iter().any(|open| open.path == *path),
            Storage::Disk(_) => {
                let git = self.workspace.submodule_git(path);
                git.is_some_and(|git| git.commit("HEAD").is_ok_and(|head| head == commit))
            }
        }
    }

    /// Whether it is the index or a commit, and not files on disk.
    pub(crate) fn is_stored(&self) -> bool {
        matches!(self.content, Storage::Git { .. })
    }

    pub(crate) fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The folder on disk that holds the files: the draft's, or else the workspace.
    pub(crate) fn folder(&self) -> &Path {
        self.draft
            .as_ref()
            .map_or(self.workspace.root(), |(draft, _)| draft.folder())
    }

    /// Where on disk a path's entry is.
    pub(crate) fn place(&self, path: &RelPath) -> PathBuf {
        let draft = self.draft_with(path);
        draft
            .map_or(self.workspace.root(), |(draft, _)| draft.folder())
            .join(path)
    }

    fn draft_with(&self, path: &RelPath) -> Option<&(Arc<dyn DraftFiles>, Dir)> {
        self.draft
            .as_ref()
            .filter(|(draft, _)| !draft.lacks(path.as_ref()))
    }

    /// What is at the path itself, without following a link there.
    pub(crate) fn kind(&self, path: &RelPath) -> Option<Kind> {
        match &self.content {
            Storage::Disk(_) => {
                let metadata = self.place(path).symlink_metadata().ok()?;
                Some(Kind::from(metadata.file_type()))
            }
            Storage::Git { files, .. } => match files.get(path) {
                Some(blob) => Some(blob.kind),
                None if path.is_root() || files_below(files, path).next().is_some() => {
                    Some(Kind::Dir)
                }
                None => None,
            },
        }
    }

    /// Follows `..` and every link, also where the end of the path does not exist yet.
    /// `None` means that the path ends outside the workspace, or never ends.
    pub(crate) fn resolve(&self, given: impl AsRef<Path>) -> Option<RelPath> {
        let root = self.workspace.root();
        let inside = |path: &Path| RelPath::new(path.strip_prefix(root).ok()?);
        // The root has no links in it. An absolute path starts afresh with its first component.
        let mut resolved = root.to_owned();
        let given = given.as_ref();
        let in_draft = self
            .draft
            .as_ref()
            .and_then(|(draft, _)| given.strip_prefix(draft.own_path()).ok());
        let mut pending = in_draft.unwrap_or(given).to_owned();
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
            (Storage::Git { .. }, Some(path)) if self.kind(&path) != Some(Kind::Link) => None,
            (Storage::Git { .. }, Some(path)) => {
                Some(String::from_utf8(self.read(&path, 4096).ok()?).ok()?.into())
            }
            (_, Some(path)) => self.place(&path).read_link().ok(),
            (_, None) => absolute.read_link().ok(),
        }
    }

    /// At most `limit` bytes of a resolved path.
    pub(crate) fn read(&self, path: &RelPath, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(path, limit, &mut bytes)?;
        Ok(bytes)
    }

    /// [`Tree::read`], for a caller that reads many files into one buffer.
    pub(crate) fn read_into(
        &self,
        path: &RelPath,
        limit: u64,
        bytes: &mut Vec<u8>,
    ) -> io::Result<()> {
        if let Some((draft, _)) = &self.draft
            && let Some(real) = draft.unmasked(path)?
        {
            *bytes = real;
            bytes.truncate(limit.try_into().unwrap_or(usize::MAX));
            return Ok(());
        }
        bytes.clear();
        bytes.reserve(16 << 10);
        match &self.content {
            Storage::Disk(dir) => {
                // Neither block nor follow: a pipe or link may have been swapped in since the
                // path was judged.
                let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
                let dir = self.draft_with(path).map_or(dir, |(_, dir)| dir);
                let file =
                    dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
                file.into_std().take(limit).read_to_end(bytes)?;
            }
            Storage::Git {
                files,
                blobs,
                submodules,
            } => {
                let blob = files.get(path).ok_or(io::ErrorKind::NotFound)?;
                let submodule = submodules.iter().rfind(|open| path.starts_with(&open.path));
                *bytes = submodule
                    .map_or(blobs, |open| &open.blobs)
                    .lock()
                    .expect("no reader panics")
                    .read(&blob.id, limit)?;
            }
        }
        Ok(())
    }

    /// These paths as this tree has them, for git to lay over the working tree. At most `limit`
    /// bytes of each file are read.
    pub(crate) fn replacements(
        &self,
        paths: impl Iterator<Item = RelPath>,
        limit: impl Fn(&RelPath) -> u64,
    ) -> Result<Vec<Replacement>, Failure> {
        let mut replacements = Vec::new();
        for path in paths {
            let cannot_read = |error| Failure::error(format!("cannot read {path}: {error}"));
            let bytes = match self.kind(&path) {
                Some(Kind::File) => Some(self.read(&path, limit(&path)).map_err(cannot_read)?),
                Some(_) => continue,
                None => None,
            };
            let metadata = self.place(&path).metadata();
            replacements.push(Replacement {
                path: path.as_str().into(),
                bytes,
                is_executable: metadata.is_ok_and(|file| file.permissions().mode() & 0o100 != 0),
            });
        }
        Ok(replacements)
    }
}

fn by_path(listing: impl IntoIterator<Item = (PathBuf, Blob)>) -> BTreeMap<RelPath, Blob> {
    let files = listing.into_iter();
    files
        .filter_map(|(path, blob)| Some((RelPath::new(path)?, blob)))
        .collect()
}

fn pins_among(files: &BTreeMap<RelPath, Blob>) -> BTreeMap<RelPath, String> {
    let submodules = files
        .iter()
        .filter(|(_, blob)| blob.kind == Kind::Submodule);
    submodules
        .map(|(path, blob)| (path.clone(), blob.id.clone()))
        .collect()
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
