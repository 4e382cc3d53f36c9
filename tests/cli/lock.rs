//! Runs that write in one workspace take turns.

use crate::freshness::{STEPS, edit};
use crate::support::*;

#[test]
fn writers_take_turns_across_backends_and_across_a_root_and_its_subfolder() {
    let mut world = World::with(&[("pkg/f.txt", "END")]);
    world.capability("two", STEPS);
    let append = edit(world.path("pkg/f.txt").to_str().unwrap(), "END", "+END");
    let _model = world.script(vec![together(&vec![append; 20]), say("Done.")]);
    let lines = ["two --assign b=sdk", "task go --forbid shell_exec -C pkg"];
    for child in lines.map(|line| world.command(line).spawn().unwrap()) {
        finish(child).exits(0);
    }
    assert_eq!(world.read("pkg/f.txt").matches('+').count(), 60);
}
