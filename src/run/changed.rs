//! What a run changed, from its journal.

use crate::base::diff;
use crate::config::Host;
use crate::state::record::Record;
use crate::state::store::{Objects, RunFolder};
use crate::state::undo::{History, Node};
use crate::types::{Change, Failure};
use crate::workspace::{Encodings, RelPath, Secrets};

pub(crate) struct Changed {
    pub changes: Vec<Change>,
    pub undone: bool,
    /// A unified diff, with secrets masked.
    pub diff: String,
}

impl Changed {
    pub(crate) fn of(run: &RunFolder, record: &Record, host: &Host) -> Result<Changed, Failure> {
        let history = history_of(run)?;
        let mut diff = String::new();
        if !history.spans.is_empty() {
            let objects = host.store()?.objects();
            let secrets = Secrets::discover(&host.workspace, host.keys(), &[])?;
            let encodings = host.encodings(&record.start.encodings)?;
            diff = unified(&history, &objects, &secrets, &encodings);
        }
        Ok(Changed {
            changes: history.changes(),
            undone: history.undone,
            diff,
        })
    }
}

pub(super) fn history_of(run: &RunFolder) -> Result<History, Failure> {
    History::of(run).map_err(|error| {
        Failure::refused(format!(
            "cannot read the journal of run {}: {error}",
            run.id
        ))
    })
}

fn unified(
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
        let lines = diff::lines(&old, &new);
        diff.push_str(
            &lines
                .unified_diff()
                .header(&name("a", &span.original), &name("b", &span.last))
                .to_string(),
        );
    }
    diff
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
