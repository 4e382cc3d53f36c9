//! A stage with `confirm` where there is no terminal.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{PLAN_THEN_APPLY, edit, world_with};
use crate::support::*;

/// Each plan has a new number, and applying one writes that number.
fn planner(world: &mut World) -> Model {
    let plans = AtomicUsize::new(0);
    world.model(move |request| {
        let sent = request.body.to_string();
        match sent.rsplit_once("Apply: Plan ") {
            None => say(&format!("Plan {}", plans.fetch_add(1, Relaxed) + 1)),
            Some((_, plan)) if request.turn() == 0 => edit("0", &plan[..1]),
            Some(_) => say("Applied."),
        }
    })
}

#[test]
fn the_run_is_held_and_confirm_applies_the_very_plan_that_was_shown() {
    let mut world = world_with("", &format!("{PLAN_THEN_APPLY}confirm = true"));
    let _model = planner(&mut world);
    world.run("flow").exits(3).says("Plan 1").says("--confirm");
    assert_eq!(world.read("a.txt"), "0");
    world.run("flow --continue --confirm").exits(0);
    assert_eq!(world.read("a.txt"), "1");
    world
        .run("flow --continue --confirm")
        .exits(2)
        .says("waits for no");
    world.run("flow --confirm").exits(2).says("--continue");
}

#[test]
fn yes_does_not_approve_a_new_plan_in_place_of_one_that_waits() {
    let mut world = world_with("", &format!("{PLAN_THEN_APPLY}confirm = true"));
    let _model = planner(&mut world);
    world.run("flow").exits(3);
    world.run("flow --continue --yes").exits(3).says("Plan 2");
    assert_eq!(world.read("a.txt"), "0");
}

#[test]
fn discard_withdraws_a_plan_that_waits() {
    let mut world = world_with("", &format!("{PLAN_THEN_APPLY}confirm = true"));
    let _model = planner(&mut world);
    world.run("flow").exits(3);
    world.run("discard").exits(0);
    world
        .run("flow --continue --confirm")
        .exits(2)
        .says("discarded");
    world.run("discard").exits(2).says("no run is held");
    assert_eq!(world.read("a.txt"), "0");
}

#[test]
fn confirm_grants_nothing_else() {
    let again = "[[stages]]\nname = 'more'\nuses = 'task'\nconfirm = true\nwith.instruction = '{{ note }}'\n";
    let note = "[inputs.note]\ndescription = 'd'\ndefault = 'More.'\n";
    let world = world_with(
        "",
        &format!("{note}{PLAN_THEN_APPLY}confirm = true\n{again}"),
    );
    let hook = call(
        "create_file",
        json!({"path": "capabilities/x.toml", "content": ""}),
    );
    let steps = json!({"plan": [say("A plan.")], "apply": [edit("0", "1"), hook, say("Done.")], "more": [edit("1", "2"), say("Done.")]});
    let script = super::replay(&world, &steps);
    world.run(&format!("flow {script}")).exits(3);
    let confirm = format!("flow --continue --confirm {script}");
    world
        .run(&format!("{confirm} --note other"))
        .exits(2)
        .says("same inputs");

    let second = world.envelope(&confirm);
    assert_eq!(
        (&second["status"], &second["waits_at"]),
        (&json!("waiting"), &json!("more"))
    );
    assert_eq!(column(&second["denied"], "clause"), json!(["protected"]));
    assert_eq!(world.read("a.txt"), "0");
    world.run(&confirm).exits(0);
    assert_eq!(world.read("a.txt"), "2");
}

#[test]
fn a_failed_run_in_between_neither_loses_the_question_nor_answers_it() {
    let world = world_with("", &format!("{PLAN_THEN_APPLY}confirm = true"));
    let run = |flags: &str, steps: Value| {
        world.envelope(&format!("flow {flags} {}", super::replay(&world, &steps)))
    };
    let works = || json!({"plan": [say("A plan.")], "apply": [edit("0", "1"), say("Done.")]});
    run("", works());
    assert_eq!(run("--continue --yes", json!({}))["status"], "error");
    let waiting = run("--continue --yes --hold --forbid create_file", works());
    assert_eq!(waiting["status"], "waiting");

    assert_eq!(run("--continue --confirm", json!({}))["status"], "error");
    let approved = run("--continue --confirm", works());
    assert_ok(&approved);
    assert_lacks(&approved["granted"], "create_file");
    assert_eq!(
        (&approved["applied"], world.read("a.txt")),
        (&json!(false), "0".into())
    );

    let again = format!(
        "--continue={} --confirm",
        waiting["run_id"].as_str().unwrap()
    );
    assert_ends(&run(&again, works()), "refused", "already");
}
