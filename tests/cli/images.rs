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
