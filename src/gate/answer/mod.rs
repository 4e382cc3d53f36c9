//! Taking a pass's answer. A fault in it becomes a correction for the model.

mod list;
mod repair;
mod reply;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use jsonschema::Validator;
use serde_json::Value;

use self::list::{GuardedList, names_a_place};
use self::reply::{JsonReply, called_tool, has_call_marker, json_in, without_thinking};
use super::submit::unwrap_answer;
use crate::document::compile_schema;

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
pub(crate) fn text_answer(reply: &str) -> Result<Value, AnswerFault> {
    match without_thinking(reply) {
        "" => Err(AnswerFault::Empty),
        text if has_call_marker(text) || called_tool(text).is_some() => {
            Err(AnswerFault::WrittenCall)
        }
        text => Ok(text.into()),
    }
}

/// Checks one pass's attempts at a structured answer.
pub(crate) struct AnswerChecker {
    schema: Value,
    validator: Validator,
    list: Option<GuardedList>,
    /// The most items that a rejected answer held.
    rejected_items: AtomicUsize,
}

impl AnswerChecker {
    pub(crate) fn new(schema: &Value) -> AnswerChecker {
        let is_review =
            schema["properties"]["findings"]["items"]["properties"]["quote"].is_object();
        AnswerChecker {
            schema: schema.clone(),
            validator: compile_schema(schema).expect("answer schemas are validated"),
            list: is_review.then(|| GuardedList::new(schema, "findings")),
            rejected_items: AtomicUsize::new(0),
        }
    }

    /// Checks the arguments of a `submit` call.
    pub(crate) fn check_call(&self, arguments: &Value) -> Result<Value, AnswerFault> {
        self.check(unwrap_answer(&self.schema, arguments).clone())
    }

    /// Checks a reply that made no call. `is_tool` knows the tools' names, which tell a call from
    /// an answer that happens to have the fields `name` and `arguments`.
    pub(crate) fn check_reply(
        &self,
        reply: &str,
        is_tool: impl Fn(&str) -> bool,
    ) -> Result<Value, AnswerFault> {
        let reply = without_thinking(reply);
        let is_call = called_tool(reply).is_some_and(|name| is_tool(&name));
        let fault = match json_in(reply) {
            _ if is_call => AnswerFault::WrittenCall,
            Some(json) if !self.may_contradict(&json) => return self.check(json.value),
            // The model is asked again, and may well repeat its empty list. Words that only cite
            // a line do not bind that answer, since they may say that the line is right.
            Some(_) => {
                self.note_remark(reply);
                return Err(AnswerFault::NoJson);
            }
            None if has_call_marker(reply) => AnswerFault::WrittenCall,
            None => AnswerFault::NoJson,
        };
        self.note_rejected(&json_in(reply).map_or(Value::Null, |json| json.value));
        self.note_rejected(&reply.into());
        Err(fault)
    }

    /// Whether an empty list stands beside words that hold an item or a place. The list may then be
    /// a quotation from the files under review.
    fn may_contradict(&self, json: &JsonReply) -> bool {
        self.list.as_ref().is_some_and(|list| {
            list.count_in_json(&json.value) == 0
                && (list.spells_an_item(&json.words) || names_a_place(&json.words))
        })
    }

    fn check(&self, answer: Value) -> Result<Value, AnswerFault> {
        let answer = repair::repaired(&self.validator, answer);
        let errors = self.validator.iter_errors(&answer).take(8);
        let faults: Vec<_> = errors.map(|error| repair::describe(&error)).collect();
        if !faults.is_empty() {
            self.note_rejected(&answer);
            return Err(AnswerFault::Form(faults.join("; ")));
        }
        if let Some(list) = &self.list
            && list.items(&answer).len() < self.rejected_items.load(Relaxed)
        {
            return Err(AnswerFault::ShorterList);
        }
        Ok(answer)
    }

    /// Takes note of something that was meant as the answer and does not count.
    pub(crate) fn note_rejected(&self, given: &Value) {
        if let Some(list) = &self.list {
            self.rejected_items
                .fetch_max(list.count_in_json(given), Relaxed);
        }
    }

    /// Takes note of several `submit` calls in one reply, whose lists add up.
    pub(crate) fn note_several(&self, calls: &[&Value]) {
        let Some(list) = &self.list else { return };
        let mut distinct = Vec::new();
        for arguments in calls {
            self.note_rejected(arguments);
            for item in list.items(arguments) {
                if !distinct.contains(&item) {
                    distinct.push(item);
                }
            }
        }
        self.rejected_items.fetch_max(distinct.len(), Relaxed);
    }

    /// Takes note of a list in JSON that the model wrote beside its calls. Other words there are
    /// work in progress, and bind nothing.
    pub(crate) fn note_remark(&self, remark: &str) {
        let Some(list) = &self.list else { return };
        for block in remark.split("```") {
            if let Some(json) = json_in(block) {
                self.rejected_items
                    .fetch_max(list.items(&json.value).len(), Relaxed);
            }
        }
    }

    /// The words of a reply that gives no item of the list. They may tell of a problem that the
    /// answer will lack, so the user is shown them.
    pub(crate) fn words_without_items(&self, reply: &str) -> Option<String> {
        let list = self.list.as_ref()?;
        let reply = without_thinking(reply);
        let words = match json_in(reply) {
            Some(json) if list.count_in_json(&json.value) > 0 => return None,
            Some(json) => json.words,
            None => reply.into(),
        };
        (!words.is_empty()).then_some(words)
    }
}
