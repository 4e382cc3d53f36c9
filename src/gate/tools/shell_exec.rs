//! `shell_exec`: one command in the sandbox.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, ToolOutput};
use crate::gate::Refusal;
use crate::gate::shell::ShellCommand;
use crate::plan::Plan;
use crate::types::{Clause, Network, SHELL_OPERATORS};

const DEFAULT_SECONDS: u64 = 300;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ShellExec {
    command: String,
    timeout: Option<u64>,
}

impl ShellExec {
    pub(super) fn description(plan: &Plan) -> String {
        let rights = plan.shell.clone().unwrap_or_default();
        let commands = match &plan.contract.scope.commands {
            None => "Run a shell command".into(),
            Some(commands) => {
                let commands: Vec<_> = commands
                    .iter()
                    .map(|words| format!("`{}`", words.join(" ")))
                    .collect();
                format!(
                    "Run one command that starts with {}, with no shell syntax,",
                    commands.join(" or ")
                )
            }
        };
        let writes = if !plan.writes() {
            "Its changes are put back, except to what git ignores."
        } else if rights.applies_ignored {
            "The user gets its changes."
        } else {
            "The user gets its changes, but not what git ignores."
        };
        let network = match &rights.network {
            Network::Closed if plan.contract.scope.network == Network::OnRequest => {
                "There is no network, unless the user runs again with --allow-host.".into()
            }
            Network::Closed => "There is no network.".into(),
            Network::Open => "There is a network.".into(),
            hosts => {
                format!("Only {hosts} can be reached, through the proxy that HTTPS_PROXY names.")
            }
        };
        let temporary = if plan.wall.has_tmp {
            ""
        } else {
            " Use $TMPDIR, as there is no /tmp."
        };
        format!(
            "{commands} at the workspace root, in a sandbox, for `timeout` seconds at most \
             ({DEFAULT_SECONDS}). {writes} A background process stays for later commands. {network}{temporary}",
        )
    }

    pub(super) async fn run(self, context: CallContext) -> Result<ToolOutput, Refusal> {
        let files = &context.files;
        let seconds = self.timeout.unwrap_or(DEFAULT_SECONDS);
        let words = match files.plan.contract.scope.commands {
            Some(_) => self.words()?,
            None => vec![context.shell().interpreter(), "-c".into(), self.command],
        };
        let command = ShellCommand {
            words,
            // No run lasts a year, and a clock could not add much more.
            time_limit: Duration::from_secs(seconds.min(365 * 86_400)),
            max_output_bytes: files.reporter.max_result_bytes / 2,
            is_manifests_tool: false,
        };
        Ok(context.run_command(command).await?.into_output())
    }

    /// The program and its arguments, where `scope.commands` leaves no shell to read the line.
    fn words(self) -> Result<Vec<String>, Refusal> {
        let denied = |why: &str| Refusal::Denied {
            clause: Clause::ScopeCommands,
            why: why.into(),
        };
        let words = shlex::split(&self.command)
            .ok_or_else(|| denied("the command has an unclosed quote"))?;
        // An operator would be a harmless argument, but the model would believe that it had worked.
        if words
            .iter()
            .any(|word| SHELL_OPERATORS.contains(&word.as_str()))
        {
            return Err(denied(
                "there is no shell, so give one command, with no pipe or redirection",
            ));
        }
        Ok(words)
    }
}
