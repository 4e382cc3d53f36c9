//! What happens during a run. One stream feeds progress, `--events` and the record.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::json::plain;
use crate::base::text::{clip, escape_line};
use crate::types::{
    Attribution, Clause, Denial, Envelope, ItemReport, StageReport, StepReport, Usage,
};

/// The version of the events, and so of run records.
pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    RunStarted(Box<Start>),
    /// A workflow's stage begins.
    StageStarted {
        stage: String,
        round: u32,
    },
    StageFinished {
        report: StageReport,
    },
    /// The workspace is being copied for the run's draft, and that takes some seconds.
    Copying {
        bytes: u64,
        total_bytes: u64,
    },
    /// An item of a stage with `for_each` has ended, as the `finished`th of `total`.
    ItemFinished {
        stage: String,
        finished: usize,
        total: usize,
        report: ItemReport,
    },
    StepStarted {
        step: String,
    },
    ModelTurn {
        step: String,
        usage: Usage,
    },
    Retry {
        step: String,
        reason: String,
        wait_ms: u64,
    },
    /// What the model said along with its calls.
    Remark {
        step: String,
        text: String,
    },
    /// A call begins. The `tool_call` event with the same fields tells how it ended.
    ToolStarted {
        step: String,
        tool: String,
        arguments: Value,
    },
    ToolCall(CallReport),
    Notice {
        message: String,
    },
    StepFinished {
        step: String,
        report: StepReport,
    },
    RunFinished {
        envelope: Box<Envelope>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Start {
    pub format: u32,
    pub run_id: String,
    /// RFC 3339.
    pub started: String,
    pub capability: String,
    pub inputs: Value,
    /// The way from the workspace root to the folder in which the run was started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// One for each backend, as `explain --json` prints them.
    pub plans: Vec<Value>,
    /// How many steps are planned, counting each part and backend.
    pub steps: usize,
    /// The past run that this one examines or undoes.
    pub about: Option<String>,
    #[serde(flatten)]
    pub attribution: Attribution,
    /// The `--allow-secret` patterns.
    pub allowed_secrets: Vec<String>,
    /// The `--encoding` patterns, each with its encoding's name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub encodings: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Verdict {
    Done,
    Failed,
    Denied,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CallReport {
    pub step: String,
    pub tool: String,
    /// Long strings are clipped.
    pub arguments: Value,
    pub verdict: Verdict,
    /// The clause that granted or denied the call.
    #[schemars(with = "String")]
    pub clause: Clause,
    /// What the model was told, clipped.
    pub result: String,
    /// How it ended, if it ran a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit: Option<CommandExit>,
    /// The lines that a file tool changed, as a unified diff with no context, clipped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CommandExit {
    #[strum(to_string = "exit status {0}")]
    Code(i32),
    #[strum(to_string = "signal {0}")]
    Signal(i32),
    /// yori-code ended it, at a limit or because its step ended.
    #[strum(to_string = "killed")]
    Killed,
}

impl From<ExitStatus> for CommandExit {
    fn from(status: ExitStatus) -> CommandExit {
        match status.code() {
            Some(code) => CommandExit::Code(code),
            None => CommandExit::Signal(status.signal().unwrap_or_default()),
        }
    }
}

/// The path, command, pattern or host that a call names.
pub(crate) fn target_of(arguments: &Value) -> &str {
    let keys = ["path", "command", "file_path", "pattern", "from", "host"];
    keys.iter()
        .find_map(|key| arguments[key].as_str())
        .unwrap_or_default()
}

impl CallReport {
    pub(crate) fn target(&self) -> &str {
        target_of(&self.arguments)
    }

    /// Whether it was carried out, and any command that it ran exited with 0.
    pub(crate) fn succeeded(&self) -> bool {
        self.verdict == Verdict::Done && matches!(self.exit, None | Some(CommandExit::Code(0)))
    }
}

impl From<&CallReport> for Denial {
    fn from(call: &CallReport) -> Denial {
        // A server's tool or a manifest's may have arguments of any name.
        let target = match call.target() {
            "" if call.clause == Clause::Limits => clip(&call.arguments.to_string(), 300).into(),
            named => named.into(),
        };
        Denial {
            step: call.step.clone(),
            tool: call.tool.clone(),
            target,
            clause: call.clause,
        }
    }
}

impl Event {
    /// The event in a few words, if it is one that someone who waits would want to see.
    pub(crate) fn progress_line(&self) -> Option<String> {
        let line = match self {
            Event::StageStarted { stage, .. } => format!("stage {stage}: started"),
            Event::StageFinished { report } => format!("stage {}: {}", report.stage, report.status),
            Event::Copying { bytes, total_bytes } => {
                let (done, total) = (bytes >> 20, total_bytes >> 20);
                format!("copying the workspace for the draft: {done} of {total} MiB")
            }
            Event::ItemFinished {
                stage,
                finished,
                total,
                report,
            } => {
                let (item, status) = (plain(&report.item), report.status);
                format!(
                    "{stage} [{finished}/{total}] {}: {status}",
                    clip(&item, 200)
                )
            }
            Event::StepStarted { step } => format!("{step}: started"),
            Event::ToolCall(call) => format!("{}: {} {}", call.step, call.tool, call.target()),
            Event::Retry {
                step,
                reason,
                wait_ms,
            } => {
                let seconds = *wait_ms as f64 / 1000.0;
                format!("{step}: retrying in {seconds:.1} s, after: {reason}")
            }
            Event::StepFinished { step, report } => format!("{step}: {}", report.status),
            _ => return None,
        };
        Some(escape_line(&line))
    }
}

pub(crate) type Sink = Arc<dyn Fn(&Event) + Send + Sync>;
