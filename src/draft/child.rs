//! A draft of a draft, for one item of a fan-out.

use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::apply::ApplyError;
use super::{Draft, Origin, PendingDraft};
use crate::types::Failure;
use crate::workspace::View;

impl Draft {
    /// Nothing may be merged into this draft until the child has been made.
    pub(crate) fn begin_child(self: &Arc<Self>) -> Result<PendingDraft, Failure> {
        let origin = &self.origin;
        Ok(PendingDraft::begin(Origin {
            view: View {
                tree: Arc::new(self.tree()?),
                rules: origin.view.rules.clone(),
            },
            scope: origin.scope.clone(),
            parent: Some(self.clone()),
            store: origin.store.clone(),
            // No run goes on from a child, so the next item takes its folder first.
            run: String::new(),
            continues: None,
            began: SystemTime::now(),
            sandbox: origin.sandbox.clone(),
            has_shell: origin.has_shell,
            is_relocated: origin.is_relocated,
            sink: origin.sink.clone(),
            cancelled: CancellationToken::new(),
        }))
    }

    /// Merges all of a child's changes, or none. What it wrote where git ignores stays behind.
    pub(crate) fn take_in_child(&self, child: &Draft) -> Result<(), ApplyError> {
        let objects = self.origin.store.objects();
        let harvest = child.harvest(&objects, None).map_err(ApplyError::Store)?;
        self.take_in(&harvest.changes, &objects)
    }
}
