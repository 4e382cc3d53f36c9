//! Findings as SARIF 2.1.0.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::explanation;
use crate::base::text::{escape_controls, variant_name};
use crate::review::findings::{Finding, Report, Severity};
use crate::types::Envelope;

pub fn render(report: &Report, envelope: &Envelope) -> Value {
    let capability = envelope.capability.as_deref().unwrap_or_default();
    let rule_of = |finding: &Finding| {
        format!(
            "{capability}/{}",
            finding.steps.first().map_or("", String::as_str)
        )
    };
    let all = || report.findings.iter().chain(&report.rejected);
    let rules: Vec<_> = all()
        .map(rule_of)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|id| json!({"id": id, "shortDescription": {"text": id}}))
        .collect();
    let result = |(index, finding): (usize, &Finding)| {
        let mut result = json!({
            "ruleId": rule_of(finding),
            "level": match finding.severity {
                Severity::Critical | Severity::High => "error",
                Severity::Medium => "warning",
                Severity::Low => "note",
            },
            "message": message(&format!("{}\n\n{}", finding.title, explanation(finding, envelope))),
            // GitHub needs a region, so a finding with no place of its own gets the first line.
            "locations": [location(&finding.file, finding.line.zip(finding.end_line).unwrap_or((1, 1)))],
            "partialFingerprints": {"yoriCode/v1": format!("{}{}", finding.fingerprint, finding.context.as_deref().filter(|_| finding.repeated).unwrap_or_default())},
            "properties": {"severity": finding.severity, "located": finding.located, "steps": finding.steps, "foundBy": finding.found_by},
        });
        if let Some(judgement) = finding
            .escalation
            .as_ref()
            .filter(|_| index >= report.findings.len())
        {
            result["level"] = json!("none");
            result["suppressions"] = json!([{"kind": "external", "status": "accepted", "justification": escape_controls(&judgement.reason)}]);
        }
        result
    };
    let unfinished = envelope
        .error
        .iter()
        .filter(|_| !envelope.status.finished());
    let errors = unfinished.map(
        |failure| json!({"level": "error", "message": message(&format!("{}: {failure}", envelope.status))}),
    );
    let skipped = envelope.skipped.iter().map(|file| {
        format!(
            "not reviewed: {} ({})",
            file.path,
            variant_name(file.reason)
        )
    });
    let notes = skipped
        .chain(envelope.notices.iter().cloned())
        .map(|text| json!({"level": "note", "message": message(&text)}));
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "yori-code", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{
                "executionSuccessful": envelope.status.finished(),
                "exitCode": envelope.status.exit_code(),
                "toolExecutionNotifications": errors.chain(notes).collect::<Vec<_>>(),
            }],
            "results": all().enumerate().map(result).collect::<Vec<_>>(),
        }],
    })
}

/// Even SARIF's plain text has links, in square brackets.
fn message(text: &str) -> Value {
    json!({"text": escape_controls(text).replace('[', "\\[").replace(']', "\\]")})
}

fn location(file: &str, (start, end): (usize, usize)) -> Value {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_.~".contains(&byte);
    let uri: String = file
        .trim_start_matches('/')
        .bytes()
        .map(|byte| {
            if plain(byte) {
                char::from(byte).into()
            } else {
                format!("%{byte:02X}")
            }
        })
        .collect();
    json!({"physicalLocation": {"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}, "region": {"startLine": start, "endLine": end}}})
}
