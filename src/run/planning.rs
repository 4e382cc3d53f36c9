//! Looks up what the pure compiler needs, and compiles a capability for a backend.

use super::Options;
use crate::backend;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Capability, Persona};
use crate::config::{Host, Profile};
use crate::plan::{self, Flags, Plan, SandboxSupport, Support};
use crate::review::selection::Range;
use crate::types::Failure;

/// `model` replaces the one in `spec`.
pub(crate) fn plan_for(
    capability: &Capability,
    spec: &str,
    model: Option<&str>,
    options: &Options,
    host: &Host,
    catalog: &Catalog,
) -> Result<Plan, Failure> {
    let mut resolved = host.profiles.resolve(spec)?;
    if let Some(model) = model {
        resolved.profile.model = Some(model.into());
    }
    resolved.profile.effort = options.effort.or(resolved.profile.effort);
    resolved.check_settings()?;
    if let Some(script) = &options.script {
        let is_one_of_several = options.members(host).len() > 1
            || !options.assign.is_empty()
            || options.escalate.is_some();
        resolved = resolved.scripted(script, is_one_of_several);
    }
    let is_local_server = backend::settle_window(&mut resolved, host, options.will_run);
    let profile = &resolved.profile;
    let personas = personas(capability, profile, options, catalog)?;
    let reads_commit = options
        .diff
        .as_deref()
        .is_some_and(Range::names_two_commits);
    let mut flags = Flags {
        reads_commit,
        one_request_at_a_time: is_local_server && options.jobs.is_none(),
        ..options.flags.clone()
    };
    flags.deny.push(host.deny.clone());
    let facts = backend::of(&resolved.engine).facts(profile);
    let sandbox = if plan::needs_sandbox(&capability.contract, &resolved, &facts, &flags) {
        host.sandbox().map(|sandbox| SandboxSupport {
            has_layer: sandbox.has_layer(),
        })
    } else {
        Ok(SandboxSupport::default())
    };
    let model = profile.model.as_ref();
    let support = Support {
        personas,
        backend: facts,
        sandbox,
        price: model.and_then(|model| host.prices.get(model)),
        servers: host.servers.clone(),
    };
    plan::compile(capability, &resolved, &flags, support)
}

/// The backend's persona and then the capability's, unless `--persona` replaces both.
fn personas(
    capability: &Capability,
    profile: &Profile,
    options: &Options,
    catalog: &Catalog,
) -> Result<Vec<Persona>, Failure> {
    if let Some(name) = &options.persona {
        return Ok(vec![catalog.persona(name, false)?]);
    }
    let mut personas = Vec::new();
    if let Some(name) = &profile.persona {
        personas.push(catalog.persona(name, true)?);
    }
    personas.extend(capability.persona.clone());
    personas.dedup();
    Ok(personas)
}
