//! `yori-code apply` and `yori-code discard`.

use std::path::Path;

use serde_json::json;

use super::undo::{paths_in_workspace, report, watched};
use crate::base::text::escape_line;
use crate::cli::args::ApplyArgs;
use crate::cli::context::Context;
use crate::cli::{CommandResult, ask, output};
use crate::draft::apply::OnConflict;
use crate::run::HeldRun;
use crate::state::record::note_consent;
use crate::types::Failure;

pub(crate) fn apply(context: &Context, args: ApplyArgs) -> CommandResult {
    let host = context.host_with(Default::default())?;
    let only = paths_in_workspace(context, &args.only)?;
    let held = HeldRun::find(args.run.as_deref(), &only, &host)?;
    let (id, program) = (held.run.id.clone(), &context.program);
    if let Some(branch) = &args.branch {
        let envelope = held.commit(branch, args.message.as_deref())?;
        let done =
            format!("Committed run {id} on the new branch {branch}. Your files are as they were.");
        return report(context, &envelope, &done);
    }
    if let Some(file) = &args.patch {
        return write_patch(context, held, file);
    }
    if let Some(reason) = held.needs_consent() {
        let question = format!("{}\nApply it?", escape_line(&reason));
        if !(args.yes || (ask::can_ask(context) && ask::confirm(&question))) {
            let hint = format!(
                "read it with `{program} show {id}`, and pass --yes; --only PATH takes a part"
            );
            return Err(Failure::refused(reason).hint(hint));
        }
        note_consent(&held.run, "apply --yes")
            .map_err(|error| Failure::cannot_write("the run's record", &error))?;
    }
    let on_conflict = if args.merge {
        OnConflict::Mark
    } else {
        OnConflict::Refuse
    };
    let envelope = watched(|caller| held.apply(on_conflict, caller))?;
    let mut done = if envelope.changes.is_empty() {
        format!("Nothing of run {id} was applied.")
    } else if envelope.output["held"] == json!([]) {
        format!("Applied run {id}.")
    } else {
        format!("Applied a part of run {id}; the rest is still held.")
    };
    if envelope.changes.iter().any(|change| change.undoable) {
        done += &format!(" `{program} undo {id}` takes it back.");
    }
    report(context, &envelope, &done)
}

fn write_patch(context: &Context, held: HeldRun, file: &Path) -> CommandResult {
    let id = held.run.id.clone();
    let (patch, mut envelope) = held.patch()?;
    if file == Path::new("-") {
        if context.json {
            return Err(Failure::refused(
                "--json and `--patch -` cannot both have stdout",
            ));
        }
        output::print_bytes(&patch);
        return report(context, &envelope, "");
    }
    // `--patch src/main.rs`, typed for `--only`, must not cost the user that file.
    let path = context.path(file);
    let is_other = |old: Vec<u8>| !old.is_empty() && !old.starts_with(b"diff --git ");
    if path.is_file() && std::fs::read(&path).is_ok_and(is_other) {
        let refusal = Failure::refused(format!("{} exists, and is no patch", file.display()));
        return Err(refusal.hint("name a new file; --only PATH picks the changes to take"));
    }
    std::fs::write(path, patch).map_err(|error| Failure::cannot_write(file.display(), &error))?;
    envelope.output = json!({"patch": file.to_string_lossy()});
    report(
        context,
        &envelope,
        &format!("Wrote {}. Run {id} is still held.", file.display()),
    )
}

pub(crate) fn discard(context: &Context, run: Option<&str>) -> CommandResult {
    let host = context.host_with(Default::default())?;
    let held = HeldRun::find_to_discard(run, &host)?;
    let done = format!("Discarded run {}.", held.run.id);
    report(context, &watched(|caller| held.discard(caller))?, &done)
}
