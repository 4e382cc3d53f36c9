//! What a workflow's templates and conditions see. Only a manifest's own text is ever rendered:
//! a result goes in as a value.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::capability::manifest::{
    Action, Capability, FOLDER, Input, InputKind, LOCALE, ROUND, STAGES, StageSpec, Workflow,
};
use crate::capability::{expression, template};
use crate::config::Host;
use crate::run::{RunSpec, inputs};
use crate::types::{Change, Failure, StageReport};

/// The status of a stage that has not run yet.
const SKIPPED: &str = "skipped";

pub(crate) struct Values {
    all: Map<String, Value>,
    /// The paths of the workflow's own `files` input, if it has one.
    files: Option<Value>,
}

/// `stages.NAME`.
#[derive(Serialize)]
struct StageResult<'a> {
    status: String,
    output: &'a Value,
    changes: &'a [Change],
}

impl Values {
    /// The inputs, and no result yet.
    pub(crate) fn new(
        workflow: &Capability,
        inputs: &Map<String, Value>,
        spec: &RunSpec,
        host: &Host,
    ) -> Values {
        let mut all = inputs.clone();
        let mut files = None;
        if let Some(name) = workflow.input_of_kind(InputKind::Files) {
            all[name] = json!(inputs::strings(&all[name]));
            files = Some(all[name].clone());
        }
        let mut stages = Map::new();
        for stage in workflow.stages() {
            let result = StageResult {
                status: SKIPPED.into(),
                output: &Value::Null,
                changes: &[],
            };
            stages.insert(stage.name.clone(), json!(result));
        }
        all.insert(LOCALE.into(), inputs::locale(&host.env).into());
        let folder = spec.folder.strip_prefix(host.workspace.root());
        all.entry(FOLDER)
            .or_insert(folder.unwrap_or("".as_ref()).to_string_lossy().into());
        all.insert(ROUND.into(), 1.into());
        all.insert(STAGES.into(), stages.into());
        Values { all, files }
    }

    pub(crate) fn set_round(&mut self, round: u32) {
        self.all[ROUND] = round.into();
    }

    pub(crate) fn set_result(&mut self, stage: &StageSpec, report: &StageReport) {
        self.all[STAGES][&stage.name] = json!(StageResult {
            status: report.status.to_string(),
            output: &report.output,
            changes: &report.changes,
        });
    }

    /// The results that one round takes over from the round before.
    pub(crate) fn carried_over(&self, workflow: &Workflow) -> Vec<Value> {
        let names = workflow.read_in_next_round().into_iter();
        names.map(|name| self.all[STAGES][name].clone()).collect()
    }

    /// Whether its `when` lets a stage run.
    pub(crate) fn lets_run(&self, stage: &StageSpec) -> Result<bool, Failure> {
        let Some(condition) = &stage.when else {
            return Ok(true);
        };
        expression::holds(condition, &self.all).map_err(|why| fault(stage, "when", &why))
    }

    /// Whether the inputs alone keep a stage from ever running.
    pub(crate) fn rules_out(&self, stage: &StageSpec) -> Result<bool, Failure> {
        let Some(condition) = &stage.when else {
            return Ok(false);
        };
        if varies(&expression::as_template(condition)) {
            return Ok(false);
        }
        Ok(!self.lets_run(stage)?)
    }

    pub(crate) fn stops_after(&self, stage: &StageSpec) -> Result<bool, Failure> {
        let Some(condition) = &stage.stop_when else {
            return Ok(false);
        };
        expression::holds(condition, &self.all).map_err(|why| fault(stage, "stop_when", &why))
    }

    /// A command's words: one for each template, whatever it holds.
    pub(crate) fn words(&self, stage: &StageSpec) -> Result<Vec<String>, Failure> {
        let Action::Run { run } = &stage.action else {
            return Ok(Vec::new());
        };
        let render = |word: &String| {
            template::render(word, &self.all).map_err(|why| fault(stage, "run", &why))
        };
        run.iter().map(render).collect()
    }

    /// A stage's inputs: the workflow's files, those of `with`, and the defaults.
    pub(crate) fn inputs(&self, stage: &StageSpec) -> Result<Map<String, Value>, Failure> {
        let mut inputs = Map::new();
        let Action::Use { uses, with } = &stage.action else {
            return Ok(inputs);
        };
        if let (Some(name), Some(files)) = (uses.input_of_kind(InputKind::Files), &self.files) {
            inputs.insert(name.into(), files.clone());
        }
        for (name, written) in with {
            let value = self.input(&uses.inputs[name], written);
            let value = value.map_err(|why| fault(stage, &format!("with.{name}"), &why))?;
            inputs.insert(name.clone(), value);
        }
        inputs::complete(uses, &inputs)
    }

    /// A template that is one `{{ ... }}` keeps its value's type, unless the input takes text.
    fn input(&self, input: &Input, written: &Value) -> Result<Value, String> {
        match written {
            Value::String(text) => match expression::of_template(text) {
                Some(whole) if input.kind != InputKind::String => {
                    expression::value(whole, &self.all)
                }
                _ => template::render(text, &self.all).map(Value::String),
            },
            Value::Array(items) => items.iter().map(|item| self.input(input, item)).collect(),
            other => Ok(other.clone()),
        }
    }
}

/// Whether a template reads what is known only while the workflow runs.
pub(crate) fn varies(text: &str) -> bool {
    let variables = template::variables(text);
    variables.contains(STAGES) || variables.contains(ROUND)
}

fn fault(stage: &StageSpec, field: &str, why: &str) -> Failure {
    let message = format!(
        "`{field}` of the stage `{}` cannot be worked out: {why}",
        stage.name
    );
    Failure::refused(message)
        .hint("a stage that has not run yet has the status `skipped`, and no output")
}
