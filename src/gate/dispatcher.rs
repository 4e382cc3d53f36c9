//! One pass's side of the gate. It hands tool calls on, and takes and checks the pass's answer.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::answer::{
    AnswerSchema, findings_held, has_signs_of_findings, is_loose_call, is_written_call, json_in,
    may_report_findings, without_thinking,
};
use super::{Gate, MAX_RECORDED_BYTES, SUBMIT};
use crate::base::json::items;
use crate::base::text::clip;
use crate::model::{ToolResult, ToolSpec};
use crate::sandbox::proxy::RefusedHost;
use crate::types::{Clause, Effects, Event, Failure, OwnTool, PassId, Status, Tool};

const MAX_CORRECTIONS: usize = 2;

/// How a pass ended: with its answer, or without.
type Conclusion = Result<Value, Failure>;

/// A call that only read, with all that the model was told.
pub(crate) struct SeenCall {
    pub tool: String,
    pub arguments: Value,
    pub result: String,
}

pub(crate) struct Dispatcher {
    gate: Arc<Gate>,
    pass: PassId,
    tools: Vec<ToolSpec>,
    /// `None` for a text answer.
    expected: Option<AnswerSchema>,
    corrections: AtomicUsize,
    /// How many findings an earlier answer may have held. A shorter list would lose some.
    owed_findings: AtomicUsize,
    conclusion: Mutex<Option<Conclusion>>,
    concluded: CancellationToken,
    seen: Mutex<Vec<SeenCall>>,
}

impl Dispatcher {
    pub(crate) fn new(
        gate: &Arc<Gate>,
        pass: &PassId,
        answer_schema: Option<&Value>,
    ) -> Dispatcher {
        Dispatcher {
            gate: gate.clone(),
            pass: pass.clone(),
            tools: gate.declarations(answer_schema),
            expected: answer_schema.map(AnswerSchema::new),
            corrections: AtomicUsize::new(0),
            owed_findings: AtomicUsize::new(0),
            conclusion: Mutex::default(),
            concluded: CancellationToken::new(),
            seen: Mutex::default(),
        }
    }

    pub(crate) fn pass(&self) -> &PassId {
        &self.pass
    }

    pub(crate) fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    pub(crate) async fn call(&self, name: &str, arguments: Value) -> ToolResult {
        if self.concluded.is_cancelled() {
            self.note_late_call(name, &arguments);
            return ToolResult {
                text: "The step has ended. End your turn.".into(),
                is_error: true,
            };
        }
        if let Some(expected) = &self.expected
            && name == SUBMIT
        {
            return match self.accept(self.check(expected, expected.submitted(&arguments).clone())) {
                Ok(()) => ToolResult {
                    text: "Accepted. End your turn.".into(),
                    is_error: false,
                },
                Err(text) => ToolResult {
                    text,
                    is_error: true,
                },
            };
        }
        if self.expected.is_some() && !self.is_tool(name) {
            self.owe_one_if(has_signs_of_findings(&arguments.to_string()));
        }
        self.gate.note_start(&self.pass, name, &arguments);
        let result = self.gate.call(&self.pass, name, arguments.clone()).await;
        if Tool::named(name).is_some_and(|tool| tool.only_reads()) {
            self.seen
                .lock()
                .expect("nothing panics while it is held")
                .push(SeenCall {
                    tool: name.into(),
                    arguments,
                    result: result.text.clone(),
                });
        }
        if let Some(failure) = self.gate.broken.get() {
            self.conclude(Err(failure.clone()));
        }
        result
    }

    /// Fails a pass that submits a second, different answer: that one may hold findings that the
    /// first does not, so neither can stand.
    pub(crate) fn note_late_call(&self, name: &str, arguments: &Value) {
        let mut conclusion = self.lock_conclusion();
        if name == SUBMIT
            && let Some(expected) = &self.expected
            && let Some(Ok(first)) = &*conclusion
            && *first != expected.repaired(expected.submitted(arguments).clone())
        {
            let failure = Failure::new(
                Status::InvalidOutput,
                "the model submitted two different answers",
            );
            *conclusion = Some(Err(failure));
        }
    }

    /// Records a call that the backend's own program refused before it reached the gate.
    pub(crate) fn note_refused(&self, name: &str, arguments: &Value) {
        self.gate.note_start(&self.pass, name, arguments);
        self.gate.deny(&self.pass, name, arguments);
    }

    /// Records a host that the backend's own program was refused, and tells the user what allows it.
    pub(crate) fn note_refused_host(&self, refused: RefusedHost) {
        let message = self.gate.view.rules.secrets.mask(&refused.why).into_owned();
        self.gate.notice(message);
        self.gate
            .report_refused_host(&self.pass, "network", Clause::BackendHosts, refused);
    }

