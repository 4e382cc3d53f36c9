//! Reverses the steps of an apply that cannot go on.

use std::io::{self, ErrorKind, Read};

use super::{DoneStep, Transaction, new_content};
use crate::draft::apply::{ApplyError, disk};
use crate::state::nodes;
use crate::workspace::RelPath;

impl Transaction<'_, '_> {
    /// If a step cannot be reversed, the journal keeps the apply, so that `undo` can try again.
    pub(super) fn take_all_back(&mut self) -> Result<(), ApplyError> {
        let mut first_failure = None;
        while let Some((path, action)) = self.progress.done.pop() {
            // A folder can be closed again only once the temporary files in it are gone.
            if matches!(action, DoneStep::OpenedFolder { .. }) {
                self.remove_temporaries();
            }
            if let Err(source) = self.take_back(&path, action) {
                self.progress.temporaries.remove(&path);
                first_failure.get_or_insert(ApplyError::NotTakenBack { path, source });
            }
        }
        self.remove_temporaries();
        if let Some(failure) = first_failure {
            return Err(failure);
        }
        if let Some(journal) = &mut self.journal {
            journal.take_back().map_err(ApplyError::Store)?;
        }
        Ok(())
    }

    /// Reverses one step. What someone else has saved at the path meanwhile is kept.
    pub(super) fn take_back(&self, path: &RelPath, action: DoneStep) -> io::Result<()> {
        let dir = self.dir();
        let write = &self.writes.by_path[path];
        let temporary = || &self.progress.temporaries[path];
        let took_out_our_own = || io::Result::Ok(nodes::read(dir, temporary())? == write.target);
        let reverse = || match action {
            DoneStep::Exchanged => {
                let both_were_saved = !self.displaced_what_was_found(path)?;
                disk::exchange(dir, temporary(), path)?;
                let carry_over = || {
                    let mut written = Vec::new();
                    new_content(write, self.planner.merger.objects)?.read_to_end(&mut written)?;
                    disk::carry_over(dir, temporary(), path, written, both_were_saved)
                };
                if !took_out_our_own()? && !matches!(carry_over(), Ok(true)) {
                    disk::exchange(dir, temporary(), path)?;
                }
                Ok(())
            }
            DoneStep::Created => {
                disk::move_to_free(dir, path, temporary())?;
                if !took_out_our_own()? {
                    disk::move_to_free(dir, temporary(), path)?;
                }
                Ok(())
            }
            DoneStep::SetAside => disk::move_to_free(dir, temporary(), path),
            DoneStep::MadeFolder => dir.remove_dir(path),
            DoneStep::RemovedFolder { mode } => {
                dir.create_dir(path)?;
                nodes::set_mode(dir, path, mode)
            }
            DoneStep::OpenedFolder { mode } => nodes::set_mode(dir, path, mode),
        };
        // These errors mean that someone else has made, removed or filled the path, and that stands.
        // But a file that was set aside must not be dropped for it.
        use ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound};
        match reverse() {
            Err(error) if matches!(action, DoneStep::SetAside) => Err(error),
            Err(error) if matches!(error.kind(), AlreadyExists | DirectoryNotEmpty | NotFound) => {
                Ok(())
            }
            result => result,
        }
    }
}
