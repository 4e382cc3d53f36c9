//! Runs a stage's passes: in bounded numbers, each within its time, and each reported however
//! it ends.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;

use super::PreparedStage;
use super::answers::answers_in;
use super::cancellation::timed_out;
use super::executor::Executor;
use super::lifecycle::Run;
use super::panel::{ModelStage, Worker};
use super::passes::PlannedPass;
use crate::backend::{self, Backend, Meter, PassContext, Prefixes};
use crate::config::Host;
use crate::gate::{self, AnswerForm, Dispatcher, Gate};
use crate::model::Prompt;
use crate::review::{self, Answer, PassResult};
use crate::types::{Event, Failure, PassId, Status, StepReport};

/// After this many errors in a row, a backend's remaining passes are not tried.
const MAX_ERRORS_IN_A_ROW: usize = 8;

pub(super) struct BackendConnection {
    backend: Box<dyn Backend>,
    prefixes: Prefixes,
    errors_in_a_row: AtomicUsize,
}

impl ModelStage {
    /// Checks that each backend has its key or its program. Nothing is sent.
    pub(super) fn connect(&self, host: &Host) -> Result<(), Failure> {
        if self.connections.get().is_some() {
            return Ok(());
        }
        let mut connections = Vec::new();
        for plan in &self.plans {
            connections.push(BackendConnection {
                backend: backend::connect(plan, host)?,
                prefixes: Prefixes::default(),
                errors_in_a_row: AtomicUsize::new(0),
            });
        }
        self.connections.get_or_init(|| connections);
        Ok(())
    }
}

/// A pass that is to be run.
pub(super) struct Pass {
    pub id: PassId,
    /// The index of its backend among the stage's plans.
    pub member: usize,
    pub form: AnswerForm,
}

