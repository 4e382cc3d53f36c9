//! Applies to a workspace take turns, and so do those to a folder in it or above it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Cancellation;
use crate::config::Host;
use crate::state::store::WriteLock;
use crate::types::{Event, Failure, Sink};

/// While it lives, no other run changes the workspace.
pub(super) struct ApplyTurn {
    pub lock: WriteLock,
    /// The work must end soon after this fires.
    pub stop: CancellationToken,
}

pub(crate) fn unwritable(why: impl std::fmt::Display) -> Failure {
    Failure::refused(format!(
        "the undo store cannot be written, so nothing may be changed: {why}"
    ))
    .hint("point XDG_STATE_HOME at a writable folder that has room")
}

/// An apply is short, so the user is told only of a long wait.
async fn wait(host: &Host, sink: &Sink) -> Result<WriteLock, Failure> {
    const PAUSE: Duration = Duration::from_millis(10);
    const QUIET_PAUSES: u32 = 50;
    let store = host.store().map_err(unwritable)?;
    let mut pauses = 0;
    loop {
        if let Some(lock) = store.try_lock().map_err(unwritable)? {
            return Ok(lock);
        }
        pauses += 1;
        if pauses == QUIET_PAUSES {
            let message = "waiting for another run that is changing this workspace".into();
            sink(&Event::Notice { message });
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Waits for the workspace's lock, and does the work on another thread, so that Ctrl-C is heard.
pub(super) async fn in_turn<T: Send + 'static>(
    host: &Host,
    sink: &Sink,
    cancellation: &Cancellation,
    work: impl FnOnce(&ApplyTurn) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let lock = cancellation.or(wait(host, sink)).await?;
    let stop = CancellationToken::new();
    let turn = ApplyTurn {
        lock,
        stop: stop.clone(),
    };
    let mut work = tokio::task::spawn_blocking(move || work(&turn));
    let done = match cancellation.or(async { Ok((&mut work).await) }).await {
        Ok(done) => done,
        Err(reason) => {
            // Wait for the work to be taken back. It may also turn out to be complete.
            stop.cancel();
            let done = work.await;
            if matches!(&done, Ok(Err(failure)) if *failure == Failure::interrupted()) {
                return Err(reason);
            }
            done
        }
    };
    done.map_err(|error| Failure::error(error.to_string()))?
}
