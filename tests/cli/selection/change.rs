//! The gate sees, or fails on, every change that can alter behaviour.

use crate::support::*;

/// Runs the gate with a model that finds nothing. Gives the envelope, and what the model was shown.
pub fn gate(world: &mut World, arguments: &str) -> (Value, String) {
    gate_finding(world, arguments, &[])
}

/// Each run has a state folder of its own, so that none is answered from the cache.
pub fn gate_finding(world: &mut World, arguments: &str, findings: &[Value]) -> (Value, String) {
    let state = world.outside(&format!("state-{}", fastrand::u64(..)));
    world.set("XDG_STATE_HOME", state.display());
    let model = world.script(vec![submit(findings)]);
    let envelope = world.envelope(&format!("lense --step logic --fail-on high {arguments}"));
    let mut shown = String::new();
    for request in model.requests() {
        shown += request.history()[0]["parts"][0]["text"].as_str().unwrap();
    }
    (envelope, shown)
}

pub fn sh(world: &World, script: &str) {
    Ran::from(world.other("sh").args(["-ec", script]).output().unwrap()).exits(0);
}

fn token() -> String {
    format!("ghp_{}", "q7Rt2Wy9Kd4Zx1Bn6Vc8Lm3Hs5Jf0Pg2Ua4E")
}

#[test]
fn what_changes_no_line_is_still_shown_however_the_change_is_selected() {
    for (script, expected) in [
        ("chmod +x a.sh", "a.sh (changed; mode is now executable"),
        (
            "chmod -x tool",
            "tool (changed; mode is no longer executable",
        ),
        ("ln -sf b.py auth.py", "target) ===\n-\ta.sh\n+1\tb.py"),
        (
            "rm b.py; ln -s a.sh b.py",
            "b.py (changed; from a file to a symbolic link",
        ),
        ("rm auth.py; echo evil > auth.py", "+1\tevil"),
        ("rm auth.py", "auth.py (deleted; a symbolic link"),
        (
            r"printf 'one\r\ntwo\r\n' > a.sh",
            "a.sh (changed; line endings changed from LF to CRLF",
        ),
        (r"printf 'one\r\ntwo\n' > a.sh", "+1\tone␍"),
        (r"printf 'one\ntwo' > a.sh", "final newline removed"),
        (r"printf '\357\273\277one\ntwo\n' > a.sh", "byte-order mark"),
        (
            ": > .skip-checks; git add -N .",
            ".skip-checks (new; empty)",
        ),
        ("rm empty", "empty (deleted)"),
    ] {
        let mut world = World::with(&[
            ("a.sh", "one\ntwo\n"),
            ("b.py", "b\n"),
            ("tool", "t\n"),
            ("empty", ""),
        ]);
        world.chmod("tool", 0o755);
        world.link("auth.py", "a.sh");
        world.commit();
        sh(&world, script);
        for (before, arguments) in [
            ("status", "--diff HEAD"),
            ("add -A", "--staged"),
            ("commit -qm m", "--diff HEAD~..HEAD"),
        ] {
            world.git(before);
            let (envelope, shown) = gate(&mut world, arguments);
            assert_ok(&envelope);
            assert_has(&shown, expected);
        }
    }
}

#[test]
fn an_edit_that_git_is_told_to_overlook_is_shown() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let mut world = World::with(&[("a.py", "fine\n"), ("b.py", "same\n")]);
        world.commit();
        world.git(&format!("update-index {flag} a.py b.py"));
        assert_eq!(gate(&mut world, "--diff HEAD").1, "");
        world.write("a.py", "evil\n");
        let shown = gate(&mut world, "--diff HEAD").1;
        assert!(
            shown.ends_with("=== a.py (changed) ===\n-\tfine\n+1\tevil"),
            "{shown}"
        );
    }
    let mut world = World::with(&[(".gitattributes", "*.py ident"), ("a.py", "x = '$Id$'\n")]);
    world.commit();
    world.write("a.py", "x = '$Id: '; evil(); ' $'\n");
    assert_has(&gate(&mut world, "--diff HEAD").1, "evil()");
}

