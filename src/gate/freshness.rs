//! Keeps a whole-file write from replacing content that the model has not seen.
//!
//! A pass knows a file as its stage found it, since a prompt or a command may have shown it that,
//! with its own changes since. Once another pass has changed the file, it must read all of it again.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

use super::Refusal;
use crate::types::{Change, ChangeKind, PassId};
use crate::workspace::RelPath;

/// Which passes have changed and read which files.
#[derive(Default)]
pub(crate) struct Readings(Mutex<HashMap<RelPath, FileHistory>>);

#[derive(Default)]
struct FileHistory {
    /// Who has changed the file, oldest first.
    writes: Vec<FileWrite>,
    /// The latest reading of each pass, by the pass's label.
    readings: HashMap<String, Reading>,
}

struct FileWrite {
    pass: PassId,
    /// The pass did not know the content that it put here.
    is_blind: bool,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    /// The number of writes before the pass last read the whole file, if it ever has.
    whole_after: Option<usize>,
    /// It has read so many lines from the start, after so many writes.
    lines: usize,
    lines_after: usize,
}

impl Readings {
    fn files(&self) -> MutexGuard<'_, HashMap<RelPath, FileHistory>> {
        self.0.lock().expect("nothing panics while it is held")
    }

    /// Notes that a pass has seen these of a file's `total` lines.
    pub(super) fn note_reading(
        &self,
        pass: &PassId,
        path: &RelPath,
        lines: RangeInclusive<usize>,
        total: usize,
    ) {
        let mut files = self.files();
        let file = files.entry(path.clone()).or_default();
        let writes = file.writes.len();
        let reading = file.readings.entry(pass.to_string()).or_default();
        if reading.lines_after != writes {
            (reading.lines, reading.lines_after) = (0, writes);
        }
        if *lines.start() <= reading.lines + 1 {
            reading.lines = reading.lines.max(*lines.end());
        }
        if reading.lines >= total {
            reading.whole_after = Some(writes);
        }
    }

    /// Whether the pass knows the file's present content. `was_saved` tells that the user saved the
    /// file after the stage's prompt was made.
    pub(super) fn is_known(&self, pass: &PassId, path: &RelPath, was_saved: bool) -> bool {
        let files = self.files();
        let Some(file) = files.get(path) else {
            return !was_saved;
        };
        let reading = file.readings.get(&pass.to_string());
        let whole_after = reading.and_then(|reading| reading.whole_after);
        let is_unseen = |write: &FileWrite| {
            write.pass.stage == pass.stage && (write.pass != *pass || write.is_blind)
        };
        let mut since = file.writes[whole_after.unwrap_or(0)..].iter();
        (whole_after.is_some() || !was_saved) && !since.any(is_unseen)
    }

    /// Counts the changes of one call as the pass's own work. `was_saved` is as for `is_known`.
    pub(super) fn note_changes(
        &self,
        pass: &PassId,
        changes: &[Change],
        was_saved: impl Fn(&RelPath) -> bool,
    ) {
        let changes = changes
            .iter()
            .filter_map(|change| Some((RelPath::new(&change.path)?, change.kind)));
        let changes: Vec<_> = changes.collect();
        // A move must not make unseen content count as known. Example: another pass edits a.txt,
        // and this one runs `mv a.txt b.txt`. A write_file to b.txt would lose that edit.
        let removed_unseen = changes.iter().any(|(path, kind)| {
            *kind == ChangeKind::Deleted && !self.is_known(pass, path, was_saved(path))
        });
        let mut files = self.files();
        for (path, _) in changes {
            files.entry(path).or_default().writes.push(FileWrite {
                pass: pass.clone(),
                is_blind: removed_unseen,
            });
        }
    }
}

pub(crate) fn outdated(path: &RelPath) -> Refusal {
    Refusal::Failed(format!(
        "{path} was left as it is: it has changed since you last saw it. Read all of it again with read_file, and keep that change."
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pass(step: &str) -> PassId {
        PassId {
            step: step.into(),
            ..PassId::default()
        }
    }

    fn change(path: &str, kind: ChangeKind) -> Change {
        Change {
            path: path.into(),
            kind,
            undoable: true,
        }
    }

    #[test]
    fn a_file_that_another_pass_changed_is_known_once_it_is_read_to_its_end() {
        let (readings, path) = (Readings::default(), RelPath::new("a").unwrap());
        readings.note_changes(&pass("other"), &[change("a", ChangeKind::Modified)], |_| {
            false
        });
        assert!(readings.is_known(&pass("other"), &path, false));
        for (lines, is_known) in [(3..=4, false), (1..=2, false), (3..=4, true)] {
            readings.note_reading(&pass("own"), &path, lines, 4);
            assert_eq!(readings.is_known(&pass("own"), &path, false), is_known);
        }
    }

    #[test]
    fn moving_a_file_does_not_make_it_known() {
        let readings = Readings::default();
        let moved = [
            change("a", ChangeKind::Deleted),
            change("b", ChangeKind::Created),
        ];
        readings.note_changes(&pass("own"), &moved, |path| path.as_str() == "a");
        assert!(!readings.is_known(&pass("own"), &RelPath::new("b").unwrap(), false));
    }
}
