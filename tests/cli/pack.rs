//! Capabilities that repositories share: packs, and submodules.

use crate::support::*;

const DOCS: &str =
    "name = 'docs'\ndescription = 'd'\nprompt.user = 'Go'\n[contract]\nrequires = ['read_file']\n";
const WIDER: &str = "allows = ['edit_file']\n";
const IN_PACK: &str = ".yori/packs/kit/docs.toml";

/// A workspace, and beside it the repository `kit` with one capability.
fn with_kit() -> World {
    let world = World::with(&[("a.py", "x = 1\n"), ("../kit/capabilities/docs.toml", DOCS)]);
    world.commit();
    world.git("-C ../kit init -q -b main");
    publish(&world);
    world
}

fn publish(world: &World) {
    world.git("-C ../kit add -A");
    world.git("-C ../kit commit -qm next");
}

fn widen(world: &World) {
    world.write("../kit/capabilities/docs.toml", format!("{DOCS}{WIDER}"));
    publish(world);
}

#[test]
fn a_pack_runs_with_no_source_and_also_from_a_commit() {
    let world = with_kit();
    let added = world.run("pack add ../kit").exits(0);
    assert_has(&added.stdout, "may use `read_file`");
    world.commit();
    std::fs::remove_dir_all(world.outside("kit")).unwrap();
    let replay = world.replay(&[say("Done.")]);
    for flags in ["", "--trust HEAD"] {
        world.run(&format!("docs {flags} {replay}")).exits(0);
    }
    world.run("validate --staged --against HEAD").exits(0);
    assert_has(
        &world.run("validate --against HEAD~1").exits(1).stdout,
        "is new",
    );
    let listed = world.run("pack list --json").exits(0).json();
    assert_eq!(listed[0]["capabilities"], json!(["docs"]));

    world.run("pack remove kit").exits(0);
    assert!(!world.exists(".yori/packs") && !world.exists(".yori/packs.lock"));
}

#[test]
fn an_update_needs_a_yes_only_if_it_grants_more() {
    let world = with_kit();
    world.git("-C ../kit tag v1");
    world.run("pack add ../kit@main").exits(0);
    world.write(
        "../kit/capabilities/docs.toml",
        DOCS.replace("'Go'", "'Go on'"),
    );
    publish(&world);
    assert_has(
        &world.run("pack update").exits(0).stdout,
        "+prompt.user = 'Go on'",
    );

    widen(&world);
    let before = world.tree();
    assert_has(
        &world.run("pack update kit").exits(2).stdout,
        "may use `edit_file`",
    );
    assert_eq!(world.tree(), before);
    world.run("pack update kit --yes").exits(0);
    assert_has(&world.read(IN_PACK), WIDER);
    world.run("pack update kit@v1").exits(0);
    assert_eq!(world.read(IN_PACK), DOCS);
    world.run("validate").exits(0);
}

#[test]
fn what_builds_on_a_pack_is_compared_too() {
    let world = with_kit();
    world.run("pack add ../kit").exits(0);
    world.write(
        "capabilities/mine.toml",
        "name = 'mine'\ndescription = 'd'\nextends = 'docs'\n",
    );
    widen(&world);
    let report = world.run("pack update --json").exits(2).json();
    assert_eq!(
        column(&report["packs"][0]["widened"], "capability"),
        json!(["docs", "mine"])
    );
    assert_has(
        &world.run("pack remove kit").exits(2).stdout,
        "breaks other capabilities",
    );
}

#[test]
fn validate_finds_an_edit_and_an_update_does_not_drop_it_unasked() {
    let world = with_kit();
    world.run("pack add ../kit").exits(0);
    world.write(IN_PACK, DOCS.replace('\n', "\r\n"));
    world.run("validate").exits(0);
    for path in [
        IN_PACK,
        ".yori/packs/kit/personas/p.md",
        ".yori/packs/other/a.md",
    ] {
        world.write(path, format!("{DOCS}# mine\n"));
    }
    let report = world.run("validate --json").exits(1).json();
    assert_eq!(
        column(&report["diagnostics"], "code"),
        json!(["pack-changed"; 3].to_vec())
    );
    world.run("pack update").exits(2);
    assert_has(&world.read(IN_PACK), "# mine");
}

