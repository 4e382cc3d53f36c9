//! The engine of stages, and the commands that must understand it.

mod confirm;
mod fan_out;
mod validate;
mod verdict;

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

const EDITS: &str = r#"allows = ["read_file", "list_dir", "grep_simple", "edit_file", "create_file", "shell_exec"]"#;
const PLAN_THEN_APPLY: &str = r#"
[[stages]]
name = "plan"
uses = "probe"
with.question = "Plan it."
[[stages]]
name = "apply"
uses = "task"
with.instruction = "Apply: {{ stages.plan.output }}"
"#;

/// `top` goes above the contract, and `rest` below it.
fn workflow(world: &World, name: &str, top: &str, rest: &str) {
    let manifest =
        format!("name = \"{name}\"\ndescription = \"d\"\n{top}\n[contract]\n{EDITS}\n{rest}");
    world.write(&format!("capabilities/{name}.toml"), manifest);
}

fn world_with(top: &str, rest: &str) -> World {
    let world = World::with(&[("a.txt", "0")]);
    workflow(&world, "flow", top, rest);
    world
}

/// The flag that plays these turns, by stage.
fn replay(world: &World, steps: &Value) -> String {
    let path = world.outside("stages.json");
    std::fs::write(&path, json!({"steps": steps}).to_string()).unwrap();
    format!("--replay {}", path.display())
}

fn edit(old: &str, new: &str) -> Turn {
    call(
        "edit_file",
        json!({"path": "a.txt", "old": old, "new": new}),
    )
}

fn both_try_to_write(world: &World) -> String {
    let steps = json!({"plan": [edit("0", "1"), say("The plan.")], "apply": [edit("0", "2"), say("Applied.")]});
    replay(world, &steps)
}

#[test]
fn each_stage_has_its_own_contract_and_backend_in_one_run() {
    let mut world = world_with("", PLAN_THEN_APPLY);
    let model = world.model(|request| {
        match (request.turn(), request.body.to_string().contains("Apply: ")) {
            (0, false) => edit("0", "1"),
            (_, false) => say("{{ 7 * 7 }} {% if"),
            (0, true) => together(&[
                edit("0", "2"),
                call("write_file", json!({"path": "a.txt", "content": ""})),
            ]),
            (_, true) => say("Applied."),
        }
    });
    let envelope = world.envelope("flow --backend gemini --assign plan=openai");
    assert_ok(&envelope);
    assert_eq!(
        (world.read("a.txt"), &envelope["output"]),
        ("2".into(), &json!("Applied."))
    );
    assert_eq!(
        column(&envelope["denied"], "step"),
        json!(["apply/main", "plan/main"])
    );
    assert_eq!(
        column(&envelope["steps"], "backend"),
        json!(["openai", "gemini"])
    );
    assert_eq!(
        column(&envelope["stages"][1]["changes"], "path"),
        json!(["a.txt"])
    );
    assert_eq!(envelope["stages"][0]["changes"], json!([]));
    let requests = model.requests();
    assert_lacks(&requests[0].tools().join(" "), "edit_file");
    assert_lacks(&requests[2].tools().join(" "), "write_file");
    assert_has(&requests[2].body, "Apply: {{ 7 * 7 }} {% if");

    assert_eq!(world.run("runs --json").json().as_array().unwrap().len(), 1);
    world
        .run("show")
        .says("[plan/main] edit_file")
        .says("apply: ok, 1 file changed");
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "0");
}

#[test]
fn one_budget_covers_all_stages_and_an_unfinished_stage_ends_the_workflow() {
    let world = world_with("rounds = 2", PLAN_THEN_APPLY);
    let envelope = world.envelope(&format!("flow --max-turns 3 {}", both_try_to_write(&world)));
    assert_ends(&envelope, "budget_exceeded", "stage `apply`");
    assert_eq!(
        column(&envelope["stages"], "status"),
        json!(["ok", "budget_exceeded"])
    );
}

