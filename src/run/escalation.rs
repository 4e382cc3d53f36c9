//! The stage that `--escalate` adds: a strong model judges only the suspect places.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

use super::panel::Assignment;
use super::scheduler::PassResult;
use super::stage::Stage;
use crate::base::text::{clip, escape_line};
use crate::capability::manifest::Step;
use crate::plan::Plan;
use crate::review::findings::{Decision, Finding, Judgement, Report, Severity};
use crate::review::selection::{Selection, numbered};
use crate::types::{Failure, StageKind, Status};

const STEP: &str = "escalate";
const CONTEXT_LINES: usize = 8;
/// The suspects in one part.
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

/// The stage that judges the scan's findings. It has the scan's contract and system prompt, and
/// its parts are batches of suspects.
pub(crate) fn stage(scan: &Stage, plan: &Arc<Plan>, suspects: &[Finding]) -> Stage {
    let mut prompts = scan.prompts.clone();
    // An input's name is in lower case, so this variable cannot hide one.
    if let Some(files) = prompts.part_variable.replace("Suspects".into()) {
        prompts.values.insert(files, "-".into());
    }
    prompts.user = "{{ Suspects }}".into();
    let step = Step {
        name: STEP.into(),
        prompt: INSTRUCTION.into(),
        paths: Vec::new(),
    };
    let batches = || suspects.chunks(BATCH);
    Stage {
        kind: Some(StageKind::Escalation),
        label: scan.label.clone(),
        capability: scan.capability.clone(),
        assignments: vec![Assignment::new(step, vec![plan.clone()], true)],
        is_chain: false,
        view: scan.view.clone(),
        folder: scan.folder.clone(),
        selection: Selection::of_texts(batches().map(|batch| describe(scan, batch))),
        prompts,
        answer_schemas: batches()
            .map(|batch| verdicts_schema(batch.len()).into())
            .collect(),
        names_backends: scan.names_backends,
        baseline: Default::default(),
        dismissed: Default::default(),
        cache: None,
        passes: Vec::new(),
    }
}

/// Whether an answer has a usable verdict for each suspect. Its schema only counts them.
pub(crate) fn is_complete(answer: &Value) -> bool {
    let mut verdicts = Vec::<Verdict>::deserialize(&answer["verdicts"]).unwrap_or_default();
    let total = verdicts.len();
    verdicts.retain(|verdict| verdict.decision != Decision::Regraded || verdict.severity.is_some());
    let ids: BTreeSet<_> = verdicts.iter().map(|verdict| verdict.id as usize).collect();
    ids.len() == total
}

/// Applies the stage's verdicts. A finding that gets none stays as it was, and still counts.
pub(crate) fn apply(report: &mut Report, passes: &mut [PassResult]) {
    passes.sort_by_key(|pass| pass.report.part);
    for (suspects, pass) in report.findings.chunks_mut(BATCH).zip(passes) {
        let Some(answer) = &pass.answer else { continue };
        for verdict in Vec::<Verdict>::deserialize(&answer["verdicts"]).unwrap_or_default() {
            judge(
                &mut suspects[verdict.id as usize - 1],
                &verdict,
                &pass.plan.backend,
            );
        }
        if suspects.iter().any(|suspect| suspect.escalation.is_none()) {
            let failure = Failure::new(
                Status::InvalidOutput,
                "the strong model left a finding without a verdict",
            );
            pass.report.status = failure.status;
            pass.report.error = Some(failure);
        }
    }
    let is_rejected = |finding: &mut Finding| {
        finding
            .escalation
            .as_ref()
            .is_some_and(|judgement| judgement.decision == Decision::Rejected)
    };
    report.rejected = report.findings.extract_if(.., is_rejected).collect();
}

fn describe(scan: &Stage, suspects: &[Finding]) -> String {
    let mut text = String::new();
    for (id, finding) in (1..).zip(suspects) {
        let mut detail = finding.detail.clone();
        for other in &finding.also {
            let _ = write!(
                detail,
                " Also reported as: {}: {}",
                other.title, other.detail
            );
        }
        let place = escape_line(&finding.place());
        let _ = writeln!(text, "=== Suspect {id}: {place} ({}) ===", finding.severity);
        let _ = writeln!(text, "{}", escape_line(&finding.title));
        let _ = writeln!(text, "{}", escape_line(&clip(&detail, 3000)));
        let _ = writeln!(text, "{}", clip(&excerpt(scan, finding), 8000));
    }
    text
}

/// The lines around a finding. For a change they are as the first reviewer saw them, since the
/// fault may be a removed line.
fn excerpt(scan: &Stage, finding: &Finding) -> String {
    let line = finding.line.unwrap_or(1);
    let length = finding.end_line.map_or(0, |end| end - line).min(40) + 2 * CONTEXT_LINES + 1;
    if scan.selection.is_change
        && let Some(listing) = scan.selection.listing(&finding.file)
    {
        let hunks = listing.body();
        let gutter = format!("{line}\t");
        let place = hunks
            .lines()
            .position(|shown| shown.trim_start_matches('+').starts_with(&gutter));
        if place.is_some() || finding.end_line.is_none() {
            let first = place.unwrap_or(0).saturating_sub(2 * CONTEXT_LINES);
            let lines: Vec<_> = hunks
                .lines()
                .skip(first)
                .take(length + 2 * CONTEXT_LINES)
                .collect();
            return format!(
                "A change is under review: + marks new lines, and - removed ones.\n{}\n",
                lines.join("\n")
            );
        }
    }
    let first = line.saturating_sub(CONTEXT_LINES).max(1);
    let source = scan.source_of(&finding.file).unwrap_or_default();
    numbered(first, source.lines().skip(first - 1).take(length))
}

/// The first verdict stands. One that regrades without a severity counts as none.
fn judge(finding: &mut Finding, verdict: &Verdict, by: &str) {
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
