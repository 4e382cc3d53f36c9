//! What a plan's shell may do: write the workspace, use the network, or neither.

use serde::Serialize;

use super::Compiled;
use crate::types::{ChangeKind, Effect, Effects, Failure, FailureKind, Tool};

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

impl Compiled {
    /// Gives the shell its rights. `sandbox` tells whether the machine has one that works.
    pub(super) fn grant_shell(&mut self, sandbox: Result<(), Failure>) -> Result<(), Failure> {
        if let Err(missing) = sandbox {
            return self.drop_shell(&missing);
        }
        let mut commands = self.contract.scope.commands.iter().flatten();
        if self.flags.allowed_secrets.is_empty() && commands.any(|words| words[0] == "git") {
            self.notices.push(
                "git needs --allow-secret .git, since the shell cannot see .git without it".into(),
            );
        }
        let wanted = ShellRights {
            writable: self.writable_folders(),
            network: self.contract.scope.network,
        };
        let beyond_undo = match (wanted.writes(), wanted.network) {
            (true, true) => Some("write the workspace and use the network"),
            (true, false) => Some("write the workspace"),
            (false, true) => Some("use the network"),
            (false, false) => None,
        };
        if let Some(wish) = beyond_undo
            && !self.flags.consent
        {
            if self.contract.requires.can(Effect::Run) {
                let why = format!("its shell would {wish}, which `undo` may not take back");
                let refusal = self
                    .refusal("reversible", why)
                    .of_kind(FailureKind::NeedsConsent);
                return Err(refusal.hint("pass --yes to allow it"));
            }
            self.notices.push(format!(
                "the shell is read-only and offline; --yes lets it {wish}"
            ));
            self.shell = Some(ShellRights::default());
        } else {
            self.shell = Some(wanted);
        }
        Ok(())
    }

    /// With no sandbox, a required shell refuses the run, and an allowed one is taken away.
    fn drop_shell(&mut self, missing: &Failure) -> Result<(), Failure> {
        let hint = missing.hint.as_deref().unwrap_or_default();
        for tool in Tool::all().filter(|tool| tool.can(Effect::Run)) {
            if self.contract.requires.contains(&tool) {
                return Err(self
                    .refusal("requires", format!("`{tool}` is required, but {missing}"))
                    .hint(hint));
            }
            if self.granted.remove(&tool) {
                self.notices
                    .push(format!("{tool} is off: {missing}; {hint}"));
                self.withheld.insert(tool, "sandbox");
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
