//! After a command: each of its changes is accepted, or put back.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::Draft;
use super::compare::{ComparedPart, EntryChange};
use super::folder::is_gone;
use super::ignored::IGNORE_FILE;
use super::index;
use super::limits::{
    MAX_CHANGED_BYTES, MAX_CHANGED_ENTRIES, MAX_CHANGED_FILE_BYTES, is_too_deep, too_deep,
};
use super::state::DraftState;
use super::watcher::Watcher;
use crate::types::{ChangeKind, Clause};
use crate::workspace::secrets::Masks;
use crate::workspace::{Kind, MAX_FILE_BYTES, RelPath};

/// In a draft with no more entries, each look is at all of them.
const MAX_UNWATCHED_ENTRIES: usize = 500;

/// Why a change does not stand.
#[derive(Clone, Debug)]
pub(crate) struct Objection {
    /// The clause that forbids it, unless it is put back for another reason.
    pub clause: Option<Clause>,
    /// It follows the path in a sentence.
    pub why: String,
}

impl Objection {
    pub(crate) fn new(clause: Option<Clause>, why: impl ToString) -> Objection {
        Objection {
            clause,
            why: why.to_string(),
        }
    }
}

/// Decides whether a command may change a file, link or folder in this way.
pub(crate) type Judge<'a> = &'a dyn Fn(&Path, ChangeKind, Kind) -> Result<(), Objection>;

/// A change that was put back. A folder stands for all that is in it.
pub(crate) struct PutBack {
    pub path: PathBuf,
    pub change: ChangeKind,
    pub objection: Objection,
}

struct JudgedChange {
    difference: EntryChange,
    objection: Option<Objection>,
}

impl Draft {
    /// Must be called before a sandbox starts on the draft.
    pub(crate) fn expect_commands(&self) -> io::Result<()> {
        let mut state = self.state();
        state.has_run_commands = true;
        for folder in &state.scratch {
            // A scratch folder exists only if the folder above it does.
            if let Ok((parent, name)) = state.root.parent_of(folder)
                && parent.stamp(name)?.is_none()
            {
                let _ = parent.create_folder(name);
            }
        }
        if state.watcher.is_some() {
            return Ok(());
        }
        let (mut folders, mut entries) = (vec![PathBuf::new()], 0);
        index::walk(&state.index.items, Path::new(""), &mut |path, item| {
            entries += 1;
            if item.is_folder() && !item.is_ignored {
                folders.push(path.into());
            }
            !item.is_ignored
        });
        if entries > MAX_UNWATCHED_ENTRIES
            && let Some(watcher) = Watcher::new(&self.folder)
        {
            for folder in &folders {
                watcher.watch(folder);
            }
            state.watcher = Some(watcher);
        }
        Ok(())
    }

    /// Judges what commands have changed since the last call, and gives what was put back.
    pub(crate) fn judge_changes(&self, judge: Judge) -> io::Result<Vec<PutBack>> {
        let mut state = self.state();
        let written = state.watcher.as_ref().and_then(Watcher::take_written);
        let differences = match &written {
            Some(written) if written.is_empty() => return Ok(Vec::new()),
            Some(written) => state.compare(ComparedPart::Written(written))?,
            None => state.compare(ComparedPart::Followed)?,
        };
        self.settle(&mut state, differences, judge)
    }

    /// [`Draft::judge_changes`] once the sandbox has stopped. It looks at every file, since the
    /// kernel does not tell of a write through a hard link in an ignored folder.
    pub(crate) fn judge_last_changes(&self, judge: Judge) -> io::Result<Vec<PutBack>> {
        let mut state = self.state();
        state.watcher = None;
        let differences = state.compare(ComparedPart::Followed)?;
        let put_back = self.settle(&mut state, differences, judge)?;
        self.bring_back(&mut state)?;
        Ok(put_back)
    }

    fn settle(
        &self,
        state: &mut DraftState,
        differences: Vec<EntryChange>,
        judge: Judge,
    ) -> io::Result<Vec<PutBack>> {
        let mut put_back = self.settle_once(state, differences, judge)?;
        // A command may write a file, and name it in `.gitignore`. If `.gitignore` is put back, that
        // file is no longer ignored, and must be judged too.
        if put_back
            .iter()
            .any(|change| change.path.ends_with(IGNORE_FILE))
        {
            let differences = state.compare(ComparedPart::Followed)?;
            put_back.extend(self.settle_once(state, differences, judge)?);
        }
        self.keep_changes(state);
        Ok(put_back)
    }