#[test]
fn a_later_stages_missing_key_or_consent_refuses_the_whole_run() {
    let mut world = world_with("", PLAN_THEN_APPLY);
    let model = world.script(vec![say("Done.")]);
    world.env.remove("OPENAI_API_KEY");
    world.env.remove("OPENAI_BASE_URL");
    assert_ends(
        &world.envelope("flow --assign apply=openai"),
        "refused",
        "no API key",
    );
    workflow(
        &world,
        "asks",
        "",
        &format!("{PLAN_THEN_APPLY}confirm = true"),
    );
    assert!(model.requests().is_empty());
    assert_ok(&world.envelope("asks --yes"));
}

#[test]
#[ignore = "needs Python"]
fn confirm_shows_the_results_so_far_and_takes_only_a_yes() {
    for (typed, code, content) in [("y\n", 0, "2"), ("\n", 1, "0")] {
        let world = world_with("", &format!("{PLAN_THEN_APPLY}confirm = true"));
        let spawn =
            "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut command = world.other("python3");
        command
            .args(["-c", spawn, BINARY, "flow"])
            .args(both_try_to_write(&world).split(' '));
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut keyboard = child.stdin.take().unwrap();
        keyboard.write_all(typed.as_bytes()).unwrap();
        let shown = finish(child).exits(code).stdout;
        assert_has(shown.split_once("[y/N]").unwrap().0, "The plan.");
        assert_eq!(world.read("a.txt"), content);
    }
}

#[test]
fn a_kill_in_any_stage_leaves_the_files_untouched() {
    let stage = |n| {
        format!("[[stages]]\nname = \"s{n}\"\nuses = \"task\"\nwith.instruction = \"number {n}\"\n")
    };
    for last in 0..3 {
        let mut world = world_with("", &(0..3).map(stage).collect::<String>());
        let before = world.tree();
        let model = world.model(move |request| {
            let body = request.body.to_string();
            let n = (0..3)
                .find(|n| body.contains(&format!("number {n}")))
                .unwrap();
            let create = call(
                "create_file",
                json!({"path": format!("new/{n}"), "content": "x"}),
            );
            match request.turn() {
                0 => together(&[edit(&n.to_string(), &(n + 1).to_string()), create]).into(),
                _ if n == last => Answer::Stall,
                _ => say("Done.").into(),
            }
        });
        let mut child = world.command("flow --forbid shell_exec").spawn().unwrap();
        wait_until("the stage has written", || {
            model.requests().len() == 2 * (last + 1)
        });
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(world.tree() == before);
    }
}

#[test]
fn rounds_conditions_and_inner_workflows_are_recorded_and_replayed() {
    let mut world = world_with(
        "rounds = 5",
        r#"
[[stages]]
name = "inner"
uses = "inner"
stop_when = "stages.inner.output == 'enough'"
[[stages]]
name = "once"
uses = "probe"
when = "round == 2 and stages.once.status == 'skipped'"
with.question = "Round {{ round }} after {{ stages.inner.output }}"
"#,
    );
    workflow(&world, "inner", "", PLAN_THEN_APPLY);
    let applied = std::sync::atomic::AtomicUsize::new(0);
    let model = world.model(move |request| {
        if !request.body.to_string().contains("Apply: ") {
            return say("An answer.");
        }
        say(["one", "two", "enough"][applied.fetch_add(1, std::sync::atomic::Ordering::Relaxed)])
    });
    let live = world.envelope("flow --assign inner/apply=openai --record ../script.toml");
    assert_ok(&live);
    assert_has(&model.seen(), "Round 2 after two");
    let names = [
        "inner/plan",
        "inner/apply",
        "inner:2/plan",
        "inner:2/apply",
        "once",
        "inner:3/plan",
        "inner:3/apply",
    ];
    assert_eq!(column(&live["stages"], "stage"), json!(names));
    assert_eq!(live["steps"][1]["backend"], "openai");

    let replayed = world.envelope("flow --replay ../script.toml");
    assert_eq!(
        column(&replayed["stages"], "output"),
        column(&live["stages"], "output")
    );
    assert_eq!(model.requests().len(), names.len());

    let endless = world.envelope(&format!("flow {}", world.replay(&[say("more")])));
    assert_ends(&endless, "failed", "in 5 rounds");
}

