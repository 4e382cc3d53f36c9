//! Deleting, moving, reading history, the tools' arguments, and declared encodings.

mod history;

use crate::support::*;

const TASK: &str = "task go --forbid shell_exec";

fn delete(path: &str) -> (&'static str, Value) {
    ("delete_file", json!({"path": path}))
}

fn rename(from: &str, to: &str) -> (&'static str, Value) {
    ("move_file", json!({"from": from, "to": to}))
}

fn git(command: &str, revision: &str, path: &str) -> (&'static str, Value) {
    (
        "read_git",
        json!({"command": command, "revision": revision, "path": path}),
    )
}

#[test]
fn files_links_and_folders_are_moved_and_deleted_and_come_back() {
    let mut world = World::with(&[
        ("d/e/run.sh", "x"),
        ("a.txt", "a"),
        ("old/b.txt", "b"),
        ("old/.env", "A=1"),
    ]);
    world.chmod("d/e/run.sh", 0o751);
    world.link("link", "a.txt");
    let before = world.tree();
    let calls = [
        rename("d", "new/d"),
        delete("link"),
        delete("old/"),
        rename("new", "a.txt"),
        rename("new", "new/in"),
        delete("."),
    ];
    let (_, results) = world.calls(TASK, &calls);
    let said = [
        "Moved",
        "Deleted",
        "is a secret",
        "never overwrites",
        "into itself",
        "workspace itself",
    ];
    for (result, expected) in results.iter().zip(said) {
        assert_has(result, expected);
    }
    let paths = [
        "new/d/e/run.sh",
        "a.txt",
        "old/.env",
        "d",
        "link",
        "old/b.txt",
    ];
    assert_eq!(
        paths.map(|path| world.exists(path)),
        [true, true, true, false, false, false]
    );
    world.run("undo").exits(0);
    assert_eq!(world.tree(), before);
}

#[test]
fn no_move_uncovers_what_a_rule_hides_or_masks() {
    let mut world = World::with(&[
        (".gitignore", "local.py\n"),
        ("conf/local.py", "password = 'sunshine'\n"),
        ("docs/private/a.txt", "x"),
        (".env", "A=1"),
        ("hook", "x"),
    ]);
    let before = world.tree();
    let calls = [
        rename("conf/local.py", "open.py"),
        rename("docs", "open"),
        rename(".env", "env"),
        rename("hook", ".husky/pre-commit"),
        rename("hook", "../hook"),
    ];
    let (envelope, _) = world.calls(&format!("{TASK} --deny /docs/private"), &calls);
    let clauses = ["secrets", "scope.deny", "secrets", "protected", "workspace"];
    assert_eq!(column(&envelope["denied"], "clause"), json!(clauses));
    assert_eq!(world.tree(), before);
    world.calls(TASK, &[rename("conf", "settings")]);
    assert!(world.exists("settings/local.py"));
}

#[test]
fn history_is_read_under_the_rules_and_runs_no_program() {
    let mut world = World::with(&[
        ("a.py", "one\ntwo\n"),
        (".env", "HIDDEN one\n"),
        ("notes.txt", "HIDDEN two\n"),
        ("private/plan.txt", "HIDDEN three\n"),
        ("draft.txt", "HIDDEN four\n"),
        (".gitattributes", "*.py diff=spy filter=spy\n"),
    ]);
    world.commit();
    world.git("mv notes.txt private/notes.txt");
    world.git("mv private/plan.txt plan.txt");
    world.write("a.py", "one\n2\n");
    world.commit();
    world.git("rm -q plan.txt .env");
    world.commit();
    std::fs::rename(world.path("draft.txt"), world.path("private/moved.txt")).unwrap();
    world.write("a.py", "1\n2\n");
    for key in [
        "diff.spy.textconv",
        "diff.external",
        "filter.spy.clean",
        "core.fsmonitor",
        "core.pager",
    ] {
        world.git(&format!("config {key} 'touch ~/ran; cat'"));
    }
    let allowed = [
        (git("status", "", ""), "modified a.py"),
        (git("log", "", "a.py"), "Test: change"),
        (git("show", "HEAD~", ""), "-two\n+2"),
        (git("show", "HEAD~2:a.py", ""), "one\ntwo"),
        (git("diff", "", ""), "-one\n+1"),
        (git("diff", "HEAD~2..HEAD", ""), "-two\n+2"),
        (git("blame", "", "a.py"), "[From line 2: "),
        (git("log", "--output=x", ""), "takes no options"),
    ];
    let mut calls = Vec::from(allowed.clone().map(|(call, _)| call));
    for revision in ["HEAD", "HEAD~", "HEAD~2"] {
        for path in [
            "",
            ".env",
            "notes.txt",
            "plan.txt",
            "draft.txt",
            "private/plan.txt",
        ] {
            calls.extend([git("show", revision, path), git("blame", revision, path)]);
        }
    }
    let (_, results) = world.calls("probe why --deny private/", &calls);
    for (result, (_, expected)) in results.iter().zip(allowed) {
        assert_has(result, expected);
    }
    assert_lacks(&results.concat(), "HIDDEN");
    assert!(!world.outside("home/ran").exists());
}

