//! Makes the objects of a throwaway repository, in folders that are named after what they hold.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::format::{self, Hash, IndexEntry, ObjectKind, Pack};
use super::{BlobSource, StartingFile};
use crate::base::private;
use crate::base::text::{hex, sha256};
use crate::draft::Draft;
use crate::workspace::git::Refs;

/// In a folder of blobs, the file with the id of each, in the order of the group's files.
const IDS: &str = "ids";
/// In the folder of commits, the file with the id of each commit's tree.
const TREES: &str = "trees";
/// A pack is made in memory, so many large files get several.
const PACK_BYTES: usize = 32 << 20;

pub(super) struct ObjectMaker<'a> {
    pub draft: &'a Draft,
    pub refs: &'a Refs,
}

impl ObjectMaker<'_> {
    fn hash(&self) -> Hash {
        if self.refs.is_sha256 {
            Hash::Sha256
        } else {
            Hash::Sha1
        }
    }

    /// Gives the name of the folder that `key` describes, after `fill` has made it if need be.
    fn folder(&self, key: &[u8], fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<String> {
        let name = format!("{}-{}", &sha256(key)[..32], self.hash().length());
        let path = self.draft.git_objects().join(&name);
        if !path.exists() {
            private::make_folder(&self.draft.git_objects())?;
            let unfinished = tempfile::tempdir_in(self.draft.git_objects())?;
            fill(unfinished.path())?;
            // Another thread may have made it meanwhile, since all empty groups have the same name.
            if let Err(error) = std::fs::rename(&unfinished, &path)
                && !path.exists()
            {
                return Err(error);
            }
        }
        Ok(name)
    }

    /// Saves the pack and starts another, if it is full.
    fn make_room(&self, pack: &mut Pack, folder: &Path) -> io::Result<()> {
        self.draft
            .origin
            .check_cancelled()
            .map_err(io::Error::other)?;
        if pack.length() < PACK_BYTES {
            return Ok(());
        }
        std::mem::replace(pack, Pack::new(self.hash())).save(folder)
    }

    pub(super) fn commits(&self) -> io::Result<String> {
        self.folder(format!("commits {:?}", self.refs).as_bytes(), |folder| {
            let git = self.draft.origin.view.tree.workspace().git();
            let history = git.commits_and_tags(self.refs);
            let history = history.map_err(|failure| io::Error::other(failure.message))?;
            let (mut pack, mut trees) = (Pack::new(self.hash()), Vec::new());
            for object in history.objects() {
                let rest = object.content.strip_prefix(b"tree ");
                let tree = rest.and_then(|rest| rest.get(..2 * self.hash().length()));
                for digits in tree.unwrap_or_default().chunks(2) {
                    let byte = u8::from_str_radix(&String::from_utf8_lossy(digits), 16);
                    trees.push(byte.map_err(io::Error::other)?);
                }
                self.make_room(&mut pack, folder)?;
                pack.add(
                    object.kind.parse().map_err(io::Error::other)?,
                    object.content,
                );
            }
            private::write(&folder.join(TREES), trees)?;
            pack.save(folder)
        })
    }

    pub(super) fn blobs(&self, group: &[&StartingFile]) -> io::Result<String> {
        let mut key = Vec::new();
        for file in group {
            key.extend(file.path.as_os_str().as_bytes());
            key.extend(
                [0, file.mode, file.modified]
                    .map(u32::to_le_bytes)
                    .as_flattened(),
            );
            match &file.blob {
                BlobSource::Kept(extent) => key.extend(
                    [extent.offset, extent.length]
                        .map(u64::to_le_bytes)
                        .as_flattened(),
                ),
                BlobSource::LinkTarget(target) => key.extend(target),
            }
            key.push(0);
        }
        self.folder(&key, |folder| {
            let (mut pack, mut ids) = (Pack::new(self.hash()), Vec::new());
            for file in group {
                self.make_room(&mut pack, folder)?;
                ids.extend(match &file.blob {
                    BlobSource::Kept(extent) => {
                        pack.add(ObjectKind::Blob, &self.draft.contents.read(*extent)?)
                    }
                    BlobSource::LinkTarget(target) => pack.add(ObjectKind::Blob, target),
                });
            }
            pack.save(folder)?;
            private::write(&folder.join(IDS), ids)
        })
    }

    /// Makes the index and its trees, and a commit like HEAD that has those trees. `blobs` names
    /// the folder of each group, and `commits` that of the commits.
    pub(super) fn tree(
        &self,
        groups: &[Vec<&StartingFile>],
        blobs: &[String],
        commits: &str,
    ) -> io::Result<String> {
        self.folder(format!("{blobs:?}{commits}").as_bytes(), |folder| {
            let mut ids = Vec::new();
            for name in blobs {
                ids.extend(std::fs::read(
                    self.draft.git_objects().join(name).join(IDS),
                )?);
            }
            let mut entries = Vec::new();
            for (file, id) in groups
                .iter()
                .flatten()
                .zip(ids.chunks(self.hash().length()))
            {
                entries.push(IndexEntry {
                    path: file.path.as_os_str().as_bytes(),
                    mode: file.mode,
                    id,
                    length: file.length,
                    modified: file.modified,
                });
            }
            entries.sort_unstable_by_key(|entry| entry.path);
            let mut pack = Pack::new(self.hash());
            let own_tree = pack.add_tree(&entries, 0);
            self.block_old_trees(commits, &own_tree, folder)?;
            let tree = format!("tree {}\n", hex(&own_tree));
            let mut replacement = String::new();
            // HEAD needs no replacement if it has these very trees.
            if let Some(rest) = self.refs.head_commit.get(tree.len()..)
                && !self.refs.head_commit.starts_with(tree.as_bytes())
            {
                replacement = hex(&pack.add(ObjectKind::Commit, &[tree.as_bytes(), rest].concat()));
            }
            pack.save(folder)?;
            private::write(&folder.join("index"), format::index(&entries, self.hash()))?;
            private::write(&folder.join("replacement"), replacement)
        })
    }

    /// Git takes a tree that is missing for an empty one, so `git revert HEAD` would remove every
    /// file. At a tree that is there and cannot be read, every version of git stops first.
    fn block_old_trees(&self, commits: &str, own_tree: &[u8], folder: &Path) -> io::Result<()> {
        let trees = std::fs::read(self.draft.git_objects().join(commits).join(TREES))?;
        let mut pack = Pack::new(self.hash());
        for id in trees
            .chunks(self.hash().length())
            .filter(|id| *id != own_tree)
        {
            pack.add_unreadable(id);
        }
        pack.save(folder)
    }
}
