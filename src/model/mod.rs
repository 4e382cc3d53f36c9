//! Talking to a model: wire formats, transport, logins and scripts, behind one conversation.
//! Nothing here knows what a tool does.

mod address;
mod conversation;
mod http;
mod image;
mod limiter;
mod login;
mod optional;
mod rejection;
pub(crate) mod script;
mod size;
mod sse;
mod transport;
mod window;
mod wire;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::address::{ApiAddress, complete_path, header_map};
pub(crate) use self::conversation::{Conversation, Model};
pub(crate) use self::http::{Endpoint, Observer};
pub(crate) use self::image::Image;
pub(crate) use self::limiter::PATIENCE;
pub(crate) use self::login::{Cloud, Credential, KeyCommand, KeySource, Login};
pub(crate) use self::size::ConversationSize;
pub(crate) use self::transport::{client_for, is_local};
pub(crate) use self::window::{HOW_TO_RAISE_A_WINDOW, OLLAMA_DEFAULT_WINDOW};
pub(crate) use self::wire::Wire;
use crate::base::text::{estimate_tokens, sha256};
use crate::types::Failure;
use crate::workspace::MaskedText;

/// How hard a model thinks. Every provider has these three levels.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Effort {
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Prompt {
    pub system: MaskedText,
    /// The same bytes for every pass over a part, so that providers can cache them.
    pub shared: MaskedText,
    /// What only this pass is told.
    pub own: MaskedText,
    /// The pictures that the user attached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Prompt {
    pub(crate) fn user_blocks(&self) -> Vec<&str> {
        [&self.shared, &self.own]
            .into_iter()
            .map(MaskedText::as_str)
            .filter(|text| !text.trim().is_empty())
            .collect()
    }

    pub(crate) fn user(&self) -> String {
        self.user_blocks().join("\n\n")
    }

    /// Names the prefix that passes share, and gives nothing of it away.
    pub(crate) fn cache_key(&self) -> String {
        sha256(format!("{}\0{}", self.system, self.shared))[..32].into()
    }

    pub(crate) fn estimate_tokens(&self) -> u64 {
        [&self.system, &self.shared, &self.own]
            .into_iter()
            .map(|text| estimate_tokens(text))
            .sum::<u64>()
            + Image::TOKENS * self.images.len() as u64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    /// An object, unless the model sent something else.
    pub arguments: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolResult {
    pub text: MaskedText,
    pub is_error: bool,
    pub image: Option<Image>,
}

impl ToolResult {
    pub(crate) fn ok(text: impl Into<MaskedText>) -> ToolResult {
        ToolResult {
            text: text.into(),
            is_error: false,
            image: None,
        }
    }

    pub(crate) fn error(text: impl Into<MaskedText>) -> ToolResult {
        ToolResult {
            is_error: true,
            ..ToolResult::ok(text)
        }
    }

    /// The text, for an API that has no flag for errors.
    fn flagged_text(&self) -> String {
        let prefix = if self.is_error { "Error: " } else { "" };
        format!("{prefix}{}", self.text)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tokens {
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
    pub(crate) fn beyond(self, other: Tokens) -> Tokens {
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
}

/// Why a reply ended. Only the calls of a finished reply are carried out.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Stop {
    #[default]
    Finished,
    /// The provider wants to be asked again to go on, perhaps with this token.
    Paused(Option<String>),
    /// The generation went wrong and is not in the history. Asking again may help.
    Garbled(String),
    /// It began to arrive and broke off. It may well be billed, so asking again is a new turn.
    Lost(Failure),
    /// The server refused the request for its length, and may have named its window.
    TooLong(Failure, Option<u64>),
    CutOff(String),
    Blocked(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub stop: Stop,
    pub tokens: Tokens,
    pub model: Option<String>,
    /// The turn as the provider sent it, signatures included, to be sent back unchanged. It is
    /// one message, or on the Responses API several items.
    turn: Vec<Value>,
}

impl Reply {
    fn ending(stop: Stop) -> Reply {
        Reply {
            stop,
            ..Reply::default()
        }
    }
}
