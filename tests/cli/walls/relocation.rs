//! A draft at its own path. Landlock stands for macOS here, which shares the code.

use crate::support::*;

fn sh(world: &World, script: &str) -> String {
    let output = world.other("sh").args(["-ec", script]).output();
    Ran::from(output.unwrap()).exits(0).stdout
}

#[test]
fn installs_and_links_lead_to_the_draft_and_the_workspace_is_unreadable() {
    let Some(mut world) = under_landlock().pop() else {
        return;
    };
    world.write(".gitignore", ".venv\n");
    world.write("src/shop.py", "print('old')");
    world.link("whole-path", world.path("src/shop.py"));
    world.commit();
    sh(
        &world,
        "python3 -m venv --without-pip .venv
         echo $PWD/src > $(echo .venv/lib/*/site-packages)/shop.pth
         printf '#!%s\\nimport shop\\n' $PWD/.venv/bin/python > .venv/bin/shop; chmod +x .venv/bin/shop",
    );
    let real = world.path("src/shop.py");
    // The second run takes over the first one's draft.
    for word in ["new", "newer"] {
        let (envelope, results) = world.calls(
            "task go",
            &[
                shell(&format!(
                    "echo \"print('{word}')\" > src/shop.py; .venv/bin/shop; python3 whole-path"
                )),
                shell(&format!("cat {}", real.display())),
            ],
        );
        assert_eq!(results[0], format!("{word}\n{word}\n[exit status 0]"));
        assert_lacks(&results[1], "print");
        assert_eq!(column(&envelope["changes"], "path"), json!(["src/shop.py"]));
    }
}

#[test]
fn what_is_applied_names_the_workspace_again() {
    let Some(mut world) = under_landlock().pop() else {
        return;
    };
    world.write(".gitignore", ".venv\n");
    world.commit();
    let install =
        "python3 -m venv --without-pip .venv; echo $PWD/src > .venv/bin/tool; ln -s $PWD/.venv env";
    assert_ok(&world.calls("task go --yes", &[shell(install)]).0);
    assert_eq!(
        world.read(".venv/bin/tool").trim(),
        world.path("src").to_str().unwrap()
    );
    assert_eq!(world.path("env").read_link().unwrap(), world.path(".venv"));
    assert_eq!(sh(&world, "grep -rl /drafts/ .venv || true"), "");
}

#[test]
fn an_activated_venv_and_one_outside_the_workspace_import_the_draft() {
    for venv in [".venv", "../venv"] {
        let Some(mut world) = under_landlock().pop() else {
            return;
        };
        world.write(".gitignore", ".venv\n");
        world.write("src/shop.py", "print('old')");
        world.commit();
        let install = "echo $PWD/src > $(echo $0/lib/*/site-packages)/shop.pth";
        sh(
            &world,
            &format!("python3 -m venv --without-pip {venv}; sh -c '{install}' {venv}"),
        );
        let programs = world.path(venv).canonicalize().unwrap().join("bin");
        world.set(
            "PATH",
            format!("{}:{}", programs.display(), world.env["PATH"]),
        );
        let command = "echo \"print('new')\" > src/shop.py; python -c 'import shop'";
        let results = world.calls("task go", &[shell(command)]).1;
        assert_eq!(results[0], "new\n[exit status 0]", "{venv}");
    }
}

#[test]
fn a_command_that_names_the_workspace_is_told_of_the_copy() {
    let Some(mut world) = under_landlock().pop() else {
        return;
    };
    world.write(".env", "A=1");
    world.write("app.py", "");
    let real = world.path("app.py");
    let calls = [
        shell(&format!(
            "cd {} && python3 app.py",
            real.parent().unwrap().display()
        )),
        shell("pwd; false"),
    ];
    let (envelope, results) = world.calls("task go", &calls);
    assert_has(&results[0], "relative paths");
    assert_lacks(&results[0], ".env");
    assert_has(&envelope["notices"], "relative paths");
    assert_lacks(&results[1], "relative paths");
}
