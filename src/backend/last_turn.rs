//! The last turn before a limit, in which the model says what is done and what is left. It is
//! within the budget, so no cap is passed for it.

use super::Meter;
use crate::config::Price;
use crate::review::Answer;
use crate::types::{Failure, Status};

/// A pass that says this on its last turn needed no more turns, and has not exceeded its budget.
const FINISHED: &str = "FINISHED";
const REQUEST: &str = "The budget for this work is nearly spent, and this is your last turn. \
    Do no more work. Give your answer now, as far as you have one, and say what is done and what \
    is left, so that someone can take it up. Only if nothing at all is left, begin your reply \
    with the word FINISHED on a line of its own.";
/// The tokens that are kept back for that request and its reply.
const NOTE_TOKENS: u64 = 1000;

impl Meter {
    /// The words that announce the last turn, if the next request, of this size, must be it.
    pub(super) fn last_turn_request(&self, input: u64, price: Option<Price>) -> Option<&str> {
        let limit = match self.turns_left() {
            0 => return None,
            1 => self.out_of_turns(),
            // The request after this one would carry all of this one again.
            _ => self.shortfall(2 * input, 2 * NOTE_TOKENS, price)?,
        };
        Some(self.begin_last_turn(limit))
    }

    /// Notes the limit that ends the pass, and gives the words that tell the model.
    pub(super) fn begin_last_turn(&self, limit: Failure) -> &'static str {
        self.tally().limit = Some(limit);
        REQUEST
    }

    /// Whether the budget holds a last turn of this size.
    pub(super) fn can_afford_last_turn(&self, input: u64, price: Option<Price>) -> bool {
        self.shortfall(input, NOTE_TOKENS, price).is_none()
    }

    /// The pass's output and its failure, from what its backend gave. An answer from the last turn
    /// is the output of a pass that has exceeded its budget.
    pub(crate) fn conclude(
        &self,
        answer: Result<Answer, Failure>,
    ) -> (Option<Answer>, Option<Failure>) {
        let mut tally = self.tally();
        let limit = tally.limit.take();
        let last_words = tally.transcript.last().map_or("", |turn| &turn.text);
        match (answer, limit) {
            (Ok(answer), None) => (Some(answer), None),
            (Ok(answer), Some(limit)) => {
                let text = match &answer {
                    Answer::Text(text) => Some(text.as_str()),
                    _ => None,
                };
                match after_finished(text.unwrap_or(last_words)) {
                    Some(rest) if text.is_some() && !rest.is_empty() => {
                        (Some(Answer::Text(rest.into())), None)
                    }
                    Some(_) => (Some(answer), None),
                    None => (Some(answer), Some(with_continue_hint(limit))),
                }
            }
            (Err(failure), Some(limit)) if failure.status == Status::InvalidOutput => {
                (None, Some(with_continue_hint(limit)))
            }
            (Err(failure), _) if failure.status == Status::BudgetExceeded => {
                (None, Some(with_continue_hint(failure)))
            }
            (Err(failure), _) => (None, Some(failure)),
        }
    }
}

/// What follows the word, if it is the text's first line.
fn after_finished(text: &str) -> Option<&str> {
    let (first, rest) = text.trim().split_once('\n').unwrap_or((text, ""));
    if first.trim().trim_matches(['*', '#', '.', ':', ' ']) == FINISHED {
        Some(rest.trim())
    } else {
        None
    }
}

fn with_continue_hint(limit: Failure) -> Failure {
    let raise = limit.hint.clone().unwrap_or_default();
    limit.hint(format!("{raise}, or go on with --continue"))
}