pub(super) struct Scheduler<'a> {
    pub run: &'a Run<'a>,
    pub prepared: &'a PreparedStage,
    /// Each backend, and its gate to this stage's view. A run with nothing to ask has none.
    members: Vec<(&'a BackendConnection, Arc<Gate>)>,
    /// In a chain that can write, how the first pass that failed ended. No other starts after it.
    halted: OnceLock<Failure>,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(
        executor: &Executor<'a>,
        prepared: &'a PreparedStage,
    ) -> Result<Scheduler<'a>, Failure> {
        let (run, stage) = (executor.run, &prepared.stage);
        let inputs = prepared.call.arguments.inputs_by_level();
        let mut members = Vec::new();
        for (connection, plan) in stage
            .connections
            .get()
            .into_iter()
            .flatten()
            .zip(&stage.plans)
        {
            let view = prepared.view.clone();
            let gate = Gate::new(plan.clone(), run.host, view, executor.shared.clone())?;
            let gate = gate.for_model(&inputs, prepared.attachments.clone())?;
            members.push((connection, Arc::new(gate)));
        }
        Ok(Scheduler {
            run,
            prepared,
            members,
            halted: OnceLock::new(),
        })
    }

    /// Runs the stage's planned passes. The results are in their order, whichever finished first.
    pub(super) async fn run_steps(&self) -> Vec<PassResult> {
        let parts = self.prepared.passes.chunk_by(|a, b| a.number == b.number);
        let results = join_all(parts.map(|passes| self.run_part(passes))).await;
        results.into_iter().flatten().collect()
    }

    /// Waits for the tool calls under way, and ends the stage's sandboxes.
    pub(super) async fn settle(&self) -> Result<(), Failure> {
        let pass = PassId {
            stage: self.prepared.call.label.clone(),
            step: "end".into(),
            ..PassId::default()
        };
        let gates: Vec<_> = self.members.iter().map(|(_, gate)| gate).collect();
        gate::settle(&gates, &pass).await
    }

    async fn run_part(&self, passes: &[PlannedPass]) -> Vec<PassResult> {
        if !self.prepared.stage.is_chain {
            return join_all(passes.iter().map(|pass| self.run_planned(pass, &[]))).await;
        }
        let step_of = |pass: &PlannedPass| &self.prepared.worker(pass).group.name;
        let mut earlier = Vec::new();
        for step in passes.chunk_by(|a, b| step_of(a) == step_of(b)) {
            let results = join_all(step.iter().map(|pass| self.run_planned(pass, &earlier))).await;
            earlier.extend(results);
        }
        earlier
    }

    /// `earlier` holds the results of a chain's steps so far.
    async fn run_planned(&self, planned: &PlannedPass, earlier: &[PassResult]) -> PassResult {
        let prepared = self.prepared;
        let worker = prepared.worker(planned);
        let pass = Pass {
            id: prepared.id_of(planned),
            member: worker.member,
            form: prepared.answer_form(worker),
        };
        let prompt = || {
            let mut prompt = prepared.prompt_of(planned)?;
            let (digest, secrets) = (self.digest(worker, earlier), &self.run.secrets);
            prompt.own.append("\n\n", secrets.for_model(digest.trim()));
            Ok(prompt)
        };
        let mut result = self.run_pass(pass, prompt).await;
        result.worker = planned.worker;
        let steps = prepared.steps_of(planned).into_iter();
        result.steps = steps.map(|step| step.name.clone()).collect();
        result
    }

    /// What a step of a chain is told of the steps before it. Members of a panel do not see each
    /// other's work, or their agreement would mean nothing.
    fn digest(&self, worker: &Worker, earlier: &[PassResult]) -> String {
        let may_see = |result: &&PassResult| {
            let other = &self.prepared.stage.workers[result.worker];
            other.member == worker.member || other.group.is_assigned || worker.group.is_assigned
        };
        let visible: Vec<_> = earlier.iter().filter(may_see).collect();
        if self.prepared.review.is_some() {
            return review::digest(&visible);
        }
        match answers_in(&visible) {
            answers if answers.is_empty() => answers,
            answers => format!("The results of the earlier steps:\n\n{answers}"),
        }
    }

    /// The prompt is built only when the pass's turn comes, so waiting passes cost no memory.
    pub(super) async fn run_pass(
        &self,
        pass: Pass,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
    ) -> PassResult {
        let run = self.run;
        let plan = &self.prepared.stage.plans[pass.member];
        let (connection, _) = self.members[pass.member];
        let label = pass.id.to_string();
        let meter = Arc::new(Meter::new(&run.ledger, plan.budget, &label, &run.sink));
        let mut files_read = BTreeMap::new();
        let work = async {
            let conversing = self.converse(&pass, &meter, prompt, &mut files_read);
            let answer = run.violated.run_until_cancelled(conversing).await;
            answer
                .ok_or_else(|| Failure::error("stopped, since another step ended in a violation"))?
        };
        let (answer, error) = meter.conclude(run.cancellation.or(work).await);
        let status = error.as_ref().map_or(Status::Ok, |failure| failure.status);
        match status {
            Status::Ok => connection.errors_in_a_row.store(0, Relaxed),
            Status::Error => {
                connection.errors_in_a_row.fetch_add(1, Relaxed);
            }
            Status::Violation => run.violated.cancel(),
            _ => {}
        }
        if status != Status::Ok && self.prepared.stage.is_chain && self.prepared.stage.writes() {
            let message = format!("not started, since `{label}` did not finish");
            let _ = self.halted.set(Failure::new(status, message));
        }
        let tally = std::mem::take(&mut *meter.tally());
        if let Some(script) = &run.script {
            let mut script = script.lock().expect("no pass panics");
            script.steps.insert(label.clone(), tally.transcript);
        }
        let report = StepReport {
            part: pass.id.part.unwrap_or(1),
            stage: pass.id.stage.name(),
            name: pass.id.step,
            backend: plan.backend.clone(),
            model: tally.model.or(plan.model.clone()),
            status,
            cached: false,
            usage: tally.usage,
            error,
        };
        (run.sink)(&Event::StepFinished {
            step: label,
            report: report.clone(),
        });
        PassResult {
            report,
            answer,
            files_read,
            ..PassResult::default()
        }
    }

    /// Waits for a free slot, and has the backend carry the pass out within its time.
    async fn converse(
        &self,
        pass: &Pass,
        meter: &Arc<Meter>,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
        files_read: &mut BTreeMap<String, String>,
    ) -> Result<Answer, Failure> {
        let plan = &self.prepared.stage.plans[pass.member];
        let (connection, gate) = &self.members[pass.member];
        let _slot = self.run.slots.acquire().await;
        if let Some(failure) = self.halted.get() {
            return Err(failure.clone());
        }
        if connection.errors_in_a_row.load(Relaxed) >= MAX_ERRORS_IN_A_ROW {
            let message = format!("not tried, since {} keeps failing", plan.backend);
            return Err(Failure::error(message));
        }
        (self.run.sink)(&Event::StepStarted {
            step: pass.id.to_string(),
        });
        let prompt = prompt()?;
        let rule_files = self.prepared.rule_files.clone();
        let dispatcher = Arc::new(Dispatcher::new(gate, &pass.id, &pass.form, rule_files));
        let context = PassContext {
            plan,
            host: self.run.host,
            prompt: &prompt,
            dispatcher: &dispatcher,
            meter,
        };
        let backend = &*connection.backend;
        let _lets_others_start = connection.prefixes.wait_for_cache(backend, context).await;
        let seconds = plan.budget.seconds;
        let answer = meter
            .within(Duration::from_secs(seconds), backend.run(context))
            .await;
        *files_read = dispatcher.take_files_read();
        answer
            .or_else(|| dispatcher.conclusion())
            .ok_or_else(|| timed_out("step", seconds))?
    }
}
