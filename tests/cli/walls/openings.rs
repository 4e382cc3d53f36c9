//! `--allow-dir`, `--allow-host` and their settings.

use yori_code::testing::{StandIn, respond};

use crate::support::*;

/// A world for bubblewrap, and one for Landlock.
fn on_each_wall() -> Vec<World> {
    let mut worlds = vec![World::new()];
    worlds.extend(under_landlock().pop());
    worlds
}

#[test]
fn task_reaches_only_the_hosts_that_the_user_names() {
    needs_sandbox!();
    for mut world in on_each_wall() {
        let site = || StandIn::start(|_, to| respond(to, 200, "text/plain", "page")).unwrap();
        let (named, other) = (site(), site());
        let host = |site: &StandIn| format!("localhost:{}", site.port());
        let calls = [&named, &other].map(|site| shell(&format!("curl -sS {}", host(site))));

        for flags in ["", "--yes"] {
            let (envelope, results) = world.calls(&format!("task go {flags}"), &calls);
            assert_has(&results[0], "--allow-host");
            assert_has(&envelope["notices"], "--allow-host");
        }
        assert!(named.requests().is_empty());

        let line = format!("task go --allow-host {}", host(&named));
        let (envelope, results) = world.calls(&line, &calls);
        assert_eq!(results[0], "page\n[exit status 0]");
        assert_has(&results[1], &format!("pass --allow-host {}", host(&other)));
        assert_eq!(column(&envelope["denied"], "target"), json!([host(&other)]));
        assert!(other.requests().is_empty());

        let results = world.calls("task go --allow-host '*'", &calls).1;
        assert_eq!(results[1], "page\n[exit status 0]");
    }
}

#[test]
fn a_child_narrows_what_can_be_asked_for() {
    needs_sandbox!();
    let world = World::new();
    for (contract, host, code) in [
        ("", "a.example", 0),
        ("reversible = true", "a.example", 2),
        ("scope.network = false", "a.example", 2),
        ("scope.network = ['a.example']", "a.example", 0),
        ("scope.network = ['a.example']", "b.example", 2),
        ("scope.network = ['a.example']", "'*'", 2),
    ] {
        let manifest =
            format!("name = 'child'\ndescription = 'd'\nextends = 'task'\n[contract]\n{contract}");
        world.write("capabilities/child.toml", manifest);
        world.run("validate").exits(0);
        let script = world.replay(&[say("Done.")]);
        let ran = world
            .run(&format!("child go --allow-host {host} {script}"))
            .exits(code);
        assert_eq!(ran.stderr.contains("on_request"), code == 2);
    }
    world
        .run("task go --allow-host https://a.example/x")
        .exits(2)
        .says("`a.example`");
}

#[test]
fn an_opened_folder_is_read_under_the_rules_for_secrets_and_never_written() {
    needs_sandbox!();
    for mut world in on_each_wall() {
        world.write("../shared/lib/notes.txt", "visible");
        world.write("../shared/.env", "canary");
        world.write("../shared/denied.txt", "canary");
        world.write("../shared/key.txt", canary_key());
        world.write("../other/diary", "canary");
        world.link("../shared/way-out", "../other");
        world.link("linked", "../shared/lib");
        let folder = world.outside("shared");
        let calls = [
            shell("cat linked/notes.txt && ls ../shared > /dev/null"),
            read("linked/notes.txt"),
            (
                "grep_simple",
                json!({"pattern": "visible|canary", "path": folder}),
            ),
            read("../shared/.env"),
            read("../shared/way-out/diary"),
            shell(
                "cd ../shared; cat .env *.txt way-out/diary | rev; echo x > lib/notes.txt; touch new",
            ),
            (
                "write_file",
                json!({"path": "../shared/lib/notes.txt", "content": "x"}),
            ),
        ];
        let (envelope, closed) = world.calls("task go", &calls[..2]);
        assert_has(
            &envelope["notices"],
            &format!("--allow-dir {}/lib", folder.display()),
        );
        for result in closed {
            assert_has(&result, "--allow-dir");
            assert_lacks(&result, "visible");
        }
        let results = world
            .calls("task go --allow-dir ../shared --deny denied.txt", &calls)
            .1;
        assert_eq!(results[0], "visible\n[exit status 0]");
        assert_has(&results[1], "visible");
        assert_has(&results[2], "notes.txt");
        for word in ["canary", "yranac"] {
            assert_lacks(&results.concat(), word);
        }
        assert_eq!(world.read("../shared/lib/notes.txt"), "visible");
        assert!(!world.exists("../shared/new"));
    }
}

