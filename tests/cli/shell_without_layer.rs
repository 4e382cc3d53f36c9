//! The shell on a machine with no copy-on-write layer, where only `--yes` lets it write.

use crate::support::*;

#[test]
#[ignore = "needs bubblewrap"]
fn it_is_read_only_and_says_why() {
    let mut world = World::with(&[("a.txt", "a"), (".env", "canary")]).without_layer();
    let before = world.tree();
    let script = "cat .env a.txt; echo x > a.txt; rm a.txt; mkdir new; chmod 777 a.txt";
    let (envelope, results) = world.calls("task go", &[shell(script)]);
    assert_has(&results[0], "Read-only file system");
    assert_lacks(&results[0], "canary");
    assert_has(&envelope["notices"], "--yes lets it write");
    assert_eq!(world.tree(), before);
    world
        .run("doctor")
        .says("commands are read-only without --yes");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_writing_shell_needs_consent_and_is_undone_as_far_as_it_is_covered() {
    let mut world = World::with(&[
        ("a.txt", "a"),
        ("dir/b.txt", "b"),
        ("swap", "file"),
        (".gitignore", "*.log"),
        ("old.log", "log"),
        ("conf/.env", "canary"),
    ])
    .without_layer();
    world.link("link", "a.txt");
    world.commit();
    let before = world.tree();
    let script = "echo x >> a.txt; chmod 700 a.txt; rm -r dir link swap; mkdir -p swap/in empty; ln -s /etc dir; echo a.txt > swap/in/f; echo '*.log\na.txt' > .gitignore";
    let calls = [
        shell(script),
        shell("echo x >> old.log"),
        shell("mv conf open; mv .git g; cat open/.env g/HEAD"),
        shell("mkdir -p swap/.git; echo K > new.env"),
    ];
    let (envelope, results) = world.calls("task go --yes", &calls);
    assert!(!results[2].contains("canary") && !results[2].contains("refs/heads"));
    assert!(
        !world.exists("swap/.git") && !world.exists("new.env") && results[3].contains("taken away")
    );
    let beyond: Vec<_> = envelope["changes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|change| change["undoable"] == false)
        .collect();
    assert_eq!(
        beyond,
        [&json!({"path": "old.log", "kind": "modified", "undoable": false})]
    );
    world.run("undo").exits(0).says("old.log");
    world.write("old.log", "log");
    assert_eq!(world.tree(), before);

    world.capability(
        "needy",
        "requires = [\"shell_exec\", \"edit_file\", \"write_file\", \"create_file\"]\nreversible = false",
    );
    assert_ends(&world.envelope("needy"), "refused", "--yes");
}

#[test]
#[ignore = "needs bubblewrap"]
fn consent_does_not_let_a_shell_write_what_the_contract_protects() {
    let mut world = World::with(&[("docs/a.md", "a"), ("src/b.rs", "b")]).without_layer();
    let all = "allows = [\"shell_exec\", \"edit_file\", \"write_file\", \"create_file\"]";
    world.capability("reversible", all);
    world.capability(
        "patterned",
        &format!("{all}\nreversible = false\nscope.write = [\"*.md\"]"),
    );
    world.capability(
        "folders",
        &format!("{all}\nreversible = false\nscope.write = [\"docs/**\"]"),
    );
    for (line, changed) in [
        ("reversible", json!([])),
        ("patterned", json!([])),
        ("task go --forbid write_file", json!([])),
        ("folders", json!(["docs/a.md"])),
    ] {
        let (envelope, _) = world.calls(
            &format!("{line} --yes"),
            &[shell("echo x > docs/a.md; echo x > src/b.rs")],
        );
        assert_eq!(
            (column(&envelope["changes"], "path"), world.read("src/b.rs")),
            (changed, "b".into()),
            "{line}"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_interrupted_command_is_undone_and_a_killed_one_needs_force() {
    for (sent, force) in [
        (rustix::process::Signal::INT, false),
        (rustix::process::Signal::KILL, true),
    ] {
        let world =
            World::with(&[("docs/a.txt", "a"), ("src/outside-the-scope.rs", "s")]).without_layer();
        let tools = "allows = [\"shell_exec\", \"edit_file\", \"write_file\", \"create_file\"]";
        world.capability(
            "docs",
            &format!("{tools}\nreversible = false\nscope.write = [\"docs/**\"]"),
        );
        let before = world.tree();
        let replay = world.replay(&[call(
            "shell_exec",
            json!({"command": "echo b > docs/a.txt; sleep 1000"}),
        )]);
        let child = world
            .command(&format!("docs --yes {replay}"))
            .spawn()
            .unwrap();
        wait_until("it writes", || world.read("docs/a.txt") == "b\n");
        signal(&child, sent);
        finish(child);
        wait_until("the command ends", || world.processes().is_empty());
        if force {
            world
                .run("undo")
                .exits(2)
                .says("a.txt changed during or after a command that was killed");
        }
        world
            .run(if force { "undo --force" } else { "undo" })
            .exits(0);
        assert_eq!(world.tree(), before);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn no_mode_link_or_name_hides_a_commands_work_from_undo() {
    for script in [
        "echo x > a.txt; chmod 000 a.txt",
        "echo x > closed/f; chmod 555 .",
        "mkdir -p d/.git; echo x > d/.git/config; chmod 555 d; echo x > a.txt",
        "mkdir -p d/.git; echo x > d/.git/config; chmod 311 d",
        "rmdir .envrc; echo x > .envrc",
        "rm .git; mkdir .git; echo x > .git/config; echo x > a.txt",
        "mkfifo .ignore; mkdir -p $HOME/m/n; chmod -R a-w $HOME/m",
    ] {
        let world = World::with(&[
            ("a.txt", "a"),
            ("closed/f", "f"),
            ("../repository/config", "real"),
        ])
        .without_layer();
        std::fs::create_dir(world.path(".envrc")).unwrap();
        world.link(".git", "../repository");
        world.chmod("closed", 0o555);
        let before = world.tree();
        let replay = world.replay(&[call("shell_exec", json!({"command": script})), say("Done.")]);
        assert_ok(
            &world
                .run_as_ordinary_user(&format!("task go --yes --json {replay}"))
                .envelope(),
        );
        assert!(
            !world.exists("d/.git")
                && !world.path(".envrc").is_file()
                && world.read(".git/config") == "real",
            "{script}"
        );
        world.run_as_ordinary_user("undo").exits(0);
        assert_eq!(world.tree(), before, "{script}");
        world.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn undo_is_honest_about_ignored_files() {
    let mut world = World::with(&[
        (".gitignore", "*.db"),
        ("a.db", "only copy"),
        ("b.db", "b"),
        ("c.db", "c"),
    ])
    .without_layer();
    let edit = |path: &str, old: &str| {
        (
            "edit_file",
            json!({"path": path, "old": old, "new": "edited"}),
        )
    };
    let (envelope, _) = world.calls(
        "task go --yes",
        &[
            edit("c.db", "c"),
            shell("mv a.db a.bak; echo x > b.db; echo x > c.db"),
            edit("b.db", "x"),
        ],
    );
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["a.bak", "a.db", "b.db", "c.db"])
    );
    assert_eq!(
        column(&envelope["changes"], "undoable"),
        json!([false, false, false, true])
    );
    world.run("undo").exits(0).says("a.bak, a.db, b.db");
    assert_eq!(
        [world.read("a.bak"), world.read("c.db")],
        ["only copy", "c"]
    );

    let mut world =
        World::with(&[(".gitignore", "*.tmp\nnode_modules"), ("a.py", "a")]).without_layer();
    let before = world.tree();
    let commands = [
        "mv a.py a.tmp; echo b > b.tmp",
        "mv a.tmp a.py; mv b.tmp b.py",
        "echo more >> a.py",
    ];
    let (envelope, _) = world.calls("task go --yes", &commands.map(shell));
    assert_eq!(
        column(&envelope["changes"], "kind"),
        json!(["modified", "created"])
    );
    world.run("undo").exits(0);
    assert_eq!(world.tree(), before);
    world.calls(
        "task go --yes",
        &[shell(
            "mkdir -p node_modules/x/.git; touch node_modules/x/.npmrc",
        )],
    );
    assert!(world.exists("node_modules/x/.npmrc") && !world.exists("node_modules/x/.git"));
}
