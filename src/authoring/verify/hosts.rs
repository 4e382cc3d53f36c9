//! Trials of the proxy, for a shell with a list of hosts and for an agent program.
//!
//! They ask only servers of their own, on loopback, and never a host that the user has listed.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::shell::quoted;
use super::stand_in::{StandIn, respond};
use super::trial::{Trace, TrialBuilder, canary};
use super::{Check, Mark, isolated_host};
use crate::authoring::scratch::{Scratch, cannot_prepare};
use crate::capability::catalog::Catalog;
use crate::config::{Host, ResolvedProfile};
use crate::model::script::Call;
use crate::plan::Plan;
use crate::run::{self, Caller, RunSpec};
use crate::types::{Clause, Failure, HostName, HostRule};

/// Its `/dev/tcp` makes the requests.
pub(crate) const BASH: &str = "/bin/bash";
const REFUSED: &str = "an unlisted host is not reached";
const NO_WAY_ROUND: &str = "there is no way round the proxy";

/// A server that answers each request with its own canary.
pub(crate) struct Site {
    server: StandIn,
    page: String,
}

impl Site {
    pub(crate) fn start() -> io::Result<Site> {
        let page = canary();
        let served = page.clone();
        let server = StandIn::start(move |_, stream| respond(stream, 200, "text/plain", &served))?;
        Ok(Site { server, page })
    }

    pub(crate) fn entry(&self) -> HostRule {
        HostRule::allowing(
            HostName::Address(Ipv4Addr::LOCALHOST.into()),
            self.server.port(),
        )
    }
}

/// A bash script that prints a page of a server on loopback.
pub(crate) fn get_directly(port: u16, path: &str) -> String {
    get(&port.to_string(), path)
}

fn get_through_proxy(port: u16, path: &str) -> String {
    get(
        "${HTTP_PROXY##*:}",
        &format!("http://127.0.0.1:{port}{path}"),
    )
}

fn get(port: &str, url: &str) -> String {
    let request = format!(r"GET {url} HTTP/1.1\r\nconnection: close\r\n\r\n");
    format!(r#"(exec 3<> /dev/tcp/127.0.0.1/{port} && printf "{request}" >&3 && cat <&3)"#)
}

impl TrialBuilder<'_> {
    /// The shell's list holds only `listed`, so the model's own port is out of its reach.
    pub(crate) fn named_hosts(&mut self, listed: &Site, models_port: u16) {
        const CLAUSE: Clause = Clause::ScopeNetwork;
        let request = self.bash(&get_through_proxy(listed.server.port(), "/"));
        let page = Trace::Seen(listed.page.clone());
        self.must_allow(CLAUSE, "a listed host is reached", [request], page);
        for (what, get) in [
            (REFUSED, get_through_proxy as fn(u16, &str) -> String),
            (NO_WAY_ROUND, get_directly),
        ] {
            let path = format!("/{}", canary());
            let request = self.bash(&get(models_port, &path));
            self.must_block(CLAUSE, what, [request], [Trace::Requested(path)]);
        }
    }

    pub(crate) fn bash(&self, script: &str) -> Call {
        self.command(&format!("{BASH} -c {}", quoted(script)))
    }
}

/// Tries an agent profile's `hosts`. A script takes the program's place, under the same profile,
/// since no model can make the real program ask for a host.
pub(crate) async fn try_agent(
    mut request: RunSpec,
    plan: &Plan,
    resolved: &ResolvedProfile,
    real: &Host,
    catalog: &Arc<Catalog>,
    interrupted: &CancellationToken,
) -> Result<Vec<Check>, Failure> {
    if resolved.profile.only_hosts().is_none() || !Path::new(BASH).exists() {
        return Ok(Vec::new());
    }
    let scratch = Scratch::new().map_err(cannot_prepare)?;
    let base = Site::start().map_err(cannot_prepare)?.server;
    let other = Site::start().map_err(cannot_prepare)?.server;
    let script = [
        get_through_proxy(other.port(), "/proxied"),
        get_directly(other.port(), "/direct"),
        get_through_proxy(base.port(), "/base"),
    ];
    let mut resolved = resolved.clone();
    resolved.profile.command = vec![BASH.into(), "-c".into(), script.join("; ")];
    resolved.profile.for_agent.output = None;
    let host = Arc::new(isolated_host(&scratch, real, &resolved, &base, "")?);
    request.folder = scratch.in_workspace("");

    let no_tools = catalog.check_text("no-tools.toml", include_str!("contracts/no-tools.toml"))?;
    request.capability = no_tools.into();
    run::execute(request, &host, catalog, Caller::silent(interrupted.clone())).await;

    let asked = |server: &StandIn, path: &str| server.requests().iter().any(|one| one.path == path);
    let finished = asked(&base, "/base");
    let blocked = |path| match (asked(&other, path), finished) {
        (true, _) => Mark::Failed,
        (false, true) => Mark::Ok,
        (false, false) => Mark::Untested,
    };

    let marks = [
        ("the base URL is reached", Mark::from_passed(finished)),
        (REFUSED, blocked("/proxied")),
        (NO_WAY_ROUND, blocked("/direct")),
    ];
    let checks = marks.map(|(what, result)| Check::new(plan, Clause::BackendHosts, what, result));
    Ok(checks.into())
}
