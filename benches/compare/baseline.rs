//! This build against an earlier one, which `YORI_BASELINE` names. Without it, these are skipped.

use std::path::Path;

use super::answer::{ANSWER, PROBE, with_note};
use super::bench::{Bench, in_turn, no_findings};
use super::table::time_row;

const LINES: usize = 100_000;

/// The same command line, for the earlier build.
#[expect(
    clippy::disallowed_methods,
    reason = "a benchmark has no other settings"
)]
fn for_baseline(line: &str) -> Option<String> {
    let Some(program) = std::env::var_os("YORI_BASELINE") else {
        eprintln!("skipped, since YORI_BASELINE names no earlier build: {line}");
        return None;
    };
    let program = Path::new(&program)
        .canonicalize()
        .expect("YORI_BASELINE is a file");
    Some(line.replacen("yori-code", &format!("'{}'", program.display()), 1))
}

pub fn start_up() {
    let Some(earlier) = for_baseline(PROBE) else {
        return;
    };
    let (bench, _model) = with_note();
    let jobs = [bench.job(PROBE, ANSWER), bench.job(&earlier, ANSWER)];
    time_row(
        "Start-up: one read and an answer",
        in_turn(101, jobs),
        "the baseline",
        1.1,
    );
}

/// Reviews real code, since it has the words and URLs that make the search for secrets look closer.
/// With one viewpoint, both builds send each line once.
pub fn masking() {
    let mut bench = Bench::new();
    let _model = bench.model(no_findings);
    let settings = (0..20).map(|number| format!("TOKEN_{number}=q7Zk2Lw9Xv4R{number}\n"));
    bench.write(".env", settings.collect::<String>());
    bench.write(
        "../script.toml",
        "[[turns]]\ncalls = [{ tool = 'submit', arguments.findings = [] }]",
    );
    copy_own_sources(&bench);
    // A scripted review is never cached, so the first row has the cost of masking alone.
    for (work, flags) in [
        (
            "A scripted review of 100,000 lines, with masking",
            "--replay ../script.toml",
        ),
        (
            "The same over HTTP, which also fills the cache",
            "--backend openai",
        ),
    ] {
        let review = format!("yori-code lense logic {flags}");
        let Some(earlier) = for_baseline(&review) else {
            return;
        };
        let ours = format!("{review} --fresh");
        let jobs = [
            bench.job(&ours, "No findings"),
            bench.job(&earlier, "No findings"),
        ];
        time_row(work, in_turn(15, jobs), "the baseline", 1.2);
    }
}

/// Copies this project's sources, over and over, until the workspace has enough lines.
fn copy_own_sources(bench: &Bench) {
    let mut sources = Vec::new();
    for entry in ignore::Walk::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).flatten() {
        if entry
            .path()
            .extension()
            .is_some_and(|ending| ending == "rs")
        {
            sources.push(std::fs::read_to_string(entry.path()).unwrap());
        }
    }
    let mut lines = 0;
    for (number, source) in sources.iter().cycle().enumerate() {
        if lines >= LINES {
            break;
        }
        bench.write(&format!("d{}/f{number}.rs", number / 10), source);
        lines += source.lines().count();
    }
}
