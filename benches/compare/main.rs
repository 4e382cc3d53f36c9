//! `cargo bench` prints the tables of docs/performance.md. A word after `--` picks one group.
#![expect(clippy::disallowed_macros, reason = "a benchmark prints its results")]

mod bench;
mod review;

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use yori_code::testing::{Call, Request, Turn};

use self::bench::{Bench, Measure, in_turn};

fn main() {
    let wanted = std::env::args()
        .skip(1)
        .find(|word| !word.starts_with('-'))
        .unwrap_or_default();
    let groups: [(&str, fn()); 8] = [
        ("read", one_read),
        ("validate", validate),
        ("tree", large_tree),
        ("viewpoints", viewpoints),
        ("change", review::one_change),
        ("pushes", review::ten_pushes),
        ("lines", many_lines),
        ("growth", growth),
    ];
    println!(
        "| Work | yori-code | Compared with | Ratio | Target | Met |\n|---|---|---|---|---|---|"
    );
    for (_, group) in groups.iter().filter(|(name, _)| name.contains(&wanted)) {
        group();
    }
}

fn row(work: &str, ours: &str, peer: &str, ratio: Option<f64>, target: &str, met: bool) {
    let ratio = ratio
        .map(|ratio| format!("{ratio:.*}", if ratio < 0.1 { 3 } else { 2 }))
        .unwrap_or_default();
    println!(
        "| {work} | {ours} | {peer} | {ratio} | {target} | {} |",
        if met { "yes" } else { "**no**" }
    );
}

fn time_row(work: &str, [ours, theirs]: [Measure; 2], peer: &str, most: f64) {
    let ratio = ours.ms / theirs.ms;
    let target = if most < 1.0 {
        format!("{:.0} times faster", 1.0 / most)
    } else {
        format!("at most {most}")
    };
    row(
        work,
        &format!("{:.1} ms", ours.ms),
        &format!("{peer}: {:.1} ms", theirs.ms),
        Some(ratio),
        &target,
        ratio <= most,
    );
}

fn kb(bytes: usize) -> String {
    format!("{:.1} KB", bytes as f64 / 1000.0)
}

fn call(tool: &str, arguments: Value) -> Turn {
    Turn::calling(vec![Call::new(tool, &arguments)])
}

fn one_read() {
    let mut bench = Bench::new();
    bench.write("note.txt", "The code is 4711.\n");
    let note = bench.path("note.txt");
    // It answers only once the file's text has come back.
    let model = bench.model(
        move |request| match request.body.to_string().contains("is 4711") {
            true => Turn::saying("4711"),
            false if request.tools().contains(&"Read".into()) => {
                call("Read", json!({"file_path": note}))
            }
            false => call("read_file", json!({"path": "note.txt"})),
        },
    );
    let client = json!({"type": "openai-compatible", "name": "local", "api_base": model.url() + "/v1", "models": [{"name": "m", "supports_function_calling": true}]});
    let read_file = json!({"name": "read_file", "description": "Read a file", "parameters": {"type": "object", "properties": {"path": {"type": "string"}}}});
    bench.write(
        "../home/.config/aichat/config.yaml",
        json!({"model": "local:m", "use_tools": "read_file", "clients": [client]}).to_string(),
    );
    bench.write(
        "../home/.config/aichat/functions/functions.json",
        json!([read_file]).to_string(),
    );
    let tool = "../home/.config/aichat/functions/bin/read_file";
    bench.write(tool, "#!/bin/sh\nexec cat note.txt > \"$LLM_OUTPUT\"\n");
    std::fs::set_permissions(bench.path(tool), PermissionsExt::from_mode(0o755)).unwrap();

    let [ours, aichat] = in_turn(
        51,
        [
            bench.job(
                "yori-code probe 'What is the code?' --backend openai",
                "4711",
            ),
            bench.job("aichat 'What is the code?'", "4711"),
        ],
    );
    let first_request = model.requests()[0].bytes;
    time_row(
        "One file read, then an answer",
        [ours, aichat],
        "aichat",
        1.0,
    );
    row(
        "Its peak memory",
        &format!("{:.1} MiB", ours.mib),
        &format!("aichat: {:.1} MiB", aichat.mib),
        Some(ours.mib / aichat.mib),
        "under 25 MiB",
        ours.mib < 25.0,
    );
    let through = in_turn(
        21,
        [
            bench.job(
                "yori-code probe 'What is the code?' --backend claude-code",
                "4711",
            ),
            bench.job("claude -p 'What is the code?'", "4711"),
        ],
    );
    time_row(
        "The same through `--backend claude-code`",
        through,
        "`claude -p`",
        1.1,
    );
    let claudes = model
        .requests()
        .iter()
        .find(|request| request.tools().contains(&"Read".into()))
        .unwrap()
        .bytes;
    row(
        "First request of `probe`",
        &kb(first_request),
        &format!("`claude -p`: {}", kb(claudes)),
        Some(first_request as f64 / claudes as f64),
        "at most 4 KB",
        first_request <= 4000,
    );
}

