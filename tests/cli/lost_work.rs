//! No edit, input or undo data is lost.

use crate::support::*;

const STEPS: &str = "requires = ['edit_file']\n[[steps]]\nname = 'a'\nprompt = 'STEP-A'\n[[steps]]\nname = 'b'\nprompt = 'STEP-B'";

fn edit(path: &str, old: &str, new: &str) -> Turn {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

fn write(content: &str) -> Turn {
    call("write_file", json!({"path": "a.txt", "content": content}))
}

fn task(world: &World, turn: Turn) -> Value {
    let script = world.replay(&[turn, say("Done.")]);
    world.envelope(&format!("task go --forbid shell_exec {script}"))
}

#[test]
fn writers_take_turns_across_backends_and_across_a_root_and_its_subfolder() {
    let mut world = World::with(&[("pkg/f.txt", "END")]);
    world.capability("two", STEPS);
    let append = edit(world.path("pkg/f.txt").to_str().unwrap(), "END", "+END");
    let _model = world.script(vec![together(&vec![append; 20]), say("Done.")]);
    let lines = ["two --assign b=sdk", "task go --forbid shell_exec -C pkg"];
    for child in lines.map(|line| world.command(line).spawn().unwrap()) {
        finish(child).exits(0);
    }
    assert_eq!(world.read("pkg/f.txt").matches('+').count(), 60);
}

#[test]
fn a_whole_write_waits_until_the_model_has_seen_the_users_change() {
    let look = || call("read_file", json!({"path": "a.txt"}));
    for (turns, expected) in [
        (vec![look(), write("model")], "one mine"),
        (
            vec![call("list_dir", json!({})), write("model")],
            "one mine",
        ),
        (
            vec![look(), edit("a.txt", "one", "1"), write("model")],
            "1 mine",
        ),
        (
            vec![
                look(),
                write("x"),
                look(),
                edit("a.txt", "one", "1"),
                write("y"),
                write("model"),
            ],
            "model",
        ),
    ] {
        let mut world = World::with(&[("a.txt", "one")]);
        let file = world.path("a.txt");
        let _model = world.model(move |request| {
            if request.turn() == 1 {
                // Let a coarse clock pass the run's start.
                std::thread::sleep(std::time::Duration::from_millis(20));
                std::fs::write(&file, "one mine").unwrap();
            }
            turns.get(request.turn()).cloned().unwrap_or(say("Done."))
        });
        world.run("task go --forbid shell_exec").exits(0);
        assert_eq!(world.read("a.txt"), expected);
    }
}

#[test]
fn a_step_does_not_overwrite_what_another_has_changed_until_it_has_read_it() {
    let look = call("read_file", json!({"path": "a.txt"}));
    for (second, expected) in [
        (vec![write("from b")], "from a"),
        (vec![write("from b"), look, write("from both")], "from both"),
    ] {
        let mut world = World::with(&[("a.txt", "old")]);
        world.capability(
            "two",
            &STEPS.replace("'edit_file'", "'read_file', 'write_file'"),
        );
        let first = vec![write("from a")];
        let _model = world.model(move |request| {
            let is_second = request.body.to_string().contains("STEP-B");
            let turns = if is_second { &second } else { &first };
            turns.get(request.turn()).cloned().unwrap_or(say("Done."))
        });
        world.run("two --chain").exits(0);
        assert_eq!(world.read("a.txt"), expected);
    }
}

#[test]
fn a_chain_hands_answers_on_whole_and_a_writing_one_stops_at_a_failure() {
    let mut world = World::new();
    world.capability("two", STEPS);
    let model = world.script(vec![say(&"ITEM to do\n".repeat(3000))]);
    world.run("two --chain").exits(0);
    assert_eq!(model.seen().matches("ITEM").count(), 3000);

    let model = world.model(|_| Answer::Status(400, json!({"error": {"message": "no"}})));
    let envelope = world.envelope("two --chain");
    assert_has(&envelope["steps"][1]["error"], "not started");
    assert_lacks(&model.seen(), "STEP-B");
}

#[test]
fn a_dash_among_the_words_brings_stdin_in() {
    let mut world = World::new();
    for (words, expected) in [
        ("'Fix these' -", r"Fix these\n\nPIPED"),
        ("- is broken", r"PIPED\n\nis broken"),
        ("fix - now", r"fix - now\n\nPIPED"),
    ] {
        let model = world.script(vec![say("Done.")]);
        world
            .run_with_stdin(&format!("probe {words}"), "PIPED\n")
            .exits(0);
        assert_has(&model.seen(), expected);
    }
    let _model = world.script(vec![say("Done.")]);
    world.run("probe 'Fix these' -").exits(2).says("empty");
    world.run("probe is a - b right").exits(0);
    world.run("probe 'what is a -'").exits(0);
}

#[test]
fn size_spares_the_latest_changes_and_announces_what_it_takes() {
    let large = "x".repeat(1_200_000);
    let world = World::with(&[("a.txt", &large)]);
    world.config("[store]\nmax_megabytes = 1\n");
    let first = task(&world, write("small"));
    world
        .run(&format!("probe why {}", world.replay(&[say("So.")])))
        .exits(0);
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt").len(), large.len());

    let second = task(&world, write("small"));
    let third = task(&world, write("smaller"));
    assert_eq!(first["notices"].to_string().matches("undo data").count(), 0);
    assert_has(&third["notices"], second["run_id"].as_str().unwrap());
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "small");
}

