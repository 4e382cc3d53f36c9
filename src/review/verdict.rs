//! Whether a run's reviews pass `--fail-on`.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::findings::{Finding, Report, Severity};
use crate::base::text::{clip, count};
use crate::types::{Failure, SkipReason, Skipped, Status};

/// The open findings of each stage's latest review, by the stage's name.
#[derive(Default)]
pub(crate) struct LatestReviews(IndexMap<String, Vec<Finding>>);

impl LatestReviews {
    /// Replaces a stage's earlier review. What this one found to be fixed no longer counts for
    /// any stage, as when a workflow reviews, repairs, and then has another stage review again.
    pub(crate) fn note(&mut self, stage: String, report: &Report) {
        for findings in self.0.values_mut() {
            findings.retain(|open| report.fixed.iter().all(|fixed| fixed.id != open.id));
        }
        self.0.insert(stage, report.findings.clone());
    }

    /// Fails if a finding is this severe. Among several reviews, it names those that have one.
    pub(crate) fn verdict(&self, threshold: Severity) -> Result<(), Failure> {
        let mut ids = BTreeSet::new();
        let mut stages = BTreeSet::new();
        for (stage, findings) in &self.0 {
            for finding in findings {
                if finding.severity >= threshold {
                    ids.insert(&finding.id);
                    stages.insert(format!("`{stage}`"));
                }
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        let mut message = format!("{} at or above {threshold}", count(ids.len(), "finding"));
        if self.0.len() > 1 {
            message += &format!(", from {}", Vec::from_iter(stages).join(" and "));
        }
        Err(Failure::new(Status::Failed, message))
    }
}

/// Fails if a file that may be source code was left out, since a gate must not pass it unseen.
pub(crate) fn all_reviewed(skipped: &[Skipped]) -> Result<(), Failure> {
    let unreviewed = skipped.iter().filter(|file| file.unreviewed_source);
    let paths: Vec<_> = unreviewed.map(|file| file.path.as_str()).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let mut hint = "if that is intended, leave them out with --exclude PATTERN".to_owned();
    if skipped
        .iter()
        .any(|file| file.unreviewed_source && file.reason == SkipReason::Secret)
    {
        hint += "; --allow-secret PATTERN has a secret file reviewed";
    }
    let message = format!(
        "{} that may be source code went unreviewed: {}",
        count(paths.len(), "file"),
        clip(&paths.join(", "), 400)
    );
    Err(Failure::error(message).hint(hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn high(ids: &[&str]) -> Vec<Finding> {
        let finding = |id: &&str| Finding {
            id: id.to_string(),
            severity: Severity::High,
            ..Finding::default()
        };
        ids.iter().map(finding).collect()
    }

    fn verdict(reviews: &[(&str, &[&str], &[&str])]) -> Option<String> {
        let mut latest = LatestReviews::default();
        for (stage, found, fixed) in reviews {
            let report = Report {
                findings: high(found),
                fixed: high(fixed),
                ..Report::default()
            };
            latest.note(stage.to_string(), &report);
        }
        assert_eq!(latest.verdict(Severity::Critical), Ok(()));
        latest.verdict(Severity::High).err().map(|why| why.message)
    }

    #[test]
    fn a_clean_review_by_another_stage_does_not_hide_a_finding() {
        let message = verdict(&[("code", &["a"], &[]), ("docs", &[], &[])]);
        assert_eq!(message.unwrap(), "1 finding at or above high, from `code`");
    }

    #[test]
    fn a_finding_stops_counting_once_its_stage_runs_again_or_it_is_seen_fixed() {
        assert_eq!(verdict(&[("code", &["a"], &[]), ("code", &[], &[])]), None);
        assert_eq!(
            verdict(&[("code", &["a"], &[]), ("again", &[], &["a"])]),
            None
        );
    }
}
