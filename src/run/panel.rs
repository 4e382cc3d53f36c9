//! Which backends do which of a stage's steps.

use std::collections::HashMap;
use std::sync::Arc;

use super::{RunSpec, plan_for};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Mode, Step};
use crate::config::Host;
use crate::model::script::Script;
use crate::plan::Plan;
use crate::review::selection::STDIN;
use crate::types::{Failure, suggest};
use crate::workspace::Patterns;

/// The step of a capability that declares none.
const ONLY_STEP: &str = "main";

/// The name of a pass that carries several steps.
const TOGETHER: &str = "together";

/// The steps that share a pass, and the plan of each backend that does them.
pub(crate) struct Assignment {
    pub name: String,
    pub steps: Vec<Step>,
    /// The `paths` of each step that has them.
    paths: HashMap<String, Patterns>,
    pub plans: Vec<Arc<Plan>>,
    /// `--assign` chose its backends.
    pub explicit: bool,
}

impl Assignment {
    pub(crate) fn new(step: Step, plans: Vec<Arc<Plan>>, explicit: bool) -> Assignment {
        let mut paths = HashMap::new();
        if !step.paths.is_empty() {
            let lines: Vec<_> = step.paths.iter().flatten().collect();
            let patterns = Patterns::new(&lines).expect("validation checked each pattern");
            paths.insert(step.name.clone(), patterns);
        }
        Assignment {
            name: step.name.clone(),
            steps: vec![step],
            paths,
            plans,
            explicit,
        }
    }

    fn join(&mut self, other: Assignment) {
        self.name = TOGETHER.into();
        self.steps.extend(other.steps);
        self.paths.extend(other.paths);
    }

    /// Every step applies to stdin, since it could be any file.
    pub(crate) fn step_applies_to(&self, step: &Step, file: &str) -> bool {
        let paths = self.paths.get(&step.name);
        file == STDIN || paths.is_none_or(|paths| paths.selects(file.as_ref(), false))
    }

    pub(crate) fn applies_to(&self, file: &str) -> bool {
        self.steps
            .iter()
            .any(|step| self.step_applies_to(step, file))
    }
}

/// Compiles a capability once for each backend and model that is asked for.
pub(crate) struct Planner<'a> {
    spec: &'a RunSpec,
    host: &'a Host,
    catalog: &'a Catalog,
    compiled: indexmap::IndexMap<(&'a str, Option<&'a str>), Arc<Plan>>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(spec: &'a RunSpec, host: &'a Host, catalog: &'a Catalog) -> Planner<'a> {
        Planner {
            spec,
            host,
            catalog,
            compiled: Default::default(),
        }
    }

    fn plan(&mut self, backend: &'a str, model: Option<&'a str>) -> Result<Arc<Plan>, Failure> {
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

    /// The plan of the stage that `--escalate` adds.
    pub(crate) fn escalation(&mut self) -> Result<Option<Arc<Plan>>, Failure> {
        match &self.spec.options.escalate {
            Some(backend) => Ok(Some(self.plan(backend, None)?)),
            None => Ok(None),
        }
    }

    /// All plans so far, in the order in which they were first asked for.
    pub(crate) fn plans(&self) -> Vec<Arc<Plan>> {
        self.compiled.values().cloned().collect()
    }

    /// The selected steps, in the passes that carry them.
    pub(crate) fn assign_steps(&mut self) -> Result<Vec<Assignment>, Failure> {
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
        let mut assignments: Vec<Assignment> = Vec::new();
        let mut shared: Option<usize> = None;
        for step in steps {
            let script = spec.options.script.as_ref();
            let has_own_turns = script.is_some_and(|script| has_turns_for(script, &step));
            let assignment = self.assign(step)?;
            if spec.mode() == Mode::Together && !assignment.explicit && !has_own_turns {
                if let Some(index) = shared {
                    assignments[index].join(assignment);
                    continue;
                }
                shared = Some(assignments.len());
            }
            assignments.push(assignment);
        }
        Ok(assignments)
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
        Ok(Assignment::new(step, plans, explicit))
    }
}

/// Whether a script has turns under a step's name, for any part or backend.
fn has_turns_for(script: &Script, step: &Step) -> bool {
    let mut keys = script.steps.keys();
    keys.any(|key| key.split(['#', '@']).next() == Some(&step.name))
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
