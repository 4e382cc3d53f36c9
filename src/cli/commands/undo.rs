//! `yori-code undo`.

use crate::cli::context::Context;
use crate::cli::output::{say, say_json, tell};
use crate::cli::{Ending, render};
use crate::host::Config;
use crate::retention::Retention;
use crate::text::inert_line;

pub fn undo(context: &Context, run: Option<&str>, force: bool) -> Ending {
    // A typo in the config must not stand between users and their files.
    let host = context
        .host()
        .or_else(|_| context.host_with(Config { store: Retention::UNLIMITED, ..Default::default() }))?;
    let envelope = crate::run::take_back(run, force, &host);
    if context.json {
        say_json(&envelope);
        return Ok(envelope.status);
    }
    say(render::trailer::changes(&envelope.changes).join("\n"));
    envelope.notices.iter().for_each(|notice| tell(format!("note: {}", inert_line(notice))));
    match (&envelope.error, envelope.output["undone"].as_str().zip(envelope.run_id.as_ref())) {
        (Some(failure), _) => tell(render::failure(failure)),
        (None, ids) => say(ids
            .map(|(undone, own)| {
                format!("Undid run {undone}. `yori-code undo {own}` brings back what this replaced.")
            })
            .unwrap_or_default()),
    }
    Ok(envelope.status)
}
