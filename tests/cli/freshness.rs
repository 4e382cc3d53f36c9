//! A model does not overwrite a change that it has not read.

use crate::support::*;

pub const STEPS: &str = "requires = ['edit_file']\n[[steps]]\nname = 'a'\nprompt = 'STEP-A'\n[[steps]]\nname = 'b'\nprompt = 'STEP-B'";

pub fn edit(path: &str, old: &str, new: &str) -> Turn {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

fn write(content: &str) -> Turn {
    call("write_file", json!({"path": "a.txt", "content": content}))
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
fn moving_a_changed_file_with_a_command_does_not_count_as_reading_it() {
    needs_sandbox!();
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
