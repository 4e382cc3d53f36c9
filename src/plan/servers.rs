//! Which tools of the user's servers a plan grants, and what `explain` says of them.

use std::collections::BTreeMap;

use super::{Compiled, Enforcement};
use crate::config::Server;
use crate::types::{Clause, Effect, Effects, Failure, FailureKind, Tool, Tools, tool_list};

/// Why a tool that the contract names is not granted.
struct Obstacle {
    clause: Clause,
    why: String,
    hint: Option<String>,
    kind: FailureKind,
}

impl Obstacle {
    fn new(clause: Clause, why: impl Into<String>) -> Obstacle {
        Obstacle {
            clause,
            why: why.into(),
            hint: None,
            kind: FailureKind::Other,
        }
    }

    fn hint(mut self, hint: impl Into<String>) -> Obstacle {
        self.hint = Some(hint.into());
        self
    }
}

impl Compiled {
    /// The granted tools of one server.
    pub(crate) fn tools_of(&self, server: &str) -> Tools {
        let mut tools = self.granted.clone();
        tools.retain(|tool| tool.server() == Some(server));
        tools
    }

    /// Whether this is a granted tool of a server that the user has not called read-only.
    pub(crate) fn is_beyond_undo(&self, tool: &Tool) -> bool {
        let server = tool.server().and_then(|name| self.servers.get(name));
        self.granted.contains(tool) && server.is_some_and(|server| !server.is_read_only(tool))
    }

    /// A warning, if the server is given the real workspace while the run changes only its draft.
    pub(crate) fn draft_warning(&self, server: &str) -> Option<String> {
        let has_draft = self.granted.writes() || self.granted.can(Effect::Run);
        if !has_draft || !self.servers.get(server)?.is_given_the_workspace() {
            return None;
        }
        Some(format!(
            "the server `{server}` works on your real files, and not on the run's draft: \
             it does not see the run's changes, and its own are neither held nor undone"
        ))
    }

    /// Grants or withholds each server's tool that the contract names.
    pub(super) fn grant_server_tools(
        &mut self,
        defined: &BTreeMap<String, Server>,
    ) -> Result<(), Failure> {
        for tool in &self.contract.forbids {
            if tool.server().is_some() {
                self.withheld.insert(tool.clone(), Clause::Forbids);
            }
        }
        for tool in self.contract.grantable() {
            let Some(name) = tool.server() else { continue };
            let obstacle = match self.server_for(&tool, name, defined) {
                Ok(server) => {
                    self.servers.insert(name.into(), server.clone());
                    self.granted.insert(tool);
                    continue;
                }
                Err(obstacle) => obstacle,
            };
            if self.contract.requires.contains(&tool) {
                let clause = match obstacle.clause {
                    Clause::Reversible => Clause::Reversible,
                    _ => Clause::Requires,
                };
                let why = format!("`{tool}` is required, but {}", obstacle.why);
                return Err(Failure {
                    hint: obstacle.hint,
                    ..self.refusal(clause, why).of_kind(obstacle.kind)
                });
            }
            // With no hint, the user took the tool away on purpose.
            if let Some(hint) = obstacle.hint {
                self.notices
                    .push(format!("{tool} is off: {}; {hint}", obstacle.why));
            }
            self.withheld.insert(tool, obstacle.clause);
        }
        Ok(())
    }

    fn server_for<'a>(
        &self,
        tool: &Tool,
        name: &str,
        defined: &'a BTreeMap<String, Server>,
    ) -> Result<&'a Server, Obstacle> {
        if tool.is_taken_by(&self.contract.forbids) {
            return Err(Obstacle::new(
                Clause::Forbids,
                "the workflow's contract takes it away",
            ));
        }
        if let Some(policy) = self.flags.policy_against(tool) {
            return Err(Obstacle::new(
                Clause::Policy,
                format!("{} takes it away", policy.file),
            ));
        }
        let by_backend = format!("the backend `{}` takes it away", self.backend);
        if tool.is_taken_by(&self.profile.forbids) {
            return Err(Obstacle::new(Clause::BackendForbids, by_backend));
        }
        if tool.is_taken_by(&self.flags.forbid) {
            return Err(Obstacle::new(Clause::ForbidFlag, "--forbid takes it away"));
        }
        let Some(server) = defined.get(name) else {
            let why = format!("your config defines no server `{name}`");
            return Err(Obstacle::new(Clause::Servers, why).hint(format!(
                "add [servers.{name}] with a `command` or a `url` to config.toml \
                 (`yori-code doctor` shows where)"
            )));
        };
        if server.is_read_only(tool) {
            return Ok(server);
        }

        if self.profile.forbids.writes() {
            let why = format!("{by_backend}, as it is not in the server's `read_only`");
            return Err(Obstacle::new(Clause::BackendForbids, why));
        }
        let why = "`undo` cannot take back what it does";
        let if_it_reads = format!(
            "if it only reads, add \"{}\" to `read_only` in [servers.{name}]",
            tool.short_name()
        );
        if self.contract.reversible {
            let hint = format!("{if_it_reads}; otherwise the contract needs `reversible = false`");
            return Err(Obstacle::new(Clause::Reversible, why).hint(hint));
        }
        if !self.flags.consent {
            let hint = format!("pass --yes to allow it, or, {if_it_reads}");
            return Err(Obstacle {
                kind: FailureKind::NeedsConsent,
                ..Obstacle::new(Clause::Reversible, why).hint(hint)
            });
        }
        Ok(server)
    }

    /// A clause for each server that the run starts or calls.
    pub(super) fn server_clauses(&self) -> Vec<Enforcement> {
        let mut clauses = Vec::new();
        for (name, server) in &self.servers {
            let (changing, reading): (Tools, Tools) = self
                .tools_of(name)
                .into_iter()
                .partition(|tool| self.is_beyond_undo(tool));
            let mut parts = Vec::new();
            if !reading.is_empty() {
                parts.push(format!("{}, read-only by your word", tool_list(&reading)));
            }
            if !changing.is_empty() {
                parts.push(format!("{}, beyond undo, by --yes", tool_list(&changing)));
            }
            clauses.push(Enforcement {
                clause: Clause::Servers,
                title: format!("servers.{name}"),
                value: parts.join("; "),
                enforced_by: format!(
                    "the gate {}, declares only these tools, and caps, masks and records each call",
                    how_it_is_reached(server)
                ),
            });
        }
        clauses
    }

    /// What no contract can promise of a server.
    pub(super) fn server_remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for (name, server) in &self.servers {
            let reach = match server.url {
                Some(_) => "It acts with all the rights of its key",
                None => "It runs as you, in no sandbox, with your files and the network",
            };
            remarks.push(format!(
                "The server `{name}` itself is outside our control. {reach}. Nothing checks that \
                 its read-only tools only read, and it gets whatever the model puts in a call."
            ));
            if let Some(warning) = self.draft_warning(name) {
                remarks.push(format!("Also, {warning}."));
            }
        }
        remarks
    }
}

/// It gives no arguments and no path of a URL, since either can hold a key.
fn how_it_is_reached(server: &Server) -> String {
    if let Some(origin) = server.origin() {
        return format!("calls {origin}");
    }
    let mut variables = server.passed_variables();
    variables.extend(server.set_env.keys().map(String::as_str));
    format!(
        "starts `{}` for this run in {} with only {}",
        server.command[0],
        server.cwd.as_deref().unwrap_or("an empty folder"),
        variables.join(", ")
    )
}
