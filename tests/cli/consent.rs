//! The question that a terminal is asked before a shell gets more than `undo` can take back.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const QUESTION: &str = "Allow it? [y/N]";

/// A capability whose shell needs consent, and a command line on which it makes the file `made`.
fn world_and_line() -> (World, String) {
    let world = World::new();
    let contract = "requires = [\"shell_exec\", \"edit_file\", \"create_file\", \"write_file\"]";
    world.capability(
        "builder",
        &format!("{contract}\nreversible = false\nscope.network = true"),
    );
    let touch = call("shell_exec", json!({"command": "touch made"}));
    let line = format!("builder {}", world.replay(&[touch, say("Done.")]));
    (world, line)
}

/// Runs on a pseudo-terminal. All that the terminal shows comes back as `stdout`.
fn on_terminal(world: &World, line: &str, typed: &str) -> Ran {
    let spawn = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let mut command = world.other("python3");
    command.args(["-c", spawn, BINARY]).args(line.split(' '));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    keyboard.write_all(typed.as_bytes()).unwrap();
    finish(child)
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn only_a_yes_on_the_terminal_gives_consent() {
    for (typed, allowed) in [
        ("y\n", true),
        (" YES \n", true),
        ("n\n", false),
        ("\n", false),
        ("yesterday\n", false),
    ] {
        let (world, line) = world_and_line();
        on_terminal(&world, &line, typed)
            .says("its shell would use the network")
            .says(QUESTION)
            .exits(if allowed { 0 } else { 2 });
        assert_eq!(world.exists("made"), allowed, "{typed:?}");
    }
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn nothing_is_asked_through_a_pipe_or_with_json_or_yes() {
    let (world, line) = world_and_line();
    let piped = world.run_with_stdin(&line, "y\n").exits(2).says("--yes");
    assert_lacks(&piped.stderr, QUESTION);
    let json = on_terminal(&world, &format!("{line} --json"), "y\n").exits(2);
    assert_lacks(&json.stdout, QUESTION);
    assert!(!world.exists("made"));

    let consented = on_terminal(&world, &format!("{line} --yes"), "n\n").exits(0);
    assert_lacks(&consented.stdout, QUESTION);
    assert!(world.exists("made"));
}
