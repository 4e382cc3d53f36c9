mod ci_examples;

use crate::support::*;

const HOSTILE: &str =
    "\x1b]0;x\x07\u{9b}\u{202e}\n::error::owned ##[error]x <img src=x> [l](http://e) @team\n```";

fn hostile(format: &str, turns: usize) -> Ran {
    let world = World::with(&[(
        "a b,é.py",
        "x = '\x1b[2J' # ```\n::warning::from the file\n",
    )]);
    let claim = json!({"file": "a b,é.py", "line": 1, "quote": "x =", "severity": "high", "title": HOSTILE, "detail": HOSTILE, "suggestion": HOSTILE});
    let script = json!({"steps": {"logic": [submit(&[claim])]}, "turns": vec![submit(&[]); turns]});
    world.write("../script.json", script.to_string());
    world.run(&format!("lense --format {format} --replay ../script.json"))
}

#[test]
fn the_readmes_first_try() {
    let ran = World::new()
        .run(&format!(
            "-C {} lense examples/shop --replay examples/shop.replay.toml",
            project("").display()
        ))
        .exits(0);
    insta::assert_snapshot!(
        ran.says("denied: write_file examples/shop/orders.py (clause: forbids)")
            .says("scripted run")
            .stdout
    );
}

#[test]
fn japanese_text_fits_80_columns() {
    let long =
        "この関数は利用者の入力を検証せずに問い合わせへ連結しているため、攻撃者が任意の命令を実行できます。"
            .repeat(3);
    let world = World::with(&[("記事.md", &long)]);
    let stdout = world
        .run(&format!(
            "lense logic {}",
            world.replay(&[submit(&[finding("記事.md", 1, "この関数", "high", &long)])])
        ))
        .exits(0)
        .stdout;
    assert!(
        stdout
            .lines()
            .all(|line| console::measure_text_width(line) <= 80)
            && stdout
                .lines()
                .any(|line| console::measure_text_width(line) >= 78),
        "{stdout}"
    );
}

#[test]
fn text_stays_text_in_every_format() {
    for format in [
        "human", "json", "sarif", "github", "markdown", "rdjson", "gitlab",
    ] {
        let ran = hostile(format, 1).exits(0);
        let printed = format!("{}{}", ran.stdout, ran.stderr);
        assert_has(&printed, "owned");
        assert!(
            !printed.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']) && !printed.contains("##["),
            "{format}: {printed:?}"
        );
        let commands: Vec<_> = printed
            .lines()
            .filter(|line| line.trim_start().starts_with("::"))
            .collect();
        assert_eq!(
            commands.len(),
            usize::from(format == "github"),
            "{format}: {printed}"
        );
    }
    assert!(
        hostile("github", 1)
            .stdout
            .starts_with("::error file=a b%2Cé.py,line=1,endLine=1,title=high%3A ")
    );
    let markdown = hostile("markdown", 1).stdout;
    for markup in ["<img", "[l](", "@team"] {
        assert_lacks(&markdown, markup);
    }
    assert_eq!(
        markdown
            .lines()
            .filter(|line| line.starts_with("```"))
            .count(),
        2
    );
    assert_eq!(
        hostile("json", 1).envelope()["output"]["findings"][0]["title"],
        HOSTILE
    );

    let mut world = World::new();
    world.set("GITHUB_ACTIONS", "true");
    let answer = world
        .run(&format!("probe why {}", world.replay(&[say(HOSTILE)])))
        .exits(0)
        .stdout;
    for markup in ["\x1b", "\n::", "##["] {
        assert_lacks(&answer, markup);
    }
}

#[test]
fn every_format_marks_an_unfinished_run() {
    for (format, mark) in [
        ("human", "INCOMPLETE"),
        ("markdown", "did not finish"),
        ("github", "::error title=The review did not finish"),
        ("rdjson", "did not finish"),
        ("gitlab", "did not finish"),
        ("sarif", "\"executionSuccessful\": false"),
    ] {
        assert_has(&hostile(format, 0).exits(3).says("owned").stdout, mark);
    }
}

