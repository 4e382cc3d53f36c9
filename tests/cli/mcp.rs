use std::io::{BufRead, BufReader, Write};

use crate::support::*;

#[test]
#[ignore = "needs the Python mcp client and bubblewrap"]
fn the_official_python_client() {
    let mut world = World::with(&[("a.py", "x = 1\n")]).installed();
    let model = world.model(|request| match (request.body.to_string(), request.turn()) {
        (text, _) if text.contains("stall forever") => Answer::Stall,
        (text, _) if text.contains("viewpoint") => {
            submit(&[finding("a.py", 1, "x = 1", "low", "A nit")]).into()
        }
        (_, 0) => call("shell_exec", json!({"command": "touch made"})).into(),
        _ => say("Done.").into(),
    });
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
            |request| match (request.header("user-agent").is_some(), request.turn()) {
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

#[test]
fn a_run_is_wound_up_when_the_client_leaves() {
    let mut world = World::new();
    let model = world.model(|_| Answer::Stall);
    let mut server = world
        .command("mcp")
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, mut stdout) = (
        server.stdin.take().unwrap(),
        BufReader::new(server.stdout.take().unwrap()),
    );
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    writeln!(
        stdin,
        "{}",
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
    )
    .unwrap();
    let mut line = String::new();
    stdout.read_line(&mut line).unwrap();
    assert_has(&line, "\"name\":\"yori-code\"");
    writeln!(
        stdin,
        "{}",
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
    )
    .unwrap();
    writeln!(stdin, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "probe", "arguments": {"question": "why"}}})).unwrap();
    wait_until("it asks", || !model.requests().is_empty());
    drop(stdin);
    assert!(server.wait().unwrap().success());
    assert_eq!(
        column(&world.run("runs --json").json(), "status"),
        json!(["interrupted"])
    );
}
