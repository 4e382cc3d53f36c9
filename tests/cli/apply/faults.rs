//! An apply is whole or taken back: when it is killed, when the disk is full, and when the user
//! keeps saving.

use std::io::Write;
use std::time::Duration;

use super::{held, task, write};
use crate::draft::{command, with_held_install};
use crate::support::*;

const FILES: usize = 24;

fn name(number: usize) -> String {
    format!("d{}/f{number:02}", number % 3)
}

/// A project, and the turn that rewrites, removes and adds files in it.
fn project_and_turn() -> (World, Turn) {
    let world = World::new();
    let mut turns = Vec::new();
    for number in 0..FILES {
        if number % 4 != 1 {
            world.write(&name(number), "old\n".repeat(2000));
        }
        turns.push(match number % 4 {
            2 => call("delete_file", json!({"path": name(number)})),
            _ => write(&name(number), &"new\n".repeat(2000)),
        });
    }
    turns.push(write("made/deep/last", "new\n"));
    (world, together(&turns))
}

/// Kills the command soon after it has begun to write the workspace, and tells whether it was
/// still running then.
fn kill_while_writing(world: &World, line: &str, random: &mut fastrand::Rng) -> bool {
    let stamp = || world.path("d0").metadata().unwrap().modified().unwrap();
    let before = stamp();
    let mut child = world.command(line).spawn().unwrap();
    while stamp() == before && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(100));
    }
    let longest = 1 << random.u32(8..17);
    std::thread::sleep(Duration::from_micros(random.u64(0..longest)));
    child.kill().unwrap();
    let was_running = child.wait().unwrap().code().is_none();
    for name in (0..FILES).map(name).filter(|name| world.exists(name)) {
        assert_eq!(world.read(&name).len(), 8000, "{name} is half written");
    }
    was_running
}

fn kill_at_random_moments(rounds: usize) {
    let (whole, turn) = project_and_turn();
    assert_ok(&task(&whole, "", &[turn]));
    let mut random = fastrand::Rng::with_seed(9);
    let mut struck = 0;
    for round in 0..rounds {
        let (world, turn) = project_and_turn();
        let start = world.tree();
        let mut line = format!(
            "task go --forbid shell_exec {}",
            world.replay(&[turn, say("Done.")])
        );
        if round % 2 == 0 {
            world.run(&format!("{line} --hold")).exits(0);
            line = "apply".into();
        }
        struck += usize::from(kill_while_writing(&world, &line, &mut random));
        let is_partial = world.tree() != start && held(&world) == json!([true]);
        if is_partial && world.tree() != whole.tree() {
            assert_has(&task(&world, "", &[])["notices"], "only partly applied");
        }
        if round % 3 == 0 {
            if held(&world).as_array().unwrap().contains(&json!(true)) {
                world.run("apply").exits(0);
            }
            assert!(
                world.tree() == whole.tree(),
                "round {round}: {:?}",
                world.tree().keys()
            );
        }
        kill_while_writing(&world, "undo", &mut random);
        let undone = world.run("undo");
        assert!(
            undone.code == 0 || undone.stderr.contains("nothing to undo"),
            "{}",
            undone.stderr
        );
        assert!(
            world.tree() == start,
            "round {round}: {:?}",
            world.tree().keys()
        );
    }
    assert!(struck > 0, "nothing was killed while it ran");
}

#[test]
fn after_kill_9_an_apply_can_be_finished_or_undone() {
    kill_at_random_moments(9);
}

#[test]
#[ignore = "slow"]
fn after_kill_9_at_150_random_moments_an_apply_can_be_finished_or_undone() {
    kill_at_random_moments(150);
}

#[test]
fn a_killed_run_has_touched_nothing_and_is_held_with_all_of_its_changes() {
    let (mut world, turn) = project_and_turn();
    let turns = [
        write(&name(0), "on the way"),
        write("brief", "gone again"),
        call("delete_file", json!({"path": "brief"})),
        turn,
    ];
    let start = world.tree();
    kill_after(&mut world, "--forbid shell_exec", &turns);
    assert!(world.tree() == start);
    world.run("runs").says("killed  25, held");
    // A later run must not take its draft or its content away.
    world.config("[store]\nmax_megabytes = 1\n");
    task(&world, "", &[write("large", &"x".repeat(2 << 20))]);
    world.run("undo").exits(0);

    world.run("apply").exits(0);
    let (unbroken, _) = project_and_turn();
    task(&unbroken, "", &turns);
    assert!(world.tree() == unbroken.tree());
    world.run("apply").exits(2);
    world.run("undo").exits(0);
    assert!(world.tree() == start);
}

