//! The first process of a sandbox that lasts. It runs one command at a time for a
//! [`RunningSandbox`](super::RunningSandbox), and has no more rights than those commands.
//!
//! Its standard input is a socket with one JSON message on each line. When that closes, as it also
//! does when yori-code is killed, it ends every process of the sandbox.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, getpid, kill_process_group};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf, pipe};
use tokio::signal::unix::{SignalKind, signal};

use super::processes;
use super::proxy::bridge;
use crate::base::process::family::children_in_proc;
use crate::base::process::{Capture, Env};

/// The first argument with which this program is started as the supervisor.
pub(super) const FLAG: &str = "--supervise";
/// The status that `wait` gives for exit code 127, with which a shell reports a missing program.
const NOT_STARTED: i32 = 127 << 8;

#[derive(Serialize, Deserialize)]
pub(super) enum SupervisorRequest {
    Run {
        words: Vec<String>,
        folder: OsString,
        max_output_bytes: usize,
    },
    /// Kills the command that is running, if one still is.
    Kill,
}

/// The first message, which says that the sandbox is set up.
#[derive(Serialize, Deserialize)]
pub(super) struct Ready;

/// The answer to [`SupervisorRequest::Run`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CommandReport {
    pub output: String,
    pub is_cut: bool,
    /// As `wait` gives it.
    pub status: i32,
}

/// One end of the socket between yori-code and the supervisor.
pub(super) struct Channel {
    lines: Lines<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
}

impl Channel {
    pub(super) fn new(socket: std::os::unix::net::UnixStream) -> io::Result<Channel> {
        socket.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
        let lines = BufReader::new(reader).lines();
        Ok(Channel { lines, writer })
    }

    pub(super) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.writer.write_all(line.as_bytes()).await
    }

    /// Gives `None` once the other end is gone. Nothing is lost if the future is dropped.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let line = self.lines.next_line().await.ok()??;
        serde_json::from_str(&line).ok()
    }
}

/// Takes the arguments that follow [`FLAG`]: none, or those of the proxy's bridge.
#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(args: &[OsString], mut env: Env) -> io::Result<u8> {
    let family = processes::Family::adopt()?;
    if let [socket, ports] = args {
        bridge::listen(socket.as_ref(), ports, &mut env).await?;
    }
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let mut supervisor = Supervisor {
        channel: Channel::new(socket.into())?,
        child_ended: signal(SignalKind::child())?,
        env,
    };
    let result = supervisor.serve().await;
    family.end();
    result.map(|()| 0)
}

struct Supervisor {
    channel: Channel,
    child_ended: tokio::signal::unix::Signal,
    env: Env,
}

impl Supervisor {
    async fn serve(&mut self) -> io::Result<()> {
        self.channel.send(&Ready).await?;
        loop {
            let request = tokio::select! {
                request = self.channel.receive() => request,
                _ = self.child_ended.recv() => {
                    processes::reap(None);
                    continue;
                }
            };
            match request {
                Some(SupervisorRequest::Run {
                    words,
                    folder,
                    max_output_bytes,
                }) => {
                    let output = Capture::new(max_output_bytes);
                    let report = self.run_command(&words, folder.into(), output).await?;
                    self.channel.send(&report).await?;
                }
                Some(SupervisorRequest::Kill) => {}
                None => return Ok(()),
            }
        }
    }

    async fn run_command(
        &mut self,
        words: &[String],
        folder: PathBuf,
        mut output: Capture,
    ) -> io::Result<CommandReport> {
        let left_running = children_in_proc(getpid());
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        let mut reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let Some(command) = self.spawn(words, folder, writer)? else {
            output.drain(reader).await;
            return Ok(report(&output, NOT_STARTED));
        };
        let mut is_open = true;
        let status = loop {
            tokio::select! {
                () = output.drain(&mut reader), if is_open => is_open = false,
                _ = self.child_ended.recv() => {
                    if let Some(status) = processes::reap(Some(command)) {
                        break status;
                    }
                }
                request = self.channel.receive::<SupervisorRequest>() => {
                    if request.is_none() {
                        return Err(io::ErrorKind::BrokenPipe.into());
                    }
                    processes::kill_descendants(&left_running);
                    let _ = kill_process_group(command, Signal::KILL);
                }
            }
        };
        // A server that the command left behind still has the pipe, and may never stop writing. So
        // only what is in the pipe now counts. The rest is read too, or SIGPIPE would end the server.
        let waiting = rustix::io::ioctl_fionread(&reader)?;
        output.drain((&mut reader).take(waiting)).await;
        tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        Ok(report(&output, status))
    }

    /// If the program cannot be started, the reason goes to `output`.
    fn spawn(
        &self,
        words: &[String],
        folder: PathBuf,
        mut output: io::PipeWriter,
    ) -> io::Result<Option<Pid>> {
        let (program, args) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        command
            .args(args)
            .envs(self.env.iter())
            .env("PWD", &folder)
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            .process_group(0);
        match command.spawn() {
            Ok(child) => Ok(Some(Pid::from_child(&child))),
            Err(error) => {
                // The name is cut, since nobody reads the pipe yet.
                writeln!(output, "cannot run {program:.500}: {error}")?;
                Ok(None)
            }
        }
    }
}

fn report(output: &Capture, status: i32) -> CommandReport {
    CommandReport {
        output: output.text().trim_end().into(),
        is_cut: output.is_cut(),
        status,
    }
}
