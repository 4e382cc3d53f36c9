//! All that happens before a stage asks a model: its inputs, its selection and its passes.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::json;

use super::attachments::{attach_long_texts, attach_pictures};
use super::executor::StageCall;
use super::panel::ModelStage;
use super::passes::PlannedPass;
use super::prompts::Prompts;
use super::{CompiledRun, guidelines, inputs, orientation, past_run};
use crate::capability::manifest::{InputKind, LOCALE, Output};
use crate::draft::Draft;
use crate::gate::Attachments;
use crate::review::selection::{Selection, SelectionQuery, select};
use crate::review::{OpenFindings, Review};
use crate::types::{Failure, OwnTool, Tool};
use crate::workspace::rule_files::RuleFiles;
use crate::workspace::{RelPath, View};

/// The size of a part, about 24,000 tokens. A reviewer's attention thins out over more.
const PART_BYTES: u64 = 96 << 10;
const LEAST_PART_BYTES: u64 = 1 << 10;
const BYTES_PER_TOKEN: u64 = 3;
/// About what a request holds besides its part, which matters in a small window.
const FIXED_TOKENS: u64 = 2800;

pub(crate) struct PreparedStage {
    pub(super) stage: ModelStage,
    pub(super) call: StageCall,
    pub(super) view: View,
    pub(super) selection: Arc<Selection>,
    pub(super) prompts: Prompts,
    /// Set if the capability asks for them.
    pub(super) rule_files: Option<RuleFiles>,
    pub(super) attachments: Arc<Attachments>,
    /// Set if the stage reports findings.
    pub(super) review: Option<Review>,
    /// The findings that it is given as an input.
    pub(super) given: OpenFindings,
    /// What is left for a model to do, in the order of parts, steps and backends.
    pub(super) passes: Vec<PlannedPass>,
    /// The id of the past run that an input names.
    pub(super) about: Option<String>,
    /// What the user should know of the inputs, the selection and the plans.
    pub notices: IndexSet<String>,
}

