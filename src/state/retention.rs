//! Keeps the state folder within its age and size. A tally spares most runs from measuring it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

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
        let expired_before = run_id(
            jiff::Timestamp::now()
                - jiff::SignedDuration::from_hours(i64::from(self.max_age_days) * 24),
        );
        if tally.bytes > self.max_megabytes << 20 || tally.oldest_run < expired_before {
            tally = self.prune(state, finished, &expired_before);
        }
        file.rewind()?;
        file.set_len(0)?;
        Ok(serde_json::to_writer(file, &tally)?)
    }

    fn prune(&self, state: &Path, finished: &RunFolder, expired_before: &str) -> Tally {
        let stores = Store::all(state);
        let mut runs: Vec<_> = stores
            .iter()
            .flat_map(|store| store.runs().into_iter().map(move |run| (run, store)))
            .collect();
        runs.sort_by(|a, b| a.0.cmp(&b.0));
        let mut bytes = size_of(state);
        // Going well below the limit keeps the next run from pruning again.
        let goal = if bytes > self.max_megabytes << 20 {
            (self.max_megabytes << 20) / 4 * 3
        } else {
            u64::MAX
        };
        let remove = |run: &RunFolder| {
            let size = size_of(&run.path);
            // A run that is just starting has no record to lock yet.
            let starting = !run.record().exists()
                && *run.id > *run_id(jiff::Timestamp::now() - jiff::SignedDuration::from_mins(1));
            (run != finished
                && !starting
                && !run.is_active()
                && std::fs::remove_dir_all(&run.path).is_ok())
            .then_some(size)
        };
        let mut thinned = HashSet::new();
        runs.retain(|(run, store)| {
            let expired = *run.id < *expired_before;
            let freed = (expired || (bytes > goal && !History::holds_content(run)))
                .then(|| remove(run))
                .flatten();
            thinned.extend(freed.filter(|_| expired).map(|_| store.folder()));
            bytes = bytes.saturating_sub(freed.unwrap_or(0));
            freed.is_none()
        });
        for store in &stores {
            if bytes > goal || thinned.contains(store.folder()) {
                bytes = bytes.saturating_sub(collect_garbage(store));
            }
        }
        // Undo data goes last, a quarter at a time, and only as far as the limit itself demands.
        while bytes > self.max_megabytes << 20 && !runs.is_empty() {
            let batch: Vec<_> = runs.drain(..runs.len().div_ceil(4)).collect();
            let freed: u64 = batch.iter().filter_map(|(run, _)| remove(run)).sum();
            bytes = bytes.saturating_sub(freed + stores.iter().map(collect_garbage).sum::<u64>());
        }
        Tally {
            bytes,
            oldest_run: runs.first().map_or(finished, |(run, _)| run).id.clone(),
        }
    }
}

/// Removes saved content that no run needs, and tells how many bytes that freed.
fn collect_garbage(store: &Store) -> u64 {
    let Ok(Some(_lock)) = store.try_lock() else {
        return 0;
    };
    let Ok(histories) = store
        .runs()
        .iter()
        .map(History::of)
        .collect::<io::Result<Vec<_>>>()
    else {
        return 0;
    };
    let (objects, before) = (store.objects(), size_of(store.folder()));
    forget_cached_hashes(store);
    objects.keep_only(
        &histories
            .iter()
            .flat_map(|history| history.needed_objects(&objects))
            .collect(),
    );
    before.saturating_sub(size_of(store.folder()))
}

fn size_of(folder: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of(&entry.path()),
        metadata => metadata.map_or(0, |metadata| metadata.len()),
    };
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(size)
        .sum()
}
