//! Keys, where they come from, and how a request carries one.

use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use crate::base::process::{Capture, Launch, describe_exit};
use crate::base::text::{clip, without_secrets};
use crate::types::Failure;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 32 << 10;

/// A key and the variable that it came from. It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub(crate) struct Credential {
    pub variable: String,
    pub value: String,
}

#[derive(Clone)]
pub(crate) enum KeySource {
    Variable(Credential),
    /// Prints a short-lived key.
    Command(Launch),
}

#[derive(Clone)]
pub(crate) struct Login {
    pub source: KeySource,
    /// The header that holds the bare key. With none, the key is sent as a bearer token.
    pub header: Option<String>,
}

/// A login in use.
pub(super) struct Keys {
    login: Login,
    /// The key to send. It is locked while the command runs, so that it runs once for all passes.
    current: tokio::sync::Mutex<Option<Result<String, Failure>>>,
    /// Every key that the command has printed.
    printed: Mutex<Vec<String>>,
}

impl Keys {
    pub(crate) fn new(login: Login) -> Result<Keys, Failure> {
        if let KeySource::Variable(Credential { variable, value }) = &login.source
            && !is_key(value)
        {
            return Err(Failure::refused(format!(
                "{variable} holds a space or another character that no key has"
            )));
        }
        Ok(Keys {
            login,
            current: Default::default(),
            printed: Mutex::default(),
        })
    }

    /// Where the key comes from, for messages.
    pub(crate) fn origin(&self) -> String {
        match &self.login.source {
            KeySource::Variable(key) => format!("in {}", key.variable),
            KeySource::Command(_) => "that `key_command` prints".into(),
        }
    }

    pub(crate) async fn current(&self) -> Result<String, Failure> {
        let command = match &self.login.source {
            KeySource::Variable(key) => return Ok(key.value.clone()),
            KeySource::Command(command) => command,
        };
        let mut current = self.current.lock().await;
        if let Some(key) = &*current {
            return key.clone();
        }
        let key = run(command).await;
        if let Ok(key) = &key {
            let mut printed = self.printed.lock().expect("nothing panics with it");
            printed.push(key.clone());
        }
        *current = Some(key.clone());
        key
    }

    /// Forgets a key that the server has refused. False if no other can be had.
    pub(crate) async fn renew(&self, refused: &str) -> bool {
        let mut current = self.current.lock().await;
        // Another pass may have renewed it already.
        if matches!(&*current, Some(Ok(key)) if key == refused) {
            *current = None;
        }
        matches!(self.login.source, KeySource::Command(_))
    }

    pub(crate) fn printed(&self) -> Vec<String> {
        self.printed.lock().expect("nothing panics with it").clone()
    }

    /// The name and value of the header that carries a key from [`Keys::current`].
    pub(crate) fn header(&self, key: &str) -> (HeaderName, HeaderValue) {
        let (name, text) = match &self.login.header {
            Some(name) => (name.parse().expect("it is a built-in's"), key.into()),
            None => (AUTHORIZATION, format!("Bearer {key}")),
        };
        let mut value = HeaderValue::try_from(text).expect("the key is printable");
        value.set_sensitive(true);
        (name, value)
    }
}

fn is_key(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Runs a `key_command`. No failure quotes what it printed on stdout.
async fn run(command: &Launch) -> Result<String, Failure> {
    let failure = |why: String| {
        let program = command.program.display();
        Failure::refused(format!("the key command `{program}` {why}"))
            .hint("run it yourself to see why; you may have to log in again")
    };
    let mut process = command
        .spawn_with(Stdio::null(), Stdio::piped(), Stdio::piped())
        .map_err(|error| failure(format!("cannot be started: {error}")))?;
    let stdout = process.child.stdout.take().expect("stdout is piped");
    let stderr = process.child.stderr.take().expect("stderr is piped");
    let mut printed = Capture::new(MAX_KEY_BYTES);
    let mut errors = Capture::new(MAX_KEY_BYTES);
    let ending = async {
        let waiting = process.child.wait();
        tokio::join!(printed.drain(stdout), errors.drain(stderr), waiting).2
    };
    let seconds = COMMAND_TIMEOUT.as_secs();
    let status = tokio::time::timeout(COMMAND_TIMEOUT, ending)
        .await
        .map_err(|_| failure(format!("did not end within {seconds} s")))?
        .map_err(|error| failure(format!("failed: {error}")))?;
    let printed = printed.text();
    if !status.success() {
        let words: Vec<_> = printed.split_whitespace().map(String::from).collect();
        let said = without_secrets(&errors.text(), &words);
        let exit = describe_exit(status);
        return Err(failure(format!(
            "failed ({exit}): {}",
            clip(said.trim(), 600)
        )));
    }
    let key = printed.trim();
    if !is_key(key) {
        return Err(failure("must print the key and nothing else".into()));
    }
    Ok(key.into())
}
