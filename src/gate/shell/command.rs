//! One command in the sandbox, from its start to its end or a limit.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::base::process::{Capture, Env, Launch, describe_exit};
use crate::gate::{Gate, Refusal, ToolOutput};
use crate::sandbox::limits::LIMITS;
use crate::sandbox::{Access, Policy};
use crate::types::{Clause, CommandExit, PassId};

#[derive(Clone)]
pub(crate) struct Ran {
    pub output: String,
    /// The middle of the output is left out, for its size.
    pub is_cut: bool,
    /// What to tell of the changes that were not applied.
    pub dropped: String,
    /// What to tell of the hosts that it was refused.
    pub refused_hosts: String,
    pub succeeded: bool,
    pub exit: CommandExit,
    /// Such as "exit status 1".
    pub ending: String,
    /// We ended it, at a limit or because its pass ended.
    pub was_killed: bool,
}

impl Ran {
    /// What the command printed, with how it ended on the last line.
    pub(crate) fn into_text(self) -> String {
        format!(
            "{}{}{}\n[{}]",
            self.output, self.refused_hosts, self.dropped, self.ending
        )
    }

    pub(in crate::gate) fn into_output(self) -> ToolOutput {
        ToolOutput {
            exit: Some(self.exit),
            ..self.into_text().into()
        }
    }
}

/// `allowed` holds the starts that `scope.commands` permits.
pub(crate) fn check_start(words: &[String], allowed: &[Vec<String>]) -> Result<(), Refusal> {
    if allowed.iter().any(|prefix| words.starts_with(prefix)) {
        return Ok(());
    }
    let allowed: Vec<_> = allowed.iter().map(|prefix| prefix.join(" ")).collect();
    Err(Refusal::Denied {
        clause: Clause::ScopeCommands,
        why: format!("only commands that start with one of {allowed:?} may run"),
    })
}

impl Gate {
    /// `workspace` holds the rules that show the workspace.
    pub(super) async fn run_in_sandbox(
        &self,
        pass: &PassId,
        words: Vec<String>,
        workspace: Vec<Access>,
        abandoned: CancellationToken,
    ) -> io::Result<Ran> {
        let shell = self.shell();

        let rules = [shell.machine.rules.clone(), workspace].concat();
        let mut policy = Policy {
            rules,
            ..Policy::default()
        };
        let mut launch = Launch {
            program: words[0].clone().into(),
            args: words[1..].iter().map(Into::into).collect(),
            env: self.command_env(),
            folder: self.view.tree.workspace().root().into(),
        };
        let proxy = shell.network.open(&mut policy, &mut launch)?;
        let launch = shell.sandbox.wrap(&policy, launch)?;

        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        let mut process =
            launch.spawn_with(Stdio::null(), writer.try_clone()?.into(), writer.into())?;
        let mut reader = tokio::net::unix::pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let mut output = Capture::new(self.max_output_bytes.unwrap_or(self.max_result_bytes() / 2));
        let id = process.child.id().expect("it has not been waited for");
        let draining = async {
            output.drain(&mut reader).await;
            std::future::pending::<()>().await;
        };
        let exit = tokio::select! {
            status = process.child.wait() => Ok(status?),
            limit = LIMITS.passed(id, shell.throwaway.path()) => {
                Err(format!("killed at the limit of {}", LIMITS.in_words(limit)))
            }
            () = abandoned.cancelled() => Err("killed, since the step ended".into()),
            () = draining => unreachable!("draining never ends"),
        };
        process.kill();
        process.child.wait().await?;
        // The pipe closes when the last process of the sandbox is gone.
        let _ = tokio::time::timeout(Duration::from_secs(2), output.drain(reader)).await;
        Ok(Ran {
            output: output.text().trim_end().into(),
            is_cut: output.is_cut(),
            dropped: String::new(),
            refused_hosts: proxy
                .map(|proxy| self.report_refused_hosts(pass, &proxy))
                .unwrap_or_default(),
            succeeded: exit.as_ref().is_ok_and(|status| status.success()),
            exit: exit.clone().map_or(CommandExit::Killed, Into::into),
            was_killed: exit.is_err(),
            ending: exit.map_or_else(|why| why, describe_exit),
        })
    }

    fn command_env(&self) -> Env {
        let shell = self.shell();
        let mut env = shell.env.clone();
        // With no layer, Cargo could not write to the workspace's `target`.
        let scratch = &self.plan.contract.scope.scratch;
        if !shell.sandbox.has_layer() && !scratch.iter().any(|folder| folder == "target") {
            env.set(
                "CARGO_TARGET_DIR",
                shell.throwaway.path().join("tmp/target"),
            );
        }
        env
    }
}
