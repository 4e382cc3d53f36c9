//! Which paths a run may read and write. Paths must be resolved before they are judged.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Encodings, Patterns, Protected, Secrets, Workspace};
use crate::types::{Clause, Layers, Scope};

/// What keeps a path out of reach. Its words follow the path in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Barrier {
    #[error("is outside the workspace")]
    Workspace,
    #[error("is a secret")]
    Secret,
    #[error("is private, as git ignores it; the user can show it with --allow-secret")]
    Private,
    #[error("belongs to yori-code's own config or state")]
    OwnFiles,
    #[error("matches scope.deny")]
    Deny,
    #[error("is outside scope.read")]
    Read,
    #[error("is outside scope.write")]
    Write,
    #[error(
        "is protected, since it runs or grants something later; the user can allow it with --yes"
    )]
    Protected,
    #[error("is denied by the policy in {0}")]
    DeniedBy(&'static str),
    #[error("is protected by the policy in {0}; the user can allow it with --yes")]
    ProtectedBy(&'static str),
}

impl Barrier {
    pub(crate) fn clause(self) -> Clause {
        match self {
            Barrier::Workspace => Clause::Workspace,
            Barrier::Secret | Barrier::Private | Barrier::OwnFiles => Clause::Secrets,
            Barrier::Deny => Clause::ScopeDeny,
            Barrier::Read => Clause::ScopeRead,
            Barrier::Write => Clause::ScopeWrite,
            Barrier::Protected | Barrier::ProtectedBy(_) => Clause::Protected,
            Barrier::DeniedBy(_) => Clause::Policy,
        }
    }
}

pub(crate) const WORKSPACE_POLICY: &str = ".yori/policy.toml";

/// The paths that one policy denies and protects.
#[derive(Clone, Debug)]
pub(crate) struct PolicyPaths {
    file: &'static str,
    /// The folder of the workspace at which the patterns start.
    pub folder: PathBuf,
    /// It denies something, here or elsewhere in the repository, which git's own files would show.
    pub denies_git: bool,
    deny: Vec<Patterns>,
    protect: Vec<Patterns>,
}

impl PolicyPaths {
    pub(crate) fn new(
        file: &'static str,
        deny: &Layers,
        protect: &Layers,
    ) -> Result<PolicyPaths, String> {
        let compile = |layers: &Layers| -> Result<Vec<_>, String> {
            layers
                .iter()
                .map(|layer| Patterns::ignoring_case(layer))
                .collect()
        };
        Ok(PolicyPaths {
            file,
            folder: PathBuf::new(),
            denies_git: false,
            deny: compile(deny)?,
            protect: compile(protect)?,
        })
    }

    pub(crate) fn protects(&self, path: &Path, is_dir: bool) -> bool {
        self.selects(&self.protect, path, is_dir)
    }

    pub(crate) fn denies(&self, path: &Path, is_dir: bool) -> bool {
        self.selects(&self.deny, path, is_dir)
    }

    fn selects(&self, layers: &[Patterns], path: &Path, is_dir: bool) -> bool {
        let inside = path.strip_prefix(&self.folder);
        inside.is_ok_and(|inside| inside != Path::new("") && in_any(layers, inside, is_dir))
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
    pub policies: Vec<PolicyPaths>,
    /// A file of a commit is not private, even if git ignores one of its name on disk.
    pub reads_a_commit: bool,
    pub encodings: Encodings,
}

impl Rules {
    /// A line for each limit that the scope or a policy sets on reading.
    pub(crate) fn limits_on_reading(&self) -> Vec<String> {
        let line = |kind: &str, layer: &Patterns| format!("{kind} {:?}", layer.lines());
        let mut limits: Vec<_> = self.read.iter().map(|layer| line("read", layer)).collect();
        limits.extend(self.deny.iter().map(|layer| line("deny", layer)));
        for policy in &self.policies {
            let kind = format!("deny in {:?}", policy.folder);
            limits.extend(policy.deny.iter().map(|layer| line(&kind, layer)));
        }
        limits
    }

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
        let mut own_folders = Vec::new();
        for folder in workspace
            .own_folders()
            .iter()
            .filter(|folder| *folder != workspace.root())
        {
            own_folders.extend(folder.strip_prefix(workspace.root()).map(PathBuf::from));
        }
        Ok(Rules {
            read: compile(&scope.read, Patterns::new)?,
            write: compile(&scope.write, Patterns::new)?,
            deny: compile(&scope.deny, Patterns::ignoring_case)?,
            own_folders,
            secrets,
            protected: None,
            policies: Vec::new(),
            reads_a_commit: false,
            encodings: Encodings::default(),
        })
    }

    /// The patterns of the scope and the policies that decide what may be read, as one text.
    pub(crate) fn reading_patterns(&self) -> String {
        let lines = |layers: &[Patterns]| {
            format!("{:?}", Vec::from_iter(layers.iter().map(Patterns::lines)))
        };
        let mut text = lines(&self.read) + &lines(&self.deny);
        for policy in &self.policies {
            text += &format!("{:?}{}", policy.folder, lines(&policy.deny));
        }
        text
    }

    /// Whether the scope hides anything that the basic rules show.
    pub(crate) fn narrows_reading(&self) -> bool {
        !self.read.is_empty()
            || !self.deny.is_empty()
            || self.policies.iter().any(|policy| !policy.deny.is_empty())
    }

    /// Judges a read. A folder passes if anything in it could be readable.
    pub(crate) fn may_read(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        let is_own = |folder: &PathBuf| path.starts_with(folder);
        let denies = |policy: &&PolicyPaths| policy.denies(path, is_dir);
        if path == Path::new(".") {
            Ok(())
        } else if self.own_folders.iter().any(is_own) {
            Err(Barrier::OwnFiles)
        } else if let Some(policy) = self.policies.iter().find(denies) {
            Err(Barrier::DeniedBy(policy.file))
        } else if self.secrets.is_hidden_secret(path, is_dir) {
            Err(Barrier::Secret)
        } else if let Some(policy) = self.policies.iter().find(|policy| policy.denies_git)
            && self.secrets.is_git_data(path)
        {
            Err(Barrier::DeniedBy(policy.file))
        } else if let Err(barrier) = self.is_in_scope(path, is_dir) {
            Err(barrier)
        } else if !is_dir && !self.reads_a_commit && self.secrets.is_private(path) {
            Err(Barrier::Private)
        } else {
            Ok(())
        }
    }

    /// Judges a read by `scope.read` and `scope.deny` alone.
    pub(super) fn is_in_scope(&self, path: &Path, is_dir: bool) -> Result<(), Barrier> {
        if in_any(&self.deny, path, is_dir) {
            Err(Barrier::Deny)
        } else if !in_every(&self.read, path, is_dir) {
            Err(Barrier::Read)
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
        } else if let Some(protected) = &self.protected {
            match self
                .policies
                .iter()
                .find(|policy| policy.protects(path, is_dir))
            {
                Some(policy) => Err(Barrier::ProtectedBy(policy.file)),
                None if protected.covers(path, is_dir) => Err(Barrier::Protected),
                None => Ok(()),
            }
        } else {
            Ok(())
        }
    }
}

fn in_any(layers: &[Patterns], path: &Path, is_dir: bool) -> bool {
    layers.iter().any(|layer| layer.selects(path, is_dir))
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
