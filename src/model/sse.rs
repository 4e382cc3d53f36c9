//! Server-sent events whose data is JSON.

use serde_json::Value;

/// How comments, and fields other than `data`, begin.
const SKIPPED: [&str; 4] = [":", "event:", "id:", "retry:"];

/// Splits a whole body, so that no character is cut between network chunks. JSON outside any
/// event counts as one too: Gemini reports late errors that way. `None` if anything is not JSON.
pub(crate) fn events(body: &[u8]) -> Option<Vec<Value>> {
    let mut payloads = String::new();
    for line in String::from_utf8_lossy(body).lines() {
        let payload = match line.strip_prefix("data:") {
            Some(data) if data.trim() == "[DONE]" => continue,
            Some(data) => data,
            None if SKIPPED.iter().any(|start| line.starts_with(start)) => continue,
            None => line,
        };
        payloads.push_str(payload);
        payloads.push('\n');
    }
    serde_json::Deserializer::from_str(&payloads)
        .into_iter()
        .collect::<Result<_, _>>()
        .ok()
}
