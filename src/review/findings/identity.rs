//! Whether two reports are one finding: in the same file, on a line with the same text, and with a
//! like title. The history, the baseline and merging all go by this.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::locate::{fingerprint, short_hash};
use super::{Finding, FindingState};
use crate::review::baseline::BaselineEntry;

const ID_LENGTH: usize = 8;
const STEM_LENGTH: usize = 5;
/// Words that the titles of quite different problems share.
const FILLER: &str = "the and for this that with from are not can when which into has its but \
    any will may should line code function missing possible potential user input value \
    unvalidated unchecked allows causes";

/// How a finding resembles an earlier one in its file, the closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    SameTitle,
    LikeTitle,
    /// Only the line is the same. The model may have reworded it, or seen another problem.
    SameLineOnly,
    /// Only the title is alike, under the same heading. The line may have been edited.
    LikeTitleOnly,
}

fn likeness(earlier: &BaselineEntry, now: &Finding) -> Option<Likeness> {
    // Of several lines with one text, the heading or else the line above tells which is meant.
    let is_same_copy = !now.repeated
        || now.context == earlier.context
        || (now.alone_under_heading && now.heading == earlier.heading);
    // A fingerprint follows from the path, which may have been another then.
    let had_this_text = |text: &String| fingerprint(&earlier.file, text) == earlier.fingerprint;
    let is_same_line = is_same_copy
        && (now.fingerprint == earlier.fingerprint || now.line_texts.iter().any(had_this_text));
    let is_like = are_like_titles(&earlier.title, now);
    if !is_same_line {
        (is_like && now.heading == earlier.heading).then_some(Likeness::LikeTitleOnly)
    } else if earlier.title == now.title {
        Some(Likeness::SameTitle)
    } else if is_like {
        Some(Likeness::LikeTitle)
    } else {
        Some(Likeness::SameLineOnly)
    }
}

/// For each finding, the index of the earlier one that it is. Each earlier one is used once, and the
/// closest pairs are made first. `accepts` may refuse a pair.
pub(crate) fn pair(
    findings: &[Finding],
    earlier: &[BaselineEntry],
    accepts: impl Fn(&BaselineEntry, &Finding, Likeness) -> bool,
) -> Vec<Option<usize>> {
    let mut by_file: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, finding) in earlier.iter().enumerate() {
        by_file
            .entry(finding.present_path())
            .or_default()
            .push(index);
    }
    let mut candidates = Vec::new();
    for (now, finding) in findings.iter().enumerate() {
        for &then in by_file.get(finding.file.as_str()).into_iter().flatten() {
            if let Some(likeness) = likeness(&earlier[then], finding)
                && accepts(&earlier[then], finding, likeness)
            {
                candidates.push((likeness, now, then));
            }
        }
    }
    candidates.sort_unstable();
    let mut pairs = vec![None; findings.len()];
    let mut used = HashSet::new();
    for (_, now, then) in candidates {
        if pairs[now].is_none() && used.insert(then) {
            pairs[now] = Some(then);
        }
    }
    pairs
}

/// Gives each finding its id and state: an open one keeps those of the earlier one that it is paired
/// with. `earlier_ids` are by the indexes in `pairs`.
pub(crate) fn give_ids(findings: &mut [Finding], pairs: &[Option<usize>], earlier_ids: &[&str]) {
    let mut taken: HashSet<String> = earlier_ids.iter().map(|id| id.to_string()).collect();
    for (finding, earlier) in findings.iter_mut().zip(pairs) {
        if let Some(index) = earlier {
            finding.id = earlier_ids[*index].into();
            finding.state = FindingState::Open;
        } else {
            finding.id = unused_id(finding, &taken);
            taken.insert(finding.id.clone());
        }
    }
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

/// Whether most words of the shorter title are in the other. The words of the finding's quote do not
/// count, since any two remarks on a line mention the names in it.
pub(crate) fn are_like_titles(title: &str, finding: &Finding) -> bool {
    let quoted = terms(finding.quote.as_deref().unwrap_or_default());
    let [first, second] = [title, &finding.title].map(|title| &terms(title) - &quoted);
    title == finding.title
        || first.intersection(&second).count() * 2 > first.len().min(second.len())
}

/// Word stems, and pairs of characters for scripts that have no spaces.
fn terms(text: &str) -> BTreeSet<String> {
    let text = text.to_lowercase();
    let is_unspaced = |c: char| c >= '\u{2e80}' && c.is_alphanumeric();
    let mut terms = BTreeSet::new();
    for word in text.split(|c: char| !c.is_alphanumeric() || is_unspaced(c)) {
        if word.len() > 2 && !FILLER.split_whitespace().any(|filler| filler == word) {
            terms.insert(word.chars().take(STEM_LENGTH).collect());
        }
    }
    // Leave out hiragana: it mostly spells grammar, which any two sentences share.
    let has_meaning = |c: char| is_unspaced(c) && !('\u{3040}'..='\u{309f}').contains(&c);
    for (first, second) in text.chars().zip(text.chars().skip(1)) {
        if has_meaning(first) && has_meaning(second) {
            terms.insert(String::from_iter([first, second]));
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::Likeness::{LikeTitle, LikeTitleOnly, SameLineOnly, SameTitle};
    use super::*;
    use crate::review::findings::{Claim, SourceFile, place};

    fn finding(source: &str, title: &str) -> Finding {
        let claim = Claim {
            quote: Some("run".into()),
            title: title.into(),
            ..Claim::default()
        };
        place(claim, Some(&SourceFile::new(source)))
    }

    #[test]
    fn likeness_goes_by_the_line_and_the_title() {
        let first = finding("def a():\n  run(x)\n", "Shell injection");
        for (source, title, expected) in [
            (
                "\n\ndef b():\n\trun( x )\n",
                "Shell injection",
                Some(SameTitle),
            ),
            (
                "def a():\n  run(x)\n",
                "Injection in the shell",
                Some(LikeTitle),
            ),
            ("def a():\n  run(x)\n", "Slow", Some(SameLineOnly)),
            (
                "def a():\n  run(x, 1)\n",
                "Shell injection",
                Some(LikeTitleOnly),
            ),
            ("def a():\n  run(x, 1)\n", "Slow", None),
            ("def b():\n  run(y)\n", "Shell injection", None),
        ] {
            let likeness = likeness(&BaselineEntry::new(&first), &finding(source, title));
            assert_eq!(likeness, expected, "{source} {title}");
        }
    }

    #[test]
    fn findings_on_one_line_have_their_own_ids_and_keep_them() {
        let on_line = |title| finding("run(x)\n", title);
        let mut first = [on_line("Injection"), on_line("Slow")];
        give_ids(&mut first, &[None, None], &[]);
        assert_ne!(first[0].id, first[1].id);
        let mut now = [on_line("Other"), on_line("Slow")];
        let earlier = first.each_ref().map(BaselineEntry::new);
        let pairs = pair(&now, &earlier, |_, _, likeness| likeness <= LikeTitle);
        give_ids(&mut now, &pairs, &[&first[0].id, &first[1].id]);
        assert_eq!(
            (now[1].state, &now[1].id),
            (FindingState::Open, &first[1].id)
        );
        assert!(first.iter().all(|earlier| earlier.id != now[0].id));
    }
}
