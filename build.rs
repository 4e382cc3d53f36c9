//! Tells the compiler of the commit that is being built, for `--version`.
#![expect(
    clippy::disallowed_macros,
    reason = "a build script talks to Cargo on stdout"
)]

use std::path::Path;
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

/// `None` for a packaged crate, which may lie inside some other project's repository.
fn commit() -> Option<String> {
    if !Path::new(".git").exists() {
        return None;
    }
    // Git adds a line to this log whenever HEAD comes to name another commit.
    let log = git(&["rev-parse", "--git-path", "logs/HEAD"])?;
    println!("cargo::rerun-if-changed={log}");
    git(&["rev-parse", "--short", "HEAD"])
}

fn main() {
    // Cargo cannot see that `include_dir!` reads this folder.
    println!("cargo::rerun-if-changed=capabilities");
    let commit = commit().map_or(String::new(), |commit| format!(" ({commit})"));
    let version = env!("CARGO_PKG_VERSION");
    println!("cargo::rustc-env=YORI_VERSION={version}{commit}");
}
