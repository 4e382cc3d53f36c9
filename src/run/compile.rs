//! Compiles a capability into its stages. The run, the dry run, `explain`, consent and `verify`
//! all take the result, so no workflow gets halfway and then lacks consent or a sandbox.

use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexSet;

use super::arguments::Arguments;
use super::confirm::Approval;
use super::continuing::EarlierRuns;
use super::executor::StageCall;
use super::panel::{ModelStage, Staffing};
use super::planning::StagePlanner;
use super::values::{Values, varies};
use super::view::{check_workspace, discover_secrets};
use super::{Options, RunSpec, inputs};
use crate::base::parallel;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Capability, InputKind, StageSpec};
use crate::config::{Host, Policy};
use crate::plan::Plan;
use crate::review::selection::ChangeRange;
use crate::types::{Envelope, Failure, StageLabel, suggest, suggest_tool_among};
use crate::workspace::{RelPath, Secrets, WORKSPACE_POLICY};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A local server is asked for its window.
    Run,
    DryRun,
    /// There are no inputs, so every stage is compiled, whatever its `when` says.
    Explain,
}

pub(crate) struct CompiledRun {
    /// With what `--continue` takes from the earlier run filled in.
    pub spec: RunSpec,
    pub host: Arc<Host>,
    pub catalog: Arc<Catalog>,
    /// The change that the flags select, as its commits were when the run began.
    pub(super) range: Option<ChangeRange>,
    /// As they were when the run began. All stages share them, so that none can uncover one for
    /// the next. For `explain`, which reads no file, only their names and forms are known.
    pub(super) secrets: Arc<Secrets>,
    /// Just before the first file was read.
    pub(super) began: SystemTime,
    pub(super) earlier: Option<EarlierRuns>,
    /// Set under `--confirm`.
    pub(super) approval: Option<Approval>,
    /// `--yes` answers each `confirm`, unless the run goes on from one that waited for an answer.
    pub(super) is_confirmed_by_yes: bool,
    /// The capability itself: one model stage, or the group of a workflow's stages.
    pub root: CompiledStage,
}

pub(crate) struct CompiledStage {
    /// The names of the stages that lead to it. It is empty for the root.
    pub label: StageLabel,
    /// As its workflow declares it. `None` for the root.
    pub declared: Option<StageSpec>,
    /// With the contract that is in force for it.
    pub capability: Arc<Capability>,
    /// Known beforehand only if they need no result of an earlier stage.
    pub arguments: Option<Arguments>,
    pub(super) work: Work,
}

pub(super) enum Work {
    Model(Arc<ModelStage>),
    Command(Arc<Plan>),
    /// A workflow's stages, without those that the inputs rule out.
    Group(Vec<CompiledStage>),
    /// Its contract cannot be kept with these flags, or on this machine.
    Refused(Failure),
}

pub(crate) fn compile(
    mut spec: RunSpec,
    purpose: Purpose,
    host: &Arc<Host>,
    catalog: &Arc<Catalog>,
) -> Result<CompiledRun, Failure> {
    check_forbidden_names(&spec)?;
    super::openings::complete(&mut spec, host)?;
    let earlier = EarlierRuns::take_up(&mut spec, host)?;
    let range = spec.options.flags.source.range(&host.workspace.git())?;
    let policies = policies_for(&spec.options, range.as_ref(), host)?;
    spec.options.flags.bind(policies);
    let mut approval = None;
    if let Some(earlier) = earlier.as_ref().filter(|_| spec.options.confirm) {
        approval = Some(earlier.approval(&mut spec, host)?);
    }
    let is_waiting = earlier.as_ref().is_some_and(|earlier| earlier.has_waited());
    let (capability, label) = (&spec.capability, StageLabel::default());
    let mut arguments = None;
    if purpose != Purpose::Explain {
        check_workspace(host, &spec.options.flags.allowed_secrets)?;
        let workflow = Arguments::default();
        let given = Arguments::new(
            capability,
            &spec.inputs,
            &workflow,
            &spec.folder,
            &host.workspace,
        );
        arguments = Some(given?);
    }
    let planner = StagePlanner {
        spec: &spec,
        host,
        catalog,
        purpose,
    };
    let staffing = Staffing::new(&spec.options, host);
    let began = SystemTime::now();
    // Planning mostly waits, for the trial of the sandbox or for a local server.
    let (work, secrets) = parallel::both(
        || work_of(capability, &label, arguments.as_ref(), &staffing, &planner),
        || match purpose {
            Purpose::Explain => Ok(Arc::default()),
            Purpose::Run | Purpose::DryRun => discover_secrets(&spec, host),
        },
    );
    let root = CompiledStage {
        label,
        declared: None,
        capability: capability.clone(),
        arguments,
        work: work?,
    };
    Ok(CompiledRun {
        secrets: secrets?,
        began,
        approval,
        is_confirmed_by_yes: spec.options.flags.consent && !is_waiting,
        spec,
        host: host.clone(),
        catalog: catalog.clone(),
        range,
        earlier,
        root,
    })
}

