//! One request to a provider, with bounded retries.

use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Client, Url, redirect};
use serde_json::Value;

use super::rejection::Rejection;
use super::{ModelInput, Reply, Stop, Wire, sse};
use crate::base::text::without_secrets;
use crate::types::Failure;

const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_TOTAL_WAIT: Duration = Duration::from_secs(180);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// A key and the variable that it came from. It has no `Debug`, so that it cannot be printed.
#[derive(Clone)]
pub struct Credential {
    pub variable: String,
    pub value: String,
}

pub struct Endpoint {
    pub(super) wire: Wire,
    pub(super) model: String,
    base_url: Url,
    credential: Option<Credential>,
    client: Client,
}

impl Endpoint {
    pub fn new(
        wire: Wire,
        base_url: &str,
        model: &str,
        credential: Option<Credential>,
    ) -> Result<Endpoint, Failure> {
        let base_url = Url::parse(base_url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url
            .ok_or_else(|| Failure::refused("the base URL must start with http:// or https://"))?;
        if let Some(key) = credential
            .as_ref()
            .filter(|key| !key.value.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(Failure::refused(format!(
                "{} holds a space or another character that no key has",
                key.variable
            )));
        }
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but the alternative is a long C build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut client = Client::builder().redirect(redirect::Policy::none());
        client = client
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(IDLE_TIMEOUT);
        if base_url.scheme() == "http" {
            // Loading the system's certificates takes longer than the rest of a short run.
            client = client.tls_certs_only([]);
        }
        if matches!(
            base_url.host_str(),
            Some("localhost" | "127.0.0.1" | "[::1]")
        ) {
            client = client.no_proxy();
        }
        let client = client
            .build()
            .map_err(|error| Failure::refused(format!("cannot set up HTTPS: {}", cause(error))))?;
        Ok(Endpoint {
            wire,
            model: model.into(),
            base_url,
            credential,
            client,
        })
    }

    /// Servers that people run themselves may drop part of a prompt and still answer 200.
    pub(super) fn may_truncate(&self) -> bool {
        matches!(self.wire, Wire::Openai | Wire::Ollama)
            && self.base_url.host_str() != Some("api.openai.com")
    }

    pub(super) async fn send(
        &self,
        request: &ModelInput<'_>,
        paused: Option<&Value>,
        on_retry: &(dyn Fn(&str, Duration) + Sync),
    ) -> Result<Reply, Failure> {
        let body = self.wire.dialect().body(request).to_string();
        let keys: Vec<_> = self
            .credential
            .iter()
            .map(|key| key.value.clone())
            .collect();
        let (mut retries, mut waited) = (0, Duration::ZERO);
        loop {
            let mut accepted = false;
            let mut rejection = match self.attempt(body.clone(), paused, &mut accepted).await {
                Ok(reply) => return Ok(reply),
                Err(rejection) => rejection,
            };
            rejection.failure.message = without_secrets(&rejection.failure.message, &keys);
            if accepted && rejection.retries > 0 {
                return Ok(Reply {
                    stop: Stop::Lost(rejection.failure),
                    ..Reply::default()
                });
            }
            let backoff = Duration::from_millis(fastrand::u64(375..=500) << retries);
            let wait = rejection.wait.unwrap_or(backoff);
            if retries >= rejection.retries {
                return Err(rejection.failure);
            }
            if waited.saturating_add(wait) > MAX_TOTAL_WAIT {
                return Err(rejection.failure.hint(format!(
                    "the server asks for a wait of {} s; try again then",
                    wait.as_secs()
                )));
            }
            on_retry(&rejection.failure.message, wait);
            tokio::time::sleep(wait).await;
            (retries, waited) = (retries + 1, waited + wait);
        }
    }

    async fn attempt(
        &self,
        body: String,
        paused: Option<&Value>,
        accepted: &mut bool,
    ) -> Result<Reply, Rejection> {
        let (dialect, credential) = (self.wire.dialect(), self.credential.as_ref());
        let url = format!(
            "{}{}",
            self.base_url.as_str().trim_end_matches('/'),
            dialect.path(&self.model)
        );
        let mut request = self
            .client
            .post(url)
            .header("content-type", "application/json")
            .body(body);
        for (name, value) in dialect.headers(credential) {
            let mut value = HeaderValue::try_from(value).expect("keys are checked to be printable");
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let mut response = request
            .send()
            .await
            .map_err(|error| self.transport_fault(error))?;
        *accepted = response.status().is_success();
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.transport_fault(error))?
        {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err(Rejection::new(
                    format!(
                        "the reply is larger than the limit of {} MiB",
                        MAX_REPLY_BYTES >> 20
                    ),
                    0,
                ));
            }
        }
        if !response.status().is_success() {
            return Err(Rejection::of_response(
                response.status().as_u16(),
                response.headers(),
                &body,
                credential,
            ));
        }
        let events = sse::events(&body).ok_or_else(|| {
            Rejection::new(
                "the reply is malformed: it is not a stream of JSON events",
                2,
            )
        })?;
        if let Some(error) = events.iter().find_map(Rejection::error_in) {
            return Err(Rejection::in_stream(error, credential));
        }
        dialect.reply(events, paused).ok_or_else(|| {
            Rejection::new("the reply was cut: its stream ended with no stop reason", 2)
        })
    }

    fn transport_fault(&self, error: reqwest::Error) -> Rejection {
        let origin = self.base_url.origin().ascii_serialization();
        if error.is_connect() {
            let mut rejection =
                Rejection::new(format!("cannot reach {origin}: {}", cause(error)), 1);
            rejection.failure.hint = Some(
                "check the network and the base URL, and that a local server is running".into(),
            );
            return rejection;
        }
        Rejection::new(
            format!("the connection to {origin} broke: {}", cause(error)),
            2,
        )
    }
}

/// The innermost cause, which names the fault and not the URL.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    chain.last().map(ToString::to_string).unwrap_or_default()
}
