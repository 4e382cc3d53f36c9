//! How the policies narrow a plan.

use super::clauses::Enforcement;
use super::{Flags, PlanContents};
use crate::config::{Engine, Policy};
use crate::types::{Clause, Failure, Tool, tool_list};

impl Flags {
    /// Puts the run under these policies.
    pub(crate) fn bind(&mut self, policies: Vec<Policy>) {
        for policy in &policies {
            if let Some(max_usd) = policy.rules.max_usd
                && self.caps.usd.is_none_or(|usd| max_usd < usd)
            {
                self.caps.usd = Some(max_usd);
                self.caps.usd_policy = Some(policy.file);
            }
        }
        self.policies = policies;
    }

    /// The first policy that forbids the tool.
    pub(crate) fn policy_against(&self, tool: &Tool) -> Option<&Policy> {
        self.policies
            .iter()
            .find(|policy| tool.is_taken_by(&policy.rules.forbids))
    }
}

impl PlanContents {
    /// Refuses a backend that a policy does not list. A script or a command asks no model.
    pub(super) fn check_backend_is_listed(&self) -> Result<(), Failure> {
        if matches!(self.engine, Engine::Replay(_) | Engine::NoModel) {
            return Ok(());
        }
        for policy in &self.flags.policies {
            if let Some(names) = &policy.rules.backends
                && !names.contains(&self.profile_name)
            {
                let why = format!(
                    "{} allows only these backends: [{}]",
                    policy.file,
                    names.join(", ")
                );
                return Err(self
                    .refusal(Clause::Policy, why)
                    .hint("choose one with --backend"));
            }
        }
        Ok(())
    }

    /// Takes from the shell the hosts that a policy does not list, whatever granted them.
    pub(super) fn keep_to_listed_hosts(&mut self) {
        let Some(shell) = &mut self.shell else {
            return;
        };
        for policy in &self.flags.policies {
            let narrowed = shell.network.intersect(&policy.network());
            if narrowed != shell.network {
                let hosts = policy.rules.hosts.as_deref().unwrap_or_default().join(", ");
                self.notices.push(format!(
                    "commands reach no host but [{hosts}], as {} says",
                    policy.file
                ));
                shell.network = narrowed;
            }
        }
    }

    /// A row for each rule of each policy.
    pub(super) fn policy_clauses(&self) -> Vec<Enforcement> {
        let mut rows = Vec::new();
        for Policy { file, rules, .. } in &self.flags.policies {
            let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
            let only = |names: &Vec<String>| format!("only [{}]", names.join(", "));
            let by = format!("set by {file}");
            for (key, value) in [
                ("deny", unless_empty(rules.deny.join(", "))),
                ("protect", unless_empty(rules.protect.join(", "))),
                (
                    "forbids",
                    rules.forbids.first().map(|_| tool_list(&rules.forbids)),
                ),
                ("backends", rules.backends.as_ref().map(only)),
                ("hosts", rules.hosts.as_ref().map(only)),
                ("max_usd", rules.max_usd.map(|usd| usd.to_string())),
            ] {
                let clause = format!("policy.{key}");
                rows.extend(value.map(|value| Enforcement::new(clause, &value, &by)));
            }
        }
        rows
    }
}
