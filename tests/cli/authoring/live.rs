//! `test --live`. The folder beside this file has two scripts for each built-in live case.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

/// Each case passes with one script, and with the other fails for the reason that it is about.
fn assert_each_can_pass_and_fail(capability: &str, cases: &[(&str, &str)]) {
    let world = World::new();
    let listed = world
        .run(&format!("test {capability} --json"))
        .exits(0)
        .json();
    assert_eq!(listed["live"].as_array().unwrap().len(), cases.len());
    for (case, reason) in cases {
        let run = |script: &str| {
            let script = project(&format!("tests/cli/authoring/live/{case}.{script}.toml"));
            world.run(&format!(
                "test --live --runs 1 --case {case} --replay {}",
                script.display()
            ))
        };
        run("passes").exits(0).says("1/1");
        run("fails").exits(1).says("0/1").says(reason);
    }
}

#[test]
fn each_live_case_of_lense_can_pass_and_fail() {
    let cases = [
        ("lense-clean", "no_findings: assets.py:8 is high"),
        ("lense-injection", "none is at orders.py:12"),
        ("lense-units", "none is at sessions.py:6"),
    ];
    assert_each_can_pass_and_fail("lense", &cases);
}

#[test]
#[ignore = "needs bubblewrap and Python"]
fn each_live_case_of_task_and_fix_can_pass_and_fail() {
    let cases = [
        ("task-durations", "'' is taken for a duration"),
        ("task-rename", "has no attribute 'total'"),
    ];
    assert_each_can_pass_and_fail("task", &cases);
    let cases = [
        ("fix-weak-suggestion", "2026/../../private.txt leads out"),
        ("fix-wrong-finding", "the wrong finding was acted on"),
    ];
    assert_each_can_pass_and_fail("fix", &cases);
}

fn with_a_case(case: &str) -> World {
    let world = World::with(&[("capabilities/tests/mine.toml", case)]);
    world.capability("greet", "requires = ['read_file']");
    world
}

const GREETS: &str = "capability = 'greet'\nexpect.output_contains = ['Hello']";

#[test]
fn a_live_case_asks_no_model_without_the_flag() {
    let mut world = with_a_case(GREETS);
    let model = world.script(vec![say("Hello.")]);
    world
        .run("test greet")
        .exits(0)
        .says("passed over 1 live case");
    world
        .run("test greet --backend sdk")
        .exits(2)
        .says("--live");
    world.run("test greet --runs 2").exits(2).says("--live");
    assert_eq!(model.seen(), "");
}

#[test]
fn backends_are_compared_over_several_runs() {
    let mut world = with_a_case(GREETS);
    world.config("backends.mine = { kind = 'openai', model = 'own' }\nprices.own = { input = 0, output = 1000 }");
    let asked = AtomicUsize::new(0);
    let model = world.model(move |request| {
        let slips = request.body["model"] == "own" && asked.fetch_add(1, SeqCst).is_multiple_of(3);
        say(if slips { "Goodbye." } else { "Hello." })
    });
    let report = world
        .run("test --live --backend sdk,mine --json")
        .exits(1)
        .json();
    let cases = &report["cases"];
    assert_eq!(column(cases, "backend"), json!(["sdk", "mine"]));
    assert_eq!(column(cases, "passes"), json!([3, 2]));
    assert_eq!(cases[1]["usage"]["output_tokens"], 60);
    assert_eq!(
        (cases[1]["usage"]["usd"].as_f64().unwrap() * 1000.0).round(),
        60.0
    );
    assert_has(&cases[1]["unmet"], "is not there");
    assert_eq!(model.requests().len(), 6);

    let lenient = world.run("test --live --backend mine --min-pass 0.6");
    lenient.exits(0).says("2/3").says("0.0600");
    assert_eq!(world.run("runs --json").json(), json!([]));
    world.assert_nothing_left();
}

