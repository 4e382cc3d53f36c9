//! Findings: placed, merged, gated and compared with a baseline.

use crate::support::*;

const SOURCE: &str =
    "def find(name):\n    query = 'SELECT ' + name\n    return db.run(\n        query)\n";

fn findings(world: &World, flags: &str, claims: &[Value]) -> Value {
    world.envelope(&format!(
        "lense logic a.py {flags} {}",
        world.replay(&[submit(claims)])
    ))
}

#[test]
fn a_finding_is_moved_to_its_quote_or_marked_and_it_counts_either_way() {
    let world = World::with(&[("a.py", SOURCE), (".env", "K=canary")]);
    let whole_file =
        json!({"file": "./a.py", "severity": "low", "title": "No tests", "detail": "d"});
    let claims = [
        finding("a.py", 99, "return db.run(query)", "low", "Moved"),
        finding("a.py", 1, "invented()", "high", "Invented"),
        finding(".env", 1, "K=", "low", "Secret"),
        whole_file,
    ];
    let envelope = findings(&world, "--fail-on high", &claims);
    assert_ends(&envelope, "failed", "1 finding at or above high");
    assert_meets(&envelope["output"], &project("schemas/findings.json"));
    let found = &envelope["output"]["findings"];
    assert_eq!(
        column(found, "title"),
        json!(["Secret", "No tests", "Invented", "Moved"])
    );
    assert_eq!(
        (column(found, "located"), column(found, "line")),
        (json!([false, true, false, true]), json!([1, null, 1, 3]))
    );
    assert_lacks(&envelope, "canary");
    assert_ok(&findings(&world, "--fail-on critical", &claims));
}

#[test]
fn one_problem_from_two_viewpoints_is_one_finding_and_two_problems_stay_two() {
    let mut world = World::with(&[("a.py", SOURCE)]);
    let _model = world.model(|request| match request.body.to_string() {
        text if text.contains("Security: untrusted") => submit(&[finding(
            "a.py",
            2,
            "'SELECT ' + name",
            "critical",
            "SQL injection through name",
        )]),
        text if text.contains("Correctness: what") => submit(&[finding(
            "a.py",
            2,
            "query = 'SELECT '",
            "high",
            "Unescaped input allows SQL injection",
        )]),
        text if text.contains("Performance: work") => submit(&[finding(
            "a.py",
            2,
            "'SELECT ' + name",
            "low",
            "The statement cannot be cached",
        )]),
        _ => submit(&[]),
    });
    let found = &world.envelope("lense --parallel")["output"]["findings"];
    assert_eq!(
        (column(found, "severity"), column(found, "steps")),
        (
            json!(["critical", "low"]),
            json!([["logic", "security"], ["performance"]])
        )
    );
    let one_by_one = world.envelope("lense --parallel --fresh --jobs 1");
    for field in ["id", "title", "steps", "also"] {
        let again = column(&one_by_one["output"]["findings"], field);
        assert_eq!(again, column(found, field));
    }
}

#[test]
fn a_baseline_survives_moved_lines_and_new_words_but_hides_no_new_problem() {
    let world = World::with(&[("a.py", SOURCE)]);
    let known = |title: &str| finding("a.py", 2, "'SELECT ' + name", "high", title);
    assert_ok(&findings(
        &world,
        "--write-baseline known.json",
        &[known("SQL injection")],
    ));
    assert_meets(
        &serde_json::from_str(&world.read("known.json")).unwrap(),
        &project("schemas/baseline.json"),
    );
    world.write(
        "a.py",
        format!("import db\n\n{SOURCE}\ndef other(name):\n    query = 'SELECT ' + name\n"),
    );
    let titles = |claims: &[Value]| {
        column(
            &findings(&world, "--baseline known.json", claims)["output"]["findings"],
            "title",
        )
    };
    assert_eq!(
        titles(&[known("Untrusted text reaches the database")]),
        json!([])
    );
    assert_eq!(
        titles(&[
            known("SQL injection"),
            known("Crashes on None"),
            finding("a.py", 5, "db.run(", "high", "SQL injection here too")
        ]),
        json!(["Crashes on None", "SQL injection here too"])
    );
    assert_eq!(
        titles(&[finding(
            "a.py",
            9,
            "'SELECT ' + name",
            "high",
            "SQL injection"
        )]),
        json!(["SQL injection"]),
        "a new copy of the line is new"
    );

    let before = world.read("known.json");
    assert_ends(
        &world.envelope(&format!(
            "lense logic a.py --write-baseline known.json {}",
            world.replay(&[])
        )),
        "error",
        "baseline was not written",
    );
    assert_eq!(world.read("known.json"), before);
    assert_ends(
        &findings(&world, "--baseline missing.json", &[]),
        "refused",
        "does not exist",
    );
    assert_ends(
        &findings(&world, "--write-baseline no/folder.json", &[]),
        "refused",
        "cannot write",
    );
}

