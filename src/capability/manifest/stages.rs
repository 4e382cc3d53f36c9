//! Checks a manifest's stages, and lays them over its parent's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::raw::{self, present};
use super::workflow::{Action, StageSpec, Workflow};
use super::{Capability, Checker, Declaration, Input, InputKind};
use crate::capability::catalog::LookupError;
use crate::capability::template;
use crate::document::pointer_to;
use crate::types::{Budget, Code, Contract, Tool, suggest, tool_list};

/// How many workflows may lie one inside the other.
const MAX_DEPTH: usize = 4;
/// How many stages a workflow may have, with those of the workflows that it uses.
const MAX_LEAVES: usize = 100;
/// What only a capability with a prompt can have.
const PROMPT_FIELDS: [&str; 5] = ["prompt", "steps", "mode", "persona", "output"];
/// A workflow's budget only lowers its stages' own, so by default it is the schema's highest.
pub(crate) const WIDEST_BUDGET: Budget = Budget {
    turns: 1_000_000,
    tokens: 4_000_000_000,
    seconds: 1_000_000,
};

impl Checker<'_> {
    /// Reports the fields that belong to the other kind of capability.
    pub(super) fn foreign_fields(&mut self) {
        let (fields, message, help) = if self.is_workflow {
            let help = "put it in a capability of its own, and name that in a stage's `uses`";
            (&PROMPT_FIELDS[..], "cannot go with `stages`", help)
        } else {
            let help = "a manifest has `prompt` or `stages`, and `extends` keeps its parent's kind";
            (
                &["stages", "rounds", "recheck"][..],
                "is only for a workflow",
                help,
            )
        };
        for field in fields {
            if self.document.value.get(field).is_some() {
                let pointer = format!("/{field}");
                let message = format!("`{field}` {message}");
                self.report_key(Code::BadStage, &pointer, message, help);
            }
        }
    }

    pub(super) fn workflow(&mut self, merged: &mut Declaration) {
        let mut workflow = merged.workflow.take().unwrap_or(Workflow {
            rounds: 1,
            recheck: false,
            stages: Vec::new(),
        });
        workflow.rounds = self.manifest.rounds.unwrap_or(workflow.rounds);
        workflow.recheck = self.manifest.recheck.unwrap_or(workflow.recheck);
        let mut order: Vec<_> = workflow.stages.iter().map(|old| old.name.clone()).collect();
        self.repeated_names("stages");
        let mut has_met_invalid = false;
        for (pointer, stage) in present("/stages", &self.manifest.stages) {
            if !order.contains(&stage.name) {
                order.push(stage.name.clone());
            }
            let Some(action) = self.action(stage, &pointer, &mut has_met_invalid) else {
                continue;
            };
            if let Action::Use { uses, .. } = &action {
                merged.ancestors = merged.ancestors.max(uses.ancestors + 1);
            }
            let spec = StageSpec {
                name: stage.name.clone(),
                action,
                for_each: stage.for_each.clone(),
                when: stage.when.clone(),
                stop_when: stage.stop_when.clone(),
                confirm: stage.confirm,
                forbids: stage.forbids.iter().flatten().cloned().collect(),
            };
            self.fan_out(&spec, &pointer);
            match workflow.stages.iter_mut().find(|old| old.name == spec.name) {
                Some(inherited) => *inherited = spec,
                None => workflow.stages.push(spec),
            }
        }
        if !self.lacks_parent {
            self.expressions(&workflow, &order);
            if workflow.stages.len() == order.len() {
                self.shape(&workflow, merged);
            }
        }
        merged.output = workflow.output();
        let is_small = workflow.size() <= MAX_LEAVES;
        merged.workflow = Some(workflow);
        if !self.lacks_parent && is_small {
            self.ceiling(merged);
        }
    }

    /// `has_met_invalid` ends the look-ups at the first invalid capability. Only a valid one is
    /// remembered, so trying every path through invalid ones could take very long.
    fn action(
        &mut self,
        stage: &raw::Stage,
        pointer: &str,
        has_met_invalid: &mut bool,
    ) -> Option<Action> {
        let written = self.document.value.pointer(pointer)?;
        if written.get("uses").is_some() == written.get("run").is_some() {
            let help = "give it `uses` with a capability's name, or `run` with a command's words";
            let message = "a stage has either `uses` or `run`";
            self.report(Code::BadStage, pointer, message, help);
            return None;
        }
        if let Some(words) = &stage.run {
            let run: Vec<_> = words.iter().flatten().cloned().collect();
            self.command(stage, &run, pointer);
            return Some(Action::Run { run });
        }
        let name = stage.uses.as_ref()?;
        if *has_met_invalid {
            return None;
        }
        match self.resolver.capability(name) {
            Ok(found) => {
                let uses = found.capability;
                self.stage_inputs(stage, &uses, pointer);
                let with = stage.with.clone();
                Some(Action::Use { uses, with })
            }
            Err(error) => {
                *has_met_invalid = !matches!(error, LookupError::Unknown(_));
                let pointer = format!("{pointer}/uses");
                self.report_lookup(Code::UnknownCapability, &pointer, name, &error);
                None
            }
        }
    }

    /// Items run side by side, so none can ask a question or fan out again.
    fn fan_out(&mut self, stage: &StageSpec, pointer: &str) {
        if stage.for_each.is_some()
            && let Some(inner) = stage.workflow()
            && inner
                .all_stages()
                .iter()
                .any(|one| one.confirm || one.for_each.is_some())
        {
            let message = "a workflow that runs for each item cannot have `confirm` or `for_each`";
            let help = "put `confirm` on this stage, and give one `for_each` all the items";
            self.report(
                Code::BadStage,
                &format!("{pointer}/for_each"),
                message,
                help,
            );
        }
    }

    fn command(&mut self, stage: &raw::Stage, words: &[String], pointer: &str) {
        if !stage.with.is_empty() {
            let help = "write the value as a word of `run`";
            let message = "a command has no inputs";
            self.report(Code::BadStage, &format!("{pointer}/with"), message, help);
        }
        if let [only] = words
            && only.contains(' ')
            && !only.contains(['{', '/'])
        {
            let words: Vec<_> = only.split_whitespace().collect();
            let help = format!("each word stays one word, so write {words:?}");
            let message = "this would be the name of one program";
            self.report(Code::BadStage, &format!("{pointer}/run/0"), message, help);
        }
    }

    fn stage_inputs(&mut self, stage: &raw::Stage, used: &Capability, pointer: &str) {
        let with = format!("{pointer}/with");
        for (name, value) in &stage.with {
            let pointer = pointer_to(&with, name);
            let Some(input) = used.inputs.get(name) else {
                let message = format!("`{}` has no input `{name}`", used.name);
                let help = suggest(name, used.inputs.keys());
                self.report_key(Code::UnknownInput, &pointer, message, help);
                continue;
            };
            if !may_fit(input, value) {
                let message = format!("this does not fit the input `{name}` of `{}`", used.name);
                let help = format!("it must be {}", input.expectation());
                self.report(Code::BadInput, &pointer, message, help);
            }
        }
        for (name, input) in &used.inputs {
            if input.is_required() && !stage.with.contains_key(name) {
                let message = format!("`{}` needs the input `{name}`", used.name);
                let help = format!("give it in this stage's `with.{name}`");
                self.report(
                    Code::MissingField,
                    &format!("{pointer}/uses"),
                    message,
                    help,
                );
            }
        }
    }

    /// Checks the workflow as a whole.
    fn shape(&mut self, workflow: &Workflow, merged: &Declaration) {
        if workflow.depth() > MAX_DEPTH {
            let message = format!("workflows are nested deeper than the limit of {MAX_DEPTH}");
            let help = "write the stages of an inner one here";
            self.report(Code::Limit, "/stages", message, help);
        } else if workflow.size() > MAX_LEAVES {
            let message = format!(
                "with those that it uses, this has more than the limit of {MAX_LEAVES} stages"
            );
            self.report(Code::Limit, "/stages", message, "split it up");
        }
        if workflow.recheck && workflow.rechecked().is_empty() {
            let message = "there is no `stop_when` to check again";
            self.report(
                Code::BadStage,
                "/recheck",
                message,
                "give a stage one, or take this out",
            );
        }
        if let Some(files) = merged.input_of_kind(InputKind::Files)
            && !workflow.stages.is_empty()
            && !workflow.reads(files, InputKind::Files)
        {
            let message = format!("no stage takes the selected files, `{files}`");
            let pointer = pointer_to("/inputs", files);
            let help = "use a capability that has a `files` input";
            self.report_key(Code::UnusedFiles, &pointer, message, help);
        }
    }

    /// Checks that each stage can have what it requires. Another manifest's stage that has `when`
    /// may never run here, so it is judged when a run begins.
    fn ceiling(&mut self, merged: &Declaration) {
        for stage in merged.stages() {
            let mut written = present("/stages", &self.manifest.stages).into_iter();
            let field = if stage.is_command() { "run" } else { "uses" };
            let pointer = match written.find(|(_, own)| own.name == stage.name) {
                Some((pointer, _)) => format!("{pointer}/{field}"),
                None if stage.when.is_some() => continue,
                None => "/contract".into(),
            };
            let own = merged.of_stage(stage);
            let mut withheld = BTreeSet::<Tool>::new();
            for contract in inner_contracts(&own).iter().chain([&own.contract]) {
                for tool in &contract.requires {
                    if !merged.contract.grantable().contains(tool)
                        || tool.is_taken_by(&contract.forbids)
                    {
                        withheld.insert(tool.clone());
                    }
                }
            }
            if !withheld.is_empty() {
                let tools = tool_list(&withheld);
                let message = format!(
                    "the stage `{}` requires {tools}, which the workflow withholds",
                    stage.name
                );
                let help = format!("put {tools} in `contract.allows`, and in no `forbids`");
                self.report(Code::ExceedsCeiling, &pointer, message, help);
            } else if let Action::Run { run } = &stage.action
                && let Some(allowed) = &own.contract.scope.commands
                && !allowed.iter().any(|prefix| may_start_with(run, prefix))
            {
                let message = format!(
                    "`scope.commands` does not allow the command of the stage `{}`",
                    stage.name
                );
                let help = "add its first words to `contract.scope.commands`";
                self.report(Code::ExceedsCeiling, &pointer, message, help);
            }
        }
    }
}

