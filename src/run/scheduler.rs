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
use super::stage::Stage;
use crate::backend::{self, Backend, Meter, PassContext, Prefixes};
use crate::config::Host;
use crate::gate::{Dispatcher, Gate};
use crate::model::Prompt;
use crate::plan::Plan;
use crate::types::{Event, Failure, PassId, Status, StepReport};

/// After this many errors in a row, a backend's remaining passes are not tried.
const MAX_ERRORS_IN_A_ROW: usize = 8;

/// The backend of each of a run's plans.
pub struct Connections(Vec<Connection>);

struct Connection {
    plan: Arc<Plan>,
    backend: Box<dyn Backend>,
    prefixes: Prefixes,
    errors_in_a_row: AtomicUsize,
}

impl Connections {
    /// Checks that each backend has its key or its program. Nothing is sent.
    pub fn open(plans: &[Arc<Plan>], host: &Host) -> Result<Connections, Failure> {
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
pub struct Pass<'a> {
    pub id: PassId,
    pub plan: &'a Arc<Plan>,
    /// Counted from 0.
    pub part: usize,
    pub answer_schema: Option<&'a Value>,
}

pub struct PassResult {
    pub id: PassId,
    pub plan: Arc<Plan>,
    pub report: StepReport,
    /// It is there also if the pass ran out of budget, and said how far it got.
    pub answer: Option<Value>,
}

/// A backend, and the gate through which it reaches this stage's view of the workspace.
struct Member<'a> {
    connection: &'a Connection,
    gate: Arc<Gate>,
}

pub struct Scheduler<'a> {
    run: &'a Run<'a>,
    pub stage: &'a Stage,
    members: Vec<Member<'a>>,
    /// In a chain that can write, how the first pass that failed ended. No other starts after it.
    halted: OnceLock<Failure>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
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

    /// Runs every step on every part. The results are in the order of parts, steps and backends,
    /// whichever finished first.
    pub async fn run_steps(&self) -> Vec<PassResult> {
        let parts = 0..self.stage.selection.parts.len();
        let results = join_all(parts.map(|part| self.run_part(part))).await;
        results.into_iter().flatten().collect()
    }

    /// Waits until no tool call is changing the workspace.
    pub async fn settle(&self) {
        for member in &self.members {
            member.gate.settle().await;
        }
    }

    async fn run_part(&self, part: usize) -> Vec<PassResult> {
        let assignments = &self.stage.assignments;
        if !self.stage.is_chain {
            let steps = assignments
                .iter()
                .map(|assignment| self.run_step(assignment, part, &[]));
            return join_all(steps).await.into_iter().flatten().collect();
        }
        let mut earlier = Vec::new();
        for assignment in assignments {
            let results = self.run_step(assignment, part, &earlier).await;
            earlier.extend(results);
        }
        earlier
    }

    /// Runs one step on one part, on each of its backends.
    async fn run_step(
        &self,
        assignment: &Assignment,
        part: usize,
        earlier: &[PassResult],
    ) -> Vec<PassResult> {
        let stage = self.stage;
        let step = &assignment.step;
        let passes = assignment.plans.iter().map(|plan| {
            let pass = Pass {
                id: stage.pass_id(&step.name, Some(part), plan),
                plan,
                part,
                answer_schema: stage.answer_schemas.get(part).map(Arc::as_ref),
            };
            self.run_pass(pass, move || {
                let mut prompt = stage.prompts.render(
                    plan,
                    &step.prompt,
                    &stage.selection.parts[part].text(),
                )?;
                let visible: Vec<_> = earlier
                    .iter()
                    .filter(|result| self.may_see(assignment, plan, result))
                    .collect();
                let digest = digest(&visible, &stage.capability.output);
                prompt.own = format!("{}\n\n{digest}", prompt.own).trim().into();
                Ok(prompt)
            })
        });
        join_all(passes).await
    }

    /// Whether a pass of a chain is given an earlier result. Members of a panel do not see each
    /// other's work, or their agreement would mean nothing.
    fn may_see(&self, assignment: &Assignment, plan: &Arc<Plan>, earlier: &PassResult) -> bool {
        let mut assignments = self.stage.assignments.iter();
        Arc::ptr_eq(plan, &earlier.plan)
            || assignment.explicit
            || assignments.any(|other| other.explicit && other.step.name == earlier.id.step)
    }

    /// The prompt is built only when the pass's turn comes, so waiting passes cost no memory.
    pub async fn run_pass(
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
        let work = async {
            let conversing = self.converse(&pass, member, &meter, prompt);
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
            stage: self.stage.kind,
            backend: pass.plan.backend.clone(),
            model: tally.model.or(pass.plan.model.clone()),
            status,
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
        match meter
            .within(Duration::from_secs(seconds), backend.run(context))
            .await
        {
            Some(answer) => answer,
            None => dispatcher
                .conclusion()
                .unwrap_or_else(|| Err(timed_out("step", seconds))),
        }
    }
}