#[test]
#[ignore = "needs SARIF_SCHEMA, the path of OASIS's schema"]
fn sarif_meets_its_schema() {
    let schema = outer_variable("SARIF_SCHEMA").unwrap();
    for turns in [0, 1] {
        let sarif = hostile("sarif", turns).json();
        assert_meets(&sarif, schema.as_ref());
        assert_eq!(
            sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]
                ["uri"],
            "a%20b%2C%C3%A9.py"
        );
    }
    let world = World::with(&[("a.py", "x"), ("b.png", "\0")]);
    let rejected = call(
        "submit",
        json!({"verdicts": [{"id": 1, "decision": "rejected", "reason": "No."}]}),
    );
    world.write("../s.json", json!({"turns": [submit(&[finding("a.py", 0, "none", "low", "T")])], "steps": {"escalate": [rejected]}}).to_string());
    assert_meets(
        &world
            .run("lense --escalate sdk --format sarif --replay ../s.json")
            .says("rejected by sdk: No.")
            .says("\"results\": []")
            .json(),
        schema.as_ref(),
    );
}

fn mild_then_grave(format: &str) -> Ran {
    let world = World::with(&[("a.py", "def f(n):\n    a = 1\n    return a / n\n")]);
    let mut grave = finding("a.py", 3, "a / n", "critical", "`a / n` can crash");
    grave["replacement"] = json!("    return a / n if n else 0\n");
    let script = json!({"steps": {"logic": [submit(&[finding("a.py", 2, "a = 1", "low", "Vague"), grave])]}});
    world.write("../script.json", script.to_string());
    world
        .run(&format!("lense --format {format} --replay ../script.json"))
        .exits(3)
}

#[test]
fn code_hosts_get_what_did_not_finish_and_then_the_gravest() {
    let annotations = mild_then_grave("github").stdout;
    let lines: Vec<_> = annotations.lines().collect();
    assert_has(lines[0], "did not finish");
    assert_has(lines[1], "can crash");

    let run = mild_then_grave("sarif").json()["runs"][0].take();
    assert_eq!(
        column(&run["results"], "ruleId"),
        json!(["lense/critical", "lense/low"])
    );
    let rule = &run["tool"]["driver"]["rules"][0];
    assert!(rule["fullDescription"]["text"].is_string() && rule["help"]["text"].is_string());
    assert_has(&mild_then_grave("markdown").stdout, ": `a / n` can crash");
}

#[test]
fn rdjson_gives_a_replacement_as_a_suggestion_for_whole_lines() {
    let diagnostics = mild_then_grave("rdjson").json()["diagnostics"].take();
    assert_eq!(
        column(&diagnostics, "severity"),
        json!(["ERROR", "ERROR", "INFO"])
    );
    let range = json!({"start": {"line": 3}, "end": {"line": 3}});
    assert_eq!(
        diagnostics[1]["location"],
        json!({"path": "a.py", "range": range})
    );
    assert_eq!(
        diagnostics[1]["suggestions"],
        json!([{"range": range, "text": "    return a / n if n else 0"}])
    );
    assert!(diagnostics[2]["suggestions"].is_null());
}

#[test]
fn only_a_rule_with_a_security_finding_makes_security_alerts() {
    let world = World::with(&[("a.py", "run(x)\nslow()\n")]);
    let mut claims = [
        finding("a.py", 1, "run(x)", "critical", "Injection"),
        finding("a.py", 2, "slow()", "high", "Slow"),
    ];
    claims[0]["step"] = json!("security");
    claims[1]["step"] = json!("performance");
    let sarif = world
        .run(&format!(
            "lense --format sarif {}",
            world.replay(&[submit(&claims)])
        ))
        .json();
    assert_eq!(
        column(&sarif["runs"][0]["tool"]["driver"]["rules"], "properties"),
        json!([{"tags": ["security"], "security-severity": "9.5"}, null])
    );
}

/// A review of three files that reports these findings.
fn reviewed(flags: &str, claims: &[Value]) -> Ran {
    let world = World::with(&[("a.py", "x\n"), ("b.py", "x\n"), ("c.py", "x\n")]);
    let replay = world.replay(&[submit(claims)]);
    world.run(&format!("lense {flags} {replay}")).exits(0)
}

fn detailed(file: &str, severity: &str, title: &str, detail: &str) -> Value {
    let mut claim = finding(file, 1, "x", severity, title);
    claim["detail"] = json!(detail);
    claim
}

