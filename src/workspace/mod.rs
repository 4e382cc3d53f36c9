//! The folder that a run works in: its paths, its files, and the rules about them.

mod command_copy;
mod containment;
mod encoding;
pub(crate) mod file_types;
pub(crate) mod git;
mod ignore_rules;
mod lineage;
mod path;
mod patterns;
#[cfg(test)]
mod properties;
mod protected;
pub(crate) mod rule_files;
mod rules;
pub(crate) mod secrets;
mod tree;
mod view;
pub(crate) mod walk;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_std::fs::Dir;

pub(crate) use self::command_copy::CommandCopy;
pub(crate) use self::containment::{Area, Excess};
pub(crate) use self::encoding::{Decoded, Encodings};
pub(crate) use self::file_types::is_code;
pub(crate) use self::git::{Git, Target};
pub(crate) use self::ignore_rules::IgnoreRules;
pub(crate) use self::lineage::Lineage;
pub(crate) use self::path::RelPath;
pub(crate) use self::patterns::Patterns;
pub(crate) use self::protected::Protected;
pub(crate) use self::rules::{Barrier, PolicyPaths, Rules, WORKSPACE_POLICY};
use self::secrets::MaskKey;
pub(crate) use self::secrets::{MaskedText, Secrets};
pub(crate) use self::tree::{DraftFiles, Kind, Tree};
pub(crate) use self::view::{MAX_FILE_BYTES, ReadError, View};
use crate::base::process::Env;
use crate::types::Failure;

#[derive(Clone, Debug)]
pub(crate) struct Workspace {
    root: PathBuf,
    own_folders: Vec<PathBuf>,
    env: Arc<Env>,
    users_ignore_file: Arc<OnceLock<Option<PathBuf>>>,
    mask_key: Arc<MaskKey>,
}

impl Workspace {
    /// `own_folders` are yori-code's config and state, which no run may reach.
    pub(crate) fn at(root: &Path, own_folders: &[PathBuf]) -> Result<Workspace, Failure> {
        let root = root
            .canonicalize()
            .map_err(|error| cannot_open(root, error))?;
        let workspace = Workspace {
            root,
            own_folders: own_folders.iter().map(|folder| real_path(folder)).collect(),
            env: Arc::default(),
            users_ignore_file: Arc::default(),
            mask_key: Arc::default(),
        };
        workspace.open()?;
        Ok(workspace)
    }

    /// Gives it the user's variables, for git and the sandbox. The project supplies neither of
    /// those programs, since they run with the user's rights.
    pub(crate) fn with_env(mut self, env: &Env) -> Workspace {
        let home = env.home().map(|home| real_path(&home));
        let is_project = |folder: &&Path| {
            folder.parent().is_some() && !home.as_ref().is_some_and(|home| home.starts_with(folder))
        };
        let candidates = [repository_root(&self.root), Some(self.root.as_path())];
        self.env = Arc::new(match candidates.into_iter().flatten().find(is_project) {
            Some(project) => env.without_programs_in(project),
            None => env.clone(),
        });
        self
    }

    /// Makes masks with the user's own key, which is kept in the state folder.
    pub(crate) fn with_mask_key(mut self, state_folder: Option<&Path>) -> Workspace {
        self.mask_key = MaskKey::kept_in(state_folder).into();
        self
    }

    /// The user's variables, with a `PATH` that does not lead into the project.
    pub(crate) fn env(&self) -> &Env {
        &self.env
    }

    /// Another folder, for the same user. This workspace is out of reach from there, since its own
    /// rules would not hold.
    pub(crate) fn neighbour(&self, folder: &Path) -> Result<Workspace, Failure> {
        let closed = [&self.own_folders[..], std::slice::from_ref(&self.root)].concat();
        let neighbour = Workspace::at(folder, &closed)?.with_env(&self.env);
        Ok(Workspace {
            mask_key: self.mask_key.clone(),
            ..neighbour
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn own_folders(&self) -> &[PathBuf] {
        &self.own_folders
    }

    /// Cuts the workspace's own path off the start of each pattern. In a pattern, `/` is the
    /// workspace, but people also paste the whole path.
    pub(crate) fn rooted(&self, patterns: &[String]) -> Vec<String> {
        let root = format!("{}/", self.root.display());
        let rooted = |pattern: &String| match pattern.strip_prefix(&root) {
            Some(rest) => format!("/{rest}"),
            None => pattern.clone(),
        };
        patterns.iter().map(rooted).collect()
    }

    pub(crate) fn git(&self) -> Git {
        Git::new(&self.root, self.env.clone())
    }

    /// The repository's `.git` folder. For a linked worktree, it is the one that all share.
    pub(crate) fn git_folder(&self) -> Option<PathBuf> {
        let dot_git = repository_root(&self.root)?.join(".git");
        Some(GitFolders::behind(&dot_git).common)
    }

    /// The ignore file that holds in all of the user's repositories. `None` outside a repository.
    pub(crate) fn users_ignore_file(&self) -> Option<&Path> {
        let file = self.users_ignore_file.get_or_init(|| {
            let top = repository_root(&self.root)?;
            let configured = self.git().configured_path("core.excludesFile");
            let file = top.join(configured.or_else(ignore::gitignore::gitconfig_excludes_path)?);
            file.is_file().then_some(file)
        });
        file.as_deref()
    }

    /// A handle through which no path can leave the workspace.
    pub(crate) fn open(&self) -> Result<Dir, Failure> {
        Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
            .map_err(|error| cannot_open(&self.root, error))
    }

    /// The files on disk under the rules that always hold.
    pub(crate) fn basic_view(&self) -> Result<View, Failure> {
        Ok(View {
            tree: Tree::on_disk(self)?.into(),
            rules: Rules::basic(self).into(),
        })
    }
}

/// Where git keeps a working tree's data. The two differ for a linked worktree.
pub(crate) struct GitFolders {
    pub own: PathBuf,
    pub common: PathBuf,
}

impl GitFolders {
    /// `dot_git` is a folder, or a file that names one.
    pub(crate) fn behind(dot_git: &Path) -> GitFolders {
        let named_in = |file: &Path, prefix: &str| {
            if !file.is_file() {
                return None;
            }
            let text = std::fs::read_to_string(file).ok()?;
            Some(real_path(
                &file.with_file_name(text.strip_prefix(prefix)?.trim()),
            ))
        };
        let own = named_in(dot_git, "gitdir:").unwrap_or_else(|| dot_git.into());
        let common = named_in(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        GitFolders { own, common }
    }
}

pub(crate) fn repository_root(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())
}

/// Resolves links in the part of the path that exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    for start in path.ancestors() {
        if let Ok(real) = start.canonicalize()
            && let Ok(rest) = path.strip_prefix(start)
        {
            return real.join(rest).components().collect();
        }
    }
    path.to_owned()
}

fn cannot_open(root: &Path, error: std::io::Error) -> Failure {
    Failure::refused(format!(
        "cannot use {} as the workspace: {error}",
        root.display()
    ))
}
