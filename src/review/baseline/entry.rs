//! What is kept of a finding to know it again, and which findings a baseline hides by that.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::review::findings::identity::{Likeness, are_like_titles};
use crate::review::findings::locate::{short_hash, squeeze};
use crate::review::findings::{Finding, Severity, SourceFile};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BaselineEntry {
    pub file: String,
    pub title: String,
    pub severity: Severity,
    pub fingerprint: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heading: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// A hash of the quote.
    quote: String,
    /// Why it was dismissed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A hash of the code that a dismissal rests on. Once that changes, the entry hides nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The titles of other findings on that line, which were not dismissed with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub beside: Vec<String>,
    /// The file's present path, if it has been renamed.
    #[serde(skip)]
    pub moved_to: Option<String>,
}

impl BaselineEntry {
    pub(crate) fn new(finding: &Finding) -> BaselineEntry {
        BaselineEntry {
            file: finding.file.clone(),
            title: finding.title.clone(),
            severity: finding.severity,
            fingerprint: finding.fingerprint.clone(),
            heading: finding.heading.clone(),
            context: finding.context.clone(),
            quote: quote_hash(finding),
            reason: None,
            function: None,
            beside: Vec::new(),
            moved_to: None,
        }
    }

    pub(crate) fn present_path(&self) -> &str {
        self.moved_to.as_ref().unwrap_or(&self.file)
    }

    /// The number of its line in the file's present text, unless it has lapsed. Of several copies,
    /// that under its heading.
    pub(super) fn line_in(&self, source: &SourceFile) -> Option<usize> {
        let heading = self.heading.as_ref()?;
        let mut copies = source.lines_with(&self.file, &self.fingerprint);
        copies.retain(|line| self.holds_for(&Some(source.surroundings_of(*line))));
        let is_under_it = |line: &&usize| short_hash(&source.heading_of(**line)) == *heading;
        copies.iter().find(is_under_it).or(copies.first()).copied()
    }

    /// Whether the code around its line is as it was. If not, a reason such as "this is a constant"
    /// may no longer be true.
    pub(super) fn holds_for(&self, surroundings: &Option<String>) -> bool {
        self.function.is_none() || self.function == *surroundings
    }

    /// What two entries for one finding have in common.
    pub(super) fn identity(&self) -> (String, Option<String>, String) {
        (
            self.fingerprint.clone(),
            self.context.clone(),
            self.title.clone(),
        )
    }

    pub(super) fn may_hide(&self, finding: &Finding, likeness: Likeness) -> bool {
        let mut neighbours = self.beside.iter();
        let is_same = match likeness {
            Likeness::SameTitle => true,
            Likeness::LikeTitle => !neighbours.any(|title| are_like_titles(title, finding)),
            // The model is told not to repeat a dismissed finding, so other words on its line are
            // another problem. It does repeat a known one, and often in other words.
            Likeness::SameLineOnly => {
                let has_same_text =
                    finding.line == finding.end_line || self.quote == quote_hash(finding);
                self.reason.is_none()
                    && finding.quote.is_some()
                    && has_same_text
                    && self.heading == finding.heading
            }
            Likeness::LikeTitleOnly => false,
        };
        is_same && finding.severity <= self.severity && self.holds_for(&finding.surroundings)
    }
}

/// The entries that are left when each of `taken` has removed one that equals it.
pub(super) fn without(entries: &[BaselineEntry], taken: &[BaselineEntry]) -> Vec<BaselineEntry> {
    let mut counts: HashMap<&BaselineEntry, usize> = HashMap::new();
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
