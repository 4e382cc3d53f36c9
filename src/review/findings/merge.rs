//! One finding for each problem, in a stable order.

use std::cmp::Reverse;

use super::wording::{Terms, share_a_cause, similar_titles};
use super::{Finding, Wording};

/// How many of the latest findings one is compared with. They are sorted by line, so earlier
/// ones no longer overlap it.
const LOOK_BACK: usize = 64;

/// Sorts by place, then gravest first. The order depends on the findings alone,
/// not on which step answered first.
pub(crate) fn sort(findings: &mut [Finding]) {
    fn key(f: &Finding) -> impl Ord + '_ {
        (
            &f.file,
            f.line,
            Reverse(f.severity),
            &f.title,
            &f.detail,
            &f.steps,
            &f.found_by,
        )
    }
    findings.sort_by(|a, b| key(a).cmp(&key(b)));
}

/// Joins reports of the same problem. The gravest gives the words and the severity.
pub(crate) fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    sort(&mut findings);
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        let mut recent = merged.iter_mut().rev().take(LOOK_BACK);
        match recent.find(|kept| same_place(kept, &finding) && same_problem(kept, &finding)) {
            Some(kept) => absorb(kept, finding),
            None => merged.push(finding),
        }
    }
    sort(&mut merged);
    merged
}

/// Makes `kept` stand for both findings.
fn absorb(kept: &mut Finding, mut other: Finding) {
    if other.severity > kept.severity {
        std::mem::swap(kept, &mut other);
    }
    kept.also.append(&mut other.also);
    let is_listed = kept.also.iter().any(|wording| wording.title == other.title);
    if other.title != kept.title && !is_listed {
        kept.also.push(Wording {
            title: other.title,
            detail: other.detail,
        });
    }
    kept.steps.extend(other.steps);
    kept.found_by.extend(other.found_by);
    if kept.suggestion.is_none() {
        kept.suggestion = other.suggestion;
    }
    if kept.replacement.is_none() && (kept.line, kept.end_line) == (other.line, other.end_line) {
        kept.replacement = other.replacement;
    }
}

fn same_place(a: &Finding, b: &Finding) -> bool {
    let lines_meet = match (a.end_line, b.end_line) {
        (Some(a_end), Some(b_end)) => a.line <= Some(b_end) && b.line <= Some(a_end),
        _ => a.line == b.line && a.fingerprint == b.fingerprint,
    };
    a.file == b.file && lines_meet
}

/// Whether two findings in one place mean the same. In doubt they stay apart:
/// a repeat costs a moment, but a lost finding costs a bug.
fn same_problem(a: &Finding, b: &Finding) -> bool {
    if a.title == b.title {
        return true;
    }
    // One reviewer who lists two things in one pass means two things.
    if !a.steps.is_disjoint(&b.steps) && !a.found_by.is_disjoint(&b.found_by) {
        return false;
    }
    if a.replacement.is_some() && a.replacement == b.replacement {
        return true;
    }
    // Leave out the quoted words, since any two remarks on a line mention the names in it.
    let quotes = [a, b].map(|finding| finding.quote.as_deref().unwrap_or_default());
    let quoted = Terms::of(&quotes.join(" "));
    let overlap = |a: &str, b: &str| Terms::of(a).overlap(&Terms::of(b), &quoted);
    let titles = overlap(&a.title, &b.title);
    let texts = overlap(&all_words(a), &all_words(b));
    if share_a_cause(&a.title, &b.title) || texts >= 0.6 {
        return true;
    }
    if titles > 0.0 && (similar_titles(&a.title, &b.title, "") || texts >= 0.25) {
        return true;
    }
    // Viewpoints name a fault by different effects, but they tell the same story and give the
    // same fix.
    let fixes = match (&a.suggestion, &b.suggestion) {
        (Some(a), Some(b)) => overlap(a, b),
        _ => 0.0,
    };
    let shared = Terms::of(&all_words(a)).shared(&Terms::of(&all_words(b)), &quoted);
    (fixes >= 0.5 && texts >= 0.2) || (shared >= 4 && texts >= 0.3)
}

