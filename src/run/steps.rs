//! The order of a run's steps: all at once, or as a chain for each part.

use futures_util::future::join_all;
use serde_json::Value;

use super::crew::{Crew, Done, Job};
use super::panel::Duty;
use crate::base::json::plain;
use crate::base::text::{clip, clip_middle, escape_line};
use crate::capability::manifest::Output;
use crate::types::Stage;

/// A chain's tokens grow linearly only because this is capped.
const MAX_DIGEST_BYTES: usize = 2400;
const MAX_MERGE_BYTES: usize = 96 << 10;
const MERGE: &str = "merge";

impl Crew<'_> {
    /// In the order of parts, steps and members, whichever finished first.
    pub async fn perform_steps(&self, schema: Option<&Value>) -> Vec<Done> {
        let (duties, parts) = (
            &self.prepared.panel.duties,
            0..self.prepared.selection.parts.len(),
        );
        let done = join_all(parts.map(|part| async move {
            if !self.prepared.is_chain() {
                return join_all(
                    duties
                        .iter()
                        .map(|duty| self.perform_duty(duty, part, schema, &[])),
                )
                .await
                .into_iter()
                .flatten()
                .collect();
            }
            let mut earlier = Vec::new();
            for duty in duties {
                let done = self.perform_duty(duty, part, schema, &earlier).await;
                earlier.extend(done);
            }
            earlier
        }));
        done.await.into_iter().flatten().collect()
    }

    async fn perform_duty(
        &self,
        duty: &Duty,
        part: usize,
        schema: Option<&Value>,
        earlier: &[Done],
    ) -> Vec<Done> {
        let prepared = self.prepared;
        let stage = prepared.panel.escalation.map(|_| Stage::Scan);
        let jobs = duty.members.iter().map(|&member| {
            let plan = &prepared.panel.plans[member];
            let job = Job {
                name: &duty.step.name,
                label: prepared.step_label(&duty.step, part, plan),
                part,
                member,
                stage,
                schema,
            };
            self.perform(job, move || {
                let mut prompt =
                    prepared.prompt(plan, &duty.step.prompt, &prepared.selection.parts[part])?;
                // Members of a panel do not see each other's work, or their agreement would mean nothing.
                let was_assigned = |done: &Done| {
                    prepared
                        .panel
                        .duties
                        .iter()
                        .any(|other| other.assigned && other.step.name == done.report.name)
                };
                let seen: Vec<_> = earlier
                    .iter()
                    .filter(|done| done.member == member || duty.assigned || was_assigned(done))
                    .collect();
                prompt.own = [
                    prompt.own,
                    digest(&seen, &prepared.request.capability.output),
                ]
                .join("\n\n")
                .trim()
                .into();
                Ok(prompt)
            })
        });
        join_all(jobs).await
    }

    /// Several JSON answers are not one that meets the schema, so a last step joins them.
    pub async fn merge_answers(&self, answers: &[&Done], schema: &Value) -> Done {
        let (prepared, member) = (self.prepared, answers[0].member);
        let plan = &prepared.panel.plans[member];
        let job = Job {
            name: MERGE,
            label: prepared.label(MERGE, None, plan),
            part: 0,
            member,
            stage: None,
            schema: Some(schema),
        };
        self.perform(job, || {
            let mut prompt = prepared.prompt(
                plan,
                "",
                "[The files were read in parts; the answers follow.]",
            )?;
            prompt.own = format!(
                "The work was done in pieces. Combine their answers into one.\n\n{}",
                answers_in(answers, MAX_MERGE_BYTES)
            );
            Ok(prompt)
        })
        .await
    }
}

fn digest(earlier: &[&Done], output: &Output) -> String {
    if *output != Output::Findings {
        let answers = answers_in(earlier, MAX_DIGEST_BYTES * 4);
        return if answers.is_empty() {
            answers
        } else {
            format!("The results of the earlier steps:\n\n{answers}")
        };
    }
    let mut claims: Vec<_> = earlier
        .iter()
        .flat_map(|done| super::review::claims(done))
        .collect();
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.severity));
    let mut digest = String::new();
    for (shown, claim) in claims.iter().enumerate() {
        let line = format!(
            "- {}:{} {}: {}\n",
            clip(&claim.file, 120),
            claim.line.unwrap_or(1.0),
            claim.severity,
            clip(&escape_line(&claim.title), 120)
        );
        if digest.len() + line.len() > MAX_DIGEST_BYTES {
            digest.push_str(&format!("- and {} more\n", claims.len() - shown));
            break;
        }
        digest.push_str(&line);
    }
    if digest.is_empty() {
        digest
    } else {
        format!("Found so far. Build on these, and do not repeat them:\n{digest}")
    }
}

fn answers_in(done: &[&Done], max_bytes: usize) -> String {
    let section = |step: &&Done| {
        let answer = step.answer.as_ref()?;
        let text = plain(answer);
        Some(format!(
            "## {}\n{}\n\n",
            step.report.name,
            clip_middle(&text, max_bytes / done.len())
        ))
    };
    done.iter().filter_map(section).collect()
}
