//! `yori-code dismiss`.

use serde::Deserialize;
use serde_json::json;

use crate::base::atomic::{self, Readers};
use crate::base::text::escape_line;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, escape_json, note, print, print_json};
use crate::review::baseline::{Baseline, WORKSPACE_FILE};
use crate::review::findings::{Finding, Report};
use crate::review::remember_dismissal;
use crate::state::record::Record;
use crate::state::store::Store;
use crate::types::{Failure, Status};
use crate::workspace::real_path;

pub(crate) fn dismiss(context: &Context, id: &str, reason: &str) -> CommandResult {
    let reason = reason.trim();
    if reason.is_empty() {
        return Err(Failure::refused("the reason is empty")
            .hint("say why the finding is mistaken or accepted; later reviews are told"));
    }
    let host = context.host_with(Default::default())?;
    let (finding, reported) = find(&host.store()?, id.trim())?;
    let path = context.workspace.root().join(WORKSPACE_FILE);
    // A repository could use a link to have another of the user's files replaced.
    if real_path(&path) != path {
        return Err(
            Failure::refused(format!("{WORKSPACE_FILE} is behind a link"))
                .hint("make it an ordinary file in an ordinary folder"),
        );
    }
    let mut baseline = Baseline::in_workspace(&context.workspace.basic_view()?)?;
    baseline.dismiss(&finding, &reported, reason);
    let text = escape_json(format!("{:#}\n", json!(baseline)));
    std::fs::create_dir_all(path.parent().unwrap_or(&path))
        .and_then(|()| atomic::replace(&path, text, Readers::Default))
        .map_err(|error| Failure::cannot_write(WORKSPACE_FILE, &error))?;
    if let Err(error) =
        remember_dismissal(&host.store()?, &host.workspace, &finding, &reported, reason)
    {
        eprint(note(&format!(
            "once committed, this counts for a change only after it is merged: {error}"
        )));
    }
    if context.json {
        print_json(&json!({"dismissed": finding, "reason": reason, "file": WORKSPACE_FILE}));
    } else {
        let place = finding.place();
        let title = &finding.title;
        print(escape_line(&format!("Dismissed {place}: {title}")));
        print(format!(
            "Commit {WORKSPACE_FILE} to share that with your team."
        ));
    }
    Ok(Status::Ok)
}

/// The finding as the newest run that reported it has it, and all findings of that review.
fn find(store: &Store, id: &str) -> Result<(Finding, Vec<Finding>), Failure> {
    for run in store.runs() {
        if let Ok(record) = Record::read(&run)
            && let Some(envelope) = record.outcome
            && !id.is_empty()
        {
            for output in envelope.outputs() {
                if let Ok(report) = Report::deserialize(output)
                    && let Some(finding) = report.still_open().find(|finding| finding.id == id)
                {
                    return Ok((finding.clone(), report.still_open().cloned().collect()));
                }
            }
        }
    }
    let message = format!("no review of this workspace has a finding `{id}`");
    Err(Failure::refused(message).hint("run the review here; it shows each finding's id"))
}
