//! Keeps the state folder within its age and size. A tally spares most runs from measuring it.
//!
//! A held run and a workspace's latest changes are never removed for their size, so they alone can
//! pass the limit.
//! The drafts of other runs only save time, and get the room that is left.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::private::size_of;
use crate::base::text::{clip, count};
use crate::state::drafts::{self, StoredDraft};
use crate::state::store::{RunFolder, Store, run_id};
use crate::state::undo::History;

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
struct StoreTally {
    bytes: u64,
    /// The latest changes of all workspaces, while they are too large to count against the limit.
    #[serde(default)]
    exempt_bytes: u64,
    oldest_run: String,
}

/// Removes runs, and notes those that could still have been applied or undone.
struct RunRemover<'a> {
    finished: &'a RunFolder,
    /// Their names, by what the user has lost and by the setting that decided it.
    evicted: BTreeMap<(&'static str, &'static str), Vec<String>>,
}

impl Retention {
    pub(crate) const UNLIMITED: Retention = Retention {
        max_age_days: 36500,
        max_megabytes: 1_000_000_000,
    };

    /// Counts a run that is ending, and prunes if a limit is passed. `more_bytes` is what it adds
    /// beyond its folder's present size. Gives what the user must be told.
    pub(crate) fn after(
        &self,
        store: &Store,
        finished: &RunFolder,
        more_bytes: u64,
    ) -> io::Result<Vec<String>> {
        let state = store.state();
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
        let mut tally: StoreTally = serde_json::from_str(&text).unwrap_or_default();
        tally.bytes += more_bytes + size_of(&finished.path);
        // This run's changes may be the latest now, and then the earlier ones count again.
        if finished.journal().exists() || finished.is_held() {
            tally.bytes += std::mem::take(&mut tally.exempt_bytes);
        }
        let mut remover = RunRemover {
            finished,
            evicted: BTreeMap::new(),
        };
        let max_age = SignedDuration::from_hours(i64::from(self.max_age_days) * 24);
        let expired_before = run_id(Timestamp::now() - max_age);
        let must_prune = tally.bytes > self.max_bytes() || tally.oldest_run < expired_before;
        if must_prune {
            tally = self.prune(state, &mut remover, &expired_before);
        }
        // A tally that cannot be written is measured again, and the evictions must still be told.
        let _ = rewrite(file, &tally);
        let mut notices = Vec::new();
        if must_prune || store.drafts().exists() {
            let room = self.max_bytes().saturating_sub(tally.bytes);
            notices.extend(prune_drafts(state, room, &expired_before, finished));
        }
        for ((lost, setting), runs) in remover.evicted {
            notices.push(format!(
                "removed the {lost} of {}, to keep to `store.{setting}`: {}",
                count(runs.len(), "run"),
                clip(&runs.join(", "), 500)
            ));
        }
        Ok(notices)
    }

    fn max_bytes(&self) -> u64 {
        self.max_megabytes << 20
    }

    /// Removes expired runs and, while the folder is too large, the oldest of the others.
    fn prune(&self, state: &Path, remover: &mut RunRemover, expired_before: &str) -> StoreTally {
        let stores = Store::all(state);
        let latest = LatestChanges::new(&stores, expired_before);
        // If the latest changes alone pass the limit, removing all else would not meet it.
        let exempt_bytes = if latest.bytes > self.max_bytes() {
            latest.bytes
        } else {
            0
        };
        let stored: u64 = stores.iter().map(Store::bytes_without_drafts).sum();
        let mut bytes = stored.saturating_sub(exempt_bytes);
        tracing::debug!(bytes, expired_before, "pruning the state folder");
        // Aim well below the limit, so that the next run need not prune again.
        let goal = if bytes > self.max_bytes() {
            self.max_bytes() / 4 * 3
        } else {
            u64::MAX
        };

        // A run saves each version of a file that it writes, and needs only the last once it has ended.
        if bytes > goal {
            bytes = bytes.saturating_sub(stores.iter().map(collect_garbage).sum());
        }

        // Of the runs, first go the expired ones, and those that hold nothing of the user's.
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
        // While another run is saving content in a store, removing runs would free none of it.
        let is_idle = |store: &Store| matches!(store.try_lock_objects(), Ok(Some(_)));
        kept.retain(|(run, store)| !latest.runs.contains(run) && is_idle(store));
        while bytes > self.max_bytes() && !kept.is_empty() {
            for (run, store) in kept.drain(..kept.len().div_ceil(4)) {
                bytes = bytes.saturating_sub(remover.remove(&run, store, false).unwrap_or(0));
            }
            for store in &stores {
                bytes = bytes.saturating_sub(collect_garbage(store));
            }
        }
        StoreTally {
            bytes,
            exempt_bytes,
            oldest_run,
        }
    }
}

