//! Findings that a team already knows about.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::locate::{short_hash, squeeze};
use super::findings::wording::similar_titles;
use super::findings::{Finding, Severity};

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
    heading: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    /// A hash of the quote.
    quote: String,
}

impl Baseline {
    pub fn of(findings: &[Finding]) -> Baseline {
        let known = |finding: &Finding| Known {
            file: finding.file.clone(),
            title: finding.title.clone(),
            severity: finding.severity,
            fingerprint: finding.fingerprint.clone(),
            heading: finding.heading.clone(),
            context: finding.context.clone(),
            quote: quote_hash(finding),
        };
        Baseline {
            format: FORMAT,
            findings: findings.iter().map(known).collect(),
        }
    }

    pub fn check_format(&self) -> Result<(), &'static str> {
        if self.format > FORMAT {
            Err("a newer yori-code wrote it")
        } else {
            Ok(())
        }
    }

    /// The findings that are new. Each entry hides at most one that is no graver: first one with
    /// a like title, and failing that one on the same text under the same heading.
    pub fn hide_known(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let mut unused: HashMap<&str, Vec<&Known>> = HashMap::new();
        for known in &self.findings {
            unused.entry(&known.fingerprint).or_default().push(known);
        }
        let passes: [fn(&Known, &Finding) -> bool; 2] = [
            |known, finding| {
                similar_titles(
                    &known.title,
                    &finding.title,
                    finding.quote.as_deref().unwrap_or_default(),
                )
            },
            |known, finding| {
                let same_text =
                    finding.line == finding.end_line || known.quote == quote_hash(finding);
                finding.quote.is_some() && same_text && known.heading == finding.heading
            },
        ];
        for alike in passes {
            findings.retain(|finding| {
                let Some(entries) = unused.get_mut(finding.fingerprint.as_str()) else {
                    return true;
                };
                let same_copy =
                    |known: &Known| !finding.repeated || known.context == finding.context;
                let entry = entries.iter().position(|known| {
                    finding.severity <= known.severity && same_copy(known) && alike(known, finding)
                });
                entry.map(|entry| entries.remove(entry)).is_none()
            });
        }
        findings
    }
}

fn quote_hash(finding: &Finding) -> String {
    short_hash(&squeeze(finding.quote.as_deref().unwrap_or_default()))
}
