//! `delete_file`: removes a file, or all of a folder that the contract lets it.

use std::io::ErrorKind::DirectoryNotEmpty;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, Handler};
use crate::base::text::count;
use crate::gate::{Gate, Refusal};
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
        context.gate.off_thread(move |gate| self.delete(gate)).await
    }
}

impl DeleteFile {
    fn delete(&self, gate: &Gate) -> Result<String, Refusal> {
        let path = gate.entry_path(&self.path)?;
        let contents = gate.contents(&path)?;
        let mut files = 0;
        for entry in contents.entries.iter().rev() {
            let removed = gate.journal()?.remove(&entry.path);
            match removed {
                Ok(()) => files += usize::from(!entry.is_dir),
                Err(error)
                    if error.kind() == DirectoryNotEmpty && !contents.barriers.is_empty() => {}
                Err(error) => return Err(gate.not_written(&entry.path, &error)),
            }
        }
        let Some(barrier) = contents.barriers.first() else {
            return Ok(format!("Deleted {path}."));
        };
        Err(Refusal::Denied {
            clause: barrier.clause(),
            why: format!(
                "deleted {} in {path}, but the folder stays, since something in it {barrier}",
                count(files, "file")
            ),
        })
    }
}
