//! A program that prints a short-lived key.

use std::fmt;
use std::time::Duration;

use super::{Key, is_one_word};
use crate::base::process::{Env, Launch, describe_exit};
use crate::base::text::{clip, without_secrets};
use crate::types::Failure;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct KeyCommand(pub Launch);

impl KeyCommand {
    /// `None` if the program is not installed. It is the user's own, so it gets all their
    /// variables. It runs in their home folder, where no file of the workspace can steer it.
    pub(crate) fn find(program: &str, args: &[impl AsRef<str>], env: &Env) -> Option<KeyCommand> {
        let home = env.home().filter(|home| home.is_dir());
        Some(KeyCommand(Launch {
            program: env.which(program)?,
            args: args.iter().map(|word| word.as_ref().into()).collect(),
            env: env.clone(),
            folder: home.unwrap_or_else(|| "/".into()),
        }))
    }

    pub(super) async fn token(&self) -> Result<Key, Failure> {
        let printed = self.output().await?;
        if !is_one_word(printed.trim()) {
            return Err(self.failure("must print the key and nothing else"));
        }
        Ok(Key::Token(printed.trim().into()))
    }

    /// Runs it. No failure quotes what it printed on stdout.
    pub(super) async fn output(&self) -> Result<String, Failure> {
        let process = self.0.spawn();
        let process =
            process.map_err(|error| self.failure(format!("cannot be started: {error}")))?;
        let seconds = TIME_LIMIT.as_secs();
        let ended = tokio::time::timeout(TIME_LIMIT, process.output(""))
            .await
            .map_err(|_| self.failure(format!("did not end within {seconds} s")))?
            .map_err(|error| self.failure(format!("failed: {error}")))?;
        if ended.status.success() {
            return Ok(ended.stdout);
        }
        let words: Vec<_> = ended.stdout.split_whitespace().map(String::from).collect();
        let said = without_secrets(&ended.stderr, &words);
        let exit = describe_exit(ended.status);
        Err(self.failure(format!("failed ({exit}): {}", clip(said.trim(), 600))))
    }

    fn failure(&self, why: impl fmt::Display) -> Failure {
        Failure::refused(format!(
            "the key command `{}` {why}",
            self.0.program.display()
        ))
        .hint("run it yourself to see why; you may have to log in again")
    }
}

/// The program alone, since an argument can be a secret.
impl fmt::Display for KeyCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.program.display().fmt(f)
    }
}