#[test]
fn a_bad_source_leaves_the_old_pack_whole() {
    let world = with_kit();
    world.run("pack add ../kit").exits(0);
    let before = world.tree();
    let refused = |fault: &str| {
        publish(&world);
        let ran = world.run("pack update --yes").exits(2);
        assert_has(&(ran.stdout + &ran.stderr), fault);
        assert_eq!(world.tree(), before);
        world.git("-C ../kit reset -q --hard HEAD~1");
    };
    world.link("../kit/capabilities/out.toml", "../../outside.txt");
    refused("is a link");
    world.write("../kit/capabilities/big.md", "x".repeat(2 << 20));
    refused("larger than");
    world.write("../kit/capabilities/docs.toml", "name = ");
    refused("syntax");
    world.write(
        "../kit/capabilities/docs.toml",
        DOCS.replace("docs", "task"),
    );
    refused("is taken");
    world.write(
        "../kit/capabilities/docs.toml",
        format!("min_version = '99.1'\nlater = 1\n{DOCS}"),
    );
    refused("needs yori-code 99.1");
    for line in [
        "add ../kit",
        "add ../kit --name ../out",
        "add ../none",
        "update kit@none",
    ] {
        world.run(&format!("pack {line}")).exits(2);
        assert_eq!(world.tree(), before, "{line}");
    }
}

#[test]
fn nothing_runs_that_the_source_or_the_lock_file_names() {
    let world = with_kit();
    let touch = format!("touch {}", world.outside("ran").display());
    world.write("../kit/capabilities/.gitattributes", "* filter=spy\n");
    publish(&world);
    for key in [
        "filter.spy.smudge",
        "uploadpack.packObjectsHook",
        "core.fsmonitor",
    ] {
        world.git(&format!("-C ../kit config {key} '{touch}'"));
    }
    world.run("pack add ../kit").exits(0);
    assert!(!world.exists(".yori/packs/kit/.gitattributes"));
    let lock = world.read(".yori/packs.lock");
    for url in [format!("ext::{touch}"), format!("--upload-pack={touch}")] {
        world.write(".yori/packs.lock", lock.replace("../kit", &url));
        world.run("pack update").exits(2);
    }
    assert!(!world.outside("ran").exists());
}

#[test]
fn text_that_no_editor_shows_is_reported() {
    let world = with_kit();
    world.run("pack add ../kit").exits(0);
    world.write(
        "../kit/capabilities/personas/p.md",
        "Be kind.\u{e0062}\u{e0079}\n",
    );
    publish(&world);
    assert_has(
        &world.run("pack update").exits(0).stdout,
        "+Be kind.\\u{e0062}\\u{e0079}",
    );
    assert_has(
        &world.run("validate").exits(0).stdout,
        "2 characters that no editor shows",
    );
}

#[test]
fn a_submodules_capabilities_are_read_at_its_pin_or_the_gate_fails() {
    let world = with_kit();
    world.git("-c protocol.file.allow=always submodule -q add ../kit shared");
    world.link("capabilities", "shared/capabilities");
    world.commit();
    world.run("validate --against HEAD").exits(0);
    let replay = world.replay(&[say("Done.")]);
    world.run(&format!("docs --trust HEAD {replay}")).exits(0);

    widen(&world);
    world.git("-C shared pull -q");
    world.git("add shared");
    assert_has(
        &world
            .run("validate --staged --against HEAD")
            .exits(1)
            .stdout,
        "may use `edit_file`",
    );
    world.commit();
    world.git("clone -q . ../ci");
    world.run("-C ../ci validate --against HEAD").exits(0);
    for line in ["validate --against HEAD~1", "docs --trust HEAD"] {
        assert_has(
            &world.run(&format!("-C ../ci {line}")).exits(2).stderr,
            "git submodule update",
        );
    }
}

#[test]
fn a_run_from_an_edited_pack_says_so() {
    let world = with_kit();
    world.run("pack add ../kit").exits(0);
    let child = "name = 'mine'\ndescription = 'd'\nextends = 'docs'";
    world.write("capabilities/mine.toml", child);
    let replay = world.replay(&[say("Done.")]);
    let notices = |line: &str| world.envelope(&format!("{line} {replay}"))["notices"].to_string();
    assert_lacks(&notices("docs"), "packs.lock");

    world.write(IN_PACK, format!("{DOCS}{WIDER}"));
    assert_has(&notices("docs"), IN_PACK);
    assert_has(&notices("mine"), IN_PACK);
    assert_lacks(&notices("probe why"), "packs.lock");
}
