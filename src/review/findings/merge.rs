//! One finding for each problem, in a stable order.

use std::cmp::Reverse;

use super::identity::are_like_titles;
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

/// Joins the reports that have one place and a like title. Then what a panel's members say of one
/// line under one step is joined, whatever their words. The gravest gives the words and the severity.
pub(crate) fn merge(findings: Vec<Finding>) -> Vec<Finding> {
    let by_title = join(findings, |kept, other| {
        // One reviewer who lists two things under one step means two things.
        let is_one_list =
            !kept.steps.is_disjoint(&other.steps) && !kept.found_by.is_disjoint(&other.found_by);
        kept.title == other.title || (!is_one_list && are_like_titles(&kept.title, other))
    });
    join(by_title, |kept, other| {
        kept.end_line.is_some()
            && kept.found_by.is_disjoint(&other.found_by)
            && !kept.steps.is_disjoint(&other.steps)
    })
}

fn join(mut findings: Vec<Finding>, are_one: impl Fn(&Finding, &Finding) -> bool) -> Vec<Finding> {
    sort(&mut findings);
    let mut joined: Vec<Finding> = Vec::new();
    for finding in findings {
        let mut recent = joined.iter_mut().rev().take(LOOK_BACK);
        match recent.find(|kept| same_place(kept, &finding) && are_one(kept, &finding)) {
            Some(kept) => absorb(kept, finding),
            None => joined.push(finding),
        }
    }
    sort(&mut joined);
    joined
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

    #[test]
    fn a_panel_is_grouped_by_place_and_by_title_first() {
        let by = |backend: &str, title| Finding {
            found_by: [backend.into()].into(),
            ..finding("logic", 1, title)
        };
        let merged = merge(vec![
            by("a", "Cursor leaks"),
            by("a", "SQL injection"),
            by("b", "Injected SQL"),
            by("b", "Never closed"),
        ]);
        let titles = merged.iter().map(|kept| [&kept.title, &kept.also[0].title]);
        let expected = [
            ["Cursor leaks", "Never closed"],
            ["Injected SQL", "SQL injection"],
        ];
        assert_eq!(Vec::from_iter(titles), expected);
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
