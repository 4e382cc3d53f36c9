//! A run's use of its draft: beginning it, and handing over its changes at the end.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::CompiledRun;
use super::applying::{self, Proposal, not_saved};
use super::lifecycle::Run;
use crate::base::text::{clip, escape_line};
use crate::config::Policy;
use crate::draft::{Draft, DraftOrigin, Harvest, KeepChanges, PendingDraft};
use crate::gate::SharedByGates;
use crate::state::changes::ChangeSet;
use crate::state::held::{Held, HeldSoFar};
use crate::state::store::{Objects, RunFolder, Store};
use crate::types::{Envelope, Failure, Scope, Sink};
use crate::workspace::{Tree, View};

/// How long a run waits for a copy that it has cancelled.
const PATIENCE: Duration = Duration::from_secs(2);

/// What a run's draft is to hold.
pub(super) struct DraftSource {
    view: View,
    scope: Scope,
}

impl CompiledRun {
    pub(super) fn writes(&self) -> bool {
        self.stages().iter().any(|stage| stage.writes())
    }

    /// The scope of each stage that can run commands.
    fn scopes_of_shells(&self) -> Vec<&Scope> {
        let plans = self.stages().into_iter().flat_map(|stage| stage.plans());
        let with_shell = plans.filter(|plan| plan.shell.is_some());
        with_shell.map(|plan| &plan.contract.scope).collect()
    }

    /// The manifests that were run by their path, and the changed paths that a policy protects.
    fn also_protected(&self, changes: &ChangeSet) -> Vec<PathBuf> {
        let mut paths = self.catalog.named_paths();
        for policy in self.spec.options.flags.policies.iter().map(Policy::paths) {
            let protected = changes
                .paths()
                .filter(|path| policy.protects(path.as_ref(), false));
            paths.extend(protected.map(|path| PathBuf::from(path.as_str())));
        }
        paths
    }

    /// The run whose held changes this one goes on with. One that cannot write leaves them held.
    pub(super) fn held_run(&self) -> Option<&RunFolder> {
        let earlier = self.earlier.as_ref()?.last_to_change();
        (has_unapplied_changes(earlier) && self.writes()).then_some(earlier)
    }

    /// `None` if the run can neither write nor run a command.
    pub(super) fn draft_source(&self) -> Result<Option<DraftSource>, Failure> {
        let shells = self.scopes_of_shells();
        if shells.is_empty() && !self.writes() {
            return Ok(None);
        }
        // The draft holds what any stage may read, so it keeps the limits that all of them have.
        let plans: Vec<_> = self
            .stages()
            .into_iter()
            .flat_map(|stage| stage.plans())
            .collect();
        let scopes: Vec<_> = plans
            .iter()
            .map(|plan| plan.contract.scope.at_its_widest())
            .collect();
        let mut scope = Scope {
            read: scopes[0].read.clone(),
            deny: scopes[0].deny.clone(),
            scratch: shells
                .iter()
                .flat_map(|scope| scope.scratch.clone())
                .collect(),
            ..Scope::default()
        };
        for other in &scopes {
            scope.read.retain(|layer| other.read.contains(layer));
            scope.deny.retain(|layer| other.deny.contains(layer));
        }
        let tree = Tree::on_disk(&self.host.workspace)?;
        Ok(Some(DraftSource {
            view: self.view_in_scope(&scope, plans[0], tree)?,
            scope,
        }))
    }

    /// Has each change written down as it is accepted, so that a killed run is held.
    fn keep_changes(self: &Arc<Self>, run: RunFolder) -> KeepChanges {
        let (compiled, so_far) = (self.clone(), Mutex::new(HeldSoFar::new(run)));
        Box::new(move |changes| {
            let commit = compiled.secrets.head_commit().map(String::from);
            let also_protected = compiled.also_protected(&changes);
            let mut so_far = so_far.lock().expect("no holder panics");
            so_far.add(&Held::new(changes, commit, also_protected))
        })
    }

