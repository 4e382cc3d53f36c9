//! Policies narrow every run, and no flag lifts one.

use crate::support::*;

const POLICY: &str = ".yori/policy.toml";
const USERS_POLICY: &str = "../home/.config/yori-code/policy.toml";

fn edit(path: &str) -> (&'static str, Value) {
    (
        "edit_file",
        json!({"path": path, "old": "old", "new": "new"}),
    )
}

#[test]
fn each_policy_hides_its_files_whatever_the_flags_say() {
    needs_sandbox!();
    let mut world = World::with(&[
        (POLICY, "deny = ['customer-data/**']"),
        (USERS_POLICY, "deny = ['*.csv']"),
        ("customer-data/a.txt", "canary"),
        ("pay.csv", "canary"),
        ("a.txt", "plain"),
    ]);
    world.commit();
    let calls = [
        read("customer-data/a.txt"),
        read("pay.csv"),
        shell("grep -r . ."),
    ];
    let (envelope, results) = world.calls("task go --yes --allow-secret '**'", &calls);
    assert_lacks(&results.concat(), "canary");
    assert_has(&results[2], "plain");
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["policy", "policy"])
    );
    for (result, file) in results.iter().zip([POLICY, "yori-code/policy.toml"]) {
        assert_has(result, file);
        assert_has(&envelope["notices"], file);
    }
    let (_, results) = world.calls("-C customer-data probe go", &[read("a.txt")]);
    assert_has(&results[0], POLICY);
}

#[test]
fn commands_get_the_real_history_only_if_no_policy_denies_a_file() {
    needs_sandbox!();
    for (file, policy, is_shown) in [
        (POLICY, "deny = ['hr/**']", false),
        ("hr/.yori/policy.toml", "deny = ['a']", false),
        (POLICY, "max_usd = 5", true),
    ] {
        let mut world = World::with(&[(file, policy), ("hr/a", "canary"), ("src/a", "plain")]);
        world.commit();
        for folder in [".", "src"] {
            let line = format!("-C {folder} task go --allow-secret .git");
            let (envelope, results) = world.calls(&line, &[shell("git log; git show HEAD:hr/a")]);
            assert_has(&results[0], "commit ");
            assert_eq!(results[0].contains("canary"), is_shown, "{folder}");
            assert_eq!(
                envelope["notices"].to_string().contains("your .git"),
                !is_shown
            );
        }
    }
}

#[test]
fn a_policy_holds_in_a_folder_that_the_user_opens() {
    needs_sandbox!();
    let mut world = World::with(&[
        (POLICY, "deny = ['hr/pay/**']"),
        ("hr/pay/a", "canary"),
        ("hr/rules", "plain"),
        ("src/a", ""),
    ]);
    world.commit();
    let hr = world.path("hr").display().to_string();
    let calls = [
        read(&format!("{hr}/pay/a")),
        shell(&format!("grep -r . {hr}")),
    ];
    let (_, results) = world.calls(&format!("-C src task go --allow-dir {hr}"), &calls);
    assert_has(&results[0], POLICY);
    assert_has(&results[1], "plain");
    assert_lacks(&results.concat(), "canary");
}

#[test]
fn a_change_is_held_to_the_policy_of_its_base() {
    let mut world = World::with(&[
        (POLICY, "deny = ['hr/**']"),
        ("hr/a.py", "x\n"),
        ("a.py", "x\n"),
    ]);
    world.commit();
    world.write(POLICY, "");
    world.write("hr/a.py", "canary\n");
    world.write("a.py", "plain\n");
    let model = world.model(|_| submit(&[]));
    world.run("lense --diff HEAD");
    assert_has(&model.seen(), "plain");
    assert_lacks(&model.seen(), "canary");
}

#[test]
fn protected_paths_need_consent() {
    let paths = [
        "migrations/1.sql",
        ".github/workflows/a.yml",
        "docs/CODEOWNERS",
        ".devcontainer/a.json",
    ];
    let mut world = World::with(&paths.map(|path| (path, "old")));
    world.write(POLICY, "protect = ['migrations/**']");
    let before = world.tree();
    let (_, results) = world.calls("task go --forbid shell_exec", &paths.map(edit));
    assert_has(&results[0], POLICY);
    assert_eq!(world.tree(), before);

    world.calls("task go --forbid shell_exec --hold", &[edit(paths[0])]);
    world.run("apply").exits(2);
    assert_eq!(world.tree(), before);
    world.run("apply --yes").exits(0);
    assert_eq!(world.read(paths[0]), "new");
}

