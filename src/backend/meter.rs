//! Budgets. A request is paid for before it is sent, so parallel steps cannot pass a cap together.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;

use crate::base::text::count;
use crate::config::Price;
use crate::model::Tokens;
use crate::model::script::Turn;
use crate::types::{Budget, Caps, Event, Failure, Sink, Status, Usage};

/// A reply with less room than this cannot hold an answer.
const LEAST_OUTPUT: u64 = 16;

#[derive(Clone, Copy, Default)]
struct Amount {
    tokens: u64,
    usd: f64,
}

#[derive(Default)]
struct Books {
    turns: u64,
    spent: Amount,
    reserved: Amount,
    reservations: usize,
}

/// The whole run against the user's caps.
pub struct Ledger {
    caps: Caps,
    /// How many steps can run at once.
    slots: usize,
    books: Mutex<Books>,
    released: Notify,
}

/// Held while a request is under way.
pub struct Reservation<'a> {
    ledger: &'a Ledger,
    amount: Amount,
    pub max_output: u64,
    /// What to report if the reply runs into an output cap that a budget has lowered.
    pub shortfall: Option<Failure>,
}

impl Ledger {
    pub fn new(caps: Caps, slots: usize) -> Ledger {
        Ledger {
            caps,
            slots,
            books: Mutex::default(),
            released: Notify::new(),
        }
    }

    /// An estimate can fall short, and a program tells its usage late.
    pub fn overrun(&self) -> Option<Failure> {
        let total = self.books().spent;
        let tokens = self
            .caps
            .tokens
            .filter(|cap| total.tokens > *cap)
            .map(|cap| spent(format!("{cap} tokens"), "--max-tokens"));
        tokens.or(self
            .caps
            .usd
            .filter(|cap| total.usd > *cap)
            .map(|cap| spent(format!("${cap}"), "--max-usd")))
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().expect("no bookkeeper panics")
    }

    fn reserve(&self, books: &mut Books, amount: Amount) -> Reservation<'_> {
        books.reserved = Amount {
            tokens: books.reserved.tokens + amount.tokens,
            usd: books.reserved.usd + amount.usd,
        };
        books.reservations += 1;
        Reservation {
            ledger: self,
            amount,
            max_output: 0,
            shortfall: None,
        }
    }
}

impl Reservation<'_> {
    pub fn usd(&self) -> f64 {
        self.amount.usd
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut books = self.ledger.books();
        books.reserved = Amount {
            tokens: books.reserved.tokens - self.amount.tokens,
            usd: books.reserved.usd - self.amount.usd,
        };
        books.reservations -= 1;
        self.ledger.released.notify_waiters();
    }
}

/// What a step has used and said. It outlives a step that is cut short.
#[derive(Clone, Default)]
pub struct Reading {
    turns: u64,
    pub usage: Usage,
    pub model: Option<String>,
    pub transcript: Vec<Turn>,
}

/// One step against its budget.
pub struct Meter {
    ledger: Arc<Ledger>,
    budget: Budget,
    step: String,
    sink: Sink,
    reading: Mutex<Reading>,
}

fn spent(what: impl std::fmt::Display, flag: &str) -> Failure {
    Failure::new(
        Status::BudgetExceeded,
        format!("the budget of {what} is not enough to go on"),
    )
    .hint(format!("raise it with {flag}"))
}

impl Meter {
    pub fn new(ledger: &Arc<Ledger>, budget: Budget, step: &str, sink: &Sink) -> Meter {
        Meter {
            ledger: ledger.clone(),
            budget,
            step: step.into(),
            sink: sink.clone(),
            reading: Mutex::default(),
        }
    }

