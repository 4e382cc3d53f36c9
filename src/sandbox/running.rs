//! A sandbox that lasts for many commands, so that a server which one starts is there for the next.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::limits::{LIMITS, ResourceLimit};
use super::proxy::{Proxy, RefusedHost};
use super::supervisor::{self, Channel, CommandReport, Ready, SupervisorRequest};
use super::{Mount, Sandbox, SandboxPolicy};
use crate::base::process::{Capture, Env, Launch, ProcessTree, describe_exit};

/// How long the supervisor gets to kill a command, or to end, before it is killed from outside.
const PATIENCE: Duration = Duration::from_secs(5);

/// What a sandbox is started with.
pub(crate) struct SandboxSetup {
    pub policy: SandboxPolicy,
    /// The variables of every command.
    pub env: Env,
    /// The way to named hosts. It takes the place of the policy's network.
    pub proxy: Option<Proxy>,
    /// The folders that the limit on disk space measures.
    pub written: Vec<PathBuf>,
    /// An overlay that the policy may show, by the path of its upper folder.
    pub mount: Option<Arc<Mount>>,
}

/// One command.
pub(crate) struct SandboxCommand {
    pub words: Vec<String>,
    /// The working folder, by its path in the sandbox.
    pub folder: PathBuf,
    pub time_limit: Option<Duration>,
    pub max_output_bytes: usize,
}

pub(crate) struct FinishedCommand {
    /// Both streams, in the order in which they were written.
    pub output: String,
    /// The middle of the output is left out, for its size.
    pub is_cut: bool,
    pub ending: Ending,
    /// The hosts that the proxy has refused since the last command ended.
    pub refused_hosts: Vec<RefusedHost>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    Cancelled,
    /// All that ran in the sandbox passed a limit together, and the sandbox has ended.
    OverLimit(ResourceLimit),
    /// The sandbox ended under the command, as it does when the command kills the supervisor.
    SandboxEnded,
}

impl Ending {
    pub(crate) fn succeeded(self) -> bool {
        matches!(self, Ending::Exited(status) if status.success())
    }

    /// Whether the command was cut short, and did not end by itself.
    pub(crate) fn was_killed(self) -> bool {
        !matches!(self, Ending::Exited(_))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Ending::Exited(status) => f.write_str(&describe_exit(status)),
            Ending::TimedOut(limit) => write!(f, "killed at the limit of {} s", limit.as_secs()),
            Ending::Cancelled => f.write_str("killed, since the step ended"),
            Ending::OverLimit(limit) => {
                write!(f, "killed at the limit of {}", LIMITS.in_words(limit))
            }
            Ending::SandboxEnded => f.write_str("killed, since its sandbox ended"),
        }
    }
}

/// Dropping it ends all that runs in it, but only [`RunningSandbox::stop`] waits for that.
pub(crate) struct RunningSandbox {
    shared: Arc<SandboxControl>,
    proxy: Option<Proxy>,
    _end_on_drop: DropGuard,
}

struct SandboxControl {
    /// One command at a time has it. It is `None` once the sandbox has ended.
    connection: Mutex<Option<Connection>>,
    /// Cancelled as soon as the sandbox is to end.
    closing: CancellationToken,
    passed_limit: OnceLock<ResourceLimit>,
}

struct Connection {
    channel: Channel,
    process: ProcessTree,
}

impl Sandbox {
    pub(crate) async fn start(&self, setup: SandboxSetup) -> io::Result<RunningSandbox> {
        let SandboxSetup {
            mut policy,
            env,
            proxy,
            written,
            mount,
        } = setup;
        let mut launch = Launch {
            program: self.show_own_program(&mut policy),
            args: vec![supervisor::FLAG.into()],
            env,
            folder: "/".into(),
        };
        if let Some(proxy) = &proxy {
            let bridge = proxy.admit(self, &mut policy, &mut launch.env);
            launch.args.extend(bridge.into_iter().flatten());
        }
        launch = self.wrap_supervisor(&policy, launch)?;
        if let Some(mount) = &mount {
            launch = mount.join(&self.own_program, launch);
        }
        let connection = Connection::open(&launch).await?;
        let id = connection.process.child.id();
        let id = id.expect("it has not been waited for");
        let shared = Arc::new(SandboxControl {
            connection: Mutex::new(Some(connection)),
            closing: CancellationToken::new(),
            passed_limit: OnceLock::new(),
        });
        tokio::spawn(shared.clone().watch(id, written));
        Ok(RunningSandbox {
            _end_on_drop: shared.closing.clone().drop_guard(),
            shared,
            proxy,
        })
    }
}

