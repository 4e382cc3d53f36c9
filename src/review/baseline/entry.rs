//! One entry of a baseline, and which findings it stands for.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::review::findings::locate::{fingerprint, short_hash, squeeze};
use crate::review::findings::wording::similar_titles;
use crate::review::findings::{Finding, Severity, SourceFile};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Known {
    pub file: String,
    pub title: String,
    severity: Severity,
    fingerprint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    heading: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<String>,
    /// A hash of the quote.
    quote: String,
    /// Why it was dismissed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The titles of other findings on that line, which were not dismissed with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<String>,
    /// The file's present path, if it has been renamed.
    #[serde(skip)]
    pub moved_to: Option<String>,
}

impl Known {
    pub(super) fn of(finding: &Finding) -> Known {
        Known {
            file: finding.file.clone(),
            title: finding.title.clone(),
            severity: finding.severity,
            fingerprint: finding.fingerprint.clone(),
            heading: finding.heading.clone(),
            context: finding.context.clone(),
            quote: quote_hash(finding),
            reason: None,
            beside: Vec::new(),
            moved_to: None,
        }
    }

    pub(super) fn present_path(&self) -> &str {
        self.moved_to.as_ref().unwrap_or(&self.file)
    }

    /// Whether its quote was found in its file.
    pub(super) fn has_line(&self) -> bool {
        self.heading.is_some()
    }

    /// The number of its line in the file's present text. Of several copies, that under its heading.
    pub(super) fn line_in(&self, text: &str) -> Option<usize> {
        let heading = self.heading.as_ref()?;
        let mut copies = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            if fingerprint(&self.file, &squeeze(line)) == self.fingerprint {
                copies.push(number);
            }
        }
        let source = SourceFile::new(text);
        let is_under_it = |line: &&usize| short_hash(&source.heading_of(**line)) == *heading;
        copies.iter().find(is_under_it).or(copies.first()).copied()
    }

    /// What two entries for one finding have in common.
    pub(super) fn identity(&self) -> (String, Option<String>, String) {
        (
            self.fingerprint.clone(),
            self.context.clone(),
            self.title.clone(),
        )
    }

    /// Whether the finding is no graver, on the same copy of the same line, and not one of those
    /// that stood beside this one.
    pub(super) fn may_hide(&self, finding: &Finding) -> bool {
        let same_line = self.fingerprint == finding.fingerprint
            || finding.unmasked_fingerprint.as_ref() == Some(&self.fingerprint)
            || (self.moved_to.is_some()
                && self.fingerprint == fingerprint(&self.file, &finding.anchor));
        let is_neighbour = |title: &String| similar_titles(title, &finding.title, "");
        same_line
            && finding.is_same_copy(&self.heading, &self.context)
            && finding.severity <= self.severity
            && (self.title == finding.title || !self.beside.iter().any(is_neighbour))
    }

    pub(super) fn has_similar_title(&self, finding: &Finding) -> bool {
        let quote = finding.quote.as_deref().unwrap_or_default();
        similar_titles(&self.title, &finding.title, quote)
    }

    pub(super) fn is_on_same_text(&self, finding: &Finding) -> bool {
        let same_text = finding.line == finding.end_line || self.quote == quote_hash(finding);
        finding.quote.is_some() && same_text && self.heading == finding.heading
    }
}

/// The entries that are left when each of `taken` has removed one that equals it.
pub(super) fn without(entries: &[Known], taken: &[Known]) -> Vec<Known> {
    let mut counts: HashMap<&Known, usize> = HashMap::new();
    for known in taken {
        *counts.entry(known).or_default() += 1;
    }
    let mut left = Vec::new();
    for known in entries {
        match counts.get_mut(known) {
            Some(count) if *count > 0 => *count -= 1,
            _ => left.push(known.clone()),
        }
    }
    left
}

fn quote_hash(finding: &Finding) -> String {
    short_hash(&squeeze(finding.quote.as_deref().unwrap_or_default()))
}
