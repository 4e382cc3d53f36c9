//! Each provider's profile: its address, its login, its dialect and its window.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

fn world() -> World {
    World::with(&[("a.txt", "content")])
}

/// A remark and a call, and then a clean review.
fn tool_round() -> Vec<Turn> {
    let mut reading = call("read_file", json!({"path": "a.txt"}));
    reading.text = "I will look.".into();
    vec![reading, submit(&[])]
}

#[test]
fn every_api_completes_a_tool_round_at_its_own_path_with_its_own_key() {
    let mut world = world();
    let model = world.script(tool_round());
    let mut lines = Vec::new();
    for backend in world.with_every_api() {
        assert_ok(&world.envelope(&format!("lense logic --backend {backend}")));
        let request = model.requests().pop().unwrap();
        assert_has(&request.body, "1\\tcontent");
        let mut keys = request.headers.iter();
        let key = keys.find(|(_, value)| value.contains("dummy-"));
        let key = key.map_or("no key".into(), |(name, value)| format!("{name}: {value}"));
        lines.push(format!("{backend}: {} {key}", request.path));
    }
    insta::assert_snapshot!(lines.join("\n"), @r"
    gemini: /v1beta/models/gemini-flash-latest:streamGenerateContent?alt=sse x-goog-api-key: dummy-gemini_api_key
    sdk: /v1/messages x-api-key: dummy-anthropic_api_key
    responses: /v1/responses authorization: Bearer dummy-openai_api_key
    openai: /v1/chat/completions authorization: Bearer dummy-openai_api_key
    ollama:local: /v1/chat/completions no key
    openrouter: /api/v1/chat/completions authorization: Bearer dummy-openrouter_api_key
    azure: /openai/v1/responses api-key: dummy-azure_openai_api_key
    azure-chat: /openai/v1/chat/completions api-key: dummy-azure_openai_api_key
    bedrock: /anthropic/v1/messages authorization: Bearer dummy-aws_bearer_token_bedrock
    vertex: /v1beta1/projects/shop/locations/global/publishers/google/models/gemini-3.8-flash:streamGenerateContent?alt=sse authorization: Bearer dummy-access-token
    vertex-claude: /v1/projects/shop/locations/global/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict authorization: Bearer dummy-access-token
    ");
}

#[test]
#[ignore = "needs the providers' Python SDKs"]
fn the_makers_own_types_accept_each_request() {
    let mut world = world();
    let model = world.script(tool_round());
    let backends = world.with_every_api();
    for backend in backends {
        assert_ok(&world.envelope(&format!("lense logic --backend {backend} --effort low")));
    }
    let mut captured = Vec::new();
    for request in model.requests() {
        captured.push(json!({"path": request.path, "body": request.body}));
    }
    assert_eq!(captured.len(), 2 * backends.len());
    world.write("../requests.json", json!(captured).to_string());
    let mut python = world.other(project("target/sdks/bin/python"));
    python.arg(project("tests/cli/wire/sdk_types.py"));
    let checked = python.arg(world.outside("requests.json")).output();
    Ran::from(checked.unwrap())
        .exits(0)
        .says(&format!("{} requests are accepted", captured.len()));
}

#[test]
fn effort_is_sent_in_each_dialect_and_only_when_asked_for() {
    let mut world = world();
    let model = world.script(vec![say("Done.")]);
    world.with_every_api();
    for (backend, pointer, value) in [
        (
            "gemini",
            "/generationConfig/thinkingConfig/thinkingLevel",
            "HIGH",
        ),
        ("bedrock", "/output_config/effort", "high"),
        ("responses", "/reasoning/effort", "high"),
        ("openrouter", "/reasoning_effort", "high"),
    ] {
        for (flag, expected) in [("", None), ("--effort high", Some(&json!(value)))] {
            assert_ok(&world.envelope(&format!("probe why --backend {backend} {flag}")));
            let body = model.requests().pop().unwrap().body;
            assert_eq!(body.pointer(pointer), expected, "{backend}");
        }
    }
    world.config("backends.claude-code.effort = 'low'");
    let explained = world.run("explain probe --backend claude-code").exits(0);
    explained.says("--effort low");
    let refused = world.envelope("probe why --backend gemini-cli --effort low");
    assert_ends(&refused, "refused", "takes no effort");
}

#[test]
fn max_usd_works_on_every_default_model() {
    let mut world = world();
    let _model = world.script(vec![say("Done.")]);
    world.with_every_api();
    for backend in "gemini sdk openai openrouter azure bedrock vertex vertex-claude".split(' ') {
        let envelope = world.envelope(&format!("probe why --backend {backend} --max-usd 1"));
        assert_ok(&envelope);
        assert!(envelope["usage"]["usd"].as_f64() > Some(0.0), "{backend}");
    }
}

#[test]
fn responses_items_go_back_intact_and_commentary_is_not_the_answer() {
    let message = |phase: &str, text: &str| json!({"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": text}]});
    let reasoning = json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed", "futureField": 1});
    let reading = json!({"type": "function_call", "id": "fc", "call_id": "c", "name": "list_dir", "arguments": "{}"});
    let first = vec![reasoning, message("commentary", "Looking."), reading];
    let turns = [
        first.clone(),
        vec![
            message("commentary", "Nearly."),
            message("final_answer", "Done."),
        ],
    ];
    let mut world = world();
    let model = world.model(move |request| {
        let done = |item| json!({"type": "response.output_item.done", "item": item});
        let mut events: Vec<_> = turns[request.turn()].iter().map(done).collect();
        let usage = json!({"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 400}});
        events.push(json!({"type": "response.completed", "response": {"usage": usage}}));
        Answer::Events(events)
    });
    world.with_every_api();
    let envelope = world.envelope("probe why --backend responses");
    assert_eq!(envelope["output"], "Done.");
    assert_eq!(model.requests()[1].history()[1..4], first);
    let millionths = envelope["usage"]["usd"].as_f64().unwrap() * 1e6;
    assert_eq!(millionths.round(), 2.0 * (30.0 + 500.0 + 50.0));
}

#[test]
fn a_responses_stream_that_does_not_complete_runs_no_call() {
    let error = json!({"code": "invalid_prompt", "message": "it broke"});
    let incomplete = json!({"incomplete_details": {"reason": "max_output_tokens"}});
    for (end, text) in [
        (
            json!({"type": "error", "code": "bio_policy", "message": "it broke"}),
            "it broke",
        ),
        (
            json!({"type": "response.failed", "response": {"error": error}}),
            "it broke",
        ),
        (
            json!({"type": "response.incomplete", "response": incomplete}),
            "cut off",
        ),
        (
            json!({"type": "response.output_text.delta"}),
            "no stop reason",
        ),
    ] {
        let mut world = world();
        let _model = world.model(move |request| {
            let writing = call("create_file", json!({"path": "b.txt", "content": "b"}));
            let mut events = request.events(&writing);
            *events.last_mut().unwrap() = end.clone();
            Answer::Events(events)
        });
        world.with_every_api();
        assert_ends(
            &world.envelope("task go --backend responses"),
            "error",
            text,
        );
        assert!(!world.exists("b.txt"));
    }
}

#[test]
fn an_older_openai_model_gets_no_breakpoint() {
    let mut world = world();
    let _model = world.script(tool_round());
    world.with_every_api();
    assert_ok(&world.envelope("lense logic --backend responses:gpt-4.1"));
}

#[test]
fn openrouters_reasoning_goes_back_whole_and_its_real_error_is_shown() {
    let mut world = world();
    let detail = |detail: Value| json!({"choices": [{"delta": {"reasoning_details": [detail]}}]});
    let model = world.model(move |request| {
        if request.turn() > 0 {
            let raw = json!({"error": {"message": "the real cause"}}).to_string();
            let error = json!({"message": "Provider returned error", "metadata": {"raw": raw}});
            return Answer::Status(400, json!({"error": error}));
        }
        let mut events = vec![
            detail(json!({"type": "reasoning.text", "index": 0, "text": "Let me "})),
            detail(json!({"type": "reasoning.text", "index": 0, "text": "see."})),
            detail(json!({"type": "reasoning.text", "index": 0, "signature": "signed"})),
            detail(json!({"type": "reasoning.encrypted", "index": 0, "data": "sealed"})),
        ];
        events.extend(request.events(&call("list_dir", json!({}))));
        Answer::Events(events)
    });
    world.with_every_api();
    let envelope = world.envelope("probe why --backend openrouter");
    assert_ends(
        &envelope,
        "error",
        "Provider returned error: the real cause",
    );
    assert_eq!(
        model.requests()[1].history()[2]["reasoning_details"],
        json!([
            {"type": "reasoning.text", "index": 0, "text": "Let me see.", "signature": "signed"},
            {"type": "reasoning.encrypted", "index": 0, "data": "sealed"},
        ])
    );
}

#[test]
fn a_base_url_keeps_its_query() {
    let mut world = world();
    let model = world.script(vec![say("Done.")]);
    for (backend, variable, ending) in [
        ("openai", "OPENAI_BASE_URL", "/chat/completions?v=1"),
        (
            "gemini:m",
            "GOOGLE_GEMINI_BASE_URL",
            "/v1beta/models/m:streamGenerateContent?v=1&alt=sse",
        ),
    ] {
        world.set(variable, format!("{}/team/?v=1", model.url()));
        assert_ok(&world.envelope(&format!("probe why --backend {backend}")));
        assert_eq!(
            model.requests().pop().unwrap().path,
            format!("/team{ending}")
        );
    }
}

#[test]
fn a_base_url_may_be_pasted_with_any_part_of_the_apis_path() {
    let mut world = world();
    let model = world.script(vec![say("Done.")]);
    world.with_every_api();
    let dated = "/openai/deployments/d/chat/completions?api-version=1";
    for (backend, variable, given, sent) in [
        ("sdk", "ANTHROPIC_BASE_URL", "/v1/", "/v1/messages"),
        (
            "gemini:m",
            "GOOGLE_GEMINI_BASE_URL",
            "/v1",
            "/v1/models/m:streamGenerateContent?alt=sse",
        ),
        (
            "gemini",
            "GOOGLE_GEMINI_BASE_URL",
            "/v1/",
            "/v1beta/models/gemini-flash-latest:streamGenerateContent?alt=sse",
        ),
        (
            "openai",
            "OPENAI_BASE_URL",
            "/v1/chat/completions",
            "/v1/chat/completions",
        ),
        (
            "openai",
            "OPENAI_BASE_URL",
            "/v1/responses",
            "/v1/responses",
        ),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            "/openai",
            "/openai/v1/responses",
        ),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            "/openai/responses?v=1",
            "/openai/responses?v=1",
        ),
        (
            "azure:d",
            "AZURE_OPENAI_ENDPOINT",
            "/openai/deployments/d?api-version=1",
            dated,
        ),
        ("azure:d", "AZURE_OPENAI_ENDPOINT", dated, dated),
    ] {
        world.set(variable, model.url() + given);
        assert_ok(&world.envelope(&format!("probe why --backend {backend}")));
        assert_eq!(model.requests().pop().unwrap().path, sent);
    }
}

