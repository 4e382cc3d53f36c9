//! The command of a workflow's stage. It passes the same rules as `shell_exec`, and is recorded
//! as a call of it.

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::command::{Ran, check_start};
use crate::gate::{Gate, Refusal};
use crate::types::{Clause, Failure, PassId};

const TOOL: &str = "shell_exec";
const MAX_OUTPUT_BYTES: usize = 1 << 20;

impl Gate {
    /// The same gate for a stage's command, whose output is a later stage's input and so is kept
    /// at far greater length.
    pub(crate) fn for_stage(mut self) -> Arc<Gate> {
        self.max_output_bytes = Some(MAX_OUTPUT_BYTES);
        Arc::new(self)
    }

    /// Gives how the command ended, with its output masked. An error means that it was denied or
    /// could not be run. If the caller gives up, the command is killed.
    pub(crate) async fn run_for_stage(
        self: &Arc<Self>,
        pass: &PassId,
        words: Vec<String>,
    ) -> Result<Ran, Failure> {
        let line = shlex::try_join(words.iter().map(String::as_str))
            .map_err(|_| Failure::error("a word of the command has a NUL byte"))?;
        let arguments = json!({"command": line});
        self.note_start(pass, TOOL, &arguments);
        let turn = self.shared.turn.clone().write_owned().await;
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let (gate, pass) = (self.clone(), pass.clone());
        let work = tokio::spawn(async move {
            let _turn = turn;
            let result = gate.run_words(&pass, words, abandoned).await;
            gate.note_changes(&pass);
            let (ran, told) = match result {
                Ok(ran) => (Some(ran.clone()), Ok(ran.into_output())),
                Err(refusal) => (None, Err(refusal)),
            };
            let reported = gate.report(&pass, TOOL, &arguments, Clause::Requires, told);
            ran.ok_or_else(|| Failure::error(reported.result.text))
        });
        let result = work
            .await
            .map_err(|error| Failure::error(error.to_string()))?;
        if let Some(failure) = self.broken.get() {
            return Err(failure.clone());
        }
        let mut ran = result?;
        ran.output = self.view.rules.secrets.mask(&ran.output).into_owned();
        Ok(ran)
    }

    async fn run_words(
        self: &Arc<Self>,
        pass: &PassId,
        words: Vec<String>,
        abandoned: CancellationToken,
    ) -> Result<Ran, Refusal> {
        if let Some(allowed) = &self.plan.contract.scope.commands {
            check_start(&words, allowed)?;
        }
        self.run_command(pass, words, abandoned).await
    }
}
