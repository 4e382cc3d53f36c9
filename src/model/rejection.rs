//! What a provider's error means, and whether asking again can help.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::wire::error_field;
use crate::base::json::items;
use crate::base::text::{clip, without_secrets};
use crate::types::Failure;

const RETRIES: u32 = 4;
/// The HTTP status that each type or code of a streamed error stands for.
const STREAMED_STATUSES: &[(&str, u64)] = &[
    ("overloaded_error", 529),
    ("server_is_overloaded", 529),
    ("rate_limit_error", 429),
    ("rate_limit_exceeded", 429),
    ("too_many_requests", 429),
    ("api_error", 500),
    ("timeout_error", 500),
    ("server_error", 500),
];
const SIGNS_OF_NO_CREDIT: &[&str] = &[
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "credit_balance_exhausted",
    "credit balance is too low",
    "limit: 0,",
];
/// The first is OpenRouter's, and the second OpenAI's and Bedrock's.
const SIGNS_OF_A_DAILY_QUOTA: &[&str] = &["-per-day", " per day"];
/// In lower case, with spaces for underscores. The bare word "context" is no sign: it may be the
/// name of a field that the server rejects.
const SIGNS_OF_LONG_INPUT: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "too long",
    "request too large",
    "payload too large",
    "token count",
];

const NO_CREDIT: &str =
    "the account's quota or credit is spent; add credit, or choose another --backend";
const DAILY_QUOTA: &str =
    "the daily quota is spent; wait for tomorrow, or choose another --backend";
const GEMINIS_DAILY_QUOTA: &str = "the daily quota is spent. Gemini's free tier allows 20 requests \
    a day on each Flash model, and 500 on Flash-Lite (--model gemini-flash-lite-latest); \
    turn on billing, wait for tomorrow, or choose another --backend";
const FORBIDDEN: &str =
    "the API may be switched off for your project, a firewall may be in the way";
const REDIRECT: &str =
    "redirects are not followed, since they would pass the key on; set the final base URL";
const TOO_LONG: &str = "select less input, or set `context_tokens` in this backend's profile";

/// What can be done about a rejection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// Send the request again, this many times in all.
    Retry(u32),
    /// Have all passes wait and try again, until the limiter gives up.
    SlowDown,
    RenewKey,
    Shorten,
}

/// What can be done about an error with this HTTP status, by us and by the user.
fn diagnose(status: u64, error: &str, sender: &RequestSender) -> (Remedy, Option<String>) {
    const GIVE_UP: Remedy = Remedy::Retry(0);
    let says = |signs: &[&str]| signs.iter().any(|sign| error.contains(sign));
    let words = error.to_lowercase().replace('_', " ");
    let is_too_long = match status {
        400 | 413 => SIGNS_OF_LONG_INPUT.iter().any(|sign| words.contains(sign)),
        // One request is over a whole minute's limit, so no wait can help.
        429 => error.contains("Request too large"),
        _ => false,
    };
    let is_bad_key = status == 401 || error.contains("API_KEY_INVALID");
    let (remedy, hint) = match (status, &sender.key_name) {
        _ if status == 402 || says(SIGNS_OF_NO_CREDIT) => (GIVE_UP, NO_CREDIT),
        (429, _) if error.contains("PerDay") => (GIVE_UP, GEMINIS_DAILY_QUOTA),
        (429, _) if says(SIGNS_OF_A_DAILY_QUOTA) => (GIVE_UP, DAILY_QUOTA),
        (_, None) if is_bad_key || status == 403 => (Remedy::RenewKey, "the server may want a key"),
        (_, Some(key)) if is_bad_key => (Remedy::RenewKey, &*format!("check {key}")),
        // The key may well be good, but AWS also answers 403 to one that has expired.
        (403, Some(key)) => (
            Remedy::RenewKey,
            &*format!("{FORBIDDEN}, or {key} may lack a right"),
        ),
        (404, _) => (GIVE_UP, "check the model's id (--model) and the base URL"),
        (300..=399, _) => (GIVE_UP, REDIRECT),
        _ if is_too_long => (Remedy::Shorten, TOO_LONG),
        (429 | 503 | 529, _) => return (Remedy::SlowDown, None),
        (408 | 409 | 500.., _) => return (Remedy::Retry(RETRIES), None),
        _ => return (GIVE_UP, None),
    };
    (remedy, Some(hint.into()))
}

