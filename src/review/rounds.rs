//! Sums up each round of a workflow: what its review found, and what the next one saw fixed.

use super::findings::Report;
use crate::types::{RoundReport, Usage};

/// Each time that a stage of one workflow ran, in order.
#[derive(Default)]
pub(crate) struct RoundLog(Vec<StageRun>);

struct StageRun {
    round: u32,
    stage: String,
    usage: Usage,
    /// Set if it is a review that finished.
    review: Option<Report>,
}

impl RoundLog {
    pub(crate) fn note(&mut self, round: u32, stage: &str, usage: Usage, review: Option<&Report>) {
        self.0.push(StageRun {
            round,
            stage: stage.into(),
            usage,
            review: review.cloned(),
        });
    }

    pub(crate) fn usage(&self) -> Usage {
        self.0.iter().map(|run| run.usage).sum()
    }

    pub(crate) fn last_review(&self) -> Option<&Report> {
        self.0.iter().rev().find_map(|run| run.review.as_ref())
    }

    pub(crate) fn summary(&self) -> Vec<RoundReport> {
        let mut reports = Vec::new();
        for in_round in self.0.chunk_by(|a, b| a.round == b.round) {
            let round = in_round[0].round;
            let mut report = RoundReport {
                round,
                usage: in_round.iter().map(|run| run.usage).sum(),
                ..RoundReport::default()
            };
            let from_here = self.0.iter().filter(|run| run.round >= round);
            let mut reviews = from_here.filter_map(|run| Some((run, run.review.as_ref()?)));
            if let Some((first, review)) = reviews.next()
                && first.round == round
            {
                let next = reviews.find(|(run, _)| run.stage == first.stage);
                let next = next.map(|(_, next)| next);
                let fixed = next.iter().flat_map(|next| &next.fixed);
                let was_found = |id: &&String| review.findings.iter().any(|found| found.id == **id);
                report.found = Some(review.findings.len());
                report.fixed = Some(fixed.map(|finding| &finding.id).filter(was_found).count());
                report.left = Some(next.unwrap_or(review).findings.len());
            }
            reports.push(report);
        }
        reports
    }
}
