mod store;

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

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
fn a_failed_run_is_held_and_once_applied_is_undone_too() {
    let world = World::with(&[("a.txt", "a")]);
    let envelope = world.envelope(&format!("task go {}", world.replay(&[write("a.txt", "b")])));
    assert_eq!(
        (&envelope["status"], column(&envelope["changes"], "path")),
        (&json!("error"), json!(["a.txt"]))
    );
    assert_eq!(world.read("a.txt"), "a");
    world.run("apply").exits(0);
    assert_eq!(world.read("a.txt"), "b");
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "a");
}

#[test]
fn after_kill_9_no_file_is_half_written_and_undo_restores_all() {
    kill_at_random_moments(10, Writer::Tool);
}

#[test]
#[ignore = "slow"]
fn after_kill_9_at_200_random_moments_no_file_is_half_written_and_undo_restores_all() {
    kill_at_random_moments(200, Writer::Tool);
}

#[test]
fn after_kill_9_while_a_commands_changes_are_applied_undo_restores_all() {
    needs_sandbox!();
    kill_at_random_moments(40, Writer::Command);
}

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Tool,
    Command,
}

/// Kills that many runs, and more, up to 200, if too few were still running when struck.
fn kill_at_random_moments(runs: usize, writer: Writer) {
    let version = |n: usize| n.to_string().repeat(20_000);
    let names = ["a.txt", "b/c.txt", "new/deep/d.txt", "e.txt"];
    let mut random = fastrand::Rng::with_seed(9);
    let mut struck = 0;
    for run in 0..200 {
        if run >= runs && struck > runs / 10 {
            break;
        }
        let world = World::with(&[(names[0], &version(0)), (names[1], &version(0))]);
        let before = world.tree();
        let mut writes: Vec<_> = (1..=9).map(|n| write(names[n % 4], &version(n))).collect();
        let mut flags = "--forbid shell_exec";
        if writer == Writer::Command {
            let command = format!(
                "mkdir -p new/deep; printf %s {} | tee {} >/dev/null; seq 30 | xargs touch",
                version(1),
                names.join(" ")
            );
            writes = vec![call("shell_exec", json!({"command": command}))];
            flags = "";
        }
        // A command's changes are applied in the order of their names, and `1` is the first.
        let has_begun = || match writer {
            Writer::Tool => world.exists("../home/.local/state"),
            Writer::Command => world.exists("1"),
        };
        let kill = |line: &str, begun: &dyn Fn() -> bool, random: &mut fastrand::Rng| {
            let mut child = world.command(line).spawn().unwrap();
            while !begun() && child.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_micros(200));
            }
            std::thread::sleep(Duration::from_micros(random.u64(0..25_000)));
            child.kill().unwrap();
            child.wait().unwrap().code().is_none()
        };
        let line = format!(
            "task go {flags} {}",
            world.replay(&[together(&writes), say("Done.")])
        );
        struck += usize::from(kill(&line, &has_begun, &mut random));
        for name in names.iter().filter(|name| world.exists(name)) {
            assert!(
                (0..=9).any(|n| world.read(name) == version(n)),
                "{name} is half written"
            );
        }
        kill("undo", &|| true, &mut random);
        let undone = world.run("undo");
        assert!(
            undone.code == 0 || undone.stderr.contains("nothing to undo"),
            "{}",
            undone.stderr
        );
        assert!(world.tree() == before, "left: {:?}", world.tree().keys());
    }
    assert!(
        struck > runs / 10,
        "only {struck} runs were killed while they ran"
    );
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
