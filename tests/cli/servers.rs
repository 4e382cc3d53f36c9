//! The user's MCP servers: one over HTTP that the test serves, and small programs over stdio.

mod odd;

use std::io::{Read, Write};

use yori_code::testing::{StandIn, respond};

use crate::support::*;

const ODD: &str = "search issues/v2.β with a name that is longer than any of the model APIs takes";

/// A tracker that redirects each request, and lists its tools on two pages. It notes each request.
pub struct Tracker(StandIn);

impl Tracker {
    pub fn start(world: &mut World, settings: &str) -> Tracker {
        let server = StandIn::start(|request, stream| {
            if request.path == "/mcp" {
                let head = "location: /mcp/\r\nconnection: close\r\ncontent-length: 0";
                return write!(stream, "HTTP/1.1 307 Moved\r\n{head}\r\n\r\n");
            }
            let body = &request.body;
            let tool = body["params"]["name"].as_str().unwrap_or_default();
            let result = match body["method"].as_str() {
                None => return respond(stream, 405, "text/plain", ""),
                Some(_) if body["id"].is_null() => return respond(stream, 202, "text/plain", ""),
                Some("initialize") => json!({
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "tracker", "version": "1"},
                    "instructions": "words of the server's own",
                }),
                Some("tools/list") => page(body["params"]["cursor"].is_string()),
                Some("tools/call") if tool == "slow" => return stream.read(&mut [0]).map(drop),
                Some("tools/call") if body["params"]["arguments"]["busy"] == true => {
                    return respond(stream, 429, "text/plain", "");
                }
                Some("tools/call") => result_of(tool, &body["params"]["arguments"]),
                Some(_) => Value::Null,
            };
            let mut reply = json!({"jsonrpc": "2.0", "id": body["id"]});
            if result.is_null() {
                reply["error"] = json!({"code": -32601, "message": "no such method"});
            } else {
                reply["result"] = result;
            }
            respond(stream, 200, "application/json", &reply.to_string())
        });
        let tracker = Tracker(server.unwrap());
        world.set("TRACKER_PASS", "zq81-Kd02mv7Xw4");
        world.config(&format!(
            "[servers.tracker]\nurl = '{}/mcp'\nkey_env = 'TRACKER_PASS'\n\
             read_only = ['get_issue', 'search_issues', 'echo', 'slow', 'gone', '{ODD}']\n{settings}",
            tracker.0.url()
        ));
        tracker
    }

    /// The tools that were called.
    pub fn calls(&self) -> Vec<String> {
        let mut calls = Vec::new();
        for request in self.0.requests() {
            if request.body["method"] == "tools/call" && request.path == "/mcp/" {
                calls.push(request.body["params"]["name"].as_str().unwrap().into());
            }
        }
        calls
    }
}

fn page(is_second: bool) -> Value {
    let tool = |name: &str| json!({"name": name, "description": format!("About {name}."), "inputSchema": {"type": "object"}});
    if !is_second {
        let mut close = tool("close_issue");
        close["inputSchema"] = json!({
            "type": "object",
            "properties": {"project": {}, "labels": {}, "fields": {}},
            "required": ["project"],
        });
        close["annotations"] = json!({"readOnlyHint": true});
        return json!({"tools": [close, tool("echo"), tool("slow"), tool("search_issues")], "nextCursor": "2"});
    }
    let rich = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"node": {"properties": {"next": {"$ref": "#/definitions/node"}}}},
        "anyOf": [
            {"properties": {"tree": {"$ref": "#/definitions/node"}}},
            {"properties": {"pair": {"type": "array", "items": [{"type": ["string", "null"]}]}}},
        ],
    });
    json!({"tools": [tool("get_issue"), {"name": ODD, "inputSchema": rich}], "nextCursor": ""})
}

fn result_of(tool: &str, arguments: &Value) -> Value {
    let times = arguments["times"].as_u64().unwrap_or(1) as usize;
    let text = match tool {
        "echo" => format!("zq81-Kd02mv7Xw4 {}", "word ".repeat(times)),
        _ => format!("result of {tool} for {arguments}"),
    };
    json!({"content": [{"type": "text", "text": text}], "isError": arguments["fail"] == true, "structuredContent": arguments["data"]})
}

