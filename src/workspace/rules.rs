//! Which paths a run may read and write. Paths must be resolved before they are judged.

use std::fmt;
use std::path::{Path, PathBuf};

use super::secrets::is_secret_path;
use super::{Patterns, Workspace};
use crate::contract::{Layers, Scope};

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
}

impl Rules {
    /// The rules that hold whatever the contract says.
    pub fn basic(workspace: &Workspace) -> Rules {
        let inside = |folder: &PathBuf| Some(folder.strip_prefix(workspace.root()).ok()?.into());
        Rules { own_folders: workspace.own_folders().iter().filter_map(inside).collect(), ..Rules::default() }
    }

    pub fn new(workspace: &Workspace, scope: &Scope, allowed_secrets: &[String]) -> Result<Rules, String> {
        type Build = fn(&[String]) -> Result<Patterns, String>;
        let compile = |layers: &Layers, build: Build| -> Result<Vec<_>, String> {
            layers.iter().map(|layer| build(layer)).collect()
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
        self.allowed_secrets.as_ref().is_some_and(|allowed| allowed.selects(path, is_dir))
    }

    /// A folder passes if anything in it could be readable.
    pub fn may_read(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        if path == Path::new(".") {
            Ok(())
        } else if self.own_folders.iter().any(|folder| path.starts_with(folder)) {
            Err(Barrier::OwnFiles)
        } else if is_secret_path(path, is_dir) && !self.allows_secret(path, is_dir) {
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
        if is_secret_path(path, is_dir) {
            Err(Barrier::Secret)
        } else if !in_every(&self.write, path, is_dir) {
            Err(Barrier::Write)
        } else {
            Ok(())
        }
    }
}

fn in_every(layers: &[Patterns], path: &Path, is_dir: bool) -> bool {
    layers.iter().all(|layer| if is_dir { layer.reaches_into(path) } else { layer.selects(path, false) })
}
