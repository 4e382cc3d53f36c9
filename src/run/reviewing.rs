//! The executor's side of the seam to `review/`: it opens a stage's review, hands it the passes'
//! answers, and puts its questions to the judge.

use futures_util::future::join_all;
use serde_json::json;

use super::cache_key::{is_repeatable, request};
use super::panel::Worker;
use super::scheduler::{Pass, Scheduler};
use super::{CompiledRun, PreparedStage, inputs};
use crate::capability::manifest::InputKind;
use crate::config::Host;
use crate::gate::AnswerForm;
use crate::review::escalation;
use crate::review::findings::Report;
use crate::review::{PassResult, Review, ReviewRequest, ReviewedFiles, Reviewer};
use crate::types::{Failure, StageKind};
use crate::workspace::RelPath;

impl PreparedStage {
    pub(super) fn open_review(&mut self, run: &CompiledRun) -> Result<(), Failure> {
        let (stage, options) = (&self.stage, &run.spec.options);
        // A review is given its files by their whole paths, and is cached for any folder.
        if stage.capability.input_of_kind(InputKind::Files).is_some() {
            self.prompts.folder = RelPath::default();
        }
        let mut reviewers = Vec::new();
        for worker in &stage.workers {
            let files = self.files_for(worker).map(String::from).collect();
            let key = self.key_for(worker, &run.host)?;
            reviewers.push(Reviewer { key, files });
        }
        let steps = stage.workers.iter().flat_map(|worker| &worker.group.steps);
        let inputs = &self.call.arguments.inputs;
        let request = ReviewRequest {
            capability: &stage.capability.name,
            options: &options.review,
            paths: inputs::of_kind(&stage.capability, InputKind::Files, inputs),
            exclude: &options.exclude,
            source: &options.flags.source,
            range: run.range.as_ref(),
            trusted: run.catalog.trusted_view(),
            trusts_a_revision: options.trust.is_some(),
            store: run.host.store().ok(),
            is_scripted: options.script.is_some(),
            is_chain: stage.is_chain,
            steps: steps.map(|step| step.name.clone()).collect(),
            reviewers,
        };
        let files = ReviewedFiles {
            view: self.view.clone(),
            folder: run.spec.folder.clone(),
            selection: self.selection.clone(),
        };
        let review = Review::open(files, request)?;
        self.notices.extend(review.notices.clone());
        self.review = Some(review);
        Ok(())
    }

    /// `None` if the worker's passes cannot be kept, or there are none to make.
    fn key_for(&self, worker: &Worker, host: &Host) -> Result<Option<String>, Failure> {
        let stage = &self.stage;
        let mut plans = stage.workers.iter().map(|own| stage.plan_of(own));
        if self.selection.parts.is_empty() || !plans.all(is_repeatable) {
            return Ok(None);
        }
        // A step of a chain is given the results of the others.
        let others = stage.workers.iter().filter(|_| stage.is_chain);
        let mut facts = vec![json!(self.selection.is_change)];
        for worker in std::iter::once(worker).chain(others) {
            let (steps, plan) = (Vec::from_iter(&worker.group.steps), stage.plan_of(worker));
            let prompt = self.prompts.render_steps(plan, &steps, "[the files]")?;
            facts.extend([json!(steps), request(&prompt, plan, host)]);
        }
        Ok(Some(self.cache_key(facts.into())))
    }
}

impl Scheduler<'_> {
    /// Gives the review's report. `passes` gains those of the cache, and the judge's.
    pub(super) async fn conclude_review(
        &self,
        review: &Review,
        passes: &mut Vec<PassResult>,
    ) -> Report {
        let prepared = self.prepared;
        let parts = prepared.passes.iter().map(|planned| &planned.part);
        self.note_unless_kept(review.keep(&Vec::from_iter(parts.zip(&*passes))));
        passes.splice(..0, review.reused.clone());
        for pass in passes.iter_mut() {
            pass.report.stage = match prepared.stage.judge {
                Some(_) => Some(StageKind::Scan.to_string()),
                None => prepared.call.label.name(),
            };
        }
        let mut report = review.combine(passes, &|notice| self.run.notice(notice));
        if let Some(judge) = prepared.stage.judge {
            passes.extend(self.escalate(review, judge, &mut report).await);
        }
        if let Err(error) = review.remember(&report) {
            self.run
                .notice(format!("this review is not remembered: {error}"));
        }
        report
    }

    /// Has the judge confirm, regrade or reject each finding.
    async fn escalate(
        &self,
        review: &Review,
        judge: usize,
        report: &mut Report,
    ) -> Vec<PassResult> {
        let (prepared, plan) = (self.prepared, &*self.prepared.stage.plans[judge]);
        let questions = &review.questions(report);
        // Gives the judge's pass on one question, and the key under which it is yet to be kept.
        let ask = async |number: usize| {
            let question = &questions[number];
            let prompt = prepared
                .prompts
                .asking(plan, &question.text, escalation::INSTRUCTION);
            let repeatable = prompt.as_ref().ok().filter(|_| is_repeatable(plan));
            let key =
                repeatable.map(|prompt| prepared.cache_key(request(prompt, plan, self.run.host)));
            if let Some(kept) = key.as_ref().and_then(|key| review.kept_verdicts(key)) {
                return (kept, None);
            }
            let part = (questions.len() > 1).then_some(number);
            let pass = Pass {
                id: prepared.pass_id(escalation::STEP, part, judge),
                member: judge,
                form: AnswerForm::Json(question.answer_schema.clone()),
            };
            (self.run_pass(pass, || prompt).await, key)
        };
        let answers = join_all((0..questions.len()).map(ask)).await;
        let mut passes = Vec::new();
        for (question, (mut pass, key)) in questions.iter().zip(answers) {
            pass.report.stage = Some(StageKind::Escalation.to_string());
            if pass.answer.is_some()
                && let Err(failure) = question.apply(&pass, report)
            {
                pass.report.status = failure.status;
                pass.report.error = Some(failure);
            }
            if let (Some(key), None) = (key, &pass.report.error) {
                self.note_unless_kept(review.keep_verdicts(&key, &pass));
            }
            passes.push(pass);
        }
        escalation::conclude(report);
        passes
    }

    fn note_unless_kept(&self, kept: std::io::Result<()>) {
        if let Err(error) = kept {
            self.run
                .notice(format!("this review is not cached: {error}"));
        }
    }
}
