//! Commands and file tools see one draft, and commands behave in it as in a plain shell.

use super::{project, token};
use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

#[test]
fn the_tools_and_commands_see_each_others_work_and_the_user_sees_none_until_the_end() {
    needs_sandbox!();
    let mut world = project();
    world.commit();
    let turns = [
        super::command(
            "python3 -c \"import os; os.rename('gone', 'here')\"; echo shell > app.py; mkdir build; echo report > build/out",
        ),
        call(
            "edit_file",
            json!({"path": "app.py", "old": "shell", "new": "tool"}),
        ),
        super::command("cat app.py"),
        call("read_file", json!({"path": "build/out"})),
        call("list_dir", json!({"path": ".", "depth": 3})),
        call("read_git", json!({"command": "diff"})),
        say("Done."),
    ];
    let real = world.path("app.py");
    let model = world.model(move |request| {
        assert_eq!(std::fs::read_to_string(&real).unwrap(), "import old\n");
        turns[request.turn()].clone()
    });
    assert_ok(&world.envelope("task go --backend openai"));
    for seen in [
        r"tool\n[exit status 0]",
        r"1\treport",
        "here/deep/file",
        r"-import old\n+tool",
    ] {
        assert_has(&model.seen(), seen);
    }
    assert_eq!(world.read("app.py"), "tool\n");
    assert!(world.exists("here/deep/file") && !world.exists("gone"));
}

#[test]
fn a_server_that_one_command_starts_answers_the_next_and_ends_with_the_run() {
    needs_sandbox!();
    let mut world = project();
    let get = "python3 -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8765/app.py').read())\"";
    let calls = [
        shell(&format!(
            "python3 -m http.server 8765 >/dev/null 2>&1 & until {get} 2>/dev/null; do sleep 0.1; done"
        )),
        edit("app.py", "old", "new"),
        shell(get),
    ];
    let (_, results) = world.calls("task go", &calls);
    assert_has(&results[2], "import new");
    world.assert_nothing_left();
}

#[test]
fn what_a_background_process_writes_is_judged_too() {
    needs_sandbox!();
    // A large draft is watched, and a small one is looked at whole.
    for other_files in [0, 600] {
        let mut world = project();
        for n in 0..other_files {
            world.write(&format!("many/{n}"), "");
        }
        world.capability(
            "c",
            "requires = ['shell_exec', 'edit_file']\nscope.write = ['app.py']",
        );
        let calls = [
            shell(
                "mkdir build; ln old.py build/link; (while true; do echo x >> gone/deep/file; sleep 0.01; done) >/dev/null 2>&1 &",
            ),
            shell("echo x >> build/link"),
            edit("app.py", "old", "new"),
        ];
        let (envelope, _) = world.calls("c", &calls);
        assert_eq!(column(&envelope["changes"], "path"), json!(["app.py"]));
        assert_has(&envelope["denied"], "old.py");
        assert_eq!(
            [world.read("old.py"), world.read("gone/deep/file")],
            ["code\n", "f"]
        );
    }
}

#[test]
fn a_large_draft_notices_changes_in_folders_that_were_made_or_moved() {
    needs_sandbox!();
    let mut world = project();
    for n in 0..600 {
        world.write(&format!("many/{n}"), "");
    }
    let calls = [
        shell("mv gone moved; mkdir -p new/inner"),
        shell("echo 1 > moved/deep/file; echo 2 > new/inner/file"),
        ("list_dir", json!({"path": "new", "depth": 2})),
        shell("echo x > moved/deep/.env"),
    ];
    let (_, results) = world.calls("task go", &calls);
    assert_has(&results[2], "new/inner/file");
    assert_has(&results[3], "Put back");
    assert_eq!(world.read("moved/deep/file"), "1\n");
}

#[test]
fn a_command_past_its_timeout_is_killed_and_put_back_and_a_server_stays() {
    needs_sandbox!();
    let mut world = project();
    let calls = [
        shell("sleep 777 >/dev/null 2>&1 & echo $! > /tmp/server"),
        (
            "shell_exec",
            json!({"command": "echo half > app.py; sleep 200", "timeout": 1}),
        ),
        shell("kill -0 $(cat /tmp/server) && cat app.py"),
    ];
    let (envelope, results) = world.calls("task go", &calls);
    assert_has(
        &results[1],
        "killed at the limit of 1 s; its changes were put back",
    );
    assert_eq!(results[2], "import old\n[exit status 0]");
    assert_eq!(envelope["changes"], json!([]));
}

#[test]
fn a_file_that_is_put_back_is_newer_than_what_was_built_from_it() {
    needs_sandbox!();
    let mut world = project();
    world.capability("c", "requires = ['shell_exec']");
    let calls = [
        shell("echo refused > app.py; cp app.py x.pyc; sleep 0.05"),
        shell("test app.py -nt x.pyc"),
    ];
    assert_has(&world.calls("c", &calls).1[1], "[exit status 0]");
}

