//! The review cache, open findings and dismissals: what one review leaves for the next.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::support::*;

#[test]
fn dismissing_records_the_finding_and_refuses_bad_input() {
    let world = World::with(&[("a.py", "run(x)\n")]);
    let replay = world.replay(&[submit(&[finding("a.py", 1, "run(x)", "high", "Injection")])]);
    let envelope = world.envelope(&format!("lense {replay}"));
    let id = envelope["output"]["findings"][0]["id"].as_str().unwrap();
    world
        .run("dismiss 00000000 --reason r")
        .exits(2)
        .says("has a finding");
    world
        .run(&format!("dismiss {id} --reason ' '"))
        .exits(2)
        .says("empty");
    world.link(".yori", world.outside("home"));
    world
        .run(&format!("dismiss {id} --reason r"))
        .exits(2)
        .says("link");
    std::fs::remove_file(world.path(".yori")).unwrap();

    for reason in ["first", "second"] {
        world
            .run(&format!("dismiss {id} --reason {reason}"))
            .exits(0)
            .says("a.py:1: Injection");
    }
    let baseline: Value = serde_json::from_str(&world.read(".yori/baseline.json")).unwrap();
    assert_meets(&baseline, &project("schemas/baseline.json"));
    assert_eq!(column(&baseline["findings"], "reason"), json!(["second"]));

    let conflicted = format!("<<<<<<< HEAD\n{baseline}");
    world.write(".yori/baseline.json", &conflicted);
    world
        .run(&format!("dismiss {id} --reason r"))
        .exits(2)
        .says("is not a baseline");
    assert_eq!(world.read(".yori/baseline.json"), conflicted);
}

const FAULT: &str = "run(FAULT)";

/// Reports each shown file that has the fault, unless `cured` is shown.
fn reviewer(world: &mut World) -> Model {
    world.model(|request| {
        let sent = request.body.to_string();
        if sent.contains(FAULT) && !sent.contains("cured") {
            submit(&[finding("a.py", 1, FAULT, "high", "Injection")])
        } else {
            submit(&[])
        }
    })
}

/// The review's output, and the files that were sent for it.
fn review(world: &World, model: &Model, line: &str) -> (Value, Vec<&'static str>) {
    let before = model.requests().len();
    let mut envelope = world.envelope(line);
    let requests = &model.requests()[before..];
    let sent: String = requests
        .iter()
        .map(|request| request.body.to_string())
        .collect();
    let mut files = vec!["a.py", "b.py", "c.py"];
    files.retain(|file| sent.contains(&format!("=== {file}")));
    assert!(envelope["output"].is_object(), "{envelope:#}");
    (envelope["output"].take(), files)
}

fn three_files(first: &str) -> World {
    World::with(&[("a.py", first), ("b.py", "b = 1\n"), ("c.py", "c = 1\n")])
}

const ALL: [&str; 3] = ["a.py", "b.py", "c.py"];
const NONE: [&str; 0] = [];

#[test]
fn each_push_pays_for_its_own_files_and_for_those_with_open_findings() {
    for mode in ["", "--parallel", "--chain", "--backend gemini,sdk"] {
        let mut world = World::new();
        world.commit();
        world.git("tag base");
        let model = reviewer(&mut world);
        let push = |file: &str, text: &str| {
            world.write(file, text);
            world.commit();
            review(&world, &model, &format!("lense --diff base {mode}"))
        };
        world.write("a.py", FAULT);
        world.write("b.py", "b = 1\n");
        let (first, sent) = push("c.py", "c = 1\n");
        assert_eq!(
            (&first["findings"][0]["state"], sent),
            (&json!("new"), ALL.into())
        );

        let (again, sent) = review(&world, &model, &format!("lense --diff base {mode}"));
        assert_eq!((&again["cached"], sent), (&json!(ALL), vec![]), "{mode}");
        assert_eq!(column(&again["findings"], "state"), json!(["open"]));
        for field in ["id", "steps", "found_by"] {
            assert_eq!(again["findings"][0][field], first["findings"][0][field]);
        }

        let (second, sent) = push("b.py", "b = 2\n");
        assert_eq!(
            (&second["cached"], sent),
            (&json!(["c.py"]), vec!["a.py", "b.py"])
        );
        assert_has(
            &model.requests().pop().unwrap().body,
            "bear on the files above: c.py",
        );

        let (mended, _) = push("b.py", "cured = 1\n");
        assert_eq!(mended["findings"], json!([]));
        // Its own code is as it was, so the model's silence proves no fix.
        assert_eq!(mended["fixed"], Value::Null);
        assert_eq!(push("c.py", "c = 2\n").1, ["c.py"]);
        // The file is as it was two reviews ago, and must still be looked at.
        assert_eq!(push("b.py", "b = 2\n").1, ["b.py"]);
    }
}

