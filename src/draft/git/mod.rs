//! The throwaway repository that commands find in a draft.
//!
//! It has the user's commits and tags, so that `git log` and `git describe` work, but none of their
//! trees, old content or config. The files that the draft began with stand in for HEAD's tree.
//! Commands can write the repository, so no git outside the sandbox ever runs on it. Its objects
//! are made in folders that commands can only read, and that later runs use again.

mod format;
mod objects;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::objects::ObjectMaker;
use super::contents::Extent;
use super::folder::remove_all;
use super::index::{self, Index, Version};
use super::withheld::is_shown;
use super::{Draft, DraftOrigin};
use crate::base::private;
use crate::types::{Failure, Scope};
use crate::workspace::file_types::is_media_or_data;
use crate::workspace::git::Refs;
use crate::workspace::{Kind, View};

/// The folder, beside the draft's tree, of all that is made here.
pub(super) const GIT_FOLDER: &str = "git";
/// The files' objects are made in groups of about this size. A group is made anew when one of its
/// files has changed, so that no object of the file's old content stays.
const GROUP_BYTES: usize = 1 << 20;
/// Git opens every group each time that it starts.
const MAX_GROUPS: usize = 64;
/// What git says, in any language, when a command asks for old content.
pub(crate) const NO_OLD_CONTENT: &str = "inflate: data stream error (unknown compression method)";
const CONFIG: &str = "checkStat = minimal\ntrustctime = false\n[user]\nname = yori-code\nemail = yori-code@localhost\n[gc]\nauto = 0\n\
                      [maintenance]\nauto = false\n";
/// The objects hold the files' bytes as they are, so git must not convert any.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding\n";

/// The files of a draft when its run began.
#[derive(Default)]
pub(super) struct StartingFiles {
    tracked: Vec<StartingFile>,
    /// What is ignored, or too large to be kept twice.
    excluded: Vec<(PathBuf, Kind)>,
    /// The extensions of data files that are not kept twice. There may be too many to name each.
    excluded_kinds: BTreeSet<String>,
}

struct StartingFile {
    path: PathBuf,
    /// These are as git's index has them.
    mode: u32,
    length: u32,
    modified: u32,
    blob: BlobSource,
}

enum BlobSource {
    Kept(Extent),
    LinkTarget(Vec<u8>),
}

impl StartingFiles {
    pub(super) fn new(index: &Index) -> StartingFiles {
        let mut files = StartingFiles::default();
        index::walk(&index.items, Path::new(""), &mut |path, item| {
            let (mode, blob) = match (&item.version, item.shown_extent()) {
                (Version::Folder { .. }, _) if !item.is_ignored => return true,
                (Version::File { mode, .. }, Some(extent)) if !item.is_ignored => {
                    let mode = if mode & 0o100 == 0 {
                        0o100644
                    } else {
                        0o100755
                    };
                    (mode, BlobSource::Kept(extent))
                }
                (Version::Link { target }, _) if !item.is_ignored => {
                    (0o120000, BlobSource::LinkTarget(target.as_bytes().into()))
                }
                (Version::File { .. }, None) if !item.is_ignored && is_media_or_data(path) => {
                    files
                        .excluded_kinds
                        .extend(path.extension().map(|kind| kind.to_string_lossy().into()));
                    return false;
                }
                (version, _) => {
                    files.excluded.push((path.into(), version.kind()));
                    return false;
                }
            };
            files.tracked.push(StartingFile {
                path: path.into(),
                mode,
                length: item.stamp.length as u32,
                modified: item.stamp.settled_seconds().unwrap_or(0) as u32,
                blob,
            });
            false
        });
        files
    }
}

/// The folders of objects for one set of files.
#[derive(Clone, PartialEq)]
pub(crate) struct GitObjects {
    refs: Refs,
    /// Their names. The last one also holds the index, and the id of the commit that replaces HEAD.
    folders: Vec<String>,
    excluded: String,
}

impl Draft {
    /// The folder that a sandbox must show, for the repository to have its objects.
    pub(crate) fn git_objects(&self) -> PathBuf {
        self.slot.path.join(GIT_FOLDER).join("objects")
    }

    /// Makes the objects for the files that a stage may read. `None` if the workspace has no
    /// repository, or if commands get the real one.
    pub(crate) fn prepare_git(&self, view: &View, scope: &Scope) -> io::Result<Option<GitObjects>> {
        let narrower = (!self.is_all_readable(scope)).then_some(view);
        self.make_git_objects(&self.starting_files(), narrower)
    }

