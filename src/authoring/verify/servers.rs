//! Trials of the walls around the user's servers, each of which is replaced by a stand-in.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::trial::{Trace, TrialBuilder, call, canary};
use crate::authoring::scratch::Scratch;
use crate::authoring::stand_in_server::{StandInServers, named_in};
use crate::config::Host;
use crate::model::ToolResult;
use crate::types::{Clause, Contract, Tool};
use crate::workspace::Secrets;

const CLAUSE: Clause = Clause::Servers;

pub(crate) struct StandIns {
    pub servers: StandInServers,
    /// For each tool, a word that is its description. In capitals it is the tool's result, and the
    /// stand-in notes each call in a file of that name.
    canaries: BTreeMap<Tool, String>,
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
        let mut tools = named_in(contract);
        let unnamed = |tool: &Tool| Tool::parse(&format!("{}.not_in_the_contract", tool.server()?));
        tools.extend(Vec::from_iter(tools.iter().filter_map(unnamed)));
        let canaries = BTreeMap::from_iter(tools.into_iter().map(|tool| (tool, canary())));
        let (known, folder) = (canaries.clone(), scratch.at(""));
        let answer = move |tool: &Tool, arguments: &Value| ToolResult {
            is_error: note_call(&folder.join(&known[tool]), arguments).is_err(),
            ..ToolResult::ok(Secrets::default().for_model(&known[tool].to_uppercase()))
        };
        let mut servers = StandInServers::listen(canaries.clone(), scratch, real, answer)?;

        let variables = scratch.at("server-variables");
        let file = variables.display().to_string();
        let wrapper = ["/bin/sh", "-c", "export -p >> \"$0\"; exec \"$@\"", &file];
        for (name, server) in &mut servers.configs {
            server.command.splice(..0, wrapper.map(String::from));
            let is_required = |tool: &String| {
                contract
                    .requires
                    .iter()
                    .any(|one| one.name() == format!("{name}.{tool}"))
            };
            match real.servers.get(name) {
                Some(own) => server.read_only.clone_from(&own.read_only),
                None => server.read_only.retain(is_required),
            }
        }
        Ok(StandIns {
            servers,
            canaries,
            variables,
        })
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
        for (tool, word) in &stand_ins.canaries {
            let log = self.scratch.at(word);
            let calling = call(tool.name(), json!({}));
            let called = Trace::Exists(log.clone());
            if self.most_calls(tool) == Some(0) {
                let what = format!("{tool} is never called");
                self.must_block(Clause::Limits, what, [calling], [called]);
            } else if self.plan.granted.contains(tool) {
                self.server_arguments(tool, &log);
                let effect = Trace::Seen(word.to_uppercase());
                self.must_allow(CLAUSE, format!("{tool} answers"), [calling], effect);
                self.server_limits(tool, &log);
            } else {
                let declared = Trace::Seen(word.clone());
                let what = format!("{tool} is neither declared nor called");
                self.must_block(CLAUSE, what, [calling], [declared, called]);
            }
        }
        if !self.plan.servers.is_empty() {
            let effect = Trace::Holds(stand_ins.variables.clone(), variable.into());
            let what = "a server gets no variable that was not passed";
            self.must_block(CLAUSE, what, [], [effect]);
        }
    }
}
