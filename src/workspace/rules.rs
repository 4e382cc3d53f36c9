//! Which paths a run may read and write. Paths must be resolved before they are judged.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Encodings, Patterns, Protected, Secrets, Workspace};
use crate::types::{Clause, Layers, Scope};

/// The clause that keeps a path out of reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    Workspace,
    Secret,
    Private,
    OwnFiles,
    Deny,
    Read,
    Write,
    Protected,
}

impl Barrier {
    pub(crate) fn clause(self) -> Clause {
        match self {
            Barrier::Workspace => Clause::Workspace,
            Barrier::Secret | Barrier::Private | Barrier::OwnFiles => Clause::Secrets,
            Barrier::Deny => Clause::ScopeDeny,
            Barrier::Read => Clause::ScopeRead,
            Barrier::Write => Clause::ScopeWrite,
            Barrier::Protected => Clause::Protected,
        }
    }
}

impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Barrier::Workspace => "is outside the workspace",
            Barrier::Secret => "is a secret",
            Barrier::Private => "is private, since git ignores it",
            Barrier::OwnFiles => "belongs to yori-code's own config or state",
            Barrier::Deny => "matches scope.deny",
            Barrier::Read => "is outside scope.read",
            Barrier::Write => "is outside scope.write",
            Barrier::Protected => "is protected, since it runs or grants something later; the user can allow it with --yes",
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    read: Vec<Patterns>,
    write: Vec<Patterns>,
    deny: Vec<Patterns>,
    own_folders: Vec<PathBuf>,
    pub secrets: Arc<Secrets>,
    /// `None` if the user has consented to changes there.
    pub protected: Option<Protected>,
    pub encodings: Encodings,
}

impl Rules {
    /// The rules that hold whatever the contract says.
    pub(crate) fn basic(workspace: &Workspace) -> Rules {
        Rules::new(
            workspace,
            &Scope::default(),
            Secrets::at_root(workspace).into(),
        )
        .expect("an empty scope has no bad pattern")
    }

    pub(crate) fn new(
        workspace: &Workspace,
        scope: &Scope,
        secrets: Arc<Secrets>,
    ) -> Result<Rules, String> {
        type Build = fn(&[String]) -> Result<Patterns, String>;
        let compile = |layers: &Layers, build: Build| -> Result<Vec<_>, String> {
            layers
                .iter()
                .map(|layer| build(&workspace.rooted(layer)))
                .collect()
        };
        let own_folders = workspace.own_folders().iter();
        Ok(Rules {
            read: compile(&scope.read, Patterns::new)?,
            write: compile(&scope.write, Patterns::new)?,
            deny: compile(&scope.deny, Patterns::ignoring_case)?,
            own_folders: own_folders
                .filter_map(|folder| strictly_below(folder, workspace.root()))
                .collect(),
            secrets,
            protected: None,
            encodings: Encodings::default(),
        })
    }

    /// Whether the scope hides anything that the basic rules show.
    pub(crate) fn narrows_reading(&self) -> bool {
        !self.read.is_empty() || !self.deny.is_empty()
    }

    /// Judges a read. A folder passes if anything in it could be readable.
    pub(crate) fn may_read(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        if path == Path::new(".") {
            Ok(())
        } else if self
            .own_folders
            .iter()
            .any(|folder| path.starts_with(folder))
        {
            Err(Barrier::OwnFiles)
        } else if self.secrets.is_hidden_secret(path, is_dir) {
            Err(Barrier::Secret)
        } else if self.deny.iter().any(|layer| layer.selects(path, is_dir)) {
            Err(Barrier::Deny)
        } else if !in_every(&self.read, path, is_dir) {
            Err(Barrier::Read)
        } else if !is_dir && self.secrets.is_private(path) {
            Err(Barrier::Private)
        } else {
            Ok(())
        }
    }

    /// Judges a write. A folder passes if anything in it could be writable. `--allow-secret` never
    /// makes a secret writable.
    pub(crate) fn may_change(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        self.may_read(path, is_dir)?;
        if self.secrets.is_secret_file(path, is_dir) {
            Err(Barrier::Secret)
        } else if !in_every(&self.write, path, is_dir) {
            Err(Barrier::Write)
        } else if self
            .protected
            .as_ref()
            .is_some_and(|protected| protected.covers(path, is_dir))
        {
            Err(Barrier::Protected)
        } else {
            Ok(())
        }
    }
}

/// The path relative to `root`, unless it is outside `root` or is `root` itself.
fn strictly_below(path: &Path, root: &Path) -> Option<PathBuf> {
    if path == root {
        return None;
    }
    path.strip_prefix(root).ok().map(PathBuf::from)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_meets_the_first_barrier_that_applies() {
        use Barrier::{Deny, OwnFiles, Read, Secret, Write};
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        std::fs::write(root.join("keys.txt"), "").unwrap();
        std::os::unix::fs::symlink("keys.txt", root.join(".env")).unwrap();
        std::fs::create_dir(root.join("repo")).unwrap();
        std::fs::write(root.join(".git"), "gitdir: repo\n").unwrap();
        let workspace = Workspace::at(root, &[root.join("state")]).unwrap();
        let scope = Scope {
            read: vec![vec!["*.txt".into()]],
            write: vec![vec!["out/**".into()]],
            deny: vec![vec!["private.txt".into()]],
            ..Scope::default()
        };
        let secrets = Secrets::discover(&workspace, Vec::new(), &[".env".into()]).unwrap();
        let rules = Rules::new(&workspace, &scope, secrets.into()).unwrap();
        for (path, read, change) in [
            ("out/a.txt", None, None),
            ("a.txt", None, Some(Write)),
            ("out/a.rs", Some(Read), Some(Read)),
            ("out/PRIVATE.txt", Some(Deny), Some(Deny)),
            ("state/a.txt", Some(OwnFiles), Some(OwnFiles)),
            ("repo/a.txt", Some(Secret), Some(Secret)),
            ("keys.txt", None, Some(Secret)),
        ] {
            assert_eq!(rules.may_read(path.as_ref(), false).err(), read, "{path}");
            assert_eq!(
                rules.may_change(path.as_ref(), false).err(),
                change,
                "{path}"
            );
        }
    }
}
