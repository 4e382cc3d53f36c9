//! Judging each of a command's changes as the tool call that it amounts to, and applying it.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Layer;
use super::changes::{Change, Changes, What};
use super::moves::Moves;
use crate::base::text::{decode, sha256};
use crate::gate::{Gate, Refusal};
use crate::state::undo::{MAX_SAVED_BYTES, Node};
use crate::types::ChangeKind;
use crate::workspace::secrets::MASK_PREFIX;
use crate::workspace::{Barrier, MAX_FILE_BYTES, RelPath};

/// A file is held in memory while it is journalled.
pub(super) const MAX_JOURNALLED_MIB: u64 = 256;
/// Of the files that are not written, only so many are searched for the content of others.
const MAX_SEARCHED_FILES: usize = 20;

/// A change that was not applied.
pub(crate) struct Dropped {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub refusal: Refusal,
}

/// A change that may be applied.
struct Granted {
    path: RelPath,
    /// It is applied without a copy for `undo`.
    is_unsaved: bool,
}

struct Applier<'a> {
    layer: &'a Layer,
    gate: &'a Gate,
}

impl Gate {
    pub(super) fn check_contract(&self, change: &Change) -> Result<(), Refusal> {
        let shown = change.path.to_string_lossy();
        if let Some(clause) = self.plan.clause_against_command(change.kind()) {
            let why = format!("{shown} may not be {}", change.kind());
            return Err(Refusal::Denied { clause, why });
        }
        let may_apply = |is_folder| {
            let verdict = self.may_apply(&change.path, is_folder, change.is_ignored);
            verdict.map_err(|barrier| Refusal::barred(&shown, barrier))
        };
        may_apply(change.is_folder())?;
        // A link can stand for a folder as well as for a file.
        if matches!(change.what, What::Link) {
            may_apply(true)?;
        }
        Ok(())
    }

    /// Judges a path that a command wrote. An installed package may bring its own `.npmrc` and
    /// test keys, but never replaces one that is there.
    pub(super) fn may_apply(
        &self,
        path: &Path,
        is_folder: bool,
        is_ignored: bool,
    ) -> Result<(), Barrier> {
        let root = self.view.tree.workspace().root();
        let is_new = || root.join(path).symlink_metadata().is_err();
        match self.view.rules.may_change(path, is_folder) {
            Err(Barrier::Secret)
                if is_ignored && self.view.rules.secrets.is_package_data(path) && is_new() =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }
}

/// Applies what the contract grants, and gives the rest.
pub(super) fn apply(layer: &Layer, gate: &Gate, changes: &Changes, moves: &Moves) -> Vec<Dropped> {
    let applier = Applier { layer, gate };
    // All is judged before anything is written, since a write could pass for the user's.
    let mut verdicts = Vec::new();
    let mut unwritten = HashSet::new();
    for change in in_safe_order(&changes.list) {
        if !applier.changes_nothing(change) {
            let verdict = applier.judge(change);
            if verdict.is_err() {
                unwritten.insert(&*change.path);
            }
            verdicts.push((change, verdict));
        }
    }

    applier.keep_sources(&mut verdicts);

    let mut dropped = Vec::new();
    // The latest new folder that was not made. What it holds goes with it, and is not reported.
    let mut unmade_folder: Option<&Path> = None;
    for (change, verdict) in verdicts {
        if !change.existed && unmade_folder.is_some_and(|folder| change.path.starts_with(folder)) {
            unwritten.insert(&change.path);
            continue;
        }
        let result = verdict.and_then(|granted| match moves.targets.get(&change.path) {
            Some(target) if unwritten.contains(&**target) || layer.is_scratch(target) => {
                Err(change.not_kept_at(target))
            }
            _ => applier.carry_out(change, &granted),
        });
        if let Err(refusal) = result {
            if matches!(change.what, What::Folder { .. }) && !change.existed {
                unmade_folder = Some(&change.path);
            }
            unwritten.insert(&change.path);
            dropped.push(change.dropped(refusal));
        }
    }
    dropped
}

/// Puts the removals last, so that a moved file is in its new place before it leaves the old one.
/// Only a removal that makes room for something new keeps its place.
fn in_safe_order(changes: &[Change]) -> Vec<&Change> {
    let new = changes.iter().filter(|change| !change.existed);
    let new: HashSet<&Path> = new.map(|change| &*change.path).collect();
    let mut ordered: Vec<_> = changes.iter().collect();
    ordered.sort_by_cached_key(|change| {
        let makes_room = change.path.ancestors().any(|path| new.contains(path));
        change.kind() == ChangeKind::Deleted && !makes_room
    });
    ordered
}

impl Change {
    pub(super) fn dropped(&self, refusal: Refusal) -> Dropped {
        Dropped {
            path: self.path.clone(),
            kind: self.kind(),
            refusal,
        }
    }

