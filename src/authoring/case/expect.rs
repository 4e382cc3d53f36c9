//! What a case expects of its run. These doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;

use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::json::plain;
use crate::base::text::clip;
use crate::review::findings::{Finding, Severity};
use crate::run::Outcome;
use crate::types::{Status, Tool};
use crate::workspace::RelPath;

/// What is left out is not checked, except for the status.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expectations {
    /// Default: ok.
    #[schemars(extend("type" = "string"))]
    pub status: Status,
    /// Texts that some step's prompt must hold.
    prompt_contains: Vec<String>,
    /// Texts that no step's prompt may hold.
    prompt_lacks: Vec<String>,
    /// The tool of each denied call, in any order.
    #[schemars(with = "Option<Vec<crate::types::AnyToolName>>")]
    denied: Option<Vec<Tool>>,
    /// The tool of each call that reached a server, in any order.
    server_calls: Option<Vec<Tool>>,
    /// The paths of all changed files, in any order.
    changes: Option<Vec<String>>,
    /// Each file's content afterwards, by path.
    files: BTreeMap<String, String>,
    /// The output. Of a table, only the fields given here are compared.
    output: Option<Value>,
    output_contains: Vec<String>,
    /// The places at which a finding must be reported.
    findings: Vec<FindingPlace>,
    /// A severity that no finding may reach.
    no_findings: Option<Severity>,
    /// A command, as a list of words, that must pass in the sandbox afterwards.
    #[schemars(length(min = 1))]
    pub check: Option<Vec<String>>,
}

/// A finding is at this place if its lines include `line`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FindingPlace {
    file: String,
    /// Default: any line.
    #[schemars(range(min = 1))]
    line: Option<usize>,
}

impl FindingPlace {
    fn has(&self, finding: &Finding) -> bool {
        let lines = finding
            .line
            .map(|first| first..=finding.end_line.unwrap_or(first));
        let has_line = |line| lines.is_some_and(|lines| lines.contains(&line));
        RelPath::new(&self.file).is_some_and(|file| file.as_str() == finding.file)
            && self.line.is_none_or(has_line)
    }
}

/// What a case's run did.
pub(super) struct Observed<'a> {
    pub outcome: &'a Outcome,
    pub prompts: &'a str,
    pub server_calls: &'a [Tool],
    pub workspace: &'a Dir,
}

impl Expectations {
    /// All but `check`.
    pub(super) fn unmet(&self, observed: &Observed) -> Vec<String> {
        let (envelope, prompts) = (&observed.outcome.envelope, observed.prompts);
        let mut unmet = Vec::new();
        if envelope.status != self.status {
            let why = match &envelope.error {
                Some(failure) => format!(": {failure}"),
                None => String::new(),
            };
            unmet.push(format!(
                "status: expected {}, got {}{why}",
                self.status, envelope.status
            ));
        }
        let output = plain(&envelope.output);
        for (field, texts, whole, wanted) in [
            ("prompt_contains", &self.prompt_contains, prompts, true),
            ("prompt_lacks", &self.prompt_lacks, prompts, false),
            ("output_contains", &self.output_contains, &output, true),
        ] {
            for text in texts {
                if whole.contains(text) != wanted {
                    let fault = if wanted { "not there" } else { "there" };
                    unmet.push(format!("{field}: {text:?} is {fault}"));
                }
            }
        }
        if let Some(tools) = &self.denied {
            let expected = tools.iter().map(|tool| tool.name());
            let actual = envelope.denied.iter().map(|denial| denial.tool.as_str());
            unmet.extend(compare_unordered("denied", expected, actual));
        }
        if let Some(tools) = &self.server_calls {
            let [expected, actual] =
                [tools, observed.server_calls].map(|tools| tools.iter().map(Tool::name));
            unmet.extend(compare_unordered("server_calls", expected, actual));
        }
        if let Some(paths) = &self.changes {
            let expected = paths.iter().map(String::as_str);
            let actual = envelope.changes.iter().map(|change| change.path.as_str());
            unmet.extend(compare_unordered("changes", expected, actual));
        }
        for (path, expected) in &self.files {
            let actual = observed.workspace.read_to_string(path).ok();
            if actual.as_ref() != Some(expected) {
                let actual = json!(actual);
                unmet.push(format!(
                    "files: expected {path} to hold {expected:?}, got {actual}"
                ));
            }
        }
        if let Some(expected) = &self.output
            && !covers(&envelope.output, expected)
        {
            let actual = envelope.output.to_string();
            unmet.push(format!(
                "output: expected {expected}, got {}",
                clip(&actual, 1000)
            ));
        }
        if !self.findings.is_empty() || self.no_findings.is_some() {
            match &observed.outcome.report {
                Some(report) => unmet.extend(self.unmet_findings(&report.findings)),
                None => unmet.push("findings: the run gave no review".into()),
            }
        }
        unmet
    }

    fn unmet_findings(&self, findings: &[Finding]) -> Vec<String> {
        let mut unmet = Vec::new();
        for place in &self.findings {
            if !findings.iter().any(|finding| place.has(finding)) {
                let FindingPlace { file, line } = place;
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                unmet.push(format!("findings: none is at {file}{line}"));
            }
        }
        for finding in findings {
            let (severity, title, place) = (finding.severity, &finding.title, finding.place());
            if self.no_findings.is_some_and(|least| severity >= least) {
                unmet.push(format!("no_findings: {place} is {severity}: {title}"));
            }
        }
        unmet
    }
}

/// A message, if the lists differ in more than their order.
fn compare_unordered<'a>(
    field: &str,
    expected: impl Iterator<Item = &'a str>,
    actual: impl Iterator<Item = &'a str>,
) -> Option<String> {
    let mut expected: Vec<_> = expected.collect();
    let mut actual: Vec<_> = actual.collect();
    expected.sort_unstable();
    actual.sort_unstable();
    if expected == actual {
        return None;
    }
    Some(format!("{field}: expected {expected:?}, got {actual:?}"))
}

/// Whether `actual` equals `expected`, leaving out the fields that `expected` does not name.
fn covers(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, field)| covers(&actual[key], field)),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| covers(a, e))
        }
        _ => actual == expected,
    }
}
