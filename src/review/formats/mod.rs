//! A report as text for other programs, and the wording that all formats share.

pub mod github;
pub mod markdown;
pub mod sarif;

use std::collections::BTreeSet;

use strum::VariantArray;

use super::findings::{Finding, Report, Severity};
use crate::base::text::{count, escape_controls, escape_line};
use crate::types::{Envelope, Failure};

/// The review in one line.
pub fn summary(report: &Report, envelope: &Envelope) -> String {
    let mut line = totals(&report.findings);
    if !report.rejected.is_empty() {
        line.push_str(&format!("; {} rejected", report.rejected.len()));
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
pub fn agreement(report: &Report, envelope: &Envelope) -> Option<String> {
    let finders = || report.findings.iter().map(|finding| &finding.found_by);
    let mut alone = Vec::new();
    for member in panel_members(envelope)? {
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

/// The backends' names, if there are several.
fn panel_members(envelope: &Envelope) -> Option<Vec<&str>> {
    let members: Vec<_> = envelope.backend.as_ref()?.split(',').collect();
    (members.len() > 1).then_some(members)
}

/// Why the review did not finish, if it did not.
fn unfinished(envelope: &Envelope) -> Option<&Failure> {
    if envelope.status.finished() {
        None
    } else {
        envelope.error.as_ref()
    }
}

/// What is known about a finding besides its text.
pub fn remarks(finding: &Finding, envelope: &Envelope) -> Vec<String> {
    let mut remarks = vec![comma_separated(&finding.steps)];
    if panel_members(envelope).is_some() {
        let only = if finding.found_by.len() == 1 {
            "only "
        } else {
            ""
        };
        let names = comma_separated(&finding.found_by);
        remarks.push(format!("found {only}by {names}"));
    }
    if !finding.located {
        remarks.push("not located in the source".into());
    }
    for other in &finding.also {
        remarks.push(format!("also reported as: {}", other.title));
    }
    if let Some(judgement) = &finding.escalation {
        let mut decision = judgement.decision.to_string();
        if judgement.scan_severity != finding.severity {
            decision.push_str(&format!(" from {}", judgement.scan_severity));
        }
        remarks.push(format!(
            "{decision} by {}: {}",
            judgement.by, judgement.reason
        ));
    }
    remarks
}

fn comma_separated(names: &BTreeSet<String>) -> String {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    names.join(", ")
}

/// A finding's detail, fix and remarks as plain paragraphs.
pub fn explanation(finding: &Finding, envelope: &Envelope) -> String {
    let mut paragraphs = vec![finding.detail.clone()];
    if let Some(suggestion) = &finding.suggestion {
        paragraphs.push(format!("Fix: {suggestion}"));
    }
    paragraphs.push(format!("({})", remarks(finding, envelope).join("; ")));
    escape_controls(&paragraphs.join("\n\n"))
}