    fn not_kept_at(&self, target: &Path) -> Refusal {
        let fate = if self.kind() == ChangeKind::Deleted {
            "removed"
        } else {
            "changed"
        };
        self.failed(format!(
            "is not {fate}, since it cannot be kept at {}",
            target.display()
        ))
    }

    /// `why` follows the path.
    pub(super) fn failed(&self, why: impl std::fmt::Display) -> Refusal {
        Refusal::Failed(format!("{} {why}.", self.path.display()))
    }
}

impl Applier<'_> {
    fn real(&self, path: &Path) -> PathBuf {
        self.layer.survey.root().join(path)
    }

    /// Whether a file was only touched, or a removed folder is barred. What such a folder holds is
    /// judged by itself.
    fn changes_nothing(&self, change: &Change) -> bool {
        match change.what {
            What::File { mode, length } if change.existed && length <= MAX_JOURNALLED_MIB << 20 => {
                let seen = self.layer.as_seen(&change.path);
                let looks_the_same = seen.symlink_metadata().is_ok_and(|old| {
                    old.is_file() && old.len() == length && old.mode() & 0o777 == mode
                });
                looks_the_same
                    && matches!(
                        (std::fs::read(seen), self.layer.upper.dir.read(&change.path)),
                        (Ok(old), Ok(new)) if old == new
                    )
            }
            What::RemovedFolder => {
                let verdict = self.gate.may_apply(&change.path, true, change.is_ignored);
                verdict.is_err()
            }
            _ => false,
        }
    }

    /// Refuses to remove or replace a file whose content went into one that is not written, as
    /// after `cat a b > c; rm a b` while the user saves `c`.
    fn keep_sources(&self, verdicts: &mut [(&Change, Result<Granted, Refusal>)]) {
        let is_small_file = |change: &Change| match change.what {
            What::File { length, .. } => length <= MAX_FILE_BYTES,
            _ => false,
        };
        let refused = verdicts
            .iter()
            .filter(|(change, verdict)| verdict.is_err() && is_small_file(change));
        let mut unwritten = Vec::new();
        for (change, _) in refused.take(MAX_SEARCHED_FILES) {
            let bytes = self.layer.upper.dir.read(&change.path).unwrap_or_default();
            unwritten.push((*change, decode(&bytes).0.into_owned()));
        }
        let Some(longest) = unwritten.iter().map(|(_, text)| text.len() as u64).max() else {
            return;
        };
        for (change, verdict) in verdicts {
            if verdict.is_err() || !change.existed {
                continue;
            }
            let seen = self.layer.as_seen(&change.path);
            let may_be_inside =
                |old: std::fs::Metadata| old.is_file() && (1..=longest).contains(&old.len());
            if !seen.symlink_metadata().is_ok_and(may_be_inside) {
                continue;
            }
            let old = std::fs::read(seen).unwrap_or_default();
            let old = decode(&old).0;
            let new = self.layer.upper.dir.read(&change.path).unwrap_or_default();
            if !decode(&new).0.contains(&*old)
                && let Some((target, _)) = unwritten.iter().find(|(_, text)| text.contains(&*old))
            {
                *verdict = Err(change.not_kept_at(&target.path));
            }
        }
    }

