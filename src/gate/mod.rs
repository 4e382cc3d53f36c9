//! The one gate: it decides, carries out and records every tool call, on every backend.

mod answer;
mod dispatcher;
mod files;
mod freshness;
mod limits;
mod opened;
mod refusal;
mod reporter;
pub(crate) mod serve;
pub(crate) mod servers;
mod shared;
mod shell;
mod submit;
mod text_edit;
mod tools;
mod walls;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

pub(crate) use self::dispatcher::{AnswerForm, Dispatcher};
use self::files::Files;
use self::refusal::Refusal;
use self::reporter::{FinishedCall, MAX_RECORDED_BYTES, Reporter};
pub(crate) use self::shared::SharedByGates;
use self::shell::{JudgedCommand, Shell, ShellCommand};
pub(crate) use self::submit::{SUBMIT, moved_to};
pub(crate) use self::tools::Attachments;
use self::tools::{CallContext, ToolOutput};
use crate::base::text::clip;
use crate::config::Host;
use crate::model::ToolSpec;
use crate::plan::Plan;
use crate::types::{Clause, Contract, Effect, Effects, Failure, OwnTool, PassId, Tool, tool_list};
use crate::workspace::{RelPath, View};

/// A stage's command gives its output to a later stage, so far more of it is kept than for a model.
const MAX_STAGE_OUTPUT_BYTES: usize = 1 << 20;

