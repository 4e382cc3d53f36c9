//! One quick pass over a text for the places that are worth a closer look. Every text that a model
//! gets or searches takes this pass, and most have few such places.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::settings::NAME_HINTS;
use super::tokens::{FORMATS, SecretFormat};

/// A text, with what may be a sign of a secret in it.
pub(super) struct Signs<'a> {
    pub text: &'a str,
    /// Where each of [`NAME_HINTS`] starts, in any case.
    pub name_hints: Vec<usize>,
    /// The formats of which it has a keyword.
    pub formats: Vec<&'static SecretFormat>,
}

impl Signs<'_> {
    pub(super) fn in_text(text: &str) -> Signs<'_> {
        static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
            let keywords = FORMATS.keywords.iter().map(|(keyword, _)| *keyword);
            AhoCorasick::builder()
                .ascii_case_insensitive(true)
                .kind(Some(AhoCorasickKind::DFA))
                .build(keywords.chain(NAME_HINTS))
                .expect("the table is small")
        });
        let (mut name_hints, mut formats) = (Vec::new(), BTreeSet::new());
        for hit in SEARCHER.find_overlapping_iter(text) {
            match FORMATS.keywords.get(hit.pattern().as_usize()) {
                Some((keyword, format)) if text[hit.range()] == **keyword => {
                    formats.insert(*format);
                }
                Some(_) => {}
                None => name_hints.push(hit.start()),
            }
        }
        let formats = formats.into_iter().map(|index| &FORMATS.formats[index]);
        Signs {
            text,
            name_hints,
            formats: formats.collect(),
        }
    }
}
