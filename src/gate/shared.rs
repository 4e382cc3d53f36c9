//! What all gates of one run have in common, whatever their stage or backend.

use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::RwLock;

use super::freshness::Readings;
use super::servers::Servers;
use crate::state::undo::Journal;
use crate::types::Sink;

pub(crate) struct Shared {
    /// It holds the workspace's lock. With none, nothing can be written.
    pub journal: Option<Mutex<Journal>>,
    /// Set before the first stage. Until then, a plan that needs a server gets no gate.
    pub servers: OnceLock<Arc<Servers>>,
    pub(super) sink: Sink,
    /// Reads share it. A call that changes the workspace has it alone.
    pub(super) turn: Arc<RwLock<()>>,
    pub(super) readings: Readings,
}

impl Shared {
    pub(crate) fn new(journal: Option<Journal>, sink: Sink) -> Shared {
        Shared {
            journal: journal.map(Mutex::new),
            servers: OnceLock::new(),
            sink,
            turn: Arc::default(),
            readings: Readings::default(),
        }
    }
}
