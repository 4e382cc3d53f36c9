//! All that happens before anything is sent: plans, inputs and the selection.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::cache::Cache;
use super::continuing::{CONTINUES, Earlier};
use super::open_findings::{self, OpenFindings};
use super::panel::Planner;
use super::prompts::Prompts;
use super::stage::Stage;
use super::{Options, RunSpec, baseline, guidelines, inputs, linked, past_run};
use crate::base::parallel;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{InputKind, LOCALE, Mode, Output};
use crate::config::Host;
use crate::plan::Plan;
use crate::review::selection::{Query, Range, Selection, select};
use crate::types::{Effects, Envelope, Failure, StageKind, Start};
use crate::workspace::secrets::{is_in_cloud_folder, is_secret_path};
use crate::workspace::{Protected, RelPath, Rules, Secrets, Tree, View, real_path};

/// The size of a part, about 24,000 tokens. A reviewer's attention thins out over more.
const PART_BYTES: u64 = 96 << 10;
const LEAST_PART_BYTES: u64 = 1 << 10;
const BYTES_PER_TOKEN: u64 = 3;
/// About what a request holds besides its part, which matters in a small window.
const FIXED_TOKENS: u64 = 2800;

pub(crate) struct Prepared {
    pub spec: RunSpec,
    pub stage: Stage,
    /// The plan of the stage that `--escalate` adds. Its selection follows from the findings.
    pub escalation: Option<Arc<Plan>>,
    /// The plans of all stages, once each.
    pub plans: Vec<Arc<Plan>>,
    pub open_findings: OpenFindings,
    /// The inputs with their defaults, as they are recorded.
    inputs: Map<String, Value>,
    /// The id of the past run that an input names.
    about: Option<String>,
}

/// Whether any plan of the run can change the workspace. It reads none of the run's inputs.
pub(crate) fn will_write(spec: &RunSpec, host: &Host, catalog: &Catalog) -> Result<bool, Failure> {
    if !spec.capability.contract.grantable().writes() {
        return Ok(false);
    }
    check_workspace(host, &spec.options.flags.allowed_secrets)?;
    Ok(plans_for(spec, host, catalog)?
        .iter()
        .any(|plan| plan.writes()))
}

/// The plan of each backend that a capability's stage would use.
pub(crate) fn plans_for(
    spec: &RunSpec,
    host: &Host,
    catalog: &Catalog,
) -> Result<Vec<Arc<Plan>>, Failure> {
    let mut planner = Planner::new(spec, host, catalog);
    planner.assign_steps()?;
    planner.escalation()?;
    Ok(planner.plans())
}