#[test]
fn the_sdks_variable_adds_headers_and_the_profiles_win() {
    let mut world = world();
    let model = world.script(vec![say("Done.")]);
    world.with_every_api();
    world.config("backends.sdk.headers = { X-Team = 'own' }");
    world.set(
        "ANTHROPIC_CUSTOM_HEADERS",
        "x-route: https://a:1\r\n\nx-team: other",
    );
    for (backend, team) in [
        ("sdk", "own"),
        ("bedrock", "other"),
        ("vertex-claude", "other"),
    ] {
        assert_ok(&world.envelope(&format!("probe why --backend {backend}")));
        let request = model.requests().pop().unwrap();
        let sent = [request.header("x-route"), request.header("x-team")];
        assert_eq!(sent, [Some("https://a:1"), Some(team)]);
    }
}

#[test]
fn after_an_empty_reply_the_correction_joins_the_last_result() {
    for backend in ["ollama:local", "openrouter", "azure-chat"] {
        let mut world = world();
        let requests = AtomicUsize::new(0);
        let turns = [call("list_dir", json!({})), say(""), submit(&[])];
        let model = world.model(move |_| turns[requests.fetch_add(1, SeqCst)].clone());
        world.with_every_api();
        assert_ok(&world.envelope(&format!("lense logic --backend {backend}")));
        let last = model.requests()[2].history().last().unwrap().clone();
        assert_eq!(last["role"], "tool");
        assert_has(&last, "submit");
    }
}

