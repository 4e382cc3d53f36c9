//! A manifest that passed every check, with `extends` applied.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::raw::{Input, InputKind, Mode, Step};
use super::workflow::Workflow;
use crate::capability::template;
use crate::review::findings;
use crate::types::{Budget, Contract, HostRule, Network, Source};

/// Only validation can build one, and nothing can change it afterwards.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Capability(pub(super) Declaration);

impl std::ops::Deref for Capability {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        &self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Declaration {
    pub name: String,
    pub description: String,
    pub extends: Option<String>,
    /// The longest chain of manifests that it builds on, by `extends` and `uses`.
    #[serde(skip)]
    pub ancestors: usize,
    /// The manifest's own file. A stage that is a command has none.
    #[serde(skip)]
    pub source: Option<Arc<Source>>,
    pub persona: Option<Persona>,
    pub contract: Contract,
    pub budget: Budget,
    pub inputs: IndexMap<String, Input>,
    pub prompt: Templates,
    pub mode: Mode,
    pub steps: Vec<Step>,
    pub output: Output,
    /// Set if it has stages in place of a prompt.
    #[serde(flatten)]
    pub workflow: Option<Workflow>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct Persona {
    pub name: String,
    #[serde(skip)]
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Templates {
    /// One for each manifest of the `extends` chain that has one.
    pub system: Vec<String>,
    pub user: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, strum::Display)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Output {
    #[default]
    Text,
    Findings,
    Json {
        schema: Value,
    },
}

impl Output {
    /// What a structured answer must meet.
    pub(crate) fn answer_schema(&self) -> Option<Value> {
        match self {
            Output::Text => None,
            Output::Findings => Some(findings::answer_schema(&[])),
            Output::Json { schema } => Some(schema.clone()),
        }
    }
}

impl Capability {
    /// The same contract with a plain question in place of the prompts, to try its walls. If it has
    /// a list of hosts, `host` replaces that, so that no real one is asked.
    pub(crate) fn asking(&self, question: &str, host: HostRule) -> Capability {
        let mut contract = self.contract.clone();
        if let Network::Hosts(hosts) = &mut contract.scope.network {
            *hosts = vec![host];
        }
        contract.use_stand_ins();
        contract.scope = contract.scope.with_sample_paths();
        Capability(Declaration {
            name: self.name.clone(),
            persona: self.persona.clone(),
            contract,
            budget: Budget {
                turns: 200,
                tokens: 10_000_000,
                seconds: 120,
            },
            prompt: Templates {
                system: Vec::new(),
                user: template::literal(question),
            },
            ..Declaration::default()
        })
    }
}

impl Declaration {
    pub(crate) fn input_of_kind(&self, kind: InputKind) -> Option<&str> {
        self.inputs
            .iter()
            .find(|(_, input)| input.kind == kind)
            .map(|(name, _)| name.as_str())
    }

    /// The inputs as a JSON Schema, for a program that calls this capability.
    pub(crate) fn input_schema(&self) -> Value {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for (name, input) in &self.inputs {
            if input.is_given_by_caller() {
                properties.insert(name.clone(), input.schema());
            }
            if input.is_required() {
                required.push(name);
            }
        }
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    }
}

impl Input {
    /// What is read from the repository has no flag and no argument.
    pub(crate) fn is_given_by_caller(&self) -> bool {
        !matches!(self.kind, InputKind::Guidelines | InputKind::Orientation)
    }

    pub(crate) fn is_positional(&self) -> bool {
        self.positional.unwrap_or(self.kind == InputKind::Files)
    }

    pub(crate) fn is_required(&self) -> bool {
        self.default.is_none()
            && matches!(
                self.kind,
                InputKind::String | InputKind::Integer | InputKind::Choice | InputKind::Severity
            )
    }

    pub(crate) fn accepts(&self, value: &Value) -> bool {
        match self.kind {
            InputKind::String | InputKind::Run => value.is_string(),
            InputKind::Guidelines | InputKind::Orientation => false,
            InputKind::Severity => {
                value.is_string() && findings::Severity::deserialize(value).is_ok()
            }
            InputKind::Integer => value.is_i64(),
            InputKind::Boolean => value.is_boolean(),
            InputKind::Choice => self.choices.iter().flatten().any(|choice| value == choice),
            InputKind::Findings => {
                value.is_string() || Vec::<findings::Finding>::deserialize(value).is_ok()
            }
            InputKind::Files | InputKind::Ids => {
                value.is_string()
                    || value
                        .as_array()
                        .is_some_and(|paths| paths.iter().all(Value::is_string))
            }
        }
    }

    /// What [`Input::accepts`] takes, in words.
    pub(crate) fn expectation(&self) -> String {
        match self.kind {
            InputKind::String => "a string".into(),
            InputKind::Run => "a run's id".into(),
            InputKind::Findings => "a review's run id, or a list of its findings".into(),
            InputKind::Ids => "a finding's id or a list of ids".into(),
            InputKind::Guidelines | InputKind::Orientation => {
                "left out, since it is read from the repository".into()
            }
            InputKind::Severity => format!("one of {}", json!(findings::Severity::VARIANTS)),
            InputKind::Integer => "a whole number".into(),
            InputKind::Boolean => "true or false".into(),
            InputKind::Choice => format!("one of {}", json!(self.choices)),
            InputKind::Files => "a path or a list of paths".into(),
        }
    }

    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            InputKind::Severity => json!({"type": "string", "enum": findings::Severity::VARIANTS}),
            InputKind::Integer => json!({"type": "integer"}),
            InputKind::Boolean => json!({"type": "boolean"}),
            InputKind::Choice => json!({"type": "string", "enum": self.choices}),
            InputKind::Files | InputKind::Ids => {
                json!({"type": "array", "items": {"type": "string"}})
            }
            _ => json!({"type": "string"}),
        };
        schema["description"] = json!(self.description);
        if self.kind != InputKind::Files
            && let Some(default) = &self.default
        {
            schema["default"] = default.clone();
        }
        schema
    }
}
