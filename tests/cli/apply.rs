//! Applying a run when it ends, holding it, and `apply` and `discard`.

mod differential;
mod export;
mod faults;

use crate::support::*;

pub fn write(path: &str, content: &str) -> Turn {
    call("write_file", json!({"path": path, "content": content}))
}

/// Runs `task` with the file tools alone.
pub fn task(world: &World, flags: &str, turns: &[Turn]) -> Value {
    let script = world.replay(&[turns, &[say("Done.")]].concat());
    world.envelope(&format!("task go --forbid shell_exec {flags} {script}"))
}

/// Holds a run of one command.
pub fn hold_command(world: &World, command: &str) -> Value {
    let script = world.replay(&[
        call("shell_exec", json!({"command": command})),
        say("Done."),
    ]);
    let envelope = world.envelope(&format!("task go --hold {script}"));
    assert_ok(&envelope);
    envelope
}

pub fn id(envelope: &Value) -> &str {
    envelope["run_id"].as_str().unwrap()
}

/// Whether each run is held, newest first.
pub fn held(world: &World) -> Value {
    column(&world.run("runs --json").json(), "held")
}

/// The model changes the first line of `a.txt` and makes `b.txt`, and the user then saves `a.txt`.
fn task_with_a_save(saved: &'static str) -> (World, Value) {
    let mut world = World::with(&[("a.txt", "1\n2\n")]);
    let file = world.path("a.txt");
    let _model = world.model(move |request| {
        if request.turn() == 0 {
            return together(&[write("a.txt", "one\n2\n"), write("b.txt", "new")]);
        }
        std::fs::write(&file, saved).unwrap();
        say("Done.")
    });
    let envelope = world.envelope("task go --forbid shell_exec");
    (world, envelope)
}

#[test]
fn a_save_during_the_run_is_merged_and_stays_the_users() {
    let (world, envelope) = task_with_a_save("1\nMINE\n");
    assert_ok(&envelope);
    assert_eq!(
        (&envelope["applied"], held(&world)),
        (&json!(true), json!([false]))
    );
    assert_eq!(world.read("a.txt"), "one\nMINE\n");
    assert_lacks(&world.run("show").says("+one").stdout, "+MINE");
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "1\nMINE\n");
}

#[test]
fn a_conflict_holds_the_whole_run_until_it_is_merged_with_markers() {
    let (world, envelope) = task_with_a_save("MINE\n2\n");
    assert_ends(&envelope, "error", "a.txt changed since the run began");
    assert_eq!(
        (&envelope["applied"], held(&world)),
        (&json!(false), json!([true]))
    );
    assert_ends(&world.envelope("apply"), "error", "--merge");
    assert!(world.read("a.txt") == "MINE\n2\n" && !world.exists("b.txt"));

    assert_ends(
        &world.envelope("apply --merge"),
        "failed",
        "markers are in a.txt",
    );
    assert_eq!(
        world.read("a.txt"),
        "<<<<<<< yours\nMINE\n=======\none\n>>>>>>> run\n2\n"
    );
    assert_eq!(
        (world.read("b.txt").as_str(), held(&world)),
        ("new", json!([false]))
    );
    world.run("undo").exits(0);
    assert!(world.read("a.txt") == "MINE\n2\n" && !world.exists("b.txt"));
}

#[test]
fn what_markers_cannot_show_stays_held() {
    let world = World::with(&[("a.txt", "a"), ("b.txt", "b")]);
    task(
        &world,
        "--hold",
        &[
            call("delete_file", json!({"path": "a.txt"})),
            write("b.txt", "new"),
        ],
    );
    world.write("a.txt", "mine");
    let envelope = world.envelope("apply --merge");
    assert_ends(&envelope, "failed", "stay held: a.txt");
    assert_eq!(envelope["output"]["held"], json!(["a.txt"]));
    assert_eq!([world.read("a.txt"), world.read("b.txt")], ["mine", "new"]);
}

#[test]
fn a_held_run_is_shown_and_then_applied_in_parts() {
    let world = World::with(&[("a.txt", "old\n")]);
    let before = world.tree();
    let turns = [
        write("a.txt", "new\n"),
        write("d/b.txt", "b"),
        write("d/c.txt", "c"),
    ];
    let envelope = task(&world, "--hold", &turns);
    assert_ok(&envelope);
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["a.txt", "d/b.txt", "d/c.txt"])
    );
    assert!(envelope["applied"] == false && world.tree() == before);
    world.run("runs").says("3, held");
    world.run("show").says("ok, held").says("+new");
    world.run("undo").exits(2).says("discard");

    world
        .run("apply --only nothing.txt")
        .exits(2)
        .says("no change left at nothing.txt");
    world
        .run("apply --only ../a.txt")
        .exits(2)
        .says("outside the workspace");
    world
        .run("apply --only ./d/b.txt")
        .exits(0)
        .says("still held");
    assert!(world.exists("d/b.txt") && !world.exists("d/c.txt") && world.read("a.txt") == "old\n");
    let rest = world.envelope("apply");
    assert_eq!(
        column(&rest["changes"], "path"),
        json!(["a.txt", "d/c.txt"])
    );
    world.run("apply").exits(2).says("no run is held");
    world.run(&format!("undo {}", id(&envelope))).exits(0);
    assert!(world.tree() == before);
}

