//! What the providers' APIs are documented to reject.

use std::collections::HashSet;

use serde_json::{Value, json};
use yori_code::testing::{Api, Request, items, sha256};

/// How the user agents of other makers' programs start. Every other client is checked.
const AGENT_PROGRAMS: [&str; 3] = ["claude-cli/", "codex_exec/", "GeminiCLI"];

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

impl Strict {
    pub fn check(&mut self, request: &Request) -> Checked {
        let Some(api) = request.api() else {
            return Ok(());
        };
        let client = request.header("user-agent").unwrap_or_default();
        if AGENT_PROGRAMS.iter().any(|name| client.starts_with(name)) {
            return Ok(());
        }
        let (body, history) = (&request.body, request.history());
        let is_model = |turn: &Value| turn["role"] == "model" || turn["role"] == "assistant";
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
                    body["tools"],
                    history[..length]
                ])
                .to_string(),
            )
        };
        let mut model_turns = history
            .iter()
            .enumerate()
            .filter(|(_, turn)| is_model(turn));
        need(
            model_turns
                .next_back()
                .is_none_or(|(index, _)| self.prefixes.contains(&prefix(index))),
            "the history was edited",
        )?;
        self.prefixes.insert(prefix(history.len()));
        match api {
            Api::Gemini => gemini(request),
            Api::Anthropic => anthropic(request),
            Api::Chat | Api::Responses => chat(request),
        }
    }
}

fn gemini(request: &Request) -> Checked {
    let (body, history) = (&request.body, request.history());
    need(
        request.header("x-goog-api-key").is_some() && !request.path.contains("key="),
        "the key is not in its header",
    )?;
    need(
        request.path.starts_with("/v1beta/") || !request.path.contains("-latest"),
        "aliases resolve on v1beta only",
    )?;
    only_fields(
        body,
        "contents systemInstruction tools toolConfig generationConfig store continuationToken",
    )?;
    only_fields(&body["generationConfig"], "maxOutputTokens")?;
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
    need(
        request.header("anthropic-version").is_some(),
        "no anthropic-version",
    )?;
    need(
        request
            .header("x-api-key")
            .or(request.header("authorization"))
            .is_some(),
        "no key",
    )?;
    only_fields(
        body,
        "model max_tokens messages system tools stream cache_control",
    )?;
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

fn chat(request: &Request) -> Checked {
    let cap = if request.header("authorization").is_some() {
        "max_completion_tokens store"
    } else {
        "max_tokens"
    };
    only_fields(
        &request.body,
        &format!("model messages tools stream stream_options {cap}"),
    )?;
    let history = request.history();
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
