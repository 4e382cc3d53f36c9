//! Judging each of a command's changes as the tool call that it amounts to, and applying it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Layer;
use super::changes::{Change, What};
use crate::base::text::sha256;
use crate::gate::{Gate, Refusal};
use crate::state::undo::{MAX_SAVED_BYTES, Node};
use crate::types::ChangeKind;
use crate::workspace::secrets::{MASK_PREFIX, is_git_path, is_in_dependency};
use crate::workspace::{Barrier, RelPath};

/// A file is held in memory while it is journalled.
pub(crate) const MAX_JOURNALLED_MIB: u64 = 256;

/// A change that was not applied.
pub(crate) struct Dropped {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub refusal: Refusal,
}

/// A change that may be applied.
struct Granted<'a> {
    change: &'a Change,
    path: RelPath,
    /// The file's content, where it differs from the layer's by the secrets that were put back.
    unmasked: Option<Vec<u8>>,
    /// It is applied without a copy for `undo`.
    is_unsaved: bool,
}

impl Change {
    fn kind(&self) -> ChangeKind {
        match self.what {
            What::RemovedFile | What::RemovedFolder => ChangeKind::Deleted,
            _ if self.existed => ChangeKind::Modified,
            _ => ChangeKind::Created,
        }
    }

    fn is_folder(&self) -> bool {
        matches!(self.what, What::Folder { .. } | What::RemovedFolder)
    }

    fn dropped(&self, refusal: Refusal) -> Dropped {
        Dropped {
            path: self.path.clone(),
            kind: self.kind(),
            refusal,
        }
    }
}

impl Gate {
    /// Judges a path that a command wrote. An installed package may bring its own `.npmrc` and
    /// test keys, but never replaces one that is there.
    pub(super) fn may_apply(
        &self,
        path: &Path,
        is_folder: bool,
        is_ignored: bool,
    ) -> Result<(), Barrier> {
        let is_new = || {
            self.view
                .tree
                .workspace()
                .root()
                .join(path)
                .symlink_metadata()
                .is_err()
        };
        match self.view.rules.may_change(path, is_folder) {
            Err(Barrier::Secret)
                if is_ignored && is_in_dependency(path) && !is_git_path(path) && is_new() =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }
}

pub(crate) fn apply(
    layer: &Layer,
    gate: &Gate,
    changes: &[Change],
) -> Result<Vec<Dropped>, Refusal> {
    let mut granted = Vec::new();
    let mut dropped: Vec<Dropped> = Vec::new();
    // Each file that was not written, with its length.
    let mut unmade_files = Vec::new();
    // The latest new folder that was refused. What it holds goes with it, and is not reported.
    let mut unmade_folder: Option<&Path> = None;
    for change in changes {
        if !unmade_folder.is_some_and(|folder| change.path.starts_with(folder)) {
            match judge(layer, gate, change) {
                Ok(verdict) => {
                    granted.extend(verdict);
                    continue;
                }
                Err(refusal) => dropped.push(change.dropped(refusal)),
            }
            if matches!(change.what, What::Folder { .. }) && !change.existed {
                unmade_folder = Some(&change.path);
            }
        }
        if let What::File { length, .. } = change.what {
            unmade_files.push((length, &change.path));
        }
    }
    // A move whose second half is refused must not lose the file.
    for granted in granted.extract_if(.., |granted| {
        was_moved_to_one_of(layer, granted.change, &unmade_files)
    }) {
        let why = format!(
            "{} is not removed, since it could not be put in its new place.",
            granted.path
        );
        dropped.push(granted.change.dropped(Refusal::Failed(why)));
    }
    if granted.is_empty() {
        return Ok(dropped);
    }
    let mut unsaved = Vec::new();
    for granted in &granted {
        if granted.is_unsaved && !granted.change.is_folder() {
            unsaved.push((&granted.path, granted.change.kind()));
        }
    }
    let noted = gate.journal()?.note_unsaved(&unsaved);
    noted.map_err(|error| gate.break_down(format!("the journal cannot be written: {error}")))?;
    for granted in granted {
        if let Err(error) = carry_out(layer, gate, &granted) {
            dropped.push(
                granted
                    .change
                    .dropped(gate.not_written(&granted.path, &error)),
            );
        }
    }
    Ok(dropped)
}

/// `None` for a change that changes nothing, such as a file that was only touched.
fn judge<'a>(
    layer: &Layer,
    gate: &Gate,
    change: &'a Change,
) -> Result<Option<Granted<'a>>, Refusal> {
    let shown = change.path.to_string_lossy();
    let failed = |why: &str| Refusal::Failed(format!("{shown} {why}."));
    let path = RelPath::new(&change.path).ok_or_else(|| failed("has a name that is not UTF-8"))?;
    let real = layer.survey.root().join(&path);
    let old = real.symlink_metadata().ok().filter(|_| change.existed);
    let mut length = old.as_ref().map_or(0, |old| old.len());
    if let What::File { length: new, .. } = change.what {
        length = length.max(new);
    }
    let is_unsaved =
        change.is_ignored && (is_in_dependency(&change.path) || length > MAX_SAVED_BYTES);
    let is_huge = length > MAX_JOURNALLED_MIB << 20;

    let mut unmasked = Ok(None);
    if let What::File { mode, .. } = change.what
        && !is_huge
    {
        let new = layer
            .upper
            .dir
            .read(&path)
            .map_err(|error| failed(&format!("cannot be read: {error}")))?;
        let old_file = old.as_ref().filter(|old| old.is_file());
        let old_bytes = old_file.and_then(|_| std::fs::read(&real).ok());
        unmasked = unmask(
            layer,
            gate,
            &change.path,
            old_bytes.as_deref().unwrap_or_default(),
            &new,
        );
        let content = unmasked
            .as_ref()
            .ok()
            .and_then(Option::as_ref)
            .unwrap_or(&new);
        if old_bytes.as_ref() == Some(content)
            && old_file.is_some_and(|old| old.mode() & 0o777 == mode)
        {
            return Ok(None);
        }
    }
    if matches!(change.what, What::RemovedFolder)
        && gate
            .may_apply(&change.path, true, change.is_ignored)
            .is_err()
    {
        // What it holds has been judged already.
        return Ok(None);
    }
    check_contract(gate, change)?;
    if !change.is_folder() && layer.changed_meanwhile(&change.path, change.existed) {
        return Err(failed(
            "was changed by someone else while the command ran, and their version stands",
        ));
    }
    if is_huge && !is_unsaved {
        return Err(failed(&format!(
            "is larger than the {MAX_JOURNALLED_MIB} MiB that can be saved for undo"
        )));
    }
    let unmasked = unmasked.map_err(|why| Refusal::Denied {
        clause: Barrier::Secret.clause(),
        why: format!("{shown} was not written: {why}"),
    })?;
    Ok(Some(Granted {
        change,
        path,
        unmasked,
        is_unsaved,
    }))
}

