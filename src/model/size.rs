//! How many tokens a conversation holds, without a tokenizer.

use super::HOW_TO_RAISE_A_WINDOW;
use crate::base::text::estimate_tokens;
use crate::types::Failure;

pub(crate) struct Size {
    /// The provider's last count, plus an estimate for what came since.
    pub estimate: u64,
    /// How far the estimated part may fall short.
    margin: u64,
    /// No tokenizer makes fewer tokens of what was sent.
    at_least: u64,
}

impl Size {
    pub(crate) fn new(estimate: u64) -> Size {
        Size {
            estimate,
            margin: 0,
            at_least: 0,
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
    }

    /// The most tokens that a text may come to.
    pub(crate) fn at_most_of(text: &str) -> u64 {
        let mut size = Size::new(0);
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
        self.estimate += estimate;
        // Tokenizers can spend a token on each digit and sign, and more on a rare character.
        self.margin += (signs * 3 / 4 + non_ascii / 2) as u64 + estimate / 4;
        self.at_least += ((words + non_ascii / 4) as u64).min(estimate * 3 / 4);
    }

    /// Fails if the server counted fewer input tokens than were sent.
    pub(crate) fn check_nothing_was_dropped(&self, counted: u64) -> Result<(), Failure> {
        // A count below any real context window is a server that leaves out what it had cached.
        const SMALLEST_WINDOW: u64 = 500;
        let sent = self.at_least;
        if counted < SMALLEST_WINDOW || counted >= sent {
            return Ok(());
        }
        let message =
            format!("the server truncated the prompt: it read {counted} tokens of at least {sent}");
        Err(Failure::error(message).hint(HOW_TO_RAISE_A_WINDOW))
    }
}