    /// Removes all folders of objects but these.
    pub(crate) fn keep_git_objects(&self, names: &[String]) -> io::Result<()> {
        for entry in self.git_objects().read_dir()? {
            let entry = entry?;
            if !names.iter().any(|name| entry.file_name() == name.as_str()) {
                remove_all(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Gives the draft its repository, unless an earlier stage had the same. Commands will find
    /// [`Draft::git_objects`] at `objects_at`.
    pub(crate) fn place_git(&self, objects: GitObjects, objects_at: &Path) -> io::Result<()> {
        let state = self.state();
        if state.root.stamp(".git".as_ref())?.is_some()
            && self.placed_git().as_ref() == Some(&objects)
        {
            return Ok(());
        }
        state.root.remove(".git".as_ref())?;
        state.root.create_folder(".git".as_ref())?;
        let last = self
            .git_objects()
            .join(objects.folders.last().expect("there is an index"));
        let replacement = std::fs::read_to_string(last.join("replacement"))?;
        let mut alternates = Vec::new();
        for folder in &objects.folders {
            alternates.extend(objects_at.join(folder).as_os_str().as_bytes());
            alternates.push(b'\n');
        }
        let mut files = repository_files(&objects.refs, &replacement);
        files.push(("index", std::fs::read(last.join("index"))?));
        files.push(("objects/info/alternates", alternates));
        files.push(("info/attributes", ATTRIBUTES.into()));
        files.push(("info/exclude", objects.excluded.clone().into()));
        write_repository(&self.folder.join(".git"), files)?;
        *self.placed_git() = Some(objects);
        Ok(())
    }

    /// `narrower` is a view that hides some of the draft.
    pub(super) fn make_git_objects(
        &self,
        starting: &StartingFiles,
        narrower: Option<&View>,
    ) -> io::Result<Option<GitObjects>> {
        let refs = match &self.refs {
            None => return Ok(None),
            Some(Ok(refs)) => refs,
            Some(Err(failure)) => return Err(io::Error::other(failure.message.clone())),
        };
        let is_shown = |path: &Path, kind| narrower.is_none_or(|view| is_shown(view, path, kind));
        let bytes: usize = starting
            .tracked
            .iter()
            .map(|file| file.length as usize)
            .sum();
        let group_count = (bytes / GROUP_BYTES).next_power_of_two().min(MAX_GROUPS);
        let mut groups: Vec<Vec<&StartingFile>> = vec![Vec::new(); group_count];
        for file in starting
            .tracked
            .iter()
            .filter(|file| is_shown(&file.path, Kind::File))
        {
            let bytes = file.path.as_os_str().as_bytes().iter();
            let hash = bytes.fold(0_usize, |hash, byte| {
                hash.wrapping_mul(31).wrapping_add(*byte as usize)
            });
            groups[hash % group_count].push(file);
        }
        let maker = ObjectMaker { draft: self, refs };
        let (commits, blobs) = rayon::join(
            || maker.commits(),
            || {
                groups
                    .par_iter()
                    .map(|group| maker.blobs(group))
                    .collect::<io::Result<Vec<_>>>()
            },
        );
        let (commits, mut folders) = (commits?, blobs?);
        let tree = maker.tree(&groups, &folders, &commits)?;
        folders.extend([commits, tree]);
        self.keep_git_objects(&folders)?;

        // Git must ignore what the draft does, so it gets the user's own lists too.
        let workspace = self.origin.view.tree.workspace();
        let own_list = workspace.git_folder().map(|git| git.join("info/exclude"));
        let lists = [workspace.users_ignore_file(), own_list.as_deref()];
        let mut excluded = String::new();
        for list in lists.into_iter().flatten().filter(|list| list.is_file()) {
            let _ = writeln!(
                excluded,
                "{}",
                String::from_utf8_lossy(&std::fs::read(list)?)
            );
        }
        for kind in &starting.excluded_kinds {
            let _ = writeln!(excluded, "*.{kind}");
        }
        for (path, _) in starting
            .excluded
            .iter()
            .filter(|(path, kind)| is_shown(path, *kind))
        {
            let _ = writeln!(excluded, "/{}", globset::escape(&path.to_string_lossy()));
        }
        Ok(Some(GitObjects {
            refs: refs.clone(),
            folders,
            excluded,
        }))
    }
}

impl DraftOrigin {
    /// What the throwaway repository takes from the user's. `None` if commands get none.
    pub(super) fn refs(&self) -> Option<Result<Refs, Failure>> {
        if let Some(parent) = &self.parent {
            return parent.refs.clone();
        }
        let workspace = self.view.tree.workspace();
        let has_real_one = self.view.rules.may_read(".git".as_ref(), true).is_ok();
        let is_needed = self.has_shell && workspace.git_folder().is_some() && !has_real_one;
        is_needed.then(|| workspace.git().refs())
    }
}

/// What makes a folder a repository with these refs. `replacement` is empty or a commit's id.
fn repository_files(refs: &Refs, replacement: &str) -> Vec<(&'static str, Vec<u8>)> {
    let version = u8::from(refs.is_sha256);
    let mut config = format!("[core]\nrepositoryformatversion = {version}\n{CONFIG}");
    if refs.is_sha256 {
        config.push_str("[extensions]\nobjectformat = sha256\n");
    }
    let mut packed = String::new();
    for (id, name) in &refs.tags {
        let _ = writeln!(packed, "{id} {name}");
    }
    if let Some(id) = &refs.head {
        if let Some(branch) = &refs.branch {
            let _ = writeln!(packed, "{id} refs/heads/{branch}");
        }
        if !replacement.is_empty() {
            let _ = writeln!(packed, "{replacement} refs/replace/{id}");
        }
    }
    let head = match (&refs.branch, &refs.head) {
        (None, Some(id)) => format!("{id}\n"),
        (branch, _) => format!("ref: refs/heads/{}\n", branch.as_deref().unwrap_or("main")),
    };
    let mut files = vec![
        ("config", config.into()),
        ("packed-refs", packed.into()),
        ("HEAD", head.into()),
    ];
    if !refs.shallow.is_empty() {
        files.push(("shallow", refs.shallow.clone()));
    }
    files
}

fn write_repository(folder: &Path, files: Vec<(&str, Vec<u8>)>) -> io::Result<()> {
    private::make_folder(&folder.join("refs/heads"))?;
    for (name, content) in files {
        private::write(&folder.join(name), content)?;
    }
    Ok(())
}
