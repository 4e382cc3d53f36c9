//! A run's status: from how its passes ended, and from `--fail-on`.

use super::Prepared;
use super::scheduler::PassResult;
use crate::base::text::{clip, count};
use crate::review::findings::{Report, Severity};
use crate::types::{Envelope, Failure, Skipped, StageKind, StageReport, Status};

/// Puts the passes' reports, usage and failures into the envelope.
pub(crate) fn of_passes(passes: Vec<PassResult>, prepared: &Prepared, envelope: &mut Envelope) {
    let reports: Vec<_> = passes.into_iter().map(|pass| pass.report).collect();
    envelope.usage = reports.iter().map(|report| report.usage).sum();
    if prepared.escalation.is_some() {
        for stage in [StageKind::Scan, StageKind::Escalation] {
            let stage = stage.to_string();
            let own = reports
                .iter()
                .filter(|report| report.stage.as_ref() == Some(&stage));
            let usage = own.clone().map(|report| report.usage).sum();
            let status = own.map(|report| report.status).max().unwrap_or_default();
            envelope.stages.push(StageReport {
                stage,
                status,
                usage,
                ..StageReport::default()
            });
        }
    }
    if prepared.stage.plans().len() == 1
        && let Some(first) = reports.first()
    {
        envelope.model.clone_from(&first.model);
    }
    for mut failure in reports.iter().filter_map(|report| report.error.clone()) {
        // A refusal becomes an error once tokens are spent: exit 2 promises that nothing was sent.
        if failure.status == Status::Refused && envelope.usage.tokens() > 0 {
            failure.status = Status::Error;
        }
        envelope.fail(failure);
    }
    envelope.steps = reports;
}

/// Fails the run for a finding that is this severe, and for source that went unreviewed.
pub(crate) fn fail_on(threshold: Severity, report: &Report, envelope: &mut Envelope) {
    let failing = report
        .findings
        .iter()
        .filter(|finding| finding.severity >= threshold)
        .count();
    if failing > 0 {
        let message = format!("{} at or above {threshold}", count(failing, "finding"));
        envelope.fail(Failure::new(Status::Failed, message));
    }
    if let Err(failure) = all_reviewed(&envelope.skipped) {
        envelope.fail(failure);
    }
}

/// Fails if a file that may be source code was left out, since a gate must not pass it unseen.
pub(crate) fn all_reviewed(skipped: &[Skipped]) -> Result<(), Failure> {
    let unreviewed = skipped.iter().filter(|file| file.unreviewed_source);
    let paths: Vec<_> = unreviewed.map(|file| file.path.as_str()).collect();
    if paths.is_empty() {
        return Ok(());
    }
    let message = format!(
        "{} that may be source code went unreviewed: {}",
        count(paths.len(), "file"),
        clip(&paths.join(", "), 400)
    );
    Err(Failure::error(message).hint("if that is intended, leave them out with --exclude PATTERN"))
}
