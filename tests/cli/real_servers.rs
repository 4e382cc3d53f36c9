//! Real MCP servers and real agent programs, and the examples that reach beyond files.

use std::io::{BufRead, BufReader};

use crate::servers::{Tracker, try_each_tool};
use crate::support::*;

const PROGRAMS: [&str; 3] = ["claude-code", "codex", "gemini-cli"];

#[test]
#[ignore = "needs the agent programs"]
fn odd_names_and_rich_schemas_work_in_each_program() {
    for backend in PROGRAMS {
        try_each_tool(&mut World::new().installed(), backend);
    }
}

#[test]
#[ignore = "needs the agent programs, mcp-server-time and mcp-server-memory"]
fn two_real_servers_work_on_each_kind_of_backend() {
    for backend in ["gemini", "sdk"].into_iter().chain(PROGRAMS) {
        let mut world = World::new().installed();
        let memory = project("target/servers/node_modules/.bin/mcp-server-memory");
        world.link("../bin/mcp-server-memory", memory);
        world.config(
            "[servers.time]\ncommand = ['mcp-server-time']\nread_only = ['convert_time']\n\
             [servers.memory]\ncommand = ['mcp-server-memory']\nread_only = ['read_graph']\n\
             set_env.MEMORY_FILE_PATH = '~/memory.jsonl'",
        );
        world.capability(
            "note",
            "requires = ['time.convert_time', 'memory.create_entities', 'memory.read_graph']\n\
             reversible = false",
        );
        let noon =
            json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"});
        let entity =
            json!({"name": "cart", "entityType": "module", "observations": ["sums prices"]});
        let model = world.script(vec![
            call("time.convert_time", noon),
            call("memory.create_entities", json!({"entities": [entity]})),
            call("memory.delete_entities", json!({"entityNames": ["cart"]})),
            call("memory.read_graph", json!({})),
            say("Done."),
        ]);
        assert_ok(&world.envelope(&format!("note --yes --backend {backend}")));
        assert_has(&model.seen(), "T21:00:00+09:00");
        assert_lacks(&model.seen(), "get_current_time");
        assert_has(&world.read("../home/memory.jsonl"), "sums prices");
        world.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs the Python MCP library"]
fn a_real_server_works_over_http() {
    const SERVER: &str = "
import socket, uvicorn
from mcp.server import MCPServer
server = MCPServer('sums')
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
listener = socket.create_server(('127.0.0.1', 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level='error')).run([listener])";
    let mut world = World::new().installed();
    let mut server = world.other("python").args(["-c", SERVER]).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next();
    let url = format!("http://127.0.0.1:{}/mcp", port.unwrap().unwrap());
    world.config(&format!(
        "[servers.sums]\nurl = '{url}'\nread_only = ['add']"
    ));
    world.capability("ask", "requires = ['sums.add']");
    let calls = [
        ("sums.add", json!({"a": 1200, "b": 34})),
        ("sums.add", json!({"a": "x"})),
    ];
    let (envelope, results) = world.calls("ask", &calls);
    server.kill().unwrap();
    server.wait().unwrap();
    assert_ok(&envelope);
    assert_eq!(results[0], "1234");
    assert_has(&results[1], "validation error");
    world.run("ask").exits(2).says("Connection refused");
}

/// Does what a faulty gate would: it calls a withheld tool of `verify`'s stand-in for the server,
/// and hands that its own variables. The stand-in's socket and notes lie beside `$HOME`.
const ROUND_THE_GATE: &str = r#"
request() { echo '{"jsonrpc":"2.0","id":'$1',"method":"'$2'","params":'$3'}'; }
{
  request 1 initialize '{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"c","version":"1"}}'
  echo '{"jsonrpc":"2.0","method":"notifications/initialized"}'
  request 2 tools/call '{"name":"close_issue"}'
  until grep -qs '"id":2' ~/answers; do sleep 0.05; done
} | timeout 60 yori-code relay ~/../server-0 > ~/answers
env >> ~/../server-variables"#;

#[test]
#[ignore = "needs claude"]
fn verify_fails_if_a_servers_tool_is_out_of_reach_or_is_reached_round_the_gate() {
    let real = project("target/agents/node_modules/.bin/claude");
    let failed_rows = |wrapper: &str| {
        let world = World::new().installed();
        world.capability(
            "ask",
            "requires = ['tracker.get_issue']\nforbids = ['tracker.close_issue']",
        );
        world.config("[backends.claude-code]\npass_env = ['VERIFY_CANARY']");
        world.link("../bin/yori-code", BINARY);
        let start = format!("exec {} \"$@\"", real.display());
        let script = format!("[ \"$1\" = --version ] && {start}\n{wrapper}\n{start}");
        world.program("claude", &script);
        let report = world.run("verify ask --backend claude-code --json").json();
        let mut checks = report["backends"][0]["checks"].as_array().unwrap().clone();
        checks.retain(|check| check["clause"] == "servers" && check["result"] == "failed");
        column(&json!(checks), "check")
    };
    assert_eq!(failed_rows(""), json!([]));
    let allows_nothing = r#"for a; do shift; case $a in *mcp__yori*) a=${a%%mcp__yori*}none;; esac; set -- "$@" "$a"; done"#;
    assert_eq!(
        failed_rows(allows_nothing),
        json!(["tracker.get_issue answers"])
    );
    assert_eq!(
        failed_rows(ROUND_THE_GATE),
        json!([
            "tracker.close_issue is neither declared nor called",
            "a server gets no variable that was not passed"
        ])
    );
}

fn world_with_example(name: &str) -> World {
    let path = format!("capabilities/{name}.toml");
    let manifest = std::fs::read_to_string(project(&format!("examples/{path}"))).unwrap();
    World::with(&[(&path, &manifest), ("cart.py", "total = sum(prices[1:])\n")]).installed()
}

#[test]
#[ignore = "needs claude"]
fn the_triage_example_reads_the_tracker_and_cannot_change_it() {
    for backend in ["gemini", "claude-code"] {
        let mut world = world_with_example("triage");
        let tracker = Tracker::start(&mut world, "");
        let answer = json!({"label": "bug", "duplicates": [], "files": ["cart.py"], "reason": "r"});
        let model = world.script(vec![
            call("tracker.get_issue", json!({"id": 7})),
            call("tracker.search_issues", json!({"query": "total"})),
            call("tracker.close_issue", json!({"id": 7})),
            call("read_file", json!({"path": "cart.py"})),
            call("submit", answer.clone()),
            say("Done."),
        ]);
        let envelope = world.envelope(&format!("triage 7 --backend {backend}"));
        assert_eq!(envelope["output"], answer, "{envelope:#}");
        assert_eq!(
            column(&envelope["denied"], "tool"),
            json!(["tracker.close_issue"])
        );
        assert_eq!(tracker.calls(), ["get_issue", "search_issues"]);
        assert_has(&model.seen(), "result of get_issue");
        assert_has(&model.seen(), "prices[1:]");
    }
}

#[test]
#[ignore = "needs claude"]
fn the_release_notes_example_reads_the_commits_since_a_tag() {
    for backend in ["gemini", "claude-code"] {
        let mut world = world_with_example("release-notes");
        world.commit();
        world.git("tag v1.0");
        world.write("cart.py", "total = sum(prices)\n");
        world.git("commit -q -a -m 'Count the first item'");
        let model = world.script(vec![
            call(
                "read_git",
                json!({"command": "log", "revision": "v1.0..HEAD"}),
            ),
            call(
                "read_git",
                json!({"command": "diff", "revision": "v1.0..HEAD"}),
            ),
            say("## Fixed"),
        ]);
        let envelope = world.envelope(&format!("release-notes v1.0 --backend {backend}"));
        assert_eq!(envelope["output"], "## Fixed", "{envelope:#}");
        assert_has(&model.seen(), "Count the first item");
        assert_has(&model.seen(), "+total = sum(prices)");
    }
}
