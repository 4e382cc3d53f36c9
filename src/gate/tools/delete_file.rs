//! `delete_file`: removes a file, or all of a folder that the contract lets it.

use std::io::ErrorKind::DirectoryNotEmpty;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, Handler};
use crate::base::text::count;
use crate::gate::{Files, Refusal};
use crate::plan::Plan;

#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteFile {
    path: String,
}

impl Handler for DeleteFile {
    fn description(_: &Plan) -> String {
        "Delete a file, or a folder with what is in it.".into()
    }

    async fn run(self, context: CallContext) -> Result<String, Refusal> {
        context
            .files
            .off_thread(move |files| self.delete(files))
            .await
    }
}

impl DeleteFile {
    fn delete(&self, files: &Files) -> Result<String, Refusal> {
        let path = files.entry_path(&self.path)?;
        let contents = files.contents(&path)?;
        let mut deleted = 0;
        for entry in contents.entries.iter().rev() {
            if entry.is_dir
                && files
                    .draft()?
                    .absent_below(entry.path.as_ref())
                    .next()
                    .is_some()
            {
                continue;
            }
            let removed = files.draft()?.remove(&entry.path);
            match removed {
                Ok(()) => deleted += usize::from(!entry.is_dir),
                Err(error)
                    if error.kind() == DirectoryNotEmpty && !contents.barriers.is_empty() => {}
                Err(error) => return Err(files.not_written(&entry.path, &error)),
            }
        }
        let Some(barrier) = contents.barriers.first() else {
            return Ok(format!("Deleted {path}."));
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
