//! `yori-code undo`, and what it shares with `apply` and `discard`.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::text::escape_line;
use crate::cli::context::Context;
use crate::cli::output::{eprint, note, print, print_json};
use crate::cli::signals::interruptible;
use crate::cli::{CommandResult, render};
use crate::config::Config;
use crate::run::{Caller, UndoRequest};
use crate::state::retention::Retention;
use crate::types::{Envelope, Event, Failure};
use crate::workspace::{RelPath, real_path};

pub(crate) fn undo(
    context: &Context,
    run: Option<String>,
    only: &[PathBuf],
    force: bool,
) -> CommandResult {
    // A typo in the config must not stand between users and their files.
    let host = context.host().or_else(|_| {
        context.host_with(Config {
            store: Retention::UNLIMITED,
            ..Default::default()
        })
    })?;
    let part = if only.is_empty() { "" } else { "a part of " };
    let only = paths_in_workspace(context, only)?;
    let request = UndoRequest { run, only, force };
    let envelope = watched(|caller| async { Ok(crate::run::undo(request, &host, caller).await) })?;
    let mut done = String::new();
    if let (Some(undone), Some(own)) = (envelope.output["undone"].as_str(), &envelope.run_id) {
        let program = &context.program;
        done = format!(
            "Undid {part}run {undone}. `{program} undo {own}` brings back what this replaced."
        );
    }
    report(context, &envelope, &done)
}

/// Does work that Ctrl-C can stop, and shows its notices as they come.
pub(super) fn watched<F: Future<Output = Result<Envelope, Failure>>>(
    work: impl FnOnce(Caller) -> F,
) -> Result<Envelope, Failure> {
    let sink = Arc::new(|event: &Event| {
        if let Event::Notice { message } = event {
            eprint(note(message));
        }
    });
    interruptible(|interrupted| {
        work(Caller {
            sink,
            ..Caller::silent(interrupted)
        })
    })
}

/// Prints an envelope. `done` is the last line for people.
pub(super) fn report(context: &Context, envelope: &Envelope, done: &str) -> CommandResult {
    if context.json {
        print_json(envelope);
        return Ok(envelope.status);
    }
    if envelope.applied {
        print(render::trailer::changes(&envelope.changes).join("\n"));
    }
    print(escape_line(done));
    for notice in &envelope.notices {
        eprint(note(notice));
    }
    if let Some(failure) = &envelope.error {
        eprint(render::failure(failure));
    }
    Ok(envelope.status)
}

/// The paths of `--only`. They need not exist, and a link is named and not followed.
pub(super) fn paths_in_workspace(
    context: &Context,
    given: &[PathBuf],
) -> Result<Vec<RelPath>, Failure> {
    let mut paths = Vec::new();
    for path in given {
        let whole = context.path(path);
        let real = match (RelPath::new(path), whole.parent(), whole.file_name()) {
            (Some(plain), ..) => real_path(&context.folder).join(plain),
            (None, Some(folder), Some(name)) => real_path(folder).join(name),
            _ => real_path(&whole),
        };
        let inside = real
            .strip_prefix(context.workspace.root())
            .ok()
            .and_then(RelPath::new);
        let outside = || Failure::refused(format!("{} is outside the workspace", path.display()));
        paths.push(inside.ok_or_else(outside)?);
    }
    Ok(paths)
}