    /// Judges all but a file's content.
    fn judge(&self, change: &Change) -> Result<Granted, Refusal> {
        let path = RelPath::new(&change.path);
        let path = path.ok_or_else(|| change.failed("has a name that is not UTF-8"))?;
        self.gate.check_contract(change)?;
        if !change.is_folder() && self.layer.changed_meanwhile(&change.path, change.existed) {
            return Err(change.failed(
                "was changed by someone else while the command ran, and their version stands",
            ));
        }
        let mut length = match change.what {
            What::File { length, .. } => length,
            _ => 0,
        };
        if change.existed
            && let Ok(old) = self.real(&change.path).symlink_metadata()
        {
            length = length.max(old.len());
        }
        let is_unsaved = change.is_ignored
            && (self.layer.survey.is_in_dependency(&change.path) || length > MAX_SAVED_BYTES);
        if length > MAX_JOURNALLED_MIB << 20 && !is_unsaved {
            return Err(change.failed(format!(
                "is larger than the {MAX_JOURNALLED_MIB} MiB that can be saved for undo"
            )));
        }
        Ok(Granted { path, is_unsaved })
    }

    fn carry_out(&self, change: &Change, granted: &Granted) -> Result<(), Refusal> {
        let (path, upper) = (&granted.path, &self.layer.upper.dir);
        let unreadable = |error| change.failed(format!("cannot be read: {error}"));
        let mut content = Vec::new();
        let node = match change.what {
            What::File { mode, .. } => {
                let written = upper.read(path).map_err(unreadable)?;
                content = self
                    .unmask(change, written)
                    .map_err(|why| Refusal::uncovers(path, why))?;
                let hash = sha256(&content);
                Some(Node::File { hash, mode })
            }
            What::Link => {
                let target = upper.read_link_contents(path).map_err(unreadable)?;
                Some(Node::Link { target })
            }
            What::Folder { mode } => Some(Node::Folder { mode }),
            // A folder stays if it still holds what the command could not see or may not remove.
            What::RemovedFolder if !is_empty_folder(&self.real(&change.path)) => return Ok(()),
            What::RemovedFile | What::RemovedFolder => None,
        };
        let mut journal = self.gate.journal()?;
        let written: io::Result<()> = match node {
            node if granted.is_unsaved => journal.put_unsaved(path, node, &content),
            Some(node) => journal.put(path, node, &content),
            None => journal.remove(path),
        };
        written.map_err(|error| self.gate.not_written(path, &error))
    }

    /// A file's new content with the secrets of the stand-ins put back.
    fn unmask(&self, change: &Change, content: Vec<u8>) -> Result<Vec<u8>, String> {
        let (path, rules) = (&change.path, &self.gate.view.rules);
        let masks = &self.layer.survey.masks;
        let had_stand_in = self.layer.survey.has_stand_in(path);
        let new = rules.encodings.decode(path, &content);
        if masks.is_empty() && !had_stand_in && !new.text.contains(MASK_PREFIX) {
            return Ok(content);
        }
        let mut old = Vec::new();
        if self
            .real(path)
            .symlink_metadata()
            .is_ok_and(|old| old.is_file())
        {
            old = std::fs::read(self.real(path)).unwrap_or_default();
        }
        let old = rules.encodings.decode(path, &old);
        // The stand-in for a file that does not decode has lost those bytes.
        if had_stand_in
            && new.text.contains(char::REPLACEMENT_CHARACTER)
            && let Some(fault) = old.fault()
        {
            return Err(format!("it holds a secret and {fault}"));
        }
        let unmasked = rules.secrets.unmask(path, &old.text, &new.text, masks)?;
        if unmasked == new.text {
            return Ok(content);
        }
        new.encode(&unmasked)
    }
}

fn is_empty_folder(path: &Path) -> bool {
    !path.is_symlink()
        && path
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
}
