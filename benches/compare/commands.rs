//! Each command and built-in, in a small repository and in a large one, by each way to call it.

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use indexmap::IndexMap;
use serde_json::{Value, json};
use yori_code::testing::{Request, StandIn, Turn};

use super::bench::{Bench, call, median, ms_since, no_findings, source_file};
use super::mcp::Client;

const ROUNDS: usize = 5;
/// It has a staged line with a fault.
const FILE: &str = "d0/f1.rs";

/// Command lines, each with a text that it must print. Each change to the source is undone.
const LINES: &[(&str, &str)] = &[
    ("git status --short", FILE),
    ("yori-code init --backend openai --json", "openai"),
    ("yori-code doctor", "openai"),
    ("yori-code new tour --json", "tour"),
    ("yori-code import ../helper.md --json", "helper"),
    ("yori-code list", "tour"),
    ("yori-code describe task", "shell_exec"),
    ("yori-code explain task", "shell_exec"),
    ("yori-code schema manifest", "contract"),
    ("yori-code completions bash", "lense"),
    ("yori-code validate", "no errors"),
    ("sh .git/hooks/pre-commit", "no errors"),
    ("yori-code test tour", "1 case, 0 failed"),
    ("yori-code verify probe", "read_file"),
    ("yori-code probe Read!", "Done."),
    ("yori-code probe Search!", "Done."),
    ("yori-code probe Log!", "Done."),
    ("yori-code probe Blame!", "Done."),
    ("yori-code lense d0/f1.rs --fresh", "Broken"),
    ("yori-code lense --diff HEAD --fresh", "Broken"),
    ("yori-code lense --staged --fresh", "Broken"),
    ("yori-code fix", "Done."),
    ("yori-code undo", FILE),
    ("yori-code refine --diff HEAD --fresh", "No findings"),
    ("yori-code undo", FILE),
    ("yori-code task Edit!", "Done."),
    ("yori-code show", FILE),
    ("yori-code reflect", "Done."),
    ("yori-code undo", FILE),
    ("yori-code task Run!", "Done."),
    ("yori-code undo", FILE),
    ("yori-code task Edit! --hold", "Done."),
    ("yori-code apply --patch -", FILE),
    ("yori-code apply", FILE),
    ("yori-code undo", FILE),
    ("yori-code task Edit! --hold", "Done."),
    ("yori-code discard", "Discarded"),
    ("yori-code task Make! --hold", "Done."),
    ("yori-code apply --branch made", "made"),
    ("git branch -D made", "made"),
    ("yori-code pack add ../kit", "shared"),
    ("yori-code pack update", "kit"),
    ("yori-code pack list", "kit"),
    ("yori-code pack remove kit", "kit"),
    ("yori-code runs", "task"),
    ("yori-code runs --all --since 2020-01-01 --json", "task"),
];

/// The same work over MCP: a tool, its arguments, and a text that its result must hold.
fn calls() -> [(&'static str, Value, &'static str); 16] {
    [
        ("probe", json!({"question": "Read!"}), "Done."),
        ("lense", json!({"staged": true}), "Broken"),
        ("fix", json!({}), FILE),
        ("undo", json!({}), FILE),
        ("refine", json!({"diff": "HEAD"}), FILE),
        ("undo", json!({}), FILE),
        ("task", json!({"instruction": "Edit!"}), FILE),
        ("show", json!({}), FILE),
        ("reflect", json!({}), "Done."),
        ("undo", json!({}), FILE),
        ("task", json!({"instruction": "Edit!", "hold": true}), FILE),
        ("apply", json!({}), FILE),
        ("undo", json!({}), FILE),
        ("task", json!({"instruction": "Edit!", "hold": true}), FILE),
        ("discard", json!({}), "discarded"),
        ("lense", json!({"files": [FILE]}), "Broken"),
    ]
}

