//! Runs a stage's passes: in bounded numbers, each within its time, and each reported however
//! it ends.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::answers::answers_in;
use super::cancellation::timed_out;
use super::compile::in_stage;
use super::executor::Executor;
use super::lifecycle::Run;
use super::panel::{Member, PlanId, Worker};
use super::passes::PlannedPass;
use super::{CompiledStage, PreparedStage};
use crate::backend::{self, Backend, Meter, PassContext, Prefixes};
use crate::config::Host;
use crate::gate::{self, Dispatcher, Gate, PassSetup};
use crate::model::Prompt;
use crate::review::{self, Answer, AnswerList, PassResult};
use crate::types::{Event, Failure, PassId, Status, StepReport};

/// After this many errors in a row, a backend's remaining passes are not tried.
const MAX_ERRORS_IN_A_ROW: usize = 8;

/// The backend of each of a run's plans.
pub(super) struct Connections(HashMap<PlanId, BackendConnection>);

struct BackendConnection {
    backend: Box<dyn Backend>,
    prefixes: Prefixes,
    errors_in_a_row: AtomicUsize,
}

impl Connections {
    /// Checks that each backend of these stages has its key or its program. Nothing is sent.
    pub(super) fn open(stages: &[&CompiledStage], host: &Host) -> Result<Connections, Failure> {
        let mut connections = HashMap::new();
        for stage in stages {
            for member in stage.members() {
                let connected = backend::connect(&member.plan, host);
                let connection = BackendConnection {
                    backend: connected.map_err(|why| in_stage(&stage.label, why))?,
                    prefixes: Prefixes::default(),
                    errors_in_a_row: AtomicUsize::new(0),
                };
                connections.insert(member.id, connection);
            }
        }
        Ok(Connections(connections))
    }
}

/// A pass that is to be run.
pub(super) struct Pass<'a> {
    pub id: PassId,
    pub member: &'a Member,

    pub answer_schema: Option<&'a Value>,
    pub list: Option<AnswerList>,
}

pub(super) struct Scheduler<'a> {
    pub run: &'a Run<'a>,
    pub prepared: &'a PreparedStage,

    /// The gate through which each member reaches this stage's view of the workspace.
    gates: HashMap<PlanId, Arc<Gate>>,
    /// In a chain that can write, how the first pass that failed ended. No other starts after it.
    halted: OnceLock<Failure>,
}

impl<'a> Scheduler<'a> {
    pub(super) fn new(
        executor: &Executor<'a>,
        prepared: &'a PreparedStage,
    ) -> Result<Scheduler<'a>, Failure> {
        let run = executor.run;
        let mut gates = HashMap::new();
        for Member { id, plan } in &prepared.stage.members {
            // A run with nothing to ask connects no backend.
            if run.connections.0.contains_key(id) {
                let view = prepared.view.clone();
                let gate = Gate::new(plan.clone(), run.host, view, executor.shared.clone())?
                    .with_limits(&prepared.inputs_by_level, &run.call_counts)?;
                let gate = gate.with_attachments(prepared.attachments.clone());
                gates.insert(*id, Arc::new(gate));
            }
        }
        Ok(Scheduler {
            run,
            prepared,
            gates,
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
            stage: self.prepared.label.clone(),
            step: "end".into(),
            ..PassId::default()
        };
        gate::settle(&Vec::from_iter(self.gates.values()), &pass).await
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
            member: &worker.member,

            answer_schema: planned.answer_schema.as_deref(),
            list: prepared.review.is_some().then_some(review::FINDINGS),
        };
        let prompt = || {
            let mut prompt = prepared.prompt_of(planned)?;
            let digest = self.digest(worker, earlier);
            prompt
                .own
                .append("\n\n", prepared.view.rules.secrets.for_model(digest.trim()));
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
            other.member.id == worker.member.id
                || other.group.is_assigned
                || worker.group.is_assigned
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
        pass: Pass<'_>,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
    ) -> PassResult {
        let run = self.run;
        let (plan, connection) = (&pass.member.plan, &self.run.connections.0[&pass.member.id]);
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
        pass: &Pass<'_>,
        meter: &Arc<Meter>,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
        files_read: &mut BTreeMap<String, String>,
    ) -> Result<Answer, Failure> {
        let Member { id, plan } = pass.member;
        let connection = &self.run.connections.0[id];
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
        let setup = PassSetup {
            answer_schema: pass.answer_schema,
            list: pass.list,
            rule_files: self.prepared.rule_files.clone(),
        };
        let dispatcher = Arc::new(Dispatcher::new(&self.gates[id], &pass.id, setup));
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
