//! What a run changed, from its journal: as a unified diff, or as counts of lines.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::base::text::decode;
use crate::cli::output::{GREEN, RED, paint};
use crate::state::store::Objects;
use crate::state::undo::{History, Node};
use crate::workspace::{Encodings, RelPath, Secrets};

/// The run's changes as a unified diff.
pub fn unified(
    history: &History,
    objects: &Objects,
    secrets: &Secrets,
    encodings: &Encodings,
) -> String {
    let text = |path, node| text_of(path, node, objects, secrets, encodings);
    let mut diff = String::new();
    for (path, span) in &history.spans {
        if let (Some(Node::File { mode: old, .. }), Some(Node::File { mode: new, .. })) =
            (&span.original, &span.last)
            && old != new
        {
            diff.push_str(&format!("mode of {path}: {old:o} to {new:o}\n"));
        }
        let name = |side: &str, node: &Option<Node>| {
            if node.is_some() {
                format!("{side}/{path}")
            } else {
                "/dev/null".into()
            }
        };
        let (old, new) = (text(path, &span.original), text(path, &span.last));
        let lines = compare(&old, &new);
        diff.push_str(
            &lines
                .unified_diff()
                .header(&name("a", &span.original), &name("b", &span.last))
                .to_string(),
        );
    }
    diff
}

/// The lines added to and removed from one file, such as `+3 -1`.
pub fn stat(path: &str, history: &History, objects: &Objects) -> Option<String> {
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
    let (old, new) = (text(&span.original)?, text(&span.last)?);
    let lines = compare(&old, &new);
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

fn compare<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(old, new)
}

fn text_of(
    path: &RelPath,
    node: &Option<Node>,
    objects: &Objects,
    secrets: &Secrets,
    encodings: &Encodings,
) -> String {
    match node {
        Some(Node::File { hash, .. }) => match objects.load(hash) {
            Ok(bytes) => {
                let text = encodings.decode(path.as_ref(), &bytes).text;
                if text.contains('\0') {
                    return format!("[binary, {} bytes, {hash}]\n", bytes.len());
                }
                secrets.mask_file(path.as_ref(), &text).text.into_owned()
            }
            Err(error) => format!("[{error}]\n"),
        },
        Some(Node::Link { target }) => format!("[link to {}]\n", target.display()),
        Some(Node::Special) => "[not saved]\n".into(),
        Some(Node::Folder { .. }) | None => String::new(),
    }
}
