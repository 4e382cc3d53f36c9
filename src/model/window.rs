//! Asks a local server how many tokens it keeps of a conversation. That is a setting of the
//! server's, and often far less than the model could take.

use std::time::Duration;

use serde_json::{Value, json};

use super::Endpoint;
use crate::base::json::items;

/// What Ollama documents for a machine with less than 24 GiB of video memory.
pub(crate) const OLLAMA_DEFAULT_WINDOW: u64 = 4096;
pub(crate) const HOW_TO_RAISE_A_WINDOW: &str = "raise the server's window (OLLAMA_CONTEXT_LENGTH=64000 \
    ollama serve, or llama.cpp's -c), and `context_tokens` if this backend's profile sets it";

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);

impl Endpoint {
    /// `None` if the server does not say.
    pub(crate) async fn ask_window(&self, is_meant_for_ollama: bool) -> Option<u64> {
        let running = self.look_up("/api/ps", None, ANSWER_TIMEOUT);
        let (llama_cpp, running) = tokio::join!(self.llama_cpp_window(), running);
        // Post nothing to a server that shows no sign of being Ollama.
        let lists_models = running.is_some_and(|running| running["models"].is_array());
        if llama_cpp.is_none() && (is_meant_for_ollama || lists_models) {
            return self.ollama_window().await;
        }
        llama_cpp
    }

    async fn llama_cpp_window(&self) -> Option<u64> {
        let properties = self.look_up("/props", None, ANSWER_TIMEOUT).await?;
        positive(&properties["default_generation_settings"]["n_ctx"])
    }

    async fn ollama_window(&self) -> Option<u64> {
        let model = json!({"model": self.model});
        let shown = self.look_up("/api/show", Some(&model), ANSWER_TIMEOUT);
        let shown = shown.await.unwrap_or_default();
        let most = trained_window(&shown);
        if shown["remote_host"].is_string() {
            return most;
        }
        if shown.is_object() {
            // Load the model, as the first request would: only then is its window decided.
            self.look_up("/api/generate", Some(&model), LOAD_TIMEOUT)
                .await;
        }
        let running = self.look_up("/api/ps", None, ANSWER_TIMEOUT).await;
        if let Some(window) = running.and_then(|running| loaded_window(&running, &self.model)) {
            return Some(window);
        }
        let set = modelfile_window(&shown)?;
        Some(set.min(most.unwrap_or(set)))
    }
}

fn positive(number: &Value) -> Option<u64> {
    number.as_u64().filter(|number| *number > 0)
}

fn loaded_window(running: &Value, model: &str) -> Option<u64> {
    let plain = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let loaded = items(&running["models"]).iter().find(|loaded| {
        let name = loaded["name"].as_str().or(loaded["model"].as_str());
        name.is_some_and(|name| plain(name) == plain(model))
    })?;
    positive(&loaded["context_length"])
}

fn modelfile_window(shown: &Value) -> Option<u64> {
    let mut lines = shown["parameters"].as_str()?.lines();
    let value = lines.find_map(|line| line.trim().strip_prefix("num_ctx"))?;
    value.trim().parse().ok()
}

fn trained_window(shown: &Value) -> Option<u64> {
    let mut facts = shown["model_info"].as_object()?.iter();
    let (_, length) = facts.find(|(name, _)| name.ends_with(".context_length"))?;
    positive(length)
}
