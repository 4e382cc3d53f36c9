//! Writes a run's journal. Each change is on the disk, with the content that it replaces, before
//! the workspace is touched.

use std::io;

use serde_json::json;

use super::History;
use super::format::{Entry, FORMAT};
use crate::state::store::{Appender, RunFolder, WriteLock, run_id, sync};

/// One apply, as a part of its run's journal.
pub(crate) struct JournalWriter<'a> {
    run: &'a RunFolder,
    file: Appender,
    /// The length of what earlier applies of the run wrote.
    start: u64,
    _lock: &'a WriteLock,
}

impl<'a> JournalWriter<'a> {
    /// `undoes` is the id of the run that this one takes back.
    pub(crate) fn open(
        run: &'a RunFolder,
        lock: &'a WriteLock,
        undoes: Option<&str>,
    ) -> io::Result<JournalWriter<'a>> {
        History::forget_undoing(run)?;
        let file = Appender::resume(&run.journal())?;
        let mut writer = JournalWriter {
            run,
            start: file.length(),
            file,
            _lock: lock,
        };
        if writer.start == 0 {
            writer.log(&[Entry::Began {
                format: FORMAT,
                undoes: undoes.map(Into::into),
            }])?;
            // Sync the folders that lead to the journal, since any of them may be new.
            run.path.ancestors().take(4).try_for_each(sync)?;
            writer.start = writer.file.length();
        }
        Ok(writer)
    }

    /// Writes down the changes that are about to be made.
    pub(crate) fn begin(&mut self, mut changes: Vec<Entry>) -> io::Result<()> {
        let at = run_id(jiff::Timestamp::now());
        changes.insert(0, Entry::ApplyBegan { at });
        self.log(&changes)
    }

    /// Adds entries, and waits until they are on the disk.
    pub(crate) fn log(&mut self, entries: &[Entry]) -> io::Result<()> {
        let lines = entries.iter().map(|entry| format!("{}\n", json!(entry)));
        self.file.append(&lines.collect::<String>())?;
        self.file.sync()
    }

    /// Writes down that all changes were made. If the disk has no room for that, the apply counts
    /// as stopped, which `undo` and `apply` both handle.
    pub(crate) fn end(&mut self) {
        if let Err(error) = self.log(&[Entry::ApplyEnded]) {
            tracing::debug!(run = self.run.id, %error, "cannot journal the end of an apply");
        }
    }

    /// Removes the entries of an apply that was taken back. That works on a full disk too.
    pub(crate) fn take_back(&mut self) -> io::Result<()> {
        self.file.truncate(self.start)
    }
}