impl RunningSandbox {
    /// Returns when the command itself has ended; what it started in the background runs on. At
    /// its time limit, on cancellation, or if the future is dropped, it is killed with all that it
    /// started.
    pub(crate) async fn run(
        &self,
        job: SandboxCommand,
        cancel: &CancellationToken,
    ) -> io::Result<FinishedCommand> {
        let cancel = cancel.child_token();
        let _cancel_on_drop = cancel.clone().drop_guard();
        // The exchange is a task of its own, so that no answer is left for the next command to read.
        let shared = self.shared.clone();
        let exchange = tokio::spawn(async move { shared.exchange(job, &cancel).await });
        let (report, ending) = exchange.await?;
        let refused_hosts = self.proxy.as_ref().map(Proxy::take_refused);
        Ok(FinishedCommand {
            output: report.output,
            is_cut: report.is_cut,
            ending,
            refused_hosts: refused_hosts.unwrap_or_default(),
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.shared.closing.is_cancelled()
    }

    /// Returns once every process is gone, so that nothing writes any more.
    pub(crate) async fn stop(&self) {
        self.shared.stop().await;
    }
}

impl SandboxControl {
    /// Ends the sandbox when it passes a limit or its owner lets go of it.
    async fn watch(self: Arc<Self>, id: u32, written: Vec<PathBuf>) {
        let passing = LIMITS.passed_by(id, &written);
        if let Some(limit) = self.closing.run_until_cancelled(passing).await {
            self.passed_limit.get_or_init(|| limit);
        }
        self.stop().await;
    }

    async fn stop(&self) {
        self.closing.cancel();
        let mut slot = self.connection.lock().await;
        if let Some(connection) = slot.take() {
            connection.close().await;
        }
    }

    async fn exchange(
        &self,
        job: SandboxCommand,
        cancel: &CancellationToken,
    ) -> (CommandReport, Ending) {
        let mut slot = self.connection.lock().await;
        let (Some(Connection { channel, .. }), false) = (&mut *slot, self.closing.is_cancelled())
        else {
            return (CommandReport::default(), self.why_ended());
        };
        if cancel.is_cancelled() {
            return (CommandReport::default(), Ending::Cancelled);
        }
        let request = SupervisorRequest::Run {
            words: job.words,
            folder: job.folder.into(),
            max_output_bytes: job.max_output_bytes,
        };
        let asking = async {
            channel.send(&request).await.ok()?;
            channel.receive::<CommandReport>().await
        };
        let time_limit = job.time_limit.unwrap_or(Duration::MAX);
        let ending = tokio::select! {
            biased;
            () = cancel.cancelled() => Ending::Cancelled,
            () = self.closing.cancelled() => self.why_ended(),
            answer = timeout(time_limit, asking) => match answer {
                Ok(Some(report)) => {
                    let status = ExitStatus::from_raw(report.status);
                    return (report, Ending::Exited(status));
                }
                Ok(None) => Ending::SandboxEnded,
                Err(_) => Ending::TimedOut(time_limit),
            },
        };
        let killing = async {
            channel.send(&SupervisorRequest::Kill).await.ok()?;
            channel.receive::<CommandReport>().await
        };
        let report = timeout(PATIENCE, killing).await.ok().flatten();
        if report.is_none() || self.closing.is_cancelled() {
            drop(slot);
            self.stop().await;
        }
        (report.unwrap_or_default(), ending)
    }

    fn why_ended(&self) -> Ending {
        match self.passed_limit.get() {
            Some(limit) => Ending::OverLimit(*limit),
            None => Ending::SandboxEnded,
        }
    }
}

impl Connection {
    async fn open(launch: &Launch) -> io::Result<Connection> {
        let (ours, theirs) = UnixStream::pair()?;
        let stdin = OwnedFd::from(theirs).into();
        let mut process = launch.spawn_with(stdin, Stdio::null(), Stdio::piped())?;
        let mut channel = Channel::new(ours)?;
        if channel.receive::<Ready>().await.is_some() {
            return Ok(Connection { channel, process });
        }
        let mut complaint = Capture::new(2000);
        let stderr = process.child.stderr.take().expect("stderr is piped");
        let _ = timeout(PATIENCE, complaint.drain(stderr)).await;
        Err(io::Error::other(format!(
            "the sandbox did not start: {}",
            complaint.text().trim()
        )))
    }

    async fn close(mut self) {
        drop(self.channel);
        if timeout(PATIENCE, self.process.child.wait()).await.is_err() {
            self.process.kill();
            let _ = self.process.child.wait().await;
        }
    }
}
