//! `move_file`: gives a file or a folder another path. All of it is judged before any of it moves.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::entries::Entry;
use super::{CallContext, Handler};
use crate::gate::{Gate, Refusal};
use crate::plan::Plan;
use crate::types::PassId;
use crate::workspace::secrets::Secret;
use crate::workspace::{Barrier, Kind, MAX_FILE_BYTES, RelPath};

#[derive(Deserialize, JsonSchema)]
pub(super) struct MoveFile {
    from: String,
    to: String,
}

impl Handler for MoveFile {
    fn description(_: &Plan) -> String {
        "Move or rename a file or folder. `to` is its whole new path. It never overwrites.".into()
    }

    async fn run(self, context: CallContext) -> Result<String, Refusal> {
        let work = move |gate: &Gate| self.carry_out(gate, &context.pass);
        context.gate.off_thread(work).await
    }
}

impl MoveFile {
    fn carry_out(&self, gate: &Gate, pass: &PassId) -> Result<String, Refusal> {
        let from = gate.entry_path(&self.from)?;
        let to = gate.entry_path(&self.to)?;
        let contents = gate.contents(&from)?;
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
            moves.push((entry, target));
        }
        for (entry, target) in &moves {
            judge(gate, entry, target)?;
        }
        let root = gate.view.tree.workspace().root();
        if root.join(&to).symlink_metadata().is_ok() {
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
            let read = gate.journal()?.read(&entry.path);
            let (node, bytes) = read.map_err(|error| gate.not_written(target, &error))?;
            let node = node.ok_or_else(|| Refusal::Failed(format!("{} is gone.", entry.path)))?;
            if !entry.is_dir && !gate.is_known(pass, &entry.path, &bytes)? {
                gate.note_outdated(pass, target);
            }
            let put = gate.journal()?.put(target, node, &bytes);
            put.map_err(|error| gate.not_written(target, &error))?;
        }
        for (entry, _) in moves.iter().rev() {
            let removed = gate.journal()?.remove(&entry.path);
            removed.map_err(|error| gate.not_written(&entry.path, &error))?;
        }
        Ok(format!("Moved {from} to {to}."))
    }
}

/// Refuses a target that may not be written, or at which a secret of the file would be shown.
fn judge(gate: &Gate, entry: &Entry, target: &RelPath) -> Result<(), Refusal> {
    let rules = &gate.view.rules;
    rules
        .may_change(target.as_ref(), entry.is_dir)
        .map_err(|barrier| Refusal::barred(target.as_str(), barrier))?;
    if gate.view.tree.kind(&entry.path) != Some(Kind::File) {
        return Ok(());
    }
    let bytes = gate.view.tree.read(&entry.path, MAX_FILE_BYTES);
    let bytes = bytes.map_err(|error| Refusal::unreadable(entry.path.as_str(), error.into()))?;
    let text = gate.view.decode(&entry.path, &bytes).text;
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
    let reads_the_same = gate.view.decode(target, &bytes).text == text;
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
