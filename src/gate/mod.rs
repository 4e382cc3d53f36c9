//! The one gate: it decides, carries out and records every tool call, on every backend.

mod answer;
mod dispatcher;
mod files;
mod freshness;
mod refusal;
mod repeats;
pub(crate) mod serve;
pub(crate) mod servers;
mod shared;
mod shell;
mod submit;
mod text_edit;
mod tools;

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::dispatcher::Dispatcher;
use self::refusal::Refusal;
use self::servers::Servers;
pub(crate) use self::shared::Shared;
pub(crate) use self::shell::COMMAND_SECONDS;
use self::shell::Shell;
pub(crate) use self::submit::{SUBMIT, moved_to};
use self::tools::{CallContext, ToolOutput};
use crate::base::text::{clip, clip_middle};
use crate::config::Host;
use crate::model::{ToolResult, ToolSpec};
use crate::plan::Plan;
use crate::state::undo::Journal;
use crate::types::{
    CallReport, Clause, Effect, Effects, Event, Failure, PassId, Tool, Verdict, tool_list,
};
use crate::workspace::{RelPath, View};

/// The most that one call gives back to any model.
const MAX_RESULT_BYTES: usize = 40_000;
const MAX_RECORDED_BYTES: usize = 2000;

pub(crate) struct Gate {
    plan: Arc<Plan>,
    view: View,
    shared: Arc<Shared>,
    servers: Arc<Servers>,
    shell: Option<Shell>,
    broken: OnceLock<Failure>,
    /// How much of a command's output is kept, if that does not go to this plan's model.
    max_output_bytes: Option<usize>,
}

/// A call that has ended.
struct Called {
    result: ToolResult,
    /// It was carried out, and if it ran a command, that exited with 0.
    succeeded: bool,
    /// See [`ToolOutput::files`].
    files: Vec<RelPath>,
}

/// What a model is offered, as far as it is known with no server running: the granted tools of our
/// own, and `submit` for a structured answer.
pub(crate) fn declarations(plan: &Plan, answer_schema: Option<&Value>) -> Vec<ToolSpec> {
    let mut declarations = tools::declarations(plan);
    declarations.extend(answer_schema.map(submit::declaration));
    declarations
}

impl Gate {
    pub(crate) fn new(
        plan: Arc<Plan>,
        host: &Host,
        view: View,
        shared: Arc<Shared>,
    ) -> Result<Gate, Failure> {
        let shell = plan
            .shell
            .as_ref()
            .map(|rights| Shell::new(host, &plan, rights, &view))
            .transpose()?;
        let servers = match shared.servers.get() {
            Some(servers) => servers.clone(),
            None if plan.servers.is_empty() => Arc::default(),
            None => return Err(Failure::error("the run has not started its servers")),
        };
        Ok(Gate {
            plan,
            view,
            shared,
            servers,
            shell,
            broken: OnceLock::new(),
            max_output_bytes: None,
        })
    }

    /// All that a model is offered.
    fn declarations(&self, answer_schema: Option<&Value>) -> Vec<ToolSpec> {
        let mut all = declarations(&self.plan, answer_schema);
        all.extend(self.servers.declarations(&self.plan));
        all
    }

    /// Carries out and records a call. If the caller gives up, a command is killed, but its changes are still journalled.
    async fn call(self: &Arc<Self>, pass: &PassId, name: &str, arguments: Value) -> Called {
        let own = Tool::named(name).filter(|tool| self.plan.granted.contains(tool));
        let Some(tool) = own.or_else(|| self.server_tool(name)) else {
            return self.deny(pass, name, &arguments);
        };
        let writes = tool.writes() || (tool.can(Effect::Run) && self.plan.shell_writes());
        let turn: Box<dyn Send> = if writes {
            Box::new(self.shared.turn.clone().write_owned().await)
        } else {
            Box::new(self.shared.turn.clone().read_owned().await)
        };
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let gate = self.clone();
        let pass = pass.clone();
        let work = tokio::spawn(async move {
            let _turn = turn;
            let context = CallContext {
                gate: gate.clone(),
                pass: pass.clone(),
                abandoned,
            };
            let result = match &tool {
                Tool::Server { .. } => gate
                    .call_server(&tool, arguments.clone(), &context.abandoned)
                    .await
                    .map(ToolOutput::from),
                Tool::Own(own) => tools::call(*own, arguments.clone(), context).await,
            };
            if !tool.only_reads() {
                gate.note_changes(&pass);
            }
            let clause = if gate.plan.contract.requires.contains(&tool) {
                Clause::Requires
            } else {
                Clause::Allows
            };
            gate.report(&pass, tool.name(), &arguments, clause, result)
        });
        work.await.unwrap_or_else(|error| Called {
            result: ToolResult::error(format!("The tool crashed: {error}")),
            succeeded: false,
            files: Vec::new(),
        })
    }

