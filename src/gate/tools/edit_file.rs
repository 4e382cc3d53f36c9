//! `edit_file`: replaces a piece of a file, or each occurrence of it.

use schemars::JsonSchema;
use serde::Deserialize;

use super::output::changed_lines;
use super::{CallContext, Handler, ToolOutput};
use crate::base::text::count;
use crate::gate::{Files, Refusal, text_edit};
use crate::plan::Plan;
use crate::types::{Effect, PassId};

#[derive(Deserialize, JsonSchema)]
pub(super) struct EditFile {
    path: String,
    old: String,
    new: String,
    all: Option<bool>,
}

impl Handler for EditFile {
    fn description(_: &Plan) -> String {
        "Replace `old` with `new` in a file. `old` must occur exactly once, unless `all` is set; copy it without line numbers.".into()
    }

    async fn run(self, context: CallContext) -> Result<ToolOutput, Refusal> {
        context
            .files
            .off_thread(move |files| self.edit(files, &context.pass))
            .await
    }
}

impl EditFile {
    fn edit(&self, files: &Files, pass: &PassId) -> Result<ToolOutput, Refusal> {
        let (path, _) = files.writable(&self.path)?;
        let all = self.all.unwrap_or(false);
        let mut places = 0;
        let mut diff = String::new();
        files.change_text(pass, &path, Effect::Edit, |text| {
            let (edited, replaced) = text_edit::replace(text, &self.old, &self.new, all)?;
            if edited == text && self.old != self.new {
                return Err(format!(
                    "{path} is unchanged: this tool keeps each line's ending."
                ));
            }
            places = replaced;
            diff = changed_lines(text, &edited);
            Ok(edited)
        })?;
        let text = if all {
            format!("Edited {path} in {}.", count(places, "place"))
        } else {
            format!("Edited {path}.")
        };
        Ok(ToolOutput::with_diff(text, diff))
    }
}
