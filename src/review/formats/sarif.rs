//! Findings as SARIF 2.1.0.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{explanation, unfinished};
use crate::base::text::escape_controls;
use crate::review::findings::{Finding, Report, Severity};
use crate::types::Envelope;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub fn render(report: &Report, envelope: &Envelope) -> Value {
    let mut results = Vec::new();
    for finding in &report.findings {
        results.push(result(finding, envelope));
    }
    for finding in &report.rejected {
        results.push(suppressed_result(finding, envelope));
    }
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "yori-code",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules(report, envelope),
            }},
            "invocations": [{
                "executionSuccessful": envelope.status.finished(),
                "exitCode": envelope.status.exit_code(),
                "toolExecutionNotifications": notifications(envelope),
            }],
            "results": results,
        }],
    })
}

fn rule_id(finding: &Finding, envelope: &Envelope) -> String {
    let capability = envelope.capability.as_deref().unwrap_or_default();
    let step = finding.steps.first().map_or("", String::as_str);
    format!("{capability}/{step}")
}

fn rules(report: &Report, envelope: &Envelope) -> Vec<Value> {
    let findings = report.findings.iter().chain(&report.rejected);
    let ids: BTreeSet<_> = findings.map(|finding| rule_id(finding, envelope)).collect();
    let rule = |id| json!({"id": id, "shortDescription": {"text": id}});
    ids.iter().map(rule).collect()
}

fn result(finding: &Finding, envelope: &Envelope) -> Value {
    let level = match finding.severity {
        Severity::Critical | Severity::High => "error",
        Severity::Medium => "warning",
        Severity::Low => "note",
    };
    let text = format!("{}\n\n{}", finding.title, explanation(finding, envelope));
    let mut fingerprint = finding.fingerprint.clone();
    if finding.repeated {
        fingerprint.push_str(finding.context.as_deref().unwrap_or_default());
    }
    json!({
        "ruleId": rule_id(finding, envelope),
        "level": level,
        "message": message(&text),
        "locations": [location(finding)],
        "partialFingerprints": {"yoriCode/v1": fingerprint},
        "properties": {
            "severity": finding.severity,
            "located": finding.located,
            "steps": finding.steps,
            "foundBy": finding.found_by,
        },
    })
}

/// The result for a finding that was rejected under `--escalate`.
fn suppressed_result(finding: &Finding, envelope: &Envelope) -> Value {
    let mut result = result(finding, envelope);
    if let Some(judgement) = &finding.escalation {
        result["level"] = json!("none");
        result["suppressions"] = json!([{
            "kind": "external",
            "status": "accepted",
            "justification": escape_controls(&judgement.reason),
        }]);
    }
    result
}

fn notifications(envelope: &Envelope) -> Vec<Value> {
    let mut notifications = Vec::new();
    let mut add = |level: &str, text: &str| {
        notifications.push(json!({"level": level, "message": message(text)}));
    };
    if let Some(failure) = unfinished(envelope) {
        add("error", &format!("{}: {failure}", envelope.status));
    }
    for file in &envelope.skipped {
        let reason = file.reason;
        add("note", &format!("not reviewed: {} ({reason})", file.path));
    }
    for notice in &envelope.notices {
        add("note", notice);
    }
    notifications
}

/// A message with its square brackets escaped, since even SARIF's plain text has links.
fn message(text: &str) -> Value {
    json!({"text": escape_controls(text).replace('[', "\\[").replace(']', "\\]")})
}

fn location(finding: &Finding) -> Value {
    let uri = utf8_percent_encode(finding.file.trim_start_matches('/'), ESCAPED_IN_URI);
    // A finding with no place of its own gets the first line, since GitHub needs a region.
    let (start, end) = finding.line.zip(finding.end_line).unwrap_or((1, 1));
    json!({"physicalLocation": {
        "artifactLocation": {"uri": uri.to_string(), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": start, "endLine": end},
    }})
}
