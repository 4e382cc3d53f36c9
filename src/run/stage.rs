//! A stage: one capability under one contract, with its plans, its selection and its prompts.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::panel::Assignment;
use super::prompts::Prompts;
use crate::capability::manifest::Capability;
use crate::model::Prompt;
use crate::plan::Plan;
use crate::review::selection::Selection;
use crate::types::{Failure, PassId, StageKind};
use crate::workspace::View;

pub struct Stage {
    /// Set if the run has more than one stage.
    pub kind: Option<StageKind>,
    pub capability: Arc<Capability>,
    pub assignments: Vec<Assignment>,
    /// Its steps run in order, and each is given the results so far.
    pub is_chain: bool,
    pub view: View,
    /// The user's current folder.
    pub folder: PathBuf,
    pub selection: Selection,
    pub prompts: Prompts,
    /// What each part's answer must meet. Empty if the answers are text.
    pub answer_schemas: Vec<Arc<Value>>,
    /// Whether a pass's id names its backend, since the run has several.
    pub names_backends: bool,
}

/// The opening of a pass.
pub struct FirstRequest<'a> {
    pub pass: PassId,
    pub plan: &'a Plan,
    pub prompt: Prompt,
}

impl Stage {
    /// The plan of each backend that does a step, once each.
    pub fn plans(&self) -> Vec<&Arc<Plan>> {
        let mut plans: Vec<&Arc<Plan>> = Vec::new();
        for plan in self
            .assignments
            .iter()
            .flat_map(|assignment| &assignment.plans)
        {
            if !plans.iter().any(|known| Arc::ptr_eq(known, plan)) {
                plans.push(plan);
            }
        }
        plans
    }

    /// `part` is counted from 0, and is `None` for a pass over all parts.
    pub fn pass_id(&self, step: &str, part: Option<usize>, plan: &Plan) -> PassId {
        let mut id = PassId {
            step: step.into(),
            part: None,
            backend: None,
        };
        if self.selection.parts.len() > 1 {
            id.part = part.map(|part| part + 1);
        }
        if self.names_backends {
            id.backend = Some(plan.backend.clone());
        }
        id
    }

    /// One for each part, step and backend. A prompt is rendered only when it is asked for.
    pub fn first_requests(&self) -> impl Iterator<Item = Result<FirstRequest<'_>, Failure>> {
        let mut passes = Vec::new();
        for part in 0..self.selection.parts.len() {
            for assignment in &self.assignments {
                passes.extend(
                    assignment
                        .plans
                        .iter()
                        .map(|plan| (part, &assignment.step, plan)),
                );
            }
        }
        passes.into_iter().map(|(part, step, plan)| {
            Ok(FirstRequest {
                pass: self.pass_id(&step.name, Some(part), plan),
                plan,
                prompt: self.prompts.render(
                    plan,
                    &step.prompt,
                    &self.selection.parts[part].text(),
                )?,
            })
        })
    }
}
