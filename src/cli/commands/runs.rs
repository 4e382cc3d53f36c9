//! `yori-code runs`.

use serde_json::{Value, json};

use crate::base::json::one_or_many;
use crate::base::text::escape_line;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json};
use crate::cli::render::{cut, heading, table};
use crate::state::record::Record;
use crate::state::undo::History;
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
        let history = History::of(&run).unwrap_or_default();
        let start = &record.start;
        let status = record.state(&run);
        let changes = history.changes().len();
        let changed = format!("{changes}{}", if history.undone { ", undone" } else { "" });
        rows.push(vec![
            run.id.clone(),
            escape_line(&start.capability),
            status.clone(),
            changed,
            cut(&escape_line(input_text(&record).trim()), 22),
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
            "undone": history.undone,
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

/// What a run was about, followed by the text of its inputs.
fn input_text(record: &Record) -> String {
    let mut texts = Vec::from_iter(record.start.about.as_deref());
    if let Some(inputs) = record.start.inputs.as_object() {
        for input in inputs.values() {
            texts.extend(one_or_many(input).iter().filter_map(Value::as_str));
        }
    }
    texts.join(" ")
}
