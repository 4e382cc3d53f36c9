//! `yori-code undo`.

use crate::cli::context::Context;
use crate::cli::output::{eprint, note, print, print_json};
use crate::cli::{CommandResult, render};
use crate::config::Config;
use crate::state::retention::Retention;

pub(crate) fn undo(context: &Context, run: Option<&str>, force: bool) -> CommandResult {
    // A typo in the config must not stand between users and their files.
    let host = context.host().or_else(|_| {
        context.host_with(Config {
            store: Retention::UNLIMITED,
            ..Default::default()
        })
    })?;
    let envelope = crate::run::undo(run, force, &host);
    if context.json {
        print_json(&envelope);
        return Ok(envelope.status);
    }
    print(render::trailer::changes(&envelope.changes).join("\n"));
    for notice in &envelope.notices {
        eprint(note(notice));
    }
    if let Some(failure) = &envelope.error {
        eprint(render::failure(failure));
    } else if let Some(undone) = envelope.output["undone"].as_str()
        && let Some(own) = &envelope.run_id
    {
        print(format!(
            "Undid run {undone}. `yori-code undo {own}` brings back what this replaced."
        ));
    }
    Ok(envelope.status)
}
