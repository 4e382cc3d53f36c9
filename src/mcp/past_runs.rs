//! The tools `show` and `undo`. They reach only the runs of this server, since the user's other
//! runs may have had rights that its caller lacks.

use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::tools::object;
use crate::base::text::clip;
use crate::config::Host;
use crate::run;
use crate::state::record::Record;
use crate::state::undo::History;
use crate::types::{Envelope, Failure};

pub(crate) const SHOW: &str = "show";
pub(crate) const UNDO: &str = "undo";
const MAX_DIFF_BYTES: usize = 200_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    run: Option<String>,
}

pub(crate) fn tools() -> [Tool; 2] {
    let run = json!({
        "type": "string",
        "description": "A result's run_id. Default: the last run that changed files",
    });
    let input =
        json!({"type": "object", "properties": {"run": run}, "additionalProperties": false});
    let tool = |name, description| {
        let hints = ToolAnnotations::new()
            .read_only(name == SHOW)
            .destructive(false)
            .open_world(false);
        Tool::new(name, description, object(input.clone())).with_annotations(hints)
    };
    [
        tool(
            SHOW,
            "Show what a run of this server changed, as a unified diff.",
        ),
        tool(
            UNDO,
            "Take back the changes of a run of this server. It refuses if a file has changed since.",
        ),
    ]
}

/// The id of the run that the arguments name. `runs` are those that this server carried out.
pub(crate) fn choose(
    runs: &[String],
    arguments: Map<String, Value>,
    host: &Host,
) -> Result<String, Failure> {
    let arguments =
        Arguments::deserialize(arguments).map_err(|error| Failure::refused(error.to_string()))?;
    let Some(id) = arguments.run else {
        // Ask the store, since the user may have undone a run from the command line.
        let store = host.store()?;
        let has_changes = |id: &&String| {
            let history = store
                .find_run(id)
                .ok()
                .and_then(|run| History::of(&run).ok());
            history.is_some_and(|history| !history.undone && !history.changes().is_empty())
        };
        return runs
            .iter()
            .rfind(has_changes)
            .cloned()
            .ok_or_else(|| Failure::refused("no run of this server has changes left"));
    };
    if runs.contains(&id) {
        return Ok(id);
    }
    let refusal = Failure::refused(format!(
        "this server did not carry out a run `{}`",
        clip(&id, 80)
    ));
    Err(refusal.hint("the user can reach every run, with `yori-code show` and `yori-code undo`"))
}

pub(crate) fn show(id: &str, host: &Host) -> Result<Envelope, Failure> {
    let folder = host.store()?.find_run(id)?;
    let changed = run::Changed::of(&folder, &Record::read(&folder)?, host)?;
    let mut envelope = Envelope {
        capability: Some(SHOW.into()),
        run_id: Some(id.into()),
        changes: changed.changes,
        ..Envelope::default()
    };
    if changed.diff.len() > MAX_DIFF_BYTES {
        envelope.notices.push(format!(
            "the diff is cut; `yori-code show {id}` prints all of it"
        ));
    }
    envelope.output =
        json!({"undone": changed.undone, "diff": clip(&changed.diff, MAX_DIFF_BYTES)});
    Ok(envelope)
}
