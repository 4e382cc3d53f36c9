//! Sums up each round of a workflow: what its review found, and what the next one no longer did.

use super::findings::{Finding, Report, State, history};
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
            let mut reviews =
                from_here.filter_map(|run| Some((run, &run.review.as_ref()?.findings)));
            if let Some((first, found)) = reviews.next()
                && first.round == round
            {
                let next = reviews.find(|(run, _)| run.stage == first.stage);
                let left = next.map_or(found, |(_, findings)| findings);
                report.found = Some(found.len());
                report.fixed = Some(count_gone(found, left));
                report.left = Some(left.len());
            }
            reports.push(report);
        }
        reports
    }
}

fn count_gone(before: &[Finding], after: &[Finding]) -> usize {
    let mut after = after.to_vec();
    for finding in &mut after {
        finding.state = State::New;
    }
    history::follow(&mut after, &Vec::from_iter(before)).len()
}