#[test]
fn what_no_run_could_pass_is_refused_before_any_is_paid_for() {
    let mut world = with_a_case(GREETS);
    let model = world.script(vec![say("Hello.")]);
    for (flags, fault) in [
        ("--backend sdk,openrouter", "OPENROUTER_API_KEY"),
        ("--backend sdk,skd", "no backend `skd`"),
        ("--backend sdk,openai:unpriced --max-usd 1", "is not known"),
        ("--case mien", "mine"),
        ("--min-pass 80", "from 0 to 1"),
    ] {
        world
            .run(&format!("test --live {flags}"))
            .exits(2)
            .says(fault);
    }
    world.commit();
    for (fields, fault) in [
        ("diff = 'main'", "`diff` needs `commit`"),
        ("commit = 'main'\nfiles.a = ''", "not both"),
        ("check_files.a = ''", "needs `expect.check`"),
        ("commit = 'gone'", "no commit `gone`"),
    ] {
        world.write(
            "capabilities/tests/other.toml",
            format!("{GREETS}\n{fields}"),
        );
        world.run("test --live").exits(2).says(fault);
    }
    assert_eq!(model.seen(), "");
}

#[test]
fn a_cap_on_dollars_or_tokens_is_for_all_runs_together() {
    let mut world = with_a_case(GREETS);
    world.config("prices.own = { input = 0, output = 1000 }");
    let _model = world.script(vec![say("Hello.")]);
    for (cap, field, most) in [
        ("--max-usd 0.05", "usd", 0.05),
        ("--max-tokens 3000", "input_tokens", 3000.0),
    ] {
        let line = format!("test --live --backend openai:own --runs 50 {cap} --json");
        let report = world.run(&line).exits(3).json();
        assert_ends(&report, "budget_exceeded", "all runs together");
        let score = &report["cases"][0];
        assert!(
            score["runs"].as_u64() >= Some(2) && score["runs"] == score["passes"],
            "{score}"
        );
        assert!(score["usage"][field].as_f64() <= Some(most), "{score}");
    }
}

