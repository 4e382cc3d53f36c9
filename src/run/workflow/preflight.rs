//! Compiles and checks every stage before the first one starts, so that no workflow gets halfway
//! and then lacks consent, a key or a sandbox.

use std::sync::Arc;

use super::stage_spec;
use super::values::{Values, varies};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{InputKind, Output, StageSpec};
use crate::config::Host;
use crate::plan::Plan;
use crate::run::scheduler::Connections;
use crate::run::{RunSpec, inputs, prepare};
use crate::types::{Failure, FailureKind};

/// A stage that does work itself, compiled for each of its backends.
pub(crate) struct PlannedStage {
    /// The names of the stages that lead to it, with `/` between them.
    pub path: String,
    /// Its inputs are there only if `has_inputs`.
    pub spec: RunSpec,
    pub declared: StageSpec,
    pub plans: Result<Vec<Arc<Plan>>, Failure>,
    pub is_command: bool,
    /// Its inputs follow from the workflow's alone.
    pub has_inputs: bool,
    /// A command's words, if they follow from the workflow's inputs alone.
    pub words: Option<Vec<String>>,
    /// It, or a stage around it, has `confirm`.
    pub asks: bool,
}

impl PlannedStage {
    pub(crate) fn writes(&self) -> bool {
        self.plans.iter().flatten().any(|plan| plan.writes())
    }
}

/// The stages of all levels, in order. With `has_inputs`, those that the inputs rule out are left
/// out, and what can be rendered already is.
pub(crate) fn planned_stages(
    workflow: &RunSpec,
    has_inputs: bool,
    host: &Host,
    catalog: &Catalog,
) -> Result<Vec<PlannedStage>, Failure> {
    stage_spec::check_assignments(workflow)?;
    let mut values = None;
    if has_inputs {
        values = Some(Values::new(workflow, host)?);
    }
    let mut planned = Vec::new();
    for stage in workflow.capability.stages() {
        let mut spec = stage_spec::of(workflow, stage, 1);
        let mut words = None;
        let mut has_inputs = false;
        if let Some(values) = &values {
            if values.rules_out(stage)? {
                continue;
            }
            has_inputs = !stage.templates().into_iter().any(varies);
            if has_inputs && stage.is_command() {
                words = Some(values.words(stage)?);
            } else if has_inputs {
                spec.inputs = values.inputs(stage)?;
            }
        }
        if stage.workflow().is_some() {
            for mut inner in planned_stages(&spec, has_inputs, host, catalog)? {
                inner.asks |= stage.confirm;
                planned.push(inner);
            }
            continue;
        }
        let path = spec.options.setting.label.clone().unwrap_or_default();
        planned.push(PlannedStage {
            plans: prepare::plans_for(&spec, host, catalog).map_err(|why| in_stage(&path, why)),
            path,
            spec,
            declared: stage.clone(),
            is_command: stage.is_command(),
            has_inputs,
            words,
            asks: stage.confirm,
        });
    }
    Ok(planned)
}

/// Says in which stage something failed.
pub(crate) fn in_stage(label: &str, mut failure: Failure) -> Failure {
    failure.message = format!("stage `{label}`: {}", failure.message);
    failure
}

/// The stages that may run, if all of them can be compiled.
pub(crate) fn compile(
    spec: &RunSpec,
    host: &Host,
    catalog: &Catalog,
) -> Result<Vec<PlannedStage>, Failure> {
    let (name, options) = (&spec.capability.name, &spec.options);
    prepare::check_workspace(host, &options.flags.allowed_secrets)?;
    if let Some(step) = spec.steps.first() {
        return Err(Failure::refused(format!(
            "`{name}` has stages, and no step `{step}`"
        )));
    }
    let stages = planned_stages(spec, true, host, catalog)?;
    let reports_findings = |stage: &PlannedStage| stage.spec.capability.output == Output::Findings;
    if options.escalate.is_some() && !stages.iter().any(reports_findings) {
        return Err(prepare::nothing_to_escalate(spec));
    }
    for stage in &stages {
        stage.plans.as_ref().map_err(Failure::clone)?;
        if stage.has_inputs {
            inputs::complete(&stage.spec).map_err(|why| in_stage(&stage.path, why))?;
        }
    }
    options.range(host)?;
    check_paths(&stages)?;
    Ok(stages)
}

/// [`compile`], and then checks that each stage has its consent, and its key or program.
pub(crate) fn check(
    spec: &RunSpec,
    host: &Host,
    catalog: &Catalog,
) -> Result<Vec<PlannedStage>, Failure> {
    let stages = compile(spec, host, catalog)?;
    for stage in &stages {
        if stage.asks && spec.options.confirm.is_none() && !spec.options.flags.consent {
            let message = format!(
                "the stage `{}` asks before it starts, and there is no terminal",
                stage.path
            );
            let refusal = Failure::refused(message).of_kind(FailureKind::NeedsConsent);
            return Err(refusal.hint("pass --yes to go ahead without being asked"));
        }
        if let Ok(plans) = &stage.plans {
            Connections::open(plans, host).map_err(|why| in_stage(&stage.path, why))?;
        }
    }
    Ok(stages)
}

/// Refuses a mistyped path now, unless an earlier stage could make it or a change may have deleted it.
fn check_paths(stages: &[PlannedStage]) -> Result<(), Failure> {
    for stage in stages {
        let RunSpec {
            capability,
            inputs,
            folder,
            options,
            ..
        } = &stage.spec;
        let may_be_gone = options.diff.is_some()
            || options.flags.staged
            || !options.setting.changed_before.is_empty();
        let given = capability
            .input_of_kind(InputKind::Files)
            .and_then(|name| inputs.get(name));
        for path in given.map(inputs::strings).unwrap_or_default() {
            if !may_be_gone && path != "-" && folder.join(path).symlink_metadata().is_err() {
                return Err(Failure::refused(format!("{path} does not exist")));
            }
        }
        if stage.writes() {
            break;
        }
    }
    Ok(())
}
