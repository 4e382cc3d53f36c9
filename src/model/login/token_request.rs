//! One request to a service that hands out keys.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Method, Request, Url, redirect};
use serde_json::Value;

use crate::base::text::{clip, without_secrets};
use crate::model::transport;
use crate::types::Failure;

const TIME_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct TokenRequest {
    pub request: Request,
    client: Client,
    /// What it carries that no message may quote, should the service repeat it.
    secrets: Vec<String>,
}

impl TokenRequest {
    pub(super) fn new(method: Method, address: &str) -> Result<TokenRequest, Failure> {
        let url = Url::parse(address).map_err(|error| {
            Failure::refused(format!("a login service's address is faulty: {error}"))
        })?;
        let client = transport::client_for(&url, redirect::Policy::none())?;
        let mut request = Request::new(method, url);
        *request.timeout_mut() = Some(TIME_LIMIT);
        Ok(TokenRequest {
            request,
            client,
            secrets: Vec::new(),
        })
    }

    pub(super) fn get(address: &str) -> Result<TokenRequest, Failure> {
        TokenRequest::new(Method::GET, address)
    }

    pub(super) fn post_form(address: &str, form: &[(&str, &str)]) -> Result<TokenRequest, Failure> {
        let mut encoder = url::form_urlencoded::Serializer::new(String::new());
        let body = encoder.extend_pairs(form).finish();
        TokenRequest::post(address, "application/x-www-form-urlencoded", body)
    }

    pub(super) fn post(
        address: &str,
        content_type: &'static str,
        body: String,
    ) -> Result<TokenRequest, Failure> {
        let mut post = TokenRequest::new(Method::POST, address)?;
        let content_type = HeaderValue::from_static(content_type);
        post.request
            .headers_mut()
            .insert(CONTENT_TYPE, content_type);
        *post.request.body_mut() = Some(body.into());
        Ok(post)
    }

    pub(super) fn query(mut self, name: &str, value: &str) -> TokenRequest {
        let url = self.request.url_mut();
        url.query_pairs_mut().append_pair(name, value);
        self
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Result<TokenRequest, Failure> {
        let (Ok(name), Ok(value)) = (name.parse::<reqwest::header::HeaderName>(), value.parse())
        else {
            return Err(Failure::refused(format!(
                "a login's header `{name}` holds a character that HTTP does not allow"
            )));
        };
        self.request.headers_mut().insert(name, value);
        Ok(self)
    }

    pub(super) fn withholding(mut self, secret: &str) -> TokenRequest {
        self.secrets.push(secret.into());
        self
    }

    /// Sends it, and gives the body of a successful answer.
    pub(super) async fn text(self) -> Result<String, Failure> {
        let origin = self.origin();
        let broke = |error| *transport::fault(error, &origin).failure;
        let response = self.client.execute(self.request).await.map_err(broke)?;
        let status = response.status().as_u16();
        let is_success = response.status().is_success();
        let body = response.text().await.map_err(broke)?;
        if is_success {
            return Ok(body);
        }
        let said = without_secrets(&body, &self.secrets);
        Err(Failure::refused(format!(
            "{origin} answered HTTP {status}: {}",
            clip(said.trim(), 600)
        )))
    }

    /// Sends it, and gives one field of the JSON that comes back.
    pub(super) async fn field(self, name: &str) -> Result<String, Failure> {
        let missing = Failure::refused(format!("{} answered with no `{name}`", self.origin()));
        let answer = serde_json::from_str::<Value>(&self.text().await?);
        match answer.as_ref().map(|answer| &answer[name]) {
            Ok(Value::String(value)) => Ok(value.clone()),
            _ => Err(missing),
        }
    }

    fn origin(&self) -> String {
        self.request.url().origin().ascii_serialization()
    }
}
