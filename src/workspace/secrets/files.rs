//! Which of the workspace's files are secret or private, and which folders belong to tools.
//!
//! All is judged by the user's real files. So a file that exists only in a run's draft is never
//! private, and a run cannot uncover a file by editing an ignore file.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::committed::Committed;
use super::lists::{
    BUILD_FILES, BUILD_FOLDERS, BUILD_SETTINGS, CODE, IGNORED_PACKAGE_FOLDERS, PACKAGE_FOLDERS,
    PROGRAMS,
};
use super::names::{is_git_path, is_test_path};
use crate::workspace::file_types::is_listed;
use crate::workspace::{IgnoreRules, Workspace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ToolFolder {
    /// Installed packages or a cache. What looks like a secret there is published test data.
    Packages,
    /// A build's output, into which the build may have copied a secret file.
    Build,
}

/// What git and the disk say of a workspace's files.
pub(super) struct ProjectFiles {
    root: PathBuf,
    pub committed: Committed,
    pub ignore_rules: IgnoreRules,
    /// The tools' folders that the walk has met.
    pub tool_folders: HashMap<PathBuf, ToolFolder>,
}

impl ProjectFiles {
    /// It knows no ignore file or mark until the workspace has been walked.
    pub(super) fn new(workspace: &Workspace) -> ProjectFiles {
        ProjectFiles {
            root: workspace.root().into(),
            committed: Committed::new(workspace),
            ignore_rules: IgnoreRules::new(workspace),
            tool_folders: HashMap::new(),
        }
    }

    pub(super) fn is_ignored(&self, file: &Path) -> bool {
        // Git is asked for the tracked files only once an ignore rule matches.
        self.ignore_rules.matches(file, false) && !self.committed.tracks(file)
    }

    /// `mark` is the kind that a file in the folder marks it as, such as `pyvenv.cfg`.
    pub(super) fn tool_folder(
        &self,
        folder: &Path,
        mark: Option<ToolFolder>,
    ) -> Option<ToolFolder> {
        // Ask about a file in the folder, since people write both `build/` and `build/*`.
        let is_ignored = || self.ignore_rules.matches(&folder.join("any file"), false);
        let kind = if let Some(kind) = mark {
            kind
        } else if PACKAGE_FOLDERS.has_end_of(folder)
            || (IGNORED_PACKAGE_FOLDERS.has_end_of(folder) && is_ignored())
        {
            ToolFolder::Packages
        } else if BUILD_FOLDERS.has_end_of(folder) && is_ignored() {
            ToolFolder::Build
        } else {
            return None;
        };
        if self.committed.tracks_below(folder) {
            return None;
        }
        Some(kind)
    }

    /// The kinds of the tools' folders that the path is, or lies in.
    pub(super) fn tool_folders_at<'a>(
        &'a self,
        path: &'a Path,
    ) -> impl Iterator<Item = ToolFolder> + 'a {
        let met = path
            .ancestors()
            .filter_map(|folder| self.tool_folders.get(folder).copied());
        // A run may make such a folder too.
        met.chain(
            path.ancestors()
                .filter_map(|folder| self.tool_folder(folder, None)),
        )
    }

    pub(super) fn is_in_tool_folder(&self, file: &Path) -> bool {
        file.parent()
            .is_some_and(|folder| self.tool_folders_at(folder).next().is_some())
    }

    /// Whether git ignores the file, and it is not code, a program, a build file or a tool's.
    pub(super) fn is_private(&self, file: &Path) -> bool {
        let is_listed = || {
            [&CODE, &PROGRAMS, &BUILD_FILES, &BUILD_SETTINGS]
                .iter()
                .any(|list| list.has_end_of(file))
        };
        if is_listed() || !self.is_ignored(file) || self.is_in_tool_folder(file) {
            return false;
        }
        let Ok(metadata) = self.root.join(file).symlink_metadata() else {
            return false;
        };
        let is_executable = metadata.permissions().mode() & 0o111 != 0;
        let is_program = || {
            self.committed.tracks(&file.with_added_extension("in"))
                || (is_executable && self.starts_like_a_program(file))
        };
        metadata.is_file() && !is_program()
    }

    /// An ignored `*.sh` does not count, since it is usually a list of the user's own variables.
    fn starts_like_a_program(&self, file: &Path) -> bool {
        const ELF: &[u8; 4] = b"\x7fELF";
        const MACH_O: [&[u8; 4]; 2] = [b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
        let mut start = [0; 4];
        let read =
            File::open(self.root.join(file)).and_then(|mut opened| opened.read_exact(&mut start));
        let is_script = start.starts_with(b"#!") && !is_listed(file.extension(), "sh");
        read.is_ok() && (is_script || &start == ELF || MACH_O.contains(&&start))
    }

    /// Whether a path with a secret's name is only a test's or an example's data that git tracks.
    pub(super) fn is_fixture(&self, path: &Path, is_dir: bool) -> bool {
        if !is_test_path(path) || is_git_path(path) {
            false
        } else if is_dir {
            self.committed.tracks_below(path)
        } else {
            self.committed.tracks(path)
        }
    }
}
