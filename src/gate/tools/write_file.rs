//! `write_file`: replaces all of a file's content.

use schemars::JsonSchema;
use serde::Deserialize;

use super::create_file::create;
use super::{CallContext, FileTool, ToolOutput};
use crate::gate::{Files, Refusal, text_edit};
use crate::types::Effect;

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    path: String,
    content: String,
}

impl FileTool for WriteFile {
    const DESCRIPTION: &str = "Replace all of a file's content.";

    fn work(self, files: &Files, context: &CallContext) -> Result<ToolOutput, Refusal> {
        let (path, kind) = files.writable(&self.path)?;
        if kind.is_some() {
            let mut output = ToolOutput::default();
            files.change_text(&context.pass, &path, Effect::Overwrite, |text| {
                let written = text_edit::rewrite(text, &self.content);
                output = ToolOutput::with_diff(format!("Wrote {path}."), text, &written);
                Ok(written)
            })?;
            return Ok(output);
        }
        if let Some(clause) = files.plan.clause_against(Effect::Create) {
            let why = format!("{path} does not exist, and create_file is not granted");
            return Err(Refusal::Denied { clause, why });
        }
        create(files, &path, &self.content)
    }
}
