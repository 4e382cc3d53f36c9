//! AWS's Signature Version 4.

use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderName};
use ring::hmac;
use url::{Position, Url};

use super::set_secret_header;
use crate::base::text::{escape_for_url, hex, sha256};

#[derive(Clone, PartialEq)]
pub(crate) struct AwsKey {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
    /// The region for which it signs.
    pub region: String,
}

impl AwsKey {
    pub(super) fn secrets(&self) -> Vec<String> {
        let mut secrets = vec![self.id.clone(), self.secret.clone()];
        secrets.extend(self.session_token.clone());
        secrets
    }

    pub(super) fn sign_for_bedrock(&self, request: &mut Request) {
        let host = request.url().host_str().unwrap_or_default();
        let service = if host.contains("bedrock-mantle.") {
            "bedrock-mantle"
        } else {
            "bedrock"
        };
        self.sign(request, service, jiff::Timestamp::now());
    }

    pub(super) fn sign(&self, request: &mut Request, service: &str, now: jiff::Timestamp) {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let url = request.url().clone();
        // In the order of their names.
        let mut headers = vec![
            ("host", &url[Position::BeforeHost..Position::AfterPort]),
            ("x-amz-date", &time),
        ];
        if let Some(token) = &self.session_token {
            headers.push(("x-amz-security-token", token));
        }
        let names = Vec::from_iter(headers.iter().map(|(name, _)| *name)).join(";");
        let mut lines = vec![
            request.method().to_string(),
            canonical_path(&url),
            canonical_query(&url),
        ];
        lines.extend(
            headers
                .iter()
                .map(|(name, value)| format!("{name}:{value}")),
        );
        let body = request.body().and_then(reqwest::Body::as_bytes);
        lines.extend([String::new(), names.clone(), sha256(body.unwrap_or(b""))]);

        let scope = [&time[..8], &self.region, service, "aws4_request"];
        let mut key = format!("AWS4{}", self.secret).into_bytes();
        for part in scope {
            key = mac(&key, part);
        }
        let scope = scope.join("/");
        let summary = sha256(lines.join("\n"));
        let signature = mac(
            &key,
            &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{summary}"),
        );

        for (name, value) in &headers[1..] {
            set_secret_header(request, HeaderName::from_static(name), value);
        }
        let authorisation = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={}",
            self.id,
            hex(&signature)
        );
        set_secret_header(request, AUTHORIZATION, &authorisation);
    }
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    hmac::sign(&key, text.as_bytes()).as_ref().to_vec()
}

/// The path is already escaped, and AWS escapes it once more.
fn canonical_path(url: &Url) -> String {
    Vec::from_iter(url.path().split('/').map(escape_for_url)).join("/")
}

fn canonical_query(url: &Url) -> String {
    let mut pairs = Vec::new();
    for (name, value) in url.query_pairs() {
        pairs.push([escape_for_url(&name), escape_for_url(&value)]);
    }
    pairs.sort();
    Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&")
}
