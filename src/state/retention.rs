//! Keeps the state folder within its age and size. A tally spares most runs from measuring it.
//!
//! Size never removes a workspace's latest changes, so they alone can pass the limit.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::private::size_of;
use crate::base::text::{clip, count};
use crate::state::held::Held;
use crate::state::store::{RunFolder, Store, run_id};
use crate::state::undo::{History, forget_cached_hashes};

/// How much of the past is kept, over all workspaces.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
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
    /// The latest changes of all workspaces, while they are too large to count against the limit.
    #[serde(default)]
    exempt_bytes: u64,
    oldest_run: String,
}

/// A run that was removed though `undo` could still have taken it back.
#[derive(Debug)]
pub(crate) struct Evicted {
    pub id: String,
    /// Empty if it is not known.
    pub workspace: PathBuf,
    pub expired: bool,
}

impl std::fmt::Display for Evicted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.id)?;
        if !self.workspace.as_os_str().is_empty() {
            write!(f, " in {}", self.workspace.display())?;
        }
        Ok(())
    }
}

/// Removes runs, and notes those whose undo data goes with them.
struct Remover<'a> {
    finished: &'a RunFolder,
    evicted: Vec<Evicted>,
}

impl Retention {
    pub(crate) const UNLIMITED: Retention = Retention {
        max_age_days: 36500,
        max_megabytes: 1_000_000_000,
    };

    /// Counts a run that is ending, and prunes if a limit is passed. `more_bytes` is what it adds
    /// beyond its folder's present size.
    pub(crate) fn after(
        &self,
        state: &Path,
        finished: &RunFolder,
        more_bytes: u64,
    ) -> io::Result<Vec<Evicted>> {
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
        tally.bytes += more_bytes + size_of(&finished.path);
        // This run's changes may be the latest now, and then the earlier ones count again.
        if finished.journal().exists() {
            tally.bytes += std::mem::take(&mut tally.exempt_bytes);
        }
        let mut remover = Remover {
            finished,
            evicted: Vec::new(),
        };
        let max_age = SignedDuration::from_hours(i64::from(self.max_age_days) * 24);
        let expired_before = run_id(Timestamp::now() - max_age);
        if tally.bytes > self.max_bytes() || tally.oldest_run < expired_before {
            tally = self.prune(state, &mut remover, &expired_before);
        }
        // A tally that cannot be written is measured again, and the evictions must still be told.
        let _ = rewrite(file, &tally);
        Ok(remover.evicted)
    }

    fn max_bytes(&self) -> u64 {
        self.max_megabytes << 20
    }

    /// Removes expired runs and, while the folder is too large, the oldest of the others.
    fn prune(&self, state: &Path, remover: &mut Remover, expired_before: &str) -> Tally {
        let stores = Store::all(state);
        let latest = Latest::of(&stores, expired_before);
        // If the latest changes alone pass the limit, removing all else would not meet it.
        let exempt_bytes = if latest.bytes > self.max_bytes() {
            latest.bytes
        } else {
            0
        };
        let mut bytes = size_of(state).saturating_sub(exempt_bytes);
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
            if should_go && let Some(freed) = remover.remove(&run, store, expired) {
                bytes = bytes.saturating_sub(freed);
                if expired {
                    stores_with_expired.insert(store.folder());
                }
            } else {
                kept.push((run, store));
            }
        }
        for store in &stores {
            if bytes > goal || stores_with_expired.contains(store.folder()) {
                bytes = bytes.saturating_sub(collect_garbage(store));
            }
        }

        // Undo data goes last, a quarter at a time, and only as far as the limit itself demands.
        let oldest = kept.first().map_or(remover.finished, |(run, _)| run);
        let oldest_run = oldest.id.clone();
        kept.retain(|(run, _)| !latest.runs.contains(run));
        while bytes > self.max_bytes() && !kept.is_empty() {
            for (run, store) in kept.drain(..kept.len().div_ceil(4)) {
                bytes = bytes.saturating_sub(remover.remove(&run, store, false).unwrap_or(0));
            }
            for store in &stores {
                bytes = bytes.saturating_sub(collect_garbage(store));
            }
        }
        Tally {
            bytes,
            exempt_bytes,
            oldest_run,
        }
    }
}

