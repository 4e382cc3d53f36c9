//! One step's side of the gate. It passes tool calls on, and takes and checks the step's answer.

use std::sync::{Arc, Mutex};

use jsonschema::Validator;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Gate;
use crate::base::text::clip;
use crate::document::compile_schema;
use crate::model::{ToolResult, ToolSpec};
use crate::plan::{SUBMIT, submit_tool, unwrap_answer};
use crate::types::{Failure, Status};

const MAX_CORRECTIONS: usize = 2;

pub struct Dispatcher {
    gate: Arc<Gate>,
    step: String,
    tools: Vec<ToolSpec>,
    /// `None` for a text answer.
    expected: Option<(Value, Validator)>,
    corrections: Mutex<usize>,
    conclusion: Mutex<Option<Result<Value, Failure>>>,
    concluded: CancellationToken,
}

impl Dispatcher {
    pub fn new(gate: &Arc<Gate>, step: &str, answer_schema: Option<&Value>) -> Dispatcher {
        let validator =
            |schema: &Value| compile_schema(schema).expect("answer schemas are validated");
        Dispatcher {
            gate: gate.clone(),
            step: step.into(),
            tools: gate
                .plan
                .tools()
                .into_iter()
                .chain(answer_schema.map(submit_tool))
                .collect(),
            expected: answer_schema.map(|schema| (schema.clone(), validator(schema))),
            corrections: Mutex::new(0),
            conclusion: Mutex::default(),
            concluded: CancellationToken::new(),
        }
    }

    pub fn step(&self) -> &str {
        &self.step
    }

    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    pub async fn call(&self, name: &str, arguments: Value) -> ToolResult {
        let outcome = match &self.expected {
            _ if self.concluded.is_cancelled() => {
                self.note_late_call(name, &arguments);
                Err("The step has ended. End your turn.".into())
            }
            Some((schema, _)) if name == SUBMIT => {
                self.judge(Some(unwrap_answer(schema, &arguments).clone()))
            }
            _ => {
                let result = self.gate.call(&self.step, name, arguments).await;
                self.gate
                    .broken
                    .get()
                    .into_iter()
                    .for_each(|failure| self.conclude(Err(failure.clone())));
                return result;
            }
        };
        ToolResult {
            is_error: outcome.is_err(),
            text: outcome.err().unwrap_or("Accepted. End your turn.".into()),
        }
    }

    /// A second answer may hold findings that the first does not, so neither can stand.
    pub fn note_late_call(&self, name: &str, arguments: &Value) {
        let mut conclusion = self.conclusion.lock().expect("no judge panics");
        if let (Some(Ok(first)), Some((schema, _)), SUBMIT) = (&*conclusion, &self.expected, name)
            && first != unwrap_answer(schema, arguments)
        {
            *conclusion = Some(Err(Failure::new(
                Status::InvalidOutput,
                "the model submitted two different answers",
            )));
        }
    }

    /// Records a call that the backend's own program refused before it reached the gate.
    pub fn note_refused(&self, name: &str, arguments: &Value) {
        self.gate.deny(&self.step, name, arguments);
    }

    /// Takes a reply with no calls as the answer. An error is what to tell the model.
    pub fn take_reply(&self, text: &str) -> Result<(), String> {
        match self.expected {
            _ if self.concluded.is_cancelled() => Ok(()),
            Some(_) => self.judge(json_in(text)),
            None => self.judge(
                Some(text.trim())
                    .filter(|text| !text.is_empty())
                    .map(Value::from),
            ),
        }
    }

    fn judge(&self, answer: Option<Value>) -> Result<(), String> {
        let fault = match (answer, &self.expected) {
            (None, None) => "the reply is empty".to_owned(),
            (None, Some(_)) => "the reply holds no JSON that is clearly its answer".to_owned(),
            (Some(answer), Some((_, validator))) if !validator.is_valid(&answer) => {
                let word = |error: jsonschema::ValidationError| {
                    format!(
                        "at `{}`: {}",
                        error.instance_path(),
                        clip(&error.to_string(), 200)
                    )
                };
                validator
                    .iter_errors(&answer)
                    .take(8)
                    .map(word)
                    .collect::<Vec<_>>()
                    .join("; ")
            }
            (Some(answer), _) => {
                self.conclude(Ok(answer));
                return Ok(());
            }
        };
        Err(self.reject(&fault))
    }

    /// Counts a faulty answer, and gives what to tell the model.
    pub fn reject(&self, fault: &str) -> String {
        let mut corrections = self.corrections.lock().expect("no judge panics");
        *corrections += 1;
        if *corrections > MAX_CORRECTIONS {
            let message = format!(
                "the model gave no valid answer, also after {MAX_CORRECTIONS} corrections: {fault}"
            );
            self.conclude(Err(
                Failure::new(Status::InvalidOutput, message).hint("try a stronger model")
            ));
        }
        let remedy = if self.expected.is_some() {
            "Call `submit` with a valid answer."
        } else {
            "Give your answer now."
        };
        format!("That is not a valid answer: {fault}. {remedy}")
    }

    /// The first conclusion stands.
    pub fn conclude(&self, conclusion: Result<Value, Failure>) {
        self.conclusion
            .lock()
            .expect("no judge panics")
            .get_or_insert(conclusion);
        self.concluded.cancel();
    }

    pub fn conclusion(&self) -> Option<Result<Value, Failure>> {
        self.conclusion.lock().expect("no judge panics").clone()
    }

    pub async fn concluded(&self) -> Result<Value, Failure> {
        self.concluded.cancelled().await;
        self.conclusion().expect("it is set before the signal")
    }
}

/// The whole reply, its only fenced block, or a value on its last lines. Amid much prose,
/// `{"findings": []}` may be a quotation or contradict that prose, so it is not taken.
fn json_in(text: &str) -> Option<Value> {
    const LEAD_IN_BYTES: usize = 160;
    let text = format!("\n{}", text.trim());
    let blocks: Vec<_> = text.split("\n```").collect();
    let fenced = if let [_, block, _] = blocks[..] {
        block.split_once('\n').map(|(_, body)| body)
    } else {
        None
    };
    let endings = text
        .match_indices("\n{")
        .chain(text.match_indices("\n["))
        .take(20)
        .map(|(start, _)| &text[start..]);
    let mut candidates = [text.as_str()].into_iter().chain(fenced).chain(endings);
    let (json, value) =
        candidates.find_map(|json| Some((json, serde_json::from_str::<Value>(json).ok()?)))?;
    let is_empty = value["findings"].as_array().is_some_and(Vec::is_empty);
    (!is_empty || text.len() - json.len() <= LEAD_IN_BYTES).then_some(value)
}
