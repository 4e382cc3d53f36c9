//! All that happens before anything is sent: plans, inputs, parts and prompts.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::panel::Panel;
use super::{RunSpec, past_run};
use crate::base::json::one_or_many;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Input, InputKind, LOCALE, Mode, Output, Step};
use crate::capability::template;
use crate::config::Host;
use crate::model::{Prompt, Tokens};
use crate::plan::Plan;
use crate::review::selection::{Query, Selection, select};
use crate::types::{Envelope, Failure, Status, suggest};
use crate::workspace::secrets::is_secret_path;
use crate::workspace::{Rules, Tree, View, real_path};

/// About 24,000 tokens: a reviewer's attention thins out over more.
const PART_BYTES: u64 = 96 << 10;
const LEAST_PART_BYTES: u64 = 1 << 10;

pub struct Prepared {
    pub request: RunSpec,
    pub panel: Panel,
    pub view: View,
    pub selection: Selection,
    /// The inputs with their defaults, as they are recorded.
    pub inputs: Map<String, Value>,
    /// The id of the past run that an input names.
    pub about: Option<String>,
    values: Map<String, Value>,
}

/// The size of what is planned.
pub struct Estimate {
    pub requests: u64,
    pub input_tokens: u64,
    largest: u64,
    usd: f64,
}

pub fn prepare(request: RunSpec, host: &Host, catalog: &Catalog) -> Result<Prepared, Failure> {
    let (capability, options, workspace) = (&request.capability, &request.options, &host.workspace);
    if host
        .env
        .home()
        .is_some_and(|home| real_path(&home).starts_with(workspace.root()))
    {
        let refusal = Failure::refused(format!(
            "the workspace, {}, holds your home folder",
            workspace.root().display()
        ));
        return Err(refusal.hint("go to a project's folder, or name one with -C DIR"));
    }
    let is_own = workspace
        .own_folders()
        .iter()
        .any(|folder| workspace.root().starts_with(folder));
    if is_own
        || (is_secret_path(workspace.root(), true) && options.flags.allowed_secrets.is_empty())
    {
        let refusal = Failure::refused(format!(
            "the workspace, {}, is inside a folder of secrets or of yori-code's own files",
            workspace.root().display()
        ));
        return Err(refusal.hint("go to a project's folder, or name one with -C DIR"));
    }
    let inputs = complete_inputs(&request)?;
    let panel = Panel::assemble(&request, host, catalog)?;
    let rules = Rules::new(
        workspace,
        &capability.contract.scope,
        &options.flags.allowed_secrets,
    );
    let rules = rules.map_err(|why| Failure::refused(format!("bad pattern: {why}")))?;
    let tree = if options.flags.staged {
        Tree::of_index(workspace)?
    } else {
        Tree::on_disk(workspace)?
    };
    let view = View {
        tree: Arc::new(tree),
        rules: Arc::new(rules),
    };

    let mut values = inputs.clone();
    let locale = ["LC_ALL", "LC_MESSAGES", "LANG"]
        .iter()
        .find_map(|name| host.env.get(name))
        .and_then(|value| value.split(['.', '@']).next());
    values.insert(
        LOCALE.into(),
        json!(
            locale
                .filter(|locale| !["C", "POSIX"].contains(locale))
                .unwrap_or_default()
        ),
    );
    let mut about = None;
    if let Some(name) = capability.input_of_kind(InputKind::Run) {
        let (id, text) = past_run::describe(
            inputs[name].as_str(),
            host,
            &view,
            &options.flags.allowed_secrets,
        )?;
        values.insert(name.into(), text.into());
        about = Some(id);
    }
    let selection = match capability.input_of_kind(InputKind::Files) {
        Some(name) => {
            let paths: Vec<_> = one_or_many(&inputs[name])
                .iter()
                .filter_map(Value::as_str)
                .collect();
            // A token is about three bytes. Each turn sends the part again, so it gets a share of the budget.
            let room = |plan: &Plan| {
                (capability.budget.tokens.max(plan.budget.tokens) / 4).min(
                    plan.profile
                        .context_tokens
                        .map_or(u64::MAX, |window| window / 3),
                ) * 3
            };
            let part_bytes = panel
                .scanners()
                .map(room)
                .fold(PART_BYTES, u64::min)
                .max(LEAST_PART_BYTES);
            let query = Query {
                folder: &request.folder,
                staged: options.flags.staged,
                diff: options.diff.as_deref(),
                exclude: &options.exclude,
                stdin: request.stdin.as_deref(),
                steps: capability
                    .steps
                    .iter()
                    .map(|step| step.name.as_str())
                    .collect(),
                keep_hunks: options.escalate.is_some(),
            };
            select(&query, &paths, &view, part_bytes as usize)?
        }
        None => Selection {
            parts: vec![String::new()],
            ..Selection::default()
        },
    };
    Ok(Prepared {
        request,
        panel,
        view,
        selection,
        inputs,
        about,
        values,
    })
}

