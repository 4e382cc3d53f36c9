//! Joins the steps' answers into the run's output and status.

use serde_json::{Value, json};

use super::crew::{Crew, Done};
use super::log::Log;
use crate::base::text::{clip, count};
use crate::capability::manifest::Output;
use crate::review::findings::Report;
use crate::types::{Envelope, Failure, Stage, StageReport, Status};

impl Crew<'_> {
    pub async fn conclude(&self, mut steps: Vec<Done>, log: &Log, envelope: &mut Envelope) {
        envelope.output = match &self.prepared.request.capability.output {
            Output::Text => self.text(&steps),
            Output::Json { schema } => self.json(&mut steps, schema).await,
            Output::Findings => json!(self.report(&mut steps, log, envelope).await),
        };
        envelope.steps = steps.into_iter().map(|done| done.report).collect();
        envelope.usage = envelope.steps.iter().map(|step| step.usage).sum();
        if self.prepared.panel.escalation.is_some() {
            let usage = |stage| {
                envelope
                    .steps
                    .iter()
                    .filter(|step| step.stage == Some(stage))
                    .map(|step| step.usage)
                    .sum()
            };
            envelope.stages = [Stage::Scan, Stage::Escalation]
                .map(|stage| StageReport {
                    stage,
                    usage: usage(stage),
                })
                .into();
        }
        if let Some(step) = envelope
            .steps
            .first()
            .filter(|_| self.prepared.panel.scanners().count() == 1)
        {
            envelope.model.clone_from(&step.model);
        }
        for mut failure in envelope
            .steps
            .iter()
            .filter_map(|step| step.error.clone())
            .collect::<Vec<_>>()
        {
            // Exit 2 promises that nothing was sent.
            if failure.status == Status::Refused && envelope.usage.tokens() > 0 {
                failure.status = Status::Error;
            }
            envelope.fail(failure);
        }
        self.ledger
            .overrun()
            .into_iter()
            .for_each(|failure| envelope.fail(failure));
    }

    /// The answers that make up the result: in a chain, those of its last step.
    fn results<'d>(&self, steps: &'d [Done]) -> Vec<&'d Done> {
        let last = self
            .prepared
            .panel
            .duties
            .last()
            .filter(|_| self.prepared.is_chain())
            .map(|duty| &duty.step.name);
        steps
            .iter()
            .filter(|done| last.is_none_or(|last| done.report.name == *last))
            .collect()
    }

    fn text(&self, steps: &[Done]) -> Value {
        if let [only] = steps {
            return only.answer.clone().unwrap_or_default();
        }
        let section = |done: &Done| {
            let part = (self.prepared.selection.parts.len() > 1).then_some(done.report.part - 1);
            let label = self.prepared.label(
                &done.report.name,
                part,
                &self.prepared.panel.plans[done.member],
            );
            Some(format!("## {label}\n\n{}", done.answer.as_ref()?.as_str()?))
        };
        let sections: Vec<_> = steps.iter().filter_map(section).collect();
        if sections.is_empty() {
            Value::Null
        } else {
            sections.join("\n\n").into()
        }
    }

    async fn json(&self, steps: &mut Vec<Done>, schema: &Value) -> Value {
        let results = self.results(steps);
        if results.len() < 2 || results.iter().any(|done| done.answer.is_none()) {
            return results
                .first()
                .filter(|_| results.len() == 1)
                .and_then(|done| done.answer.clone())
                .unwrap_or_default();
        }
        let merged = self.merge_answers(&results, schema).await;
        let answer = merged.answer.clone().unwrap_or_default();
        steps.push(merged);
        answer
    }

    async fn report(&self, steps: &mut Vec<Done>, log: &Log, envelope: &mut Envelope) -> Report {
        let options = &self.prepared.request.options;
        let mut report = Report {
            findings: self.prepared.findings_of(steps),
            rejected: Vec::new(),
        };
        if let Some(baseline) = &options.baseline {
            let before = report.findings.len();
            report.findings = baseline.hide_known(report.findings);
            log.notice(format!(
                "the baseline hides {}",
                count(before - report.findings.len(), "known finding")
            ));
        }
        if let Some(member) = self.prepared.panel.escalation {
            let (judged, mut escalation_steps) = self.escalate(report.findings, member).await;
            steps.append(&mut escalation_steps);
            report = judged;
        }
        let Some(threshold) = options.fail_on else {
            return report;
        };
        let failing = report
            .findings
            .iter()
            .filter(|finding| finding.severity >= threshold)
            .count();
        if failing > 0 {
            envelope.fail(Failure::new(
                Status::Failed,
                format!("{} at or above {threshold}", count(failing, "finding")),
            ));
        }
        let unreviewed: Vec<_> = envelope
            .skipped
            .iter()
            .filter(|file| file.unreviewed_source)
            .map(|file| file.path.as_str())
            .collect();
        if !unreviewed.is_empty() {
            let message = format!(
                "{} that may be source code went unreviewed: {}",
                count(unreviewed.len(), "file"),
                clip(&unreviewed.join(", "), 400)
            );
            envelope.fail(
                Failure::error(message)
                    .hint("if that is intended, leave them out with --exclude PATTERN"),
            );
        }
        report
    }
}
