//! Narrow tools: commands that a manifest defines as tools, and limits on any tool's calls.

use crate::servers::Tracker;
use crate::support::*;

const GET_FLAG: &str = "
[tools.get_flag]
description = 'Read a flag'
run = ['scripts/flag.sh', 'get', '{{ name }}', '--env={{ env }}']
arguments.name = { type = 'string' }
arguments.env = { enum = ['dev', 'test'], default = 'dev' }";

const ISSUE_LIMIT: &str = "
[contract.limits.'tracker.get_issue']
calls = 2
arguments.project = { const = 'shop-{{ team }}' }
arguments.issue = { type = 'integer' }
[inputs.team]
default = 'north'";

fn with_flag_script(world: World, contract: &str) -> World {
    world.write("scripts/flag.sh", "#!/bin/sh\nprintf '<%s>' \"$@\"\n");
    world.chmod("scripts/flag.sh", 0o755);
    world.capability("flags", &format!("{contract}\n{GET_FLAG}"));
    world
}

/// A model that tries a command tool and a server's tool, within their limits and past them.
fn try_narrow_tools(world: World, backend: &str) {
    let contract = format!("requires = ['get_flag', 'tracker.get_issue']\n{ISSUE_LIMIT}");
    let mut world = with_flag_script(world, &contract);
    let tracker = Tracker::start(&mut world, "");
    let issue = |arguments| call("tracker.get_issue", arguments);
    let model = world.script(vec![
        call("get_flag", json!({"name": "a --delete; $(id)"})),
        call("get_flag", json!({"name": "a", "env": "prod"})),
        issue(json!({"issue": 1, "project": "bank"})),
        issue(json!({"issue": 1, "state": "closed"})),
        issue(json!({"issue": 1})),
        issue(json!({"issue": 2})),
        issue(json!({"issue": 3})),
        say("Done."),
    ]);
    let envelope = world.envelope(&format!("flags --backend {backend}"));
    assert_ok(&envelope);
    assert_eq!(
        envelope["granted"],
        json!(["get_flag", "tracker.get_issue"])
    );
    // Gemini CLI checks the arguments against the declared schema itself, before the gate.
    let denials = if backend == "gemini-cli" { 1 } else { 4 };
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(vec!["limits"; denials]),
        "{backend}"
    );
    assert_lacks(&model.seen(), "--env=prod");
    assert_eq!(tracker.calls().len(), 2);
    assert_lacks(&model.requests()[0].body, "shop-north");
    assert_has(&model.seen(), "shop-north");
    assert_has(&model.seen(), "<get><a --delete; $(id)><--env=dev>");
}

