//! A stand-in for one of the user's MCP servers, for `test` and `verify`. The gate starts and calls
//! it as it would the real one, which is never touched.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::{Host, Server};
use crate::gate::serve::{self, Handler};
use crate::model::{ToolResult, ToolSpec};
use crate::types::{Contract, Tool};

/// It answers until it is dropped.
pub(crate) struct StandInServer {
    /// What a config says to reach it. No tool is read-only.
    pub config: Server,
    _listening: serve::Server,
}

/// The tools that a contract names, by their server.
pub(crate) fn named_in(contract: &Contract) -> BTreeMap<String, BTreeSet<Tool>> {
    let mut servers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for tool in &contract.grantable() | &contract.forbids {
        if let Some(server) = tool.server()
            && !tool.is_whole_server()
        {
            servers.entry(server.to_owned()).or_default().insert(tool);
        }
    }
    servers
}

impl StandInServer {
    /// `tools` has each tool's description. `answer` is asked for the result of each call.
    pub(crate) fn listen(
        socket: &Path,
        host: &Host,
        tools: BTreeMap<Tool, String>,
        answer: impl Fn(&Tool, &Value) -> ToolResult + Send + Sync + 'static,
    ) -> io::Result<StandInServer> {
        let mut declarations = Vec::new();
        for (tool, description) in &tools {
            declarations.push(ToolSpec {
                name: tool.short_name().into(),
                description: description.clone(),
                schema: json!({"type": "object"}),
            });
        }
        let handler: Handler = Arc::new(move |name, arguments| {
            let result = match tools.keys().find(|tool| tool.short_name() == name) {
                Some(tool) => answer(tool, &arguments),
                None => ToolResult::error("There is no such tool."),
            };
            Box::pin(std::future::ready(result))
        });
        let command = vec![
            host.program.display().to_string(),
            "relay".into(),
            socket.display().to_string(),
        ];
        Ok(StandInServer {
            config: Server {
                command,
                ..Server::default()
            },
            _listening: serve::Server::listen(socket, &declarations, handler)?,
        })
    }
}
