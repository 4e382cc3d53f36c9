//! What a review sends and how long it takes.

use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use yori_code::testing::{Request, StandIn, Turn, respond, sse};

use super::bench::{Bench, call, in_turn, no_findings};
use super::table::{kb, memory_row, row, time_row};

const REVIEW: &str = "yori-code lense --diff main --backend openai";
const FRESH_REVIEW: &str = "yori-code lense --diff main --backend openai --fresh";
const PEER_REVIEW: &str = "opencodereview review --from main --to work";

/// A branch that adds files of 3.75 KB each, and a model that finds nothing for the peer.
fn with_change(files: usize, answer: fn(&Request) -> Turn) -> (Bench, StandIn) {
    let mut bench = Bench::new();
    let model = StandIn::start(move |request, stream| {
        if request.body["stream"] == true || request.api().is_none() {
            request.reply(&answer(request), stream)
        } else {
            respond(stream, 200, "application/json", &reply_to_peer(request))
        }
    })
    .unwrap();
    bench.variables = model.variables();
    bench.variables.extend([
        ("OCR_NO_UPDATE", "1".into()),
        ("OCR_USE_ANTHROPIC", "false".into()),
        ("OCR_LLM_URL", model.url() + "/v1/chat/completions"),
        ("OCR_LLM_TOKEN", "dummy".into()),
        ("OCR_LLM_MODEL", "m".into()),
    ]);
    git(&bench, "init -q -b main");
    git(&bench, "commit -q --allow-empty -m Start");
    git(&bench, "checkout -q -b work");
    for number in 0..files {
        write_source(&bench, number, 0);
    }
    commit(&bench, "Add the computations");
    (bench, model)
}

/// open-code-review first asks how to group the files, then for a plan, and then for the review.
/// It is given one group, which costs it least.
fn reply_to_peer(request: &Request) -> String {
    let message = if request.tools().contains(&"task_done".into()) {
        let function = json!({"name": "task_done", "arguments": r#"{"state": "DONE"}"#});
        json!({"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]})
    } else if request.body.to_string().contains("Group the following") {
        let groups = json!([{"label": "all", "files": [0, 1, 2, 3]}]);
        json!({"role": "assistant", "content": groups.to_string()})
    } else {
        json!({"role": "assistant", "content": "No issues."})
    };
    json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).to_string()
}

fn write_source(bench: &Bench, number: usize, version: usize) {
    let line = |line| format!("let v{line:03} = compute({number:02}, {version:03});\n");
    bench.write(
        &format!("f{number}.rs"),
        (0..129).map(line).collect::<String>(),
    );
}

fn git(bench: &Bench, line: &str) {
    let line = format!("git -c user.name=Bench -c user.email=bench@example.invalid {line}");
    bench.job(&line, "").run();
}

fn commit(bench: &Bench, message: &str) {
    git(bench, "add -A");
    git(bench, &format!("commit -q -m '{message}'"));
}

fn bytes_sent(bench: &Bench, model: &StandIn, line: &str, expected: &str) -> usize {
    let before = model.requests().len();
    bench.job(line, expected).run();
    model.requests()[before..]
        .iter()
        .filter(|request| request.api().is_some())
        .map(|request| request.bytes)
        .sum()
}

pub fn one_change() {
    let (bench, model) = with_change(4, no_findings);
    let ours = bytes_sent(&bench, &model, REVIEW, "No findings");
    let theirs = bytes_sent(&bench, &model, PEER_REVIEW, "0 finding(s) across 4");
    row(
        "Sent for a change of 15 KB in four files",
        &kb(ours),
        &format!("open-code-review: {}", kb(theirs)),
        Some(ours as f64 / theirs as f64),
        "at most 35 KB",
        ours <= 35_000,
    );
    let ours = bytes_sent(&bench, &model, REVIEW, "4 files from the cache");
    let theirs = bytes_sent(&bench, &model, PEER_REVIEW, "0 finding(s) across 4");
    let peer = format!("open-code-review: {}", kb(theirs));
    row(
        "Sent for the same again",
        &kb(ours),
        &peer,
        None,
        "nothing",
        ours == 0,
    );
    let jobs = [
        bench.job(FRESH_REVIEW, "No findings"),
        bench.job(PEER_REVIEW, "0 finding(s) across 4"),
    ];
    time_row(
        "That review, without the cache",
        in_turn(11, jobs),
        "open-code-review",
        0.2,
    );
}

fn a_low_finding_in_each_file(request: &Request) -> Turn {
    let sent = request.body.to_string();
    let mut findings = Vec::new();
    for file in (0..20).map(|number| format!("f{number}.rs")) {
        if sent.contains(&format!("=== {file}")) {
            findings.push(json!({
                "file": file, "line": 1, "quote": "let v000", "severity": "low",
                "title": "The name says nothing", "detail": "A reader must look up its use.",
            }));
        }
    }
    call("submit", json!({"findings": findings}))
}

pub fn ten_pushes() {
    let (bench, model) = with_change(20, a_low_finding_in_each_file);
    bench.job(REVIEW, "20 low").run();
    let mut pushes = 0;
    let mut full_reviews = 0;
    for number in 0..10 {
        write_source(&bench, number, 1);
        commit(&bench, &format!("Correct computation {number}"));
        pushes += bytes_sent(&bench, &model, REVIEW, "19 files from the cache");
        // Another model has a cache of its own, so this review leaves the pushes' cache alone.
        let full = format!("{FRESH_REVIEW} --model other");
        full_reviews += bytes_sent(&bench, &model, &full, "20 low");
    }
    let ratio = pushes as f64 / full_reviews as f64;
    row(
        "Sent for ten pushes to a reviewed change of twenty files with a low finding each, one file a push",
        &kb(pushes),
        &format!("ten full reviews: {}", kb(full_reviews)),
        Some(ratio),
        "at most 0.2",
        ratio <= 0.2,
    );
}

pub fn viewpoints() {
    let mut bench = Bench::with_files(20);
    // As providers do, it opens its reply once it has read the prompt, and then takes its time.
    let model = StandIn::start(|request, stream| {
        let events = request.events(&no_findings(request));
        sleep(Duration::from_millis(50));
        write!(
            stream,
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n{}",
            sse(&events[..1])
        )?;
        sleep(Duration::from_millis(450));
        stream.write_all(sse(&events[1..]).as_bytes())
    })
    .unwrap();
    bench.variables = model.variables();
    let measures = in_turn(
        5,
        [
            bench.job(
                "yori-code lense --parallel --fresh --backend sdk",
                "No findings",
            ),
            bench.job("yori-code lense logic --fresh --backend sdk", "No findings"),
        ],
    );
    time_row(
        "Four viewpoints, a reply that begins after 50 ms and ends after 500",
        measures,
        "one viewpoint",
        1.2,
    );
}

pub fn many_lines() {
    let mut bench = Bench::with_files(2500);
    let _model = bench.model(no_findings);
    let [review] = in_turn(1, [bench.job("yori-code lense --fresh", "No findings")]);
    memory_row("Peak memory of `lense` over 100,000 lines", review, 150.0);
}
