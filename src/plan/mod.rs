//! The compiler: a contract, a backend, the flags and the host's support become a [`Plan`], or
//! a refusal that names the clause. It does no I/O.

mod clauses;
mod tools;

use std::collections::BTreeMap;

use serde::Serialize;

pub use self::clauses::Clause;
pub use self::tools::{COMMAND_SECONDS, SUBMIT, moved_to, submit_tool, unwrap_answer};
use crate::capability::manifest::{Capability, Persona};
use crate::config::{Backend, Engine, Price, Profile};
use crate::model::ToolSpec;
use crate::types::{Budget, Caps, Contract, Failure, Tool, Tools};

/// What the user asks for besides the capability and the backend.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub forbid: Tools,
    /// `--yes`.
    pub consent: bool,
    pub caps: Caps,
    pub allowed_secrets: Vec<String>,
    /// The tools read the git index, where nothing can be written or run.
    pub staged: bool,
}

/// What was looked up for the compiler.
pub struct Support {
    /// In the order in which they open the system prompt.
    pub personas: Vec<Persona>,
    pub sandbox: Result<(), Failure>,
    pub price: Option<Price>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ShellRights {
    /// Folders relative to the workspace. Empty for a read-only shell.
    pub writable: Vec<String>,
    pub network: bool,
}

impl ShellRights {
    pub fn writes(&self) -> bool {
        !self.writable.is_empty()
    }
}

/// Only [`compile`] can build one, and nothing can change it afterwards.
#[derive(Clone, Debug, Serialize)]
pub struct Plan(Compiled);

#[derive(Clone, Debug, Serialize)]
pub struct Compiled {
    pub capability: String,
    pub backend: String,
    pub model: Option<String>,
    pub personas: Vec<Persona>,
    pub granted: Tools,
    /// Each other tool, with the clause that keeps it out.
    pub withheld: BTreeMap<Tool, &'static str>,
    pub shell: Option<ShellRights>,
    pub budget: Budget,
    pub clauses: Vec<Clause>,
    pub outside_control: Vec<String>,
    pub notices: Vec<String>,
    #[serde(skip)]
    pub engine: Engine,
    #[serde(skip)]
    pub profile: Profile,
    #[serde(skip)]
    pub contract: Contract,
    #[serde(skip)]
    pub flags: Flags,
}

impl std::ops::Deref for Plan {
    type Target = Compiled;

    fn deref(&self) -> &Compiled {
        &self.0
    }
}

impl Compiled {
    pub fn writes(&self) -> bool {
        self.granted.iter().any(|tool| tool.writes())
    }

    pub fn shell_writes(&self) -> bool {
        self.shell.as_ref().is_some_and(ShellRights::writes)
    }

    /// The granted tools, as the model is told of them.
    pub fn tools(&self) -> Vec<ToolSpec> {
        self.granted
            .iter()
            .map(|tool| tools::spec(*tool, self))
            .collect()
    }
}

pub const NOT_GRANTED: &str = "not granted";
/// The hint of a refusal that `--yes` would lift.
const CONSENT_HINT: &str = "pass --yes to allow it";

pub fn needs_consent(refusal: &Failure) -> bool {
    refusal.hint.as_deref() == Some(CONSENT_HINT)
}

/// Trying the sandbox takes time, so callers ask first.
pub fn needs_sandbox(contract: &Contract, backend: &Backend, flags: &Flags) -> bool {
    backend.engine == Engine::Agent
        || taken_away(Tool::ShellExec, contract, backend, flags).is_none()
}

pub fn compile(
    capability: &Capability,
    backend: &Backend,
    flags: &Flags,
    support: Support,
) -> Result<Plan, Failure> {
    let contract = &capability.contract;
    let mut plan = Compiled {
        capability: capability.name.clone(),
        backend: backend.name.clone(),
        model: backend.profile.model.clone(),
        personas: support.personas,
        granted: Tools::new(),
        withheld: BTreeMap::new(),
        shell: None,
        budget: capability.budget.under(flags.caps),
        clauses: Vec::new(),
        outside_control: Vec::new(),
        notices: Vec::new(),
        engine: backend.engine,
        profile: backend.profile.clone(),
        contract: contract.clone(),
        flags: flags.clone(),
    };
    for tool in Tool::ALL {
        match taken_away(tool, contract, backend, flags) {
            None => drop(plan.granted.insert(tool)),
            Some(clause) if contract.requires.contains(&tool) => {
                let by = if clause == BACKEND_FORBIDS {
                    format!("the backend `{}`", backend.name)
                } else {
                    clause.into()
                };
                return Err(plan.refusal(
                    "requires",
                    format!("`{tool}` is required, but {by} takes it away"),
                ));
            }
            Some(clause) => drop(plan.withheld.insert(tool, clause)),
        }
    }
    if contract.persona_required && plan.personas.is_empty() {
        return Err(plan
            .refusal("persona_required", "there is no persona")
            .hint("pass --persona NAME, or set `persona` in the manifest"));
    }
    plan.check_engine(&support.sandbox, support.price)?;
    if plan.granted.contains(&Tool::ShellExec) {
        plan.grant_shell(support.sandbox)?;
    }
    (plan.clauses, plan.outside_control) =
        (clauses::mechanisms(&plan), clauses::outside_control(&plan));
    Ok(Plan(plan))
}

const BACKEND_FORBIDS: &str = "backend.forbids";

/// The strictest verdict wins: any one of these keeps a tool out.
fn taken_away(
    tool: Tool,
    contract: &Contract,
    backend: &Backend,
    flags: &Flags,
) -> Option<&'static str> {
    let reasons = [
        (contract.forbids.contains(&tool), "forbids"),
        (!contract.grantable().contains(&tool), NOT_GRANTED),
        (backend.profile.forbids.contains(&tool), BACKEND_FORBIDS),
        (flags.forbid.contains(&tool), "--forbid"),
        (flags.staged && !Tool::READING.contains(&tool), "--staged"),
    ];
    reasons
        .into_iter()
        .find(|(applies, _)| *applies)
        .map(|(_, clause)| clause)
}

