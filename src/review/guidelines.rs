//! What a `guidelines` input holds: the repository's rule files, such as `AGENTS.md`.
//!
//! They are read through a view, so under the same path, scope and secret rules as any file.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use crate::base::text::escape_line;
use crate::workspace::{ReadError, RelPath, View};

pub(crate) const DEFAULT_NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
pub(crate) const MAX_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Guidelines {
    /// Empty if there are none.
    pub text: String,
    pub notices: Vec<String>,
}

/// The rule files in these folders and in those above them, outermost first. If they are larger
/// than `max_bytes` together, the largest are cut.
pub(crate) fn read(
    view: &View,
    folders: &BTreeSet<RelPath>,
    names: &[&str],
    max_bytes: usize,
) -> Guidelines {
    let mut on_the_way = BTreeSet::from([RelPath::default()]);
    for folder in folders {
        on_the_way.extend(folder.folders());
        on_the_way.insert(folder.clone());
    }
    let mut guidelines = Guidelines::default();
    let mut files = Vec::new();
    for folder in &on_the_way {
        // `CLAUDE.md` is often a link to `AGENTS.md`, or a copy.
        let mut seen = HashSet::new();
        for path in names
            .iter()
            .filter_map(|name| RelPath::new(folder.as_ref().join(name)))
        {
            if view.tree.kind(&path).is_none() {
                continue;
            }
            match view.text(&path) {
                Ok((_, text)) if text.trim().is_empty() || !seen.insert(text.clone()) => {}
                Ok((_, text)) => files.push((path, text)),
                Err(ReadError::Barred(_) | ReadError::Missing | ReadError::Folder) => {}
                Err(error) => guidelines
                    .notices
                    .push(format!("the rule file {path} {error}, and is left out")),
            }
        }
    }
    let share = share_of(
        max_bytes,
        files.iter().map(|(_, text)| text.len()).collect(),
    );
    for (path, text) in files {
        let kept = &text[..text.floor_char_boundary(share)];
        let _ = writeln!(guidelines.text, "=== {} ===", escape_line(path.as_str()));
        // Every line has a gutter, so none can pass for a heading or for the user's words.
        for line in kept.lines() {
            let _ = writeln!(guidelines.text, "> {line}");
        }
        if kept.len() < text.len() {
            guidelines
                .text
                .push_str("[The rest of this file is left out for its size.]\n");
            guidelines.notices.push(format!(
                "the model is given only the first {} of the {} bytes of {path}",
                kept.len(),
                text.len()
            ));
        }
    }
    guidelines
}

/// The most that one file may keep, so that all fit and the small ones stay whole.
fn share_of(mut room: usize, mut sizes: Vec<usize>) -> usize {
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share;
        }
        room -= size;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_does_not_crowd_out_a_small_one() {
        assert_eq!(share_of(100, vec![500, 10, 300]), 45);
        assert_eq!(share_of(100, vec![90, 10]), usize::MAX);
    }
}
