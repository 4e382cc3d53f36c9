//! The workspace's files as the disk, a run's draft, the git index or a commit has them.

mod listing;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::git::{Blob, BlobReader, Replacement};
use super::path::follow_links;
use super::{RelPath, Workspace};
use crate::types::Failure;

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
        /// The repositories that `files` come from, by folder: the workspace's own, and any
        /// submodules that were opened.
        repositories: BTreeMap<RelPath, Mutex<BlobReader>>,
        /// The commit of each submodule, opened or not.
        pins: BTreeMap<RelPath, String>,
    },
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
        Ok(Tree {
            workspace: workspace.clone(),
            content: Storage::Git {
                pins: pins_among(&files),
                files,
                repositories: [(RelPath::default(), workspace.git().blobs().into())].into(),
            },
            draft: None,
        })
    }

    /// Gives a stored tree the files of each submodule at its pin, where this clone has that commit.
    pub(crate) fn with_submodules(mut self) -> Tree {
        let Storage::Git {
            files,
            repositories,
            pins,
        } = &mut self.content
        else {
            return self;
        };
        let mut pending = pins.clone();
        while let Some((path, commit)) = pending.pop_first() {
            if let Some(git) = self.workspace.git().submodule(path.as_ref())
                && let Ok(listing) = git.tree(&commit)
            {
                let in_place = |(file, blob)| (path.as_ref().join(file), blob);
                let inner = by_path(listing.into_iter().map(in_place));
                pending.extend(pins_among(&inner));
                files.remove(&path);
                files.extend(inner);
                repositories.insert(path.clone(), git.blobs().into());
            }
            pins.insert(path, commit);
        }
        self
    }

    /// The commit that each submodule is pinned at. On disk, that is the one in the index.
    pub(crate) fn pins(&self) -> Result<BTreeMap<RelPath, String>, Failure> {
        match &self.content {
            Storage::Git { pins, .. } => Ok(pins.clone()),
            Storage::Disk(_) => Ok(pins_among(&by_path(self.workspace.git().index()?))),
        }
    }

    /// Whether the tree has a submodule's files as of this commit.
    pub(crate) fn has_submodule_at(&self, path: &RelPath, commit: &str) -> bool {
        match &self.content {
            Storage::Git { repositories, .. } => repositories.contains_key(path),
            Storage::Disk(_) => {
                let git = self.workspace.git().submodule(path.as_ref());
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
        let mut given = given.as_ref();
        if let Some((draft, _)) = &self.draft {
            given = given.strip_prefix(draft.own_path()).unwrap_or(given);
        }
        inside(&follow_links(root, given, |path| {
            self.link_target(path, inside(path))
        })?)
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
        if let Some((draft, _)) = &self.draft
            && let Some(mut real) = draft.unmasked(path)?
        {
            real.truncate(limit.try_into().unwrap_or(usize::MAX));
            return Ok(real);
        }
        match &self.content {
            Storage::Disk(dir) => {
                // Neither block nor follow: a pipe or link may have been swapped in since the
                // path was judged.
                let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits() as i32;
                let dir = self.draft_with(path).map_or(dir, |(_, dir)| dir);
                let file =
                    dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
                let mut bytes = Vec::with_capacity(16 << 10);
                file.into_std().take(limit).read_to_end(&mut bytes)?;
                Ok(bytes)
            }
            Storage::Git {
                files,
                repositories,
                ..
            } => {
                let blob = files.get(path).ok_or(io::ErrorKind::NotFound)?;
                // Of the repositories that hold the path, the innermost sorts last.
                let holder = repositories
                    .iter()
                    .rfind(|(folder, _)| path.starts_with(folder));
                let (_, blobs) = holder.expect("the workspace's own holds every path");
                blobs
                    .lock()
                    .expect("no reader panics")
                    .read(&blob.id, limit)
            }
        }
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
