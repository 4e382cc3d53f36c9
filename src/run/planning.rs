//! Looks up what the pure compiler needs, and compiles a stage's contract for a backend.

use super::panel::Staffing;
use super::{Purpose, RunSpec};
use crate::backend;
use crate::capability::catalog::Catalog;
use crate::capability::manifest::{Capability, Persona};
use crate::config::{BackendSpec, Host, Profile, ResolvedProfile};
use crate::plan::{self, BackendFacts, Flags, Plan, Support};
use crate::sandbox::Sandbox;
use crate::types::{Failure, Tools};

pub(super) struct StagePlanner<'a> {
    pub spec: &'a RunSpec,
    pub host: &'a Host,
    pub catalog: &'a Catalog,
    pub purpose: Purpose,
}

impl StagePlanner<'_> {
    /// `model` replaces the one in `backend`.
    pub(super) fn for_model(
        &self,
        capability: &Capability,
        backend: &BackendSpec,
        model: Option<String>,
        is_one_of_several: bool,
    ) -> Result<Plan, Failure> {
        let options = &self.spec.options;
        let mut resolved = self.host.profiles.resolve(backend)?;
        resolved.profile.model = model.or(resolved.profile.model);
        resolved.profile.effort = options.effort.or(resolved.profile.effort);
        resolved.check_settings()?;
        if let Some(script) = &options.script {
            resolved = resolved.scripted(script, is_one_of_several);
        }
        let may_ask_server = self.purpose == Purpose::Run;
        let is_local_server = backend::settle_window(&mut resolved, self.host, may_ask_server);
        let flags = Flags {
            one_request_at_a_time: is_local_server && options.jobs.is_none(),
            ..options.flags.clone()
        };
        let personas = self.personas(capability, &resolved.profile)?;
        let facts = backend::for_engine(&resolved.engine).facts(&resolved.profile);
        self.compile(capability, &resolved, flags, personas, facts)
    }

    /// A command asks no model, but what any of the stage's backends forbids is still forbidden.
    pub(super) fn for_command(
        &self,
        capability: &Capability,
        staffing: &Staffing,
    ) -> Result<Plan, Failure> {
        let mut forbids = Tools::new();
        for backend in &staffing.members {
            forbids.extend(self.host.profiles.resolve(backend)?.profile.forbids);
        }
        let resolved =
            ResolvedProfile::without_model(BackendSpec::join(&staffing.members), forbids);
        let flags = self.spec.options.flags.clone();
        let facts = BackendFacts::GATE_ONLY;
        self.compile(capability, &resolved, flags, Vec::new(), facts)
    }

    fn compile(
        &self,
        capability: &Capability,
        resolved: &ResolvedProfile,
        mut flags: Flags,
        personas: Vec<Persona>,
        facts: BackendFacts,
    ) -> Result<Plan, Failure> {
        let host = self.host;
        flags.deny.push(host.deny.clone());
        let sandbox = if plan::needs_sandbox(&capability.contract, resolved, &facts, &flags) {
            host.sandbox().map(Sandbox::facts)
        } else {
            Ok(Default::default())
        };
        let model = resolved.profile.model.as_ref();
        let support = Support {
            personas,
            backend: facts,
            sandbox,
            price: model.and_then(|model| host.prices.get(model)),
            servers: host.servers.clone(),
        };
        plan::compile(capability, resolved, &flags, support)
    }

    /// The backend's persona and then the capability's, unless `--persona` replaces both.
    fn personas(
        &self,
        capability: &Capability,
        profile: &Profile,
    ) -> Result<Vec<Persona>, Failure> {
        if let Some(name) = &self.spec.options.persona {
            return Ok(vec![self.catalog.persona(name, false)?]);
        }
        let mut personas = Vec::new();
        if let Some(name) = &profile.persona {
            personas.push(self.catalog.persona(name, true)?);
        }
        personas.extend(capability.persona.clone());
        personas.dedup();
        Ok(personas)
    }
}