fn all_words(finding: &Finding) -> String {
    let suggestion = finding.suggestion.as_deref().unwrap_or_default();
    format!("{} {} {suggestion}", finding.title, finding.detail)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::findings::Severity;

    fn finding(step: &str, line: usize, title: &str) -> Finding {
        Finding {
            line: Some(line),
            end_line: Some(line),
            title: title.into(),
            quote: Some("execute(query)".into()),
            steps: [step.into()].into(),
            found_by: ["model".into()].into(),
            ..Finding::default()
        }
    }

    #[test]
    fn only_reports_of_one_problem_in_one_place_are_joined() {
        let first = finding("security", 1, "SQL injection in query");
        for (step, line, title, joined) in [
            ("security", 1, "SQL injection in query", true),
            ("bugs", 1, "Injected SQL", true),
            ("security", 1, "Injected SQL", false),
            ("bugs", 2, "SQL injection in query", false),
            ("bugs", 1, "Slow query", false),
        ] {
            let merged = merge(vec![first.clone(), finding(step, line, title)]);
            assert_eq!(merged.len() == 1, joined, "{step} {line} {title}");
        }
    }

    /// Each report is a title, a detail and a fix. Those in one group have one cause.
    const REPORTS: [&[&str]; 5] = [
        &[
            "SQL injection through the search box|An attacker can read every order.|Bind the name as a parameter.",
            "Query breaks on an apostrophe|A name such as O'Brien is pasted into the SQL and gives a syntax error.|Pass the name as a bound parameter.",
            "Unescaped name in the statement|It is interpolated as it is.|",
        ],
        &[
            "Cursor is never closed|Each call leaves one open.|Use a with block.",
            "Resource leak|Handles pile up until the pool is empty.|Close it afterwards.",
        ],
        &[
            "N+1 queries|Ten thousand orders make as many round trips.|Use a join.",
            "One query for each order|The loop asks the database again and again.|Fetch all with one join.",
        ],
        &[
            "Crash when nothing matches|With no rows the result is None, and the caller indexes it.|Return an empty list.",
            "Return type misleads|The annotation promises a list, but with no rows the result is None.|Return an empty list instead.",
        ],
        &[
            "Any user can read any order|The owner is not compared with the session.|Filter by the owner.",
        ],
    ];

    #[test]
    fn viewpoints_that_word_one_cause_differently_are_joined_and_other_causes_are_not() {
        let report = |step: &str, text: &str| {
            let words: Vec<_> = text.split('|').collect();
            Finding {
                detail: words[1].into(),
                suggestion: Some(words[2].into()),
                ..finding(step, 1, words[0])
            }
        };
        for (cause, group) in REPORTS.iter().enumerate() {
            for (other_cause, others) in REPORTS.iter().enumerate() {
                for other in *others {
                    let joined = same_problem(&report("a", group[0]), &report("b", other));
                    assert_eq!(joined, cause == other_cause, "{} / {other}", group[0]);
                }
            }
        }
    }

    #[test]
    fn the_gravest_gives_the_words_in_either_order_and_nothing_is_lost() {
        let mut mild = finding("bugs", 1, "Injected SQL");
        mild.suggestion = Some("Bind it".into());
        let mut grave = finding("security", 1, "SQL injection");
        grave.severity = Severity::High;
        let merged = merge(vec![mild.clone(), grave.clone()]);
        assert_eq!(merged, merge(vec![grave, mild]));
        assert_eq!(merged[0].title, "SQL injection");
        assert_eq!(merged[0].also[0].title, "Injected SQL");
        assert_eq!(merged[0].suggestion.as_deref(), Some("Bind it"));
        assert_eq!(merged[0].steps.len(), 2);
    }
}
