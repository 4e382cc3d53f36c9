use crate::support::*;

#[test]
fn the_debug_log_goes_to_stderr_only_when_asked_for() {
    let mut world = World::new();
    let quiet = world.run("describe probe --json").exits(0);
    assert_eq!(quiet.stderr, "");

    world.set("YORI_LOG", "debug");
    let logged = world.run("describe probe --json").exits(0);
    assert_eq!(logged.stdout, quiet.stdout);
    assert_has(&logged.stderr, "<built-in>/probe.toml");
    for line in logged.stderr.lines() {
        assert_has(line, " yori_code::");
    }

    world.set("YORI_LOG", "error");
    assert_eq!(world.run("describe probe").exits(0).stderr, "");
}

#[test]
fn a_bad_log_level_gets_a_note_and_the_command_still_runs() {
    let mut world = World::new();
    world.set("YORI_LOG", "loud");
    let ran = world.run("describe probe --json").exits(0);
    assert_eq!(ran.json()["name"], "probe");
    assert_has(&ran.stderr, "note: YORI_LOG is ignored: `loud` is not one");
}