    fn settle_once(
        &self,
        state: &mut DraftState,
        differences: Vec<EntryChange>,
        judge: Judge,
    ) -> io::Result<Vec<PutBack>> {
        let moved = state.moved_to_ignored(&differences)?;
        let moved_paths: HashSet<_> = moved.iter().map(|file| file.path.clone()).collect();
        let moved_sources = state.moved_sources(&differences);
        let mut verdicts = Vec::new();
        for difference in differences.into_iter().chain(moved) {
            if moved_paths.contains(&difference.path) || !state.note_if_only_touched(&difference)? {
                let objection = self.check(state, &difference, judge).err();
                verdicts.push(JudgedChange {
                    difference,
                    objection,
                });
            }
        }
        object_to_excess(&mut verdicts);
        object_to_successors_of_masked_files(state, &mut verdicts);
        let put_back = outermost_objections(&verdicts, None);
        let half_done = object_to_what_is_half_done(&mut verdicts);
        let (accepted, refused): (Vec<_>, Vec<_>) = verdicts
            .into_iter()
            .partition(|verdict| verdict.objection.is_none());
        state.put_back(
            refused
                .into_iter()
                .map(|verdict| verdict.difference)
                .collect(),
        )?;
        for JudgedChange { difference, .. } in accepted {
            let is_moved_to_ignored = moved_paths.contains(&difference.path);
            if is_moved_to_ignored {
                for folder in RelPath::lossy(&difference.path).folders() {
                    self.make_folder(state, &folder)?;
                }
            }
            let is_moved = is_moved_to_ignored || moved_sources.contains(&difference.path);
            match state.accept(&difference, is_moved) {
                Err(error) if is_gone(&error) => {}
                accepted => accepted?,
            }
        }
        Ok(put_back.into_iter().chain(half_done).collect())
    }

    pub(super) fn check(
        &self,
        state: &DraftState,
        difference: &EntryChange,
        judge: Judge,
    ) -> Result<(), Objection> {
        let path = &difference.path;
        let item = state.index.get(path);
        if path.to_str().is_none() {
            return Err(Objection::new(None, "has a name that is not UTF-8"));
        } else if is_too_deep(path) {
            return Err(Objection::new(None, too_deep()));
        }
        judge(path, difference.change, difference.kind)?;
        if item.is_some_and(|item| item.masked.is_some()) {
            let why = "holds a secret, so a command gets a masked copy and cannot change or remove \
                       the file; the file tools can";
            return Err(Objection::new(Some(Clause::Secrets), why));
        } else if let Some(absence) = self.absence(path) {
            let why = format!("is in the workspace already, and {absence}");
            return Err(Objection::new(absence.clause(), why));
        }
        let old_length = item.map_or(0, |item| item.stamp.length);
        let is_followed =
            item.is_some_and(|item| !item.is_ignored) || !state.is_ignored(difference);
        if is_followed && difference.stamp.length.max(old_length) > MAX_CHANGED_FILE_BYTES {
            let mebibytes = MAX_CHANGED_FILE_BYTES >> 20;
            let why = format!(
                "is larger than the {mebibytes} MiB that can be saved for undo, so the user's files \
                 stay as they are, and it is no longer here"
            );
            return Err(Objection::new(None, why));
        }
        self.check_for_masks(state, difference)
    }

    /// A copy of a masked file, as `mv` makes one, must not give the user masks for their secrets.
    fn check_for_masks(
        &self,
        state: &DraftState,
        difference: &EntryChange,
    ) -> Result<(), Objection> {
        let EntryChange { path, stamp, .. } = difference;
        let is_written = difference.kind == Kind::File && difference.change != ChangeKind::Deleted;
        if !self.has_masked_files || !is_written || stamp.length > MAX_FILE_BYTES {
            return Ok(());
        }
        // A file that cannot be read here is dealt with when it is accepted.
        let new = state
            .root
            .parent_of(path)
            .and_then(|(folder, name)| folder.read(name, MAX_FILE_BYTES));
        let old = state.index.get(path).and_then(|item| item.version.extent());
        let old = old.and_then(|extent| state.contents.read(extent).ok());
        let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
        let rules = &self.origin.view.rules;
        let [old, new] = [&old, &new].map(|bytes| rules.encodings.decode(path, bytes).text);
        match rules.secrets.unmask(path, &old, &new, &Masks::new()) {
            Ok(_) => Ok(()),
            Err(why) => Err(Objection::new(
                Some(Clause::Secrets),
                format!("was not written: {why}"),
            )),
        }
    }
}

