//! `delete_file`: removes a file, or all of a folder that the contract lets it.

use std::io::ErrorKind::DirectoryNotEmpty;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, FileTool, ToolOutput};
use crate::base::text::count;
use crate::gate::{Files, Refusal};

#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteFile {
    path: String,
}

impl FileTool for DeleteFile {
    const DESCRIPTION: &str = "Delete a file, or a folder with what is in it.";

    fn work(self, files: &Files, _: &CallContext) -> Result<ToolOutput, Refusal> {
        let path = files.entry_path(&self.path)?;
        let contents = files.contents(&path)?;
        let draft = files.draft()?;
        let mut deleted = 0;
        for entry in contents.entries.iter().rev() {
            if entry.is_dir && draft.absent_below(entry.path.as_ref()).next().is_some() {
                continue;
            }
            match draft.remove(&entry.path) {
                Ok(()) => deleted += usize::from(!entry.is_dir),
                Err(error)
                    if error.kind() == DirectoryNotEmpty && !contents.barriers.is_empty() => {}
                Err(error) => return Err(files.not_written(&entry.path, &error)),
            }
        }
        let Some(barrier) = contents.barriers.first() else {
            return Ok(format!("Deleted {path}.").into());
        };
        Err(Refusal::Denied {
            clause: barrier.clause(),
            why: format!(
                "deleted {} in {path}, but the folder stays, since something in it {barrier}",
                count(deleted, "file")
            ),
        })
    }
}
