//! The gate as a client of the user's MCP servers.
//!
//! A server's tools are listed once, before the run begins, so one that it adds later is never
//! offered. The server itself runs outside every wall.

mod connection;
mod declaration;
mod mending;
mod process;
mod result_text;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use self::connection::{CallError, ServerConnection};
use super::{Refusal, Reporter};
use crate::base::json::items;
use crate::base::text::clip_middle;
use crate::config::{Host, Server};
use crate::model::ToolSpec;
use crate::plan::Plan;
use crate::types::{Failure, Status, Tool, Tools, suggest};
use crate::workspace::Secrets;

/// The servers of one run. Dropping it ends them.
#[derive(Default)]
pub(crate) struct Servers {
    connections: BTreeMap<String, ServerConnection>,
    offered: BTreeMap<Tool, ToolSpec>,
    /// The tools that a plan allows, and that turned out not to be there.
    pub absent: Tools,
    pub notices: Vec<String>,
}

impl Servers {
    /// Starts each server that a plan needs, once. A required tool that is not there is a refusal.
    pub(crate) async fn start(
        plans: &[Arc<Plan>],
        host: &Host,
        secrets: &Secrets,
    ) -> Result<Servers, Failure> {
        let needed: BTreeMap<_, _> = plans.iter().flat_map(|plan| &plan.servers).collect();
        let opening = needed
            .iter()
            .map(|(name, server)| ServerConnection::open(name, server, host, secrets));
        let opened = join_all(opening).await;

        let mut servers = Servers::default();
        for ((name, server), connection) in needed.into_iter().zip(opened) {
            let granted: Tools = plans.iter().flat_map(|plan| plan.tools_of(name)).collect();
            for tool in granted {
                let mut declared = match &connection {
                    Ok(connection) => declare(&tool, connection, secrets),
                    Err(failure) => Err(failure.clone()),
                };
                // Such a server's tools often take the path, which the model has no other way to know.
                if let Ok(declared) = &mut declared
                    && server.is_given_the_workspace()
                {
                    let root = host.workspace.root().display();
                    declared.description += &format!("\nThe workspace is at {root}.");
                }
                servers.add(tool, declared, plans)?;
            }
            if let Ok(connection) = connection {
                let warning = plans.iter().find_map(|plan| plan.draft_warning(name));
                servers.notices.extend(warning);
                servers.connections.insert(name.clone(), connection);
            }
        }
        Ok(servers)
    }

    fn add(
        &mut self,
        tool: Tool,
        declared: Result<ToolSpec, Failure>,
        plans: &[Arc<Plan>],
    ) -> Result<(), Failure> {
        let mut contracts = plans.iter().map(|plan| &plan.contract);
        match declared {
            Ok(declared) => {
                for contract in contracts {
                    self.notices
                        .extend(contract.limit_mismatches(&tool, &declared.schema));
                }
                self.offered.insert(tool, declared);
            }
            Err(failure) if contracts.any(|contract| contract.requires.contains(&tool)) => {
                return Err(Failure {
                    status: Status::Refused,
                    message: format!("`{tool}` is required, but {failure}"),
                    ..failure
                });
            }
            Err(failure) => {
                self.notices.push(format!("{tool} is off: {failure}"));
                self.absent.insert(tool);
            }
        }
        Ok(())
    }

    /// What a model is told of the tools that this plan grants.
    pub(super) fn declarations(&self, plan: &Plan) -> Vec<ToolSpec> {
        let mut declarations = Vec::new();
        for tool in &plan.granted {
            if let (Some(offered), Some(server)) = (self.offered.get(tool), tool.server()) {
                let mut declaration = offered.clone();
                declaration.schema = plan.contract.narrowed_schema(tool, &declaration.schema);
                if plan.draft_warning(server).is_some() {
                    declaration.description +=
                        "\nIt does not see the changes that you make to files.";
                }
                declarations.push(declaration);
            }
        }
        declarations
    }

    /// Tells each server that the run is over.
    pub(crate) async fn close(&self) {
        join_all(self.connections.values().map(ServerConnection::close)).await;
    }