    /// The most that one call gives back to this plan's model: about an eighth of its window.
    fn max_result_bytes(&self) -> usize {
        const BYTES_PER_TOKEN: usize = 3;
        match self.plan.profile.context_tokens {
            Some(window) => MAX_RESULT_BYTES.min(window as usize / 8 * BYTES_PER_TOKEN),
            None => MAX_RESULT_BYTES,
        }
    }

    /// Runs file work on another thread, so that the other passes go on meanwhile.
    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Gate) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gate = self.clone();
        tokio::task::spawn_blocking(move || work(&gate))
            .await
            .map_err(|error| Refusal::Failed(error.to_string()))?
    }

    fn journal(&self) -> Result<std::sync::MutexGuard<'_, Journal>, Refusal> {
        let journal = self
            .shared
            .journal
            .as_ref()
            .and_then(|journal| journal.lock().ok());
        journal.ok_or_else(|| {
            Refusal::Failed(
                "Nothing can be written, since the undo journal is not available.".into(),
            )
        })
    }

    /// Tells the user something.
    fn notice(&self, message: String) {
        (self.shared.sink)(&Event::Notice { message });
    }

    /// Reports that a call begins.
    fn note_start(&self, pass: &PassId, name: &str, arguments: &Value) {
        (self.shared.sink)(&Event::ToolStarted {
            step: pass.to_string(),
            tool: clip(&self.contract_name(name), 100).into(),
            arguments: self.recordable(arguments),
        });
    }

    /// Masks before it clips, since half a secret would not be recognised.
    fn recordable(&self, arguments: &Value) -> Value {
        let mut arguments = arguments.clone();
        self.view.rules.secrets.mask_json(&mut arguments);
        clipped(&arguments)
    }

    /// Ends the run, for a fault that is not the model's to repair.
    fn break_down(&self, message: String) -> Refusal {
        let _ = self.broken.set(
            Failure::error(&message)
                .hint("check that the workspace and the state folder are writable and have room"),
        );
        Refusal::Failed(message)
    }

    /// Answers a call to a tool that the plan does not grant, under any agent's name for it.
    fn deny(&self, pass: &PassId, name: &str, arguments: &Value) -> Called {
        let known = self.plan.withheld.keys().find(|tool| tool.answers_to(name));
        let mut candidates = known.cloned().into_iter().chain(Tool::equivalents(name));
        let clause = candidates
            .find_map(|tool| self.plan.withheld.get(&tool))
            .copied()
            .unwrap_or(Clause::NotGranted);
        let why = format!(
            "`{}` is not available. The granted tools are: {}",
            clip(name, 100),
            tool_list(&(&self.plan.granted - &self.servers.absent))
        );
        self.report(
            pass,
            &self.contract_name(name),
            arguments,
            clause,
            Err(Refusal::Denied { clause, why }),
        )
    }

    fn report(
        &self,
        pass: &PassId,
        tool: &str,
        arguments: &Value,
        granting: Clause,
        result: Result<ToolOutput, Refusal>,
    ) -> Called {
        let (verdict, clause, output) = match result {
            Ok(output) => (Verdict::Done, granting, output),
            Err(Refusal::Failed(why)) => (Verdict::Failed, granting, why.into()),
            Err(Refusal::Denied { clause, why }) => (
                Verdict::Denied,
                clause,
                format!("Denied by the contract (clause: {clause}): {why}.").into(),
            ),
        };
        let secrets = &self.view.rules.secrets;
        let text = secrets.mask(&output.text).into_owned();
        let diff = output.diff.as_deref().map(|diff| secrets.mask(diff));
        let report = CallReport {
            step: pass.to_string(),
            tool: clip(tool, 100).into(),
            arguments: self.recordable(arguments),
            verdict,
            clause,
            result: clip_middle(&text, MAX_RECORDED_BYTES).into(),
            exit: output.exit,
            diff: diff.map(|diff| clip(&diff, MAX_RECORDED_BYTES).into()),
        };
        let succeeded = report.succeeded();
        (self.shared.sink)(&Event::ToolCall(report));
        Called {
            result: ToolResult {
                text,
                is_error: verdict != Verdict::Done,
                image: output.image,
            },
            succeeded,
            files: output.files,
        }
    }

    /// Waits until no change is under way, so that the journal is complete. A read is not
    /// waited for, unless a command or a server's call could still be running.
    pub(crate) async fn settle(&self) {
        if self.shared.journal.is_some() || self.shell.is_some() || !self.plan.servers.is_empty() {
            drop(self.shared.turn.write().await);
        }
    }
}

fn clipped(value: &Value) -> Value {
    match value {
        Value::String(text) => clip(text, MAX_RECORDED_BYTES).into(),
        Value::Object(fields) => fields
            .iter()
            .take(20)
            .map(|(key, field)| (clip(key, 100), clipped(field)))
            .collect(),
        Value::Array(items) => items.iter().take(20).map(clipped).collect(),
        other => other.clone(),
    }
}
