//! One pass's budget, within the run's [`Ledger`].

use std::sync::{Arc, Mutex, MutexGuard};

use tokio_util::sync::CancellationToken;

use super::ledger::{Amount, Ledger, Reservation, budget_spent};
use super::pace::HeldUp;
use crate::base::text::count;
use crate::config::Price;
use crate::model::Tokens;
use crate::model::script::Turn;
use crate::types::{Budget, Event, Failure, FailureKind, Sink, Usage};

/// A reply with less room than this cannot hold an answer.
const LEAST_OUTPUT: u64 = 16;
/// This many cached tokens count as one against a pass's budget, which is about what they cost.
const CACHED_PER_TOKEN: u64 = 10;

/// What a pass has used and said. It outlives a pass that is cut short.
#[derive(Clone, Default)]
pub(crate) struct PassTally {
    turns: u64,
    pub usage: Usage,
    pub model: Option<String>,
    pub transcript: Vec<Turn>,
    /// The limit that ends the pass, once the model has been told of its last turn.
    pub(super) limit: Option<Failure>,
    pub(super) held_up: HeldUp,
    /// For a program: the size of its conversation at its latest reply, and its model's price.
    pub(super) latest_request: (u64, Option<Price>),
}

pub(crate) struct Meter {
    pub(super) ledger: Arc<Ledger>,
    budget: Budget,
    /// The pass's name in events.
    pub(super) pass: String,
    pub(super) sink: Sink,
    tally: Mutex<PassTally>,
    /// Fires at the first event of the pass's first reply.
    pub(super) began: CancellationToken,
}

