//! `yori-code runs`.

use serde_json::{Value, json};

use crate::cli::Ending;
use crate::cli::context::Context;
use crate::cli::output::{say, say_json, tell};
use crate::cli::render::{cut, table};
use crate::json::one_or_many;
use crate::outcome::Status;
use crate::record::Record;
use crate::text::inert_line;
use crate::undo::History;

pub fn runs(context: &Context) -> Ending {
    let mut rows = vec![["RUN", "CAPABILITY", "STATUS", "CHANGES", "INPUT"].map(String::from).into()];
    let mut listed = Vec::new();
    for run in context.host_with(Default::default())?.store()?.runs() {
        let Ok(record) = Record::read(&run)
            .inspect_err(|failure| tell(format!("warning: {}", inert_line(&failure.message))))
        else {
            continue;
        };
        let history = History::of(&run).unwrap_or_default();
        let (start, status, changes) = (&record.start, record.state(&run), history.changes().len());
        let texts =
            start.inputs.as_object().into_iter().flat_map(|inputs| inputs.values()).flat_map(one_or_many);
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
            inert_line(&start.capability),
            status.clone(),
            changed,
            cut(&inert_line(input.trim()), 22),
        ]);
        let outcome = record.outcome.as_ref();
        listed.push(json!({
            "run_id": run.id, "started": start.started, "capability": start.capability, "status": status, "about": start.about,
            "backend": outcome.map(|envelope| &envelope.backend), "usage": outcome.map(|envelope| envelope.usage),
            "changes": changes, "undone": history.undone,
        }));
    }
    match (context.json, listed.is_empty()) {
        (true, _) => say_json(&listed),
        (false, true) => say("This workspace has no runs."),
        (false, false) => say(table(&rows, usize::MAX)),
    }
    Ok(Status::Ok)
}
