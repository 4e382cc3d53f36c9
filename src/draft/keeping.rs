//! Saves a draft's changes while the run is under way, so that a killed run is held too.

use std::collections::{BTreeMap, BTreeSet};

use super::Draft;
use super::ignored::IGNORE_FILE;
use super::state::{AcceptedChange, DraftState};
use crate::state::changes::PathChange;
use crate::workspace::RelPath;

impl Draft {
    /// Has a tool call's edits outlast a kill, all together.
    pub(crate) fn keep_edits(&self) {
        self.keep_changes(&mut self.state());
    }

    /// Saves the changes that were accepted since the last call, so that a kill does not lose them.
    /// If that fails, the next call tries again, and the run's end tells of a store that is full.
    pub(super) fn keep_changes(&self, state: &mut DraftState) {
        let Some(keep) = &self.origin.keep_changes else {
            return;
        };
        // Once the run has ended, its held changes stand.
        if state.kept_steps == state.steps.len() || self.origin.cancelled.is_cancelled() {
            return;
        }
        let objects = self.origin.store.objects();
        let mut steps = state.steps_since(state.kept_steps);
        let ignored = state.follow_ignore_files(&mut steps);
        let saved = self.save_steps(state, steps, &objects);
        let kept = saved.and_then(|mut changes| {
            // A change that leaves nothing at its path takes back what was saved for it.
            for path in ignored
                .iter()
                .flat_map(|now| now.difference(&state.kept_as_ignored))
            {
                changes.saved.insert(path.clone(), PathChange::default());
            }
            keep(changes)
        });
        match kept {
            Ok(()) => {
                state.kept_steps = state.steps.len();
                if let Some(ignored) = ignored {
                    state.kept_as_ignored = ignored;
                }
            }
            Err(error) => tracing::debug!(%error, "the latest changes would not outlast a kill"),
        }
        state.kept_bytes += objects.added_bytes();
    }
}

impl DraftState {
    /// Takes the newly ignored paths out of the steps that are to be saved, and adds those that have
    /// ceased to be ignored. Gives all such ignored paths, or `None` if the steps cannot alter them.
    fn follow_ignore_files(
        &mut self,
        steps: &mut BTreeMap<RelPath, AcceptedChange>,
    ) -> Option<BTreeSet<RelPath>> {
        let may_alter_them = |path: &RelPath| {
            let mut places = path.folders().chain([path.clone()]);
            path.name() == IGNORE_FILE || places.any(|place| self.kept_as_ignored.contains(&place))
        };
        // Stop early if we can, since a look at all steps after each call would make a long run
        // slower and slower.
        if !steps.keys().any(may_alter_them) {
            return None;
        }
        let mut all = self.steps_since(0);
        let ignored = self.newly_ignored(&all);
        steps.retain(|path, _| !ignored.contains(path));
        let no_longer_ignored = self.kept_as_ignored.difference(&ignored);
        steps.extend(no_longer_ignored.filter_map(|path| all.remove_entry(path)));
        Some(ignored)
    }
}
