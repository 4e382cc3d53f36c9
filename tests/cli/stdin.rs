//! Standard input as part of a request.

use crate::support::*;

#[test]
fn a_dash_among_the_words_brings_stdin_in() {
    let mut world = World::new();
    for (words, expected) in [
        ("'Fix these' -", r"Fix these\n\nPIPED"),
        ("- is broken", r"PIPED\n\n\nis broken"),
        ("fix - now", r"fix\n\nPIPED\n\n\nnow"),
    ] {
        let model = world.script(vec![say("Done.")]);
        world
            .run_with_stdin(&format!("probe {words}"), "PIPED\n")
            .exits(0);
        assert_has(&model.seen(), expected);
    }
    let _model = world.script(vec![say("Done.")]);
    world.run("probe 'Fix these' -").exits(2).says("empty");
    world.run("probe is a - b right").exits(2).says("quotes");
    world.run("probe 'what is a -'").exits(0);
}

#[test]
fn a_long_log_loses_its_colours_and_becomes_a_file() {
    let mut world = World::new();
    let half = "\x1b[32mok\x1b[0m a step of the build went well\r\n".repeat(60_000);
    let token = format!("ghp_{}", "aB3".repeat(12));
    let log = format!("{half}\x1b[1;31mFAILED\x1b[m with {token}\n{half}The end.\n");
    let model = world.script(vec![
        call("grep_simple", json!({"pattern": "^FAILED with"})),
        call(
            "read_file",
            json!({"path": "<stdin>", "offset": 60_002, "limit": 1}),
        ),
        say("Done."),
    ]);
    world.run_with_stdin("task 'Why?' -", &log).exits(0);
    let first = model.requests()[0].body.to_string();
    assert!(first.len() < 20_000, "{}", first.len());
    assert_has(&first, "Why?");
    assert_has(&first, "The end.");
    assert_has(&model.seen(), r"<stdin>\n60001:FAILED with");
    assert_has(&model.seen(), r"60002\tok a step");
    assert_lacks(&model.seen(), &token);
    assert_lacks(&model.seen(), "[32m");
}
