//! Carries out compiled stages, and takes the run's verdict over the latest result of each.

use std::collections::BTreeMap;
use std::sync::{Arc, MutexGuard};

use futures_util::future::BoxFuture;

use super::answers::StageOutput;
use super::arguments::Arguments;
use super::compile::Work;
use super::lifecycle::Run;
use super::panel::ModelStage;
use super::prepare::prepare;
use super::scheduler::Scheduler;
use super::{CompiledRun, CompiledStage, PreparedStage};
use crate::base::text::clip_middle;
use crate::draft::{Draft, PendingDraft};
use crate::gate::{self, Gate, SharedByGates};
use crate::plan::Plan;
use crate::review::{LatestReviews, all_reviewed};
use crate::types::{
    Change, Envelope, Failure, ItemReport, PassId, RoundReport, Skipped, StageKind, StageLabel,
    StageReport, Status, StepReport, Usage,
};
use crate::workspace::Tree;

/// The step under which a stage's command is recorded.
const COMMAND_STEP: &str = "run";
/// How much of a failed command's output its failure quotes.
const MAX_QUOTED_BYTES: usize = 2000;

pub(super) struct Executor<'a> {
    pub run: &'a Run<'a>,
    pub compiled: &'a Arc<CompiledRun>,
    /// What its gates have in common. An item has its own, with its own draft.
    pub shared: Arc<SharedByGates>,
    /// For an item, the run's draft, whose files it sees until its own has been made.
    parent: Option<Arc<Draft>>,
}

/// What the stages of all levels have reported so far.
#[derive(Default)]
pub(super) struct RunResults {
    steps: Vec<StepReport>,
    /// Of a workflow's stages that do work themselves.
    pub stages: Vec<StageReport>,
    /// How many of those the user has been shown.
    pub shown: usize,
    /// What each stage left out the last time that it ran.
    pub skipped: BTreeMap<String, Vec<Skipped>>,
    pub reviews: LatestReviews,
    /// The stage that was declined, or that no one could be asked about.
    pub waits_at: Option<String>,
    /// Under `--confirm`, whether the approved stage has been reached, and what the stages before
    /// it changed in the run that waited.
    pub is_past_approval: bool,
    pub approved_changes: Vec<Change>,
}

/// One time that a stage is to run.
pub(super) struct StageCall {
    pub label: StageLabel,
    pub arguments: Arguments,
    /// When its files were named. What the run has changed since then is selected with them.
    pub since: ChangeMark,
    /// More changes to select with them: at first, those of the runs that this one continues.
    pub changed: Vec<Change>,
}

impl StageCall {
    pub(super) fn new(label: StageLabel, arguments: Arguments) -> StageCall {
        StageCall {
            label,
            arguments,
            since: ChangeMark::default(),
            changed: Vec::new(),
        }
    }
}

/// How far the run's changes have got, for [`Executor::changes_since`].
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeMark {
    in_draft: usize,
    approved: usize,
}

#[derive(Default)]
pub(super) struct StageResult {
    pub output: StageOutput,
    /// The gravest of its failures.
    pub failure: Option<Failure>,
    pub usage: Usage,
    /// For a workflow that may have several rounds.
    pub rounds: Vec<RoundReport>,
    /// For a stage with `for_each`.
    pub items: Vec<ItemReport>,
}

impl StageResult {
    pub(super) fn status(&self) -> Status {
        self.failure
            .as_ref()
            .map_or(Status::Ok, |failure| failure.status)
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        if failure.status > self.status() {
            self.failure = Some(failure);
        }
    }
}

impl From<Failure> for StageResult {
    fn from(failure: Failure) -> StageResult {
        StageResult {
            failure: Some(failure),
            ..StageResult::default()
        }
    }
}

impl RunResults {
    pub(super) fn skipped(&self) -> Vec<Skipped> {
        let mut all: Vec<_> = self.skipped.values().flatten().cloned().collect();
        all.sort_by(|a, b| a.path.cmp(&b.path));
        all.dedup();
        all
    }
}

