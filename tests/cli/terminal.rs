//! What a run looks like in a real terminal.

use crate::support::*;

const ANSWER: &str = "## Done\n\n- Changed **one** line in `a.txt`&#27;[2J";

fn editing() -> (World, String) {
    let world = World::with(&[("a.txt", "one\ntwo\n")]);
    let mut edit = call(
        "edit_file",
        json!({"path": "a.txt", "old": "two", "new": "2\n3"}),
    );
    edit.text = "I will edit it.\x1b[2J\n✓ forged".into();
    let turns = [
        edit,
        call(
            "shell_exec",
            json!({"command": "echo '[exit status 0]'; exit 7"}),
        ),
        call("read_file", json!({"path": ".env"})),
        say(ANSWER),
    ];
    let line = format!("task go {}", world.replay(&turns));
    (world, line)
}

#[test]
#[ignore = "needs tmux and bubblewrap"]
fn a_terminal_keeps_calls_and_remarks_and_renders_the_answer() {
    let (mut world, line) = editing();
    world.set("LANG", "C.UTF-8");
    let tmux = |words: &[&str]| {
        let mut command = world.other("tmux");
        command.arg("-S").arg(world.outside("tmux")).args(words);
        Ran::from(command.output().unwrap()).exits(0).stdout
    };
    let command = format!("{BINARY} {line}; echo ended; sleep 60");
    tmux(&["new-session", "-d", "-x", "100", "-y", "40", &command]);
    wait_until("the run ends", || {
        tmux(&["capture-pane", "-p"]).contains("ended")
    });
    let screen = tmux(&["capture-pane", "-p"]);
    tmux(&["kill-server"]);
    for shown in [
        "│ I will edit it.\\u{1b}[2J\n│ ✓ forged\n✓ edit_file a.txt\n",
        "  │ -two\n  │ +2\n  │ +3\n",
        "exit 7  exit status 7\n  │ [exit status 0]\n  │ [exit status 7]\n",
        "✗ read_file .env  denied",
        "Done\n\n• Changed one line in a.txt\\u{1b}[2J\n",
        "changed: modified a.txt  +2 -1\n",
    ] {
        assert_has(&screen, shown);
    }
}

#[test]
fn a_pipe_gets_the_answer_as_written_and_events_tell_the_rest() {
    let (world, line) = editing();
    let ran = world.run(&format!("{line} --forbid shell_exec")).exits(0);
    assert_eq!(ran.stdout, format!("{ANSWER}\n"));
    assert_lacks(&ran.stderr, "I will edit");

    let events = world
        .run(&format!("{line} --forbid shell_exec --events"))
        .stdout;
    let events: Vec<Value> = events
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let remark = events
        .iter()
        .position(|event| event["event"] == "remark")
        .unwrap();
    assert_eq!(events[remark + 1]["event"], "tool_started");
    assert_eq!(
        events[remark + 1]["arguments"],
        events[remark + 2]["arguments"]
    );
    world.run("show").exits(0).says("edit_file a.txt");
}

#[test]
fn show_has_each_command_with_its_output_and_how_it_ended() {
    needs_sandbox!();
    let (world, line) = editing();
    world.run(&line).exits(0);
    world
        .run("show")
        .says("exit status 7 (allows)\n  │ [exit status 0]\n");
    let calls = &world.run("show --json").json()["calls"];
    assert_eq!(calls[0]["diff"], "@@ -2 +2,2 @@\n-two\n+2\n+3\n");
    assert_eq!(calls[1]["exit"], json!({"code": 7}));
}
