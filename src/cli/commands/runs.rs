//! `yori-code runs`.

use serde_json::json;

use crate::base::text::escape_line;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json};
use crate::cli::render::{cut, heading, table};
use crate::run::RunChanges;
use crate::state::record::Record;
use crate::types::Status;

pub(crate) fn runs(context: &Context) -> CommandResult {
    let mut rows = vec![heading(&[
        "RUN",
        "CAPABILITY",
        "STATUS",
        "CHANGES",
        "INPUT",
    ])];
    let mut listed = Vec::new();
    for run in context.host_with(Default::default())?.store()?.runs() {
        let record = match Record::read(&run) {
            Ok(record) => record,
            Err(failure) => {
                eprint(format!("warning: {}", escape_line(&failure.message)));
                continue;
            }
        };
        let changed = RunChanges::read(&run).unwrap_or_else(|failure| {
            eprint(format!("warning: {}", escape_line(&failure.message)));
            RunChanges::default()
        });
        let start = &record.start;
        let status = record.state(&run);
        let changes = changed.set.list().len();
        rows.push(vec![
            run.id.clone(),
            escape_line(&start.capability),
            status.clone(),
            format!("{changes}{}", changed.mark()),
            cut(&escape_line(record.input_text().trim()), 22),
        ]);
        let outcome = record.outcome.as_ref();
        listed.push(json!({
            "run_id": run.id,
            "started": start.started,
            "capability": start.capability,
            "status": status,
            "about": start.about,
            "backend": outcome.map(|envelope| &envelope.backend),
            "usage": outcome.map(|envelope| envelope.usage),
            "changes": changes,
            "held": changed.held,
            "undone": changed.undone,
        }));
    }
    if context.json {
        print_json(&listed);
    } else if listed.is_empty() {
        print("This workspace has no runs.");
    } else {
        print(table(&rows, usize::MAX));
    }
    Ok(Status::Ok)
}
