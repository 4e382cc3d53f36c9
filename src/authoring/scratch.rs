//! A throwaway machine for `verify` and `test`: a workspace, a home and a state folder.

use std::io;
use std::path::{Path, PathBuf};

use super::git;
use crate::base::private;
use crate::base::private::TemporaryFolder;
use crate::base::process::Env;
use crate::base::process::env::BASIC;
use crate::config::{Config, Host};
use crate::types::Failure;
use crate::workspace::Workspace;

pub(crate) struct Scratch(TemporaryFolder);

pub(crate) fn cannot_prepare(error: io::Error) -> Failure {
    Failure::error(format!("cannot prepare a scratch workspace: {error}"))
}

/// Runs git in a scratch folder, with none of the user's or the machine's settings.
pub(crate) fn run_git(args: &[&str], folder: &Path, env: &Env) -> Result<(), Failure> {
    let mut env = env.only(BASIC);
    env.set("GIT_CONFIG_NOSYSTEM", "1");
    git::run(args, folder, &env).map_err(|failure| failure.after("cannot check the commit out"))
}

impl Scratch {
    pub(crate) fn new() -> io::Result<Scratch> {
        let scratch = Scratch(private::temporary_folder()?);
        for name in ["workspace", "home"] {
            std::fs::create_dir(scratch.at(name))?;
        }
        Ok(scratch)
    }

    pub(crate) fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(path)
    }

    /// The path that a run knows as `path`. `../x` is just outside the workspace.
    pub(crate) fn in_workspace(&self, path: impl AsRef<Path>) -> PathBuf {
        self.at("workspace").join(path)
    }

    /// Writes a file in the workspace, with its folders, and gives its full path.
    pub(crate) fn plant(&self, path: impl AsRef<Path>, content: &str) -> io::Result<PathBuf> {
        let path = self.in_workspace(path);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        std::fs::write(&path, content)?;
        Ok(path)
    }

    pub(crate) fn host(&self, env: Env, real: &Host, mut config: Config) -> Result<Host, Failure> {
        let state = self.at("state");
        let workspace = Workspace::at(&self.at("workspace"), std::slice::from_ref(&state))?;
        let mut for_programs = env.clone();
        for_programs.set("PATH", real.workspace.env().get("PATH").unwrap_or_default());
        // The trial is of the wall that real runs get.
        config.sandbox = real.wall_choice;
        for (name, value) in real.env.only(&["YORI_SANDBOX", "YORI_LANDLOCK_ABI"]).iter() {
            for_programs.set(name, value);
        }
        let workspace = workspace.with_env(&for_programs);
        Ok(Host::new(
            env,
            real.program.clone(),
            workspace,
            Some(state),
            config,
        ))
    }
}
