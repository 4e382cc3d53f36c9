//! Gemini's `streamGenerateContent`.

use serde_json::{Value, json};

use super::{Credential, Dialect, ModelInput, Reply, Stop, Tokens, ToolCall, ToolResult, number};
use crate::base::json::items;

pub struct Gemini;

impl Dialect for Gemini {
    fn path(&self, model: &str) -> String {
        // The `-latest` aliases resolve on v1beta only.
        format!(
            "/v1beta/models/{}:streamGenerateContent?alt=sse",
            model.trim_start_matches("models/")
        )
    }

    fn headers(&self, credential: Option<&Credential>) -> Vec<(&'static str, String)> {
        credential
            .map(|credential| ("x-goog-api-key", credential.value.clone()))
            .into_iter()
            .collect()
    }

    fn body(&self, request: &ModelInput) -> Value {
        let mut body =
            json!({"store": false, "generationConfig": {"maxOutputTokens": request.max_output}});
        if !request.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
        }
        if !request.tools.is_empty() {
            // `parameters` takes only a subset of JSON Schema.
            let declarations: Vec<_> = (request.tools.iter())
                .map(|tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}))
                .collect();
            body["tools"] = json!([{"functionDeclarations": declarations}]);
        }
        body["contents"] = json!(request.history);
        if let Some(token) = request.continuation {
            body["continuationToken"] = json!(token);
        }
        body
    }

    fn user_turn(&self, blocks: &[&str]) -> Value {
        json!({"role": "user", "parts": blocks.iter().map(|text| json!({"text": text})).collect::<Vec<_>>()})
    }

    fn result_turns(&self, answered: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        let part = |(call, result): &(ToolCall, ToolResult)| {
            let key = if result.is_error { "error" } else { "output" };
            let mut response = json!({"name": call.name, "response": {key: result.text}});
            if let Some(id) = &call.id {
                response["id"] = json!(id);
            }
            json!({"functionResponse": response})
        };
        vec![json!({"role": "user", "parts": answered.iter().map(part).collect::<Vec<_>>()})]
    }

    fn reply(&self, events: Vec<Value>, paused: Option<&Value>) -> Option<Reply> {
        let mut reply = Reply::default();
        let mut parts = paused.map_or(Vec::new(), |turn| items(&turn["parts"]).to_vec());
        let mut stop = None;
        for event in &events {
            let candidate = &event["candidates"][0];
            // A stream may close with a bare empty text, which the API refuses to take back.
            parts.extend(
                items(&candidate["content"]["parts"])
                    .iter()
                    .filter(|part| **part != json!({"text": ""}))
                    .cloned(),
            );
            if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
                stop = Some(Stop::Blocked(format!("{reason}, for the prompt")));
            }
            if let Some(reason) = candidate["finishReason"].as_str() {
                stop = Some(stop_for(reason, candidate["finishMessage"].as_str()));
            }
            reply.continuation = candidate["continuationToken"]
                .as_str()
                .map(Into::into)
                .or(reply.continuation);
            reply.model = event["modelVersion"]
                .as_str()
                .map(Into::into)
                .or(reply.model);
            if let usage @ Value::Object(_) = &event["usageMetadata"] {
                reply.tokens = Tokens {
                    input: number(usage, "promptTokenCount")
                        + number(usage, "toolUsePromptTokenCount"),
                    output: number(usage, "candidatesTokenCount")
                        + number(usage, "thoughtsTokenCount"),
                    cached: number(usage, "cachedContentTokenCount"),
                    cache_written: 0,
                };
            }
        }
        reply.stop = match stop? {
            Stop::Paused if reply.continuation.is_none() => {
                Stop::CutOff("CONTINUATION with no token".into())
            }
            stop => stop,
        };
        for part in parts.iter().filter(|part| part["thought"] != true) {
            reply
                .text
                .push_str(part["text"].as_str().unwrap_or_default());
            if let Some(call) = part.get("functionCall") {
                reply.calls.push(ToolCall {
                    id: call["id"].as_str().map(Into::into),
                    name: call["name"].as_str().unwrap_or_default().into(),
                    arguments: call.get("args").cloned().unwrap_or(json!({})),
                });
            }
        }
        reply.turn = (!parts.is_empty()).then(|| json!({"role": "model", "parts": parts}));
        Some(reply)
    }
}

fn stop_for(reason: &str, message: Option<&str>) -> Stop {
    let named = message.map_or(reason.to_owned(), |message| format!("{reason}: {message}"));
    match reason {
        "STOP" => Stop::Finished,
        "CONTINUATION" => Stop::Paused,
        "MAX_TOKENS" => Stop::CutOff(named),
        "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "MALFORMED_RESPONSE" => {
            Stop::Garbled(named)
        }
        _ => Stop::Blocked(named),
    }
}
