//! Which steps share a pass, and which files a step applies to.

use crate::freshness::STEPS;
use crate::support::*;

#[test]
fn one_pass_carries_all_steps_and_each_finding_names_its_own() {
    let mut world = World::with(&[("a.py", "x = 1 / n\ny = 2\n")]);
    let mut named = finding("a.py", 1, "1 / n", "high", "Division by zero");
    named["step"] = json!("logic");
    let model = world.script(vec![submit(&[
        named,
        finding("a.py", 2, "y = 2", "low", "Unused"),
    ])]);
    let envelope = world.envelope("lense logic security --record ../turns.json");
    assert_eq!(
        column(&envelope["output"]["findings"], "steps"),
        json!([["logic"], ["logic", "security"]])
    );
    assert_eq!(model.requests().len(), 1);
    let sent = model.seen();
    let places = ["1 / n", "## security", "## logic", "each cause once"]
        .map(|text| sent.find(text).unwrap());
    assert!(places.is_sorted());
    assert_lacks(&sent, "## performance");

    let replayed = world.envelope("lense logic security --replay ../turns.json");
    let steps = |envelope: &Value| column(&envelope["output"]["findings"], "steps");
    assert_eq!(steps(&replayed), steps(&envelope));
    for flag in ["--parallel", "--chain"] {
        let steps = world.envelope(&format!("lense {flag}"))["steps"].take();
        assert_eq!(
            column(&steps, "name"),
            json!(["security", "performance", "logic", "readability"])
        );
    }
}

#[test]
fn a_step_with_its_own_turns_gets_its_own_pass() {
    let world = World::with(&[("a.py", "x")]);
    let script = json!({"steps": {"logic#1": [submit(&[])]}, "turns": [submit(&[])]});
    world.write("../s.json", script.to_string());
    let envelope = world.envelope("lense --replay ../s.json");
    assert_eq!(
        column(&envelope["steps"], "name"),
        json!(["together", "logic"])
    );
}

#[test]
fn a_word_that_is_a_step_and_a_path_is_refused_with_both_spellings() {
    let world = World::with(&[("security/a.py", "x")]);
    world
        .run("lense security --dry-run")
        .exits(2)
        .says("--step security")
        .says("./security");
    world
        .run("lense --step security --dry-run")
        .exits(0)
        .says("Security: untrusted");
    world
        .run("lense ./security --dry-run")
        .exits(0)
        .says("## logic");
}

#[test]
fn a_step_with_paths_applies_only_to_matching_files() {
    let manifest = "name = 'own'\ndescription = 'd'\nextends = 'lense'\n\
        [[steps]]\nname = 'sql'\nprompt = 'Mind the locks.'\npaths = ['*.sql']\n";
    let world = World::with(&[
        ("a.py", "x"),
        ("db/b.sql", "y"),
        ("capabilities/own.toml", manifest),
    ]);
    let prompts =
        |line: &str| world.envelope(&format!("own {line} --dry-run"))["output"]["prompts"].take();
    assert_lacks(&prompts("a.py"), "Mind the locks");
    assert_has(&prompts("a.py db"), r#"match [\"*.sql\"].\nMind the locks"#);
    for flag in ["--parallel", "--chain"] {
        assert_lacks(&column(&prompts(&format!("a.py {flag}")), "step"), "sql");
        let own = prompts(&format!("a.py db {flag}"))[4].take();
        assert_has(&own, "=== db/b.sql");
        assert_lacks(&own, "=== a.py");
    }
    world
        .run(&format!("own sql a.py {}", world.replay(&[])))
        .exits(0)
        .says("match 1 file: a.py");

    world.write("capabilities/own.toml", manifest.replace("*.sql", "[a"));
    world.run("validate").says("bad pattern");
    world.write("capabilities/own.toml", manifest.replace("lense", "probe"));
    world.run("validate").says("there are none");
}

#[test]
fn a_step_with_its_own_backend_is_no_disagreement() {
    let mut world = World::with(&[("a.py", "x")]);
    let _model = world.model(|request| match request.api() {
        Some(yori_code::testing::Api::Anthropic) => {
            submit(&[finding("a.py", 1, "x", "high", "Bad")])
        }
        _ => submit(&[]),
    });
    let ran = world
        .run("lense --assign security=sdk")
        .exits(0)
        .says("found by sdk");
    assert_lacks(&ran.stdout, "Panel");
}

#[test]
fn a_chain_hands_answers_on_whole_and_a_writing_one_stops_at_a_failure() {
    let mut world = World::new();
    world.capability("two", STEPS);
    let model = world.script(vec![say(&"ITEM to do\n".repeat(3000))]);
    world.run("two --chain").exits(0);
    assert_eq!(model.seen().matches("ITEM").count(), 3000);

    let model = world.model(|_| Answer::Status(400, json!({"error": {"message": "no"}})));
    let envelope = world.envelope("two --chain");
    assert_has(&envelope["steps"][1]["error"], "not started");
    assert_lacks(&model.seen(), "STEP-B");
}