fn complete_inputs(request: &RunSpec) -> Result<Map<String, Value>, Failure> {
    let declared = &request.capability.inputs;
    if let Some(unknown) = request
        .inputs
        .keys()
        .find(|name| !declared.contains_key(*name))
    {
        return Err(Failure::refused(format!("there is no input `{unknown}`"))
            .hint(suggest(unknown, declared.keys())));
    }
    let complete = |(name, input): (&String, &Input)| {
        let value = match request
            .inputs
            .get(name)
            .filter(|value| !value.is_null())
            .or(input.default.as_ref())
        {
            Some(value) if !input.accepts(value) => {
                return Err(Failure::refused(format!(
                    "the input `{name}` must be {}",
                    input.expectation()
                )));
            }
            Some(Value::String(text)) if input.is_required() && text.trim().is_empty() => {
                return Err(Failure::refused(format!("the input `{name}` is empty")));
            }
            Some(value) => value.clone(),
            None if input.is_required() => {
                return Err(Failure::refused(format!("the input `{name}` is missing")));
            }
            None if input.kind == InputKind::Boolean => false.into(),
            None => Value::Null,
        };
        Ok((name.clone(), value))
    };
    declared.iter().map(complete).collect()
}

impl Prepared {
    /// With what is known before the first request.
    pub fn envelope(&self) -> Envelope {
        let scanners: Vec<_> = self.panel.scanners().collect();
        Envelope {
            capability: Some(self.request.capability.name.clone()),
            backend: Some(
                scanners
                    .iter()
                    .map(|plan| plan.backend.as_str())
                    .collect::<Vec<_>>()
                    .join(","),
            ),
            model: scanners[0]
                .model
                .clone()
                .filter(|_| scanners.len() == 1 || self.request.options.script.is_some()),
            granted: self
                .panel
                .plans
                .iter()
                .flat_map(|plan| plan.granted.clone())
                .collect(),
            skipped: self.selection.skipped.clone(),
            ..Envelope::default()
        }
    }

    pub fn is_chain(&self) -> bool {
        self.request.options.chain || self.request.capability.mode == Mode::Chain
    }

    /// `name`, with `#part` and `@backend` where there are several.
    pub fn label(&self, name: &str, part: Option<usize>, plan: &Plan) -> String {
        let part = part
            .map(|part| format!("#{}", part + 1))
            .unwrap_or_default();
        let backend = if self.panel.plans.len() > 1 {
            format!("@{}", plan.backend)
        } else {
            String::new()
        };
        format!("{name}{part}{backend}")
    }

    pub fn step_label(&self, step: &Step, part: usize, plan: &Plan) -> String {
        self.label(
            &step.name,
            (self.selection.parts.len() > 1).then_some(part),
            plan,
        )
    }

