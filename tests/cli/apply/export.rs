//! `apply --branch` and `apply --patch`.

use super::{held, hold_command, task, write};
use crate::support::*;

const EVERY_KIND: &str = "printf '\\0\\1new' > data.bin; chmod +x run.sh; rm gone.txt; mv d e; \
    ln -s run.sh link; printf 'no newline' > 'é \"q\".txt'; printf 'a\\r\\nB\\r\\n' > crlf.txt; \
    rm turns; mkdir turns; touch turns/empty";

fn project() -> World {
    let world = World::with(&[
        ("data.bin", "\0old"),
        ("run.sh", "true\n"),
        ("gone.txt", "gone\n"),
        ("d/moved.txt", "moved\n"),
        ("crlf.txt", "a\r\nb\r\n"),
        ("turns", "a file\n"),
    ]);
    world.commit();
    world
}

/// The id of the tree that the command gives in a plain copy.
fn expected_tree() -> String {
    let plain = project();
    assert!(
        plain
            .other("sh")
            .args(["-c", EVERY_KIND])
            .status()
            .unwrap()
            .success()
    );
    plain.git("add -A");
    plain.git("write-tree")
}

#[test]
fn a_branch_has_every_kind_of_change_and_the_checkout_is_untouched() {
    needs_sandbox!();
    let world = project();
    hold_command(&world, EVERY_KIND);
    let index = std::fs::read(world.path(".git/index")).unwrap();
    world.run("apply --branch main").exits(2).says("already");
    world
        .run("apply --branch 'a b'")
        .exits(2)
        .says("not a valid name");
    let envelope = world.envelope("apply --branch fix/it");
    assert_eq!(std::fs::read(world.path(".git/index")).unwrap(), index);
    assert_eq!(world.git("status --porcelain"), "");
    assert_eq!(world.git("rev-parse fix/it^{tree}"), expected_tree());
    assert_eq!(world.git("rev-parse fix/it^"), world.git("rev-parse HEAD"));
    assert_eq!(
        envelope["output"]["commit"],
        world.git("rev-parse fix/it").trim()
    );
    assert!(
        world
            .git("log -1 --format=%B fix/it")
            .starts_with("go\n\nDone.\n")
    );
    assert_eq!(held(&world), json!([false]));
}

#[test]
fn git_applies_a_patch_with_every_kind_of_change() {
    needs_sandbox!();
    let world = project();
    hold_command(&world, EVERY_KIND);
    world.run("apply --patch ../run.patch").exits(0);
    assert_eq!(
        world.run("apply --patch -").stdout,
        world.read("../run.patch")
    );
    assert_eq!(world.git("status --porcelain"), "");
    world.git("apply ../run.patch");
    world.git("add -A");
    assert_eq!(world.git("write-tree"), expected_tree());
}

#[test]
fn a_patch_replaces_no_file_but_a_patch() {
    let world = World::with(&[("a.txt", "mine\n"), ("../empty", "")]);
    task(&world, "--hold", &[write("b.txt", "new\n")]);
    world
        .run("apply --patch a.txt")
        .exits(2)
        .says("is no patch");
    assert_eq!(world.read("a.txt"), "mine\n");
    for _ in 0..2 {
        world.run("apply --patch ../empty").exits(0);
        assert_has(&world.read("../empty"), "+new");
    }
}

#[test]
fn a_branch_leaves_out_what_the_user_had_not_committed() {
    let world = World::with(&[("a.txt", "1\n2\n")]);
    world.commit();
    world.write("a.txt", "1\nMINE\n");
    task(&world, "--hold", &[write("a.txt", "one\nMINE\n")]);
    world
        .run("apply --branch clean --message 'My words'")
        .exits(0);
    assert_eq!(world.git("show clean:a.txt"), "one\n2\n");
    assert_eq!(world.git("log -1 --format=%s clean"), "My words\n");

    task(&world, "--hold", &[write("a.txt", "1\nMINE, edited\n")]);
    world
        .run("apply --branch mixed")
        .exits(3)
        .says("not committed: a.txt");
    assert_eq!(world.git("branch --list mixed"), "");
}

#[test]
fn a_branch_starts_where_the_run_began_if_head_conflicts() {
    let world = World::with(&[("a.txt", "1\n")]);
    world.commit();
    task(&world, "--hold", &[write("a.txt", "one\n")]);
    world.write("a.txt", "mine\n");
    world.commit();
    world
        .run("apply --branch old")
        .exits(0)
        .says("where the run began");
    assert_eq!(world.git("rev-parse old^"), world.git("rev-parse HEAD^"));
    assert_eq!(world.git("show old:a.txt"), "one\n");
}

#[test]
fn a_branch_and_a_patch_of_a_subfolder_follow_the_repositorys_paths_and_line_endings() {
    let world = World::with(&[
        (".gitattributes", "*.txt eol=crlf\n"),
        ("pkg/a.txt", "1\r\n2\r\n"),
    ]);
    world.commit();
    task(
        &world,
        "--hold -C pkg",
        &[write("a.txt", "one\r\n2\r\n"), write("b.md", "b\n")],
    );
    world.run("apply -C pkg --patch -").says("+++ b/pkg/b.md");
    world.run("apply -C pkg --branch b").exits(0);
    assert_eq!(
        world.git("diff --name-only HEAD b"),
        "pkg/a.txt\npkg/b.md\n"
    );
    assert_eq!(world.git("show b:pkg/a.txt"), "one\n2\n");
}

#[test]
fn outside_a_repository_there_is_a_patch_but_no_branch() {
    let world = World::new();
    task(&world, "--hold", &[write("a.txt", "a\n")]);
    world
        .run("apply --branch b")
        .exits(2)
        .says("not a git repository");
    world.run("apply --patch -").exits(0).says("+++ b/a.txt");
}
