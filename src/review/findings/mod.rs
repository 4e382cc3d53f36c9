//! Review findings: placed in the source, merged, and compared with a baseline.

pub(crate) mod identity;
pub(crate) mod locate;
mod merge;
mod surroundings;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::{Display, VariantArray};

pub(crate) use self::locate::{SourceFile, place};
pub(crate) use self::merge::{merge, sort};
use crate::base::text::{clip, escape_line};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    VariantArray,
    strum::EnumString,
    strum::VariantNames,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Severity {
    #[default]
    Low,
    Medium,
    High,
    Critical,
}

/// A finding as the model gives it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub file: String,
    pub severity: Severity,
    pub title: String,
    pub detail: String,
    pub suggestion: Option<String>,
    /// A float, because JSON Schema counts `3.0` as an integer.
    pub line: Option<f64>,
    pub quote: Option<String>,
    pub replacement: Option<String>,
    /// The step that it belongs to, in a pass that carries several.
    #[serde(default, deserialize_with = "string_or_nothing")]
    pub step: Option<String>,
}

/// The schema of a pass with one step has no `step`, so a model may put anything there.
fn string_or_nothing<'de, D: serde::Deserializer<'de>>(
    given: D,
) -> Result<Option<String>, D::Error> {
    Ok(Value::deserialize(given)?.as_str().map(String::from))
}

/// The schema of an answer that covers these steps. It is written out, since every request pays for
/// its size.
pub(crate) fn answer_schema(steps: &[&str]) -> Value {
    let mut finding = json!({
        "type": "object",
        "properties": {
            "file": {"type": "string", "description": "Path from the workspace root"},
            "line": {
                "type": ["integer", "null"],
                "description": "Where the quote starts. \
                    Omit only if the finding is about the whole file",
            },
            "quote": {
                "type": ["string", "null"],
                "description": "The faulty text, copied exactly, without line numbers. \
                    One line is best",
            },
            "severity": {"type": "string", "enum": Severity::VARIANTS},
            "title": {"type": "string", "description": "The problem in one line"},
            "detail": {"type": "string", "description": "What goes wrong, and when"},
            "suggestion": {"type": ["string", "null"], "description": "The smallest fix"},
            "replacement": {
                "type": ["string", "null"],
                "description": "Only if it is the whole fix: new text for the whole lines \
                    that the quote touches, with their indentation",
            },
        },
        "required": ["file", "severity", "title", "detail"],
    });
    if steps.len() > 1 {
        finding["properties"]["step"] = json!({
            "type": "string",
            "enum": steps,
            "description": "The heading that it belongs under. Always give it",
        });
    }
    json!({
        "type": "object",
        "properties": {"findings": {"type": "array", "items": finding}},
        "required": ["findings"],
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Finding {
    /// Short, and the same from review to review. `dismiss` takes it.
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub state: FindingState,
    pub file: String,
    /// Where the quote is in the file. For a finding that is not `located`, the model's claim.
    pub line: Option<usize>,
    pub end_line: Option<usize>,
    pub severity: Severity,
    pub title: String,
    pub detail: String,
    pub suggestion: Option<String>,
    pub quote: Option<String>,
    /// New text for the lines from `line` to `end_line`, with no final line break.
    #[serde(default)]
    pub replacement: Option<String>,
    /// False if the file or the quote was not found. The finding still counts.
    pub located: bool,
    /// A change is under review, and this is on a line or a file that it leaves as it was. The
    /// finding still counts.
    #[serde(default)]
    pub outside_change: bool,
    pub excerpt: Option<Excerpt>,
    /// Reports in other words that were taken for the same problem.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<Wording>,
    pub steps: BTreeSet<String>,
    /// The backends that reported it.
    pub found_by: BTreeSet<String>,
    /// Follows from the file and the line's text, not from its number or the title.
    pub fingerprint: String,
    /// The line's text without white space. If the line holds a mask, its real text comes second,
    /// since a baseline of format 1 knows it by that.
    #[serde(skip)]
    pub line_texts: Vec<String>,
    /// Follows from the line that it is indented under, such as its function's.
    pub heading: Option<String>,
    /// Follows from the line above, and from the heading. It tells a line from its copies.
    pub context: Option<String>,
    /// Follows from the whole text of the function around it. Outside a function, from its paragraph
    /// up to its line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// Follows from the code that a dismissal of it rests on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub surroundings: Option<String>,
    /// Other lines of the file have the same text.
    pub repeated: bool,
    /// It is repeated, but only under other headings.
    #[serde(skip)]
    pub alone_under_heading: bool,
    /// The strong model's judgement, under `--escalate`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalation: Option<Judgement>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum FindingState {
    #[default]
    New,
    /// An earlier review reported it too.
    Open,
}

impl Finding {
    /// `file:line`, or the file alone.
    pub(crate) fn place(&self) -> String {
        match self.line {
            Some(line) => format!("{}:{line}", self.file),
            None => self.file.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Wording {
    pub title: String,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Excerpt {
    pub first_line: usize,
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Decision {
    Confirmed,
    Regraded,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Judgement {
    pub decision: Decision,
    pub by: String,
    pub reason: String,
    pub scan_severity: Severity,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// A line that tells a model of an earlier finding.
pub(crate) fn note_on(file: &str, line: Option<usize>, title: &str, remark: &str) -> String {
    const MAX_BYTES: usize = 300;
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let (title, remark) = (clip(title, MAX_BYTES), clip(remark, MAX_BYTES));
    format!("- {}{line}: {title:?}, {remark:?}\n", escape_line(file))
}

/// The `output` of a run whose capability reports findings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Report {
    pub findings: Vec<Finding>,
    /// Rejected under `--escalate`. They do not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<Finding>,
    /// Earlier findings whose code has changed, and which a model that then looked did not report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixed: Vec<Finding>,
    /// Earlier findings that stay open, though this review did not report them or did not finish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Finding>,
    /// How many findings were dismissed or are in a baseline.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub hidden: usize,
    /// The files whose results came from the cache, so that no model saw them in this run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cached: Vec<String>,
}

impl Report {
    /// This review's findings, and the earlier ones that are not known to be fixed.
    pub(crate) fn still_open(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(&self.unchecked)
    }
}
