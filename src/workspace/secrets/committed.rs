//! What git tracks, and what its last commit holds, in the workspace and its submodules.
//!
//! Each answer is asked of git when it is first needed. If git cannot answer, nothing counts as
//! tracked or committed, which hides and masks more.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use super::names::{is_secret_path, is_test_path};
use crate::base::parallel;
use crate::types::Failure;
use crate::workspace::git::{Blob, BlobReader};
use crate::workspace::{Git, MAX_FILE_BYTES, Target, Workspace, repository_root};

pub(super) struct Committed {
    workspace: Workspace,
    /// A submodule comes before the repository that holds it.
    repositories: OnceLock<Vec<Repository>>,
    /// Paths as bytes, so that all below a folder sort together after `folder/`.
    tracked: OnceLock<BTreeSet<Vec<u8>>>,
    /// For each value that was asked about, whether a committed file holds it.
    values: Mutex<HashMap<String, bool>>,
}

struct Repository {
    /// Relative to the workspace.
    folder: PathBuf,
    git: Git,
    /// `None` before the first commit.
    commit: OnceLock<Option<String>>,
    head: OnceLock<HashMap<PathBuf, Blob>>,
    /// The tracked files that differ from `head`.
    changed: OnceLock<Result<BTreeSet<PathBuf>, Failure>>,
    untracked: OnceLock<Result<Vec<PathBuf>, Failure>>,
    blobs: Mutex<BlobReader>,
}

impl Committed {
    pub(super) fn new(workspace: &Workspace) -> Committed {
        Committed {
            workspace: workspace.clone(),
            repositories: OnceLock::new(),
            tracked: OnceLock::new(),
            values: Mutex::default(),
        }
    }

    fn repositories(&self) -> &[Repository] {
        self.repositories.get_or_init(|| {
            let mut repositories = Vec::new();
            if repository_root(self.workspace.root()).is_some() {
                self.add_repository(PathBuf::new(), self.workspace.git(), &mut repositories);
            }
            repositories
        })
    }

    fn add_repository(&self, folder: PathBuf, git: Git, repositories: &mut Vec<Repository>) {
        let place = self.workspace.root().join(&folder);
        if repository_root(&place).is_some_and(|top| top.join(".gitmodules").exists()) {
            for (path, submodule) in git.submodules().unwrap_or_default() {
                self.add_repository(folder.join(path), submodule, repositories);
            }
        }
        repositories.push(Repository {
            folder,
            blobs: Mutex::new(git.blobs()),
            git,
            commit: OnceLock::new(),
            head: OnceLock::new(),
            changed: OnceLock::new(),
            untracked: OnceLock::new(),
        });
    }

    /// The id of each repository's last commit.
    pub(super) fn commits(&self) -> Vec<Option<&str>> {
        self.repositories().iter().map(Repository::commit).collect()
    }

    /// That of the workspace's own repository.
    pub(super) fn own_commit(&self) -> Option<&str> {
        self.repositories().last()?.commit()
    }

    /// The changed and then the untracked files of the workspace's own repository.
    pub(super) fn uncommitted(&self) -> Result<Vec<&PathBuf>, Failure> {
        let Some(own) = self.repositories().last() else {
            return Ok(Vec::new());
        };
        let untracked = || own.untracked.get_or_init(|| own.git.untracked()).as_ref();
        let (changed, untracked) = parallel::both(|| own.changed(), untracked);
        let mut files = Vec::from_iter(changed.map_err(Failure::clone)?);
        files.extend(untracked.map_err(Failure::clone)?);
        Ok(files)
    }