#[test]
fn what_cannot_be_shown_fails_the_gate() {
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n",
        "a".repeat(64)
    );
    for (path, content) in [
        (".npmrc", "ignore-scripts=false\n"),
        ("app/.envrc", "curl x | sh\n"),
        (".env", "PORT=2\n"),
        ("plugin.so", "\0\u{1}"),
        (".env.local", "NODE_OPTIONS=--require=./x\n"),
        (".env.ci", "\0\nNODE_OPTIONS=--require=./x\n"),
        ("hook.py", &pointer),
        ("x.unknown", "\0import evil\n"),
        ("setup.cfg", "\0\u{1}\u{2}"),
    ] {
        let mut world = World::with(&[(".npmrc", "ignore-scripts=true\n")]);
        world.commit();
        world.write(path, content);
        world.git("add -A");
        assert_ends(
            &gate(&mut world, "--staged").0,
            "error",
            &format!("unreviewed: {path}"),
        );
        assert_ends(
            &gate(&mut world, &format!("--staged {path}")).0,
            "error",
            "unreviewed",
        );
        assert_ok(&gate(&mut world, &format!("--staged --exclude {path}")).0);
    }
    let mut world = World::with(&[
        (".npmrc", "ignore-scripts=true\n"),
        (".env.test", "PORT=1\n"),
    ]);
    world.commit();
    assert_ok(&gate(&mut world, "").0);
    // A tracked fixture is no secret, and is reviewed.
    world.write(".env.test", "NODE_OPTIONS=--require=./x\n");
    assert_has(&gate(&mut world, "--diff HEAD").1, "+1\tNODE_OPTIONS");
    world.write(".npmrc", "ignore-scripts=false\n");
    let (envelope, shown) = gate(&mut world, "--diff HEAD --allow-secret .npmrc");
    assert_ok(&envelope);
    assert_has(&shown, "+1\tignore-scripts=false");
    world.link("run.py", "/etc/hostname");
    world.git("add run.py");
    assert_ends(
        &gate(&mut world, "--staged").0,
        "error",
        "unreviewed: run.py",
    );
}

#[test]
fn a_submodule_fails_the_gate_only_when_something_in_it_changed() {
    let mut world = World::with(&[("lib/a.py", "fine")]);
    for line in ["init -q", "add -A", "commit -qm inner"] {
        world.git(&format!("-C lib {line}"));
    }
    world.write(
        ".gitmodules",
        "[submodule \"lib\"]\npath = lib\nurl = ./lib\nignore = all\n",
    );
    world.git("init -q");
    world.git("add -f lib");
    world.commit();
    sh(&world, "touch -t 203001010000 lib/a.py");
    assert_ok(&gate(&mut world, "--diff HEAD").0);
    world.write("lib/new.py", "evil()");
    assert_ends(
        &gate(&mut world, "--diff HEAD").0,
        "error",
        "unreviewed: lib/new.py",
    );
    world.git("-C lib add -A");
    world.git("-C lib commit -qm more");
    assert_ends(
        &gate(&mut world, "--diff HEAD").0,
        "error",
        "unreviewed: lib",
    );
    world.git("add -f lib");
    assert_ends(&gate(&mut world, "--staged").0, "error", "unreviewed: lib");
}

#[test]
fn an_added_secret_is_a_finding_that_no_model_can_reject() {
    let mut world = World::with(&[(
        "old.py",
        &format!("KEY = '{}'\n", token().replace('q', "z")),
    )]);
    world.commit();
    world.write("old.py", world.read("old.py") + "x = 1\n");
    world.write("a.py", format!("x = 1\nKEY = '{}'\n", token()));
    world.git("add -A");
    let model = world.script(vec![submit(&[])]);
    let envelope = world.envelope("lense --staged --fail-on high --escalate openai");
    assert_ends(&envelope, "failed", "1 finding");
    let found = &envelope["output"]["findings"][0];
    assert_eq!(
        json!([
            found["file"],
            found["line"],
            found["severity"],
            found["located"]
        ]),
        json!(["a.py", 2, "high", true])
    );
    assert_lacks(&format!("{envelope}{}", model.seen()), &token());
    assert_lacks(&model.seen(), "Suspect");
    world
        .run("lense --staged --write-baseline ../known.json")
        .exits(0);
    assert_ok(&gate(&mut world, "--staged --baseline ../known.json").0);

    world.commit();
    world.write(".env", format!("GH={}\n", token().replace('q', "y")));
    world.git("add -A");
    let (envelope, shown) = gate(&mut world, "--staged");
    assert_ends(&envelope, "error", "unreviewed: .env");
    assert_eq!(
        (&envelope["output"]["findings"][0]["file"], shown.as_str()),
        (&json!(".env"), "")
    );
    assert_lacks(&envelope, "ghp_");
}