#[test]
fn a_folder_above_the_workspace_does_not_uncover_the_workspace() {
    needs_sandbox!();
    for mut world in on_each_wall() {
        world.write("top.txt", "visible");
        world.write("inner/private.txt", "canary");
        world.link("way-in", "inner");
        world.write(
            "inner/capabilities/look.toml",
            "name = 'look'\ndescription = 'd'\nextends = 'task'\ncontract.scope.read = ['*.md']",
        );
        let hidden = world.path("way-in/private.txt");
        let calls = [
            shell(&format!("cat ../top.txt {}", hidden.display())),
            read(hidden.to_str().unwrap()),
            ("grep_simple", json!({"pattern": "can", "path": ".."})),
        ];
        let results = world.calls("-C inner look go --allow-dir ..", &calls).1;
        assert_has(&results[0], "visible");
        assert_lacks(&results.concat(), "canary");
    }
}

#[test]
fn a_folder_that_is_too_wide_or_secret_is_refused() {
    let world = World::with(&[("../home/.ssh/id", "key"), ("../file", "")]);
    for (folder, why) in [
        ("../home", "holds your home folder"),
        ("/", "holds your home folder"),
        ("../home/.ssh", "folder of secrets"),
        ("../tmp", "temporary files"),
        ("../file", "not a folder"),
        ("../missing", "No such file"),
    ] {
        world
            .run(&format!("task go --allow-dir {folder}"))
            .exits(2)
            .says(why);
    }
}

#[test]
fn settings_open_the_wall_only_for_their_workspace() {
    needs_sandbox!();
    let mut world = World::with(&[
        ("../shared/a", "folder "),
        (".env", "secret "),
        ("../other/.env", "secret "),
    ]);
    world.set("STAGE", "variable");
    world.config(&format!(
        "[workspaces.{:?}]\nallow_dirs = ['../shared', '/not/there']\nallow_secrets = ['.env']\nenv = ['STAGE', 'UNSET']",
        world.path("")
    ));
    let calls = [shell("cat ../shared/a .env 2> /dev/null; echo $STAGE")];
    assert_eq!(
        world.calls("task go", &calls).1[0],
        "folder secret variable\n[exit status 0]"
    );
    assert_eq!(
        world.calls("-C ../other task go", &calls).1[0],
        "\n[exit status 0]"
    );

    for config in ["allow_dirs = ['shared']", "[workspaces.app]"] {
        world.config(config);
        world
            .run("task go")
            .exits(2)
            .says("must start with `/` or `~/`");
    }
}

#[test]
fn an_editable_sibling_shows_its_modules_unless_the_repository_brought_the_venv() {
    needs_sandbox!();
    for mut world in on_each_wall() {
        world.write("../library/prices.py", "print('imported')");
        world.write("../library/notes.txt", "canary");
        world.write(".gitignore", ".venv\n");
        world.commit();
        let install = "python3 -m venv --without-pip .venv; echo $PWD/../library > $(echo .venv/lib/*/site-packages)/a.pth";
        Ran::from(world.other("sh").args(["-ec", install]).output().unwrap()).exits(0);
        let calls = [shell(
            ".venv/bin/python -c 'import prices'; cat ../library/notes.txt",
        )];
        let result = world.calls("task go", &calls).1.concat();
        assert_has(&result, "imported");
        assert_lacks(&result, "canary");

        world.git("add -f .venv");
        world.commit();
        assert_lacks(&world.calls("task go", &calls).1[0], "imported");
    }
}