#[test]
fn whatever_shaped_a_pass_keeps_it_from_being_reused() {
    let mut world = three_files("a = 1\n");
    world.commit();
    let model = reviewer(&mut world);
    let sent = |world: &World, line: &str| review(world, &model, line).1;
    assert_eq!(sent(&world, "lense"), ALL);
    assert_eq!(
        sent(&world, "lense --max-turns 9 --fail-on low --jobs 1"),
        NONE
    );
    for flags in [
        "--fresh",
        "--record ../turns.json",
        "--focus x",
        "--intent x",
        "--model other",
        "--backend sdk",
        "--persona noir",
        "--allow-secret .env",
        "--effort high",
        "--parallel",
        "--chain",
        "logic security",
    ] {
        assert_eq!(sent(&world, &format!("lense {flags}")), ALL, "{flags}");
    }
    let own = "name = 'own'\ndescription = 'd'\nextends = 'lense'\n";
    for more in ["", "prompt.system = 'More.'", "contract.scope.deny = ['x']"] {
        world.write("capabilities/own.toml", format!("{own}{more}"));
        assert_eq!(sent(&world, "own a.py b.py c.py"), ALL, "{more}");
    }
    for rule in ["Be strict.", "Be very strict."] {
        world.write("REVIEW.md", rule);
        assert_eq!(sent(&world, "lense a.py b.py c.py"), ALL, "{rule}");
    }
    std::fs::remove_file(world.path("REVIEW.md")).unwrap();
    world.set("LANG", "ja_JP.UTF-8");
    assert_eq!(sent(&world, "lense"), ALL);
    world.config("[backends.gemini]\nmax_output_tokens = 999\n");
    assert_eq!(sent(&world, "lense"), ALL);
    assert_eq!(sent(&world, "lense"), NONE);
    let at_another_address = reviewer(&mut world);
    assert_eq!(review(&world, &at_another_address, "lense").1, ALL);
}

#[test]
fn another_picture_has_the_files_sent_again() {
    let mut world = three_files("a = 1\n");
    let model = reviewer(&mut world);
    for (last, expected) in [(1, &ALL[..]), (1, &NONE), (2, &ALL)] {
        world.write(
            "../shot.png",
            [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &[last]].concat(),
        );
        assert_eq!(
            review(&world, &model, "lense --attach ../shot.png").1,
            expected
        );
    }
}

#[test]
fn a_reworded_commit_is_reviewed_again() {
    let mut world = World::new();
    world.commit();
    world.write("a.py", "a = 1\n");
    world.commit();
    let model = reviewer(&mut world);
    assert_eq!(review(&world, &model, "lense --diff HEAD~").1, ["a.py"]);
    world.git("commit -q --amend -m 'Make it two'");
    assert_eq!(review(&world, &model, "lense --diff HEAD~").1, ["a.py"]);
}