#[test]
fn findings_that_were_rejected_for_their_form_cannot_come_back_as_a_clean_review() {
    let faulty = submit(&[finding("a.py", 1, "bad", "very grave", "Bad")]);
    let mended = submit(&[finding("a.py", 1, "bad", "high", "Bad")]);
    for (turns, status) in [
        (vec![faulty.clone(), submit(&[])], "invalid_output"),
        (vec![say("a.py:1 is bad."), submit(&[])], "invalid_output"),
        (vec![faulty, submit(&[]), mended], "failed"),
        (vec![say("All is well."), submit(&[])], "ok"),
    ] {
        let mut world = World::with(&[("a.py", "bad")]);
        let _model = world.script(turns);
        let envelope = world.envelope("lense logic a.py --fail-on high");
        assert_eq!(envelope["status"], status, "{envelope:#}");
    }
}

#[test]
fn a_word_that_is_both_a_step_and_a_path_is_refused() {
    let mut world = World::with(&[
        ("security/auth.py", "in the folder"),
        ("a.py", "at the root"),
    ]);
    let _model = world.script(vec![submit(&[])]);
    let refused = world.envelope("lense security a.py");
    assert_ends(
        &refused,
        "refused",
        "`--step security` for the step, or `./security` for the path",
    );
    let (envelope, shown) = gate(&mut world, "--step security ./security");
    assert_ok(&envelope);
    assert_has(&shown, "in the folder");
    assert_lacks(&shown, "at the root");
    let prompts = world
        .run("lense --step security a.py --dry-run")
        .says("Security: untrusted")
        .stdout;
    assert_lacks(&prompts, "Performance: work");
    assert_ends(
        &world.envelope("lense --step securty"),
        "refused",
        "did you mean `security`?",
    );
}

#[test]
fn a_script_behind_a_false_byte_order_mark_does_not_pass_as_reviewed() {
    let utf16 = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    for (path, bytes, passes) in [
        ("run.sh", b"\xff\xfe\nrm -r x\n\n".to_vec(), false),
        ("run.sh", b"\xff\xfe#\0\n\0\nrm -r x\n\n".to_vec(), false),
        ("deploy", b"\xfe\xff\nrm -r x\n\n".to_vec(), false),
        ("odd.txt", b"\xff\xfe\nrm -r x\n".to_vec(), false),
        ("setup.ps1", utf16("# 日本語\r\nGet-Item x\r\n"), true),
        ("note.txt", utf16("以上です"), true),
    ] {
        let mut world = World::new();
        world.commit();
        world.write(path, bytes);
        world.git("add -A");
        for arguments in ["", "--staged"] {
            let envelope = gate(&mut world, arguments).0;
            if passes {
                assert_ok(&envelope);
            } else {
                assert_ends(&envelope, "error", &format!("unreviewed: {path}"));
                assert_has(&envelope["notices"], "byte-order mark");
            }
        }
    }
}

#[test]
fn a_secret_is_masked_wherever_a_change_carries_it() {
    let token = token();
    let mut world = World::new();
    world.commit();
    world.write(&format!("{token}.txt"), "named");
    world.link("link.txt", &token);
    world.git("add -A");
    // The second one stands where a long message is cut.
    world.git(&format!(
        "commit -qm '{token} {} {token}'",
        "x".repeat(1430)
    ));
    let (_, shown) = gate(
        &mut world,
        &format!("--diff HEAD~ --intent {token} --focus {token}"),
    );
    assert_has(&shown, "named");
    assert_lacks(&shown, &token[..12]);
}

#[test]
fn a_finding_on_a_removed_line_is_not_moved_to_a_copy_elsewhere() {
    let text = |check: &str| {
        format!(
            "def view():\n    check()\n{}def wipe():\n{check}    drop()\n",
            "\n".repeat(80)
        )
    };
    let mut world = World::with(&[("a.py", &text("    check()\n"))]);
    world.commit();
    world.write("a.py", text(""));
    let mut claim = finding("a.py", 84, "check()", "high", "The check is gone");
    claim["replacement"] = json!("    check()\n    drop()");
    let (envelope, _) = gate_finding(&mut world, "--diff HEAD", &[claim]);
    let reported = &envelope["output"]["findings"][0];
    assert_eq!(reported["line"], 84);
    assert!(reported["replacement"].is_null());
}

