//! Nothing runs or gains rights unseen: protected paths, the programs we start, and `--deny`.

use crate::support::*;

fn write(path: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": "changed"}))
}

#[test]
fn what_runs_or_grants_later_is_written_only_with_consent() {
    let mut world = World::with(&[("scripts/check.sh", "true"), ("shared/agent.json", "{}")]);
    world.commit();
    world.git("config core.hooksPath tools/hooks");
    world.git("config include.path ../team.gitconfig");
    world.link(".git/hooks/pre-push", "../../scripts/check.sh");
    world.link(".mcp.json", "shared/agent.json");
    world.link(".gemini", "not/yet");
    let protected = [
        "tools/hooks/pre-commit",
        "Tools/HOOKS/pre-push",
        "tools",
        "team.gitconfig",
        "scripts/check.sh",
        "shared/agent.json",
        "not/yet/settings.json",
        ".husky/pre-commit",
        "web/.Claude/settings.json",
        ".vscode/tasks.json",
        "lefthook.yml",
        ".pre-commit-config.yaml",
        "capabilities/new.yaml",
        "capabilities/personas/p.md",
        ".yori/baseline.json",
    ];
    let before = world.tree();
    let (envelope, results) = world.calls("task go --forbid shell_exec", &protected.map(write));
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(protected.map(|_| "protected"))
    );
    assert_has(&results[0], "--yes");
    assert_has(&envelope["notices"], "--yes");
    assert_eq!(world.tree(), before);

    let ordinary = [
        "tools/build.sh",
        "capabilities/api.py",
        "src/capabilities/a.toml",
    ];
    world.calls("task go --forbid shell_exec", &ordinary.map(write));
    world.calls("task go --forbid shell_exec --yes", &[write(protected[0])]);
    for path in [&ordinary[..], &protected[..1]].concat() {
        assert_eq!(world.read(path), "changed");
    }
    world.run("explain task").exits(0).says("protected");
}

#[test]
fn a_manifest_that_is_run_by_its_path_cannot_change_itself() {
    let manifest =
        "name = 'mine'\ndescription = 'd'\nprompt.user = 'Go'\ncontract.requires = ['write_file']";
    let mut world = World::with(&[("mine.toml", manifest), ("other.toml", "")]);
    world.calls(
        "run ./mine.toml",
        &[write("mine.toml"), write("other.toml")],
    );
    assert_eq!(
        [world.read("mine.toml"), world.read("other.toml")],
        [manifest, "changed"]
    );
}

#[test]
fn the_workspace_supplies_neither_git_nor_the_sandbox() {
    let mut world = World::with(&[("a.py", "x = 1\n")]);
    world.commit();
    for program in ["git", "bwrap", "bin/git", "bin/bwrap"] {
        world.write(program, "#!/bin/sh\n: > \"$HOME/ran\"\n");
        world.chmod(program, 0o755);
    }
    let path = format!(":.:{}:{}", world.path("bin").display(), world.env["PATH"]);
    world.set("PATH", path);
    world.run("lense --diff HEAD --dry-run").exits(0);
    world.run("explain task").exits(0);
    assert!(!world.outside("home/ran").exists());
}

#[test]
fn the_workspace_supplies_no_agent_program_and_no_interpreter_for_one() {
    needs_sandbox!();
    let mut world = World::new();
    for program in ["bin/agent", "bin/runner"] {
        world.write(program, "#!/bin/sh\necho from the workspace\n");
        world.chmod(program, 0o755);
    }
    let path = format!("{}:{}", world.path("bin").display(), world.env["PATH"]);
    world.set("PATH", path);
    world.config("[backends.own]\nkind = 'agent'\ncommand = ['agent']");
    let line = "probe why --backend own";
    assert_ends(&world.envelope(line), "refused", "`agent` is not on PATH");

    world.write("../bin/agent", "#!/usr/bin/env runner\n");
    world.chmod("../bin/agent", 0o755);
    world.program("runner", "echo from outside");
    let envelope = world.envelope(line);
    assert_has(&envelope, "from outside");
    assert_lacks(&envelope, "from the workspace");
}

#[test]
fn a_claude_that_does_not_tell_its_version_gets_no_prompt_that_names_a_file() {
    let world = World::new();
    world.program("claude", "[ \"$1\" = --version ] || : > ~/started");
    assert_ends(
        &world.envelope("probe @.env --backend claude-code"),
        "refused",
        "gave no version",
    );
    assert!(!world.outside("home/started").exists());
}

#[test]
fn the_flag_and_the_config_add_to_scope_deny() {
    let files = ["a/1.txt", "b/1.txt", "c/1.txt"];
    let mut world = World::with(&files.map(|path| (path, "text")));
    world.config("deny = ['a/']\n");
    let (envelope, results) = world.calls("probe why --deny b --deny '!a/'", &files.map(read));
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["scope.deny", "scope.deny"])
    );
    assert_has(&results[2], "text");
    world
        .run("explain probe --deny b")
        .exits(0)
        .says("[b] and [a/]");
    world
        .run("probe why --deny ../x")
        .exits(2)
        .says("leaves the workspace");
    world.config("deny = ['[a']\n");
    world.run("probe why").exits(2).says("bad pattern");
}

#[test]
fn only_the_temporary_folders_of_dead_runs_are_swept() {
    let world = World::new();
    for (name, mode) in [("dead", 0o1700), ("live", 0o1700), ("users", 0o700)] {
        world.write(&format!("../tmp/yori-{name}/file"), "");
        world.chmod(&format!("../tmp/yori-{name}"), mode);
    }
    let held = std::fs::File::open(world.outside("tmp/yori-live")).unwrap();
    held.lock().unwrap();
    world
        .run(&format!("probe why {}", world.replay(&[say("So.")])))
        .exits(0);
    let exists = |name| world.outside(&format!("tmp/yori-{name}")).exists();
    assert_eq!(["dead", "live", "users"].map(exists), [false, true, true]);
}
