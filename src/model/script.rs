//! Scripted model turns, for `--replay`, `--record`, test cases and `verify`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Reply, Tokens, ToolCall};
use crate::base::text::estimate_tokens;
use crate::types::PassId;

/// What a model says, turn by turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Script {
    /// The turns of any step that has none of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// Turns by step: `security`, or `security#2` for its second part. In a workflow, by stage:
    /// `review`, `review:2` for its second time, or `review/security` for one of its steps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub steps: BTreeMap<String, Vec<Turn>>,
}

/// One reply. With no calls, it is the answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// A tool's name, granted or not, or `submit`.
    pub tool: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
}

impl Script {
    /// The script that one stage of a workflow plays. Keys for this very time replace the stage's
    /// general ones. If it has neither, it plays the whole script.
    fn for_stage(&self, name: &str, time: u32) -> Script {
        let mut script = self.clone();
        for label in [name.to_owned(), format!("{name}:{time}")] {
            let mut steps = BTreeMap::new();
            for (key, turns) in &self.steps {
                if let Some((outer, inner)) = key.split_once('/')
                    && outer == label
                {
                    steps.insert(inner.to_owned(), turns.clone());
                }
            }
            let turns = self.steps.get(&label);
            if turns.is_some() || !steps.is_empty() {
                script.steps = steps;
            }
            if let Some(turns) = turns {
                script.turns.clone_from(turns);
            }
        }
        script
    }

    /// Whether it has turns under a step's name, for any stage, part or backend.
    pub(crate) fn names(&self, step: &str) -> bool {
        let mut in_stage = self.steps.keys().filter_map(|key| key.rsplit('/').next());
        in_stage.any(|key| key.split(['#', '@']).next() == Some(step))
    }

    /// The turns under the most specific key that fits the pass.
    pub(crate) fn turns_for(&self, pass: &PassId) -> Vec<Turn> {
        let mut script = self.clone();
        for stage in &pass.stage.0 {
            script = script.for_stage(&stage.name, stage.time);
        }
        let own = pass
            .script_keys()
            .iter()
            .find_map(|key| script.steps.remove(key));
        own.unwrap_or(script.turns)
    }
}

impl Call {
    pub fn new(tool: &str, arguments: &Value) -> Call {
        Call {
            tool: tool.into(),
            arguments: arguments.as_object().cloned().unwrap_or_default(),
        }
    }
}

impl Turn {
    pub fn saying(text: impl Into<String>) -> Turn {
        Turn {
            text: text.into(),
            calls: Vec::new(),
        }
    }

    pub fn calling(calls: Vec<Call>) -> Turn {
        Turn {
            text: String::new(),
            calls,
        }
    }

    pub(crate) fn from_reply(reply: &Reply) -> Turn {
        let calls = reply
            .calls
            .iter()
            .map(|call| Call::new(&call.name, &call.arguments))
            .collect();
        Turn {
            text: reply.text.clone(),
            calls,
        }
    }

    pub(super) fn into_reply(self, input: u64) -> Reply {
        let tokens = Tokens {
            input,
            output: estimate_tokens(&json!(self).to_string()),
            ..Tokens::default()
        };
        let call = |call: Call| ToolCall {
            id: None,
            name: call.tool,
            arguments: call.arguments.into(),
        };
        Reply {
            text: self.text,
            calls: self.calls.into_iter().map(call).collect(),
            tokens,
            ..Reply::default()
        }
    }
}
