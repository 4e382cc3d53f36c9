//! Several backends in one run.

use yori_code::testing::Api;

use crate::support::*;

#[test]
fn a_panel_shows_what_is_agreed_and_what_only_one_saw() {
    let mut world = World::with(&[("a.py", "x = 1 / n\ny = 2\n")]);
    let shared = || finding("a.py", 1, "1 / n", "high", "Division by zero");
    let _model = world.model(move |request| match request.api() {
        Some(Api::Gemini) => submit(&[shared()]).into(),
        Some(Api::Anthropic) => {
            submit(&[shared(), finding("a.py", 2, "y = 2", "low", "Unused")]).into()
        }
        _ => Answer::Status(400, json!({})),
    });
    assert_eq!(
        column(
            &world.envelope("lense --backend gemini,sdk")["output"]["findings"],
            "found_by"
        ),
        json!([["gemini", "sdk"], ["sdk"]])
    );
    world
        .run("lense --backend gemini,sdk --all")
        .exits(0)
        .says("found only by sdk")
        .says("Panel: 1 agreed by two or more; only gemini 0, only sdk 1");

    let envelope = world.envelope("lense logic --backend gemini,openai --fail-on high");
    assert_eq!(
        (
            &envelope["status"],
            column(&envelope["output"]["findings"], "title")
        ),
        (&json!("error"), json!(["Division by zero"]))
    );
    assert_ends(
        &world.envelope("task go --backend gemini,sdk"),
        "refused",
        "same changes at once",
    );
}

#[test]
fn a_step_can_have_its_own_backend() {
    let mut world = World::with(&[("a.py", "x")]);
    let model = world.script(vec![submit(&[])]);
    let envelope =
        world.envelope("lense --parallel --assign security=sdk --assign logic=openai:other");
    assert_eq!(
        column(&envelope["steps"], "backend"),
        json!(["sdk", "gemini", "openai:other", "gemini"])
    );
    assert_has(
        &model
            .requests()
            .iter()
            .find(|request| request.api() == Some(Api::Anthropic))
            .unwrap()
            .body,
        "Security: untrusted",
    );
    assert_ends(
        &world.envelope("lense --assign secruity=sdk"),
        "refused",
        "did you mean `security`?",
    );
}

#[test]
fn escalation_sends_only_the_suspect_places_and_keeps_rejections_visible() {
    let mut world = World::new();
    for n in 0..30 {
        world.write(
            &format!("f{n:02}.py"),
            (1..=120)
                .map(|line| format!("value_{n}_{line} = compute({line})\n"))
                .collect::<String>(),
        );
    }
    let verdicts = json!({"verdicts": [
        {"id": 1, "decision": "confirmed", "reason": "Real."},
        {"id": 2, "decision": "regraded", "severity": "low", "reason": "Rare."},
        {"id": 3, "decision": "rejected", "reason": "Checked by the caller."},
    ]});
    let _model = world.model(move |request| {
        if request.body.to_string().contains("Suspect 1") {
            call("submit", verdicts.clone())
        } else {
            submit(&[0, 10, 20].map(|n| {
                finding(
                    &format!("f{n:02}.py"),
                    60,
                    &format!("value_{n}_60 ="),
                    "high",
                    "Suspicious",
                )
            }))
        }
    });
    let envelope = world.envelope("lense logic --escalate sdk --fail-on high");
    assert_ends(&envelope, "failed", "1 finding");
    assert_eq!(
        column(&envelope["output"]["findings"], "severity"),
        json!(["high", "low"])
    );
    assert_eq!(
        envelope["output"]["rejected"][0]["escalation"]["reason"],
        "Checked by the caller."
    );
    assert_eq!(
        column(&envelope["stages"], "stage"),
        json!(["scan", "escalation"])
    );
    let input = |usage: &Value| usage["usage"]["input_tokens"].as_u64().unwrap();
    assert!(
        input(&envelope["stages"][1]) * 5 <= input(&world.envelope("lense logic --backend sdk"))
    );
    world
        .run("lense logic --escalate sdk --all")
        .exits(0)
        .says("Checked by the caller.")
        .says("regraded from high by sdk")
        .says("escalation: ");
}

#[test]
fn if_the_strong_model_fails_the_findings_stay_and_the_run_is_unfinished() {
    let mut world = World::with(&[("a.py", "x")]);
    let _model = world.model(|request| match request.api() {
        Some(Api::Gemini) => submit(&[finding("a.py", 1, "x", "high", "Suspicious")]),
        _ => call("submit", json!({"verdicts": []})),
    });
    let envelope = world.envelope("lense logic --escalate sdk --fail-on high");
    assert_eq!(
        (
            &envelope["status"],
            column(&envelope["output"]["findings"], "title")
        ),
        (&json!("invalid_output"), json!(["Suspicious"]))
    );
}

#[test]
fn the_strong_model_sees_what_a_change_removed() {
    let mut world = World::with(&[("a.py", "require_admin(user)\ndelete_all()\n")]);
    world.commit();
    world.write("a.py", "delete_all()\n");
    let model = world.model(|request| match request.api() {
        Some(Api::Gemini) => submit(&[finding("a.py", 1, "delete_all()", "high", "No check")]),
        _ => call(
            "submit",
            json!({"verdicts": [{"id": 1, "decision": "confirmed", "reason": "Real."}]}),
        ),
    });
    assert_ok(&world.envelope("lense logic --diff HEAD --escalate sdk"));
    assert_has(&model.requests()[1].body, r"-\trequire_admin(user)");
}
