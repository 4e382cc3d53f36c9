//! No move by a command removes a file and keeps its content nowhere.

use crate::support::*;

const NOTES: &str = "one\ntwo\nthree\nfour\n";

fn project() -> World {
    World::with(&[
        (".gitignore", "*.bak\n*.gz\n*.db\nbuild/\n__pycache__/\n"),
        ("notes.txt", NOTES),
        ("word.txt", "word"),
        ("kept.bak", "kept"),
        ("pkg/__init__.py", ""),
        ("pkg/a.py", "a = 1\n"),
        ("pkg/data/local.db", "rows"),
        ("pkg/__pycache__/a.pyc", "compiled"),
    ])
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_move_across_what_git_ignores_leaves_the_tree_that_it_would_leave_without_us() {
    for script in [
        "mkdir build; mv notes.txt word.txt build/",
        "mv notes.txt other.bak; mv kept.bak kept.txt",
        "sed -i s/two/2/ notes.txt; mv notes.txt other.bak",
        "mkdir build; mv word.txt build/; echo new > build/word.txt",
        "sed -i s/word/new/ word.txt; mv word.txt word.bak",
        "gzip -n notes.txt",
        "mv pkg lib",
        "mv pkg lib; sed -i s/1/2/ lib/a.py",
        "mkdir src; mv pkg src/",
        "mv pkg build",
    ] {
        let (mut world, plain) = (project(), project());
        let before = world.tree();
        let (envelope, results) = world.calls("task go", &[shell(script)]);
        assert_eq!(results[0], "\n[exit status 0]", "{script}");
        assert_eq!(envelope["notices"], json!([]), "{script}");
        plain.other("sh").args(["-c", script]).output().unwrap();
        assert_eq!(world.tree(), plain.tree(), "{script}");
        world.run("undo").exits(0);
        assert_eq!(world.tree(), before, "{script}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn other_ignored_files_stay_in_the_layer_when_a_file_is_moved_or_removed() {
    let mut world = project();
    let script = "mkdir -p build node_modules/x; echo '*' > node_modules/.gitignore; \
        mv notes.txt new.txt; cp new.txt build/notes.txt; \
        rm word.txt; echo other | tee node_modules/x/word.txt build/out";
    let (envelope, _) = world.calls("task go", &[shell(script)]);
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["new.txt", "notes.txt", "word.txt"])
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_file_stays_where_it_was_if_its_new_place_is_never_applied() {
    for script in [
        "mv notes.txt out/",
        "mv pkg out/",
        "sed -i s/two/2/ notes.txt; mv notes.txt out/other",
        "echo five >> notes.txt; mv notes.txt .env",
        "mkdir .husky; mv notes.txt .husky/",
    ] {
        let mut world = project();
        world.capability(
            "builder",
            "requires = ['shell_exec', 'create_file', 'write_file']\nscope.scratch = ['out']",
        );
        let before = world.tree();
        let (_, results) = world.calls("builder", &[shell(script)]);
        assert_has(&results[0], "is not removed, since it cannot be kept at");
        assert_eq!(world.tree(), before, "{script}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_user_and_the_model_are_told_of_a_folder_that_stays() {
    for (script, left) in [
        ("mv pkg lib", "pkg/.env"),
        ("rm -r pkg", "pkg/data/local.db"),
    ] {
        let mut world = project();
        world.write("pkg/.env", "A=1");
        let (envelope, results) = world.calls("task go", &[shell(script)]);
        assert!(world.exists(left) && !world.exists("pkg/a.py"));
        assert_has(&envelope["notices"], left);
        assert_has(&results[0], "pkg stays");
        assert_lacks(&results[0], ".env");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_ignored_file_that_took_in_what_a_command_removed_is_not_lost_in_silence() {
    let commands = [
        "tar czf old.tar.gz notes.txt word.txt; rm notes.txt word.txt",
        "echo 1 > a.db; echo more >> pkg/a.py",
        "mkdir __pycache__; echo > __pycache__/a; echo > old.tar.gz; echo > pkg/a.py",
    ];
    let (envelope, results) = project().calls("task go", &commands.map(shell));
    let warning = "What git ignores is gone when this run ends: old.tar.gz";
    assert_has(&results[0], warning);
    assert_has(&envelope["notices"], warning);
    assert_eq!(results[1], "\n[exit status 0]");
    assert_eq!(results[2], "\n[exit status 0]");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_file_stays_if_its_content_went_into_one_that_is_not_written() {
    let mut world = project();
    world.write(".mcp.json", "{}");
    let before = world.tree();
    for script in [
        "cat notes.txt word.txt > .mcp.json; rm notes.txt word.txt",
        "cp word.txt .mcp.json; echo other > word.txt",
    ] {
        let (_, results) = world.calls("task go", &[shell(script)]);
        assert_has(&results[0], "since it cannot be kept at .mcp.json");
        assert_eq!(world.tree(), before, "{script}");
    }
}
