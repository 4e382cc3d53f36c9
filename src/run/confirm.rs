//! A stage with `confirm`: asking the user, holding the run if there is no one to ask, and going on
//! from there under `--continue --confirm`.

use serde::Deserialize;

use super::CompiledStage;
use super::answers::StageOutput;

use super::executor::{Executor, StageResult};
use crate::review::findings::Report;
use crate::types::{Failure, FailureKind, StageLabel, StageReport, Status, Usage};

/// What `--confirm` takes from the run that waits.
pub(super) struct Approval {
    /// The label of the stage that may start.
    pub stage: String,
    /// What the stages before it gave. They do not run again.
    pub stages: Vec<StageReport>,
}

impl Executor<'_> {
    /// An error means that the stage may not start, and ends the run.
    pub(super) async fn confirm(&self, label: &StageLabel) -> Result<(), Failure> {
        if let Some(approval) = self.approval() {
            // Any question before the approved one was answered in an earlier run.
            self.results().is_past_approval = approval.stage == label.to_string();
            return Ok(());
        }
        if self.compiled.is_confirmed_by_yes {
            return Ok(());
        }
        let failure = match self.run.user.confirm.clone() {
            Some(confirm) => {
                let (stage, unseen) = (label.to_string(), self.unseen_results());
                let asking = move || Ok(confirm(&stage, &unseen));
                if self.run.cancellation.or_blocking(asking).await? {
                    return Ok(());
                }
                let message = format!("the stage `{label}` was declined, and did not start");
                Failure::new(Status::Failed, message).of_kind(FailureKind::Declined)
            }
            None => {
                let message =
                    format!("the stage `{label}` waits for your approval of the results so far");
                Failure::new(Status::Waiting, message)
            }
        };
        self.results().waits_at = Some(label.to_string());
        let id = &self.run.id;
        Err(failure.hint(format!(
            "the same command with `--continue={id} --confirm` goes on from there"
        )))
    }

    fn unseen_results(&self) -> Vec<StageReport> {
        let mut results = self.results();
        let unseen = results.stages[results.shown..].to_vec();
        results.shown += unseen.len();
        unseen
    }

    /// The approval, until the run has reached its stage.
    pub(super) fn approval(&self) -> Option<&Approval> {
        let is_past = self.results().is_past_approval;
        self.compiled.approval.as_ref().filter(|_| !is_past)
    }

    /// What a stage gave in the run that waits, if it lies before the approved one. A workflow
    /// has no result of its own there, and is walked through again.
    pub(super) fn approved_result(
        &self,
        stage: &CompiledStage,
        label: &StageLabel,
    ) -> Result<Option<StageResult>, Failure> {
        let Some(approval) = self.approval() else {
            return Ok(None);
        };
        if !stage.has_own_result() {
            return Ok(None);
        }
        let mut reports = approval.stages.iter();
        let report = reports
            .find(|report| report.stage == label.to_string())
            .ok_or_else(|| approval.is_out_of_reach())?;
        let mut result = StageResult {
            output: StageOutput::Value(report.output.clone()),
            items: report.items.clone(),
            ..StageResult::default()
        };
        for item in &mut result.items {
            item.usage = Usage::default();
        }
        if report.status != Status::Ok {
            let message = "it failed in the run that this one continues";
            result.fail(Failure::new(report.status, message));
        }
        let mut results = self.results();
        if stage.capability.has_review()
            && let Ok(review) = Report::deserialize(&report.output)
        {
            results.reviews.note(label.without_times(), &review);
            result.output = StageOutput::Review(review);
        }
        results.approved_changes.extend(report.changes.clone());
        Ok(Some(result))
    }
}

impl Approval {
    pub(super) fn is_out_of_reach(&self) -> Failure {
        let stage = &self.stage;
        Failure::refused(format!("the workflow has changed, and the approved results no longer lead to the stage `{stage}`"))
            .hint("start it again")
    }
}
