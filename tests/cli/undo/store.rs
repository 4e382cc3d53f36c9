//! Where undo data is kept, and for how long.

use crate::support::*;

fn write(content: &str) -> Turn {
    call("write_file", json!({"path": "a.txt", "content": content}))
}

fn task(world: &World, turn: Turn) -> Value {
    let script = world.replay(&[turn, say("Done.")]);
    world.envelope(&format!("task go --forbid shell_exec {script}"))
}

#[test]
fn size_spares_the_latest_changes_and_announces_what_it_takes() {
    let large = "x".repeat(1_200_000);
    let world = World::with(&[("a.txt", &large)]);
    world.config("[store]\nmax_megabytes = 1\n");
    let first = task(&world, write("small"));
    world
        .run(&format!("probe why {}", world.replay(&[say("So.")])))
        .exits(0);
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt").len(), large.len());

    let second = task(&world, write("small"));
    let third = task(&world, write("smaller"));
    assert_eq!(first["notices"].to_string().matches("undo data").count(), 0);
    assert_has(&third["notices"], second["run_id"].as_str().unwrap());
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "small");
}

#[test]
fn undo_data_follows_a_rename_and_no_copy_takes_it() {
    let world = World::with(&[("a.txt", "old")]);
    task(&world, write("new"));
    std::fs::rename(world.outside("workspace"), world.outside("renamed")).unwrap();
    world.write("a.txt", "new");
    world.run("undo").exits(2).says("nothing to undo");
    task(&world, write("newer"));
    world.run("undo -C ../renamed").exits(0);
    world.run("undo").exits(0);
    assert_eq!(
        [world.read("../renamed/a.txt"), world.read("a.txt")],
        ["old", "new"]
    );
}

#[test]
fn a_full_store_still_restores_what_it_saved() {
    needs_sandbox!();
    let world = World::with(&[("a.txt", "old")]);
    let script = world.replay(&[write("new"), say("Done.")]);
    let commands = format!(
        "{BINARY} task go --forbid shell_exec {script} && grep new a.txt && ! cat /dev/zero > ~/filler && {BINARY} undo"
    );
    let mut command = world.other("bwrap");
    command.args(["--dev-bind", "/", "/", "--size", "400000", "--tmpfs"]);
    command
        .arg(world.outside("home"))
        .args(["/bin/sh", "-c", &commands]);
    Ran::from(command.output().unwrap())
        .exits(0)
        .says("not recorded");
    assert_eq!(world.read("a.txt"), "old");
}

#[test]
fn the_advice_after_a_run_in_another_folder_undoes_it() {
    let world = World::with(&[("my app/a.txt", "a")]);
    let create = call("create_file", json!({"path": "b.txt", "content": "b"}));
    let replay = world.replay(&[create, say("Done.")]);
    let ran = world.run(&format!("task go -C 'my app' {replay}")).exits(0);
    let advice = ran
        .stderr
        .split('`')
        .find(|code| code.contains(" undo "))
        .unwrap();
    assert!(world.exists("my app/b.txt"));
    world.run(advice.trim_start_matches("yori-code")).exits(0);
    assert!(!world.exists("my app/b.txt"));
}
