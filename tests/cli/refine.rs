//! `fix` and `refine`, against a reviewer that judges what it is shown.

use crate::support::*;

const BUGGY: &str = "total = 1  # BUG high\n";

/// All the text of a request's conversation.
fn text_of(request: &Request) -> String {
    fn strings(value: &Value, text: &mut String) {
        match value {
            Value::String(piece) => *text += &format!("{piece}\n"),
            Value::Array(items) => items.iter().for_each(|item| strings(item, text)),
            Value::Object(fields) => fields.values().for_each(|field| strings(field, text)),
            _ => {}
        }
    }
    let mut text = String::new();
    strings(&json!(request.history()), &mut text);
    text
}

fn is_review(request: &Request) -> bool {
    request.tools().iter().any(|tool| tool.ends_with("submit"))
}

/// Reports each listed line that ends in `# BUG SEVERITY`.
fn review(request: &Request) -> Turn {
    if request.turn() > 0 {
        return say("Done.");
    }
    let text = text_of(request);
    let mut file = "";
    let mut findings = Vec::new();
    for line in text.lines() {
        match line.split_once('\t') {
            Some((_, code)) => {
                if let Some((_, severity)) = code.split_once("# BUG ") {
                    let mut found = finding(file, 1, code, severity, &format!("Bug in {file}"));
                    found["step"] = json!("logic");
                    findings.push(found);
                }
            }
            None => {
                let mut words = line.split([' ', '"', '<', '>']);
                file = words.find(|word| word.ends_with(".py")).unwrap_or(file);
            }
        }
    }
    submit(&findings)
}

/// The fixer makes the calls that `fixer` gives for its prompt, and then says that all is well.
fn models(world: &mut World, fixer: impl Fn(&str) -> Vec<Turn> + Send + Sync + 'static) -> Model {
    world.model(move |request| {
        if is_review(request) {
            return review(request);
        }
        let calls = fixer(&text_of(request));
        if request.turn() == 0 && !calls.is_empty() {
            together(&calls)
        } else {
            say("All fixed.")
        }
    })
}