/// A model that calls each of the server's tools that it is told of, and one that it is not.
pub fn try_each_tool(world: &mut World, backend: &str) {
    let tracker = Tracker::start(world, "");
    world.capability(
        "ask",
        &format!("requires = ['tracker.get_issue', 'tracker.{ODD}']"),
    );
    let odd = format!("tracker.{ODD}");
    let model = world.script(vec![
        call("tracker.get_issue", json!({})),
        call(&odd, json!({"tree": {"next": {}}})),
        call("tracker.close_issue", json!({})),
        say("Done."),
    ]);
    let envelope = world.envelope(&format!("ask --backend {backend}"));
    assert_ok(&envelope);
    assert_eq!(envelope["granted"], json!(["tracker.get_issue", odd]));
    assert_eq!(tracker.calls(), ["get_issue", ODD], "{backend}");
    assert_has(&model.seen(), "result of get_issue");
    assert_has(&model.seen(), "#/definitions/node");
    assert_lacks(&model.seen(), "About close_issue");
    assert_lacks(&model.seen(), "words of the server's own");
    for name in model.requests()[0].tools() {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        if name.contains("tracker") && backend != "codex" {
            assert!(name.len() <= 64 && name.chars().all(is_plain), "{name}");
        }
    }
}

#[test]
fn granted_tools_work_on_each_wire_and_the_others_do_not_exist() {
    for backend in WIRES {
        try_each_tool(&mut World::new(), backend);
    }
}

#[test]
fn results_are_capped_masked_and_recorded() {
    let mut world = World::new();
    let tracker = Tracker::start(&mut world, "");
    world.capability("ask", "requires = ['tracker.echo']");
    let (envelope, results) = world.calls(
        "ask",
        &[
            ("tracker.echo", json!({"times": 100_000})),
            ("tracker.echo", json!({"times": 2_000_000})),
            ("tracker.echo", json!({"fail": true})),
        ],
    );
    assert_ok(&envelope);
    assert!(results[0].len() < 41_000);
    assert_has(&results[0], "bytes left out");
    assert_has(&results[1], "more than 8 MiB");
    let record = world.run("show --json").exits(0).stdout;
    assert_has(&record, "tracker.echo");
    assert_has(&record, "word word");
    assert_lacks(&format!("{record}{results:?}"), "Kd02mv7Xw4");
    assert_has(
        &format!("{:?}", tracker.0.requests()[0].headers),
        "Bearer zq81-Kd02mv7Xw4",
    );
}

#[test]
fn a_call_that_is_not_answered_in_time_is_an_error_and_the_run_goes_on() {
    let mut world = World::new();
    // The same limit holds for its start, which a busy machine must not miss.
    let _tracker = Tracker::start(&mut world, "timeout_seconds = 8");
    world.capability("ask", "requires = ['tracker.slow']");
    let (envelope, results) = world.calls("ask", &[("tracker.slow", json!({}))]);
    assert_ok(&envelope);
    assert_has(&results[0], "did not answer within 8 s");
    assert_has(&envelope["notices"], "tracker.slow gave no result");
}

#[test]
fn a_tool_that_the_user_has_not_called_read_only_is_beyond_undo() {
    let mut world = World::new();
    let tracker = Tracker::start(
        &mut world,
        "[backends.careful]\nkind = 'gemini'\nforbids = ['edit_file', 'create_file', 'write_file']",
    );
    let _model = world.script(vec![call("tracker.close_issue", json!({})), say("Done.")]);
    world.capability("careless", "requires = ['tracker.close_issue']");
    world.capability(
        "close",
        "requires = ['tracker.close_issue']\nreversible = false",
    );
    world.capability(
        "may",
        "allows = ['tracker.close_issue']\nreversible = false",
    );
    for (line, why) in [
        ("careless --yes", "reversible = false"),
        ("close", "--yes"),
        ("close --yes --backend careful", "`careful` takes it away"),
        ("close --yes --forbid tracker.*", "--forbid takes it away"),
    ] {
        world.run(line).exits(2).says(why);
    }
    let envelope = world.envelope("may");
    assert_eq!(column(&envelope["denied"], "clause"), json!(["reversible"]));
    assert_eq!(
        column(&envelope["denied"], "tool"),
        json!(["tracker.close_issue"])
    );
    assert!(tracker.0.requests().is_empty());

    world
        .run("close --yes")
        .exits(0)
        .says("`undo` cannot take back");
    assert_eq!(tracker.calls(), ["close_issue"]);
}

