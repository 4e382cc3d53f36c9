//! `shell_exec`: one command in the sandbox.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, Handler, ToolOutput};
use crate::gate::shell::check_start;
use crate::gate::{COMMAND_SECONDS, Refusal};
use crate::plan::Plan;
use crate::types::{Clause, Network, SHELL_OPERATORS};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ShellExec {
    command: String,
}

impl Handler for ShellExec {
    fn description(plan: &Plan) -> String {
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
        let writes = match (rights.on_layer, plan.shell_writes()) {
            (true, true) if rights.applies_ignored => {
                "Its changes to the workspace are applied when it ends."
            }
            (true, true) => {
                "Its changes to the workspace are applied when it ends, but what git ignores is kept only for your later commands."
            }
            (true, false) => {
                "It can write, but only what git ignores is kept, for your later commands."
            }
            (false, true) => "The workspace is writable.",
            (false, false) => "The workspace is read-only for it.",
        };
        let network = match &rights.network {
            Network::Closed => "There is no network.".into(),
            Network::Open => "There is a network.".into(),
            hosts => {
                format!("Only {hosts} can be reached, through the proxy that HTTPS_PROXY names.")
            }
        };
        format!(
            "{commands} at the workspace root, in a sandbox, for at most {COMMAND_SECONDS} s. {writes} {network}",
        )
    }

    async fn run(self, context: CallContext) -> Result<ToolOutput, Refusal> {
        let words = match &context.gate.plan.contract.scope.commands {
            Some(allowed) => self.words(allowed)?,
            None => vec![context.gate.interpreter(), "-c".into(), self.command],
        };
        let running = context
            .gate
            .run_command(&context.pass, words, context.abandoned);
        Ok(running.await?.into_output())
    }
}

impl ShellExec {
    /// The program and its arguments. `allowed` holds the starts that `scope.commands` permits.
    fn words(self, allowed: &[Vec<String>]) -> Result<Vec<String>, Refusal> {
        let denied = |why: &str| Refusal::Denied {
            clause: Clause::ScopeCommands,
            why: why.into(),
        };
        let words = shlex::split(&self.command)
            .ok_or_else(|| denied("the command has an unclosed quote"))?;
        check_start(&words, allowed)?;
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