impl Compiled {
    fn refusal(&self, clause: &str, why: impl std::fmt::Display) -> Failure {
        Failure::refused(format!(
            "`{}` cannot run on {} (clause {clause}): {why}",
            self.capability, self.backend
        ))
    }

    fn check_engine(
        &self,
        sandbox: &Result<(), Failure>,
        price: Option<Price>,
    ) -> Result<(), Failure> {
        let caps = self.flags.caps;
        match (self.engine, sandbox) {
            (Engine::Agent | Engine::ClaudeCode, _) if self.profile.command.is_empty() => {
                Err(Failure::refused(format!("the backend `{}` has no command", self.backend)).hint(
                    "in config.toml (`yori-code doctor` shows where), add [backends.agent] with command = [\"my-agent\", \"--mcp-config\", \"{mcp_config}\"]; it gets the prompt on stdin. Or use a preset: --backend codex or gemini-cli",
                ))
            }
            (Engine::Agent, Err(missing)) => Err(Failure { hint: missing.hint.clone(), ..self.refusal("scope", missing) }),
            (Engine::Agent, _) if caps.tokens.is_some() || caps.usd.is_some() => {
                let refusal = self.refusal("budget", "an agent program tells its tokens only after it has spent them");
                Err(refusal.hint("cap it with --max-turns or --timeout"))
            }
            (Engine::Loop(_), _) if self.model.is_none() => {
                Err(Failure::refused(format!("the backend `{}` has no default model", self.backend)).hint(format!("name one: --backend {}:MODEL", self.backend)))
            }
            (Engine::Loop(_), _) if caps.usd.is_some() && price.is_none() => {
                let model = self.model.as_deref().unwrap_or_default();
                Err(self.refusal("budget", format!("--max-usd cannot be kept, since the price of `{model}` is not known")).hint(format!(
                    "choose a model with a known price, or add [prices.\"{model}\"] with `input` and `output` to config.toml"
                )))
            }
            _ => Ok(()),
        }
    }

    fn grant_shell(&mut self, sandbox: Result<(), Failure>) -> Result<(), Failure> {
        let required = self.contract.requires.contains(&Tool::ShellExec);
        if let Err(missing) = sandbox {
            if required {
                return Err(Failure {
                    hint: missing.hint.clone(),
                    ..self.refusal(
                        "requires",
                        format!("`shell_exec` is required, but {missing}"),
                    )
                });
            }
            self.notices.push(format!(
                "shell_exec is off: {missing}; {}",
                missing.hint.as_deref().unwrap_or_default()
            ));
            self.granted.remove(&Tool::ShellExec);
            self.withheld.insert(Tool::ShellExec, "sandbox");
            return Ok(());
        }
        if self.flags.allowed_secrets.is_empty()
            && self
                .contract
                .scope
                .commands
                .iter()
                .flatten()
                .any(|words| words[0] == "git")
        {
            self.notices.push(
                "git needs --allow-secret .git, since the shell cannot see .git without it".into(),
            );
        }
        let may_write = !self.contract.reversible
            && Tool::WRITING.iter().all(|tool| self.granted.contains(tool));
        let folders = self.contract.scope.writable_folders().filter(|_| may_write);
        if may_write && folders.is_none() {
            self.notices.push(
                "the shell is read-only, since the scope is not made of whole folders".into(),
            );
        }
        let wanted = ShellRights {
            writable: folders.unwrap_or_default(),
            network: self.contract.scope.network,
        };
        let wishes = [
            (wanted.writes(), "write the workspace"),
            (wanted.network, "use the network"),
        ];
        let wishes: Vec<_> = wishes
            .into_iter()
            .filter(|(wished, _)| *wished)
            .map(|(_, wish)| wish)
            .collect();
        self.shell = Some(match (wishes.join(" and "), self.flags.consent) {
            (wishes, consent) if consent || wishes.is_empty() => wanted,
            (wishes, _) if required => {
                let why = format!("its shell would {wishes}, which `undo` may not take back");
                return Err(self.refusal("reversible", why).hint(CONSENT_HINT));
            }
            (wishes, _) => {
                self.notices.push(format!(
                    "the shell is read-only and offline; --yes lets it {wishes}"
                ));
                ShellRights::default()
            }
        });
        Ok(())
    }
}
