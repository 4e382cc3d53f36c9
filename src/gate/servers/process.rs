//! A server that is a program on this machine.

use std::path::PathBuf;
use std::time::Duration;

use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::base::private::{TemporaryFolder, temporary_folder};
use crate::base::process::{Capture, Launch, ProcessTree, describe_exit};
use crate::config::{Host, Server};
use crate::types::Failure;

/// How long a server gets to end by itself.
pub(crate) const GRACE: Duration = Duration::from_millis(500);
/// How long a failed server is waited for. Its output closes a little before it ends.
const DYING: Duration = Duration::from_secs(2);
const MAX_LOG_BYTES: usize = 1200;

/// Dropping it ends the program and all that it started.
pub(crate) struct ServerProcess {
    tree: Mutex<ProcessTree>,
    /// Reads its standard error, so that it never blocks on writing there.
    log: Mutex<Option<JoinHandle<Capture>>>,
    stop_logging: CancellationToken,
    _folder: TemporaryFolder,
}

impl ServerProcess {
    /// A failure's message continues "the server NAME …".
    pub(crate) fn start(
        server: &Server,
        host: &Host,
    ) -> Result<(ServerProcess, ChildStdout, ChildStdin), Failure> {
        // The workspace's PATH has no folder inside the workspace, which is not trusted.
        let path = host.workspace.env().get("PATH").unwrap_or_default();
        let fill = |text: &str| Server::fill(text, &host.env, host.workspace.root());
        let mut env = host.env.only(&server.passed_variables());
        env.set("PATH", path);
        for (name, value) in &server.set_env {
            env.set(name, fill(value));
        }
        let name = fill(&server.command[0]);
        let program = env.which(&name).ok_or_else(|| {
            Failure::refused(format!("is not installed: there is no program `{name}`")).hint(
                "install it, or give its full path in `command`, with each argument as an item",
            )
        })?;
        let cannot_start = |error| Failure::refused(format!("cannot be started: {error}"));
        let folder = temporary_folder().map_err(cannot_start)?;
        let cwd = server.cwd.as_deref().map(|cwd| PathBuf::from(fill(cwd)));
        if let Some(cwd) = cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            let message = format!("cannot be started: there is no folder {}", cwd.display());
            return Err(Failure::refused(message).hint("check its `cwd`"));
        }
        let arguments = server.command[1..].iter();
        let launch = Launch {
            program,
            args: arguments.map(|word| fill(word).into()).collect(),
            env,
            folder: cwd.unwrap_or(folder.path().into()),
        };
        let mut tree = launch.spawn().map_err(cannot_start)?;
        // Never its `cwd`, where the user's own programs may work too.
        tree.own_folder = Some(folder.path().into());
        tree.notice = GRACE;

        let (stdin, stdout, stderr) = tree.take_streams();
        let stop_logging = CancellationToken::new();
        let stop = stop_logging.clone();
        let log = tokio::spawn(async move {
            let mut capture = Capture::new(MAX_LOG_BYTES);
            stop.run_until_cancelled(capture.drain(stderr)).await;
            capture
        });
        let process = ServerProcess {
            tree: Mutex::new(tree),
            log: Mutex::new(Some(log)),
            stop_logging,
            _folder: folder,
        };
        Ok((process, stdout, stdin))
    }

    /// For a server that has failed: how it ended if it has, and what it printed.
    pub(crate) async fn last_words(&self) -> String {
        let mut words = String::new();
        if let Ok(Ok(status)) = timeout(DYING, self.tree.lock().await.child.wait()).await {
            words = format!(" ({})", describe_exit(status));
        }
        let Some(mut log) = self.log.lock().await.take() else {
            return words;
        };
        // The log has no end while the server, or a child that it left, holds the pipe.
        let capture = match timeout(GRACE, &mut log).await {
            Ok(capture) => capture,
            Err(_) => {
                self.stop_logging.cancel();
                log.await
            }
        };
        if let Ok(capture) = capture
            && !capture.text().trim().is_empty()
        {
            words = format!("{words}; it printed: {}", capture.text().trim());
        }
        words
    }
}