/// Writes over the old text and then cuts the rest off. Emptying the file first would make ext4
/// send it to the disk at once.
fn rewrite(file: File, tally: &Tally) -> io::Result<()> {
    let json = serde_json::to_vec(tally)?;
    file.write_all_at(&json, 0)?;
    file.set_len(json.len() as u64)
}

/// In each workspace, the last run that changed anything and the one that `undo` would take back.
#[derive(Default)]
struct Latest {
    runs: Vec<RunFolder>,
    bytes: u64,
}

impl Latest {
    fn of(stores: &[Store], expired_before: &str) -> Latest {
        let mut latest = Latest::default();
        for store in stores {
            let objects = store.objects();
            let mut needed = HashSet::new();
            let mut is_last = true;
            for run in store.runs() {
                if run.id.as_str() < expired_before || !History::holds_content(&run) {
                    continue;
                }
                let history = History::of(&run).unwrap_or_default();
                let is_next_to_undo = history.is_undoable() && history.undoes.is_none();
                if is_last || is_next_to_undo {
                    needed.extend(history.needed_objects(&objects));
                    latest.bytes += size_of(&run.path);
                    latest.runs.push(run);
                }
                if is_next_to_undo {
                    break;
                }
                is_last = false;
            }
            for hash in needed {
                latest.bytes += objects.size_of(&hash);
            }
        }
        latest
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

impl Remover<'_> {
    /// Removes a run unless it is live or has just finished, and tells how many bytes that freed.
    fn remove(&mut self, run: &RunFolder, store: &Store, expired: bool) -> Option<u64> {
        // A run that is just starting has no record to lock yet.
        let a_minute_ago = run_id(Timestamp::now() - SignedDuration::from_mins(1));
        let is_starting = !run.record().exists() && run.id > a_minute_ago;
        if run == self.finished || (run.is_held() && !expired) || is_starting || run.is_active() {
            return None;
        }
        let bytes = size_of(&run.path);
        let held_content = History::holds_content(run);
        let was_undone = History::of(run).is_ok_and(|history| history.undone);
        std::fs::remove_dir_all(&run.path).ok()?;
        tracing::debug!(run = run.id, bytes, "removed a run");
        if held_content && !was_undone {
            self.evicted.push(Evicted {
                id: run.id.clone(),
                workspace: store.root().into(),
                expired,
            });
        }
        Some(bytes)
    }
}

/// Tells the user which runs can no longer be undone, and which setting decided it.
pub(crate) fn notices(evicted: &[Evicted]) -> Vec<String> {
    let mut notices = Vec::new();
    for (expired, setting) in [(true, "max_age_days"), (false, "max_megabytes")] {
        let gone = evicted.iter().filter(|run| run.expired == expired);
        let runs: Vec<_> = gone.map(Evicted::to_string).collect();
        if !runs.is_empty() {
            notices.push(format!(
                "removed the undo data of {}, to keep to `store.{setting}`: {}",
                count(runs.len(), "run"),
                clip(&runs.join(", "), 500)
            ));
        }
    }
    notices
}

/// Removes saved content that no run needs, and tells how many bytes that freed.
fn collect_garbage(store: &Store) -> u64 {
    let Ok(Some(_lock)) = store.try_lock_objects() else {
        return 0;
    };
    let objects = store.objects();
    let mut needed = HashSet::new();
    for run in store.runs() {
        // Keep everything if a journal cannot be read, since it may need any object.
        let (Ok(history), Ok(held)) = (History::of(&run), Held::read(&run)) else {
            return 0;
        };
        needed.extend(
            held.iter()
                .flat_map(|held| held.changes.hashes())
                .map(String::from),
        );
        needed.extend(history.needed_objects(&objects));
    }
    let before = size_of(store.folder());
    forget_cached_hashes(store);
    objects.keep_only(&needed);
    before.saturating_sub(size_of(store.folder()))
}
