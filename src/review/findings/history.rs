//! Follows findings from one review to the next: their ids, and whether they are new.

use std::collections::{HashMap, HashSet};

use super::locate::short_hash;
use super::wording::similar_titles;
use super::{Finding, State};

const ID_LENGTH: usize = 8;

/// Gives each finding its id and state. Returns the indexes of the earlier findings that were not
/// reported again.
pub(crate) fn follow(findings: &mut [Finding], earlier: &[&Finding]) -> Vec<usize> {
    let mut unmatched: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, finding) in earlier.iter().enumerate() {
        unmatched.entry(&finding.file).or_default().push(index);
    }
    for is_same in [is_unchanged, is_reworded, is_on_same_line, has_moved] {
        for finding in findings.iter_mut().filter(|f| f.state == State::New) {
            if let Some(candidates) = unmatched.get_mut(finding.file.as_str())
                && let Some(place) = candidates
                    .iter()
                    .position(|i| is_same(earlier[*i], finding))
            {
                finding.id.clone_from(&earlier[candidates.remove(place)].id);
                finding.state = State::Open;
            }
        }
    }
    let mut taken: HashSet<String> = earlier.iter().map(|finding| finding.id.clone()).collect();
    for finding in findings.iter_mut().filter(|f| f.state == State::New) {
        finding.id = unused_id(finding, &taken);
        taken.insert(finding.id.clone());
    }
    let mut gone: Vec<usize> = unmatched.into_values().flatten().collect();
    gone.sort_unstable();
    gone
}

/// Follows from the file and the line's text, so that two machines give a finding the same id.
/// The title counts only where a line has several findings.
fn unused_id(finding: &Finding, taken: &HashSet<String>) -> String {
    let mut hash = finding.fingerprint.clone();
    if finding.repeated {
        hash = short_hash(&(hash + finding.context.as_deref().unwrap_or_default()));
    }
    while taken.contains(&hash[..ID_LENGTH]) {
        hash = short_hash(&format!("{hash} {} {:?}", finding.title, finding.line));
    }
    hash[..ID_LENGTH].to_owned()
}

fn is_unchanged(earlier: &Finding, now: &Finding) -> bool {
    is_on_same_line(earlier, now) && earlier.title == now.title
}

fn is_reworded(earlier: &Finding, now: &Finding) -> bool {
    is_on_same_line(earlier, now) && similar_titles(&earlier.title, &now.title, "")
}

fn is_on_same_line(earlier: &Finding, now: &Finding) -> bool {
    earlier.fingerprint == now.fingerprint && now.is_same_copy(&earlier.heading, &earlier.context)
}

/// The line was edited without being mended, or the model quotes its neighbour.
fn has_moved(earlier: &Finding, now: &Finding) -> bool {
    earlier.heading == now.heading && similar_titles(&earlier.title, &now.title, "")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::findings::{Claim, SourceFile, place};

    fn finding(source: &str, quote: &str, title: &str) -> Finding {
        let claim = Claim {
            quote: Some(quote.into()),
            title: title.into(),
            ..Claim::default()
        };
        place(claim, Some(&SourceFile::new(source)))
    }

    #[test]
    fn a_finding_keeps_its_id_until_it_is_gone() {
        let mut first = [finding("def a():\n  run(x)\n", "run", "Shell injection")];
        follow(&mut first, &[]);
        for (source, title, is_open) in [
            ("\n\ndef a():\n  run(x)\n", "Other words", true),
            ("def a():\n  run(x, 1)\n", "Injection in the shell", true),
            ("def a():\n  run(x, 1)\n", "Slow", false),
            ("def b():\n  run(y)\n", "Shell injection", false),
        ] {
            let mut now = [finding(source, "run", title)];
            let gone = follow(&mut now, &[&first[0]]);
            assert_eq!(now[0].state == State::Open, is_open, "{source} {title}");
            assert_eq!(now[0].id == first[0].id, is_open);
            assert_eq!(gone.is_empty(), is_open);
        }
    }

    #[test]
    fn findings_on_one_line_have_their_own_ids_and_keep_them() {
        let on_line = |title| finding("run(x)\n", "run", title);
        let mut first = [on_line("Injection"), on_line("Slow")];
        follow(&mut first, &[]);
        assert_ne!(first[0].id, first[1].id);
        let mut now = [on_line("Slow")];
        assert_eq!(follow(&mut now, &[&first[0], &first[1]]), [0]);
        assert_eq!(now[0].id, first[1].id);
    }
}
