//! A stage that asks a model: which backends do which of its steps.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;

use super::Options;
use super::planning::StagePlanner;
use super::scheduler::BackendConnection;
use crate::capability::manifest::{Capability, Mode, Step};
use crate::capability::scope_inputs::InputPaths;
use crate::config::{BackendSpec, Host};
use crate::plan::Plan;
use crate::review::NO_FILES;
use crate::review::selection::STDIN;
use crate::types::{Failure, suggest};
use crate::workspace::Patterns;

/// The step of a capability that declares none.
const ONLY_STEP: &str = "main";

/// The name of a pass that carries several steps.
const TOGETHER: &str = "together";

/// The backends that the flags give one stage.
#[derive(Clone)]
pub(super) struct Staffing {
    pub members: Vec<BackendSpec>,
    /// Replaces the model of the one member.
    model: Option<String>,
    /// The stage's own steps or stages that have another backend.
    pub assign: Vec<(String, BackendSpec)>,
}

/// The steps that share a pass.
pub(super) struct StepGroup {
    pub name: String,
    pub steps: Vec<Step>,
    /// The `paths` of each step that has them.
    paths: HashMap<String, Patterns>,
    /// `--assign` chose its backends.
    pub is_assigned: bool,
}

/// One group of steps on one backend. It makes a pass over each part.
#[derive(Clone)]
pub(super) struct Worker {
    pub group: Arc<StepGroup>,
    /// The backend's index among the stage's plans.
    pub member: usize,
}

#[derive(Clone)]
pub(super) struct ModelStage {
    pub capability: Arc<Capability>,
    /// The contract, compiled once for each backend that works or judges.
    pub plans: Vec<Arc<Plan>>,
    /// One for each plan, from [`ModelStage::connect`] on. All rounds and items share them.
    pub connections: Arc<OnceLock<Vec<BackendConnection>>>,
    /// In the order of steps, and then of backends.
    pub workers: Vec<Worker>,
    /// The index of the backend that judges the workers' findings, under `--escalate`.
    pub judge: Option<usize>,
    /// Its steps run in order, and each is given the results so far.
    pub is_chain: bool,
}

impl Staffing {
    pub(super) fn new(options: &Options, host: &Host) -> Staffing {
        Staffing {
            members: options.members(host).to_vec(),
            model: options.model.clone(),
            assign: options.assign.clone(),
        }
    }

    /// Applies `--assign STAGE=BACKEND`, and keeps `STAGE/INNER=BACKEND` for the stage's own steps
    /// or stages.
    pub(super) fn for_stage(&self, stage: &str) -> Staffing {
        let mut own = self.assigned(stage).unwrap_or_else(|| self.clone());
        own.assign.clear();
        for (target, backend) in &self.assign {
            if let Some((outer, inner)) = target.split_once('/')
                && outer == stage
            {
                own.assign.push((inner.into(), backend.clone()));
            }
        }
        own
    }

    /// The backends that `--assign` gives a step or a stage, if it names it.
    fn assigned(&self, name: &str) -> Option<Staffing> {
        let named = self.assign.iter().filter(|(target, _)| target == name);
        let members: Vec<_> = named.map(|(_, backend)| backend.clone()).collect();
        if members.is_empty() {
            return None;
        }
        Some(Staffing {
            members,
            model: None,
            assign: Vec::new(),
        })
    }
}

impl StepGroup {
    fn new(steps: Vec<Step>, is_assigned: bool) -> StepGroup {
        let mut paths = HashMap::new();
        for step in steps.iter().filter(|step| !step.paths.is_empty()) {
            let lines: Vec<_> = step.paths.iter().flatten().collect();
            let patterns = Patterns::new(&lines).expect("validation checked each pattern");
            paths.insert(step.name.clone(), patterns);
        }
        let name = match &steps[..] {
            [only] => only.name.clone(),
            _ => TOGETHER.into(),
        };
        StepGroup {
            name,
            steps,
            paths,
            is_assigned,
        }
    }

    /// Every step applies to stdin, since it could be any file, and to a stage that has no files.
    pub(super) fn step_applies_to(&self, step: &Step, file: &str) -> bool {
        let paths = self.paths.get(&step.name);
        [STDIN, NO_FILES].contains(&file)
            || paths.is_none_or(|paths| paths.selects(file.as_ref(), false))
    }

    pub(super) fn applies_to(&self, file: &str) -> bool {
        self.steps
            .iter()
            .any(|step| self.step_applies_to(step, file))
    }
}

