//! `move_file`: gives a file or a folder another path. All of it is judged before any of it moves.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::ChangeableEntry;
use super::{CallContext, FileTool, ToolOutput};
use crate::gate::{Files, Refusal};
use crate::workspace::secrets::Secret;
use crate::workspace::{Barrier, Kind, MAX_FILE_BYTES, RelPath};

#[derive(Deserialize, JsonSchema)]
pub(super) struct MoveFile {
    from: String,
    to: String,
}

impl FileTool for MoveFile {
    const DESCRIPTION: &str =
        "Move or rename a file or folder. `to` is its whole new path. It never overwrites.";

    fn work(self, files: &Files, _: &CallContext) -> Result<ToolOutput, Refusal> {
        let from = files.entry_path(&self.from)?;
        let to = files.entry_path(&self.to)?;
        let contents = files.contents(&from)?;
        if let Some(barrier) = contents.barriers.first() {
            return Err(Refusal::Denied {
                clause: barrier.clause(),
                why: format!("nothing was moved, since something in {from} {barrier}"),
            });
        }
        let mut moves = Vec::new();
        for entry in &contents.entries {
            let below = entry.path.below(&from).unwrap_or_default();
            let target = RelPath::new(Path::new(to.as_str()).join(below)).unwrap_or_default();
            judge(files, entry, &target)?;
            moves.push((entry, target));
        }
        if files.view.tree.kind(&to).is_some() {
            return Err(Refusal::Failed(format!(
                "{to} exists already, and move_file never overwrites. Give the whole new path."
            )));
        } else if to.starts_with(&from) {
            return Err(Refusal::Failed(format!(
                "{from} cannot be moved into itself."
            )));
        }

        // Copy all before anything is removed, so that a failure midway loses nothing.
        for (entry, target) in &moves {
            let copied = files.draft()?.duplicate(&entry.path, target);
            copied.map_err(|error| files.not_written(target, &error))?;
        }
        for (entry, _) in moves.iter().rev() {
            let removed = files.draft()?.remove(&entry.path);
            removed.map_err(|error| files.not_written(&entry.path, &error))?;
        }
        Ok(format!("Moved {from} to {to}.").into())
    }
}

/// Refuses a target that may not be written, or at which a secret of the file would be shown.
fn judge(files: &Files, entry: &ChangeableEntry, target: &RelPath) -> Result<(), Refusal> {
    let rules = &files.view.rules;
    rules
        .may_change(target.as_ref(), entry.is_dir)
        .map_err(|barrier| Refusal::barred(target.as_str(), barrier))?;
    if files.view.tree.kind(&entry.path) != Some(Kind::File) {
        return Ok(());
    }
    let bytes = files.view.tree.read(&entry.path, MAX_FILE_BYTES);
    let bytes = bytes.map_err(|error| Refusal::unreadable(entry.path.as_str(), error.into()))?;
    let text = files.view.decode(&entry.path, &bytes).text;
    let masked_now = rules.secrets.find_in_file(entry.path.as_ref(), &text);
    if masked_now.is_empty() {
        return Ok(());
    }
    let masked_then = rules.secrets.find_in_file(target.as_ref(), &text);
    let stays_masked = |now: &Secret| {
        let covers =
            |then: &Secret| then.range.start <= now.range.start && now.range.end <= then.range.end;
        masked_then.iter().any(covers)
    };
    let reads_the_same = files.view.decode(target, &bytes).text == text;
    if reads_the_same && masked_now.iter().all(stays_masked) {
        return Ok(());
    }
    Err(Refusal::Denied {
        clause: Barrier::Secret.clause(),
        why: format!(
            "{} holds a secret that would no longer be masked at {target}",
            entry.path
        ),
    })
}