#[test]
fn undo_takes_the_run_that_was_applied_last() {
    let world = World::new();
    task(&world, "--hold", &[write("early", "")]);
    task(&world, "", &[write("late", "")]);
    world.run("apply").exits(0);
    world.run("undo").exits(0);
    assert!(world.exists("late") && !world.exists("early"));
}

#[test]
fn a_run_that_did_not_finish_is_held_until_it_is_discarded() {
    let world = World::with(&[("a.txt", "old")]);
    let script = world.replay(&[write("a.txt", "new")]);
    world
        .run(&format!("task go {script}"))
        .exits(3)
        .says("held: modified a.txt")
        .says(" apply ");
    world.run("discard").exits(0);
    world.run("runs").says("discarded");
    world.run("apply").exits(2);
    assert_eq!(
        (world.read("a.txt").as_str(), held(&world)),
        ("old", json!([false]))
    );
}

#[test]
fn a_protected_path_of_a_held_run_needs_a_yes() {
    let world = World::new();
    let turns = [write(".mcp.json", "{}"), write("a.txt", "a")];
    assert_eq!(task(&world, "--hold", &turns)["denied"], json!([]));
    assert_ends(&world.envelope("apply"), "refused", ".mcp.json");
    assert!(world.tree().is_empty());
    // Continuing the run does not get it past the question either.
    assert_ends(&task(&world, "--continue", &[]), "refused", ".mcp.json");
    assert_ok(&task(&world, "--continue --hold", &[]));
    assert_eq!(held(&world), json!([true, false]));
    world.run("runs").says("continued");
    world.run("apply --only a.txt").exits(0);
    assert!(!world.exists(".mcp.json"));
    world.run("apply --yes").exits(0);
    assert_eq!(world.read(".mcp.json"), "{}");
}

#[test]
fn a_private_file_that_has_appeared_since_is_not_replaced() {
    let world = World::new();
    world.commit();
    task(
        &world,
        "--hold",
        &[write("notes.txt", "the run's\n"), write("a.txt", "a")],
    );
    world.write(".gitignore", "notes.txt\n");
    world.write("notes.txt", "mine\n");
    world
        .run("apply --merge")
        .exits(0)
        .says("private files were not replaced: notes.txt");
    assert_eq!(
        [world.read("notes.txt"), world.read("a.txt")],
        ["mine\n", "a"]
    );
}

#[test]
fn size_removes_free_drafts_but_no_held_run() {
    let world = World::with(&[("large.txt", &"x\n".repeat(700_000))]);
    world.config("[store]\nmax_megabytes = 1\n");
    let content = "y\n".repeat(700_000);
    let first = task(&world, "--hold", &[write("large.txt", &content)]);
    for name in ["b", "c"] {
        assert_has(
            &task(&world, "", &[write(name, name)])["notices"],
            "does not fit",
        );
    }
    let stores = world.outside("home/.local/state/yori-code/workspaces");
    let store = stores.read_dir().unwrap().next().unwrap().unwrap().path();
    let drafts = store.join("drafts").read_dir().unwrap().flatten();
    let users: Vec<_> = drafts
        .filter_map(|draft| std::fs::read_to_string(draft.path().join("run")).ok())
        .collect();
    assert_eq!(users, [id(&first)]);
    world.run("apply").exits(0);
    assert!(world.read("large.txt") == content);
}

#[test]
fn a_later_edit_of_an_installed_file_is_neither_replaced_nor_removed() {
    needs_sandbox!();
    let files = [
        "node_modules/q/i.js",
        "node_modules/q/j.js",
        "node_modules/q/k.js",
    ];
    let world = World::with(&[(".gitignore", "node_modules/\n")]);
    for file in files {
        world.write(file, "old\n");
    }
    world.commit();
    let command = "cd node_modules/q; echo run | tee i.js k.js new.js; rm j.js";
    let script = world.replay(&[
        call("shell_exec", json!({"command": command})),
        say("Done."),
    ]);
    world
        .run(&format!("task go --yes --hold {script}"))
        .exits(0);
    let mine = [files[0], files[1], "node_modules/q/new.js"];
    for file in mine {
        world.write(file, "mine\n");
    }
    world
        .run("apply")
        .exits(3)
        .says("i.js changed")
        .says("j.js changed");
    assert_lacks(&world.run("apply --merge").exits(1).stdout, "takes it back");
    assert_eq!(mine.map(|file| world.read(file)), ["mine\n"; 3]);
    assert_eq!(world.read(files[2]), "run\n");
}

#[test]
fn what_is_undone_of_a_held_run_is_held_again() {
    let world = World::with(&[("a", "1\n2\n")]);
    task(
        &world,
        "--hold",
        &[write("a", "one\n2\n"), write("b", "b"), write("c", "c")],
    );
    world.run("apply --only a --only b").exits(0);
    world.run("undo --only a").exits(0);
    world.write("a", "1\nmine\n");
    world.run("apply").exits(0);
    assert_eq!(world.read("a"), "one\nmine\n");
    world.run("undo").exits(0);
    assert!(world.read("a") == "1\nmine\n" && world.tree().len() == 1);
}

#[test]
fn a_run_that_continues_one_whose_changes_are_gone_says_so() {
    for (flags, command, why) in [
        ("--hold", "discard", "were discarded"),
        ("", "undo", "were undone"),
    ] {
        let mut world = World::new();
        task(&world, flags, &[write("n", "n")]);
        world.run(command).exits(0);
        let model = world.script(vec![say("Done.")]);
        assert_has(&world.envelope("task --continue")["notices"], why);
        assert_has(&model.seen(), why);
    }
}
