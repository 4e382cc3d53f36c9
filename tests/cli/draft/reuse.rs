//! A later run takes over an earlier run's draft, and `--continue` goes on in it.

use std::path::PathBuf;

use super::{command, project, token, with_held_install};
use crate::support::*;

/// The trees of the drafts in the store.
pub(super) fn drafts(world: &World) -> Vec<PathBuf> {
    let stores = world.outside("home/.local/state/yori-code/workspaces");
    let store = stores.read_dir().unwrap().next().unwrap().unwrap().path();
    let folders = store.join("drafts").read_dir().unwrap().flatten();
    let drafts =
        folders.filter(|folder| folder.file_name().to_string_lossy().starts_with("draft-"));
    drafts
        .map(|folder| folder.path().join("files/workspace"))
        .collect()
}

const LISTING: &str = "find . -mindepth 1 -not -name .env -printf '%p %m %y %l\\n' | sort; \
                       find . -type f -not -name .env -printf '%p %T@ ' -exec cat {} \\; | sort";

#[test]
fn a_later_run_finds_the_workspace_as_it_is_and_nothing_of_an_earlier_run() {
    needs_sandbox!();
    let mut world = project();
    world.write("build/lib.py", "real\n");
    world.capability("c", "requires = ['shell_exec']");
    world.calls("c", &[shell("echo poisoned > build/lib.py; echo x > x.pyc; mkfifo pipe; touch old.py; chmod 500 build")]);
    // The user edits, and something else tampers with the draft.
    world.write("app.py", "import new\n");
    world.chmod("old.py", 0o755);
    world.link("link", "app.py");
    std::fs::remove_file(drafts(&world)[0].join("gone/deep/file")).unwrap();
    std::fs::write(drafts(&world)[0].join("stray"), "").unwrap();

    let plain = world.other("sh").args(["-c", LISTING]).output().unwrap();
    let (envelope, results) = world.calls("c", &[shell(LISTING)]);
    assert_eq!(
        results[0],
        String::from_utf8(plain.stdout).unwrap() + "[exit status 0]"
    );
    assert_eq!(envelope["denied"], json!([]));
    assert_eq!(drafts(&world).len(), 1);
}

#[test]
fn what_has_become_secret_or_denied_since_is_gone_from_the_draft() {
    needs_sandbox!();
    let mut world = project();
    world.write("notes.txt", "it is Vb7Qm2Xk9Lp4Zt6W\n");
    let look = [shell("cat notes.txt old.py gone/deep/file | rev")];
    assert_has(&world.calls("task go", &look).1[0], "7bV");
    world.write(".env", "API_KEY=Vb7Qm2Xk9Lp4Zt6W\n");
    world.write("gone/deep/file", token());
    let (_, results) = world.calls("task go --deny old.py", &look);
    assert_eq!(
        results[0].matches("TERCES_DEKSAM").count(),
        2,
        "{}",
        results[0]
    );
    assert_lacks(&results[0], "edoc");
}

#[test]
fn continue_keeps_the_build_and_makes_a_changed_source_newer_than_it() {
    needs_sandbox!();
    let mut world = project();
    let build = "mkdir build; echo edited > old.py; sleep 0.05; cp app.py build/out";
    world.calls("task go", &[shell(build)]);
    world.write("app.py", "the user's\n");
    let long_ago = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000);
    let file = std::fs::File::open(world.path("app.py")).unwrap();
    file.set_modified(long_ago).unwrap();
    let look = [shell(
        "cat build/out app.py; test app.py -nt build/out -a old.py -ot build/out",
    )];
    let (_, results) = world.calls("task more --continue", &look);
    assert_eq!(results[0], "import old\nthe user's\n[exit status 0]");
}

#[test]
fn continue_says_so_if_another_run_has_taken_the_draft_over() {
    needs_sandbox!();
    let mut world = project();
    let (first, _) = world.calls("task go", &[shell("mkdir build")]);
    world.calls("task other", &[shell("true")]);
    let line = format!("task more --continue={}", first["run_id"].as_str().unwrap());
    assert_has(
        &world.calls(&line, &[shell("ls build")]).1[0],
        "is not here",
    );
}

#[test]
fn continue_takes_up_a_held_runs_changes_merged_with_the_users() {
    needs_sandbox!();
    let mut world = World::with(&[("a.txt", "1\n2\n3\n4\n"), (".gitignore", "build/\n")]);
    // With no last answer the run fails, and so is held.
    let replay = world.replay(&[command(
        "sed -i s/1/held/ a.txt; mkdir build new; touch build/warm new/file",
    )]);
    let held = world.envelope(&format!("task go {replay}"));
    world.calls("task other", &[shell("true")]);
    world.write("a.txt", "1\n2\n3\nuser\n");
    let line = format!("task more --continue={}", held["run_id"].as_str().unwrap());
    let (envelope, results) = world.calls(&line, &[shell("cat a.txt; ls build")]);
    assert_eq!(results[0], "held\n2\n3\nuser\nwarm\n[exit status 0]");
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["a.txt", "new/file"])
    );
    assert_eq!(world.read("a.txt"), "held\n2\n3\nuser\n");
}

