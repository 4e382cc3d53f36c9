//! Runs commands in the sandbox: on a copy-on-write layer, or directly where the machine has none.

mod command;
mod direct;
mod layer;
mod mounts;
mod network;
mod stage;
mod stand_in;

use std::fmt::Write;
use std::io;
use std::sync::Arc;

use serde_json::json;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::command::Ran;
pub(super) use self::command::check_start;
use self::layer::{Dropped, Layer};
use self::network::ShellNetwork;
use super::{Gate, Refusal};
use crate::base::private;
use crate::base::process::Env;
use crate::config::Host;
use crate::plan::{Plan, ShellRights};
use crate::sandbox::limits::LIMITS;
use crate::sandbox::{Policy, Sandbox, system};
use crate::types::{ChangeKind, Clause, Failure, PassId};
use crate::workspace::{View, real_path};

pub(crate) const COMMAND_SECONDS: u64 = LIMITS.seconds;
/// Of the changes of one command that were not applied, only so many are named.
const MAX_LISTED_DROPS: usize = 50;

/// What all commands of a run share, so that a second build is a quick one.
pub(crate) struct Shell {
    rights: ShellRights,
    sandbox: Sandbox,
    throwaway: private::TemporaryFolder,
    machine: Policy,
    env: Env,
    network: ShellNetwork,
    /// Made for the first command. One command at a time has it.
    layer: Arc<Mutex<Option<Layer>>>,
}

impl Shell {
    pub(crate) fn new(
        host: &Host,
        plan: &Plan,
        rights: &ShellRights,
        view: &View,
    ) -> Result<Shell, Failure> {
        let sandbox = host.sandbox()?.clone();
        let variables = &plan.flags.variables;
        if let Some(unset) = variables
            .iter()
            .find(|name| !host.env.iter().any(|(set, _)| set == *name))
        {
            let refusal = Failure::refused(format!("--env names {unset}, which is not set"));
            return Err(refusal.hint("export it first"));
        }
        let grants = system::Grants {
            layer: rights.on_layer,
            network: rights.network.is_granted(),
            git: shows_git(view),
            variables,
        };
        let prepare = || {
            let throwaway = private::temporary_folder()?;
            let (machine, env) =
                system::for_commands(&host.env, &host.workspace, throwaway.path(), &grants)?;
            io::Result::Ok(Shell {
                rights: rights.clone(),
                sandbox,
                throwaway,
                machine,
                env,
                network: ShellNetwork::new(&rights.network, host),
                layer: Arc::default(),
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
        pass: &PassId,
        words: Vec<String>,
        abandoned: CancellationToken,
    ) -> Result<Ran, Refusal> {
        if !self.shell().rights.on_layer {
            return self.run_directly(pass, words, abandoned).await;
        }
        let mut slot = self.shell().layer.clone().lock_owned().await;
        let preparing = self.off_thread(move |gate| {
            let layer = match &mut *slot {
                Some(layer) => layer,
                None => slot.insert(gate.new_layer().map_err(cannot_run)?),
            };
            let rules = layer.before_command(gate).map_err(cannot_run)?;
            Ok((slot, rules))
        });
        let (mut slot, rules) = preparing.await?;
        let ran = self.run_in_sandbox(pass, words, rules, abandoned).await;
        let ended = ran.as_ref().is_ok_and(|ran| !ran.was_killed);
        let applying = self.off_thread(move |gate| {
            slot.as_mut()
                .expect("it was made above")
                .after_command(gate, ended)
        });
        let dropped = applying.await?;
        let mut ran = ran.map_err(cannot_run)?;
        if ran.was_killed {
            ran.ending.push_str("; none of its changes was applied");
        }
        ran.dropped = self.report_dropped(pass, dropped);
        Ok(ran)
    }

    /// The program that reads a command line: bash, since models write for it, or else `sh`.
    pub(super) fn interpreter(&self) -> String {
        let bash = self.view.tree.workspace().env().which("bash");
        let visible = bash.filter(|bash| self.shell().machine.shows(&real_path(bash)));
        visible.map_or("/bin/sh".into(), |bash| bash.to_string_lossy().into_owned())
    }

    fn shell(&self) -> &Shell {
        self.shell.as_ref().expect("a granted shell is prepared")
    }

    fn new_layer(&self) -> io::Result<Layer> {
        let folder = self.shell().throwaway.path().join("layer");
        Layer::new(&folder, &self.view, &self.plan.contract.scope.scratch)
    }

    /// Records each change that was not applied as the call that it amounts to, and gives what
    /// to tell the model.
    fn report_dropped(&self, pass: &PassId, dropped: Vec<Dropped>) -> String {
        let unlisted = dropped.len().saturating_sub(MAX_LISTED_DROPS);
        let mut told = String::new();
        for change in dropped.into_iter().take(MAX_LISTED_DROPS) {
            let tool = match change.kind {
                ChangeKind::Created => "create_file",
                ChangeKind::Modified => "edit_file",
                ChangeKind::Deleted => "delete_file",
            };
            let arguments = json!({"path": change.path.to_string_lossy(), "by": "shell_exec"});
            let result = self
                .report(pass, tool, &arguments, Clause::Shell, Err(change.refusal))
                .result;
            let _ = write!(told, "\n[Not applied. {}]", result.text);
        }
        if unlisted > 0 {
            let _ = write!(told, "\n[Not applied: {unlisted} more changes.]");
        }
        told
    }
}

/// Whether the user has allowed `.git`.
fn shows_git(view: &View) -> bool {
    view.rules.secrets.is_allowed(".git".as_ref(), true)
}

fn cannot_run(error: io::Error) -> Refusal {
    Refusal::Failed(format!("The command cannot run: {error}."))
}