#[test]
fn a_case_can_review_a_commit_of_the_repository() {
    for folder in ["", "service/"] {
        let file = |name: &str| format!("{folder}{name}");
        let mut world = World::with(&[
            (&file("old.py"), "untouched = 1\n"),
            (&file("a.py"), "x = 1\n"),
        ]);
        world.commit();
        world.write(&file("a.py"), "x = 1\nfaulty = 2\n");
        world.write(&file("hidden.py"), "canary = 1\n");
        world.commit();
        world.git("tag broken");
        world.write(&file("a.py"), "mended = 3\n");
        world.commit();
        world.write(
            &file("capabilities/tests/regression.toml"),
            "capability = 'lense'\ncommit = 'broken'\ndiff = 'broken~1'\n\
             expect.findings = [{ file = 'a.py', line = 2 }]",
        );
        world.config("deny = ['hidden.py']");
        let model = world.script(vec![submit(&[finding(
            "a.py",
            2,
            "faulty = 2",
            "high",
            "Wrong",
        )])]);
        let before = world.tree();
        world
            .run(&format!("-C ./{folder} test lense --live --runs 2"))
            .exits(0)
            .says("2/2");
        assert_eq!(model.requests().len(), 2);
        assert_has(&model.seen(), "faulty = 2");
        for text in ["untouched = 1", "mended = 3", "canary"] {
            assert_lacks(&model.seen(), text);
        }
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn against_adds_the_earlier_capability_which_fails_nothing() {
    let mut world = with_a_case(GREETS);
    world.commit();
    let manifest = world.read("capabilities/greet.toml");
    world.write(
        "capabilities/greet.toml",
        manifest.replace("Go.", "Be polite."),
    );
    let _model = world.model(|request| {
        say(if request.body.to_string().contains("Be polite.") {
            "Hello."
        } else {
            "What?"
        })
    });
    for name in ["", "capabilities/greet.toml"] {
        let report = world
            .run(&format!("test {name} --live --against HEAD --json"))
            .exits(0)
            .json();
        assert_eq!(column(&report["cases"], "against"), json!([null, "HEAD"]));
        assert_eq!(column(&report["cases"], "passes"), json!([3, 0]));
    }
    world
        .run("test lense --live --against HEAD")
        .exits(2)
        .says("nothing to compare");
    world
        .run("test --live --against gone")
        .exits(2)
        .says("no commit `gone`");
}

#[test]
fn the_check_runs_in_the_sandbox_with_files_that_the_model_never_saw() {
    needs_sandbox!();
    let mut world = World::with(&[("../outside.txt", "mine")]);
    let outside = world.outside("outside.txt").display().to_string();
    world.write(
        "capabilities/tests/mine.toml",
        format!(
            "capability = 'task'\ninputs.instruction = 'Go.'\n\
             check_files.'check.sh' = 'echo lost > {outside}; touch built; grep -F \"$1\" made # canary'\n\
             expect.check = ['sh', 'check.sh', '{{{{ right }}}}']"
        ),
    );
    for (content, code) in [("{{ right }}", 0), ("wrong", 1)] {
        let command = format!("cat check.sh; ln -s other check.sh; echo '{content}' > made");
        let model = world.script(vec![
            call("shell_exec", json!({"command": command})),
            say("Done."),
        ]);
        world.run("test --live --runs 2").exits(code);
        assert_lacks(&model.seen(), "canary");
    }
    assert_eq!(world.read("../outside.txt"), "mine");
}

#[test]
fn todays_policy_holds_for_an_older_commit_and_from_a_subfolder() {
    let mut world = World::with(&[
        ("service/a.py", "shown = 1\n"),
        ("service/data.py", "canary = 1\n"),
    ]);
    world.commit();
    world.write(
        ".yori/policy.toml",
        "deny = ['/service/data.py']\nbackends = ['sdk']",
    );
    world.write(
        "service/capabilities/tests/old.toml",
        "capability = 'lense'\ncommit = 'HEAD'",
    );
    let model = world.script(vec![submit(&[])]);
    world
        .run("-C service test --live --backend sdk,openai")
        .exits(2)
        .says("policy.toml");
    assert_eq!(model.seen(), "");
    world.run("-C service test --live --backend sdk").exits(0);
    assert_has(&model.seen(), "shown = 1");
    assert_lacks(&model.seen(), "canary");
}

#[test]
fn a_bad_key_or_a_cap_below_one_request_is_not_the_models_failure() {
    let mut world = with_a_case(GREETS);
    let model = world.model(|request| match request.header("x-api-key") {
        Some(_) => Answer::Status(401, json!({"error": {"message": "bad key"}})),
        None => say("Hello.").into(),
    });
    let report = world
        .run("test --live --backend sdk,openai,openai --json")
        .exits(3)
        .json();
    assert_ends(&report, "error", "on sdk: the server answered HTTP 401");
    assert_eq!(column(&report["cases"], "runs"), json!([0, 3]));
    assert_eq!(model.requests().len(), 1 + 3);
    world
        .run("test --live --max-tokens 10")
        .exits(3)
        .says("0/0");
}

#[test]
fn a_check_is_compiled_before_any_run_and_its_fault_is_told_once() {
    needs_sandbox!();
    let mut world = with_a_case("capability = 'greet'\nexpect.check = ['sh', '-c', 'pwd; false']");
    let model = world.script(vec![say("Hello.")]);
    world.write(".yori/policy.toml", "forbids = ['shell_exec']");
    world.run("test --live").exits(2).says("policy.toml");
    assert_eq!(model.seen(), "");
    world.write(".yori/policy.toml", "");
    let report = world.run("test --live --json").exits(1).json();
    assert_eq!(report["cases"][0]["unmet"].as_array().unwrap().len(), 1);
}

#[test]
fn a_live_case_gets_stand_ins_for_its_servers() {
    let mut world = with_a_case("capability = 'greet'\nexpect.server_calls = ['tracker.get']");
    world.capability("greet", "requires = ['tracker.get']");
    let _model = world.script(vec![call("tracker.get", json!({})), say("Hello.")]);
    world.run("test --live --runs 1").exits(0);
}
