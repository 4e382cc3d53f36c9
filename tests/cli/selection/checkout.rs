//! The gate does not fail on nothing, whatever kind of checkout it runs in.

use crate::selection::change::{gate, sh};
use crate::support::*;

const TOUCH_ALL: &str = "git ls-files -z | xargs -0 touch -ch -t 203001010000";

#[track_caller]
fn assert_nothing_changed(world: &mut World) {
    let (envelope, shown) = gate(world, "--diff HEAD");
    assert_ok(&envelope);
    assert_eq!((&envelope["skipped"], shown.as_str()), (&json!([]), ""));
}

#[test]
fn a_touched_or_copied_checkout_has_no_change() {
    let mut world = World::with(&[
        ("a.py", "a\n"),
        ("tool", "\0\u{1}"),
        (".npmrc", "a=1"),
        ("odd\nname.py", "x"),
    ]);
    world.write("dump.sql", vec![b'x'; 9 << 20]);
    world.link("link.py", "/nowhere");
    world.commit();
    sh(
        &world,
        "mv ../workspace ../first; cp -RP ../first ../workspace",
    );
    assert_nothing_changed(&mut world);
    sh(&world, TOUCH_ALL);
    assert_nothing_changed(&mut world);
    world.git("config core.fileMode false");
    world.chmod("a.py", 0o755);
    assert_nothing_changed(&mut world);
}

#[test]
fn what_git_converts_on_checkout_is_no_change() {
    let attributes = "*.bat eol=crlf\n*.c ident\n*.rc text working-tree-encoding=UTF-16LE\n";
    let mut world = World::with(&[
        ("a.py", "a\nb\n"),
        ("b.bat", "b\n"),
        ("c.c", "$Id$\n"),
        ("dos.txt", "d\r\n"),
        (".gitattributes", attributes),
        ("w.rc", "w\0\n\0"),
    ]);
    world.commit();
    world.git("config core.autocrlf true");
    sh(&world, &format!("rm *.*; git checkout -q .; {TOUCH_ALL}"));
    assert_eq!(world.read("a.py"), "a\r\nb\r\n");
    assert_nothing_changed(&mut world);
    world.write("a.py", "a\r\nc\r\n");
    let shown = gate(&mut world, "--diff HEAD").1;
    assert!(
        shown.ends_with("=== a.py (changed) ===\n1\ta\n-\tb\n+2\tc"),
        "{shown}"
    );
}

#[test]
fn a_sparse_checkout_is_reviewed_from_the_index() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let mut world = World::with(&[("a/x.py", "x\n"), ("c/z.py", "z\n")]);
        world.commit();
        world.write("b/y.py", "first\nelsewhere\n");
        world.commit();
        world.git(&format!("sparse-checkout set --cone {index} a"));
        assert_nothing_changed(&mut world);
        let claim = finding("b/y.py", 1, "elsewhere", "low", "Seen");
        let (envelope, shown) =
            crate::selection::change::gate_finding(&mut world, "--diff HEAD~ b", &[claim]);
        assert_ok(&envelope);
        assert_has(&shown, "+2\telsewhere");
        assert_eq!(envelope["output"]["findings"][0]["line"], 2);
    }
}

#[test]
fn media_data_and_model_files_pass() {
    let mut world = World::new();
    world.commit();
    let mut noise = fastrand::Rng::with_seed(1);
    for name in [
        "a.opus",
        "b.usdz",
        "c.keras",
        "d.sas7bdat",
        "e.cr3",
        "f.tfrecord",
        "g.uasset",
    ] {
        let bytes: Vec<u8> = std::iter::repeat_with(|| noise.u8(..)).take(3000).collect();
        world.write(&format!("assets/{name}"), [&[0], &bytes[..]].concat());
    }
    for name in ["tokenizer.json", "map.geojson", "data/rows.jsonl"] {
        world.write(name, vec![b' '; 9 << 20]);
    }
    world.git("add -A");
    for arguments in ["", "--staged"] {
        let envelope = gate(&mut world, arguments).0;
        assert_ok(&envelope);
        assert_eq!(envelope["skipped"].as_array().unwrap().len(), 10);
    }
}

