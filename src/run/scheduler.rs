//! Runs a stage's passes: in bounded numbers, each within its time, and each reported however
//! it ends.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::cancellation::timed_out;
use super::digest::digest;
use super::lifecycle::Run;
use super::panel::Assignment;
use super::stage::{PlannedPass, Stage};
use crate::backend::{self, Backend, Meter, PassContext, Prefixes};
use crate::config::Host;
use crate::gate::{Dispatcher, Gate, SeenCall};
use crate::model::Prompt;
use crate::plan::Plan;
use crate::types::{Event, Failure, PassId, Status, StepReport};

/// After this many errors in a row, a backend's remaining passes are not tried.
const MAX_ERRORS_IN_A_ROW: usize = 8;

/// The backend of each of a run's plans.
pub(crate) struct Connections(Vec<Connection>);

struct Connection {
    plan: Arc<Plan>,
    backend: Box<dyn Backend>,
    prefixes: Prefixes,
    errors_in_a_row: AtomicUsize,
}

impl Connections {
    /// Checks that each backend has its key or its program. Nothing is sent.
    pub(crate) fn open(plans: &[Arc<Plan>], host: &Host) -> Result<Connections, Failure> {
        let mut connections = Vec::new();
        for plan in plans {
            let backend = backend::connect(plan, host)?;
            connections.push(Connection {
                plan: plan.clone(),
                backend,
                prefixes: Prefixes::default(),
                errors_in_a_row: AtomicUsize::new(0),
            });
        }
        Ok(Connections(connections))
    }
}

/// A pass that is to be run.
pub(crate) struct Pass<'a> {
    pub id: PassId,
    pub plan: &'a Arc<Plan>,
    /// Counted from 0.
    pub part: usize,
    pub answer_schema: Option<&'a Value>,
}

pub(crate) struct PassResult {
    pub id: PassId,
    pub plan: Arc<Plan>,
    pub report: StepReport,
    /// It is there also if the pass ran out of budget, and said how far it got.
    pub answer: Option<Value>,
    /// The names of the steps that it carried.
    pub steps: Vec<String>,
    /// What its tools showed it.
    pub calls: Vec<SeenCall>,
}

/// A backend, and the gate through which it reaches this stage's view of the workspace.
struct Member<'a> {
    connection: &'a Connection,
    gate: Arc<Gate>,
}

