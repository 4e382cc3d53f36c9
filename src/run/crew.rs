//! Runs single steps: in bounded numbers, each within its time, and each reported however it ends.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::prepare::Prepared;
use crate::backend::{Ledger, Meter, Runner};
use crate::gate::{Dispatcher, Gate};
use crate::model::Prompt;
use crate::model::script::Script;
use crate::types::{Event, Failure, Sink, Stage, Status, StepReport};

/// After this many errors in a row, a backend's remaining steps are not tried.
const MAX_ERRORS_IN_A_ROW: usize = 8;

pub struct Member {
    pub runner: Runner,
    pub gate: Arc<Gate>,
    errors_in_a_row: AtomicUsize,
}

impl Member {
    pub fn new(runner: Runner, gate: Gate) -> Member {
        Member {
            runner,
            gate: gate.into(),
            errors_in_a_row: 0.into(),
        }
    }
}

/// What ends a whole run early.
#[derive(Clone)]
pub struct Cancellation {
    interrupted: CancellationToken,
    /// With `--timeout` in seconds.
    deadline: Option<(Instant, u64)>,
}

impl Cancellation {
    pub fn new(interrupted: CancellationToken, seconds: Option<u64>) -> Cancellation {
        Cancellation {
            interrupted,
            deadline: seconds
                .map(|seconds| (Instant::now() + Duration::from_secs(seconds), seconds)),
        }
    }

    /// On another thread, so that Ctrl-C is heard meanwhile.
    pub async fn or_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let working = tokio::task::spawn_blocking(work);
        self.or(async {
            working
                .await
                .map_err(|error| Failure::error(error.to_string()))?
        })
        .await
    }

    pub async fn or<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let timeout = async {
            let Some((deadline, seconds)) = self.deadline else {
                return std::future::pending().await;
            };
            tokio::time::sleep_until(deadline).await;
            timed_out("run", seconds)
        };
        tokio::select! {
            biased;
            () = self.interrupted.cancelled() => Err(Failure::interrupted()),
            failure = timeout => Err(failure),
            result = work => result,
        }
    }
}

fn timed_out(what: &str, seconds: u64) -> Failure {
    Failure::new(
        Status::Timeout,
        format!("the {what} reached its time limit of {seconds} s"),
    )
    .hint("raise it with --timeout SECONDS")
}

pub struct Job<'a> {
    pub name: &'a str,
    pub label: String,
    pub part: usize,
    pub member: usize,
    pub stage: Option<Stage>,
    pub schema: Option<&'a Value>,
}

pub struct Done {
    pub report: StepReport,
    pub member: usize,
    pub answer: Option<Value>,
}

pub struct Crew<'a> {
    pub prepared: &'a Prepared,
    pub members: Vec<Member>,
    pub sink: Sink,
    pub cancellation: Cancellation,
    pub ledger: Arc<Ledger>,
    pub slots: Semaphore,
    /// The turns of every step, for `--record`.
    pub script: Option<Mutex<Script>>,
    pub violated: CancellationToken,
}

impl Crew<'_> {
    /// The prompt is built only when the step's turn comes, so waiting steps cost no memory.
    pub async fn perform(
        &self,
        job: Job<'_>,
        prompt: impl FnOnce() -> Result<Prompt, Failure>,
    ) -> Done {
        let (plan, member) = (
            &self.prepared.panel.plans[job.member],
            &self.members[job.member],
        );
        let meter = Arc::new(Meter::new(
            &self.ledger,
            plan.budget,
            &job.label,
            &self.sink,
        ));
        let work = async {
            let _slot = self.slots.acquire().await;
            if member.errors_in_a_row.load(Relaxed) >= MAX_ERRORS_IN_A_ROW {
                return Err(Failure::error(format!(
                    "not tried, since {} keeps failing",
                    plan.backend
                )));
            }
            (self.sink)(&Event::StepStarted {
                step: job.label.clone(),
            });
            let (prompt, dispatcher) = (
                prompt()?,
                Arc::new(Dispatcher::new(
                    &member.gate,
                    &crate::types::PassId {
                        step: job.label.clone(),
                        ..Default::default()
                    },
                    job.schema,
                )),
            );
            // Boxed, since thousands of steps may be waiting.
            let running = Box::pin(member.runner.run(&prompt, &dispatcher, &meter));
            let answer =
                tokio::time::timeout(Duration::from_secs(plan.budget.seconds), running).await;
            answer.unwrap_or_else(|_| {
                dispatcher
                    .conclusion()
                    .unwrap_or_else(|| Err(timed_out("step", plan.budget.seconds)))
            })
        };
        let stopped = || {
            Err(Failure::error(
                "stopped, since another step ended in a violation",
            ))
        };
        let answer = self
            .cancellation
            .or(async {
                self.violated
                    .run_until_cancelled(work)
                    .await
                    .unwrap_or_else(stopped)
            })
            .await;
        let status = answer
            .as_ref()
            .err()
            .map_or(Status::Ok, |failure| failure.status);
        match status {
            Status::Ok => member.errors_in_a_row.store(0, Relaxed),
            Status::Error => drop(member.errors_in_a_row.fetch_add(1, Relaxed)),
            Status::Violation => self.violated.cancel(),
            _ => {}
        }
        let reading = std::mem::take(&mut *meter.reading());
        if let Some(script) = &self.script {
            script
                .lock()
                .expect("no step panics")
                .steps
                .insert(job.label.clone(), reading.transcript);
        }
        let report = StepReport {
            name: job.name.into(),
            part: job.part + 1,
            stage: job.stage,
            backend: plan.backend.clone(),
            model: reading.model.or(plan.model.clone()),
            status,
            usage: reading.usage,
            error: answer.as_ref().err().cloned(),
        };
        (self.sink)(&Event::StepFinished {
            step: job.label,
            report: report.clone(),
        });
        Done {
            report,
            member: job.member,
            answer: answer.ok(),
        }
    }
}
