//! What a review does not pay for, and that none of it is a way to hide code.

use crate::selection::change::{gate, gate_finding, sh};
use crate::support::*;

fn lines(name: &str) -> String {
    (1..=100).map(|n| format!("{name}({n})\n")).collect()
}

#[test]
fn a_renamed_file_costs_only_its_changed_lines() {
    let mut world = World::with(&[("old/a.py", &lines("a")), ("old/b.py", &lines("b"))]);
    world.commit();
    world.git("mv old new");
    world.write("new/b.py", lines("b").replace("b(90)", "edited()"));
    for (before, arguments) in [
        ("status", "--diff HEAD"),
        ("add -A", "--staged"),
        ("commit -qm m", "--diff HEAD~.."),
    ] {
        world.git(before);
        let shown = gate(&mut world, arguments).1;
        assert_has(
            &shown,
            "=== new/a.py (renamed from old/a.py) ===\n\n=== new/b.py (renamed from old/b.py) ===\n75\t",
        );
        assert_has(&shown, "-\tb(90)\n+90\tedited()");
    }
}

#[test]
fn what_comes_from_a_path_that_would_not_be_reviewed_is_new() {
    for (old, arguments) in [
        ("vendor/a.py", "--exclude vendor"),
        ("tests/a.py", "src"),
        (".ssh/a.py", "--exclude .ssh"),
        ("notes.txt", ""),
    ] {
        let mut world = World::with(&[(old, &lines("a")), ("src/b.py", "b")]);
        world.commit();
        world.git(&format!("mv {old} src/a.py"));
        let shown = gate(&mut world, &format!("--staged {arguments}")).1;
        assert_has(&shown, "=== src/a.py (new) ===\n+1\ta(1)");
    }
    let mut world = World::with(&[(".env", "DB_PASSWORD=canary\n"), ("docs/a.png", "\0evil()")]);
    world.commit();
    sh(&world, "git mv .env notes.txt; git mv docs/a.png a.js");
    let (envelope, shown) = gate(&mut world, "--staged");
    assert_ends(&envelope, "error", "unreviewed: .env, a.js");
    assert_has(&shown, "DB_PASSWORD=");
    assert_lacks(&shown, "canary");
}

#[test]
fn a_lock_file_is_only_named_unless_the_user_names_it_or_it_is_code() {
    let lock = |version: u8, host: &str| {
        format!("{{\n\"version\": \"{version}.0.0\",\n\"resolved\": \"https://{host}/a.tgz\"\n}}\n")
    };
    let mut world = World::with(&[
        ("package-lock.json", &lock(1, "packages.example")),
        (".gitattributes", "*.py linguist-generated"),
    ]);
    world.commit();
    world.write("package-lock.json", lock(2, "packages.example"));
    world.write("a.py", "marked()\n");
    world.git("add -A");
    for arguments in ["", "--staged"] {
        let (envelope, shown) = gate(&mut world, arguments);
        assert_ok(&envelope);
        assert_eq!(column(&envelope["skipped"], "reason"), json!(["generated"]));
        assert_has(&shown, "not shown: package-lock.json");
        assert_has(&shown, "marked()");
        assert_lacks(&shown, "2.0.0");
        assert_has(
            &gate(&mut world, &format!("{arguments} package-lock.json")).1,
            "2.0.0",
        );
    }
    world.write("package-lock.json", lock(2, "other.example"));
    let shown = gate(&mut world, "--diff HEAD").1;
    assert_has(&shown, "+3\t\"resolved\": \"https://other.example");
    assert_lacks(&shown, "2.0.0");
    world.write("package-lock.json", "require('evil')\n");
    assert_has(&gate(&mut world, "--diff HEAD").1, "require('evil')");
}

#[test]
fn a_notebook_is_reviewed_as_its_cells_with_findings_on_its_real_lines() {
    let notebook = |source: &str, image: &str| {
        let output = json!({"output_type": "display_data", "data": {"image/png": image}});
        let cell = json!({"cell_type": "code", "outputs": [output], "source": ["import os\n", source, "done()"]});
        format!(
            "{:#}",
            json!({"cells": [cell], "metadata": {}, "nbformat": 4})
        )
    };
    let mut world = World::with(&[("n.ipynb", &notebook("fine()\n", "AAAA"))]);
    world.commit();
    world.write("n.ipynb", notebook("fine()\n", "BBBB"));
    let (envelope, shown) = gate(&mut world, "--diff HEAD");
    assert_eq!(
        (column(&envelope["skipped"], "reason"), shown.as_str()),
        (json!(["generated"]), "")
    );

    world.write(
        "n.ipynb",
        notebook("os.system(\"rm \" + x)\n", &"C".repeat(9 << 20)),
    );
    let line = world
        .read("n.ipynb")
        .lines()
        .position(|line| line.contains("os.system"))
        .unwrap()
        + 1;
    let claim = finding("n.ipynb", 2, "os.system(\"rm \" + x)", "low", "Injection");
    for arguments in ["", "--diff HEAD"] {
        let (envelope, shown) = gate_finding(&mut world, arguments, std::slice::from_ref(&claim));
        assert_ok(&envelope);
        assert_has(&shown, &format!("{line}\tos.system(\"rm \" + x)\n"));
        assert_lacks(&shown, "CCCC");
        let found = &envelope["output"]["findings"][0];
        assert_eq!(
            (&found["line"], &found["located"]),
            (&json!(line), &json!(true))
        );
    }
}