/// The policies that hold. A change cannot lift the workspace's by editing it, since the one in its
/// base holds too, and so does the one at `--trust`.
fn policies_for(
    options: &Options,
    range: Option<&ChangeRange>,
    host: &Host,
) -> Result<Vec<Policy>, Failure> {
    let workspace = &host.workspace;
    let mut commits = Vec::new();
    if let Some(range) = range {
        // The base's files are listed anyway. If those are the whole repository's and lack the
        // policy's folder, git need not be asked for them again.
        let folder = RelPath::new(WORKSPACE_POLICY).unwrap_or_default().parent();
        if !workspace.root().join(".git").exists()
            || range.base_tree(workspace)?.kind(&folder).is_some()
        {
            commits.push(range.base.clone());
        }
    }
    if let Some(revision) = &options.trust {
        commits.push(workspace.git().commit(revision)?);
    }
    host.policies(&commits)
}

/// Compiles a capability that has a prompt or stages. `arguments` is `None` if they are not known yet.
fn work_of(
    capability: &Arc<Capability>,
    label: &StageLabel,
    arguments: Option<&Arguments>,
    staffing: &Staffing,
    planner: &StagePlanner,
) -> Result<Work, Failure> {
    if capability.workflow.is_none() {
        return Ok(match ModelStage::compile(capability, staffing, planner) {
            Ok(stage) => Work::Model(Arc::new(stage)),
            Err(refusal) => Work::Refused(in_stage(label, refusal)),
        });
    }
    check_stage_names(capability, staffing, planner.spec)?;
    let values = arguments.map(|arguments| Values::new(capability, arguments, planner.host));
    let mut stages = Vec::new();
    for declared in capability.stages() {
        if let Some(values) = &values
            && values.rules_out(declared)?
        {
            continue;
        }
        let label = label.child(&declared.name, 1);
        let own = Arc::new(capability.of_stage(declared));
        let staffing = staffing.for_stage(&declared.name);
        let mut arguments = None;
        if let Some(values) = &values
            && declared.for_each.is_none()
            && !declared.templates().into_iter().any(varies)
        {
            let known = values.arguments(declared, &own, None);
            arguments = Some(known.map_err(|why| in_stage(&label, why))?);
        }
        let work = if declared.is_command() {
            match planner.for_command(&own, &staffing) {
                Ok(plan) => Work::Command(Arc::new(plan)),
                Err(refusal) => Work::Refused(in_stage(&label, refusal)),
            }
        } else {
            work_of(&own, &label, arguments.as_ref(), &staffing, planner)?
        };
        stages.push(CompiledStage {
            label,
            declared: Some(declared.clone()),
            capability: own,
            arguments,
            work,
        });
    }
    Ok(Work::Group(stages))
}

/// Refuses a `--forbid` of a tool that does not exist, since a typo would take nothing away.
fn check_forbidden_names(spec: &RunSpec) -> Result<(), Failure> {
    let defined = spec.capability.command_tools();
    let mut forbidden = spec.options.flags.forbid.iter();
    if let Some(tool) = forbidden.find(|tool| tool.is_command() && !defined.contains(tool)) {
        let refusal = Failure::refused(format!("--forbid: there is no tool `{tool}`"));
        return Err(refusal.hint(suggest_tool_among(tool.name(), &defined)));
    }
    Ok(())
}

/// Refuses a step, which no workflow has, and an `--assign` that names none of its stages.
fn check_stage_names(
    workflow: &Capability,
    staffing: &Staffing,
    spec: &RunSpec,
) -> Result<(), Failure> {
    let name = &workflow.name;
    if let Some(step) = spec.steps.first() {
        return Err(Failure::refused(format!(
            "`{name}` has stages, and no step `{step}`"
        )));
    }
    let stages = Vec::from_iter(workflow.stages().iter().map(|stage| stage.name.as_str()));
    for (target, _) in &staffing.assign {
        let stage = target.split_once('/').map_or(&**target, |(outer, _)| outer);
        if !stages.contains(&stage) {
            let refusal = Failure::refused(format!("`{name}` has no stage `{stage}`"));
            return Err(refusal.hint(suggest(stage, &stages)));
        }
    }
    Ok(())
}

