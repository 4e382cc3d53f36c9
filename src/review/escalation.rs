//! `--escalate`: a strong model judges only the suspect places.

use std::fmt::Write;
use std::io;

use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

use super::cache::KeptPass;
use super::findings::{Decision, Finding, Judgement, Report, Severity, Wording};
use super::selection::{is_added_secret, numbered, render};
use super::{PassResult, Review, ReviewedFiles};
use crate::base::text::{clip, escape_line};
use crate::types::{Failure, Status};

/// The name of the step that judges.
pub(crate) const STEP: &str = "escalate";
const CONTEXT_LINES: usize = 8;
/// The suspects in one question.
const BATCH: usize = 25;
pub(crate) const INSTRUCTION: &str = "A first reviewer reported the suspects above. Do not look for new problems. Judge each suspect against the source, \
    and read more of it if the excerpt does not settle the matter. Give a verdict for every id: `confirmed` if the problem is real and its \
    severity is right, `regraded` with the right severity if it is real, or `rejected` if it is not. Give the reason in a sentence or two.";

#[derive(Deserialize)]
struct JudgeVerdict {
    id: f64,
    decision: Decision,
    severity: Option<Severity>,
    reason: String,
}

/// The schema of an answer with one verdict for each suspect.
fn verdicts_schema(suspects: usize) -> Value {
    let verdict = json!({
        "type": "object",
        "properties": {
            "id": {"type": "integer", "minimum": 1, "maximum": suspects},
            "decision": {"type": "string", "enum": [Decision::Confirmed, Decision::Regraded, Decision::Rejected]},
            "severity": {"type": "string", "enum": Severity::VARIANTS},
            "reason": {"type": "string"},
        },
        "required": ["id", "decision", "reason"],
    });
    let verdicts =
        json!({"type": "array", "items": verdict, "minItems": suspects, "maxItems": suspects});
    json!({"type": "object", "properties": {"verdicts": verdicts}, "required": ["verdicts"]})
}

/// What the strong model is asked about one batch of suspects.
pub(crate) struct Question {
    pub text: String,
    pub answer_schema: Value,
    /// Their indexes among the report's findings.
    suspects: Vec<usize>,
}

impl Review {
    /// No model may reject a secret, since it has not seen the value.
    pub(crate) fn questions(&self, report: &Report) -> Vec<Question> {
        let findings = &report.findings;
        let mut suspects = Vec::from_iter(0..findings.len());
        suspects.retain(|index| !is_added_secret(&findings[*index]));
        let question = |batch: &[usize]| Question {
            text: describe(&self.files, batch.iter().map(|index| &findings[*index])),
            answer_schema: verdicts_schema(batch.len()),
            suspects: batch.to_vec(),
        };
        suspects.chunks(BATCH).map(question).collect()
    }

    /// An earlier pass on the very same question, which `key` stands for, if the files that it read
    /// are unchanged.
    pub(crate) fn kept_verdicts(&self, key: &str) -> Option<PassResult> {
        let pass = self.cache.as_ref()?.load(key).pop()?;
        (!self.is_fresh && self.has_read_the_same(&pass)).then_some(pass.result)
    }

    pub(crate) fn keep_verdicts(&self, key: &str, pass: &PassResult) -> io::Result<()> {
        match &self.cache {
            Some(cache) => cache.save(key, &[KeptPass::new(pass.clone())]),
            None => Ok(()),
        }
    }
}

impl Question {
    /// Applies a pass's verdicts. A finding that gets none stays as it was and still counts, and
    /// the answer is then a failure.
    pub(crate) fn apply(&self, pass: &PassResult, report: &mut Report) -> Result<(), Failure> {
        for verdict in
            Vec::<JudgeVerdict>::deserialize(&pass.value()["verdicts"]).unwrap_or_default()
        {
            let suspect = self.suspects[verdict.id as usize - 1];
            judge(
                &mut report.findings[suspect],
                &verdict,
                &pass.report.backend,
            );
        }
        let mut suspects = self.suspects.iter();
        if suspects.any(|index| report.findings[*index].escalation.is_none()) {
            let message = "the strong model left a finding without a verdict";
            return Err(Failure::new(Status::InvalidOutput, message));
        }
        Ok(())
    }
}

/// Sets the rejected findings apart, once all verdicts are applied.
pub(crate) fn conclude(report: &mut Report) {
    let is_rejected = |finding: &mut Finding| {
        let judgement = finding.escalation.as_ref();
        judgement.is_some_and(|judgement| judgement.decision == Decision::Rejected)
    };
    report.rejected = report.findings.extract_if(.., is_rejected).collect();
    super::findings::sort(&mut report.findings);
}

fn describe<'a>(files: &ReviewedFiles, suspects: impl Iterator<Item = &'a Finding>) -> String {
    let mut text = String::new();
    for (id, finding) in (1..).zip(suspects) {
        let mut detail = finding.detail.clone();
        for Wording {
            title,
            detail: more,
        } in &finding.also
        {
            detail += &format!(" Also reported as: {title}: {more}");
        }
        let place = escape_line(&finding.place());
        let _ = writeln!(text, "=== Suspect {id}: {place} ({}) ===", finding.severity);
        let _ = writeln!(text, "{}", escape_line(&finding.title));
        let _ = writeln!(text, "{}", escape_line(&clip(&detail, 3000)));
        let _ = writeln!(text, "{}", clip(&excerpt(files, finding), 8000));
    }
    text
}

/// The lines around a finding. For a change they are as the first reviewer saw them, since the
/// fault may be a removed line.
fn excerpt(files: &ReviewedFiles, finding: &Finding) -> String {
    let line = finding.line.unwrap_or(1);
    let length = finding.end_line.map_or(0, |end| end - line).min(40) + 2 * CONTEXT_LINES + 1;
    if files.selection.is_change
        && let Some(listing) = files.selection.listing(&finding.file)
    {
        let lines = listing.lines();
        let place = lines.iter().position(|shown| shown.is_at(line));
        if place.is_some() || finding.end_line.is_none() {
            let first = place.unwrap_or(0).saturating_sub(2 * CONTEXT_LINES);
            let end = lines.len().min(first + length + 2 * CONTEXT_LINES);
            let legend = "A change is under review: + marks new lines, and - removed ones.";
            return format!("{legend}\n{}", render(&lines[first..end]));
        }
    }
    let first = line.saturating_sub(CONTEXT_LINES).max(1);
    let source = files.source_of(&finding.file).unwrap_or_default();
    numbered(first, source.lines().skip(first - 1).take(length))
}

/// The first verdict stands. One that regrades without a severity counts as none.
fn judge(finding: &mut Finding, verdict: &JudgeVerdict, by: &str) {
    let scan_severity = finding.severity;
    let decision = match (verdict.decision, verdict.severity) {
        _ if finding.escalation.is_some() => return,
        (Decision::Regraded, None) => return,
        (Decision::Rejected, _) => Decision::Rejected,
        (_, Some(severity)) if severity != scan_severity => {
            finding.severity = severity;
            Decision::Regraded
        }
        _ => Decision::Confirmed,
    };
    finding.escalation = Some(Judgement {
        decision,
        by: by.into(),
        reason: verdict.reason.clone(),
        scan_severity,
    });
}
