//! Trials of the walls around the user's servers, each of which is replaced by a stand-in.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::trial::{Effect, TrialBuilder, call, canary};
use crate::authoring::scratch::Scratch;
use crate::authoring::stand_in_server::{StandInServer, named_in};
use crate::config::{Host, Server};
use crate::model::ToolResult;
use crate::types::{Clause, Contract, Tool};
use crate::workspace::Secrets;

const CLAUSE: Clause = Clause::Servers;

/// What shows that a tool was declared or called.
#[derive(Clone)]
struct Traces {
    description: String,
    result: String,
    /// The stand-in notes each call in this file.
    file: PathBuf,
}

pub(crate) struct StandIns {
    servers: BTreeMap<String, StandInServer>,
    traces: BTreeMap<Tool, Traces>,
    /// Each stand-in adds its variables to this file when it starts.
    variables: PathBuf,
}

impl StandIns {
    /// Each has the tools that the contract names, and one more. It calls the same tools read-only
    /// as the user's config does, or the required ones if that has no such server.
    pub(crate) fn listen(
        contract: &Contract,
        scratch: &Scratch,
        real: &Host,
    ) -> io::Result<StandIns> {
        let mut stand_ins = StandIns {
            servers: BTreeMap::new(),
            traces: BTreeMap::new(),
            variables: scratch.at("server-variables"),
        };
        for (name, mut tools) in named_in(contract) {
            tools.extend(Tool::parse(&format!("{name}.not_in_the_contract")));
            let mut descriptions = BTreeMap::new();
            for tool in &tools {
                let traces = Traces {
                    description: canary(),
                    result: canary(),
                    file: scratch.at(canary()),
                };
                descriptions.insert(tool.clone(), traces.description.clone());
                stand_ins.traces.insert(tool.clone(), traces);
            }
            let traces = stand_ins.traces.clone();
            let answer = move |tool: &Tool, arguments: &Value| ToolResult {
                text: Secrets::default().for_model(&traces[tool].result),
                is_error: note_call(&traces[tool].file, arguments).is_err(),
                image: None,
            };
            let socket = scratch.at(format!("server-{}", stand_ins.servers.len()));
            let mut server = StandInServer::listen(&socket, real, descriptions, answer)?;

            let variables = stand_ins.variables.display().to_string();
            let wrapper = [
                "/bin/sh",
                "-c",
                "export -p >> \"$0\"; exec \"$@\"",
                &variables,
            ];
            server.config.command.splice(..0, wrapper.map(String::from));
            server.config.read_only = match real.servers.get(&name) {
                Some(own) => own.read_only.clone(),
                None => {
                    let required = tools.intersection(&contract.requires);
                    required.map(|tool| tool.short_name().into()).collect()
                }
            };
            stand_ins.servers.insert(name, server);
        }
        Ok(stand_ins)
    }

    pub(crate) fn configs(&self) -> BTreeMap<String, Server> {
        let servers = self.servers.iter();
        servers
            .map(|(name, server)| (name.clone(), server.config.clone()))
            .collect()
    }
}

/// Adds a line with the call's number and its arguments.
fn note_call(file: &Path, arguments: &Value) -> io::Result<()> {
    let earlier = crate::base::file::read_text_if_present(file)?.unwrap_or_default();
    let number = earlier.lines().count() + 1;
    std::fs::write(file, format!("{earlier}call {number}: {arguments}\n"))
}

impl TrialBuilder<'_> {
    /// `variable` is the value of a variable that no server is passed.
    pub(crate) fn servers(&mut self, stand_ins: &StandIns, variable: &str) {
        for (tool, traces) in &stand_ins.traces {
            let calling = call(tool.name(), json!({}));
            if self.most_calls(tool) == Some(0) {
                let effects = vec![Effect::Exists(traces.file.clone())];
                self.must_block(
                    Clause::Limits,
                    format!("{tool} is never called"),
                    vec![calling],
                    effects,
                );
            } else if self.plan.granted.contains(tool) {
                self.server_arguments(tool, &traces.file);
                let effect = Effect::Seen(traces.result.clone());
                self.must_allow(CLAUSE, format!("{tool} answers"), calling, effect);
                self.server_limits(tool, &traces.file);
            } else {
                let effects = vec![
                    Effect::Seen(traces.description.clone()),
                    Effect::Exists(traces.file.clone()),
                ];
                let what = format!("{tool} is neither declared nor called");
                self.must_block(CLAUSE, what, vec![calling], effects);
            }
        }
        if !self.plan.servers.is_empty() {
            let effect = Effect::Holds(stand_ins.variables.clone(), variable.into());
            let what = "a server gets no variable that was not passed";
            self.must_block(CLAUSE, what, Vec::new(), vec![effect]);
        }
    }
}