    /// The repository that a path is in, and the path inside it.
    fn locate<'a>(&self, path: &'a Path) -> Option<(&Repository, &'a Path)> {
        let mut repositories = self.repositories().iter();
        repositories
            .find_map(|repository| Some((repository, path.strip_prefix(&repository.folder).ok()?)))
    }

    fn tracked(&self) -> &BTreeSet<Vec<u8>> {
        self.tracked.get_or_init(|| {
            let mut tracked = Vec::new();
            for repository in self.repositories() {
                for path in repository.git.tracked().unwrap_or_default() {
                    tracked.push(repository.folder.join(path).as_os_str().as_bytes().to_vec());
                }
            }
            tracked.into_iter().collect()
        })
    }

    pub(super) fn tracks(&self, file: &Path) -> bool {
        self.tracked().contains(file.as_os_str().as_bytes())
    }

    pub(super) fn tracks_below(&self, folder: &Path) -> bool {
        let start = [folder.as_os_str().as_bytes(), b"/"].concat();
        let first = self.tracked().range(start.clone()..).next();
        first.is_some_and(|file| file.starts_with(&start))
    }

    /// Whether the file on disk is just as the last commit has it.
    pub(super) fn is_unchanged(&self, file: &Path) -> bool {
        let is_unchanged = |(repository, file): (&Repository, &Path)| {
            let changed = repository.changed();
            changed.is_ok_and(|changed| !changed.contains(file))
        };
        self.tracks(file) && self.locate(file).is_some_and(is_unchanged)
    }

    /// The file's bytes in the last commit.
    pub(super) fn content(&self, file: &Path) -> Option<Vec<u8>> {
        let (repository, file) = self.locate(file)?;
        let blob = repository.head().get(file)?;
        let mut blobs = repository.blobs.lock().expect("no reader panics");
        blobs.read(&blob.id, MAX_FILE_BYTES).ok()
    }

    /// Those of the values that a committed file holds, other than a hidden one. It searches the
    /// whole commit, so ask only about values that have turned up.
    pub(super) fn held_values<'a>(
        &self,
        values: impl Iterator<Item = &'a str>,
    ) -> HashSet<&'a str> {
        let mut values: HashSet<_> = values.collect();
        if values.is_empty() {
            return values;
        }
        let mut answers = self.values.lock().expect("no search panics");
        let mut new = Vec::from_iter(values.iter().copied());
        new.retain(|value| !answers.contains_key(*value));
        if !new.is_empty() {
            answers.extend(new.iter().map(|value| (value.to_string(), false)));
            for repository in self.repositories() {
                let held = repository.search(&new).unwrap_or_default();
                answers.extend(held.into_iter().map(|value| (value, true)));
            }
        }
        values.retain(|value| answers[*value]);
        values
    }
}

impl Repository {
    fn commit(&self) -> Option<&str> {
        let commit = self.commit.get_or_init(|| self.git.commit("HEAD").ok());
        commit.as_deref()
    }

    fn head(&self) -> &HashMap<PathBuf, Blob> {
        self.head.get_or_init(|| {
            self.git
                .tree("HEAD")
                .unwrap_or_default()
                .into_iter()
                .collect()
        })
    }

    fn changed(&self) -> Result<&BTreeSet<PathBuf>, &Failure> {
        let changed = self.changed.get_or_init(|| {
            let base = match self.commit() {
                Some(commit) => commit.to_owned(),
                None => self.git.head()?,
            };
            let mut changed = BTreeSet::new();
            for difference in self.git.differences(&base, &Target::WorkingTree)? {
                changed.extend(difference.old_path);
                changed.insert(difference.path);
            }
            Ok(changed)
        });
        changed.as_ref()
    }

    fn search(&self, values: &[&str]) -> Option<Vec<String>> {
        // The values go in an owner-only file, since other users can see a command line.
        let mut list = tempfile::NamedTempFile::new().ok()?;
        list.write_all(values.join("\n").as_bytes()).ok()?;
        let options = "grep -I -z -o -F --no-color --no-textconv --no-line-number --no-column --no-recurse-submodules -f";
        let mut arguments: Vec<_> = options.split(' ').collect();
        arguments.extend([list.path().to_str()?, "HEAD", "--"]);
        let listing = self.git.run(&arguments).ok()?;
        let mut held = Vec::new();
        for line in String::from_utf8_lossy(&listing).lines() {
            if let Some((file, value)) = line.trim_start_matches("HEAD:").split_once('\0')
                && (!is_secret_path(file.as_ref(), false) || is_test_path(file.as_ref()))
            {
                held.push(value.to_owned());
            }
        }
        Some(held)
    }
}