#[test]
fn undo_data_follows_a_rename_and_no_copy_takes_it() {
    let world = World::with(&[("a.txt", "old")]);
    task(&world, write("new"));
    std::fs::rename(world.outside("workspace"), world.outside("renamed")).unwrap();
    world.write("a.txt", "new");
    world.run("undo").exits(2).says("nothing to undo");
    task(&world, write("newer"));
    world.run("undo -C ../renamed").exits(0);
    world.run("undo").exits(0);
    assert_eq!(
        [world.read("../renamed/a.txt"), world.read("a.txt")],
        ["old", "new"]
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_full_store_still_restores_what_it_saved() {
    let world = World::with(&[("a.txt", "old")]);
    let script = world.replay(&[write("new"), say("Done.")]);
    let commands = format!(
        "{BINARY} task go --forbid shell_exec {script} && grep new a.txt && ! cat /dev/zero > ~/filler && {BINARY} undo"
    );
    let mut command = world.other("bwrap");
    command.args(["--dev-bind", "/", "/", "--size", "400000", "--tmpfs"]);
    command
        .arg(world.outside("home"))
        .args(["/bin/sh", "-c", &commands]);
    Ran::from(command.output().unwrap())
        .exits(0)
        .says("not recorded");
    assert_eq!(world.read("a.txt"), "old");
}

#[test]
fn a_changed_file_is_replaced_only_after_all_of_it_was_read_again() {
    let mut world = World::with(&[("a.txt", "one\n")]);
    let line = |offset: usize| {
        call(
            "read_file",
            json!({"path": "a.txt", "offset": offset, "limit": 1}),
        )
    };
    let write = |content: &str| call("write_file", json!({"path": "a.txt", "content": content}));
    let turns = [
        line(1),
        line(1),
        write("too soon"),
        line(1),
        line(2),
        write("informed"),
        say("Done."),
    ];
    let file = world.path("a.txt");
    let model = world.model(move |request| {
        if request.turn() == 1 {
            std::fs::write(&file, "one\nthe user's\n").unwrap();
        }
        turns[request.turn()].clone()
    });
    assert_ok(&world.envelope("task go --backend openai --forbid shell_exec"));
    assert_has(&model.seen(), "has changed since you last saw it");
    assert_eq!(world.read("a.txt"), "informed");
}

#[test]
fn the_advice_after_a_run_in_another_folder_undoes_it() {
    let world = World::with(&[("my app/a.txt", "a")]);
    let create = call("create_file", json!({"path": "b.txt", "content": "b"}));
    let replay = world.replay(&[create, say("Done.")]);
    let ran = world.run(&format!("task go -C 'my app' {replay}")).exits(0);
    let advice = ran
        .stderr
        .split('`')
        .find(|code| code.contains(" undo "))
        .unwrap();
    assert!(world.exists("my app/b.txt"));
    world.run(advice.trim_start_matches("yori-code")).exits(0);
    assert!(!world.exists("my app/b.txt"));
}

#[test]
fn an_edit_of_line_endings_alone_does_not_pass_for_done() {
    let mut world = World::with(&[("a.sh", "a\r\nb\r\n")]);
    let edit = json!({"path": "a.sh", "old": "\r\n", "new": "\n", "all": true});
    assert_has(
        &world.calls("task go", &[("edit_file", edit)]).1[0],
        "a.sh is unchanged",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn moving_a_changed_file_with_a_command_does_not_count_as_reading_it() {
    let mut world = World::with(&[("a.txt", "one\n")]);
    let turns = [
        call("read_file", json!({"path": "a.txt"})),
        call("shell_exec", json!({"command": "mv a.txt b.txt"})),
        call("write_file", json!({"path": "b.txt", "content": "unaware"})),
        say("Done."),
    ];
    let file = world.path("a.txt");
    let _model = world.model(move |request| {
        if request.turn() == 1 {
            std::fs::write(&file, "the user's\n").unwrap();
        }
        turns[request.turn()].clone()
    });
    assert_ok(&world.envelope("task go --backend openai"));
    assert_eq!(world.read("b.txt"), "the user's\n");
}
