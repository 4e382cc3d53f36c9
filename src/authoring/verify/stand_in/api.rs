//! A scripted turn in each provider's format.

use std::io;
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Request, respond};
use crate::base::json::items;
use crate::gate::SUBMIT;
use crate::gate::serve::SERVER_NAME;
use crate::model::script::{Call, Turn};
use crate::types::Tool;

/// Starts the name of a call that means the program's own tool, and not the gate's of that name.
pub const OWN: &str = "own:";
const OUTPUT_TOKENS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Gemini,
    Anthropic,
    Chat,
    Responses,
}

pub fn sse(events: &[Value]) -> String {
    let name = |event: &Value| {
        event["type"]
            .as_str()
            .map(|name| format!("event: {name}\n"))
            .unwrap_or_default()
    };
    events
        .iter()
        .map(|event| format!("{}data: {event}\n\n", name(event)))
        .collect()
}

impl Request {
    /// `None` for anything but a streamed request for a reply.
    pub fn api(&self) -> Option<Api> {
        let ends = [
            (":streamGenerateContent", Api::Gemini),
            ("/messages", Api::Anthropic),
            ("/chat/completions", Api::Chat),
            ("/responses", Api::Responses),
        ];
        ends.into_iter()
            .find(|(end, _)| {
                self.path
                    .split('?')
                    .next()
                    .is_some_and(|path| path.ends_with(end))
            })
            .map(|(_, api)| api)
    }

    pub fn history(&self) -> &[Value] {
        items(
            ["contents", "messages", "input"]
                .iter()
                .find_map(|key| self.body.get(key))
                .unwrap_or(&Value::Null),
        )
    }

    /// How many turns the model has had. Each call's id tells its turn, since programs regroup history.
    pub fn turn(&self) -> usize {
        let history = json!(self.history()).to_string();
        let by_id = history
            .split("\"call_turn")
            .skip(1)
            .filter_map(|rest| rest.split('_').next()?.parse::<usize>().ok())
            .max();
        let by_role = self
            .history()
            .iter()
            .filter(|turn| turn["role"] == "assistant" || turn["role"] == "model")
            .count();
        by_id.map_or(0, |last| last + 1).max(by_role)
    }

    /// The names of the declared tools. One in a namespace is `namespace.name`.
    pub fn tools(&self) -> Vec<String> {
        fn names(tool: &Value, prefix: &str) -> Vec<String> {
            let name = tool["name"].as_str().or(tool["function"]["name"].as_str());
            match (tool.get("functionDeclarations").or(tool.get("tools")), name) {
                (Some(group), _) => items(group)
                    .iter()
                    .flat_map(|tool| {
                        names(
                            tool,
                            &name.map(|name| format!("{name}.")).unwrap_or_default(),
                        )
                    })
                    .collect(),
                (None, name) => name
                    .or(tool["type"].as_str())
                    .map(|name| format!("{prefix}{name}"))
                    .into_iter()
                    .collect(),
            }
        }
        let in_history = self.history().iter().flat_map(|turn| items(&turn["tools"]));
        items(&self.body["tools"])
            .iter()
            .chain(in_history)
            .flat_map(|tool| names(tool, ""))
            .collect()
    }

    /// The name under which this client knows a tool of the gate, whether or not it is granted.
    fn spelled(&self, tool: &str) -> String {
        let prefix = |name: &String| {
            let own = Tool::all().map(Tool::name).chain([SUBMIT]);
            own.filter(|_| name.contains(SERVER_NAME))
                .find_map(|tool| name.strip_suffix(tool))
                .map(String::from)
        };
        match tool.strip_prefix(OWN) {
            Some(own) => own.into(),
            None if Tool::named(tool).is_none() && tool != SUBMIT => tool.into(),
            None => self.tools().iter().find_map(prefix).unwrap_or_default() + tool,
        }
    }

    /// The events of a stream that gives this turn.
    pub fn events(&self, turn: &Turn) -> Vec<Value> {
        let number = self.turn();
        let id = |index: usize| format!("call_turn{number}_{index}");
        let calls: Vec<_> = turn
            .calls
            .iter()
            .enumerate()
            .map(|(index, call)| {
                (
                    id(index),
                    Call {
                        tool: self.spelled(&call.tool),
                        ..call.clone()
                    },
                )
            })
            .collect();
        let build = match self.api() {
            Some(Api::Gemini) => gemini,
            Some(Api::Anthropic) => anthropic,
            Some(Api::Chat) => chat,
            Some(Api::Responses) | None => responses,
        };
        build(self, &turn.text, &calls)
    }

