//! What of the machine a sandboxed program sees: the system, and the usual toolchains.

mod certificates;
mod editable;
mod keyed;
mod opened;
mod packages;
mod programs;
mod repository;
mod settings;
mod tools;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::editable::imported_from_outside;
pub(crate) use self::keyed::rename_for_draft;
pub(crate) use self::opened::OpenedFolder;
use self::tools::{LentFolder, Show, TOOLS};
use super::{Access, ON_MACOS, Sandbox, SandboxPolicy};
use crate::base::private;
use crate::base::process::{Env, env};
use crate::workspace::secrets::is_secret_path;
use crate::workspace::{Workspace, real_path};

/// The system's programs and libraries, read-only.
pub(crate) fn base() -> Vec<Access> {
    let present = TOOLS.system.iter().filter(|path| path.exists());
    present.cloned().map(Access::Read).collect()
}

/// The system's harmless settings, read-only.
fn harmless_settings() -> Vec<Access> {
    let mut rules = Vec::new();
    for entry in std::fs::read_dir("/etc").into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if TOOLS.etc.iter().any(|start| name.starts_with(start)) && entry.path().exists() {
            rules.push(Access::Read(entry.path()));
        }
    }
    rules
}

/// Whether a folder holds the home folder or the files of other programs.
pub(crate) fn is_too_wide(path: &Path, env: &Env) -> bool {
    let real = real_path(path);
    real.parent().is_none()
        || real == real_path(Path::new("/tmp"))
        || env
            .home()
            .is_some_and(|home| real_path(&home).starts_with(&real))
}

/// Whether a program's output holds what one says when it has no network.
pub(crate) fn says_it_is_offline(output: &str) -> bool {
    let output = output.to_lowercase();
    TOOLS.offline_signs.iter().any(|sign| output.contains(sign))
}

/// Shows paths read-only, but none that holds the home folder.
pub(crate) fn show(policy: &mut SandboxPolicy, mut paths: Vec<PathBuf>, env: &Env) {
    paths.retain(|path| path.is_absolute() && path.exists() && !is_too_wide(path, env));
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    // Skip what is shown already, since a link there could not be mounted on.
    paths.retain(|path| !policy.shows(path));
    policy.rules.extend(paths.into_iter().map(Access::Read));
}

/// What a run's commands are granted.
pub(crate) struct Grants<'a> {
    pub sandbox: &'a Sandbox,
    pub network: bool,
    /// The user has allowed `.git`.
    pub git: bool,
    /// The names of `--env`.
    pub variables: &'a [String],
    pub opened: &'a [OpenedFolder],
}

/// What commands get of the machine.
pub(crate) struct Shown {
    pub policy: SandboxPolicy,
    pub env: Env,
    /// The names and targets of the links that a draft at its own path needs beside it.
    pub beside: Vec<(OsString, PathBuf)>,
}

/// The system and the toolchains, with a home and a temporary folder below `throwaway`. It shows
/// nothing of the workspace, and of the real home folder only the toolchains.
pub(crate) fn for_agent(
    workspace: &Workspace,
    throwaway: &Path,
) -> io::Result<(SandboxPolicy, Env)> {
    let shown = Machine::new(workspace.env(), workspace, throwaway)?.finish();
    Ok((shown.policy, shown.env))
}

/// All of [`for_agent`], with the user's package caches and their tools' settings.
pub(crate) fn for_commands(
    outer: &Env,
    workspace: &Workspace,
    throwaway: &Path,
    grants: &Grants,
) -> io::Result<Shown> {
    let mut machine = Machine::new(outer, workspace, throwaway)?;
    for folder in grants.opened {
        machine.open(folder)?;
    }
    machine.lend_packages(grants)?;
    if grants.git {
        let parts = repository::outside_parts(workspace.root());
        show(&mut machine.policy, parts, outer);
        // The workspace is a mount of its own, at whose edge git would stop looking.
        machine.env.set("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
    }
    if grants.network {
        let passed = [outer.only(env::NETWORK), outer.only(&TOOLS.online)];
        for (name, value) in passed.iter().flat_map(Env::iter) {
            machine.env.set(name, value);
        }
    } else {
        machine.set_all(&TOOLS.offline);
    }
    if !grants.network && !grants.sandbox.has_layer() {
        machine.set_all(&TOOLS.without_caches);
    }
    if !grants.sandbox.facts().has_tmp {
        machine.set_all(&TOOLS.without_tmp);
    }
    for (name, value) in outer.only(grants.variables).iter() {
        machine.env.set(name, value);
    }
    let copies = machine.home().join(".certificates");
    certificates::lend(&mut machine.env, &copies)?;
    let mut shown = machine.finish();
    if grants.sandbox.has_mounts() {
        keep_tmp(
            &mut shown.policy,
            workspace.root(),
            &throwaway.join("shared-tmp"),
        )?;
    }
    Ok(shown)
}

/// Puts `folder` at /tmp, so that a command finds there what an earlier one left.
fn keep_tmp(policy: &mut SandboxPolicy, workspace: &Path, folder: &Path) -> io::Result<()> {
    let tmp = Path::new("/tmp");
    private::make_folder(folder)?;
    let mut rules = vec![Access::Substitute {
        path: tmp.into(),
        with: folder.into(),
        writable: true,
    }];
    // The way to each mount in it starts with a mount too, so that no command can put a link there
    // for the next sandbox to follow.
    let mounts = policy.rules.iter().map(Access::path).chain([workspace]);
    let above_mounts = mounts.flat_map(|path| path.ancestors().skip(1));
    let starts: BTreeSet<_> = above_mounts
        .filter(|path| path.parent() == Some(tmp))
        .collect();
    rules.extend(
        starts
            .into_iter()
            .map(|path| Access::HideFolder(path.into())),
    );
    policy.rules.splice(..0, rules);
    Ok(())
}

/// A sandbox's rules and variables while they are put together.
struct Machine<'a> {
    /// The user's own variables.
    outer: &'a Env,
    workspace: &'a Workspace,
    throwaway: &'a Path,
    policy: SandboxPolicy,
    env: Env,
    beside: Vec<(OsString, PathBuf)>,
}

