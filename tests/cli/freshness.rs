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
fn a_whole_write_does_not_lose_what_the_user_saves_meanwhile() {
    for (saved, code, expected) in [
        ("one\ntwo\nthree\nmine\n", 0, "model\ntwo\nthree\nmine\n"),
        ("mine\ntwo\nthree\n", 3, "mine\ntwo\nthree\n"),
    ] {
        let mut world = World::with(&[("a.txt", "one\ntwo\nthree\n")]);
        let file = world.path("a.txt");
        let _model = world.model(move |request| match request.turn() {
            0 => call("read_file", json!({"path": "a.txt"})),
            1 => {
                std::fs::write(&file, saved).unwrap();
                write("model\ntwo\nthree\n")
            }
            _ => say("Done."),
        });
        world.run("task go --forbid shell_exec").exits(code);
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
