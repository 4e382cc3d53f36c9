//! Which paths a run may read and write. Paths must be resolved before they are judged.

use std::fmt;
use std::path::{Path, PathBuf};

use super::secrets::{is_sample, is_secret_path};
use super::{Patterns, Workspace};
use crate::types::{Layers, Scope};

/// The clause that keeps a path out of reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    Workspace,
    Secret,
    OwnFiles,
    Deny,
    Read,
    Write,
}

impl Barrier {
    pub fn clause(self) -> &'static str {
        match self {
            Barrier::Workspace => "workspace",
            Barrier::Secret | Barrier::OwnFiles => "secrets",
            Barrier::Deny => "scope.deny",
            Barrier::Read => "scope.read",
            Barrier::Write => "scope.write",
        }
    }
}

impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Barrier::Workspace => "is outside the workspace",
            Barrier::Secret => "is a secret",
            Barrier::OwnFiles => "belongs to yori-code's own config or state",
            Barrier::Deny => "matches scope.deny",
            Barrier::Read => "is outside scope.read",
            Barrier::Write => "is outside scope.write",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    read: Vec<Patterns>,
    write: Vec<Patterns>,
    deny: Vec<Patterns>,
    allowed_secrets: Option<Patterns>,
    own_folders: Vec<PathBuf>,
    /// Secret names at the root that stand for another place, each with that place.
    aliases: Vec<(PathBuf, PathBuf)>,
}

impl Rules {
    /// The rules that hold whatever the contract says.
    pub fn basic(workspace: &Workspace) -> Rules {
        let inside = |path: &PathBuf| {
            Some(PathBuf::from(path.strip_prefix(workspace.root()).ok()?))
                .filter(|inside| inside != Path::new(""))
        };
        let own_folders = workspace.own_folders().iter().filter_map(inside).collect();
        let alias = |entry: std::fs::DirEntry| {
            let name = PathBuf::from(entry.file_name());
            is_secret_path(&name, false).then_some(())?;
            let git_folder = || {
                Some(
                    workspace.root().join(
                        std::fs::read_to_string(entry.path())
                            .ok()?
                            .strip_prefix("gitdir:")?
                            .trim(),
                    ),
                )
            };
            let is_git_file = name == Path::new(".git") && entry.file_type().ok()?.is_file();
            let target = if is_git_file {
                git_folder()?
            } else {
                entry.path()
            }
            .canonicalize()
            .ok()?;
            Some((name, inside(&target)?)).filter(|(name, place)| {
                name != place
                    && !is_sample(&place.to_string_lossy())
                    && is_secret_path(name, target.is_dir())
            })
        };
        let aliases = std::fs::read_dir(workspace.root())
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(alias)
            .collect();
        Rules {
            own_folders,
            aliases,
            ..Rules::default()
        }
    }

    pub fn is_secret(&self, path: &Path, is_dir: bool) -> bool {
        is_secret_path(path, is_dir)
            || self
                .aliases
                .iter()
                .any(|(_, place)| path.starts_with(place))
    }

    pub fn new(
        workspace: &Workspace,
        scope: &Scope,
        allowed_secrets: &[String],
    ) -> Result<Rules, String> {
        type Build = fn(&[String]) -> Result<Patterns, String>;
        let compile = |layers: &Layers, build: Build| -> Result<Vec<_>, String> {
            layers
                .iter()
                .map(|layer| build(&workspace.rooted(layer)))
                .collect()
        };
        Ok(Rules {
            read: compile(&scope.read, Patterns::new)?,
            write: compile(&scope.write, Patterns::new)?,
            deny: compile(&scope.deny, Patterns::ignoring_case)?,
            allowed_secrets: (!allowed_secrets.is_empty())
                .then(|| Patterns::new(allowed_secrets))
                .transpose()?,
            ..Rules::basic(workspace)
        })
    }

    /// Whether the scope hides anything that the basic rules show.
    pub fn narrows_reading(&self) -> bool {
        !self.read.is_empty() || !self.deny.is_empty()
    }

    pub fn allows_secret(&self, path: &Path, is_dir: bool) -> bool {
        let names = self
            .aliases
            .iter()
            .filter(|(_, place)| path.starts_with(place))
            .map(|(name, _)| name.as_path());
        self.allowed_secrets.as_ref().is_some_and(|allowed| {
            names
                .chain([path])
                .any(|name| allowed.selects(name, is_dir))
        })
    }

    /// A folder passes if anything in it could be readable.
    pub fn may_read(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        if path == Path::new(".") {
            Ok(())
        } else if self
            .own_folders
            .iter()
            .any(|folder| path.starts_with(folder))
        {
            Err(Barrier::OwnFiles)
        } else if self.is_secret(path, is_dir) && !self.allows_secret(path, is_dir) {
            Err(Barrier::Secret)
        } else if self.deny.iter().any(|layer| layer.selects(path, is_dir)) {
            Err(Barrier::Deny)
        } else if !in_every(&self.read, path, is_dir) {
            Err(Barrier::Read)
        } else {
            Ok(())
        }
    }

    /// `--allow-secret` never makes a secret writable. A folder passes if anything in it could be.
    pub fn may_change(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        self.may_read(path, is_dir)?;
        if self.is_secret(path, is_dir) {
            Err(Barrier::Secret)
        } else if !in_every(&self.write, path, is_dir) {
            Err(Barrier::Write)
        } else {
            Ok(())
        }
    }
}

fn in_every(layers: &[Patterns], path: &Path, is_dir: bool) -> bool {
    layers.iter().all(|layer| {
        if is_dir {
            layer.reaches_into(path)
        } else {
            layer.selects(path, false)
        }
    })
}