fn check_contract(gate: &Gate, change: &Change) -> Result<(), Refusal> {
    let shown = change.path.to_string_lossy();
    if let Some(clause) = gate.plan.clause_against_command(change.kind()) {
        let why = format!("{shown} may not be {}", change.kind());
        return Err(Refusal::Denied { clause, why });
    }
    let barred = |barrier| Refusal::barred(&shown, barrier);
    gate.may_apply(&change.path, change.is_folder(), change.is_ignored)
        .map_err(barred)?;
    // A link can stand for a folder as well as for a file.
    if matches!(change.what, What::Link) {
        gate.may_apply(&change.path, true, change.is_ignored)
            .map_err(barred)?;
    }
    Ok(())
}

/// The content with the secrets of the stand-ins put back. `None` if it holds no mask.
fn unmask(
    layer: &Layer,
    gate: &Gate,
    path: &Path,
    old: &[u8],
    new: &[u8],
) -> Result<Option<Vec<u8>>, String> {
    let rules = &gate.view.rules;
    let new = rules.encodings.decode(path, new);
    // The stand-in for a file that does not decode has lost those bytes.
    if new.text.contains(char::REPLACEMENT_CHARACTER)
        && layer.file_as_seen(path) != Some(layer.survey.root().join(path))
        && let Some(fault) = rules.encodings.decode(path, old).fault()
    {
        return Err(format!("it holds a secret and {fault}"));
    }
    if layer.survey.masks.is_empty() && !new.text.contains(MASK_PREFIX) {
        return Ok(None);
    }
    let old = rules.encodings.decode(path, old);
    let unmasked = rules
        .secrets
        .unmask(path, &old.text, &new.text, &layer.survey.masks)?;
    if unmasked == new.text {
        return Ok(None);
    }
    new.encode(&unmasked).map(Some)
}

/// Whether a removed file, as the command saw it, is one of these files of the layer.
fn was_moved_to_one_of(layer: &Layer, change: &Change, files: &[(u64, &PathBuf)]) -> bool {
    if files.is_empty() || !matches!(change.what, What::RemovedFile) {
        return false;
    }
    let Some(seen) = layer.file_as_seen(&change.path) else {
        return false;
    };
    let length = seen.metadata().map(|metadata| metadata.len()).ok();
    let mut candidates = files
        .iter()
        .filter(|(other, _)| length == Some(*other) && *other > 0);
    candidates.any(|(_, path)| layer.upper.dir.read(path).ok() == std::fs::read(&seen).ok())
}

fn carry_out(layer: &Layer, gate: &Gate, granted: &Granted) -> io::Result<()> {
    let path = &granted.path;
    let mut content = Vec::new();
    let node = match granted.change.what {
        What::File { mode, .. } => {
            content = match &granted.unmasked {
                Some(unmasked) => unmasked.clone(),
                None => layer.upper.dir.read(path)?,
            };
            Some(Node::File {
                hash: sha256(&content),
                mode,
            })
        }
        What::Link => Some(Node::Link {
            target: layer.upper.dir.read_link_contents(path)?,
        }),
        What::Folder { mode } => Some(Node::Folder { mode }),
        // A folder stays if it still holds what the command could not see or may not remove.
        What::RemovedFolder if !is_empty_folder(&layer.survey.root().join(path)) => return Ok(()),
        What::RemovedFile | What::RemovedFolder => None,
    };
    let mut journal = gate
        .journal()
        .map_err(|_| io::Error::other("the journal is not available"))?;
    match node {
        node if granted.is_unsaved => journal.put_unsaved(path, node, &content),
        Some(node) => journal.put(path, node, &content),
        None => journal.remove(path),
    }
}

fn is_empty_folder(path: &Path) -> bool {
    !path.is_symlink()
        && path
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
}