/// The files of `draft` take the place of the workspace's.
pub(super) fn prepare(
    run: &CompiledRun,
    stage: &ModelStage,
    mut call: StageCall,
    draft: Option<Arc<Draft>>,
) -> Result<PreparedStage, Failure> {
    let (spec, host, capability) = (&run.spec, &run.host, &stage.capability);
    let stage = stage.with_paths(&call.arguments.paths);
    let inputs = &mut call.arguments.inputs;
    let plan = &stage.plans[0];
    let tree = run.files_to_select_from(draft.as_ref())?;
    let range = run.range.as_ref();
    let view = run.view(plan, tree)?;
    let part_bytes = part_bytes(&stage);
    let mut values = inputs.clone();
    values.insert(LOCALE.into(), inputs::locale(&host.env).into());
    let mut notices = Vec::new();
    let mut attachments = Attachments::new();
    let read_file = Tool::Own(OwnTool::ReadFile);
    if stage
        .plans
        .iter()
        .all(|plan| plan.granted.contains(&read_file))
    {
        let piped = spec.piped_text.as_deref();
        attach_long_texts(&mut values, piped, part_bytes, &view, &mut attachments);
    }

    let mut about = None;
    if let Some(name) = capability.input_of_kind(InputKind::Run) {
        let (id, text) =
            past_run::describe(inputs[name].as_str(), host, &view, plan, &mut notices)?;
        values.insert(name.into(), text.into());
        about = Some(id);
    }
    let mut given = OpenFindings::default();
    if let Some(name) = capability.input_of_kind(InputKind::Findings) {
        let ids = inputs::of_kind(capability, InputKind::Ids, inputs);
        let trusted = run.catalog.trusted_view();
        given = OpenFindings::find(&inputs[name], &ids, host.store(), trusted, &view)?;
        if let Some(name) = capability.input_of_kind(InputKind::Severity) {
            given.keep_at_least(&inputs[name]);
        }
        for review in &given.reviews {
            past_run::check_secrets(review, &plan.flags.allowed_secrets)?;
        }
        values.insert(name.into(), json!(given.findings));
        // Record the one review that was meant, so that `--continue` takes the same.
        if let [review] = &given.reviews[..] {
            inputs.insert(name.into(), review.run_id.clone().into());
        }
        notices.append(&mut given.notices);
    }
    let paths = inputs::of_kind(capability, InputKind::Files, inputs);
    let selection = if given.leaves_nothing_to_do() {
        Selection::default()
    } else if capability.input_of_kind(InputKind::Files).is_some() {
        let query = SelectionQuery {
            folder: &call.arguments.folder,
            range,
            exclude: &spec.options.exclude,
            changed: &call.changed,
            stdin: spec.stdin.as_deref(),
            is_review: capability.output == Output::Findings,
            steps: Vec::from_iter(capability.steps.iter().map(|step| &*step.name)),
        };
        select(&query, &paths, &view, part_bytes)?
    } else {
        Selection::without_files()
    };
    notices.extend(selection.notices.clone());
    let mut rule_files = None;
    if let Some(name) = capability.input_of_kind(InputKind::Guidelines)
        && !selection.parts.is_empty()
    {
        let declared = &capability.inputs[name];
        rule_files = guidelines::rule_files(declared, spec, &view, range, &selection, part_bytes)?;
        let paths = guidelines::first_paths(spec, &view, &selection);
        let first = rule_files.as_mut().map(|rules| rules.take_for(&paths));
        let first = first.unwrap_or_default();
        values.insert(name.into(), first.text.into());
        notices.extend(first.notices);
    }
    let below_root = spec.folder.strip_prefix(host.workspace.root()).ok();
    let folder = below_root.and_then(RelPath::new).unwrap_or_default();
    if let Some(name) = capability.input_of_kind(InputKind::Orientation) {
        let text = orientation::describe(&view, &folder, host.env.get("VIRTUAL_ENV"));
        values.insert(name.into(), text.into());
    }

    let mut prompts = Prompts {
        capability: capability.clone(),
        values,
        folder,
        earlier: String::new(),
        pictures: attach_pictures(&spec.options.pictures, &view, &mut attachments)?,
        secrets: view.rules.secrets.clone(),
    };
    if let Some(earlier) = &run.earlier
        && run.approval.is_none()
        && !call.label.is_in_item()
    {
        // A review in a workflow, or one that takes up a stopped review, is not told of the earlier
        // runs. That would change its prompt, and it would lose its cached passes.
        let resumes = !call.label.is_root() || earlier.is_stopped_run_of(spec);
        if !(capability.has_review() && resumes) {
            prompts.earlier = earlier.in_words(&view, plan, part_bytes / 2);
        }
    }
    let mut prepared = PreparedStage {
        stage,
        call,
        view,
        selection: Arc::new(selection),
        prompts,
        rule_files,
        attachments: Arc::new(attachments),
        review: None,
        given,
        passes: Vec::new(),
        about,
        notices: notices.into_iter().collect(),
    };
    if capability.has_review() {
        prepared.open_review(run)?;
    }
    prepared.plan_passes();
    for plan in &prepared.stage.plans {
        prepared.notices.extend(plan.notices.clone());
    }
    Ok(prepared)
}

/// The size of a part that suits every worker. Each turn sends the part again, so it gets only a
/// share of the token budget and of the window.
fn part_bytes(stage: &ModelStage) -> usize {
    let mut bytes = PART_BYTES;
    for worker in &stage.workers {
        let plan = stage.plan_of(worker);
        let budget = stage.capability.budget.tokens.max(plan.budget.tokens);
        bytes = bytes.min(budget / 4 * BYTES_PER_TOKEN);
        if let Some(window) = plan.profile.context_tokens {
            let share = (window / 3).min(window.saturating_sub(FIXED_TOKENS) / 2);
            bytes = bytes.min(share * BYTES_PER_TOKEN);
        }
    }
    bytes.max(LEAST_PART_BYTES) as usize
}
