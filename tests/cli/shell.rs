mod projects;

use crate::support::*;

#[test]
fn an_unpacked_tool_finds_its_data_and_the_users_own_stays_hidden() {
    needs_sandbox!();
    let mut world = World::new();
    world.write("../home/dotfiles/local/bin/tool", "");
    world.link("../home/.local", "dotfiles/local");
    for (prefix, data) in [
        ("home/cmake", "modules"),
        ("home/.local", "canary"),
        ("home", "canary"),
    ] {
        world.write(&format!("../{prefix}/share/data"), data);
        world.write(&format!("../{prefix}/bin/tool"), "");
        let programs = world.outside(prefix).join("bin");
        world.set(
            "PATH",
            format!("{}:{}", programs.display(), world.env["PATH"]),
        );
    }
    let command = shell("for bin in $(echo $PATH | tr : ' '); do cat $bin/../share/data; done");
    let seen = world.calls("task go", &[command]).1.concat();
    assert_has(&seen, "modules");
    assert_lacks(&seen, "canary");
}

#[test]
fn a_commands_colours_do_not_reach_the_model() {
    needs_sandbox!();
    let coloured = shell(r"printf '\033[31mFAILED\033[0m test_a'");
    let (_, results) = World::new().calls("task go", &[coloured]);
    assert_eq!(results, ["FAILED test_a\n[exit status 0]"]);
}

#[test]
fn the_default_shell_reads_the_workspace_and_nothing_else() {
    needs_sandbox!();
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
    let (_, results) = world.calls("task go", &[
        shell("cat a.txt; echo x > $HOME/f; echo y > $TMPDIR/f; cat $HOME/f $TMPDIR/f"),
        shell("umount .env; cat .env .git/config deep/.aws/credentials ../home/diary /proc/*/root/$PWD/.env; env; rev notes.txt; ls .. /run /etc/shadow"),
        shell("echo x > ../outside || exit 3"),
        shell("cat /proc/net/dev | grep -c :; yes | head -c 9999999"),
        shell("setsid sleep 1000 & echo started"),
    ]);
    assert_eq!(results[0], "visiblex\ny\n[exit status 0]");
    for text in ["canary", "yranac", "host.sock"] {
        assert_lacks(&results[1], text);
    }
    assert!(!world.outside("outside").exists());
    assert!(
        results[3].starts_with("1\ny\n")
            && results[3].contains("bytes left out")
            && results[3].len() < 30_000
    );
    assert_eq!(world.tree(), before);
    world.assert_nothing_left();
}

