//! The compiler: a contract, a backend, the flags and the host's support become a [`Plan`], or
//! a refusal that names the clause. It does no I/O.

mod backend;
mod clauses;
mod limits;
mod policy;
#[cfg(test)]
mod properties;
mod servers;
mod shell;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::backend::BackendFacts;
use self::clauses::Enforcement;
pub(crate) use self::shell::ShellRights;
use crate::capability::manifest::{Capability, Persona};
use crate::capability::scope_inputs::InputPaths;
use crate::config::{Engine, Policy, Price, Profile, ResolvedProfile, Server};
use crate::review::FileSource;
use crate::sandbox::WallFacts;
use crate::types::{
    Budget, Caps, ChangeKind, Clause, Contract, Effect, Effects, Failure, Layers, Network, Tool,
    Tools,
};
use crate::workspace::Area;

/// What the user asks for besides the capability and the backend.
#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    pub forbid: Tools,
    /// `--yes`.
    pub consent: bool,
    pub caps: Caps,
    pub allowed_secrets: Vec<String>,
    /// `--allow-dir`.
    pub allowed_folders: Vec<PathBuf>,
    /// `--allow-host`.
    pub allowed_hosts: Network,
    /// What the user adds to `scope.deny`.
    pub deny: Layers,
    /// Patterns, each with the name of an encoding.
    pub encodings: Vec<(String, String)>,
    /// Set by [`Flags::bind`].
    pub policies: Vec<Policy>,
    /// The names of the user's variables that the shell gets.
    pub variables: Vec<String>,
    /// For a local server, where requests queue for one slot or share one window.
    pub one_request_at_a_time: bool,
    /// With the index or a commit as the source, the tools read that, and nothing is written or run.
    pub source: FileSource,
}

/// What was looked up for the compiler.
pub(crate) struct Support {
    /// In the order in which they open the system prompt.
    pub personas: Vec<Persona>,
    pub backend: BackendFacts,
    pub sandbox: Result<WallFacts, Failure>,
    pub price: Option<Price>,
    /// All that the user's config defines.
    pub servers: BTreeMap<String, Server>,
}

/// Only [`compile`] can build one, and nothing can change it afterwards.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Plan(PlanContents);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PlanContents {
    pub capability: String,
    pub backend: String,
    /// The backend's name in the config, with no model.
    #[serde(skip)]
    pub profile_name: String,
    pub model: Option<String>,
    pub personas: Vec<Persona>,
    pub granted: Tools,
    /// Each other tool, with the clause that keeps it out.
    pub withheld: BTreeMap<Tool, Clause>,
    pub shell: Option<ShellRights>,
    pub budget: Budget,
    pub clauses: Vec<Enforcement>,
    pub outside_control: Vec<String>,
    pub notices: Vec<String>,
    /// The servers of the granted tools.
    #[serde(skip)]
    pub servers: BTreeMap<String, Server>,
    #[serde(skip)]
    pub engine: Engine,
    #[serde(skip)]
    pub backend_facts: BackendFacts,
    #[serde(skip)]
    pub wall: WallFacts,
    #[serde(skip)]
    pub profile: Profile,
    #[serde(skip)]
    pub contract: Contract,
    #[serde(skip)]
    pub flags: Flags,
}

impl std::ops::Deref for Plan {
    type Target = PlanContents;

    fn deref(&self) -> &PlanContents {
        &self.0
    }
}

impl Plan {
    /// With these paths in place of the inputs that its scope names.
    pub(crate) fn with_paths(self: &Arc<Self>, paths: &InputPaths) -> Arc<Plan> {
        if paths.is_empty() {
            return self.clone();
        }
        let mut plan = self.0.clone();
        plan.contract.scope = plan.contract.scope.with_paths(paths);
        Arc::new(Plan(plan))
    }
}

impl PlanContents {
    pub(crate) fn writes(&self) -> bool {
        self.granted.writes()
    }

