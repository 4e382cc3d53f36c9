//! `for_each`, and inputs in scope patterns.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};

use super::{replay, workflow};
use crate::support::*;

const FILES: &str = "[inputs.files]\ntype = 'files'\ndescription = 'd'\n";
const EACH_FILE: &str = "[[stages]]\nname = 'port'\nfor_each = 'files'\nuses = 'task'\n\
                         with.instruction = 'Port <{{ item }}>'\n";

fn edit(path: &str, old: &str, new: &str) -> Turn {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

fn item_of(request: &Request) -> String {
    let sent = request.body.to_string();
    let (_, rest) = sent.rsplit_once("Port <").unwrap();
    rest.split_once('>').unwrap().0.into()
}

fn three_files() -> World {
    let world = World::with(&[("src/a", "old\n"), ("src/b", "old\n"), ("src/c", "old\n")]);
    workflow(&world, "flow", "", &format!("{FILES}{EACH_FILE}"));
    world
}

/// Changes the item's file, and then answers.
fn port(request: &Request) -> Turn {
    match request.turn() {
        0 => edit(&item_of(request), "old", "new"),
        _ => say("Done."),
    }
}

fn contents(world: &World) -> String {
    ["src/a", "src/b", "src/c"]
        .map(|file| world.read(file))
        .concat()
        .replace('\n', " ")
}

fn items(envelope: &Value) -> &Value {
    let mut stages = envelope["stages"].as_array().unwrap().iter();
    &stages.rfind(|stage| stage["stage"] == "port").unwrap()["items"]
}

#[test]
fn items_run_at_once_on_drafts_of_their_own_and_one_undo_takes_all_back() {
    let mut world = three_files();
    let all_have_edited = Barrier::new(3);
    let model = world.model(move |request| match request.turn() {
        0 => port(request),
        1 => {
            all_have_edited.wait();
            call("grep_simple", json!({"pattern": "new"}))
        }
        _ => say("Done."),
    });
    let envelope = world.envelope("flow src");
    assert_ok(&envelope);
    assert_eq!(
        column(items(&envelope), "item"),
        json!(["src/a", "src/b", "src/c"])
    );
    assert_eq!(items(&envelope)[1]["changes"][0]["path"], "src/b");
    assert_eq!(contents(&world), "new new new ");
    for request in model
        .requests()
        .iter()
        .filter(|request| request.turn() == 2)
    {
        let sent = request.body.to_string();
        let mut seen = vec!["src/a", "src/b", "src/c"];
        seen.retain(|file| sent.contains(file));
        assert_eq!(seen, [item_of(request)]);
    }
    world.run("undo").exits(0);
    assert_eq!(contents(&world), "old old old ");
}

#[test]
fn an_item_that_fails_is_dropped_and_continue_does_only_that_one() {
    let mut world = three_files();
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let model = world.model(move |request| {
        if down.load(Relaxed) && request.turn() == 1 && item_of(request) == "src/b" {
            return Answer::Status(400, json!({}));
        }
        port(request).into()
    });
    let envelope = world.envelope("flow src");
    assert_ends(&envelope, "failed", "1 of 3 items");
    assert_eq!(
        column(items(&envelope), "status"),
        json!(["ok", "error", "ok"])
    );
    assert_eq!(contents(&world), "new old new ");

    is_down.store(false, Relaxed);
    let before = model.requests().len();
    let envelope = world.envelope("flow --continue");
    assert_ok(&envelope);
    assert_eq!(
        column(items(&envelope), "status"),
        json!(["ok", "ok", "ok"])
    );
    let asked: Vec<_> = model.requests()[before..].iter().map(item_of).collect();
    assert_eq!(asked, ["src/b", "src/b"]);
    assert_eq!(contents(&world), "new new new ");

    // An item is done for as long as its change is there, however that is taken back.
    world.write("src/c", "old\n");
    let before = model.requests().len();
    for _ in 0..2 {
        assert_ok(&world.envelope("flow --continue"));
    }
    let asked: Vec<_> = model.requests()[before..].iter().map(item_of).collect();
    assert_eq!(asked, ["src/c", "src/c"]);
}

#[test]
fn after_a_kill_continue_does_only_the_items_that_had_not_ended() {
    let mut world = three_files();
    let port = |request: &Request| match request.turn() {
        0 => {
            let path = format!("{}.new", item_of(request));
            call("create_file", json!({"path": path, "content": "new\n"}))
        }
        _ => say("Done."),
    };
    for stalls_at in ["src/b", "src/c"] {
        let model = world.model(move |request| match item_of(request) {
            item if item == stalls_at => Answer::Stall,
            _ => port(request).into(),
        });
        let start = if stalls_at == "src/b" {
            "src"
        } else {
            "--continue"
        };
        let line = format!("flow {start} --jobs 1");
        let mut run = world.command(&line).spawn().unwrap();
        wait_until("one item has ended", || model.requests().len() == 3);
        run.kill().unwrap();
        run.wait().unwrap();
    }
    let model = world.model(port);
    assert_ok(&world.envelope("flow --continue"));
    let asked: Vec<_> = model.requests().iter().map(item_of).collect();
    assert_eq!(asked, ["src/c", "src/c"]);
    for name in ["a", "b", "c"] {
        assert_eq!(world.read(&format!("src/{name}.new")), "new\n");
    }
}

#[test]
fn a_killed_runs_items_stay_done_past_a_run_that_fails_in_an_earlier_stage() {
    let mut world = three_files();
    let first = "[[stages]]\nname = 'look'\nuses = 'task'\nwith.instruction = 'Port <nothing>'\n";
    workflow(&world, "flow", "", &format!("{FILES}{first}{EACH_FILE}"));
    let answer = |request: &Request| match item_of(request).as_str() {
        "nothing" => say("Done."),
        _ => port(request),
    };
    let model = world.model(move |request| match item_of(request).as_str() {
        "src/b" => Answer::Stall,
        _ => answer(request).into(),
    });
    let mut run = world.command("flow src --jobs 1").spawn().unwrap();
    wait_until("one item has ended", || model.requests().len() == 4);
    run.kill().unwrap();
    run.wait().unwrap();

    let _model = world.model(|_| Answer::Status(400, json!({})));
    let envelope = world.envelope("flow --continue");
    assert_eq!(column(&envelope["stages"], "stage")[0], "look");
    assert_eq!(envelope["stages"][0]["status"], "error");

    let model = world.model(answer);
    assert_ok(&world.envelope("flow --continue"));
    let asked: Vec<_> = model.requests().iter().map(item_of).collect();
    assert!(!asked.contains(&"src/a".into()), "{asked:?}");
    assert_eq!(contents(&world), "new new new ");
}

#[test]
fn continue_does_every_item_again_after_an_undo() {
    let world = three_files();
    let turns = |file| json!([edit(file, "old", "new"), say("Done.")]);
    let first = replay(
        &world,
        &json!({"port/1": turns("src/a"), "port/2": [], "port/3": turns("src/c")}),
    );
    world.run(&format!("flow src {first}")).exits(1);
    world.run("undo").exits(0);
    let all = json!({"port/1": turns("src/a"), "port/2": turns("src/b"), "port/3": turns("src/c")});
    world
        .run(&format!("flow --continue {}", replay(&world, &all)))
        .exits(0);
    assert_eq!(contents(&world), "new new new ");
}

#[test]
fn of_two_items_that_change_one_line_the_later_is_tried_again_on_the_merged_draft() {
    let mut world = three_files();
    world.write("list", "done:\n");
    let both_have_read = Barrier::new(2);
    let _model = world.model(move |request| {
        let item = item_of(request);
        match request.turn() {
            0 => call("read_file", json!({"path": "list"})),
            1 => {
                if !request.body.to_string().contains("done: src/") {
                    both_have_read.wait();
                }
                edit("list", "done:", &format!("done: {item}"))
            }
            _ => say("Done."),
        }
    });
    assert_ok(&world.envelope("flow src/a src/b"));
    let list = world.read("list");
    assert!(
        ["done: src/a src/b\n", "done: src/b src/a\n"].contains(&&*list),
        "{list}"
    );
}

#[test]
fn no_item_starts_once_the_budget_is_spent_and_the_finished_ones_are_held() {
    let mut world = three_files();
    let model = world.model(port);
    let envelope = world.envelope("flow src --jobs 1 --max-turns 3");
    assert_eq!(envelope["status"], "budget_exceeded");
    assert_lacks(&model.seen(), "Port <src/c>");
    assert_eq!(contents(&world), "old old old ");
    assert_ok(&world.envelope("flow --continue"));
    assert_eq!(contents(&world), "new new new ");
    let first_item = model
        .requests()
        .into_iter()
        .filter(|request| item_of(request) == "src/a");
    assert_eq!(first_item.count(), 2);
}

#[test]
fn a_command_runs_for_each_value_and_a_later_stage_reads_the_items() {
    needs_sandbox!();
    let world = World::new();
    world.commit();
    let stages = r#"
        [[stages]]
        name = "port"
        for_each = "['x', 'y y', 'bad']"
        run = ["sh", "-c", 'git status && echo "$0" | tee "$0" && test "$0" != bad', "{{ item }}"]
        [[stages]]
        name = "sum"
        run = ["echo", "{{ stages.port.items | map(attribute='status') | join(' ') }}"]
    "#;
    workflow(&world, "flow", "", stages);
    let envelope = world.envelope("flow");
    assert_eq!(
        (&envelope["status"], &envelope["output"]),
        (&json!("failed"), &json!("ok ok failed"))
    );
    assert_eq!(column(&envelope["changes"], "path"), json!(["x", "y y"]));
}

#[test]
fn what_is_not_a_list_or_is_too_long_is_refused() {
    for (list, message) in [
        ("'abc'", "must give a list"),
        ("range(1001) | list", "limit of 1000"),
    ] {
        let world = World::new();
        workflow(
            &world,
            "flow",
            "",
            &EACH_FILE.replace("'files'", &format!("{list:?}")),
        );
        world
            .run(&format!("flow {}", world.replay(&[])))
            .exits(2)
            .says(message);
    }
}

fn scoped(world: &World, scope: &str) {
    let manifest = format!(
        "name = 'one'\ndescription = 'd'\nprompt.user = 'Go'\ninputs.file.description = 'd'\n\
         [contract]\nrequires = ['read_file', 'edit_file']\nscope.{scope}\n"
    );
    world.write("capabilities/one.toml", manifest);
}

#[test]
fn an_input_in_a_scope_is_a_literal_path() {
    let mut world = World::with(&[("[a].py", "old"), ("a.py", "old"), ("sub/[a].py", "old")]);
    scoped(&world, "write = ['{{file}}']");
    let edits = ["[a].py", "a.py", "sub/[a].py"].map(|path| {
        (
            "edit_file",
            json!({"path": path, "old": "old", "new": "new"}),
        )
    });
    let (envelope, _) = world.calls("one --file '[a].py'", &edits);
    assert_eq!(column(&envelope["changes"], "path"), json!(["[a].py"]));
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["scope.write", "scope.write"])
    );
    world
        .run("one --file ../x")
        .exits(2)
        .says("outside the workspace");

    scoped(&world, "deny = ['{{ file }}']");
    let (envelope, _) = world.calls("one --file sub", &[read("sub/[a].py"), read("a.py")]);
    assert_eq!(column(&envelope["denied"], "target"), json!(["sub/[a].py"]));
    world.run("verify one").exits(0);
}