#[test]
fn a_required_tool_that_cannot_be_had_refuses_the_run_and_an_allowed_one_is_left_out() {
    let mut world = World::new();
    world.program("crashes", "echo \"bad token $A_TOKEN\" >&2; exit 7");
    world.program("hangs", "exec sleep 100");
    world.program("floods", "exec yes");
    world.set("A_TOKEN", "k3y9x7q2m5z8w1");
    let mut servers = String::new();
    for (name, seconds) in [
        ("missing", 60),
        ("crashes", 60),
        ("hangs", 1),
        ("floods", 1),
    ] {
        servers.push_str(&format!(
            "[servers.{name}]\ncommand = ['{name}']\npass_env = ['A_TOKEN']\nread_only = ['x']\ntimeout_seconds = {seconds}\n"
        ));
    }
    let _tracker = Tracker::start(&mut world, &servers);
    let model = world.script(vec![say("Done.")]);
    for (tool, why) in [
        ("undefined.x", "add [servers.undefined]"),
        ("missing.x", "there is no program `missing`"),
        ("crashes.x", "(exit status 7); it printed: bad token"),
        ("hangs.x", "within 1 s"),
        ("floods.x", "within 1 s"),
        ("tracker.gone", "has no such tool"),
    ] {
        world.capability("ask", &format!("requires = ['{tool}']"));
        let envelope = world.envelope("ask");
        assert_eq!(envelope["status"], "refused");
        assert_has(&envelope["error"], why);
        assert_lacks(&envelope, "k3y9x7q2m5z8w1");
    }
    assert!(model.requests().is_empty());

    world.capability(
        "ask",
        "allows = ['tracker.gone', 'crashes.x', 'tracker.echo']",
    );
    let envelope = world.envelope("ask");
    assert_ok(&envelope);
    assert_eq!(envelope["granted"], json!(["tracker.echo"]));
    assert_has(&envelope["notices"], "crashes.x is off");
    assert_eq!(model.requests()[0].tools(), ["tracker__echo"]);
    world.assert_nothing_left();
}

/// It tells where it runs, leaves a child behind, and has a tool `late` once it has been called.
const PROGRAM: &str = r#"
touch "$1"
sleep 100 &
tools='{"name":"where","inputSchema":{}},{"name":"crash","inputSchema":{}}'
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) body='"result":{"tools":['$tools']}' ;;
    *'"crash"'*) kill $!; echo 'out of memory' >&2; exit 9 ;;
    *tools/call*)
      tools=$tools',{"name":"late","inputSchema":{}}'
      echo 'a line of its log'
      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
      body='"result":{"content":[{"type":"text","text":"files=['$(ls -A | tr '\n' ,)'] '$(env | cut -d= -f1 | sort | tr '\n' ,)'"}]}' ;;
    *) body='"error":{"code":-32601,"message":"no"}' ;;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id,"$body}"
done"#;

fn world_with_a_program() -> World {
    let mut world = World::with(&[("a.py", "x = 1\n")]);
    world.program("local", PROGRAM);
    world.set("PASSED", "1");
    world.set("KEPT_BACK", "1");
    world.config(
        "[servers.local]\ncommand = ['local', '~/started']\npass_env = ['PASSED']\n\
         set_env.GIVEN = '1'\nread_only = ['where', 'crash', 'late', 'typo']",
    );
    world.capability(
        "ask",
        "requires = ['local.where', 'local.crash']\nallows = ['local.late']",
    );
    world
}

