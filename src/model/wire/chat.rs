//! Chat Completions, as OpenAI, Ollama and llama.cpp speak it.

use serde_json::{Map, Value, json};

use super::{Format, ModelInput, Wire, append, counter, parse_arguments};
use crate::base::json::items;
use crate::model::{Reply, Stop, Tokens, ToolCall, ToolResult, ToolSpec};

struct Chat {
    /// Whether to send `store` and `max_completion_tokens`. Ollama knows neither.
    openai_fields: bool,
}

inventory::submit!(Wire::new(
    "chat",
    &Chat {
        openai_fields: true
    }
));
inventory::submit!(Wire::new(
    "plain-chat",
    &Chat {
        openai_fields: false
    }
));

impl Format for Chat {
    fn path(&self, _model: &str) -> String {
        "/chat/completions".into()
    }

    fn body(&self, input: &ModelInput) -> Value {
        let mut body = json!({
            "model": input.model,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if self.openai_fields {
            body["store"] = json!(false);
            body["max_completion_tokens"] = json!(input.max_output);
        } else {
            body["max_tokens"] = json!(input.max_output);
        }
        if !input.tools.is_empty() {
            body["tools"] = input.tools.iter().map(declaration).collect();
        }
        let mut messages = Vec::new();
        if !input.system.is_empty() {
            messages.push(json!({"role": "system", "content": input.system}));
        }
        messages.extend_from_slice(input.history);
        body["messages"] = messages.into();
        body
    }

    fn user_turn(&self, blocks: &[&str]) -> Value {
        json!({"role": "user", "content": blocks.join("\n\n")})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let mut turns = Vec::new();
        for (call, result) in answered {
            let prefix = if result.is_error { "Error: " } else { "" };
            let content = format!("{prefix}{}", result.text);
            turns.push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
        }
        turns
    }

    fn reply(&self, events: &[Value], _input: &ModelInput) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut message = Map::from_iter([
            ("role".into(), json!("assistant")),
            ("content".into(), json!("")),
        ]);
        let mut calls = Vec::new();
        let mut finish = None;
        for event in events {
            let choice = &event["choices"][0];
            for key in ["content", "refusal", "reasoning", "reasoning_content"] {
                if let Some(more) = non_empty(&choice["delta"][key]) {
                    append(&mut message, key, more);
                }
            }
            for fragment in items(&choice["delta"]["tool_calls"]) {
                add_fragment(&mut calls, fragment);
            }
            if let Some(reason) = non_empty(&choice["finish_reason"]) {
                finish = Some(reason);
            }
            if let Some(model) = event["model"].as_str() {
                reply.model = Some(model.into());
            }
            if let usage @ Value::Object(_) = &event["usage"] {
                reply.tokens = Tokens {
                    input: counter(usage, "prompt_tokens"),
                    output: counter(usage, "completion_tokens"),
                    cached: counter(&usage["prompt_tokens_details"], "cached_tokens"),
                    cache_written: 0,
                };
            }
        }
        let mut message = Value::Object(message);
        reply.stop = match (finish?, message["refusal"].as_str()) {
            (_, Some(refusal)) => Stop::Blocked(format!("refusal: {refusal}")),
            ("stop" | "tool_calls" | "function_call", _) => Stop::Finished,
            ("length", _) => Stop::CutOff("length".into()),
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
            reply.turn = Some(message);
        }
        Some(reply)
    }
}

fn declaration(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
    })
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
