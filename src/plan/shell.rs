//! What a plan's shell may do: write the workspace, use the network, or neither.

use serde::Serialize;

use super::PlanContents;
use crate::types::{Clause, Effect, Effects, Failure, FailureKind, Network};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ShellRights {
    /// What commands write where git ignores is applied too, as an install needs.
    pub applies_ignored: bool,
    pub network: Network,
}

impl PlanContents {
    /// Whether a command can change the workspace.
    pub(crate) fn shell_writes(&self) -> bool {
        self.shell.is_some() && self.writes()
    }

    /// Gives the shell its rights. `sandbox` is a failure if the machine has none that works.
    pub(super) fn grant_shell(&mut self, sandbox: Result<(), Failure>) -> Result<(), Failure> {
        if let Err(missing) = sandbox {
            for tool in self.granted.clone() {
                if tool.can(Effect::Run) {
                    self.granted.remove(&tool);
                    self.withhold(tool, Clause::Sandbox, missing.clone())?;
                }
            }
            return Ok(());
        }
        let mut rights = ShellRights {
            applies_ignored: self.flags.consent && !self.contract.reversible && self.writes(),
            network: self.contract.scope.network.clone(),
        };
        // Naming a host is its own consent.
        let is_asked_for = self.flags.allowed_hosts.is_granted();
        if rights.network == Network::OnRequest {
            rights.network = self.flags.allowed_hosts.clone();
        } else if is_asked_for && !self.flags.consent {
            rights.network = rights.network.intersect(&self.flags.allowed_hosts);
        }
        let wish = match &rights.network {
            _ if is_asked_for => None,
            Network::Closed => None,
            Network::Open => Some("use the network".into()),
            hosts => Some(format!("reach the hosts {hosts}")),
        };
        if let Some(wish) = wish.filter(|_| !self.flags.consent) {
            if self.contract.requires.can(Effect::Run) {
                let why = format!("its shell would {wish}, which `undo` may not take back");
                let refusal = self
                    .refusal(Clause::Reversible, why)
                    .of_kind(FailureKind::NeedsConsent);
                return Err(refusal.hint("pass --yes to allow it"));
            }
            self.notices
                .push(format!("the shell is offline; --yes lets it {wish}"));
            rights.network = Network::Closed;
        }
        self.shell = Some(rights);
        Ok(())
    }
}
