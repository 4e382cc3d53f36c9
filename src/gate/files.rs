//! A stage's files, as its tools get them: judging a path, and reading and writing the draft.

use std::path::Path;
use std::sync::Arc;

use super::freshness::{self, Readings};
use super::{Refusal, Reporter};
use crate::draft::{Draft, Objection};
use crate::plan::Plan;
use crate::types::{ChangeKind, Effect, PassId};
use crate::workspace::git::Replacement;
use crate::workspace::secrets::{Masks, is_secret_path};
use crate::workspace::{Barrier, Decoded, Kind, MAX_FILE_BYTES, ReadError, RelPath, View};

pub(super) struct Files {
    pub plan: Arc<Plan>,
    /// Shows the draft, if the run has one.
    pub view: View,
    pub draft: Option<Arc<Draft>>,
    pub reporter: Reporter,
    pub readings: Arc<Readings>,
}

impl Files {
    /// Runs file work on another thread, so that the other passes go on meanwhile.
    pub(super) async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Files) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let files = self.clone();
        tokio::task::spawn_blocking(move || work(&files))
            .await
            .map_err(|error| Refusal::Failed(error.to_string()))?
    }

    pub(super) fn draft(&self) -> Result<&Draft, Refusal> {
        let missing =
            || Refusal::Failed("Nothing can be changed, since the run has no draft.".into());
        self.draft.as_deref().ok_or_else(missing)
    }

    /// Judges a command's change as the tool call that it amounts to.
    pub(super) fn judge(
        &self,
        path: &Path,
        change: ChangeKind,
        kind: Kind,
    ) -> Result<(), Objection> {
        if let Some(clause) = self.plan.clause_against_command(change) {
            return Err(Objection::new(Some(clause), format!("may not be {change}")));
        }
        let rules = &self.view.rules;
        // A link can stand for a folder as well as for a file.
        let mut verdict = rules.may_change(path, kind == Kind::Dir);
        if kind == Kind::Link {
            verdict = verdict.and(rules.may_change(path, true));
        }
        // An installed package may bring its own `.npmrc` and test keys, but never replaces one.
        let is_new_package_data =
            || change == ChangeKind::Created && rules.secrets.is_package_data(path);
        match verdict {
            Err(Barrier::Secret) if is_new_package_data() => Ok(()),
            verdict => verdict.map_err(|barrier| Objection::new(Some(barrier.clause()), barrier)),
        }
    }

    /// The files that the run has changed, for git to lay over the working tree.
    pub(super) fn replacements(&self) -> Result<Vec<Replacement>, Refusal> {
        let changes = self.draft.iter().flat_map(|draft| draft.changes_since(0));
        let paths = changes.filter_map(|change| RelPath::new(change.path));
        Ok(self.view.tree.replacements(paths, |_| MAX_FILE_BYTES + 1)?)
    }

    /// Resolves a readable path that must exist.
    pub(super) fn existing(&self, given: &str) -> Result<(RelPath, Kind), Refusal> {
        let (path, kind) = self
            .view
            .locate(given)
            .map_err(|barrier| Refusal::barred(given, barrier))?;
        let kind = kind.ok_or_else(|| Refusal::unreadable(given, ReadError::Missing))?;
        Ok((path, kind))
    }

    /// Resolves a path that the contract lets a tool change, and tells what is there now.
    pub(super) fn writable(&self, given: &str) -> Result<(RelPath, Option<Kind>), Refusal> {
        let barred = |barrier| Refusal::barred(given, barrier);
        let (path, kind) = self.view.locate(given).map_err(barred)?;
        self.view
            .rules
            .may_change(path.as_ref(), false)
            .map_err(barred)?;
        if RelPath::new(given).is_some_and(|spelled| is_secret_path(spelled.as_ref(), false)) {
            return Err(barred(Barrier::Secret));
        }
        if let Some(absence) = self.draft()?.absence(path.as_ref()) {
            return Err(Refusal::objected(
                given,
                Objection::new(absence.clause(), absence),
            ));
        }
        Ok((path, kind))
    }

    /// The real bytes of a text file that may be replaced.
    fn content(&self, path: &RelPath) -> Result<Vec<u8>, Refusal> {
        let unreadable = |error| Refusal::unreadable(path.as_str(), error);
        let (_, bytes) = self.view.bytes(path, MAX_FILE_BYTES).map_err(unreadable)?;
        self.view.shown(path, &bytes).map_err(unreadable)?;
        // A read-only file is refused here, since the rename that writes would replace it.
        let tree = &self.view.tree;
        let is_read_only = tree
            .place(path)
            .metadata()
            .is_ok_and(|file| file.permissions().readonly());
        // The copy belongs to the user even where the real file does not.
        let access = rustix::fs::access(
            tree.workspace().root().join(path),
            rustix::fs::Access::WRITE_OK,
        );
        if is_read_only || access == Err(rustix::io::Errno::ACCESS) {
            return Err(Refusal::Failed(format!("{path} is read-only.")));
        }
        Ok(bytes)
    }

    /// Changes a text file. `change` gets and gives the file's text with its secrets masked, as
    /// the model saw them, so that no edit can test a guess at a secret.
    pub(super) fn change_text(
        &self,
        pass: &PassId,
        path: &RelPath,
        effect: Effect,
        change: impl FnOnce(&str) -> Result<String, String>,
    ) -> Result<(), Refusal> {
        let bytes = self.content(path)?;
        let was_saved = self.draft()?.was_saved_since_start(path);
        if effect == Effect::Overwrite && !self.readings.is_known(pass, path, was_saved) {
            return Err(freshness::outdated(path));
        }
        let old = self.view.decode(path, &bytes);
        if let Some(fault) = old.fault() {
            self.note_undecodable(path, &fault);
            return Err(Refusal::Failed(format!(
                "{path} was not written: it {fault}. Only the user can do that."
            )));
        }
        let masked = self.view.rules.secrets.mask_file(path.as_ref(), &old.text);
        let changed = change(&masked.text).map_err(Refusal::Failed)?;
        self.save_text(path, &old, &changed, &masked.masks)
    }

    pub(super) fn create_text(&self, path: &RelPath, text: &str) -> Result<(), Refusal> {
        self.save_text(path, &self.view.decode(path, &[]), text, &Masks::new())
    }

    /// Writes `new` in the encoding of `old`, with each mask turned back into its value.
    fn save_text(
        &self,
        path: &RelPath,
        old: &Decoded,
        new: &str,
        masks: &Masks,
    ) -> Result<(), Refusal> {
        let secrets = &self.view.rules.secrets;
        let unmasked = secrets.unmask(path.as_ref(), &old.text, new, masks);
        let unmasked = unmasked.map_err(|why| Refusal::Denied {
            clause: Barrier::Secret.clause(),
            why: format!("{path} was not written: {why}"),
        })?;
        let bytes = old.encode(&unmasked);
        let bytes =
            bytes.map_err(|why| Refusal::Failed(format!("{path} was not written: {why}.")))?;
        let written = self.draft()?.write(path, &bytes);
        written.map_err(|error| self.not_written(path, &error))
    }

    /// Tells the user of a file that the model could not read exactly.
    pub(super) fn note_undecodable(&self, path: &RelPath, fault: &str) {
        self.reporter.notice(format!("{path} {fault}"));
    }

    /// The refusal for a write that failed. A full disk also ends the run.
    pub(super) fn not_written(&self, path: &RelPath, error: &std::io::Error) -> Refusal {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let message = format!("{path} was not written: {error}");
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem => {
                self.reporter.lose_draft(message)
            }
            _ => Refusal::Failed(message),
        }
    }
}