    pub fn reading(&self) -> MutexGuard<'_, Reading> {
        self.reading.lock().expect("no meter panics")
    }

    pub(super) fn out_of_turns(&self) -> Failure {
        spent(count(self.budget.turns as usize, "turn"), "--max-turns")
    }

    fn out_of_tokens(&self) -> Failure {
        spent(format!("{} tokens", self.budget.tokens), "--max-tokens")
    }

    pub(super) fn out_of_dollars(&self) -> Failure {
        spent(
            format!("${}", self.ledger.caps.usd.unwrap_or_default()),
            "--max-usd",
        )
    }

    pub(super) fn turns_left(&self) -> u64 {
        let in_run = self.ledger.caps.turns.map_or(u64::MAX, |cap| {
            cap.saturating_sub(self.ledger.books().turns)
        });
        in_run.min(self.budget.turns.saturating_sub(self.reading().turns))
    }

    pub(super) fn take_turn(&self) -> Result<(), Failure> {
        if self.turns_left() == 0 {
            return Err(self.out_of_turns());
        }
        self.ledger.books().turns += 1;
        self.reading().turns += 1;
        Ok(())
    }

    /// Sets aside the most that a request can cost, and lowers its output cap to what is left.
    /// While other steps hold what it needs, it waits: they usually use much less.
    pub(super) async fn reserve(
        &self,
        input: u64,
        wanted_output: u64,
        price: Option<Price>,
    ) -> Result<Reservation<'_>, Failure> {
        let (caps, price) = (self.ledger.caps, price.unwrap_or_default());
        let in_step = self
            .budget
            .tokens
            .saturating_sub(self.reading().usage.tokens())
            .saturating_sub(input);
        loop {
            let released = self.ledger.released.notified();
            {
                let mut books = self.ledger.books();
                let room = |held: Amount| {
                    let by_tokens = caps.tokens.map_or(u64::MAX, |cap| {
                        cap.saturating_sub(books.spent.tokens + held.tokens + input)
                    });
                    let by_dollars = caps.usd.map_or(u64::MAX, |cap| {
                        let left = cap - books.spent.usd - held.usd - price.at_most(input, 0);
                        let each = price.at_most(input, 1) - price.at_most(input, 0);
                        if each > 0.0 {
                            (left / each) as u64
                        } else if left < 0.0 {
                            0
                        } else {
                            u64::MAX
                        }
                    });
                    (by_tokens.min(in_step), by_dollars)
                };
                let (by_tokens, by_dollars) = room(Amount::default());
                let max_output = wanted_output.min(by_tokens).min(by_dollars);
                let shortfall = (max_output < wanted_output).then(|| {
                    if by_dollars < by_tokens {
                        self.out_of_dollars()
                    } else {
                        self.out_of_tokens()
                    }
                });
                let (free_tokens, free_dollars) = room(books.reserved);
                if let Some(failure) = shortfall.clone().filter(|_| max_output < LEAST_OUTPUT) {
                    return Err(failure);
                } else if books.reservations == 0 || free_tokens.min(free_dollars) >= max_output {
                    let mut reservation = self.ledger.reserve(
                        &mut books,
                        Amount {
                            tokens: input + max_output,
                            usd: price.at_most(input, max_output),
                        },
                    );
                    (reservation.max_output, reservation.shortfall) = (max_output, shortfall);
                    return Ok(reservation);
                }
            }
            released.await;
        }
    }

    /// For a program that keeps its own dollar cap: this step's share of what is left.
    pub(super) fn reserve_share(&self) -> Result<Option<Reservation<'_>>, Failure> {
        let Some(cap) = self.ledger.caps.usd else {
            return Ok(None);
        };
        let mut books = self.ledger.books();
        let usd = (cap - books.spent.usd - books.reserved.usd)
            / self.ledger.slots.saturating_sub(books.reservations).max(1) as f64;
        if usd <= 0.0 {
            return Err(self.out_of_dollars());
        }
        Ok(Some(
            self.ledger.reserve(&mut books, Amount { tokens: 0, usd }),
        ))
    }

    pub(super) fn charge(&self, tokens: Tokens, usd: Option<f64>) {
        let usage = Usage {
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cached_tokens: tokens.cached,
            usd,
        };
        self.reading().usage += usage;
        {
            let mut books = self.ledger.books();
            books.spent = Amount {
                tokens: books.spent.tokens + usage.tokens(),
                usd: books.spent.usd + usd.unwrap_or_default(),
            };
        }
        (self.sink)(&Event::ModelTurn {
            step: self.step.clone(),
            usage,
        });
    }

    /// Replaces our estimate of the step's cost with the figure that its program gives.
    pub(super) fn settle_cost(&self, usd: f64) {
        let estimate = self.reading().usage.usd.replace(usd);
        self.ledger.books().spent.usd += usd - estimate.unwrap_or_default();
    }

    /// For tokens that are known only once they are spent.
    pub(super) fn check_tokens(&self) -> Result<(), Failure> {
        let in_run = self
            .ledger
            .caps
            .tokens
            .is_some_and(|cap| self.ledger.books().spent.tokens >= cap);
        if in_run || self.reading().usage.tokens() >= self.budget.tokens {
            Err(self.out_of_tokens())
        } else {
            Ok(())
        }
    }

    pub(super) fn retrying(&self, reason: &str, wait: Duration) {
        (self.sink)(&Event::Retry {
            step: self.step.clone(),
            reason: reason.into(),
            wait_ms: wait.as_millis() as u64,
        });
    }
}