#[test]
fn a_pass_holds_only_while_the_files_that_it_read_are_the_same() {
    for (tool, arguments, file) in [
        (
            "read_file",
            json!({"path": "lib/helper.py"}),
            "lib/helper.py",
        ),
        (
            "read_file",
            json!({"path": "lib/absent.py"}),
            "lib/absent.py",
        ),
        ("grep_simple", json!({"pattern": "check"}), "lib/helper.py"),
        ("read_file", json!({"path": "a.py"}), "a.py"),
    ] {
        let mut world = three_files("a = 1\n");
        world.write("lib/helper.py", "check()\n");
        world.write("lib/other.py", "1\n");
        let model = world.script(vec![call(tool, arguments), submit(&[])]);
        let sent = || review(&world, &model, "lense a.py b.py").1;
        assert_eq!(sent(), ["a.py", "b.py"]);
        world.write("lib/other.py", "2\n");
        assert_eq!(sent(), NONE, "{tool}");
        world.write("b.py", "b = 2\n");
        assert_eq!(sent(), ["b.py"], "{tool}");
        world.write(file, "caller()\n");
        assert_eq!(sent(), ["a.py", "b.py"], "{tool}");
    }
}

#[test]
fn a_file_that_a_pass_saw_cannot_change_unseen_by_leaving_the_selection() {
    let mut world = three_files("a = 1\n");
    let model = reviewer(&mut world);
    review(&world, &model, "lense");
    assert_eq!(review(&world, &model, "lense a.py").1, NONE);
    world.write("b.py", "b = 2\n");
    assert_eq!(review(&world, &model, "lense a.py").1, ["a.py"]);
}

#[test]
fn a_review_that_fails_leaves_the_cache_as_it_was() {
    let mut world = three_files(FAULT);
    let is_down = Arc::new(AtomicBool::new(false));
    let down = is_down.clone();
    let model = world.model(move |_| {
        if down.load(Relaxed) {
            return Answer::Status(400, json!({}));
        }
        submit(&[finding("a.py", 1, FAULT, "high", "Injection")]).into()
    });
    world.run("lense").exits(0);
    is_down.store(true, Relaxed);
    world.run("lense --fresh").exits(3);
    let (output, sent) = review(&world, &model, "lense");
    assert_eq!(
        (column(&output["findings"], "title"), sent),
        (json!(["Injection"]), vec![])
    );
}

#[test]
fn a_stopped_review_takes_up_where_it_ended_and_fixes_nothing() {
    let mut world = three_files(FAULT);
    // Each file fills most of a part, and the last takes two.
    for (file, lines) in [("b.py", 5000), ("c.py", 8000)] {
        world.write(file, "value = 1234\n".repeat(lines));
    }
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let model = world.model(move |request| {
        if down.load(Relaxed) && request.body.to_string().contains("piece 2") {
            return Answer::Status(400, json!({}));
        }
        submit(&[]).into()
    });
    assert_eq!(world.envelope("lense")["status"], "error");
    assert_eq!(world.envelope("lense")["status"], "error");
    is_down.store(false, Relaxed);
    assert_eq!(review(&world, &model, "lense --continue").1, ["c.py"]);
    assert_eq!(review(&world, &model, "lense").1, NONE);
}