#[test]
fn a_workflows_input_bounds_a_stage_that_has_an_input_of_the_same_name() {
    let world = World::with(&[("src/a", "old"), ("b", "old")]);
    scoped(&world, "write = ['{{ file }}']");
    let rest = "scope.write = ['{{ file }}']\n[inputs.file]\ndescription = 'd'\n\
                [[stages]]\nname = 'all'\nuses = 'one'\nwith.file = '.'\n";
    workflow(&world, "flow", "", rest);
    let turns = [
        edit("src/a", "old", "new"),
        edit("b", "old", "new"),
        say("Done."),
    ];
    let envelope = world.envelope(&format!("flow --file src {}", world.replay(&turns)));
    assert_eq!(column(&envelope["changes"], "path"), json!(["src/a"]));
}

#[test]
fn any_other_template_in_a_scope_is_an_error_and_an_input_counts_as_any_path() {
    let world = World::new();
    for scope in [
        "deny = ['{{ file }}/**']",
        "read = ['{{ other }}']",
        "write = ['{{ file | lower }}']",
        "commands = ['cat {{ file }}']",
    ] {
        scoped(&world, scope);
        world
            .run("validate")
            .exits(1)
            .says("one.toml:7")
            .says("cannot have this template");
    }
    for (old, new) in [
        ("write = ['docs/**']", "write = ['{{ file }}']"),
        ("deny = ['hr/**']", "deny = ['{{ file }}']"),
        ("deny = ['{{ file }}']", "read = ['**']"),
    ] {
        scoped(&world, old);
        world.commit();
        scoped(&world, new);
        world
            .run("validate --against HEAD")
            .exits(1)
            .says("more paths");
        world.commit();
        world.run("validate --against HEAD").exits(0);
    }
}
