//! The draft that a run works on, judged by what becomes of the real files.

mod commands;
mod git;
mod reuse;
mod shared;

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const RENAME: &str = "mv old.py new.py; sed -i s/old/new/ app.py; rm -r gone; mkdir -p a/b; \
    ln -s ../../app.py a/b/link; chmod +x app.py; echo cache > x.pyc";

fn project() -> World {
    World::with(&[
        ("old.py", "code\n"),
        ("app.py", "import old\n"),
        ("gone/deep/file", "f"),
        (".gitignore", "*.pyc\nbuild/\n"),
        (".env", "canary"),
    ])
}

fn token() -> String {
    format!("ghp_{}", "Zq81xLm4Tr7Bv2Nc9Kd5Wf3Hs6Yj0PaUeGoI")
}

pub fn command(script: &str) -> Turn {
    call("shell_exec", json!({"command": script}))
}

/// A workspace with a held run that has installed `node_modules/i.js`.
pub fn with_held_install() -> World {
    let mut world = World::with(&[(".gitignore", "node_modules/\n")]);
    let install = shell("mkdir node_modules; echo 1 > node_modules/i.js");
    world.calls("task go --hold --yes", &[install]);
    world
}

/// Starts `task` on a command that stops for good at the word `pause`.
fn start_paused(world: &World, script: &str) -> std::process::Child {
    world.program("pause", "while true; do sleep 1; done");
    let replay = world.replay(&[command(script), say("Done.")]);
    let child = world
        .command(&format!("task go --json {replay}"))
        .spawn()
        .unwrap();
    wait_until("the command pauses", || {
        world
            .processes()
            .iter()
            .any(|line| line.contains("bin/pause"))
    });
    child
}

#[test]
fn an_ordinary_user_gets_a_commands_work_applied_and_undone_with_or_without_overlays() {
    needs_sandbox!();
    for world in [project(), project().without_overlay()] {
        world.chmod("gone/deep", 0o555);
        let before = world.tree();
        let replay = world.replay(&[
            command(&format!("chmod u+w gone/deep; {RENAME}; cp .env copy")),
            say("Done."),
        ]);
        let envelope = world
            .run_as_ordinary_user(&format!("task go --json {replay}"))
            .envelope();
        assert_ok(&envelope);
        assert_eq!(envelope["denied"], json!([]));
        assert_eq!(world.read("a/b/link"), "import new\n");
        assert_eq!(world.read("new.py"), "code\n");
        assert_ne!(
            world
                .path("app.py")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o100,
            0
        );
        for path in ["old.py", "gone", "x.pyc", "copy"] {
            assert!(!world.exists(path), "{path}");
        }
        world.run_as_ordinary_user("undo").exits(0);
        assert_eq!(world.tree(), before);
        world.assert_nothing_left();
    }
}

#[test]
fn a_read_only_contract_lets_every_write_succeed_and_applies_none() {
    needs_sandbox!();
    let mut world = project();
    world.capability("tester", "requires = [\"shell_exec\"]");
    let before = world.tree();
    let (envelope, results) = world.calls(
        "tester",
        &[
            shell(&format!("set -e; {RENAME}")),
            shell("cat app.py x.pyc"),
        ],
    );
    assert!(results[0].ends_with("[exit status 0]"), "{}", results[0]);
    assert_has(&results[0], "Put back");
    assert_eq!(results[1], "import old\ncache\n[exit status 0]");
    assert_has(&envelope["denied"], "new.py");
    assert_lacks(&envelope["denied"], "x.pyc");
    assert_eq!(world.tree(), before);
}

#[test]
fn each_change_is_judged_as_the_call_that_it_amounts_to() {
    needs_sandbox!();
    let script = "echo x >> app.py; echo x > made.md; echo x > made.py; rm old.py";
    for (contract, changed) in [
        ("allows = [\"edit_file\"]", json!(["app.py"])),
        ("allows = [\"create_file\"]", json!(["made.md", "made.py"])),
        // One change that is put back takes the command's removals with it.
        ("allows = [\"write_file\"]", json!(["app.py"])),
        (
            "allows = [\"write_file\", \"create_file\"]",
            json!(["app.py", "made.md", "made.py", "old.py"]),
        ),
        (
            "allows = [\"write_file\"]\nforbids = [\"delete_file\"]",
            json!(["app.py"]),
        ),
        ("allows = [\"delete_file\"]", json!([])),
        (
            "allows = [\"create_file\", \"write_file\"]\nscope.write = [\"*.md\"]",
            json!(["made.md"]),
        ),
    ] {
        let mut world = project();
        world.capability("c", &format!("requires = [\"shell_exec\"]\n{contract}"));
        let (envelope, results) = world.calls("c", &[shell(script)]);
        assert_eq!(column(&envelope["changes"], "path"), changed, "{contract}");
        let changed = changed.as_array().unwrap();
        assert_eq!(
            results[0].matches("[Put back.").count(),
            4 - changed.len(),
            "{contract}"
        );
        assert_eq!(world.exists("old.py"), !changed.contains(&json!("old.py")));
        assert_eq!(world.exists("made.py"), changed.contains(&json!("made.py")));
    }
}