#[test]
#[ignore = "needs the old bubblewrap that .ci/install fetches"]
fn a_command_finds_in_tmp_what_an_earlier_one_left_and_the_machine_does_not() {
    for mut world in [
        World::new(),
        World::new().with_old_bubblewrap(),
        World::new().without_overlay(),
    ] {
        let file = format!("left-by-a-command-{}", fastrand::u64(..));
        let calls = [
            shell(&format!("echo kept > /tmp/{file}")),
            shell(&format!("cat /tmp/{file}")),
        ];
        assert_eq!(world.calls("task go", &calls).1[1], "kept\n[exit status 0]");
        assert!(!std::path::Path::new("/tmp").join(file).exists());
        world.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs bubblewrap, cargo, pytest and npm"]
fn the_usual_test_runners_work_and_leave_nothing() {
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
fn allowed_commands_are_matched_on_words_and_run_with_no_shell() {
    needs_sandbox!();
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
fn scratch_folders_last_for_the_run_and_are_thrown_away() {
    needs_sandbox!();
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
fn the_real_git_is_shown_when_it_is_allowed_and_never_written() {
    needs_sandbox!();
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
}

#[test]
fn secrets_behind_links_or_on_the_path_stay_hidden_in_a_large_node_project() {
    needs_sandbox!();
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

#[test]
fn a_linked_program_and_the_python_behind_a_venv_start_and_no_other_work_shows() {
    needs_sandbox!();
    let script = "#!/bin/sh\necho ran; cat \"$(dirname \"$(readlink -f \"$0\")\")\"/../lib/*/*.py";
    let mut world = World::new();
    for environment in [".venv", "planted"] {
        world.write(&format!("{environment}/pyvenv.cfg"), "");
        world.write(&format!("{environment}/bin/activate"), "");
    }
    for (folder, library, content, link) in [
        (".local/opt/tool", "a.py", "the tool works", "../bin/tool"),
        ("python", "os.py", "python works", ".venv/bin/python"),
        ("client", "a.py", "canary", "../bin/deploy"),
        ("private", "a.py", "canary", "planted/bin/python"),
    ] {
        let program = format!("../home/{folder}/bin/run");
        world.write(&program, script);
        world.chmod(&program, 0o755);
        world.write(&format!("../home/{folder}/lib/3/{library}"), content);
        world.write(&format!("../home/{folder}/notes"), "canary");
        world.link(link, world.outside(&format!("home/{folder}/bin/run")));
    }
    world.link("../bin/notes", world.outside("home/private/notes"));
    let search = format!("grep -r . {}", world.outside("home").display());
    let commands = ["tool", ".venv/bin/python", "deploy", &search];
    let (_, results) = world.calls("task go", &commands.map(shell));
    assert_has(&results[0], "the tool works");
    assert_has(&results[1], "python works");
    assert_has(&results[2], "ran");
    assert_lacks(&results.concat(), "canary");
}

#[test]
fn a_folder_that_is_on_path_through_a_link_shows_at_its_real_place_without_its_secrets() {
    needs_sandbox!();
    let mut world = World::with(&[
        ("../install/lib/part", "the part"),
        ("../install/lib/.env", "canary"),
        ("../install/bin/tool", ""),
    ]);
    world.link("../home/current", world.outside("install"));
    let linked = world.outside("home/current/bin");
    world.set(
        "PATH",
        format!("{}:{}", linked.display(), world.env["PATH"]),
    );
    let command = format!(
        "cd {}; cat lib/part lib/.env",
        world.outside("install").display()
    );
    let seen = &world.calls("task go", &[shell(&command)]).1[0];
    assert_has(seen, "the part");
    assert_lacks(seen, "canary");
}

#[test]
fn a_workspaces_links_show_nothing_of_the_home_folder_by_posing_as_a_venv() {
    needs_sandbox!();
    let mut world = World::with(&[
        ("../home/notes/diary", "canary"),
        ("../home/notes/run", "canary"),
        ("env/pyvenv.cfg", ""),
        ("env/bin/activate", ""),
        ("base/lib/3/os.py", ""),
    ]);
    let notes = world.outside("home/notes");
    world.chmod("../home/notes/run", 0o755);
    for link in ["env/lib", "base/include", "linked"] {
        world.link(link, &notes);
    }
    world.link("base/bin", "/usr/bin");
    world.link("env/bin/python", world.path("base/bin/python3"));
    world.link("env/bin/run", notes.join("run"));
    world.set("VIRTUAL_ENV", world.path("linked").display());
    world.set(
        "PATH",
        format!("{}:{}", world.path("env/bin").display(), world.env["PATH"]),
    );
    let command = format!(
        "cat {}/* env/lib/* base/include/* linked/*; echo looked",
        notes.display()
    );
    let seen = &world.calls("task go", &[shell(&command)]).1[0];
    assert_has(seen, "looked");
    assert_lacks(seen, "canary");
}

#[test]
fn commands_read_the_systems_harmless_settings_and_cannot_write_beside_them() {
    needs_sandbox!();
    let look = "cat /etc/passwd /etc/group; touch /etc/new /etc/passwd 2>&1 | grep -c Read-only";
    let (_, results) = World::new().calls("task go", &[shell(look)]);
    let times = [shell("stat -L -c %Y /etc/passwd")];
    let modified =
        std::os::unix::fs::MetadataExt::mtime(&std::fs::metadata("/etc/passwd").unwrap());
    assert_has(
        &World::new().calls("task go", &times).1[0],
        &modified.to_string(),
    );
    let real = ["/etc/passwd", "/etc/group"].map(|file| std::fs::read_to_string(file).unwrap());
    assert_eq!(results[0], format!("{}2\n[exit status 0]", real.concat()));
}
