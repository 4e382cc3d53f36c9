//! Calls that write in one draft take turns.

use crate::freshness::{STEPS, edit};
use crate::support::*;

#[test]
fn passes_take_turns_in_their_draft_across_backends() {
    let mut world = World::with(&[("pkg/f.txt", "END")]);
    world.capability("two", STEPS);
    let append = edit(world.path("pkg/f.txt").to_str().unwrap(), "END", "+END");
    let _model = world.script(vec![together(&vec![append; 20]), say("Done.")]);
    world.run("two --assign b=sdk").exits(0);
    assert_eq!(world.read("pkg/f.txt").matches('+').count(), 40);
}