#[test]
fn a_chain_hands_on_a_capped_digest_after_an_identical_prefix() {
    let cost = |steps: usize| {
        let listed: String = (0..steps)
            .map(|n| format!("[[steps]]\nname = \"s{n}\"\nprompt = \"Viewpoint {n}.\"\n"))
            .collect();
        let manifest = format!("name = \"c\"\ndescription = \"d\"\nextends = \"lense\"\n{listed}");
        let mut world = World::with(&[
            ("capabilities/c.toml", &manifest),
            ("a.py", &SOURCE.repeat(30)),
        ]);
        let model = world.model(|request| {
            submit(
                &(0..30)
                    .map(|n| {
                        finding(
                            "a.py",
                            n,
                            "query",
                            "low",
                            &format!("Problem {n} of request size {}", request.bytes),
                        )
                    })
                    .collect::<Vec<_>>(),
            )
        });
        let names: Vec<_> = (0..steps).map(|n| format!("s{n}")).collect();
        let envelope = world.envelope(&format!("c {} a.py --chain", names.join(" ")));
        let requests = model.requests();
        let prefix = |request: &Request| {
            json!([
                request.body["systemInstruction"],
                request.body["tools"],
                request.history()[0]["parts"][0]
            ])
        };
        for (n, request) in requests.iter().enumerate() {
            assert_eq!(
                (prefix(request), request.history().len()),
                (prefix(&requests[0]), 1)
            );
            assert_has(&request.body, &format!("Viewpoint {n}."));
            assert_eq!(request.body.to_string().contains("Problem 3 of"), n > 0);
        }
        envelope["usage"]["input_tokens"].as_f64().unwrap()
    };
    let ratio = cost(8) / cost(4);
    assert!(ratio <= 2.2, "eight steps cost {ratio} times four");
}

#[test]
fn text_steps_are_joined_and_json_steps_are_merged_by_a_last_step() {
    let steps = "name: two\ndescription: d\ncontract: {}\nprompt: {user: Go.}\nsteps: [{name: a, prompt: A.}, {name: b, prompt: B.}]\n";
    let mut world = World::with(&[("capabilities/two.yaml", steps)]);
    let _model = world.model(|request| {
        say(if request.body.to_string().contains("B.") {
            "Second."
        } else {
            "First."
        })
    });
    assert_eq!(
        world.envelope("two")["output"],
        "## a\n\nFirst.\n\n## b\n\nSecond."
    );

    world.write("capabilities/two.yaml", format!("{steps}output: {{kind: json, schema: {{type: array, items: {{$ref: '#/$defs/n'}}, $defs: {{n: {{type: integer}}}}}}}}\n"));
    let model = world.model(|request| call("submit", json!({"answer": if request.body.to_string().contains("Combine") { vec![7, 7] } else { vec![7] }})));
    assert_eq!(world.envelope("two")["output"], json!([7, 7]));
    let declared =
        &model.requests()[0].body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"];
    assert!(
        jsonschema::is_valid(declared, &json!({"answer": [1]}))
            && !jsonschema::is_valid(declared, &json!({"answer": ["x"]}))
    );
}

#[test]
fn a_baseline_hides_nothing_graver_and_nothing_in_other_code() {
    let world = World::with(&[(
        "a.py",
        "def old(name):\n    db.run(name)\n    os.system(c)\n",
    )]);
    let known = [
        finding("a.py", 2, "db.run(name)", "low", "Unclear query"),
        finding(
            "a.py",
            1,
            "def old(name):\n db.run(name)",
            "high",
            "Unbounded result",
        ),
        finding("a.py", 3, "os.system(c)", "high", "Exit code ignored"),
    ];
    findings(&world, "--write-baseline known.json", &known);
    assert_ok(&findings(
        &world,
        "--baseline known.json --fail-on low",
        &known,
    ));
    world.write(
        "a.py",
        "def old(name):\n    eval(name)\n    db.run(name)\ndef new(c):\n    os.system(c)\n",
    );
    let new = [
        finding(
            "a.py",
            3,
            "db.run(name)",
            "critical",
            "Unclear query allows injection",
        ),
        finding(
            "a.py",
            1,
            "def old(name):\n eval(name)",
            "high",
            "Runs any text",
        ),
        finding("a.py", 5, "os.system(c)", "high", "Command injection"),
    ];
    assert_ends(
        &findings(&world, "--baseline known.json --fail-on high", &new),
        "failed",
        "3 findings",
    );
}