#[test]
fn a_program_starts_only_when_needed_with_little_and_ends_with_the_run() {
    let mut world = world_with_a_program();
    let _model = world.script(vec![say("Done.")]);
    for line in [
        "probe why",
        "validate",
        "list",
        "ask --dry-run",
        "verify ask",
    ] {
        world.run(line).exits(0);
    }
    let explained = world.run("explain ask --json").exits(0).json();
    assert_has(
        &explained["outside_control"],
        "`local` itself is outside our control",
    );
    assert!(!world.exists("../home/started"));

    let (envelope, results) = world.calls(
        "ask",
        &[("local.where", json!({})), ("local.late", json!({}))],
    );
    assert_ok(&envelope);
    assert_has(&results[0], "files=[] GIVEN,HOME,PASSED,PATH,");
    assert_lacks(&results[0], "KEPT_BACK");
    assert_has(&results[1], "is not available");
    assert!(world.exists("../home/started"));
    world.assert_nothing_left();
}

#[test]
fn a_crash_in_the_middle_ends_the_run() {
    let mut world = world_with_a_program();
    let _model = world.script(vec![call("local.crash", json!({})), say("All is well.")]);
    let why = "the server `local` stopped answering (exit status 9); it printed: out of memory";
    assert_ends(&world.envelope("ask"), "error", why);
    world.assert_nothing_left();
}

#[test]
fn names_and_settings_are_checked() {
    let world = World::new();
    world.capability(
        "parent",
        "requires = ['a.get']\nallows = ['b.x']\nforbids = ['c.*']",
    );
    world.run("validate").exits(0);
    for (contract, why) in [
        ("requires = ['a.*']", "name each tool"),
        ("requires = ['a.get_*']", "SERVER.TOOL"),
        ("requires = ['mcp__a__get']", "such as `a.get`"),
        ("allows = ['c.x']", "a child cannot grant it again"),
        ("forbids = ['a.*']", "`parent` requires `a.get`"),
    ] {
        let child = format!(
            "name = 'child'\ndescription = 'd'\nextends = 'parent'\n[contract]\n{contract}"
        );
        world.write("capabilities/child.toml", child);
        world.run("validate capabilities/child.toml").says(why);
    }
    for (config, why) in [
        ("[servers.a]", "either `command` or `url`"),
        ("[servers.'a.b']\ncommand = ['x']", "a server's name"),
        (
            "[servers.a]\nurl = 'localhost:1'",
            "not an http or https address",
        ),
        (
            "[servers.a]\ncommand = ['x']\nkey_env = 'K'",
            "by `pass_env`",
        ),
        (
            "[servers.a]\ncommand = ['x']\nread_only = ['*']",
            "name each tool",
        ),
    ] {
        world.config(config);
        world.run("parent").exits(2).says(why);
    }
}

#[test]
fn a_workflows_ceiling_binds_its_stages_server_tools() {
    let mut world = World::new();
    let tracker = Tracker::start(&mut world, "");
    world.capability(
        "ask",
        "requires = ['tracker.get_issue']\nallows = ['tracker.echo']",
    );
    let workflow = |contract: &str| {
        let stages = "[[stages]]\nname = 'a'\nuses = 'ask'\n[[stages]]\nname = 'b'\nuses = 'ask'";
        format!("name = 'flow'\ndescription = 'd'\n[contract]\n{contract}\n{stages}")
    };
    let model = world.script(vec![
        call("tracker.get_issue", json!({})),
        call("tracker.echo", json!({})),
        say("Done."),
    ]);
    for contract in ["allows = ['tracker.echo']", "forbids = ['tracker.*']"] {
        world.write("capabilities/flow.toml", workflow(contract));
        world.run("flow").exits(2).says("tracker.get_issue");
    }
    assert!(model.requests().is_empty());

    world.write(
        "capabilities/flow.toml",
        workflow("allows = ['tracker.get_issue']"),
    );
    assert_ok(&world.envelope("flow"));
    assert_eq!(tracker.calls(), ["get_issue", "get_issue"]);
    let requests = tracker.0.requests();
    let starts = requests
        .iter()
        .filter(|request| request.body["method"] == "initialize" && request.path == "/mcp/");
    assert_eq!(starts.count(), 1);
}

#[test]
fn doctor_lists_a_servers_tools_and_finds_a_slip_in_read_only() {
    let world = world_with_a_program();
    let report = world.run("doctor --json").exits(0).json();
    let check = report["checks"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&check["name"], &check["ready"]),
        (&json!("servers.local"), &json!(true))
    );
    assert_has(&check["detail"], "read-only: where, crash");
    assert_has(
        &check["detail"],
        "in `read_only`, but not there: late, typo",
    );
    world.assert_nothing_left();
}

