//! What a request gives up when its server refuses it.

use crate::support::*;

/// A model that refuses any request with one of these fields, and else reads once and submits.
fn refusing(world: &mut World, fields: &'static [&'static str]) -> Model {
    let model = world.model(move |request| {
        let mut body = request.body.clone();
        // A tool's argument may have the same name.
        body["tools"].take();
        let is_sent = |field: &&&str| body.to_string().contains(&format!("\"{field}\":"));
        match fields.iter().find(is_sent) {
            Some(field) => Answer::Status(400, json!({"error": {"message": "no", "param": field}})),
            None if request.turn() == 0 => call("list_dir", json!({})).into(),
            None => submit(&[]).into(),
        }
    });
    world.with_every_api();
    model
}

#[test]
fn a_refused_field_is_left_out_for_the_rest_of_the_run_on_every_wire() {
    let cases: [(&str, &[&str]); 7] = [
        ("azure:team-chat", &["prompt_cache_breakpoint", "include"]),
        ("azure-chat", &["prompt_cache_key", "store"]),
        ("ollama:local", &["stream_options"]),
        ("openrouter", &["cache_control"]),
        ("sdk", &["cache_control"]),
        ("bedrock", &["cache_control"]),
        ("gemini", &["store"]),
    ];
    for (backend, fields) in cases {
        let mut world = World::with(&[("a.txt", "content")]);
        let model = refusing(&mut world, fields);
        assert_ok(&world.envelope(&format!("lense logic --backend {backend}")));
        assert_eq!(model.requests().len(), fields.len() + 2, "{backend}");
    }
}

#[test]
fn an_error_that_only_mentions_a_field_costs_no_other_pass_that_field() {
    let mut world = World::with(&[("a.txt", "content")]);
    let first_prompt = std::sync::OnceLock::new();
    let model = world.model(move |request| {
        let prompt = request.history()[0].to_string();
        if *first_prompt.get_or_init(|| prompt.clone()) == prompt {
            return Answer::Status(400, json!({"error": {"message": "we cannot store this"}}));
        }
        submit(&[]).into()
    });
    let envelope = world.envelope("lense logic security --parallel --jobs 1 --backend gemini");
    assert_ends(&envelope, "error", "we cannot store this");
    let stored: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.body["store"].clone())
        .collect();
    assert_eq!(json!(stored), json!([false, null, false]));
}

#[test]
fn a_reply_gets_room_to_reason_unless_the_models_own_cap_is_lower() {
    let mut world = World::new();
    let model = world.model(|request| {
        if request.body["max_tokens"].as_u64() > Some(8192) {
            let message = "max_tokens is too large: this model supports at most 8192";
            return Answer::Status(400, json!({"error": {"message": message}}));
        }
        say("Done.").into()
    });
    assert_ok(&world.envelope("probe why --backend openai"));
    let caps: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.body["max_tokens"].clone())
        .collect();
    assert_eq!(caps, [32_000, 16_000, 8000]);
}
