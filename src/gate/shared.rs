//! What all gates of one run have in common, whatever their stage or backend.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::sync::RwLock;

use super::Files;
use super::freshness::Readings;
use super::limits::CallCounts;
use super::servers::Servers;
use crate::draft::{Draft, Harvest, PendingDraft};
use crate::state::store::Objects;
use crate::types::Sink;

pub(crate) struct SharedByGates {
    /// With none, the tools read the workspace itself, and nothing can be written or run.
    pub draft: Option<PendingDraft>,
    pub(super) servers: Arc<Servers>,
    pub(super) call_counts: Arc<CallCounts>,
    pub(super) sink: Sink,
    /// Held for writing by a call that can change the draft, and for reading by any other.
    pub(super) turn: Arc<RwLock<()>>,
    pub(super) readings: Arc<Readings>,
    /// Set by each stage whose commands may change what git ignores. At the run's end, the last
    /// one's rules judge those changes.
    pub(super) applies_ignored: Mutex<Option<Arc<Files>>>,
}

impl SharedByGates {
    pub(crate) fn new(servers: Arc<Servers>, sink: Sink) -> SharedByGates {
        SharedByGates {
            draft: None,
            servers,
            call_counts: Arc::default(),
            sink,
            turn: Arc::default(),
            readings: Arc::default(),
            applies_ignored: Mutex::default(),
        }
    }

    /// For the gates of the same run that work on another draft.
    pub(crate) fn with_draft(&self, draft: Option<PendingDraft>) -> Arc<SharedByGates> {
        Arc::new(SharedByGates {
            draft,
            call_counts: self.call_counts.clone(),
            ..SharedByGates::new(self.servers.clone(), self.sink.clone())
        })
    }

    /// Saves what the run has changed in its draft. Every stage must have ended.
    pub(crate) fn harvest(&self, draft: &Draft, objects: &Objects) -> io::Result<Harvest> {
        let files = self
            .applies_ignored
            .lock()
            .expect("no holder panics")
            .take();
        match files {
            Some(files) => draft.harvest(
                objects,
                Some(&|path, change, kind| files.judge(path, change, kind)),
            ),
            None => draft.harvest(objects, None),
        }
    }
}
