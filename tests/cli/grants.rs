//! `validate --against`: what each capability newly may do.

use crate::support::*;

const READS: &str = "requires = ['read_file']";
const WRITES: &str = "requires = ['read_file', 'write_file']";
const SHELL: &str = "requires = ['shell_exec']\nreversible = false";

/// What each capability gained since the last commit, as "NAME STAGE: MESSAGE" lines.
fn gains(world: &World) -> String {
    let ran = world.run("validate --against HEAD --json");
    let report = ran.json();
    assert_eq!(report["diagnostics"], json!([]));
    let mut lines = Vec::new();
    for widened in report["widened"].as_array().unwrap() {
        for grant in widened["grants"].as_array().unwrap() {
            let words = [
                &widened["capability"],
                &grant["stage"],
                &grant["kind"],
                &grant["message"],
            ];
            lines.push(
                words
                    .iter()
                    .filter_map(|word| word.as_str())
                    .collect::<Vec<_>>()
                    .join(" | "),
            );
        }
    }
    ran.exits(i32::from(!lines.is_empty()));
    lines.join("\n")
}

#[test]
fn each_kind_of_widening_is_named_and_the_way_back_passes() {
    let world = World::new();
    for (base, narrow, wide, gained) in [
        (
            READS,
            "",
            "allows = ['grep_simple']",
            "tool | may use `grep_simple`",
        ),
        (
            READS,
            "",
            "allows = ['tracker.close']",
            "server | may call `tracker.close` on your server `tracker`",
        ),
        (
            READS,
            "scope.read = ['src/*.rs']",
            "scope.read = ['src/**']",
            "path | may read more paths, such as `src/x`: scope.read was [src/*.rs], and is [src/**]",
        ),
        (
            READS,
            "scope.deny = ['/keys']",
            "",
            "path | may read more paths, such as `keys`: scope.deny was [/keys], and is not set",
        ),
        (
            WRITES,
            "scope.write = ['docs/**', '!docs/api/**']",
            "scope.write = ['docs/**']",
            "path | may write more paths, such as `docs/api/x`: scope.write was [docs/**, !docs/api/**], and is [docs/**]",
        ),
        (
            SHELL,
            "scope.commands = ['cargo test']",
            "scope.commands = ['cargo']",
            "command | may run commands that start with `cargo`",
        ),
        (
            SHELL,
            "scope.commands = ['ls']",
            "",
            "command | may run any command",
        ),
        (
            SHELL,
            "scope.network = ['a.b.example']",
            "scope.network = ['*.b.example']",
            "host | may reach `*.b.example`",
        ),
        (
            SHELL,
            "scope.network = ['a.example']",
            "scope.network = true",
            "host | may reach the whole network",
        ),
        (
            SHELL,
            "",
            "scope.scratch = ['out']",
            "path | may write the scratch folder `out`, which is thrown away",
        ),
        (
            SHELL,
            "allows = ['write_file']\nforbids = ['delete_file']",
            "allows = ['write_file']",
            "command | may delete files with a command",
        ),
        (
            WRITES,
            "",
            "reversible = false",
            "consent | may do, with --yes, what `undo` cannot take back",
        ),
    ] {
        world.capability("mine", &format!("{base}\n{narrow}"));
        world.commit();
        world.capability("mine", &format!("{base}\n{wide}"));
        assert_eq!(gains(&world), format!("mine | {gained}"));
        world.commit();
        world.capability("mine", &format!("{base}\n{narrow}"));
        assert_eq!(gains(&world), "", "{narrow}");
    }
}

#[test]
fn a_rewording_a_new_format_and_a_removal_pass_and_a_new_capability_does_not() {
    let world = World::new();
    world.git("init -q");
    world.capability("mine", READS);
    world.capability("gone", SHELL);
    world
        .run("validate --against HEAD")
        .exits(1)
        .says("mine (capabilities/mine.toml) is new:\n  It may use `read_file`.");
    world.commit();
    std::fs::remove_dir_all(world.path("capabilities")).unwrap();
    world.write(
        ".yori/capabilities/other.yaml",
        "{name: mine, description: new, prompt: {user: Other words.}, contract: {allows: [read_file]}}",
    );
    world
        .run("validate --against HEAD")
        .exits(0)
        .says("no errors, and no new grants since HEAD");
    world
        .run("validate --against nowhere")
        .exits(2)
        .says("nowhere");
    World::new()
        .run("validate --against HEAD")
        .exits(2)
        .says("git");
}

#[test]
fn a_widening_is_seen_through_a_parent_and_a_stage() {
    let world = World::with(&[(
        "capabilities/child.toml",
        "name = 'child'\ndescription = 'd'\nextends = 'base'",
    )]);
    let workflow = |ceiling: &str, stages: &str| {
        let head = "name = 'flow'\ndescription = 'd'";
        world.write(
            "capabilities/flow.toml",
            format!("{head}\ncontract.allows = {ceiling}\nstages = [{stages}]"),
        );
    };
    let ceiling = "['read_file', 'list_dir', 'shell_exec']";
    let look = "{name = 'look', uses = 'child', confirm = true}";
    let check = "{name = 'check', run = ['pytest']}";
    world.capability("base", READS);
    workflow(ceiling, &format!("{look}, {check}"));
    world.commit();

    // The ceiling keeps `grep_simple` from the stage.
    world.capability(
        "base",
        "requires = ['read_file']\nallows = ['list_dir', 'grep_simple']",
    );
    let gained = gains(&world);
    assert_has(&gained, "child | tool | may use `grep_simple`");
    assert!(
        gained.ends_with("`grep_simple`\nflow | look | tool | may use `list_dir`"),
        "{gained}"
    );
    world.commit();

    for (stages, gained) in [
        (format!("{}, {check}", look.replace("look", "renamed")), ""),
        (
            format!("{}, {check}", look.replace("true", "false")),
            "flow | look | consent | no longer asks before it starts\n\
             flow | check | consent | no longer asks before it starts",
        ),
        (
            format!("{look}, {}", check.replace("pytest", "make")),
            "flow | check | command | runs `make`",
        ),
    ] {
        workflow(ceiling, &stages);
        assert_eq!(gains(&world), gained);
    }
    workflow(
        &ceiling.replace("'list_dir'", "'list_dir', 'grep_simple'"),
        look,
    );
    assert_eq!(gains(&world), "flow | look | tool | may use `grep_simple`");
}

#[test]
fn manifests_outside_the_workspaces_folders_are_not_passed_uncompared() {
    let world = World::with(&[("svc/a.txt", "")]);
    world.run("-C svc new tour").exits(0);
    world.commit();
    world
        .run("validate svc --against HEAD")
        .exits(2)
        .says("-C DIR");
    world
        .run("-C svc validate capabilities --against HEAD")
        .exits(0);
}

#[test]
fn a_question_that_may_be_skipped_no_longer_guards_the_later_stages() {
    let flow = |when: &str| {
        format!(
            "name = 'flow'\ndescription = 'd'\ncontract.requires = ['shell_exec']\n\
             [[stages]]\nname = 'first'\nrun = ['true']\nconfirm = true\n{when}\n\
             [[stages]]\nname = 'later'\nrun = ['true']\n"
        )
    };
    let world = World::with(&[("capabilities/flow.toml", &flow(""))]);
    world.commit();
    world.write("capabilities/flow.toml", flow("when = 'false'"));
    assert_eq!(
        gains(&world),
        "flow | later | consent | no longer asks before it starts"
    );
}