#[test]
fn a_server_that_counts_only_what_it_had_not_cached_has_truncated_nothing() {
    let text = "many different words here\n";
    let mut world = World::with(&[("a.txt", &text.repeat(3000)), ("b.txt", &text.repeat(200))]);
    let counted = AtomicUsize::new(0);
    let _model = world.model(move |request| {
        let turns = [call("read_file", json!({"path": "b.txt"})), submit(&[])];
        let mut events = request.events(&turns[request.turn()]);
        let tokens = request.bytes / 4;
        events.last_mut().unwrap()["usage"]["prompt_tokens"] =
            json!(tokens - counted.swap(tokens, SeqCst));
        Answer::Events(events)
    });
    assert_ok(&world.envelope("lense logic a.txt --backend ollama:local"));
}

#[test]
fn a_chat_server_may_answer_in_one_piece_or_in_blocks() {
    let blocks = json!([{"type": "thinking", "thinking": []}, {"type": "text", "text": "Done."}]);
    for choice in [
        json!({"message": {"content": "Done."}, "finish_reason": "stop"}),
        json!({"delta": {"content": blocks}, "finish_reason": "eos"}),
    ] {
        let mut world = world();
        let _model = world.model(move |_| Answer::Status(200, json!({"choices": [choice]})));
        assert_eq!(
            world.envelope("probe why --backend openai")["output"],
            "Done."
        );
    }
}

