//! Chat Completions, as OpenAI, Ollama and llama.cpp speak it.

use serde_json::{Map, Value, json};

use super::{
    Credential, Dialect, ModelInput, Reply, Stop, Tokens, ToolCall, ToolResult, append, number,
    parse_arguments,
};
use crate::base::json::items;

pub struct Openai {
    /// Ollama knows neither `store` nor `max_completion_tokens`.
    pub hosted: bool,
}

impl Dialect for Openai {
    fn path(&self, _model: &str) -> String {
        "/chat/completions".into()
    }

    fn headers(&self, credential: Option<&Credential>) -> Vec<(&'static str, String)> {
        credential
            .map(|credential| ("authorization", format!("Bearer {}", credential.value)))
            .into_iter()
            .collect()
    }

    fn body(&self, request: &ModelInput) -> Value {
        let mut body = json!({"model": request.model, "stream": true, "stream_options": {"include_usage": true}});
        if self.hosted {
            body["store"] = json!(false);
            body["max_completion_tokens"] = json!(request.max_output);
        } else {
            body["max_tokens"] = json!(request.max_output);
        }
        if !request.tools.is_empty() {
            body["tools"] = (request.tools.iter())
                .map(|tool| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema}))
                .map(|function| json!({"type": "function", "function": function}))
                .collect();
        }
        let system = (!request.system.is_empty())
            .then(|| json!({"role": "system", "content": request.system}));
        body["messages"] = system.iter().chain(request.history).cloned().collect();
        body
    }

    fn user_turn(&self, blocks: &[&str]) -> Value {
        json!({"role": "user", "content": blocks.join("\n\n")})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let turn = |(call, result): &(ToolCall, ToolResult)| {
            let flag = if result.is_error { "Error: " } else { "" };
            json!({"role": "tool", "tool_call_id": call.id, "content": format!("{flag}{}", result.text)})
        };
        answered.iter().map(turn).collect()
    }

    fn reply(&self, events: Vec<Value>, _paused: Option<&Value>) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut message = Map::from_iter([
            ("role".into(), json!("assistant")),
            ("content".into(), json!("")),
        ]);
        let mut calls = Vec::new();
        let mut finish = None;
        for event in &events {
            let choice = &event["choices"][0];
            for key in ["content", "refusal", "reasoning", "reasoning_content"] {
                if let Some(more) = choice["delta"][key]
                    .as_str()
                    .filter(|more| !more.is_empty())
                {
                    append(&mut message, key, more);
                }
            }
            items(&choice["delta"]["tool_calls"])
                .iter()
                .for_each(|fragment| add_fragment(&mut calls, fragment));
            finish = choice["finish_reason"]
                .as_str()
                .filter(|reason| !reason.is_empty())
                .or(finish);
            reply.model = event["model"].as_str().map(Into::into).or(reply.model);
            if let usage @ Value::Object(_) = &event["usage"] {
                reply.tokens = Tokens {
                    input: number(usage, "prompt_tokens"),
                    output: number(usage, "completion_tokens"),
                    cached: number(&usage["prompt_tokens_details"], "cached_tokens"),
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
            (message["tool_calls"], reply.calls) = (sent_back.into(), parsed);
        }
        reply.turn = (!reply.text.is_empty() || !reply.calls.is_empty()).then_some(message);
        Some(reply)
    }
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    arguments: String,
    /// Gemini's compatible endpoint keeps its thought signature here.
    extra_content: Option<Value>,
}

/// Ollama gives every call index 0, so a new id, or with no ids a second name, starts a new call.
fn add_fragment(calls: &mut Vec<PartialCall>, fragment: &Value) {
    let filled = |value: &Value| {
        value
            .as_str()
            .filter(|text| !text.is_empty())
            .map(String::from)
    };
    let (index, id, name) = (
        fragment["index"].as_u64(),
        filled(&fragment["id"]),
        filled(&fragment["function"]["name"]),
    );
    let open = calls
        .iter()
        .rposition(|call| call.index == index)
        .filter(|&open| match &id {
            Some(_) => calls[open].id == id,
            None => name.is_none() || calls[open].name.is_empty(),
        });
    let position = open.unwrap_or_else(|| {
        calls.push(PartialCall {
            index,
            id,
            ..PartialCall::default()
        });
        calls.len() - 1
    });
    let call = &mut calls[position];
    if let Some(name) = name {
        call.name = name;
    }
    match &fragment["function"]["arguments"] {
        Value::Null => {}
        Value::String(more) => call.arguments.push_str(more),
        whole => call.arguments = whole.to_string(),
    }
    call.extra_content = fragment
        .get("extra_content")
        .cloned()
        .or(call.extra_content.take());
}

impl PartialCall {
    fn finish(self) -> (Value, ToolCall) {
        let id = self
            .id
            .unwrap_or_else(|| format!("call_{:016x}", fastrand::u64(..)));
        let arguments = parse_arguments(&self.arguments);
        // Local servers parse the history again, and fail on arguments that are not JSON.
        let text = if arguments.is_object() && !self.arguments.trim().is_empty() {
            &self.arguments
        } else {
            "{}"
        };
        let mut sent_back = json!({"id": id, "type": "function", "function": {"name": self.name, "arguments": text}});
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
