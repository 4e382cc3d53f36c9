//! Seeded property tests of `undo`.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::default()
    }
}

fn file_call() -> impl Strategy<Value = Turn> {
    let path = select(vec![
        "a.txt",
        "run.sh",
        "d/b.txt",
        "d",
        "d/e/f.txt",
        "n",
        "n/o/p",
        "link",
        "dlink/b.txt",
        "dangling",
        "é 日.txt",
        "../x",
    ]);
    let texts = ("[ab\r\n]{0,3}", "[ab\n]{0,5}");
    (0..6, path.clone(), path, texts).prop_map(|(tool, path, other, (old, new))| match tool {
        0 => call(
            "edit_file",
            json!({"path": path, "old": old, "new": new, "all": true}),
        ),
        1 => call("create_file", json!({"path": path, "content": new})),
        2 => call("write_file", json!({"path": path, "content": new})),
        3 => call("delete_file", json!({"path": path})),
        _ => call("move_file", json!({"from": path, "to": other})),
    })
}

/// A command whose whole effect a draft can apply.
fn script() -> impl Strategy<Value = String> {
    let path = || {
        select(vec![
            "a.txt", "run.sh", "d", "d/b.txt", "n", "link", "dlink",
        ])
    };
    let verb = select(vec![
        "rm -rf $1",
        "mv $1 $2",
        "cp -r $1 $2",
        "ln -sf $1 $2",
        "chmod 750 $1",
        "mkdir -p $1/x",
        "echo x >> $1",
        "rm -rf $1; mkdir $1; echo y > $1/b.txt",
    ]);
    (verb, path(), path()).prop_map(|(verb, a, b)| verb.replace("$1", a).replace("$2", b))
}

/// Each has a short time limit, since a command can block on a pipe that an earlier one made.
fn shell_call() -> impl Strategy<Value = Turn> {
    let odd =
        select(vec!["ln a.txt n", "ln d/b.txt hard", "rm -rf d; mkfifo d"]).prop_map(String::from);
    prop_oneof![4 => script(), 1 => odd]
        .prop_map(|script| call("shell_exec", json!({"command": script, "timeout": 5})))
}

fn project() -> World {
    let world = World::with(&[
        ("a.txt", "a\r\nb\r\n"),
        ("run.sh", "ab"),
        ("d/b.txt", "\u{feff}b\n"),
    ]);
    world.chmod("run.sh", 0o751);
    for (path, target) in [("link", "a.txt"), ("dlink", "d"), ("dangling", "made")] {
        world.link(path, target);
    }
    world
}

fn undo_restores(world: &World, turns: &[Turn], flags: &str) {
    let before = world.tree();
    let envelope = world.envelope(&format!(
        "task go {flags} {}",
        world.replay(&[together(turns), say("Done.")])
    ));
    assert_ok(&envelope);
    world
        .run("undo")
        .exits(if envelope["changes"] == json!([]) {
            2
        } else {
            0
        });
    assert_eq!(world.tree(), before);
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn undo_takes_back_a_few_sequences_of_file_tools(turns in vec(file_call(), 1..12)) {
        undo_restores(&project(), &turns, "--forbid shell_exec");
    }

    #[test]
    fn undo_takes_back_a_few_sequences_with_shell_commands(
        turns in vec(prop_oneof![file_call(), shell_call(), shell_call()], 1..10)
    ) {
        if has_sandbox() {
            undo_restores(&project(), &turns, "");
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    #[ignore = "slow"]
    fn undo_takes_back_any_sequence_of_file_tools(turns in vec(file_call(), 1..12)) {
        undo_restores(&project(), &turns, "--forbid shell_exec");
    }

    #[test]
    #[ignore = "slow, and needs bubblewrap"]
    fn undo_takes_back_any_sequence_with_shell_commands(
        turns in vec(prop_oneof![file_call(), shell_call(), shell_call()], 1..10)
    ) {
        undo_restores(&project(), &turns, "");
    }

    #[test]
    #[ignore = "slow, and needs bubblewrap"]
    fn undo_takes_back_any_sequence_with_a_shell_that_has_no_overlay(
        turns in vec(prop_oneof![file_call(), shell_call(), shell_call()], 1..10)
    ) {
        undo_restores(&project().without_overlay(), &turns, "--yes");
    }

}
