//! A command where the machine has no layer. It sees the real workspace, read-only unless the user
//! consented, and then the workspace is compared before and after it.

use std::io;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::cannot_run;
use super::command::Ran;
use super::mounts::Layout;
use crate::gate::{Gate, Refusal};
use crate::state::undo::Snapshot;
use crate::types::{Clause, PassId};

impl Gate {
    pub(super) async fn run_directly(
        self: &Arc<Self>,
        pass: &PassId,
        words: Vec<String>,
        abandoned: CancellationToken,
    ) -> Result<Ran, Refusal> {
        if !self.plan.shell_writes() {
            return self.run_on_mounts(pass, words, abandoned).await;
        }
        let before = self.off_thread(Gate::before_writing_command).await?;
        let result = self.run_on_mounts(pass, words, abandoned).await;
        self.off_thread(move |gate| gate.after_writing_command(&before))
            .await?;
        result
    }

    /// The layout ends with it, so its mount points are gone before the workspace is compared.
    async fn run_on_mounts(
        self: &Arc<Self>,
        pass: &PassId,
        words: Vec<String>,
        abandoned: CancellationToken,
    ) -> Result<Ran, Refusal> {
        let layout = self
            .off_thread(|gate| Layout::of(gate, gate.shell().throwaway.path()).map_err(cannot_run))
            .await?;
        let ran = self
            .run_in_sandbox(pass, words, layout.rules.clone(), abandoned)
            .await;
        ran.map_err(cannot_run)
    }

    fn before_writing_command(&self) -> Result<Snapshot, Refusal> {
        let mut journal = self.journal()?;
        for folder in self.writable_folders() {
            journal
                .make_folders(&folder)
                .map_err(|error| self.unsaved(&error))?;
        }
        journal
            .before_command(&self.view, &self.plan.contract.scope)
            .map_err(|error| self.unsaved(&error))
    }

    /// Denies the command if it made something at a path that it may not write.
    fn after_writing_command(&self, before: &Snapshot) -> Result<(), Refusal> {
        let moved = self.journal()?.after_command(&self.view, before);
        let mut result = Ok(());
        for (path, place) in moved.map_err(|error| self.unsaved(&error))? {
            let rules = &self.view.rules;
            let barrier = rules
                .may_change(&path, true)
                .and(rules.may_change(&path, false))
                .err();
            let (path, place) = (path.display(), place.display());
            let message = format!(
                "{path} appeared during a command that may not write it; it was moved to {place}"
            );
            self.notice(message);
            result = Err(Refusal::Denied {
                clause: barrier.map_or(Clause::Secrets, |barrier| barrier.clause()),
                why: format!("the command ran, but {path}, which it made, was taken away"),
            });
        }
        result
    }

    fn unsaved(&self, error: &io::Error) -> Refusal {
        self.break_down(format!("the workspace cannot be saved for undo: {error}"))
    }
}