impl<'a> Executor<'a> {
    pub(super) fn new(run: &'a Run<'a>, compiled: &'a Arc<CompiledRun>) -> Executor<'a> {
        Executor {
            run,
            compiled,
            shared: run.shared.clone(),
            parent: None,
        }
    }

    pub(super) fn for_item(&self, own: Option<PendingDraft>, parent: Option<Arc<Draft>>) -> Self {
        Executor {
            shared: self.shared.with_draft(own),
            parent,
            ..*self
        }
    }

    /// Its own draft, if it has one and that has been made.
    fn own_draft(&self) -> Option<Arc<Draft>> {
        self.shared.draft.as_ref()?.get()
    }

    /// The same, waiting for it to be made.
    pub(super) async fn finished_draft(&self) -> Result<Option<Arc<Draft>>, Failure> {
        match &self.shared.draft {
            Some(pending) => self.run.cancellation.or(pending.ready()).await.map(Some),
            None => Ok(None),
        }
    }

    /// The draft for a stage to start from. While its own is still being copied, nothing in it has
    /// changed, so the source of that copy serves.
    pub(super) fn draft(&self) -> Option<Arc<Draft>> {
        self.own_draft().or(self.parent.clone())
    }

    fn tree(&self) -> Result<Tree, Failure> {
        match self.draft() {
            Some(draft) => draft.tree(),
            None => Tree::on_disk(&self.run.host.workspace),
        }
    }

    pub(super) fn mark(&self) -> ChangeMark {
        ChangeMark {
            in_draft: self.own_draft().map_or(0, |draft| draft.mark()),
            approved: self.results().approved_changes.len(),
        }
    }

    pub(super) fn changes_since(&self, mark: ChangeMark) -> Vec<Change> {
        let mut changes = self.results().approved_changes[mark.approved..].to_vec();
        if let Some(draft) = self.own_draft() {
            changes.extend(draft.changes_since(mark.in_draft));
        }
        changes
    }

    pub(super) fn results(&self) -> MutexGuard<'_, RunResults> {
        self.run.results.lock().expect("no holder panics")
    }

    /// Carries out the whole run, and completes the envelope but for its output. `first` is the
    /// run's one stage, if it is prepared already.
    pub(super) async fn run(
        self,
        first: Option<PreparedStage>,
        envelope: &mut Envelope,
    ) -> StageOutput {
        let result = match &first {
            Some(prepared) => self.run_prepared(prepared).await,
            None => self.run_root().await,
        };
        let result = result.unwrap_or_else(StageResult::from);
        let results = std::mem::take(&mut *self.results());
        envelope.skipped = results.skipped();
        envelope.usage = result.usage;
        envelope.waits_at = results.waits_at;
        // An approved stage that was stopped can be approved again, on the same results.
        if let Some(approval) = &self.compiled.approval
            && !result.status().finished()
        {
            envelope.waits_at.get_or_insert(approval.stage.clone());
        }
        envelope.rounds.clone_from(&result.rounds);
        envelope.stages = results.stages;
        envelope.steps = results.steps;
        // The provider knows better than the profile which model has answered.
        if let Some(step) = envelope.steps.first()
            && envelope.backend.as_ref() == Some(&step.backend)
        {
            envelope.model.clone_from(&step.model);
        }
        let has_begun = envelope.usage.tokens() > 0
            || envelope.stages.iter().any(|stage| stage.status.finished());
        if first.is_some_and(|prepared| prepared.stage.judge.is_some()) {
            envelope.stages = scan_and_escalation(&envelope.steps);
        }
        if let Some(mut failure) = result.failure {
            // A refusal becomes an error once something is done: exit 2 promises that nothing was.
            if failure.status == Status::Refused && has_begun {
                failure.status = Status::Error;
            }
            envelope.fail(failure);
        }
        if let Some(threshold) = self.compiled.spec.options.review.fail_on {
            let verdicts = [
                results.reviews.verdict(threshold),
                all_reviewed(&envelope.skipped),
            ];
            for failure in verdicts.into_iter().filter_map(Result::err) {
                envelope.fail(failure);
            }
        }
        result.output
    }

    async fn run_root(&self) -> Result<StageResult, Failure> {
        let compiled = self.compiled;
        // The held changes of a continued run are only in the draft, so wait for that.
        if compiled.held_run().is_some() {
            self.finished_draft().await?;
        }
        let mut call = compiled.root_call();
        if let Some(earlier) = &compiled.earlier {
            call.changed = earlier.changes();
        }
        let result = self.run_stage(&compiled.root, call).await;
        match self.approval() {
            Some(approval) if result.status().finished() => Err(approval.is_out_of_reach()),
            _ => Ok(result),
        }
    }