/// What a message needs to know of the request's sender.
#[derive(Default)]
pub(crate) struct RequestSender {
    /// Such as "the key in OPENAI_API_KEY".
    pub key_name: Option<String>,
    /// The keys and header values, which a server may quote and no message may.
    pub secrets: Vec<String>,
}

pub(crate) struct Rejection {
    pub failure: Box<Failure>,
    pub remedy: Remedy,
    /// How long the server asks us to wait.
    pub wait: Option<Duration>,
    /// The model's window, if the server names it.
    pub window: Option<u64>,
    /// The reply had begun, so asking again is a new turn.
    pub may_be_billed: bool,
    /// The whole error, if the server found fault with the request's form. It is never shown.
    pub complaint: String,
}

impl Rejection {
    pub(crate) fn new(message: impl Into<String>, retries: u32) -> Rejection {
        Rejection {
            failure: Failure::error(message).into(),
            remedy: Remedy::Retry(retries),
            wait: None,
            window: None,
            may_be_billed: false,
            complaint: String::new(),
        }
    }

    pub(crate) fn billed(mut self) -> Rejection {
        self.may_be_billed = true;
        self
    }

    /// An error that came inside a stream, after a 200.
    pub(crate) fn in_stream(error: &Value, sender: &RequestSender) -> Rejection {
        let mut known = STREAMED_STATUSES.iter();
        let named = known.find(|(name, _)| error["type"] == *name || error["code"] == *name);
        let by_name = named.map_or(400, |(_, status)| *status);
        let status = error["code"].as_u64().unwrap_or(by_name);
        Rejection::from_error(status, error, "the reply broke off with an error", sender)
    }

    pub(crate) fn from_response(
        status: u16,
        headers: &HeaderMap,
        body: &[u8],
        sender: &RequestSender,
    ) -> Rejection {
        let parsed = serde_json::from_slice(body).unwrap_or(Value::Null);
        let plain = Value::from(String::from_utf8_lossy(body));
        let error = error_field(&parsed).unwrap_or(&plain);
        let what = format!("the server answered HTTP {status}");
        let mut rejection =
            Rejection::from_error(status.into(), error, &what, sender).with_wait_of(headers);
        if matches!(status, 400 | 422) {
            rejection.complaint = error.to_string();
        }
        rejection.remedy = match (header(headers, "x-should-retry"), rejection.remedy) {
            (Some("true"), Remedy::Retry(_)) => Remedy::Retry(RETRIES),
            (Some("false"), Remedy::Retry(_) | Remedy::SlowDown) => Remedy::Retry(0),
            (_, remedy) => remedy,
        };
        rejection
    }

    pub(crate) fn with_wait_of(mut self, headers: &HeaderMap) -> Rejection {
        let milliseconds = header(headers, "retry-after-ms").and_then(seconds);
        let retry_after =
            header(headers, "retry-after").and_then(|wait| seconds(wait).or_else(|| until(wait)));
        self.wait = milliseconds
            .map(|wait| wait / 1000)
            .or(retry_after)
            .or(self.wait);
        self
    }

    fn from_error(status: u64, error: &Value, what: &str, sender: &RequestSender) -> Rejection {
        // Take the secrets out before clipping, since half of one would not be recognised.
        let message = without_secrets(&message_of(error), &sender.secrets);
        let delay = items(&error["details"])
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str());
        let mut rejection = Rejection::new(format!("{what}: {}", clip(message.trim(), 600)), 0);
        (rejection.remedy, rejection.failure.hint) = diagnose(status, &error.to_string(), sender);
        rejection.window = window_in(&message);
        rejection.wait = delay.and_then(|delay| seconds(delay.trim_end_matches('s')));
        rejection
    }
}

