//! The throwaway repository that commands get.

use crate::support::*;

/// The packs are not compressed.
pub(super) const ALL_OBJECTS: &str = "for folder in $(cat .git/objects/info/alternates); do cat $folder/pack/*.pack | tr -cd '[:print:]'; done";

fn repository() -> World {
    let world = World::with(&[
        ("a.txt", "old-canary\n"),
        (".gitignore", "*.o\n"),
        (".gitattributes", "* text\n"),
    ]);
    world.commit();
    world.git("tag -a v1.0 -m release");
    world.git("config remote.origin.url https://config-canary.invalid");
    world.write("a.txt", "one\r\n");
    world.write(".env", "env-canary");
    world.commit();
    world
}

#[test]
fn it_has_the_commits_and_tags_and_starts_clean() {
    needs_sandbox!();
    let mut world = repository();
    world.write("uncommitted.txt", "mine");
    let calls = [
        shell(
            "git rev-parse HEAD; git describe; git branch --show-current; git diff-index HEAD --cached; git status --short",
        ),
        shell(
            "echo two >> a.txt; git diff --name-only; git stash -q; git stash pop -q; git commit -qam mine; git log --oneline | wc -l",
        ),
    ];
    let before = world.git("rev-parse HEAD") + &world.git("describe");
    let (envelope, results) = world.calls("task go", &calls);
    assert_eq!(results[0], format!("{before}main\n[exit status 0]"));
    assert_eq!(results[1], "a.txt\n3\n[exit status 0]");
    assert_eq!(column(&envelope["changes"], "path"), json!(["a.txt"]));
    assert_eq!(envelope["notices"], json!([]));
    assert_eq!(world.git("rev-parse HEAD") + &world.git("describe"), before);
}

#[test]
fn it_has_no_old_content_no_hidden_file_and_none_of_the_users_config() {
    needs_sandbox!();
    let mut world = repository();
    world.write("removed.txt", "earlier-run-canary");
    let look = [shell(&format!("{ALL_OBJECTS}; git config --list"))];
    let (_, results) = world.calls("task go", &look);
    assert_eq!(results[0].matches("canary").count(), 1, "{}", results[0]);

    std::fs::remove_file(world.path("removed.txt")).unwrap();
    let (_, results) = world.calls("task go", &look);
    assert_has(&results[0], "release");
    assert_lacks(&results[0], "canary");
}

#[test]
fn a_run_with_no_repository_gets_none_of_an_earlier_runs_objects() {
    needs_sandbox!();
    let mut world = repository();
    world.write("hr.txt", "hr-canary");
    let look = [shell("grep -rao hr-canary /run/yori-code")];
    assert_has(&world.calls("task go", &look).1[0], ":hr-canary");
    std::fs::remove_dir_all(world.path(".git")).unwrap();
    let (_, results) = world.calls("task go --deny hr.txt", &look);
    assert_lacks(&results[0], "canary");
    assert_has(&results[0], "[exit status 1]");
}

#[test]
fn nothing_that_a_command_plants_in_it_runs_outside_or_reaches_a_later_run() {
    needs_sandbox!();
    let mut world = repository();
    let marker = world.outside("ran");
    let plant = format!(
        "git config core.fsmonitor 'touch {}'; echo x >> a.txt",
        marker.display()
    );
    let calls = [shell(&plant), ("read_git", json!({"command": "status"}))];
    assert_has(&world.calls("task go", &calls).1[1], "a.txt");
    let (_, results) = world.calls(
        "task go",
        &[shell("git config --default none core.fsmonitor")],
    );
    assert_eq!(results[0], "none\n[exit status 0]");
    assert!(!marker.exists());
}

#[test]
fn it_works_before_the_first_commit_in_a_shallow_clone_and_with_sha256() {
    needs_sandbox!();
    let mut world = repository();
    world.git(&format!(
        "clone -q --depth 1 file://{} ../shallow",
        world.path("").display()
    ));
    for (folder, format) in [("unborn", "sha1"), ("long", "sha256")] {
        world.git(&format!("init -q --object-format {format} ../{folder}"));
        world.write(&format!("../{folder}/a.txt"), "a");
    }
    world.git("-C ../long commit -q --allow-empty -m one");
    for (folder, commits) in [("shallow", 2), ("unborn", 1), ("long", 2)] {
        let script = "echo b > a.txt; git commit -qam next && git rev-list --count HEAD";
        let (_, results) = world.calls(&format!("task go -C ../{folder}"), &[shell(script)]);
        assert_eq!(
            results[0],
            format!("{commits}\n[exit status 0]"),
            "{folder}"
        );
    }
}

#[test]
fn its_trees_are_those_that_git_makes_of_the_same_files() {
    needs_sandbox!();
    // The names sort differently with and without a folder's slash, and one file needs several blocks.
    let long = "line\n".repeat(40_000);
    let mut world = World::with(&[
        ("a/b/c", "1"),
        ("a.txt", ""),
        ("a-b", &long),
        ("a0", "1"),
        ("é x", "2"),
    ]);
    world.link("link", "a/b");
    world.chmod("a0", 0o755);
    world.commit();
    let script = "git fsck --full --no-dangling && git replace -l && git write-tree && git show :a-b | cmp - a-b";
    let (_, results) = world.calls("task go", &[shell(script)]);
    assert_eq!(results[0], world.git("write-tree") + "[exit status 0]");
}

#[test]
fn what_needs_old_content_fails_before_it_touches_a_file() {
    needs_sandbox!();
    let mut world = repository();
    world.write("untracked.txt", "mine");
    let commands = [
        "log -p",
        "diff HEAD~1",
        "revert --no-edit HEAD",
        "checkout HEAD~1",
        "checkout v1.0",
        "reset --hard HEAD~1",
        "restore --source HEAD~1 .",
        "show HEAD~1:a.txt",
    ];
    let calls = commands.map(|command| shell(&format!("git {command}")));
    let (envelope, results) = world.calls("task go", &calls);
    for result in &results {
        assert_has(result, "read_git");
        assert_lacks(result, ".env");
    }
    assert_eq!(envelope["changes"], json!([]));
}

#[test]
fn it_ignores_what_the_users_own_lists_name() {
    needs_sandbox!();
    let mut world = repository();
    world.write(".git/info/exclude", "local/");
    world.write("../home/.config/git/ignore", "*.swp");
    let script = "mkdir local; touch local/a a.swp new; git status --short";
    assert_eq!(
        world.calls("task go", &[shell(script)]).1[0],
        "?? new\n[exit status 0]"
    );
}
