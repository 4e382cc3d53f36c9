//! Whether two descriptions of one place are about the same problem.

use std::collections::BTreeSet;

const STEM: usize = 5;
/// Words that descriptions of quite different problems share.
const FILLER: &str = "the and for this that with from are not can when which into has its but \
    any will may should line code function missing possible potential user input value \
    unvalidated unchecked allows causes";

/// Well-known causes, each with phrases by which titles name it.
const CAUSES: [&[&str]; 12] = [
    &[
        "inject",
        "unescaped",
        "not escaped",
        "unsanitis",
        "unsanitiz",
        "unquoted",
        "sqli",
    ],
    &["xss", "cross-site scripting"],
    &["traversal", "zip slip", "arbitrary file"],
    &[
        "resource leak",
        "handle leak",
        "descriptor leak",
        "never closed",
        "not closed",
        "unclosed file",
    ],
    &[
        "n+1",
        "query for each",
        "query per",
        "query in a loop",
        "query inside",
        "queries in a loop",
    ],
    &["off-by-one", "off by one", "fencepost"],
    &["by zero", "zerodivision"],
    &[
        "race condition",
        "data race",
        "toctou",
        "not atomic",
        "non-atomic",
        "thread-safe",
    ],
    &[
        "null pointer",
        "nullpointer",
        "null deref",
        "nil pointer",
        "nil deref",
        "nonetype",
    ],
    &["quadratic", "o(n^2)", "o(n²)"],
    &[
        "swallow",
        "bare except",
        "error is ignored",
        "ignored error",
        "errors are ignored",
    ],
    &["mutable default", "shared default"],
];

/// Word stems, and pairs of characters for scripts that have no spaces.
pub(crate) struct Terms(BTreeSet<String>);

impl Terms {
    pub(crate) fn of(text: &str) -> Terms {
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

    /// How many terms both have, leaving out `common` ones.
    pub(crate) fn shared(&self, other: &Terms, common: &Terms) -> usize {
        let both = self.0.intersection(&other.0);
        both.filter(|term| !common.0.contains(*term)).count()
    }

    /// The share of the smaller set that is also in the other, leaving out `common` terms.
    pub(crate) fn overlap(&self, other: &Terms, common: &Terms) -> f64 {
        let (mine, theirs) = (&self.0 - &common.0, &other.0 - &common.0);
        mine.intersection(&theirs).count() as f64 / mine.len().min(theirs.len()).max(1) as f64
    }
}

/// Whether two titles share most of their words. Those of `quoted` do not count.
pub(crate) fn similar_titles(a: &str, b: &str, quoted: &str) -> bool {
    a == b || Terms::of(a).overlap(&Terms::of(b), &Terms::of(quoted)) > 0.5
}

/// Whether two titles name the same well-known cause, in whichever words.
pub(crate) fn share_a_cause(a: &str, b: &str) -> bool {
    let names = |title: &str, phrases: &[&str]| {
        let title = title.to_lowercase();
        phrases.iter().any(|phrase| title.contains(phrase))
    };
    CAUSES
        .iter()
        .any(|cause| names(a, cause) && names(b, cause))
}
