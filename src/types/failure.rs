//! Statuses, and why something did not finish.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::Diagnostic;

// The order matters: when passes end differently, the later variant names the run.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Status {
    #[default]
    Ok,
    Failed,
    Waiting,
    Refused,
    InvalidOutput,
    Error,
    BudgetExceeded,
    Timeout,
    Interrupted,
    Violation,
}

impl Status {
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Status::Ok => 0,
            Status::Failed => 1,
            Status::Refused => 2,
            Status::Waiting
            | Status::Error
            | Status::Timeout
            | Status::BudgetExceeded
            | Status::InvalidOutput => 3,
            Status::Violation => 4,
            Status::Interrupted => 130,
        }
    }

    pub(crate) fn finished(self) -> bool {
        self <= Status::Failed
    }
}

/// What a caller can do about a failure, beyond showing it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum FailureKind {
    #[default]
    Other,
    /// The user's consent would lift this refusal.
    NeedsConsent,
    /// The user was asked, and said no.
    Declined,
    /// Two sets of changes touch the same lines.
    Conflict,
    /// The user's `--max-tokens` or `--max-usd` was reached.
    SpendingCap,
    /// A policy refused the run, which is recorded though it never began.
    Policy,
}

/// Why something did not finish, and what to do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    #[serde(skip)]
    pub status: Status,
    #[serde(skip)]
    pub kind: FailureKind,
    pub message: String,
    pub hint: Option<String>,
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Into<String>) -> Self {
        Failure {
            status,
            kind: FailureKind::Other,
            message: message.into(),
            hint: None,
            diagnostics: Vec::new(),
        }
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Failure::new(Status::Refused, message)
    }

    pub(crate) fn error(message: impl Into<String>) -> Self {
        Failure::new(Status::Error, message)
    }

    pub(crate) fn cannot_write(file: impl fmt::Display, error: &std::io::Error) -> Self {
        Failure::error(format!("cannot write {file}: {error}"))
    }

    pub(crate) fn interrupted() -> Self {
        Failure::new(Status::Interrupted, "the run was interrupted")
    }

    pub(crate) fn of_kind(mut self, kind: FailureKind) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) fn by_policy(self, is_by_policy: bool) -> Self {
        if is_by_policy {
            self.of_kind(FailureKind::Policy)
        } else {
            self
        }
    }

    /// Puts these words and a colon before the message.
    pub(crate) fn after(mut self, start: impl fmt::Display) -> Self {
        self.message = format!("{start}: {}", self.message);
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl From<Vec<Diagnostic>> for Failure {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        let lines: Vec<_> = diagnostics.iter().map(Diagnostic::to_string).collect();
        Failure {
            diagnostics,
            ..Failure::refused(lines.join("\n"))
        }
    }
}
