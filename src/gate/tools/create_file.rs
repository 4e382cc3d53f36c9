//! `create_file`: makes a new file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, FileTool, ToolOutput};
use crate::gate::{Files, Refusal};
use crate::workspace::RelPath;

#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateFile {
    path: String,
    content: String,
}

impl FileTool for CreateFile {
    const DESCRIPTION: &str = "Create a new file, and its folders. It never overwrites.";

    fn work(self, files: &Files, _: &CallContext) -> Result<ToolOutput, Refusal> {
        let (path, kind) = files.writable(&self.path)?;
        if kind.is_some() {
            return Err(Refusal::Failed(format!(
                "{path} exists already, and create_file never overwrites."
            )));
        }
        create(files, &path, &self.content)
    }
}

pub(super) fn create(files: &Files, path: &RelPath, content: &str) -> Result<ToolOutput, Refusal> {
    files.create_text(path, content)?;
    Ok(ToolOutput::with_diff(
        format!("Created {path}."),
        "",
        content,
    ))
}