/// Prints `minted-key-1`, then `minted-key-2`, and so on.
const MINT: &str = "echo >> \"$HOME/minted\"; echo minted-key-$(wc -l < \"$HOME/minted\")";
const GATEWAY: &str = "backend = 'gateway'\n[backends.gateway]\nkind = 'openai'\n\
    key_command = ['mint']\nheaders = { x-team = 'the-teams-own-word' }";

#[test]
fn a_key_command_runs_once_for_all_passes_and_again_when_its_key_expires() {
    let mut world = world();
    let requests = AtomicUsize::new(0);
    let model = world.model(move |request| {
        let is_old = request.header("authorization") == Some("Bearer minted-key-1");
        if requests.fetch_add(1, SeqCst) >= 2 && is_old {
            return Answer::Status(401, json!({"error": {"message": "expired"}}));
        }
        tool_round()[request.turn()].clone().into()
    });
    world.config(&GATEWAY.replace("'openai'", "'sdk'"));
    world.program("mint", MINT);
    assert_ok(&world.envelope("lense --parallel"));
    assert_eq!(world.read("../home/minted").lines().count(), 2);
    let last = model.requests().pop().unwrap();
    assert_eq!(last.header("x-team"), Some("the-teams-own-word"));
    assert_eq!(last.header("x-api-key"), None);
}

#[test]
fn a_commands_key_and_a_headers_value_reach_no_message_or_record() {
    let mut world = world();
    world.config(GATEWAY);
    world.program("mint", MINT);
    let _model = world.model(|request| {
        let message = format!("refused: {:?}", request.headers);
        Answer::Status(401, json!({"error": {"message": message}}))
    });
    world.set("YORI_LOG", "debug");
    let ran = world.run("probe why --events").exits(3);
    let ran = ran.says("check the key that `key_command` prints");
    let mut shown = ran.stdout + &ran.stderr;
    for line in ["show --json", "explain probe --json", "doctor"] {
        shown += &world.run(line).exits(0).stdout;
    }
    for (script, fault) in [
        (
            "echo minted-key-9; echo no minted-key-9 for you >&2; exit 1",
            "for you",
        ),
        ("echo Your key: minted-key-9", "nothing else"),
    ] {
        world.program("mint", script);
        shown += &world.run("probe why").exits(2).says(fault).stderr;
    }
    assert_lacks(&shown, "minted-key");
    assert_lacks(&shown, "the-teams-own-word");
}

#[test]
fn doctor_and_verify_know_each_reseller_and_run_no_key_command() {
    let mut world = world();
    let report = |world: &World, name: &str| {
        let checks = world.run("doctor --json").json()["checks"].take();
        let mut checks = checks.as_array().unwrap().iter();
        checks.find(|check| check["name"] == name).unwrap().clone()
    };
    let resellers = [
        ("openrouter", "OPENROUTER_API_KEY"),
        ("azure", "AZURE_OPENAI_ENDPOINT"),
        ("bedrock", "AWS_REGION"),
        ("vertex", "GOOGLE_CLOUD_PROJECT"),
        ("vertex-claude", "ANTHROPIC_VERTEX_PROJECT_ID"),
    ];
    for (name, variable) in resellers {
        assert_has(&report(&world, name)["fix"], &format!("set {variable}"));
    }
    let real = world.script(vec![say("Done.")]);
    world.with_every_api();
    world.program(
        "gcloud",
        &format!("touch {}", world.outside("ran").display()),
    );
    for (name, _) in resellers {
        assert_eq!(report(&world, name)["ready"], true, "{name}");
        world
            .run(&format!("verify probe --backend {name}"))
            .exits(0);
    }
    assert!(!world.outside("ran").exists());
    assert_eq!(real.seen(), "");
}

