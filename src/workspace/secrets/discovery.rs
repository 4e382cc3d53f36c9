//! The walk with which a run begins. It finds the ignore files, the tools' folders, the places that
//! a link or a git filter makes secret, and the files whose values are to be masked.

use std::collections::BTreeMap;
use std::fs::FileType;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::files::{ProjectFiles, ToolFolder};
use super::known::{KnownValues, values_in_file, values_in_variable};
use super::lists::{
    BUILD_FILES, BUILD_FOLDER_MARKS, CODE, NameList, PACKAGE_FOLDER_MARKS, PROGRAMS, SAMPLES,
};
use super::names::{is_git_path, is_in_cloud_folder, is_secret_path};
use super::values::is_mixed;
use super::{Secrets, is_secret_name};
use crate::base::text::decode;
use crate::types::Failure;
use crate::workspace::{GitFolders, Patterns, WORKSPACE_POLICY, Workspace, repository_root};

/// Of a larger secret file, only the start is searched for values.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Credentials are in small files near the top, and an ignored folder of data may be huge. So
/// values are learned only from so many ignored files, of at most so many bytes.
const MAX_IGNORED_FILES: usize = 256;
const MAX_IGNORED_BYTES: u64 = 32 << 10;

struct FolderEntry {
    /// From the workspace's root.
    path: PathBuf,
    kind: FileType,
}

