//! `edit_file`: replaces a piece of a file, or each occurrence of it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, FileTool, ToolOutput};
use crate::base::text::count;
use crate::gate::{Files, Refusal, text_edit};
use crate::types::Effect;

#[derive(Deserialize, JsonSchema)]
pub(super) struct EditFile {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

impl FileTool for EditFile {
    const DESCRIPTION: &str = "Replace `old` with `new` in a file. `old` must occur exactly once, unless `all` is set; copy it without line numbers.";

    fn work(self, files: &Files, context: &CallContext) -> Result<ToolOutput, Refusal> {
        let (path, _) = files.writable(&self.path)?;
        let all = self.all.unwrap_or(false);
        let mut output = ToolOutput::default();
        files.change_text(&context.pass, &path, Effect::Edit, |text| {
            let (edited, replaced) = text_edit::replace(text, &self.old, &self.new, all)?;
            if edited == text && self.old != self.new {
                return Err(format!(
                    "{path} is unchanged: this tool keeps each line's ending."
                ));
            }
            let told = if all {
                format!("Edited {path} in {}.", count(replaced, "place"))
            } else {
                format!("Edited {path}.")
            };
            output = ToolOutput::with_diff(told, text, &edited);
            Ok(edited)
        })?;
        Ok(output)
    }
}
