//! `yori-code runs`.

use serde_json::{Value, json};

use crate::base::json::one_or_many;
use crate::base::text::escape_line;
use crate::cli::CommandResult;
use crate::cli::context::Context;
use crate::cli::output::{eprint, print, print_json};
use crate::cli::render::{cut, table};
use crate::state::record::Record;
use crate::state::undo::History;
use crate::types::Status;

pub fn runs(context: &Context) -> CommandResult {
    let mut rows = vec![
        ["RUN", "CAPABILITY", "STATUS", "CHANGES", "INPUT"]
            .map(String::from)
            .into(),
    ];
    let mut listed = Vec::new();
    for run in context.host_with(Default::default())?.store()?.runs() {
        let Ok(record) = Record::read(&run)
            .inspect_err(|failure| eprint(format!("warning: {}", escape_line(&failure.message))))
        else {
            continue;
        };
        let history = History::of(&run).unwrap_or_default();
        let (start, status, changes) = (&record.start, record.state(&run), history.changes().len());
        let texts = start
            .inputs
            .as_object()
            .into_iter()
            .flat_map(|inputs| inputs.values())
            .flat_map(one_or_many);
        let input = start
            .about
            .as_deref()
            .into_iter()
            .chain(texts.filter_map(Value::as_str))
            .collect::<Vec<_>>()
            .join(" ");
        let changed = format!("{changes}{}", if history.undone { ", undone" } else { "" });
        rows.push(vec![
            run.id.clone(),
            escape_line(&start.capability),
            status.clone(),
            changed,
            cut(&escape_line(input.trim()), 22),
        ]);
        let outcome = record.outcome.as_ref();
        listed.push(json!({
            "run_id": run.id, "started": start.started, "capability": start.capability, "status": status, "about": start.about,
            "backend": outcome.map(|envelope| &envelope.backend), "usage": outcome.map(|envelope| envelope.usage),
            "changes": changes, "undone": history.undone,
        }));
    }
    match (context.json, listed.is_empty()) {
        (true, _) => print_json(&listed),
        (false, true) => print("This workspace has no runs."),
        (false, false) => print(table(&rows, usize::MAX)),
    }
    Ok(Status::Ok)
}
