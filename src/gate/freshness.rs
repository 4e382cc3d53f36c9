//! Keeps a whole-file write from replacing content that the model has not seen.
//!
//! A pass knows a file as it last read it, with its own edits and commands since. It knows any
//! other file as its stage found it, since a prompt or a command may have shown it that.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

use super::{Gate, Refusal};
use crate::base::text::sha256;
use crate::types::{Effects, PassId};
use crate::workspace::RelPath;

enum Known {
    /// The hash of the content.
    Content(String),
    /// Someone else has changed the file, and the pass has not read it since.
    Outdated,
    /// The same, but the pass has read so many lines from the start of the content with this hash.
    PartlyRead(String, usize),
}

#[derive(Default)]
struct State {
    /// What each pass, by its label, knows of each file.
    known: HashMap<(String, RelPath), Known>,
    /// The passes that have changed each file.
    writers: HashMap<RelPath, Vec<PassId>>,
}

#[derive(Default)]
pub(crate) struct Readings(Mutex<State>);

impl Gate {
    fn readings(&self) -> MutexGuard<'_, State> {
        let readings = self.shared.readings.0.lock();
        readings.expect("nothing panics while it is held")
    }

    /// Notes that a pass has seen these of a file's `total` lines. A file that someone else has
    /// changed is known again only once it has been read from its start to its end.
    pub(super) fn note_reading(
        &self,
        pass: &PassId,
        path: &RelPath,
        bytes: &[u8],
        lines: RangeInclusive<usize>,
        total: usize,
    ) -> Result<(), Refusal> {
        if !self.plan.granted.writes() {
            return Ok(());
        }
        let (key, hash) = ((pass.to_string(), path.clone()), sha256(bytes));
        let mut read = match self.readings().known.get(&key) {
            Some(Known::PartlyRead(known, read)) if *known == hash => *read,
            _ => 0,
        };
        if *lines.start() <= read + 1 {
            read = read.max(*lines.end());
        }
        let known = if read >= total || self.is_known(pass, path, bytes)? {
            Known::Content(hash)
        } else {
            Known::PartlyRead(hash, read)
        };
        self.readings().known.insert(key, known);
        Ok(())
    }

    pub(super) fn note_outdated(&self, pass: &PassId, path: &RelPath) {
        let key = (pass.to_string(), path.clone());
        self.readings().known.insert(key, Known::Outdated);
    }

    /// Counts what the journal has taken since the last call as this pass's own work.
    pub(super) fn note_changes(&self, pass: &PassId) {
        let Ok(changes) = self.journal().map(|mut journal| journal.take_recent()) else {
            return;
        };
        let mut readings = self.readings();
        // What the pass did not know at one path, it does not know at another.
        let mut unknown = HashSet::new();
        for change in &changes {
            let known = readings.known.get(&(pass.to_string(), change.path.clone()));
            let was_unknown = match known {
                Some(Known::Content(hash)) => change.old_hash.as_ref() != Some(hash),
                Some(Known::Outdated | Known::PartlyRead(..)) => true,
                None => false,
            };
            if was_unknown {
                unknown.extend(change.old_hash.clone());
            }
        }
        for change in changes {
            let writers = readings.writers.entry(change.path.clone()).or_default();
            writers.push(pass.clone());
            let key = (pass.to_string(), change.path);
            let knew_the_old = match (&change.old_hash, readings.known.get(&key)) {
                (_, Some(Known::Outdated | Known::PartlyRead(..))) => false,
                (None, _) => true,
                (Some(old), Some(Known::Content(known))) => old == known,
                (Some(_), _) => false,
            };
            if change
                .new_hash
                .as_ref()
                .is_some_and(|hash| unknown.contains(hash))
            {
                readings.known.insert(key, Known::Outdated);
            } else if knew_the_old && let Some(hash) = change.new_hash {
                readings.known.insert(key, Known::Content(hash));
            }
        }
    }

    /// Whether the pass knows the file's present content. A no is remembered, so that an edit of
    /// one line does not make the rest known.
    pub(super) fn is_known(
        &self,
        pass: &PassId,
        path: &RelPath,
        bytes: &[u8],
    ) -> Result<bool, Refusal> {
        let key = (pass.to_string(), path.clone());
        let hash = sha256(bytes);
        let by_user = self.journal()?.was_changed_by_others(path, &hash);
        let mut readings = self.readings();
        let mut writers = readings.writers.get(path).into_iter().flatten();
        let by_other_pass = writers.any(|writer| writer.stage == pass.stage && writer != pass);
        let is_known = match readings.known.get(&key) {
            Some(Known::Content(known)) => *known == hash,
            Some(Known::Outdated | Known::PartlyRead(..)) => false,
            None => !by_user && !by_other_pass,
        };
        if !is_known {
            readings.known.insert(key, Known::Outdated);
        }
        Ok(is_known)
    }
}

pub(crate) fn outdated(path: &RelPath) -> Refusal {
    Refusal::Failed(format!(
        "{path} was left as it is: it has changed since you last saw it. Read all of it again with read_file, and keep that change."
    ))
}