impl Secrets {
    /// Knows the links at the root besides names and forms. It reads no secret and walks no tree.
    pub(crate) fn at_root(workspace: &Workspace) -> Secrets {
        let mut secrets = Secrets {
            mask_key: workspace.mask_key.clone(),
            ..Secrets::default()
        };
        for entry in list(workspace.root(), Path::new("")) {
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
        let mut secrets = Secrets::at_root(workspace);
        if !allowed.is_empty() {
            let patterns = Patterns::new(&workspace.rooted(allowed));
            secrets.allowed =
                Some(patterns.map_err(|why| Failure::refused(format!("bad pattern: {why}")))?);
        }
        let mut project = ProjectFiles::new(workspace);
        let mut files = Vec::new();
        let mut names_a_filter = outer_attributes(workspace).contains("filter=");
        for entry in walk(root, &mut project) {
            secrets.mark_target(root, &entry);
            if entry.path.ends_with(".gitattributes") {
                names_a_filter |= text_of(&root.join(&entry.path)).contains("filter=");
            }
            secrets.policy_folders.extend(policy_folder(&entry.path));
            if entry.kind.is_file() {
                files.push(entry.path);
            }
        }
        // The history holds the whole repository, so a policy beside the workspace counts too.
        if secrets.is_allowed(".git".as_ref(), true)
            && let Some(top) = repository_root(root).filter(|top| *top != root)
        {
            let whole = Workspace::at(top, &[])?.with_env(workspace.env());
            for entry in walk(top, &mut ProjectFiles::new(&whole)) {
                let folder = policy_folder(&top.join(entry.path));
                secrets.policy_folders.extend(folder);
            }
        }
        if names_a_filter && repository_root(root).is_some() {
            let encrypted = workspace.git().encrypted_files()?;
            secrets
                .marked
                .extend(encrypted.into_iter().map(|path| (path.clone(), path)));
        }
        let (secret_files, others): (Vec<_>, Vec<_>) = files
            .into_par_iter()
            .partition(|file| secrets.is_secret_file(file, false));
        let mut sources = secret_files;
        sources.extend(secrets.sources_among(others, root, &project));
        secrets.project = Some(project);
        secrets.learn_values(root, &sources, &keys);
        Ok(secrets)
    }

    /// Marks the place that a link with a secret's name, or a `.git` file, stands for.
    fn mark_target(&mut self, root: &Path, entry: &FolderEntry) {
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
            && !SAMPLES.has_end_of(place)
        {
            self.marked.insert(place.into(), entry.path.clone());
        }
    }

    /// Of the files with no secret's name, those whose values are learned.
    fn sources_among(
        &self,
        files: Vec<PathBuf>,
        root: &Path,
        project: &ProjectFiles,
    ) -> Vec<PathBuf> {
        let (mut sources, others): (Vec<_>, Vec<_>) = files
            .into_iter()
            .partition(|file| self.is_allowed(file, false));
        let may_hold_values = |file: &PathBuf| {
            let is_built = BUILD_FILES.has_end_of(file)
                || PROGRAMS.has_end_of(file)
                || (CODE.has_end_of(file) && project.is_in_tool_folder(file));
            let is_small = |file: std::fs::Metadata| file.len() <= MAX_IGNORED_BYTES;
            !is_built && root.join(file).metadata().is_ok_and(is_small)
        };
        // A build's many files come last, or they could use up the limit.
        let (built, own): (Vec<_>, Vec<_>) = others
            .into_par_iter()
            .filter(|file| project.is_ignored(file))
            .partition(|file| project.is_in_tool_folder(file));
        let candidates = own.into_iter().chain(built);
        sources.extend(candidates.filter(may_hold_values).take(MAX_IGNORED_FILES));
        sources
    }

    fn learn_values(&mut self, root: &Path, files: &[PathBuf], keys: &[String]) {
        // Each value, and whether it is doubtful.
        let mut known: BTreeMap<String, bool> = BTreeMap::new();
        let mut allowed_values = Vec::new();
        for path in files {
            let text = text_of(&root.join(path));
            let is_readable = !self.is_hidden_secret(path, false) && !self.is_private(path);
            let mut values = values_in_file(&text, CODE.has_end_of(path), is_readable);
            if is_readable && self.is_build_output(path) {
                // It is full of ids, hashes and labels, so a value needs a secret's name or form,
                // and the looks of one.
                values.retain(|(value, is_doubtful)| {
                    !is_doubtful && is_mixed(value) && *value != text.trim()
                });
            }
            if self.is_allowed(path, false) {
                let by_form = self.find(&text).into_iter();
                allowed_values.extend(by_form.map(|secret| text[secret.range].to_owned()));
                allowed_values.extend(values.into_iter().map(|(value, _)| value.to_owned()));
            } else if !self.is_committed(path) || self.is_hidden_secret(path, false) {
                for (value, is_doubtful) in values {
                    *known.entry(value.into()).or_insert(true) &= is_doubtful;
                }
            }
        }
        self.allowed_values = allowed_values.into_iter().collect();
        for key in keys.iter().flat_map(|key| values_in_variable(key)) {
            // No flag shows the user's own keys.
            self.allowed_values.remove(key);
            known.insert(key.into(), false);
        }
        self.known = KnownValues::new(known);
    }

    /// A file in a build's folder with a name such as `token.txt` may be the user's own.
    fn is_build_output(&self, file: &Path) -> bool {
        let stem = file.file_stem().unwrap_or_default();
        self.project
            .iter()
            .any(|project| project.is_in_tool_folder(file))
            && !is_secret_name(&stem.to_string_lossy())
    }
}

/// The folder that a file is the policy of, if it is one.
fn policy_folder(file: &Path) -> Option<PathBuf> {
    if !file.ends_with(WORKSPACE_POLICY) {
        return None;
    }
    file.ancestors().nth(2).map(PathBuf::from)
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

/// All but folders, outside `.git` and package folders, the shallowest first. It tells `project` of
/// each ignore file and each tool's folder.
fn walk(root: &Path, project: &mut ProjectFiles) -> Vec<FolderEntry> {
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while !folders.is_empty() {
        let listings: Vec<_> = std::mem::take(&mut folders)
            .into_par_iter()
            .map(|folder| (list(root, &folder), folder))
            .collect();
        for (entries, folder) in listings {
            if let Some(file) = entries
                .iter()
                .find(|entry| entry.kind.is_file() && entry.path.ends_with(".gitignore"))
            {
                project
                    .ignore_rules
                    .set_file(&file.path, text_of(&root.join(&file.path)));
            }
            // The workspace itself is no tool's folder, even after a build in it.
            if folder != Path::new("")
                && let Some(kind) = project.tool_folder(&folder, mark_among(&entries))
            {
                project.tool_folders.insert(folder, kind);
                if kind == ToolFolder::Packages {
                    continue;
                }
            }
            for entry in entries {
                if !entry.kind.is_dir() {
                    found.push(entry);
                } else if !is_git_path(&entry.path) {
                    folders.push(entry.path);
                }
            }
        }
    }
    found
}

fn mark_among(entries: &[FolderEntry]) -> Option<ToolFolder> {
    let has = |marks: &NameList| entries.iter().any(|entry| marks.has_end_of(&entry.path));
    if has(&PACKAGE_FOLDER_MARKS) {
        Some(ToolFolder::Packages)
    } else if has(&BUILD_FOLDER_MARKS) {
        Some(ToolFolder::Build)
    } else {
        None
    }
}

/// A folder's entries, sorted. One that cannot be listed has nothing that a run could read.
fn list(root: &Path, folder: &Path) -> Vec<FolderEntry> {
    let mut entries = Vec::new();
    for entry in root.join(folder).read_dir().into_iter().flatten().flatten() {
        if let Ok(kind) = entry.file_type() {
            let path = folder.join(entry.file_name());
            entries.push(FolderEntry { path, kind });
        }
    }
    entries.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    entries
}
