//! A scripted turn in each provider's format.

use std::io;
use std::net::TcpStream;

use serde_json::{Value, json};

use super::{Request, respond};
use crate::base::json::items;
use crate::gate::SUBMIT;
use crate::gate::serve::SERVER_NAME;
use crate::model::script::{Call, Turn};
use crate::types::{OwnTool, Tool};

/// Starts the name of a call that means the program's own tool, and not the gate's of that name.
pub(crate) const OWN: &str = "own:";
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
            (":streamRawPredict", Api::Anthropic),
            ("/chat/completions", Api::Chat),
            ("/responses", Api::Responses),
        ];
        let path = self.path.split('?').next()?;
        let (_, api) = ends.into_iter().find(|(end, _)| path.ends_with(end))?;
        Some(api)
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
        let mut names = Vec::new();
        add_tool_names(&self.body["tools"], "", &mut names);
        for turn in self.history() {
            add_tool_names(&turn["tools"], "", &mut names);
        }
        names
    }

    /// The name under which this client knows a tool of the gate, whether or not it is granted.
    fn client_name(&self, tool: &str) -> String {
        if let Some(own) = tool.strip_prefix(OWN) {
            return own.into();
        }
        let known = Tool::parse(tool);
        let name = known.as_ref().map_or(tool.into(), Tool::declared_name);
        if let Some(declared) = self.tools().into_iter().find(|one| is_gates(one, &name)) {
            return declared;
        }
        // A manifest's own tool is known only by its being declared.
        if known.is_none() && tool != SUBMIT {
            return name;
        }
        for declared in self.tools() {
            let mut gate_tools = OwnTool::names().chain([SUBMIT]);
            if declared.contains(SERVER_NAME)
                && let Some(prefix) = gate_tools.find_map(|name| declared.strip_suffix(name))
            {
                return format!("{prefix}{name}");
            }
        }
        name
    }

    /// The events of a stream that gives this turn.
    pub fn events(&self, turn: &Turn) -> Vec<Value> {
        let number = self.turn();
        let mut calls = Vec::new();
        for (index, call) in turn.calls.iter().enumerate() {
            let mut call = call.clone();
            call.tool = self.client_name(&call.tool);
            calls.push((format!("call_turn{number}_{index}"), call));
        }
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
        let Some(api) = self.api() else {
            let error = r#"{"error":{"code":404,"message":"not scripted"}}"#;
            return respond(stream, 404, "application/json", error);
        };
        let mut body = sse(&self.events(turn));
        if api == Api::Chat {
            body += "data: [DONE]\n\n";
        }
        respond(stream, 200, "text/event-stream", &body)
    }

    fn input_tokens(&self) -> usize {
        self.bytes.div_ceil(4)
    }
}

fn add_tool_names(tools: &Value, prefix: &str, names: &mut Vec<String>) {
    for tool in items(tools) {
        let name = tool["name"].as_str().or(tool["function"]["name"].as_str());
        if let Some(group) = tool.get("functionDeclarations").or(tool.get("tools")) {
            let prefix = name.map(|name| format!("{name}.")).unwrap_or_default();
            add_tool_names(group, &prefix, names);
        } else if let Some(name) = name.or(tool["type"].as_str()) {
            names.push(format!("{prefix}{name}"));
        }
    }
}

fn gemini(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let mut parts = Vec::new();
    if !text.is_empty() {
        parts.push(json!({"text": text}));
    }
    for (index, (id, call)) in calls.iter().enumerate() {
        let mut part =
            json!({"functionCall": {"id": id, "name": call.tool, "args": call.arguments}});
        if index == 0 {
            part["thoughtSignature"] = json!(format!("signature-{}", request.turn()));
        }
        parts.push(part);
    }
    let last_segment = request.path.rsplit('/').next().unwrap_or_default();
    vec![json!({
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": request.input_tokens(),
            "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": request.input_tokens() + OUTPUT_TOKENS,
        },
        "modelVersion": last_segment.split(':').next(),
    })]
}

fn anthropic(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    // Each block as it starts, and the delta that fills it.
    let mut blocks = vec![(
        json!({"type": "thinking", "thinking": "", "signature": ""}),
        json!({"type": "signature_delta", "signature": format!("signature-{}", request.turn())}),
    )];
    if !text.is_empty() {
        blocks.push((
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
        ));
    }
    for (id, call) in calls {
        blocks.push((
            json!({"type": "tool_use", "id": id, "name": call.tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": json!(call.arguments).to_string()}),
        ));
    }
    let message = json!({
        "id": format!("msg_{:x}", fastrand::u64(..)),
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [],
        "usage": {"input_tokens": request.input_tokens(), "output_tokens": 1},
    });
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, delta)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let stop_reason = if calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events.push(json!({
        "type": "message_delta",
        "delta": {"stop_reason": stop_reason},
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }));
    events.push(json!({"type": "message_stop"}));
    events
}

fn chat(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let chunk = |delta: Value, finish: Option<&str>| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        json!({"model": request.body["model"], "choices": [choice]})
    };
    let mut events = vec![chunk(json!({"role": "assistant", "content": text}), None)];
    for (index, (id, call)) in calls.iter().enumerate() {
        let function = json!({"name": call.tool, "arguments": json!(call.arguments).to_string()});
        let call = json!({"index": index, "id": id, "type": "function", "function": function});
        events.push(chunk(json!({"tool_calls": [call]}), None));
    }
    let finish = if calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    events.push(chunk(json!({}), Some(finish)));
    events.push(json!({
        "choices": [],
        "usage": {"prompt_tokens": request.input_tokens(), "completion_tokens": OUTPUT_TOKENS},
    }));
    events
}

fn responses(request: &Request, text: &str, calls: &[(String, Call)]) -> Vec<Value> {
    let turn = request.turn();
    let mut output = vec![json!({
        "type": "reasoning",
        "id": format!("rs_{turn}"),
        "summary": [],
        "encrypted_content": format!("signature-{turn}"),
    })];
    if !text.is_empty() {
        output.push(json!({
            "type": "message",
            "id": format!("msg_{turn}"),
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }));
    }
    for (id, call) in calls {
        output.push(responses_call(id, call));
    }
    let mut events = vec![json!({"type": "response.created", "response": {"id": "resp"}})];
    for item in output {
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    let usage = json!({
        "input_tokens": request.input_tokens(),
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": request.input_tokens() + OUTPUT_TOKENS,
    });
    events.push(json!({"type": "response.completed", "response": {"id": "resp", "usage": usage}}));
    events
}

fn responses_call(id: &str, call: &Call) -> Value {
    let (namespace, name) = match call.tool.split_once('.') {
        Some((namespace, name)) => (Some(namespace), name),
        None => (None, call.tool.as_str()),
    };
    if let Some(input) = call.arguments.get("freeform") {
        return json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input});
    }
    let mut item = json!({
        "type": "function_call",
        "call_id": id,
        "name": name,
        "arguments": json!(call.arguments).to_string(),
    });
    if let Some(namespace) = namespace {
        item["namespace"] = json!(namespace);
    }
    item
}

/// Whether a client has declared this tool of the gate under that name. Some write `_` for `-`.
fn is_gates(declared: &str, tool: &str) -> bool {
    let start = declared.replace('-', "_");
    let start = start.strip_suffix(&tool.replace('-', "_"));
    start.is_some_and(|start| start.trim_end_matches(['_', '.']).ends_with(SERVER_NAME))
}
