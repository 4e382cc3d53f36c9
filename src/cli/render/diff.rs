//! What a run changed in a file, as counts of lines.

use similar::ChangeTag;

use crate::base::diff;
use crate::base::text::decode;
use crate::cli::output::{GREEN, RED, paint};
use crate::state::store::Objects;
use crate::state::undo::{History, Node};
use crate::workspace::RelPath;

/// The lines added to and removed from one file, such as `+3 -1`.
pub(crate) fn stat(path: &str, history: &History, objects: &Objects) -> Option<String> {
    let span = history.spans.get(&RelPath::new(path)?)?;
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
    let old = text(&span.original)?;
    let new = text(&span.last)?;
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
