//! What a plan's shell may do: write the workspace, use the network, or neither.

use serde::Serialize;

use super::Compiled;
use crate::types::{ChangeKind, Clause, Effect, Effects, Failure, FailureKind, Network, Tool};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct ShellRights {
    /// Commands run on a copy-on-write layer, and the gate applies what the contract grants.
    pub on_layer: bool,
    /// What git ignores is applied from the layer too, as an install needs.
    pub applies_ignored: bool,
    /// With no layer, the folders of the workspace that commands write directly.
    pub writable: Vec<String>,
    pub network: Network,
}

impl ShellRights {
    /// Whether it changes the workspace in a way that `undo` may not take back.
    pub(crate) fn writes_beyond_undo(&self) -> bool {
        self.applies_ignored || !self.writable.is_empty()
    }
}

/// What the machine's sandbox can do.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SandboxSupport {
    pub has_layer: bool,
}

impl Compiled {
    /// Whether a command can change the workspace.
    pub(crate) fn shell_writes(&self) -> bool {
        self.shell
            .as_ref()
            .is_some_and(|shell| !shell.writable.is_empty() || (shell.on_layer && self.writes()))
    }

    /// Gives the shell its rights. `sandbox` is a failure if the machine has none that works.
    pub(super) fn grant_shell(
        &mut self,
        sandbox: Result<SandboxSupport, Failure>,
    ) -> Result<(), Failure> {
        let on_layer = match sandbox {
            Ok(support) => support.has_layer,
            Err(missing) => return self.drop_shell(&missing),
        };
        let mut commands = self.contract.scope.commands.iter().flatten();
        if self.flags.allowed_secrets.is_empty() && commands.any(|words| words[0] == "git") {
            self.notices.push(
                "git needs --allow-secret .git, since the shell cannot see .git without it".into(),
            );
        }
        let mut rights = ShellRights {
            on_layer,
            network: self.contract.scope.network.clone(),
            ..ShellRights::default()
        };
        if on_layer {
            rights.applies_ignored =
                self.flags.consent && !self.contract.reversible && self.writes();
        } else {
            rights.writable = self.writable_folders();
        }
        let mut wishes = Vec::new();
        if rights.writes_beyond_undo() {
            wishes.push("write the workspace".to_owned());
        }
        match &rights.network {
            Network::Closed => {}
            Network::Open => wishes.push("use the network".into()),
            hosts => wishes.push(format!("reach the hosts {hosts}")),
        }
        let wish = wishes.join(" and ");
        if !wish.is_empty() && !self.flags.consent {
            if self.contract.requires.can(Effect::Run) {
                let why = format!("its shell would {wish}, which `undo` may not take back");
                let refusal = self
                    .refusal(Clause::Reversible, why)
                    .of_kind(FailureKind::NeedsConsent);
                return Err(refusal.hint("pass --yes to allow it"));
            }
            let state = if on_layer {
                "offline"
            } else {
                "read-only and offline, as this machine has no copy-on-write layer"
            };
            self.notices
                .push(format!("the shell is {state}; --yes lets it {wish}"));
            rights = ShellRights {
                on_layer,
                ..ShellRights::default()
            };
        }
        self.shell = Some(rights);
        Ok(())
    }

    /// With no sandbox, a required shell refuses the run, and an allowed one is taken away.
    fn drop_shell(&mut self, missing: &Failure) -> Result<(), Failure> {
        let hint = missing.hint.as_deref().unwrap_or_default();
        for tool in Tool::all().filter(|tool| tool.can(Effect::Run)) {
            if self.contract.requires.contains(&tool) {
                return Err(self
                    .refusal(
                        Clause::Requires,
                        format!("`{tool}` is required, but {missing}"),
                    )
                    .hint(hint));
            }
            if self.granted.remove(&tool) {
                self.notices
                    .push(format!("{tool} is off: {missing}; {hint}"));
                self.withheld.insert(tool, Clause::Sandbox);
            }
        }
        Ok(())
    }

    /// A command can have any effect on a folder that it writes, so all must be granted.
    fn writable_folders(&mut self) -> Vec<String> {
        let has_every_effect = [Effect::Edit, Effect::Create, Effect::Overwrite]
            .into_iter()
            .all(|effect| self.granted.can(effect))
            && self.clause_against_command(ChangeKind::Deleted).is_none();
        if self.contract.reversible || !has_every_effect {
            return Vec::new();
        }
        let folders = self.contract.scope.writable_folders();
        if folders.is_none() {
            self.notices.push(
                "the shell is read-only, since the scope is not made of whole folders".into(),
            );
        }
        folders.unwrap_or_default()
    }
}
