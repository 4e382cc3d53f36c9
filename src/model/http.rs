//! One request to a provider: paced, logged in, and tried again where that can help.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use reqwest::header::HeaderValue;
use reqwest::{Client, Request, Response, Url};
use serde_json::Value;

use super::limiter::{Limiter, PATIENCE, backoff};
use super::login::{Key, Login};
use super::optional::Concessions;
use super::rejection::{Rejection, Remedy, RequestSender};
use super::wire::ModelInput;
use super::{ApiAddress, Effort, Reply, Stop, sse, transport};
use crate::base::text::without_secrets;
use crate::types::Failure;

const MAX_REPLY_BYTES: usize = 16 << 20;
/// The events that open a stream before the model has produced anything.
const OPENINGS: &[&str] = &[
    "content_block_start",
    "message_start",
    "ping",
    "response.created",
    "response.failed",
    "response.in_progress",
    "response.output_item.added",
];
/// How often a server that has answered before is tried again, which takes about half a minute.
const OUTAGE_RETRIES: u32 = 6;

/// Is told how a request gets on.
pub(crate) trait Observer: Sync {
    /// The request will be sent again after this wait.
    fn retrying(&self, reason: &str, wait: Duration);
    /// The request begins, or ceases, to wait for the server to take requests again.
    fn set_held_up(&self, is_held_up: bool);
    /// The reply's first event has come, so the provider has cached the prompt.
    fn reply_began(&self);
}

/// One model, in one wire format, at one address.
pub(crate) struct Endpoint {
    pub address: ApiAddress,
    pub(super) model: String,
    pub(super) effort: Option<Effort>,
    client: Client,
    pub limiter: Limiter,
    has_answered: AtomicBool,
    /// What was given up in requests that then succeeded. Later requests start from it.
    concessions: Mutex<Concessions>,
}

impl Endpoint {
    pub(crate) fn new(
        address: ApiAddress,
        model: &str,
        effort: Option<Effort>,
    ) -> Result<Endpoint, Failure> {
        Ok(Endpoint {
            model: model.into(),
            effort,
            client: transport::client_for(&address.base_url, reqwest::redirect::Policy::none())?,
            address,
            limiter: Limiter::default(),
            has_answered: AtomicBool::new(false),
            concessions: Mutex::default(),
        })
    }

    pub(super) async fn send(
        &self,
        input: &ModelInput<'_>,
        observer: &dyn Observer,
    ) -> Result<Reply, Failure> {
        let wire = self.address.wire;
        let mut concessions = self.concessions().clone();
        let mut retries = 0;
        let mut has_renewed_key = false;
        loop {
            observer.set_held_up(true);
            let permit = self.limiter.admit().await;
            observer.set_held_up(false);
            let key = self.key().await?;
            let body = concessions.body(wire, input);
            let rejection = match self.exchange(&body, key.as_ref(), input, observer).await {
                Ok(reply) => {
                    permit.succeeded();
                    self.concessions().merge(concessions);
                    return Ok(reply);
                }
                Err(rejection) => rejection,
            };
            // A request that is too long for the window names its cap too, but has its own remedy.
            let cap = (rejection.remedy != Remedy::Shorten).then_some(input.max_output);
            let steps = concessions.next_steps(&rejection.complaint, cap);
            let changes_request = |step: &Concessions| step.body(wire, input) != body;
            if let Some(step) = steps.into_iter().find(changes_request) {
                concessions = step;
                tracing::debug!(?concessions, "sending the request again, with less");
                continue;
            }
            let failure = *rejection.failure;
            match rejection.remedy {
                Remedy::Shorten => {
                    return Ok(Reply::ending(Stop::TooLong(failure, rejection.window)));
                }
                Remedy::SlowDown => {
                    let Some(wait) = permit.pushed_back(rejection.wait) else {
                        return Err(out_of_patience(failure, rejection.wait));
                    };
                    if rejection.may_be_billed {
                        return Ok(Reply::ending(Stop::Lost(failure)));
                    }
                    observer.retrying(&failure.message, wait);
                }
                Remedy::Retry(1..) if rejection.may_be_billed => {
                    return Ok(Reply::ending(Stop::Lost(failure)));
                }
                Remedy::Retry(most) if retries < most => {
                    drop(permit);
                    let wait = rejection.wait.unwrap_or_else(|| backoff(retries));
                    if wait > PATIENCE {
                        return Err(out_of_patience(failure, Some(wait)));
                    }
                    retries += 1;
                    tracing::debug!(retries, ?wait, "retrying a request");
                    observer.retrying(&failure.message, wait);
                    tokio::time::sleep(wait).await;
                }
                Remedy::RenewKey if !has_renewed_key && self.renew(key.as_ref()).await => {
                    has_renewed_key = true;
                }
                Remedy::Retry(_) | Remedy::RenewKey => return Err(failure),
            }
        }
    }