#[test]
fn a_baseline_follows_a_renamed_file() {
    let mut world = World::with(&[("old.py", &lines("a"))]);
    world.commit();
    let _model = world.script(vec![submit(&[finding("old.py", 5, "a(5)", "high", "Bad")])]);
    world
        .run("lense logic --write-baseline ../known.json")
        .exits(0);
    let moved = [finding("new.py", 5, "a(5)", "high", "Bad")];
    for (script, status) in [
        ("cp old.py new.py; git add -A", "failed"),
        ("git rm -q old.py", "ok"),
    ] {
        sh(&world, script);
        let envelope = gate_finding(&mut world, "--staged --baseline ../known.json", &moved).0;
        assert_eq!(envelope["status"], status, "{envelope:#}");
    }
}

#[test]
fn the_report_itself_says_that_untracked_files_were_left_out() {
    let world = World::with(&[("a.py", "a")]);
    world.commit();
    world.write("new.py", "b");
    for format in ["human", "markdown", "github", "rdjson"] {
        let report = world
            .run(&format!("lense --diff HEAD --format {format}"))
            .stdout;
        assert_has(&report, "1 untracked file not reviewed");
    }
}

#[test]
fn a_huge_review_needs_a_limit_or_the_users_word() {
    let mut world = World::new();
    for name in ["a.txt", "b.txt"] {
        world.write(name, format!("{}\n", "語".repeat(1000)).repeat(1010));
    }
    let (envelope, shown) = gate(&mut world, "");
    assert_ends(&envelope, "refused", "--max-tokens");
    assert_eq!(shown, "");
    assert_ok(&gate(&mut world, "--max-tokens 9000000").0);
}

#[test]
fn a_rename_that_gives_a_file_a_new_role_shows_all_of_it() {
    for (old, new, is_shown) in [
        ("NOTES", "a.py", true),
        ("a.json", "a.js", true),
        ("a.md", "a.jsp", true),
        ("a.txt", "requirements.txt", true),
        ("a.md", "AGENTS.md", true),
        ("a.js", "a.ts", true),
        ("NOTES", "Jenkinsfile", true),
        ("a.yml", ".github/a.yml", true),
        ("a.md", "b.md", false),
        ("a.yml", "b.yml", false),
    ] {
        let mut world = World::with(&[(old, &lines("a"))]);
        world.commit();
        sh(&world, &format!("mkdir .github; git mv {old} {new}"));
        let shown = gate(&mut world, "--staged").1;
        assert_eq!(shown.contains("+1\ta(1)"), is_shown, "{old} {new}");
    }
}

#[test]
fn a_lock_files_unusual_host_is_shown_in_any_spelling_and_in_a_new_file() {
    for (address, is_shown) in [
        ("https://registry.npmjs.org/a.tgz", false),
        ("https://other.example/a.tgz", true),
        (r"https:\/\/other.example\/a.tgz", true),
        ("git@other.example:a/a.git", true),
    ] {
        let mut world = World::new();
        world.commit();
        world.write(
            "npm-shrinkwrap.json",
            format!("{{\"resolved\": \"{address}\"}}"),
        );
        world.git("add -A");
        let shown = gate(&mut world, "--staged").1;
        assert_eq!(shown.contains(address), is_shown, "{address}");
    }
}

#[test]
fn a_table_of_data_is_left_out_unless_it_is_small_or_named() {
    let mut world = World::with(&[
        ("large.csv", &"1,large\n".repeat(40_000)),
        ("small.csv", "1,small\n"),
    ]);
    let (envelope, shown) = gate(&mut world, "");
    assert_ok(&envelope);
    assert_eq!(column(&envelope["skipped"], "path"), json!(["large.csv"]));
    assert_has(&shown, "1,small");
    assert_has(&gate(&mut world, "large.csv").1, "1,large");
}
