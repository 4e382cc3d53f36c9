//! `edit_file`: replaces one piece of a file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CallContext, Handler, register};
use crate::gate::{Gate, Refusal, text_edit};
use crate::plan::Plan;
use crate::types::{Effect, PassId, ToolInfo};

#[derive(Deserialize, JsonSchema)]
struct EditFile {
    path: String,
    old: String,
    new: String,
}

register!(EditFile);

impl Handler for EditFile {
    const INFO: ToolInfo = ToolInfo {
        name: "edit_file",
        rank: 40,
        effects: &[Effect::Edit],
        goes_with: &[],
        claude_name: "Edit",
        aliases: &["edit", "multiedit", "replace", "apply_patch"],
    };

    fn description(_: &Plan) -> String {
        "Replace `old` with `new` in a file. `old` must occur exactly once; copy it without line numbers.".into()
    }

    async fn run(self, context: CallContext) -> Result<String, Refusal> {
        context
            .gate
            .off_thread(move |gate| self.edit(gate, &context.pass))
            .await
    }
}

impl EditFile {
    fn edit(&self, gate: &Gate, pass: &PassId) -> Result<String, Refusal> {
        let (path, _) = gate.writable(&self.path)?;
        gate.change_text(pass, &path, Effect::Edit, |bytes| {
            text_edit::replace_once(bytes, &self.old, &self.new)
        })?;
        Ok(format!("Edited {path}."))
    }
}
