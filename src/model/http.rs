//! One request to a provider, with bounded retries.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Client, Response, Url, redirect};

use super::rejection::Rejection;
use super::wire::ModelInput;
use super::{Credential, Login, Reply, Stop, Wire, sse};
use crate::base::text::without_secrets;
use crate::types::Failure;

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_TOTAL_WAIT: Duration = Duration::from_secs(180);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// Is told the reason for each retry, and the wait before it.
pub type OnRetry<'a> = &'a (dyn Fn(&str, Duration) + Sync);

/// Where an API is, and how to log in to it.
pub struct Address {
    pub base_url: String,
    pub login: Option<Login>,
    /// The server may drop part of a prompt and still answer 200.
    pub may_truncate: bool,
}

/// One model, in one wire format, at one address.
pub struct Endpoint {
    pub(super) wire: Wire,
    pub(super) model: String,
    pub(super) may_truncate: bool,
    base_url: Url,
    key: Option<Credential>,
    key_header: Option<(String, HeaderValue)>,
    client: Client,
}

impl Endpoint {
    pub fn new(wire: Wire, address: Address, model: &str) -> Result<Endpoint, Failure> {
        let base_url = match Url::parse(&address.base_url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => url,
            _ => {
                return Err(Failure::refused(
                    "the base URL must start with http:// or https://",
                ));
            }
        };
        Ok(Endpoint {
            wire,
            model: model.into(),
            may_truncate: address.may_truncate,
            key_header: address.login.as_ref().map(Login::to_header).transpose()?,
            key: address.login.map(|login| login.key),
            client: client_for(&base_url)?,
            base_url,
        })
    }

    pub(super) async fn send(
        &self,
        input: &ModelInput<'_>,
        on_retry: OnRetry<'_>,
    ) -> Result<Reply, Failure> {
        let body = self.wire.format.body(input).to_string();
        let mut retries = 0;
        let mut waited = Duration::ZERO;
        loop {
            let (was_accepted, outcome) = match self.post(body.clone()).await {
                Ok(response) => (
                    response.status().is_success(),
                    self.read_reply(response, input).await,
                ),
                Err(rejection) => (false, Err(rejection)),
            };
            let mut rejection = match outcome {
                Ok(reply) => return Ok(reply),
                Err(rejection) => rejection,
            };
            if let Some(key) = &self.key {
                let keys = std::slice::from_ref(&key.value);
                rejection.failure.message = without_secrets(&rejection.failure.message, keys);
            }
            if was_accepted && rejection.retries > 0 {
                return Ok(Reply {
                    stop: Stop::Lost(rejection.failure),
                    ..Reply::default()
                });
            }
            if retries >= rejection.retries {
                return Err(rejection.failure);
            }
            let backoff = Duration::from_millis(fastrand::u64(375..=500) << retries);
            let wait = rejection.wait.unwrap_or(backoff);
            if waited.saturating_add(wait) > MAX_TOTAL_WAIT {
                let seconds = wait.as_secs();
                let hint = format!("the server asks for a wait of {seconds} s; try again then");
                return Err(rejection.failure.hint(hint));
            }
            retries += 1;
            waited += wait;
            tracing::debug!(retries, ?wait, "retrying a request");
            on_retry(&rejection.failure.message, wait);
            tokio::time::sleep(wait).await;
        }
    }

    async fn post(&self, body: String) -> Result<Response, Rejection> {
        tracing::debug!(
            origin = self.origin(),
            wire = ?self.wire,
            model = self.model,
            bytes = body.len(),
            "sending a request"
        );
        let base = self.base_url.as_str().trim_end_matches('/');
        let url = format!("{base}{}", self.wire.format.path(&self.model));
        let mut request = self
            .client
            .post(url)
            .header("content-type", "application/json");
        for (name, value) in self.wire.format.headers() {
            request = request.header(*name, *value);
        }
        if let Some((name, value)) = &self.key_header {
            request = request.header(name, value);
        }
        let sent = request.body(body).send().await;
        sent.map_err(|error| self.transport_fault(error))
    }

    async fn read_reply(
        &self,
        mut response: Response,
        input: &ModelInput<'_>,
    ) -> Result<Reply, Rejection> {
        let status = response.status();
        tracing::debug!(status = status.as_u16(), "the server answered");
        let body = self.read_body(&mut response).await?;
        let key = self.key.as_ref();
        if !status.is_success() {
            return Err(Rejection::of_response(
                status.as_u16(),
                response.headers(),
                &body,
                key,
            ));
        }
        let Some(events) = sse::events(&body) else {
            return Err(Rejection::new(
                "the reply is malformed: it is not a stream of JSON events",
                2,
            ));
        };
        if let Some(error) = events.iter().find_map(Rejection::error_in) {
            return Err(Rejection::in_stream(error, key));
        }
        self.wire.format.reply(&events, input).ok_or_else(|| {
            Rejection::new("the reply was cut: its stream ended with no stop reason", 2)
        })
    }

    async fn read_body(&self, response: &mut Response) -> Result<Vec<u8>, Rejection> {
        let broke = |error| self.transport_fault(error);
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broke)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                let limit = MAX_REPLY_BYTES >> 20;
                let message = format!("the reply is larger than the limit of {limit} MiB");
                return Err(Rejection::new(message, 0));
            }
        }
        Ok(body)
    }

    /// The scheme, host and port, without any password that the URL holds.
    fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    fn transport_fault(&self, error: reqwest::Error) -> Rejection {
        let origin = self.origin();
        if !error.is_connect() {
            return Rejection::new(
                format!("the connection to {origin} broke: {}", cause(error)),
                2,
            );
        }
        let mut rejection = Rejection::new(format!("cannot reach {origin}: {}", cause(error)), 1);
        let hint = "check the network and the base URL, and that a local server is running";
        rejection.failure.hint = Some(hint.into());
        rejection
    }
}

fn client_for(url: &Url) -> Result<Client, Failure> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but the alternative is a long C build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = Client::builder()
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(IDLE_TIMEOUT);
    if url.scheme() == "http" {
        // Skip the system's certificates: loading them takes longer than the rest of a short run.
        client = client.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        client = client.no_proxy();
    }
    client
        .build()
        .map_err(|error| Failure::refused(format!("cannot set up HTTPS: {}", cause(error))))
}

/// The innermost cause, which names the fault and not the URL.
fn cause(error: reqwest::Error) -> String {
    let mut innermost: &dyn std::error::Error = &error.without_url();
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    innermost.to_string()
}
