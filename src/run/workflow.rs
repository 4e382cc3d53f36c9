//! Carries out a workflow's stages, round by round, and judges how it ended.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::json;

use super::CompiledStage;
use super::answers::StageOutput;
use super::compile::{Work, in_stage};
use super::executor::{Executor, StageCall, StageResult};
use super::values::Values;
use crate::base::text::count;
use crate::capability::manifest::{Capability, InputKind, Output, StageSpec, Workflow};
use crate::review::{RoundLog, all_reviewed};
use crate::types::{Event, Failure, FailureKind, StageLabel, StageReport, Status};

/// One workflow under way: the outermost, or one that a stage uses.
pub(super) struct WorkflowRun<'a> {
    pub executor: &'a Executor<'a>,
    pub capability: &'a Capability,
    workflow: &'a Workflow,
    stages: &'a [CompiledStage],
    pub call: &'a StageCall,
    pub values: Values<'a>,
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
            call: &call,
            values: Values::new(capability, &call.arguments, self.run.host),
            round: 1,
            times: HashMap::new(),
            log: RoundLog::default(),
            output: StageOutput::default(),
            endings: IndexMap::new(),
            asked_a_writer: false,
        };
        let failure = running.run_rounds().await.err().or(running.dropped_items());
        let (mut output, log) = (running.output, running.log);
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
            items: Vec::new(),
        }
    }
}

impl<'a> WorkflowRun<'a> {
    async fn run_rounds(&mut self) -> Result<(), Failure> {
        let (workflow, executor) = (self.workflow, self.executor);
        let mut is_stuck = false;
        for round in 1..=workflow.rounds {
            self.round = round;
            self.values.set_round(round);
            self.asked_a_writer = false;
            let (mark, carried) = (executor.mark(), self.values.carried_over(workflow));
            if self.run_in_order(&workflow.stages).await? {
                return all_reviewed(&self.executor.results().skipped());
            }
            // If a model that may write has changed nothing, another round would ask it the same.
            // One that ran out of turns is not stuck, and the next round reports the budget.
            is_stuck = self.asked_a_writer
                && !executor.run.ledger.is_out_of_turns()
                && executor.changes_since(mark).is_empty()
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
    async fn run_in_order(&mut self, due: &[StageSpec]) -> Result<bool, Failure> {
        for stage in self.stages {
            if let Some(declared) = &stage.declared
                && due.iter().any(|due| due.name == declared.name)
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
        let executor = self.executor;
        let time = self.times.entry(&declared.name).or_default();
        *time += 1;
        let label = self.call.label.child(&declared.name, *time);
        if declared.confirm {
            executor.confirm(&label).await?;
        }
        // An item's own stages are not announced: the item is, when it ends.
        let announce = |event: Event| {
            if !label.is_in_item() {
                (executor.run.sink)(&event);
            }
        };
        announce(Event::StageStarted {
            stage: label.to_string(),
            round: self.round,
        });
        let mark = executor.mark();
        let result = self.carry_out(declared, stage, &label).await;
        let result = result.unwrap_or_else(StageResult::from);
        let report = StageReport {
            stage: label.to_string(),
            round: self.round,
            status: result.status(),
            usage: result.usage,
            output: json!(result.output),
            changes: executor.changes_since(mark),
            items: result.items,
        };
        announce(Event::StageFinished {
            report: report.clone(),
        });

        self.values.set_result(declared, &report);
        let review = result.output.report().filter(|_| report.status.finished());
        self.log
            .note(self.round, &declared.name, report.usage, review);
        self.output = result.output;
        let is_a_writer = |inner: &CompiledStage| inner.writes() && !inner.is_command();
        self.asked_a_writer |= stage.all().into_iter().any(is_a_writer);
        let mut failure = result.failure;
        if stage.has_own_result() {
            failure = failure.map(|failure| in_stage(&label, failure));
            if !label.is_in_item() {
                executor.results().stages.push(report);
            }
        }
        match failure {
            Some(failure)
                if !failure.status.finished() || failure.kind == FailureKind::Declined =>
            {
                return Err(failure);
            }
            _ if matches!(stage.work, Work::Model(_)) && !stage.fans_out() => {}
            _ => {
                self.endings.shift_remove(&*declared.name);
                self.endings.insert(&declared.name, failure);
            }
        }
        Ok(())
    }

    async fn carry_out(
        &self,
        declared: &StageSpec,
        stage: &CompiledStage,
        label: &StageLabel,
    ) -> Result<StageResult, Failure> {
        let executor = self.executor;
        if let Some(result) = executor.approved_result(stage, label)? {
            return Ok(result);
        }
        if stage.fans_out() {
            let items = self.items(declared, stage, label).await?;
            return executor.run_items(stage, label, items).await;
        }
        let arguments = self.values.arguments(declared, &stage.capability, None)?;
        let mut call = StageCall::new(label.clone(), arguments);
        if self.capability.input_of_kind(InputKind::Files).is_none() || declared.names_its_files() {
            call.since = executor.mark();
        } else {
            (call.since, call.changed) = (self.call.since, self.call.changed.clone());
        }
        Ok(executor.run_stage(stage, call).await)
    }

    /// The failure of a stage that dropped an item. No later stage makes up for that.
    fn dropped_items(&self) -> Option<Failure> {
        let stages = self.workflow.stages.iter();
        let mut fan_outs = stages.filter(|stage| stage.for_each.is_some());
        fan_outs.find_map(|stage| self.endings.get(&*stage.name)?.clone())
    }

    /// The failure of the last command, or of an earlier one whose result no stage looks at.
    fn standing_failure(&self) -> Option<Failure> {
        for (age, (name, failure)) in self.endings.iter().rev().enumerate() {
            let mut stages = self.workflow.stages.iter();
            let is_looked_at = stages.any(|stage| stage.reads_result_of(name));
            if failure.is_some() && (age == 0 || !is_looked_at) {
                return failure.clone();
            }
        }
        None
    }

    /// The failure of a workflow that never met a `stop_when`, with what is left.
    fn goal_not_reached(&self, is_stuck: bool) -> Failure {
        let (name, rounds) = (&self.capability.name, count(self.round as usize, "round"));
        let mut message = format!("`{name}` did not reach its goal in {rounds}");
        if is_stuck {
            message += ", the last of which changed nothing";
        }
        if let Some(review) = self.log.last_review()
            && !review.findings.is_empty()
        {
            let findings = count(review.findings.len(), "finding");
            message += &format!("; its last review has {findings}");
        }
        if let Some(failure) = self.standing_failure() {
            message += &format!("; {failure}");
        }
        Failure::new(Status::Failed, message)
    }
}
