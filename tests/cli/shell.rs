use crate::support::*;

#[test]
#[ignore = "needs bubblewrap"]
fn the_default_shell_reads_the_workspace_and_nothing_else_and_writes_nothing() {
    let key = canary_key();
    let mut world = World::with(&[
        ("a.txt", "visible"),
        (".env", "canary"),
        (".git/config", "canary"),
        ("deep/.aws/credentials", "canary"),
        ("notes.txt", &key),
        ("../home/diary", "canary"),
    ]);
    world.set("MY_TOKEN", "canary");
    let before = world.tree();
    let _socket = std::os::unix::net::UnixListener::bind(world.outside("host.sock")).unwrap();
    let (envelope, results) = world.calls("task go", &[
        shell("cat a.txt; echo x > $HOME/f; echo y > $TMPDIR/f; cat $HOME/f $TMPDIR/f"),
        shell("umount .env; cat .env .git/config deep/.aws/credentials ../home/diary /proc/*/root/$PWD/.env; env; rev notes.txt; ls .. /run /etc/shadow"),
        shell("echo x > a.txt; rm a.txt; mkdir new; chmod 777 a.txt; exit 3"),
        shell("cat /proc/net/dev | grep -c :; yes | head -c 9999999"),
        shell("setsid sleep 1000 & echo started"),
    ]);
    assert_eq!(results[0], "visiblex\ny\n[exit status 0]");
    for text in ["canary", "yranac", "host.sock"] {
        assert_lacks(&results[1], text);
    }
    assert!(
        results[2].contains("Read-only file system") && results[2].ends_with("[exit status 3]")
    );
    assert!(
        results[3].starts_with("1\ny\n")
            && results[3].contains("bytes left out")
            && results[3].len() < 30_000
    );
    assert_has(&envelope["notices"], "--yes lets it write");
    assert_eq!(world.tree(), before);
    world.assert_nothing_left();
}