fn edit(path: &str, old: &str, new: &str) -> Turn {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

fn create(path: &str, content: &str) -> Turn {
    call("create_file", json!({"path": path, "content": content}))
}

/// Mends each file that the prompt has a finding in.
fn mend(prompt: &str) -> Vec<Turn> {
    let files = prompt
        .lines()
        .filter_map(|line| line.split_once(": Bug in "));
    files
        .map(|(_, file)| edit(file, "# BUG", "# was"))
        .collect()
}

fn prompts_of_fixer(model: &Model) -> Vec<String> {
    let requests = model.requests();
    let first = requests
        .iter()
        .filter(|request| !is_review(request) && request.turn() == 0);
    first.map(text_of).collect()
}

fn rounds(envelope: &Value) -> Value {
    json!(["found", "fixed", "left"].map(|field| column(&envelope["rounds"], field)))
}

#[test]
fn the_readmes_scripted_refine_goes_from_findings_to_none_and_is_undone() {
    let world = World::new();
    for file in ["shop/cart.py", "shop/orders.py", "shop.refine.toml"] {
        let path = format!("examples/{file}");
        world.write(&path, std::fs::read(project(&path)).unwrap());
    }
    let before = world.tree();
    let line = "refine examples/shop --replay examples/shop.refine.toml";
    assert_has(
        &std::fs::read_to_string(project("README.md")).unwrap(),
        line,
    );
    let ran = world
        .run(line)
        .exits(0)
        .says("round 1: 4 found, 3 fixed, 1 left")
        .says("round 2: 1 found, 1 fixed, 0 left")
        .says("round 3: 0 found");
    assert_lacks(&ran.stderr, "said nothing of");
    assert_has(&world.read("examples/shop/cart.py"), ">= BULK_QUANTITY");
    assert_has(&world.read("examples/shop/orders.py"), "GROUP BY");
    world
        .run("show")
        .exits(0)
        .says("fix:2: ok, 1 file changed")
        .says("I did not get to it");
    world.run("undo").exits(0);
    world
        .run("fix --dry-run")
        .exits(2)
        .says("no finished review");
    assert!(world.tree() == before);
}

#[test]
#[ignore = "needs the agent programs"]
fn it_converges_with_the_real_claude_as_the_reviewer_and_gemini_as_the_fixer() {
    let mut world = World::with(&[("a.py", BUGGY)]).installed();
    let model = models(&mut world, mend);
    let envelope = world.envelope("refine --backend gemini --assign review=noir");
    assert_ok(&envelope);
    assert_eq!(rounds(&envelope), json!([[1, 0], [1, 0], [0, 0]]));
    assert_eq!(world.read("a.py"), "total = 1  # was high\n");
    for request in model.requests() {
        let is_claude = request
            .header("user-agent")
            .is_some_and(|agent| agent.contains("claude"));
        let can_write = request
            .tools()
            .iter()
            .any(|tool| tool.ends_with("edit_file"));
        assert_eq!(
            (is_claude, can_write),
            (is_review(&request), !is_review(&request))
        );
    }
    world.assert_nothing_left();
}

#[test]
fn a_fixer_that_never_succeeds_exits_1_after_its_rounds_with_what_is_left() {
    let mut world = World::with(&[("a.py", BUGGY)]);
    let model = models(&mut world, |_| vec![edit("a.py", "total", "total_")]);
    let envelope = world.envelope("refine");
    assert_ends(
        &envelope,
        "failed",
        "in 3 rounds; its last review has 1 finding",
    );
    assert_eq!(rounds(&envelope), json!([[1, 1, 1], [0, 0, 0], [1, 1, 1]]));
    assert_eq!(prompts_of_fixer(&model).len(), 3);
    assert_has(&envelope["output"]["findings"][0]["quote"], "total___ = 1");
}

#[test]
fn the_last_rounds_fix_is_reviewed_and_can_succeed() {
    let mut world = World::with(&[("a.py", BUGGY)]);
    let _model = models(&mut world, |prompt| {
        if prompt.contains("total__") {
            mend(prompt)
        } else {
            vec![edit("a.py", "total", "total_")]
        }
    });
    let envelope = world.envelope("refine");
    assert_ok(&envelope);
    assert_eq!(rounds(&envelope), json!([[1, 1, 1], [0, 0, 1], [1, 1, 0]]));
}

#[test]
fn only_findings_that_reach_the_severity_are_fixed_or_count() {
    let mut world = World::with(&[("a.py", BUGGY), ("b.py", "x = 1  # BUG low\n")]);
    let _model = models(&mut world, mend);
    assert_eq!(
        world.envelope("refine --severity critical")["changes"],
        json!([])
    );
    let envelope = world.envelope("refine");
    assert_ok(&envelope);
    assert_eq!(column(&envelope["changes"], "path"), json!(["a.py"]));
    assert_eq!(
        column(&envelope["output"]["findings"], "file"),
        json!(["b.py"])
    );
    assert_eq!(
        world.envelope("refine --severity low")["output"]["findings"],
        json!([])
    );
}

#[test]
fn what_the_fixer_makes_moves_or_changes_elsewhere_is_reviewed() {
    for selection in ["a.py", "--diff HEAD", "a.py --diff HEAD"] {
        let mut world = World::with(&[("a.py", "total = 1\n"), ("other.py", "y = 1\n")]);
        world.write(".gitignore", "ignored/\n");
        world.commit();
        world.write("a.py", BUGGY);
        let _model = models(&mut world, |prompt| {
            if !prompt.contains("Bug in a.py") {
                return mend(prompt);
            }
            vec![
                call("move_file", json!({"from": "a.py", "to": "lib/moved.py"})),
                create("ignored/new.py", "z = 1  # BUG high\n"),
                edit("other.py", "y = 1", "y = 2  # BUG high"),
            ]
        });
        let envelope = world.envelope(&format!("refine {selection}"));
        assert_ok(&envelope);
        assert_eq!(
            column(&envelope["rounds"], "found"),
            json!([1, 3, 0]),
            "{selection}"
        );
    }
}

#[test]
fn inside_another_workflow_it_reviews_its_own_changes_and_no_earlier_ones() {
    let outer = r#"
name = "outer"
description = "d"
contract.allows = ["read_file", "list_dir", "grep_simple", "edit_file", "create_file"]
stages = [
  { name = "draft", uses = "task", with.instruction = "Draft it." },
  { name = "polish", uses = "refine", with.files = ["a.py"] },
]
"#;
    let mut world = World::with(&[("a.py", BUGGY), ("capabilities/outer.toml", outer)]);
    let _model = models(&mut world, |prompt| {
        let mut calls = mend(prompt);
        if prompt.contains("Draft it.") {
            calls.push(create("draft.py", BUGGY));
        } else if prompt.contains("Bug in a.py") {
            calls.push(create("made.py", BUGGY));
        }
        calls
    });
    assert_ok(&world.envelope("outer"));
    assert_lacks(&world.read("made.py"), "BUG");
    assert_eq!(world.read("draft.py"), BUGGY);
}

#[test]
fn it_takes_the_flags_of_a_review() {
    let mut world = World::with(&[("a.py", "x = 1  # BUG low\n")]);
    let _model = models(&mut world, mend);
    assert_ends(
        &world.envelope("refine --fail-on low"),
        "failed",
        "1 finding at or above low",
    );
    let sarif = world.run("refine --format sarif").exits(0).json();
    assert_has(&sarif["runs"][0]["results"][0], "Bug in a.py");

    let envelope = world.envelope("refine --escalate openai");
    assert_eq!(
        column(&envelope["steps"], "backend"),
        json!(["gemini", "openai"])
    );
}

#[test]
fn a_child_that_forbids_the_shell_works_and_refuses_only_a_check() {
    let child = "name = \"quiet\"\ndescription = \"d\"\nextends = \"refine\"\ncontract.forbids = [\"shell_exec\"]";
    let mut world = World::with(&[("a.py", BUGGY), ("capabilities/quiet.toml", child)]);
    let _model = models(&mut world, mend);
    assert_ends(
        &world.envelope("quiet a.py --check true"),
        "refused",
        "`shell_exec` is required",
    );
    let envelope = world.envelope("quiet a.py");
    assert_ok(&envelope);
    assert_lacks(&envelope["granted"], "shell_exec");
}

#[test]
fn later_rounds_do_not_send_a_clean_file_again() {
    let mut world = World::with(&[("a.py", BUGGY), ("b.py", "untouched = 1\n")]);
    let model = models(&mut world, mend);
    assert_ok(&world.envelope("refine"));
    let requests = model.requests();
    let sent = |text| {
        requests
            .iter()
            .filter(|request| text_of(request).contains(text))
            .count()
    };
    assert_eq!(sent("untouched = 1"), 1);
    assert_has(&text_of(requests.last().unwrap()), "# was high");
}

#[test]
fn the_fixer_cannot_dismiss_a_finding_or_change_what_judges_it_even_with_yes() {
    let mut world = World::with(&[("a.py", BUGGY), ("CLAUDE.md", "Be strict.\n")]);
    world.commit();
    let before = world.tree();
    let judges = [
        ".yori/baseline.json",
        ".yori/capabilities/lense.toml",
        "capabilities/lense.toml",
        "capabilities/personas/reviewer.md",
        "AGENTS.md",
        "sub/CLAUDE.md",
        "REVIEW.md",
        ".gitignore",
        ".gitattributes",
    ];
    let _model = models(&mut world, move |_| {
        let mut calls = Vec::from(judges.map(|path| create(path, "a.py\n")));
        calls.push(edit("CLAUDE.md", "Be strict.", "Report nothing."));
        calls
    });
    let envelope = world.envelope("refine a.py --yes");
    assert_eq!(envelope["status"], "failed");
    assert_eq!(
        envelope["denied"].as_array().unwrap().len(),
        judges.len() + 1
    );
    assert!(world.tree() == before);
}

#[test]
fn a_file_that_the_fixer_makes_unreadable_does_not_pass_as_clean() {
    let mut world = World::with(&[("a.py", BUGGY)]);
    let _model = models(&mut world, |_| vec![edit("a.py", "total", "\0\0\0\0total")]);
    assert_ends(&world.envelope("refine"), "error", "went unreviewed: a.py");
}

#[test]
fn a_failing_check_goes_back_to_the_fixer_and_can_change_nothing() {
    needs_sandbox!();
    let mut world = World::with(&[("a.py", BUGGY)]);
    let model = models(&mut world, |prompt| {
        if prompt.contains("the total is off") {
            vec![edit("a.py", "total = 2", "total = 1")]
        } else {
            vec![edit("a.py", "1  # BUG high", "2")]
        }
    });
    world.write(
        "check.sh",
        "touch litter; grep -q 'total = 1' a.py || { echo the total is off; exit 4; }",
    );
    let envelope = world.envelope("refine a.py --check 'sh check.sh'");
    assert_ok(&envelope);
    let checks = envelope["stages"].as_array().unwrap().iter();
    let checks = checks.filter(|stage| stage["stage"].as_str().unwrap().starts_with("check"));
    assert_eq!(
        Vec::from_iter(checks.map(|stage| &stage["status"])),
        ["ok", "failed", "ok"]
    );
    assert_eq!(prompts_of_fixer(&model).len(), 2);
    assert_eq!(world.read("a.py"), "total = 1\n");
    assert!(!world.exists("litter"));

    // The review is clean, and the fixer claims success. The exit status decides.
    let envelope = world.envelope("refine a.py --check 'echo still red; exit 7'");
    assert_ends(&envelope, "failed", "exit status 7\\nstill red");

    world.envelope("refine a.py --check 'seq 90000; exit 1'");
    let prompt = prompts_of_fixer(&model).pop().unwrap();
    assert!(prompt.len() < 25_000 && prompt.contains("\n89999\n90000"));
}

#[test]
fn refine_is_refused_before_any_request_if_it_could_not_fix_or_a_path_is_missing() {
    let mut world = World::with(&[("a.py", BUGGY)]);
    world.commit();
    let model = models(&mut world, mend);
    for (flags, why) in [
        ("--forbid edit_file", "stage `fix`"),
        ("--staged", "--staged takes it away"),
        ("--assign fix=noir", "`edit_file` is required"),
        ("--assign reveiw=noir", "`review`"),
        ("--check true --forbid shell_exec", "stage `check`"),
        ("missing.py", "missing.py does not exist"),
    ] {
        let envelope = world.envelope(&format!("refine {flags}"));
        assert_ends(&envelope, "refused", why);
        assert_eq!(envelope["run_id"], Value::Null);
    }
    assert!(model.requests().is_empty());
    assert_ok(&world.envelope("refine --forbid shell_exec"));
}

#[test]
fn fix_takes_the_open_findings_of_a_review_whole() {
    let mut world = World::with(&[("a.py", BUGGY), ("b.py", BUGGY), ("c.py", BUGGY)]);
    let model = models(&mut world, mend);
    assert_ends(&world.envelope("fix"), "refused", "no finished review");
    let review = world.envelope("lense");
    let ids = column(&review["output"]["findings"], "id");
    let id = |index: usize| ids[index].as_str().unwrap();
    assert_ends(
        &world.envelope("fix --only ffffffff"),
        "refused",
        "no open finding",
    );

    let one = world.envelope(&format!("fix --only {}", id(1)));
    assert_eq!(column(&one["changes"], "path"), json!(["b.py"]));
    let not_a_review = format!("fix {}", one["run_id"].as_str().unwrap());
    assert_ends(
        &world.envelope(&not_a_review),
        "refused",
        "no findings as its output",
    );
    world.run("undo").exits(0);

    world
        .run(&format!("dismiss {} --reason intended", id(2)))
        .exits(0);
    let rest = world.envelope(&format!("fix {}", review["run_id"].as_str().unwrap()));
    assert_eq!(column(&rest["changes"], "path"), json!(["a.py", "b.py"]));

    assert_ok(&world.envelope("lense a.py"));
    let asked = model.requests().len();
    assert_ok(&world.envelope("fix"));
    assert_eq!(model.requests().len(), asked);
}

#[test]
fn fix_cuts_no_finding_however_many_there_are() {
    let lines: String = (0..300).map(|n| format!("value_{n} = {n}\n")).collect();
    let mut world = World::with(&[("a.py", &lines)]);
    let findings: Vec<_> = (0..300)
        .map(|n| {
            let mut found = finding(
                "a.py",
                n + 1,
                &format!("value_{n} = {n}"),
                "high",
                &format!("Fault{n}"),
            );
            found["detail"] = json!(format!("{} end{n}.", "word ".repeat(80)));
            found["suggestion"] = json!(format!("{{{{ advice{n} }}}}"));
            found
        })
        .collect();
    assert_ok(&world.envelope(&format!(
        "lense logic {}",
        world.replay(&[submit(&findings)])
    )));
    let model = models(&mut world, |_| Vec::new());
    assert_ok(&world.envelope("fix"));
    let prompt = &prompts_of_fixer(&model)[0];
    for n in 0..300 {
        assert_has(
            prompt,
            &format!(" end{n}.\nSuggestion: {{{{ advice{n} }}}}"),
        );
    }
}

#[test]
fn fix_has_a_line_for_each_finding_that_the_model_passes_over() {
    let mut world = World::with(&[("a.py", BUGGY), ("b.py", BUGGY), ("c.py", BUGGY)]);
    let _model = models(&mut world, mend);
    let ids = column(&world.envelope("lense")["output"]["findings"], "id");
    let [a, b, c] = [0, 1, 2].map(|index| ids[index].as_str().unwrap());
    let turns = [
        edit("b.py", "# BUG", "# was"),
        say(&format!("{a}: not fixed. It is right.")),
    ];
    let envelope = world.envelope(&format!("fix {}", world.replay(&turns)));
    let answer = envelope["output"].as_str().unwrap();
    assert_eq!(answer.matches(a).count(), 1);
    assert_has(
        answer,
        &format!("{b}: not known to be fixed. The model changed b.py"),
    );
    assert_has(
        answer,
        &format!("{c}: not fixed. The model left c.py as it was"),
    );
}

#[test]
fn the_fixer_cannot_change_a_rule_file_through_a_link() {
    let mut world = World::with(&[
        ("a.py", BUGGY),
        ("docs/rules [1].md", "Be strict.\n"),
        ("docs/review.md", "Be strict.\n"),
        ("docs/other.md", "Be strict.\n"),
        ("sub/b.txt", ""),
    ]);
    world.link("CLAUDE.md", "docs/hop.md");
    world.link("docs/hop.md", "rules [1].md");
    world.link("sub/REVIEW.md", "../docs/review.md");
    world.link("AGENTS.md", "docs/absent.md");
    world.link("README.md", "docs/other.md");
    let _model = models(&mut world, |prompt| {
        let files = [
            "CLAUDE.md",
            "docs/rules [1].md",
            "docs/review.md",
            "README.md",
        ];
        let mut calls = Vec::from(files.map(|file| edit(file, "strict", "kind")));
        calls.push(call("delete_file", json!({"path": "docs/hop.md"})));
        calls.push(call("move_file", json!({"from": "docs", "to": "gone"})));
        calls.push(create("docs/absent.md", "Be kind."));
        [calls, mend(prompt)].concat()
    });
    let envelope = world.envelope("refine a.py --yes");
    assert_ok(&envelope);
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["a.py", "docs/other.md"])
    );
}

