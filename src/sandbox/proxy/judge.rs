//! Decides whether a connection may be made, and makes it.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use hyper::{StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::forward::{Destination, ProxyRefusal, Route, Router, Stream};
use crate::base::address::{is_own, is_private};
use crate::base::process::Env;
use crate::types::{HostName, HostRule, LOCALHOST_ADDRESSES};

/// Of the hosts that one program was refused, only so many are kept.
const MAX_REFUSED: usize = 100;
const CONNECTING: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried too, as where IPv6 leads nowhere.
const HEAD_START: Duration = Duration::from_millis(250);
/// Behind a proxy, this machine may have no name server that answers.
const LOOKUP_BEHIND_A_PROXY: Duration = Duration::from_secs(2);

/// What a sandbox may reach.
pub(crate) struct Allowed {
    pub hosts: Vec<HostRule>,
    /// The user's own base URLs, which may lead to any address.
    pub base_urls: Vec<Destination>,
    /// Where the user lists the hosts, in words. `None` if that is with `--allow-host`.
    pub field: Option<String>,
}

impl Allowed {
    fn how_to_add(&self, entry: &HostRule) -> String {
        match &self.field {
            Some(field) => format!("add \"{entry}\" to {field}"),
            None => format!("pass --allow-host {entry}"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct RefusedHost {
    pub target: Destination,
    /// It names the field that would allow it.
    pub why: String,
}

pub(crate) struct HostJudge {
    allowed: Allowed,
    /// The user's own proxy, or what is wrong with its setting.
    upstream: Result<Matcher, String>,
    addresses: Mutex<HashMap<String, Vec<IpAddr>>>,
    refused: Mutex<Vec<RefusedHost>>,
}

impl HostJudge {
    pub(crate) fn new(allowed: Allowed, users: &Env) -> HostJudge {
        let setting = |name: &str| {
            let value = users.get(name).or(users.get(&name.to_lowercase()));
            value.unwrap_or_default().to_owned()
        };
        let upstream = Matcher::builder()
            .all(setting("ALL_PROXY"))
            .http(setting("HTTP_PROXY"))
            .https(setting("HTTPS_PROXY"))
            .no(setting("NO_PROXY"))
            .build_strict();
        HostJudge {
            allowed,
            upstream: upstream.map_err(|error| error.to_string()),
            addresses: Mutex::default(),
            refused: Mutex::default(),
        }
    }

    pub(crate) fn take_refused(&self) -> Vec<RefusedHost> {
        std::mem::take(&mut self.refused.lock().expect("nothing panics with it"))
    }

    /// The ports of the entries `localhost:PORT`.
    pub(crate) fn localhost_ports(&self) -> Vec<u16> {
        let mut ports = Vec::new();
        for rule in &self.allowed.hosts {
            if rule.host.is_localhost() {
                ports.extend(rule.port);
            }
        }
        ports
    }

    /// Whether `localhost` is listed with no port.
    pub(crate) fn lists_bare_localhost(&self) -> bool {
        let mut rules = self.allowed.hosts.iter();
        rules.any(|rule| rule.host.is_localhost() && rule.port.is_none())
    }

    fn lists(&self, host: &HostName, port: u16) -> bool {
        let mut rules = self.allowed.hosts.iter();
        rules.any(|rule| rule.allows(host, port))
    }

    fn refuse(&self, target: &Destination, why: String) -> ProxyRefusal {
        let mut refused = self.refused.lock().expect("nothing panics with it");
        if refused.len() < MAX_REFUSED && !refused.iter().any(|known| known.target == *target) {
            refused.push(RefusedHost {
                target: target.clone(),
                why: why.clone(),
            });
        }
        ProxyRefusal(StatusCode::FORBIDDEN, why)
    }

    /// Those of a listed target's addresses that may be connected to. It is refused if it has
    /// only others.
    fn usable(
        &self,
        target: &Destination,
        found: &[IpAddr],
    ) -> Result<Vec<SocketAddr>, ProxyRefusal> {
        let mut usable = Vec::new();
        for address in found {
            let socket = SocketAddr::new(*address, target.port);
            let is_named = self.allowed.base_urls.contains(target)
                || self.lists(&HostName::Address(*address), target.port);
            if is_named || !(is_private(*address) || is_own(socket)) {
                usable.push(socket);
            }
        }
        if usable.is_empty()
            && let Some(address) = found.first()
        {
            let entry = HostRule::allowing(HostName::Address(*address), target.port);
            let remedy = self.allowed.how_to_add(&entry);
            let why =
                format!("{target} leads to a private or local address; to allow that, {remedy}");
            return Err(self.refuse(target, why));
        }
        Ok(usable)
    }

    /// Looks a name up once, so that the address that is judged is the one that is connected to.
    async fn resolve(&self, host: &HostName, is_behind_a_proxy: bool) -> Vec<IpAddr> {
        let name = match host {
            HostName::Address(address) => return vec![*address],
            _ if host.is_localhost() => return LOCALHOST_ADDRESSES.into(),
            _ => host.to_string(),
        };
        let known = || self.addresses.lock().expect("nothing panics with it");
        if let Some(addresses) = known().get(&name) {
            return addresses.clone();
        }
        let patience = if is_behind_a_proxy {
            LOOKUP_BEHIND_A_PROXY
        } else {
            CONNECTING
        };
        let mut addresses = Vec::new();
        if let Ok(Ok(found)) = timeout(patience, lookup_host((name.as_str(), 0))).await {
            addresses.extend(found.map(|address| address.ip().to_canonical()));
        }
        if is_behind_a_proxy || !addresses.is_empty() {
            known().insert(name, addresses.clone());
        }
        addresses
    }

    /// The user's proxy for this target. A local or private address has none, since from the proxy
    /// it may be another machine.
    fn upstream_for(
        &self,
        target: &Destination,
        is_tunnel: bool,
    ) -> Result<Option<Intercept>, ProxyRefusal> {
        let is_near = matches!(target.host, HostName::Address(address) if is_private(address));
        if is_near || target.host.is_localhost() {
            return Ok(None);
        }
        let matcher = self.upstream.as_ref();
        let matcher = matcher.map_err(|why| ProxyRefusal::unreachable("your own proxy", why))?;
        // Some programs tunnel plain HTTP too.
        let is_secure = is_tunnel && target.port != 80;
        let scheme = if is_secure { "https" } else { "http" };
        let url = Uri::try_from(format!("{scheme}://{target}/"));
        let url = url.map_err(|error| ProxyRefusal::unreachable(target, error))?;
        Ok(matcher.intercept(&url))
    }
}

impl Router for HostJudge {
    async fn open(&self, target: &Destination, is_tunnel: bool) -> Result<Route, ProxyRefusal> {
        // This comes before any lookup, which would itself carry the name out.
        if !self.allowed.base_urls.contains(target) && !self.lists(&target.host, target.port) {
            let entry = HostRule::allowing(target.host.clone(), target.port);
            let remedy = self.allowed.how_to_add(&entry);
            let why = format!("{target} is out of reach; to allow it, {remedy}");
            return Err(self.refuse(target, why));
        }
        let upstream = self.upstream_for(target, is_tunnel)?;
        let found = self.resolve(&target.host, upstream.is_some()).await;
        let addresses = self.usable(target, &found)?;
        let Some(upstream) = upstream else {
            return Ok(Route::Direct(connect(target, &addresses).await?));
        };
        let proxy = match Destination::of_request(upstream.uri()) {
            Some(proxy) if upstream.uri().scheme_str() == Some("http") => proxy,
            _ => {
                let why = "its address must start with http://";
                return Err(ProxyRefusal::unreachable("your own proxy", why));
            }
        };
        let found = self.resolve(&proxy.host, false).await;
        let addresses: Vec<_> = found.iter().map(|ip| (*ip, proxy.port).into()).collect();
        let stream = connect(&proxy, &addresses).await?;
        Ok(Route::Proxy(stream, upstream.basic_auth().cloned()))
    }
}

/// Connects to the first of the addresses that answers.
async fn connect(target: &Destination, addresses: &[SocketAddr]) -> Result<Stream, ProxyRefusal> {
    if addresses.is_empty() {
        return Err(ProxyRefusal::unreachable(target, "its name was not found"));
    }
    let attempts = addresses.iter().zip(0..).map(|(address, place)| {
        async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            let stream = timeout(CONNECTING, TcpStream::connect(address)).await??;
            stream.set_nodelay(true)?;
            std::io::Result::Ok(stream)
        }
        .boxed()
    });
    match select_ok(attempts).await {
        Ok((stream, _)) => Ok(Box::new(stream)),
        Err(error) => Err(ProxyRefusal::unreachable(target, error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(url: &str) -> Destination {
        Destination::of_request(&url.parse().unwrap()).unwrap()
    }

    fn judge(hosts: &[&str], users: &[(&str, &str)]) -> HostJudge {
        let allowed = Allowed {
            hosts: hosts.iter().map(|host| host.parse().unwrap()).collect(),
            base_urls: vec![target("https://models.example")],
            field: Some("`scope.network`".into()),
        };
        HostJudge::new(allowed, &users.iter().copied().collect())
    }

    #[test]
    fn a_name_leads_to_a_private_address_only_if_that_is_listed_too() {
        let judge = judge(&["*.example", "10.0.0.5", "10.0.0.6:22"], &[]);
        let usable = |url: &str, found: &[&str]| {
            let found: Vec<_> = found.iter().map(|ip| ip.parse().unwrap()).collect();
            let usable = judge.usable(&target(url), &found).ok()?;
            Some(format!("{usable:?}"))
        };
        assert_eq!(
            usable("https://a.example", &["127.0.0.1", "10.0.0.5"]).unwrap(),
            "[10.0.0.5:443]"
        );
        assert_eq!(
            usable("https://models.example", &["10.0.0.7"]).unwrap(),
            "[10.0.0.7:443]"
        );
        assert!(judge.take_refused().is_empty());
        assert_eq!(usable("https://b.example", &["10.0.0.6", "::1"]), None);
        assert!(
            judge.take_refused()[0]
                .why
                .ends_with("add \"10.0.0.6\" to `scope.network`")
        );
    }

    #[test]
    fn the_users_proxy_is_for_all_but_near_addresses_and_their_exceptions() {
        let users = [
            ("https_proxy", "secure.example:3128"),
            ("HTTP_PROXY", "http://plain.example:3128"),
            ("no_proxy", ".inside.example"),
        ];
        let judge = judge(&[], &users);
        let upstream = |url: &str, is_tunnel| {
            let upstream = judge.upstream_for(&target(url), is_tunnel).ok().unwrap();
            upstream.map(|proxy| proxy.uri().host().unwrap().to_owned())
        };
        assert_eq!(upstream("a.example:443", true).unwrap(), "secure.example");
        assert_eq!(
            upstream("http://a.example", false).unwrap(),
            "plain.example"
        );
        assert_eq!(upstream("a.inside.example:443", true), None);
        assert_eq!(upstream("localhost:5432", true), None);
        assert_eq!(upstream("10.0.0.5:443", true), None);
    }
}