/// Objects to all of a command's changes if they are more than can be kept.
fn object_to_excess(verdicts: &mut [JudgedChange]) {
    let written = verdicts.iter().map(|verdict| &verdict.difference);
    let written = written.filter(|difference| difference.change != ChangeKind::Deleted);
    let bytes: u64 = written.map(|difference| difference.stamp.length).sum();
    if verdicts.len() <= MAX_CHANGED_ENTRIES && bytes <= MAX_CHANGED_BYTES {
        return;
    }
    let why = format!(
        "is part of a change past the limit of {MAX_CHANGED_ENTRIES} entries or {} GiB, which does \
         not count what git ignores",
        MAX_CHANGED_BYTES >> 30
    );
    for verdict in verdicts {
        verdict
            .objection
            .get_or_insert_with(|| Objection::new(None, &why));
    }
}

/// A command that removes a masked file has likely made another from it, as `gzip` does, and that
/// one holds masks where the user expects their secrets.
fn object_to_successors_of_masked_files(state: &DraftState, verdicts: &mut [JudgedChange]) {
    let removes_one = |JudgedChange { difference, .. }: &JudgedChange| {
        let item = state.index.get(&difference.path);
        difference.change == ChangeKind::Deleted && item.is_some_and(|item| item.masked.is_some())
    };
    if !verdicts.iter().any(removes_one) {
        return;
    }
    let why = "may have been made from a masked copy, since the same command removed one";
    for verdict in verdicts {
        if verdict.difference.change == ChangeKind::Created {
            verdict
                .objection
                .get_or_insert_with(|| Objection::new(Some(Clause::Secrets), why));
        }
    }
}

/// What a command removed may live on only in a file that is put back, as after
/// `cat a b > c; rm a b`. So one objection also holds for every removal, and for whatever is in
/// the place of a removed entry or inside a refused folder. Gives the removals that this adds.
fn object_to_what_is_half_done(verdicts: &mut [JudgedChange]) -> Vec<PutBack> {
    if verdicts.iter().all(|verdict| verdict.objection.is_none()) {
        return Vec::new();
    }
    let why = "is not removed, since another change of the same command was put back";
    let objection = Objection::new(None, why);
    let removals = outermost_objections(verdicts, Some(&objection));
    let mut refused_places = HashSet::new();
    for JudgedChange {
        difference,
        objection: own,
    } in verdicts
    {
        let is_refused = match difference.change {
            ChangeKind::Modified => continue,
            ChangeKind::Deleted => true,
            ChangeKind::Created => {
                let mut places = difference.path.ancestors();
                own.is_some() || places.any(|place| refused_places.contains(place))
            }
        };
        if is_refused {
            own.get_or_insert_with(|| objection.clone());
            refused_places.insert(difference.path.clone());
        }
    }
    removals
}

/// The changes that have an objection or, with `to_removals`, the removals that have none yet. What
/// was made or removed with its folder is left out.
fn outermost_objections(
    verdicts: &[JudgedChange],
    to_removals: Option<&Objection>,
) -> Vec<PutBack> {
    let mut listed = Vec::new();
    for JudgedChange {
        difference,
        objection,
    } in verdicts
    {
        let is_open_removal = objection.is_none() && difference.change == ChangeKind::Deleted;
        let objection = match to_removals {
            Some(objection) => is_open_removal.then_some(objection),
            None => objection.as_ref(),
        };
        listed.extend(objection.map(|objection| PutBack {
            path: difference.path.clone(),
            change: difference.change,
            objection: objection.clone(),
        }));
    }
    let whole = listed
        .iter()
        .filter(|change| change.change != ChangeKind::Modified);
    let whole: HashSet<_> = whole.map(|change| change.path.clone()).collect();
    listed.retain(|change| {
        !change
            .path
            .parent()
            .is_some_and(|folder| whole.contains(folder))
    });
    listed
}
