//! Which tools of the user's servers a plan grants, and what `explain` says of them.

use std::collections::BTreeMap;

use super::{Enforcement, Obstacle, PlanContents};
use crate::config::Server;
use crate::types::{Clause, Effect, Effects, Failure, FailureKind, Tool, Tools, tool_list};

impl PlanContents {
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

    /// A server's tool needs its server, and consent unless the user has called it read-only.
    pub(super) fn check_server(
        &self,
        tool: &Tool,
        defined: &BTreeMap<String, Server>,
    ) -> Result<(), Obstacle> {
        let Some(name) = tool.server() else {
            return Ok(());
        };
        let Some(server) = defined.get(name) else {
            let missing = Failure::refused(format!("your config defines no server `{name}`"));
            let hint = format!(
                "add [servers.{name}] with a `command` or a `url` to config.toml \
                 (`yori-code doctor` shows where)"
            );
            return Err((Clause::Servers, missing.hint(hint)));
        };
        if server.is_read_only(tool) {
            return Ok(());
        }
        if self.profile.forbids.writes() {
            let why = format!(
                "the backend `{}` takes it away, as it is not in the server's `read_only`",
                self.backend
            );
            return Err((Clause::BackendForbids, Failure::refused(why)));
        }
        let beyond_undo = Failure::refused("`undo` cannot take back what it does");
        let if_it_reads = format!(
            "if it only reads, add \"{}\" to `read_only` in [servers.{name}]",
            tool.short_name()
        );
        if self.contract.reversible {
            let hint = format!("{if_it_reads}; otherwise the contract needs `reversible = false`");
            return Err((Clause::Reversible, beyond_undo.hint(hint)));
        }
        if !self.flags.consent {
            let obstacle = beyond_undo.hint(format!("pass --yes to allow it, or, {if_it_reads}"));
            return Err((
                Clause::Reversible,
                obstacle.of_kind(FailureKind::NeedsConsent),
            ));
        }
        Ok(())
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
            let reached = how_it_is_reached(server);
            let by = format!(
                "the gate {reached}, declares only these tools, and caps, masks and records each call"
            );
            let value = parts.join("; ");
            clauses.push(Enforcement::new(format!("servers.{name}"), &value, &by));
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
