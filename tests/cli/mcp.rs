use std::io::{BufRead, BufReader, Write};

use crate::support::*;

#[test]
#[ignore = "needs the Python mcp client and bubblewrap"]
fn the_official_python_client() {
    let mut world = World::with(&[("a.py", "x = 1\n")]).installed();
    let stalled = world.outside("stalled");
    let model = world.model(
        move |request| match (request.body.to_string(), request.turn()) {
            (text, _) if text.contains("stall forever") => {
                std::fs::write(&stalled, "").unwrap();
                Answer::Stall
            }
            (text, _) if text.contains("viewpoint") => {
                submit(&[finding("a.py", 1, "x = 1", "low", "A nit")]).into()
            }
            (_, 0) => call(
                "shell_exec",
                json!({"command": "echo x | tee made .mcp.json"}),
            )
            .into(),
            _ => say("Done.").into(),
        },
    );
    Ran::from(
        world
            .other("python")
            .arg(project("tests/cli/mcp_client.py"))
            .arg(BINARY)
            .output()
            .unwrap(),
    )
    .exits(0);
    assert_has(&model.seen(), "stall forever");
    assert_has(
        &column(&world.run("runs --json").json(), "status"),
        "interrupted",
    );
    world.assert_nothing_left();
}

#[test]
#[ignore = "needs the agent programs"]
fn the_real_claude_calls_a_capability() {
    let mut world = World::with(&[("a.py", "x = 1\n")]).installed();
    let model =
        world.model(
            |request| match (request.header("x-api-key").is_some(), request.turn()) {
                (true, 0) => call("mcp__yori__probe", json!({"question": "What is x?"})),
                (true, _) => say("Relayed."),
                (false, _) => say("The inner answer."),
            },
        );
    world.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let servers = json!({"mcpServers": {"yori": {"command": BINARY, "args": ["mcp"]}}}).to_string();
    let claude = world
        .other("claude")
        .args([
            "-p",
            "Ask.",
            "--allowedTools",
            "mcp__yori__probe",
            "--mcp-config",
            &servers,
        ])
        .output();
    Ran::from(claude.unwrap()).exits(0).says("Relayed.");
    assert_has(&model.requests().pop().unwrap().body, "The inner answer.");
}

/// A client that speaks the protocol line by line.
struct Client {
    server: std::process::Child,
    answers: BufReader<std::process::ChildStdout>,
}

impl Client {
    fn start(world: &World) -> Client {
        Client::serving(world, "")
    }

