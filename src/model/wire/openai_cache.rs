//! Prompt caching on OpenAI, which is spelled the same on both of its APIs.

use serde_json::{Value, json};

use super::{ModelInput, shared_block};

/// How the ids of the models start that cache by themselves, and know no breakpoints.
const BEFORE_BREAKPOINTS: &[&str] = &[
    "gpt-3", "gpt-4", "gpt-5-", "gpt-5.1", "gpt-5.2", "gpt-5.3", "gpt-5.4", "gpt-5.5", "gpt-oss",
    "o1", "o3", "o4",
];

/// Sends passes with one prefix to one cache, and marks where that prefix ends. The server's own
/// breakpoint is on the newest message, so passes that differ inside it would share nothing.
pub(crate) fn mark(body: &mut Value, history: &mut [Value], input: &ModelInput) {
    body["prompt_cache_key"] = json!(input.cache_key);
    let model = input.model.trim_start_matches("ft:");
    if model == "gpt-5" || BEFORE_BREAKPOINTS.iter().any(|old| model.starts_with(old)) {
        return;
    }
    if let Some(block) = shared_block(history) {
        block["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
    }
}
