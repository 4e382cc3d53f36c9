//! What a draft has changed, as a set that can be applied, and such a set merged into a draft.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use super::apply::{ApplyError, merge_node};
use super::compare::{ComparedPart, EntryChange};
use super::ignored::{IGNORE_FILE, is_tagged_as_cache};
use super::index::{Content, Item, Version};
use super::limits::{LARGE_FILE_BYTES, MAX_CHANGED_FILE_BYTES};
use super::state::{AcceptedChange, DraftState};
use super::withheld::is_shown;
use super::{Draft, Judge};
use crate::state::changes::{ChangeSet, PathChange};
use crate::state::store::Objects;
use crate::state::undo::Node;
use crate::types::{Change, ChangeKind};
use crate::workspace::{Kind, RelPath};

/// What a run leaves in its draft.
#[derive(Default)]
pub(crate) struct Harvest {
    pub changes: ChangeSet,
    /// The outermost ignored files and folders that commands changed, and that stay in the draft.
    /// Caches are not among them.
    pub left: BTreeSet<PathBuf>,
    /// What the store grew by while the run was under way.
    pub kept_bytes: u64,
}

impl Draft {
    /// How far the draft's changes have got, for [`Draft::changes_since`]. It starts at 0.
    pub(crate) fn mark(&self) -> usize {
        self.state().steps.len()
    }

    /// Each file or link that is no longer as it was at the mark. A folder is listed only if
    /// nothing in it is.
    pub(crate) fn changes_since(&self, mark: usize) -> Vec<Change> {
        let state = self.state();
        let mut steps = state.steps_since(mark);
        steps.retain(|_, step| !state.changes_nothing(step));
        let parents: BTreeSet<_> = steps.keys().map(RelPath::parent).collect();
        let mut changes = Vec::new();
        for (path, step) in steps {
            let mut versions = step.before.iter().chain(&step.after);
            if !(parents.contains(&path) && versions.all(|version| version.kind() == Kind::Dir)) {
                changes.push(Change {
                    path: path.to_string(),
                    kind: ChangeKind::between(step.before.is_some(), step.after.is_some()),
                    undoable: true,
                });
            }
        }
        changes
    }

    pub(super) fn save_steps(
        &self,
        state: &DraftState,
        steps: BTreeMap<RelPath, AcceptedChange>,
        objects: &Objects,
    ) -> io::Result<ChangeSet> {
        let mut changes = ChangeSet::default();
        for (path, step) in steps {
            let place = Path::new(path.as_str());
            let change = PathChange {
                before: self.point_back(state.save(place, step.before.as_ref(), objects)?),
                after: self.point_back(state.save(place, step.after.as_ref(), objects)?),
                modified: state
                    .index
                    .get(place)
                    .map(|item| item.stamp.modified.to_system()),
            };
            changes.insert(path, change);
        }
        Ok(changes)
    }

