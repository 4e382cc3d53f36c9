//! Merges the change of one path with what is there now.

use std::fs::File;
use std::io::{self, Read};

use super::lines::{Conflicting, merge_lines};
use super::plan::{NewContent, Write, is_folder};
use super::{ConflictKind, OnConflict};
use crate::base::text::sha256;
use crate::state::changes::PathChange;
use crate::state::store::Objects;
use crate::state::undo::Node;

/// Larger files are not merged by lines.
pub(super) const MAX_MERGED_BYTES: u64 = 32 << 20;

/// Opens the file that is at the path now.
type OpenFound<'a> = &'a dyn Fn() -> io::Result<File>;

pub(super) enum Merged {
    Clean(Write),
    /// The write has conflict markers.
    Marked(Write),
    Conflict(ConflictKind),
}

pub(super) struct Merger<'a> {
    pub objects: &'a Objects,
    pub on_conflict: OnConflict,
}

impl Merger<'_> {
    pub(super) fn merge(
        &self,
        change: &PathChange,
        found: Option<Node>,
        open: OpenFound,
    ) -> io::Result<Merged> {
        let mut write = Write {
            found,
            target: change.after.clone(),
            content: NewContent::Saved,
            modified: change.modified,
        };
        let mut conflict = None;
        if write.found != change.before && write.found != change.after {
            conflict = self.reconcile(change, &mut write, open)?;
        }
        Ok(match (conflict, self.on_conflict) {
            (None, _) => Merged::Clean(write),
            (Some(_), OnConflict::Replace) => Merged::Clean(Write {
                target: change.after.clone(),
                content: NewContent::Saved,
                ..write
            }),
            (Some(ConflictKind::Lines), OnConflict::Mark) => Merged::Marked(write),
            (Some(why), _) => Merged::Conflict(why),
        })
    }

    /// Adjusts the write of a path that someone else has changed too, or tells why it cannot be.
    fn reconcile(
        &self,
        change: &PathChange,
        write: &mut Write,
        open: OpenFound,
    ) -> io::Result<Option<ConflictKind>> {
        let (was_folder, will_be_folder) = (is_folder(&change.before), is_folder(&change.after));
        Ok(match (&write.found, &change.after) {
            (Some(Node::File { .. }), Some(Node::File { .. })) => {
                return self.merge_file(change, write, open);
            }
            // A folder's mode never conflicts.
            (Some(Node::Folder { .. }), _) if was_folder || will_be_folder => None,
            // An apply that was killed leaves a gap where a folder turns into a file, or back.
            (None, _) if was_folder != will_be_folder => None,
            // The folder that was to be removed, or to get another mode, is gone already.
            _ if was_folder && change.is_of_folder() => {
                write.target = write.found.clone();
                None
            }
            (None, _) => Some(ConflictKind::Removed),
            _ if change.before.is_none() => Some(ConflictKind::Created),
            _ => Some(ConflictKind::Changed),
        })
    }

    fn merge_file(
        &self,
        change: &PathChange,
        write: &mut Write,
        open: OpenFound,
    ) -> io::Result<Option<ConflictKind>> {
        let (
            Some(Node::File { hash: old, mode }),
            Some(Node::File {
                hash: new,
                mode: new_mode,
            }),
        ) = (write.found.clone(), &change.after)
        else {
            return Ok(Some(ConflictKind::Changed));
        };
        let (base, target_mode) = match &change.before {
            Some(Node::File { hash, mode: base }) if base == new_mode => (Some(hash), mode),
            Some(Node::File { hash, .. }) => (Some(hash), *new_mode),
            _ => (None, *new_mode),
        };
        let file = |hash: &str, mode| {
            Some(Node::File {
                hash: hash.into(),
                mode,
            })
        };
        if base == Some(&old) || old == *new {
            write.target = file(new, target_mode);
            return Ok(None);
        }
        let mut found = Vec::new();
        open()?.take(MAX_MERGED_BYTES + 1).read_to_end(&mut found)?;
        let saved_sizes = base
            .into_iter()
            .chain([new])
            .map(|hash| self.objects.size_of(hash));
        if saved_sizes
            .chain([found.len() as u64])
            .any(|size| size > MAX_MERGED_BYTES)
        {
            return Ok(Some(ConflictKind::Changed));
        }
        let mut conflict = None;
        let mut merged = found.clone();
        if base != Some(new) {
            let base = base.map(|hash| self.objects.load(hash)).transpose()?;
            let (base, incoming) = (base.unwrap_or_default(), self.objects.load(new)?);
            let Some(text) = merge_lines(&base, &found, &incoming, Conflicting::Marked) else {
                return Ok(Some(ConflictKind::Changed));
            };
            conflict = text.has_conflict.then_some(ConflictKind::Lines);
            merged = text.bytes;
        }
        // Name the bytes that were merged, since the file may have been saved after it was hashed.
        write.found = file(&sha256(&found), mode);
        write.target = file(&sha256(&merged), target_mode);
        write.content = NewContent::Merged { found, merged };
        Ok(conflict)
    }
}