impl ModelStage {
    pub(super) fn writes(&self) -> bool {
        self.plans.iter().any(|plan| plan.writes())
    }

    pub(super) fn plan_of(&self, worker: &Worker) -> &Plan {
        &self.plans[worker.member]
    }

    /// With these paths in place of the inputs that its scope names.
    pub(super) fn with_paths(&self, paths: &InputPaths) -> ModelStage {
        let plans = self.plans.iter().map(|plan| plan.with_paths(paths));
        ModelStage {
            plans: plans.collect(),
            ..self.clone()
        }
    }

    pub(super) fn compile(
        capability: &Arc<Capability>,
        staffing: &Staffing,
        planner: &StagePlanner,
    ) -> Result<ModelStage, Failure> {
        let spec = planner.spec;
        if staffing.model.is_some() && staffing.members.len() > 1 {
            return Err(Failure::refused("--model cannot serve several backends")
                .hint("write each as NAME:MODEL"));
        }
        let mode = spec.options.mode.unwrap_or(capability.mode);
        let escalates_to = spec
            .options
            .escalate
            .as_ref()
            .filter(|_| capability.has_review());
        let has_several =
            staffing.members.len() > 1 || !staffing.assign.is_empty() || escalates_to.is_some();
        let mut members = IndexSet::new();
        let scripted = spec.options.script.as_ref();
        let has_own_turns = |step: &Step| scripted.is_some_and(|script| script.names(&step.name));
        let steps = chosen_steps(capability, &spec.steps, staffing)?;
        let mut workers = Vec::new();
        for steps in grouped(steps, |step| {
            mode == Mode::Together
                && staffing.assigned(&step.name).is_none()
                && !has_own_turns(step)
        }) {
            let assigned = staffing.assigned(&steps[0].name);
            let group = Arc::new(StepGroup::new(steps, assigned.is_some()));
            let own = assigned.as_ref().unwrap_or(staffing);
            // Each backend comes once, and in the same order in every step.
            let mut chosen = BTreeSet::new();
            for backend in &own.members {
                chosen.insert(members.insert_full((backend.clone(), own.model.clone())).0);
            }
            for member in chosen {
                let group = group.clone();
                workers.push(Worker { group, member });
            }
        }
        let judge = escalates_to.map(|backend| members.insert_full((backend.clone(), None)).0);
        let mut plans = Vec::new();
        for (backend, model) in members {
            let plan = planner.for_model(capability, &backend, model, has_several)?;
            plans.push(Arc::new(plan));
        }
        let writers: Vec<_> = workers
            .iter()
            .filter(|own| plans[own.member].writes())
            .collect();
        if writers
            .windows(2)
            .any(|pair| Arc::ptr_eq(&pair[0].group, &pair[1].group))
        {
            let refusal = Failure::refused("several backends would make the same changes at once");
            return Err(
                refusal.hint("choose one backend, or take the writing tools away with --forbid")
            );
        }
        Ok(ModelStage {
            capability: capability.clone(),
            plans,
            connections: Arc::default(),
            workers,
            judge,
            is_chain: mode == Mode::Chain,
        })
    }
}

/// The steps that the user named, or else all.
fn chosen_steps(
    capability: &Capability,
    named: &[String],
    staffing: &Staffing,
) -> Result<Vec<Step>, Failure> {
    let declared: Vec<_> = capability.steps.iter().map(|step| &step.name).collect();
    let assigned = staffing.assign.iter().map(|(step, _)| step);
    if let Some(name) = named
        .iter()
        .chain(assigned)
        .find(|name| !declared.contains(name))
    {
        let refusal = Failure::refused(format!("`{}` has no step `{name}`", capability.name));
        return Err(refusal.hint(suggest(name, declared)));
    }
    let mut steps = capability.steps.clone();
    steps.retain(|step| named.is_empty() || named.contains(&step.name));
    if steps.is_empty() {
        steps.push(Step {
            name: ONLY_STEP.into(),
            ..Step::default()
        });
    }
    Ok(steps)
}

/// One group for all steps that share a pass, at the place of the first, and one for each other.
fn grouped(steps: Vec<Step>, shares_a_pass: impl Fn(&Step) -> bool) -> Vec<Vec<Step>> {
    let mut groups: Vec<Vec<Step>> = Vec::new();
    for step in steps {
        match groups.iter_mut().find(|group| shares_a_pass(&group[0])) {
            Some(shared) if shares_a_pass(&step) => shared.push(step),
            _ => groups.push(vec![step]),
        }
    }
    groups
}
