//! What a tool gives back.

use crate::base::diff;
use crate::model::Image;
use crate::types::CommandExit;
use crate::workspace::RelPath;

#[derive(Default)]
pub(crate) struct ToolOutput {
    /// For the model.
    pub text: String,
    pub image: Option<Image>,
    /// How a command ended.
    pub exit: Option<CommandExit>,
    /// The lines that a file tool changed, for the user.
    pub diff: Option<String>,
    /// The files that a search showed lines of, or that a command changed. The path in a call's
    /// arguments need not be listed.
    pub files: Vec<RelPath>,
}

impl From<String> for ToolOutput {
    fn from(text: String) -> ToolOutput {
        ToolOutput {
            text,
            ..ToolOutput::default()
        }
    }
}

impl ToolOutput {
    /// With the lines that differ between a file's two texts, as a unified diff with no context.
    pub(crate) fn with_diff(text: String, old: &str, new: &str) -> ToolOutput {
        let lines = diff::lines(old, new);
        let mut unified = lines.unified_diff();
        unified.context_radius(0).missing_newline_hint(false);
        ToolOutput {
            diff: Some(unified.to_string()),
            ..text.into()
        }
    }
}
