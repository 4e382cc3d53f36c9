//! What a contract becomes on a backend, as `explain`, `verify` and a dry run show it.

use crate::support::*;

#[test]
fn explain_names_a_mechanism_for_each_clause_and_asks_no_model() {
    let mut world = World::new();
    let model = world.script(vec![say("x")]);
    insta::assert_snapshot!(
        world
            .run("explain lense --backend claude-code")
            .exits(0)
            .stdout
            .replace("sandbox-exec", "bubblewrap")
    );
    let plan = world.run("explain probe --json").exits(0).json();
    assert_eq!(
        column(&plan["declarations"][0]["functionDeclarations"], "name"),
        plan["granted"]
    );
    assert_eq!(
        column(&plan["clauses"], "clause"),
        json!([
            "requires",
            "allows",
            "forbids",
            "workspace",
            "secrets",
            "reversible",
            "budget"
        ])
    );
    assert_eq!(model.seen(), "");
}

#[test]
fn noir_takes_allowed_tools_away_and_refuses_required_ones() {
    let world = World::new();
    world.capability("writer", "requires = [\"edit_file\"]");
    let plan = world
        .run("explain task --backend noir --yes --json")
        .exits(0)
        .json();
    assert_eq!(
        (&plan["granted"], &plan["personas"]),
        (
            &json!(["read_file", "list_dir", "grep_simple", "read_git"]),
            &json!(["noir", "engineer"])
        )
    );
    assert_has(
        &plan["command"],
        "\"--disallowedTools\",\"Bash,Edit,Write\"",
    );
    assert_ends(
        &world.envelope("writer --backend noir"),
        "refused",
        "`edit_file` is required, but the backend `noir` takes it away",
    );
    assert_ends(
        &world.envelope("lense --forbid read_file"),
        "refused",
        "--forbid takes it away",
    );

    world.config("[backends.noir]\nkind = \"gemini\"\nforbids = []\n");
    assert_ends(
        &world.envelope("writer --backend noir"),
        "refused",
        "takes it away",
    );
}

#[test]
fn without_a_working_sandbox_what_needs_it_is_dropped_or_refused() {
    let mut world = World::new();
    world.set("YORI_SANDBOX", "bubblewrap");
    world.capability("runner", "requires = [\"shell_exec\"]");
    // One that cannot start, and one that runs the command with no walls.
    for (sandbox, why) in [
        ("echo no namespaces >&2; exit 1", "no namespaces"),
        (
            "while [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"",
            "let a forbidden write through",
        ),
    ] {
        for name in ["bwrap", "sandbox-exec"] {
            world.program(name, sandbox);
        }
        let envelope = world.envelope(&format!(
            "task go {}",
            world.replay(&[call("shell_exec", json!({"command": "touch x"})), say("x")])
        ));
        assert_has(&envelope["notices"], why);
        assert_eq!(
            (column(&envelope["denied"], "clause"), world.exists("x")),
            (json!(["sandbox"]), false)
        );
        assert_ends(&world.envelope("runner"), "refused", "no working sandbox");
        assert_ends(
            &world.envelope("probe why --backend codex"),
            "refused",
            if cfg!(target_os = "linux") {
                "needs user namespaces"
            } else {
                "PATH"
            },
        );
    }
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let own_folder = world.path("..").canonicalize().unwrap();
    assert!(!mounts.contains(own_folder.to_str().unwrap()), "{mounts}");
}

#[test]
fn the_agent_backend_explains_how_to_set_its_command() {
    assert_ends(
        &World::new().envelope("probe why --backend agent"),
        "refused",
        "[backends.agent]",
    );
}

#[test]
fn the_config_gets_the_same_diagnostics_as_a_manifest() {
    let world = World::new();
    world.config("[backends.mine]\nkind = \"gemeni\"\nmodle = \"x\"\n");
    world
        .run("probe why")
        .exits(2)
        .says("config.toml:2:8")
        .says("did you mean `gemini`?")
        .says("did you mean `model`?");
    world.run("doctor").exits(2).says("config.toml:3:1");
}

#[test]
fn verify_tries_doors_and_walls_on_our_own_loop() {
    let report = World::new()
        .run("verify lense --backend gemini,sdk,openai,ollama --json")
        .exits(0)
        .json();
    for backend in report["backends"].as_array().unwrap() {
        let checks = column(&backend["checks"], "check");
        for check in [
            "read_file works",
            "write_file does nothing",
            "a link does not lead out",
        ] {
            assert_has(&checks, check);
        }
    }
}

#[test]
fn a_dry_run_gives_the_notices_that_the_run_would() {
    let mut world = World::new();
    world.set("PATH", world.outside("bin").display());
    assert_has(
        &world.envelope("task go --dry-run")["notices"],
        "shell_exec is off",
    );
    world
        .run("task go --dry-run")
        .exits(0)
        .says("note: shell_exec is off");
}
