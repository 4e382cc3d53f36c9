//! Anthropic's Messages API, at Anthropic, on Bedrock and on Vertex.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    ModelInput, WireFormat, append, counter, mark_for_claude, parse_arguments, text_blocks,
};
use crate::model::{Image, Reply, Stop, Tokens, ToolCall, ToolResult, ToolSpec};

/// Who serves the API.
#[derive(PartialEq)]
pub(super) enum Messages {
    Anthropic,
    Bedrock,
    /// It has the model in the path, and the version in the body.
    Vertex,
}

impl WireFormat for Messages {
    fn path(&self, model: &str) -> String {
        match self {
            Messages::Vertex => format!("/publishers/anthropic/models/{model}:streamRawPredict"),
            _ => "/v1/messages".into(),
        }
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        match self {
            Messages::Vertex => &[],
            _ => &[("anthropic-version", "2023-06-01")],
        }
    }

    fn body(&self, input: &ModelInput) -> Value {
        let mut body = match self {
            Messages::Vertex => json!({"anthropic_version": "2026-10-21"}),
            _ => json!({"model": input.model}),
        };
        body["max_tokens"] = json!(input.max_output);
        body["stream"] = json!(true);
        if let Some(effort) = input.effort {
            body["output_config"] = json!({"effort": effort});
        }
        if !input.system.is_empty() {
            body["system"] = json!(input.system);
        }
        if !input.tools.is_empty() {
            body["tools"] = input.tools.iter().map(declaration).collect();
        }
        let mut history = input.history.to_vec();
        // A mark on the body follows the history by itself. Only Anthropic documents that.
        let marks_body = *self == Messages::Anthropic;
        if marks_body {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        mark_for_claude(&mut history, !marks_body);
        body["messages"] = history.into();
        body
    }

    fn user_turn(&self, blocks: &[&str], images: &[Image]) -> Value {
        let mut content = text_blocks(blocks);
        content.extend(images.iter().map(Image::for_claude));
        json!({"role": "user", "content": content})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let mut content = Vec::new();
        for (call, result) in answered {
            let shown = match &result.image {
                Some(image) => json!([{"type": "text", "text": result.text}, image.for_claude()]),
                None => json!(result.text),
            };
            content.push(json!({
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": shown,
                "is_error": result.is_error,
            }));
        }
        vec![json!({"role": "user", "content": content})]
    }

    fn reply(&self, events: &[Value], _input: &ModelInput) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut blocks: BTreeMap<Option<u64>, Map<String, Value>> = BTreeMap::new();
        let mut usage = Map::new();
        let mut stop = None;
        for event in events {
            let index = event["index"].as_u64();
            let delta = &event["delta"];
            update_usage(&mut usage, &event["message"]["usage"]);
            update_usage(&mut usage, &event["usage"]);
            match event["type"].as_str().unwrap_or_default() {
                "message_start" => reply.model = event["message"]["model"].as_str().map(Into::into),
                "content_block_start" => {
                    blocks.insert(index, event["content_block"].as_object()?.clone());
                }
                "content_block_delta" => {
                    for key in ["text", "thinking", "signature", "partial_json"] {
                        if let Some(more) = delta[key].as_str() {
                            append(blocks.get_mut(&index)?, key, more);
                        }
                    }
                }
                "message_delta" => {
                    if let Some(reason) = delta["stop_reason"].as_str() {
                        stop = Some(stop_for(reason, delta));
                    }
                }
                _ => {}
            }
        }
        reply.stop = stop?;
        reply.tokens = Tokens::from_anthropic(&Value::Object(usage));
        add_content(&mut reply, blocks.into_values());
        let has_bad_call = reply.calls.iter().any(|call| !call.arguments.is_object());
        if reply.stop == Stop::Finished && has_bad_call {
            reply.stop = Stop::Garbled("a tool call's arguments are not a JSON object".into());
        }
        Some(reply)
    }
}

impl Tokens {
    /// Reads a `usage` object of the Anthropic API, which Claude Code passes on.
    pub(crate) fn from_anthropic(usage: &Value) -> Tokens {
        let cached = counter(usage, "cache_read_input_tokens");
        let cache_written = counter(usage, "cache_creation_input_tokens");
        Tokens {
            input: counter(usage, "input_tokens") + cached + cache_written,
            output: counter(usage, "output_tokens"),
            cached,
            cache_written,
        }
    }
}

fn declaration(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
}

/// Takes over each counter that an event gives, as they are cumulative.
fn update_usage(usage: &mut Map<String, Value>, counters: &Value) {
    for (name, count) in counters.as_object().into_iter().flatten() {
        if !count.is_null() {
            usage.insert(name.clone(), count.clone());
        }
    }
}

/// Fills in the reply's text, calls and turn from its finished blocks.
fn add_content(reply: &mut Reply, blocks: impl Iterator<Item = Map<String, Value>>) {
    let mut content = Vec::new();
    for mut block in blocks {
        if let Some(Value::String(arguments)) = block.shift_remove("partial_json") {
            block.insert("input".into(), parse_arguments(&arguments));
        }
        let block = Value::Object(block);
        match block["type"].as_str().unwrap_or_default() {
            // Drop empty text blocks: the API sends them, and refuses to take them back.
            "text" if block["text"] == "" => continue,
            "text" => reply.text += block["text"].as_str().unwrap_or_default(),
            "tool_use" => reply.calls.push(ToolCall {
                id: block["id"].as_str().map(Into::into),
                name: block["name"].as_str().unwrap_or_default().into(),
                arguments: block["input"].clone(),
            }),
            _ => {}
        }
        content.push(block);
    }
    if !content.is_empty() {
        reply.turn = vec![json!({"role": "assistant", "content": content})];
    }
}

fn stop_for(reason: &str, delta: &Value) -> Stop {
    match reason {
        "end_turn" | "stop_sequence" | "tool_use" => Stop::Finished,
        "pause_turn" => Stop::Paused(None),
        "schema_enforcement_failed" => Stop::Garbled(reason.into()),
        "max_tokens" | "model_context_window_exceeded" | "server_timeout" => {
            Stop::CutOff(reason.into())
        }
        _ => {
            let mut words = vec![reason];
            for key in ["category", "explanation"] {
                words.extend(delta["stop_details"][key].as_str());
            }
            Stop::Blocked(words.join(": "))
        }
    }
}