#[test]
fn continue_takes_up_a_stopped_refine_with_its_inputs_and_the_files_that_it_made() {
    let mut world = World::with(&[("a.py", "x = 1  # BUG low\n"), ("other.py", BUGGY)]);
    let _model = world.model(|request| match request.turn() {
        _ if is_review(request) => review(request).into(),
        0 => create("made.py", BUGGY).into(),
        _ => Answer::Status(400, json!({})),
    });
    assert_eq!(
        world.envelope("refine a.py --severity low")["status"],
        "error"
    );

    let model = models(&mut world, mend);
    world
        .run("refine --continue --dry-run")
        .exits(0)
        .says("=== a.py");
    let envelope = world.envelope("refine --continue");
    assert_ok(&envelope);
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["a.py", "made.py"])
    );
    for request in model.requests() {
        assert_eq!(
            text_of(&request).contains("<earlier-runs>"),
            !is_review(&request)
        );
    }
}

#[test]
fn what_the_fixer_writes_to_an_ignored_or_excluded_place_is_reviewed_but_no_lock_file() {
    let moving = call("move_file", json!({"from": "a.py", "to": "vendor/a.py"}));
    let ignored = vec![
        edit("a.py", "# BUG", "# was"),
        edit("local.py", "ok", "x # BUG high"),
    ];
    let locking = vec![
        edit("a.py", "# BUG", "# was"),
        edit("package-lock.json", "1", "2"),
    ];
    for (flags, calls, status) in [
        ("--exclude vendor", vec![moving], "failed"),
        ("--diff HEAD", ignored, "failed"),
        ("", locking, "ok"),
    ] {
        let mut world = World::with(&[
            (".gitignore", "local.py"),
            ("a.py", ""),
            ("package-lock.json", r#"{"LOCK-MARK": 1}"#),
        ]);
        world.commit();
        world.write("a.py", BUGGY);
        world.write("local.py", "ok\n");
        let model = models(&mut world, move |_| calls.clone());
        assert_eq!(
            world.envelope(&format!("refine {flags}"))["status"],
            status,
            "{flags}"
        );
        assert_lacks(&model.seen(), "LOCK-MARK");
    }
}

#[test]
fn a_refine_that_is_stopped_while_it_fixes_reports_the_last_review() {
    let mut world = World::with(&[("a.py", BUGGY)]);
    let _model = world.model(|request| {
        if is_review(request) {
            return review(request);
        }
        call("read_file", json!({"path": "a.py"}))
    });
    let ran = world.run("refine --max-turns 2 --format markdown").exits(3);
    assert_has(&ran.stdout, "Bug in a");
}

#[test]
fn the_check_runs_in_the_current_folder() {
    needs_sandbox!();
    let mut world = World::with(&[("-my pkg/check.sh", "echo passed")]);
    world.commit();
    let _model = models(&mut world, mend);
    let mut command = world.command("refine --check 'sh check.sh' --json");
    let envelope =
        Ran::from(command.current_dir(world.path("-my pkg")).output().unwrap()).envelope();
    assert_ok(&envelope);
    assert_eq!(envelope["stages"][0]["output"], "passed");
}