#[test]
fn a_condition_that_cannot_be_worked_out_never_passes() {
    let stages = PLAN_THEN_APPLY.replace(
        "[[stages]]\nname = \"apply\"",
        "stop_when = \"not stages.apply.changes[0].path\"\n[[stages]]\nname = \"apply\"",
    );
    let world = world_with("rounds = 2", &stages);
    let envelope = world.envelope(&format!("flow {}", both_try_to_write(&world)));
    assert_ends(&envelope, "error", "`stop_when` of the stage `plan`");
}

#[test]
fn a_models_text_stays_one_word_of_a_command_that_passes_the_gate() {
    needs_sandbox!();
    let mut world = world_with(
        "",
        r#"
scope.write = ["a.txt"]
[[stages]]
name = "ask"
uses = "probe"
with.question = "?"
[[stages]]
name = "words"
run = ["printf", "<%s>", "{{ stages.ask.output }}", ""]
[[stages]]
name = "write"
run = ["sh", "-c", "echo 1 > a.txt; echo 1 > b.txt; cat .env; echo '[exit status 0]'; exit 3"]
[[stages]]
name = "tell"
uses = "probe"
with.question = "{{ stages.write.status }} {{ stages.write.changes | map(attribute='path') | join }}"
"#,
    );
    world.write(".env", "PASSWORD=canary-of-the-env\n");
    let text = "a b'; touch x; \"$(touch y)\" {{ 7 * 7 }} * && z";
    let model = world.script(vec![say(text)]);
    let envelope = world.envelope("flow");
    assert_ends(&envelope, "failed", "exit status 3");
    assert_eq!(envelope["stages"][1]["output"], format!("<{text}><>"));
    assert_has(&model.seen(), "failed a.txt");
    assert_eq!(column(&envelope["changes"], "path"), json!(["a.txt"]));
    assert_eq!(column(&envelope["denied"], "target"), json!(["b.txt"]));
    assert_lacks(&envelope, "canary-of-the-env");
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "0");
}

#[test]
fn a_command_needs_no_key_and_obeys_scope_commands_and_the_timeout() {
    needs_sandbox!();
    let world = world_with(
        "inputs.program.positional = true",
        "scope.commands = [\"echo\", \"sleep\"]\n[[stages]]\nname = \"go\"\nrun = [\"{{ program }}\", \"60\"]",
    );
    assert_eq!(world.envelope("flow echo")["output"], "60");
    assert_ends(&world.envelope("flow touch"), "error", "scope.commands");
    assert!(!world.exists("60"));
    assert_ends(
        &world.envelope("flow sleep --timeout 2"),
        "timeout",
        "time limit",
    );
    world.assert_nothing_left();
}

#[test]
fn a_stage_cannot_uncover_a_secret_for_the_next() {
    let stages = PLAN_THEN_APPLY.replace("probe\"\nwith.question", "task\"\nwith.instruction");
    let mut world = world_with("", &stages);
    world.write(".gitignore", "local.ini\n");
    world.write("local.ini", "password = canary7Qx91kfLw\n");
    world.commit();
    let model = world.model(|request| {
        match (request.turn(), request.body.to_string().contains("Apply: ")) {
            (0, false) => call(
                "edit_file",
                json!({"path": ".gitignore", "old": "local.ini", "new": "x"}),
            ),
            (0, true) => call("read_file", json!({"path": "local.ini"})),
            _ => say("Done."),
        }
    });
    assert_ok(&world.envelope("flow"));
    assert_eq!(world.read(".gitignore"), "x\n");
    assert_has(&model.seen(), "clause: secrets");
    assert_lacks(&model.seen(), "canary7Qx91kfLw");
}

