//! Taking a pass's answer. A fault in it becomes a correction for the model.

mod list;
mod repair;
mod reply;

use std::sync::Arc;

use jsonschema::Validator;
use serde_json::Value;

use self::list::GuardedList;
pub(crate) use self::list::names_a_place;
use self::reply::{ReplyParts, called_tool, has_call_marker};
pub(crate) use self::reply::{parts_of, without_thinking};
use super::submit::unwrap_answer;
use crate::document::compile_schema;
use crate::review::{Answer, AnswerList};
use crate::workspace::Secrets;

/// Why an answer is not valid.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AnswerFault {
    #[error("the reply is empty")]
    Empty,
    #[error("it is a tool call written out as text, so nothing was run")]
    WrittenCall,
    #[error("the reply holds no JSON that is clearly its answer")]
    NoJson,
    #[error("it came as several calls, and must be one")]
    SeveralCalls,
    #[error("{0}")]
    Form(String),
    #[error("it lacks what you reported earlier in another form; give all of that again")]
    ShorterList,
}

/// Checks a reply where the answer is text.
pub(crate) fn text_answer(reply: &str) -> Result<Answer, AnswerFault> {
    match without_thinking(reply) {
        "" => Err(AnswerFault::Empty),
        text if has_call_marker(text) || called_tool(text).is_some() => {
            Err(AnswerFault::WrittenCall)
        }
        text => Ok(Answer::Text(text.into())),
    }
}

/// Checks one pass's attempts at a structured answer.
pub(crate) struct AnswerChecker {
    schema: Value,
    validator: Validator,
    list: Option<GuardedList>,
    secrets: Arc<Secrets>,
}

impl AnswerChecker {
    pub(crate) fn new(
        schema: &Value,
        list: Option<AnswerList>,
        secrets: Arc<Secrets>,
    ) -> AnswerChecker {
        AnswerChecker {
            schema: schema.clone(),
            validator: compile_schema(schema).expect("answer schemas are validated"),
            list: list.map(|list| GuardedList::new(schema, list)),
            secrets,
        }
    }

    /// Checks the arguments of a `submit` call.
    pub(crate) fn check_call(&self, arguments: &Value) -> Result<Answer, AnswerFault> {
        self.check(unwrap_answer(&self.schema, arguments).clone())
    }

    /// Checks a reply that made no call. Its answer is the last of its JSON values that is valid.
    /// `is_tool` tells a call from an answer that happens to have a `name` and `arguments`.
    pub(crate) fn check_reply(
        &self,
        reply: &str,
        is_tool: impl Fn(&str) -> bool,
    ) -> Result<Answer, AnswerFault> {
        let reply = without_thinking(reply);
        let ReplyParts { values, words } = parts_of(reply);
        self.note_items_in(&values);
        if called_tool(reply).is_some_and(|name| is_tool(&name)) {
            return Err(AnswerFault::WrittenCall);
        }
        let mut repaired = values
            .iter()
            .rev()
            .map(|value| repair::repaired(&self.validator, value.clone()));
        if let Some(answer) = repaired.find(|answer| self.validator.is_valid(answer)) {
            return self.check(answer);
        }
        self.note_rejected(&words.into());
        match values.into_iter().next_back() {
            _ if has_call_marker(reply) => Err(AnswerFault::WrittenCall),
            Some(answer) => self.check(answer),
            None => Err(AnswerFault::NoJson),
        }
    }

    fn check(&self, answer: Value) -> Result<Answer, AnswerFault> {
        let mut answer = repair::repaired(&self.validator, answer);
        let errors = self.validator.iter_errors(&answer).take(8);
        let faults: Vec<_> = errors.map(|error| repair::describe(&error)).collect();
        if !faults.is_empty() {
            self.note_rejected(&answer);
            return Err(AnswerFault::Form(faults.join("; ")));
        }
        self.secrets.mask_json(&mut answer);
        match &self.list {
            Some(list) => list.parse(&answer),
            None => Ok(Answer::Json(answer)),
        }
    }

    /// Takes note of something that was meant as the answer and does not count.
    pub(crate) fn note_rejected(&self, answer: &Value) {
        if let Some(list) = &self.list {
            list.note(list.count_in_rejected(answer));
        }
    }

    /// Takes note of whole items in what may not have been meant as the answer.
    pub(crate) fn note_items_in<'a>(&self, values: impl IntoIterator<Item = &'a Value>) {
        if let Some(list) = &self.list {
            list.note(list.count_in(values));
        }
    }

    /// Whether words outside the answer may tell of something that its list lacks.
    pub(crate) fn has_list(&self) -> bool {
        self.list.is_some()
    }
}