#[test]
fn neither_a_script_nor_the_workspace_nor_damage_gives_a_verdict() {
    let mut world = three_files(FAULT);
    let model = reviewer(&mut world);
    assert_ok(&world.envelope(&format!("lense {}", world.replay(&[submit(&[])]))));
    assert_eq!(review(&world, &model, "lense").1, ALL);

    let damage = "find \"$HOME\" -path '*/passes/*.json' -exec truncate -s 9 {} +";
    assert!(
        world
            .other("sh")
            .args(["-c", damage])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(review(&world, &model, "lense").1, ALL);

    world.set("XDG_STATE_HOME", world.path(".state").display());
    world
        .run("lense")
        .exits(0)
        .says("lies inside the repository");
    assert_eq!(review(&world, &model, "lense").1, ALL);
}

#[test]
fn only_a_review_that_looked_calls_a_finding_fixed() {
    let mut world = three_files("a = 1\n");
    world.write("a.py", "\n".repeat(99));
    world.commit();
    world.write("a.py", format!("{FAULT}{}", "\n".repeat(99)));
    let model = reviewer(&mut world);
    let fixed = |line: &str| review(&world, &model, line).0["fixed"].take();
    assert_eq!(fixed("lense --diff HEAD"), Value::Null);
    world.commit();
    world.write("a.py", format!("{FAULT}{}far = 1\n", "\n".repeat(99)));
    assert_eq!(fixed("lense --diff HEAD"), Value::Null);
    world.write("a.py", "safe()\n");
    assert_eq!(fixed("lense b.py"), Value::Null);
    world
        .run("lense a.py")
        .says("Fixed since the last review")
        .says("No findings; 1 fixed");
}

#[test]
fn verdicts_of_the_strong_model_are_kept_too() {
    let mut world = three_files(FAULT);
    let model = world.model(|request| {
        if request.body.to_string().contains("Suspect 1") {
            call(
                "submit",
                json!({"verdicts": [{"id": 1, "decision": "rejected", "reason": "No."}]}),
            )
        } else {
            submit(&[finding("a.py", 1, FAULT, "high", "Injection")])
        }
    });
    for _ in 0..2 {
        let (output, _) = review(&world, &model, "lense --escalate sdk");
        assert_eq!(column(&output["rejected"], "title"), json!(["Injection"]));
        assert_eq!(model.requests().len(), 2);
    }
}

#[test]
fn a_dismissal_is_told_to_the_model_hides_its_finding_and_obeys_trust() {
    let mut world = three_files(FAULT);
    world.commit();
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense");
    let id = first["findings"][0]["id"].as_str().unwrap();
    world
        .run(&format!("dismiss {id} --reason 'Only admins get here'"))
        .exits(0);

    let (output, _) = review(&world, &model, "lense a.py b.py");
    assert_eq!(
        (&output["findings"], &output["fixed"]),
        (&json!([]), &Value::Null)
    );
    assert_has(
        &model.requests().pop().unwrap().body,
        "Only admins get here",
    );
    world
        .run("lense a.py --fail-on low")
        .exits(0)
        .says("1 hidden");
    world.run("lense a.py --fail-on low --trust HEAD").exits(1);

    world
        .run("lense a.py --write-baseline .yori/baseline.json")
        .exits(0);
    assert_has(&world.read(".yori/baseline.json"), "Only admins get here");
    world.write("b.py", "b = 2\n");
    assert_eq!(
        review(&world, &model, "lense a.py b.py").1.last(),
        Some(&"b.py")
    );
    world.write("b.py", "b = 3\n");
    assert_eq!(review(&world, &model, "lense a.py b.py").1, ["b.py"]);
}

#[test]
fn a_branch_cannot_dismiss_its_own_findings_but_the_user_can() {
    let mut world = World::new();
    world.commit();
    world.git("tag base");
    world.write("a.py", FAULT);
    world.commit();
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense --diff base");
    let id = first["findings"][0]["id"].as_str().unwrap();
    let gate = |world: &World, change: &str| world.run(&format!("lense {change} --fail-on high"));
    world
        .run(&format!("dismiss {id} --reason REASON-MARK"))
        .exits(0);
    gate(&world, "--diff base").exits(0);
    world.commit();
    gate(&world, "--diff base").exits(0);

    // Someone else reviews the branch.
    world.set("XDG_STATE_HOME", world.outside("other").display());
    let model = reviewer(&mut world);
    for change in ["--diff base", "--diff base..HEAD", "--diff base --staged"] {
        gate(&world, change)
            .exits(1)
            .says("this change adds 1 finding to .yori/baseline.json");
    }
    assert_lacks(&model.seen(), "dismissed because");
    gate(&world, "--diff base --trust HEAD").exits(0);

    // Once it is merged, it counts for the next change.
    world.write("a.py", format!("{FAULT}\nmore = 1\n"));
    world.commit();
    gate(&world, "--diff HEAD~").exits(0).says("1 hidden");
}

#[test]
fn a_dismissal_follows_its_file_through_committed_renames() {
    let mut world = three_files(FAULT);
    world.commit();
    let _model = reviewer(&mut world);
    let first = world.envelope("lense");
    let id = first["output"]["findings"][0]["id"].as_str().unwrap();
    world
        .run(&format!("dismiss {id} --reason REASON-MARK"))
        .exits(0);
    for line in ["mv a.py middle.py", "mv middle.py last.py"] {
        world.git(line);
        world.commit();
    }
    world.write("copy.py", FAULT);
    let claims = ["copy.py", "last.py"].map(|file| finding(file, 1, FAULT, "high", "Injection"));
    let model = world.script(vec![submit(&claims)]);
    let (output, _) = review(&world, &model, "lense copy.py last.py");
    assert_eq!(column(&output["findings"], "file"), json!(["copy.py"]));
    assert_has(&model.seen(), "- last.py:1: ");
    assert_has(&model.seen(), "REASON-MARK");
}

#[test]
fn neither_another_current_folder_nor_a_rename_has_the_other_files_sent_again() {
    let same = "same = 1\n".repeat(9);
    let mut world = World::with(&[("a.py", &same), ("sub/b.py", "")]);
    world.commit();
    world.git("tag base");
    world.write("a.py", same + "a = 1\n");
    world.write("c.py", "c = 1\n");
    world.commit();
    let model = reviewer(&mut world);
    assert_eq!(
        review(&world, &model, "lense --diff base").1,
        ["a.py", "c.py"]
    );
    let mut below = world.command("lense --diff base");
    Ran::from(below.current_dir(world.path("sub")).output().unwrap())
        .says("2 files from the cache");
    world.git("mv a.py b.py");
    assert_eq!(review(&world, &model, "lense --diff base").1, ["b.py"]);
}

#[test]
fn a_finding_is_not_fixed_by_looking_at_another_branch() {
    let mut world = World::new();
    world.commit();
    world.git("checkout -qb first");
    world.write("a.py", FAULT);
    world.commit();
    let model = reviewer(&mut world);
    let output = |line: &str| review(&world, &model, line).0;
    output("lense --diff main");
    assert_eq!(output("lense --diff main..main")["fixed"], Value::Null);
    world.git("checkout -qb second main");
    assert_eq!(output("lense --diff main")["fixed"], Value::Null);
    world.git("checkout -q first");
    assert_eq!(output("lense --diff main")["findings"][0]["state"], "open");
    world.git("rm -q a.py");
    assert_eq!(output("lense --diff main")["fixed"], Value::Null);
    world.write("b.py", "safe()\n");
    world.git("add b.py");
    assert_eq!(
        column(&output("lense --diff main")["fixed"], "file"),
        json!(["a.py"])
    );
}

#[test]
fn a_file_is_sent_again_when_one_that_its_pass_was_told_of_leaves_the_change() {
    let mut world = World::new();
    world.commit();
    world.write("a.py", "def check(): pass\n");
    world.write("b.py", "import a\n");
    let model = reviewer(&mut world);
    let staged = |world: &World| {
        world.git("add -A");
        review(world, &model, "lense --staged").1
    };
    assert_eq!(staged(&world), ["a.py", "b.py"]);
    world.write("b.py", "import a\na.check()\n");
    assert_eq!(staged(&world), ["b.py"]);
    world.git("rm -qf a.py");
    assert_eq!(staged(&world), ["b.py"]);
}

#[test]
fn an_unchanged_file_is_sent_again_with_its_open_finding() {
    let mut world = three_files(FAULT);
    let model = reviewer(&mut world);
    review(&world, &model, "lense");
    assert_lacks(&model.seen(), "if it still stands");
    world.write("c.py", "c = 2\n");
    review(&world, &model, "lense");
    assert_has(&model.seen(), "if it still stands");
    assert_has(&model.seen(), "- a.py:1: ");
}

#[test]
fn the_model_is_told_of_a_dismissal_at_its_present_line_and_only_while_that_is_there() {
    let mut world = three_files(FAULT);
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense");
    let id = first["findings"][0]["id"].as_str().unwrap();
    world
        .run(&format!("dismiss {id} --reason REASON-MARK"))
        .exits(0);
    world.write("a.py", format!("\n\n{FAULT}\n"));
    let shown = world.run("lense --dry-run").exits(0).stdout;
    assert_has(
        &shown,
        r#"- a.py:3: "Injection", "dismissed because: REASON-MARK""#,
    );
    world.write("a.py", "run(OTHER)\n");
    assert_lacks(
        &world.run("lense a.py --dry-run").exits(0).stdout,
        "REASON-MARK",
    );
}

#[test]
fn fix_finds_an_open_finding_behind_later_reviews() {
    let mut world = three_files(FAULT);
    world.commit();
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense");
    let id = first["findings"][0]["id"].as_str().unwrap();
    review(&world, &model, "lense --staged");
    world.run("fix --dry-run").exits(0).says("Injection");
    review(&world, &model, "lense b.py");
    let only = format!("fix --only {id} --dry-run");
    world.run(&only).exits(0).says("Injection");
    world.write("a.py", "cured\n");
    review(&world, &model, "lense");
    world.run(&only).exits(2).says("no open finding");
}

#[test]
fn a_finding_is_fixed_only_once_its_function_changed_and_a_model_looked() {
    let source = |guard: &str, other: &str| {
        format!("def f():\n{guard}    {FAULT}\n\ndef g():\n    {other}\n")
    };
    let mut world = three_files(&source("", "pass"));
    let model = world.model(|request| {
        if request.body.to_string().contains("STRICT") {
            submit(&[finding("a.py", 2, FAULT, "high", "Injection")])
        } else {
            submit(&[])
        }
    });
    let fixed = |line: &str| review(&world, &model, line).0["fixed"].take();
    let guarded = source("    check()\n", "pass");
    world.write("a.py", &guarded);
    fixed("lense");
    world.write("a.py", source("", "pass"));
    fixed("lense --focus STRICT");
    assert_eq!(fixed("lense --focus other"), Value::Null, "nothing changed");
    world.write("a.py", source("", "other()"));
    assert_eq!(
        fixed("lense --focus other"),
        Value::Null,
        "another function"
    );
    world.write("a.py", &guarded);
    assert_eq!(fixed("lense"), Value::Null, "an older pass from the cache");
    assert_eq!(
        column(&fixed("lense --fresh"), "title"),
        json!(["Injection"])
    );
}

#[test]
fn only_a_review_on_its_line_of_history_calls_a_finding_fixed() {
    let mut world = three_files("a = 1\n");
    world.commit();
    world.git("checkout -qb faulty");
    world.write("a.py", FAULT);
    let model = reviewer(&mut world);
    let fixed =
        |line: &str| review(&world, &model, &format!("lense --fresh {line}")).0["fixed"].take();
    fixed("a.py");
    world.write("a.py", "a = 2\n");
    world.git("add a.py");
    world.write("a.py", FAULT);
    assert_eq!(fixed("--staged"), Value::Null, "it is still on disk");
    world.commit();
    world.git("checkout -q main");
    assert_eq!(fixed("a.py"), Value::Null, "main never had it");
    world.git("checkout -q --detach faulty");
    fixed("a.py");
    world.git("checkout -q --detach main");
    world.write("a.py", "a = 3\n");
    world.commit();
    assert_eq!(fixed("a.py"), Value::Null, "a sibling never had it");
    world.git("checkout -q --detach faulty");
    world.write("a.py", "safe()\n");
    world.commit();
    assert_eq!(column(&fixed("a.py"), "title"), json!(["Injection"]));
}

#[test]
fn a_fault_that_moves_to_another_file_is_not_fixed() {
    let mut world = three_files(FAULT);
    let model = reviewer(&mut world);
    review(&world, &model, "lense");
    world.write("a.py", "import b\n");
    world.write("b.py", FAULT);
    let model = world.script(vec![submit(&[finding(
        "b.py",
        1,
        FAULT,
        "high",
        "Injection",
    )])]);
    assert_eq!(review(&world, &model, "lense").0["fixed"], Value::Null);
}

#[test]
fn a_low_finding_stays_open_without_sending_its_file_again() {
    let mut world = three_files(FAULT);
    let model = world.model(|request| {
        let mut claims = vec![finding("a.py", 1, FAULT, "low", "Vague")];
        claims.retain(|_| request.body.to_string().contains("=== a.py"));
        submit(&claims)
    });
    review(&world, &model, "lense");
    world.write("c.py", "c = 2\n");
    let (output, sent) = review(&world, &model, "lense");
    assert_eq!(sent, ["c.py"]);
    assert_eq!(column(&output["findings"], "state"), json!(["open"]));
}

#[test]
fn a_dismissal_lapses_when_its_function_changes() {
    let source = |value: &str, other: &str| {
        format!("def g():\n    {other}\n\ndef f(request):\n    x = {value}\n    {FAULT}\n")
    };
    let mut world = three_files(&source("'ls'", "pass"));
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense");
    let id = first["findings"][0]["id"].as_str().unwrap();
    world
        .run(&format!("dismiss {id} --reason CONSTANT"))
        .exits(0);
    world.write("a.py", source("'ls'", "one()\n    two()"));
    world.run("lense --fail-on high").exits(0).says("1 hidden");
    assert_has(&model.requests().pop().unwrap().body, "CONSTANT");
    world.write("a.py", source("request.text", "pass"));
    world.run("lense --fail-on high").exits(1);
    assert_lacks(&model.requests().pop().unwrap().body, "CONSTANT");
    world.run("fix --dry-run").exits(0).says("Injection");
    world.run(&format!("dismiss {id} --reason AGAIN")).exits(0);
    world.run("lense --fail-on high").exits(0).says("1 hidden");
}

#[test]
fn a_dismissal_of_format_2_still_hides_its_finding() {
    let mut world = three_files(&format!("def f():\n    {FAULT}\n"));
    let stored = project("tests/cli/stored/2/baseline.json");
    world.write(".yori/baseline.json", std::fs::read(stored).unwrap());
    let model = reviewer(&mut world);
    world
        .run("lense a.py --fail-on high")
        .exits(0)
        .says("1 hidden");
    assert_has(&model.seen(), "Only admins get here");
}

#[test]
fn the_cache_serves_another_checkout_of_the_repository() {
    let mut world = three_files(FAULT);
    world.commit();
    let model = reviewer(&mut world);
    assert_eq!(review(&world, &model, "lense").1, ALL);
    world.git("clone -q . ../elsewhere");
    let (output, sent) = review(&world, &model, "lense -C ../elsewhere");
    assert_eq!(sent, NONE);
    assert_eq!(column(&output["findings"], "state"), json!(["open"]));

    // A shallow clone starts at another commit after each push.
    let origin = world.path("").display().to_string();
    for (folder, expected) in [("one", &ALL[..]), ("two", &NONE)] {
        world.git("commit -q --allow-empty -m more");
        world.git(&format!("clone -q --depth 1 file://{origin} ../{folder}"));
        assert_eq!(
            review(&world, &model, &format!("lense -C ../{folder}")).1,
            expected
        );
    }
}

#[test]
fn fix_takes_only_the_findings_that_are_severe_enough() {
    let mut world = three_files(FAULT);
    let _model = world.script(vec![submit(&[
        finding("a.py", 1, FAULT, "medium", "Injection"),
        finding("b.py", 1, "b = 1", "low", "Vague"),
    ])]);
    world.run("lense").exits(0);
    world.run("fix --dry-run").says("Injection").says("Vague");
    let prompt = world
        .run("fix --severity medium --dry-run")
        .says("Injection")
        .stdout;
    assert_lacks(&prompt, "Vague");
    let envelope = world.envelope("fix --severity high");
    assert_ok(&envelope);
    assert_eq!(envelope["steps"], json!([]));
    assert_has(&envelope["notices"], "below high: 2 findings");
}

#[test]
fn a_finding_is_not_fixed_by_going_out_of_sight() {
    let mut world = three_files(FAULT);
    world.git("init -q");
    let claims = ["a.py", "nowhere.py"].map(|file| finding(file, 1, FAULT, "high", "Injection"));
    let _model = world.script(vec![submit(&claims)]);
    world.run("lense").exits(0);
    let piped = [finding("<stdin>", 1, FAULT, "high", "Injection")];
    let _model = world.script(vec![submit(&piped)]);
    world.run_with_stdin("lense -", FAULT).exits(0);

    let _model = world.script(vec![submit(&[])]);
    let other_text = world.run_with_stdin("lense - --json", "other").envelope();
    assert_eq!(other_text["output"]["fixed"], Value::Null);
    std::fs::rename(world.path("a.py"), world.path("moved.py")).unwrap();
    assert_eq!(world.envelope("lense")["output"]["fixed"], Value::Null);
    world.write("moved.py", "safe()\n");
    let fixed = world.envelope("lense")["output"]["fixed"].take();
    assert_eq!(column(&fixed, "file"), json!(["a.py"]));
}

#[test]
fn a_dismissal_lapses_when_a_constant_outside_its_function_changes() {
    let source = |value: &str| format!("FAULT = {value}\n\ndef f():\n    {FAULT}\n");
    let mut world = three_files(&source("'ls'"));
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense");
    let id = first["findings"][0]["id"].as_str().unwrap();
    world.run(&format!("dismiss {id} --reason r")).exits(0);
    world.run("lense --fail-on high").exits(0).says("1 hidden");
    world.write("a.py", source("input()"));
    world.run("lense --fail-on high").exits(1);
}

#[test]
fn a_fault_whose_names_change_stays_open() {
    let mut world = World::new();
    let mut review_with = |name: &str| {
        let line = format!("run({name})");
        world.write("a.py", format!("def f({name}):\n    {line}\n"));
        let model = world.script(vec![submit(&[finding(
            "a.py",
            2,
            &line,
            "high",
            "Injection",
        )])]);
        review(&world, &model, "lense a.py").0
    };
    let (first, second) = (review_with("name"), review_with("host"));
    assert_eq!(second["fixed"], Value::Null);
    assert_eq!(column(&second["findings"], "state"), json!(["open"]));
    assert_eq!(second["findings"][0]["id"], first["findings"][0]["id"]);
}

#[test]
fn a_function_that_moves_out_of_the_review_is_not_fixed_but_an_old_copy_is_no_move() {
    let function = format!("def f():\n    {FAULT}\n");
    for is_old_copy in [false, true] {
        let mut world = three_files(&function);
        if is_old_copy {
            world.write("b.py", &function);
        }
        world.commit();
        let model = reviewer(&mut world);
        review(&world, &model, "lense a.py");
        world.write("a.py", "from b import f\n");
        world.write("b.py", &function);
        let (output, _) = review(&world, &model, "lense a.py");
        assert_eq!(output["fixed"].is_array(), is_old_copy, "{output}");
        assert_eq!(output["unchecked"][0]["file"] == "b.py", !is_old_copy);
    }
}

#[test]
fn a_finding_that_the_model_drops_is_repeated_until_it_is_dismissed() {
    let function = format!("def f():\n    {FAULT}\n");
    let mut world = three_files(&function);
    let model = reviewer(&mut world);
    let (first, _) = review(&world, &model, "lense");
    let id = first["findings"][0]["id"].as_str().unwrap();
    world.write("a.py", format!("cured = 1\n\n{function}"));
    world
        .run("lense")
        .says("did not repeat 1 earlier finding")
        .says(id);
    let report = |format: &str| -> Value {
        let ran = world.run(&format!("lense --format {format}"));
        serde_json::from_str(&ran.stdout).unwrap()
    };
    assert_eq!(report("rdjson")["diagnostics"][0]["code"]["value"], id);
    assert_eq!(report("gitlab")[0]["location"]["lines"]["begin"], 4);
    world.run(&format!("dismiss {id} --reason r")).exits(0);
    assert_eq!(report("gitlab"), json!([]));
}

#[test]
fn a_finding_that_is_mended_outside_its_function_passes_the_gate_with_a_notice() {
    let function = format!("def f():\n    {FAULT}\n");
    let mut world = three_files(&function);
    let _model = reviewer(&mut world);
    world.run("lense --fail-on high").exits(1);
    world.write("a.py", format!("cured = 1\n\n{function}"));
    let output = world.run("lense --fail-on high");
    output.exits(0).says("did not repeat 1 earlier finding");
}

#[test]
fn a_milder_finding_on_its_line_does_not_end_an_open_one() {
    let mut world = three_files(FAULT);
    for (severity, title) in [("high", "Injection"), ("low", "Vague name")] {
        let _model = world.script(vec![submit(&[finding("a.py", 1, FAULT, severity, title)])]);
        world.run("lense").exits(0).says("Injection");
    }
}