/// Hands each call of one plan to the files, the shell or a server, and records how it ended.
pub(crate) struct Gate {
    plan: Arc<Plan>,
    /// What the stage's prompt was made from. The tools get the same rules over the draft.
    view: View,
    /// The folders of `--allow-dir`.
    opened: Vec<View>,
    shared: Arc<SharedByGates>,
    reporter: Reporter,
    /// Made for the first call, which may have to wait for the draft.
    files: OnceCell<Arc<Files>>,
    shell: Option<Arc<Shell>>,
    attachments: Arc<Attachments>,
    /// The plan's. For a model, the inputs that its limits name are filled in.
    contract: Contract,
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
        shared: Arc<SharedByGates>,
    ) -> Result<Gate, Failure> {
        let mut opened = Vec::new();
        for folder in &plan.flags.allowed_folders {
            opened.push(opened::view_of(folder, host, &plan)?);
        }
        let shell = plan
            .shell
            .as_ref()
            .map(|rights| Shell::new(host, &plan, rights, &view, &opened))
            .transpose()?;
        Ok(Gate {
            reporter: Reporter::new(&plan, shared.sink.clone(), view.rules.secrets.clone()),
            contract: plan.contract.clone(),
            plan,
            view,
            opened,
            shared,
            files: OnceCell::new(),
            shell: shell.map(Arc::new),
            attachments: Arc::default(),
        })
    }

    /// Readies it for a model's calls. `inputs` has the stage's own, then its workflow's, and so on.
    pub(crate) fn for_model(
        mut self,
        inputs: &[Map<String, Value>],
        attachments: Arc<Attachments>,
    ) -> Result<Gate, Failure> {
        self.contract.fill_limits(inputs).map_err(Failure::error)?;
        self.attachments = attachments;
        Ok(self)
    }

    async fn files(&self) -> Result<&Arc<Files>, Failure> {
        let open = async || {
            let mut view = self.view.clone();
            let mut draft = None;
            if let Some(pending) = &self.shared.draft {
                view.tree = draft.insert(pending.ready().await?).tree()?.into();
            }
            let files = Arc::new(Files {
                plan: self.plan.clone(),
                view,
                draft,
                reporter: self.reporter.clone(),
                readings: self.shared.readings.clone(),
            });
            if let Some(shell) = &self.shell {
                shell.start_early(files.clone());
            }
            Ok(files)
        };
        self.files.get_or_try_init(open).await
    }

    /// Carries out and records a model's call.
    async fn call(self: &Arc<Self>, pass: &PassId, name: &str, arguments: Value) -> FinishedCall {
        let own = Tool::parse_or_command(name)
            .filter(|tool| tool.server().is_none())
            .filter(|tool| self.plan.granted.contains(tool));
        let Some(tool) = own.or_else(|| self.shared.servers.tool_named(name, &self.plan)) else {
            return self.deny(pass, name, &arguments);
        };
        let arguments = match self.admit(&tool, &arguments) {
            Ok(complete) => complete,
            Err(refusal) => return self.reporter.refuse(pass, tool.name(), &arguments, refusal),
        };
        let (gate, called, given) = (self.clone(), tool.clone(), arguments.clone());
        let work = async move |context: CallContext| match &called {
            Tool::Own(own) if called.writes() => {
                let mut late = String::new();
                if let Some(shell) = &context.shell {
                    late = shell.catch_up(&context.files, &context.pass).await?;
                }
                let mut output = tools::call(*own, given, context).await?;
                output.text += &late;
                Ok(output)
            }
            Tool::Own(own) => opened::call(&gate.opened, *own, given, context)
                .await
                .map_err(|refusal| gate.point_to_shell(refusal)),
            Tool::Command(_) => tools::command::call(&called, &given, context).await,
            Tool::Server { .. } => {
                let calling = gate.shared.servers.call(
                    &called,
                    given,
                    &gate.plan,
                    &gate.reporter,
                    &context.abandoned,
                );
                calling.await.map(ToolOutput::from)
            }
        };
        self.carry_out(pass, tool, arguments, work).await
    }

    /// Carries out and records the command of a workflow's stage, as a call of `shell_exec`. Gives
    /// how it ended, with its output masked. An error means that it was denied or could not be run.
    pub(crate) async fn run_for_stage(
        self: &Arc<Self>,
        pass: &PassId,
        words: Vec<String>,
    ) -> Result<JudgedCommand, Failure> {
        let line = shlex::try_join(words.iter().map(String::as_str))
            .map_err(|_| Failure::error("a word of the command has a NUL byte"))?;
        let arguments = json!({"command": line});
        self.note_start(pass, shell::TOOL, &arguments);
        let command = ShellCommand {
            words,
            time_limit: Duration::from_secs(self.plan.budget.seconds),
            max_output_bytes: MAX_STAGE_OUTPUT_BYTES,
            is_manifests_tool: false,
        };
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let work = async move |context: CallContext| {
            let ran = context.run_command(command).await?;
            let _ = sender.send(ran.clone());
            Ok(ran.into_output())
        };
        let tool = Tool::Own(OwnTool::ShellExec);
        let called = self.carry_out(pass, tool, arguments, work).await;
        self.reporter.check()?;
        let mut ran = receiver
            .await
            .map_err(|_| Failure::error(called.result.text.as_str()))?;
        ran.output = self.reporter.secrets.mask(&ran.output).into_owned();
        Ok(ran)
    }

    /// Does a call's work in its turn. The work is a task of its own: if the caller gives up, a
    /// command is killed, but what it has changed is still put back.
    async fn carry_out<F: Future<Output = Result<ToolOutput, Refusal>> + Send>(
        self: &Arc<Self>,
        pass: &PassId,
        tool: Tool,
        arguments: Value,
        work: impl FnOnce(CallContext) -> F + Send + 'static,
    ) -> FinishedCall {
        let is_required = self.plan.contract.requires.contains(&tool);
        let clause = if is_required {
            Clause::Requires
        } else {
            Clause::Allows
        };
        let files = match self.files().await {
            Ok(files) => files.clone(),
            Err(failure) => {
                let refusal = self.reporter.break_down(failure);
                return self.reporter.refuse(pass, tool.name(), &arguments, refusal);
            }
        };
        let changes_draft = tool.writes() || tool.can(Effect::Run);
        let turn: Box<dyn Send> = if changes_draft {
            Box::new(self.shared.turn.clone().write_owned().await)
        } else {
            Box::new(self.shared.turn.clone().read_owned().await)
        };
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        let context = CallContext {
            files: files.clone(),
            shell: self.shell.clone(),
            pass: pass.clone(),
            attachments: self.attachments.clone(),
            abandoned,
        };
        let name = tool.name().to_owned();
        let task = tokio::spawn(async move {
            let (_turn, pass) = (turn, context.pass.clone());
            let draft = files.draft.as_ref().filter(|_| changes_draft);
            let marked = draft.map(|draft| (draft, draft.mark()));
            let mut result = work(context).await;
            if let Some((draft, mark)) = marked {
                let changes = draft.changes_since(mark);
                files
                    .readings
                    .note_changes(&pass, &changes, |path| draft.was_saved_since_start(path));
                if let Ok(output) = &mut result {
                    let paths = changes.into_iter().map(|change| change.path);
                    output.files.extend(paths.filter_map(RelPath::new));
                }
            }
            files
                .reporter
                .finish(&pass, tool.name(), &arguments, clause, result)
        });
        task.await.unwrap_or_else(|error| {
            let crash = Refusal::Failed(format!("The tool crashed: {error}"));
            self.reporter.refuse(pass, &name, &Value::Null, crash)
        })
    }

    /// A path outside the workspace may be a file that a command wrote, such as a log in `/tmp`.
    fn point_to_shell(&self, mut refusal: Refusal) -> Refusal {
        if let Refusal::Denied {
            clause: Clause::Workspace,
            why,
        } = &mut refusal
        {
            why.push_str("; the user can open its folder with --allow-dir DIR");
            if self.plan.granted.contains(&Tool::Own(OwnTool::ShellExec)) {
                why.push_str("; if a command wrote it, read it with shell_exec");
            }
        }
        refusal
    }

    /// Reports that a call begins.
    fn note_start(&self, pass: &PassId, name: &str, arguments: &Value) {
        self.reporter
            .start(pass, &servers::contract_name(name, &self.plan), arguments);
    }

    /// Answers a call to a tool that the plan does not grant, under any agent's name for it.
    fn deny(&self, pass: &PassId, name: &str, arguments: &Value) -> FinishedCall {
        let known = self.plan.withheld.keys().find(|tool| tool.answers_to(name));
        let mut candidates = known.cloned().into_iter().chain(Tool::equivalents(name));
        let withheld = candidates.find_map(|tool| self.plan.withheld.get_key_value(&tool));
        let clause = withheld.map_or(Clause::NotGranted, |(_, clause)| *clause);
        let cause = match withheld.and_then(|(tool, _)| self.plan.flags.policy_against(tool)) {
            Some(policy) => format!(", by the policy in {}", policy.file),
            None => String::new(),
        };
        let why = format!(
            "`{}` is not available{cause}. The granted tools are: {}",
            clip(name, 100),
            tool_list(&(&self.plan.granted - &self.shared.servers.absent))
        );
        let (name, denial) = (
            servers::contract_name(name, &self.plan),
            Refusal::Denied { clause, why },
        );
        self.reporter.refuse(pass, &name, arguments, denial)
    }
}

/// Ends a stage, given all of its gates: waits for the calls under way, ends the sandboxes, and
/// takes the last look at what their commands have changed. `pass` is what that is recorded under.
pub(crate) async fn settle(gates: &[&Arc<Gate>], pass: &PassId) -> Result<(), Failure> {
    // A read is not waited for, unless a command or a server's call could still be running.
    let is_active =
        |gate: &&&Arc<Gate>| gate.shared.draft.is_some() || !gate.plan.servers.is_empty();
    let Some(first) = gates.iter().find(is_active) else {
        return Ok(());
    };
    let _turn = first.shared.turn.write().await;
    let mut used = None;
    for gate in gates {
        if let Some(shell) = &gate.shell
            && shell.stop().await
        {
            used = gate.files.get();
        }
    }
    let Some(files) = used else {
        return Ok(());
    };
    if files
        .plan
        .shell
        .as_ref()
        .is_some_and(|rights| rights.applies_ignored)
    {
        *first
            .shared
            .applies_ignored
            .lock()
            .expect("no holder panics") = Some(files.clone());
    }
    match shell::judge_last_changes(files, pass).await {
        Ok(()) => Ok(()),
        Err(_) => files.reporter.check(),
    }
}
