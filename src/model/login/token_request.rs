//! One request to a service that hands out keys.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Url, redirect};
use serde_json::Value;

use crate::base::text::{clip, without_secrets};
use crate::model::transport;
use crate::types::Failure;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) fn request(method: Method, address: &str) -> Result<RequestBuilder, Failure> {
    let url = Url::parse(address).map_err(faulty)?;
    let client = transport::client_for(&url, redirect::Policy::none())?;
    Ok(client.request(method, url).timeout(TIME_LIMIT))
}

pub(super) fn post_form(address: &str, form: &[(&str, &str)]) -> Result<RequestBuilder, Failure> {
    let mut encoder = url::form_urlencoded::Serializer::new(String::new());
    let post = request(Method::POST, address)?.body(encoder.extend_pairs(form).finish());
    Ok(post.header(CONTENT_TYPE, "application/x-www-form-urlencoded"))
}

pub(super) fn faulty(why: impl std::fmt::Display) -> Failure {
    Failure::refused(format!("a login's address or header is faulty: {why}"))
}

/// Sends a request, and gives the body of a successful answer. No message quotes the `secrets`
/// that it carries, should the service repeat them.
pub(super) async fn send(request: RequestBuilder, secrets: &[String]) -> Result<String, Failure> {
    let (client, request) = request.build_split();
    let request = request.map_err(|error| faulty(error.without_url()))?;
    let origin = request.url().origin().ascii_serialization();
    let broke = |error| *transport::fault(error, &origin).failure;
    let response = client.execute(request).await.map_err(broke)?;
    let status = response.status();
    let body = response.text().await.map_err(broke)?;
    if status.is_success() {
        return Ok(body);
    }
    let (status, said) = (status.as_u16(), without_secrets(&body, secrets));
    let message = format!(
        "{origin} answered HTTP {status}: {}",
        clip(said.trim(), 600)
    );
    Err(Failure::refused(message))
}

/// One field of a service's JSON. The answer is never quoted, since it may hold a key.
pub(super) fn field(answer: &str, name: &str) -> Result<String, Failure> {
    let answer = serde_json::from_str(answer).unwrap_or(Value::Null);
    let missing = || Failure::refused(format!("the login's service answered with no `{name}`"));
    answer[name].as_str().map(String::from).ok_or_else(missing)
}

/// Posts one of OAuth's forms, and gives the access token.
pub(super) async fn oauth(address: &str, form: &[(&str, &str)]) -> Result<String, Failure> {
    let is_secret = |name: &str| {
        ["secret", "token", "assertion"]
            .iter()
            .any(|end| name.ends_with(end))
    };
    let secrets = form.iter().filter(|(name, _)| is_secret(name));
    let secrets = Vec::from_iter(secrets.map(|(_, value)| value.to_string()));
    field(
        &send(post_form(address, form)?, &secrets).await?,
        "access_token",
    )
}
