//! Findings as a reader is shown them: one problem in several files as one, and `low` ones folded.

use indexmap::IndexMap;

use crate::base::text::{count, escape_line};
use crate::review::findings::{Finding, Severity};

/// How much is shown of `low` findings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LowFindings {
    Folded,
    Whole,
}

/// A finding, and the others that report the same problem.
pub(crate) struct Problem<'a> {
    pub first: &'a Finding,
    pub elsewhere: Vec<&'a Finding>,
}

pub(crate) struct Problems<'a> {
    pub whole: Vec<Problem<'a>>,
    /// Each of these gets one line.
    pub folded: Vec<Problem<'a>>,
}

impl<'a> Problems<'a> {
    /// Findings in several files are one problem if they have one title and one severity. The
    /// problems keep the order of their first findings.
    pub(crate) fn new(
        findings: impl IntoIterator<Item = &'a Finding>,
        low: LowFindings,
    ) -> Problems<'a> {
        let findings: Vec<_> = findings.into_iter().collect();
        let key = |finding: &Finding| (finding.title.trim().to_lowercase(), finding.severity);
        let mut groups: IndexMap<_, Vec<&Finding>> = IndexMap::new();
        for finding in &findings {
            groups.entry(key(finding)).or_default().push(finding);
        }
        groups.retain(|_, group| group.iter().any(|other| other.file != group[0].file));
        for group in groups.values_mut() {
            // A code host can comment only on a line of the change.
            group.sort_by_key(|finding| finding.outside_change || !finding.located);
        }
        let mut problems = Vec::new();
        for finding in findings {
            let group = groups.get(&key(finding)).cloned().unwrap_or(vec![finding]);
            if std::ptr::eq(group[0], finding) {
                problems.push(Problem {
                    first: finding,
                    elsewhere: group[1..].to_vec(),
                });
            }
        }
        let (whole, folded) = problems.into_iter().partition(|problem| {
            low == LowFindings::Whole || problem.first.severity > Severity::Low
        });
        Problems { whole, folded }
    }

    /// What stands above the folded ones. `None` if there are none.
    pub(crate) fn folded_heading(&self) -> Option<String> {
        let total: usize = self.folded.iter().map(|low| 1 + low.elsewhere.len()).sum();
        (total > 0).then(|| format!("{} (--all shows details)", count(total, "low finding")))
    }
}

impl Problem<'_> {
    /// Its places, title and ids.
    pub(crate) fn in_one_line(&self) -> String {
        let findings = || std::iter::once(self.first).chain(self.elsewhere.iter().copied());
        let places: Vec<_> = findings().map(Finding::place).collect();
        let ids: Vec<_> = findings().map(|finding| finding.id.as_str()).collect();
        let title = &self.first.title;
        let (places, ids) = (places.join(", "), ids.join(", "));
        escape_line(&format!("{places} {title} ({ids})"))
    }

    /// A line for each other place, with what the model said of that place alone.
    pub(crate) fn other_places(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for other in &self.elsewhere {
            let mut line = format!("Also in {} ({})", other.place(), other.id);
            if other.detail != self.first.detail {
                line += &format!(": {}", other.detail);
            }
            lines.push(escape_line(&line));
        }
        lines
    }
}
