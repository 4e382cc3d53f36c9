//! Looks up what the pure compiler needs, and compiles a capability for a backend.

use super::Options;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::Capability;
use crate::config::Host;
use crate::plan::{self, Plan, Support};
use crate::types::Failure;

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
