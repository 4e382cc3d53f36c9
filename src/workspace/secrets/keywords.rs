//! Tells quickly which of many keywords a text holds. Every byte that a model is sent passes here.

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

/// aho-corasick searches for so many words at once with vector instructions. For more it takes a
/// byte at a time, which is slower than several such searches.
const GROUP_SIZE: usize = 32;

pub(crate) struct Keywords {
    groups: Vec<Group>,
}

struct Group {
    searcher: AhoCorasick,
    /// Each word, with its index in the caller's list.
    words: Vec<(usize, &'static str)>,
}

impl Keywords {
    pub(crate) fn new(words: impl Iterator<Item = &'static str>) -> Keywords {
        // A group's shortest word decides how many bytes its search compares, so keep the short
        // ones together.
        let mut words: Vec<_> = words.enumerate().collect();
        words.sort_by_key(|(_, word)| word.len());
        let groups = words.rchunks(GROUP_SIZE).map(|words| Group {
            searcher: quick_searcher(words.iter().map(|(_, word)| word)),
            words: words.into(),
        });
        Keywords {
            groups: groups.collect(),
        }
    }

    /// The index of each keyword that the text holds, even inside another, once and in order.
    pub(crate) fn found_in(&self, text: &str) -> Vec<usize> {
        let mut found = Vec::new();
        for group in &self.groups {
            let mut start = 0;
            while let Some(hit) = group.searcher.find(Input::new(text).range(start..)) {
                // The search gives one word at a place, and others may start there too.
                let rest = &text[hit.start()..];
                for (index, word) in &group.words {
                    if rest.starts_with(word) && !found.contains(index) {
                        found.push(*index);
                    }
                }
                start = hit.start() + 1;
            }
        }
        found.sort_unstable();
        found
    }
}

/// Finds the first place where one of the words starts. It is cheap to build.
pub(crate) fn quick_searcher(words: impl Iterator<Item = impl AsRef<[u8]>>) -> AhoCorasick {
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .build(words)
        .expect("the words are of bounded size")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::test_support::check;

    #[test]
    fn it_finds_exactly_the_words_that_the_text_contains() {
        let words = prop::collection::vec("[abé]{1,6}", 1..100);
        check(50, (words, "[abcé]{0,200}"), |(words, text)| {
            let words: Vec<&'static str> = words.into_iter().map(|word| &*word.leak()).collect();
            let expected: Vec<_> = (0..words.len())
                .filter(|index| text.contains(words[*index]))
                .collect();
            assert_eq!(Keywords::new(words.into_iter()).found_in(&text), expected);
        });
    }
}
