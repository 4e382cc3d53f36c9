//! `read_git`: paging, searching, blame, the staged change and submodules.

use crate::support::*;

fn git(arguments: Value) -> (&'static str, Value) {
    ("read_git", arguments)
}

#[test]
fn the_pages_of_a_log_hold_each_commit_of_its_range_once() {
    let mut world = World::with(&[("a", "")]);
    world.commit();
    world.git("tag v1");
    for (branch, start) in [("side", "v1"), ("trunk", "v1")] {
        world.git(&format!("checkout -q -b {branch} {start}"));
        for number in 0..30 {
            world.git(&format!("commit -q --allow-empty -m {branch}{number}"));
        }
    }
    world.git("merge -q --no-ff -m merged side");
    let page = |offset| git(json!({"command": "log", "revision": "v1..HEAD", "offset": offset}));
    let (_, pages) = world.calls("probe x", &[page(1), page(51)]);
    assert_has(&pages[0], "Read on with offset=51.");
    let both = pages
        .concat()
        .replace("[There is more. Read on with offset=51.]", "");
    let subjects = both.lines().map(|line| line.rsplit(' ').next().unwrap());
    let expected = world.git("log --format=%s v1..HEAD");
    assert_eq!(Vec::from_iter(subjects), Vec::from_iter(expected.lines()));
}

#[test]
fn a_search_finds_where_a_text_came_and_went_but_confirms_no_secret() {
    let mut world = World::with(&[
        ("a.py", "def old_name(): pass\n"),
        ("key.py", &canary_key()),
        ("private/b.py", "old_name hidden_word"),
    ]);
    world.commit();
    world.write("a.py", "def old_name(): return\n");
    world.git("commit -qam untouched");
    world.write("a.py", "def new_name(): return\n");
    world.git("commit -qam Rename");
    let guess = &canary_key()[..canary_key().len() - 8];
    let calls = ["old_name", "renam", "hidden_word", guess]
        .map(|text| git(json!({"command": "log", "search": text})));
    let (_, results) = world.calls("probe x --deny private/", &calls);
    assert_eq!(results[0].matches("[in a.py]").count(), 2, "{}", results[0]);
    assert_lacks(&results[0], "untouched");
    assert_has(&results[1], "Rename [in its message]");
    assert_eq!(results[2..], ["[Nothing.]", "[Nothing.]"]);
}

#[test]
fn blame_takes_a_range_and_staged_shows_only_the_index() {
    let mut world = World::with(&[("a", "1\n2\n3\n4\n")]);
    world.commit();
    world.write("a", "1\nstaged\n3\n4\n");
    world.git("add a");
    world.write("a", "1\nstaged\n3\nloose\n");
    let calls = [
        git(json!({"command": "blame", "path": "a", "offset": 2, "limit": 2})),
        git(json!({"command": "staged"})),
    ];
    let (_, results) = world.calls("probe x", &calls);
    assert_has(&results[0], "has changed since.]\n[From line 2: ");
    assert_has(
        &results[0],
        "]\n2\t2\n3\t3\n[There is more. Read on with offset=4.]",
    );
    assert_has(&results[1], "+staged");
    assert_lacks(&results[1], "loose");
}

#[test]
fn a_path_in_a_submodule_is_said_to_be_one() {
    let mut world = World::with(&[("lib/s.py", "1")]);
    for line in ["init -q", "add -A", "commit -qm start"] {
        world.git(&format!("-C lib {line}"));
    }
    world.commit();
    let calls = [("log", "lib/s.py"), ("blame", "lib/s.py"), ("diff", "lib")]
        .map(|(command, path)| git(json!({"command": command, "path": path})));
    for result in world.calls("probe x", &calls).1 {
        assert_has(&result, "submodule");
    }
}

#[test]
fn a_search_says_when_it_names_only_some_of_a_commits_files() {
    let mut world = World::with(&[("f", "six")]);
    for name in ["a", "b", "c", "d", "e"] {
        world.write(name, "five six");
    }
    world.commit();
    let calls = ["five", "six"].map(|text| git(json!({"command": "log", "search": text})));
    let (_, results) = world.calls("probe x", &calls);
    assert_has(&results[0], "[in a, b, c, d, e]");
    assert_has(&results[1], "[in a, b, c, d, e, and more files]");
}
