//! Standard input as part of a request.

use crate::support::*;

#[test]
fn a_dash_among_the_words_brings_stdin_in() {
    let mut world = World::new();
    for (words, expected) in [
        ("'Fix these' -", r"Fix these\n\nPIPED"),
        ("- is broken", r"PIPED\n\nis broken"),
        ("fix - now", r"fix - now\n\nPIPED"),
    ] {
        let model = world.script(vec![say("Done.")]);
        world
            .run_with_stdin(&format!("probe {words}"), "PIPED\n")
            .exits(0);
        assert_has(&model.seen(), expected);
    }
    let _model = world.script(vec![say("Done.")]);
    world.run("probe 'Fix these' -").exits(2).says("empty");
    world.run("probe is a - b right").exits(0);
    world.run("probe 'what is a -'").exits(0);
}
