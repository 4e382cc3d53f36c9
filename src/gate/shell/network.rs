//! The network that the shell's commands get: none, named hosts through a proxy, or all of it.

use std::fmt::Write;
use std::io;

use serde_json::json;

use crate::base::process::{Env, Launch, env};
use crate::config::Host;
use crate::gate::{Gate, Refusal};
use crate::model::ToolResult;
use crate::sandbox::proxy::{Allowed, Proxy, RefusedHost};
use crate::sandbox::{Policy, Reach};
use crate::types::{Clause, Network, PassId};

pub(crate) struct ShellNetwork {
    granted: Network,
    /// The variables that name the user's own proxy.
    users_proxy: Env,
    sandbox: Option<crate::sandbox::Sandbox>,
}

impl ShellNetwork {
    pub(crate) fn new(granted: &Network, host: &Host) -> ShellNetwork {
        ShellNetwork {
            granted: granted.clone(),
            users_proxy: host.env.only(env::NETWORK),
            sandbox: host.sandbox().ok().cloned(),
        }
    }

    /// Gives one command its network. The proxy, if it needs one, must outlive the command.
    pub(crate) fn open(
        &self,
        policy: &mut Policy,
        launch: &mut Launch,
    ) -> io::Result<Option<Proxy>> {
        match &self.granted {
            Network::Closed => policy.network = Reach::Nothing,
            Network::Open => policy.network = Reach::Everything,
            Network::Hosts(hosts) => {
                let allowed = Allowed {
                    hosts: hosts.clone(),
                    base_urls: Vec::new(),
                    field: format!("`{}` in the manifest", Clause::ScopeNetwork),
                };
                let proxy = Proxy::start(allowed, &self.users_proxy)?;
                let sandbox = self.sandbox.as_ref().expect("a shell has one");
                proxy.confine(sandbox, policy, launch);
                return Ok(Some(proxy));
            }
        }
        Ok(None)
    }
}

impl Gate {
    /// Records each host that a command was refused, and gives what to tell the model.
    pub(super) fn report_refused_hosts(&self, pass: &PassId, proxy: &Proxy) -> String {
        let mut told = String::new();
        for refused in proxy.refused() {
            let result =
                self.report_refused_host(pass, "shell_exec", Clause::ScopeNetwork, refused);
            let _ = write!(told, "\n[{}]", result.text);
        }
        told
    }

    pub(in crate::gate) fn report_refused_host(
        &self,
        pass: &PassId,
        tool: &str,
        clause: Clause,
        refused: RefusedHost,
    ) -> ToolResult {
        let arguments = json!({"host": refused.target.to_string()});
        let why = refused.why;
        self.report(
            pass,
            tool,
            &arguments,
            clause,
            Err(Refusal::Denied { clause, why }),
        )
        .result
    }
}
