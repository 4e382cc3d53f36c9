//! The passes that a prepared stage has to make, and the prompt of each.

use super::PreparedStage;
use super::panel::Worker;
use crate::base::parallel;
use crate::base::text::{clip, count, escape_line};
use crate::capability::manifest::Step;
use crate::gate::AnswerForm;
use crate::model::Prompt;
use crate::plan::Plan;
use crate::review::selection::Part;
use crate::review::{FINDINGS, NO_FILES, findings};
use crate::types::{Failure, PassId};

const OTHER_FILES: &str = "These files are under review too, in other passes. Read them where they bear on the files above:";
/// Prompts are rendered in batches, since all those of a large selection would fill the memory.
const PROMPTS_AT_ONCE: usize = 32;
const MIN_PROMPTS_FOR_THREADS: usize = 8;

pub(super) struct PlannedPass {
    /// Its index among the stage's workers.
    pub worker: usize,
    /// The part's number, counted from 0.
    pub number: usize,
    /// Only the files that this pass has to look at.
    pub part: Part,
}

/// The opening of a pass.
pub(crate) struct FirstRequest<'a> {
    pub pass: PassId,
    pub plan: &'a Plan,
    pub prompt: Prompt,
}

impl PreparedStage {
    pub(super) fn plan_passes(&mut self) {
        let workers = &self.stage.workers;
        let is_due = |worker: usize, file: &str| match &self.review {
            Some(review) => review.is_due(worker, file),
            None => workers[worker].group.applies_to(file),
        };
        let has_files = !self.selection.listings.is_empty();
        let parts = if has_files {
            let is_due_for_any = |file: &str| (0..workers.len()).any(|worker| is_due(worker, file));
            self.selection.pack(is_due_for_any)
        } else {
            self.selection.parts.clone()
        };
        let mut passes = Vec::new();
        for (number, part) in parts.iter().enumerate() {
            for worker in 0..workers.len() {
                let part = part.only(|file| is_due(worker, file));
                if part.files().next().is_some() || (!has_files && is_due(worker, NO_FILES)) {
                    passes.push(PlannedPass {
                        worker,
                        number,
                        part,
                    });
                }
            }
        }
        self.passes = passes;
        self.notices.extend(self.files_without_steps());
    }

    /// The selected files that a worker's steps apply to.
    pub(super) fn files_for<'a>(&'a self, worker: &'a Worker) -> impl Iterator<Item = &'a str> {
        let has_none = self.selection.listings.is_empty();
        let files = self.selection.files().chain(has_none.then_some(NO_FILES));
        files.filter(|file| worker.group.applies_to(file))
    }

    pub(super) fn answer_form(&self, worker: &Worker) -> AnswerForm {
        if self.review.is_none() {
            let schema = self.stage.capability.output.answer_schema();
            return schema.map_or(AnswerForm::Text, AnswerForm::Json);
        }
        let steps = worker.group.steps.iter().map(|step| step.name.as_str());
        AnswerForm::List(findings::answer_schema(&Vec::from_iter(steps)), FINDINGS)
    }

    /// A notice, if the steps' `paths` leave files out.
    fn files_without_steps(&self) -> Option<String> {
        let workers = &self.stage.workers;
        let mut left_out: Vec<_> = self.selection.files().collect();
        left_out.retain(|file| !workers.iter().any(|worker| worker.group.applies_to(file)));
        if left_out.is_empty() {
            return None;
        }
        let files = count(left_out.len(), "file");
        Some(format!(
            "no step's `paths` match {files}: {}",
            clip(&left_out.join(", "), 400)
        ))
    }

    pub(super) fn worker(&self, pass: &PlannedPass) -> &Worker {
        &self.stage.workers[pass.worker]
    }

    /// `part` is counted from 0, and is `None` for a pass that is the only one of its step.
    pub(super) fn pass_id(&self, step: &str, part: Option<usize>, member: usize) -> PassId {
        let plans = &self.stage.plans;
        PassId {
            stage: self.call.label.clone(),
            step: step.into(),
            part: part.map(|part| part + 1),
            backend: (plans.len() > 1).then(|| plans[member].backend.clone()),
        }
    }

    pub(super) fn id_of(&self, pass: &PlannedPass) -> PassId {
        let Worker { group, member } = self.worker(pass);
        let has_several_parts = self.passes.last().is_some_and(|last| last.number > 0);
        let part = has_several_parts.then_some(pass.number);
        self.pass_id(&group.name, part, *member)
    }

    /// The steps that apply to a file of the pass.
    pub(super) fn steps_of(&self, pass: &PlannedPass) -> Vec<&Step> {
        let group = &self.worker(pass).group;
        let applies = |step: &&Step| {
            let mut files = pass.part.files();
            step.paths.is_empty() || files.any(|file| group.step_applies_to(step, file))
        };
        group.steps.iter().filter(applies).collect()
    }

    pub(super) fn prompt_of(&self, pass: &PlannedPass) -> Result<Prompt, Failure> {
        let mut material = self.selection.text_of(&pass.part, &self.view.rules.secrets);
        let (others, unnamed) = self.selection.files_beside(&pass.part);
        if !others.is_empty() {
            let mut names = escape_line(&others.join(", "));
            if unnamed > 0 {
                names += &format!(", and {unnamed} more");
            }
            material.push_str(&format!("{OTHER_FILES} {names}\n\n"));
        }
        if let Some(review) = &self.review {
            material.push_str(&review.notes(&pass.part));
        }
        let plan = self.stage.plan_of(self.worker(pass));
        self.prompts
            .render_steps(plan, &self.steps_of(pass), &material)
    }

    /// One for each planned pass. A prompt is rendered only when it is asked for.
    pub(crate) fn first_requests(&self) -> impl Iterator<Item = Result<FirstRequest<'_>, Failure>> {
        self.passes.chunks(PROMPTS_AT_ONCE).flat_map(|passes| {
            parallel::map(passes, MIN_PROMPTS_FOR_THREADS, |pass| {
                Ok(FirstRequest {
                    pass: self.id_of(pass),
                    plan: self.stage.plan_of(self.worker(pass)),
                    prompt: self.prompt_of(pass)?,
                })
            })
        })
    }
}