#[test]
fn a_command_cannot_replace_plant_or_remove_what_it_may_not_touch() {
    needs_sandbox!();
    let mut world = World::with(&[
        ("conf/.env", "canary"),
        ("conf/a.txt", "a"),
        ("b.txt", "only copy"),
    ]);
    world.commit();
    let script = "rm -rf conf; mkdir -p .git/hooks sub/.git; echo x > .git/hooks/pre-commit; \
        echo x > sub/.git/config; echo x > .pre-commit-config.yaml; mv b.txt .env";
    world.calls("task go", &[shell(script)]);
    assert_eq!(world.read("conf/.env"), "canary");
    assert_eq!(world.read("conf/a.txt"), "a");
    assert_eq!(world.read("b.txt"), "only copy");
    for path in [
        ".git/hooks/pre-commit",
        "sub/.git",
        ".pre-commit-config.yaml",
        ".env",
    ] {
        assert!(!world.exists(path), "{path}");
    }
}

#[test]
fn what_git_ignores_lasts_for_the_run_and_is_applied_only_with_consent() {
    needs_sandbox!();
    let calls = [
        shell("mkdir build; echo 1 > build/out"),
        shell("cat build/out"),
    ];
    let mut world = project();
    let (envelope, results) = world.calls("task go", &calls);
    assert_eq!(results[1], "1\n[exit status 0]");
    assert_eq!([&envelope["changes"], &envelope["denied"]], [&json!([]); 2]);
    assert!(!world.exists("build"));

    world.calls("task go --yes", &calls);
    assert_eq!(world.read("build/out"), "1\n");
    world.run("undo").exits(0);
    assert!(!world.exists("build"));
}

#[test]
fn a_new_ignore_rule_does_not_swallow_a_change_to_a_file_that_exists() {
    needs_sandbox!();
    let mut world = project();
    world.calls(
        "task go",
        &[shell("echo app.py >> .gitignore; echo new > app.py")],
    );
    assert_eq!(world.read("app.py"), "new\n");
}

#[test]
fn a_killed_command_leaves_the_workspace_as_it_was() {
    needs_sandbox!();
    for sent in [rustix::process::Signal::INT, rustix::process::Signal::KILL] {
        let world = project();
        let before = world.tree();
        let child = start_paused(&world, &format!("{RENAME}; pause"));
        signal(&child, sent);
        finish(child);
        wait_until("the command ends", || world.processes().is_empty());
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn a_runaway_is_ended_at_the_stated_limit_and_changes_nothing() {
    needs_sandbox!();
    let mut world = project();
    let before = world.tree();
    world.run("explain task").says("2048 processes");
    let (_, results) = world.calls(
        "task go",
        &[shell(
            "rm app.py; for n in $(seq 2200); do sleep 200 & done; wait",
        )],
    );
    assert_has(&results[0], "killed at the limit of 2048 processes");
    assert_eq!(world.tree(), before);
    world.assert_nothing_left();
}

#[test]
fn a_token_is_masked_in_a_file_of_any_size_and_encoding() {
    needs_sandbox!();
    let secret = format!("key = {}\n", token());
    let filler = |mib: usize| "2027-01-01 request served\n".repeat((mib << 20) / 26);
    let mut world = World::with(&[("small.log", &(filler(2) + &secret))]);
    world.write("large.log", filler(9) + &secret);
    let wide = format!("\u{feff}{}{secret}", filler(5));
    let wide = wide.encode_utf16().flat_map(u16::to_le_bytes);
    world.write("wide.log", Vec::from_iter(wide));
    let script = "for log in *.log; do tail -c 200 $log | tr -d '\\0' | rev; done";
    let (_, results) = world.calls("task go", &[shell(script)]);
    assert_eq!(
        results[0].matches("TERCES_DEKSAM").count(),
        3,
        "{results:?}"
    );
    assert_lacks(&results[0], "_phg");
}

#[test]
fn allowed_git_sees_no_change_in_a_file_that_is_only_masked_or_hidden() {
    needs_sandbox!();
    let config = format!("TOKEN = '{}'\n", token());
    let mut world = World::with(&[
        ("top.txt", "top"),
        ("app/same.py", &config),
        ("app/edited.py", &config),
        ("app/test.env", "A=1"),
    ]);
    world.commit();
    world.write("app/edited.py", config + "port = 1\n");
    let index = std::fs::read(world.path(".git/index")).unwrap();
    for folder in [".", "app"] {
        let (_, results) = world.calls(
            &format!("task go --allow-secret .git -C {folder}"),
            &[shell("git status --porcelain")],
        );
        assert_eq!(results[0], " M app/edited.py\n[exit status 0]");
    }
    assert_eq!(std::fs::read(world.path(".git/index")).unwrap(), index);
}
