//! Writing the result to stdout.

use crate::support::*;

#[test]
fn a_closed_stdout_keeps_the_status_and_a_full_one_is_an_error() {
    let world = World::with(&[("a.py", "x")]);
    let line = format!(
        "lense --fail-on low {}",
        world.replay(&[submit(&[finding("a.py", 1, "x", "low", "T")])])
    );
    for flags in ["", "--json", "--events"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran: Ran = world
            .command(&format!("{line} {flags}"))
            .stdout(writer)
            .output()
            .unwrap()
            .into();
        assert_lacks(&ran.exits(1).stderr, "panic");
    }
    if let Ok(full) = std::fs::File::options().write(true).open("/dev/full") {
        Ran::from(world.command(&line).stdout(full).output().unwrap())
            .exits(3)
            .says("cannot write the result");
    }
}
