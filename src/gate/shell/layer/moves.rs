//! The moves among a command's changes.
//!
//! The layer shows a move as a removal and a new file, and each half is judged by itself. Knowing
//! that they belong together keeps `mv notes notes.bak` from removing a file and keeping no copy.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::Layer;
use super::apply::MAX_JOURNALLED_MIB;
use super::changes::{Changes, What};
use super::likeness::{End, Pairing};
use super::upper::is_whiteout;

/// A larger ignored folder stays behind when the folder above it moves, since each of its entries
/// would be journalled twice.
const MAX_CARRIED_ENTRIES: usize = 2000;

#[derive(Default)]
pub(super) struct Moves {
    /// The new path of each moved file, by its old one.
    pub targets: HashMap<PathBuf, PathBuf>,
    /// The ignored paths that must be applied for these moves to be whole.
    pub ignored_ends: BTreeSet<PathBuf>,
}

impl Moves {
    pub(super) fn find(layer: &Layer, changes: &Changes) -> Moves {
        let mut moves = Moves::default();
        for (source, target) in pair(layer, changes) {
            for end in [&source, &target] {
                if end.is_ignored && !layer.is_scratch(&end.path) {
                    moves.ignored_ends.insert(end.path.clone());
                }
            }
            moves.targets.insert(source.path, target.path);
        }
        moves.carry_ignored_entries(layer, changes);
        moves
    }

    /// Takes along the ignored entries of each folder that moved.
    fn carry_ignored_entries(&mut self, layer: &Layer, changes: &Changes) {
        let mut moved_folders = HashMap::new();
        for (source, target) in &self.targets {
            for (old, new) in source.ancestors().zip(target.ancestors()) {
                moved_folders
                    .entry(old)
                    .or_insert_with(BTreeSet::new)
                    .insert(new);
                if old.file_name() != new.file_name() {
                    break;
                }
            }
        }
        for old in &changes.still_removed {
            let mut places = Vec::new();
            for folder in old.ancestors().skip(1) {
                let rest = old.strip_prefix(folder).unwrap_or(old);
                let new_folders = moved_folders.get(folder).into_iter().flatten();
                places.extend(new_folders.map(|new| new.join(rest)));
            }
            if let Some(new) = places.into_iter().find(|new| layer.upper.has(new))
                && !layer.is_scratch(&new)
                && layer.survey.below(old).len() <= MAX_CARRIED_ENTRIES
            {
                self.ignored_ends.extend([old.clone(), new]);
            }
        }
    }
}

/// Each removed file that is found again, with the file that it became.
fn pair<'a>(layer: &'a Layer, changes: &Changes) -> Vec<(End<'a>, End<'a>)> {
    let mut pairing = Pairing {
        sources: Vec::new(),
        targets: Vec::new(),
        pairs: Vec::new(),
    };
    for change in &changes.list {
        match change.what {
            What::RemovedFile => pairing.sources.extend(source(layer, &change.path, false)),
            What::File { .. } | What::Link => {
                pairing.targets.extend(target(layer, &change.path, false));
            }
            What::Folder { .. } | What::RemovedFolder => {}
        }
    }
    let has_older_content = pairing
        .targets
        .iter()
        .any(|end| end.modified <= layer.began);
    if pairing.sources.is_empty() && !has_older_content {
        return Vec::new();
    }
    for (path, metadata) in layer.upper.files_below(&changes.ignored) {
        if !is_whiteout(&metadata) {
            pairing.targets.extend(target(layer, &path, true));
        } else if has_older_content {
            for removed in layer.survey.below(&path) {
                pairing.sources.extend(source(layer, &removed, true));
            }
        }
    }
    pairing.pair_unchanged();
    // An ignored file that stays is no loss, and what tools fill has many files with usual names.
    pairing.sources.retain(|end| !end.is_ignored);
    pairing.targets.retain(|end| {
        !end.is_ignored || layer.is_scratch(&end.path) || !layer.is_filled_by_a_tool(&end.path)
    });
    pairing.pair_edited();
    pairing.pairs
}

/// The file or link that the command saw at a path that it removed.
fn source<'a>(layer: &Layer, path: &Path, is_ignored: bool) -> Option<End<'a>> {
    let seen = layer.as_seen(path);
    let metadata = Metadata::from_just_metadata(seen.symlink_metadata().ok()?);
    if metadata.is_dir() {
        return None;
    }
    let is_huge = is_huge(&metadata);
    let read = move || match seen.read_link() {
        Ok(target) => target.into_os_string().into_vec(),
        Err(_) if is_huge => Vec::new(),
        Err(_) => std::fs::read(&seen).unwrap_or_default(),
    };
    Some(End::new(path.into(), &metadata, is_ignored, read))
}

/// The file or link at a path, if this command put it there.
fn target<'a>(layer: &'a Layer, path: &Path, is_ignored: bool) -> Option<End<'a>> {
    let dir = &layer.upper.dir;
    let metadata = dir.symlink_metadata(path).ok()?;
    if !layer.was_put(&metadata) || !(metadata.is_file() || metadata.is_symlink()) {
        return None;
    }
    let (file, is_huge) = (path.to_owned(), is_huge(&metadata));
    let read = move || match dir.read_link_contents(&file) {
        Ok(target) => target.into_os_string().into_vec(),
        Err(_) if is_huge => Vec::new(),
        Err(_) => dir.read(&file).unwrap_or_default(),
    };
    Some(End::new(path.into(), &metadata, is_ignored, read))
}

/// Such a file is never applied. It is not read, so its length stands for its content.
fn is_huge(metadata: &Metadata) -> bool {
    metadata.len() > MAX_JOURNALLED_MIB << 20
}
