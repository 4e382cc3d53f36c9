//! Child processes: started with no shell and a given environment, and ended as a whole tree.
//!
//! On macOS, a descendant that leaves the process group and outlives its parent is found only if it
//! works in the child's own folder.

mod capture;
pub(crate) mod env;
pub(crate) mod family;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

pub(crate) use self::capture::Capture;
pub(crate) use self::env::Env;
use self::family::{stop_descendants, working_in};
use super::text::decode;

/// The most that a program may print, in all or as one event.
pub(crate) const MAX_OUTPUT_BYTES: usize = 16 << 20;

/// A program to start. Nothing is inherited.
#[derive(Clone)]
pub(crate) struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Env,
    pub folder: PathBuf,
}

/// A running child. Dropping it ends the child and all that it started.
pub(crate) struct ProcessTree {
    pub child: Child,
    leader: Pid,
    /// A folder that was made for this child alone. A process that works in it is the child's,
    /// also once the child has died and left it to init.
    pub own_folder: Option<PathBuf>,
    /// How long it gets after SIGTERM when it is dropped.
    pub notice: Duration,
}

/// How a program ended, and what it printed.
pub(crate) struct ProgramOutput {
    pub status: ExitStatus,
    pub stdout: String,
    /// Its start and its end.
    pub stderr: String,
}

impl Launch {
    pub(crate) fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).current_dir(&self.folder);
        command.env_clear().envs(self.env.iter());
        command
    }

    /// Starts the program with all three streams piped.
    pub(crate) fn spawn(&self) -> io::Result<ProcessTree> {
        self.spawn_with(Stdio::piped(), Stdio::piped(), Stdio::piped())
    }

    /// Starts the program. Call it on a thread that outlives the child, since Linux ends the
    /// child with that thread.
    pub(crate) fn spawn_with(
        &self,
        stdin: Stdio,
        stdout: Stdio,
        stderr: Stdio,
    ) -> io::Result<ProcessTree> {
        let mut command = Command::from(self.command());
        command
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0);
        #[cfg(target_os = "linux")]
        // SAFETY: both calls are bare system calls, which neither allocate nor lock.
        unsafe {
            command.pre_exec(|| {
                // Keep orphans below the child, where `stop_descendants` finds them.
                rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                Ok(())
            });
        }
        // Log no arguments or variables, since they can hold prompts and keys.
        tracing::debug!(program = ?self.program, folder = ?self.folder, "starting a program");
        let child = command.spawn()?;
        let leader = child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .expect("a new child has an id");
        Ok(ProcessTree {
            child,
            leader,
            own_folder: None,
            notice: Duration::ZERO,
        })
    }
}

impl ProcessTree {
    /// Takes the three pipes of a child from [`Launch::spawn`].
    pub(crate) fn take_streams(&mut self) -> (ChildStdin, ChildStdout, ChildStderr) {
        let stdin = self.child.stdin.take().expect("stdin is piped");
        let stdout = self.child.stdout.take().expect("stdout is piped");
        let stderr = self.child.stderr.take().expect("stderr is piped");
        (stdin, stdout, stderr)
    }

    /// Gives a child from [`Launch::spawn`] its input, and waits for its end.
    pub(crate) async fn output(mut self, input: &str) -> io::Result<ProgramOutput> {
        let (mut stdin, stdout, stderr) = self.take_streams();
        let (mut printed, mut errors) = (Vec::new(), Capture::new(32 << 10));
        let feeding = async move {
            // A program that does not read its input shows that in how it ends.
            let _ = stdin.write_all(input.as_bytes()).await;
        };
        let waiting = async { tokio::join!(feeding, errors.drain(stderr), self.child.wait()).2 };
        let reading = async {
            let mut limited = stdout.take(MAX_OUTPUT_BYTES as u64);
            if limited.read_to_end(&mut printed).await? < MAX_OUTPUT_BYTES {
                return Ok(());
            }
            let limit = MAX_OUTPUT_BYTES >> 20;
            Err(io::Error::other(format!(
                "it printed more than the limit of {limit} MiB"
            )))
        };
        let (status, ()) = tokio::try_join!(waiting, reading)?;
        Ok(ProgramOutput {
            status,
            stdout: decode(&printed).0.into_owned(),
            stderr: errors.text(),
        })
    }

    pub(crate) fn kill(&mut self) {
        // Follow the leader only until it has been waited for. Then its id may be reused.
        if self.child.id().is_some() {
            for descendant in stop_descendants(self.leader) {
                let _ = kill_process(descendant, Signal::KILL);
            }
        }
        let _ = kill_process_group(self.leader, Signal::KILL);
        if let Some(folder) = self.own_folder.take() {
            for orphan in working_in(&folder) {
                let _ = kill_process(orphan, Signal::KILL);
            }
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if self.child.id().is_some()
            && !self.notice.is_zero()
            && kill_process(self.leader, Signal::TERM).is_ok()
        {
            let start = Instant::now();
            while start.elapsed() < self.notice && matches!(self.child.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        self.kill();
    }
}

/// "exit status 2" or "signal 9".
pub(crate) fn describe_exit(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exit status {code}"),
        None => format!("signal {}", status.signal().unwrap_or_default()),
    }
}

/// The code with which to pass a child's end on, as a shell does.
pub(crate) fn exit_code(status: ExitStatus) -> u8 {
    let by_signal = 128 + status.signal().unwrap_or_default();
    status.code().unwrap_or(by_signal) as u8
}
