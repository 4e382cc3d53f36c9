//! `write_file`: replaces all of a file's content.

use schemars::JsonSchema;
use serde::Deserialize;

use super::output::changed_lines;
use super::{CallContext, Handler, ToolOutput};
use crate::gate::{Files, Refusal, text_edit};
use crate::plan::Plan;
use crate::types::{Effect, PassId};

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteFile {
    path: String,
    content: String,
}

impl Handler for WriteFile {
    fn description(_: &Plan) -> String {
        "Replace all of a file's content.".into()
    }

    async fn run(self, context: CallContext) -> Result<ToolOutput, Refusal> {
        context
            .files
            .off_thread(move |files| self.write(files, &context.pass))
            .await
    }
}

impl WriteFile {
    fn write(&self, files: &Files, pass: &PassId) -> Result<ToolOutput, Refusal> {
        let (path, kind) = files.writable(&self.path)?;
        if kind.is_some() {
            let mut diff = String::new();
            files.change_text(pass, &path, Effect::Overwrite, |text| {
                let written = text_edit::rewrite(text, &self.content);
                diff = changed_lines(text, &written);
                Ok(written)
            })?;
            return Ok(ToolOutput::with_diff(format!("Wrote {path}."), diff));
        }
        if let Some(clause) = files.plan.clause_against(Effect::Create) {
            let why = format!("{path} does not exist, and create_file is not granted");
            return Err(Refusal::Denied { clause, why });
        }
        files.create_text(&path, &self.content)?;
        let diff = changed_lines("", &self.content);
        Ok(ToolOutput::with_diff(format!("Created {path}."), diff))
    }
}
