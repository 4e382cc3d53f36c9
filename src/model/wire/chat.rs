//! Chat Completions, as OpenAI, OpenRouter and compatible servers speak it.

use serde_json::{Map, Value, json};

use super::single_types::with_single_types;
use super::{
    ModelInput, WireFormat, append, counter, mark_for_claude, mark_for_openai, parse_arguments,
    picture_turn, text_blocks,
};
use crate::base::json::items;
use crate::model::{Image, Reply, Stop, Tokens, ToolCall, ToolResult, ToolSpec};

#[derive(PartialEq)]
pub(super) enum Chat {
    /// OpenAI and Azure.
    OpenAi,
    OpenRouter,
    /// Any other server. It gets only what all of them accept.
    Plain,
}

impl WireFormat for Chat {
    fn path(&self, _model: &str) -> String {
        "/chat/completions".into()
    }

    fn body(&self, input: &ModelInput) -> Value {
        let mut body = json!({"model": input.model, "stream": true});
        body["stream_options"] = json!({"include_usage": true});
        let mut messages = input.history.to_vec();
        if *self == Chat::OpenAi {
            body["store"] = json!(false);
            body["max_completion_tokens"] = json!(input.max_output);
            mark_for_openai(&mut body, &mut messages, input.cache_key);
        } else {
            body["max_tokens"] = json!(input.max_output);
        }
        if *self == Chat::OpenRouter {
            // OpenRouter translates these marks for each provider that needs any.
            mark_for_claude(&mut messages, true);
        }
        if let Some(effort) = input.effort {
            body["reasoning_effort"] = json!(effort);
        }
        if !input.tools.is_empty() {
            body["tools"] = input.tools.iter().map(declaration).collect();
        }
        if !input.system.is_empty() {
            messages.insert(0, json!({"role": "system", "content": input.system}));
        }
        body["messages"] = messages.into();
        body
    }

    fn user_turn(&self, blocks: &[&str], images: &[Image]) -> Value {
        if *self == Chat::Plain && images.is_empty() {
            return json!({"role": "user", "content": blocks.join("\n\n")});
        }
        let mut content = text_blocks(blocks);
        for image in images {
            content.push(json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
        }
        json!({"role": "user", "content": content})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let mut turns = Vec::new();
        for (call, result) in answered {
            let text = result.flagged_text();
            let content = match self {
                // Only a block can carry a cache mark, and no block may be empty.
                Chat::OpenRouter if !text.is_empty() => json!(text_blocks(&[&text])),
                _ => text.into(),
            };
            turns.push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
        }
        turns.extend(picture_turn(self, answered));
        turns
    }

    /// Some servers and chat templates refuse a user's turn after anything but the model's, so the
    /// words join the last turn.
    fn add_words(&self, history: &mut Vec<Value>, text: &str) {
        let last = history
            .last_mut()
            .filter(|last| last["role"] != "assistant");
        match last.map(|last| &mut last["content"]) {
            Some(Value::String(content)) => *content = format!("{content}\n\n{text}"),
            Some(Value::Array(blocks)) => blocks.push(json!({"type": "text", "text": text})),
            _ => history.push(self.user_turn(&[text], &[])),
        }
    }

    fn error_in<'a>(&self, event: &'a Value) -> Option<&'a Value> {
        super::error_field(event).or_else(|| super::error_field(&event["choices"][0]))
    }

    fn reply(&self, events: &[Value], _input: &ModelInput) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut message = Map::from_iter([
            ("role".into(), json!("assistant")),
            ("content".into(), json!("")),
        ]);
        let mut calls = Vec::new();
        let mut details = Vec::new();
        let mut finish = None;
        for event in events {
            let choice = &event["choices"][0];
            // Some gateways ignore `stream`, and send the whole message at once.
            let delta = choice.get("delta").unwrap_or(&choice["message"]);
            // Mistral's reasoning models send blocks in place of a string.
            for block in items(&delta["content"]) {
                append(
                    &mut message,
                    "content",
                    block["text"].as_str().unwrap_or_default(),
                );
            }
            for key in ["content", "refusal", "reasoning", "reasoning_content"] {
                if let Some(more) = non_empty(&delta[key]) {
                    append(&mut message, key, more);
                }
            }
            for fragment in items(&delta["tool_calls"]) {
                add_fragment(&mut calls, fragment);
            }
            for piece in items(&delta["reasoning_details"]) {
                add_detail(&mut details, piece);
            }
            if let Some(reason) = non_empty(&choice["finish_reason"]) {
                finish = Some(reason);
            }
            if let Some(model) = event["model"].as_str() {
                reply.model = Some(model.into());
            }
            if let usage @ Value::Object(_) = &event["usage"] {
                reply.tokens = tokens_in(usage);
            }
        }
        let mut message = Value::Object(message);
        if !details.is_empty() {
            message["reasoning_details"] = details.into();
        }
        reply.stop = match (finish?, message["refusal"].as_str()) {
            (_, Some(refusal)) => Stop::Blocked(format!("refusal: {refusal}")),
            // Together and text-generation-inference have their own words for `stop`.
            ("stop" | "tool_calls" | "function_call" | "eos" | "eos_token", _) => Stop::Finished,
            ("length", _) => Stop::CutOff("length".into()),
            ("error", _) => Stop::Garbled("the generation ended in an error".into()),
            (other, _) => Stop::Blocked(other.into()),
        };
        reply.text = message["content"].as_str().unwrap_or_default().into();
        if !calls.is_empty() {
            let (sent_back, parsed): (Vec<_>, _) =
                calls.into_iter().map(PartialCall::finish).unzip();
            message["tool_calls"] = sent_back.into();
            reply.calls = parsed;
        }
        if !reply.text.is_empty() || !reply.calls.is_empty() {
            reply.turn = vec![message];
        }
        Some(reply)
    }
}