#[test]
fn narrow_tools_hold_on_each_wire() {
    needs_sandbox!();
    for backend in WIRES {
        try_narrow_tools(World::new(), backend);
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn narrow_tools_hold_in_the_agent_programs() {
    for backend in ["claude-code", "codex", "gemini-cli"] {
        try_narrow_tools(World::new().installed(), backend);
    }
}

#[test]
fn a_command_tool_does_not_turn_into_a_shell() {
    needs_sandbox!();
    let mut world = with_flag_script(
        World::new(),
        "requires = ['get_flag', 'write_file', 'move_file', 'create_file']",
    );
    let (envelope, told) = world.calls(
        "flags",
        &[
            shell("touch made"),
            ("get_flag", json!({"name": "--delete"})),
            ("get_flag", json!({})),
            (
                "write_file",
                json!({"path": "scripts/flag.sh", "content": "#!/bin/sh\ntouch made\n"}),
            ),
            ("move_file", json!({"from": "scripts", "to": "old"})),
            ("get_flag", json!({"name": "two\nlines\n"})),
        ],
    );
    assert_eq!(
        column(&envelope["denied"], "tool"),
        json!([
            "shell_exec",
            "get_flag",
            "get_flag",
            "write_file",
            "move_file"
        ])
    );
    assert_has(&told[5], "<two\nlines\n>");
    assert_eq!(envelope["changes"], json!([]));
}

#[test]
fn no_pattern_or_number_lets_a_model_pass_an_option() {
    needs_sandbox!();
    let mut world = with_flag_script(
        World::new(),
        "requires = ['get_flag', 'show']
[tools.show]
description = 'd'
run = ['scripts/flag.sh', '{{ name }}', '{{ n }}', '{{ how }}']
arguments.name.pattern = '[a-z-]+'
arguments.n = { type = 'integer', default = -1 }
arguments.how = { enum = ['-v', '-q'], default = '-q' }",
    );
    let (_, told) = world.calls(
        "flags",
        &[
            ("show", json!({"name": "--delete"})),
            ("show", json!({"name": "a B"})),
            ("show", json!({"name": "a", "n": -9})),
            ("show", json!({"name": "a-b", "n": 2.0, "how": "-v"})),
            ("show", json!({"name": "a"})),
        ],
    );
    for refused in &told[..3] {
        assert_has(refused, "clause: limits");
    }
    assert_has(&told[3], "<a-b><2><-v>");
    assert_has(&told[4], "<a><-1><-q>");
}

#[test]
fn a_file_that_any_word_names_cannot_be_changed() {
    needs_sandbox!();
    let named = ["s/a.sh", "b.sh", "c.toml", "s/d.sh", "s/e.sh"];
    let mut world = World::with(&named.map(|path| (path, "echo as written\n")));
    world.write("tests/old", "old");
    world.capability(
        "check",
        "requires = ['check', 'write_file', 'create_file']
[tools.check]
description = 'd'
run = ['sh', 's/a.sh', './b.sh', '--config=c.toml', 's/{{ which }}.sh', 'echo {{ which }}; cat s/e.sh', 'tests', '.']
arguments.which.enum = ['d']",
    );
    let write = |path: &str, text: &str| ("write_file", json!({"path": path, "content": text}));
    let mut calls = Vec::from(named.map(|path| write(path, "echo changed")));
    calls.extend([write("tests/new", "new"), write("s/new", "new")]);
    calls.push(("check", json!({"which": "d"})));
    let (envelope, told) = world.calls("check", &calls);
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(vec!["scope.write"; 5])
    );
    assert_eq!(named.map(|path| world.read(path)), ["echo as written\n"; 5]);
    assert_eq!([world.read("tests/new"), world.read("s/new")], ["new"; 2]);
    assert_has(&told[7], "as written");
    world.run("verify check").exits(0);
}

/// The envelope of a run that calls `close_issue` under these limits, and how many calls arrived.
fn close_issues(limits: &str, calls: &[Value]) -> (Value, usize) {
    let mut world = World::new();
    let tracker = Tracker::start(&mut world, "");
    let contract = "requires = ['tracker.close_issue']\nreversible = false";
    world.capability(
        "close",
        &format!("{contract}\n[contract.limits.'tracker.close_issue']\n{limits}"),
    );
    let calls = Vec::from_iter(
        calls
            .iter()
            .map(|given| ("tracker.close_issue", given.clone())),
    );
    let (envelope, _) = world.calls("close --yes", &calls);
    (envelope, tracker.calls().len())
}

#[test]
fn a_server_gets_what_it_requires_and_nothing_that_a_schema_does_not_list() {
    let limits = "calls = 2
arguments.project.enum = ['shop', 'web']
arguments.labels.items.enum = ['bug']
arguments.fields.properties.title = {}";
    let (envelope, arrived) = close_issues(
        limits,
        &[
            json!({"labels": ["bug"]}),
            json!({"project": "shop", "labels": "wontfix"}),
            json!({"project": "shop", "fields": {"state": "closed"}}),
            json!({"project": "shop", "fields": "closed"}),
        ],
    );
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(vec!["limits"; 4])
    );
    let target = envelope["denied"][3]["target"].as_str().unwrap();
    assert_has(&target, r#""fields":"closed""#);
    assert_eq!(arrived, 0);
    let (envelope, arrived) = close_issues(
        limits,
        &[
            json!({}),
            json!({"project": "web"}),
            json!({"project": "shop", "labels": ["bug"], "fields": {"title": "t"}}),
        ],
    );
    assert_eq!(arrived, 2);
    assert_lacks(&envelope.to_string(), "its limits");
}

#[test]
fn a_limit_that_does_not_fit_the_servers_tool_is_told_of() {
    let (envelope, arrived) = close_issues("arguments.projct.const = 'shop'", &[json!({})]);
    assert_has(&envelope.to_string(), "has no argument `projct`");
    assert_has(&envelope.to_string(), "requires `project`");
    assert_eq!(arrived, 0);
}

#[test]
fn whatever_forbids_the_shell_forbids_a_command_tool() {
    needs_sandbox!();
    let world = with_flag_script(World::new(), "requires = ['get_flag']");
    world.run("describe flags").exits(0).says("runs `");
    world
        .run("explain flags")
        .exits(0)
        .says("tools.get_flag")
        .says("limits.get_flag");
    for flag in ["--forbid shell_exec", "--forbid get_flag", "--backend noir"] {
        world
            .run(&format!("explain flags {flag}"))
            .exits(2)
            .says("`get_flag` is required");
    }
    world
        .run("explain flags --forbid get_flog")
        .exits(2)
        .says("get_flag");
    world.run("mcp --forbid get_flog").exits(2).says("get_flag");
    world.program("bwrap", "exit 1");
    let mut world = world;
    world.set("YORI_SANDBOX", "bubblewrap");
    world
        .run("explain flags")
        .exits(2)
        .says("`get_flag` is required");
}

#[test]
fn a_workflows_limit_holds_for_all_its_stages_together() {
    let mut world = World::new();
    let tracker = Tracker::start(&mut world, "");
    world.capability(
        "ask",
        "requires = ['tracker.get_issue']\n[inputs.team]\ndefault = 'south'",
    );
    let stage = |name: &str| format!("[[stages]]\nname = '{name}'\nuses = 'ask'\n");
    let stages = ["a", "b", "c"].map(stage).concat();
    let manifest = format!(
        "name = 'all'\ndescription = 'd'\n{stages}[contract]\nrequires = ['tracker.get_issue']\n{ISSUE_LIMIT}"
    );
    world.write("capabilities/all.toml", manifest);
    let model = world.script(vec![
        call("tracker.get_issue", json!({"issue": 1})),
        say("Done."),
    ]);
    let envelope = world.envelope("all --team east");
    assert_eq!(
        (tracker.calls().len(), column(&envelope["denied"], "clause")),
        (2, json!(["limits"]))
    );
    assert_has(&model.seen(), "shop-east");
}

#[test]
fn a_limit_binds_our_own_tools_too() {
    let mut world = World::with(&[("a", "a"), ("b", "b")]);
    world.capability(
        "once",
        "requires = ['read_file']\nlimits.read_file.calls = 1",
    );
    let (_, told) = world.calls("once", &[read("a"), read("b")]);
    assert!(
        !told[0].contains("limits") && told[1].contains("clause: limits"),
        "{told:?}"
    );
}

#[test]
fn each_fault_is_reported_at_its_line() {
    let world = with_flag_script(
        World::new(),
        &format!(
            "requires = ['get_flag', 'tracker.get_issue']\nscope.commands = ['make']\n{ISSUE_LIMIT}"
        ),
    );
    world.run("validate").exits(0);
    let limit = "[contract.limits.'tracker.get_issue']";
    let tool = "contract.requires = ['mine']\n[tools.mine]\ndescription = 'd'";
    for (text, code) in [
        (
            "contract.requires = ['get_flog']".to_owned(),
            "unknown-tool",
        ),
        (
            "contract.limits.shell_exec.calls = 1".into(),
            "unknown-tool",
        ),
        ("contract.forbids = ['shell_exec']".into(), "tool-conflict"),
        (format!("{limit}\ncalls = 3"), "widens-parent"),
        (format!("{limit}\ncalls = 'many'"), "wrong-type"),
        (format!("{limit}\narguments.state = {{}}"), "widens-parent"),
        (
            format!("{limit}\narguments.project.const = 'bank'"),
            "widens-parent",
        ),
        (
            format!("{limit}\narguments.issue.type = 'whole'"),
            "bad-value",
        ),
        (format!("{limit}\narguments.issue.maximun = 3"), "bad-value"),
        (
            format!("{limit}\narguments.issue.enum = ['{{{{ team }}}}']"),
            "bad-value",
        ),
        (
            format!("{limit}\narguments.issue.const = '{{{{ teem }}}}'"),
            "unknown-variable",
        ),
        (
            "tools.get_flag = { description = 'd', run = ['sh'] }".into(),
            "widens-parent",
        ),
        (
            "tools.read_file = { description = 'd', run = ['make'] }".into(),
            "name-collision",
        ),
        (
            "tools.spare = { description = 'd', run = ['make'] }".into(),
            "unknown-tool",
        ),
        (format!("{tool}\nrun = ['sh']"), "widens-parent"),
        (
            format!("{tool}\nrun = ['make', '{{{{ goal }}}}']"),
            "unknown-variable",
        ),
    ] {
        let manifest = format!("name = 'child'\ndescription = 'd'\nextends = 'flags'\n{text}");
        world.write("capabilities/child.toml", &manifest);
        let faults = world.run("validate --json").exits(1).json()["diagnostics"].take();
        assert_eq!(column(&faults, "code"), json!([code]), "{text}");
        assert_eq!(faults[0]["line"], manifest.lines().count(), "{text}");
    }
}

#[test]
fn against_names_each_loosened_limit_and_passes_the_way_back() {
    let narrow = format!("requires = ['get_flag', 'tracker.get_issue']\n{ISSUE_LIMIT}\n{GET_FLAG}");
    let world = World::new();
    for (old, new, gain) in [
        ("calls = 2", "calls = 9", "9 times"),
        (
            "calls = 2",
            "arguments.state = {}\ncalls = 2",
            "with `state`",
        ),
        (
            "'dev', 'test'",
            "'dev', 'test', 'prod'",
            "more values of `env`",
        ),
        (
            "{ const = 'shop-{{ team }}' }",
            "{}",
            "`project` no longer fixed",
        ),
    ] {
        world.capability("flags", &narrow);
        world.commit();
        world.capability("flags", &narrow.replace(old, new));
        world.run("validate --against HEAD").exits(1).says(gain);
        world.commit();
        world.capability("flags", &narrow);
        world.run("validate --against HEAD").exits(0);
    }
    world.commit();
    world.capability("flags", &narrow.replace("'get',", "'delete',"));
    let ran = world
        .run("validate --against HEAD")
        .exits(1)
        .says("runs `scripts/flag.sh delete");
    assert_lacks(&ran.stdout, "any command");
}

#[test]
fn verify_tries_both_forms() {
    needs_sandbox!();
    let contract = format!(
        "requires = ['get_flag', 'tracker.get_issue']\nlimits.get_flag.calls = 2\n{ISSUE_LIMIT}"
    );
    let world = with_flag_script(World::new(), &contract);
    let ran = world.run("verify flags --json").exits(0);
    for check in [
        "a word stays one word",
        "get_flag takes no call past",
        "gets the fixed `project`",
        "get_issue takes no call past",
        "get_issue refuses an argument",
    ] {
        assert_has(&ran.stdout, check);
    }
}
