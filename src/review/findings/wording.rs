//! Whether two descriptions of one place are about the same problem.

use std::collections::BTreeSet;

const STEM: usize = 5;
/// Words that descriptions of quite different problems share.
const FILLER: &str = "the and for this that with from are not can when which into has its but \
    any will may should line code function missing possible potential user input value \
    unvalidated unchecked allows causes";

/// Word stems, and pairs of characters for scripts that have no spaces.
pub struct Terms(BTreeSet<String>);

impl Terms {
    pub fn of(text: &str) -> Terms {
        let text = text.to_lowercase();
        let unspaced = |c: char| c >= '\u{2e80}' && c.is_alphanumeric();
        let mut terms = BTreeSet::new();
        for word in text.split(|c: char| !c.is_alphanumeric() || unspaced(c)) {
            if word.len() > 2 && !FILLER.split_whitespace().any(|filler| filler == word) {
                terms.insert(word.chars().take(STEM).collect());
            }
        }
        // Leave out hiragana: it mostly spells grammar, which any two sentences share.
        let meaningful = |c: char| unspaced(c) && !('\u{3040}'..='\u{309f}').contains(&c);
        for (first, second) in text.chars().zip(text.chars().skip(1)) {
            if meaningful(first) && meaningful(second) {
                terms.insert(String::from_iter([first, second]));
            }
        }
        Terms(terms)
    }

    /// The share of the smaller set that is also in the other, leaving out `common` terms.
    pub fn overlap(&self, other: &Terms, common: &Terms) -> f64 {
        let (mine, theirs) = (&self.0 - &common.0, &other.0 - &common.0);
        mine.intersection(&theirs).count() as f64 / mine.len().min(theirs.len()).max(1) as f64
    }
}

/// Whether two titles share most of their words. Those of `quoted` do not count.
pub fn similar_titles(a: &str, b: &str, quoted: &str) -> bool {
    a == b || Terms::of(a).overlap(&Terms::of(b), &Terms::of(quoted)) > 0.5
}
