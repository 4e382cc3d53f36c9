//! One finding for each problem, in a stable order.

use std::cmp::Reverse;

use super::wording::{Terms, similar_titles};
use super::{Finding, Wording};

/// The order depends on the findings alone, not on which step answered first.
pub fn sort(findings: &mut [Finding]) {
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
pub fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    sort(&mut findings);
    let mut merged: Vec<Finding> = Vec::new();
    for mut finding in findings {
        // Findings are sorted by line, so only the latest can still overlap this one.
        let recent = merged.iter_mut().rev().take(64);
        match recent
            .filter(|kept| same_place(kept, &finding))
            .find(|kept| same_problem(kept, &finding))
        {
            Some(kept) => {
                if finding.severity > kept.severity {
                    std::mem::swap(kept, &mut finding);
                }
                kept.also.append(&mut finding.also);
                if finding.title != kept.title
                    && kept.also.iter().all(|other| other.title != finding.title)
                {
                    kept.also.push(Wording {
                        title: finding.title,
                        detail: finding.detail,
                    });
                }
                kept.steps.extend(finding.steps);
                kept.found_by.extend(finding.found_by);
                kept.suggestion = kept.suggestion.take().or(finding.suggestion);
            }
            None => merged.push(finding),
        }
    }
    sort(&mut merged);
    merged
}

fn same_place(a: &Finding, b: &Finding) -> bool {
    let lines_meet = match (a.end_line, b.end_line) {
        (Some(a_end), Some(b_end)) => a.line <= Some(b_end) && b.line <= Some(a_end),
        _ => a.line == b.line && a.fingerprint == b.fingerprint,
    };
    a.file == b.file && lines_meet
}

/// In doubt they stay apart: a repeat costs a moment, but a lost finding costs a bug.
fn same_problem(a: &Finding, b: &Finding) -> bool {
    if a.title == b.title {
        return true;
    }
    // One reviewer who lists two things in one pass means two things.
    if !a.steps.is_disjoint(&b.steps) && !a.found_by.is_disjoint(&b.found_by) {
        return false;
    }
    // Any two remarks on a line mention the names in it.
    let quoted = Terms::of(
        &[&a.quote, &b.quote]
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" "),
    );
    let titles = Terms::of(&a.title).overlap(&Terms::of(&b.title), &quoted);
    let terms = |finding: &Finding| Terms::of(&format!("{} {}", finding.title, finding.detail));
    let texts = terms(a).overlap(&terms(b), &quoted);
    (titles > 0.0 && (similar_titles(&a.title, &b.title, "") || texts >= 0.3)) || texts >= 0.6
}
