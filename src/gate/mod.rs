//! The one gate: it decides, carries out and records every tool call, on every backend.

mod call;
mod dispatcher;
mod edit;
mod read;
mod search;
pub mod serve;
mod shell;
mod write;

use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use self::call::{Arguments, Refusal};
pub use self::dispatcher::Dispatcher;
use self::shell::Shell;
use crate::base::text::{clip, clip_middle};
use crate::config::Host;
use crate::model::ToolResult;
use crate::plan::{NOT_GRANTED, Plan};
use crate::state::undo::Journal;
use crate::types::{CallReport, Event, Failure, Sink, Tool, Verdict, tool_list};
use crate::workspace::View;

/// The most that one call gives back to the model.
const MAX_RESULT_BYTES: usize = 40_000;
const MAX_RECORDED_BYTES: usize = 2000;

pub type SharedJournal = Arc<Mutex<Journal>>;

pub struct Gate {
    plan: Arc<Plan>,
    view: View,
    journal: Option<SharedJournal>,
    shell: Option<Shell>,
    sink: Sink,
    /// Reads share it. A call that changes the workspace has it alone.
    turn: Arc<RwLock<()>>,
    broken: OnceLock<Failure>,
}

impl Gate {
    /// With no journal, nothing can be written.
    pub fn new(
        plan: Arc<Plan>,
        host: &Host,
        view: View,
        journal: Option<SharedJournal>,
        sink: Sink,
    ) -> Result<Gate, Failure> {
        let shell = plan.shell.as_ref().map(|_| Shell::new(host)).transpose()?;
        Ok(Gate {
            plan,
            view,
            journal,
            shell,
            sink,
            turn: Arc::default(),
            broken: OnceLock::new(),
        })
    }

    /// If the caller gives up, a command is killed, but its changes are still journalled.
    async fn call(self: &Arc<Self>, step: &str, name: &str, arguments: Value) -> ToolResult {
        let Some(tool) = Tool::named(name).filter(|tool| self.plan.granted.contains(tool)) else {
            return self.deny(step, name, &arguments);
        };
        let writing_shell = tool == Tool::ShellExec && self.plan.shell_writes();
        let turn: Box<dyn Send> = if tool.writes() || writing_shell {
            Box::new(self.turn.clone().write_owned().await)
        } else {
            Box::new(self.turn.clone().read_owned().await)
        };
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let (gate, step) = (self.clone(), step.to_owned());
        let work = tokio::spawn(async move {
            let _turn = turn;
            let done = gate
                .carry_out(tool, Arguments(arguments.clone()), abandoned)
                .await;
            let clause = if gate.plan.contract.requires.contains(&tool) {
                "requires"
            } else {
                "allows"
            };
            gate.report(&step, tool.name(), &arguments, clause, done)
        });
        work.await.unwrap_or_else(|error| ToolResult {
            text: format!("The tool crashed: {error}"),
            is_error: true,
        })
    }

    async fn carry_out(
        self: &Arc<Self>,
        tool: Tool,
        arguments: Arguments,
        abandoned: CancellationToken,
    ) -> Result<String, Refusal> {
        let act: fn(&Gate, &Arguments) -> Result<String, Refusal> = match tool {
            Tool::ReadFile => |gate, arguments| read::read_file(&gate.view, arguments),
            Tool::ListDir => |gate, arguments| read::list_dir(&gate.view, arguments),
            Tool::GrepSimple => |gate, arguments| search::grep(&gate.view, arguments),
            Tool::EditFile => Gate::edit_file,
            Tool::CreateFile => Gate::create_file,
            Tool::WriteFile => Gate::write_file,
            Tool::ShellExec => return self.shell_exec(&arguments, abandoned).await,
        };
        self.off_thread(move |gate| act(gate, &arguments)).await
    }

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
            .journal
            .as_ref()
            .and_then(|journal| journal.lock().ok());
        journal.ok_or_else(|| {
            Refusal::Failed(
                "Nothing can be written, since the undo journal is not available.".into(),
            )
        })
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
    fn deny(&self, step: &str, name: &str, arguments: &Value) -> ToolResult {
        let own = Tool::named(name);
        let mut candidates = own.iter().chain(Tool::equivalents(name));
        let clause = candidates
            .find_map(|tool| self.plan.withheld.get(tool))
            .unwrap_or(&NOT_GRANTED);
        let why = format!(
            "`{}` is not available. The granted tools are: {}",
            clip(name, 100),
            tool_list(&self.plan.granted)
        );
        self.report(
            step,
            name,
            arguments,
            clause,
            Err(Refusal::Denied { clause, why }),
        )
    }

    fn report(
        &self,
        step: &str,
        tool: &str,
        arguments: &Value,
        granting: &str,
        done: Result<String, Refusal>,
    ) -> ToolResult {
        let (verdict, clause, text) = match done {
            Ok(text) => (Verdict::Done, granting, text),
            Err(Refusal::Failed(why)) => (Verdict::Failed, granting, why),
            Err(Refusal::Denied { clause, why }) => (
                Verdict::Denied,
                clause,
                format!("Denied by the contract (clause: {clause}): {why}."),
            ),
        };
        (self.sink)(&Event::ToolCall(CallReport {
            step: step.into(),
            tool: clip(tool, 100).into(),
            arguments: clipped(arguments),
            verdict,
            clause: clause.into(),
            result: clip_middle(&text, MAX_RECORDED_BYTES).into(),
        }));
        ToolResult {
            text,
            is_error: verdict != Verdict::Done,
        }
    }

    /// Waits until no change is under way, so that the journal is complete. A read is not
    /// waited for, unless a command could still be running.
    pub async fn settle(&self) {
        if self.journal.is_some() || self.shell.is_some() {
            drop(self.turn.write().await);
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
