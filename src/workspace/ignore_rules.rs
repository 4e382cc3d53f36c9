//! Whether git ignores a path, by any of its ignore files. It works outside a repository too.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Workspace, repository_root};

/// A clone shares what has been compiled.
#[derive(Clone)]
pub(crate) struct IgnoreRules {
    workspace: Workspace,
    /// The workspace's `.gitignore` files, by their folder.
    files: HashMap<PathBuf, Arc<IgnoreFile>>,
    /// Those above the workspace, the repository's own and the user's, the strongest first.
    outer: Arc<OnceLock<Vec<Gitignore>>>,
}

struct IgnoreFile {
    text: String,
    /// Compiled on first use.
    matcher: OnceLock<Gitignore>,
}

impl IgnoreRules {
    /// It knows none of the workspace's own ignore files until they are set.
    pub(crate) fn new(workspace: &Workspace) -> IgnoreRules {
        IgnoreRules {
            workspace: workspace.clone(),
            files: HashMap::new(),
            outer: Arc::default(),
        }
    }

    /// Takes the text of the `.gitignore` at this path.
    pub(crate) fn set_file(&mut self, path: &Path, text: String) {
        let folder = path.parent().unwrap_or(path);
        if text.is_empty() {
            self.files.remove(folder);
        } else if self
            .files
            .get(folder)
            .is_none_or(|known| known.text != text)
        {
            self.files.insert(
                folder.into(),
                Arc::new(IgnoreFile {
                    text,
                    matcher: OnceLock::new(),
                }),
            );
        }
    }

    /// The text of each of the workspace's `.gitignore` files, by its folder.
    pub(super) fn texts(&self) -> BTreeMap<&Path, &str> {
        let files = self.files.iter();
        files
            .map(|(folder, file)| (folder.as_path(), file.text.as_str()))
            .collect()
    }

    /// Whether an ignore file names the path or a folder above it. Git does not ignore such a
    /// path if it is tracked.
    pub(crate) fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let mut folders = path
            .ancestors()
            .skip(1)
            .filter(|folder| *folder != Path::new(""));
        self.names(path, is_dir) || folders.any(|folder| self.names(folder, true))
    }

    /// Whether an ignore file names the path itself. The nearest that has a line for it decides.
    pub(crate) fn names(&self, path: &Path, is_dir: bool) -> bool {
        for folder in path.ancestors().skip(1) {
            let Some(file) = self.files.get(folder) else {
                continue;
            };
            let matcher = file
                .matcher
                .get_or_init(|| compile(Path::new("."), &file.text));
            let verdict = matcher.matched(path.strip_prefix(folder).unwrap_or(path), is_dir);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        for matcher in self.outer.get_or_init(|| outer_rules(&self.workspace)) {
            let verdict = matcher.matched(self.workspace.root().join(path), is_dir);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        false
    }
}

fn outer_rules(workspace: &Workspace) -> Vec<Gitignore> {
    let Some(top) = repository_root(workspace.root()) else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for folder in workspace
        .root()
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(top))
    {
        files.push((folder, folder.join(".gitignore")));
    }
    files.extend(
        workspace
            .git_folder()
            .map(|folder| (top, folder.join("info/exclude"))),
    );
    files.extend(
        workspace
            .users_ignore_file()
            .map(|file| (top, file.to_owned())),
    );
    let mut matchers = Vec::new();
    for (folder, file) in files {
        if file.is_file()
            && let Ok(bytes) = std::fs::read(file)
        {
            matchers.push(compile(folder, &String::from_utf8_lossy(&bytes)));
        }
    }
    matchers.retain(|matcher| !matcher.is_empty());
    matchers
}

/// A line that does not parse is passed over, as git does.
fn compile(folder: &Path, text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    // On macOS, `PW.txt` opens the ignored `pw.txt`, and git too ignores both.
    let _ = builder.case_insensitive(cfg!(target_os = "macos"));
    for line in text.lines() {
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
