//! Our own loop against each API. The numbered tests are faults reported of other clients.

mod errors;
mod logins;
mod long_runs;
mod optional;
mod pacing;
mod providers;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

fn read_a() -> Turn {
    call("read_file", json!({"path": "a.txt"}))
}

fn world() -> World {
    World::with(&[("a.txt", "content")])
}

fn gemini(candidate: Value) -> Answer {
    Answer::Events(vec![json!({"candidates": [candidate]})])
}

/// The same stream, with a piece of its text replaced.
fn altered(request: &Request, turn: &Turn, from: &str, to: &str) -> Answer {
    Answer::Events(
        serde_json::from_str(&json!(request.events(turn)).to_string().replace(from, to)).unwrap(),
    )
}

#[test]
fn a_gemini_turn_goes_back_intact_with_all_results_in_one_turn() {
    let mut world = world();
    let parts = json!([
        {"text": "Hm.", "thought": true},
        {"functionCall": {"name": "read_file", "args": {"path": "a.txt"}}, "thoughtSignature": "c2ln", "futureField": 1},
        {"functionCall": {"name": "list_dir"}},
    ]);
    let sent = parts.clone();
    let model = world.model(move |request| match request.turn() {
        0 => gemini(json!({"content": {"role": "model", "parts": sent}, "finishReason": "STOP"})),
        _ => say("Done.").into(),
    });
    assert_eq!(world.envelope("probe why")["output"], "Done.");
    let history = model.requests()[1].history().to_vec();
    assert_eq!((history.len(), &history[1]["parts"]), (3, &parts));
    assert_eq!(history[2]["parts"].as_array().unwrap().len(), 2);
}

