//! A pass's answer, as the gate has checked and parsed it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::findings::Claim;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Text(String),
    Json(Value),
    Findings(Vec<Claim>),
}

/// The list in a structured answer. Its items must not vanish when the model is corrected.
#[derive(Clone, Copy)]
pub(crate) struct AnswerList {
    pub key: &'static str,
    /// Takes the value under that key.
    pub parse: fn(&Value) -> serde_json::Result<Answer>,
}

pub(crate) const FINDINGS: AnswerList = AnswerList {
    key: "findings",
    parse: |list| Vec::deserialize(list).map(Answer::Findings),
};

impl Default for Answer {
    fn default() -> Answer {
        Answer::Json(Value::Null)
    }
}

impl Answer {
    pub(crate) fn to_value(&self) -> Value {
        match self {
            Answer::Text(text) => text.as_str().into(),
            Answer::Json(value) => value.clone(),
            Answer::Findings(claims) => json!({FINDINGS.key: claims}),
        }
    }

    pub(super) fn claims(&self) -> &[Claim] {
        match self {
            Answer::Findings(claims) => claims,
            Answer::Text(_) | Answer::Json(_) => &[],
        }
    }
}
