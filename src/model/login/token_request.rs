//! One request to a service that hands out keys.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, Request, Url, redirect};
use serde_json::Value;

use crate::base::text::{clip, without_secrets};
use crate::model::{header_map, transport};
use crate::types::Failure;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct TokenRequest {
    pub request: Request,
    /// What it carries that no message may quote, should the service repeat it.
    pub secrets: Vec<String>,
    client: Client,
    origin: String,
}

impl TokenRequest {
    pub(super) fn new(
        method: Method,
        address: &str,
        headers: &[(&str, &str)],
    ) -> Result<TokenRequest, Failure> {
        let url = Url::parse(address)
            .map_err(|error| Failure::refused(format!("a login's address is faulty: {error}")))?;
        let origin = url.origin().ascii_serialization();
        let client = transport::client_for(&url, redirect::Policy::none())?;
        let checked = header_map(headers)
            .map_err(|why| Failure::refused(format!("cannot ask {origin}: {}", why.message)))?;
        let request = client.request(method, url).headers(checked);
        let request = request.timeout(TIME_LIMIT).build();
        // A header's value is a secret, and so is each of its words, since a scheme such as `Bearer`
        // may stand before the secret itself.
        let values = headers.iter().map(|(_, value)| *value);
        let words = values.clone().flat_map(|value| value.split(' '));
        Ok(TokenRequest {
            request: request.map_err(|error| *transport::fault(error, &origin).failure)?,
            secrets: values.chain(words).map(String::from).collect(),
            client,
            origin,
        })
    }

    pub(super) fn with_body(mut self, content_type: &'static str, body: String) -> TokenRequest {
        let content_type = HeaderValue::from_static(content_type);
        self.request
            .headers_mut()
            .insert(CONTENT_TYPE, content_type);
        *self.request.body_mut() = Some(body.into());
        self
    }

    pub(super) fn form(address: &str, fields: &[(&str, &str)]) -> Result<TokenRequest, Failure> {
        let mut post = TokenRequest::new(Method::POST, address, &[])?;
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        for (name, value) in fields {
            form.append_pair(name, value);
            if ["secret", "token", "Token", "assertion"]
                .iter()
                .any(|end| name.ends_with(end))
            {
                post.secrets.push(value.to_string());
            }
        }
        Ok(post.with_body("application/x-www-form-urlencoded", form.finish()))
    }

    /// Sends it, and gives the body of a successful answer.
    pub(super) async fn text(self) -> Result<String, Failure> {
        let origin = &self.origin;
        let broke = |error| *transport::fault(error, origin).failure;
        let response = self.client.execute(self.request).await.map_err(broke)?;
        let status = response.status();
        let body = response.text().await.map_err(broke)?;
        if status.is_success() {
            return Ok(body);
        }
        let said = without_secrets(&body, &self.secrets);
        let (status, said) = (status.as_u16(), clip(said.trim(), 600));
        Err(Failure::refused(format!(
            "{origin} answered HTTP {status}: {said}"
        )))
    }

    /// Sends it, and gives one field of the answer.
    pub(super) async fn field(self, name: &str) -> Result<String, Failure> {
        let source = format!("the answer of {}", self.origin);
        field_of(&self.text().await?, name, &source)
    }
}

/// A failure names the `source` of the JSON and never quotes it, since it may hold a key.
pub(super) fn field_of(json: &str, name: &str, source: &str) -> Result<String, Failure> {
    let fields = serde_json::from_str(json).unwrap_or(Value::Null);
    let missing = || Failure::refused(format!("{source} has no `{name}`"));
    fields[name].as_str().map(String::from).ok_or_else(missing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_in_the_address_is_sent_and_a_whole_header_is_a_secret() {
        let headers = [("x-pass", "correct horse my pass")];
        let get = TokenRequest::new(Method::GET, "http://a:b@127.0.0.1/", &headers).unwrap();
        assert_eq!(get.request.headers()["authorization"], "Basic YTpi");
        let said = without_secrets("bad correct horse my pass", &get.secrets);
        assert!(!said.contains("horse"), "{said}");
    }
}