    /// Saves all that the draft has changed. No sandbox may be running on it. What commands did to
    /// ignored paths is part of it only as far as `judge_of_ignored` accepts that.
    pub(crate) fn harvest(
        &self,
        objects: &Objects,
        judge_of_ignored: Option<Judge>,
    ) -> io::Result<Harvest> {
        let mut state = self.state();
        let mut steps = state.steps_since(0);
        for path in state.newly_ignored(&steps) {
            steps.remove(&path);
            state.index.remove(path.as_ref());
        }
        let mut harvest = Harvest {
            changes: self.save_steps(&state, steps, objects)?,
            left: BTreeSet::new(),
            kept_bytes: state.kept_bytes,
        };
        if !state.has_run_commands {
            // Pass on a continued run's installs, which lie in the draft as it left them.
            let ChangeSet { saved, unsaved } = &mut harvest.changes;
            unsaved.clone_from(&self.held_unsaved);
            unsaved.retain(|path, _| !saved.contains_key(path));
            return Ok(harvest);
        }
        let reach = match judge_of_ignored {
            Some(_) => ComparedPart::Ignored,
            None => ComparedPart::IgnoredInBrief,
        };
        let mut differences = Vec::new();
        for (path, item) in state
            .removed_ignored
            .iter()
            .filter(|_| judge_of_ignored.is_some())
        {
            state.comparer(reach).removal(path, item, &mut differences);
        }
        differences.extend(state.compare(reach)?);
        let has_throwaway_git = self.placed_git().is_some();
        differences
            .retain(|difference| !(has_throwaway_git && difference.path.starts_with(".git")));
        for difference in differences {
            let top = state.outermost_ignored(&difference.path);
            state.own_ignored.insert(top.clone());
            match judge_of_ignored {
                Some(judge) if self.may_apply_ignored(&state, &difference, judge) => {
                    self.add_ignored(&state, &difference, objects, &mut harvest.changes)?;
                }
                _ if harvest.left.contains(&top) || state.is_cache(&top, &difference.path) => {}
                _ => drop(harvest.left.insert(top)),
            }
        }
        Ok(harvest)
    }

    /// A cache that git does not ignore is never applied.
    fn may_apply_ignored(
        &self,
        state: &DraftState,
        difference: &EntryChange,
        judge: Judge,
    ) -> bool {
        let top = state.outermost_ignored(&difference.path);
        let ignores_itself = || {
            state
                .root
                .stamp_at(&top.join(IGNORE_FILE))
                .is_ok_and(|file| file.is_some())
        };
        // A build has the draft's own path compiled into it.
        let names = || state.root.descend(&top).and_then(|folder| folder.names());
        if self.origin.is_relocated && names().is_ok_and(|names| is_tagged_as_cache(&names)) {
            return false;
        }
        (state.is_ignored(difference) || ignores_itself())
            && self.check(state, difference, judge).is_ok()
    }

    fn add_ignored(
        &self,
        state: &DraftState,
        difference: &EntryChange,
        objects: &Objects,
        changes: &mut ChangeSet,
    ) -> io::Result<()> {
        let EntryChange { path, change, .. } = difference;
        let named = RelPath::lossy(path);
        let item = state.ignored_item(path);
        let length = difference
            .stamp
            .length
            .max(item.map_or(0, |item| item.stamp.length));
        let secrets = &self.origin.view.rules.secrets;
        let copy = self.pointed_back(path)?;
        if secrets.is_in_dependency(path) || length >= LARGE_FILE_BYTES {
            // An entry that changed its type comes twice, first as removed.
            let was_removed = changes.unsaved.contains_key(&named);
            let kind = if was_removed {
                ChangeKind::Modified
            } else {
                *change
            };
            changes.insert_unsaved(
                named,
                kind,
                copy.unwrap_or_else(|| self.slot.tree.join(path)),
            );
            return Ok(());
        }
        let mut after = None;
        if *change != ChangeKind::Deleted {
            after = objects.save_node(&copy.unwrap_or_else(|| self.folder.join(path)))?;
        }
        // The change of a continued run's file starts where that run's did.
        let before = match changes.saved.get(&named) {
            Some(earlier) => earlier.before.clone(),
            None => self.point_back(state.save(path, item.map(|item| &item.version), objects)?),
        };
        let modified = Some(difference.stamp.modified.to_system());
        changes.insert(
            named,
            PathChange {
                before,
                after,
                modified,
            },
        );
        Ok(())
    }

    /// Merges the changes of a draft that was made from this one: all of them, or none.
    pub(crate) fn take_in(&self, changes: &ChangeSet, objects: &Objects) -> Result<(), ApplyError> {
        let mut state = self.state();
        let (mut merged, mut conflicts) = (BTreeMap::new(), Vec::new());
        for (path, change) in &changes.saved {
            match state.merge(path, change, objects) {
                Ok(node) => drop(merged.insert(path, node)),
                Err(ApplyError::Conflicts(more)) => conflicts.extend(more),
                Err(error) => return Err(error),
            }
        }
        if !conflicts.is_empty() {
            return Err(ApplyError::Conflicts(conflicts));
        }
        self.lay(&mut state, merged, objects)
            .map_err(ApplyError::Store)
    }

