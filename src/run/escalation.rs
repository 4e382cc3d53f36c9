//! The second stage of `--escalate`: a strong model judges only the suspect places.

use std::fmt::Write;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::crew::{Crew, Done, Job};
use crate::base::text::{clip, escape_line};
use crate::model::Prompt;
use crate::review::findings::{self, Decision, Finding, Judgement, Report, Severity};
use crate::review::selection::numbered;
use crate::types::{Failure, Stage, Status};

const NAME: &str = "escalate";
const CONTEXT_LINES: usize = 8;
const BATCH: usize = 25;
const INSTRUCTION: &str = "A first reviewer reported the suspects above. Do not look for new problems. Judge each suspect against the source, \
    and read more of it if the excerpt does not settle the matter. Give a verdict for every id: `confirmed` if the problem is real and its \
    severity is right, `regraded` with the right severity if it is real, or `rejected` if it is not. Give the reason in a sentence or two.";

#[derive(Deserialize)]
struct Verdict {
    id: f64,
    decision: Decision,
    severity: Option<Severity>,
    reason: String,
}

/// It demands a verdict for each of the ids.
fn verdicts_schema(suspects: usize) -> Value {
    let verdict = json!({
        "type": "object",
        "properties": {
            "id": {"type": "integer", "minimum": 1, "maximum": suspects},
            "decision": {"type": "string", "enum": [Decision::Confirmed, Decision::Regraded, Decision::Rejected]},
            "severity": {"type": "string", "enum": Severity::ALL},
            "reason": {"type": "string"},
        },
        "required": ["id", "decision", "reason"],
    });
    let verdicts =
        json!({"type": "array", "items": verdict, "minItems": suspects, "maxItems": suspects});
    json!({"type": "object", "properties": {"verdicts": verdicts}, "required": ["verdicts"]})
}

impl Crew<'_> {
    /// A finding that gets no verdict stays as it was, and still counts.
    pub async fn escalate(&self, mut findings: Vec<Finding>, member: usize) -> (Report, Vec<Done>) {
        let (prepared, several) = (self.prepared, findings.len() > BATCH);
        let plan = &prepared.panel.plans[member];
        let batches = findings
            .chunks_mut(BATCH)
            .enumerate()
            .map(|(part, suspects)| async move {
                let schema = verdicts_schema(suspects.len());
                let label = prepared.label(NAME, several.then_some(part), plan);
                let job = Job {
                    name: NAME,
                    label,
                    part,
                    member,
                    stage: Some(Stage::Escalation),
                    schema: Some(&schema),
                };
                let prompt = || {
                    Ok(Prompt {
                        shared: self.describe(suspects),
                        own: INSTRUCTION.into(),
                        ..prepared.prompt(plan, "-", "")?
                    })
                };
                let mut done = self.perform(job, prompt).await;
                let verdicts = done
                    .answer
                    .as_ref()
                    .and_then(|answer| Vec::<Verdict>::deserialize(&answer["verdicts"]).ok());
                verdicts.into_iter().flatten().for_each(|verdict| {
                    apply(
                        &mut suspects[verdict.id as usize - 1],
                        &verdict,
                        &plan.backend,
                    )
                });
                if done.answer.is_some()
                    && suspects.iter().any(|suspect| suspect.escalation.is_none())
                {
                    let failure = Failure::new(
                        Status::InvalidOutput,
                        "the strong model left a finding without a verdict",
                    );
                    (done.report.status, done.report.error) = (failure.status, Some(failure));
                }
                done
            });
        let done = join_all(batches).await;
        findings::sort(&mut findings);
        let is_rejected = |finding: &Finding| {
            finding
                .escalation
                .as_ref()
                .is_some_and(|judgement| judgement.decision == Decision::Rejected)
        };
        let (rejected, findings) = findings.into_iter().partition(is_rejected);
        (Report { findings, rejected }, done)
    }

    fn describe(&self, suspects: &[Finding]) -> String {
        let mut text = String::new();
        for (id, finding) in (1..).zip(suspects) {
            let others = finding
                .also
                .iter()
                .map(|other| format!(" Also reported as: {}: {}", other.title, other.detail));
            let detail = finding.detail.clone() + &others.collect::<String>();
            let detail = clip(&detail, 3000);
            let _ = writeln!(
                text,
                "=== Suspect {id}: {} ({}) ===\n{}\n{}",
                escape_line(&finding.place()),
                finding.severity,
                escape_line(&finding.title),
                escape_line(&detail)
            );
            let _ = writeln!(text, "{}", clip(&self.excerpt(finding), 8000));
        }
        text
    }

    /// For a change, the lines as the first reviewer saw them: the fault may be a removed one.
    fn excerpt(&self, finding: &Finding) -> String {
        let (line, selection) = (finding.line.unwrap_or(1), &self.prepared.selection);
        let length = finding.end_line.map_or(0, |end| end - line).min(40) + 2 * CONTEXT_LINES + 1;
        if let Some(hunks) = selection.hunks.get(&finding.file) {
            let place = hunks.lines().position(|shown| {
                shown
                    .trim_start_matches('+')
                    .starts_with(&format!("{line}\t"))
            });
            if place.is_some() || finding.end_line.is_none() {
                let lines: Vec<_> = hunks
                    .lines()
                    .skip(place.unwrap_or(0).saturating_sub(2 * CONTEXT_LINES))
                    .take(length + 2 * CONTEXT_LINES)
                    .collect();
                return format!(
                    "A change is under review: + marks new lines, and - removed ones.\n{}\n",
                    lines.join("\n")
                );
            }
        }
        let (first, source) = (
            line.saturating_sub(CONTEXT_LINES).max(1),
            self.prepared.source_of(&finding.file),
        );
        numbered(
            first,
            source
                .unwrap_or_default()
                .lines()
                .skip(first - 1)
                .take(length),
        )
    }
}

fn apply(finding: &mut Finding, verdict: &Verdict, by: &str) {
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