#[test]
#[ignore = "needs bubblewrap, cargo, pytest and npm"]
fn the_usual_test_runners_work_in_a_read_only_workspace() {
    let mut world = World::with(&[
        ("Cargo.toml", "[package]\nname = \"p\"\nedition = \"2021\"\n[dependencies]\nshlex = \"2\"\n"),
        ("src/lib.rs", "#[test] fn t() { assert!(shlex::split(\"a\").is_some()) }"),
        ("test_p.py", "def test_p(tmp_path):\n    (tmp_path / 'f').write_text('x')\n"),
        ("package.json", r#"{"scripts": {"test": "mkdir -p node_modules/.vite-temp/x && node -e \"console.log(require('dep'))\""}}"#),
        ("node_modules/dep/index.js", "module.exports = 'npm ran'"),
    ])
    .installed();
    world.with_cargo();
    assert!(
        world
            .other("cargo")
            .args(["generate-lockfile", "--offline"])
            .status()
            .unwrap()
            .success()
    );
    let before = world.tree();
    let (_, results) = world.calls(
        "task go",
        &[shell("cargo test"), shell("pytest"), shell("npm test")],
    );
    for (result, text) in results.iter().zip(["1 passed", "1 passed", "npm ran"]) {
        assert!(
            result.contains(text) && result.ends_with("[exit status 0]"),
            "{result}"
        );
    }
    assert_eq!(world.tree(), before);
}

#[test]
#[ignore = "needs bubblewrap"]
fn allowed_commands_are_matched_on_words_and_run_with_no_shell() {
    let mut world = World::new();
    world.capability(
        "echoer",
        "requires = [\"shell_exec\"]\nscope.commands = [\"echo hello\"]",
    );
    let commands = [
        "echo hello $(id) '*'",
        "echo helloo",
        "echo hello && id",
        "id",
    ];
    let (envelope, results) = world.calls("echoer", &commands.map(shell));
    assert_eq!(results[0], "hello $(id) *\n[exit status 0]");
    assert_eq!(column(&envelope["denied"], "target"), json!(commands[1..]));
}

#[test]
#[ignore = "needs bubblewrap"]
fn scratch_folders_last_for_the_run_and_are_thrown_away() {
    for flags in ["", "--yes"] {
        let mut world = World::with(&[("a.txt", "a"), ("build/old", "old"), (".env", "canary")]);
        world.link("link", "a.txt");
        world.capability("builder", "allows = [\"shell_exec\", \"edit_file\", \"write_file\", \"create_file\"]\nreversible = false\nscope.scratch = [\"build\", \"out\"]");
        let before = world.tree();
        let (_, results) = world.calls(
            &format!("builder {flags}"),
            &[
                shell("echo 1 > build/x; echo 2 > out/x"),
                shell("cat build/x out/x link; cat .env 2>/dev/null; true"),
            ],
        );
        assert_eq!(results[1], "1\n2\na\n[exit status 0]");
        assert_eq!(world.tree(), before);
    }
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
    ]);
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
    let mut world = World::with(&[("docs/a.md", "a"), ("src/b.rs", "b")]);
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
fn git_works_in_the_shell_only_when_allowed_and_never_writes() {
    let mut world = World::with(&[("a.txt", "a")]);
    world.commit();
    let (_, results) = world.calls(
        "task go --yes --allow-secret .git",
        &[shell("git log --format=%s"), shell("touch .git/x")],
    );
    assert_eq!(
        (results[0].as_str(), world.exists(".git/x")),
        ("change\n[exit status 0]", false)
    );
    assert_has(
        &world.calls("task go", &[shell("git log")]).1[0],
        "not a git repository",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_interrupted_command_is_undone_and_a_killed_one_needs_force() {
    for (sent, force) in [
        (rustix::process::Signal::INT, false),
        (rustix::process::Signal::KILL, true),
    ] {
        let world = World::with(&[("docs/a.txt", "a"), ("src/outside-the-scope.rs", "s")]);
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

/// Modes do not bind root, so root runs this as another user.
fn as_ordinary_user(world: &World, line: &str) -> Ran {
    use std::os::unix::process::CommandExt;
    let program = world.outside("bin/yori-code");
    assert!(
        world
            .other("cp")
            .arg(BINARY)
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    let mut command = world.other(program);
    if rustix::process::geteuid().is_root() {
        assert!(
            world
                .other("chown")
                .arg("-R")
                .arg("4321:4321")
                .arg(world.outside(""))
                .status()
                .unwrap()
                .success()
        );
        command.uid(4321).gid(4321);
    }
    command
        .args(shlex::split(line).unwrap())
        .output()
        .unwrap()
        .into()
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
        ]);
        std::fs::create_dir(world.path(".envrc")).unwrap();
        world.link(".git", "../repository");
        world.chmod("closed", 0o555);
        let before = world.tree();
        let replay = world.replay(&[call("shell_exec", json!({"command": script})), say("Done.")]);
        assert_ok(&as_ordinary_user(&world, &format!("task go --yes --json {replay}")).envelope());
        assert!(
            !world.exists("d/.git")
                && !world.path(".envrc").is_file()
                && world.read(".git/config") == "real",
            "{script}"
        );
        as_ordinary_user(&world, "undo").exits(0);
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
    ]);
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

    let mut world = World::with(&[(".gitignore", "*.tmp\nnode_modules"), ("a.py", "a")]);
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

#[test]
#[ignore = "needs bubblewrap"]
fn secrets_behind_links_or_on_the_path_stay_hidden_in_a_large_node_project() {
    let mut world = World::with(&[
        ("conf/dev", "canary"),
        ("app/aws/credentials", "canary"),
        ("../home/scripts/.env", "canary"),
        ("../home/scripts/note", "visible"),
    ]);
    for n in 0..2100 {
        world.write(&format!("node_modules/p{n}/index.js"), "");
    }
    world.link(".env", "conf/dev");
    world.link("app/.aws", "aws");
    world.set(
        "PATH",
        format!(
            "{}:{}",
            world.env["PATH"],
            world.outside("home/scripts").display()
        ),
    );
    let before = world.tree();
    let script = "cat conf/dev app/.aws/credentials ../home/scripts/.env ../home/scripts/note 2>/dev/null; touch node_modules/.vite-temp/x";
    assert_eq!(
        world.calls("task go", &[shell(script)]).1,
        ["visible\n[exit status 0]"]
    );
    assert_eq!(world.tree(), before);
}
