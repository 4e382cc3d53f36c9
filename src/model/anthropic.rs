//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{
    Credential, Dialect, ModelInput, Reply, Stop, Tokens, ToolCall, ToolResult, append,
    parse_arguments,
};

pub struct Anthropic;

impl Dialect for Anthropic {
    fn path(&self, _model: &str) -> String {
        "/v1/messages".into()
    }

    fn headers(&self, credential: Option<&Credential>) -> Vec<(&'static str, String)> {
        let login = credential.map(|credential| match credential.variable.as_str() {
            "ANTHROPIC_AUTH_TOKEN" => ("authorization", format!("Bearer {}", credential.value)),
            _ => ("x-api-key", credential.value.clone()),
        });
        [("anthropic-version", "2023-06-01".into())]
            .into_iter()
            .chain(login)
            .collect()
    }

    fn body(&self, request: &ModelInput) -> Value {
        let mut body = json!({
            "model": request.model,
            "max_tokens": request.max_output,
            "stream": true,
            "cache_control": {"type": "ephemeral"},
        });
        if !request.system.is_empty() {
            body["system"] = json!(request.system);
        }
        if !request.tools.is_empty() {
            body["tools"] = (request.tools.iter())
                .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}))
                .collect();
        }
        body["messages"] = json!(request.history);
        body
    }

    fn user_turn(&self, blocks: &[&str]) -> Value {
        let mut content: Vec<_> = blocks
            .iter()
            .map(|text| json!({"type": "text", "text": text}))
            .collect();
        // The top-level marker follows the history. This one ends the prefix that steps share.
        if let [shared, _] = &mut content[..] {
            shared["cache_control"] = json!({"type": "ephemeral"});
        }
        json!({"role": "user", "content": content})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let block = |(call, result): &(ToolCall, ToolResult)| json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.is_error});
        vec![json!({"role": "user", "content": answered.iter().map(block).collect::<Vec<_>>()})]
    }

    fn reply(&self, events: Vec<Value>, _paused: Option<&Value>) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut blocks: BTreeMap<Option<u64>, Map<String, Value>> = BTreeMap::new();
        let mut usage = Map::new();
        let mut stop = None;
        for event in &events {
            let (index, delta) = (event["index"].as_u64(), &event["delta"]);
            let counters = [&event["message"]["usage"], &event["usage"]]
                .into_iter()
                .filter_map(Value::as_object);
            usage.extend(
                counters
                    .flatten()
                    .filter(|(_, count)| !count.is_null())
                    .map(|(k, v)| (k.clone(), v.clone())),
            );
            match event["type"].as_str().unwrap_or_default() {
                "message_start" => reply.model = event["message"]["model"].as_str().map(Into::into),
                "content_block_start" => {
                    drop(blocks.insert(index, event["content_block"].as_object()?.clone()));
                }
                "content_block_delta" => {
                    for key in ["text", "thinking", "signature", "partial_json"] {
                        if let Some(more) = delta[key].as_str() {
                            append(blocks.get_mut(&index)?, key, more);
                        }
                    }
                }
                "message_delta" => {
                    stop = delta["stop_reason"]
                        .as_str()
                        .map(|reason| stop_for(reason, delta))
                        .or(stop);
                }
                _ => {}
            }
        }
        reply.stop = stop?;
        reply.tokens = Tokens::from_anthropic(&Value::Object(usage));
        let mut content = Vec::new();
        for mut block in blocks.into_values() {
            if let Some(Value::String(arguments)) = block.shift_remove("partial_json") {
                block.insert("input".into(), parse_arguments(&arguments));
            }
            let block = Value::Object(block);
            match block["type"].as_str().unwrap_or_default() {
                // The API sends empty text blocks, and refuses to take them back.
                "text" if block["text"] == "" => continue,
                "text" => reply
                    .text
                    .push_str(block["text"].as_str().unwrap_or_default()),
                "tool_use" => reply.calls.push(ToolCall {
                    id: block["id"].as_str().map(Into::into),
                    name: block["name"].as_str().unwrap_or_default().into(),
                    arguments: block["input"].clone(),
                }),
                _ => {}
            }
            content.push(block);
        }
        if reply.stop == Stop::Finished
            && reply.calls.iter().any(|call| !call.arguments.is_object())
        {
            reply.stop = Stop::Garbled("a tool call's arguments are not a JSON object".into());
        }
        reply.turn =
            (!content.is_empty()).then(|| json!({"role": "assistant", "content": content}));
        Some(reply)
    }
}

fn stop_for(reason: &str, delta: &Value) -> Stop {
    match reason {
        "end_turn" | "stop_sequence" | "tool_use" => Stop::Finished,
        "pause_turn" => Stop::Paused,
        "schema_enforcement_failed" => Stop::Garbled(reason.into()),
        "max_tokens" | "model_context_window_exceeded" | "server_timeout" => {
            Stop::CutOff(reason.into())
        }
        _ => {
            let details = ["category", "explanation"]
                .into_iter()
                .filter_map(|key| delta["stop_details"][key].as_str());
            Stop::Blocked(
                [reason]
                    .into_iter()
                    .chain(details)
                    .collect::<Vec<_>>()
                    .join(": "),
            )
        }
    }
}