    pub(super) fn begin_draft(
        self: &Arc<Self>,
        source: DraftSource,
        store: Store,
        run: &str,
        sink: Sink,
    ) -> PendingDraft {
        let shells = self.scopes_of_shells();
        let can_share = shells
            .iter()
            .all(|scope| scope.reads_the_same(&source.scope));
        let host = self.host.clone();
        let earlier = self
            .earlier
            .iter()
            .flat_map(|runs| runs.since_last_to_change());
        // A run that cannot write leaves a held run's draft alone.
        let continues = earlier.filter(|run| self.writes() || !has_unapplied_changes(run));
        PendingDraft::begin(DraftOrigin {
            view: source.view,
            scope: source.scope,
            parent: None,
            keep_changes: self.writes().then(|| self.keep_changes(store.run(run))),
            store,
            run: run.into(),
            continues: continues.map(|run| run.id.clone()).collect(),
            held: self.held_run().cloned(),
            began: self.began,
            sandbox: Arc::new(move || {
                host.sandbox()
                    .ok()
                    .filter(|sandbox| can_share && sandbox.has_layer())
                    .cloned()
            }),
            has_shell: !shells.is_empty(),
            is_relocated: !shells.is_empty()
                && self
                    .host
                    .sandbox()
                    .is_ok_and(|sandbox| !sandbox.has_mounts()),
            sink,
            cancelled: CancellationToken::new(),
        })
    }
}

impl Run<'_> {
    /// Applies or holds what the run has changed, once every stage has ended. Gives the number of
    /// bytes that were saved for that.
    pub(super) async fn conclude_draft(
        &self,
        compiled: &CompiledRun,
        envelope: &mut Envelope,
    ) -> u64 {
        let Some(pending) = &self.shared.draft else {
            return 0;
        };
        pending.cancel();
        let made = tokio::time::timeout(PATIENCE, pending.ready()).await;
        let draft = made.ok().and_then(Result::ok);
        let Some((store, folder)) = self.record() else {
            return 0;
        };
        let objects = store.objects();
        let (shared, own) = (self.shared.clone(), draft.clone());
        let saving = tokio::task::spawn_blocking(move || {
            let saved = own.map(|draft| save(&shared, &draft, &objects));
            saved
                .transpose()
                .map(|saved| (saved.unwrap_or_default(), objects))
        });
        let (harvest, objects) = match saving.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(saved) => saved,
            Err(error) => {
                envelope.fail(not_saved(&error));
                return 0;
            }
        };
        if !compiled.writes() {
            return 0;
        }
        if let Some(notice) = what_is_left(harvest.left, compiled.spec.options.flags.consent) {
            self.notice(notice);
        }
        let also_protected = compiled.also_protected(&harvest.changes);
        let proposal = Proposal {
            changes: harvest.changes,
            objects,
            commit: draft.as_ref().and_then(|draft| draft.commit.clone()),
            hold: compiled.spec.options.hold,
            may_change_protected: compiled.spec.options.flags.consent,
            also_protected,
            continues: compiled.held_run().filter(|_| draft.is_some()).cloned(),
        };
        let concluding = applying::conclude(
            self.host,
            folder,
            proposal,
            &self.sink,
            &self.cancellation,
            envelope,
        );
        harvest.kept_bytes + concluding.await
    }
}

fn save(shared: &SharedByGates, draft: &Draft, objects: &Objects) -> std::io::Result<Harvest> {
    let harvest = shared.harvest(draft, objects)?;
    // If this fails, a later run only has more to copy.
    let _ = draft.put_away();
    Ok(harvest)
}

fn what_is_left(paths: impl IntoIterator<Item = PathBuf>, has_consent: bool) -> Option<String> {
    let names: Vec<_> = paths
        .into_iter()
        .map(|path| escape_line(&path.to_string_lossy()))
        .collect();
    if names.is_empty() {
        return None;
    }
    let names = names.join(", ");
    let remedy = if has_consent {
        "; it is private, hidden or outside what the contract grants"
    } else {
        "; --continue keeps it, and --yes applies ignored files"
    };
    Some(format!(
        "what commands changed where git ignores stays in the run's draft: {}{remedy}",
        clip(&names, 400)
    ))
}

/// Whether the run is held, or its changes have gone only to a branch. If that cannot be read,
/// making the draft will say so.
pub(super) fn has_unapplied_changes(run: &RunFolder) -> bool {
    run.is_held() || !matches!(Held::read(run), Ok(None))
}