#[test]
fn what_is_ignored_only_later_or_ignores_itself_is_not_applied() {
    needs_sandbox!();
    let mut world = project();
    let calls = [
        shell("mkdir deps env; echo x > deps/a; echo '*' > env/.gitignore; echo x > env/b"),
        edit(".gitignore", "build/", "build/\ndeps/"),
    ];
    let (envelope, _) = world.calls("task go", &calls);
    assert_eq!(column(&envelope["changes"], "path"), json!([".gitignore"]));
    assert_has(&envelope["notices"], "stays in the run's draft: deps, env;");
}

#[test]
fn a_file_tool_writes_where_git_ignores_and_beside_a_secret_that_commands_never_see() {
    needs_sandbox!();
    let config = format!("TOKEN = \"{}\"\nport = 1\n", token());
    let mut world = project();
    world.write("config.py", &config);
    let calls = [
        (
            "create_file",
            json!({"path": "build/made.txt", "content": "x"}),
        ),
        edit("config.py", "port", "PORT"),
        (
            "move_file",
            json!({"from": "config.py", "to": "settings.py"}),
        ),
        shell("rev settings.py; gzip -k old.py"),
    ];
    let (_, results) = world.calls("task go", &calls);
    assert_has(&results[3], "1 = TROP");
    assert_lacks(&results[3], "_phg");
    assert_eq!(world.read("settings.py"), config.replace("port", "PORT"));
    assert!(world.exists("build/made.txt") && world.exists("old.py.gz"));
}

#[test]
fn depth_past_the_limit_is_put_back_or_refused() {
    needs_sandbox!();
    let mut world = project();
    let deep = "python3 -c \"import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\"";
    let (_, results) = world.calls("task go", &[shell(deep)]);
    assert_has(&results[0], "deeper than the limit of 100 folders");

    world.write(&format!("{}file", "e/".repeat(120)), "");
    let replay = world.replay(&[super::command("true"), say("Done.")]);
    assert_ends(
        &world.envelope(&format!("task go {replay}")),
        "error",
        "deeper than the limit",
    );
    assert_ok(&world.envelope(&format!("task go --deny e {replay}")));
}

const TWO_STAGES: &str = r#"
name = "flow"
description = "d"
contract.allows = ["shell_exec", "create_file", "write_file"]
[[stages]]
name = "narrow"
uses = "narrow"
[[stages]]
name = "wide"
run = ["sh", "-c", "cat inner/plan.txt; git status --short"]
"#;

#[test]
fn a_stage_that_may_read_less_finds_it_neither_in_the_draft_nor_in_git() {
    needs_sandbox!();
    let mut world = World::with(&[
        ("inner/plan.txt", "canary\n"),
        ("capabilities/flow.toml", TWO_STAGES),
    ]);
    world.capability(
        "narrow",
        "requires = ['shell_exec', 'write_file']\nscope.deny = ['plan.txt']",
    );
    world.commit();
    let look = &format!("cat inner/*; {}; rm -r inner", super::git::ALL_OBJECTS);
    let model = world.script(vec![super::command(look), say("Done.")]);
    let envelope = world.envelope("flow");
    assert_has(&model.seen(), "Test <test@example.invalid>");
    assert_lacks(&model.seen(), "canary");
    assert_eq!(
        (&envelope["output"], &envelope["changes"]),
        (&json!("canary"), &json!([]))
    );
}

#[test]
fn a_stages_command_that_passes_only_by_edits_that_are_put_back_has_failed() {
    needs_sandbox!();
    for (script, status) in [
        ("echo fixed > app.py", "failed"),
        ("echo 1 > report.txt", "ok"),
    ] {
        let world = project();
        let flow = format!(
            "name = 'flow'\ndescription = 'd'\ncontract.requires = ['shell_exec']\n\
             [[stages]]\nname = 'check'\nrun = ['sh', '-c', '{script}']"
        );
        world.write("capabilities/flow.toml", flow);
        assert_eq!(world.envelope("flow")["status"], status, "{script}");
    }
}

#[test]
fn a_source_that_is_moved_to_a_place_that_is_ignored_later_is_applied_there() {
    needs_sandbox!();
    let mut world = project();
    let calls = [
        shell("mkdir attic; echo x > made; mv old.py attic/first.py"),
        shell("mv made attic/; mv attic/first.py attic/old.py"),
        shell("echo more >> attic/old.py"),
        edit(".gitignore", "build/", "build/\nattic/"),
    ];
    world.calls("task go", &calls);
    assert_eq!(world.read("attic/old.py"), "code\nmore\n");
    assert!(!world.exists("old.py") && !world.exists("attic/made"));
}

#[test]
fn a_file_that_is_moved_to_where_git_ignores_is_applied_there_or_stays() {
    needs_sandbox!();
    let calls = [shell(
        "mkdir build; echo x > build/made; mv old.py build/; mv app.py app.pyc",
    )];
    let mut world = project();
    world.calls("task go", &calls);
    assert_eq!(
        [world.read("build/old.py"), world.read("app.pyc")],
        ["code\n", "import old\n"]
    );
    assert!(!world.exists("old.py") && !world.exists("build/made"));

    let mut world = project();
    world.capability("c", "requires = ['shell_exec', 'delete_file']");
    assert_eq!(world.calls("c", &calls).0["changes"], json!([]));
}
