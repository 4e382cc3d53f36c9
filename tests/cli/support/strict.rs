//! What the providers' APIs are documented to reject.

use std::collections::HashSet;

use serde_json::{Value, json};
use yori_code::testing::{Api, Request, items, sha256};

/// How the user agents of other makers' programs start. Every other client is checked.
const AGENT_PROGRAMS: [&str; 6] = [
    "claude-cli/",
    "codex_exec/",
    "GeminiCLI",
    "opencode/",
    "OpenAI/JS",
    "QwenCode/",
];

#[derive(Default)]
pub struct Strict {
    /// Each request so far. A signature binds all that came before it.
    prefixes: HashSet<String>,
}

type Checked = Result<(), String>;

fn need(holds: bool, fault: &str) -> Checked {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn only_fields(object: &Value, known: &str) -> Checked {
    let unknown = object
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, _)| !known.split(' ').any(|known| known == *key));
    unknown.map_or(Ok(()), |(key, _)| {
        Err(format!("unknown or refused field {key}"))
    })
}

fn each(list: &Value, pointer: &str) -> Vec<Value> {
    items(list)
        .iter()
        .filter_map(|item| item.pointer(pointer))
        .cloned()
        .collect()
}

fn is_model(turn: &Value) -> bool {
    let is_output = turn["type"] == "reasoning" || turn["type"] == "function_call";
    is_output || turn["role"] == "model" || turn["role"] == "assistant"
}

/// Whether this field, anywhere in the value, holds something that passes the test.
fn has_field(value: &Value, name: &str, test: fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| (key == name && test(field)) || has_field(field, name, test)),
        Value::Array(items) => items.iter().any(|item| has_field(item, name, test)),
        _ => false,
    }
}

/// Signatures do not bind them.
pub fn without_cache_marks(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| *key != "cache_control" && *key != "prompt_cache_breakpoint")
            .map(|(key, field)| (key.clone(), without_cache_marks(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_cache_marks).collect(),
        other => other.clone(),
    }
}

fn has_bearer(request: &Request) -> bool {
    let login = request.header("authorization");
    login.is_some_and(|login| login.starts_with("Bearer "))
}