fn tokens_in(usage: &Value) -> Tokens {
    let details = &usage["prompt_tokens_details"];
    let mut tokens = Tokens {
        input: counter(usage, "prompt_tokens"),
        output: counter(usage, "completion_tokens"),
        cached: counter(details, "cached_tokens"),
        cache_written: counter(details, "cache_write_tokens"),
    };
    // A part cannot be larger than the whole, so this server counts cached tokens apart.
    if tokens.cached > tokens.input {
        tokens.input += tokens.cached;
    }
    tokens
}

fn declaration(tool: &ToolSpec) -> Value {
    let parameters = with_single_types(&tool.schema);
    json!({
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    })
}

/// Adds a streamed piece of OpenRouter's `reasoning_details`. Text comes in pieces and its
/// signature last, which is valid only for the whole. Encrypted details come whole.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    const STREAMED: [&str; 2] = ["text", "summary"];
    let is_streamed = piece["type"] == "reasoning.text" || piece["type"] == "reasoning.summary";
    if let Some(last) = details.last_mut()
        && is_streamed
        && last["type"] == piece["type"]
        && last["index"] == piece["index"]
        && non_empty(&last["signature"]).is_none()
        && let (Some(last), Some(piece)) = (last.as_object_mut(), piece.as_object())
    {
        for (key, value) in piece {
            match value {
                Value::String(more) if STREAMED.contains(&key.as_str()) => append(last, key, more),
                Value::Null => {}
                _ => last.extend([(key.clone(), value.clone())]),
            }
        }
    } else {
        details.push(piece.clone());
    }
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A tool call that is still arriving.
#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    arguments: String,
    /// Gemini's compatible endpoint keeps its thought signature here.
    extra_content: Option<Value>,
}

/// Adds a streamed fragment to its call. A new id, or with no ids a second name, starts a new
/// call, since Ollama gives every call index 0.
fn add_fragment(calls: &mut Vec<PartialCall>, fragment: &Value) {
    let index = fragment["index"].as_u64();
    let id = non_empty(&fragment["id"]);
    let name = non_empty(&fragment["function"]["name"]);
    let continues = |call: &PartialCall| match id {
        Some(_) => call.id.as_deref() == id,
        None => name.is_none() || call.name.is_empty(),
    };
    let call = match calls.iter().rposition(|call| call.index == index) {
        Some(last) if continues(&calls[last]) => &mut calls[last],
        _ => calls.push_mut(PartialCall {
            index,
            id: id.map(String::from),
            ..PartialCall::default()
        }),
    };
    if let Some(name) = name {
        call.name = name.into();
    }
    match &fragment["function"]["arguments"] {
        Value::Null => {}
        Value::String(more) => call.arguments.push_str(more),
        whole => call.arguments = whole.to_string(),
    }
    if let Some(extra) = fragment.get("extra_content") {
        call.extra_content = Some(extra.clone());
    }
}

impl PartialCall {
    /// The call as the history holds it, and as the gate takes it.
    fn finish(self) -> (Value, ToolCall) {
        let id = self
            .id
            .unwrap_or_else(|| format!("call_{:016x}", fastrand::u64(..)));
        let arguments = parse_arguments(&self.arguments);
        // Send back only a JSON object: local servers parse the history, and fail on anything else.
        let text = if arguments.is_object() && !self.arguments.trim().is_empty() {
            &self.arguments
        } else {
            "{}"
        };
        let mut sent_back = json!({
            "id": id,
            "type": "function",
            "function": {"name": self.name, "arguments": text},
        });
        if let Some(extra) = self.extra_content {
            sent_back["extra_content"] = extra;
        }
        (
            sent_back,
            ToolCall {
                id: Some(id),
                name: self.name,
                arguments,
            },
        )
    }
}
