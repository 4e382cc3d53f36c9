//! `create_file`: makes a new file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::output::changed_lines;
use super::{CallContext, Handler, ToolOutput};
use crate::gate::{Files, Refusal};
use crate::plan::Plan;

#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateFile {
    path: String,
    content: String,
}

impl Handler for CreateFile {
    fn description(_: &Plan) -> String {
        "Create a new file, and its folders. It never overwrites.".into()
    }

    async fn run(self, context: CallContext) -> Result<ToolOutput, Refusal> {
        context
            .files
            .off_thread(move |files| self.create(files))
            .await
    }
}

impl CreateFile {
    fn create(&self, files: &Files) -> Result<ToolOutput, Refusal> {
        let (path, kind) = files.writable(&self.path)?;
        if kind.is_some() {
            return Err(Refusal::Failed(format!(
                "{path} exists already, and create_file never overwrites."
            )));
        }
        files.create_text(&path, &self.content)?;
        let diff = changed_lines("", &self.content);
        Ok(ToolOutput::with_diff(format!("Created {path}."), diff))
    }
}
