//! What the file tools share: judging a path, and writing through the journal.

use super::{Gate, Refusal, freshness};
use crate::types::{Effect, PassId};
use crate::workspace::secrets::{Masks, is_secret_path};
use crate::workspace::{Barrier, Decoded, Kind, MAX_FILE_BYTES, ReadError, RelPath};

impl Gate {
    /// Resolves a readable path that must exist.
    pub(super) fn existing(&self, given: &str) -> Result<(RelPath, Kind), Refusal> {
        let (path, kind) = self
            .view
            .locate(given)
            .map_err(|barrier| Refusal::barred(given, barrier))?;
        let kind = kind.ok_or_else(|| Refusal::unreadable(given, ReadError::Missing))?;
        Ok((path, kind))
    }

    /// Resolves a path that the contract lets a tool change, and tells what is there now.
    pub(super) fn writable(&self, given: &str) -> Result<(RelPath, Option<Kind>), Refusal> {
        let barred = |barrier| Refusal::barred(given, barrier);
        let (path, kind) = self.view.locate(given).map_err(barred)?;
        self.view
            .rules
            .may_change(path.as_ref(), false)
            .map_err(barred)?;
        if RelPath::new(given).is_some_and(|spelled| is_secret_path(spelled.as_ref(), false)) {
            return Err(barred(Barrier::Secret));
        }
        Ok((path, kind))
    }

    /// The bytes of a text file that may be replaced.
    fn content(&self, path: &RelPath) -> Result<Vec<u8>, Refusal> {
        let unreadable = |error| Refusal::unreadable(path.as_str(), error);
        let (_, bytes) = self.view.bytes(path, MAX_FILE_BYTES).map_err(unreadable)?;
        self.view.shown(path, &bytes).map_err(unreadable)?;
        // A read-only file is refused here, since the rename that writes would replace it.
        let file = self.view.tree.workspace().root().join(path);
        if file
            .metadata()
            .is_ok_and(|file| file.permissions().readonly())
            || rustix::fs::access(&file, rustix::fs::Access::WRITE_OK).is_err()
        {
            return Err(Refusal::Failed(format!("{path} is read-only.")));
        }
        Ok(bytes)
    }

    /// Changes a text file. `change` gets and gives the file's text with its secrets masked, as
    /// the model saw them, so that no edit can test a guess at a secret.
    pub(super) fn change_text(
        &self,
        pass: &PassId,
        path: &RelPath,
        effect: Effect,
        change: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<(), Refusal> {
        let bytes = self.content(path)?;
        let is_known = self.is_known(pass, path, &bytes)?;
        if effect == Effect::Overwrite && !is_known {
            return Err(freshness::outdated(path));
        }
        let old = self.view.decode(path, &bytes);
        if let Some(fault) = old.fault() {
            self.note_undecodable(path, &fault);
            return Err(Refusal::Failed(format!(
                "{path} was not written: it {fault}. Only the user can do that."
            )));
        }
        let masked = self.view.rules.secrets.mask_file(path.as_ref(), &old.text);
        let changed = change(&masked.text).map_err(Refusal::Failed)?;
        self.save_text(path, &old, &changed, &masked.masks)
    }

    pub(super) fn create_text(&self, path: &RelPath, text: &str) -> Result<(), Refusal> {
        self.save_text(path, &self.view.decode(path, &[]), text, &Masks::new())
    }

    /// Writes `new` in the encoding of `old`, with each mask turned back into its value.
    fn save_text(
        &self,
        path: &RelPath,
        old: &Decoded,
        new: &str,
        masks: &Masks,
    ) -> Result<(), Refusal> {
        let unmasked = self
            .view
            .rules
            .secrets
            .unmask(path.as_ref(), &old.text, new, masks);
        let unmasked = unmasked.map_err(|why| Refusal::uncovers(path, why))?;
        let bytes = old.encode(&unmasked);
        let bytes =
            bytes.map_err(|why| Refusal::Failed(format!("{path} was not written: {why}.")))?;
        let written = self.journal()?.write_file(path, &bytes);
        written.map_err(|error| self.not_written(path, &error))
    }

    /// Tells the user of a file that the model could not read exactly.
    pub(super) fn note_undecodable(&self, path: &RelPath, fault: &str) {
        self.notice(format!("{path} {fault}"));
    }

    /// The refusal for a write that failed. A full disk also ends the run.
    pub(super) fn not_written(&self, path: &RelPath, error: &std::io::Error) -> Refusal {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let message = format!("{path} was not written: {error}");
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem => {
                self.break_down(message)
            }
            _ => Refusal::Failed(message),
        }
    }
}