/// Removes the drafts that are not held: those that have expired, and the oldest of the others
/// until the rest fit the room. Gives a notice if the finished run's own draft goes.
fn prune_drafts(
    state: &Path,
    mut room: u64,
    expired_before: &str,
    finished: &RunFolder,
) -> Option<String> {
    let stores = Store::all(state);
    let mut free = Vec::new();
    for store in &stores {
        drafts::empty_trash(store);
        free.extend(
            StoredDraft::all(store)
                .into_iter()
                .map(|draft| (draft, store)),
        );
    }
    free.sort_by_cached_key(|(draft, _)| std::cmp::Reverse(draft.last_used()));
    let mut notice = None;
    for (draft, store) in free {
        if draft.is_held || draft.is_in_use() {
            continue;
        }
        let bytes = draft.bytes();
        if bytes <= room && draft.last_used().as_str() >= expired_before {
            room -= bytes;
        } else if draft.remove(store) && draft.run == finished.id {
            notice = Some(format!(
                "this run's draft of {} MiB does not fit in `store.max_megabytes`, so the next \
                 run makes a new one, without its installs and builds",
                bytes.div_ceil(1 << 20)
            ));
        }
    }
    notice
}

/// Writes over the old text and then cuts the rest off. Emptying the file first would make ext4
/// send it to the disk at once.
fn rewrite(file: File, tally: &StoreTally) -> io::Result<()> {
    let json = serde_json::to_vec(tally)?;
    file.write_all_at(&json, 0)?;
    file.set_len(json.len() as u64)
}

/// In each workspace, the held runs, the last run that changed anything, and the one that `undo`
/// would take back.
#[derive(Default)]
struct LatestChanges {
    runs: Vec<RunFolder>,
    bytes: u64,
}

impl LatestChanges {
    fn new(stores: &[Store], expired_before: &str) -> LatestChanges {
        let mut latest = LatestChanges::default();
        for store in stores {
            let (mut runs, mut applied): (Vec<_>, Vec<_>) =
                store.runs().into_iter().partition(RunFolder::is_held);
            applied.retain(|run| run.id.as_str() >= expired_before && History::holds_content(run));
            let applied = History::last_applied_first(applied);
            let is_next_to_undo = |run: &&RunFolder| {
                History::of(run).is_ok_and(|own| own.is_undoable() && own.undoes.is_none())
            };
            runs.extend(applied.first().cloned());
            runs.extend(applied.iter().find(is_next_to_undo).cloned());
            runs.dedup();
            let objects = store.objects();
            let mut needed = HashSet::new();
            for run in runs {
                needed.extend(History::needed_objects(&run, &objects).unwrap_or_default());
                latest.bytes += size_of(&run.path);
                latest.runs.push(run);
            }
            latest.bytes += needed.iter().map(|hash| objects.size_of(hash)).sum::<u64>();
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

impl RunRemover<'_> {
    /// Removes a run unless it is live or has just finished, and tells how many bytes that freed.
    fn remove(&mut self, run: &RunFolder, store: &Store, expired: bool) -> Option<u64> {
        // A run that is just starting has no record to lock yet.
        let a_minute_ago = run_id(Timestamp::now() - SignedDuration::from_mins(1));
        let is_starting = !run.record().exists() && run.id > a_minute_ago;
        if run == self.finished || (run.is_held() && !expired) || is_starting || run.is_active() {
            return None;
        }
        let bytes = size_of(&run.path);
        let was_held = run.is_held();
        let held_content = History::holds_content(run);
        let was_undone = History::of(run).is_ok_and(|history| history.undone);
        std::fs::remove_dir_all(&run.path).ok()?;
        tracing::debug!(run = run.id, bytes, "removed a run");
        if was_held || (held_content && !was_undone) {
            let lost = if was_held {
                "held changes"
            } else {
                "undo data"
            };
            let setting = if expired {
                "max_age_days"
            } else {
                "max_megabytes"
            };
            let name = match store.root().to_string_lossy() {
                unknown if unknown.is_empty() => run.id.clone(),
                workspace => format!("{} in {workspace}", run.id),
            };
            self.evicted.entry((lost, setting)).or_default().push(name);
        }
        Some(bytes)
    }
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
        let Ok(hashes) = History::needed_objects(&run, &objects) else {
            return 0;
        };
        needed.extend(hashes);
    }
    let before = store.bytes_without_drafts();
    objects.keep_only(&needed);
    before.saturating_sub(store.bytes_without_drafts())
}
