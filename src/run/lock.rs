//! Only one run at a time may write a workspace.

use std::time::Duration;

use crate::config::Host;
use crate::state::store::WriteLock;
use crate::types::{Event, Failure, Sink};

pub(crate) fn unwritable(why: impl std::fmt::Display) -> Failure {
    Failure::refused(format!(
        "the undo store cannot be written, so nothing may be changed: {why}"
    ))
    .hint("point XDG_STATE_HOME at a writable folder that has room")
}

/// `None` while another run holds the lock.
pub(crate) fn try_lock(host: &Host) -> Result<Option<WriteLock>, Failure> {
    host.store()
        .map_err(unwritable)?
        .try_lock()
        .map_err(unwritable)
}

/// Waits for any other writing run in this workspace to end.
pub(crate) async fn wait(host: &Host, caller: &Sink) -> Result<WriteLock, Failure> {
    if let Some(lock) = try_lock(host)? {
        return Ok(lock);
    }
    caller(&Event::Notice {
        message: "waiting for another run that is changing this workspace".into(),
    });
    loop {
        tokio::time::sleep(Duration::from_millis(50)).await;
        if let Some(lock) = try_lock(host)? {
            return Ok(lock);
        }
    }
}
