//! What the file tools share: judging a path, and writing through the journal.

use super::{Gate, Refusal};
use crate::base::text::decode;
use crate::workspace::secrets::{holds_private_key, is_secret_path};
use crate::workspace::{Barrier, Kind, MAX_FILE_BYTES, ReadError, RelPath};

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
    pub(super) fn content(&self, path: &RelPath) -> Result<Vec<u8>, Refusal> {
        let unreadable = |error| Refusal::unreadable(path.as_str(), error);
        let (_, bytes) = self.view.bytes(path, MAX_FILE_BYTES).map_err(unreadable)?;
        self.view.shown(path, &bytes).map_err(unreadable)?;
        // The model saw the key blanked, so its text would destroy it, and its edits could guess it.
        if holds_private_key(&decode(&bytes).0) {
            return Err(Refusal::Denied {
                clause: Barrier::Secret.clause(),
                why: format!("{path} holds a private key"),
            });
        }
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

    pub(super) fn save(&self, path: &RelPath, content: &[u8]) -> Result<(), Refusal> {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let Err(error) = self.journal()?.write_file(path, content) else {
            return Ok(());
        };
        let message = format!("{path} was not written: {error}");
        Err(match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem => {
                self.break_down(message)
            }
            _ => Refusal::Failed(message),
        })
    }
}