#[test]
fn tools_backends_and_cost_are_bounded() {
    let mut world = World::with(&[("a.txt", "old")]);
    world.write(
        POLICY,
        "forbids = ['delete_file', 'shell_exec']\nbackends = ['openai']\nmax_usd = 5",
    );
    let delete = ("delete_file", json!({"path": "a.txt"}));
    let (_, results) = world.calls("task go --yes", &[delete]);
    assert_has(&results[0], POLICY);
    assert!(world.exists("a.txt"));
    for backend in [
        "gemini",
        "openai,gemini",
        "openai --escalate gemini",
        "openai:unpriced",
    ] {
        assert_has(
            &world
                .run(&format!("lense a.txt --backend {backend}"))
                .exits(2)
                .stderr,
            POLICY,
        );
    }

    world.write(USERS_POLICY, "max_usd = 0.0000001");
    let explained = world
        .run("explain task --backend openai --json")
        .exits(0)
        .json();
    let rows = explained["clauses"].as_array().unwrap().iter();
    let caps: Vec<_> = rows
        .filter(|row| row["clause"] == "policy.max_usd")
        .collect();
    assert_has(&caps[0]["enforced_by"], "yori-code/policy.toml");
    assert_has(&caps[1]["enforced_by"], POLICY);
    world.script(vec![
        call("read_file", json!({"path": "a.txt"})),
        say("Done."),
    ]);
    let envelope = world.envelope("probe go --backend openai --max-usd 100");
    assert_eq!(envelope["status"], "budget_exceeded", "{envelope}");
    assert_has(&envelope["error"]["hint"], "yori-code/policy.toml");
}

#[test]
fn a_faulty_policy_refuses_the_run_with_its_line() {
    let world = World::new();
    let replay = world.replay(&[say("Done.")]);
    for fault in [
        "denny = ['a']",
        "deny = ['../a']",
        "deny = 'a'",
        "forbids = ['shell']",
        "hosts = ['a b']",
        "max_usd = 0",
    ] {
        world.write(POLICY, format!("# ours\n{fault}\n"));
        assert_has(
            &world.run(&format!("probe go {replay}")).exits(2).stderr,
            ".yori/policy.toml:2:",
        );
        world.run("validate").exits(1);
    }
    std::fs::remove_file(world.path(POLICY)).unwrap();
    world.link(POLICY, "gone.toml");
    world.run(&format!("probe go {replay}")).exits(2);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bubblewrap"]
fn the_machines_files_bind_the_user() {
    let world = World::with(&[
        ("../etc/policy.toml", "backends = ['gateway']"),
        (
            "../etc/config.toml",
            "[backends.gateway]\nkind = 'openai'\nbase_url = 'http://gateway.test/v1'",
        ),
    ]);
    let run = |line: &str| {
        let mut command = world.other("bwrap");
        command.args(["--dev-bind", "/", "/", "--tmpfs", "/etc", "--ro-bind"]);
        command.arg(world.outside("etc")).arg("/etc/yori-code");
        command
            .arg(env!("CARGO_BIN_EXE_yori-code"))
            .args(line.split(' '));
        Ran::from(command.output().unwrap())
    };
    world.config("backend = 'gateway'");
    assert_has(
        &run("explain probe").exits(0).stdout,
        "/etc/yori-code/policy.toml",
    );
    assert_has(
        &run("explain probe --backend openai").exits(2).stderr,
        "/etc/yori-code/policy.toml",
    );
    world.config("[backends.gateway]\nkind = 'openai'\nbase_url = 'http://mine.test/v1'");
    assert_has(
        &run("explain probe --backend gateway").exits(2).stderr,
        "cannot change it",
    );
}

#[test]
fn a_policy_holds_inside_its_folder_from_a_workspace_above() {
    needs_sandbox!();
    let mut world = World::with(&[
        ("shop/.yori/policy.toml", "deny = ['/data/**']"),
        ("shop/data/a.txt", "canary"),
        ("data/a.txt", "plain"),
    ]);
    let (_, results) = world.calls("task go", &[read("shop/data/a.txt"), shell("grep -r . .")]);
    assert_has(&results[0], "shop/.yori/policy.toml");
    assert_has(&results[1], "plain");
    assert_lacks(&results[1], "canary");
}

#[test]
fn applying_asks_for_what_a_policy_protects_by_then_and_the_yes_is_recorded() {
    let mut world = World::with(&[("shop/m/a.sql", "old")]);
    world.calls(
        "task go --forbid shell_exec --hold",
        &[edit("shop/m/a.sql")],
    );
    world.write("shop/.yori/policy.toml", "protect = ['/m']");
    world.run("apply").exits(2);
    world.write("shop/.yori/policy.toml", "");
    world.write(POLICY, "protect = ['*.sql']");
    world.run("apply").exits(2);
    world.run("apply --yes").exits(0);
    assert_eq!(
        world.run("runs --json").json()[0]["consents"],
        json!(["apply --yes"])
    );
}
