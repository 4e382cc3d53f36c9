//! A pass's answer, as the gate has checked and parsed it, and how the pass ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::findings::Claim;
use crate::types::StepReport;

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

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PassResult {
    pub report: StepReport,
    /// It is there also if the pass ran out of budget, and said how far it got.
    pub answer: Option<Answer>,
    /// For a planned pass, its index among the stage's workers and the steps that it carried.
    pub worker: usize,
    pub steps: Vec<String>,
    /// The content's hash for each file that its tools showed it.
    pub files_read: BTreeMap<String, String>,
}

impl PassResult {
    /// Its answer, or null if it gave none.
    pub(crate) fn value(&self) -> Value {
        match &self.answer {
            Some(Answer::Text(text)) => text.as_str().into(),
            Some(Answer::Json(value)) => value.clone(),
            Some(Answer::Findings(claims)) => json!({FINDINGS.key: claims}),
            None => Value::Null,
        }
    }

    pub(super) fn claims(&self) -> &[Claim] {
        match &self.answer {
            Some(Answer::Findings(claims)) => claims,
            _ => &[],
        }
    }
}
