//! Talking to a model: three wire formats and a scripted stand-in, behind one conversation.
//! Nothing here knows what a tool does.

mod anthropic;
mod conversation;
mod gemini;
mod http;
mod openai;
mod rejection;
pub mod script;
mod sse;

use serde::Serialize;
use serde_json::Value;

pub use self::conversation::{Conversation, Model};
pub use self::http::{Credential, Endpoint};
use crate::base::text::estimate_tokens;
use crate::types::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Wire {
    Gemini,
    Anthropic,
    Openai,
    /// OpenAI's format with Ollama's name for the output cap.
    Ollama,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Prompt {
    pub system: String,
    /// The same bytes for every step of a part, so that providers can cache them.
    pub shared: String,
    /// What only this step is told.
    pub own: String,
}

impl Prompt {
    pub fn user_blocks(&self) -> Vec<&str> {
        [&self.shared, &self.own]
            .into_iter()
            .map(String::as_str)
            .filter(|text| !text.trim().is_empty())
            .collect()
    }

    pub fn user(&self) -> String {
        self.user_blocks().join("\n\n")
    }

    pub fn estimate_tokens(&self) -> u64 {
        [&self.system, &self.shared, &self.own]
            .into_iter()
            .map(|text| estimate_tokens(text))
            .sum()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    /// An object, unless the model sent something else.
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tokens {
    /// Includes `cached` and `cache_written`.
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    pub cache_written: u64,
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, other: Tokens) {
        *self = self.pairwise(other, u64::saturating_add);
    }
}

impl Tokens {
    /// How far each counter is above the other's.
    pub fn beyond(self, other: Tokens) -> Tokens {
        self.pairwise(other, u64::saturating_sub)
    }

    fn pairwise(self, other: Tokens, join: fn(u64, u64) -> u64) -> Tokens {
        Tokens {
            input: join(self.input, other.input),
            output: join(self.output, other.output),
            cached: join(self.cached, other.cached),
            cache_written: join(self.cache_written, other.cache_written),
        }
    }

    /// Reads a `usage` object of the Anthropic API, which Claude Code passes on.
    pub fn from_anthropic(usage: &Value) -> Tokens {
        let (cached, cache_written) = (
            number(usage, "cache_read_input_tokens"),
            number(usage, "cache_creation_input_tokens"),
        );
        let input = number(usage, "input_tokens") + cached + cache_written;
        Tokens {
            input,
            output: number(usage, "output_tokens"),
            cached,
            cache_written,
        }
    }
}

/// Why a reply ended. Only a finished reply carries calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Stop {
    #[default]
    Finished,
    /// The provider wants to be asked again to go on.
    Paused,
    /// The generation went wrong and is not in the history. Asking again may help.
    Garbled(String),
    /// It began to arrive and broke off. It may well be billed, so asking again is a new turn.
    Lost(Failure),
    CutOff(String),
    Blocked(String),
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    pub tokens: Tokens,
    pub model: Option<String>,
    /// The turn as the provider sent it, signatures included, to be sent back unchanged.
    turn: Option<Value>,
    /// Gemini's token for the rest of a paused reply.
    continuation: Option<String>,
}

/// All that a request is made of.
struct ModelInput<'a> {
    model: &'a str,
    system: &'a str,
    tools: &'a [ToolSpec],
    history: &'a [Value],
    max_output: u64,
    continuation: Option<&'a str>,
}

/// How one wire format spells a conversation.
trait Dialect: Send + Sync {
    fn path(&self, model: &str) -> String;
    fn headers(&self, credential: Option<&Credential>) -> Vec<(&'static str, String)>;
    fn body(&self, request: &ModelInput) -> Value;
    fn user_turn(&self, blocks: &[&str]) -> Value;
    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value>;
    /// Folds a stream's events into a reply. `paused` is the start of a turn that they continue.
    /// `None` means that the stream ended before the reply did.
    fn reply(&self, events: Vec<Value>, paused: Option<&Value>) -> Option<Reply>;
}

impl Wire {
    fn dialect(self) -> &'static dyn Dialect {
        match self {
            Wire::Gemini => &gemini::Gemini,
            Wire::Anthropic => &anthropic::Anthropic,
            Wire::Openai => &openai::Openai { hosted: true },
            Wire::Ollama => &openai::Openai { hosted: false },
        }
    }

    /// The tools as this format declares them.
    pub fn declarations(self, tools: &[ToolSpec]) -> Value {
        let request = ModelInput {
            model: "",
            system: "",
            tools,
            history: &[],
            max_output: 0,
            continuation: None,
        };
        self.dialect().body(&request)["tools"].take()
    }
}

/// Counters are often missing or null. The cap keeps sums of them from overflowing.
fn number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or(0).min(u64::from(u32::MAX))
}

fn append(object: &mut serde_json::Map<String, Value>, key: &str, more: &str) {
    match object.get_mut(key) {
        Some(Value::String(text)) => text.push_str(more),
        _ => drop(object.insert(key.into(), more.into())),
    }
}

/// Arguments that are not JSON stay a string, for the gate to refuse.
fn parse_arguments(text: &str) -> Value {
    if text.trim().is_empty() {
        return serde_json::json!({});
    }
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
