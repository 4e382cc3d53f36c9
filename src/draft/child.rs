//! A draft of a draft, for one item of a fan-out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::apply::ApplyError;
use super::{Draft, DraftOrigin, MAX_CHANGED_FILE_BYTES, PendingDraft};
use crate::base::text::sha256;
use crate::types::{Change, Failure};
use crate::workspace::{RelPath, View};

impl Draft {
    pub(crate) fn is_child(&self) -> bool {
        self.origin.parent.is_some()
    }

    /// Nothing may be merged into this draft until the child has been made.
    pub(crate) fn begin_child(self: &Arc<Self>) -> Result<PendingDraft, Failure> {
        let origin = &self.origin;
        Ok(PendingDraft::begin(DraftOrigin {
            view: View {
                tree: Arc::new(self.tree()?),
                rules: origin.view.rules.clone(),
            },
            scope: origin.scope.clone(),
            parent: Some(self.clone()),
            store: origin.store.clone(),
            // No run goes on from a child, so the next item takes its folder first.
            run: String::new(),
            continues: Vec::new(),
            held: None,
            began: SystemTime::now(),
            sandbox: origin.sandbox.clone(),
            has_shell: origin.has_shell,
            is_relocated: origin.is_relocated,
            keep_changes: None,
            sink: origin.sink.clone(),
            cancelled: CancellationToken::new(),
        }))
    }

    /// For each of these files that differs from the draft's source, a hash of what the source has.
    pub(crate) fn originals(&self, changes: &[Change]) -> BTreeMap<String, String> {
        let mut originals = BTreeMap::new();
        for path in changes
            .iter()
            .filter_map(|change| RelPath::new(&change.path))
        {
            let original = hash(self.origin.view.tree.read(&path, MAX_CHANGED_FILE_BYTES));
            if original != hash(self.read(&path)) {
                originals.insert(path.to_string(), original);
            }
        }
        originals
    }

    /// Whether any file is again as [`Draft::originals`] found it, so that its change is gone.
    pub(crate) fn has_any_of(&self, originals: &BTreeMap<String, String>) -> bool {
        originals.iter().any(|(path, original)| {
            RelPath::new(path).is_some_and(|path| hash(self.read(&path)) == *original)
        })
    }

    /// Merges all of a child's changes, or none. What it wrote where git ignores stays behind.
    pub(crate) fn take_in_child(&self, child: &Draft) -> Result<(), ApplyError> {
        let objects = self.origin.store.objects();
        let harvest = child.harvest(&objects, None).map_err(ApplyError::Store)?;
        self.take_in(&harvest.changes, &objects)
    }
}

/// Empty where there is no file.
fn hash(content: std::io::Result<Vec<u8>>) -> String {
    content.map(sha256).unwrap_or_default()
}