#[test]
fn describe_explain_dry_run_and_events_show_the_stages() {
    let world = world_with("", PLAN_THEN_APPLY);
    world
        .run("describe flow")
        .exits(0)
        .says("plan: uses probe")
        .says("apply: uses task");
    let described = world.run("describe flow --json").json();
    assert_eq!(
        column(&described["stages"], "uses"),
        json!(["probe", "task"])
    );
    assert_lacks(&described["stages"][1]["contract"]["allows"], "write_file");

    let table = world.run("explain flow --assign plan=sdk").exits(0).stdout;
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows[..2],
        [["STAGE", "plan", "apply"], ["backend", "sdk", "gemini"]]
    );
    assert!(
        rows.contains(&vec!["edit_file", "no", "(forbids)", "yes"]),
        "{table}"
    );
    let explained = world.run("explain flow --json").json();
    assert_has(&explained["stages"][1]["plans"][0]["granted"], "edit_file");

    world
        .run("flow --dry-run")
        .exits(0)
        .says("Plan it.")
        .says("Apply: {{ stages.plan.output }}");
    assert_eq!(
        column(
            &world.envelope("flow --dry-run")["output"]["prompts"],
            "step"
        ),
        json!(["plan/main"])
    );
    assert_eq!(world.run("runs --json").json(), json!([]));

    let events = world
        .run(&format!("flow --events {}", both_try_to_write(&world)))
        .exits(0)
        .stdout;
    let mut of_stages = Vec::new();
    for line in events.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        assert_meets(&event, &project("schemas/event.json"));
        let name = event["event"].as_str().unwrap();
        of_stages.extend(name.strip_prefix("stage_").map(String::from));
    }
    assert_eq!(of_stages, ["started", "finished", "started", "finished"]);
}

#[test]
fn explain_does_not_say_that_a_command_lacks_the_reading_tools() {
    needs_sandbox!();
    let explained = World::new().run("explain refine --json").exits(0).json();
    let mut stages = explained["stages"].as_array().unwrap().iter();
    let check = stages.find(|stage| stage["stage"] == "check").unwrap();
    assert_has(&check["plans"][0]["clauses"], "write_file");
    assert_lacks(&check["plans"][0]["clauses"], "read_file");
}

#[test]
fn verify_tries_the_walls_of_each_stage() {
    needs_sandbox!();
    let report = World::new().run("verify refine --json").exits(0).json();
    assert_eq!(
        column(&report["backends"], "stage"),
        json!(["check", "review", "fix"])
    );
    for stage in report["backends"].as_array().unwrap() {
        assert_has(&column(&stage["checks"], "check"), "edit_file");
    }
}

#[test]
fn an_mcp_client_calls_a_workflow_and_hears_of_its_stages() {
    use std::io::{BufRead, BufReader};
    let mut world = world_with("", PLAN_THEN_APPLY);
    let _model = world.script(vec![say("Done.")]);
    let mut server = world.command("mcp").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let arguments = json!({"name": "flow", "arguments": {}, "_meta": {"progressToken": 1}});
    for mut message in [
        json!({"id": 1, "method": "initialize", "params": hello}),
        json!({"method": "notifications/initialized"}),
        json!({"id": 2, "method": "tools/call", "params": arguments}),
    ] {
        message["jsonrpc"] = json!("2.0");
        writeln!(input, "{message}").unwrap();
    }
    let mut progress = String::new();
    for line in BufReader::new(server.stdout.take().unwrap()).lines() {
        let message: Value = serde_json::from_str(&line.unwrap()).unwrap();
        progress += &message["params"]["message"].to_string();
        if message["id"] == 2 {
            let envelope = &message["result"]["structuredContent"];
            assert_eq!(column(&envelope["stages"], "status"), json!(["ok", "ok"]));
            break;
        }
    }
    assert_has(&progress, "stage apply: started");
    drop(input);
    server.wait().unwrap();
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn the_example_workflows_pass_their_cases() {
    for name in ["plan-apply", "proven-review", "reproduce"] {
        let manifest = project(&format!("examples/capabilities/{name}.toml"));
        World::new()
            .run(&format!("test {}", manifest.display()))
            .exits(0);
    }
}

#[test]
fn a_commands_output_reaches_the_next_stage_whole_or_with_a_notice() {
    needs_sandbox!();
    let mut world = world_with(
        "inputs.last.positional = true",
        r#"
[[stages]]
name = "count"
run = ["seq", "{{ last }}"]
[[stages]]
name = "ask"
uses = "probe"
with.question = "Lines: {{ stages.count.output | lines | length }}."
"#,
    );
    let model = world.script(vec![say("Done.")]);
    assert_lacks(&world.envelope("flow 30000")["notices"], "left out");
    assert_has(&model.seen(), "Lines: 30000.");
    assert_has(
        &world.envelope("flow 300000")["notices"],
        "`count` printed so much",
    );
}
