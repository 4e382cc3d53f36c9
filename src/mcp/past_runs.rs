//! The tools `show`, `apply`, `discard` and `undo`. They reach only the runs of this server, since
//! the user's other runs may have had rights that its caller lacks.

use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::tools::object;
use crate::base::text::clip;
use crate::config::Host;
use crate::draft::apply::OnConflict;
use crate::run::{self, Caller, HeldRun, RunChanges, UndoRequest};
use crate::state::record::Record;
use crate::state::store::RunFolder;
use crate::state::undo::History;
use crate::types::{Envelope, Failure};
use crate::workspace::RelPath;

const MAX_DIFF_BYTES: usize = 200_000;

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum PastRunTool {
    Show,
    Apply,
    Discard,
    Undo,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PastRunArguments {
    run: Option<String>,
    #[serde(default)]
    only: Vec<RelPath>,
}

impl PastRunTool {
    pub(crate) fn all() -> impl Iterator<Item = Tool> {
        PastRunTool::iter().map(PastRunTool::describe)
    }

    fn takes_a_part(self) -> bool {
        matches!(self, PastRunTool::Apply | PastRunTool::Undo)
    }

    fn describe(self) -> Tool {
        let (description, default) = match self {
            PastRunTool::Show => (
                "Show what a run of this server changed or holds, as a unified diff.",
                "has changes",
            ),
            PastRunTool::Apply => (
                "Apply the changes of a held run of this server. It refuses if the same lines have \
                 changed since, and never applies a protected path.",
                "is held",
            ),
            PastRunTool::Discard => ("Drop the changes of a held run of this server.", "is held"),
            PastRunTool::Undo => (
                "Take back the changes of a run of this server. It refuses if the same lines have \
                 changed since.",
                "changed files",
            ),
        };
        let run = json!({
            "type": "string",
            "description": format!("A result's run_id. Default: the last run that {default}"),
        });
        let mut input =
            json!({"type": "object", "properties": {"run": run}, "additionalProperties": false});
        if self.takes_a_part() {
            input["properties"]["only"] = json!({
                "type": "array",
                "items": {"type": "string"},
                "description": "Files or folders, as `changes` spells them. Default: all",
            });
        }
        let hints = ToolAnnotations::new()
            .read_only(self == PastRunTool::Show)
            .destructive(self == PastRunTool::Discard)
            .open_world(false);
        Tool::new(self.to_string(), description, object(input)).with_annotations(hints)
    }

    /// `runs` are the ids of those that this server carried out.
    pub(crate) async fn call(
        self,
        arguments: Map<String, Value>,
        runs: &[String],
        host: &Arc<Host>,
        caller: Caller,
    ) -> Result<Envelope, Failure> {
        let PastRunArguments { run, only } = PastRunArguments::deserialize(arguments)
            .map_err(|error| Failure::refused(error.to_string()))?;
        if !only.is_empty() && !self.takes_a_part() {
            return Err(Failure::refused(format!("`{self}` does not take `only`")));
        }
        let id = self.choose(run, runs, host)?;
        match self {
            PastRunTool::Show => show(&id, host),
            PastRunTool::Apply => {
                let held = HeldRun::find(Some(&id), &only, host)?;
                if let Some(reason) = held.needs_consent() {
                    let hint = format!(
                        "only the user can apply those, with `yori-code apply {id}`; `only` takes the other paths"
                    );
                    return Err(Failure::refused(reason).hint(hint));
                }
                held.apply(OnConflict::Refuse, caller).await
            }
            PastRunTool::Discard => {
                HeldRun::find_to_discard(Some(&id), host)?
                    .discard(caller)
                    .await
            }
            PastRunTool::Undo => {
                let request = UndoRequest {
                    run: Some(id),
                    only,
                    force: false,
                };
                Ok(run::undo(request, host, caller).await)
            }
        }
    }

    fn choose(
        self,
        given: Option<String>,
        runs: &[String],
        host: &Host,
    ) -> Result<String, Failure> {
        if let Some(id) = given {
            if runs.contains(&id) {
                return Ok(id);
            }
            let refusal = Failure::refused(format!(
                "this server did not carry out a run `{}`",
                clip(&id, 80)
            ));
            return Err(refusal.hint(format!(
                "the user can reach every run, with `yori-code {self}`"
            )));
        }
        // Ask the store, since the user may have applied or undone a run from the command line.
        let store = host.store()?;
        let mut own: Vec<_> = runs.iter().rev().map(|id| store.run(id)).collect();
        if self == PastRunTool::Undo {
            own = History::last_applied_first(own);
        }
        let fits = |run: &RunFolder| {
            RunChanges::read(run).is_ok_and(|changes| match self {
                PastRunTool::Show => changes.held || changes.is_in_workspace,
                PastRunTool::Apply | PastRunTool::Discard => changes.held,
                PastRunTool::Undo => changes.is_in_workspace,
            })
        };
        let found = own.into_iter().find(fits).map(|run| run.id);
        found.ok_or_else(|| {
            Failure::refused(format!("no run of this server has changes left to {self}"))
        })
    }
}

fn show(id: &str, host: &Host) -> Result<Envelope, Failure> {
    let folder = host.store()?.find_run(id)?;
    let changes = RunChanges::read(&folder)?;
    let diff = changes.diff(&Record::read(&folder)?, host)?;
    let mut envelope = Envelope {
        capability: Some(PastRunTool::Show.to_string()),
        run_id: Some(id.into()),
        changes: changes.set.list(),
        applied: changes.is_in_workspace && !changes.held,
        output: json!({"held": changes.held, "undone": changes.undone, "diff": clip(&diff, MAX_DIFF_BYTES)}),
        ..Envelope::default()
    };
    if diff.len() > MAX_DIFF_BYTES {
        envelope.notices.push(format!(
            "the diff is cut; `yori-code show {id}` prints all of it"
        ));
    }
    Ok(envelope)
}
