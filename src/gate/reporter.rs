//! What a gate tells the user and the record. All of it is masked here.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::Refusal;
use super::tools::ToolOutput;
use super::walls::advice_on_refusal;
use crate::base::text::{clip, clip_middle, escape_line};
use crate::config::Policy;
use crate::model::ToolResult;
use crate::plan::Plan;
use crate::sandbox::proxy::RefusedHost;
use crate::types::{CallReport, Clause, Event, Failure, PassId, Sink, Verdict, target_of};
use crate::workspace::{PolicyPaths, RelPath, Secrets};

/// The most that one call gives back to any model.
pub(super) const MAX_RESULT_BYTES: usize = 40_000;
pub(super) const MAX_RECORDED_BYTES: usize = 2000;
const PROTECTED_NOTICE: &str = "a protected path was left as it is, since it runs or grants something later; --yes allows the change";

/// A call that has ended.
pub(super) struct FinishedCall {
    pub result: ToolResult,
    /// It was carried out, and if it ran a command, that exited with 0.
    pub succeeded: bool,
    /// See [`ToolOutput::files`].
    pub files: Vec<RelPath>,
}

#[derive(Clone)]
pub(super) struct Reporter {
    pub sink: Sink,
    pub secrets: Arc<Secrets>,
    /// The most that one call gives back to this plan's model: about an eighth of its window.
    pub max_result_bytes: usize,
    policies: Vec<PolicyPaths>,
    broken: Arc<OnceLock<Failure>>,
}

impl Reporter {
    pub(super) fn new(plan: &Plan, sink: Sink, secrets: Arc<Secrets>) -> Reporter {
        const BYTES_PER_TOKEN: usize = 3;
        let max_result_bytes = match plan.profile.context_tokens {
            Some(window) => MAX_RESULT_BYTES.min(window as usize / 8 * BYTES_PER_TOKEN),
            None => MAX_RESULT_BYTES,
        };
        Reporter {
            sink,
            secrets,
            max_result_bytes,
            policies: plan.flags.policies.iter().map(Policy::paths).collect(),
            broken: Arc::default(),
        }
    }

    /// Tells the user something.
    pub(super) fn notice(&self, message: String) {
        (self.sink)(&Event::Notice { message });
    }

    /// Ends the run, for a fault that is not the model's to repair.
    pub(super) fn break_down(&self, failure: Failure) -> Refusal {
        let refusal = Refusal::Failed(failure.message.clone());
        let _ = self.broken.set(failure);
        refusal
    }

    /// [`Reporter::break_down`] for a draft that cannot be read or written.
    pub(super) fn lose_draft(&self, message: String) -> Refusal {
        let hint = "check that the state folder is writable and has room";
        self.break_down(Failure::error(message).hint(hint))
    }

    /// Fails once the gate has broken down.
    pub(super) fn check(&self) -> Result<(), Failure> {
        self.broken.get().cloned().map_or(Ok(()), Err)
    }

    /// Reports that a call begins.
    pub(super) fn start(&self, pass: &PassId, tool: &str, arguments: &Value) {
        (self.sink)(&Event::ToolStarted {
            step: pass.to_string(),
            tool: clip(tool, 100).into(),
            arguments: self.recordable(arguments),
        });
    }

    /// Records how a call ended, and gives what the model is told.
    pub(super) fn finish(
        &self,
        pass: &PassId,
        tool: &str,
        arguments: &Value,
        granting: Clause,
        result: Result<ToolOutput, Refusal>,
    ) -> FinishedCall {
        if let Err(Refusal::Denied { clause, why }) = &result {
            self.explain_denial(*clause, why, arguments);
        }
        let (verdict, clause, output) = match result {
            Ok(output) => (Verdict::Done, granting, output),
            Err(Refusal::Failed(why)) => (Verdict::Failed, granting, why.into()),
            Err(Refusal::Denied { clause, why }) => (
                Verdict::Denied,
                clause,
                format!("Denied by the contract (clause: {clause}): {why}.").into(),
            ),
        };
        let text = self.secrets.for_model(&output.text);
        let diff = output.diff.as_deref().map(|diff| self.secrets.mask(diff));
        let report = CallReport {
            step: pass.to_string(),
            tool: clip(tool, 100).into(),
            arguments: self.recordable(arguments),
            verdict,
            clause,
            result: clip_middle(&text, MAX_RECORDED_BYTES).into(),
            exit: output.exit,
            diff: diff.map(|diff| clip(&diff, MAX_RECORDED_BYTES).into()),
        };
        let succeeded = report.succeeded();
        (self.sink)(&Event::ToolCall(report));
        FinishedCall {
            result: ToolResult {
                text,
                is_error: verdict != Verdict::Done,
                image: output.image,
            },
            succeeded,
            files: output.files,
        }
    }

    /// [`Reporter::finish`] for a call that was not carried out.
    pub(super) fn refuse(
        &self,
        pass: &PassId,
        tool: &str,
        arguments: &Value,
        why: Refusal,
    ) -> FinishedCall {
        self.finish(pass, tool, arguments, Clause::Allows, Err(why))
    }

    /// Tells the user which policy made a denial, or which flag lifts it.
    fn explain_denial(&self, clause: Clause, why: &str, arguments: &Value) {
        let path = RelPath::new(target_of(arguments));
        let is_protected_by_policy = |path: &RelPath| {
            let mut policies = self.policies.iter();
            policies.any(|policy| policy.protects(path.as_ref(), false))
        };
        let notice = match (clause, path) {
            (Clause::Policy, _) => Some(escape_line(why)),
            (Clause::Protected, Some(path)) if is_protected_by_policy(&path) => {
                Some(escape_line(why))
            }
            (Clause::Protected, _) => Some(PROTECTED_NOTICE.into()),
            (Clause::Secrets, Some(path)) => advice_on_refusal(path.as_ref(), &self.secrets),
            _ => None,
        };
        if let Some(notice) = notice {
            self.notice(notice);
        }
    }

    /// Records a host that was refused, and gives what the model is told.
    pub(super) fn refused_host(
        &self,
        pass: &PassId,
        tool: &str,
        clause: Clause,
        refused: RefusedHost,
    ) -> String {
        let arguments = json!({"host": refused.target.to_string()});
        let why = refused.why;
        let denial = Err(Refusal::Denied { clause, why });
        let called = self.finish(pass, tool, &arguments, clause, denial);
        called.result.text.to_string()
    }

    /// Masks before it clips, since half a secret would not be recognised.
    fn recordable(&self, arguments: &Value) -> Value {
        let mut arguments = arguments.clone();
        self.secrets.mask_json(&mut arguments);
        clipped(&arguments)
    }
}

fn clipped(value: &Value) -> Value {
    match value {
        Value::String(text) => clip(text, MAX_RECORDED_BYTES).into(),
        Value::Object(fields) => fields
            .iter()
            .take(20)
            .map(|(key, field)| (clip(key, 100), clipped(field)))
            .collect(),
        Value::Array(items) => items.iter().take(20).map(clipped).collect(),
        other => other.clone(),
    }
}
