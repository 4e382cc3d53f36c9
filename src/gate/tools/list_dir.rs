//! `list_dir`: the entries of a folder.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::filled;
use super::{CallContext, FileTool, ToolOutput};
use crate::base::text::escape_line;
use crate::gate::{Files, Refusal};
use crate::workspace::{Kind, View};

const MAX_ENTRIES: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("required" = ["path"]))]
pub(super) struct ListDir {
    path: Option<String>,
    depth: Option<usize>,
}

impl FileTool for ListDir {
    const DESCRIPTION: &str = "List a folder (`.` is the root), `depth` levels deep.";

    fn work(self, files: &Files, _: &CallContext) -> Result<ToolOutput, Refusal> {
        let (folder, kind) = files.existing(filled(&self.path).unwrap_or("."))?;
        if kind != Kind::Dir {
            return Err(Refusal::Failed(format!("{folder} is not a folder.")));
        }
        let View { tree, rules } = &files.view;
        let mut entries = tree.entries(&folder, self.depth.unwrap_or(1));
        entries.retain(|(path, kind)| rules.may_read(path.as_ref(), *kind == Kind::Dir).is_ok());
        if entries.is_empty() {
            return Ok("[Nothing to list.]".to_owned().into());
        }
        let mut shown = String::new();
        for (listed, (path, kind)) in entries.iter().enumerate() {
            if listed == MAX_ENTRIES || shown.len() > files.reporter.max_result_bytes {
                let _ = write!(
                    shown,
                    "[Clipped: {listed} of {} entries. List a subfolder, or use less depth.]",
                    entries.len()
                );
                break;
            }
            let mark = match kind {
                Kind::Dir | Kind::Submodule => "/",
                Kind::Link => " (link)",
                _ => "",
            };
            let _ = writeln!(shown, "{}{mark}", escape_line(path.as_str()));
        }
        Ok(shown.into())
    }
}