pub(crate) struct Scheduler<'a> {
    run: &'a Run<'a>,
    pub stage: &'a Stage,
    members: Vec<Member<'a>>,
    /// In a chain that can write, how the first pass that failed ended. No other starts after it.
    halted: OnceLock<Failure>,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(
        run: &'a Run,
        stage: &'a Stage,
        connections: &'a Connections,
    ) -> Result<Scheduler<'a>, Failure> {
        let plans = stage.plans();
        let mut members = Vec::new();
        for connection in &connections.0 {
            if plans.iter().any(|plan| Arc::ptr_eq(plan, &connection.plan)) {
                let gate = Gate::new(
                    connection.plan.clone(),
                    run.host,
                    stage.view.clone(),
                    run.shared.clone(),
                )?;
                members.push(Member {
                    connection,
                    gate: gate.into(),
                });
            }
        }
        Ok(Scheduler {
            run,
            stage,
            members,
            halted: OnceLock::new(),
        })
    }

    /// Runs the stage's passes. The results of the cache come first. The others are in the order
    /// of parts, steps and backends, whichever finished first.
    pub(crate) async fn run_steps(&self) -> Vec<PassResult> {
        let stage = self.stage;
        let mut results = match &stage.cache {
            Some(cache) => cache.results(stage),
            None => Vec::new(),
        };
        let parts = stage.passes.chunk_by(|a, b| a.number == b.number);
        let live = join_all(parts.map(|passes| self.run_part(passes))).await;
        results.extend(live.into_iter().flatten());
        results
    }

    /// Waits until no tool call is changing the workspace.
    pub(crate) async fn settle(&self) {
        for member in &self.members {
            member.gate.settle().await;
        }
    }

    async fn run_part(&self, passes: &[PlannedPass]) -> Vec<PassResult> {
        if !self.stage.is_chain {
            return join_all(passes.iter().map(|pass| self.run_planned(pass, &[]))).await;
        }
        let mut earlier = Vec::new();
        for step in passes.chunk_by(|a, b| a.assignment == b.assignment) {
            let results = join_all(step.iter().map(|pass| self.run_planned(pass, &earlier))).await;
            earlier.extend(results);
        }
        earlier
    }

    /// Runs one pass, and keeps it in the cache at once, so that a run that is stopped loses none.
    async fn run_planned(&self, planned: &PlannedPass, earlier: &[PassResult]) -> PassResult {
        let stage = self.stage;
        let assignment = &stage.assignments[planned.assignment];
        let pass = Pass {
            id: stage.id_of(planned),
            plan: &planned.plan,
            part: planned.number,
            answer_schema: planned.answer_schema.as_deref(),
        };
        let prompt = || {
            let mut prompt = stage.prompt_of(planned)?;
            let visible: Vec<_> = earlier
                .iter()
                .filter(|result| self.may_see(assignment, &planned.plan, result))
                .collect();
            let digest = digest(&visible, &stage.capability.output);
            prompt.own = format!("{}\n\n{digest}", prompt.own).trim().into();
            Ok(prompt)
        };
        let mut result = self.run_pass(pass, prompt).await;
        let steps = stage.steps_of(planned).into_iter();
        result.steps = steps.map(|step| step.name.clone()).collect();
        if let Some(cache) = &stage.cache
            && let Err(error) = cache.save(stage, planned, &result)
        {
            self.run
                .notice(format!("this review is not cached: {error}"));
        }
        result.calls = Vec::new();
        result
    }

    /// Whether a pass of a chain is given an earlier result. Members of a panel do not see each
    /// other's work, or their agreement would mean nothing.
    fn may_see(&self, assignment: &Assignment, plan: &Arc<Plan>, earlier: &PassResult) -> bool {
        let mut assignments = self.stage.assignments.iter();
        Arc::ptr_eq(plan, &earlier.plan)
            || assignment.explicit
            || assignments.any(|other| other.explicit && other.name == earlier.id.step)
    }

    /// The prompt is built only when the pass's turn comes, so waiting passes cost no memory.
    pub(crate) async fn run_pass(
        &self,
        pass: Pass<'_>,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
    ) -> PassResult {
        let run = self.run;
        let member = self
            .members
            .iter()
            .find(|member| Arc::ptr_eq(&member.connection.plan, pass.plan));
        let member = member.expect("each plan of a stage with passes is connected");
        let label = pass.id.to_string();
        let meter = Arc::new(Meter::new(&run.ledger, pass.plan.budget, &label, &run.sink));
        let mut calls = Vec::new();
        let work = async {
            let conversing = self.converse(&pass, member, &meter, prompt, &mut calls);
            match run.violated.run_until_cancelled(conversing).await {
                Some(answer) => answer,
                None => Err(Failure::error(
                    "stopped, since another step ended in a violation",
                )),
            }
        };
        let (mut answer, error) = meter.conclude(run.cancellation.or(work).await);
        if let Some(answer) = &mut answer {
            run.secrets.mask_json(answer);
        }
        let status = error.as_ref().map_or(Status::Ok, |failure| failure.status);
        match status {
            Status::Ok => member.connection.errors_in_a_row.store(0, Relaxed),
            Status::Error => {
                member.connection.errors_in_a_row.fetch_add(1, Relaxed);
            }
            Status::Violation => run.violated.cancel(),
            _ => {}
        }
        if status != Status::Ok && self.stage.is_chain && run.shared.journal.is_some() {
            let message = format!("not started, since `{label}` did not finish");
            let _ = self.halted.set(Failure::new(status, message));
        }
        let tally = std::mem::take(&mut *meter.tally());
        if let Some(script) = &run.script {
            script
                .lock()
                .expect("no pass panics")
                .steps
                .insert(label.clone(), tally.transcript);
        }
        let report = StepReport {
            name: pass.id.step.clone(),
            part: pass.part + 1,
            stage: self.stage.name(),
            backend: pass.plan.backend.clone(),
            model: tally.model.or(pass.plan.model.clone()),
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
            id: pass.id,
            plan: pass.plan.clone(),
            report,
            steps: Vec::new(),
            calls,
            answer,
        }
    }

    /// Waits for a free slot, and has the backend carry the pass out within its time.
    async fn converse(
        &self,
        pass: &Pass<'_>,
        member: &Member<'_>,
        meter: &Arc<Meter>,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
        calls: &mut Vec<SeenCall>,
    ) -> Result<Value, Failure> {
        let _slot = self.run.slots.acquire().await;
        if let Some(failure) = self.halted.get() {
            return Err(failure.clone());
        }
        if member.connection.errors_in_a_row.load(Relaxed) >= MAX_ERRORS_IN_A_ROW {
            return Err(Failure::error(format!(
                "not tried, since {} keeps failing",
                pass.plan.backend
            )));
        }
        (self.run.sink)(&Event::StepStarted {
            step: pass.id.to_string(),
        });
        let prompt = prompt()?;
        let dispatcher = Arc::new(Dispatcher::new(&member.gate, &pass.id, pass.answer_schema));
        let context = PassContext {
            plan: pass.plan,
            host: self.run.host,
            prompt: &prompt,
            dispatcher: &dispatcher,
            meter,
        };
        let Connection {
            backend, prefixes, ..
        } = member.connection;
        let _lets_others_start = prefixes.wait_for_cache(&**backend, context).await;
        let seconds = pass.plan.budget.seconds;
        let answer = match meter
            .within(Duration::from_secs(seconds), backend.run(context))
            .await
        {
            Some(answer) => answer,
            None => dispatcher
                .conclusion()
                .unwrap_or_else(|| Err(timed_out("step", seconds))),
        };
        *calls = dispatcher.take_seen_calls();
        answer
    }
}
