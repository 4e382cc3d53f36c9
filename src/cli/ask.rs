//! Questions to the user. They go to stderr, and only a terminal is asked.

use std::io::{IsTerminal, stderr, stdin};

use super::context::Context;
use super::output::eprint;

pub(super) fn can_ask(context: &Context) -> bool {
    !context.json && stdin().is_terminal() && stderr().is_terminal()
}

/// The line that the user types. `None` if the input has ended.
pub(super) fn line(question: &str) -> Option<String> {
    eprint(question);
    let answer = stdin().lines().next()?.ok()?;
    Some(answer.trim().into())
}

/// Asks for consent, which an empty answer does not give.
pub(super) fn confirm(question: &str) -> bool {
    line(&format!("{question} [y/N]")).is_some_and(|answer| is_yes(&answer))
}

/// Offers something harmless, which an empty answer accepts.
pub(super) fn offer(question: &str) -> bool {
    line(&format!("{question} [Y/n]")).is_some_and(|answer| answer.is_empty() || is_yes(&answer))
}

fn is_yes(answer: &str) -> bool {
    matches!(answer.to_lowercase().as_str(), "y" | "yes")
}
