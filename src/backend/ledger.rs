//! A run's budget. A request is paid for before it is sent, so that parallel passes cannot
//! overrun a cap together.

use std::sync::{Mutex, MutexGuard};

use tokio::sync::Notify;

use crate::types::{Caps, Failure, FailureKind, Status};

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub tokens: u64,
    pub usd: f64,
}

#[derive(Default)]
pub(super) struct Totals {
    pub turns: u64,
    pub spent: Amount,
    pub reserved: Amount,
    pub reservations: usize,
    /// How many passes can run at once.
    slots: usize,
}

/// The whole run against the user's caps.
pub(crate) struct Ledger {
    pub(super) caps: Caps,
    totals: Mutex<Totals>,
    /// Notified when a reservation ends.
    pub(super) released: Notify,
}

/// Held while a request is under way.
pub(super) struct Reservation<'a> {
    ledger: &'a Ledger,
    pub amount: Amount,
}

pub(super) fn budget_spent(what: impl std::fmt::Display, flag: &str) -> Failure {
    let message = format!("the budget of {what} is not enough to go on");
    Failure::new(Status::BudgetExceeded, message).hint(format!("raise it with {flag}"))
}

impl Ledger {
    pub(crate) fn new(caps: Caps, slots: usize) -> Ledger {
        Ledger {
            caps,
            totals: Mutex::new(Totals {
                slots,
                ..Totals::default()
            }),
            released: Notify::new(),
        }
    }

    /// Says how many passes can run at once from now on, as a new stage begins.
    pub(crate) fn expect_passes(&self, slots: usize) {
        self.totals().slots = slots;
    }

    /// The failure for a cap that was overrun all the same: an estimate can fall short, and a
    /// program tells its usage late.
    pub(crate) fn overrun(&self) -> Option<Failure> {
        let spent = self.totals().spent;
        if let Some(cap) = self.caps.tokens
            && spent.tokens > cap
        {
            let failure = budget_spent(format!("{cap} tokens"), "--max-tokens");
            return Some(failure.of_kind(FailureKind::SpendingCap));
        }
        if self.caps.usd.is_some_and(|cap| spent.usd > cap) {
            return Some(self.out_of_dollars());
        }
        None
    }

    pub(crate) fn is_out_of_turns(&self) -> bool {
        self.caps
            .turns
            .is_some_and(|cap| self.totals().turns >= cap)
    }

    pub(super) fn out_of_dollars(&self) -> Failure {
        let cap = self.caps.usd.unwrap_or_default();
        budget_spent(format!("${cap}"), &self.caps.usd_setting()).of_kind(FailureKind::SpendingCap)
    }

    pub(super) fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().expect("nothing panics under this lock")
    }

    pub(super) fn reserve(&self, totals: &mut Totals, amount: Amount) -> Reservation<'_> {
        totals.reserved.tokens += amount.tokens;
        totals.reserved.usd += amount.usd;
        totals.reservations += 1;
        Reservation {
            ledger: self,
            amount,
        }
    }

    /// Sets aside one pass's share of the dollars that are left, for a program that keeps its own
    /// cap. `None` if dollars are not capped.
    pub(super) fn reserve_share(&self) -> Result<Option<Reservation<'_>>, Failure> {
        let Some(cap) = self.caps.usd else {
            return Ok(None);
        };
        let mut totals = self.totals();
        let left = cap - totals.spent.usd - totals.reserved.usd;
        let free_slots = totals.slots.saturating_sub(totals.reservations).max(1);
        let usd = left / free_slots as f64;
        if usd <= 0.0 {
            return Err(self.out_of_dollars());
        }
        Ok(Some(self.reserve(&mut totals, Amount { tokens: 0, usd })))
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut totals = self.ledger.totals();
        totals.reserved.tokens -= self.amount.tokens;
        totals.reserved.usd -= self.amount.usd;
        totals.reservations -= 1;
        self.ledger.released.notify_waiters();
    }
}