/// As a reviewer it finds the fault. Otherwise it makes the one call that the prompt names.
fn answer(request: &Request) -> Turn {
    let (said, tools) = (json!(request.history()).to_string(), request.tools());
    if tools.contains(&"submit".into()) {
        if !said.contains("= BROKEN") {
            return no_findings(request);
        }
        let finding = json!({"step": "logic", "file": FILE, "line": 41, "quote": "BROKEN", "severity": "high", "title": "Broken", "detail": "It has no value."});
        return call("submit", json!({"findings": [finding]}));
    }
    let edit = json!({"path": FILE, "old": "BROKEN", "new": "1"});
    let command = json!({"command": format!("sed -i s/BROKEN/1/ {FILE}")});
    for (word, tool, arguments) in [
        ("Read!", "read_file", json!({"path": FILE})),
        ("Search!", "grep_simple", json!({"pattern": "BROKEN"})),
        ("Log!", "read_git", json!({"command": "log", "path": FILE})),
        (
            "Blame!",
            "read_git",
            json!({"command": "blame", "path": FILE}),
        ),
        ("Edit!", "edit_file", edit.clone()),
        ("## Finding", "edit_file", edit),
        ("Run!", "shell_exec", command),
        (
            "Make!",
            "create_file",
            json!({"path": "new.rs", "content": ""}),
        ),
    ] {
        if request.turn() == 0 && said.contains(word) && tools.contains(&tool.into()) {
            return call(tool, arguments);
        }
    }
    Turn::saying("Done.")
}

/// A repository with a commit for each twenty files, and an ignored file for each two.
fn repository(files: usize) -> (Bench, StandIn) {
    let mut bench = Bench::new();
    let model = bench.model(answer);
    bench.job("git init -q -b main", "").run();
    let mut command = bench.command("git fast-import --quiet");
    let mut import = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut stream = std::io::BufWriter::new(import.stdin.take().unwrap());
    for number in 0..files {
        if number % 20 == 0 {
            let committer = "committer Bench <bench@example.invalid> 0 +0000";
            writeln!(stream, "commit refs/heads/main\n{committer}\ndata 4\nGrow").unwrap();
        }
        let (path, text) = source_file(number);
        writeln!(stream, "M 644 inline {path}\ndata {}\n{text}", text.len()).unwrap();
    }
    drop(stream);
    assert!(import.wait().unwrap().success());
    bench.job("git checkout -q main", "").run();
    bench.add_node_modules(files / 2);
    bench.write(".gitignore", "node_modules\n");
    bench.write(FILE, source_file(1).1 + "let total = BROKEN;\n");
    bench.write(
        "../helper.md",
        "---\nname: helper\ndescription: Helps\ntools: Read\n---\nHelp.\n",
    );
    bench.write(
        "../kit/capabilities/shared.toml",
        "name = 'shared'\ndescription = 'Shared'\nextends = 'probe'\n",
    );
    let commit_kit = "sh -c 'cd ../kit && git init -q && git add -A && \
                      git -c user.name=b -c user.email=b@example.invalid commit -qm kit'";
    bench.job(commit_kit, "").run();
    // Git reads a file again as long as it is no older than the index.
    std::thread::sleep(std::time::Duration::from_secs(1));
    bench.job("git add -A", "").run();
    bench
        .job("yori-code init --backend openai --hook", "")
        .run();
    rustix::fs::sync();
    (bench, model)
}

/// The times of each piece of work, by its label.
fn measure(files: usize) -> IndexMap<String, Vec<f64>> {
    let (bench, _model) = repository(files);
    let mut times: IndexMap<String, Vec<f64>> = IndexMap::new();
    let mut note = |label: String, ms: f64| times.entry(label).or_default().push(ms);
    for _ in 0..ROUNDS {
        for (line, expected) in LINES {
            let label = line.trim_start_matches("yori-code ");
            note(format!("`{label}`"), bench.job(line, expected).run());
        }
        std::fs::remove_dir_all(bench.path("capabilities")).unwrap();
        let start = Instant::now();
        let mut client = Client::start(&bench);
        note("MCP: start, and list the tools".into(), ms_since(start));
        for (tool, arguments, expected) in calls() {
            let ms = client.call(tool, &arguments, expected);
            note(format!("MCP: `{tool} {arguments}`"), ms);
        }
    }
    times
}

pub fn in_two_repositories() {
    let (small, large) = (measure(100), measure(100_000));
    println!("\n| Work | 100 files | 100,000 files |\n|---|---|---|");
    for ((label, small), large) in small.into_iter().zip(large.into_values()) {
        println!(
            "| {label} | {:.0} ms | {:.0} ms |",
            median(small),
            median(large)
        );
    }
}