#[test]
fn a_file_behind_a_filter_is_listed_only_if_it_may_have_changed() {
    let mut world = World::with(&[
        (".gitattributes", "vault/** filter=hide"),
        ("vault/plan.txt", "canary\n"),
        ("vault/run.py", "canary\n"),
    ]);
    world.git("init -q");
    world.program(
        "hide",
        &format!("touch {}; gzip \"$@\"", world.outside("ran").display()),
    );
    world.git("config filter.hide.clean 'hide -n'");
    world.git("config filter.hide.smudge 'hide -d'");
    world.commit();
    sh(&world, "rm ../ran; touch -t 203001010000 vault/plan.txt");
    assert_nothing_changed(&mut world);
    assert_has(&gate(&mut world, "--diff HEAD").0["notices"], "git status");
    for edit in ["CANARY\n", "a longer canary\n"] {
        world.write("vault/run.py", edit);
        let (envelope, shown) = gate(&mut world, "--diff HEAD");
        assert_ends(&envelope, "error", "unreviewed: vault/run.py");
        assert_eq!(shown, "");
    }
    assert!(!world.exists("../ran"));
}

#[test]
#[ignore = "needs git-lfs"]
fn git_lfs_passes_and_hides_no_code() {
    let mut world = World::with(&[("weights.pt", "\0one"), ("rows.csv", "[1]\n")]);
    for line in [
        "init -q",
        "lfs install --local",
        "lfs track *.pt *.csv *.py *.yml deploy",
    ] {
        world.git(line);
    }
    world.commit();
    assert_has(&world.git("show HEAD:rows.csv"), "oid sha256");
    sh(&world, TOUCH_ALL);
    assert_nothing_changed(&mut world);
    world.write("weights.pt", "\0two");
    world.write("rows.csv", "[2]\n");
    for (before, arguments) in [
        ("status", "--diff HEAD"),
        ("add -A", "--staged"),
        ("commit -qm m", "--diff HEAD~"),
    ] {
        world.git(before);
        let (envelope, shown) = gate(&mut world, arguments);
        assert_ok(&envelope);
        assert_eq!(
            (column(&envelope["skipped"], "reason"), shown.as_str()),
            (json!(["lfs", "lfs"]), "")
        );
    }
    for (name, line) in [
        ("hook.py", "evil()"),
        ("ci.yml", "run: evil"),
        ("deploy", "#!/bin/evil"),
    ] {
        world.write(name, format!("{line}\n"));
        world.git("add -A");
        assert_ends(
            &gate(&mut world, "--staged").0,
            "error",
            &format!("unreviewed: {name}"),
        );
        assert_has(&gate(&mut world, "--diff HEAD").1, &format!("+1\t{line}"));
        world.commit();
    }
}

#[test]
#[ignore = "needs git-crypt"]
fn the_plaintext_of_git_crypt_is_never_sent() {
    // So much ciphertext holds every byte, whatever the key.
    let plan = format!(
        "NODE_OPTIONS=--trace-warnings\n{}",
        "a: canary\n".repeat(2000)
    );
    let mut world = World::with(&[
        (
            ".gitattributes",
            "vault/** filter=git-crypt diff=git-crypt\n",
        ),
        ("vault/plan.yaml", &plan),
        ("a.py", "a\n"),
    ]);
    world.git("init -q");
    world.git("crypt init");
    world.commit();
    assert_nothing_changed(&mut world);
    sh(&world, TOUCH_ALL);
    assert_nothing_changed(&mut world);
    world.write("vault/plan.yaml", format!("{plan}b: canary\n"));
    world.write("a.py", "b\n");
    for (before, arguments) in [
        ("status", "--diff HEAD"),
        ("add -A", "--staged"),
        ("commit -qm m", ""),
        ("crypt lock", "--diff HEAD~"),
    ] {
        world.git(before);
        let (envelope, shown) = gate(&mut world, arguments);
        if arguments.is_empty() {
            assert_ok(&envelope);
        } else {
            assert_ends(&envelope, "error", "unreviewed: vault/plan.yaml");
        }
        assert_eq!(column(&envelope["skipped"], "reason"), json!(["secret"]));
        assert_has(&shown, "=== a.py");
        assert_lacks(&shown, "canary");
    }
}

