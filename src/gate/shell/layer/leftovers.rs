//! Where a command's work lands only in part, for what git ignores. The user and the model are told.

use std::path::Path;

use super::changes::{Changes, What};
use super::upper::is_whiteout;
use super::{Dropped, Layer};
use crate::base::text::clip;
use crate::gate::{Gate, Refusal};
use crate::types::ChangeKind;

/// The outermost folders that the command removed, and that stay for what is ignored or hidden
/// in them. Only the user is told those names.
pub(super) fn folders(layer: &Layer, gate: &Gate, changes: &Changes) -> Vec<Dropped> {
    let mut dropped: Vec<Dropped> = Vec::new();
    let mut outermost: Option<&Path> = None;
    for change in changes.list.iter().rev() {
        if !matches!(change.what, What::RemovedFolder)
            || outermost.is_some_and(|folder| change.path.starts_with(folder))
        {
            continue;
        }
        outermost = Some(&change.path);
        let mut left = layer.survey.hidden_below(&change.path);
        let ignored = changes.still_removed.iter();
        left.extend(
            ignored
                .filter(|path| path.starts_with(&change.path))
                .cloned(),
        );
        if left.is_empty() || gate.check_contract(change).is_err() {
            continue;
        }
        left.sort();
        let names: Vec<_> = left.iter().map(|path| path.to_string_lossy()).collect();
        gate.notice(format!(
                "a command moved or removed {}, but the folder stays for what is ignored or hidden in it: {}",
                change.path.display(),
                clip(&names.join(", "), 300)
            ));
        let why = "stays, since it holds files that git ignores or that commands cannot see";
        dropped.push(change.dropped(change.failed(why)));
    }
    dropped
}

/// The ignored files and folders that a command made while it also changed or removed real files.
/// They may hold what it took out of those, as after `tar czf a.tgz a && rm -r a`.
pub(super) fn new_ignored_entries(layer: &Layer, gate: &Gate, changes: &Changes) -> Vec<Dropped> {
    let mut altered = changes.list.iter().filter(|change| change.existed);
    if !altered.any(|change| gate.check_contract(change).is_ok()) {
        return Vec::new();
    }
    let mut dropped = Vec::new();
    for (path, metadata) in &changes.ignored {
        let is_hidden = path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let is_a_tools = is_hidden || layer.is_scratch(path) || layer.is_filled_by_a_tool(path);
        if is_a_tools
            || is_whiteout(metadata)
            || layer.survey.shows(path)
            || !layer.was_put(metadata)
        {
            continue;
        }
        let why = format!(
            "{} is ignored by git, so it is gone when this run ends",
            path.display()
        );
        gate.notice(format!(
            "{why}; a command made it while it changed other files"
        ));
        dropped.push(Dropped {
            path: path.clone(),
            kind: ChangeKind::Created,
            refusal: Refusal::Failed(format!("{why}.")),
        });
    }
    dropped
}