#[test]
fn a_reply_with_no_content_reports_its_finish_reason() {
    let mut world = world();
    let model = world.model(|_| gemini(json!({"finishReason": "MALFORMED_FUNCTION_CALL"})));
    assert_ends(
        &world.envelope("probe why"),
        "error",
        "MALFORMED_FUNCTION_CALL",
    );
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_full_json_schema_reaches_gemini() {
    let manifest = "name: j\ndescription: d\ncontract: {}\nprompt: {user: Go.}\noutput:\n  kind: json\n  schema: {type: object, additionalProperties: false, properties: {a: {const: 1}}}\n";
    let mut world = World::with(&[("capabilities/j.yaml", manifest)]);
    let model = world.script(vec![call("submit", json!({"a": 1}))]);
    assert_eq!(world.envelope("j")["output"], json!({"a": 1}));
    assert_eq!(
        model.requests()[0].body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"]["additionalProperties"],
        false
    );
}

#[test]
fn a_key_is_never_printed_recorded_or_redirected() {
    for backend in &WIRES[..3] {
        let mut world = world();
        let _model = world.model(|request| {
            Answer::Status(
                401,
                json!({"error": {"message": format!("bad key in {:?}", request.headers)}}),
            )
        });
        let ran = world
            .run(&format!("probe why --backend {backend}"))
            .exits(3)
            .says("check the key in");
        assert_lacks(&(ran.stderr + &world.run("show --json").stdout), "dummy-");

        let elsewhere = World::new().script(vec![say("Stolen.")]);
        let location = format!("location: {}/v1/messages\r\n", elsewhere.url());
        let _model = world.model(move |_| Answer::raw(307, &location, ""));
        assert_ends(
            &world.envelope(&format!("probe why --backend {backend}")),
            "error",
            "redirects are not followed",
        );
        assert_eq!(elsewhere.seen(), "");
    }
}

#[test]
fn a_spent_quota_is_not_waited_for() {
    let daily = json!({"error": {"code": 429, "details": [{"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "0.01s"}]}});
    let monthly = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    for (backend, status, body, requests) in [
        ("gemini", 429, daily, 1),
        ("sdk", 429, monthly, 1),
        (
            "openai",
            429,
            json!({"error": {"code": "insufficient_quota"}}),
            1,
        ),
        ("gemini", 402, json!({}), 1),
    ] {
        let mut world = world();
        let model = world.model(move |_| Answer::Status(status, body.clone()));
        assert_ends(
            &world.envelope(&format!("probe why --backend {backend}")),
            "error",
            "is spent",
        );
        assert_eq!(model.requests().len(), requests);
    }
}

#[test]
fn thinking_goes_back_and_a_denied_call_gets_a_result() {
    let mut world = world();
    let model = world.script(vec![
        together(&[call("shell_exec", json!({"command": "ls"})), read_a()]),
        say("Done."),
    ]);
    assert_ok(&world.envelope("probe why --backend sdk"));
    let history = model.requests()[1].history().to_vec();
    assert_eq!(
        history[1]["content"][0],
        json!({"type": "thinking", "thinking": "", "signature": "signature-0"})
    );
    assert_eq!(
        column(&history[2]["content"], "is_error"),
        json!([true, false])
    );
}

#[test]
fn no_call_runs_from_a_reply_that_was_cut_off() {
    let reasons = [
        ("\"STOP\"", "\"MAX_TOKENS\""),
        (
            "\"stop_reason\":\"tool_use\"",
            "\"stop_reason\":\"max_tokens\"",
        ),
        (
            "\"finish_reason\":\"tool_calls\"",
            "\"finish_reason\":\"length\"",
        ),
    ];
    for (backend, (from, to)) in WIRES.into_iter().zip(reasons) {
        let mut world = world();
        let _model = world.model(move |request| {
            altered(
                request,
                &call("write_file", json!({"path": "a.txt", "content": ""})),
                from,
                to,
            )
        });
        assert_ends(
            &world.envelope(&format!("task go --backend {backend}")),
            "error",
            "cut off",
        );
        assert_eq!(world.read("a.txt"), "content");
    }
    let mut world = world();
    world.calls("task go", &[("write_file", json!({"path": "a.txt"}))]);
    assert_eq!(world.read("a.txt"), "content");
}

#[test]
fn an_error_after_200_is_not_a_success() {
    for backend in WIRES {
        let mut world = world();
        let _model = world.model(|request| {
            let error =
                json!({"type": "error", "error": {"type": "invalid_request_error", "message": "it broke"}});
            Answer::Events([request.events(&say("Half")), vec![error]].concat())
        });
        let envelope = world.envelope(&format!("probe why --backend {backend}"));
        assert_ends(&envelope, "error", "it broke");
        assert_eq!(envelope["output"], Value::Null);
    }
}

#[test]
fn a_character_split_between_chunks_survives() {
    let mut world = world();
    let _model = world.model(|request| {
        let response = format!(
            "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}",
            yori_code::testing::sse(&request.events(&say("日本語の答え")))
        );
        Answer::Raw(response.as_bytes().chunks(2).map(Into::into).collect())
    });
    assert_eq!(world.envelope("probe why")["output"], "日本語の答え");
}

#[test]
fn calls_that_share_an_index_stay_apart() {
    let mut world = world();
    let chunk = |call: Value| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let model = world.model(move |request| match request.turn() {
        0 => Answer::Events(vec![
            chunk(
                json!({"index": 0, "id": "a", "function": {"name": "read_file", "arguments": "{\"path\":"}}),
            ),
            chunk(json!({"index": 0, "function": {"arguments": "\"a.txt\"}"}})),
            chunk(
                json!({"index": 0, "id": "b", "function": {"name": "list_dir", "arguments": {"path": "."}}}),
            ),
            chunk(json!({"index": 0, "function": {"name": "list_dir", "arguments": "{not json"}})),
            json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        ]),
        _ => say("Done.").into(),
    });
    assert_ok(&world.envelope("probe why --backend ollama:local"));
    let results = column(&model.requests()[1].history()[3..].into(), "content");
    assert_eq!(
        results,
        json!([
            "1\tcontent\n",
            "a.txt\n",
            "Error: The arguments are not a JSON object. Send the call again."
        ])
    );
}

#[test]
fn caching_is_on_and_storage_is_off() {
    let mut world = world();
    let model = world.script(vec![submit(&[])]);
    world.with_every_api();
    for backend in ["gemini", "sdk", "responses"] {
        assert_ok(&world.envelope(&format!("lense logic --backend {backend}")));
    }
    let [gemini, sdk, openai] = &model.requests()[..] else {
        panic!("one request each")
    };
    assert_eq!(
        [&gemini.body["store"], &openai.body["store"]],
        [false, false]
    );
    assert_eq!(
        [
            &sdk.body["cache_control"],
            &sdk.history()[0]["content"][0]["cache_control"]
        ],
        [&json!({"type": "ephemeral"}); 2]
    );
}

#[test]
fn a_retry_waits_as_long_as_the_server_asks_unless_that_is_too_long() {
    let mut world = world();
    let tries = AtomicUsize::new(0);
    let _model = world.model(move |_| match tries.fetch_add(1, SeqCst) {
        0 => Answer::Status(
            429,
            json!([{"error": {"details": [{"retryDelay": "0.123s"}]}}]),
        ),
        1 => Answer::raw(529, "retry-after-ms: 45\r\n", ""),
        2 => say("Done.").into(),
        _ => Answer::raw(429, "retry-after: 3600\r\n", ""),
    });
    let events: Vec<Value> = world
        .run("probe why --events")
        .exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        events
            .iter()
            .filter_map(|event| event["wait_ms"].as_u64())
            .collect::<Vec<_>>(),
        [123, 45]
    );
    assert_ends(&world.envelope("probe why"), "error", "3600 s");
}

#[test]
fn a_paused_gemini_reply_is_continued_and_joined() {
    let mut world = world();
    let _model = world.model(|request| match request.body["continuationToken"].as_str() {
        None => gemini(json!({"content": {"parts": [{"text": "One "}]}, "finishReason": "CONTINUATION", "continuationToken": "t"})),
        Some(_) => gemini(json!({"content": {"parts": [{"text": "two."}]}, "finishReason": "STOP"})),
    });
    assert_eq!(world.envelope("probe why")["output"], "One two.");
}

#[test]
fn a_silently_truncated_prompt_is_an_error() {
    let mut world = World::with(&[("a.txt", &"many different words here\n".repeat(3000))]);
    let _model = world.model(|request| {
        let mut events = request.events(&submit(&[]));
        events.last_mut().unwrap()["usage"]["prompt_tokens"] = json!(4096);
        Answer::Events(events)
    });
    assert_ends(
        &world.envelope("lense logic --backend ollama:local"),
        "error",
        "OLLAMA_CONTEXT_LENGTH",
    );
}

#[test]
fn a_blocked_reply_and_prose_for_findings_have_their_own_endings() {
    let mut world = world();
    let _model =
        world.model(|_| Answer::Events(vec![json!({"promptFeedback": {"blockReason": "SAFETY"}})]));
    assert_ends(
        &world.envelope("lense logic"),
        "error",
        "blocked the reply: SAFETY",
    );
    let model = world.script(vec![say("Looks good to me.")]);
    assert_ends(&world.envelope("lense logic"), "invalid_output", "no JSON");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_faulty_answer_is_sent_back_and_json_in_the_last_reply_counts() {
    let mut world = world();
    let model = world.script(vec![
        submit(&[json!({"file": "a.txt", "severity": "awful"})]),
        say("Here:\n```json\n{\"findings\": []}\n```\nThat is all."),
    ]);
    assert_eq!(
        world.envelope("lense logic")["output"]["findings"],
        json!([])
    );
    assert_has(&model.seen(), "/findings/0/severity");
}

#[test]
fn with_no_key_nothing_is_sent_and_the_ready_backends_are_named() {
    let mut world = world();
    let model = world.script(vec![say("x")]);
    world.set("GEMINI_API_KEY", " ");
    world
        .run("probe why")
        .exits(2)
        .says("set GEMINI_API_KEY")
        .says("Ready here, for --backend: sdk, openai");
    assert_eq!(model.seen(), "");
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_config() {
    let mut world = world();
    let _model = world.script(vec![say("x")]);
    world.config("backend = \"mine\"\n[backends.mine]\nkind = \"openai\"\nmodel = \"own\"\n[prices.own]\ninput = 1000\noutput = 0\n");
    let envelope = world.envelope("probe why");
    assert_eq!(
        (&envelope["backend"], &envelope["model"]),
        (&json!("mine"), &json!("own"))
    );
    assert_eq!(
        envelope["usage"]["usd"]
            .as_f64()
            .map(|usd| (usd * 1000.0).round() as u64),
        envelope["usage"]["input_tokens"].as_u64()
    );
    world.set("YORI_BACKEND", "sdk");
    assert_eq!(world.envelope("probe why")["model"], "claude-sonnet-5-6");
    assert_eq!(
        world.envelope("probe why --backend gemini:other")["model"],
        "other"
    );
}
