//! How many tokens a conversation holds, without a tokenizer.

use std::ops::RangeInclusive;

use super::{HOW_TO_RAISE_A_WINDOW, Tokens};
use crate::base::text::estimate_tokens;
use crate::types::Failure;

pub(crate) struct ConversationSize {
    /// The provider's last count, plus an estimate for what came since.
    pub estimate: u64,
    /// How far the estimated part may fall short.
    margin: u64,
    /// No tokenizer makes fewer tokens of what was sent.
    at_least: u64,
    /// The least and the most tokens that came after the last request. A server that leaves cached
    /// tokens out of its count reports a number in this range.
    fresh: RangeInclusive<u64>,
}

impl ConversationSize {
    pub(crate) fn new(estimate: u64) -> ConversationSize {
        ConversationSize {
            estimate,
            margin: 0,
            at_least: 0,
            fresh: 0..=0,
        }
    }

    pub(crate) fn at_most(&self) -> u64 {
        self.estimate + self.margin
    }

    /// Takes the provider's count of a request and its reply. A count that is too low to be true
    /// is from a server that leaves out what it had cached, and the estimate then stays.
    pub(crate) fn set_counted(&mut self, input: u64, output: u64) {
        if input >= self.at_least {
            self.estimate = input;
            self.margin = 0;
        }
        self.estimate += output;
        self.fresh = 0..=output;
    }

    pub(crate) fn mark_as_cached(&mut self) {
        self.fresh = 0..=0;
    }

    /// The most tokens that a text may come to.
    pub(crate) fn at_most_of(text: &str) -> u64 {
        let mut size = ConversationSize::new(0);
        size.add(text);
        size.at_most()
    }

    pub(crate) fn add(&mut self, text: &str) {
        let estimate = estimate_tokens(text);
        let words = text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .count();
        let non_ascii = text.chars().filter(|c| !c.is_ascii()).count();
        let signs = text
            .bytes()
            .filter(|byte| byte.is_ascii_digit() || byte.is_ascii_punctuation())
            .count();
        // Tokenizers can spend a token on each digit and sign, and more on a rare character.
        let margin = (signs * 3 / 4 + non_ascii / 2) as u64 + estimate / 4;
        let at_least = ((words + non_ascii / 4) as u64).min(estimate * 3 / 4);
        self.estimate += estimate;
        self.margin += margin;
        self.at_least += at_least;
        self.fresh = self.fresh.start() + at_least..=self.fresh.end() + estimate + margin;
    }

    /// A server's count of the last request, with any cached tokens that it left out. Fails if
    /// the count is too low for that to explain it: the server has then dropped part of the prompt.
    pub(crate) fn whole_count(&self, counted: Tokens) -> Result<Tokens, Failure> {
        // No real context window is smaller.
        const SMALLEST_WINDOW: u64 = 500;
        let (read, sent) = (counted.input, self.at_least);
        if read == 0 || read >= sent {
            return Ok(counted);
        }
        if read + counted.cached >= sent {
            let input = read + counted.cached;
            return Ok(Tokens { input, ..counted });
        }
        if read < SMALLEST_WINDOW || self.fresh.contains(&read) {
            return Ok(counted);
        }
        let message =
            format!("the server truncated the prompt: it read {read} tokens of at least {sent}");
        Err(Failure::error(message).hint(HOW_TO_RAISE_A_WINDOW))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_of_only_the_new_text_is_no_truncation() {
        let mut size = ConversationSize::new(0);
        size.add(&"old ".repeat(9000));
        size.set_counted(9000, 20);
        size.add(&"new ".repeat(1000));
        let count = |input, cached| {
            let counted = Tokens {
                input,
                cached,
                ..Tokens::default()
            };
            size.whole_count(counted).ok().map(|whole| whole.input)
        };
        assert_eq!(count(10_020, 9000), Some(10_020));
        assert_eq!(count(1020, 0), Some(1020));
        assert_eq!(count(5020, 5000), Some(10_020));
        assert_eq!(count(4096, 0), None);
        assert_eq!(count(600, 0), None);
    }
}