#[test]
fn git_keeps_the_settings_that_the_caller_gives_it_in_variables() {
    let mut world = World::with(&[("a.py", "a = 1\n"), ("../ignore", "mine.py\n")]);
    world.commit();
    world.write("mine.py", "b = 2\n");
    world.run("lense --dry-run").exits(0).says("b = 2");
    world.set("GIT_CONFIG_COUNT", 1);
    world.set("GIT_CONFIG_KEY_0", "core.excludesFile");
    world.set("GIT_CONFIG_VALUE_0", world.outside("ignore").display());
    assert_lacks(&world.run("lense --dry-run").exits(0).stdout, "b = 2");
}

#[test]
fn whatever_takes_a_tracked_files_place_is_shown_or_fails_the_gate() {
    let mut world = World::with(&[("a.py", "a\n"), ("d/b.py", "b\n"), ("c.py", "c\n")]);
    world.commit();
    sh(&world, "rm -r a.py d; mkdir a.py; ln -s .. d");
    let shown = gate(&mut world, "--diff HEAD").1;
    assert_has(&shown, "a.py (deleted)");
    assert_has(&shown, "d/b.py (deleted)");
    sh(&world, "rm c.py; mkfifo c.py");
    let envelope = gate(&mut world, "--diff HEAD").0;
    assert_ends(&envelope, "error", "unreviewed: c.py");
}

#[test]
fn an_empty_base_is_refused() {
    let mut world = World::with(&[("a.py", "a\n")]);
    world.commit();
    for arguments in ["--diff=", "--staged --diff="] {
        assert_ends(&gate(&mut world, arguments).0, "refused", "no commit");
    }
}

#[test]
fn a_partial_clone_says_how_to_get_what_it_lacks() {
    let mut world = World::with(&[("a.py", "old\n")]);
    world.commit();
    world.write("a.py", "new\n");
    world.commit();
    world.git("config uploadpack.allowFilter true");
    let origin = world.path("").display().to_string();
    for (folder, filter) in [("../blobless", "blob:none"), ("../treeless", "tree:0")] {
        world.git(&format!(
            "clone -q --filter={filter} file://{origin} {folder}"
        ));
        let arguments = format!("-C {folder} --diff HEAD~ --trust HEAD~");
        let remedy = "fetch --refetch --no-filter";
        assert_ends(&gate(&mut world, &arguments).0, "refused", remedy);
        world.git(&format!("-C {folder} {remedy}"));
        assert_has(&gate(&mut world, &arguments).1, "-\told\n+1\tnew");
    }
}

#[test]
fn a_file_that_git_cannot_convert_is_reviewed_as_it_is() {
    let attributes = "*.txt working-tree-encoding=UTF-16\n";
    let mut world = World::with(&[(".gitattributes", attributes), ("a.py", "a\n")]);
    world.write("t.txt", b"\xff\xfea\0");
    world.commit();
    world.write("t.txt", "plain\n");
    world.write("a.py", "b\n");
    let shown = gate(&mut world, "--diff HEAD").1;
    assert_has(&shown, "+1\tplain");
    assert_has(&shown, "+1\tb");
}

#[test]
fn an_edit_of_the_same_size_behind_a_plain_filter_fails_the_gate() {
    let mut world = World::with(&[(".gitattributes", "*.yml filter=x"), ("ci.yml", "good\n")]);
    world.commit();
    world.git("config filter.x.clean cat");
    sh(&world, "echo evil > ci.yml; touch -t 203001010000 ci.yml");
    assert_ends(
        &gate(&mut world, "--diff HEAD").0,
        "error",
        "unreviewed: ci.yml",
    );
}
