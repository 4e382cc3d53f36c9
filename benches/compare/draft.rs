//! What a run's draft costs: making it, using it again, each command on it, and many at once.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Instant;

use serde_json::json;
use yori_code::testing::Turn;

use super::bench::{Bench, Job, Measure, call, in_turn, median};
use super::table::{row, time_row, untargeted_row};

const APPEND: &str = "echo x >> d0/f0.rs";
/// So many that the noise of the first command vanishes in their mean.
const LATER_COMMANDS: usize = 50;
const COMMIT: &str = "sh -c 'git init -q && git add -A && \
                      git -c user.name=b -c user.email=b@example.invalid -c gc.auto=0 commit -qm all && git gc -q'";

/// The command line of a `task` that runs the command so many times.
fn task(bench: &Bench, name: &str, command: &str, times: usize) -> String {
    let mut turns = Vec::new();
    for number in 0..times {
        let command = format!("{command} # {number}");
        turns.push(call("shell_exec", json!({"command": command})));
    }
    turns.push(Turn::saying("Done."));
    let script = format!("../{name}.json");
    bench.write(&script, json!({"turns": turns}).to_string());
    format!(
        "{} task go --replay {script} --events",
        env!("CARGO_BIN_EXE_yori-code")
    )
}

fn target(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("target")
        .join(path)
}

/// Codex's own program, since npm's launcher takes longer than its sandbox.
fn codex() -> PathBuf {
    let packages = target("agents/node_modules/@openai").read_dir();
    let packages = packages.expect("run .ci/install first").flatten();
    let systems = packages.flat_map(|package| package.path().join("vendor").read_dir());
    let mut programs = systems
        .flatten()
        .flatten()
        .map(|system| system.path().join("bin/codex"));
    programs
        .find(|program| program.exists())
        .expect("Codex is installed")
}

pub fn large_workspace() {
    let mut bench = Bench::with_files(50_000);
    bench.job(COMMIT, "").run();
    // The draft is begun with the first request, and the second brings the first command's output.
    let (sender, arrivals) = mpsc::channel();
    let _model = bench.model(move |request| {
        sender.send(Instant::now()).unwrap();
        match request.turn() {
            0 => call("shell_exec", json!({"command": "tail -n 1 d499/f49999.rs"})),
            _ if request.body.to_string().contains("needle") => Turn::saying("Found."),
            _ => Turn::saying("Nothing."),
        }
    });
    let compare = |work: &str, rounds: usize, jobs: [Job; 2], peer: &str, target: f64| {
        let [run, theirs] = in_turn(rounds, jobs);
        let times: Vec<_> = arrivals.try_iter().collect();
        // The first round only warms the caches.
        let waits = times.chunks(2).skip(1).map(|pair| pair[1] - pair[0]);
        let ms = median(waits.map(|wait| wait.as_secs_f64() * 1000.0).collect());
        time_row(work, [Measure { ms, ..run }, theirs], peer, target);
        untargeted_row("The whole run around it", [run, theirs], peer);
    };

    // Each round has a store, or a worktree, of its own. Removing one would disturb the next.
    let first = "sh -c 'XDG_STATE_HOME=$(mktemp -d) $0 task go --backend sdk' yori-code";
    let worktree = "sh -c 'git worktree add --detach $(mktemp -d)'";
    let jobs = [
        bench.job(first, "Found."),
        bench.job(worktree, "HEAD is now at"),
    ];
    compare(
        "A first draft of 50,000 files",
        5,
        jobs,
        "`git worktree add`",
        1.0,
    );

    let jobs = [
        bench.job("yori-code task go --backend sdk", "Found."),
        bench.job("git status", "nothing to commit"),
    ];
    compare("A later run's draft of them", 9, jobs, "`git status`", 4.0);
    later_commands(&bench);
}

fn later_commands(bench: &Bench) {
    let one = task(bench, "one", APPEND, 1);
    let many = task(bench, "many", APPEND, 1 + LATER_COMMANDS);
    let codex = format!(
        "{} sandbox -c sandbox_mode=workspace-write -- sh -c '{APPEND} && echo Done.'",
        codex().display()
    );
    let lines = || {
        std::fs::read_to_string(bench.path("d0/f0.rs"))
            .unwrap()
            .lines()
            .count()
    };
    let before = lines();
    bench.job(&many, "Done.").run();
    assert_eq!(
        lines(),
        before + 1 + LATER_COMMANDS,
        "every command must be applied"
    );

    let [one, many, codex] = in_turn(
        7,
        [&one, &many, &codex].map(|line| bench.job(line, "Done.")),
    );
    let later = Measure {
        ms: (many.ms - one.ms) / LATER_COMMANDS as f64,
        ..many
    };
    time_row(
        "Each later command there",
        [later, codex],
        "`codex sandbox`",
        0.5,
    );
}

pub fn eight_at_once() {
    let bench = Bench::new();
    let copy = format!("cp -a {}/. .", target("projects/axios").display());
    bench.job(&copy, "").run();
    bench.write(".gitignore", "node_modules\n");
    bench.job(COMMIT, "").run();
    // Each starts with nothing, and leaves its folder's path in a file, to be measured.
    let eight = |name: &str, work: &str| {
        let script = format!(
            "export XDG_STATE_HOME=$(mktemp -d); echo $XDG_STATE_HOME > ../{name}.folder\n\
             for n in 1 2 3 4 5 6 7 8; do ({work}) & jobs=\"$jobs $!\"; done\n\
             for job in $jobs; do wait $job || exit 1; done"
        );
        bench.write(&format!("../{name}.sh"), script);
        format!("sh ../{name}.sh")
    };
    let look = "grep -c form-data node_modules/form-data/package.json && echo found $((6 * 7))";
    let drafts = eight("drafts", &task(&bench, "look", look, 1));
    let worktrees = eight(
        "worktrees",
        &format!(
            "t=$XDG_STATE_HOME/$n; flock .git git worktree add -q --detach $t && cp -a node_modules $t && cd $t && {look}"
        ),
    );
    let times = in_turn(
        3,
        [&drafts, &worktrees].map(|line| bench.job(line, "found 42")),
    );
    time_row(
        "Eight runs at once on axios",
        times,
        "eight worktrees with `node_modules`",
        0.1,
    );

    let [ours, theirs] = ["drafts", "worktrees"].map(|name| {
        let folder = std::fs::read_to_string(bench.path(&format!("../{name}.folder"))).unwrap();
        // `du` counts a file with several hard links for the first folder only.
        let sizes = bench
            .command(&format!("du -sm . {folder}"))
            .output()
            .unwrap()
            .stdout;
        let sizes = String::from_utf8(sizes).unwrap();
        let size = sizes
            .lines()
            .nth(1)
            .and_then(|line| line.split('\t').next());
        size.unwrap().parse::<f64>().unwrap()
    });
    let ratio = ours / theirs;
    let (ours, theirs) = (
        format!("{ours} MiB"),
        format!("the worktrees: {theirs} MiB"),
    );
    row(
        "Their disk space",
        &ours,
        &theirs,
        Some(ratio),
        "at most 0.1",
        ratio <= 0.1,
    );
}