    fn concessions(&self) -> std::sync::MutexGuard<'_, Concessions> {
        self.concessions.lock().expect("nothing panics with it")
    }

    async fn key(&self) -> Result<Option<Key>, Failure> {
        match &self.address.login {
            Some(login) => login.current().await.map(Some),
            None => Ok(None),
        }
    }

    async fn renew(&self, refused: Option<&Key>) -> bool {
        match (&self.address.login, refused) {
            (Some(login), Some(refused)) => login.renew(refused).await,
            _ => false,
        }
    }

    /// Asks for JSON at a path beside the API's own, such as `/props` beside `/v1`.
    pub(super) async fn look_up(
        &self,
        path: &str,
        body: Option<&Value>,
        timeout: Duration,
    ) -> Option<Value> {
        let mut url = self.address.base_url.clone();
        let root = self.address.base_url.path().trim_end_matches('/');
        url.set_path(&format!("{}{path}", root.trim_end_matches("/v1")));
        let key = self.key().await.ok()?;
        let mut request = self.request(url, body.map(Value::to_string), key.as_ref());
        *request.timeout_mut() = Some(timeout);
        let response = self.client.execute(request).await.ok()?;
        let response = response.error_for_status().ok()?;
        serde_json::from_slice(&response.bytes().await.ok()?).ok()
    }

    /// The wire's path goes between the base URL's own path and its query.
    fn url(&self) -> Url {
        let ending = self.address.wire.format().path(&self.model);
        let (path, query) = ending.split_once('?').unwrap_or((&ending, ""));
        let mut url = self.address.base_url.clone();
        self.address.wire.format().join_path(&mut url, path);
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    /// A POST if there is a body, and else a GET.
    fn request(&self, url: Url, body: Option<String>, key: Option<&Key>) -> Request {
        // The builder moves a URL's user and password into a header.
        let request = match body {
            Some(body) => self.client.post(url).body(body),
            None => self.client.get(url),
        };
        let mut request = request.build().expect("a base URL has a host");
        let headers = request.headers_mut();
        headers.insert("content-type", HeaderValue::from_static("application/json"));
        for (name, value) in self.address.wire.format().headers() {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        if let (Some(login), Some(key)) = (&self.address.login, key) {
            login.authorise(&mut request, key);
        }
        request.headers_mut().extend(self.address.headers.clone());
        request
    }

    /// Sends the request once, and reads its reply.
    async fn exchange(
        &self,
        body: &str,
        key: Option<&Key>,
        input: &ModelInput<'_>,
        observer: &dyn Observer,
    ) -> Result<Reply, Rejection> {
        tracing::debug!(
            origin = self.origin(),
            wire = %self.address.wire,
            model = self.model,
            bytes = body.len(),
            "sending a request"
        );
        let request = self.request(self.url(), Some(body.into()), key);
        let sent = self.client.execute(request).await;
        let mut response = sent.map_err(|error| {
            let is_outage = error.is_connect() && self.has_answered.load(Relaxed);
            let mut rejection = transport::fault(error, &self.origin());
            if is_outage {
                rejection.remedy = Remedy::Retry(OUTAGE_RETRIES);
            }
            rejection
        })?;
        self.has_answered.store(true, Relaxed);
        let status = response.status();
        tracing::debug!(status = status.as_u16(), "the server answered");
        let received = self.read_body(&mut response, observer).await;
        let sender = self.sender(key);
        if !status.is_success() {
            let headers = response.headers();
            let status = status.as_u16();
            return Err(Rejection::from_response(
                status, headers, &received?, &sender,
            ));
        }
        let received = received.map_err(Rejection::billed)?;
        let reply = self.parse_reply(&received, input, &sender);
        reply.map_err(|rejection| rejection.with_wait_of(response.headers()))
    }

    fn parse_reply(
        &self,
        body: &[u8],
        input: &ModelInput,
        sender: &RequestSender,
    ) -> Result<Reply, Rejection> {
        let format = self.address.wire.format();
        let broken = |why: &str| Rejection::new(why, 2).billed();
        let events = sse::events(body)
            .ok_or_else(|| broken("the reply is malformed: it is not a stream of JSON events"))?;
        let mut has_output = false;
        // Azure says that a response failed, and only then why.
        let gives_a_reason = |event| format.error_in(event).is_some_and(|error| !error.is_null());
        let has_reason = events.iter().any(gives_a_reason);
        for event in &events {
            if let Some(error) = format.error_in(event)
                && !(error.is_null() && has_reason)
            {
                let mut rejection = Rejection::in_stream(error, sender);
                rejection.may_be_billed = has_output || rejection.remedy != Remedy::SlowDown;
                return Err(rejection);
            }
            has_output |= !is_opening(event);
        }
        let mut reply = format
            .reply(&events, input)
            .ok_or_else(|| broken("the reply was cut: its stream ended with no stop reason"))?;
        if let Stop::Garbled(why) | Stop::CutOff(why) | Stop::Blocked(why) = &mut reply.stop {
            *why = without_secrets(why, &sender.secrets);
        }
        // The run masks the keys that it knows, but has not seen those that were fetched.
        if let Some(login) = &self.address.login {
            reply.text = without_secrets(&reply.text, &login.fetched_secrets());
        }
        Ok(reply)
    }

    async fn read_body(
        &self,
        response: &mut Response,
        observer: &dyn Observer,
    ) -> Result<Vec<u8>, Rejection> {
        let broke = |error| transport::fault(error, &self.origin());
        let mut awaits_first_event = response.status().is_success();
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broke)? {
            body.extend_from_slice(&chunk);
            // Look for the JSON: a gateway sends comments while the provider is still silent.
            if awaits_first_event && chunk.contains(&b'{') {
                awaits_first_event = false;
                observer.reply_began();
            }
            if body.len() > MAX_REPLY_BYTES {
                let limit = MAX_REPLY_BYTES >> 20;
                let message = format!("the reply is larger than the limit of {limit} MiB");
                return Err(Rejection::new(message, 0));
            }
        }
        Ok(body)
    }

    fn sender(&self, key: Option<&Key>) -> RequestSender {
        let mut secrets = key.map(Key::secrets).unwrap_or_default();
        if let Some(login) = &self.address.login {
            secrets.extend(login.fetched_secrets());
        }
        for value in self.address.headers.values() {
            let value = String::from_utf8_lossy(value.as_bytes());
            secrets.push(value.to_string());
            // A server may quote a token without its `Bearer`.
            secrets.extend(value.split_once(' ').map(|(_, token)| token.to_owned()));
        }
        RequestSender {
            key_name: self.address.login.as_ref().map(Login::name),
            secrets,
        }
    }

    /// The scheme, host and port, without any password that the URL holds.
    fn origin(&self) -> String {
        self.address.base_url.origin().ascii_serialization()
    }
}

/// Whether an event only opens a stream. In Chat Completions, that is a role with no content.
fn is_opening(event: &Value) -> bool {
    let only_names_a_role = event["choices"][0]["delta"]
        .as_object()
        .is_some_and(|delta| {
            delta
                .iter()
                .all(|(key, value)| key == "role" || value.is_null() || value == "")
        });
    only_names_a_role || OPENINGS.iter().any(|opening| event["type"] == *opening)
}

fn out_of_patience(failure: Failure, asked: Option<Duration>) -> Failure {
    let minutes = PATIENCE.as_secs() / 60;
    failure.hint(match asked {
        Some(wait) if wait > PATIENCE => {
            let seconds = wait.as_secs();
            format!("the server asks for a wait of {seconds} s; try again then")
        }
        _ => format!(
            "the server has taken no request for about {minutes} minutes; \
             try again later, or choose another --backend"
        ),
    })
}
