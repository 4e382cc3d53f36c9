mod store;

use std::os::unix::fs::MetadataExt;

use crate::support::*;

fn write(path: &str, content: &str) -> Turn {
    call("write_file", json!({"path": path, "content": content}))
}

fn task(world: &World, turns: &[Turn]) -> Value {
    world.envelope(&format!(
        "task go --forbid shell_exec {}",
        world.replay(&[turns, &[say("Done.")]].concat())
    ))
}

#[test]
fn undo_goes_back_run_by_run_and_can_itself_be_undone() {
    let world = World::with(&[("a.txt", "0")]);
    world.commit();
    let before = world.tree();
    let first = task(&world, &[write("a.txt", "1"), write("new/deep/b.txt", "b")]);
    assert_eq!(
        first["changes"],
        json!([{"path": "a.txt", "kind": "modified", "undoable": true}, {"path": "new/deep/b.txt", "kind": "created", "undoable": true}])
    );
    task(&world, &[write("a.txt", "2")]);
    task(&world, &[]);
    assert_ok(&world.envelope("undo"));
    assert_eq!(world.read("a.txt"), "1");
    let undo = world.envelope("undo");
    assert_eq!(
        (&undo["output"]["undone"], world.tree()),
        (&first["run_id"], before)
    );
    assert_ends(&world.envelope("undo"), "refused", "nothing to undo");
    assert_ok(&world.envelope(&format!("undo {}", undo["run_id"].as_str().unwrap())));
    assert_eq!(
        [world.read("a.txt"), world.read("new/deep/b.txt")],
        ["1", "b"]
    );
    assert_eq!(
        world
            .outside("home/.local/state/yori-code")
            .metadata()
            .unwrap()
            .mode()
            & 0o777,
        0o700
    );
}

#[test]
fn a_file_changed_since_stops_the_whole_undo_until_forced_and_is_not_lost() {
    let world = World::with(&[("a.txt", "a"), ("b.txt", "b")]);
    task(
        &world,
        &[
            write("a.txt", "model"),
            write("b.txt", "model"),
            write("new/c.txt", "model"),
        ],
    );
    world.write("b.txt", "mine");
    world.write("new/mine.txt", "mine");
    assert_ends(
        &world.envelope("undo"),
        "refused",
        "b.txt changed since the run",
    );
    assert_eq!(world.read("a.txt"), "model");
    let forced = world.envelope("undo --force");
    assert_eq!(
        ["a.txt", "b.txt", "new/mine.txt"].map(|path| world.read(path)),
        ["a", "b", "mine"]
    );
    world
        .run(&format!("undo {}", forced["run_id"].as_str().unwrap()))
        .exits(0);
    assert_eq!(world.read("b.txt"), "mine");
}

#[test]
fn undo_does_not_follow_a_link_that_replaced_a_folder() {
    let world = World::with(&[("dir/a.txt", "a"), ("../out/a.txt", "outside")]);
    task(&world, &[write("dir/a.txt", "model")]);
    std::fs::remove_dir_all(world.path("dir")).unwrap();
    world.link("dir", world.outside("out"));
    assert_ends(
        &world.envelope("undo --force"),
        "error",
        "dir is not a folder",
    );
    assert_eq!(world.read("../out/a.txt"), "outside");
}

#[test]
fn undo_merges_with_later_edits_and_takes_back_a_part() {
    let world = World::with(&[("a.txt", "1\n2\n")]);
    task(
        &world,
        &[
            write("a.txt", "one\n2\n"),
            write("d/b", "b"),
            write("d/c", "c"),
        ],
    );
    world.write("a.txt", "one\nmine\n");
    world
        .run("undo --only other")
        .exits(2)
        .says("no change left at other");
    let part = world.envelope("undo --only a.txt --only d/b");
    assert_eq!(world.read("a.txt"), "1\nmine\n");
    assert!(world.exists("d/c") && !world.exists("d/b"));
    world
        .run(&format!(
            "undo {} --only d",
            part["run_id"].as_str().unwrap()
        ))
        .exits(0);
    assert!(world.exists("d/b"));
    // What is undone already no longer stands in the way.
    world.write("a.txt", "all mine\n");
    world.run("undo").exits(0);
    assert!(world.read("a.txt") == "all mine\n" && !world.exists("d"));
    world.run("undo").exits(2).says("nothing to undo");
}

/// The files in `stored/` were written by a release, and are never rewritten.
#[test]
fn the_runs_of_the_second_release_can_be_shown_and_undone() {
    let world = World::with(&[
        ("a.txt", "one\n2\nmine\n"),
        ("run.sh", "true\n"),
        ("new/b.txt", "b\n"),
        ("k.txt", "changed\n"),
        ("late.txt", "late\n"),
    ]);
    world.chmod("run.sh", 0o755);
    world.link("link", "a.txt");
    world.config("[store]\nmax_age_days = 36500\n");
    world
        .run(&format!("probe why {}", world.replay(&[say("x")])))
        .exits(0);
    let mut stores = world
        .outside("home/.local/state/yori-code/workspaces")
        .read_dir()
        .unwrap();
    let mut copy = world.other("cp");
    copy.arg("-r").arg(project("tests/cli/stored/2/store/."));
    assert!(
        copy.arg(stores.next().unwrap().unwrap().path())
            .status()
            .unwrap()
            .success()
    );

    world.run("runs").says("1, undone").says("killed");
    let shown = world.run("show 4110f2a --json").json();
    assert_has(&shown["diff"], "+one");
    assert_eq!(
        [&shown["held"], &shown["outcome"]["applied"]],
        [false, true]
    );
    // This run was killed during a command that wrote the workspace itself.
    world
        .run("undo 88442d8")
        .exits(2)
        .says("k.txt changed during or after a command");
    world
        .run("undo 88442d8 --force --only k.txt --only late.txt")
        .exits(0);
    assert!(world.read("k.txt") == "kept\n" && !world.exists("late.txt"));
    world.run("undo 775228f").exits(0);
    world.run("undo 4110f2a").exits(0);
    let texts = ["a.txt", "docs/gone.txt", "c.txt"].map(|path| world.read(path));
    assert_eq!(texts, ["1\n2\nmine\n", "gone\n", "c\n"]);
    assert!(!world.exists("link") && !world.exists("new"));
}
