//! What a run changed, from its journal and from what it holds.

use crate::base::diff;
use crate::config::Host;
use crate::state::changes::{ChangeSet, PathChange};
use crate::state::held::{Held, Release};
use crate::state::record::Record;
use crate::state::store::{Objects, RunFolder};
use crate::state::undo::{History, Node};
use crate::types::Failure;
use crate::workspace::{Encodings, RelPath, Secrets};

#[derive(Default)]
pub(crate) struct RunChanges {
    /// Applied or held.
    pub set: ChangeSet,
    pub held: bool,
    pub released: Option<Release>,
    pub undone: bool,
    /// Some of its changes are, or after a kill may be, in the workspace.
    pub is_in_workspace: bool,
}

impl RunChanges {
    pub(crate) fn read(run: &RunFolder) -> Result<RunChanges, Failure> {
        let history = history_of(run)?;
        let mut set = history.change_set();
        let is_in_workspace = !history.undone && !set.is_empty();
        if let Some(mut held) = held_of(run)? {
            set.saved.append(&mut held.changes.saved);
            set.unsaved.append(&mut held.changes.unsaved);
        }
        Ok(RunChanges {
            set,
            held: run.is_held(),
            released: run.release(),
            undone: history.undone,
            is_in_workspace,
        })
    }

    /// Why neither the workspace nor a later run has what this run did to files, if that is so.
    pub(crate) fn why_gone(&self) -> Option<&'static str> {
        match self.released {
            _ if self.held => None,
            Some(Release::Discarded) => Some("were discarded"),
            Some(Release::Continued | Release::Committed) => None,
            None if self.undone => Some("were undone"),
            None => None,
        }
    }

    /// What follows a run's status or its count of changes.
    pub(crate) fn mark(&self) -> String {
        if self.held && self.is_in_workspace {
            ", held and partly applied".into()
        } else if self.held {
            ", held".into()
        } else if self.undone {
            ", undone".into()
        } else {
            self.released
                .map(|how| format!(", {how}"))
                .unwrap_or_default()
        }
    }

    /// A unified diff, with secrets masked.
    pub(crate) fn diff(&self, record: &Record, host: &Host) -> Result<String, Failure> {
        if self.set.saved.is_empty() {
            return Ok(String::new());
        }
        let secrets = Secrets::discover(&host.workspace, host.keys(), &[])?;
        let encodings = host.encodings(&record.start.encodings)?;
        let objects = host.store()?.objects();
        let text = |path, node| text_of(path, node, &objects, &secrets, &encodings);
        let mut diff = String::new();
        for (path, PathChange { before, after, .. }) in &self.set.saved {
            if let (Some(Node::File { mode: old, .. }), Some(Node::File { mode: new, .. })) =
                (before, after)
                && old != new
            {
                diff += &format!("mode of {path}: {old:o} to {new:o}\n");
            }
            let name = |side: &str, node: &Option<Node>| match node {
                Some(_) => format!("{side}/{path}"),
                None => "/dev/null".into(),
            };
            let (old, new) = (text(path, before), text(path, after));
            let lines = diff::lines(&old, &new);
            let mut unified = lines.unified_diff();
            diff += &unified
                .header(&name("a", before), &name("b", after))
                .to_string();
        }
        Ok(diff)
    }
}

/// The changes at and below the paths that `--only` named. With no paths, all of them.
pub(super) fn only(
    changes: &ChangeSet,
    paths: &[RelPath],
    run: &RunFolder,
) -> Result<ChangeSet, Failure> {
    for named in paths {
        if !changes.paths().any(|path| path.starts_with(named)) {
            let refusal = Failure::refused(format!("run {} has no change left at {named}", run.id));
            return Err(refusal.hint(format!("`yori-code show {}` lists its changes", run.id)));
        }
    }
    Ok(changes.part(|path| paths.is_empty() || paths.iter().any(|named| path.starts_with(named))))
}

pub(super) fn held_of(run: &RunFolder) -> Result<Option<Held>, Failure> {
    Held::read(run).map_err(|error| cannot_read("held changes", run, &error))
}

pub(super) fn history_of(run: &RunFolder) -> Result<History, Failure> {
    History::of(run).map_err(|error| cannot_read("journal", run, &error))
}

fn cannot_read(what: &str, run: &RunFolder, error: &std::io::Error) -> Failure {
    Failure::refused(format!("cannot read the {what} of run {}: {error}", run.id))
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
