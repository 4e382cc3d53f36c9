//! Keeps the state folder within its age and size. A tally spares most runs from measuring it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::state::store::{RunFolder, Store, run_id};
use crate::state::undo::{History, forget_cached_hashes};

/// How much of the past is kept, over all workspaces.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Default: 30.
    #[schemars(range(min = 1, max = 36500))]
    pub max_age_days: u32,
    /// Default: 1024.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub max_megabytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Retention {
            max_age_days: 30,
            max_megabytes: 1024,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    bytes: u64,
    oldest_run: String,
}

impl Retention {
    pub const UNLIMITED: Retention = Retention {
        max_age_days: 36500,
        max_megabytes: 1_000_000_000,
    };

    /// Counts a run that has just ended and its saved content, and prunes if a limit is passed.
    pub fn after(&self, state: &Path, finished: &RunFolder, saved_bytes: u64) -> io::Result<()> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(state.join("tally.json"))?;
        file.lock()?;
        let mut text = String::new();
        file.read_to_string(&mut text)?;
        let mut tally: Tally = serde_json::from_str(&text).unwrap_or_default();
        tally.bytes += saved_bytes + size_of(&finished.path);
        let max_age = SignedDuration::from_hours(i64::from(self.max_age_days) * 24);
        let expired_before = run_id(Timestamp::now() - max_age);
        if tally.bytes > self.max_bytes() || tally.oldest_run < expired_before {
            tally = self.prune(state, finished, &expired_before);
        }
        file.rewind()?;
        file.set_len(0)?;
        Ok(serde_json::to_writer(file, &tally)?)
    }

    fn max_bytes(&self) -> u64 {
        self.max_megabytes << 20
    }

    /// Removes expired runs and, while the folder is too large, the oldest of the others.
    fn prune(&self, state: &Path, finished: &RunFolder, expired_before: &str) -> Tally {
        let stores = Store::all(state);
        let mut bytes = size_of(state);
        tracing::debug!(bytes, expired_before, "pruning the state folder");
        // Aim well below the limit, so that the next run need not prune again.
        let goal = if bytes > self.max_bytes() {
            self.max_bytes() / 4 * 3
        } else {
            u64::MAX
        };

        // First go the expired runs, and those that hold nothing of the user's.
        let mut kept = Vec::new();
        let mut stores_with_expired = HashSet::new();
        for (run, store) in runs_oldest_first(&stores) {
            let expired = run.id.as_str() < expired_before;
            let should_go = expired || (bytes > goal && !History::holds_content(&run));
            if should_go && let Some(freed) = remove_run(&run, finished) {
                bytes = bytes.saturating_sub(freed);
                if expired {
                    stores_with_expired.insert(store.folder());
                }
            } else {
                kept.push(run);
            }
        }
        for store in &stores {
            if bytes > goal || stores_with_expired.contains(store.folder()) {
                bytes = bytes.saturating_sub(collect_garbage(store));
            }
        }

        // Undo data goes last, a quarter at a time, and only as far as the limit itself demands.
        while bytes > self.max_bytes() && !kept.is_empty() {
            for run in kept.drain(..kept.len().div_ceil(4)) {
                bytes = bytes.saturating_sub(remove_run(&run, finished).unwrap_or(0));
            }
            for store in &stores {
                bytes = bytes.saturating_sub(collect_garbage(store));
            }
        }
        Tally {
            bytes,
            oldest_run: kept.first().unwrap_or(finished).id.clone(),
        }
    }
}

fn runs_oldest_first(stores: &[Store]) -> Vec<(RunFolder, &Store)> {
    let mut runs = Vec::new();
    for store in stores {
        for run in store.runs() {
            runs.push((run, store));
        }
    }
    runs.sort_by(|a, b| a.0.cmp(&b.0));
    runs
}

/// Removes a run unless it is live or has just finished, and tells how many bytes that freed.
fn remove_run(run: &RunFolder, finished: &RunFolder) -> Option<u64> {
    // A run that is just starting has no record to lock yet.
    let a_minute_ago = run_id(Timestamp::now() - SignedDuration::from_mins(1));
    let is_starting = !run.record().exists() && run.id > a_minute_ago;
    if run == finished || is_starting || run.is_active() {
        return None;
    }
    let bytes = size_of(&run.path);
    std::fs::remove_dir_all(&run.path).ok()?;
    tracing::debug!(run = run.id, bytes, "removed a run");
    Some(bytes)
}

/// Removes saved content that no run needs, and tells how many bytes that freed.
fn collect_garbage(store: &Store) -> u64 {
    let Ok(Some(_lock)) = store.try_lock() else {
        return 0;
    };
    let objects = store.objects();
    let mut needed = HashSet::new();
    for run in store.runs() {
        // Keep everything if a journal cannot be read, since it may need any object.
        let Ok(history) = History::of(&run) else {
            return 0;
        };
        needed.extend(history.needed_objects(&objects));
    }
    let before = size_of(store.folder());
    forget_cached_hashes(store);
    objects.keep_only(&needed);
    before.saturating_sub(size_of(store.folder()))
}

fn size_of(folder: &Path) -> u64 {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return 0;
    };
    let mut bytes = 0;
    for entry in entries.flatten() {
        bytes += match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => size_of(&entry.path()),
            Ok(metadata) => metadata.len(),
            Err(_) => 0,
        };
    }
    bytes
}
