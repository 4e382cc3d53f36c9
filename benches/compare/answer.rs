//! One file read and an answer, which is the least that an agent does.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use yori_code::testing::{StandIn, Turn};

use super::bench::{Bench, call, in_turn};
use super::table::{kb, memory_row, row, time_row};

pub const PROBE: &str = "yori-code probe 'What is the code?' --backend openai";
pub const ANSWER: &str = "4711";

pub fn with_note() -> (Bench, StandIn) {
    let mut bench = Bench::new();
    bench.write("note.txt", "The code is 4711.\n");
    let note = bench.path("note.txt");
    // It answers only once the file's text has come back.
    let model = bench.model(
        move |request| match request.body.to_string().contains("is 4711") {
            true => Turn::saying(ANSWER),
            false if request.tools().contains(&"Read".into()) => {
                call("Read", json!({"file_path": note}))
            }
            false => call("read_file", json!({"path": "note.txt"})),
        },
    );
    (bench, model)
}

fn configure_aichat(bench: &Bench, model: &StandIn) {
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
}

pub fn one_read() {
    let (bench, model) = with_note();
    configure_aichat(&bench, &model);
    let jobs = [
        bench.job(PROBE, ANSWER),
        bench.job("aichat 'What is the code?'", ANSWER),
    ];
    let [ours, aichat] = in_turn(51, jobs);
    time_row(
        "One file read, then an answer",
        [ours, aichat],
        "aichat",
        1.0,
    );
    memory_row("Its peak memory", ours, 20.0);
    // A server on this machine is first asked for its window, which is no request to the model.
    let requests = model.requests();
    let first_request = requests
        .iter()
        .find(|request| request.api().is_some())
        .unwrap()
        .bytes;
    row(
        "First request of `probe`",
        &kb(first_request),
        "",
        None,
        "at most 2.5 KB",
        first_request <= 2500,
    );
}

pub fn through_claude() {
    let (bench, _model) = with_note();
    let jobs = [
        bench.job(
            "yori-code probe 'What is the code?' --backend claude-code",
            ANSWER,
        ),
        bench.job("claude -p 'What is the code?'", ANSWER),
    ];
    time_row(
        "One read through `--backend claude-code`",
        in_turn(21, jobs),
        "`claude -p`",
        1.0,
    );
}
