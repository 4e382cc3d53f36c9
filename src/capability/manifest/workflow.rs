//! A validated workflow: its stages, and the contract under which each of them runs.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Capability, Declaration, InputKind, Output};
use crate::base::json::one_or_many;
use crate::capability::{expression, template};
use crate::types::{Budget, Contract, Effect, Effects, Tool, Tools};

/// The variable that holds the number of the current round, from 1.
pub(crate) const ROUND: &str = "round";
/// The variable that `for_each` sets for a stage's `with` and `run`.
pub(crate) const ITEM: &str = "item";
/// The variable with the user's current folder, from the workspace root. An input may replace it.
pub(crate) const FOLDER: &str = "folder";
/// The variable that holds each stage's latest result.
pub(crate) const STAGES: &str = "stages";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Workflow {
    pub rounds: u32,
    /// After the last round, the stages up to the last `stop_when` run once more.
    pub recheck: bool,
    pub stages: Vec<StageSpec>,
}

/// A stage as its workflow declares it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct StageSpec {
    pub name: String,
    #[serde(flatten)]
    pub action: Action,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<String>,
    pub when: Option<String>,
    pub stop_when: Option<String>,
    pub confirm: bool,
    pub forbids: Tools,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Action {
    Use {
        /// As it stands alone. [`Capability::of_stage`] puts it under the ceiling.
        #[serde(serialize_with = "by_name")]
        uses: Arc<Capability>,
        with: IndexMap<String, Value>,
    },
    Run {
        run: Vec<String>,
    },
}

fn by_name<S: Serializer>(capability: &Arc<Capability>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&capability.name)
}

impl Workflow {
    /// The stages that `recheck` runs once more. Empty without it.
    pub(crate) fn rechecked(&self) -> &[StageSpec] {
        match self.stages.iter().rposition(StageSpec::can_stop) {
            Some(last) if self.recheck => &self.stages[..=last],
            _ => &[],
        }
    }

    /// The stages whose result of one round is read in the next, before they have run again.
    pub(crate) fn read_in_next_round(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (place, stage) in self.stages.iter().enumerate() {
            // A stage's own `stop_when` sees its new result, and so does not count.
            let own = StageSpec {
                stop_when: None,
                ..stage.clone()
            };
            let mut readers = self.stages[..place].iter().chain([&own]);
            if readers.any(|reader| reader.reads_result_of(&stage.name)) {
                names.push(stage.name.as_str());
            }
        }
        names
    }

    pub(crate) fn reads_round(&self) -> bool {
        let mut texts = self
            .stages
            .iter()
            .flat_map(StageSpec::templates_and_conditions);
        texts.any(|text| template::variables(&text).contains(ROUND))
    }

    /// The output of the stages with which it can finish. If they differ, it is any JSON value.
    pub(super) fn output(&self) -> Output {
        let closing = match self.rechecked() {
            [] => &self.stages[..],
            rechecked => rechecked,
        };
        let mut last: Vec<_> = self
            .stages
            .iter()
            .filter(|stage| stage.can_stop())
            .collect();
        for stage in closing.iter().rev() {
            last.push(stage);
            if stage.when.is_none() && !stage.confirm {
                break;
            }
        }
        let mut outputs: Vec<_> = last.into_iter().map(StageSpec::output).collect();
        outputs.dedup();
        match &outputs[..] {
            [only] => (*only).clone(),
            _ => Output::Json {
                schema: Value::Object(Default::default()),
            },
        }
    }

    /// 1, and one more for each level of workflows that it uses.
    pub(super) fn depth(&self) -> usize {
        let inner = self.stages.iter().filter_map(StageSpec::workflow);
        1 + inner.map(Workflow::depth).max().unwrap_or(0)
    }

    /// Its stages, and those of the workflows that it uses at any level.
    pub(super) fn all_stages(&self) -> Vec<&StageSpec> {
        let inner = self.stages.iter().filter_map(StageSpec::workflow);
        let inner = inner.flat_map(Workflow::all_stages);
        self.stages.iter().chain(inner).collect()
    }

    /// How many prompts and commands it has at all levels.
    pub(super) fn size(&self) -> usize {
        let all = self.all_stages().into_iter();
        all.filter(|stage| stage.workflow().is_none()).count()
    }
}

impl StageSpec {
    pub(crate) fn can_stop(&self) -> bool {
        self.stop_when.is_some()
    }

    pub(crate) fn is_command(&self) -> bool {
        matches!(self.action, Action::Run { .. })
    }

