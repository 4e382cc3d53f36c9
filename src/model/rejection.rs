//! What a provider's error means, and whether asking again can help.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Credential;
use crate::base::json::items;
use crate::base::text::clip;
use crate::types::Failure;

const RETRIES: u32 = 4;
/// The types of a streamed error that may pass by itself.
const TEMPORARY_TYPES: &[&str] = &[
    "overloaded_error",
    "api_error",
    "rate_limit_error",
    "timeout_error",
    "server_error",
];
const SIGNS_OF_NO_CREDIT: &[&str] = &[
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "credit_balance_exhausted",
    "limit: 0,",
];
const SIGNS_OF_LONG_INPUT: &[&str] = &["context", "too long", "too_large", "token count"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    NoCredit,
    DailyQuota,
    BadKey,
    NotFound,
    Redirect,
    InputTooLong,
    RateLimit,
    Temporary,
    Other,
}

impl Cause {
    fn of(status: u64, error: &str) -> Cause {
        let says = |signs: &[&str]| signs.iter().any(|sign| error.contains(sign));
        match status {
            _ if status == 402 || says(SIGNS_OF_NO_CREDIT) => Cause::NoCredit,
            429 if error.contains("PerDay") => Cause::DailyQuota,
            _ if matches!(status, 401 | 403) || error.contains("API_KEY_INVALID") => Cause::BadKey,
            404 => Cause::NotFound,
            300..=399 => Cause::Redirect,
            400 | 413 if says(SIGNS_OF_LONG_INPUT) => Cause::InputTooLong,
            429 => Cause::RateLimit,
            408 | 409 | 500.. => Cause::Temporary,
            _ => Cause::Other,
        }
    }

    fn retries(self) -> u32 {
        match self {
            Cause::RateLimit | Cause::Temporary => RETRIES,
            // Try once: reports differ on whether a daily quota clears after its short delay.
            Cause::DailyQuota => 1,
            _ => 0,
        }
    }

    fn hint(self, key: Option<&Credential>) -> Option<String> {
        let hint = match self {
            Cause::NoCredit => {
                "the account's quota or credit is spent; add credit, or choose another --backend"
            }
            Cause::DailyQuota => {
                "the daily quota is spent; wait for tomorrow, or choose another --backend"
            }
            Cause::BadKey => match key {
                Some(key) => &format!("check the key in {}", key.variable),
                None => "the server wants a key",
            },
            Cause::NotFound => "check the model's id (--model) and the base URL",
            Cause::Redirect => {
                "redirects are not followed, since they would pass the key on; \
                 set the final base URL"
            }
            Cause::InputTooLong => {
                "select less input, or set `context_tokens` in this backend's profile"
            }
            Cause::RateLimit => "try again later, or with fewer --jobs",
            Cause::Temporary | Cause::Other => return None,
        };
        Some(hint.into())
    }
}

pub struct Rejection {
    pub failure: Failure,
    /// How many retries this kind of fault deserves in all.
    pub retries: u32,
    /// How long the server asks us to wait.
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
        let status = match error["code"].as_u64() {
            Some(code) => code,
            None if TEMPORARY_TYPES.iter().any(|kind| error["type"] == *kind) => 500,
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
        let milliseconds = header("retry-after-ms").and_then(seconds);
        let retry_after =
            header("retry-after").and_then(|wait| seconds(wait).or_else(|| until(wait)));
        if let Some(milliseconds) = milliseconds {
            rejection.wait = Some(milliseconds / 1000);
        } else if retry_after.is_some() {
            rejection.wait = retry_after;
        }
        match header("x-should-retry") {
            Some("true") => rejection.retries = RETRIES,
            Some("false") => rejection.retries = 0,
            _ => {}
        }
        rejection
    }

    fn of(status: u64, error: &Value, what: &str, credential: Option<&Credential>) -> Rejection {
        let whole = error.to_string();
        let cause = Cause::of(status, &whole);
        let message = error["message"]
            .as_str()
            .or(error.as_str())
            .unwrap_or(&whole);
        let delay = items(&error["details"])
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str());
        Rejection {
            failure: Failure {
                hint: cause.hint(credential),
                ..Failure::error(format!("{what}: {}", clip(message.trim(), 600)))
            },
            retries: cause.retries(),
            wait: delay.and_then(|delay| seconds(delay.trim_end_matches('s'))),
        }
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

fn until(date: &str) -> Option<Duration> {
    let time = httpdate::parse_http_date(date).ok()?;
    Some(time.duration_since(SystemTime::now()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_can_pass_is_retried() {
        for (status, error, cause, retries) in [
            (429, "slow down", Cause::RateLimit, 4),
            (429, "RequestsPerDay", Cause::DailyQuota, 1),
            (429, "RequestsPerDay, limit: 0, ", Cause::NoCredit, 0),
            (429, "insufficient_quota", Cause::NoCredit, 0),
            (402, "", Cause::NoCredit, 0),
            (401, "", Cause::BadKey, 0),
            (403, "", Cause::BadKey, 0),
            (400, "API_KEY_INVALID", Cause::BadKey, 0),
            (400, "prompt is too long", Cause::InputTooLong, 0),
            (413, "request_too_large", Cause::InputTooLong, 0),
            (400, "unknown field", Cause::Other, 0),
            (404, "", Cause::NotFound, 0),
            (307, "", Cause::Redirect, 0),
            (408, "", Cause::Temporary, 4),
            (500, "context deadline", Cause::Temporary, 4),
            (529, "overloaded", Cause::Temporary, 4),
        ] {
            let found = Cause::of(status, error);
            assert_eq!(
                (found, found.retries()),
                (cause, retries),
                "{status} {error}"
            );
        }
    }

    #[test]
    fn an_error_in_a_stream_is_judged_by_its_code_or_type() {
        for (error, retries) in [
            (json!({"type": "overloaded_error"}), 4),
            (json!({"type": "invalid_request_error"}), 0),
            (json!({"code": 503}), 4),
            (json!({"code": 400, "type": "server_error"}), 0),
        ] {
            assert_eq!(
                Rejection::in_stream(&error, None).retries,
                retries,
                "{error}"
            );
        }
    }

    #[test]
    fn headers_win_over_the_body_and_the_status() {
        let body = br#"[{"error": {"details": [{"retryDelay": "7s"}]}}]"#;
        let past = "Thu, 01 Jan 2015 00:00:00 GMT";
        for (status, header, value, retries, wait_ms) in [
            (429, "other", "1", 4, 7000),
            (429, "retry-after", "2", 4, 2000),
            (429, "retry-after", "-2", 4, 7000),
            (429, "retry-after", past, 4, 0),
            (429, "retry-after-ms", "250", 4, 250),
            (500, "x-should-retry", "false", 0, 7000),
            (400, "x-should-retry", "true", 4, 7000),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(header, value.parse().unwrap());
            let rejection = Rejection::of_response(status, &headers, body, None);
            let expected = (retries, Some(Duration::from_millis(wait_ms)));
            assert_eq!(
                (rejection.retries, rejection.wait),
                expected,
                "{header}: {value}"
            );
        }
    }
}