impl Strict {
    pub fn check(&mut self, request: &Request) -> Checked {
        let Some(api) = request.api() else {
            return Ok(());
        };
        // Claude Code adds marks of its own to ours, so its requests are checked for this too.
        let marks = request
            .body
            .to_string()
            .matches("\"cache_control\":{")
            .count();
        need(marks <= 4, "more than four cache marks")?;
        let client = request.header("user-agent").ok_or("no User-Agent")?;
        if AGENT_PROGRAMS.iter().any(|name| client.starts_with(name)) {
            return Ok(());
        }
        let body = &request.body;
        let history = without_cache_marks(&json!(request.history()));
        let history = items(&history);
        need(
            history.last().is_some_and(|turn| !is_model(turn)),
            "the history ends with the model's turn",
        )?;
        let plain = |name: &String| {
            name.len() <= 64
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        need(
            request.tools().iter().all(plain),
            "a tool's name is not allowed",
        )?;
        let prefix = |length: usize| {
            sha256(
                json!([
                    body["system"],
                    body["systemInstruction"],
                    body["instructions"],
                    body["tools"],
                    history[..length]
                ])
                .to_string(),
            )
        };
        let starts_a_reply =
            |index: &usize| is_model(&history[*index]) && !is_model(&history[index - 1]);
        let last_reply = (1..history.len()).rfind(starts_a_reply);
        need(
            last_reply.is_none_or(|index| self.prefixes.contains(&prefix(index))),
            "the history was edited",
        )?;
        self.prefixes.insert(prefix(history.len()));
        match api {
            Api::Gemini => gemini(request),
            Api::Anthropic => anthropic(request),
            Api::Chat => chat(request),
            Api::Responses => responses(request),
        }
    }
}

fn gemini(request: &Request) -> Checked {
    let (body, history) = (&request.body, request.history());
    let is_vertex = request.path.contains("/publishers/google/");
    let has_key = if request.path.contains("/projects/") {
        has_bearer(request)
    } else {
        request.header("x-goog-api-key").is_some()
    };
    need(
        has_key && !request.path.contains("key="),
        "the key is not in its header",
    )?;
    need(
        request.path.starts_with("/v1beta/") || !request.path.contains("-latest"),
        "aliases resolve on v1beta only",
    )?;
    let own = if is_vertex { "" } else { "store" };
    only_fields(
        body,
        &format!(
            "contents systemInstruction tools toolConfig generationConfig continuationToken {own}"
        ),
    )?;
    only_fields(&body["generationConfig"], "maxOutputTokens thinkingConfig")?;
    only_fields(&body["generationConfig"]["thinkingConfig"], "thinkingLevel")?;
    for declaration in items(&body["tools"][0]["functionDeclarations"]) {
        only_fields(declaration, "name description parametersJsonSchema")?;
        need(
            declaration["parametersJsonSchema"]["type"] == "object",
            "a tool's schema is not an object",
        )?;
    }
    for (index, turn) in history.iter().enumerate() {
        need(!items(&turn["parts"]).is_empty(), "a turn has no parts")?;
        let Some(first) = items(&turn["parts"])
            .iter()
            .find(|part| part.get("functionCall").is_some())
        else {
            continue;
        };
        need(
            first["thoughtSignature"].is_string(),
            "a call has lost its thoughtSignature",
        )?;
        let results = &history[index + 1]["parts"];
        for key in ["id", "name"] {
            need(
                each(&turn["parts"], &format!("/functionCall/{key}"))
                    == each(results, &format!("/functionResponse/{key}")),
                "results do not match calls",
            )?;
        }
        each(results, "/functionResponse/response")
            .iter()
            .try_for_each(|response| only_fields(response, "output error"))?;
    }
    Ok(())
}

fn anthropic(request: &Request) -> Checked {
    let (body, history) = (&request.body, request.history());
    let own = if request.path.ends_with(":streamRawPredict") {
        need(
            body["anthropic_version"].is_string(),
            "no anthropic_version",
        )?;
        need(has_bearer(request), "no access token")?;
        "anthropic_version"
    } else {
        let has_key = request
            .header("x-api-key")
            .or(request.header("authorization"))
            .is_some();
        need(has_key, "no key")?;
        let version = request.header("anthropic-version");
        need(version.is_some(), "no anthropic-version")?;
        "model cache_control"
    };
    only_fields(
        body,
        &format!("max_tokens messages system tools stream output_config {own}"),
    )?;
    only_fields(&body["output_config"], "effort")?;
    need(
        body["max_tokens"].as_u64() > Some(0),
        "max_tokens is required",
    )?;
    need(
        items(&body["tools"])
            .iter()
            .all(|tool| tool["input_schema"]["type"] == "object"),
        "a tool's schema is not an object",
    )?;
    for (index, turn) in history.iter().enumerate() {
        let blocks = &turn["content"];
        need(
            !items(blocks).is_empty() && each(blocks, "/text").iter().all(|text| text != ""),
            "empty content",
        )?;
        if turn["role"] == "assistant" {
            need(
                blocks[0]["type"] == "thinking" && blocks[0]["signature"] != "",
                "a thinking block is missing",
            )?;
            need(
                each(blocks, "/id") == each(&history[index + 1]["content"], "/tool_use_id"),
                "results do not match calls",
            )?;
        }
    }
    Ok(())
}

/// What OpenAI refuses on both of its APIs.
fn openai(request: &Request) -> Checked {
    let has_key = has_bearer(request) || request.header("api-key").is_some();
    need(has_key, "no key")?;
    let model = request.body["model"].as_str().unwrap_or_default();
    let has_breakpoint = has_field(&request.body, "prompt_cache_breakpoint", |_| true);
    need(
        !(model.starts_with("gpt-4") && has_breakpoint),
        "prompt_cache_breakpoint is not supported on this model",
    )
}

fn responses(request: &Request) -> Checked {
    let (body, history) = (&request.body, request.history());
    openai(request)?;
    only_fields(
        body,
        "model instructions input tools max_output_tokens stream store include reasoning prompt_cache_key",
    )?;
    need(
        body["max_output_tokens"].as_u64() >= Some(16),
        "max_output_tokens is too low",
    )?;
    for tool in items(&body["tools"]) {
        only_fields(tool, "type name description parameters strict")?;
        need(tool["strict"] == false, "the schema would be made strict")?;
    }
    let ids = |kind: &str| {
        let of_kind = history.iter().filter(|item| item["type"] == kind);
        Vec::from_iter(of_kind.map(|item| item["call_id"].as_str()))
    };
    need(
        ids("function_call") == ids("function_call_output"),
        "results do not match calls",
    )?;
    for (index, item) in history.iter().enumerate() {
        if item["role"] == "user" {
            let types = each(&item["content"], "/type");
            need(
                types
                    .iter()
                    .all(|kind| kind == "input_text" || kind == "input_image"),
                "a user's block is not input_text",
            )?;
        } else if item["type"] == "reasoning" {
            need(
                item["encrypted_content"].is_string(),
                "the reasoning item was not stored, and has no encrypted_content",
            )?;
            need(
                is_model(&history[index + 1]),
                "no item follows the reasoning",
            )?;
        } else if is_model(item) {
            need(is_model(&history[index - 1]), "a reasoning item is missing")?;
        }
    }
    Ok(())
}

/// A server is known by its path: Azure's is below `/openai/`, and OpenRouter's below `/api/`.
/// Any other refuses all that some compatible server does.
fn chat(request: &Request) -> Checked {
    let (body, history) = (&request.body, request.history());
    let mut own = "max_tokens";
    if request.path.starts_with("/openai/") {
        openai(request)?;
        own = "max_completion_tokens store prompt_cache_key";
        let model = body["model"].as_str().unwrap_or_default();
        need(
            !model.starts_with("gpt-6") || body["tools"].is_null(),
            "this model takes tools only through the Responses API",
        )?;
    } else if !request.path.starts_with("/api/") {
        need(
            !has_field(&body["tools"], "type", Value::is_array),
            "a type is a list",
        )?;
        need(
            history.iter().all(|turn| {
                turn["content"].is_string()
                    || each(&turn["content"], "/type").contains(&json!("image_url"))
            }),
            "content is not a string",
        )?;
    }
    let is_misplaced = |pair: &[Value]| {
        pair[0]["role"] == "tool"
            && pair[1]["role"] == "user"
            && !each(&pair[1]["content"], "/type").contains(&json!("image_url"))
    };
    need(
        !history.windows(2).any(is_misplaced),
        "a user's turn follows a result",
    )?;
    only_fields(
        body,
        &format!("model messages tools stream stream_options reasoning_effort {own}"),
    )?;
    for (index, turn) in history
        .iter()
        .enumerate()
        .filter(|(_, turn)| turn["role"] == "assistant")
    {
        let results: Vec<_> = history[index + 1..]
            .iter()
            .take_while(|next| next["role"] == "tool")
            .map(|next| next["tool_call_id"].clone())
            .collect();
        need(
            each(&turn["tool_calls"], "/id") == results && results.iter().all(Value::is_string),
            "results do not match calls",
        )?;
        need(
            each(&turn["tool_calls"], "/function/arguments")
                .iter()
                .all(Value::is_string),
            "arguments are not a string",
        )?;
    }
    Ok(())
}

#[test]
fn it_rejects_a_lost_signature_an_unanswered_call_and_an_edited_history() {
    let request = |contents: Value| Request {
        path: "/v1beta/models/m:streamGenerateContent".into(),
        headers: vec![
            ("x-goog-api-key".into(), "k".into()),
            ("user-agent".into(), "yori-code/1".into()),
        ],
        body: json!({"contents": contents}),
        bytes: 0,
    };
    let user = |text: &str| json!({"role": "user", "parts": [{"text": text}]});
    let model = |signature: Value| json!({"role": "model", "parts": [{"functionCall": {"name": "f"}, "thoughtSignature": signature}]});
    let result = json!({"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"output": ""}}}]});
    let mut strict = Strict::default();
    assert_eq!(strict.check(&request(json!([user("a")]))), Ok(()));
    assert_eq!(
        strict.check(&request(json!([user("a"), model(json!("s")), result]))),
        Ok(())
    );
    for (contents, fault) in [
        (
            json!([user("a"), model(Value::Null), result]),
            "thoughtSignature",
        ),
        (
            json!([user("a"), model(json!("s")), user("b")]),
            "do not match",
        ),
        (json!([user("edited"), model(json!("s")), result]), "edited"),
    ] {
        assert!(
            strict
                .check(&request(contents))
                .unwrap_err()
                .contains(fault)
        );
    }
}

#[test]
fn it_rejects_what_one_provider_takes_and_another_does_not() {
    let user = json!({"role": "user", "content": "a"});
    let tools = |kind: Value| json!([{"function": {"name": "f", "parameters": {"type": kind}}}]);
    let call = json!({"type": "function_call", "call_id": "c"});
    let output = json!({"type": "function_call_output", "call_id": "c"});
    let responses = |input: Value| json!({"max_output_tokens": 99, "input": input});
    let mut strict = Strict::default();
    for (path, body, fault) in [
        (
            "/v1/chat/completions",
            json!({"messages": [user], "store": false}),
            "store",
        ),
        (
            "/v1/chat/completions",
            json!({"messages": [user], "tools": tools(json!(["a"]))}),
            "list",
        ),
        (
            "/openai/v1/chat/completions",
            json!({"messages": [user], "max_tokens": 9}),
            "max_tokens",
        ),
        (
            "/openai/v1/chat/completions",
            json!({"model": "gpt-6.1-terra", "messages": [user], "tools": tools(json!("a"))}),
            "Responses",
        ),
        (
            "/v1/responses",
            responses(json!([user, call, output])),
            "reasoning",
        ),
        (
            "/v1/projects/p/publishers/google/models/m:streamGenerateContent",
            json!({"contents": [user], "store": false}),
            "store",
        ),
        (
            "/v1/projects/p/publishers/anthropic/models/m:streamRawPredict",
            json!({"messages": [user], "anthropic_version": "v", "model": "m"}),
            "model",
        ),
    ] {
        let request = Request {
            path: path.into(),
            headers: vec![
                ("authorization".into(), "Bearer k".into()),
                ("user-agent".into(), "yori-code/1".into()),
            ],
            body,
            bytes: 0,
        };
        let found = strict.check(&request).unwrap_err();
        assert!(found.contains(fault), "{path}: {found}");
        // The first turn alone, so that a later history is not taken for an edited one.
        strict
            .prefixes
            .insert(sha256(json!([null, null, null, null, [user]]).to_string()));
    }
}
