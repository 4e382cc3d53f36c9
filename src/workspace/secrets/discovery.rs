//! Finding a workspace's secrets when a run begins: its secret files, their values, and the places
//! that a link or a git filter makes secret.

use std::collections::HashMap;
use std::fs::FileType;
use std::io::Read;
use std::path::{Path, PathBuf};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use rayon::prelude::*;

use super::file_values::{spellings, values_in};
use super::keywords::quick_searcher;
use super::names::{
    is_git_path, is_in_cloud_folder, is_named_like_dependency, is_namesake, is_sample,
    is_secret_path,
};
use super::values::is_unusual;
use super::{KnownValues, Secrets};
use crate::base::text::decode;
use crate::types::Failure;
use crate::workspace::{GitFolders, IgnoreRules, Patterns, Workspace, repository_root};

/// Of a larger secret file, only the start is searched for values.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Fewer folders than this are listed sooner than threads are started.
const PARALLEL_FOLDERS: usize = 32;

/// An entry of a folder, by its path from the workspace root.
struct Entry {
    path: PathBuf,
    kind: FileType,
}

impl Secrets {
    /// Knows the links at the root besides names and forms. It reads no secret and walks no tree.
    pub(crate) fn at_root(workspace: &Workspace) -> Secrets {
        let mut secrets = Secrets::default();
        for entry in list(workspace.root(), Path::new(""), None) {
            secrets.mark_target(workspace.root(), &entry);
        }
        secrets
    }

    /// `keys` are the values of the user's key variables, and `allowed` the `--allow-secret` patterns.
    pub(crate) fn discover(
        workspace: &Workspace,
        keys: Vec<String>,
        allowed: &[String],
    ) -> Result<Secrets, Failure> {
        let root = workspace.root();
        let mut secrets = Secrets::default();
        if !allowed.is_empty() {
            secrets.allowed = Some(
                Patterns::new(allowed)
                    .map_err(|why| Failure::refused(format!("bad pattern: {why}")))?,
            );
        }
        // Ask git for the user's ignore file while the walk goes on. Masking a file needs it.
        if repository_root(root).is_some() {
            let workspace = workspace.clone();
            std::thread::spawn(move || workspace.users_ignore_file().is_some());
        }
        let mut ignore_rules = IgnoreRules::new(workspace);
        let mut files = Vec::new();
        let mut names_a_filter = outer_attributes(workspace).contains("filter=");
        for entry in walk(root, secrets.allowed.as_ref()) {
            if entry.kind.is_dir() {
                secrets.namesakes.insert(entry.path);
                continue;
            }
            secrets.mark_target(root, &entry);
            if !entry.kind.is_file() {
                continue;
            }
            if entry.path.ends_with(".gitignore") {
                ignore_rules.set_file(&entry.path, text_of(&root.join(&entry.path)));
            } else if entry.path.ends_with(".gitattributes") {
                names_a_filter |= text_of(&root.join(&entry.path)).contains("filter=");
            } else {
                files.push(entry.path);
            }
        }
        secrets.ignore_rules = Some(ignore_rules.into());
        if names_a_filter && repository_root(root).is_some() {
            let encrypted = workspace.git().encrypted_files()?;
            secrets
                .marked
                .extend(encrypted.into_iter().map(|path| (path.clone(), path)));
        }
        files.extend(secrets.marked.keys().cloned());
        secrets.learn_values(root, &files, keys);
        Ok(secrets)
    }

    /// Marks the place that a link with a secret's name, or a `.git` file, stands for.
    fn mark_target(&mut self, root: &Path, entry: &Entry) {
        let mut target = root.join(&entry.path);
        if entry.kind.is_file() && entry.path.ends_with(".git") {
            target = GitFolders::behind(&target).own;
        } else if !entry.kind.is_symlink() {
            return;
        }
        if let Ok(target) = target.canonicalize()
            && let Ok(place) = target.strip_prefix(root)
            && target != root
            && (is_secret_path(&entry.path, target.is_dir())
                || (target.is_dir() && is_in_cloud_folder(&entry.path)))
            && !is_sample(&place.to_string_lossy())
        {
            self.marked.insert(place.into(), entry.path.clone());
        }
    }