    /// Lays a held run's changes over the workspace as it is now. A change that does not merge, or
    /// that this run may not see, keeps its old starting point, so that applying it still tells of
    /// a conflict.
    pub(super) fn take_up(&self, changes: &ChangeSet) -> io::Result<()> {
        let objects = self.origin.store.objects();
        let mut state = self.state();
        let mut merged = BTreeMap::new();
        for (path, change) in &changes.saved {
            let kind = change.nodes().last().map_or(Kind::File, kind_of_node);
            let is_visible = self.absence(path.as_ref()).is_none()
                && is_shown(&self.origin.view, path.as_ref(), kind);
            match state.merge(path, change, &objects) {
                Ok(node) if is_visible => drop(merged.insert(path, node)),
                Ok(_) | Err(ApplyError::Conflicts(_)) => {
                    let step = AcceptedChange {
                        path: path.clone(),
                        before: state.load(change.before.as_ref(), &objects)?,
                        after: state.load(change.after.as_ref(), &objects)?,
                        is_by_command: false,
                    };
                    state.steps.push(step);
                    if is_visible {
                        merged.insert(path, change.after.clone());
                    }
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        self.lay(&mut state, merged, &objects)
    }

    fn lay(
        &self,
        state: &mut DraftState,
        nodes: BTreeMap<&RelPath, Option<Node>>,
        objects: &Objects,
    ) -> io::Result<()> {
        for (path, _) in nodes.iter().rev().filter(|(_, node)| node.is_none()) {
            let item = state.index.get(path.as_ref());
            // A folder stays if someone else has put a file in it.
            if item.is_some_and(|item| item.children.values().all(|child| child.is_ignored)) {
                state.take_out(path)?;
            }
        }
        for (path, node) in &nodes {
            if let Some(version) = state.load(node.as_ref(), objects)? {
                let item = state.index.get(path.as_ref());
                let is_masked = item.is_none_or(|item| item.masked.is_some());
                self.put(state, path, version, is_masked)?;
            }
        }
        self.keep_changes(state);
        Ok(())
    }
}

fn kind_of_node(node: &Node) -> Kind {
    if node.is_folder() {
        Kind::Dir
    } else {
        Kind::File
    }
}

impl DraftState {
    /// One step for each path, from what it held at the mark to what it holds now.
    pub(super) fn steps_since(&self, mark: usize) -> BTreeMap<RelPath, AcceptedChange> {
        let mut joined: BTreeMap<RelPath, AcceptedChange> = BTreeMap::new();
        for step in &self.steps[mark..] {
            let whole = joined
                .entry(step.path.clone())
                .or_insert_with(|| step.clone());
            whole.after.clone_from(&step.after);
            whole.is_by_command &= step.is_by_command;
        }
        joined
    }

    fn changes_nothing(&self, step: &AcceptedChange) -> bool {
        match (&step.before, &step.after) {
            (None, None) => true,
            (Some(Version::Link { target }), Some(Version::Link { target: new })) => target == new,
            (Some(Version::Folder { mode }), Some(Version::Folder { mode: new })) => mode == new,
            (
                Some(old @ Version::File { mode, .. }),
                Some(new @ Version::File { mode: new_mode, .. }),
            ) => {
                let extents = old.extent().zip(new.extent()).filter(|_| mode == new_mode);
                extents.is_some_and(|(old, new)| self.contents.are_equal(old, new).unwrap_or(false))
            }
            _ => false,
        }
    }

    /// What commands made before an ignore file came to name it, as when a model runs an install
    /// first and writes `.gitignore` afterwards. It counts like any other ignored entry.
    pub(super) fn newly_ignored(
        &mut self,
        steps: &BTreeMap<RelPath, AcceptedChange>,
    ) -> BTreeSet<RelPath> {
        let (mut ignored, mut holds_a_change) = (BTreeSet::new(), BTreeSet::new());
        for (path, step) in steps.iter().rev() {
            let is_folder = step
                .after
                .as_ref()
                .is_some_and(|after| after.kind() == Kind::Dir);
            if step.is_made_by_commands()
                && !holds_a_change.contains(path)
                && self.ignore_rules.matches(path.as_ref(), is_folder)
                && !self.ignore_rules.holds_tracked(path.as_ref())
            {
                ignored.insert(path.clone());
            } else {
                holds_a_change.insert(path.parent());
            }
        }
        ignored
    }

    fn outermost_ignored(&self, path: &Path) -> PathBuf {
        let places = path.ancestors().filter(|place| place.file_name().is_some());
        let ignored =
            places.filter(|place| self.index.get(place).is_none_or(|item| item.is_ignored));
        ignored.last().unwrap_or(path).into()
    }

    /// Whether a path lies in a folder that is named or marked as a cache. `top` is the outermost
    /// ignored entry on the way to it.
    fn is_cache(&self, top: &Path, path: &Path) -> bool {
        let from_top = path
            .strip_prefix(top.parent().unwrap_or(top))
            .unwrap_or(path);
        let names = self.root.descend(top).and_then(|folder| folder.names());
        from_top.to_string_lossy().contains("cache")
            || names.is_ok_and(|names| is_tagged_as_cache(&names))
    }

    /// The item of an ignored path, also if it went with its folder.
    fn ignored_item(&self, path: &Path) -> Option<&Item> {
        let removed = self.removed_ignored.iter().find_map(|(top, item)| {
            let mut below = path.strip_prefix(top).ok()?.iter();
            below.try_fold(item, |item, name| item.children.get(name))
        });
        self.index.get(path).or(removed)
    }

    /// What the draft holds at a path once the change is merged into it.
    fn merge(
        &self,
        path: &RelPath,
        change: &PathChange,
        objects: &Objects,
    ) -> Result<Option<Node>, ApplyError> {
        let version = self.index.get(path.as_ref()).map(|item| &item.version);
        let found = self
            .save(path.as_ref(), version, objects)
            .map_err(ApplyError::Store)?;
        merge_node(path, change, found.as_ref(), objects)
    }

    /// Content that is no longer known is `Special`, which conflicts with any file.
    fn save(
        &self,
        path: &Path,
        version: Option<&Version>,
        objects: &Objects,
    ) -> io::Result<Option<Node>> {
        let node = match version.cloned() {
            None => return Ok(None),
            Some(Version::Folder { mode }) => Node::Folder { mode },
            Some(Version::Link { target }) => Node::Link {
                target: target.into(),
            },
            Some(Version::File {
                content: Content::InSource(stamp),
                ..
            }) if stamp.length > MAX_CHANGED_FILE_BYTES => Node::Special,
            Some(Version::File { content, mode }) => match self.content(path, content)? {
                Some(bytes) => Node::File {
                    hash: objects.save(&bytes)?,
                    mode,
                },
                None => Node::Special,
            },
        };
        Ok(Some(node))
    }

    fn load(&self, node: Option<&Node>, objects: &Objects) -> io::Result<Option<Version>> {
        Ok(match node.cloned() {
            Some(Node::File { hash, mode }) => Some(Version::File {
                content: Content::Kept(self.contents.add(&objects.load(&hash)?)?),
                mode,
            }),
            Some(Node::Link { target }) => Some(Version::Link {
                target: target.into(),
            }),
            Some(Node::Folder { mode }) => Some(Version::Folder { mode }),
            Some(Node::Special) | None => None,
        })
    }
}
