//! How a run ends: statuses, failures and the envelope. No I/O.

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::Tools;
use crate::diagnostic::Diagnostic;
use crate::text::variant_name;

// The order matters: when steps end differently, the later variant names the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Ok,
    Failed,
    Refused,
    InvalidOutput,
    Error,
    BudgetExceeded,
    Timeout,
    Interrupted,
    Violation,
}

impl Status {
    pub fn exit_code(self) -> u8 {
        match self {
            Status::Ok => 0,
            Status::Failed => 1,
            Status::Refused => 2,
            Status::Error | Status::Timeout | Status::BudgetExceeded | Status::InvalidOutput => 3,
            Status::Violation => 4,
            Status::Interrupted => 130,
        }
    }

    pub fn finished(self) -> bool {
        self <= Status::Failed
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&variant_name(self))
    }
}

/// Why something did not finish, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    #[serde(skip)]
    pub status: Status,
    pub message: String,
    pub hint: Option<String>,
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

impl Failure {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Failure { status, message: message.into(), hint: None, diagnostics: Vec::new() }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Failure::new(Status::Refused, message)
    }

    pub fn error(message: impl Into<String>) -> Self {
        Failure::new(Status::Error, message)
    }

    pub fn interrupted() -> Self {
        Failure::new(Status::Interrupted, "the run was interrupted")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl From<Vec<Diagnostic>> for Failure {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        let lines: Vec<_> = diagnostics.iter().map(Diagnostic::to_string).collect();
        Failure { diagnostics, ..Failure::refused(lines.join("\n")) }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// All input, cached input included.
    pub input_tokens: u64,
    /// All output, reasoning included.
    pub output_tokens: u64,
    pub cached_tokens: u64,
    /// Null when a price is not known.
    pub usd: Option<f64>,
}

impl Default for Usage {
    fn default() -> Self {
        Usage { input_tokens: 0, output_tokens: 0, cached_tokens: 0, usd: Some(0.0) }
    }
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.usd = self.usd.zip(other.usd).map(|(a, b)| a + b);
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Usage>>(usages: I) -> Usage {
        let mut total = Usage::default();
        usages.for_each(|usage| total += usage);
        total
    }
}

/// A tool call that the contract stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    pub step: String,
    pub tool: String,
    /// The path or command that the call named.
    pub target: String,
    pub clause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
    /// False for an ignored or oversized file that a shell command changed.
    pub undoable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    Excluded,
    Binary,
    Secret,
    Oversized,
    OutOfScope,
    Link,
    Submodule,
    Untracked,
    /// A folder that was named, in which ignore files hide everything.
    Ignored,
    Unreadable,
}

/// A selected file that the model was not given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub path: String,
    pub reason: SkipReason,
    /// It may be source code, so `--fail-on` does not pass until it is excluded.
    pub unreviewed_source: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Scan,
    Escalation,
}

/// One step, on one part of the input, on one backend.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepReport {
    pub name: String,
    /// Counted from 1.
    pub part: usize,
    /// Set under `--escalate`.
    pub stage: Option<Stage>,
    pub backend: String,
    /// As the provider reported it.
    pub model: Option<String>,
    pub status: Status,
    pub usage: Usage,
    pub error: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageReport {
    pub stage: Stage,
    pub usage: Usage,
}

/// What `--json` prints, however a run ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Envelope {
    pub status: Status,
    pub capability: Option<String>,
    /// For a panel, its members with commas between them.
    pub backend: Option<String>,
    pub model: Option<String>,
    pub run_id: Option<String>,
    /// The text, the JSON value, or `{"findings": [...]}`. Null if there is none.
    pub output: Value,
    pub error: Option<Failure>,
    pub usage: Usage,
    pub granted: Tools,
    pub denied: Vec<Denial>,
    /// One for each file.
    pub changes: Vec<Change>,
    pub skipped: Vec<Skipped>,
    pub notices: Vec<String>,
    pub steps: Vec<StepReport>,
    /// Usage by stage, under `--escalate`.
    pub stages: Vec<StageReport>,
}

impl Envelope {
    /// Records a failure unless a graver one is there already.
    pub fn fail(&mut self, failure: Failure) {
        if failure.status > self.status {
            self.status = failure.status;
            self.error = Some(failure);
        }
    }

    pub fn of_failure(capability: Option<&str>, failure: Failure) -> Envelope {
        let mut envelope = Envelope { capability: capability.map(Into::into), ..Self::default() };
        envelope.fail(failure);
        envelope
    }
}
