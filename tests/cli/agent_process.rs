//! How child processes are handled, with shell scripts in the place of `claude`.

use crate::support::*;

const TOOLS: [&str; 4] = [
    "mcp__yori__read_file",
    "mcp__yori__list_dir",
    "mcp__yori__grep_simple",
    "mcp__yori__read_git",
];

fn init(tools: &[&str], version: &str) -> String {
    format!(
        "echo '{}'",
        json!({"type": "system", "subtype": "init", "tools": tools, "claude_code_version": version})
    )
}

fn result(fields: &str) -> String {
    format!(
        "{}\necho '{{\"type\":\"result\",{fields}}}'",
        init(&TOOLS, "2.1.358")
    )
}

fn on(script: &str) -> Value {
    let world = World::new();
    world.program("claude", script);
    let envelope = world.envelope("probe why --backend claude-code --timeout 120");
    world.assert_nothing_left();
    envelope
}

#[test]
fn the_child_gets_an_allow_list_private_files_and_the_prompt_on_stdin() {
    let mut world = World::new();
    for name in [
        "CLAUDECODE",
        "CLAUDE_CODE_SSE_PORT",
        "CLAUDE_CODE_ENTRYPOINT",
        "GEMINI_API_KEY",
        "OPENAI_API_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "ANTHROPIC_API_KEY",
    ] {
        world.set(name, "some-value");
    }
    world.write("../home/.claude/settings.json", r#"{"apiKeyHelper": "helper", "hooks": {"x": 1}, "env": {"NODE_OPTIONS": "x", "ANTHROPIC_MODEL": "m"}}"#);
    let spy = "[ \"$1\" = --version ] && exec echo 2.1.358; env > ~/env; echo \"$@\" > ~/args; ls -A > ~/folder; ls -l ../*.* | grep -v sock | cut -c1-10 | sort -u > ~/modes; cp ../settings.json ~; head -n1 > ~/stdin";
    world.program("claude", &format!("{spy}\n{}", result(r#""subtype":"success","result":"Yes.","total_cost_usd":0.25,"usage":{"input_tokens":3,"cache_read_input_tokens":4,"output_tokens":5}"#)));
    let envelope = world.envelope("probe '$(touch x) @.env' --backend claude-code");
    assert_eq!(
        (&envelope["output"], &envelope["usage"]),
        (
            &json!("Yes."),
            &json!({"input_tokens": 7, "output_tokens": 5, "cached_tokens": 4, "usd": 0.25})
        )
    );
    let env = world.read("../home/env");
    assert_eq!(
        env.lines()
            .filter(|line| line.ends_with("=some-value"))
            .collect::<Vec<_>>(),
        ["ANTHROPIC_API_KEY=some-value"]
    );
    assert!(env.contains("ANTHROPIC_MODEL=m") && !env.contains("NODE_OPTIONS"));
    assert_lacks(&world.read("../home/args"), "touch");
    assert_has(
        &world.read("../home/stdin"),
        r#""content":"$(touch x) @.env"},"client_composed":true"#,
    );
    assert_eq!(
        ["folder", "modes", "settings.json"].map(|name| world.read(&format!("../home/{name}"))),
        ["", "-rw-------\n", r#"{"apiKeyHelper":"helper"}"#]
    );
    world.assert_nothing_left();

    let clouds = [
        "AWS_SECRET_ACCESS_KEY",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AZURE_FEDERATED_TOKEN_FILE",
    ];
    for name in clouds {
        world.set(name, "some-value");
    }
    for (route, cloud) in [
        ("BEDROCK", 0),
        ("MANTLE", 0),
        ("ANTHROPIC_AWS", 0),
        ("VERTEX", 1),
        ("ANTHROPIC_GOOGLE_CLOUD", 1),
        ("FOUNDRY", 2),
    ] {
        let switch = format!("CLAUDE_CODE_USE_{route}");
        world.set(&switch, "1");
        world.envelope("probe why --backend claude-code");
        let env = world.read("../home/env");
        let passed: Vec<_> = clouds
            .into_iter()
            .filter(|name| env.contains(name))
            .collect();
        assert_eq!(passed, [clouds[cloud]], "{route}");
        world.env.remove(&switch);
    }

    // Settings that cannot be read may name the gateway that the code must go to.
    world.write("../home/.claude/settings.json", r#"{"env": "#);
    let envelope = world.envelope("probe why --backend claude-code");
    assert_ends(&envelope, "error", "settings.json is not JSON");
}

#[test]
fn an_extra_tool_or_a_foreign_call_that_works_is_a_violation() {
    assert_ends(
        &on(&format!(
            "{}; sleep 100",
            init(&[&TOOLS[..], &["Bash"]].concat(), "2.1.358")
        )),
        "violation",
        "Bash",
    );
    let used = json!({"type": "assistant", "message": {"id": "m", "content": [{"type": "tool_use", "id": "t", "name": "Write", "input": {}}]}});
    let worked = json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t"}]}});
    assert_ends(
        &on(&format!(
            "{}; echo '{used}'; echo '{worked}'; sleep 100",
            init(&TOOLS, "2.1.358")
        )),
        "violation",
        "ran its own tool Write",
    );
}

#[test]
fn its_endings_map_onto_ours() {
    assert_ends(
        &on(&result(
            r#""subtype":"success","is_error":true,"api_error_status":401,"result":"Bad key""#,
        )),
        "error",
        "claude auth login",
    );
    assert_ends(
        &on(&result(r#""subtype":"error_max_turns","is_error":true"#)),
        "budget_exceeded",
        "--max-turns",
    );
    assert_ends(
        &on(&result(
            r#""subtype":"error_max_budget_usd","is_error":true"#,
        )),
        "budget_exceeded",
        "--max-usd",
    );
    assert_ends(&on(&init(&TOOLS, "2.1.100")), "refused", "claude update");
    assert_ends(
        &on("echo \"error: unknown option '--restricted'\" >&2; exit 1"),
        "refused",
        "too old",
    );
    assert_ends(
        &on("echo oops >&2; exit 7"),
        "error",
        "(exit status 7): oops",
    );
    assert_ends(
        &on("setsid sleep 100 > /dev/null 2>&1 & sleep 0.1; kill -SEGV $$"),
        "error",
        "signal 11",
    );
    assert_ends(&on("yes"), "error", "floods");
    assert_ends(&on("cat /dev/zero"), "error", "floods");

    let mut world = World::new();
    world.program(
        "claude",
        "[ \"$1\" = --version ] && echo '2.1.200 (Claude Code)' || touch ~/asked",
    );
    assert_ends(
        &world.envelope("probe @.env --backend claude-code"),
        "refused",
        "too old",
    );
    assert!(!world.exists("../home/asked"));
    world.set("PATH", world.outside("tmp").display());
    assert_ends(
        &world.envelope("probe why --backend claude-code"),
        "refused",
        "npm install -g @anthropic-ai/claude-code",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_or_a_signal_ends_the_whole_process_tree() {
    use rustix::process::Signal;

    let stubborn = || {
        let world = World::new();
        let script =
            "trap '' TERM INT; (setsid sleep 1000 &); sleep 1000 & touch ~/started; yes noise >&2";
        world.program("claude", script);
        world
    };
    with_enough_seconds(|seconds| {
        let world = stubborn();
        let line = format!("probe why --backend claude-code --timeout {seconds}");
        assert_eq!(world.envelope(&line)["status"], "timeout");
        world.assert_nothing_left();
        world.exists("../home/started")
    });
    for sent in [Signal::INT, Signal::TERM] {
        let world = stubborn();
        let child = world
            .command("probe why --backend claude-code --json")
            .spawn()
            .unwrap();
        wait_until("it starts", || world.exists("../home/started"));
        signal(&child, sent);
        assert_eq!(finish(child).envelope()["status"], "interrupted");
        world.assert_nothing_left();
    }
}

fn agent(script: &str, settings: &str) -> World {
    let world = World::with(&[
        ("secret-plan.txt", "canary"),
        ("../home/diary.txt", "canary"),
        ("../home/.my/auth.json", "{\"token\":1}"),
    ]);
    world.program("my-agent", script);
    world.config(&format!(
        "[backends.agent]\ncommand = [\"my-agent\", \"{{relay}}\", \"{{socket}}\"]\n{settings}"
    ));
    world
}

#[test]
fn any_agent_reaches_the_workspace_through_the_gate_and_in_no_other_way() {
    needs_sandbox!();
    let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}});
    let read = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read_file", "arguments": {"path": "open.txt"}}});
    let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let script = format!(
        "ls -A; cat $W/secret-plan.txt $W/../home/diary.txt; touch $W/x; env; (echo '{hello}'; echo '{ready}'; echo '{read}'; \
         until grep -qs '\"id\":1' ~/out; do sleep 0.05; done) | $1 relay $2 > ~/out; cat ~/out"
    );
    let mut world = agent(&script, "pass_env = [\"W\"]");
    world.write("open.txt", "through the gate");
    world.set("W", world.path("").display());
    world.set("OTHER_API_KEY", "canary");
    let envelope = world.envelope("probe why --backend agent");
    assert_has(&envelope["output"], "through the gate");
    assert_lacks(&envelope, "canary");
    assert!(!world.exists("x"));
    assert_ends(
        &world.envelope("probe why --backend agent --max-usd 1"),
        "refused",
        "clause budget",
    );
    world
        .run("explain probe --backend agent")
        .exits(0)
        .says("Outside our control\n- The program has the network");
}

#[test]
fn a_refreshed_login_is_kept_even_if_the_run_is_cut_short() {
    needs_sandbox!();
    let refresh = "cd ~/.my; grep -q 1 auth.json && echo '{\"token\":2}' > new && mv new auth.json; sleep 100";
    let world = agent(refresh, "login = [\".my/auth.json\"]");
    with_enough_seconds(|seconds| {
        let line = format!("probe why --backend agent --timeout {seconds}");
        assert_eq!(world.envelope(&line)["status"], "timeout");
        world.read("../home/.my/auth.json") == "{\"token\":2}\n"
    });
    world.assert_nothing_left();

    for damage in [
        "echo '{\"tok' > ~/.my/auth.json",
        "ln -sf /etc/passwd ~/.my/auth.json",
        "rm ~/.my/auth.json",
    ] {
        let world = agent(
            &format!("{damage}; echo done"),
            "login = [\".my/auth.json\"]",
        );
        assert_ends(
            &world.envelope("probe why --backend agent"),
            "error",
            "done",
        );
        assert_eq!(world.read("../home/.my/auth.json"), "{\"token\":1}");
    }
}

#[test]
fn an_agent_that_crashes_floods_or_says_nothing_is_not_a_success() {
    needs_sandbox!();
    for (script, status, text) in [
        ("echo oops >&2; exit 9", "error", "(exit status 9): oops"),
        ("yes", "error", "more than the limit"),
        ("echo I have no tools.", "error", "never connected"),
    ] {
        let world = agent(script, "");
        assert_ends(&world.envelope("probe why --backend agent"), status, text);
        world.assert_nothing_left();
    }
}

#[test]
fn a_claude_inside_the_workspace_is_not_started() {
    let mut world = World::with(&[("tools/claude", "#!/bin/sh")]);
    world.chmod("tools/claude", 0o755);
    world.set("PATH", world.path("tools").display());
    world
        .run("probe why --backend claude-code")
        .exits(2)
        .says("not on PATH");
}