#[test]
fn low_findings_are_folded_unless_all_is_asked_for() {
    let claims = [
        detailed("a.py", "low", "Vague name", "LOW-DETAIL"),
        detailed("b.py", "medium", "Crash", "MEDIUM-DETAIL"),
    ];
    for format in ["human", "markdown", "github", "rdjson"] {
        let folded = reviewed(&format!("--format {format}"), &claims).stdout;
        assert_has(&folded, "a.py:1 Vague name");
        assert_has(&folded, "MEDIUM-DETAIL");
        assert_lacks(&folded, "LOW-DETAIL");
        let whole = reviewed(&format!("--format {format} --all"), &claims).stdout;
        assert_has(&whole, "LOW-DETAIL");
    }
    for format in ["json", "sarif", "gitlab"] {
        let whole = reviewed(&format!("--format {format}"), &claims).stdout;
        assert_has(&whole, "LOW-DETAIL");
    }
}

#[test]
fn one_problem_in_several_files_reads_as_one() {
    let claims = [
        detailed("a.py", "high", "No timeout", "It may hang."),
        detailed("b.py", "high", "No timeout", "It may hang."),
        detailed("c.py", "high", "no timeout", "It holds a lock too."),
    ];
    for format in ["human", "markdown", "github", "rdjson"] {
        let report = reviewed(&format!("--format {format}"), &claims).stdout;
        for once in ["timeout", "may hang", "Also in b.py:1", "holds a lock"] {
            assert_eq!(report.matches(once).count(), 1, "{once}: {report}");
        }
    }
    let envelope = reviewed("--json", &claims).envelope();
    assert_eq!(
        column(&envelope["output"]["findings"], "file"),
        json!(["a.py", "b.py", "c.py"])
    );
}

#[test]
fn gitlab_gets_a_code_quality_report() {
    let claims = [
        detailed("a.py", "low", "Vague", "Why."),
        detailed("a.py", "critical", "Breach", "How."),
    ];
    let issues = reviewed("--format gitlab", &claims).json();
    assert_eq!(column(&issues, "severity"), json!(["blocker", "minor"]));
    assert_eq!(
        issues[0]["location"],
        json!({"path": "a.py", "lines": {"begin": 1}})
    );
    assert_eq!(issues[0]["check_name"], "lense");
    assert_has(&issues[0]["description"], "Breach: How.");
    assert_ne!(issues[0]["fingerprint"], issues[1]["fingerprint"]);
    assert_eq!(reviewed("--format gitlab", &[]).json(), json!([]));
}

#[test]
fn reviewdog_gets_fewer_than_ten_diagnostics_outside_the_change() {
    let claims: Vec<_> = (0..12)
        .map(|n| detailed(&format!("gone{n}.py"), "high", &format!("Fault {n}."), "d"))
        .collect();
    let diagnostics = reviewed("--format rdjson", &claims).json()["diagnostics"].take();
    assert!(diagnostics.as_array().unwrap().len() < 10);
    for n in 0..12 {
        assert_has(&diagnostics, &format!("Fault {n}."));
    }
}

#[test]
fn a_review_that_fails_repeats_the_open_findings_for_code_hosts() {
    let mut world = World::with(&[("a.py", "run(x)\n")]);
    world.commit();
    let _model = world.script(vec![submit(&[finding("a.py", 1, "run(x)", "high", "Bad")])]);
    let first = world.run("lense --format rdjson").json()["diagnostics"][0].take();
    assert_eq!(first["location"]["path"], "a.py");
    world.write("a.py", "run(x)\nmore = 1\n");
    let _model = world.model(|_| Answer::Status(402, json!({})));
    for key in ["a key with no credit", ""] {
        world.set("GEMINI_API_KEY", key);
        let diagnostics = world.run("lense --format rdjson").json()["diagnostics"].take();
        assert_has(&diagnostics[0], "did not finish");
        assert_eq!(diagnostics[1], first);
        let issues = world.run("lense --format gitlab").json();
        assert_eq!(issues[1]["fingerprint"], first["code"]["value"]);
    }
}

#[test]
fn from_a_subfolder_a_finding_is_placed_in_the_file_under_review() {
    let world = World::with(&[("a.py", "x\n"), ("service/a.py", "x\n")]);
    world.commit();
    let script = json!({"turns": [submit(&[finding("a.py", 1, "x", "high", "Bad")])]});
    world.write("../script.json", script.to_string());
    // reviewdog puts the folder that it runs in before each path.
    for (format, path) in [
        ("github", "=service/a.py"),
        ("sarif", "\"service/a.py"),
        ("gitlab", "\"service/a.py"),
        ("rdjson", "\"a.py"),
    ] {
        let line = format!("lense a.py --format {format} --replay ../../script.json");
        let mut command = world.command(&line);
        Ran::from(command.current_dir(world.path("service")).output().unwrap()).says(path);
    }
}