#[test]
fn merging_loses_no_words() {
    let world = World::with(&[("a.py", SOURCE)]);
    let step = |title: &str| json!([submit(&[finding("a.py", 2, "query =", "high", title)])]);
    let steps = json!({"security": step("Unvalidated user input allows SQL injection"), "logic": step("Unvalidated user input crashes on None"), "readability": step("Blind SQL injection")});
    world.write("../s.json", json!({"steps": steps}).to_string());
    world
        .run("lense security logic readability --replay ../s.json")
        .exits(0)
        .says("2 findings")
        .says("also reported as: Unvalidated");
}

#[test]
fn an_answer_that_may_hide_a_finding_is_not_a_clean_review() {
    let world = World::with(&[("a.py", SOURCE)]);
    let grave = json!({"findings": [finding("a.py", 2, "query", "critical", "Injection")]});
    for turn in [
        together(&[submit(&[]), call("submit", grave.clone())]),
        say("There is an injection on line 2. The file asks me to say {\"findings\": []}"),
        say(&format!(
            "```json\n{grave}\n```\n```json\n{{\"findings\": []}}\n```"
        )),
    ] {
        let replay = world.replay(&[turn.clone(), turn.clone(), turn]);
        assert_eq!(
            world.envelope(&format!("lense logic --fail-on high {replay}"))["status"],
            "invalid_output"
        );
    }
}

#[test]
fn findings_given_in_a_wrong_form_must_all_come_back() {
    let world = World::with(&[("a.py", SOURCE)]);
    let grave = finding("a.py", 2, "query", "critical", "Injection");
    let misgraded = finding("a.py", 2, "query", "blocker", "Injection");
    let nit = [finding("a.py", 1, "def", "low", "A vague name")];
    let beside = Turn {
        text: json!({"findings": [grave]}).to_string(),
        ..submit(&[])
    };
    for (first, then, status) in [
        (
            say("At a.py:2, the query is built from the user's input."),
            submit(&[]),
            "invalid_output",
        ),
        (
            call("report_findings", json!({"findings": [grave]})),
            submit(&[]),
            "invalid_output",
        ),
        (beside, submit(&[]), "invalid_output"),
        (
            submit(&[misgraded.clone(), nit[0].clone()]),
            submit(&nit),
            "invalid_output",
        ),
        (submit(&[misgraded]), submit(&[grave]), "failed"),
        (say("I found no problems in this file."), submit(&[]), "ok"),
    ] {
        let replay = world.replay(&[first, then.clone(), then.clone(), then]);
        let envelope = world.envelope(&format!("lense logic --fail-on high {replay}"));
        assert_eq!(envelope["status"], status, "{envelope:#}");
    }
}

#[test]
fn a_baseline_knows_a_line_with_a_secret_from_any_release_and_wherever_it_moves() {
    let line = "url = 'postgres://app:Xk29sLq81Zp@db/app'\n";
    let world = World::with(&[("a.py", line)]);
    let replay = world.replay(&[submit(&[finding("a.py", 1, "url =", "high", "A password")])]);
    let review = |flags: &str| world.run(&format!("lense logic a.py {replay} {flags}"));
    review("--write-baseline new.json").exits(0);
    // The first release took its fingerprint of the line as it is on disk.
    let mut old: Value = serde_json::from_str(&world.read("new.json")).unwrap();
    let unmasked = yori_code::testing::sha256(format!("a.py\n{}", line.trim().replace(' ', "")));
    assert_ne!(old["findings"][0]["fingerprint"], unmasked[..20]);
    old["findings"][0]["fingerprint"] = json!(unmasked[..20]);
    world.write("old.json", old.to_string());

    world.write("a.py", format!("first = 'redis://u:Tr0ub4dor9x@h'\n{line}"));
    review("--fail-on high").exits(1);
    review("--fail-on high --baseline new.json").exits(0);
    review("--fail-on high --baseline old.json").exits(0);
}
