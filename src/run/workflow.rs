//! Carries out a workflow's stages, round by round, and judges how it ended.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::CompiledStage;
use super::answers::StageOutput;
use super::compile::{Work, in_stage};
use super::executor::{Executor, FilesNamed, StageCall, StageResult};
use super::values::Values;
use crate::base::text::count;
use crate::capability::manifest::{Capability, InputKind, Output, StageSpec, Workflow};
use crate::review::{RoundLog, all_reviewed};
use crate::types::{Event, Failure, FailureKind, StageLabel, StageReport, Status};

/// One workflow under way: the outermost, or one that a stage uses.
struct WorkflowRun<'a> {
    executor: &'a Executor<'a>,
    capability: &'a Capability,
    workflow: &'a Workflow,
    stages: &'a [CompiledStage],
    label: StageLabel,
    since: FilesNamed,
    values: Values,
    /// Its own inputs, and then those of the workflows around it.
    inputs_by_level: Vec<Map<String, Value>>,
    round: u32,
    /// How often each stage has started.
    times: HashMap<&'a str, u32>,
    log: RoundLog,
    /// Of the last stage that ran.
    output: StageOutput,
    /// How each command and inner workflow ended the last time that it ran, the latest last.
    endings: IndexMap<&'a str, Option<Failure>>,
    /// Whether a model that may change files has been asked in this round.
    asked_a_writer: bool,
}

impl Executor<'_> {
    pub(super) async fn run_group(
        &self,
        group: &CompiledStage,
        stages: &[CompiledStage],
        call: StageCall,
    ) -> StageResult {
        let capability = &*group.capability;
        let workflow = capability.workflow.as_ref().expect("a group is a workflow");
        let mut running = WorkflowRun {
            executor: self,
            capability,
            workflow,
            stages,
            label: call.label,
            since: call.since,
            values: Values::new(capability, &call.inputs, &self.compiled.spec, self.run.host),
            inputs_by_level: [vec![call.inputs], call.outer_inputs].concat(),
            round: 1,
            times: HashMap::new(),
            log: RoundLog::default(),
            output: StageOutput::default(),
            endings: IndexMap::new(),
            asked_a_writer: false,
        };
        let failure = running.run_rounds().await.err();
        let WorkflowRun {
            mut output, log, ..
        } = running;
        // A workflow that ends in another stage does not lose its last review's findings.
        if capability.output == Output::Findings
            && output.report().is_none()
            && let Some(review) = log.last_review()
        {
            output = StageOutput::Review(review.clone());
        }
        StageResult {
            output,
            failure,
            usage: log.usage(),
            rounds: if workflow.rounds > 1 {
                log.summary()
            } else {
                Vec::new()
            },
        }
    }
}

impl<'a> WorkflowRun<'a> {
    async fn run_rounds(&mut self) -> Result<(), Failure> {
        let (workflow, run) = (self.workflow, self.executor.run);
        let mut is_stuck = false;
        for round in 1..=workflow.rounds {
            self.round = round;
            self.values.set_round(round);
            self.asked_a_writer = false;
            let (mark, carried) = (run.mark(), self.values.carried_over(workflow));
            if self.run_in_order(&workflow.stages).await? {
                return all_reviewed(&self.executor.results().skipped());
            }
            // A writer has changed nothing, and another round would ask the same of it.
            is_stuck = self.asked_a_writer
                && run.changes_since(mark).is_empty()
                && !workflow.reads_round()
                && carried == self.values.carried_over(workflow);
            if is_stuck {
                break;
            }
        }
        if !is_stuck && self.run_in_order(workflow.rechecked()).await? {
            return all_reviewed(&self.executor.results().skipped());
        }
        if workflow.stages.iter().any(StageSpec::can_stop) {
            return Err(self.goal_not_reached(is_stuck));
        }
        self.standing_failure().map_or(Ok(()), Err)
    }

