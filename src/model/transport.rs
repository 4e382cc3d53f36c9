//! The HTTP client for an address, and what its faults mean.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, Url, redirect};

use super::rejection::Rejection;
use crate::base::address::is_private;
use crate::types::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// How the names end that only this machine or its own network can resolve.
const LOCAL_ENDINGS: &[&str] = &[
    ".localhost",
    ".local",
    ".lan",
    ".home.arpa",
    ".docker.internal",
    ".containers.internal",
];

/// Whether the address is this machine's, or in its own network.
pub(crate) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => is_private(address),
        Err(_) => !host.contains('.') || LOCAL_ENDINGS.iter().any(|end| host.ends_with(end)),
    }
}

pub(crate) fn client_for(url: &Url, redirects: redirect::Policy) -> Result<Client, Failure> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the alternative is a long C build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = Client::builder()
        // Common firewall rules refuse a request that has none.
        .user_agent(concat!("yori-code/", env!("CARGO_PKG_VERSION")))
        .redirect(redirects)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(IDLE_TIMEOUT);
    if url.scheme() == "http" {
        // Skip the system's certificates: loading them takes longer than the rest of a short run.
        client = client.tls_certs_only([]);
    }
    if is_local(url) {
        client = client.no_proxy();
    }
    client.build().map_err(|error| {
        Failure::refused(format!("cannot set up HTTPS: {}", cause(error))).hint(TRUST_HINT)
    })
}

const TRUST_HINT: &str = "if your network or this server has its own certificate authority, \
    set SSL_CERT_FILE to a PEM file that holds its certificate";

/// `origin` names the server, without any password that its URL holds.
pub(crate) fn fault(error: reqwest::Error, origin: &str) -> Rejection {
    if !error.is_connect() {
        let message = format!("the connection to {origin} broke: {}", cause(error));
        return Rejection::new(message, 2);
    }
    let (retries, hint) = if is_bad_certificate(&error) {
        (0, TRUST_HINT)
    } else {
        let hint = "check the network and the base URL, and that a local server is running";
        (1, hint)
    };
    let message = format!("cannot reach {origin}: {}", cause(error));
    let mut rejection = Rejection::new(message, retries);
    rejection.failure.hint = Some(hint.into());
    rejection
}

fn is_bad_certificate(error: &(dyn Error + 'static)) -> bool {
    // An I/O error's `source` passes over the error that it wraps.
    if let Some(wrapped) = error.downcast_ref().and_then(std::io::Error::get_ref) {
        return is_bad_certificate(wrapped);
    }
    matches!(
        error.downcast_ref(),
        Some(rustls::Error::InvalidCertificate(_))
    ) || error.source().is_some_and(is_bad_certificate)
}

/// The innermost cause, which names the fault and not the URL.
fn cause(error: reqwest::Error) -> String {
    let mut innermost: &dyn Error = &error.without_url();
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machine_and_its_network_are_local() {
        let local = "localhost 127.0.0.2 0.0.0.0 [::] [::1] [::ffff:10.0.0.1] 192.168.1.5 \
            172.20.0.2 100.100.1.1 [fd00::1] gpu-box mac.local host.docker.internal";
        let remote = "api.openai.com localhost.example.org 192.0.2.1 [2001:db8::1]";
        for (hosts, expected) in [(local, true), (remote, false)] {
            for host in hosts.split(' ') {
                let url = Url::parse(&format!("http://{host}")).unwrap();
                assert_eq!(is_local(&url), expected, "{host}");
            }
        }
    }
}
