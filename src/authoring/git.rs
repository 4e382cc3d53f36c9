//! Running git for packs and scratch repositories, which the workspace's read-only git cannot do.

use std::path::Path;
use std::process::Command;

use crate::base::process::Env;
use crate::types::Failure;
use crate::workspace::secrets::without_logins;

/// Git gets no variable but those of `env`. If it fails, the message is what it said.
pub(super) fn run(args: &[&str], folder: &Path, env: &Env) -> Result<(), Failure> {
    let missing = || Failure::refused("git is not on PATH").hint("install git");
    let output = Command::new(env.which("git").ok_or_else(missing)?)
        .args(args)
        .current_dir(folder)
        .env_clear()
        .envs(env.iter())
        .output()
        .map_err(|error| Failure::refused(format!("cannot start git: {error}")))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(Failure::refused(without_logins(said.trim())))
}
