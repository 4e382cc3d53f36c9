//! Sums up each round of a workflow: what its review found, and what the next one no longer did.

use crate::review::findings::{Finding, State, history};
use crate::types::{RoundReport, Usage};

/// One run of a stage of the outermost workflow.
pub(crate) struct Entry {
    pub round: u32,
    pub stage: String,
    pub usage: Usage,
    /// Set if it is a review that finished.
    pub findings: Option<Vec<Finding>>,
}

pub(crate) fn summarise(entries: &[Entry]) -> Vec<RoundReport> {
    let mut reports = Vec::new();
    for in_round in entries.chunk_by(|a, b| a.round == b.round) {
        let round = in_round[0].round;
        let mut report = RoundReport {
            round,
            usage: in_round.iter().map(|entry| entry.usage).sum(),
            ..RoundReport::default()
        };
        let mut reviews = entries
            .iter()
            .filter(|entry| entry.round >= round)
            .filter_map(|entry| Some((entry, entry.findings.as_ref()?)));
        if let Some((first, found)) = reviews.next()
            && first.round == round
        {
            let next = reviews.find(|(entry, _)| entry.stage == first.stage);
            let left = next.map_or(found, |(_, findings)| findings);
            report.found = Some(found.len());
            report.fixed = Some(count_gone(found, left));
            report.left = Some(left.len());
        }
        reports.push(report);
    }
    reports
}

fn count_gone(before: &[Finding], after: &[Finding]) -> usize {
    let mut after = after.to_vec();
    for finding in &mut after {
        finding.state = State::New;
    }
    history::follow(&mut after, &Vec::from_iter(before)).len()
}