    fn learn_values(&mut self, root: &Path, files: &[PathBuf], mut keys: Vec<String>) {
        // Each value, and whether it is doubtful.
        let mut known: HashMap<String, bool> = HashMap::new();
        let mut lifted = Vec::new();
        for path in files {
            let text = text_of(&root.join(path));
            if self.is_allowed(path, false) {
                lifted.extend(
                    self.find(&text)
                        .into_iter()
                        .map(|secret| text[secret.range].to_owned()),
                );
                lifted.extend(
                    values_in(path, &text)
                        .into_iter()
                        .map(|(value, _)| value.to_owned()),
                );
                continue;
            }
            for (value, is_doubtful) in values_in(path, &text) {
                for spelling in spellings(value) {
                    *known.entry(spelling).or_insert(true) &= is_doubtful;
                }
            }
        }
        // No flag lifts the user's own keys.
        keys.retain(|key| is_unusual(key));
        self.lifted = lifted
            .into_iter()
            .filter(|value| !keys.contains(value))
            .collect();
        let keys = keys.iter().flat_map(|key| spellings(key));
        known.extend(keys.map(|key| (key, false)));
        if !known.is_empty() {
            let mut builder = AhoCorasick::builder();
            builder.kind(Some(AhoCorasickKind::ContiguousNFA));
            self.known = Some(KnownValues {
                any: quick_searcher(known.keys()),
                all: builder
                    .build(known.keys())
                    .expect("the values are of bounded size"),
                doubts: known.into_values().collect(),
            });
        }
    }
}

/// The text of the repository's attribute files that lie outside the workspace.
fn outer_attributes(workspace: &Workspace) -> String {
    let Some(top) = repository_root(workspace.root()) else {
        return String::new();
    };
    let above = workspace
        .root()
        .ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(top));
    let mut files: Vec<_> = above.map(|folder| folder.join(".gitattributes")).collect();
    files.extend(
        workspace
            .git_folder()
            .map(|folder| folder.join("info/attributes")),
    );
    files.iter().map(|file| text_of(file)).collect()
}

/// Empty for what is not a regular file of text.
fn text_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file()
        && let Ok(opened) = std::fs::File::open(file)
    {
        let _ = opened.take(MAX_FILE_BYTES).read_to_end(&mut bytes);
    }
    let text = decode(&bytes).0;
    if text.contains('\0') {
        String::new()
    } else {
        text.into_owned()
    }
}

/// The entries that bear on secrets, outside `.git` and dependency folders. The only folders among
/// them are the namesakes of dependency folders. Ignore files play no part, since `.env` is usually
/// ignored.
fn walk(root: &Path, allowed: Option<&Patterns>) -> Vec<Entry> {
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while !folders.is_empty() {
        let list = |folder: &PathBuf| list(root, folder, allowed);
        let entries: Vec<_> = if folders.len() < PARALLEL_FOLDERS {
            folders.iter().flat_map(list).collect()
        } else {
            folders.par_iter().flat_map_iter(list).collect()
        };
        folders.clear();
        for entry in entries {
            if !entry.kind.is_dir() {
                found.push(entry);
            } else if !is_named_like_dependency(&entry.path) && !is_git_path(&entry.path) {
                folders.push(entry.path);
            } else if is_namesake(&root.join(&entry.path)) {
                folders.push(entry.path.clone());
                found.push(entry);
            }
        }
    }
    found
}

/// A folder's subfolders, secret and allowed files, and git's own files.
fn list(root: &Path, folder: &Path, allowed: Option<&Patterns>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for entry in std::fs::read_dir(root.join(folder))
        .into_iter()
        .flatten()
        .flatten()
    {
        let Ok(kind) = entry.file_type() else {
            continue;
        };
        let name = entry.file_name();
        let path = folder.join(&name);
        if kind.is_dir()
            || name == ".gitignore"
            || name == ".gitattributes"
            || is_secret_path(&path, false)
            || allowed.is_some_and(|allowed| allowed.selects(&path, false))
        {
            entries.push(Entry { path, kind });
        }
    }
    entries
}
