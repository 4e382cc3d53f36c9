//! Reading every file of a large workspace.

use serde_json::json;
use yori_code::testing::Turn;

use super::bench::{Bench, call, in_turn};
use super::table::{memory_row, time_row};

pub const SEARCH: &str = "yori-code probe why --replay ../script.json --events";

pub fn searching(files: usize) -> Bench {
    let bench = Bench::with_files(files);
    bench.script(&[
        call("grep_simple", json!({"pattern": "needle"})),
        Turn::saying("Done."),
    ]);
    bench
}

pub fn search() {
    let bench = searching(50_000);
    let jobs = [
        bench.job(SEARCH, "41:needle"),
        bench.job("rg -n needle .", "41:needle"),
    ];
    time_row(
        "`grep_simple`, 50,000 files",
        in_turn(11, jobs),
        "ripgrep",
        1.3,
    );
}

pub fn dry_run() {
    let bench = Bench::with_files(100_000);
    bench.write(".ignore", "node_modules\n");
    bench.add_node_modules(30_000);
    let jobs = [
        bench.job("yori-code lense --dry-run", "=== d999/f99999.rs ==="),
        bench.job("rg -c '' .", "d999/f99999.rs:41"),
    ];
    let [ours, ripgrep] = in_turn(5, jobs);
    time_row(
        "`lense --dry-run`, 100,000 files",
        [ours, ripgrep],
        "`rg -c ''`",
        3.0,
    );
    // The selection is held in memory, and its text alone is 133 MiB.
    memory_row("Its peak memory", ours, 250.0);
}