    /// The paths that its scope lets be read.
    pub(crate) fn readable(&self) -> Area {
        let scope = self.contract.scope.at_its_widest();
        Area {
            within: scope.read,
            deny: scope.deny,
        }
    }

    /// The clause that keeps out the tools with this effect, unless one of them is granted.
    pub(crate) fn clause_against(&self, effect: Effect) -> Option<Clause> {
        if self.granted.can(effect) {
            return None;
        }
        let withheld = self.withheld.iter().find(|(tool, _)| tool.can(effect));
        Some(withheld.map_or(Clause::NotGranted, |(_, clause)| *clause))
    }

    /// The clause that keeps a command from changing a file in this way, if one does.
    pub(crate) fn clause_against_command(&self, kind: ChangeKind) -> Option<Clause> {
        let may_overwrite = self.granted.can(Effect::Overwrite);
        match kind {
            ChangeKind::Created => self.clause_against(Effect::Create),
            ChangeKind::Modified if may_overwrite => None,
            ChangeKind::Modified => self.clause_against(Effect::Edit),
            // A contract that grants overwriting and is silent on deleting allows it to commands.
            ChangeKind::Deleted => match self.clause_against(Effect::Delete) {
                Some(Clause::NotGranted) if may_overwrite => None,
                clause => clause,
            },
        }
    }
}

/// Whether the plan would use the sandbox. Trying it takes time, so callers ask first.
pub(crate) fn needs_sandbox(
    contract: &Contract,
    backend: &ResolvedProfile,
    facts: &BackendFacts,
    flags: &Flags,
) -> bool {
    let is_granted = |tool: &Tool| taken_away(tool, contract, &backend.profile, flags).is_none();
    facts.needs_sandbox
        || contract
            .local_tools()
            .iter()
            .any(|tool| tool.can(Effect::Run) && is_granted(tool))
}

pub(crate) fn compile(
    capability: &Capability,
    backend: &ResolvedProfile,
    flags: &Flags,
    support: Support,
) -> Result<Plan, Failure> {
    let contract = &capability.contract;
    let mut plan = PlanContents {
        capability: capability.name.clone(),
        backend: backend.name.clone(),
        profile_name: backend.profile_name.clone(),
        model: backend.profile.model.clone(),
        personas: support.personas,
        granted: Tools::new(),
        withheld: BTreeMap::new(),
        shell: None,
        budget: capability.budget.under(flags.caps),
        clauses: Vec::new(),
        outside_control: Vec::new(),
        notices: Vec::new(),
        servers: BTreeMap::new(),
        engine: backend.engine.clone(),
        backend_facts: support.backend,
        wall: support.sandbox.clone().unwrap_or_default(),
        profile: backend.profile.clone(),
        contract: contract.clone(),
        flags: flags.clone(),
    };
    let denied = flags.deny.iter().filter(|layer| !layer.is_empty());
    plan.contract.scope.deny.extend(denied.cloned());
    for policy in &flags.policies {
        plan.contract.scope.deny.extend(policy.deny.clone());
    }
    plan.check_backend_is_listed()?;
    let named = &contract.grantable() | &contract.forbids;
    let of_servers = named.into_iter().filter(|tool| tool.server().is_some());
    for tool in contract.local_tools().into_iter().chain(of_servers) {
        if let Err((clause, obstacle)) = plan.check_tool(&tool, &support.servers) {
            plan.withhold(tool, clause, obstacle)?;
        } else {
            plan.granted.insert(tool);
        }
    }
    plan.servers = support.servers;
    plan.servers
        .retain(|name, _| plan.granted.iter().any(|tool| tool.server() == Some(name)));
    if contract.persona_required && plan.personas.is_empty() {
        return Err(plan
            .refusal(Clause::PersonaRequired, "there is no persona")
            .hint("pass --persona NAME, or set `persona` in the manifest"));
    }
    let sandbox = support.sandbox.map(drop);
    plan.check_backend(&sandbox, support.price)?;
    if plan.granted.can(Effect::Run) {
        plan.grant_shell(sandbox)?;
    }
    plan.keep_to_listed_hosts();
    plan.shield_named_files();
    plan.clauses = clauses::mechanisms(&plan);
    plan.outside_control = clauses::outside_control(&plan);
    Ok(Plan(plan))
}