    fn serving(world: &World, capabilities: &str) -> Client {
        let mut server = world
            .command(&format!("mcp {capabilities}"))
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(server.stdout.take().unwrap());
        let mut client = Client { server, answers };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        client.send(json!({"id": 0, "method": "initialize", "params": hello}));
        assert_eq!(
            client.next()["result"]["capabilities"]["tools"]["listChanged"],
            true
        );
        client.send(json!({"method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn next(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn tool_names(&mut self) -> Value {
        self.send(json!({"id": 1, "method": "tools/list"}));
        // A file that was seen half written is announced twice.
        loop {
            let message = self.next();
            if message["id"] == 1 {
                return column(&message["result"]["tools"], "name");
            }
        }
    }
}

#[test]
fn a_run_is_stopped_when_the_client_leaves() {
    let mut world = World::new();
    let model = world.model(|_| Answer::Stall);
    let mut client = Client::start(&world);
    let call = json!({"name": "probe", "arguments": {"question": "why"}});
    client.send(json!({"id": 1, "method": "tools/call", "params": call}));
    wait_until("it asks", || !model.requests().is_empty());
    client.server.stdin = None;
    // The call is answered only if it ends before the library gives up waiting for it.
    assert_eq!(
        client.next()["result"]["structuredContent"]["status"],
        "interrupted"
    );
    assert!(client.server.wait().unwrap().success());
    assert_eq!(
        column(&world.run("runs --json").json(), "status"),
        json!(["interrupted"])
    );
}

#[test]
fn the_client_is_told_when_a_capability_is_dropped_in() {
    let world = World::new();
    let mut client = Client::start(&world);
    assert_lacks(&client.tool_names(), "fresh");
    world.capability("fresh", "requires = [\"read_file\"]");
    assert_eq!(client.next()["method"], "notifications/tools/list_changed");
    assert_has(&client.tool_names(), "fresh");
    finish(client.server).exits(0);
}

#[test]
fn the_server_follows_an_init_and_an_undo_on_the_command_line() {
    let mut world = World::new();
    let _model = world.model(|request| match request.turn() {
        0 => {
            let path = if request.body.to_string().contains("FIRST") {
                "a"
            } else {
                "b"
            };
            call("create_file", json!({"path": path, "content": ""}))
        }
        _ => say("Done."),
    });
    let mut client = Client::start(&world);
    let mut use_tool = |name: &str, arguments: Value| {
        client.send(json!({"id": 9, "method": "tools/call", "params": {"name": name, "arguments": arguments}}));
        client.next()["result"]["structuredContent"].take()
    };
    assert_eq!(
        use_tool("task", json!({"instruction": "FIRST"}))["backend"],
        "gemini"
    );
    world.run("init --backend sdk").exits(0);
    assert_eq!(
        use_tool("task", json!({"instruction": "next"}))["backend"],
        "sdk"
    );
    world.run("undo").exits(0);
    assert!(world.exists("a") && !world.exists("b"));
    assert_ok(&use_tool("undo", json!({})));
    assert!(!world.exists("a"));
}

#[test]
fn only_the_named_capabilities_are_listed_and_can_be_called() {
    let mut world = World::new();
    let model = world.script(vec![say("Done.")]);
    let mut client = Client::serving(&world, "lense probe");
    assert_eq!(client.tool_names(), json!(["lense", "probe"]));
    let call = json!({"name": "task", "arguments": {"instruction": "go"}});
    client.send(json!({"id": 2, "method": "tools/call", "params": call}));
    assert_has(&client.next()["error"], "serves only lense, probe");
    assert!(model.requests().is_empty());
    finish(client.server).exits(0);

    let mut client = Client::serving(&world, "task");
    assert_has(&client.tool_names(), "undo");
    finish(client.server).exits(0);
    world.run("mcp lens").exits(2).says("lense");
    world
        .run("mcp lense --yes task")
        .exits(2)
        .says("not served");
}

#[test]
fn the_list_of_tools_is_small() {
    let world = World::new();
    let mut client = Client::start(&world);
    client.send(json!({"id": 1, "method": "tools/list"}));
    let listed = client.next().to_string();
    assert_has(&listed, "refine");
    assert!(listed.len() < 15_000, "{} bytes", listed.len());
    finish(client.server).exits(0);
}

#[test]
fn a_caller_can_hold_a_run_and_apply_all_but_its_protected_paths() {
    let mut world = World::new();
    let create = |path| call("create_file", json!({"path": path, "content": "new"}));
    let _model = world.script(vec![
        together(&[create("a"), create(".mcp.json")]),
        say("Done."),
    ]);
    let mut client = Client::start(&world);
    let mut use_tool = |name: &str, arguments: Value| {
        client.send(json!({"id": 9, "method": "tools/call", "params": {"name": name, "arguments": arguments}}));
        client.next()["result"]["structuredContent"].take()
    };
    let held = use_tool("task", json!({"instruction": "go", "hold": true}));
    assert!(held["applied"] == false && world.tree().is_empty());
    assert_has(&use_tool("show", json!({}))["output"]["diff"], "+new");
    assert_ends(&use_tool("apply", json!({})), "refused", ".mcp.json");
    assert_ok(&use_tool("apply", json!({"only": ["a"]})));
    assert_ok(&use_tool("discard", json!({"run": held["run_id"]})));
    assert_ends(&use_tool("apply", json!({})), "refused", "no run");
    assert!(world.exists("a") && !world.exists(".mcp.json"));
}