impl Workflow {
    /// Whether a stage is handed this input, or names it in a template or a condition.
    pub(super) fn reads(&self, name: &str, kind: InputKind) -> bool {
        self.stages.iter().any(|stage| {
            let is_handed = match &stage.action {
                Action::Use { uses, with } if kind == InputKind::Files => uses
                    .input_of_kind(kind)
                    .is_some_and(|own| !with.contains_key(own)),
                _ => false,
            };
            let templates = stage.templates_and_conditions();
            is_handed
                || templates
                    .iter()
                    .any(|text| template::variables(text).contains(name))
        })
    }
}

/// The contracts of a workflow's prompts and commands, at any level, that no `when` can skip.
fn inner_contracts(workflow: &Declaration) -> Vec<Contract> {
    let mut contracts = Vec::new();
    for stage in workflow
        .stages()
        .iter()
        .filter(|stage| stage.when.is_none())
    {
        let own = workflow.of_stage(stage);
        match own.workflow {
            Some(_) => contracts.extend(inner_contracts(&own)),
            None => contracts.push(own.contract.clone()),
        }
    }
    contracts
}

/// Whether a value of `with` fits its input, or may do so once it is rendered.
fn may_fit(input: &Input, value: &Value) -> bool {
    input.accepts(value) || value.as_str().is_some_and(template::has_tags)
}

/// Whether a command's words start with a prefix, or may do so once they are rendered.
fn may_start_with(words: &[String], prefix: &[String]) -> bool {
    let may_equal = |(word, wanted): (&String, &String)| word == wanted || template::has_tags(word);
    words.len() >= prefix.len() && words.iter().zip(prefix).all(may_equal)
}