/// The strictest verdict wins: any one of these keeps a tool out.
fn taken_away(
    tool: &Tool,
    contract: &Contract,
    profile: &Profile,
    flags: &Flags,
) -> Option<Clause> {
    // Commands may delete files even if `delete_file` is not granted, but not if it is forbidden. So
    // a ban from a profile, a flag or a policy must not be recorded as merely not granted.
    let mut policies = flags.policies.iter();
    let is_named_outside = tool.can(Effect::Delete)
        && (profile.forbids.contains(tool)
            || flags.forbid.contains(tool)
            || policies.any(|policy| policy.rules.forbids.contains(tool)));
    let needs_the_disk = tool.writes() || tool.can(Effect::Run);
    Some(if tool.is_taken_by(&contract.forbids) {
        Clause::Forbids
    } else if !contract.grantable().contains(tool) && !is_named_outside {
        Clause::NotGranted
    } else if flags.policy_against(tool).is_some() {
        Clause::Policy
    } else if tool.is_taken_by(&profile.forbids) {
        Clause::BackendForbids
    } else if tool.is_taken_by(&flags.forbid) {
        Clause::ForbidFlag
    } else if needs_the_disk && flags.source.is_staged() {
        Clause::StagedFlag
    } else if needs_the_disk && flags.source.is_commit() {
        Clause::DiffFlag
    } else {
        return None;
    })
}

/// The clause that keeps a tool out, and why.
type Obstacle = (Clause, Failure);

impl PlanContents {
    fn check_tool(&self, tool: &Tool, servers: &BTreeMap<String, Server>) -> Result<(), Obstacle> {
        let Some(clause) = taken_away(tool, &self.contract, &self.profile, &self.flags) else {
            return self.check_server(tool, servers);
        };
        let by = match (clause, self.flags.policy_against(tool)) {
            (Clause::Forbids, _) => "the workflow's contract".into(),
            (Clause::BackendForbids, _) => format!("the backend `{}`", self.backend),
            (Clause::Policy, Some(policy)) => policy.file.into(),
            _ => clause.to_string(),
        };
        let obstacle = Failure::refused(format!("{by} takes it away"));
        Err((clause, obstacle.by_policy(clause == Clause::Policy)))
    }

    /// Goes on without a tool, unless the contract requires it.
    fn withhold(&mut self, tool: Tool, clause: Clause, obstacle: Failure) -> Result<(), Failure> {
        if self.contract.requires.contains(&tool) {
            let unmet = if clause == Clause::Reversible {
                clause
            } else {
                Clause::Requires
            };
            let refusal = self.refusal(unmet, format!("`{tool}` is required, but {obstacle}"));
            return Err(Failure {
                hint: obstacle.hint,
                ..refusal.of_kind(obstacle.kind)
            });
        }
        // With any other clause, someone took the tool away on purpose and needs no notice.
        if [Clause::Sandbox, Clause::Servers, Clause::Reversible].contains(&clause) {
            self.notices.push(match &obstacle.hint {
                Some(hint) => format!("{tool} is off: {obstacle}; {hint}"),
                None => format!("{tool} is off: {obstacle}"),
            });
        }
        self.withheld.insert(tool, clause);
        Ok(())
    }

    fn refusal(&self, clause: Clause, why: impl std::fmt::Display) -> Failure {
        let place = match self.engine {
            Engine::NoModel => String::new(),
            _ => format!(" on {}", self.backend),
        };
        let name = &self.capability;
        let message = format!("`{name}` cannot run{place} (clause {clause}): {why}");
        Failure::refused(message).by_policy(clause == Clause::Policy)
    }
}
