//! Findings that a team already knows about.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::wording::similar_titles;
use super::{Finding, Severity};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    #[schemars(range(min = 1, max = FORMAT))]
    format: u32,
    findings: Vec<Known>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Known {
    file: String,
    title: String,
    severity: Severity,
    fingerprint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<String>,
}

impl Baseline {
    pub fn of(findings: &[Finding]) -> Baseline {
        let known = |finding: &Finding| Known {
            file: finding.file.clone(),
            title: finding.title.clone(),
            severity: finding.severity,
            fingerprint: finding.fingerprint.clone(),
            context: finding.context.clone(),
        };
        Baseline { format: FORMAT, findings: findings.iter().map(known).collect() }
    }

    pub fn check_format(&self) -> Result<(), &'static str> {
        if self.format > FORMAT { Err("a newer yori-code wrote it") } else { Ok(()) }
    }

    /// The findings that are new. Each entry hides at most one: first one with a like title,
    /// and failing that one on the same line that is no graver.
    pub fn hide_known(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let mut unused: HashMap<&str, Vec<&Known>> = HashMap::new();
        for known in &self.findings {
            unused.entry(&known.fingerprint).or_default().push(known);
        }
        let passes: [fn(&Known, &Finding) -> bool; 2] = [
            |known, finding| similar_titles(&known.title, &finding.title),
            |known, finding| finding.quote.is_some() && finding.severity <= known.severity,
        ];
        for alike in passes {
            findings.retain(|finding| {
                let Some(entries) = unused.get_mut(finding.fingerprint.as_str()) else { return true };
                let same_copy = |known: &Known| !finding.repeated || known.context == finding.context;
                let entry = entries.iter().position(|known| same_copy(known) && alike(known, finding));
                entry.map(|entry| entries.remove(entry)).is_none()
            });
        }
        findings
    }
}
