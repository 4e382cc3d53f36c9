//! The HTTP side of a proxy: tunnels and plain requests. Where each goes is a [`Router`]'s choice,
//! and it is asked again for each request of a connection.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;

use crate::types::HostName;

/// More must wait, so that a command cannot use up this program's file descriptors.
const MAX_CONNECTIONS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub host: HostName,
    pub port: u16,
}

impl Destination {
    pub(crate) fn of_url(url: &str) -> Option<Destination> {
        let url = url::Url::parse(url).ok()?;
        Some(Destination {
            host: HostName::parse(url.host_str()?)?,
            port: url.port_or_known_default()?,
        })
    }

    /// The host and port that a request to a proxy names.
    pub(crate) fn of_request(uri: &Uri) -> Option<Destination> {
        let usual_port = match uri.scheme_str() {
            Some("http") => Some(80),
            Some("https") => Some(443),
            _ => None,
        };
        Some(Destination {
            host: HostName::parse(uri.host()?)?,
            port: uri.port_u16().or(usual_port)?,
        })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(crate) type Stream = Box<dyn Duplex>;

/// An open connection on the way to a target.
pub(crate) enum Route {
    Direct(Stream),
    /// To another proxy, with the login that it wants.
    Proxy(Stream, Option<HeaderValue>),
}

/// The status and the text with which a request is turned down.
pub(crate) struct ProxyRefusal(pub StatusCode, pub String);

impl ProxyRefusal {
    pub(crate) fn unreachable(what: impl fmt::Display, why: impl fmt::Display) -> ProxyRefusal {
        let text = format!("{what} cannot be reached: {why}");
        ProxyRefusal(StatusCode::BAD_GATEWAY, text)
    }
}

pub(crate) trait Router: Send + Sync + 'static {
    /// `is_tunnel` tells a `CONNECT` from a plain request.
    fn open(
        &self,
        target: &Destination,
        is_tunnel: bool,
    ) -> impl Future<Output = Result<Route, ProxyRefusal>> + Send;
}

pub(crate) trait ClientListener: Send + 'static {
    fn next(&mut self) -> impl Future<Output = io::Result<Stream>> + Send;
}

impl ClientListener for TcpListener {
    async fn next(&mut self) -> io::Result<Stream> {
        let (stream, _) = self.accept().await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(stream))
    }
}

impl ClientListener for UnixListener {
    async fn next(&mut self) -> io::Result<Stream> {
        Ok(Box::new(self.accept().await?.0))
    }
}

/// Serves the listener's clients. Dropping the future ends all their connections.
pub(crate) async fn serve(mut listener: impl ClientListener, router: Arc<impl Router>) {
    let mut clients = JoinSet::new();
    loop {
        // A client that has left counts until it is joined here.
        if clients.len() == MAX_CONNECTIONS {
            clients.join_next().await;
        }
        if let Ok(client) = listener.next().await {
            clients.spawn(serve_client(client, router.clone()));
        } else {
            // A client gave up, or descriptors are short. Both pass.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

type ProxyReply = Response<Either<Incoming, Full<Bytes>>>;
/// Both ends of a tunnel. The client's can be had once its `CONNECT` has been answered.
type GrantedTunnel = Mutex<Option<(OnUpgrade, Stream)>>;

async fn serve_client(client: Stream, router: Arc<impl Router>) {
    let granted = GrantedTunnel::default();
    let service = hyper::service::service_fn(|request| async {
        let reply = answer(request, &*router, &granted).await;
        Ok::<_, Infallible>(reply.unwrap_or_else(|ProxyRefusal(status, text)| {
            own_reply(status, format!("yori-code: {text}\n"))
        }))
    });
    let _ = hyper::server::conn::http1::Builder::new()
        .half_close(true)
        .serve_connection(TokioIo::new(client), service)
        .with_upgrades()
        .await;
    if let Ok(Some((client, mut server))) = granted.into_inner()
        && let Ok(client) = client.await
    {
        let _ = copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
    }
}

fn own_reply(status: StatusCode, text: String) -> ProxyReply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}

async fn answer(
    request: Request<Incoming>,
    router: &impl Router,
    granted: &GrantedTunnel,
) -> Result<ProxyReply, ProxyRefusal> {
    let is_tunnel = request.method() == Method::CONNECT;
    let is_proxy_request = is_tunnel || request.uri().scheme_str() == Some("http");
    let target = match Destination::of_request(request.uri()) {
        Some(target) if is_proxy_request => target,
        _ => {
            let text = "this proxy takes CONNECT HOST:PORT, or a whole http:// URL";
            return Err(ProxyRefusal(StatusCode::BAD_REQUEST, text.into()));
        }
    };
    let route = router.open(&target, is_tunnel).await?;
    if !is_tunnel {
        return pass_on(request, &target, route).await;
    }
    let server = tunnel(&target, route).await?;
    *granted.lock().expect("nothing panics with it") = Some((hyper::upgrade::on(request), server));
    Ok(own_reply(StatusCode::OK, String::new()))
}

/// A connection to the target itself.
pub(crate) async fn tunnel(target: &Destination, route: Route) -> Result<Stream, ProxyRefusal> {
    let (proxy, login) = match route {
        Route::Direct(server) => return Ok(server),
        Route::Proxy(proxy, login) => (proxy, login),
    };
    let mut request = Request::connect(target.to_string()).header(header::HOST, target.to_string());
    if let Some(login) = login {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let request = request.body(Empty::<Bytes>::new());
    let response = send(request.expect("a host is plain ASCII"), proxy, target).await?;
    if !response.status().is_success() {
        let text = format!("the tunnel to {target} was turned down");
        return Err(ProxyRefusal(response.status(), text));
    }
    match hyper::upgrade::on(response).await {
        Ok(server) => Ok(Box::new(TokioIo::new(server))),
        Err(error) => Err(ProxyRefusal::unreachable(target, error)),
    }
}

/// Sends a plain request on. Its URL and `Host` are written anew, so that whoever reads them next
/// finds the host that was judged.
async fn pass_on(
    mut request: Request<Incoming>,
    target: &Destination,
    route: Route,
) -> Result<ProxyReply, ProxyRefusal> {
    let authority = match target.port {
        80 => target.host.to_string(),
        _ => target.to_string(),
    };
    let mut url = request.uri().path().to_owned();
    if let Some(query) = request.uri().query() {
        url = format!("{url}?{query}");
    }
    let headers = request.headers_mut();
    remove_headers_of_this_hop(headers);
    let host = HeaderValue::from_str(&authority).expect("a host is plain ASCII");
    headers.insert(header::HOST, host);
    let server = match route {
        Route::Direct(server) => server,
        Route::Proxy(proxy, login) => {
            url = format!("http://{authority}{url}");
            if let Some(login) = login {
                headers.insert(header::PROXY_AUTHORIZATION, login);
            }
            proxy
        }
    };
    *request.uri_mut() = url
        .parse()
        .map_err(|error| ProxyRefusal::unreachable(target, error))?;
    let mut response = send(request, server, target).await?;
    remove_headers_of_this_hop(response.headers_mut());
    Ok(response.map(Either::Left))
}

async fn send<B>(
    request: Request<B>,
    to: Stream,
    target: &Destination,
) -> Result<Response<Incoming>, ProxyRefusal>
where
    B: Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let broke = |error| ProxyRefusal::unreachable(target, error);
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(to))
        .await
        .map_err(broke)?;
    // The task ends when nothing waits for the response or its body any more.
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(broke)
}

fn remove_headers_of_this_hop(headers: &mut HeaderMap) {
    for name in [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "upgrade",
    ] {
        headers.remove(name);
    }
}
