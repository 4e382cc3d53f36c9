//! Findings as SARIF 2.1.0.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{explanation, gravest_first, level, rejection, unfinished};
use crate::base::text::escape_controls;
use crate::review::findings::{Finding, Report, Severity};
use crate::review::selection::is_added_secret;
use crate::types::Envelope;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const HELP: &str = "The alert's message says what goes wrong, and how to fix it. If it is mistaken, \
    review locally, run `yori-code dismiss ID --reason TEXT`, and commit .yori/baseline.json.";
const LEVELS: [&str; 3] = ["error", "warning", "note"];
/// In any capability, the findings of a step with this name are security alerts.
const SECURITY_STEP: &str = "security";
const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(crate) fn render(report: &Report, envelope: &Envelope) -> Value {
    let findings = gravest_first(&report.findings).into_iter();
    let results: Vec<_> = findings.map(|finding| result(finding, envelope)).collect();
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
                "toolExecutionNotifications": notifications(report, envelope),
            }],
            "results": results,
        }],
    })
}

/// A rule stands for a severity, since code scanning ranks alerts by their rule. Which step sees
/// a fault varies from run to run, and would close one alert and open another.
fn rule_id(severity: Severity, envelope: &Envelope) -> String {
    let capability = envelope.capability.as_deref().unwrap_or_default();
    format!("{capability}/{severity}")
}

fn rules(report: &Report, envelope: &Envelope) -> Vec<Value> {
    let severities: BTreeSet<_> = report.findings.iter().map(|f| f.severity).collect();
    let mut rules = Vec::new();
    for severity in severities.into_iter().rev() {
        let mut rule = json!({
            "id": rule_id(severity, envelope),
            "shortDescription": {"text": format!("A review finding of {severity} severity")},
            "fullDescription": {
                "text": format!("A model reviewed this code, and rated a problem as {severity}."),
            },
            "help": {"text": HELP},
            "defaultConfiguration": {"level": level(severity, LEVELS)},
        });
        let mut findings = report.findings.iter();
        if findings.any(|finding| finding.severity == severity && is_about_security(finding)) {
            rule["properties"] =
                json!({"tags": ["security"], "security-severity": score(severity)});
        }
        rules.push(rule);
    }
    rules
}

fn is_about_security(finding: &Finding) -> bool {
    finding.steps.contains(SECURITY_STEP) || is_added_secret(finding)
}

/// Each score lies in the range that GitHub gives the same name.
fn score(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "9.5",
        Severity::High => "8.0",
        Severity::Medium => "5.5",
        Severity::Low => "2.0",
    }
}

fn result(finding: &Finding, envelope: &Envelope) -> Value {
    let text = format!("{}\n\n{}", finding.title, explanation(finding, envelope));
    let mut fingerprint = finding.fingerprint.clone();
    if finding.repeated {
        fingerprint.push_str(finding.context.as_deref().unwrap_or_default());
    }
    json!({
        "ruleId": rule_id(finding.severity, envelope),
        "level": level(finding.severity, LEVELS),
        "message": message(&text),
        "locations": [location(finding)],
        "partialFingerprints": {"yoriCode/v1": fingerprint},
        "properties": {
            "id": finding.id,
            "state": finding.state,
            "severity": finding.severity,
            "located": finding.located,
            "steps": finding.steps,
            "foundBy": finding.found_by,
        },
    })
}

fn notifications(report: &Report, envelope: &Envelope) -> Vec<Value> {
    let mut notifications = Vec::new();
    let mut add = |level: &str, text: &str| {
        notifications.push(json!({"level": level, "message": message(text)}));
    };
    if let Some(failure) = unfinished(envelope) {
        add("error", &format!("{}: {failure}", envelope.status));
    }
    // A rejected finding is no result, since code scanning ignores suppressions and would alert.
    for finding in &report.rejected {
        add("note", &rejection(finding, envelope));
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
