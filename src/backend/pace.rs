//! When a pass may start, and how long it may take.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Backend, Meter, PassContext};
use crate::base::text::estimate_tokens;
use crate::model::Observer;
use crate::types::Event;

/// How long the other passes wait for the first one's reply to begin.
const MAX_WAIT_FOR_CACHE: Duration = Duration::from_secs(20);

/// The prefixes that one backend has been sent, each with the signal that it is cached.
///
/// A provider can read a prefix from its cache only once the reply that writes it has begun.
/// So of the passes that share one, the first starts alone, and the rest at its first event.
#[derive(Default)]
pub(crate) struct Prefixes(Mutex<HashMap<String, CancellationToken>>);

impl Prefixes {
    /// Waits until the pass may start. Dropping the guard lets the others start, should this pass
    /// end before its reply has begun.
    pub(crate) async fn wait_for_cache(
        &self,
        backend: &dyn Backend,
        pass: PassContext<'_>,
    ) -> DropGuard {
        let own = &pass.meter.began;
        let guard = own.clone().drop_guard();
        let prompt = pass.prompt;
        let tools = serde_json::json!(pass.dispatcher.tools()).to_string();
        let shared = [tools.as_str(), &prompt.system, &prompt.shared];
        let tokens: u64 = shared.into_iter().map(estimate_tokens).sum();
        if backend
            .least_cached_tokens()
            .is_none_or(|least| tokens < least)
        {
            return guard;
        }
        let first = {
            let mut prefixes = self.0.lock().expect("nothing panics under this lock");
            let key = prompt.cache_key();
            let Some(first) = prefixes.get(&key) else {
                prefixes.insert(key, own.clone());
                return guard;
            };
            first.clone()
        };
        let _ = tokio::time::timeout(MAX_WAIT_FOR_CACHE, first.cancelled()).await;
        guard
    }
}

/// The time that a pass has spent waiting for a busy server.
#[derive(Clone, Default)]
pub(super) struct HeldUp {
    earlier: Duration,
    since: Option<Instant>,
}

impl HeldUp {
    pub(crate) fn add(&mut self, wait: Duration) {
        self.earlier += wait;
    }

    fn total(&self) -> Duration {
        self.earlier + self.since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

impl Meter {
    /// The work's result, unless it takes longer than this. Waiting for a busy server does not
    /// count, or a rate limit would end the pass that it should only slow.
    pub(crate) async fn within<T>(
        &self,
        time: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        const LEAST_SLEEP: Duration = Duration::from_millis(50);
        let start = Instant::now();
        let running_out = async {
            loop {
                let allowed = time + self.tally().held_up.total();
                match allowed.checked_sub(start.elapsed()) {
                    Some(left) => tokio::time::sleep(left.max(LEAST_SLEEP)).await,
                    None => return,
                }
            }
        };
        tokio::select! {
            biased;
            result = work => Some(result),
            () = running_out => None,
        }
    }
}

impl Observer for Meter {
    fn retrying(&self, reason: &str, wait: Duration) {
        (self.sink)(&Event::Retry {
            step: self.pass.clone(),
            reason: reason.into(),
            wait_ms: wait.as_millis() as u64,
        });
    }

    fn set_held_up(&self, is_held_up: bool) {
        let held_up = &mut self.tally().held_up;
        held_up.earlier = held_up.total();
        held_up.since = is_held_up.then(Instant::now);
    }

    fn reply_began(&self) {
        self.began.cancel();
    }
}
