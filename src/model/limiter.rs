//! Paces the requests of all passes to one endpoint. When the server pushes back, all wait as long
//! as it asks, and fewer go at once. Each round of successes lets one more go.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

/// How long a server may push back, with no request getting through, before we give up.
pub(crate) const PATIENCE: Duration = Duration::from_secs(300);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// For how many pauses in a row the server's own wait is taken as it is, however short.
const TRUSTED_PAUSES: u32 = 3;

#[derive(Default)]
pub(crate) struct Limiter {
    /// How many requests may be in flight, however well they go.
    pub most: Option<usize>,
    /// Held by the request whose turn is next, so that requests leave in the order they came.
    queue: tokio::sync::Mutex<()>,
    state: Mutex<LimiterState>,
    freed: Notify,
}

#[derive(Default)]
struct LimiterState {
    in_flight: usize,
    /// How many requests may be in flight. `None` until the server first pushes back.
    allowed: Option<usize>,
    /// Since `allowed` last changed.
    successes: usize,
    paused_until: Option<Instant>,
    /// How many pauses there have been since the last success, and when the first began.
    pauses: u32,
    pushed_back_since: Option<Instant>,
}

/// Held while a request is in flight.
pub(crate) struct Permit<'a>(&'a Limiter);

impl Limiter {
    pub(crate) async fn admit(&self) -> Permit<'_> {
        let _next_in_line = self.queue.lock().await;
        loop {
            // Listen before looking, so that a request that ends in between is not missed.
            let freed = self.freed.notified();
            let pause = {
                let mut state = self.state();
                let pause = state.pause();
                let mut limits = state.allowed.into_iter().chain(self.most);
                if pause.is_none() && limits.all(|limit| state.in_flight < limit) {
                    state.in_flight += 1;
                    return Permit(self);
                }
                pause
            };
            match pause {
                Some(end) => tokio::time::sleep_until(end).await,
                None => freed.await,
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, LimiterState> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

impl LimiterState {
    /// The end of the pause, if there is one now.
    fn pause(&self) -> Option<Instant> {
        self.paused_until.filter(|end| *end > Instant::now())
    }

    /// Gives the wait that the pause needs now, or `None` if it would outlast our patience.
    fn push_back(&mut self, asked: Option<Duration>, now: Instant) -> Option<Duration> {
        // Requests that left together are refused together, and count as one refusal.
        if self.paused_until.is_none_or(|end| end <= now) {
            self.pauses += 1;
            self.allowed = Some((self.in_flight / 2).max(1));
            self.successes = 0;
        }
        let wait = match asked {
            None => backoff(self.pauses.saturating_sub(1)),
            Some(asked) if self.pauses <= TRUSTED_PAUSES => asked,
            Some(asked) => asked.max(backoff(self.pauses - TRUSTED_PAUSES - 1)),
        };
        let since = *self.pushed_back_since.get_or_insert(now);
        if (now - since).saturating_add(wait) > PATIENCE {
            return None;
        }
        self.paused_until = self.paused_until.max(Some(now + wait));
        Some(wait)
    }

    fn succeed(&mut self) {
        self.pauses = 0;
        self.pushed_back_since = None;
        self.successes += 1;
        if let Some(allowed) = &mut self.allowed
            && self.successes >= *allowed
        {
            *allowed += 1;
            self.successes = 0;
        }
    }
}

impl Permit<'_> {
    pub(crate) fn succeeded(self) {
        self.0.state().succeed();
    }

    /// Pauses all requests, for as long as the server `asked` if it did. Gives the wait, or `None`
    /// if it is time to give up.
    pub(crate) fn pushed_back(self, asked: Option<Duration>) -> Option<Duration> {
        self.0.state().push_back(asked, Instant::now())
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.state().in_flight -= 1;
        self.0.freed.notify_waiters();
    }
}

/// About half a second, doubled for each earlier wait.
pub(crate) fn backoff(earlier_waits: u32) -> Duration {
    let milliseconds = fastrand::u64(375..=500) << earlier_waits.min(10);
    Duration::from_millis(milliseconds).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overload_gets_minutes_and_few_requests_whatever_wait_it_names() {
        for asked in [None, Some(Duration::ZERO)] {
            let mut state = LimiterState::default();
            let start = Instant::now();
            let mut now = start;
            while let Some(wait) = state.push_back(asked, now) {
                now += wait;
            }
            assert!((270..=300).contains(&(now - start).as_secs()), "{asked:?}");
            assert!(state.pauses < 25, "{}", state.pauses);
            state.succeed();
            assert!(state.push_back(asked, now).is_some());
        }
    }

    #[test]
    fn a_refusal_halves_the_requests_in_flight_and_successes_raise_them() {
        let mut state = LimiterState::default();
        let now = Instant::now();
        for in_flight in [8, 7, 2] {
            state.in_flight = in_flight;
            state.push_back(Some(Duration::from_secs(1)), now);
        }
        assert_eq!(state.allowed, Some(4));
        for _ in 0..4 + 5 {
            state.succeed();
        }
        assert_eq!(state.allowed, Some(6));
    }
}
