//! What a provider's error means, and whether asking again can help.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Credential;
use crate::base::json::items;
use crate::base::text::clip;
use crate::types::Failure;

const RETRIES: u32 = 4;

pub struct Rejection {
    pub failure: Failure,
    /// How many retries this kind of fault deserves in all.
    pub retries: u32,
    pub wait: Option<Duration>,
}

impl Rejection {
    pub fn new(message: impl Into<String>, retries: u32) -> Rejection {
        Rejection {
            failure: Failure::error(message),
            retries,
            wait: None,
        }
    }

    /// The error in a body or an event. Gemini at times wraps it in an array.
    pub fn error_in(value: &Value) -> Option<&Value> {
        value
            .get(0)
            .unwrap_or(value)
            .get("error")
            .filter(|error| !error.is_null())
    }

    /// An error that came inside a stream, after a 200.
    pub fn in_stream(error: &Value, credential: Option<&Credential>) -> Rejection {
        let passing = [
            "overloaded_error",
            "api_error",
            "rate_limit_error",
            "timeout_error",
            "server_error",
        ];
        let status = match error["code"].as_u64() {
            Some(code) => code,
            None if passing.iter().any(|kind| error["type"] == *kind) => 500,
            None => 400,
        };
        Rejection::of(
            status,
            error,
            "the reply broke off with an error",
            credential,
        )
    }

    pub fn of_response(
        status: u16,
        headers: &HeaderMap,
        body: &[u8],
        credential: Option<&Credential>,
    ) -> Rejection {
        let parsed = serde_json::from_slice(body).unwrap_or(Value::Null);
        let plain = Value::from(String::from_utf8_lossy(body));
        let error = Rejection::error_in(&parsed).unwrap_or(&plain);
        let mut rejection = Rejection::of(
            status.into(),
            error,
            &format!("the server answered HTTP {status}"),
            credential,
        );
        let header = |name: &str| headers.get(name)?.to_str().ok();
        rejection.wait = (header("retry-after-ms").and_then(|wait| Some(seconds(wait)? / 1000)))
            .or(header("retry-after").and_then(|wait| seconds(wait).or_else(|| until(wait))))
            .or(rejection.wait);
        match header("x-should-retry") {
            Some("true") => rejection.retries = RETRIES,
            Some("false") => rejection.retries = 0,
            _ => {}
        }
        rejection
    }

    fn of(status: u64, error: &Value, what: &str, credential: Option<&Credential>) -> Rejection {
        let whole = error.to_string();
        let says = |signs: &[&str]| signs.iter().any(|sign| whole.contains(sign));
        let message = error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or(&whole);
        let spent = [
            "enforced_spend_limit_reached",
            "insufficient_quota",
            "credit_balance_exhausted",
            "limit: 0,",
        ];
        let (retries, hint) = match status {
            _ if status == 402 || says(&spent) => (
                0,
                Some(
                    "the account's quota or credit is spent; add credit, or choose another --backend".into(),
                ),
            ),
            // Reports differ on whether a daily quota clears after its short delay, so try once.
            429 if says(&["PerDay"]) => {
                (1, Some("the daily quota is spent; wait for tomorrow, or choose another --backend".into()))
            }
            _ if matches!(status, 401 | 403) || says(&["API_KEY_INVALID"]) => (
                0,
                Some(credential.map_or("the server wants a key".into(), |key| {
                    format!("check the key in {}", key.variable)
                })),
            ),
            404 => (0, Some("check the model's id (--model) and the base URL".into())),
            300..=399 => (
                0,
                Some(
                    "redirects are not followed, since they would pass the key on; set the final base URL"
                        .into(),
                ),
            ),
            400 | 413 if says(&["context", "too long", "too_large", "token count"]) => {
                (0, Some("select less input, or set `context_tokens` in this backend's profile".into()))
            }
            429 => (RETRIES, Some("try again later, or with fewer --jobs".into())),
            408 | 409 | 500.. => (RETRIES, None),
            _ => (0, None),
        };
        let delay = items(&error["details"])
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str());
        Rejection {
            failure: Failure {
                hint,
                ..Failure::error(format!("{what}: {}", clip(message.trim(), 600)))
            },
            retries,
            wait: delay.and_then(|delay| seconds(delay.trim_end_matches('s'))),
        }
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn until(date: &str) -> Option<Duration> {
    Some(
        httpdate::parse_http_date(date)
            .ok()?
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    )
}