#[test]
fn nothing_larger_than_a_local_servers_window_is_sent() {
    let loaded = json!({"models": [{"name": "other", "context_length": 99_000}, {"name": "m:latest", "context_length": 12_000}]});
    let shown = json!({"parameters": "stop x\nnum_ctx  12000"});
    let properties = json!({"default_generation_settings": {"n_ctx": 12_000}});
    for (backend, pages, config, window) in [
        ("ollama:m", vec![], "", 4096),
        (
            "ollama:m",
            vec![],
            "backends.ollama.context_tokens = 12000",
            12_000,
        ),
        (
            "ollama:m",
            vec![("/api/ps", loaded)],
            "backends.ollama.context_tokens = 99000",
            12_000,
        ),
        ("ollama:m", vec![("/api/show", shown)], "", 12_000),
        ("openai:m", vec![("/props", properties)], "", 12_000),
    ] {
        let mut world = World::with(&[("a.py", &"total = compute(order, rate)\n".repeat(1200))]);
        world.config(config);
        let model = world.server(pages, |_| submit(&[]));
        assert_ok(&world.envelope(&format!("lense logic --backend {backend}")));
        let requests = model.requests();
        let sizes = requests
            .iter()
            .map(|request| request.bytes as u64 / 4 + request.body["max_tokens"].as_u64().unwrap());
        let largest = sizes.max().unwrap();
        assert!(
            (window / 2..=window).contains(&largest),
            "{largest} of {window}"
        );
    }
}

#[test]
fn work_that_cannot_fit_says_how_to_raise_the_window() {
    let mut world = world();
    let model = world.server(vec![], |_| say("Done."));
    let line = format!("probe '{}' --backend ollama:m", "why not ".repeat(3000));
    assert_ends(&world.envelope(&line), "refused", "OLLAMA_CONTEXT_LENGTH");
    assert_eq!(model.seen(), "");
}

#[test]
fn a_local_address_does_not_go_through_a_proxy() {
    let proxy = World::new().script(vec![say("From the proxy.")]);
    let mut world = world();
    let model = world.script(vec![say("Done.")]);
    world.set("HTTP_PROXY", proxy.url());
    let port = model.url().replace("http://127.0.0.1:", "");
    for host in ["0.0.0.0", "", "[::ffff:127.0.0.1]"] {
        world.set("OLLAMA_HOST", format!("\"{host}:{port}\""));
        let envelope = world.envelope("probe why --backend ollama:local");
        assert_eq!(envelope["output"], "Done.", "{envelope}");
    }
    assert_eq!(proxy.seen(), "");
}

#[test]
#[ignore = "needs openssl"]
fn an_unknown_certificate_authority_names_the_variable_that_trusts_it() {
    let mut world = world();
    let openssl = |world: &World, line: &str| {
        let mut command = world.other("openssl");
        command.args(line.split(' ')).current_dir(world.outside(""));
        command
    };
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for line in [
        format!("{new} -subj /CN=authority -keyout ca.key -out ca.pem"),
        format!(
            "{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ),
    ] {
        Ran::from(openssl(&world, &line).output().unwrap()).exits(0);
    }
    let serve = "s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -rev -naccept 2";
    let mut server = openssl(&world, serve).spawn().unwrap();
    let output = std::io::BufReader::new(server.stdout.as_mut().unwrap());
    let mut lines = std::io::BufRead::lines(output).map(Result::unwrap);
    let address = lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned()));
    world.set(
        "ANTHROPIC_BASE_URL",
        format!("https://{}", address.unwrap()),
    );
    world.set("ANTHROPIC_API_KEY", "dummy");
    let untrusted = world.run("probe why --backend sdk");
    world.set("SSL_CERT_FILE", world.outside("ca.pem").display());
    let trusted = world.run("probe why --backend sdk");
    server.kill().unwrap();
    server.wait().unwrap();
    untrusted.exits(3).says("SSL_CERT_FILE");
    // The server speaks no HTTP, so the run gets past the handshake and no further.
    assert_lacks(&trusted.exits(3).stderr, "certificate");
}