#[test]
fn continue_keeps_the_installs_in_a_held_runs_new_folders_and_under_its_new_ignore_lines() {
    needs_sandbox!();
    let mut world = World::with(&[(".gitignore", "build/\n")]);
    let calls = [
        shell("mkdir -p out web/app/deps web/build; echo 1 > out/a; echo 2 > web/app/deps/b"),
        shell("echo out >> .gitignore; echo deps > web/.gitignore; echo 3 > web/build/c"),
        shell("echo 4 > web/app/main.js"),
    ];
    world.calls("task go --hold", &calls);
    let look = [shell(
        "cat out/a web/app/deps/b web/build/c web/app/main.js",
    )];
    let (envelope, results) = world.calls("task more --continue", &look);
    assert_eq!(results[0], "1\n2\n3\n4\n[exit status 0]");
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!([".gitignore", "web/.gitignore", "web/app/main.js"])
    );
}

#[test]
fn continue_finds_held_changes_past_a_run_that_did_not_take_them_over() {
    needs_sandbox!();
    let mut world = World::with(&[("a.txt", "1\n"), (".gitignore", "built\n")]);
    let after = |run: &Value| format!("--continue={}", run["run_id"].as_str().unwrap());
    let (held, _) = world.calls(
        "task go --hold",
        &[shell("echo 2 >> a.txt; echo 3 > built")],
    );
    let answer = world.replay(&[say("It adds a line.")]);
    let asked = world.envelope(&format!("probe why {} {answer}", after(&held)));
    let line = format!("task more {}", after(&asked));
    world.calls(&line, &[shell("cat built >> a.txt")]);
    assert_eq!(world.read("a.txt"), "1\n2\n3\n");
    world.run("apply").exits(2);
}

#[test]
fn continue_with_a_new_limit_on_reading_starts_without_the_earlier_builds() {
    needs_sandbox!();
    for hold in ["", "--hold"] {
        let mut world = World::with(&[("data/c.csv", "CANARY\n"), (".gitignore", "dist/\n")]);
        let build = [shell(
            "mkdir dist; cp data/c.csv dist/bundle; echo 1 > made",
        )];
        world.calls(&format!("task go --deny other {hold}"), &build);
        let look = [shell("cat made dist/bundle")];
        let (_, results) = world.calls(&format!("task more --continue {hold}"), &look);
        assert_eq!(results[0], "1\nCANARY\n[exit status 0]");

        let (envelope, results) = world.calls("task more --continue --deny data", &look);
        assert_ok(&envelope);
        assert!(!results[0].contains("CANARY"), "{results:?}");
        assert_has(&results[0], "where git ignores is not here");
        assert_eq!(world.read("made"), "1\n");
    }
}

#[test]
fn continue_drops_no_held_install_that_it_cannot_take_over() {
    needs_sandbox!();
    let world = with_held_install();
    let answer = world.replay(&[say("Done.")]);
    let envelope = world.envelope(&format!("task more --continue --yes --deny data {answer}"));
    assert_ends(&envelope, "error", "only its own draft has");
    world.run("apply").exits(0);
    assert_eq!(world.read("node_modules/i.js"), "1\n");
}

#[test]
fn continue_keeps_a_held_install_though_it_runs_no_command() {
    needs_sandbox!();
    let mut world = with_held_install();
    // With no answer the run fails, and is held in its turn.
    let failed = world.envelope(&format!("task more --continue --yes {}", world.replay(&[])));
    assert_eq!(
        column(&failed["changes"], "path"),
        json!(["node_modules/i.js"])
    );
    let edit = ("create_file", json!({"path": "a.txt", "content": "2\n"}));
    world.calls("task more --continue --yes", &[edit]);
    assert_eq!(
        world.read("node_modules/i.js") + &world.read("a.txt"),
        "1\n2\n"
    );
}

#[test]
fn continue_of_a_run_that_never_had_its_draft_finds_no_other_runs_build() {
    needs_sandbox!();
    let mut world = World::with(&[(".gitignore", "dist/\n")]);
    world.calls("task other", &[shell("mkdir dist; echo CANARY > dist/b")]);
    // This run takes the draft over, and fails before it has cleared it.
    world.write(&format!("{}file", "d/".repeat(300)), "");
    let look = world.replay(&[command("true"), say("Done.")]);
    let failed = world.envelope(&format!("task go {look}"));
    assert_ends(&failed, "error", "draft cannot be made");
    std::fs::remove_dir_all(world.path("d")).unwrap();

    let (envelope, results) = world.calls("task more --continue --yes", &[shell("cat dist/b")]);
    assert_has(&results[0], "No such file");
    assert_eq!(envelope["changes"], json!([]));
}

#[test]
fn continue_does_not_hide_a_conflict_of_the_held_run() {
    let world = World::with(&[("a.txt", "old\n")]);
    let write = call("write_file", json!({"path": "a.txt", "content": "held\n"}));
    world.envelope(&format!(
        "task go --forbid shell_exec {}",
        world.replay(&[write])
    ));
    world.write("a.txt", "user\n");
    let envelope = world.envelope(&format!(
        "task more --continue {}",
        world.replay(&[say("Done.")])
    ));
    assert_ends(&envelope, "error", "on the same lines");
    assert_eq!(world.read("a.txt"), "user\n");
}

#[test]
fn continue_has_the_changes_of_a_run_that_became_a_branch() {
    let mut world = World::with(&[("a.txt", "old\n")]);
    world.commit();
    world.git("config user.name Test");
    world.git("config user.email test@example.invalid");
    let write = ("write_file", json!({"path": "a.txt", "content": "held\n"}));
    world.calls("task go --hold", &[write]);
    world.run("apply --branch try").exits(0);
    let (_, results) = world.calls(
        "task more --continue --hold",
        &[("read_file", json!({"path": "a.txt"}))],
    );
    assert_eq!(
        [results[0].as_str(), &world.read("a.txt")],
        ["1\theld\n", "old\n"]
    );
}
