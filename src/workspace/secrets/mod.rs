//! What counts as a secret in one run. docs/threat-model.md gives the four rules.
//!
//! A *secret* file has a name such as `.env`. A *private* file is one that git ignores and that no
//! build needs. Both are out of reach. A secret *value* in any other text is replaced by a mask.

mod clean_files;
mod committed;
mod discovery;
mod files;
mod known;
mod lists;
mod logins;
mod mask;
mod mask_key;
mod masked_text;
mod names;
mod private_keys;
mod search;
mod settings;
mod signs;
mod tokens;
mod values;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::clean_files::CleanFiles;
use self::files::{ProjectFiles, ToolFolder};
use self::known::KnownValues;
pub(crate) use self::logins::{without_credentials, without_logins};
pub(crate) use self::mask::{MASK_PREFIX, Masks, without_mask_numbers};
pub(crate) use self::mask_key::MaskKey;
pub(crate) use self::masked_text::MaskedText;
pub(crate) use self::names::{
    holds_tool_settings, is_git_path, is_in_cloud_folder, is_secret_path,
};
pub(crate) use self::settings::{is_secret_name, is_secret_variable};
use super::Patterns;
use crate::types::Failure;

/// A secret value's place in a text.
#[derive(Clone, Debug)]
pub(crate) struct Secret {
    pub range: Range<usize>,
    /// What it is, in words: "a GitHub token".
    pub kind: &'static str,
    /// It may well be test data. It is masked in text, but commands get the file as it is.
    pub is_doubtful: bool,
}

impl Secret {
    fn new(range: Range<usize>, kind: &'static str) -> Secret {
        Secret {
            range,
            kind,
            is_doubtful: false,
        }
    }

    fn doubtful(range: Range<usize>, kind: &'static str) -> Secret {
        Secret {
            range,
            kind,
            is_doubtful: true,
        }
    }
}

/// The default knows secrets only by their names and their forms.
#[derive(Default)]
pub(crate) struct Secrets {
    /// The `--allow-secret` patterns.
    allowed: Option<Patterns>,
    /// The values in the files that those patterns name.
    allowed_values: HashSet<String>,
    /// The files that the user named as the run's input.
    named: HashSet<PathBuf>,
    /// Places that are secret whatever their own name, each with the name that makes them so.
    marked: HashMap<PathBuf, PathBuf>,
    known: Option<KnownValues>,
    /// The folders in which the walk met a policy.
    pub policy_folders: Vec<PathBuf>,
    /// `None` until the workspace has been walked.
    project: Option<ProjectFiles>,
    mask_key: Arc<MaskKey>,
    clean_files: CleanFiles,
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secrets")
    }
}

impl Secrets {
    /// Makes these files not private, since the user named them. Their values are still masked.
    pub(crate) fn with_named(mut self, files: impl IntoIterator<Item = PathBuf>) -> Secrets {
        self.named.extend(files);
        self
    }

    /// Whether the path has a secret's name, or a link or a git filter makes it secret. No run
    /// writes such a path.
    pub(crate) fn is_secret_file(&self, path: &Path, is_dir: bool) -> bool {
        is_secret_path(path, is_dir) || self.marks_of(path).next().is_some()
    }

    /// Whether the path lies in a `.git`, or in the folder that one stands for.
    pub(crate) fn is_git_data(&self, path: &Path) -> bool {
        is_git_path(path) || self.marks_of(path).any(|name| is_git_path(name))
    }

    /// Whether the path is a secret file that may not be read either.
    pub(crate) fn is_hidden_secret(&self, path: &Path, is_dir: bool) -> bool {
        self.is_secret_file(path, is_dir)
            && !self.is_allowed(path, is_dir)
            && !self.is_fixture(path, is_dir)
    }

    pub(crate) fn is_private(&self, file: &Path) -> bool {
        self.project
            .as_ref()
            .is_some_and(|project| project.is_private(file))
            && !self.named.contains(file)
            && !self.is_allowed(file, false)
    }

    /// Whether `--allow-secret` names the path, or a link to it.
    pub(crate) fn is_allowed(&self, path: &Path, is_dir: bool) -> bool {
        let Some(allowed) = &self.allowed else {
            return false;
        };
        allowed.selects(path, is_dir)
            || self
                .marks_of(path)
                .any(|name| allowed.selects(name, is_dir))
    }

    fn is_fixture(&self, path: &Path, is_dir: bool) -> bool {
        self.project
            .as_ref()
            .is_some_and(|project| project.is_fixture(path, is_dir))
            && self.marks_of(path).next().is_none()
    }

    fn is_committed(&self, file: &Path) -> bool {
        self.project
            .as_ref()
            .is_some_and(|project| project.committed.is_unchanged(file))
    }

    /// Whether the path is, or lies in, a folder of installed packages or a cache.
    pub(crate) fn is_in_dependency(&self, path: &Path) -> bool {
        self.project.as_ref().is_some_and(|project| {
            project
                .tool_folders_at(path)
                .any(|kind| kind == ToolFolder::Packages)
        })
    }

    /// Whether a path with a secret's name is only part of an installed package.
    pub(crate) fn is_package_data(&self, path: &Path) -> bool {
        self.is_in_dependency(path) && !is_git_path(path)
    }

    /// Whether commands get this readable file as it is, whatever it holds.
    pub(super) fn needs_no_masks(&self, file: &Path) -> bool {
        self.is_committed(file)
            || self
                .project
                .as_ref()
                .is_some_and(|project| project.is_in_tool_folder(file))
    }

    /// Whether git tracks the path, or a file below it.
    pub(crate) fn holds_tracked(&self, path: &Path) -> bool {
        let committed = self.project.as_ref().map(|project| &project.committed);
        committed.is_some_and(|committed| committed.tracks(path) || committed.tracks_below(path))
    }

    /// The commit that the workspace was at when this was first asked.
    pub(crate) fn head_commit(&self) -> Option<&str> {
        self.project.as_ref()?.committed.own_commit()
    }

    /// The files that differed from that commit or were untracked, when this was first asked.
    pub(crate) fn uncommitted_files(&self) -> Result<Vec<&PathBuf>, Failure> {
        let project = self.project.as_ref();
        project.map_or(Ok(Vec::new()), |project| project.committed.uncommitted())
    }

    /// A hash of all that decides which values are masked in a file, and by which masks.
    pub(super) fn fingerprint(&self) -> String {
        let known = self.known.as_ref().map(KnownValues::values);
        let allowed = self.allowed.as_ref().map(Patterns::lines);
        let allowed_values = BTreeSet::from_iter(&self.allowed_values);
        let project = self.project.as_ref();
        let project =
            project.map(|project| (project.committed.commits(), project.ignore_rules.texts()));
        self.mask_key
            .hash(&format!("{:?}", (known, allowed, allowed_values, project)))
    }

    fn marks_of<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        path.ancestors().filter_map(|place| self.marked.get(place))
    }
}

pub(crate) fn holds_private_key(text: &str) -> bool {
    !private_keys::find(text).is_empty()
}
