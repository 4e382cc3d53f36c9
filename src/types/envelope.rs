//! The envelope: all that a run reports at its end.

use std::iter::Sum;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::{Failure, Status, Tools};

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
        Usage {
            input_tokens: 0,
            output_tokens: 0,
            cached_tokens: 0,
            usd: Some(0.0),
        }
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
        for usage in usages {
            total += usage;
        }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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

#[derive(
    Clone,
    Copy,
    Debug,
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
    /// A lock file, or a notebook in which only outputs changed.
    Generated,
    /// Git LFS holds its content.
    Lfs,
}

/// A selected file that the model was not given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub path: String,
    pub reason: SkipReason,
    /// It may be source code, so `--fail-on` does not pass until it is excluded.
    pub unreviewed_source: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StageKind {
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
    pub stage: Option<StageKind>,
    pub backend: String,
    /// As the provider reported it.
    pub model: Option<String>,
    pub status: Status,
    /// An earlier run made this pass, and its result came from the cache.
    #[serde(default)]
    pub cached: bool,
    pub usage: Usage,
    pub error: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageReport {
    pub stage: StageKind,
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
        let mut envelope = Envelope {
            capability: capability.map(Into::into),
            ..Self::default()
        };
        envelope.fail(failure);
        envelope
    }
}
