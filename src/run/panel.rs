//! The backends of one run, each with its plan, and who does which step.

use std::sync::Arc;

use super::{Options, RunSpec};
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Capability, Output, Step};
use crate::config::Host;
use crate::plan::{self, Plan, Support};
use crate::types::{Failure, suggest};

/// The step of a capability that declares none.
const ONLY_STEP: &str = "main";

pub struct Panel {
    pub plans: Vec<Arc<Plan>>,
    pub duties: Vec<Duty>,
    /// An index into `plans`.
    pub escalation: Option<usize>,
}

pub struct Duty {
    pub step: Step,
    /// Indexes into the panel's plans.
    pub members: Vec<usize>,
    pub assigned: bool,
}

/// `model` replaces the one in `spec`.
pub fn plan_for(
    capability: &Capability,
    spec: &str,
    model: Option<&str>,
    options: &Options,
    host: &Host,
    catalog: &Catalog,
) -> Result<Plan, Failure> {
    let mut backend = host.profiles.resolve(spec)?;
    backend.profile.model = model.map(String::from).or(backend.profile.model);
    if options.script.is_some() {
        backend = backend.scripted(
            options.members(host).len() > 1
                || !options.assign.is_empty()
                || options.escalate.is_some(),
        );
    }
    let personas = match &options.persona {
        Some(name) => vec![catalog.persona(name, false)?],
        None => {
            let of_backend = backend
                .profile
                .persona
                .as_ref()
                .map(|name| catalog.persona(name, true))
                .transpose()?;
            let mut personas: Vec<_> = of_backend
                .into_iter()
                .chain(capability.persona.clone())
                .collect();
            personas.dedup();
            personas
        }
    };
    let needs_sandbox = plan::needs_sandbox(&capability.contract, &backend, &options.flags);
    let sandbox = if needs_sandbox {
        host.sandbox().map(drop)
    } else {
        Ok(())
    };
    let price = backend
        .profile
        .model
        .as_ref()
        .and_then(|model| host.prices.get(model));
    plan::compile(
        capability,
        &backend,
        &options.flags,
        Support {
            personas,
            sandbox,
            price,
        },
    )
}

impl Options {
    pub fn members<'a>(&'a self, host: &'a Host) -> Vec<&'a str> {
        let given = self
            .backends
            .iter()
            .chain(self.backends.is_empty().then_some(&host.default_backend));
        given
            .flat_map(|specs| specs.split(','))
            .map(str::trim)
            .collect()
    }
}

impl Panel {
    pub fn assemble(request: &RunSpec, host: &Host, catalog: &Catalog) -> Result<Panel, Failure> {
        let (capability, options) = (&request.capability, &request.options);
        let members = options.members(host);
        if options.model.is_some() && members.len() > 1 {
            return Err(Failure::refused("--model cannot serve several backends")
                .hint("write each as NAME:MODEL"));
        }
        if options.escalate.is_some() && capability.output != Output::Findings {
            return Err(Failure::refused(format!(
                "--escalate needs findings, and `{}` reports none",
                capability.name
            )));
        }
        let declared: Vec<_> = capability.steps.iter().map(|step| &step.name).collect();
        if let Some(unknown) = request
            .steps
            .iter()
            .chain(options.assign.iter().map(|(step, _)| step))
            .find(|step| !declared.contains(step))
        {
            return Err(
                Failure::refused(format!("`{}` has no step `{unknown}`", capability.name))
                    .hint(suggest(unknown, declared)),
            );
        }

        let mut panel = Panel {
            plans: Vec::new(),
            duties: Vec::new(),
            escalation: None,
        };
        let mut seats = Vec::new();
        let mut seat = |spec: &str, model: Option<&str>| {
            let key = (spec.to_owned(), model.map(String::from));
            if let Some(taken) = seats.iter().position(|other| *other == key) {
                return Ok(taken);
            }
            panel
                .plans
                .push(plan_for(capability, spec, model, options, host, catalog)?.into());
            seats.push(key);
            Ok::<_, Failure>(seats.len() - 1)
        };
        let only = [Step {
            name: ONLY_STEP.into(),
            prompt: String::new(),
        }];
        let steps = if capability.steps.is_empty() {
            &only[..]
        } else {
            &capability.steps
        };
        for step in steps
            .iter()
            .filter(|step| request.steps.is_empty() || request.steps.contains(&step.name))
        {
            let assigned: Vec<_> = options
                .assign
                .iter()
                .filter(|(name, _)| *name == step.name)
                .map(|(_, spec)| spec.as_str())
                .collect();
            let (specs, model) = if assigned.is_empty() {
                (&members, options.model.as_deref())
            } else {
                (&assigned, None)
            };
            let mut members = specs
                .iter()
                .map(|spec| seat(spec, model))
                .collect::<Result<Vec<_>, _>>()?;
            members.sort_unstable();
            members.dedup();
            panel.duties.push(Duty {
                step: step.clone(),
                members,
                assigned: !assigned.is_empty(),
            });
        }
        panel.escalation = options
            .escalate
            .as_ref()
            .map(|spec| seat(spec, None))
            .transpose()?;
        if panel.duties.iter().any(|duty| {
            duty.members
                .iter()
                .filter(|member| panel.plans[**member].writes())
                .count()
                > 1
        }) {
            let refusal = Failure::refused("several backends would make the same changes at once");
            return Err(
                refusal.hint("choose one backend, or take the writing tools away with --forbid")
            );
        }
        Ok(panel)
    }

    /// The plans of those who do the steps.
    pub fn scanners(&self) -> impl Iterator<Item = &Plan> {
        let scans = |member: &usize| self.duties.iter().any(|duty| duty.members.contains(member));
        (0..self.plans.len())
            .filter(scans)
            .map(|member| &*self.plans[member])
    }
}
