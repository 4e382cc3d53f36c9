//! Stand-ins for the user's MCP servers, for `test` and `verify`. The gate starts and calls each as
//! it would the real one, which is never touched.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde_json::{Value, json};

use super::scratch::Scratch;
use crate::config::{Host, Server};
use crate::gate::serve::{self, CallHandler};
use crate::model::{ToolResult, ToolSpec};
use crate::types::{Contract, Tool, Tools};

/// They answer until this is dropped.
#[derive(Default)]
pub(crate) struct StandInServers {
    /// What a config says to reach each. All tools are read-only.
    pub configs: BTreeMap<String, Server>,
    listening: Vec<serve::ToolServer>,
}

/// The servers' tools that a contract names.
pub(crate) fn named_in(contract: &Contract) -> Tools {
    let mut tools = &contract.grantable() | &contract.forbids;
    tools.retain(|tool| tool.server().is_some() && !tool.is_whole_server());
    tools
}

impl StandInServers {
    /// `tools` has each tool's description. `answer` is asked for the result of each call.
    pub(crate) fn listen(
        tools: BTreeMap<Tool, String>,
        scratch: &Scratch,
        host: &Host,
        answer: impl Fn(&Tool, &Value) -> ToolResult + Clone + Send + Sync + 'static,
    ) -> io::Result<StandInServers> {
        let mut by_server: BTreeMap<String, Vec<ToolSpec>> = BTreeMap::new();
        for (tool, description) in tools {
            let server = tool.server().unwrap_or_default();
            by_server.entry(server.into()).or_default().push(ToolSpec {
                name: tool.short_name().into(),
                description,
                schema: json!({"type": "object"}),
            });
        }
        let mut servers = StandInServers::default();
        for (name, declared) in by_server {
            let (server, answer) = (name.clone(), answer.clone());
            let handler: CallHandler = Arc::new(move |tool, arguments| {
                let tool = Tool::parse(&format!("{server}.{tool}")).expect("the gate named it");
                Box::pin(std::future::ready(answer(&tool, &arguments)))
            });
            let socket = scratch.at(format!("server-{}", servers.configs.len()));
            let listening = serve::ToolServer::listen(&socket, &declared, handler)?;
            let [program, socket] = [&host.program, &socket].map(|path| path.display().to_string());
            let config = Server {
                command: vec![program, "relay".into(), socket],
                read_only: declared.into_iter().map(|tool| tool.name).collect(),
                ..Server::default()
            };
            servers.listening.push(listening);
            servers.configs.insert(name, config);
        }
        Ok(servers)
    }
}