/// Kills a `task` when it has made these turns, and waits for the model again.
fn kill_after(world: &mut World, flags: &str, turns: &[Turn]) {
    let own = turns.to_vec();
    let model = world.model(move |request| match own.get(request.turn()) {
        Some(turn) => turn.clone().into(),
        None => Answer::Stall,
    });
    let mut run = world.command(&format!("task go {flags}")).spawn().unwrap();
    wait_until("it has written", || model.requests().len() > turns.len());
    assert_eq!(held(world)[0], false);
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn a_killed_run_can_be_continued_committed_or_discarded() {
    needs_sandbox!();
    let mut world = World::with(&[("a.txt", "1\n"), (".gitignore", "built\n")]);
    world.commit();
    kill_after(
        &mut world,
        "",
        &[command("echo 2 >> a.txt; echo 3 > built")],
    );
    let script = world.replay(&[command("cat built >> a.txt"), say("Done.")]);
    assert_ok(&world.envelope(&format!("task --continue {script}")));
    assert_eq!(world.read("a.txt"), "1\n2\n3\n");
    assert_eq!(held(&world), json!([false, false]));

    kill_after(&mut world, "", &[write("b.txt", "new\n")]);
    world.run("apply --branch saved").exits(0);
    assert_eq!(world.git("show saved:b.txt").trim(), "new");

    kill_after(&mut world, "--hold", &[write(".mcp.json", "{}")]);
    world.run("apply").exits(2).says("protected");
    world.run("discard").exits(0);
    assert_eq!(held(&world), json!([false, false, false, false]));
}

#[test]
fn a_killed_run_holds_nothing_that_it_made_and_then_ignored() {
    needs_sandbox!();
    let mut world = World::with(&[("a.txt", "1\n")]);
    world.commit();
    let turns = [
        command("mkdir out; echo 1 > out/made; echo 2 > kept"),
        write(".gitignore", "out\nkept\n"),
        command("echo 3 >> out/made; echo out > .gitignore"),
    ];
    kill_after(&mut world, "", &turns);
    world.run("apply").exits(0);
    assert_eq!(world.read("kept"), "2\n");
    assert_eq!(
        world.git("status --short --ignored").trim(),
        "?? .gitignore\n?? kept"
    );
}

#[test]
fn a_killed_run_that_took_back_all_of_its_changes_is_not_held() {
    let mut world = World::with(&[("a.txt", "1\n")]);
    kill_after(&mut world, "", &[write("b.txt", "new\n")]);
    kill_after(
        &mut world,
        "",
        &[write("a.txt", "2\n"), write("a.txt", "1\n")],
    );
    assert_eq!(held(&world), json!([false, true]));
    world.run("apply").exits(0);
    assert_eq!(world.read("b.txt"), "new\n");
}

#[test]
fn continue_brings_back_nothing_that_a_killed_run_or_an_undo_took_back() {
    needs_sandbox!();
    let mut world = World::with(&[("a.txt", "1\n")]);
    world.calls("task go --hold", &[shell("echo bad > a.txt")]);
    kill_after(&mut world, "--continue", &[write("a.txt", "1\n")]);
    world.calls("task more --continue", &[shell("true")]);
    assert_eq!(world.read("a.txt"), "1\n");

    world.run("discard").exits(0);
    kill_after(&mut world, "", &[write("app/.gitignore", "out\n")]);
    world.run("apply").exits(0);
    world.run("undo").exits(0);
    let (envelope, _) = world.calls("task more --continue", &[shell("true")]);
    assert_eq!(envelope["changes"], json!([]));

    // An ignore file that names itself need not name its whole folder.
    let turns = [write("lib/.gitignore", ".*\n"), write("lib/m.py", "bad\n")];
    kill_after(&mut world, "", &turns);
    world.run("apply").exits(0);
    world.run("undo").exits(0);
    let (envelope, _) = world.calls("task more --continue", &[shell("true")]);
    assert_eq!(envelope["changes"], json!([]));
}

#[test]
fn a_held_install_outlasts_a_killed_run_that_continued_it() {
    needs_sandbox!();
    let mut world = with_held_install();
    for _ in 0..2 {
        kill_after(&mut world, "--continue --yes", &[command("true")]);
    }
    world.calls("task other", &[shell("true")]);
    world.run("apply").exits(0);
    assert_eq!(world.read("node_modules/i.js"), "1\n");
}

#[test]
fn a_held_install_is_applied_neither_as_a_killed_run_changed_it_nor_after_a_discard() {
    needs_sandbox!();
    let mut world = with_held_install();
    let breaks = command("echo broken > node_modules/i.js");
    kill_after(&mut world, "--continue --yes", &[breaks]);
    world
        .run("apply")
        .exits(3)
        .says("a later run has changed it");
    world.run("discard").exits(0);
    world.calls("task more --continue --yes", &[shell("true")]);
    assert!(!world.path("node_modules").exists());
}

#[test]
fn a_run_that_is_killed_at_a_random_moment_holds_each_command_whole_or_not_at_all() {
    needs_sandbox!();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..8 {
        let mut world = World::with(&[("a", ""), ("b", "")]);
        let model = world.model(|request| {
            let command = format!("echo {} | tee -a a >> b", request.turn());
            call("shell_exec", json!({"command": command}))
        });
        let mut run = world.command("task go").spawn().unwrap();
        wait_until("a command has ended", || model.requests().len() >= 2);
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        run.kill().unwrap();
        run.wait().unwrap();
        assert_eq!(world.read("a") + &world.read("b"), "");

        world.run("apply").exits(0);
        assert_eq!(world.read("a"), world.read("b"));
        // The model has had the result of every command but the last.
        assert!(world.read("a").lines().count() >= model.requests().len() - 1);
    }
}

#[test]
fn no_line_that_the_user_appends_during_an_apply_is_lost() {
    let (world, turn) = project_and_turn();
    world.write("log", "1\n2\n");
    task(&world, "--hold", &[turn, write("log", "one\n2\n")]);
    let mut apply = world.command("apply").spawn().unwrap();
    let mut appended = String::new();
    for number in 0.. {
        let line = format!("mine {number}\n");
        let mut file = std::fs::File::options()
            .append(true)
            .open(world.path("log"))
            .unwrap();
        file.write_all(line.as_bytes()).unwrap();
        appended += &line;
        if apply.try_wait().unwrap().is_some() {
            break;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    // On a slow disk it may give up on a file that never rests.
    if held(&world) == json!([true]) {
        world.run("apply").exits(0);
    }
    assert_eq!(world.read("log"), format!("one\n2\n{appended}"));
    world.run("undo").exits(0);
    assert_eq!(world.read("log"), format!("1\n2\n{appended}"));
}

#[test]
fn on_a_full_disk_nothing_is_applied_until_there_is_room() {
    needs_sandbox!();
    let world = World::new();
    let turns = [
        write("a.txt", "new\n"),
        call("delete_file", json!({"path": "b.txt"})),
        write("z/large.txt", &"line\n".repeat(40_000)),
        say("Done."),
    ];
    let commands = format!(
        "echo old > a.txt; echo old > b.txt; head -c 300000 /dev/zero > filler
         {BINARY} task go --forbid shell_exec {}; echo exit $? $(ls -A) $(cat a.txt)
         rm filler; {BINARY} apply >&2; echo exit $? $(ls -A) $(cat a.txt)
         cat /dev/zero > filler; {BINARY} undo >&2; echo exit $? $(ls -A) $(cat a.txt)",
        world.replay(&turns)
    );
    let mut command = world.other("bwrap");
    command.args(["--dev-bind", "/", "/", "--size", "400000", "--tmpfs"]);
    command
        .arg(world.path(""))
        .args(["/bin/sh", "-c", &commands]);
    Ran::from(command.output().unwrap())
        .says("No space left")
        .says("exit 3 a.txt b.txt filler old\nexit 0 a.txt z new\nexit 0 a.txt b.txt filler old\n");
}

#[test]
fn a_folder_that_cannot_be_written_stops_the_whole_apply() {
    let world = World::with(&[("a.txt", "old"), ("locked/b.txt", "old")]);
    let script = world.replay(&[
        write("a.txt", "new"),
        write("locked/b.txt", "new"),
        say("Done."),
    ]);
    world
        .run_as_ordinary_user(&format!("task go --forbid shell_exec --hold {script}"))
        .exits(0);
    world.chmod("locked", 0o555);
    let start = world.tree();
    world
        .run_as_ordinary_user("apply")
        .exits(3)
        .says("locked/b.txt");
    assert!(world.tree() == start);
    world.chmod("locked", 0o755);
    world.run_as_ordinary_user("apply").exits(0);
    assert_eq!(world.read("locked/b.txt"), "new");
}
