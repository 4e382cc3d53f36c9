//! Pictures, from `read_file` and `--attach`.

use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
const PNG_IN_BASE64: &str = "iVBORw0KGgoAAAANSUhEUg==";

fn looking() -> Vec<Turn> {
    vec![call("read_file", json!({"path": "shot"})), say("I see.")]
}

#[test]
fn a_picture_that_is_read_reaches_the_model_on_every_api() {
    let mut world = World::new();
    world.write("shot", PNG);
    for backend in world.with_every_api() {
        let model = world.script(looking());
        let envelope = world.envelope(&format!("probe what --backend {backend}"));
        assert_eq!(envelope["output"], "I see.", "{envelope:#}");
        assert_lacks(&envelope["notices"], "picture");
        let last = model.requests().pop().unwrap().body;
        assert_has(&last, PNG_IN_BASE64);
        assert_has(&last, "image/png");
    }
}

#[test]
fn a_model_that_refuses_pictures_gets_a_sentence() {
    let mut world = World::new();
    world.write("shot", PNG);
    for backend in ["gemini", "sdk", "ollama:local"] {
        let model = world.model(|request| {
            if request.body.to_string().contains(PNG_IN_BASE64) {
                return Answer::Status(400, json!({"error": {"message": "text only"}}));
            }
            looking()[request.turn()].clone().into()
        });
        let envelope = world.envelope(&format!("probe what --backend {backend}"));
        assert_ok(&envelope);
        assert_has(&envelope["notices"], "text only");
        assert_has(&model.requests().pop().unwrap().body, "picture is left out");
    }
}

#[test]
fn a_pictures_first_bytes_do_not_carry_a_secret_past_the_mask() {
    let mut world = World::new();
    world.write("shot", [PNG, b"\n", canary_key().as_bytes()].concat());
    let model = world.script(looking());
    assert_ok(&world.envelope("probe what"));
    assert_has(&model.seen(), "cannot be masked");
    assert_lacks(&model.seen(), "image/png");
}

#[test]
fn an_attached_picture_is_in_the_first_request_on_every_api() {
    let mut world = World::with(&[("notes.txt", "GIF89a is a format")]);
    world.write("../shot.png", PNG);
    for backend in world.with_every_api() {
        let model = world.script(vec![say("I see.")]);
        let line = format!("probe what --attach ../shot.png --backend {backend}");
        assert_ok(&world.envelope(&line));
        assert_eq!(model.requests().len(), 1, "{backend}");
        assert_has(&model.seen(), PNG_IN_BASE64);
    }
    world
        .run("probe what --attach notes.txt")
        .exits(2)
        .says("is not a PNG");
    world.write("private/shot.png", PNG);
    let denied = "probe what --attach private/shot.png --deny private/";
    world.run(denied).exits(2).says("scope.deny");
    world.write(".yori/policy.toml", "deny = ['private/']");
    let denied = "probe what --attach private/shot.png";
    world.run(denied).exits(2).says("denied by the policy");
}

#[test]
#[ignore = "needs claude and codex"]
fn pictures_reach_the_model_through_agent_programs() {
    let mut world = World::new().installed();
    // A whole PNG of one pixel, since these programs decode it.
    let pixel = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
        \0\0\0\rIDATx\xdacd\xf8\xcfP\x0f\0\x03\x86\x01\x80Z4}k\0\0\0\0IEND\xaeB`\x82";
    world.write("shot", pixel);
    world.set("CODEX_API_KEY", "dummy-codex-key");
    let attached = call("read_file", json!({"path": "<picture-1>"}));
    for (line, turns) in [
        ("--backend claude-code", looking()),
        ("--backend claude-code --attach shot", vec![say("I see.")]),
        ("--backend codex", looking()),
        (
            "--backend codex --attach shot",
            vec![attached, say("I see.")],
        ),
    ] {
        let model = world.script(turns);
        assert_ok(&world.envelope(&format!("probe what {line}")));
        assert!(model.seen().contains("iVBORw0KGgo"), "{line}");
    }
}

#[test]
fn a_continued_run_has_the_earlier_picture_while_it_is_there() {
    let mut world = World::new();
    world.write("../shot.png", PNG);
    let model = world.script(vec![say("I see.")]);
    assert_ok(&world.envelope("probe what --attach ../shot.png"));
    assert_ok(&world.envelope("probe more --continue"));
    assert_has(&model.requests().pop().unwrap().body, PNG_IN_BASE64);
    std::fs::remove_file(world.path("../shot.png")).unwrap();
    world
        .run("probe --continue")
        .exits(0)
        .says("picture of the earlier run is left out");
}