#[test]
fn the_new_arguments_work_and_an_unknown_one_is_named() {
    let mut world = World::with(&[("a.txt", "1\nCat\n3\n4\n5\ncat\ncat\n")]);
    let calls = [
        (
            "grep_simple",
            json!({"pattern": "CAT", "ignore_case": "True", "context": 1}),
        ),
        (
            "edit_file",
            json!({"path": "a.txt", "old": "cat", "new": "dog", "all": true}),
        ),
        ("read_file", json!({"path": "a.txt", "start_line": 2})),
    ];
    let (_, results) = world.calls(TASK, &calls);
    assert_eq!(
        results[0],
        "a.txt\n1-1\n2:Cat\n3-3\n--\n5-5\n6:cat\n7:cat\n"
    );
    assert_eq!(world.read("a.txt"), "1\nCat\n3\n4\n5\ndog\ndog\n");
    assert_has(&results[2], "no argument `start_line`");
    assert_has(
        &results[2],
        "`path`, `offset` (optional), `limit` (optional)",
    );
}

#[test]
fn a_search_takes_a_negated_glob() {
    let mut world = World::with(&[("a.py", "x\nx\n"), ("b.md", "x"), ("tests/c.py", "x")]);
    let search = |glob| ("grep_simple", json!({"pattern": "x", "glob": glob}));
    let (_, results) = world.calls(TASK, &[search("!tests/"), search("!*.py")]);
    assert_eq!(results, ["a.py\n1:x\n2:x\n\nb.md\n1:x\n", "b.md\n1:x\n"]);
}

#[test]
fn a_search_gives_all_the_context_that_is_asked_for() {
    let mut world = World::with(&[("a.txt", &format!("start\n{}end\n", "x\n".repeat(200)))]);
    let arguments = json!({"pattern": "start", "context": u64::MAX});
    assert_has(
        &world.calls(TASK, &[("grep_simple", arguments)]).1[0],
        "202-end",
    );
}

#[test]
fn a_reading_is_called_clipped_only_if_it_lacks_what_was_asked_for() {
    let mut world = World::with(&[("a.txt", &"x\n".repeat(2500))]);
    let some = (
        "read_file",
        json!({"path": "a.txt", "offset": 5, "limit": 2}),
    );
    let (_, results) = world.calls(TASK, &[some, read("a.txt")]);
    assert_eq!(results[0], "5\tx\n6\tx\n[The file has 2500 lines.]");
    assert_has(&results[1], "Clipped: lines 1-2000 of 2500");
}

#[test]
fn a_model_that_repeats_a_failing_call_is_told_and_then_stopped() {
    let mut world = World::with(&[("a.txt", "x")]);
    let failing = call(
        "edit_file",
        json!({"path": "a.txt", "old": "y", "new": "z"}),
    );
    let model = world.script(vec![failing.clone()]);
    assert_ends(&world.envelope(TASK), "error", "made no progress");
    assert_eq!(model.requests().len(), 6);
    assert_has(&model.requests()[3].body, "failed 3 times");

    // The same failure between changes is how tests are made to pass.
    let _model = world.model(move |request| match request.turn() {
        20 => say("Done."),
        turn if turn % 2 == 0 => failing.clone(),
        turn => call(
            "create_file",
            json!({"path": turn.to_string(), "content": ""}),
        ),
    });
    assert_ok(&world.envelope(TASK));
}

#[test]
fn the_model_is_told_the_current_folder_and_the_first_request_stays_small() {
    let mut world = World::with(&[("apps/billing/a.py", "")]);
    world.commit();
    let model = world.script(vec![say("So.")]);
    world.run("probe why").exits(0);
    assert!(model.seen().len() <= 2500, "{}", model.seen().len());
    let mut command = world.command("probe why");
    Ran::from(
        command
            .current_dir(world.path("apps/billing"))
            .output()
            .unwrap(),
    )
    .exits(0);
    assert_has(&model.seen(), "apps/billing");
}

#[test]
fn a_declared_encoding_is_read_searched_edited_reviewed_and_shown() {
    let mut world = World::new();
    // 日本, and then ≒ in the code that encoding it again would not give.
    world.write(
        "s.py",
        b"# \x93\xfa\x96\x7b \x87\x90\r\nu = 'pg://u:first-Pw1@h'\r\n",
    );
    let search = ("grep_simple", json!({"pattern": "日本"}));
    let (envelope, results) = world.calls(TASK, std::slice::from_ref(&search));
    assert_has(&results[0], "--encoding");
    assert_has(&envelope["notices"], "--encoding");

    let calls = [
        search,
        (
            "edit_file",
            json!({"path": "s.py", "old": "本", "new": "表"}),
        ),
        ("create_file", json!({"path": "n.py", "content": "日"})),
    ];
    let (_, results) = world.calls(&format!("{TASK} --encoding '*.py=shift_jis'"), &calls);
    assert_has(&results[0], "s.py\n1:# 日本 ≒");
    let bytes = |path| std::fs::read(world.path(path)).unwrap();
    assert_eq!(
        bytes("s.py"),
        b"# \x93\xfa\x95\x5c \x87\x90\r\nu = 'pg://u:first-Pw1@h'\r\n"
    );
    assert_eq!(bytes("n.py"), b"\x93\xfa");
    world.run("show").exits(0).says("+# 日表");
    world.config("[encodings]\n'*.py' = 'cp932'\n");
    world.run("lense s.py --dry-run").exits(0).says("日表");
    world
        .run("probe why --encoding '*.py=klingon'")
        .exits(2)
        .says("no encoding");
}

#[test]
fn an_edit_of_line_endings_alone_does_not_pass_for_done() {
    let mut world = World::with(&[("a.sh", "a\r\nb\r\n")]);
    let edit = json!({"path": "a.sh", "old": "\r\n", "new": "\n", "all": true});
    assert_has(
        &world.calls("task go", &[("edit_file", edit)]).1[0],
        "a.sh is unchanged",
    );
}
