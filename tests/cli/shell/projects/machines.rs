//! The README's commands where namespaces are refused, and where there is no overlay.

use super::samples;
use super::user::User;
use crate::support::*;

/// Checks that the suite passes, that it fails once `breaking` has run in the draft, that `refine`
/// takes it as its check, and that `undo` gives the start.
fn try_on_each_machine(sample: fn() -> User, suite: &str, breaking: &str) {
    for machine in [World::without_namespaces, World::without_overlay] {
        let mut user = sample();
        user.world = machine(user.world);
        let (_, results) = user.task("", &[suite, breaking, suite]);
        assert_has(&results[0], "1 passed");
        assert_has(&results[0], "[exit status 0]");
        assert_has(&results[2], "1 failed");

        let script = user.world.replay(&[submit(&[])]);
        user.sh("yori-code undo; test -z \"$(git status --porcelain)\"");
        user.sh(&format!("yori-code refine . --check '{suite}' {script}"));
    }
}

#[test]
#[ignore = "needs uv"]
fn a_python_suite_tests_the_draft() {
    for suite in [".venv/bin/pytest", "uv run pytest"] {
        try_on_each_machine(samples::python, suite, "sed -i s/sum/len/ shop/cart.py");
    }
}

#[test]
#[ignore = "needs npm and vitest"]
fn a_node_suite_tests_the_draft() {
    let breaking = "sed -i s/+/-/ packages/web/cart.js";
    try_on_each_machine(samples::javascript, "npm test", breaking);
}

#[test]
#[ignore = "needs cargo"]
fn a_rust_suite_tests_the_draft_and_its_dependencies_stay_built() {
    let breaking = "sed -i s/prices::PEN/4/ src/cart.rs";
    try_on_each_machine(samples::rust, "cargo test --lib", breaking);

    let mut user = samples::rust();
    user.world = user.world.without_namespaces();
    let results = user.passes(&[("cargo test --lib -v", "1 passed")]);
    assert_has(&results[0], "Fresh prices");
    assert_has(&results[0], "Compiling shop");
}