    /// Reports what the model said along with its calls.
    pub(crate) fn note_remark(&self, text: &str) {
        if let Some(answer) = json_in(text) {
            self.owe_one_if(!items(&answer["findings"]).is_empty());
        }
        if !text.trim().is_empty() {
            let text = self.gate.view.rules.secrets.mask(text.trim());
            (self.gate.shared.sink)(&Event::Remark {
                step: self.pass.to_string(),
                text: clip(&text, MAX_RECORDED_BYTES).into(),
            });
        }
    }

    /// What the pass has learnt of the workspace through its tools.
    pub(crate) fn take_seen_calls(&self) -> Vec<SeenCall> {
        std::mem::take(&mut self.seen.lock().expect("nothing panics while it is held"))
    }

    /// Takes a reply with no calls as the answer. An error is what to tell the model.
    pub(crate) fn take_reply(&self, text: &str) -> Result<(), String> {
        if self.concluded.is_cancelled() {
            return Ok(());
        }
        let text = without_thinking(text);
        let is_tool = |name: &str| self.is_tool(name);
        if is_written_call(text, &is_tool)
            || (self.expected.is_none() && is_loose_call(text, &is_tool))
        {
            self.owe_one_if(has_signs_of_findings(text));
            let fault = "it is a tool call written out as text, so nothing was run";
            let remedy = "Make the call through the tool-calling interface. \
                          If you only meant to quote it, do so inside a sentence.";
            self.count_fault(fault);
            return Err(format!("That is not a valid answer: {fault}. {remedy}"));
        }
        self.accept(match &self.expected {
            Some(expected) => match json_in(text) {
                Some(answer) => self.check(expected, answer),
                None => {
                    self.owe_one_if(may_report_findings(text));
                    Err("the reply holds no JSON that is clearly its answer".into())
                }
            },
            None if text.trim().is_empty() => Err("the reply is empty".into()),
            None => Ok(text.trim().into()),
        })
    }

    /// Whether a model could mean a tool by this name, granted or not, with any server's prefix.
    fn is_tool(&self, name: &str) -> bool {
        let declared = self.tools.iter().map(|tool| tool.name.as_str());
        let mut known = declared.chain(OwnTool::names());
        known.any(|tool| {
            name.strip_suffix(tool).is_some_and(|prefix| {
                prefix.is_empty() || prefix.starts_with("mcp_") || prefix.ends_with('.')
            })
        })
    }

    /// Checks a structured answer against its schema, and against the answers before it.
    fn check(&self, expected: &AnswerSchema, answer: Value) -> Result<Value, String> {
        let answer = expected.repaired(answer);
        let held = findings_held(&answer);
        let answer = expected.check(answer).inspect_err(|_| self.owe(held))?;
        let owed = self.owed_findings.load(Relaxed);
        if answer["findings"]
            .as_array()
            .is_some_and(|findings| findings.len() < owed)
        {
            return Err("it lacks findings that you gave earlier in another form; \
                give all of those again, in the right form"
                .into());
        }
        Ok(answer)
    }

    /// Notes that the model has given so many findings in a form that does not count.
    fn owe(&self, findings: usize) {
        self.owed_findings.fetch_max(findings, Relaxed);
    }

    fn owe_one_if(&self, has_findings: bool) {
        self.owe(usize::from(has_findings));
    }

    /// Ends the pass with a valid answer, or turns a fault into a correction.
    fn accept(&self, checked: Result<Value, String>) -> Result<(), String> {
        let answer = checked.map_err(|fault| self.correct(&fault))?;
        self.conclude(Ok(answer));
        Ok(())
    }

    /// Rejects an answer unread, so it may have held findings. Gives what to tell the model.
    pub(crate) fn reject(&self, fault: &str) -> String {
        self.owe(1);
        self.correct(fault)
    }

    /// Counts a faulty answer, and gives what to tell the model.
    fn correct(&self, fault: &str) -> String {
        self.count_fault(fault);
        let remedy = if self.expected.is_some() {
            "Call `submit` with a valid answer."
        } else {
            "Give your answer now."
        };
        format!("That is not a valid answer: {fault}. {remedy}")
    }

    /// Ends the pass once its corrections are used up.
    fn count_fault(&self, fault: &str) {
        if self.corrections.fetch_add(1, Relaxed) >= MAX_CORRECTIONS {
            let message = format!(
                "the model gave no valid answer, also after {MAX_CORRECTIONS} corrections: {fault}"
            );
            self.conclude(Err(
                Failure::new(Status::InvalidOutput, message).hint("try a stronger model")
            ));
        }
    }

    /// Ends the pass, unless it has ended already.
    pub(crate) fn conclude(&self, conclusion: Conclusion) {
        self.lock_conclusion().get_or_insert(conclusion);
        self.concluded.cancel();
    }

    pub(crate) fn conclusion(&self) -> Option<Conclusion> {
        self.lock_conclusion().clone()
    }

    pub(crate) async fn concluded(&self) -> Conclusion {
        self.concluded.cancelled().await;
        self.conclusion().expect("it is set before the signal")
    }

    fn lock_conclusion(&self) -> MutexGuard<'_, Option<Conclusion>> {
        self.conclusion
            .lock()
            .expect("nothing panics while it is held")
    }
}