    /// Whether `with` gives it files of its own, in place of the workflow's.
    pub(crate) fn names_its_files(&self) -> bool {
        let Action::Use { uses, with } = &self.action else {
            return false;
        };
        uses.input_of_kind(InputKind::Files)
            .is_some_and(|name| with.contains_key(name))
    }

    /// The capability that it uses, as that stands alone.
    fn used(&self) -> Option<&Capability> {
        match &self.action {
            Action::Use { uses, .. } => Some(uses),
            Action::Run { .. } => None,
        }
    }

    /// The workflow that it uses, if it uses one.
    pub(crate) fn workflow(&self) -> Option<&Workflow> {
        self.used()?.workflow.as_ref()
    }

    pub(crate) fn output(&self) -> &Output {
        match self.used() {
            Some(used) if self.for_each.is_none() => &used.output,
            // A command gives what it printed, and `for_each` a summary.
            _ => &Output::Text,
        }
    }

    /// Whether a template or a condition of this stage names that one, or all stages at once.
    pub(crate) fn reads_result_of(&self, name: &str) -> bool {
        let texts = self.templates_and_conditions();
        let mut mentions = texts
            .iter()
            .flat_map(|text| expression::mentions(text, STAGES));
        mentions.any(|mention| mention.path.first().is_none_or(|stage| stage.name == name))
    }

    /// Its templates, and its expressions as templates.
    pub(super) fn templates_and_conditions(&self) -> Vec<String> {
        let mut texts: Vec<_> = self.templates().into_iter().map(String::from).collect();
        let conditions = [&self.for_each, &self.when, &self.stop_when]
            .into_iter()
            .flatten();
        texts.extend(conditions.map(|condition| expression::as_template(condition)));
        texts
    }

    /// The templates of its inputs, or of its command's words.
    pub(crate) fn templates(&self) -> Vec<&str> {
        match &self.action {
            Action::Run { run } => run.iter().map(String::as_str).collect(),
            Action::Use { with, .. } => {
                let values = with.values().flat_map(one_or_many);
                values.filter_map(Value::as_str).collect()
            }
        }
    }
}

impl Declaration {
    /// Its stages. Empty for a capability with a prompt.
    pub(crate) fn stages(&self) -> &[StageSpec] {
        self.workflow
            .as_ref()
            .map_or(&[], |workflow| &workflow.stages)
    }

    /// The tools that it or the capability of any of its stages defines.
    pub(crate) fn command_tools(&self) -> Tools {
        let mut tools: Tools = self.contract.tools.keys().cloned().collect();
        for used in self.stages().iter().filter_map(StageSpec::used) {
            tools.extend(used.command_tools());
        }
        tools
    }

    /// Whether it reports findings, itself or in any of its stages.
    pub(crate) fn has_review(&self) -> bool {
        let mut used = self.stages().iter().filter_map(StageSpec::used);
        self.output == Output::Findings || used.any(|used| used.has_review())
    }

    /// What one of this workflow's stages runs as. This is the only place where a stage gets its
    /// contract: what both the workflow and the stage's own capability grant.
    pub(crate) fn of_stage(&self, stage: &StageSpec) -> Capability {
        let mut ceiling = self.contract.clone();
        ceiling.scope = ceiling.scope.as_ceiling();
        ceiling.make_limits_a_ceiling();
        ceiling.forbids.extend(stage.forbids.clone());
        let mut own = match &stage.action {
            Action::Use { uses, .. } => uses.0.clone(),
            Action::Run { .. } => self.command(stage),
        };
        own.contract = own.contract.within(&ceiling);
        if stage.is_command() {
            own.contract.persona_required = false;
        }
        own.budget = Budget {
            turns: own.budget.turns.min(self.budget.turns),
            tokens: own.budget.tokens.min(self.budget.tokens),
            seconds: own.budget.seconds.min(self.budget.seconds),
        };
        Capability(own)
    }

    /// A command has no contract of its own, so it asks for the shell and for every kind of change.
    fn command(&self, stage: &StageSpec) -> Declaration {
        Declaration {
            name: stage.name.clone(),
            contract: Contract {
                requires: Tool::all().filter(|tool| tool.can(Effect::Run)).collect(),
                allows: Tool::all().filter(|tool| tool.writes()).collect(),
                scope: self.contract.scope.as_ceiling(),
                tools: Default::default(),
                limits: Default::default(),
                ..self.contract.clone()
            },
            ..Declaration::default()
        }
    }
}
