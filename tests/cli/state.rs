//! The state folder when it is full, read-only or shared by many runs.

use crate::support::*;

/// Runs with one folder replaced by a mount of the given kind.
fn with_mount(world: &World, mount: &str, folder: &str, script: &str) -> Ran {
    let mut command = world.other("bwrap");
    command.args(["--dev-bind", "/", "/"]).args(
        mount
            .replace("DIR", world.outside(folder).to_str().unwrap())
            .split(' '),
    );
    command
        .args(["/bin/sh", "-c", &script.replace("yori-code", BINARY)])
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_full_disk_loses_nothing() {
    needs_sandbox!();
    let world = World::with(&[("a.txt", "old"), ("b.txt", "old")]);
    let write =
        |path: &str, content: &str| call("write_file", json!({"path": path, "content": content}));
    let task = format!(
        "yori-code task go --json {}",
        world.replay(&[
            write("a.txt", "new"),
            write("b.txt", &"x".repeat(300_000)),
            say("Done.")
        ])
    );
    let then_undo = "code=$?; cat a.txt b.txt >&2; yori-code undo > /dev/null 2>&1; cat a.txt b.txt >&2; ls -A >&2; exit $code";
    for (folder, prepare) in [
        ("home", ""),
        (
            "workspace",
            "cd $PWD; printf old > a.txt; printf old > b.txt;",
        ),
    ] {
        let ran = with_mount(
            &world,
            "--size 200000 --tmpfs DIR",
            folder,
            &format!("{prepare} {task}; {then_undo}"),
        );
        assert_ends(&ran.envelope(), "error", "No space left");
        assert!(
            ran.stderr.ends_with("oldoldoldolda.txt\nb.txt\n"),
            "{}",
            ran.stderr
        );
    }
}

#[test]
#[ignore = "needs bubblewrap and the agent programs"]
fn with_a_read_only_home_folder_every_backend_reads_and_none_writes() {
    let mut world = World::new().installed();
    let _model = world.script(vec![say("Done.")]);
    for backend in WIRES
        .into_iter()
        .chain(["claude-code", "codex", "gemini-cli"])
    {
        let envelope = |line: &str| {
            with_mount(
                &world,
                "--ro-bind DIR DIR",
                "home",
                &format!("yori-code {line} --json --backend {backend}"),
            )
            .envelope()
        };
        assert_ok(&envelope("probe why"));
        assert_ends(&envelope("task go"), "refused", "Read-only file system");
    }
}

#[test]
fn fifty_calls_at_once_in_one_workspace() {
    let lines = |mark: &str| {
        (0..25)
            .map(|n| format!("<{}{mark}>\n\n\n", n * 2))
            .collect::<String>()
    };
    let world = World::with(&[("log.txt", &lines(""))]);
    let line = |n: usize| match n % 2 {
        0 => format!(
            "task go --json --forbid shell_exec {}",
            world.replay(&[
                call(
                    "edit_file",
                    json!({"path": "log.txt", "old": format!("<{n}>"), "new": format!("<{n}!>")})
                ),
                say("x")
            ])
        ),
        _ => format!(
            "lense --json {}",
            world.replay(&[call("read_file", json!({"path": "log.txt"})), submit(&[])])
        ),
    };
    let children: Vec<_> = (0..50)
        .map(|n| world.command(&line(n)).spawn().unwrap())
        .collect();
    for child in children {
        assert_ok(&finish(child).envelope());
    }
    assert_eq!(
        (
            world.read("log.txt"),
            world.run("runs --json").json().as_array().unwrap().len()
        ),
        (lines("!"), 50)
    );
    for _ in 0..25 {
        world.run("undo").exits(0);
    }
    assert_eq!(world.read("log.txt"), lines(""));
}
