//! Which backends do which of a stage's steps.

use std::sync::Arc;

use super::{RunSpec, plan_for};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Step;
use crate::config::Host;
use crate::plan::Plan;
use crate::types::{Failure, suggest};

/// The step of a capability that declares none.
const ONLY_STEP: &str = "main";

/// A step, and the plan of each backend that does it.
pub struct Assignment {
    pub step: Step,
    pub plans: Vec<Arc<Plan>>,
    /// `--assign` chose its backends.
    pub explicit: bool,
}

/// Compiles a capability once for each backend and model that is asked for.
pub struct Planner<'a> {
    spec: &'a RunSpec,
    host: &'a Host,
    catalog: &'a Catalog,
    compiled: indexmap::IndexMap<(&'a str, Option<&'a str>), Arc<Plan>>,
}

impl<'a> Planner<'a> {
    pub fn new(spec: &'a RunSpec, host: &'a Host, catalog: &'a Catalog) -> Planner<'a> {
        Planner {
            spec,
            host,
            catalog,
            compiled: Default::default(),
        }
    }

    pub fn plan(&mut self, backend: &'a str, model: Option<&'a str>) -> Result<Arc<Plan>, Failure> {
        if let Some(plan) = self.compiled.get(&(backend, model)) {
            return Ok(plan.clone());
        }
        let RunSpec {
            capability,
            options,
            ..
        } = self.spec;
        let plan = Arc::new(plan_for(
            capability,
            backend,
            model,
            options,
            self.host,
            self.catalog,
        )?);
        self.compiled.insert((backend, model), plan.clone());
        Ok(plan)
    }

    /// All plans so far, in the order in which they were first asked for.
    pub fn plans(&self) -> Vec<Arc<Plan>> {
        self.compiled.values().cloned().collect()
    }

    /// An assignment for each selected step.
    pub fn assign_steps(&mut self) -> Result<Vec<Assignment>, Failure> {
        let spec = self.spec;
        if spec.options.model.is_some() && spec.options.members(self.host).len() > 1 {
            return Err(Failure::refused("--model cannot serve several backends")
                .hint("write each as NAME:MODEL"));
        }
        check_step_names(spec)?;
        let mut steps = spec.capability.steps.clone();
        if steps.is_empty() {
            steps.push(Step {
                name: ONLY_STEP.into(),
                ..Step::default()
            });
        }
        if !spec.steps.is_empty() {
            steps.retain(|step| spec.steps.contains(&step.name));
        }
        steps.into_iter().map(|step| self.assign(step)).collect()
    }

    fn assign(&mut self, step: Step) -> Result<Assignment, Failure> {
        let options = &self.spec.options;
        let assigned = options.assign.iter().filter(|(name, _)| *name == step.name);
        let mut backends: Vec<_> = assigned.map(|(_, backend)| backend.as_str()).collect();
        let explicit = !backends.is_empty();
        let mut model = None;
        if !explicit {
            backends = options.members(self.host);
            model = options.model.as_deref();
        }
        let mut chosen = Vec::new();
        for backend in backends {
            chosen.push(self.plan(backend, model)?);
        }
        // Each backend comes once, and in the same order in every step.
        let mut plans = self.plans();
        plans.retain(|plan| chosen.iter().any(|other| Arc::ptr_eq(plan, other)));
        if plans.iter().filter(|plan| plan.writes()).count() > 1 {
            let refusal = Failure::refused("several backends would make the same changes at once");
            return Err(
                refusal.hint("choose one backend, or take the writing tools away with --forbid")
            );
        }
        Ok(Assignment {
            step,
            plans,
            explicit,
        })
    }
}

fn check_step_names(spec: &RunSpec) -> Result<(), Failure> {
    let declared: Vec<_> = spec
        .capability
        .steps
        .iter()
        .map(|step| &step.name)
        .collect();
    let assigned = spec.options.assign.iter().map(|(step, _)| step);
    for name in spec.steps.iter().chain(assigned) {
        if !declared.contains(&name) {
            let refusal =
                Failure::refused(format!("`{}` has no step `{name}`", spec.capability.name));
            return Err(refusal.hint(suggest(name, declared)));
        }
    }
    Ok(())
}
