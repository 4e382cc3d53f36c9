//! A report as text for other programs, and the wording that all formats share.

pub(crate) mod github;
pub(crate) mod gitlab;
pub(crate) mod markdown;
mod problems;
pub(crate) mod rdjson;
pub(crate) mod sarif;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

pub(crate) use self::problems::{LowFindings, Problem, Problems};
use super::findings::{Finding, FindingState, Judgement, Report, Severity};
use crate::base::text::{count, escape_controls, escape_line};
use crate::types::{Envelope, Failure, SkipReason, Skipped, StageKind};

/// Says that untracked files were left out, if any were. A reader would take them for reviewed.
fn untracked(envelope: &Envelope) -> Option<String> {
    let is_untracked = |file: &&Skipped| file.reason == SkipReason::Untracked;
    let total = envelope.skipped.iter().filter(is_untracked).count();
    (total > 0).then(|| format!("{} not reviewed", count(total, "untracked file")))
}

/// The review in one line.
pub(crate) fn summary(report: &Report, envelope: &Envelope) -> String {
    let mut line = totals(&report.findings);
    let findings = report.findings.iter();
    let open = findings.filter(|f| f.state == FindingState::Open).count();
    if open > 0 {
        let new = report.findings.len() - open;
        line += &format!("; {new} new, {open} open");
    }
    for (total, what) in [
        (report.fixed.len(), "fixed"),
        (report.rejected.len(), "rejected"),
        (report.unchecked.len(), "still open from earlier reviews"),
        (report.hidden, "hidden as dismissed or known"),
    ] {
        if total > 0 {
            line.push_str(&format!("; {total} {what}"));
        }
    }
    if !report.cached.is_empty() {
        let files = count(report.cached.len(), "file");
        line.push_str(&format!("; {files} from the cache"));
    }
    if let Some(untracked) = untracked(envelope) {
        line.push_str(&format!("; {untracked}"));
    }
    if !envelope.status.finished() {
        line.push_str(&format!("; INCOMPLETE ({})", envelope.status));
    }
    if envelope.model.as_deref() == Some("scripted") {
        line.push_str(" (scripted)");
    }
    line
}

/// Such as "3 findings in 2 files: 1 high, 2 low".
fn totals(findings: &[Finding]) -> String {
    if findings.is_empty() {
        return "No findings".into();
    }
    let mut by_severity = Vec::new();
    for severity in Severity::VARIANTS.iter().rev() {
        let total = findings.iter().filter(|f| f.severity == *severity).count();
        if total > 0 {
            by_severity.push(format!("{total} {severity}"));
        }
    }
    let files = findings.chunk_by(|a, b| a.file == b.file).count();
    format!(
        "{} in {}: {}",
        count(findings.len(), "finding"),
        count(files, "file"),
        by_severity.join(", ")
    )
}

/// For a panel: how many findings several members share, and how many each saw alone.
pub(crate) fn agreement(report: &Report, envelope: &Envelope) -> Option<String> {
    let panel = Panel::new(envelope);
    if panel.members.is_empty() {
        return None;
    }
    let compared = || report.findings.iter().filter(|finding| panel.saw(finding));
    let finders = || compared().map(|finding| &finding.found_by);
    let mut alone = Vec::new();
    for &member in &panel.members {
        let total = finders().filter(|names| names.iter().eq([member])).count();
        alone.push(format!("only {member} {total}"));
    }
    let shared = finders().filter(|names| names.len() > 1).count();
    let line = format!(
        "Panel: {shared} agreed by two or more; {}",
        alone.join(", ")
    );
    Some(escape_line(&line))
}

/// The backends that did the same step. Only they can agree or disagree.
#[derive(Default)]
struct Panel<'a> {
    members: indexmap::IndexSet<&'a str>,
    /// The steps that one backend did alone.
    lone_steps: BTreeSet<&'a str>,
}

impl<'a> Panel<'a> {
    fn new(envelope: &'a Envelope) -> Panel<'a> {
        let mut by_step: BTreeMap<&str, indexmap::IndexSet<&str>> = BTreeMap::new();
        for pass in &envelope.steps {
            if pass.stage != Some(StageKind::Escalation.to_string()) {
                by_step.entry(&pass.name).or_default().insert(&pass.backend);
            }
        }
        let mut panel = Panel::default();
        for (step, backends) in by_step {
            if backends.len() > 1 {
                panel.members.extend(backends);
            } else {
                panel.lone_steps.insert(step);
            }
        }
        panel
    }

    /// Whether several backends had the chance to report this finding.
    fn saw(&self, finding: &Finding) -> bool {
        let is_shared = |step: &String| !self.lone_steps.contains(step.as_str());
        let is_member = |name: &String| self.members.contains(name.as_str());
        finding.steps.iter().any(is_shared) && finding.found_by.iter().any(is_member)
    }
}

/// The findings with the gravest first, since code hosts show only the first few.
fn gravest_first<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<&'a Finding> {
    let mut findings: Vec<_> = findings.into_iter().collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

/// Which of a format's three levels a severity has. They are given from the gravest.
fn level(severity: Severity, [error, warning, note]: [&str; 3]) -> &str {
    match severity {
        Severity::Critical | Severity::High => error,
        Severity::Medium => warning,
        Severity::Low => note,
    }
}

/// A line for a finding that was rejected under `--escalate`.
fn rejection(finding: &Finding, envelope: &Envelope) -> String {
    let remarks = remarks(finding, envelope).join("; ");
    format!("{} {} ({remarks})", finding.place(), finding.title)
}

/// Why the review did not finish, if it did not.
fn unfinished(envelope: &Envelope) -> Option<&Failure> {
    envelope
        .error
        .as_ref()
        .filter(|_| !envelope.status.finished())
}

/// What is known about a finding besides its text.
pub(crate) fn remarks(finding: &Finding, envelope: &Envelope) -> Vec<String> {
    let mut remarks = vec![comma_separated(&finding.steps)];
    if envelope.backend.iter().any(|names| names.contains(',')) {
        let is_alone = finding.found_by.len() == 1 && Panel::new(envelope).saw(finding);
        let only = if is_alone { "only " } else { "" };
        let names = comma_separated(&finding.found_by);
        remarks.push(format!("found {only}by {names}"));
    }
    if !finding.located {
        remarks.push("not located in the source".into());
    }
    if finding.outside_change {
        remarks.push("outside the change".into());
    }
    for other in &finding.also {
        remarks.push(format!("also reported as: {}", other.title));
    }
    if let Some(judgement) = &finding.escalation {
        let mut decision = judgement.decision.to_string();
        if judgement.scan_severity != finding.severity {
            decision.push_str(&format!(" from {}", judgement.scan_severity));
        }
        let Judgement { by, reason, .. } = judgement;
        remarks.push(format!("{decision} by {by}: {reason}"));
    }
    // The records of the first release have no ids.
    if !finding.id.is_empty() {
        remarks.push(format!("{} {}", finding.state, finding.id));
    }
    remarks
}

fn comma_separated(names: &BTreeSet<String>) -> String {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    names.join(", ")
}

/// A finding's detail, fix and remarks as plain paragraphs.
pub(crate) fn explanation(finding: &Finding, envelope: &Envelope) -> String {
    let mut paragraphs = vec![finding.detail.clone()];
    if let Some(suggestion) = &finding.suggestion {
        paragraphs.push(format!("Fix: {suggestion}"));
    }
    paragraphs.push(format!("({})", remarks(finding, envelope).join("; ")));
    escape_controls(&paragraphs.join("\n\n"))
}
