//! OpenAI's Responses API, used without state: the server stores nothing, and each request
//! carries every earlier item, sealed reasoning included.

use serde_json::{Value, json};

use super::{ModelInput, WireFormat, counter, mark_for_openai, parse_arguments};
use crate::base::json::items;
use crate::model::{Image, Reply, Stop, Tokens, ToolCall, ToolResult, ToolSpec};

pub(super) struct Responses;

impl WireFormat for Responses {
    fn path(&self, _model: &str) -> String {
        "/responses".into()
    }

    fn body(&self, input: &ModelInput) -> Value {
        let mut body = json!({
            "model": input.model,
            "stream": true,
            "max_output_tokens": input.max_output,
            "store": false,
            // Older servers return sealed reasoning only when they are asked for it.
            "include": ["reasoning.encrypted_content"],
        });
        if let Some(effort) = input.effort {
            body["reasoning"] = json!({"effort": effort});
        }
        if !input.system.is_empty() {
            body["instructions"] = json!(input.system);
        }
        if !input.tools.is_empty() {
            body["tools"] = input.tools.iter().map(declaration).collect();
        }
        let mut history = input.history.to_vec();
        mark_for_openai(&mut body, &mut history, input.cache_key);
        body["input"] = history.into();
        body
    }

    fn user_turn(&self, blocks: &[&str], images: &[Image]) -> Value {
        json!({"role": "user", "content": input_blocks(blocks, images)})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let mut outputs = Vec::new();
        for (call, result) in answered {
            let output = match &result.image {
                Some(image) => json!(input_blocks(&[&result.text], std::slice::from_ref(image))),
                None => json!(result.flagged_text()),
            };
            outputs.push(json!({
                "type": "function_call_output",
                "call_id": call.id,
                "output": output,
            }));
        }
        outputs
    }

    fn error_in<'a>(&self, event: &'a Value) -> Option<&'a Value> {
        match event["type"].as_str() {
            Some("response.failed") => Some(&event["response"]["error"]),
            // Gateways nest the error, as the other APIs do.
            Some("error") => event.get("error").or(Some(event)),
            _ => super::error_field(event),
        }
    }

    fn reply(&self, events: &[Value], _input: &ModelInput) -> Option<Reply> {
        let mut output = Vec::new();
        let mut end = None;
        for event in events {
            match event["type"].as_str().unwrap_or_default() {
                "response.output_item.done" => output.push(event["item"].clone()),
                "response.completed" | "response.incomplete" => end = Some(event),
                _ => {}
            }
        }
        let end = end?;
        let response = &end["response"];
        if output.is_empty() {
            output = items(&response["output"]).to_vec();
        }
        let usage = &response["usage"];
        let mut reply = Reply {
            model: response["model"].as_str().map(Into::into),
            tokens: Tokens {
                input: counter(usage, "input_tokens"),
                output: counter(usage, "output_tokens"),
                cached: counter(&usage["input_tokens_details"], "cached_tokens"),
                cache_written: counter(&usage["input_tokens_details"], "cache_write_tokens"),
            },
            ..Reply::default()
        };
        if end["type"] == "response.incomplete" {
            reply.stop = stop_for(response["incomplete_details"]["reason"].as_str());
        }
        add_output(&mut reply, output);
        Some(reply)
    }
}

fn input_blocks(texts: &[&str], images: &[Image]) -> Vec<Value> {
    let text = |text| json!({"type": "input_text", "text": text});
    let image = |image: &Image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"});
    texts
        .iter()
        .map(text)
        .chain(images.iter().map(image))
        .collect()
}

/// `strict` must be false, or the server may make every optional argument a required one.
fn declaration(tool: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        "strict": false,
    })
}

/// Fills in the reply's text, calls and turn from its finished items.
fn add_output(reply: &mut Reply, output: Vec<Value>) {
    let has_final_answer = output.iter().any(|item| item["phase"] == "final_answer");
    for item in &output {
        match item["type"].as_str().unwrap_or_default() {
            "message" if has_final_answer && item["phase"] == "commentary" => {}
            "message" => {
                for block in items(&item["content"]) {
                    reply.text += block["text"].as_str().unwrap_or_default();
                    if let Some(refusal) = block["refusal"].as_str() {
                        reply.stop = Stop::Blocked(format!("refusal: {refusal}"));
                    }
                }
            }
            "function_call" => reply.calls.push(ToolCall {
                id: item["call_id"].as_str().map(Into::into),
                name: item["name"].as_str().unwrap_or_default().into(),
                arguments: parse_arguments(item["arguments"].as_str().unwrap_or_default()),
            }),
            _ => {}
        }
    }
    // Keep nothing of a reply that only reasons: the API refuses reasoning that no item follows.
    if output.iter().any(|item| item["type"] != "reasoning") {
        reply.turn = output;
    }
}

fn stop_for(reason: Option<&str>) -> Stop {
    match reason.unwrap_or("incomplete") {
        "content_filter" => Stop::Blocked("content_filter".into()),
        other => Stop::CutOff(other.into()),
    }
}