    /// `files` is the text that the `files` input stands for.
    pub fn prompt(&self, plan: &Plan, own: &str, files: &str) -> Result<Prompt, Failure> {
        let capability = &self.request.capability;
        let mut values = self.values.clone();
        values.extend(
            capability
                .input_of_kind(InputKind::Files)
                .map(|name| (name.to_owned(), files.trim_end().into())),
        );
        let render = |text: &str| {
            template::render(text, &values).map_err(|why| {
                Failure::refused(format!(
                    "a prompt of `{}` cannot be rendered: {why}",
                    capability.name
                ))
            })
        };
        let mut system: Vec<_> = plan
            .personas
            .iter()
            .map(|persona| persona.text.clone())
            .collect();
        for text in &capability.prompt.system {
            system.push(render(text)?);
        }
        if capability.output != Output::Text {
            system.push("Give your answer by calling the tool `submit`.".into());
        }
        system.retain(|text| !text.trim().is_empty());
        let prompt = Prompt {
            system: system.join("\n\n"),
            shared: render(&capability.prompt.user)?,
            own: render(own)?,
        };
        if prompt.user_blocks().is_empty() {
            return Err(Failure::refused(format!(
                "the prompt of `{}` is empty with these inputs",
                capability.name
            )));
        }
        Ok(prompt)
    }

    /// The first request of every step, part and member, with its label.
    pub fn prompts(&self) -> impl Iterator<Item = Result<(String, &Plan, Prompt), Failure>> {
        self.selection
            .parts
            .iter()
            .enumerate()
            .flat_map(move |(part, files)| {
                let jobs = self.panel.duties.iter().flat_map(|duty| {
                    duty.members
                        .iter()
                        .map(|member| (&duty.step, &*self.panel.plans[*member]))
                });
                jobs.map(move |(step, plan)| {
                    Ok((
                        self.step_label(step, part, plan),
                        plan,
                        self.prompt(plan, &step.prompt, files)?,
                    ))
                })
            })
    }

    pub fn estimate(&self, host: &Host) -> Result<Estimate, Failure> {
        let mut estimate = Estimate {
            requests: 0,
            input_tokens: 0,
            largest: 0,
            usd: 0.0,
        };
        for job in self.prompts() {
            let (_, plan, prompt) = job?;
            let input = prompt.estimate_tokens();
            let price = plan
                .model
                .as_ref()
                .and_then(|model| host.prices.get(model))
                .unwrap_or_default();
            estimate.usd += price.of(Tokens {
                input,
                ..Default::default()
            });
            estimate.requests += 1;
            estimate.input_tokens += input;
            estimate.largest = estimate.largest.max(input);
        }
        Ok(estimate)
    }

    /// Fails if the first requests alone would pass a budget.
    pub fn check_fit(&self, estimate: &Estimate) -> Result<(), Failure> {
        let (caps, step_tokens) = (
            self.request.options.flags.caps,
            self.panel.plans[0].budget.tokens,
        );
        let (need, limit, flag) = match (caps.turns, caps.tokens, caps.usd) {
            (Some(cap), ..) if estimate.requests > cap => (
                format!("{} turns", estimate.requests),
                cap.to_string(),
                "--max-turns",
            ),
            (_, Some(cap), _) if estimate.input_tokens > cap => (
                format!("{} tokens", estimate.input_tokens),
                cap.to_string(),
                "--max-tokens",
            ),
            (.., Some(cap)) if estimate.usd > cap => (
                format!("${:.4}", estimate.usd),
                format!("${cap}"),
                "--max-usd",
            ),
            _ if estimate.largest > step_tokens => (
                format!("{} tokens in one step", estimate.largest),
                step_tokens.to_string(),
                "--max-tokens",
            ),
            _ => return Ok(()),
        };
        let message =
            format!("this run needs at least {need}, and its budget is {limit}; nothing was sent");
        Err(Failure::new(Status::BudgetExceeded, message)
            .hint(format!("raise it with {flag}, or select less")))
    }
}