/// An error's words. OpenRouter's say only that the provider failed, and hold its error as `raw`.
fn message_of(error: &Value) -> String {
    let own = match error["message"].as_str().or(error.as_str()) {
        Some(message) => message.to_owned(),
        None => return error.to_string(),
    };
    let raw = match &error["metadata"]["raw"] {
        Value::Null => return own,
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        other => other.clone(),
    };
    format!("{own}: {}", message_of(error_field(&raw).unwrap_or(&raw)))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The window that vLLM and others name when the prompt and the room for its reply pass it.
fn window_in(message: &str) -> Option<u64> {
    let (_, rest) = message.split_once("maximum context length is ")?;
    rest.split(' ').next()?.parse().ok()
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

    use super::Remedy::{RenewKey, Retry, Shorten, SlowDown};
    use super::*;

    #[test]
    fn only_what_can_pass_is_retried() {
        let sender = RequestSender {
            key_name: Some("the key".into()),
            secrets: Vec::new(),
        };
        for (status, error, words, remedy) in [
            (429, "slow down", "", SlowDown),
            (429, "RequestsPerDay", "daily quota", Retry(0)),
            (429, "free-models-per-day", "daily quota", Retry(0)),
            (429, "RequestsPerDay, limit: 0, ", "add credit", Retry(0)),
            (429, "insufficient_quota", "add credit", Retry(0)),
            (429, "Request too large for", "less input", Shorten),
            (402, "", "add credit", Retry(0)),
            (401, "", "check the key", RenewKey),
            (403, "", "may lack a right", RenewKey),
            (400, "API_KEY_INVALID", "check the key", RenewKey),
            (400, "prompt is too long", "less input", Shorten),
            (413, "request_too_large", "less input", Shorten),
            (400, "context_length_exceeded", "less input", Shorten),
            (400, "properties[context]: bad type", "", Retry(0)),
            (400, "unknown field", "", Retry(0)),
            (404, "", "--model", Retry(0)),
            (307, "", "redirects", Retry(0)),
            (408, "", "", Retry(4)),
            (500, "context deadline", "", Retry(4)),
            (529, "overloaded", "", SlowDown),
        ] {
            let (found, hint) = diagnose(status, error, &sender);
            assert_eq!(
                (found, hint.is_none()),
                (remedy, words.is_empty()),
                "{status} {error}"
            );
            assert!(hint.unwrap_or_default().contains(words), "{status} {error}");
        }
    }

    #[test]
    fn an_error_in_a_stream_is_judged_by_its_code_or_type() {
        for (error, remedy) in [
            (json!({"type": "overloaded_error"}), SlowDown),
            (json!({"type": "error", "code": "server_error"}), Retry(4)),
            (json!({"type": "invalid_request_error"}), Retry(0)),
            (json!({"code": 503}), SlowDown),
            (
                json!({"type": "too_many_requests", "code": "no_capacity"}),
                SlowDown,
            ),
            (json!({"code": 400, "type": "server_error"}), Retry(0)),
        ] {
            let rejection = Rejection::in_stream(&error, &RequestSender::default());
            assert_eq!(rejection.remedy, remedy, "{error}");
        }
    }

    #[test]
    fn headers_win_over_the_body_and_the_status() {
        let body = br#"[{"error": {"details": [{"retryDelay": "7s"}]}}]"#;
        let past = "Thu, 01 Jan 2015 00:00:00 GMT";
        for (status, header, value, remedy, wait_ms) in [
            (429, "other", "1", SlowDown, 7000),
            (429, "retry-after", "2", SlowDown, 2000),
            (429, "retry-after", "-2", SlowDown, 7000),
            (429, "retry-after", past, SlowDown, 0),
            (429, "retry-after-ms", "250", SlowDown, 250),
            (500, "x-should-retry", "false", Retry(0), 7000),
            (400, "x-should-retry", "true", Retry(4), 7000),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(header, value.parse().unwrap());
            let rejection =
                Rejection::from_response(status, &headers, body, &RequestSender::default());
            assert_eq!(
                (rejection.remedy, rejection.wait),
                (remedy, Some(Duration::from_millis(wait_ms))),
                "{header}: {value}"
            );
        }
    }
}
