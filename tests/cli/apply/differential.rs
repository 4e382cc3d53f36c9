//! Random commands give the same tree through `task` as in a plain copy, while a user saves files
//! in both. `undo` then leaves the start with the user's saves.

use std::path::Path;

use crate::support::*;

const PATHS: [&str; 12] = [
    "a.txt",
    "run.sh",
    "d",
    "d/b.txt",
    "d/e",
    "d/e/c.bin",
    "n",
    "n/x",
    "link",
    "dlink",
    "dlink/b.txt",
    "'é 日.txt'",
];
const COMMANDS: [&str; 18] = [
    "rm -rf $1",
    "mv $1 $2",
    "mv $1 swap && mv $2 $1 && mv swap $2",
    // What `cp` makes of a folder that is copied into itself depends on the order of its inodes.
    "cp -r $1 copied; cp -r copied $2; rm -rf copied",
    "cp -p $1 $2",
    "ln -sf $1 $2",
    "chmod 750 $1",
    "mkdir -p $1/x",
    "touch $1",
    "echo x >> $1",
    ": > $1",
    "sed -i s/b/B/ $1",
    "cat $1 $2 > joined && rm $1",
    "rm -rf $1; mkdir $1; echo y > $1/b.txt",
    "rm -rf $1; printf 'z\\0' > $1",
    "tar cf - $1 | (mkdir -p copy && tar xf - -C copy)",
    "find d -type f -delete",
    "sed -i '1s/$/+/' shared.txt",
];
/// The user edits the end of a file whose start the commands edit, and files of their own.
const SAVES: [&str; 5] = [
    "echo mine >> shared.txt",
    "sed -i '3s/$/!/' shared.txt",
    "echo more >> mine.txt",
    "mkdir -p own/deep; echo new > own/deep/file",
    "rm -f mine.txt",
];

fn project() -> World {
    let world = World::with(&[
        ("a.txt", "a\r\nb\r\n"),
        ("run.sh", "ab"),
        ("d/b.txt", "\u{feff}b\n"),
        ("d/e/c.bin", "\0b"),
        ("shared.txt", "1\n2\n3\n4\n"),
        ("mine.txt", "mine\n"),
    ]);
    world.chmod("run.sh", 0o751);
    world.link("link", "a.txt");
    world.link("dlink", "d");
    world
}

fn run_in(folder: &Path, command: &str) {
    let mut shell = std::process::Command::new("bash");
    shell
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .current_dir(folder);
    shell.args(["-c", command]).output().unwrap();
}

fn compare(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut steps = Vec::new();
    for _ in 0..random.usize(3..10) {
        let mut command = random.choice(COMMANDS).unwrap().to_owned();
        for blank in ["$1", "$2"] {
            command = command.replace(blank, random.choice(PATHS).unwrap());
        }
        steps.push((command, random.choice(SAVES).unwrap()));
    }
    let (mut world, plain, users_alone) = (project(), project(), project());
    for (command, save) in &steps {
        run_in(&plain.path(""), command);
        run_in(&plain.path(""), save);
        run_in(&users_alone.path(""), save);
    }
    let (workspace, script) = (world.path(""), steps.clone());
    let _model = world.model(move |request| {
        if let Some(last) = request.turn().checked_sub(1) {
            run_in(&workspace, script[last].1);
        }
        match script.get(request.turn()) {
            Some((command, _)) => call("shell_exec", json!({"command": command})),
            None => say("Done."),
        }
    });
    let holds = seed.is_multiple_of(3);
    let envelope = world.envelope(if holds { "task go --hold" } else { "task go" });
    assert_ok(&envelope);
    let has_changes = envelope["changes"] != json!([]);
    if holds && has_changes {
        assert_eq!(world.tree(), users_alone.tree(), "seed {seed}: {steps:#?}");
        world.run("apply").exits(0);
    }
    assert_eq!(world.tree(), plain.tree(), "seed {seed}: {steps:#?}");
    world.run("undo").exits(if has_changes { 0 } else { 2 });
    assert_eq!(world.tree(), users_alone.tree(), "seed {seed}: {steps:#?}");
}

#[test]
fn a_few_sequences_of_commands() {
    needs_sandbox!();
    (0..12).for_each(compare);
}

#[test]
#[ignore = "slow"]
fn many_sequences_of_commands() {
    needs_sandbox!();
    (12..200).for_each(compare);
}
