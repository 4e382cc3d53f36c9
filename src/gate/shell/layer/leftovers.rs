//! Where a command's work lands only in part, for what git ignores. The user and the model are told.

use std::path::{Path, PathBuf};

use super::changes::{Change, Changes, What};
use super::moves::Moves;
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
        let (folder, names) = (change.path.display(), names.join(", "));
        let stays = "the folder stays for what is ignored or hidden in it";
        gate.notice(format!(
            "a command moved or removed {folder}, but {stays}: {}",
            clip(&names, 300)
        ));
        let why = "stays, since it holds files that git ignores or that commands cannot see";
        dropped.push(change.dropped(change.failed(why)));
    }
    dropped
}

/// Whether a command removed a file that it did not move, or made one shorter. It must be asked
/// before the changes are applied.
pub(super) fn takes_content_out(
    layer: &Layer,
    gate: &Gate,
    changes: &Changes,
    moves: &Moves,
) -> bool {
    let takes_out = |change: &Change| match change.what {
        What::RemovedFile => !moves.targets.contains_key(&change.path),
        What::File { length, .. } if change.existed => {
            let old = layer.as_seen(&change.path).symlink_metadata();
            old.is_ok_and(|old| old.len() > length)
        }
        _ => false,
    };
    let mut list = changes.list.iter();
    list.any(|change| takes_out(change) && gate.check_contract(change).is_ok())
}

/// The ignored files and folders that a command made, apart from caches. They may hold what it took
/// out of real files, as after `tar czf a.tgz a && rm -r a`. Each is named once in a run.
pub(super) fn new_ignored_entries(
    layer: &mut Layer,
    gate: &Gate,
    changes: &Changes,
) -> Option<Dropped> {
    let mut paths = Vec::new();
    for (path, metadata) in &changes.ignored {
        let is_hidden = path.file_name()?.as_encoded_bytes().starts_with(b".");
        let is_a_tools = is_hidden || layer.is_scratch(path) || layer.is_filled_by_a_tool(path);
        let is_new = layer.was_put(metadata) && !is_whiteout(metadata) && !layer.survey.shows(path);
        if is_new && !is_a_tools && layer.named_as_unkept.insert(path.clone()) {
            paths.push(path);
        }
    }
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let why = format!(
        "What git ignores is gone when this run ends: {}",
        clip(&names.join(", "), 200)
    );
    let path = PathBuf::from(paths.first()?);
    gate.notice(format!(
        "a command took content out of files, and made ignored ones. {why}"
    ));
    Some(Dropped {
        path,
        kind: ChangeKind::Created,
        refusal: Refusal::Failed(why),
    })
}
