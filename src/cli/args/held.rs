//! The arguments of `apply`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct ApplyArgs {
    pub run: Option<String>,
    /// Take only the changes of this file or folder, and keep the rest held; repeatable
    #[arg(long, value_name = "PATH")]
    pub only: Vec<PathBuf>,
    /// Write conflict markers where you have changed the same lines
    #[arg(long, conflicts_with_all = ["branch", "patch"])]
    pub merge: bool,
    /// Commit the changes on a new branch, and touch neither the index nor the files
    #[arg(long, value_name = "NAME", conflicts_with = "patch")]
    pub branch: Option<String>,
    /// The commit's message [default: from the run's input and answer]
    #[arg(long, short, value_name = "TEXT", requires = "branch", value_parser = message)]
    pub message: Option<String>,
    /// Write a patch for `git apply` to this file, or to stdout for `-`
    #[arg(long, value_name = "FILE")]
    pub patch: Option<PathBuf>,
    /// Consent to changing protected paths
    #[arg(long)]
    pub yes: bool,
}

fn message(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("give some text");
    }
    Ok(text.into())
}