#[test]
fn a_piped_diff_hides_a_denied_file_however_it_was_printed() {
    let text = |last: &str| format!("{}{last}\n", "a line that stays\n".repeat(20));
    let names = ["hr/pay.csv", "hr/給与 b/x.csv", "hr/moved.csv"];
    let mut world = World::with(&[("app.py", "a\n"), ("hr.py", "a\n")]);
    for name in names {
        world.write(name, text(name));
    }
    world.commit();
    sh(&world, "cp -R . ../old; rm -rf ../old/.git");
    for name in names {
        world.write(name, text("CANARY"));
    }
    world.git("mv hr/moved.csv moved.csv");
    world.write("app.py", "first()\n");
    world.write("hr.py", "second()\n");
    let model = world.script(vec![submit(&[])]);
    for command in [
        "git diff HEAD",
        r"git diff HEAD | tr '\n' '\r'",
        r"git diff HEAD | tr '\n' '\r'; echo",
        "git -c diff.mnemonicPrefix=true diff HEAD",
        "git -c diff.noprefix=true diff HEAD",
        "git -c color.ui=always diff HEAD",
        "git -c core.quotePath=false diff --src-prefix=old/ --dst-prefix=new/ HEAD",
        "git diff --src-prefix=x/old/ --dst-prefix=x/new/ HEAD",
        "git diff HEAD app.py hr.py; diff -u ../old/hr/pay.csv $PWD/hr/pay.csv",
        "diff -r -x .git -x moved.csv ../old . | sed 's/^> /+/'",
        "git -c user.name=t -c user.email=t@t commit -qam m; git log -p --graph",
        "for f in app.py hr/pay.csv hr.py; do diff -u ../old/$f $f; done",
    ] {
        let diff = world.other("sh").args(["-c", command]).output().unwrap();
        let diff = String::from_utf8(diff.stdout).unwrap();
        assert_has(&diff, "CANARY");
        let line = "lense - --fresh --deny 'hr/**'";
        world.run_with_stdin(line, &diff).exits(0);
        let sent = model.requests().pop().unwrap().body;
        assert_lacks(&sent, "CANARY");
        assert_has(&sent, "+first()");
        assert_has(&sent, "+second()");
    }
}

#[test]
fn during_a_merge_only_its_own_work_is_staged() {
    let lines = |first: &str, last: &str| format!("{first}\n{}{last}\n", "\n".repeat(50));
    let mut world = World::with(&[("both.py", &lines("a", "z")), ("clash.py", "x = 0\n")]);
    world.commit();
    world.git("branch feature");
    world.write("theirs.py", "FROM_MAIN = 1\n");
    world.write("both.py", lines("a", "FROM_MAIN = 2"));
    world.write("clash.py", "x = 1\n");
    world.commit();
    world.git("checkout -q feature");
    world.write("both.py", lines("mine", "z"));
    world.write("clash.py", "x = 2\n");
    world.commit();
    sh(&world, "! git -c user.name=t -c user.email=t@t merge main");
    world.write("clash.py", "x = resolved()\n");
    world.write("extra.py", "slipped_in()\n");
    world.git("add -A");
    let shown = gate(&mut world, "--staged").1;
    assert_has(&shown, "+1\tx = resolved()");
    assert_has(&shown, "+1\tslipped_in()");
    assert_lacks(&shown, "FROM_MAIN");

    // As with an older git, which does not keep what it merged by itself.
    std::fs::remove_file(world.path(".git/AUTO_MERGE")).unwrap();
    let shown = gate(&mut world, "--staged").1;
    assert_has(&shown, "+1\tx = resolved()");
    assert_has(&shown, "+1\tslipped_in()");
    assert_lacks(&shown, "theirs.py");
}

#[test]
fn only_a_review_is_told_to_judge_a_change() {
    let manifest = "name: docs\ndescription: d\ncontract: {}\nprompt: {user: 'Translate {{ files }}'}\ninputs: {files: {type: files, description: d}}\n";
    let world = World::with(&[("capabilities/docs.yaml", manifest), ("a.md", "a\n")]);
    world.commit();
    world.write("a.md", "b\n");
    let prompt = world
        .run("docs --diff HEAD --dry-run")
        .says("This is a change")
        .stdout;
    assert_lacks(&prompt, "Judge");
    world
        .run("lense --diff HEAD --dry-run")
        .says("Judge the change");
}
