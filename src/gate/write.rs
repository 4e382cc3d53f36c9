//! `edit_file`, `create_file` and `write_file`.

use super::{Arguments, Gate, Refusal, edit};
use crate::base::text::decode;
use crate::types::Tool;
use crate::workspace::secrets::{holds_private_key, is_secret_path};
use crate::workspace::{Barrier, Kind, MAX_FILE_BYTES, RelPath};

impl Gate {
    pub(super) fn edit_file(&self, arguments: &Arguments) -> Result<String, Refusal> {
        let (path, _) = self.writable(arguments)?;
        let edited = edit::replace_once(
            &self.content(&path)?,
            arguments.text("old")?,
            arguments.text("new")?,
        );
        self.save(&path, &edited.map_err(Refusal::Failed)?, "Edited")
    }

    pub(super) fn create_file(&self, arguments: &Arguments) -> Result<String, Refusal> {
        match self.writable(arguments)? {
            (path, None) => self.save(&path, arguments.text("content")?.as_bytes(), "Created"),
            (path, Some(_)) => Err(Refusal::Failed(format!(
                "{path} exists already, and create_file never overwrites."
            ))),
        }
    }

    pub(super) fn write_file(&self, arguments: &Arguments) -> Result<String, Refusal> {
        match (
            self.writable(arguments)?,
            self.plan.withheld.get(&Tool::CreateFile),
        ) {
            ((_, None), None) => self.create_file(arguments),
            ((path, None), Some(clause)) => Err(Refusal::Denied {
                clause,
                why: format!("{path} does not exist, and create_file is not granted"),
            }),
            ((path, Some(_)), _) => {
                let rewritten = edit::rewrite(&self.content(&path)?, arguments.text("content")?);
                self.save(&path, &rewritten.map_err(Refusal::Failed)?, "Wrote")
            }
        }
    }

    fn writable(&self, arguments: &Arguments) -> Result<(RelPath, Option<Kind>), Refusal> {
        let given = arguments.text("path")?;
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
        // The model saw the key blanked, so its text would destroy it, and its edits could guess it.
        if holds_private_key(&decode(&bytes).0) {
            return Err(Refusal::Denied {
                clause: Barrier::Secret.clause(),
                why: format!("{path} holds a private key"),
            });
        }
        // A rename would replace it all the same.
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

    fn save(&self, path: &RelPath, content: &[u8], verb: &str) -> Result<String, Refusal> {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let Err(error) = self.journal()?.write_file(path, content) else {
            return Ok(format!("{verb} {path}."));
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
