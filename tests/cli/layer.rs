//! The copy-on-write layer that commands run on, judged by what becomes of the real files.

mod moves;

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const RENAME: &str = "mv old.py new.py; sed -i s/old/new/ app.py; rm -r gone; mkdir -p a/b; \
    ln -s ../../app.py a/b/link; chmod +x app.py; echo cache > x.pyc";

fn project() -> World {
    World::with(&[
        ("old.py", "code\n"),
        ("app.py", "import old\n"),
        ("gone/deep/file", "f"),
        (".gitignore", "*.pyc\nbuild/\n"),
        (".env", "canary"),
    ])
}

fn token() -> String {
    format!("ghp_{}", "Zq81xLm4Tr7Bv2Nc9Kd5Wf3Hs6Yj0PaUeGoI")
}

fn command(script: &str) -> Turn {
    call("shell_exec", json!({"command": script}))
}

/// Runs the commands one to a turn. `between` is called before each, with its number.
fn with_user_at_work(
    world: &mut World,
    commands: &[&str],
    between: impl Fn(usize) + Send + Sync + 'static,
) -> Vec<String> {
    let turns: Vec<_> = commands.iter().map(|script| command(script)).collect();
    let model = world.model(move |request| {
        between(request.turn());
        turns.get(request.turn()).cloned().unwrap_or(say("Done."))
    });
    assert_ok(&world.envelope("task go --backend openai"));
    let last = model.requests().pop().unwrap();
    let results = last.history().iter().filter(|turn| turn["role"] == "tool");
    results
        .map(|turn| turn["content"].as_str().unwrap().to_owned())
        .collect()
}

/// Starts `task` on a command that stops at the word `pause` until [`resume`] is called.
fn start_paused(world: &World, script: &str) -> std::process::Child {
    world.program(
        "pause",
        "until [ -e \"$(dirname \"$0\")/resume\" ]; do sleep 0.02; done",
    );
    let replay = world.replay(&[command(script), say("Done.")]);
    let child = world
        .command(&format!("task go --json {replay}"))
        .spawn()
        .unwrap();
    wait_until("the command pauses", || {
        world
            .processes()
            .iter()
            .any(|line| line.contains("bin/pause"))
    });
    child
}

