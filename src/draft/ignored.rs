//! Which paths of a draft are ignored: what git ignores, git's own folders, build caches, and
//! `scope.scratch`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::Folder;
use crate::base::text::decode;
use crate::workspace::{IgnoreRules, MAX_FILE_BYTES, Secrets, View};

pub(super) const IGNORE_FILE: &str = ".gitignore";
/// By this file, build tools mark a folder that holds only what they can make again.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// A draft's ignore files, and what git tracks in spite of them.
#[derive(Clone)]
pub(super) struct GitIgnores {
    files: IgnoreRules,
    /// It has asked git for the tracked files already.
    secrets: Arc<Secrets>,
}

impl GitIgnores {
    /// It knows none of the draft's own ignore files until they are set.
    pub(super) fn new(view: &View) -> GitIgnores {
        GitIgnores {
            files: IgnoreRules::new(view.tree.workspace()),
            secrets: view.rules.secrets.clone(),
        }
    }

    pub(super) fn set_file(&mut self, path: &Path, text: String) {
        self.files.set_file(path, text);
    }

    /// Whether an ignore file names the path or a folder above it.
    pub(super) fn matches(&self, path: &Path, is_folder: bool) -> bool {
        self.files.matches(path, is_folder)
    }

    pub(super) fn holds_tracked(&self, path: &Path) -> bool {
        self.secrets.holds_tracked(path)
    }
}

/// The rules for the entries of one folder, as a walk down the tree comes to it.
#[derive(Clone)]
pub(super) struct Ignoring<'a> {
    rules: Cow<'a, GitIgnores>,
    scratch: &'a [PathBuf],
    /// An ignore file names the folder or one above it, so only what git tracks is not ignored.
    is_named: bool,
    /// Everything in the folder is ignored.
    pub covers_all: bool,
}

impl<'a> Ignoring<'a> {
    pub(super) fn at_root(rules: &'a GitIgnores, scratch: &'a [PathBuf]) -> Ignoring<'a> {
        Ignoring {
            rules: Cow::Borrowed(rules),
            scratch,
            is_named: false,
            covers_all: false,
        }
    }

    /// The rules for a folder that is ignored as a whole.
    pub(super) fn covering_all(self) -> Ignoring<'a> {
        Ignoring {
            is_named: true,
            covers_all: true,
            ..self
        }
    }

    pub(super) fn set_file(&mut self, path: &Path, text: String) {
        self.rules.to_mut().set_file(path, text);
    }

    /// Judges an entry of this folder.
    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.covers_all
            || self.is_scratch(path)
            || (self.names(path, is_folder) && !self.rules.holds_tracked(path))
    }

    /// For the rules of the root: judges a file or folder anywhere below it.
    pub(super) fn ignores_at_any_depth(&self, path: &Path) -> bool {
        let is_named = self.rules.matches(path, false) || self.names(path, true);
        is_named && !self.rules.holds_tracked(path)
    }

    pub(super) fn is_scratch(&self, path: &Path) -> bool {
        self.scratch.iter().any(|folder| folder == path)
    }

    /// Whether the draft gets none of what the source has in this folder.
    pub(super) fn starts_empty(&self, path: &Path) -> bool {
        self.is_scratch(path) && !self.rules.holds_tracked(path)
    }

    /// The rules for a subfolder that has entries of these names.
    pub(super) fn inside(&self, path: &Path, names: &[OsString]) -> Ignoring<'_> {
        let is_named = self.names(path, true) || names.iter().any(|name| name == CACHE_TAG);
        Ignoring {
            rules: Cow::Borrowed(&self.rules),
            scratch: self.scratch,
            is_named,
            covers_all: self.covers_all
                || self.is_scratch(path)
                || (is_named && !self.rules.holds_tracked(path)),
        }
    }

    fn names(&self, path: &Path, is_folder: bool) -> bool {
        self.is_named || path.ends_with(".git") || self.rules.files.names(path, is_folder)
    }
}

/// Whether a folder with entries of these names is a build's cache. uv marks a venv as one too,
/// but no build fills that again.
pub(super) fn is_tagged_as_cache(names: &[OsString]) -> bool {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    has(CACHE_TAG) && !has("pyvenv.cfg")
}

/// The text of a folder's ignore file. Like git, we take one that cannot be read for no rules.
pub(super) fn ignore_file_text(folder: &Folder) -> String {
    let bytes = folder.read(IGNORE_FILE.as_ref(), MAX_FILE_BYTES);
    decode(&bytes.unwrap_or_default()).0.into_owned()
}
