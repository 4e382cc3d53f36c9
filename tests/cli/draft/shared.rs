//! Big dependency folders and large files, with an overlay and with none.

use super::reuse::drafts;
use crate::support::*;

fn node_projects() -> [World; 2] {
    [World::new(), World::new().without_overlay()].map(|world| {
        world.write(".gitignore", "node_modules/\n");
        world.write("node_modules/.vite/deps/old.js", "");
        for n in 0..1100 {
            world.write(&format!("node_modules/p{}/{n}.js", n % 10), "real\n");
        }
        world
    })
}

#[test]
fn a_dependency_folder_can_be_written_renamed_in_and_removed_and_the_real_one_stays() {
    needs_sandbox!();
    for mut world in node_projects() {
        let before = world.tree();
        let calls = [
            shell(
                "echo draft >> node_modules/p0/0.js; cd node_modules/.vite; python3 -c \"import os; os.rename('deps', 'next')\"",
            ),
            ("read_file", json!({"path": "node_modules/p0/0.js"})),
            shell("rm -rf node_modules && mkdir node_modules && ls -A node_modules"),
        ];
        let (envelope, results) = world.calls("task go", &calls);
        assert_eq!(
            results,
            [
                "\n[exit status 0]",
                "1\treal\n2\tdraft\n",
                "\n[exit status 0]"
            ]
        );
        assert_has(&envelope["notices"], "draft: node_modules;");
        assert!(world.tree() == before);

        let (envelope, results) =
            world.calls("task go", &[shell("cat node_modules/*/*.js | uniq -c")]);
        assert_eq!(results[0].trim(), "1100 real\n[exit status 0]");
        assert_eq!(envelope["notices"], json!(["no file changed"]));
        world.assert_nothing_left();
    }
}

#[test]
fn with_an_overlay_no_draft_holds_a_copy_of_the_packages() {
    needs_sandbox!();
    for (mut world, is_copied) in node_projects().into_iter().zip([false, true]) {
        world.calls("task go", &[shell("true")]);
        assert_eq!(
            drafts(&world)[0].join("node_modules/p0").exists(),
            is_copied
        );
    }
}

#[test]
fn an_install_stays_for_continue_and_is_applied_with_consent() {
    needs_sandbox!();
    for mut world in node_projects() {
        let install =
            "mkdir node_modules/new; echo new > node_modules/new/a.js; rm -r node_modules/p1";
        world.calls("task go", &[shell(install)]);
        let edit = (
            "edit_file",
            json!({"path": "node_modules/p2/2.js", "old": "real", "new": "patched"}),
        );
        let calls = [
            shell("cat node_modules/new/a.js; test ! -e node_modules/p1"),
            edit,
            shell("cat node_modules/p2/2.js"),
        ];
        let (_, results) = world.calls("task more --continue --yes", &calls);
        assert_eq!(
            [&results[0], &results[2]],
            ["new\n[exit status 0]", "patched\n[exit status 0]"]
        );
        assert_eq!(world.read("node_modules/new/a.js"), "new\n");
        assert_eq!(world.read("node_modules/p2/2.js"), "patched\n");
        assert!(!world.exists("node_modules/p1") && world.exists("node_modules/p0/0.js"));
    }
}

#[test]
fn the_users_write_to_a_large_file_is_not_the_runs_and_a_commands_does_not_reach_it() {
    needs_sandbox!();
    for mut world in [World::new(), World::new().without_overlay()] {
        for name in ["theirs.bin", "ours.bin"] {
            std::fs::File::create(world.path(name))
                .unwrap()
                .set_len(33 << 20)
                .unwrap();
        }
        world.capability("c", "requires = ['shell_exec']");
        let theirs = world.path("theirs.bin");
        let model = world.model(move |request| match request.turn() {
            0 => super::command("echo x >> ours.bin"),
            1 => {
                std::fs::write(&theirs, "user").unwrap();
                super::command("wc -c ours.bin")
            }
            _ => say("Done."),
        });
        let envelope = world.envelope("c");
        assert_has(&model.seen(), &format!("{} ours.bin", 33 << 20));
        assert_eq!(column(&envelope["denied"], "target"), json!(["ours.bin"]));
        assert_eq!(world.path("ours.bin").metadata().unwrap().len(), 33 << 20);
    }
}

#[test]
fn a_large_set_of_small_data_files_is_shared_and_can_be_changed() {
    needs_sandbox!();
    let mut world = World::new();
    world.commit();
    world.write("images/0.png", "");
    for n in 0..130 {
        let file = std::fs::File::create(world.path(&format!("images/{n}.png")));
        file.unwrap().set_len(1 << 20).unwrap();
    }
    let script = "ls images | wc -l; git status --short; rm images/1.png; echo x > images/2.png";
    let (envelope, results) = world.calls("task go", &[shell(script)]);
    assert_eq!(results[0], "130\n[exit status 0]");
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["images/1.png", "images/2.png"])
    );
    assert!(!drafts(&world)[0].join("images/3.png").exists());
    world.run("undo").exits(0);
    assert_eq!(
        world.path("images/2.png").metadata().unwrap().len(),
        1 << 20
    );
}

#[test]
fn a_file_past_the_limit_is_neither_removed_nor_copied_back() {
    needs_sandbox!();
    let mut world = World::new();
    let file = std::fs::File::create(world.path("huge.bin")).unwrap();
    file.set_len(300 << 20).unwrap();
    let (envelope, results) = world.calls("task go", &[shell("rm huge.bin"), shell("ls")]);
    assert_has(&results[0], "larger than the 256 MiB");
    assert_eq!(results[1], "\n[exit status 0]");
    assert_eq!(envelope["changes"], json!([]));
    assert!(world.exists("huge.bin"));
}
