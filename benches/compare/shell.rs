//! What the layer and the undo journal add to a command that writes, in a large workspace.

use serde_json::json;
use yori_code::testing::Turn;

use super::bench::{Bench, Measure, call, in_turn};
use super::table::{plain_row, time_row};

const COMMAND: &str = "echo x >> d0/f0.rs";
/// So many that the noise of the first command vanishes in their mean.
const LATER_COMMANDS: usize = 50;

/// The command line of a `task` that runs the command so many times.
fn task(bench: &Bench, commands: usize) -> String {
    let mut turns = Vec::new();
    for number in 0..commands {
        let command = format!("{COMMAND} # {number}");
        turns.push(call("shell_exec", json!({"command": command})));
    }
    turns.push(Turn::saying("Done."));
    let script = format!("../{commands}.json");
    bench.write(&script, json!({"turns": turns}).to_string());
    format!("yori-code task go --replay {script} --json")
}

pub fn commands() {
    let bench = Bench::with_files(50_000);
    let [none, one, many] = [0, 1, 1 + LATER_COMMANDS].map(|commands| task(&bench, commands));
    let codex =
        format!("codex sandbox -c sandbox_mode=workspace-write -- sh -c '{COMMAND} && echo Done.'");
    let lines = || {
        std::fs::read_to_string(bench.path("d0/f0.rs"))
            .unwrap()
            .lines()
            .count()
    };
    let before = lines();
    bench.job(&many, "d0/f0.rs").run();
    assert_eq!(
        lines(),
        before + 1 + LATER_COMMANDS,
        "every command must be applied"
    );

    let jobs = [
        bench.job(&none, "Done."),
        bench.job(&one, "d0/f0.rs"),
        bench.job(&many, "d0/f0.rs"),
        bench.job(&codex, "Done."),
    ];
    let [none, one, many, codex] = in_turn(7, jobs);
    let later = Measure {
        ms: (many.ms - one.ms) / LATER_COMMANDS as f64,
        ..many
    };
    time_row(
        "Each later command of a run, 50,000 files",
        [later, codex],
        "`codex sandbox`",
        0.5,
    );
    plain_row("Its first command", &format!("{:.0} ms", one.ms - none.ms));
}
