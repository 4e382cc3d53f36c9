//! What a workflow's templates and conditions see. Only a manifest's own text is ever rendered:
//! a result goes in as a value.

use serde_json::{Map, Value, json};

use super::arguments::Arguments;
use super::items::MAX_ITEMS;
use crate::capability::manifest::{
    Action, Capability, FOLDER, ITEM, Input, InputKind, LOCALE, ROUND, STAGES, StageSpec, Workflow,
};
use crate::capability::{expression, template};
use crate::config::Host;
use crate::run::inputs;
use crate::types::{Failure, StageReport};

/// The status of a stage that has not run yet.
const SKIPPED: &str = "skipped";

#[derive(Clone)]
pub(crate) struct Values<'a> {
    all: Map<String, Value>,
    /// The name of the workflow's own `files` input, if it has one.
    files: Option<&'a str>,
    own: &'a Arguments,
    host: &'a Host,
}

impl<'a> Values<'a> {
    /// The inputs, and no result yet.
    pub(crate) fn new(workflow: &'a Capability, own: &'a Arguments, host: &'a Host) -> Values<'a> {
        let mut all = own.inputs.clone();
        let files = workflow.input_of_kind(InputKind::Files);
        if let Some(name) = files {
            all[name] = json!(inputs::strings(&all[name]));
        }
        let mut stages = Map::new();
        for stage in workflow.stages() {
            let result = json!({"status": SKIPPED, "output": null, "changes": [], "items": []});
            stages.insert(stage.name.clone(), result);
        }
        all.insert(LOCALE.into(), inputs::locale(&host.env).into());
        let folder = own.folder.strip_prefix(host.workspace.root());
        all.entry(FOLDER)
            .or_insert(folder.unwrap_or("".as_ref()).to_string_lossy().into());
        all.insert(ROUND.into(), 1.into());
        all.insert(STAGES.into(), stages.into());
        Values {
            all,
            files,
            own,
            host,
        }
    }

    pub(crate) fn set_round(&mut self, round: u32) {
        self.all[ROUND] = round.into();
    }

    pub(crate) fn set_result(&mut self, stage: &StageSpec, report: &StageReport) {
        self.all[STAGES][&stage.name] = json!({
            "status": report.status,
            "output": report.output,
            "changes": report.changes,
            "items": report.items,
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
        match &stage.when {
            Some(condition) if !varies(&expression::as_template(condition)) => {
                Ok(!self.lets_run(stage)?)
            }
            _ => Ok(false),
        }
    }

    pub(crate) fn stops_after(&self, stage: &StageSpec) -> Result<bool, Failure> {
        let Some(condition) = &stage.stop_when else {
            return Ok(false);
        };
        expression::holds(condition, &self.all).map_err(|why| fault(stage, "stop_when", &why))
    }

    /// Whether a stage's `for_each` takes its items from the workflow's files.
    pub(crate) fn lists_files(&self, stage: &StageSpec) -> bool {
        let list = stage.for_each.as_deref().map(expression::as_template);
        list.zip(self.files)
            .is_some_and(|(list, files)| template::variables(&list).contains(files))
    }

    /// The items of a stage's `for_each`. `selected` takes the place of the workflow's files.
    pub(crate) fn items(
        &self,
        stage: &StageSpec,
        selected: Option<Vec<String>>,
    ) -> Result<Vec<Value>, Failure> {
        let mut all = self.all.clone();
        if let (Some(name), Some(selected)) = (self.files, selected) {
            all[name] = selected.into();
        }
        let list = stage.for_each.as_deref().unwrap_or_default();
        match expression::value(list, &all).map_err(|why| fault(stage, "for_each", &why))? {
            Value::Array(items) if items.len() <= MAX_ITEMS => Ok(items),
            Value::Array(items) => {
                let message = format!(
                    "`for_each` gives {} items, which is past the limit of {MAX_ITEMS}",
                    items.len()
                );
                Err(Failure::refused(message).hint("do them in several runs"))
            }
            _ => Err(Failure::refused("`for_each` must give a list")),
        }
    }

    /// What a stage is given, for one item if it has `for_each`. `capability` is the stage's.
    pub(crate) fn arguments(
        &self,
        stage: &StageSpec,
        capability: &Capability,
        item: Option<&Value>,
    ) -> Result<Arguments, Failure> {
        let workspace = &self.host.workspace;
        let mut values = self.clone();
        let mut files = self.files.map(|name| &self.all[name]);
        let mut folder = self.own.folder.as_path();
        if let Some(item) = item {
            values.all.insert(ITEM.into(), item.clone());
            // Such an item is a path from the root, and its stage is given that file alone.
            if self.lists_files(stage) {
                (files, folder) = (Some(item), workspace.root());
            }
        }
        let mut inputs = Map::new();
        let mut words = Vec::new();
        match &stage.action {
            Action::Run { run } => {
                for word in run {
                    let word = template::render(word, &values.all);
                    words.push(word.map_err(|why| fault(stage, "run", &why))?);
                }
            }
            Action::Use { uses, with } => {
                if let (Some(name), Some(files)) = (uses.input_of_kind(InputKind::Files), files) {
                    inputs.insert(name.into(), files.clone());
                }
                for (name, written) in with {
                    let value = values.input(&uses.inputs[name], written);
                    let value = value.map_err(|why| fault(stage, &format!("with.{name}"), &why))?;
                    inputs.insert(name.clone(), value);
                }
            }
        }
        let arguments = Arguments::new(capability, &inputs, self.own, folder, workspace)?;
        Ok(Arguments { words, ..arguments })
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
