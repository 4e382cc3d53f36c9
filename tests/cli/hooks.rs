//! The hooks, through the real `pre-commit`.

use crate::support::*;

/// A repository that uses one of our hooks, from a copy of this project.
fn using(hook: &str) -> World {
    let world = World::with(&[("Cargo.toml", "not [ toml"), ("a.py", "x = 1\n")]).installed();
    world.link("../bin/yori-code", BINARY);
    std::fs::create_dir(world.outside("hooks")).unwrap();
    let files = [
        ".pre-commit-hooks.yaml",
        "Cargo.toml",
        "Cargo.lock",
        "README.md",
        "build.rs",
        "src",
        "capabilities",
        "benches",
    ]
    .map(project);
    assert!(
        world
            .other("cp")
            .arg("-r")
            .args(files)
            .arg("../hooks")
            .status()
            .unwrap()
            .success()
    );
    for line in ["init -q", "add -A", "commit -qm hooks"] {
        world.git(&format!("-C ../hooks {line}"));
    }
    let revision = world.git("-C ../hooks rev-parse HEAD");
    world.write(
        ".pre-commit-config.yaml",
        format!(
            "repos:\n- repo: {}\n  rev: \"{}\"\n  hooks: [{{id: {hook}}}]\n",
            world.outside("hooks").display(),
            revision.trim()
        ),
    );
    world.commit();
    install_pre_commit(&world);
    world
}

pub fn install_pre_commit(world: &World) {
    assert!(
        world
            .other("pre-commit")
            .arg("install")
            .status()
            .unwrap()
            .success()
    );
}

fn try_commit(world: &World) -> Ran {
    world.git("add -A");
    world.try_git("commit -m change")
}

pub fn a_typo_stops_the_commit(world: &World) {
    world.capability("mine", "requires = [\"read_fiel\"]");
    try_commit(world)
        .exits(1)
        .says("capabilities/mine.toml:5:13")
        .says("did you mean `read_file`?");
    world.capability("mine", "requires = [\"read_file\"]");
    try_commit(world).exits(0);
}

#[test]
#[ignore = "needs pre-commit"]
fn the_validate_hook_checks_the_whole_set_and_leaves_other_files_alone() {
    let world = using("yori-code-validate-system");
    a_typo_stops_the_commit(&world);
    world.write("capabilities/personas/team.md", "Be strict.");
    world.write(
        "capabilities/child.yaml",
        "{name: child, description: d, extends: mine, persona: team}",
    );
    try_commit(&world).exits(0);
    world.git("rm -q capabilities/personas/team.md");
    try_commit(&world)
        .exits(1)
        .says("there is no persona `team`");
    world.git("commit -qnm broken");
    world.write("config.yaml", "a: [");
    try_commit(&world).exits(0);
}

#[test]
#[ignore = "needs pre-commit"]
fn the_lense_hook_stops_a_grave_finding_in_the_staged_change() {
    let mut world = using("yori-code-lense-system");
    let _model = world.model(|request| {
        if request.body.to_string().contains("eval(input())") {
            submit(&[finding(
                "a.py",
                1,
                "eval(input())",
                "high",
                "Runs any input",
            )])
        } else {
            submit(&[finding("a.py", 1, "x = 2", "medium", "A nit")])
        }
    });
    world.write("a.py", "x = eval(input())\n");
    try_commit(&world).exits(1).says("Runs any input");
    world.write("a.py", "x = 2\n");
    try_commit(&world).exits(0);
}

#[test]
#[ignore = "needs pre-commit, and builds the project"]
fn pre_commit_builds_the_program_for_the_hooks_that_need_no_install() {
    let mut world = using("yori-code-validate}, {id: yori-code-lense");
    std::fs::remove_file(world.outside("bin/yori-code")).unwrap();
    world.with_cargo();
    world.set("CARGO_TARGET_DIR", project("target/packaged").display());
    // As in `.ci/packaging`, whose builds this shares.
    world.set("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
    world.set("CARGO_PROFILE_RELEASE_LTO", "off");
    let model = world.script(vec![submit(&[])]);
    a_typo_stops_the_commit(&world);
    assert_has(&model.seen(), "capabilities/mine.toml (new)");
}

#[test]
#[ignore = "needs pre-commit"]
fn the_grants_hook_stops_a_widening_until_it_is_skipped() {
    let mut world = using("yori-code-grants-system");
    world.capability("mine", "requires = ['read_file', 'list_dir']");
    try_commit(&world).exits(1).says("is new");
    world.set("SKIP", "yori-code-grants-system");
    try_commit(&world).exits(0);
    world.env.remove("SKIP");
    world.capability("mine", "requires = ['read_file', 'shell_exec']");
    try_commit(&world).exits(1).says("It may run any command.");
    world.capability("mine", "requires = ['read_file']");
    try_commit(&world).exits(0);
}
