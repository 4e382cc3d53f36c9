//! A report as text for other programs, and the wording that all formats share.

pub mod github;
pub mod markdown;
pub mod sarif;

use super::findings::{Finding, Report, Severity};
use crate::base::text::{count, escape_controls, escape_line, variant_name};
use crate::types::Envelope;

/// The review in one line.
pub fn summary(report: &Report, envelope: &Envelope) -> String {
    let findings = &report.findings;
    let of_severity = |severity: &Severity| {
        Some(
            findings
                .iter()
                .filter(|finding| finding.severity == *severity)
                .count(),
        )
        .filter(|n| *n > 0)
        .map(|n| format!("{n} {severity}"))
    };
    let files = findings.chunk_by(|a, b| a.file == b.file).count();
    let mut line = match findings.len() {
        0 => "No findings".into(),
        n => format!(
            "{} in {}: {}",
            count(n, "finding"),
            count(files, "file"),
            Severity::ALL
                .iter()
                .rev()
                .filter_map(of_severity)
                .collect::<Vec<_>>()
                .join(", ")
        ),
    };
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

/// For a panel: how many findings several members share, and how many each saw alone.
pub fn agreement(report: &Report, envelope: &Envelope) -> Option<String> {
    let members = panel_of(envelope)?;
    let alone = |member: &&str| {
        format!(
            "only {member} {}",
            report
                .findings
                .iter()
                .filter(|finding| finding.found_by.iter().eq([member]))
                .count()
        )
    };
    let shared = report
        .findings
        .iter()
        .filter(|finding| finding.found_by.len() > 1)
        .count();
    Some(escape_line(&format!(
        "Panel: {shared} agreed by two or more; {}",
        members.iter().map(alone).collect::<Vec<_>>().join(", ")
    )))
}

fn panel_of(envelope: &Envelope) -> Option<Vec<&str>> {
    Some(envelope.backend.as_ref()?.split(',').collect::<Vec<_>>())
        .filter(|members| members.len() > 1)
}

/// What is known about a finding besides its text.
pub fn remarks(finding: &Finding, envelope: &Envelope) -> Vec<String> {
    let list = |names: &std::collections::BTreeSet<String>| {
        Vec::from_iter(names.iter().cloned()).join(", ")
    };
    let mut remarks = vec![list(&finding.steps)];
    remarks.extend(panel_of(envelope).map(|_| {
        format!(
            "found {}by {}",
            if finding.found_by.len() == 1 {
                "only "
            } else {
                ""
            },
            list(&finding.found_by)
        )
    }));
    remarks.extend((!finding.located).then(|| "not located in the source".into()));
    remarks.extend(
        finding
            .also
            .iter()
            .map(|other| format!("also reported as: {}", other.title)),
    );
    if let Some(judgement) = &finding.escalation {
        let from = if judgement.scan_severity == finding.severity {
            String::new()
        } else {
            format!(" from {}", judgement.scan_severity)
        };
        remarks.push(format!(
            "{}{from} by {}: {}",
            variant_name(judgement.decision),
            judgement.by,
            judgement.reason
        ));
    }
    remarks
}

/// A finding's detail, fix and remarks as plain paragraphs.
pub fn explanation(finding: &Finding, envelope: &Envelope) -> String {
    let fix = finding
        .suggestion
        .iter()
        .map(|suggestion| format!("Fix: {suggestion}"));
    let paragraphs: Vec<_> = [finding.detail.clone()]
        .into_iter()
        .chain(fix)
        .chain([format!("({})", remarks(finding, envelope).join("; "))])
        .collect();
    escape_controls(&paragraphs.join("\n\n"))
}
