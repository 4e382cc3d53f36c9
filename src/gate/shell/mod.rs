//! Runs one command in the sandbox, with the undo bookkeeping around it.

mod mounts;

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::mounts::Layout;
use super::{Gate, MAX_RESULT_BYTES, Refusal};
use crate::base::private;
use crate::base::process::{Capture, Env, Launch, describe_exit, env};
use crate::config::Host;
use crate::sandbox::{Access, Policy, Sandbox, system};
use crate::state::undo::Snapshot;
use crate::types::{Event, Failure};

pub const COMMAND_SECONDS: u64 = 300;

/// What all commands of a run share, so that a second build is a quick one.
pub struct Shell {
    sandbox: Sandbox,
    throwaway: private::TemporaryFolder,
    machine: Policy,
    env: Env,
    proxies: Env,
}

impl Shell {
    pub fn new(host: &Host) -> Result<Shell, Failure> {
        let sandbox = host.sandbox()?.clone();
        let prepare = || {
            let throwaway = private::temporary_folder()?;
            let (machine, mut env) = system::machine(&host.env, &host.workspace, throwaway.path())?;
            env.set("NO_COLOR", "1");
            env.set("CI", "1");
            env.set("PYTHONDONTWRITEBYTECODE", "1");
            io::Result::Ok(Shell {
                sandbox,
                throwaway,
                machine,
                env,
                proxies: host.env.only(env::NETWORK),
            })
        };
        prepare().map_err(|error| {
            Failure::refused(format!(
                "cannot prepare the shell's temporary folder: {error}"
            ))
        })
    }
}

impl Gate {
    pub(super) async fn run_command(
        self: &Arc<Self>,
        words: Vec<String>,
        abandoned: CancellationToken,
    ) -> Result<String, Refusal> {
        let writes = self.plan.shell_writes();
        let unsaved = |gate: &Gate, error: io::Error| {
            gate.break_down(format!("the workspace cannot be saved for undo: {error}"))
        };
        let before = self.off_thread(move |gate| {
            if writes {
                gate.before_writing_command()
                    .map(Some)
                    .map_err(|error| unsaved(gate, error))
            } else {
                Ok(None)
            }
        });
        let before = before.await?;
        // The layout's mount points must be gone before the workspace is compared.
        let mut ran = match self
            .off_thread(|gate| gate.layout().map_err(cannot_run))
            .await
        {
            Ok(layout) => self
                .run(words, &layout, abandoned)
                .await
                .map_err(cannot_run),
            Err(refusal) => Err(refusal),
        };
        if let Some(before) = before {
            let moved = self.off_thread(move |gate| {
                gate.journal()?
                    .after_command(&gate.view, &before)
                    .map_err(|error| unsaved(gate, error))
            });
            for (path, place) in moved.await? {
                let barrier = [true, false]
                    .into_iter()
                    .find_map(|is_dir| self.view.rules.may_change(&path, is_dir).err());
                let (path, place) = (path.display(), place.display());
                (self.shared.sink)(&Event::Notice {
                    message: format!(
                        "{path} appeared during a command that may not write it; it was moved to {place}"
                    ),
                });
                let why = format!("the command ran, but {path}, which it made, was taken away");
                ran = Err(Refusal::Denied {
                    clause: barrier.map_or("secrets", |barrier| barrier.clause()),
                    why,
                });
            }
        }
        ran
    }

    fn before_writing_command(&self) -> io::Result<Snapshot> {
        let mut journal = self
            .journal()
            .map_err(|_| io::Error::other("the journal is not available"))?;
        self.writable_folders()
            .try_for_each(|folder| journal.make_folders(&folder))?;
        journal.before_command(&self.view, &self.plan.contract.scope)
    }

    fn layout(&self) -> io::Result<Layout> {
        Layout::of(
            self,
            self.shell
                .as_ref()
                .expect("a granted shell is prepared")
                .throwaway
                .path(),
        )
    }

    async fn run(
        &self,
        words: Vec<String>,
        layout: &Layout,
        abandoned: CancellationToken,
    ) -> io::Result<String> {
        let shell = self.shell.as_ref().expect("a granted shell is prepared");
        let network = self
            .plan
            .shell
            .as_ref()
            .is_some_and(|rights| rights.network);
        let rules: Vec<Access> = shell
            .machine
            .rules
            .iter()
            .chain(&layout.rules)
            .cloned()
            .collect();
        let mut env: Env = shell
            .env
            .iter()
            .chain(shell.proxies.iter().filter(|_| network))
            .collect();
        env.set("CARGO_NET_OFFLINE", (!network).to_string());
        if !self
            .plan
            .contract
            .scope
            .scratch
            .iter()
            .any(|folder| folder == "target")
        {
            env.set(
                "CARGO_TARGET_DIR",
                shell.throwaway.path().join("tmp/target"),
            );
        }
        let args = words[1..].iter().map(Into::into).collect();
        let launch = Launch {
            program: words[0].clone().into(),
            args,
            env,
            folder: self.view.tree.workspace().root().into(),
        };
        let launch = shell.sandbox.wrap(&Policy { rules, network }, launch)?;

        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        let mut process =
            launch.spawn_with(Stdio::null(), writer.try_clone()?.into(), writer.into())?;
        let mut reader = tokio::net::unix::pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let mut output = Capture::new(MAX_RESULT_BYTES / 2);
        let draining = async {
            output.drain(&mut reader).await;
            std::future::pending::<()>().await;
        };
        let ending = tokio::select! {
            status = process.child.wait() => describe_exit(status?),
            () = tokio::time::sleep(Duration::from_secs(COMMAND_SECONDS)) => format!("killed at the limit of {COMMAND_SECONDS} s"),
            () = abandoned.cancelled() => "killed, since the step ended".into(),
            () = draining => unreachable!("draining never ends"),
        };
        process.kill();
        process.child.wait().await?;
        // The pipe closes when the last process of the sandbox is gone.
        let _ = tokio::time::timeout(Duration::from_secs(2), output.drain(reader)).await;
        Ok(format!("{}\n[{ending}]", output.text().trim_end()))
    }
}

fn cannot_run(error: io::Error) -> Refusal {
    Refusal::Failed(format!("The command cannot run: {error}."))
}
