//! A stage may be allowed to read less than its workflow. What it may not read is moved out of the
//! draft while its commands run, which works on every kind of sandbox.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::Draft;
use super::folder::{Folder, remove_all};
use super::index::{Item, Version};
use super::limits::is_too_deep;
use super::state::DraftState;
use crate::base::private;
use crate::types::Scope;
use crate::workspace::{Kind, RelPath, View};

/// The folder, beside the draft's tree, in which entries wait.
pub(super) const ASIDE: &str = "aside";

/// An entry that waits outside the draft, under its place in the list.
pub(super) struct Withheld {
    pub path: PathBuf,
    item: Option<Item>,
}

impl Draft {
    /// Whether a stage with this scope may read all that the draft holds.
    pub(super) fn is_all_readable(&self, scope: &Scope) -> bool {
        self.origin.scope.reads_the_same(scope)
    }

    /// Takes out what the view hides, until the stage's last changes have been judged.
    pub(crate) fn withhold(&self, view: &View, scope: &Scope) -> io::Result<()> {
        let mut state = self.state();
        if self.is_all_readable(scope) || !state.withheld.is_empty() {
            return Ok(());
        }
        let mut hidden = Vec::new();
        find_hidden(&state.root, Path::new(""), view, &mut hidden)?;
        let aside = self.slot.path.join(ASIDE);
        private::make_folder(&aside)?;
        let aside = Folder::open(&aside)?;
        for path in hidden {
            let (folder, name) = state.root.parent_of(&path)?;
            folder.rename(name, &aside, &number(state.withheld.len()))?;
            let item = state.index.remove(&path);
            state.withheld.push(Withheld { path, item });
        }
        Ok(())
    }

    /// The sandbox must have stopped.
    pub(super) fn bring_back(&self, state: &mut DraftState) -> io::Result<()> {
        if state.withheld.is_empty() {
            return Ok(());
        }
        let aside = self.slot.path.join(ASIDE);
        let waiting = Folder::open(&aside)?;
        for (place, withheld) in std::mem::take(&mut state.withheld).into_iter().enumerate() {
            self.return_entry(state, &waiting, place, withheld)?;
        }
        remove_all(&aside)
    }

    fn return_entry(
        &self,
        state: &mut DraftState,
        aside: &Folder,
        place: usize,
        Withheld { path, item }: Withheld,
    ) -> io::Result<()> {
        // A command may have removed the folder, which looked empty to it.
        for folder in RelPath::lossy(&path).folders() {
            if !state
                .root
                .stamp_at(folder.as_ref())?
                .is_some_and(|now| now.is_folder())
            {
                let mode = self.folder_mode;
                self.put(state, &folder, Version::Folder { mode }, false)?;
            }
        }
        let (folder, name) = state.root.parent_of(&path)?;
        folder.remove(name)?;
        let waiting = aside.existing_stamp(&number(place))?;
        aside.rename(&number(place), &folder, name)?;
        if let Some(mut item) = item {
            // The two moves have changed its stamp.
            if item.stamp.is_same_file(&waiting) {
                item.stamp = folder.existing_stamp(name)?;
            }
            state.index.insert(&path, item)?;
        }
        Ok(())
    }
}

fn number(place: usize) -> OsString {
    place.to_string().into()
}

/// Adds the outermost entries below a folder that commands may not have.
fn find_hidden(
    folder: &Folder,
    path: &Path,
    view: &View,
    hidden: &mut Vec<PathBuf>,
) -> io::Result<()> {
    for name in folder.names()? {
        let (path, kind) = (path.join(&name), folder.existing_stamp(&name)?.kind());
        if !is_shown(view, &path, kind) || is_too_deep(&path) {
            hidden.push(path);
        } else if kind == Kind::Dir {
            match folder.child(&name) {
                Ok(inner) => find_hidden(&inner, &path, view, hidden)?,
                Err(_) => hidden.push(path),
            }
        }
    }
    Ok(())
}

pub(super) fn is_shown(view: &View, path: &Path, kind: Kind) -> bool {
    match kind {
        Kind::File => view.is_searched_for_commands(&RelPath::lossy(path)).is_ok(),
        _ => view.rules.may_read(path, kind == Kind::Dir).is_ok(),
    }
}