fn resume(world: &World) {
    world.write("../bin/resume", "");
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_ordinary_user_gets_a_commands_work_applied_and_undone_on_both_bubblewraps() {
    for world in [project(), project().with_old_bubblewrap()] {
        world.chmod("gone/deep", 0o555);
        let before = world.tree();
        let replay = world.replay(&[
            command(&format!("chmod u+w gone/deep; {RENAME}; cp .env copy")),
            say("Done."),
        ]);
        let envelope = world
            .run_as_ordinary_user(&format!("task go --json {replay}"))
            .envelope();
        assert_ok(&envelope);
        assert_eq!(envelope["denied"], json!([]));
        assert_eq!(world.read("a/b/link"), "import new\n");
        assert_eq!(world.read("new.py"), "code\n");
        assert_ne!(
            world
                .path("app.py")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o100,
            0
        );
        for path in ["old.py", "gone", "x.pyc", "copy"] {
            assert!(!world.exists(path), "{path}");
        }
        world.run_as_ordinary_user("undo").exits(0);
        assert_eq!(world.tree(), before);
        world.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_read_only_contract_lets_every_write_succeed_and_applies_none() {
    let mut world = project();
    world.capability("tester", "requires = [\"shell_exec\"]");
    let before = world.tree();
    let (envelope, results) = world.calls(
        "tester",
        &[
            shell(&format!("set -e; {RENAME}")),
            shell("cat app.py x.pyc"),
        ],
    );
    assert!(results[0].ends_with("[exit status 0]"), "{}", results[0]);
    assert_has(&results[0], "Not applied");
    assert_eq!(results[1], "import old\ncache\n[exit status 0]");
    assert_has(&envelope["denied"], "new.py");
    assert_lacks(&envelope["denied"], "x.pyc");
    assert_eq!(world.tree(), before);
}

#[test]
#[ignore = "needs bubblewrap"]
fn each_change_is_judged_as_the_call_that_it_amounts_to() {
    let script = "echo x >> app.py; echo x > made.md; echo x > made.py; rm old.py";
    for (contract, changed) in [
        ("allows = [\"edit_file\"]", json!(["app.py"])),
        ("allows = [\"create_file\"]", json!(["made.md", "made.py"])),
        ("allows = [\"write_file\"]", json!(["app.py", "old.py"])),
        (
            "allows = [\"write_file\"]\nforbids = [\"delete_file\"]",
            json!(["app.py"]),
        ),
        ("allows = [\"delete_file\"]", json!(["old.py"])),
        (
            "allows = [\"create_file\", \"write_file\"]\nscope.write = [\"*.md\"]",
            json!(["made.md"]),
        ),
    ] {
        let mut world = project();
        world.capability("c", &format!("requires = [\"shell_exec\"]\n{contract}"));
        let (envelope, _) = world.calls("c", &[shell(script)]);
        assert_eq!(column(&envelope["changes"], "path"), changed, "{contract}");
        let changed = changed.as_array().unwrap();
        assert_eq!(
            envelope["denied"].as_array().unwrap().len(),
            4 - changed.len(),
            "{contract}"
        );
        assert_eq!(world.exists("old.py"), !changed.contains(&json!("old.py")));
        assert_eq!(world.exists("made.py"), changed.contains(&json!("made.py")));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_cannot_replace_plant_or_remove_what_it_may_not_touch() {
    let mut world = World::with(&[
        ("conf/.env", "canary"),
        ("conf/a.txt", "a"),
        ("b.txt", "only copy"),
    ]);
    world.commit();
    let script = "rm -rf conf; mkdir -p .git/hooks sub/.git; echo x > .git/hooks/pre-commit; \
        echo x > sub/.git/config; echo x > .pre-commit-config.yaml; mv b.txt .env";
    world.calls("task go", &[shell(script)]);
    assert_eq!(world.read("conf/.env"), "canary");
    assert_eq!(world.read("b.txt"), "only copy");
    for path in [
        "conf/a.txt",
        ".git/hooks/pre-commit",
        "sub/.git",
        ".pre-commit-config.yaml",
        ".env",
    ] {
        assert!(!world.exists(path), "{path}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_git_ignores_lasts_for_the_run_and_is_applied_only_with_consent() {
    let calls = [
        shell("mkdir build; echo 1 > build/out"),
        shell("cat build/out"),
    ];
    let mut world = project();
    let (envelope, results) = world.calls("task go", &calls);
    assert_eq!(results[1], "1\n[exit status 0]");
    assert_eq!([&envelope["changes"], &envelope["denied"]], [&json!([]); 2]);
    assert!(!world.exists("build"));

    world.calls("task go --yes", &calls);
    assert_eq!(world.read("build/out"), "1\n");
    world.run("undo").exits(0);
    assert!(!world.exists("build"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_new_ignore_rule_does_not_swallow_a_change_to_a_file_that_exists() {
    let mut world = project();
    world.calls(
        "task go",
        &[shell("echo app.py >> .gitignore; echo new > app.py")],
    );
    assert_eq!(world.read("app.py"), "new\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_layer_never_shows_a_stale_copy() {
    let mut world = project();
    world.write("build/kept", "real 1\n");
    let root = world.path("");
    let commands = [
        "echo layer | tee app.py build/kept x.pyc",
        "cat app.py build/kept x.pyc; ls gone",
        "cat app.py",
    ];
    let results = with_user_at_work(&mut world, &commands, move |turn| {
        if turn == 1 {
            for path in ["app.py", "build/kept", "x.pyc", "gone/added"] {
                std::fs::write(root.join(path), "user\n").unwrap();
            }
        } else if turn == 2 {
            std::fs::write(root.join("app.py"), "again\n").unwrap();
        }
    });
    assert_eq!(results[1], "user\nuser\nuser\nadded\ndeep\n[exit status 0]");
    assert_eq!(results[2], "again\n[exit status 0]");

    let edit = (
        "edit_file",
        json!({"path": "app.py", "old": "shell", "new": "tool"}),
    );
    let (_, results) = world.calls(
        "task go",
        &[shell("echo shell > app.py"), edit, shell("cat app.py")],
    );
    assert_eq!(results[2], "tool\n[exit status 0]");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_secret_that_appears_between_commands_is_hidden() {
    let mut world = project();
    let root = world.path("");
    let results = with_user_at_work(
        &mut world,
        &["true", "rev gone/deep/.env new/id_rsa key.txt; ls new"],
        move |turn| {
            if turn == 1 {
                std::fs::create_dir(root.join("new")).unwrap();
                for path in ["gone/deep/.env", "new/id_rsa", "new/plain"] {
                    std::fs::write(root.join(path), "canary").unwrap();
                }
                std::fs::write(root.join("key.txt"), canary_key()).unwrap();
            }
        },
    );
    assert_lacks(&results[1], "yranac");
    assert_has(&results[1], "plain");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_users_edit_during_a_command_stands_and_is_not_taken_for_the_commands() {
    let world = project();
    let child = start_paused(
        &world,
        "echo command | tee app.py made.txt other.txt; rm old.py; pause; rev .env > seen.txt",
    );
    for path in ["app.py", "old.py", "made.txt", "gone/deep/file"] {
        world.write(path, "user");
    }
    world.write(".env.new", "canary");
    std::fs::rename(world.path(".env.new"), world.path(".env")).unwrap();
    resume(&world);
    let envelope = finish(child).envelope();
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["other.txt", "seen.txt"])
    );
    assert_eq!(world.read("seen.txt"), "");
    world.run("undo").exits(0);
    for path in ["app.py", "old.py", "made.txt", "gone/deep/file"] {
        assert_eq!(world.read(path), "user", "{path}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_killed_command_leaves_the_workspace_as_it_was() {
    for sent in [rustix::process::Signal::INT, rustix::process::Signal::KILL] {
        let world = project();
        let before = world.tree();
        let child = start_paused(&world, &format!("{RENAME}; pause"));
        signal(&child, sent);
        finish(child);
        wait_until("the command ends", || world.processes().is_empty());
        assert_eq!(world.tree(), before);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_runaway_is_ended_at_the_stated_limit_and_changes_nothing() {
    let mut world = project();
    let before = world.tree();
    world.run("explain task").says("2048 processes");
    let (_, results) = world.calls(
        "task go",
        &[shell(
            "rm app.py; for n in $(seq 2200); do sleep 200 & done; wait",
        )],
    );
    assert_has(&results[0], "killed at the limit of 2048 processes");
    assert_eq!(world.tree(), before);
    world.assert_nothing_left();
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_edits_beside_a_secret_that_it_never_sees() {
    let token = token();
    let mut world = World::with(&[("config.py", &format!("TOKEN = \"{token}\"\nport = 1\n"))]);
    let calls = [shell("sed -i s/port/PORT/ config.py; rev config.py")];
    let (_, results) = world.calls("task go", &calls);
    assert_lacks(
        &results[0],
        &token.chars().rev().take(12).collect::<String>(),
    );
    assert_eq!(
        world.read("config.py"),
        format!("TOKEN = \"{token}\"\nPORT = 1\n")
    );
    world.calls("task go", &[shell("mv config.py settings.py")]);
    assert_eq!(
        world.read("settings.py"),
        format!("TOKEN = \"{token}\"\nPORT = 1\n")
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_token_is_masked_in_a_file_of_any_size_and_encoding() {
    let secret = format!("key = {}\n", token());
    let filler = |mib: usize| "2027-01-01 request served\n".repeat((mib << 20) / 26);
    let mut world = World::with(&[("small.log", &(filler(2) + &secret))]);
    world.write("large.log", filler(9) + &secret);
    let wide = format!("\u{feff}{}{secret}", filler(5));
    let wide = wide.encode_utf16().flat_map(u16::to_le_bytes);
    world.write("wide.log", Vec::from_iter(wide));
    let script = "for log in *.log; do tail -c 200 $log | tr -d '\\0' | rev; done";
    let (_, results) = world.calls("task go", &[shell(script)]);
    assert_eq!(
        results[0].matches("TERCES_DEKSAM").count(),
        3,
        "{results:?}"
    );
    assert_lacks(&results[0], "_phg");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_token_that_the_user_adds_in_place_is_masked_for_the_next_command() {
    // In a large workspace, deep folders are watched and not looked at.
    for other_files in [0, 600] {
        let mut world = project();
        for n in 0..other_files {
            world.write(&format!("f{n}"), "");
        }
        let file = world.path("gone/deep/file");
        // The survey does not trust a time that is as recent as its own.
        let commands = ["sleep 0.1", "true", "rev gone/deep/file"];
        let results = with_user_at_work(&mut world, &commands, move |turn| {
            if turn == 2 {
                std::fs::write(&file, token()).unwrap();
            }
        });
        assert_has(&results[2], "TERCES_DEKSAM");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn allowed_git_sees_no_change_in_a_file_that_is_only_masked_or_hidden() {
    let config = format!("TOKEN = '{}'\n", token());
    let mut world = World::with(&[
        ("top.txt", "top"),
        ("app/same.py", &config),
        ("app/edited.py", &config),
        ("app/test.env", "A=1"),
    ]);
    world.commit();
    world.write("app/edited.py", config + "port = 1\n");
    let index = std::fs::read(world.path(".git/index")).unwrap();
    for folder in [".", "app"] {
        let (_, results) = world.calls(
            &format!("task go --allow-secret .git -C {folder}"),
            &[shell("git status --porcelain")],
        );
        assert_eq!(results[0], " M app/edited.py\n[exit status 0]");
    }
    assert_eq!(std::fs::read(world.path(".git/index")).unwrap(), index);
}
