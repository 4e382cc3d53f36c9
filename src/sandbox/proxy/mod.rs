//! The only way out of a sandbox that may reach named hosts: an HTTP proxy, outside it.
//!
//! It judges a connection by its host and port, and does not look inside TLS. On Linux the sandbox
//! keeps its closed network, and a [`bridge`] in it leads to the proxy's Unix socket. On macOS the
//! proxy has a port on loopback, and the sandbox may connect only to that.

pub(crate) mod bridge;
mod forward;
mod judge;

use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;

pub(crate) use self::forward::Destination;
use self::judge::HostJudge;
pub(crate) use self::judge::{Allowed, RefusedHost};
use super::{NetworkReach, ON_MACOS, Sandbox, SandboxPolicy};
use crate::base::private::{self, TemporaryFolder};
use crate::base::process::{Env, Launch};

const SOCKET_WITH_MOUNTS: &str = "/.yori/proxy.sock";
/// The variables that name a proxy. The later ones win over a project's own settings file.
const ADDRESS_VARIABLES: &[&str] = &[
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "CARGO_HTTP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

/// Dropping it ends all its connections.
pub(crate) struct Proxy {
    judge: Arc<HostJudge>,
    entrance: Entrance,
    _serving: JoinSet<()>,
}

enum Entrance {
    Socket {
        path: PathBuf,
        _folder: TemporaryFolder,
    },
    Port(u16),
}

impl Proxy {
    /// `users` holds the user's variables, which may name a proxy of their own to go through.
    pub(crate) fn start(allowed: Allowed, users: &Env) -> io::Result<Proxy> {
        let judge = Arc::new(HostJudge::new(allowed, users));
        let mut serving = JoinSet::new();
        let entrance = if ON_MACOS {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            let listener = TcpListener::from_std(listener)?;
            serving.spawn(forward::serve(listener, judge.clone()));
            Entrance::Port(port)
        } else {
            let folder = private::temporary_folder()?;
            let path = folder.path().join("proxy.sock");
            let listener = UnixListener::bind(&path)?;
            serving.spawn(forward::serve(listener, judge.clone()));
            Entrance::Socket {
                path,
                _folder: folder,
            }
        };
        Ok(Proxy {
            judge,
            entrance,
            _serving: serving,
        })
    }

    /// Makes this proxy the launch's only way to the network.
    pub(crate) fn confine(
        &self,
        sandbox: &Sandbox,
        policy: &mut SandboxPolicy,
        launch: &mut Launch,
    ) {
        if let Some([socket, ports]) = self.admit(sandbox, policy, &mut launch.env) {
            // The bridge starts first, and runs the program.
            let program = std::mem::replace(&mut launch.program, sandbox.show_own_program(policy));
            launch
                .args
                .splice(..0, [bridge::FLAG.into(), socket, ports, program.into()]);
        }
    }

    /// Makes this proxy the policy's only way to the network. If the sandbox needs a bridge, it
    /// gives the arguments for [`bridge::listen`].
    pub(super) fn admit(
        &self,
        sandbox: &Sandbox,
        policy: &mut SandboxPolicy,
        env: &mut Env,
    ) -> Option<[OsString; 2]> {
        let mut ports = self.judge.localhost_ports();
        let socket = match &self.entrance {
            Entrance::Socket { path, .. } => path,
            Entrance::Port(port) if self.judge.lists_bare_localhost() => {
                point_at(*port, "localhost,127.0.0.1,::1", env);
                policy.network = NetworkReach::Loopback;
                return None;
            }
            Entrance::Port(port) => {
                point_at(*port, "", env);
                ports.push(*port);
                policy.network = NetworkReach::LocalPorts(ports);
                return None;
            }
        };
        // The bridge sets these for the command. The user's own may hold a password.
        for name in ADDRESS_VARIABLES {
            env.set(*name, "");
        }
        let socket = sandbox.show_read_only(policy, socket, SOCKET_WITH_MOUNTS);
        let mut bridged = Vec::new();
        if sandbox.has_mounts() {
            bridged.extend(ports.iter().map(u16::to_string));
        }
        policy.network = NetworkReach::LocalPorts(ports);
        Some([socket.into(), bridged.join(",").into()])
    }

    /// Each host that was refused since the last call, once.
    pub(crate) fn take_refused(&self) -> Vec<RefusedHost> {
        self.judge.take_refused()
    }
}

/// Tells the usual programs that there is a proxy on this port of loopback, for all hosts but
/// `exceptions`.
fn point_at(port: u16, exceptions: &str, env: &mut Env) {
    for name in ADDRESS_VARIABLES {
        env.set(*name, format!("http://127.0.0.1:{port}"));
    }
    env.set("NO_PROXY", exceptions);
    env.set("no_proxy", exceptions);
    env.set("NODE_USE_ENV_PROXY", "1");
    // Java reads none of these variables.
    let java = format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttp.nonProxyHosts= \
         -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true"
    );
    for name in ["MAVEN_OPTS", "GRADLE_OPTS"] {
        let options = format!("{} {java}", env.get(name).unwrap_or_default());
        env.set(name, options);
    }
}
