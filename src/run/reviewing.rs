//! The executor's side of the seam to `review/`: it opens a stage's review, hands it the passes'
//! answers, and puts its questions to the judge.

use futures_util::future::join_all;
use serde_json::json;

use super::panel::{Member, Worker};
use super::scheduler::{Pass, PassResult, Scheduler};
use super::{CompiledRun, PreparedStage, cache_key, inputs};
use crate::capability::manifest::InputKind;
use crate::config::Host;
use crate::review::escalation::{self, Question};
use crate::review::findings::Report;
use crate::review::selection::Range;
use crate::review::{self, FinishedPass, Review, ReviewRequest, ReviewedFiles, Reviewer};
use crate::types::{Failure, StageKind, StepReport};
use crate::workspace::RelPath;

impl PreparedStage {
    pub(super) fn open_review(
        &mut self,
        run: &CompiledRun,
        range: Option<&Range>,
    ) -> Result<(), Failure> {
        self.prompts.closing = review::CLOSING;
        // A review is given its files by their whole paths, and is cached for any folder.
        if self.prompts.part_variable.is_some() {
            self.prompts.folder = RelPath::default();
        }
        let (stage, options) = (&self.stage, &run.spec.options);
        let mut reviewers = Vec::new();
        for worker in &stage.workers {
            let files = self.selection.listings.iter().map(|listing| &listing.path);
            reviewers.push(Reviewer {
                backend: worker.member.plan.backend.clone(),
                key: self.cache_key(worker, &run.host)?,
                files: files
                    .filter(|file| worker.group.applies_to(file))
                    .cloned()
                    .collect(),
            });
        }
        let steps = stage.workers.iter().flat_map(|worker| &worker.group.steps);
        let request = ReviewRequest {
            capability: &stage.capability.name,
            options: &options.review,
            paths: inputs::of_kind(&stage.capability, InputKind::Files, &self.inputs),
            exclude: &options.exclude,
            source: &options.flags.source,
            range,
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
    fn cache_key(&self, worker: &Worker, host: &Host) -> Result<Option<String>, Failure> {
        let workers = &self.stage.workers;
        let is_repeatable = |worker: &Worker| cache_key::is_repeatable(&worker.member.plan);
        if self.selection.parts.is_empty() || !workers.iter().all(is_repeatable) {
            return Ok(None);
        }
        let request = |Worker { group, member }: &Worker| {
            let steps = Vec::from_iter(&group.steps);
            let prompt = self
                .prompts
                .render_steps(&member.plan, &steps, "[the files]")?;
            Ok::<_, Failure>(json!([
                group.steps,
                cache_key::request(&prompt, &member.plan, host)
            ]))
        };
        let mut facts = vec![json!(self.selection.is_change), request(worker)?];
        // A step of a chain is given the results of the others.
        if self.stage.is_chain {
            for other in workers {
                facts.push(request(other)?);
            }
        }
        Ok(Some(cache_key::key(&facts.into())))
    }
}

impl PassResult {
    /// `None` if it gave no answer.
    pub(super) fn for_review(&self) -> Option<FinishedPass> {
        Some(FinishedPass {
            reviewer: self.worker,
            steps: self.steps.clone(),
            model: self.report.model.clone(),
            answer: self.answer.clone()?,
            files_read: self.files_read.clone(),
        })
    }
}

impl Scheduler<'_> {
    /// The review's report, and the reports of all its passes: those of the cache, the given ones,
    /// and the judge's.
    pub(super) async fn conclude_review(
        &self,
        review: &Review,
        results: Vec<PassResult>,
    ) -> (Report, Vec<StepReport>) {
        let prepared = self.prepared;
        let mut passes = review.reused_passes();
        let mut reports = Vec::new();
        for pass in &passes {
            let Worker { group, member } = &prepared.stage.workers[pass.reviewer];
            let mut report = self.blank_report(&group.name, 0, member);
            report.model.clone_from(&pass.model);
            report.cached = true;
            reports.push(report);
        }
        passes.extend(results.iter().filter_map(PassResult::for_review));
        reports.extend(results.into_iter().map(|result| result.report));
        let is_finished = reports.iter().all(|report| report.status.finished());
        let mut report = review.combine(&passes, is_finished, &|notice| self.run.notice(notice));

        if let Some(judge) = &prepared.stage.judge {
            for scan in &mut reports {
                scan.stage = Some(StageKind::Scan.to_string());
            }
            reports.extend(self.escalate(review, judge, &mut report).await);
        }
        if let Err(error) = review.remember(&report) {
            self.run
                .notice(format!("this review is not remembered: {error}"));
        }
        (report, reports)
    }

    /// Has the judge confirm, regrade or reject each finding.
    async fn escalate(
        &self,
        review: &Review,
        judge: &Member,
        report: &mut Report,
    ) -> Vec<StepReport> {
        let questions = review.questions(report);
        let asking = questions.iter().enumerate().map(|(number, question)| {
            self.ask_judge(review, judge, question, number, questions.len() > 1)
        });
        let mut reports = Vec::new();
        for (question, (mut result, key)) in questions.iter().zip(join_all(asking).await) {
            if let Some(pass) = result.for_review() {
                if let Err(failure) =
                    question.apply(&pass.answer.to_value(), &judge.plan.backend, report)
                {
                    result.report.status = failure.status;
                    result.report.error = Some(failure);
                } else if let Some(key) = key
                    && result.report.error.is_none()
                {
                    self.note_unless_kept(review.keep_verdicts(&key, pass));
                }
            }
            result.report.stage = Some(StageKind::Escalation.to_string());
            reports.push(result.report);
        }
        escalation::conclude(report);
        reports
    }

    /// The judge's pass on one question, and the key under which it is yet to be kept, if any.
    async fn ask_judge(
        &self,
        review: &Review,
        judge: &Member,
        question: &Question,
        number: usize,
        is_one_of_several: bool,
    ) -> (PassResult, Option<String>) {
        let prepared = self.prepared;
        let prompt = prepared
            .prompts
            .asking(&judge.plan, &question.text, escalation::INSTRUCTION);
        let mut key = None;
        if let Ok(prompt) = &prompt
            && cache_key::is_repeatable(&judge.plan)
        {
            key = Some(cache_key::key(&cache_key::request(
                prompt,
                &judge.plan,
                self.run.host,
            )));
        }
        if let Some((model, answer)) = key.as_ref().and_then(|key| review.kept_verdicts(key)) {
            let mut report = self.blank_report(escalation::STEP, number, judge);
            (report.model, report.cached) = (model, true);
            return (PassResult::new(report, Some(answer)), None);
        }
        let part = is_one_of_several.then_some(number);
        let pass = Pass {
            id: prepared.pass_id(escalation::STEP, part, &judge.plan),
            member: judge,
            part: number,
            answer_schema: Some(&question.answer_schema),
            list: None,
        };
        (self.run_pass(pass, || prompt).await, key)
    }

    pub(super) fn note_unless_kept(&self, kept: std::io::Result<()>) {
        if let Err(error) = kept {
            self.run
                .notice(format!("this review is not cached: {error}"));
        }
    }
}
