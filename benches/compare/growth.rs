//! The second table: how time and memory grow with ten times the work.

use serde_json::json;
use yori_code::testing::Turn;

use super::bench::{Bench, Measure, call, in_turn};
use super::tree::{SEARCH, searching};
use super::validate::with_manifests;

pub fn tenfold() {
    let with_findings = |count: usize| {
        let bench = Bench::new();
        bench.write(
            "a.rs",
            (0..count)
                .map(|n| format!("let value_{n} = compute({n});\n"))
                .collect::<String>(),
        );
        let finding = |n| json!({"file": "a.rs", "line": n + 1, "quote": format!("value_{n} ="), "severity": "low", "title": format!("Problem {n}"), "detail": "It is wrong."});
        bench.script(&[call(
            "submit",
            json!({"findings": (0..count).map(finding).collect::<Vec<_>>()}),
        )]);
        bench
    };
    let with_runs = |count: usize| {
        let bench = Bench::new();
        bench.script(&[Turn::saying("Done.")]);
        for _ in 0..count {
            bench.job(SEARCH, "Done.").run();
        }
        bench
    };
    println!(
        "\n| Work | Usual size | Ten times that | Time grows | Memory grows |\n|---|---|---|---|---|"
    );
    let compare =
        |work: &str, size: usize, make: &dyn Fn(usize) -> Bench, line: &str, expected: &str| {
            let (small, large) = (make(size), make(size * 10));
            let [usual, tenfold] =
                in_turn(5, [small.job(line, expected), large.job(line, expected)]);
            let cell = |measure: Measure| format!("{:.0} ms, {:.0} MiB", measure.ms, measure.mib);
            println!(
                "| {work}, from {size} | {} | {} | {:.1} times | {:.1} times |",
                cell(usual),
                cell(tenfold),
                tenfold.ms / usual.ms,
                tenfold.mib / usual.mib
            );
        };
    compare(
        "`validate`, manifests",
        500,
        &|count| with_manifests(count).0,
        "yori-code validate",
        "no errors",
    );
    compare(
        "`grep_simple`, files",
        5000,
        &searching,
        SEARCH,
        "41:needle",
    );
    compare(
        "`lense --dry-run`, files",
        500,
        &Bench::with_files,
        "yori-code lense --dry-run",
        "first request",
    );
    compare(
        "`lense`, findings",
        250,
        &with_findings,
        "yori-code lense --replay ../script.json",
        "findings in 1 file",
    );
    compare(
        "`runs`, stored runs",
        200,
        &with_runs,
        "yori-code runs",
        "probe",
    );
    compare(
        "One more run, stored runs",
        200,
        &with_runs,
        SEARCH,
        "Done.",
    );
}