/// Says in which of a workflow's stages something failed.
pub(super) fn in_stage(label: &StageLabel, mut failure: Failure) -> Failure {
    if !label.is_root() {
        failure.message = format!("stage `{label}`: {}", failure.message);
    }
    failure
}

impl CompiledStage {
    /// The plan of each backend that works in this very stage, once each.
    pub(crate) fn plans(&self) -> Vec<&Arc<Plan>> {
        match &self.work {
            Work::Command(plan) => vec![plan],
            Work::Model(stage) => stage.plans.iter().collect(),
            Work::Group(_) | Work::Refused(_) => Vec::new(),
        }
    }

    pub(crate) fn refusal(&self) -> Option<&Failure> {
        match &self.work {
            Work::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub(crate) fn is_command(&self) -> bool {
        self.declared.as_ref().is_some_and(StageSpec::is_command)
    }

    pub(super) fn fans_out(&self) -> bool {
        self.declared
            .as_ref()
            .is_some_and(|declared| declared.for_each.is_some())
    }

    /// Whether the envelope lists this stage. For an inner workflow it lists that one's stages instead.
    pub(super) fn has_own_result(&self) -> bool {
        !matches!(self.work, Work::Group(_)) || self.fans_out()
    }

    pub(super) fn writes(&self) -> bool {
        self.plans().iter().any(|plan| plan.writes())
    }

    /// This stage and all that lie within it, in order.
    pub(super) fn all(&self) -> Vec<&CompiledStage> {
        let mut all = vec![self];
        if let Work::Group(stages) = &self.work {
            all.extend(stages.iter().flat_map(CompiledStage::all));
        }
        all
    }
}

impl CompiledRun {
    /// The stages that do work themselves, in order. A capability with a prompt has one.
    pub(crate) fn stages(&self) -> Vec<&CompiledStage> {
        let mut stages = self.root.all();
        stages.retain(|stage| !matches!(stage.work, Work::Group(_)));
        stages
    }

    /// The call of the capability itself, with the run's inputs.
    pub(super) fn root_call(&self) -> StageCall {
        let arguments = self.root.arguments.clone();
        let arguments = arguments.expect("only `explain` compiles with no inputs");
        StageCall::new(StageLabel::default(), arguments)
    }

    /// Fails if any stage cannot run.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let (capability, options) = (&self.spec.capability, &self.spec.options);
        if options.escalate.is_some() && !capability.has_review() {
            return Err(Failure::refused(format!(
                "--escalate needs findings, and `{}` reports none",
                capability.name
            )));
        }
        if let Some(refusal) = self.stages().iter().find_map(|stage| stage.refusal()) {
            return Err(refusal.clone());
        }
        self.check_allowed_hosts()?;
        self.check_paths()
    }

    /// A workflow selects its files only as it goes, so this looks for a mistyped path now. A path
    /// need not exist if an earlier stage could make it, or a change may have deleted it.
    fn check_paths(&self) -> Result<(), Failure> {
        if self.spec.capability.workflow.is_none() || self.range.is_some() || self.earlier.is_some()
        {
            return Ok(());
        }
        for stage in self.stages() {
            if let Some(Arguments { inputs, .. }) = &stage.arguments
                && let Some(name) = stage.capability.input_of_kind(InputKind::Files)
            {
                for path in inputs::strings(&inputs[name]) {
                    if path != "-" && self.spec.folder.join(path).symlink_metadata().is_err() {
                        return Err(Failure::refused(format!("{path} does not exist")));
                    }
                }
            }
            if stage.writes() {
                break;
            }
        }
        Ok(())
    }

    /// The envelope with what is known before the first stage.
    pub(super) fn envelope(&self) -> Envelope {
        let mut envelope = Envelope {
            capability: Some(self.spec.capability.name.clone()),
            ..Envelope::default()
        };
        let mut backends = IndexSet::new();
        let mut models = IndexSet::new();
        for stage in self.stages() {
            for plan in stage.plans() {
                envelope.granted.extend(plan.granted.clone());
            }
            if let Work::Model(stage) = &stage.work {
                for worker in &stage.workers {
                    backends.insert(stage.plan_of(worker).backend.clone());
                    models.insert(stage.plan_of(worker).model.clone());
                }
            }
        }
        if !backends.is_empty() {
            envelope.backend = Some(Vec::from_iter(backends).join(","));
        }
        if models.len() == 1 {
            envelope.model = models.pop().flatten();
        }
        envelope
    }
}
