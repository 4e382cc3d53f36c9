//! Wire formats: how a conversation is spelled in JSON. A format knows neither the server's
//! address nor how to log in to it.
//!
//! A new format is one file that implements [`WireFormat`], and a variant of [`Wire`].

mod anthropic;
mod chat;
mod gemini;
mod responses;
mod single_types;

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::anthropic::Messages;
use self::chat::Chat;
use self::gemini::Gemini;
use self::responses::Responses;
use super::{Effort, Image, Reply, ToolCall, ToolResult, ToolSpec, complete_path};

/// All that a request is made of.
#[derive(Clone, Copy, Default)]
pub(crate) struct ModelInput<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub history: &'a [Value],
    pub max_output: u64,
    pub effort: Option<Effort>,
    /// The same for all passes that share a prefix.
    pub cache_key: &'a str,
    pub paused: Option<&'a PausedTurn>,
}

/// The start of a turn, and the token that fetches its rest.
pub(crate) struct PausedTurn {
    pub start: Option<Value>,
    pub token: String,
}

pub(crate) trait WireFormat: Sync {
    /// What follows the base URL.
    fn path(&self, model: &str) -> String;

    /// Puts that path after a base URL, which may end with any part of it.
    fn join_path(&self, url: &mut Url, path: &str) {
        complete_path(url, path);
    }

    /// The headers that every request needs, besides the key.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    fn body(&self, input: &ModelInput) -> Value;

    fn user_turn(&self, blocks: &[&str], images: &[Image]) -> Value;

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value>;

    /// Adds words of ours to a history that ends with results, or with any other turn.
    fn add_words(&self, history: &mut Vec<Value>, text: &str) {
        history.push(self.user_turn(&[text], &[]));
    }

    /// The error that an event reports, if it does.
    fn error_in<'a>(&self, event: &'a Value) -> Option<&'a Value> {
        error_field(event)
    }

    /// Folds the events that answer `input` into a reply. `None` means that the stream ended
    /// before the reply did.
    fn reply(&self, events: &[Value], input: &ModelInput) -> Option<Reply>;
}

/// A format, under the name by which a provider asks for it.
#[derive(Clone, Copy, Debug, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Wire {
    Anthropic,
    BedrockAnthropic,
    VertexAnthropic,
    Chat,
    OpenrouterChat,
    PlainChat,
    Gemini,
    VertexGemini,
    Responses,
}

impl Wire {
    pub(super) fn format(self) -> &'static dyn WireFormat {
        match self {
            Wire::Anthropic => &Messages::Anthropic,
            Wire::BedrockAnthropic => &Messages::Bedrock,
            Wire::VertexAnthropic => &Messages::Vertex,
            Wire::Chat => &Chat::OpenAi,
            Wire::OpenrouterChat => &Chat::OpenRouter,
            Wire::PlainChat => &Chat::Plain,
            Wire::Gemini => &Gemini::Developer,
            Wire::VertexGemini => &Gemini::Vertex,
            Wire::Responses => &Responses,
        }
    }

    /// The shortest prefix that the provider caches.
    pub(crate) fn least_cached_tokens(self) -> u64 {
        match self {
            Wire::Anthropic | Wire::BedrockAnthropic | Wire::VertexAnthropic => 512,
            Wire::Gemini | Wire::VertexGemini => 4096,
            _ => 1024,
        }
    }

    /// The tools as this format declares them.
    pub(crate) fn declarations(self, tools: &[ToolSpec]) -> Value {
        let input = ModelInput {
            tools,
            ..ModelInput::default()
        };
        self.format().body(&input)["tools"].take()
    }
}

/// The error in a body or an event. Gemini at times wraps it in an array.
pub(super) fn error_field(value: &Value) -> Option<&Value> {
    let error = value.get(0).unwrap_or(value).get("error");
    error.filter(|error| !error.is_null())
}

/// The first turn's block that passes share, if a block of the pass's own follows it.
fn shared_block(history: &mut [Value]) -> Option<&mut Value> {
    match &mut history.first_mut()?["content"].as_array_mut()?[..] {
        [shared, _] => Some(shared),
        _ => None,
    }
}

/// Marks, as Claude's caching spells it, the shared block and, if `also_last`, the history's end.
/// Marks are no part of what a signature binds, so the last one can move on with each request.
fn mark_for_claude(history: &mut [Value], also_last: bool) {
    let mark = json!({"type": "ephemeral"});
    if let Some(shared) = shared_block(history) {
        shared["cache_control"] = mark.clone();
    }
    if also_last
        && let Some(turn) = history.last_mut()
        && turn["role"] != "assistant"
        && let Some(last) = turn["content"]
            .as_array_mut()
            .and_then(|all| all.last_mut())
    {
        last["cache_control"] = mark;
    }
}

/// Sends passes with one prefix to one of OpenAI's caches, and marks where that prefix ends. The
/// server's own breakpoint is on the newest message, so passes that differ in it would share nothing.
fn mark_for_openai(body: &mut Value, history: &mut [Value], key: &str) {
    body["prompt_cache_key"] = json!(key);
    if let Some(block) = shared_block(history) {
        block["prompt_cache_breakpoint"] = json!({"mode": "explicit"});
    }
}

fn text_blocks(blocks: &[&str]) -> Vec<Value> {
    let block = |text| json!({"type": "text", "text": text});
    blocks.iter().map(block).collect()
}

/// The user's turn that brings the results' pictures, on an API whose results hold only text.
fn picture_turn(format: &dyn WireFormat, answered: &[(ToolCall, ToolResult)]) -> Option<Value> {
    let results = answered.iter().map(|(_, result)| result);
    let images: Vec<_> = results.filter_map(|result| result.image.clone()).collect();
    let text = "The pictures that you read, in order:";
    (!images.is_empty()).then(|| format.user_turn(&[text], &images))
}

/// Reads a token counter, which is often missing or null. A cap keeps sums from overflowing.
fn counter(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or(0).min(u64::from(u32::MAX))
}

/// Adds a streamed piece to the text under `key`.
fn append(object: &mut Map<String, Value>, key: &str, more: &str) {
    if let Some(Value::String(text)) = object.get_mut(key) {
        text.push_str(more);
    } else {
        object.insert(key.into(), more.into());
    }
}

/// Parses a call's arguments. Those that are not JSON stay a string, for the gate to refuse.
fn parse_arguments(text: &str) -> Value {
    if text.trim().is_empty() {
        return json!({});
    }
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
