//! From what a caller asks of a workflow to what that asks of one of its stages.

use std::sync::Arc;

use serde_json::Map;

use crate::capability::manifest::{Output, StageSpec};
use crate::model::script::{Script, stage_label};
use crate::run::{Options, RunSpec};
use crate::types::{Change, Failure, suggest};
use crate::workspace::Secrets;

/// What a stage is told of the run around it. Outside a workflow it is empty.
#[derive(Clone, Default)]
pub(crate) struct Setting {
    /// Such as `review`, `review:2` for its second time, or `outer/inner`.
    pub label: Option<String>,
    /// As they were when the run began, so that no stage can uncover one for the next.
    pub secrets: Option<Arc<Secrets>>,
    /// What the run has changed since its files were named. That is selected along with them.
    pub changed: Vec<Change>,
    /// The journal's mark at which they were named.
    pub named_at: usize,
    /// What the runs that this one continues changed, while the files are still those that they had.
    pub changed_before: Vec<Change>,
}

/// The request to a stage, without its inputs. `time` counts how often it has started, from 1.
pub(crate) fn of(workflow: &RunSpec, stage: &StageSpec, time: u32) -> RunSpec {
    let capability = Arc::new(workflow.capability.of_stage(stage));
    let mut options = Options {
        fail_on: None,
        notices: Vec::new(),
        ..workflow.options.clone()
    };
    assign(&mut options, &stage.name);
    if capability.workflow.is_none() && capability.output != Output::Findings {
        options.escalate = None;
    }
    // A reviewer judges the files and not the story of the work, and its cache must still match.
    if stage.is_command()
        || (capability.workflow.is_none() && capability.output == Output::Findings)
    {
        options.continues = None;
    }
    if stage.is_command() {
        // No model is asked, so the backend lends only its profile's limits.
        options.script = Some(Script::default());
    } else if let Some(script) = &mut options.script {
        *script = script.of_stage(&stage.name, time);
    }
    let own = stage_label(&stage.name, time);
    options.setting.label = Some(match &options.setting.label {
        Some(outer) => format!("{outer}/{own}"),
        None => own,
    });
    RunSpec {
        capability,
        inputs: Map::new(),
        folder: workflow.folder.clone(),
        stdin: workflow.stdin.clone(),
        steps: Vec::new(),
        options,
    }
}

/// Applies `--assign STAGE=BACKEND`, and keeps `STAGE/INNER=BACKEND` for the stage's own steps
/// or stages.
fn assign(options: &mut Options, stage: &str) {
    let mut backends = Vec::new();
    for (target, backend) in std::mem::take(&mut options.assign) {
        if target == stage {
            backends.push(backend);
        } else if let Some((outer, inner)) = target.split_once('/')
            && outer == stage
        {
            options.assign.push((inner.into(), backend));
        }
    }
    if !backends.is_empty() {
        options.backends = backends;
        options.model = None;
    }
}

/// Refuses an `--assign` that names no stage of this workflow.
pub(crate) fn check_assignments(workflow: &RunSpec) -> Result<(), Failure> {
    let stages = workflow.capability.stages();
    let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
    for (target, _) in &workflow.options.assign {
        let name = target.split_once('/').map_or(&**target, |(outer, _)| outer);
        if !names.contains(&name) {
            let message = format!("`{}` has no stage `{name}`", workflow.capability.name);
            return Err(Failure::refused(message).hint(suggest(name, &names)));
        }
    }
    Ok(())
}