pub(crate) fn prepare(
    mut spec: RunSpec,
    host: &Host,
    catalog: &Catalog,
) -> Result<Prepared, Failure> {
    let earlier = Earlier::take_up(&mut spec, host)?;
    let (capability, options) = (&spec.capability, &spec.options);
    let allowed_secrets = &options.flags.allowed_secrets;
    check_workspace(host, allowed_secrets)?;
    let mut inputs = inputs::complete(&spec)?;
    if options.escalate.is_some() && capability.output != Output::Findings {
        return Err(nothing_to_escalate(&spec));
    }
    let mut planner = Planner::new(&spec, host, catalog);
    let assignments = planner.assign_steps()?;
    let part_bytes = part_bytes(&spec, &planner.plans());
    let escalation = planner.escalation()?;
    let plans = planner.plans();
    let range = options.range(host)?;
    let range = range.as_ref();
    let view = view_for(&spec, &plans[0], host, catalog, range)?;

    let mut values = inputs.clone();
    values.insert(LOCALE.into(), inputs::locale(&host.env).into());
    let mut about = None;
    let mut notices = Vec::new();
    if let Some(name) = capability.input_of_kind(InputKind::Run) {
        let (id, text) =
            past_run::describe(inputs[name].as_str(), host, &view, &plans[0], &mut notices)?;
        values.insert(name.into(), text.into());
        about = Some(id);
    }
    let mut open_findings = OpenFindings::default();
    if let Some(name) = capability.input_of_kind(InputKind::Findings) {
        open_findings = open_findings::find(&inputs[name], &inputs, &spec, host, catalog, &view)?;
        values.insert(name.into(), json!(open_findings.findings));
        inputs.insert(name.into(), json!(open_findings.review));
    }
    let mut selection = match capability.input_of_kind(InputKind::Files) {
        _ if open_findings.leaves_nothing_to_do() => Selection::default(),
        Some(name) => select_files(&spec, &inputs[name], range, &view, part_bytes)?,
        None => Selection::of_texts([String::new()]),
    };
    selection.notices.append(&mut notices);
    if let Some(name) = capability.input_of_kind(InputKind::Guidelines)
        && !selection.parts.is_empty()
    {
        let input = &capability.inputs[name];
        let found = guidelines::of_stage(input, &spec, &view, range, &selection, part_bytes)?;
        values.insert(name.into(), found.text.into());
        selection.notices.extend(found.notices);
    }
    let trusted = catalog.trusted_view();
    let baseline = baseline::of_stage(&spec, host, trusted, &view, range, &mut selection)?;
    let mut prompts = Prompts::new(capability, values, view.rules.secrets.clone());
    let below_root = spec.folder.strip_prefix(host.workspace.root()).ok();
    prompts.folder = below_root.and_then(RelPath::new).unwrap_or_default();
    let mut stage = Stage {
        kind: escalation.as_ref().map(|_| StageKind::Scan),
        label: options.setting.label.clone(),
        capability: capability.clone(),
        assignments,
        is_chain: spec.mode() == Mode::Chain,
        view,
        folder: spec.folder.clone(),
        selection,
        prompts,
        answer_schemas: Vec::from_iter(capability.output.answer_schema().map(Arc::new)),
        names_backends: plans.len() > 1,
        dismissed: Default::default(),
        baseline,
        cache: None,
        passes: Vec::new(),
    };
    stage.dismissed = stage.notes_on_dismissals();
    if let Some(earlier) = &earlier {
        inputs.insert(CONTINUES.into(), earlier.id().into());
        // A stopped review goes on from its cached passes, which another prompt would not match.
        if !(earlier.is_stopped_run_of(&spec) && Cache::has_passes(&stage, host)?) {
            stage.prompts.earlier = earlier.in_words(&stage.view, &plans[0], part_bytes / 2);
        }
    }
    if options.will_run {
        stage.schedule(host, options.fresh, |_| true)?;
    } else {
        stage.preview(host, options.fresh)?;
    }
    Ok(Prepared {
        spec,
        stage,
        escalation,
        plans,
        open_findings,
        inputs,
        about,
    })
}

pub(crate) fn nothing_to_escalate(spec: &RunSpec) -> Failure {
    let name = &spec.capability.name;
    Failure::refused(format!(
        "--escalate needs findings, and `{name}` reports none"
    ))
}

/// Refuses a workspace that would put the user's own files in the model's reach.
pub(crate) fn check_workspace(host: &Host, allowed_secrets: &[String]) -> Result<(), Failure> {
    let root = host.workspace.root();
    let is_own = host
        .workspace
        .own_folders()
        .iter()
        .any(|folder| root.starts_with(folder));
    let holds_secrets = is_secret_path(root, true) || is_in_cloud_folder(root);
    let fault = if host
        .env
        .home()
        .is_some_and(|home| real_path(&home).starts_with(root))
    {
        "holds your home folder"
    } else if is_own || (holds_secrets && allowed_secrets.is_empty()) {
        "is inside a folder of secrets or of yori-code's own files"
    } else {
        return Ok(());
    };
    let refusal = Failure::refused(format!("the workspace, {}, {fault}", root.display()));
    Err(refusal.hint("go to a project's folder, or name one with -C DIR"))
}

/// Those of the run, if this is a stage of one that has begun.
pub(crate) fn secrets_for(spec: &RunSpec, host: &Host) -> Result<Arc<Secrets>, Failure> {
    let Options { flags, setting, .. } = &spec.options;
    match &setting.secrets {
        Some(secrets) => Ok(secrets.clone()),
        None => Ok(Secrets::discover(&host.workspace, host.keys(), &flags.allowed_secrets)?.into()),
    }
}