impl<'a> Machine<'a> {
    fn new(outer: &'a Env, workspace: &'a Workspace, throwaway: &'a Path) -> io::Result<Self> {
        let mut machine = Machine {
            outer,
            workspace,
            throwaway,
            policy: SandboxPolicy {
                spare_folder: Some(throwaway.into()),
                ..SandboxPolicy::default()
            },
            env: outer.only(env::BASIC),
            beside: Vec::new(),
        };
        if ON_MACOS {
            machine.policy.rules = only_new_files_in(Path::new("/private/tmp"));
        }
        machine.policy.rules.extend(base());
        machine.policy.rules.extend(harmless_settings());
        private::make_folder(&machine.home())?;
        private::make_folder(&machine.temporary())?;
        let path = std::env::join_paths(outer.search_path()).map_err(io::Error::other)?;
        machine.env.set("PATH", path);
        machine.env.set("HOME", machine.home());
        machine.env.set("TMPDIR", machine.temporary());
        if ON_MACOS {
            let cache = machine.temporary().join("xcrun_db");
            machine.env.set("xcrun_db", cache);
        }
        machine.show_toolchains()?;
        Ok(machine)
    }

    fn home(&self) -> PathBuf {
        self.throwaway.join("home")
    }

    fn temporary(&self) -> PathBuf {
        self.throwaway.join("tmp")
    }

    /// Sets the variables of one of the table's sections.
    fn set_all(&mut self, variables: &BTreeMap<String, String>) {
        for (name, value) in variables {
            let value = value.replace("{home}", &self.home().to_string_lossy());
            let value = value.replace("{tmp}", &self.temporary().to_string_lossy());
            self.env.set(name, value);
        }
    }

    fn is_in_workspace(&self, path: &Path) -> bool {
        real_path(path).starts_with(self.workspace.root())
    }

    fn show_toolchains(&mut self) -> io::Result<()> {
        let root = self.workspace.root();
        let mut tools = programs::on_search_path(self.outer, root);
        tools.extend(programs::behind_python_environments(root));
        tools.extend(programs::conda_environments(self.outer));
        for folder in TOOLS.folders.values() {
            if folder.show == Show::Toolchain
                && let Some(path) = folder.find(self.outer)
            {
                self.lead_to(folder, &path)?;
                tools.push(path);
            }
        }
        tools.retain(|path| path.exists() && !programs::passes_through(path, root));
        if let Some(real_home) = self.outer.home() {
            self.policy.conceal(&real_path(&real_home));
        }
        let mut secrets = secrets_in_tools(&tools, self.outer.home().as_deref());
        // Show each under its real path too, since a program looks for its parts from there.
        tools.extend(tools.clone().iter().map(|path| real_path(path)));
        show(&mut self.policy, tools, self.outer);
        secrets.retain(|rule| self.policy.shows(rule.path()));
        self.policy.rules.extend(secrets);
        Ok(())
    }

    /// Lets a tool find its folder, although the home folder is another.
    fn lead_to(&mut self, folder: &LentFolder, path: &Path) -> io::Result<()> {
        if let Some(variable) = &folder.variable {
            self.env.set(variable, path);
        }
        if let Some(link) = &folder.link {
            let link = self.home().join(link);
            private::make_folder(link.parent().unwrap_or(&link))?;
            std::os::unix::fs::symlink(path, link)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Shown {
        for folder in self.workspace.own_folders() {
            self.policy.conceal(folder);
        }
        self.policy.conceal(self.workspace.root());
        let writable = [self.home(), self.temporary()];
        self.policy.rules.extend(writable.map(Access::Write));
        Shown {
            policy: self.policy,
            env: self.env,
            beside: self.beside,
        }
    }
}

/// With no mounts there is no private /tmp, so the shared one is opened, without what is in it.
fn only_new_files_in(folder: &Path) -> Vec<Access> {
    let mut rules = vec![Access::Write(folder.into())];
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        // A rule for a link would hide its target.
        if !entry.path().is_symlink() {
            rules.push(Access::HideFolder(entry.path()));
        }
    }
    rules
}

/// Rules that hide the private files directly in tool folders. In the folders below `home`, any
/// file with a secret's name counts.
fn secrets_in_tools(tools: &[PathBuf], home: Option<&Path>) -> Vec<Access> {
    let mut rules = Vec::new();
    for folder in tools {
        let mut paths: Vec<_> = TOOLS.private.iter().map(|name| folder.join(name)).collect();
        if home.is_some_and(|home| folder.starts_with(home)) {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            for entry in entries {
                if is_secret_path(entry.file_name().as_ref(), entry.path().is_dir()) {
                    paths.push(entry.path());
                }
            }
        }
        for path in paths {
            if !path.exists() || path.is_symlink() {
                continue;
            }
            let hide = if path.is_dir() {
                Access::HideFolder
            } else {
                Access::HideFile
            };
            rules.extend(
                BTreeSet::from([real_path(&path), path])
                    .into_iter()
                    .map(hide),
            );
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_temporary_folder_shows_only_what_is_new() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("theirs")).unwrap();
        let policy = SandboxPolicy {
            rules: only_new_files_in(folder.path()),
            ..SandboxPolicy::default()
        };
        assert!(policy.shows(&folder.path().join("new")));
        assert!(!policy.shows(&folder.path().join("theirs/file")));
    }
}