    /// Gives true as soon as a `stop_when` is met.
    async fn run_in_order(&mut self, declared: &'a [StageSpec]) -> Result<bool, Failure> {
        for declared in declared {
            let is_it = |stage: &&CompiledStage| {
                stage
                    .declared
                    .as_ref()
                    .is_some_and(|own| own.name == declared.name)
            };
            if let Some(stage) = self.stages.iter().find(is_it)
                && self.values.lets_run(declared)?
            {
                self.run_stage(declared, stage).await?;
                if self.values.stops_after(declared)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// An error ends the workflow: the stage did not finish, or the user did not let it start.
    async fn run_stage(
        &mut self,
        declared: &'a StageSpec,
        stage: &CompiledStage,
    ) -> Result<(), Failure> {
        let run = self.executor.run;
        let time = self.times.entry(&declared.name).or_default();
        *time += 1;
        let label = self.label.child(&declared.name, *time);
        let mut call = self
            .call_of(declared, &label)
            .map_err(|why| in_stage(&label, why))?;
        if declared.confirm {
            self.confirm(&label).await?;
        }
        let mark = run.mark();
        let has_files = self.capability.input_of_kind(InputKind::Files).is_some();
        if !has_files || declared.names_its_files() {
            call.since = FilesNamed {
                mark,
                changed_before: Vec::new(),
            };
        }

        (run.sink)(&Event::StageStarted {
            stage: label.to_string(),
            round: self.round,
        });
        let result = self.executor.run_stage(stage, call).await;
        let report = StageReport {
            stage: label.to_string(),
            round: self.round,
            status: result.status(),
            usage: result.usage,
            output: result.output.to_value(),
            changes: run.changes_since(mark),
        };
        (run.sink)(&Event::StageFinished {
            report: report.clone(),
        });

        self.values.set_result(declared, &report);
        let review = result.output.report().filter(|_| report.status.finished());
        self.log
            .note(self.round, &declared.name, report.usage, review);
        self.output = result.output;
        self.asked_a_writer |= stage
            .all()
            .iter()
            .any(|inner| inner.writes() && !inner.is_command());
        let mut failure = result.failure;
        if !matches!(stage.work, Work::Group(_)) {
            failure = failure.map(|failure| in_stage(&label, failure));
            self.executor.results().stages.push(report);
        }
        match failure {
            Some(failure)
                if !failure.status.finished() || failure.kind == FailureKind::Declined =>
            {
                return Err(failure);
            }
            _ if matches!(stage.work, Work::Model(_)) => {}
            _ => {
                self.endings.shift_remove(&*declared.name);
                self.endings.insert(&declared.name, failure);
            }
        }
        Ok(())
    }

    fn call_of(&self, declared: &StageSpec, label: &StageLabel) -> Result<StageCall, Failure> {
        Ok(StageCall {
            label: label.clone(),
            inputs: self.values.inputs(declared)?,
            outer_inputs: self.inputs_by_level.clone(),
            words: self.values.words(declared)?,
            since: self.since.clone(),
        })
    }

    /// Shows the user the new results, and asks whether the stage may start. With no one to ask,
    /// the run has begun only because `--yes` was given.
    async fn confirm(&self, label: &StageLabel) -> Result<(), Failure> {
        let run = self.executor.run;
        let Some(confirm) = run.user.confirm.clone() else {
            return Ok(());
        };
        let unseen = {
            let mut results = self.executor.results();
            let unseen = results.stages[results.shown..].to_vec();
            results.shown += unseen.len();
            unseen
        };
        let stage = label.to_string();
        if run
            .cancellation
            .or_blocking(move || Ok(confirm(&stage, &unseen)))
            .await?
        {
            return Ok(());
        }
        let message = format!("the stage `{label}` was declined, and did not start");
        Err(Failure::new(Status::Failed, message).of_kind(FailureKind::Declined))
    }

    /// The failure of the last command, or of an earlier one whose result no stage looks at.
    fn standing_failure(&self) -> Option<Failure> {
        for (age, (name, failure)) in self.endings.iter().rev().enumerate() {
            let is_looked_at = self
                .workflow
                .stages
                .iter()
                .any(|stage| stage.reads_result_of(name));
            if failure.is_some() && (age == 0 || !is_looked_at) {
                return failure.clone();
            }
        }
        None
    }

    /// The failure of a workflow that never met a `stop_when`, with what is left.
    fn goal_not_reached(&self, is_stuck: bool) -> Failure {
        let mut message = format!(
            "`{}` did not reach its goal in {}",
            self.capability.name,
            count(self.round as usize, "round")
        );
        if is_stuck {
            message += ", the last of which changed nothing";
        }
        if let Some(review) = self.log.last_review()
            && !review.findings.is_empty()
        {
            message += &format!(
                "; its last review has {}",
                count(review.findings.len(), "finding")
            );
        }
        if let Some(failure) = self.standing_failure() {
            message += &format!("; {failure}");
        }
        Failure::new(Status::Failed, message)
    }
}
