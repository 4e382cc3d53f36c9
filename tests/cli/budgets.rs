use crate::support::*;

fn endless() -> (World, Model) {
    let mut world = World::with(&[("a.txt", &"some text\n".repeat(200))]);
    let model = world.script(vec![call("read_file", json!({"path": "a.txt"}))]);
    (world, model)
}

#[test]
fn turns_are_capped_for_a_step_and_for_the_whole_run() {
    let (world, model) = endless();
    world.capability("short", "requires = [\"read_file\"]\n[budget]\nturns = 2");
    assert_ends(&world.envelope("short"), "budget_exceeded", "--max-turns");
    assert_eq!(model.requests().len(), 2);
    world.envelope("short --max-turns 5");
    assert_eq!(
        model.requests().len(),
        2 + 5,
        "the flag that the error names raises the budget"
    );
    assert_ends(
        &world.envelope("lense --max-turns 6"),
        "budget_exceeded",
        "--max-turns",
    );
    assert_eq!(model.requests().len(), 2 + 5 + 6);
}

#[test]
fn parallel_steps_together_stay_under_the_caps_on_tokens_and_dollars() {
    let (world, _model) = endless();
    let envelope = world.envelope("lense --max-tokens 30000");
    assert_ends(&envelope, "budget_exceeded", "--max-tokens");
    let usage = &envelope["usage"];
    assert!(
        (20_000..=30_000).contains(
            &(usage["input_tokens"].as_u64().unwrap() + usage["output_tokens"].as_u64().unwrap())
        ),
        "{usage}"
    );

    let envelope = world.envelope("lense --backend sdk --max-usd 0.05");
    assert_ends(&envelope, "budget_exceeded", "--max-usd");
    assert!(
        (0.03..=0.05).contains(&envelope["usage"]["usd"].as_f64().unwrap()),
        "{}",
        envelope["usage"]
    );
    // How near to the cap several passes come depends on their order.
    let envelope = world.envelope("lense --parallel --backend sdk --max-usd 0.2");
    assert_ends(&envelope, "budget_exceeded", "--max-usd");
    let spent = envelope["usage"]["usd"].as_f64().unwrap();
    assert!(spent > 0.0 && spent <= 0.2, "{spent}");
}

#[test]
fn what_cannot_be_kept_or_cannot_fit_is_said_before_anything_is_sent() {
    let (world, model) = endless();
    assert_ends(
        &world.envelope("probe why --backend openai:unpriced --max-usd 1"),
        "refused",
        "price of `unpriced` is not known",
    );
    assert_ends(
        &world.envelope("lense --parallel --max-tokens 2000"),
        "budget_exceeded",
        "nothing was sent",
    );
    assert_eq!(model.seen(), "");
}

#[test]
fn a_timeout_is_a_timeout_and_the_finished_steps_are_reported() {
    let mut world = World::with(&[("a.txt", "text")]);
    let _model = world.model(|request| {
        if request.body.to_string().contains("Security: untrusted") {
            submit(&[finding("a.txt", 1, "text", "high", "Found in time")]).into()
        } else {
            Answer::Stall
        }
    });
    let mut envelope = Value::Null;
    with_enough_seconds(|seconds| {
        envelope = world.envelope(&format!(
            "lense --parallel --timeout {seconds} --fail-on high"
        ));
        envelope["steps"][0]["status"] == "ok"
    });
    assert_ends(&envelope, "timeout", "--timeout");
    assert_eq!(
        column(&envelope["steps"], "status"),
        json!(["ok", "timeout", "timeout", "timeout"])
    );
    assert_eq!(
        column(&envelope["output"]["findings"], "title"),
        json!(["Found in time"])
    );
    world.capability("brief", "[budget]\nseconds = 1");
    assert_ends(
        &world.envelope("brief"),
        "timeout",
        "step reached its time limit of 1 s",
    );
}

#[test]
fn digits_lost_replies_and_an_overrun_all_count() {
    let mut world = World::with(&[("a.csv", &"12345678,90123456\n".repeat(1000))]);
    let model = world.script(vec![submit(&[])]);
    assert_ends(
        &world.envelope("lense logic --max-tokens 15000"),
        "budget_exceeded",
        "--max-tokens",
    );
    assert_eq!(model.seen(), "");

    let model = world.model(|_| {
        Answer::Events(vec![
            json!({"candidates": [{"content": {"parts": [{"text": "Half"}]}}]}),
        ])
    });
    let envelope = world.envelope("probe why --max-turns 2");
    assert_eq!(
        (&envelope["status"], model.requests().len()),
        (&json!("budget_exceeded"), 2)
    );
    assert!(envelope["usage"]["input_tokens"].as_u64() > Some(400));

    let _model = world.model(|request| {
        let mut events = request.events(&say("Costly."));
        events[0]["usageMetadata"]["promptTokenCount"] = json!(9000);
        Answer::Events(events)
    });
    let envelope = world.envelope("probe why --max-tokens 5000");
    assert_eq!(
        (&envelope["status"], &envelope["output"]),
        (&json!("budget_exceeded"), &json!("Costly."))
    );

    let waiting = world
        .command("lense - --timeout 1 --json")
        .stdin(std::process::Stdio::piped())
        .spawn();
    let mut waiting = waiting.unwrap();
    let _open_pipe = waiting.stdin.take();
    assert_eq!(finish(waiting).envelope()["status"], "timeout");
}

#[test]
fn a_review_that_cannot_begin_still_lists_what_it_skipped() {
    let mut world = World::with(&[("a.py", "x = 1\n"), (".env", "A=b\n")]);
    world.script(Vec::new());
    let envelope = world.envelope("lense --max-tokens 10");
    assert_eq!(column(&envelope["skipped"], "path"), json!([".env"]));
    assert_has(&envelope["error"], "--max-tokens");
}
