//! What a run changed in a file, as counts of lines.

use similar::ChangeTag;

use crate::base::diff;
use crate::base::text::decode;
use crate::cli::output::{GREEN, RED, paint};
use crate::state::changes::ChangeSet;
use crate::state::store::Objects;
use crate::state::undo::Node;
use crate::workspace::RelPath;

/// The lines added to and removed from one file, such as `+3 -1`.
pub(crate) fn stat(path: &str, set: &ChangeSet, objects: &Objects) -> Option<String> {
    let change = set.saved.get(&RelPath::new(path)?)?;
    let text = |node: &Option<Node>| match node {
        Some(Node::File { hash, .. }) => {
            let text = decode(&objects.load(hash).ok()?).0.into_owned();
            if text.contains('\0') {
                None
            } else {
                Some(text)
            }
        }
        Some(_) => None,
        None => Some(String::new()),
    };
    let old = text(&change.before)?;
    let new = text(&change.after)?;
    let lines = diff::lines(&old, &new);
    let total = |tag| {
        lines
            .iter_all_changes()
            .filter(|line| line.tag() == tag)
            .count()
    };
    let added = paint(GREEN, format!("+{}", total(ChangeTag::Insert)));
    let removed = paint(RED, format!("-{}", total(ChangeTag::Delete)));
    Some(format!("{added} {removed}"))
}