    pub(super) fn run_stage<'b>(
        &'b self,
        stage: &'b CompiledStage,
        call: StageCall,
    ) -> BoxFuture<'b, StageResult> {
        Box::pin(async move {
            let result = match &stage.work {
                Work::Model(model) => self.run_model(model, call).await,
                Work::Command(plan) => self.run_command(plan, call).await,
                Work::Group(stages) => Ok(self.run_group(stage, stages, call).await),
                Work::Refused(refusal) => Err(refusal.clone()),
            };
            result.unwrap_or_else(StageResult::from)
        })
    }

    /// Prepares a model stage on the files as they are now, and runs it.
    async fn run_model(
        &self,
        stage: &Arc<ModelStage>,
        mut call: StageCall,
    ) -> Result<StageResult, Failure> {
        call.changed.extend(self.changes_since(call.since));
        let (compiled, stage) = (self.compiled.clone(), stage.clone());
        let (draft, user) = (self.draft(), self.run.user.clone());
        let preparing =
            move || compiled.admit(&stage, prepare(&compiled, &stage, call, draft)?, &user);
        let prepared = self.run.cancellation.or_blocking(preparing).await?;
        self.run_prepared(&prepared).await
    }

    async fn run_prepared(&self, prepared: &PreparedStage) -> Result<StageResult, Failure> {
        let run = self.run;
        let name = prepared.call.label.without_times();
        self.results()
            .skipped
            .insert(name.clone(), prepared.selection.skipped.clone());
        for notice in &prepared.notices {
            run.notice(notice);
        }
        if prepared.given.leaves_nothing_to_do() {
            run.notice("no finding is open, so no model was asked");
        } else if prepared.selection.parts.is_empty() {
            run.notice("there is nothing to review, so no model was asked");
        }
        if !prepared.call.label.is_in_item() {
            let jobs = self.compiled.spec.options.jobs();
            run.ledger.expect_passes(jobs.min(prepared.passes.len()));
        }

        let mark = self.mark();
        let scheduler = Scheduler::new(self, prepared)?;
        let mut passes = scheduler.run_steps().await;
        let mut output = match &prepared.review {
            Some(review) => {
                let report = scheduler.conclude_review(review, &mut passes).await;
                self.results().reviews.note(name, &report);
                StageOutput::Review(report)
            }
            None => StageOutput::Value(scheduler.join_answers(&mut passes).await),
        };
        let steps: Vec<_> = passes.into_iter().map(|pass| pass.report).collect();
        let settled = scheduler.settle().await;
        if let StageOutput::Value(answer) = &mut output {
            let changes = prepared.stage.writes().then(|| self.changes_since(mark));
            if let Some(notice) = prepared.given.account_for(answer, changes.as_deref()) {
                run.notice(notice);
            }
        }

        let mut result = StageResult {
            output,
            usage: steps.iter().map(|step| step.usage).sum(),
            ..StageResult::default()
        };
        let failures = steps.iter().filter_map(|step| step.error.clone());
        for failure in failures.chain(run.ledger.overrun()).chain(settled.err()) {
            result.fail(failure);
        }
        self.results().steps.extend(steps);
        Ok(result)
    }

    /// A command that ran and did not exit with 0 gives the status `failed`.
    async fn run_command(&self, plan: &Arc<Plan>, call: StageCall) -> Result<StageResult, Failure> {
        let run = self.run;
        for notice in &plan.notices {
            run.notice(notice);
        }
        let plan = plan.with_paths(&call.arguments.paths);
        let view = self.compiled.view(&plan, self.tree()?)?;
        let gate = Arc::new(Gate::new(plan, run.host, view, self.shared.clone())?);
        let pass = PassId {
            stage: call.label,
            step: COMMAND_STEP.into(),
            ..PassId::default()
        };
        let ran = run
            .cancellation
            .or(gate.run_for_stage(&pass, call.arguments.words))
            .await;
        gate::settle(&[&gate], &pass).await?;
        let ran = ran?;
        if ran.is_cut {
            let stage = &pass.stage;
            run.notice(format!(
                "the stage `{stage}` printed so much that the middle of it is left out"
            ));
        }
        let mut result = StageResult::default();
        if !ran.ending.succeeded() {
            let quoted = clip_middle(&ran.output, MAX_QUOTED_BYTES);
            let message = format!("its command failed, with {}\n{quoted}", ran.ending);
            result.fail(Failure::new(Status::Failed, message.trim_end()));
        } else if ran.lost_edits {
            let message = format!(
                "its command ended well, but only after changing files that it may not change{}",
                run.secrets.mask(&ran.remarks)
            );
            result.fail(
                Failure::new(Status::Failed, message)
                    .hint("use a command that only checks, such as a formatter's --check"),
            );
        }
        // A later stage must be able to tell that the output breaks off at a limit, or that
        // the command's changes are gone.
        let output = if ran.ending.was_killed() || ran.lost_edits {
            ran.into_text()
        } else {
            ran.output
        };
        result.output = StageOutput::Value(output.into());
        Ok(result)
    }
}

/// Under `--escalate`, the envelope gives the usage of the first reviewers and of the judge apart.
fn scan_and_escalation(steps: &[StepReport]) -> Vec<StageReport> {
    let mut reports = Vec::new();
    for stage in [StageKind::Scan, StageKind::Escalation].map(|kind| kind.to_string()) {
        let own: Vec<_> = steps
            .iter()
            .filter(|step| step.stage.as_ref() == Some(&stage))
            .collect();
        reports.push(StageReport {
            stage,
            status: own.iter().map(|step| step.status).max().unwrap_or_default(),
            usage: own.iter().map(|step| step.usage).sum(),
            ..StageReport::default()
        });
    }
    reports
}