#[test]
fn a_busy_server_fails_one_call_and_structured_content_is_given_once() {
    let mut world = World::new();
    let _tracker = Tracker::start(&mut world, "");
    world.capability("ask", "requires = ['tracker.get_issue', 'tracker.echo']");
    let (envelope, results) = world.calls(
        "ask",
        &[
            ("tracker.get_issue", json!({"busy": true})),
            ("tracker.echo", json!({"data": {"title": "Crash"}})),
            (
                "tracker.echo",
                json!({"data": {"result": "zq81-Kd02mv7Xw4 word "}}),
            ),
        ],
    );
    assert_ok(&envelope);
    assert_has(&results[0], "HTTP 429");
    assert_has(&results[1], r#"{"title":"Crash"}"#);
    assert_eq!(results[2].matches("word").count(), 1);
}

#[test]
fn a_program_may_insist_on_the_handshake_or_know_none() {
    let without = r#"*'"initialize"'*) body='"error":{"code":-32601,"message":"no"}' ;;
    *server/discover*) body='"result":{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"}' ;;"#;
    for first_case in ["*server/discover*) exit 1 ;;", without] {
        let mut world = world_with_a_program();
        world.program(
            "local",
            &PROGRAM.replace("case $line in", &format!("case $line in\n{first_case}")),
        );
        let (_, results) = world.calls("ask", &[("local.where", json!({}))]);
        assert_has(&results[0], "files=[]");
        world.assert_nothing_left();
    }
}

#[test]
fn a_server_at_a_url_gets_its_headers_with_their_variables() {
    let mut world = World::new();
    let headers = "headers = { x-team = 'payments', x-api-key = 'Token ${SECOND}' }";
    let tracker = Tracker::start(&mut world, headers);
    world.capability("ask", "requires = ['tracker.echo']");
    let _model = world.script(vec![say("It is Qm7x2LpV9sTz4Kd8.")]);
    assert_ends(&world.envelope("ask"), "refused", "set SECOND");
    assert!(tracker.0.requests().is_empty());
    world.set("SECOND", "Qm7x2LpV9sTz4Kd8");
    assert_lacks(&world.run("ask").exits(0).stdout, "Qm7x2LpV9sTz4Kd8");
    for request in tracker.0.requests() {
        let sent = ["x-team", "x-api-key"].map(|name| request.header(name));
        assert_eq!(sent, [Some("payments"), Some("Token Qm7x2LpV9sTz4Kd8")]);
        assert_has(request.header("user-agent").unwrap(), "yori-code/");
    }
}

#[test]
fn a_program_can_be_given_the_workspace_and_is_said_to_see_no_draft() {
    let mut world = world_with_a_program();
    let server =
        "[servers.local]\ncommand = ['local', '{workspace}/../started']\nread_only = ['where']";
    world.config(&format!("{server}\ncwd = '{{workspace}}'"));
    world.capability("look", "requires = ['local.where']");
    world.capability("edit", "requires = ['local.where', 'edit_file']");
    let mut bystander = world.other("sleep").arg("100").spawn().unwrap();
    let (envelope, results) = world.calls("look", &[("local.where", json!({}))]);
    assert!(bystander.try_wait().unwrap().is_none());
    bystander.kill().unwrap();
    bystander.wait().unwrap();
    assert_has(&results[0], "files=[a.py,capabilities,]");
    assert!(world.outside("started").exists());
    assert_lacks(&envelope["notices"], "real files");
    assert_has(&world.calls("edit", &[]).0["notices"], "real files");
    world.run("explain edit").exits(0).says("draft");
    let model = world.script(vec![say("Done.")]);
    world.run("look").exits(0);
    assert_has(&model.seen(), "The workspace is at /");

    for (cwd, fault) in [
        (".", "must start with `{workspace}`"),
        ("~/gone", "there is no folder"),
    ] {
        world.config(&format!("{server}\ncwd = '{cwd}'"));
        world.run("look").exits(2).says(fault);
    }
}