impl Meter {
    pub(crate) fn new(ledger: &Arc<Ledger>, budget: Budget, pass: &str, sink: &Sink) -> Meter {
        Meter {
            ledger: ledger.clone(),
            budget,
            pass: pass.into(),
            sink: sink.clone(),
            tally: Mutex::default(),
            began: CancellationToken::new(),
        }
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, PassTally> {
        self.tally.lock().expect("nothing panics under this lock")
    }

    pub(super) fn out_of_turns(&self) -> Failure {
        budget_spent(count(self.budget.turns as usize, "turn"), "--max-turns")
    }

    fn out_of_tokens(&self) -> Failure {
        let spent = budget_spent(format!("{} tokens", self.budget.tokens), "--max-tokens");
        let usage = self.tally().usage;
        if self.ledger.caps.tokens.is_some() {
            return spent.of_kind(FailureKind::SpendingCap);
        }
        if usage.cached_tokens == 0 {
            return spent;
        }
        spent.hint(format!(
            "raise it with --max-tokens, which counts cached input in full, and so {} by now",
            usage.tokens()
        ))
    }

    pub(super) fn turns_left(&self) -> u64 {
        let in_pass = self.budget.turns.saturating_sub(self.tally().turns);
        match self.ledger.caps.turns {
            Some(cap) => in_pass.min(cap.saturating_sub(self.ledger.totals().turns)),
            None => in_pass,
        }
    }

    /// What both the pass and the run have left, if the run has used `gone`.
    fn tokens_left(&self, gone: Amount) -> u64 {
        let usage = self.tally().usage;
        let discount = usage.cached_tokens - usage.cached_tokens / CACHED_PER_TOKEN;
        let used = usage.tokens().saturating_sub(discount);
        let in_run = self
            .ledger
            .caps
            .tokens
            .unwrap_or(u64::MAX)
            .saturating_sub(gone.tokens);
        self.budget.tokens.saturating_sub(used).min(in_run)
    }

    pub(super) fn take_turn(&self) -> Result<(), Failure> {
        if self.turns_left() == 0 {
            return Err(self.out_of_turns());
        }
        self.ledger.totals().turns += 1;
        self.tally().turns += 1;
        Ok(())
    }

    /// Sets aside the most that a request can cost, and gives its output cap, lowered to what is
    /// left. While other passes hold what it needs, it waits: they usually use much less.
    pub(super) async fn reserve(
        &self,
        input: u64,
        wanted_output: u64,
        price: Option<Price>,
    ) -> Result<(Reservation<'_>, u64), Failure> {
        let price = price.unwrap_or_default();
        loop {
            // Listen before trying, so that a release in between is not missed.
            let released = self.ledger.released.notified();
            {
                let mut totals = self.ledger.totals();
                let (room, tightest) = self.room(totals.spent, input, price);
                if room < wanted_output.min(LEAST_OUTPUT) {
                    return Err(tightest);
                }
                let max_output = wanted_output.min(room);
                let spent_or_held = Amount {
                    tokens: totals.spent.tokens + totals.reserved.tokens,
                    usd: totals.spent.usd + totals.reserved.usd,
                };
                let (free, _) = self.room(spent_or_held, input, price);
                if totals.reservations == 0 || free >= max_output {
                    let amount = Amount {
                        tokens: input + max_output,
                        usd: price.at_most(input, max_output),
                    };
                    return Ok((self.ledger.reserve(&mut totals, amount), max_output));
                }
            }
            released.await;
        }
    }

    /// The budget that has no room for a request and reply of these sizes, if there is one.
    pub(super) fn shortfall(
        &self,
        input: u64,
        output: u64,
        price: Option<Price>,
    ) -> Option<Failure> {
        let spent = self.ledger.totals().spent;
        let (room, tightest) = self.room(spent, input, price.unwrap_or_default());
        (room < output).then_some(tightest)
    }

    /// How many output tokens a request has room for if the run has used `gone`, and the failure of
    /// the budget that leaves the fewest.
    fn room(&self, gone: Amount, input: u64, price: Price) -> (u64, Failure) {
        let by_tokens = self.tokens_left(gone).saturating_sub(input);
        if let Some(cap) = self.ledger.caps.usd {
            let by_dollars = price.output_for(cap - gone.usd, input);
            if by_dollars < by_tokens {
                return (by_dollars, self.ledger.out_of_dollars());
            }
        }
        (by_tokens, self.out_of_tokens())
    }

    /// Counts tokens that were used. With no price, their cost is unknown.
    pub(super) fn charge(&self, tokens: Tokens, price: Option<Price>) {
        let usage = Usage {
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cached_tokens: tokens.cached,
            usd: price.map(|price| price.cost(tokens)),
        };
        self.tally().usage += usage;
        {
            let spent = &mut self.ledger.totals().spent;
            spent.tokens += usage.tokens();
            spent.usd += usage.usd.unwrap_or_default();
        }
        (self.sink)(&Event::ModelTurn {
            step: self.pass.clone(),
            usage,
        });
    }

    /// Replaces our estimate of the pass's cost with the figure that its program gives.
    pub(super) fn settle_cost(&self, usd: f64) {
        let estimate = self.tally().usage.usd.replace(usd);
        self.ledger.totals().spent.usd += usd - estimate.unwrap_or_default();
    }

    /// Fails if no tokens are left. It is for programs, which report tokens once they are spent.
    pub(super) fn check_tokens(&self) -> Result<(), Failure> {
        let spent = self.ledger.totals().spent;
        if self.tokens_left(spent) == 0 {
            return Err(self.out_of_tokens());
        }
        Ok(())
    }

    pub(super) fn notice(&self, message: &str) {
        let message = format!("{}: {message}", self.pass);
        (self.sink)(&Event::Notice { message });
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::types::Caps;

    const BUDGET: Budget = Budget {
        turns: 3,
        tokens: 1000,
        seconds: 60,
    };

    /// Two passes of one run.
    fn meters(turns: Option<u64>, tokens: Option<u64>, usd: Option<f64>) -> [Meter; 2] {
        let caps = Caps {
            turns,
            tokens,
            usd,
            ..Caps::default()
        };
        let ledger = Arc::new(Ledger::new(caps, 2));
        let sink: Sink = Arc::new(|_| {});
        ["a", "b"].map(|pass| Meter::new(&ledger, BUDGET, pass, &sink))
    }

    fn dollar_a_token() -> Price {
        Price {
            input: 1e6,
            output: 1e6,
            ..Price::default()
        }
    }

    fn spend(meter: &Meter, input: u64) {
        meter.charge(
            Tokens {
                input,
                ..Tokens::default()
            },
            Some(dollar_a_token()),
        );
    }

    fn flag(failure: &Failure) -> &str {
        failure.hint.as_ref().unwrap().rsplit(' ').next().unwrap()
    }

    #[test]
    fn the_tightest_budget_lowers_the_output_cap() {
        // Each request has 100 tokens of input, and wants 200 of output.
        for (tokens, usd, spent, max_output, blamed) in [
            (None, None, 0, Some(200), None),
            (None, None, 700, Some(200), None),
            (None, None, 750, Some(150), Some("--max-tokens")),
            (None, None, 884, Some(16), Some("--max-tokens")),
            (None, None, 885, None, Some("--max-tokens")),
            (Some(250), None, 50, Some(100), Some("--max-tokens")),
            (Some(250), Some(200.0), 50, Some(50), Some("--max-usd")),
            (Some(180), Some(200.0), 50, Some(30), Some("--max-tokens")),
            (None, Some(90.0), 0, None, Some("--max-usd")),
        ] {
            let [meter, _] = meters(None, tokens, usd);
            spend(&meter, spent);
            let price = Some(dollar_a_token());
            let (found, failure) = match meter.reserve(100, 200, price).now_or_never().unwrap() {
                Ok((_, max_output)) => (Some(max_output), meter.shortfall(100, 200, price)),
                Err(failure) => (None, Some(failure)),
            };
            let found = (found, failure.as_ref().map(flag));
            assert_eq!(found, (max_output, blamed), "{tokens:?} {usd:?} {spent}");
        }
    }

    #[test]
    fn a_pass_waits_for_what_another_holds() {
        for (tokens, usd) in [(Some(500), None), (None, Some(500.0))] {
            let [first, second] = meters(None, tokens, usd);
            let held = first
                .reserve(100, 200, Some(dollar_a_token()))
                .now_or_never();
            let mut waiting = Box::pin(second.reserve(100, 200, Some(dollar_a_token())));
            assert!(waiting.as_mut().now_or_never().is_none());
            spend(&first, 250);
            drop(held);
            assert_eq!(waiting.now_or_never().unwrap().unwrap().1, 150);
        }
    }

    #[test]
    fn turns_run_out_in_the_pass_and_in_the_run() {
        for (cap, expected) in [(None, [3, 3]), (Some(4), [3, 1]), (Some(2), [2, 0])] {
            let taken = meters(cap, None, None)
                .map(|meter| (0..9).filter(|_| meter.take_turn().is_ok()).count());
            assert_eq!(taken, expected, "{cap:?}");
        }
    }

    #[test]
    fn reaching_a_cap_is_not_an_overrun() {
        for (tokens, usd, blamed) in [
            (Some(100), Some(100.0), None),
            (Some(99), None, Some("--max-tokens")),
            (None, Some(99.0), Some("--max-usd")),
        ] {
            let [meter, _] = meters(None, tokens, usd);
            spend(&meter, 100);
            assert_eq!(meter.ledger.overrun().as_ref().map(flag), blamed);
        }
    }

    #[test]
    fn programs_share_what_is_left_of_the_dollars() {
        let [meter, _] = meters(None, None, Some(10.0));
        spend(&meter, 1);
        meter.settle_cost(2.0);
        let shares = [(); 2].map(|()| meter.ledger.reserve_share().unwrap().unwrap());
        assert_eq!(shares.each_ref().map(|share| share.amount.usd), [4.0, 4.0]);
        assert!(meter.ledger.reserve_share().is_err());
    }
}
