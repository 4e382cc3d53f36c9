//! The envelope: all that a run reports at its end.

use std::iter::Sum;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::{Clause, Failure, Status, Tools};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Usage {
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
    pub(crate) fn tokens(&self) -> u64 {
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
pub(crate) struct Denial {
    pub step: String,
    pub tool: String,
    /// The path or command that the call named. Under `limits`, its arguments if it named neither.
    pub target: String,
    #[schemars(with = "String")]
    pub clause: Clause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

impl ChangeKind {
    pub(crate) fn between(existed: bool, exists: bool) -> ChangeKind {
        match (existed, exists) {
            (false, _) => ChangeKind::Created,
            (true, true) => ChangeKind::Modified,
            (true, false) => ChangeKind::Deleted,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Change {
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
pub(crate) enum SkipReason {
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
pub(crate) struct Skipped {
    pub path: String,
    pub reason: SkipReason,
    /// It may be source code, so `--fail-on` does not pass until it is excluded.
    pub unreviewed_source: bool,
}

/// The two stages of `--escalate`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum StageKind {
    Scan,
    Escalation,
}

/// One step, on one part of the input, on one backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct StepReport {
    pub name: String,
    /// Counted from 1.
    pub part: usize,
    /// Set in a workflow, and under `--escalate`.
    pub stage: Option<String>,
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

/// One time that a workflow's stage ran. Under `--escalate`, only the name and the usage are set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct StageReport {
    /// Such as `review`, `review:2` for its second time, or `outer/inner`.
    pub stage: String,
    /// Counted from 1.
    #[serde(default)]
    pub round: u32,
    #[serde(default)]
    pub status: Status,
    pub usage: Usage,
    #[serde(default)]
    pub output: Value,
    #[serde(default)]
    pub changes: Vec<Change>,
    /// For a stage with `for_each`, in the order of its list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<ItemReport>,
}

/// One item of a stage with `for_each`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ItemReport {
    pub item: Value,
    /// Its changes are kept only if this is `ok`.
    pub status: Status,
    pub error: Option<Failure>,
    pub usage: Usage,
    pub output: Value,
    /// Those that were kept.
    pub changes: Vec<Change>,
    /// A hash of what each of those files held before. If one holds that again, `--continue` does the item anew.
    pub originals: std::collections::BTreeMap<String, String>,
}

/// One round of a workflow. The counts are null if it had no review.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RoundReport {
    /// Counted from 1.
    pub round: u32,
    /// The findings of its review.
    pub found: Option<usize>,
    /// Those of them that the next review no longer had.
    pub fixed: Option<usize>,
    /// The findings of the next review, or of this one if none followed.
    pub left: Option<usize>,
    pub usage: Usage,
}

/// What `--json` prints, however a run ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Envelope {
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
    #[schemars(with = "Vec<super::AnyToolName>")]
    pub granted: Tools,
    pub denied: Vec<Denial>,
    /// One for each file.
    pub changes: Vec<Change>,
    /// Whether `changes` are in the workspace. If there are some and this is false, the run is held.
    #[serde(default = "was_applied_as_it_ran")]
    pub applied: bool,
    pub skipped: Vec<Skipped>,
    pub notices: Vec<String>,
    pub steps: Vec<StepReport>,
    /// The stages that ran, in a workflow and under `--escalate`.
    pub stages: Vec<StageReport>,
    /// For a workflow that may have several rounds.
    #[serde(default)]
    pub rounds: Vec<RoundReport>,
    /// The stage with `confirm` that did not get leave to start. `--continue --confirm` gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waits_at: Option<String>,
}

/// A record from before there were drafts has no `applied`.
fn was_applied_as_it_ran() -> bool {
    true
}

impl Envelope {
    /// The run's output, and then those of its stages from the last to the first.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Value> {
        let of_stages = self.stages.iter().rev().map(|stage| &stage.output);
        std::iter::once(&self.output).chain(of_stages)
    }

    /// Records a failure unless a graver one is there already.
    pub(crate) fn fail(&mut self, failure: Failure) {
        if failure.status > self.status {
            self.status = failure.status;
            self.error = Some(failure);
        }
    }

    pub(crate) fn of_failure(capability: Option<&str>, failure: Failure) -> Envelope {
        let mut envelope = Envelope {
            capability: capability.map(Into::into),
            ..Self::default()
        };
        envelope.fail(failure);
        envelope
    }
}
