//! Gemini's `streamGenerateContent`, on the Gemini API and on Vertex.

use reqwest::Url;
use serde_json::{Value, json};

use super::{ModelInput, WireFormat, counter, picture_turn};
use crate::base::json::items;
use crate::model::{Image, Reply, Stop, Tokens, ToolCall, ToolResult, ToolSpec, complete_path};

#[derive(PartialEq)]
pub(super) enum Gemini {
    Developer,
    /// Its base URL holds the version, and it has no `store`.
    Vertex,
}

impl WireFormat for Gemini {
    fn path(&self, model: &str) -> String {
        let start = match self {
            Gemini::Developer => "/v1beta",
            Gemini::Vertex => "/publishers/google",
        };
        let model = model.trim_start_matches("models/");
        format!("{start}/models/{model}:streamGenerateContent?alt=sse")
    }

    /// Keeps the version with which a base URL ends, but for a `-latest` alias, which resolves on
    /// v1beta only.
    fn join_path(&self, url: &mut Url, path: &str) {
        let own = url.path().trim_end_matches('/').to_owned();
        if let Some((start, "v1" | "v1alpha")) = own.rsplit_once('/')
            && let Some(rest) = path.strip_prefix("/v1beta")
        {
            if !path.contains("-latest:") {
                return complete_path(url, rest);
            }
            url.set_path(start);
        }
        complete_path(url, path);
    }

    fn body(&self, input: &ModelInput) -> Value {
        let mut body = json!({"generationConfig": {"maxOutputTokens": input.max_output}});
        if *self == Gemini::Developer {
            body["store"] = json!(false);
        }
        if let Some(effort) = input.effort {
            let level = effort.to_string().to_uppercase();
            body["generationConfig"]["thinkingConfig"] = json!({"thinkingLevel": level});
        }
        if !input.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": input.system}]});
        }
        if !input.tools.is_empty() {
            let declarations: Vec<_> = input.tools.iter().map(declaration).collect();
            body["tools"] = json!([{"functionDeclarations": declarations}]);
        }
        body["contents"] = json!(input.history);
        if let Some(paused) = input.paused {
            body["continuationToken"] = json!(paused.token);
        }
        body
    }

    fn user_turn(&self, blocks: &[&str], images: &[Image]) -> Value {
        let mut parts: Vec<_> = blocks.iter().map(|text| json!({"text": text})).collect();
        for image in images {
            let data = json!({"mimeType": image.media_type, "data": *image.base64});
            parts.push(json!({"inlineData": data}));
        }
        json!({"role": "user", "parts": parts})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let mut parts = Vec::new();
        for (call, result) in answered {
            let key = if result.is_error { "error" } else { "output" };
            let mut response = json!({"name": call.name, "response": {key: result.text}});
            if let Some(id) = &call.id {
                response["id"] = json!(id);
            }
            parts.push(json!({"functionResponse": response}));
        }
        let mut turns = vec![json!({"role": "user", "parts": parts})];
        turns.extend(picture_turn(self, answered));
        turns
    }

    fn reply(&self, events: &[Value], input: &ModelInput) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut parts = Vec::new();
        if let Some(start) = input.paused.and_then(|paused| paused.start.as_ref()) {
            parts.extend_from_slice(items(&start["parts"]));
        }
        let (mut stop, mut continuation) = (None, None);
        for event in events {
            let candidate = &event["candidates"][0];
            for part in items(&candidate["content"]["parts"]) {
                // Drop the bare empty text that may close a stream: the API refuses it back.
                if *part != json!({"text": ""}) {
                    parts.push(part.clone());
                }
            }
            if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
                stop = Some(Stop::Blocked(format!("{reason}, for the prompt")));
            }
            if let Some(reason) = candidate["finishReason"].as_str() {
                stop = Some(stop_for(reason, candidate["finishMessage"].as_str()));
            }
            if let Some(token) = candidate["continuationToken"].as_str() {
                continuation = Some(token.into());
            }
            if let Some(model) = event["modelVersion"].as_str() {
                reply.model = Some(model.into());
            }
            if let usage @ Value::Object(_) = &event["usageMetadata"] {
                reply.tokens = Tokens {
                    input: counter(usage, "promptTokenCount")
                        + counter(usage, "toolUsePromptTokenCount"),
                    output: counter(usage, "candidatesTokenCount")
                        + counter(usage, "thoughtsTokenCount"),
                    cached: counter(usage, "cachedContentTokenCount"),
                    cache_written: 0,
                };
            }
        }
        reply.stop = match (stop, continuation) {
            (None, None) => return None,
            // A stream that broke off can be taken up from its last token too.
            (None | Some(Stop::Paused(_)), token @ Some(_)) => Stop::Paused(token),
            (Some(Stop::Paused(_)), None) => Stop::CutOff("CONTINUATION with no token".into()),
            (Some(stop), _) => stop,
        };
        for part in parts.iter().filter(|part| part["thought"] != true) {
            reply.text += part["text"].as_str().unwrap_or_default();
            if let Some(call) = part.get("functionCall") {
                reply.calls.push(ToolCall {
                    id: call["id"].as_str().map(Into::into),
                    name: call["name"].as_str().unwrap_or_default().into(),
                    arguments: call.get("args").cloned().unwrap_or(json!({})),
                });
            }
        }
        if !parts.is_empty() {
            reply.turn = vec![json!({"role": "model", "parts": parts})];
        }
        Some(reply)
    }
}

/// Uses `parametersJsonSchema`, since `parameters` takes only a subset of JSON Schema.
fn declaration(tool: &ToolSpec) -> Value {
    json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema})
}

fn stop_for(reason: &str, message: Option<&str>) -> Stop {
    let named = message.map_or(reason.to_owned(), |message| format!("{reason}: {message}"));
    match reason {
        "STOP" => Stop::Finished,
        "CONTINUATION" => Stop::Paused(None),
        "MAX_TOKENS" => Stop::CutOff(named),
        "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "MALFORMED_RESPONSE" => {
            Stop::Garbled(named)
        }
        _ => Stop::Blocked(named),
    }
}