fn view_for(
    spec: &RunSpec,
    plan: &Plan,
    host: &Host,
    catalog: &Catalog,
    range: Option<&Range>,
) -> Result<View, Failure> {
    let flags = &plan.flags;
    let bad_pattern = |why| Failure::refused(format!("bad pattern: {why}"));
    let (secrets, tree) = match range {
        Some(range) => parallel::both(
            || secrets_for(spec, host),
            || range.target_tree(&host.workspace),
        ),
        None => (secrets_for(spec, host), Tree::on_disk(&host.workspace)),
    };
    let (secrets, tree) = (secrets?, tree?);
    let scope = linked::narrowed(&plan.contract.scope, &tree).map_err(bad_pattern)?;
    let mut rules = Rules::new(&host.workspace, &scope, secrets).map_err(bad_pattern)?;
    rules.encodings = host.encodings(&flags.encodings)?;
    if !flags.consent {
        rules.protected = Some(Protected::new(&host.workspace, catalog.named_paths()));
    }
    Ok(View {
        tree: Arc::new(tree),
        rules: Arc::new(rules),
    })
}

/// The size of a part that suits every plan. Each turn sends the part again, so it gets only a
/// share of the token budget and of the window.
fn part_bytes(spec: &RunSpec, plans: &[Arc<Plan>]) -> usize {
    let mut bytes = PART_BYTES;
    for plan in plans {
        let budget = spec.capability.budget.tokens.max(plan.budget.tokens);
        bytes = bytes.min(budget / 4 * BYTES_PER_TOKEN);
        if let Some(window) = plan.profile.context_tokens {
            let share = (window / 3).min(window.saturating_sub(FIXED_TOKENS) / 2);
            bytes = bytes.min(share * BYTES_PER_TOKEN);
        }
    }
    bytes.max(LEAST_PART_BYTES) as usize
}

fn select_files(
    spec: &RunSpec,
    paths: &Value,
    range: Option<&Range>,
    view: &View,
    part_bytes: usize,
) -> Result<Selection, Failure> {
    let options = &spec.options;
    let paths = inputs::strings(paths);
    let query = Query {
        folder: &spec.folder,
        range,
        exclude: &options.exclude,
        changed: &options.setting.changed,
        stdin: spec.stdin.as_deref(),
        steps: spec
            .capability
            .steps
            .iter()
            .map(|step| step.name.as_str())
            .collect(),
    };
    let Some(range) = range else {
        return select(&query, &paths, view, part_bytes);
    };
    // List the base meanwhile, since the guidelines and the baseline come from it.
    let (selection, _) = parallel::both(
        || select(&query, &paths, view, part_bytes),
        || range.base_tree(view.tree.workspace()),
    );
    selection
}

impl Prepared {
    /// The envelope with what is known before the first request.
    pub(crate) fn envelope(&self) -> Envelope {
        let plans = self.stage.plans();
        let backends: Vec<_> = plans.iter().map(|plan| plan.backend.as_str()).collect();
        let has_one_model = plans.len() == 1 || self.spec.options.script.is_some();
        Envelope {
            capability: Some(self.spec.capability.name.clone()),
            backend: Some(backends.join(",")),
            model: if has_one_model {
                plans[0].model.clone()
            } else {
                None
            },
            granted: self
                .plans
                .iter()
                .flat_map(|plan| plan.granted.clone())
                .collect(),
            skipped: self.stage.selection.skipped.clone(),
            ..Envelope::default()
        }
    }

    /// What the user should know of the flags, the selection and the plans.
    pub(crate) fn notices(&self) -> indexmap::IndexSet<&str> {
        let of_plans = self.plans.iter().flat_map(|plan| &plan.notices);
        let given = self.spec.options.notices.iter();
        given
            .chain(&self.open_findings.notices)
            .chain(&self.stage.selection.notices)
            .chain(of_plans)
            .map(String::as_str)
            .collect()
    }

    /// The first event of the record.
    pub(super) fn start(&self, passes: usize) -> Start {
        Start {
            plans: self.plans.iter().map(|plan| json!(**plan)).collect(),
            steps: passes,
            about: self.about.clone(),
            ..self.spec.start(self.inputs.clone())
        }
    }
}