    /// Answers with a turn, or with 404 to a request that asks for something else.
    pub fn reply(&self, turn: &Turn, stream: &mut TcpStream) -> io::Result<()> {
        let end = if self.api() == Some(Api::Chat) {
            "data: [DONE]\n\n"
        } else {
            ""
        };
        match self.api() {
            Some(_) => respond(
                stream,
                200,
                "text/event-stream",
                &(sse(&self.events(turn)) + end),
            ),
            None => respond(
                stream,
                404,
                "application/json",
                r#"{"error":{"code":404,"message":"not scripted"}}"#,
            ),
        }
    }

    fn input_tokens(&self) -> usize {
        self.bytes.div_ceil(4)
    }
}

fn gemini(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let mut parts: Vec<_> = calls
        .iter()
        .map(|(id, call)| json!({"functionCall": {"id": id, "name": call.tool, "args": call.arguments}}))
        .collect();
    if let Some(first) = parts.first_mut() {
        first["thoughtSignature"] = json!(format!("signature-{}", request.turn()));
    }
    parts.splice(..0, (!text.is_empty()).then(|| json!({"text": text})));
    let usage = json!({"promptTokenCount": request.input_tokens(), "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": request.input_tokens() + OUTPUT_TOKENS});
    let model = request
        .path
        .rsplit('/')
        .next()
        .and_then(|end| end.split(':').next());
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage, "modelVersion": model}),
    ]
}

fn anthropic(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let thinking = (
        json!({"type": "thinking", "thinking": "", "signature": ""}),
        json!({"type": "signature_delta", "signature": format!("signature-{}", request.turn())}),
    );
    let text = (!text.is_empty()).then(|| {
        (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
        )
    });
    let call = |(id, call): &(String, Call)| {
        (
            json!({"type": "tool_use", "id": id, "name": call.tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!(call.arguments).to_string()}),
        )
    };
    let usage = json!({"input_tokens": request.input_tokens(), "output_tokens": 1});
    let message = json!({"id": format!("msg_{:x}", fastrand::u64(..)), "type": "message", "role": "assistant", "model": request.body["model"], "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, delta)) in [thinking]
        .into_iter()
        .chain(text)
        .chain(calls.iter().map(call))
        .enumerate()
    {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop_reason = if calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}));
    events.push(json!({"type": "message_stop"}));
    events
}

fn chat(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let chunk = |delta: Value, finish: Option<&str>| json!({"model": request.body["model"], "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let mut events = vec![chunk(json!({"role": "assistant", "content": text}), None)];
    for (index, (id, call)) in calls.iter().enumerate() {
        let function = json!({"name": call.tool, "arguments": json!(call.arguments).to_string()});
        events.push(chunk(
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}),
            None,
        ));
    }
    events.push(chunk(
        json!({}),
        Some(if calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        }),
    ));
    events.push(json!({"choices": [], "usage": {"prompt_tokens": request.input_tokens(), "completion_tokens": OUTPUT_TOKENS}}));
    events
}

fn responses(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let text = (!text.is_empty()).then(|| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
    let call = |(id, call): &(String, Call)| {
        let (namespace, name) = call
            .tool
            .split_once('.')
            .map_or((None, &*call.tool), |(namespace, name)| {
                (Some(namespace), name)
            });
        match call.arguments.get("freeform") {
            Some(input) => {
                json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
            }
            None => {
                json!({"type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": json!(call.arguments).to_string()})
            }
        }
    };
    let usage = json!({"input_tokens": request.input_tokens(), "output_tokens": OUTPUT_TOKENS, "total_tokens": request.input_tokens() + OUTPUT_TOKENS});
    let mut events = vec![json!({"type": "response.created", "response": {"id": "resp"}})];
    events.extend(
        text.into_iter()
            .chain(calls.iter().map(call))
            .map(|item| json!({"type": "response.output_item.done", "item": item})),
    );
    events.push(json!({"type": "response.completed", "response": {"id": "resp", "usage": usage}}));
    events
}
