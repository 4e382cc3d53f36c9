//! The proxy's end inside a Linux sandbox. This program starts there, listens on the sandbox's own
//! loopback, and then runs the command.
//!
//! It has no more rights than the command, and decides nothing: all that leaves goes to the socket.

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream, UnixStream};

use super::forward::{self, ClientListener, Destination, ProxyRefusal, Route, Router};
use crate::base::process::{Env, exit_code};
use crate::types::{HostName, LOCALHOST_ADDRESSES};

/// The first argument with which this program is started as the bridge.
pub(crate) const FLAG: &str = "--proxy-bridge";

/// Serves the proxy, and names it in `env`. It also serves each of `ports` as that port of the
/// machine's `localhost`, since a database's client knows no proxy.
pub(crate) async fn listen(socket: &Path, ports: &OsStr, env: &mut Env) -> io::Result<()> {
    let bridge = Arc::new(Bridge {
        socket: socket.into(),
    });
    for port in ports.to_string_lossy().split(',').flat_map(str::parse) {
        for address in LOCALHOST_ADDRESSES {
            // A port below 1024 cannot be had, and there may be no IPv6. The proxy still serves it.
            if let Ok(listener) = TcpListener::bind((address, port)).await {
                tokio::spawn(bridge.clone().serve_port(listener, port));
            }
        }
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    super::point_at(listener.local_addr()?.port(), "", env);
    tokio::spawn(forward::serve(listener, bridge));
    Ok(())
}

/// Takes the arguments that follow [`FLAG`], and gives the command's exit code.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(args: &[OsString], mut env: Env) -> io::Result<u8> {
    let [socket, ports, program, args @ ..] = args else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    listen(socket.as_ref(), ports, &mut env).await?;
    let mut command = tokio::process::Command::new(program);
    let status = command.args(args).envs(env.iter()).status().await;
    let cannot_run = |error| io::Error::other(format!("cannot run {}: {error}", program.display()));
    status.map(exit_code).map_err(cannot_run)
}

struct Bridge {
    /// The proxy's.
    socket: PathBuf,
}

impl Router for Bridge {
    async fn open(&self, target: &Destination, _is_tunnel: bool) -> Result<Route, ProxyRefusal> {
        // A server that the command started itself, as a test suite does, is in the sandbox.
        if target.host.is_loopback()
            && let Ok(server) = TcpStream::connect(target.to_string()).await
        {
            return Ok(Route::Direct(Box::new(server)));
        }
        self.to_the_proxy().await
    }
}

impl Bridge {
    async fn to_the_proxy(&self) -> Result<Route, ProxyRefusal> {
        match UnixStream::connect(&self.socket).await {
            Ok(proxy) => Ok(Route::Proxy(Box::new(proxy), None)),
            Err(error) => Err(ProxyRefusal::unreachable("the proxy", error)),
        }
    }

    async fn serve_port(self: Arc<Self>, mut listener: TcpListener, port: u16) {
        while let Ok(mut client) = listener.next().await {
            let bridge = self.clone();
            tokio::spawn(async move {
                let host = HostName::Name("localhost".into());
                if let Ok(route) = bridge.to_the_proxy().await
                    && let Ok(mut server) =
                        forward::tunnel(&Destination { host, port }, route).await
                {
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
                }
            });
        }
    }
}