    /// The server's tool that a model means by this name, if it is granted and there.
    pub(super) fn tool_named(&self, name: &str, plan: &Plan) -> Option<Tool> {
        let mut offered = self.offered.keys();
        offered
            .find(|tool| tool.answers_to(name) && plan.granted.contains(tool))
            .cloned()
    }

    /// The names that the server's own schema requires. Any other tool has none.
    pub(super) fn required_arguments(&self, tool: &Tool) -> &[Value] {
        match self.offered.get(tool) {
            Some(offered) => items(&offered.schema["required"]),
            None => &[],
        }
    }

    /// Passes a call on. A server that is gone ends the run, as its answer would lack something.
    pub(super) async fn call(
        &self,
        tool: &Tool,
        arguments: Value,
        plan: &Plan,
        reporter: &Reporter,
        abandoned: &CancellationToken,
    ) -> Result<String, Refusal> {
        let arguments = match arguments {
            Value::Object(fields) => fields,
            Value::Null => Default::default(),
            _ => {
                return Err(Refusal::Failed(
                    "The arguments must be a JSON object.".into(),
                ));
            }
        };
        let is_beyond_undo = plan.is_beyond_undo(tool);
        if is_beyond_undo {
            reporter.notice(format!("{tool} was called, which `undo` cannot take back"));
        }
        let connection = &self.connections[tool.server().unwrap_or_default()];
        let calling = connection.call(tool.short_name(), arguments);
        let Some(answer) = abandoned.run_until_cancelled(calling).await else {
            return Err(Refusal::Failed(
                "The step ended before the server answered.".into(),
            ));
        };
        match answer {
            Ok(text) => Ok(capped(&text, reporter)),
            Err(CallError::Rejected(text)) => Err(Refusal::Failed(capped(&text, reporter))),
            Err(CallError::Unanswered(why)) => {
                let why = capped(&why, reporter);
                reporter.notice(format!("{tool} gave no result: {why}"));
                let advice = if is_beyond_undo {
                    "It may still have taken effect, so check before you repeat it."
                } else {
                    "Ask for less, or go on without it."
                };
                Err(Refusal::Failed(format!("No result: {why}. {advice}")))
            }
            Err(CallError::Gone(failure)) => Err(reporter.break_down(failure)),
        }
    }
}

/// Starts a server, lists the names of its tools, and ends it.
pub(crate) async fn list_tools(
    name: &str,
    server: &Server,
    host: &Host,
    secrets: &Secrets,
) -> Result<Vec<String>, Failure> {
    let connection = ServerConnection::open(name, server, host, secrets).await?;
    connection.close().await;
    Ok(connection.tool_names().map(String::from).collect())
}

fn declare(
    tool: &Tool,
    connection: &ServerConnection,
    secrets: &Secrets,
) -> Result<ToolSpec, Failure> {
    let mut listed = connection.tools.iter();
    match listed.find(|listed| listed.name == tool.short_name()) {
        Some(listed) => declaration::declare(tool, listed, secrets),
        None => {
            let message = format!("the server `{}` has no such tool", connection.name);
            let hint = suggest(tool.short_name(), connection.tool_names());
            Err(Failure::refused(message).hint(hint))
        }
    }
}

/// What a contract calls the tool that a model has named, granted or not.
pub(super) fn contract_name(name: &str, plan: &Plan) -> String {
    let mut known = plan.granted.iter().chain(plan.withheld.keys());
    if let Some(tool) = known.find(|tool| tool.answers_to(name)) {
        return tool.name().into();
    }
    match name.split_once("__") {
        Some((server, tool)) if plan.servers.contains_key(server) => {
            format!("{server}.{tool}")
        }
        _ => name.into(),
    }
}

/// Masks before it clips, since half a secret would not be recognised.
fn capped(text: &str, reporter: &Reporter) -> String {
    clip_middle(&reporter.secrets.mask(text), reporter.max_result_bytes).into_owned()
}
