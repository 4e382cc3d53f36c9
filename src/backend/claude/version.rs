//! Which versions of Claude Code keep to a contract.

use std::path::Path;
use std::time::Duration;

use crate::base::process::{Capture, Env, Launch, env};
use crate::base::text::clip;
use crate::types::Failure;

/// Older versions expand `@file` in a prompt, which sends the file to the model.
const OLDEST: [u64; 3] = [2, 1, 248];
pub(crate) const UPDATE: &str =
    "update Claude Code: `claude update`, or `npm install -g @anthropic-ai/claude-code`";

/// What `claude --version` prints. Fails if that is too old.
pub(crate) async fn checked(program: &Path, outer: &Env) -> Result<String, Failure> {
    let launch = Launch {
        program: program.into(),
        args: vec!["--version".into()],
        env: outer.only(&[env::BASIC, &["HOME"]].concat()),
        folder: "/".into(),
    };
    let mut printed = Capture::new(200);
    if let Ok(mut process) = launch.spawn() {
        let (_, stdout, _) = process.take_streams();
        let _ = tokio::time::timeout(Duration::from_secs(15), printed.drain(stdout)).await;
    }
    let printed = printed.text();
    check(&printed)?;
    Ok(printed.trim().into())
}

pub(crate) fn check(text: &str) -> Result<(), Failure> {
    let version = text.split_whitespace().next().unwrap_or_default();
    let numbers: Vec<u64> = version
        .split(['.', '-'])
        .map_while(|number| number.parse().ok())
        .collect();
    if numbers[..] >= OLDEST[..] {
        return Ok(());
    }
    if numbers.is_empty() {
        let failure =
            Failure::refused("`claude --version` gave no version, so this `claude` may be too old");
        return Err(failure.hint(format!("check that it answers, or {UPDATE}")));
    }
    let oldest = OLDEST.map(|number| number.to_string()).join(".");
    let version = clip(version, 40);
    let message = format!(
        "this `claude` is too old: it is version `{version}`, and {oldest} or later is needed"
    );
    Err(Failure::refused(message).hint(UPDATE))
}
