use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

type Fault = fn(&Request) -> Answer;

#[test]
fn a_broken_reply_ends_with_an_error_on_every_wire() {
    let faults: [(Fault, &str); 5] = [
        (
            |request| {
                Answer::Events(
                    serde_json::from_str(
                        &json!(request.events(&say("Half")))
                            .to_string()
                            .replace("eason\"", "x\""),
                    )
                    .unwrap(),
                )
            },
            "no stop reason",
        ),
        (
            |_| Answer::raw(200, "content-length: 999\r\n", "data: {"),
            "connection",
        ),
        (
            |_| Answer::raw(200, "", "<html>Sign in to the hotel's wifi</html>"),
            "malformed",
        ),
        (
            |_| Answer::raw(200, "", &"x".repeat(17 << 20)),
            "limit of 16 MiB",
        ),
        (
            |_| Answer::raw(502, "retry-after-ms: 1\r\n", "down"),
            "HTTP 502: down",
        ),
    ];
    std::thread::scope(|scope| {
        for (backend, (fault, text)) in WIRES
            .into_iter()
            .flat_map(|backend| faults.map(|fault| (backend, fault)))
        {
            scope.spawn(move || {
                let mut world = World::new();
                let model = world.model(fault);
                assert_ends(
                    &world.envelope(&format!("probe why --backend {backend}")),
                    "error",
                    text,
                );
                assert!(model.requests().len() <= 5);
            });
        }
    });
}

#[test]
fn a_burst_of_errors_is_ridden_out_and_a_stall_can_be_interrupted() {
    for backend in WIRES {
        let mut world = World::new();
        let tries = AtomicUsize::new(0);
        let model = world.model(move |_| match tries.fetch_add(1, SeqCst) {
            early @ 0..3 => Answer::raw([429, 500, 529][early], "retry-after-ms: 1\r\n", ""),
            3 => say("Done.").into(),
            _ => Answer::Stall,
        });
        let line = format!("probe why --backend {backend}");
        assert_ok(&world.envelope(&line));
        let child = world.command(&format!("{line} --json")).spawn().unwrap();
        wait_until("it asks", || model.requests().len() == 5);
        signal(&child, rustix::process::Signal::INT);
        assert_eq!(finish(child).envelope()["status"], "interrupted");
    }
}

#[test]
fn a_closed_stdout_keeps_the_status_and_a_full_one_is_an_error() {
    let world = World::with(&[("a.py", "x")]);
    let line = format!(
        "lense --fail-on low {}",
        world.replay(&[submit(&[finding("a.py", 1, "x", "low", "T")])])
    );
    for flags in ["", "--json", "--events"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran: Ran = world
            .command(&format!("{line} {flags}"))
            .stdout(writer)
            .output()
            .unwrap()
            .into();
        assert_lacks(&ran.exits(1).stderr, "panic");
    }
    if let Ok(full) = std::fs::File::options().write(true).open("/dev/full") {
        Ran::from(world.command(&line).stdout(full).output().unwrap())
            .exits(3)
            .says("cannot write the result");
    }
}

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
#[ignore = "needs bubblewrap"]
fn a_full_disk_loses_nothing() {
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
    let then_undo = "code=$?; cat a.txt b.txt >&2; yori-code undo > /dev/null; cat a.txt b.txt >&2; ls -A >&2; exit $code";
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
            ran.stderr.ends_with("newoldoldolda.txt\nb.txt\n"),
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
    let world = World::with(&[("log.txt", "end")]);
    let line = |n: usize| match n % 2 {
        0 => format!(
            "task go --json --forbid shell_exec {}",
            world.replay(&[
                call(
                    "edit_file",
                    json!({"path": "log.txt", "old": "end", "new": format!("{n} end")})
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
            world.read("log.txt").split(' ').count(),
            world.run("runs --json").json().as_array().unwrap().len()
        ),
        (26, 50)
    );
    for _ in 0..25 {
        world.run("undo").exits(0);
    }
    assert_eq!(world.read("log.txt"), "end");
}

#[test]
fn a_backend_is_given_up_after_eight_errors_in_a_row() {
    // The request that succeeds, if any, and how many of the twelve steps are then tried.
    for (succeeds, tried) in [(None, 8), (Some(5), 12)] {
        let mut world = World::new();
        let steps: Vec<_> = (0..12)
            .map(|n| json!({"name": format!("s{n}"), "prompt": "Go."}))
            .collect();
        let manifest = json!({
            "name": "many",
            "description": "d",
            "contract": {},
            "prompt": {"user": "Go."},
            "steps": steps,
        });
        world.write("capabilities/many.yaml", manifest.to_string());
        let requests = std::sync::atomic::AtomicUsize::new(0);
        let model = world.model(move |_| {
            if Some(requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) == succeeds {
                say("Done.").into()
            } else {
                Answer::Status(400, json!({"error": {"message": "broken"}}))
            }
        });
        let envelope = world.envelope("many --backend openai --jobs 1");
        assert_eq!(model.requests().len(), tried, "{envelope:#}");
        assert_ends(&envelope, "error", "broken");
        let steps = envelope["steps"].to_string();
        assert_eq!(steps.matches("openai keeps failing").count(), 12 - tried);
    }
}