fn with_manifests(count: usize) -> (Bench, String) {
    let bench = Bench::new();
    let files = (0..count).map(|n| {
        bench.write(
            &format!("capabilities/c{n}.toml"),
            yori_code::testing::starter_manifest(&format!("c{n}"), false, "schema.json"),
        );
        format!(" capabilities/c{n}.toml")
    });
    let files = files.collect();
    (bench, files)
}

fn validate() {
    for (count, work, most) in [
        (1, "`validate`, 1 manifest", 1.0 / 30.0),
        (1000, "`validate`, 1,000 manifests", 0.1),
    ] {
        let (bench, files) = with_manifests(count);
        let peer = format!(
            "check-jsonschema --schemafile {}/schemas/manifest.json{files}",
            env!("CARGO_MANIFEST_DIR")
        );
        time_row(
            work,
            in_turn(
                15,
                [
                    bench.job("yori-code validate", &format!("Checked {count} file")),
                    bench.job(&peer, "ok"),
                ],
            ),
            "check-jsonschema",
            most,
        );
    }
}

const SEARCH: &str = "yori-code probe why --replay ../script.json --events";

fn searching(files: usize) -> Bench {
    let bench = Bench::with_files(files);
    bench.script(&[
        call("grep_simple", json!({"pattern": "needle"})),
        Turn::saying("Done."),
    ]);
    bench
}

fn large_tree() {
    let bench = searching(50_000);
    time_row(
        "`grep_simple`, 50,000 files",
        in_turn(
            21,
            [
                bench.job(SEARCH, ":41:needle"),
                bench.job("rg -n needle .", ":41:needle"),
            ],
        ),
        "ripgrep",
        1.3,
    );

    bench.script(&[
        call("shell_exec", json!({"command": "echo x >> d0/f0.rs"})),
        Turn::saying("Done."),
    ]);
    let writing = bench.job(
        "yori-code task go --yes --replay ../script.json --json",
        "d0/f0.rs",
    );
    let first = writing.run();
    let [writing, reading] = in_turn(
        5,
        [
            writing,
            bench.job("yori-code task go --replay ../script.json", "Done."),
        ],
    );
    let ours = format!(
        "{:.0} ms (first time: {:.1} s)",
        writing.ms - reading.ms,
        (first - reading.ms) / 1000.0
    );
    row(
        "Undo bookkeeping for one command, 50,000 files",
        &ours,
        &format!("the run without it: {:.0} ms", reading.ms),
        None,
        "under 2 s",
        writing.ms - reading.ms < 2000.0,
    );
}

fn no_findings(_: &Request) -> Turn {
    call("submit", json!({"findings": []}))
}

fn viewpoints() {
    let mut bench = Bench::with_files(20);
    let _model = bench.model(|request| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        no_findings(request)
    });
    let measures = in_turn(
        7,
        [
            bench.job("yori-code lense --parallel --fresh", "No findings"),
            bench.job("yori-code lense logic --fresh", "No findings"),
        ],
    );
    time_row(
        "Four viewpoints, a model that takes 500 ms",
        measures,
        "one viewpoint",
        1.2,
    );
}

fn many_lines() {
    let mut bench = Bench::with_files(2500);
    let _model = bench.model(no_findings);
    let [review] = in_turn(3, [bench.job("yori-code lense --fresh", "No findings")]);
    row(
        "`lense` over 100,000 lines",
        &format!("{:.1} MiB, {:.0} ms", review.mib, review.ms),
        "",
        None,
        "under 150 MiB",
        review.mib < 150.0,
    );
}

fn growth() {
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
                in_turn(7, [small.job(line, expected), large.job(line, expected)]);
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
        ":41:needle",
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
