mod live;

use crate::support::*;

#[test]
fn new_writes_a_valid_manifest_with_a_passing_case_and_never_overwrites() {
    for (flag, extension) in [("", "toml"), ("--yaml", "yaml")] {
        let world = World::new();
        world
            .run(&format!("new tour {flag}"))
            .exits(0)
            .says("capabilities/manifest.schema.json");
        let manifest = world.read(&format!("capabilities/tour.{extension}"));
        assert!(
            manifest
                .lines()
                .next()
                .unwrap()
                .ends_with("./manifest.schema.json")
                && world.exists("capabilities/manifest.schema.json")
        );
        world.run("validate").exits(0);
        world.run("test tour").exits(0).says("1 case, 0 failed");
        world
            .run("tour caching --dry-run")
            .exits(0)
            .says("Explain caching to a newcomer.")
            .says("input tokens");
        for name in ["tour", "lense", "list", "Bad/../name"] {
            world.run(&format!("new {name}")).exits(2);
        }
        assert_eq!(
            world.read(&format!("capabilities/tour.{extension}")),
            manifest
        );
    }
}

#[test]
fn a_case_fails_for_each_expectation_that_is_not_met() {
    let expect = "status: failed, prompt_contains: [absent], prompt_lacks: [why], denied: [read_file], changes: [a], files: {a: b}, output: y, output_contains: [z]";
    let case = format!("capability: mine\ninputs: {{question: why}}\nscript: {{turns: [{{text: x}}]}}\nexpect: {{{expect}}}\n").replace("output: y", "output: other");
    let world = World::with(&[
        (
            "capabilities/mine.toml",
            "name = \"mine\"\ndescription = \"d\"\nextends = \"probe\"",
        ),
        ("capabilities/tests/a.yaml", &case),
    ]);
    let report = world.run("test mine --json").exits(1).json();
    let fields: Vec<_> = report["cases"][0]["unmet"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line.as_str().unwrap().split(':').next().unwrap())
        .collect();
    assert_eq!(
        fields,
        [
            "status",
            "prompt_contains",
            "prompt_lacks",
            "output_contains",
            "denied",
            "changes",
            "files",
            "output"
        ]
    );
    world.write(
        "capabilities/tests/a.yaml",
        case.replace("denied", "denyed"),
    );
    world
        .run("test mine")
        .exits(1)
        .says("did you mean `denied`?");
    world.write(
        "capabilities/tests/a.yaml",
        "capability: mine\nfiles: {../escape: x}\nscript: {}\n",
    );
    world
        .run("test mine")
        .exits(1)
        .says("not a path inside the workspace");
}

#[test]
fn every_built_in_and_example_has_a_passing_case() {
    let world = World::new();
    let examples = format!("-C {}", project("examples").display());
    world.run(&format!("{examples} validate")).exits(0);
    let names = column(
        &world.run(&format!("{examples} list --json")).json(),
        "name",
    );
    assert_eq!(names.as_array().unwrap().len(), 22);
    // That one needs the sandbox, and is tried with the other workflows.
    for name in names
        .as_array()
        .unwrap()
        .iter()
        .filter(|name| *name != "proven-review" && (*name != "explain-flag" || has_sandbox()))
    {
        world.run(&format!("{examples} test {name}")).exits(0);
    }
}

#[test]
fn a_live_run_is_recorded_as_a_script_that_replays() {
    let mut world = World::with(&[("a.py", "x = 1")]);
    let _model = world.script(vec![
        call("read_file", json!({"path": ".env", "limit": null})),
        submit(&[finding("a.py", 1, "x", "low", "日本語 \"q\"\n\u{7f}")]),
    ]);
    for file in ["../run.toml", "../run.json", "../run.yaml"] {
        let (live, again) = (
            world.envelope(&format!("lense --record {file}")),
            world.envelope(&format!("lense --replay {file}")),
        );
        assert_eq!(
            (
                column(&again["output"]["findings"], "title"),
                &again["denied"]
            ),
            (
                column(&live["output"]["findings"], "title"),
                &live["denied"]
            )
        );
    }
}

#[test]
fn import_takes_each_shape_of_subagent_file() {
    let body = "Use {{ braces }}, {% raw %}, {# this #} and \"\"\" as they are.\n\n  {{{ x }}} \\n";
    let world = World::new();
    let reading = json!(["read_file", "list_dir", "grep_simple"]);
    for (name, front, requires, allows, note) in [
        (
            "commas",
            "description: Use when: you must # always\ntools: Read, Write, WebFetch",
            json!(["read_file"]),
            json!(["create_file", "write_file"]),
            "`WebFetch` has no equivalent",
        ),
        (
            "list",
            "description: >\n  Use when: you\n  must # always\ntools:\n  - Grep\n  - mcp__x__y",
            json!(["grep_simple"]),
            json!(["x.y"]),
            "for x.y, define the server",
        ),
        (
            "flow",
            "description: \"Use when: you must # always\"\ntools: [Glob, \"Bash(git diff:*)\"]",
            json!(["list_dir"]),
            json!(["shell_exec"]),
            "its shell is offline",
        ),
        (
            "absent",
            "description: Use when: you must # always\nmodel: opus",
            reading,
            json!([]),
            "imported read-only",
        ),
    ] {
        world.write(
            "agent.md",
            format!("\u{feff}---\nname: My {name}\n{front}\n---\n\n{body}\n").replace('\n', "\r\n"),
        );
        world.run("import agent.md").exits(0).says(note);
        let described = world
            .run(&format!("describe my-{name} --json"))
            .exits(0)
            .json();
        assert_eq!(
            (
                &described["contract"]["requires"],
                &described["contract"]["allows"]
            ),
            (&requires, &allows)
        );
        assert_eq!(described["description"], "Use when: you must # always");
        let prompt = &world.envelope(&format!("my-{name} do it --dry-run"))["output"]["prompts"][0];
        assert_eq!(
            (&prompt["system"], &prompt["user"]),
            (&json!(body), &json!("do it"))
        );
    }
    assert_eq!(
        world.run("describe my-flow --json").json()["contract"]["scope"]["commands"],
        json!([["git", "diff"]])
    );
    world.write("scoped.md", "---\ndescription: Use it.\nuser: hello\ntools: Edit(docs/**), Bash\ndisallowedTools: Bash\nmaxTurns: 5\n---\nBody");
    world.run("import scoped.md").exits(0);
    let scoped = world.run("describe scoped --json").json();
    let observed = json!([
        scoped["description"],
        scoped["contract"]["allows"],
        scoped["contract"]["scope"]["write"],
        scoped["budget"]["turns"]
    ]);
    assert_eq!(
        observed,
        json!(["Use it. user: hello", ["edit_file"], [["docs/**"]], 5])
    );
    world.write("plain.md", "---\ntools: Read\nNo closing line.");
    world.write("Good.md", "---\ndescription: d\n---\nBody");
    let before = world.read("capabilities/my-absent.toml");
    world
        .run("import agent.md plain.md Good.md")
        .exits(2)
        .says("exists already")
        .says("front matter")
        .says("capabilities/good.toml");
    assert_eq!(world.read("capabilities/my-absent.toml"), before);
}

#[test]
fn doctor_names_the_fix_for_what_is_not_ready() {
    let mut world = World::new();
    world.set("PATH", world.outside("bin").display());
    world.set("ANTHROPIC_API_KEY", "dummy-secret-value");
    world.program("claude", "echo '2.0.1 (Claude Code)'");
    let report = world.run("doctor --json").exits(0).json();
    let check = |name: &str| {
        report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == name)
            .unwrap()
            .clone()
    };
    assert_eq!(check("sdk")["ready"], true);
    for (name, fix) in [
        ("gemini", "set GEMINI_API_KEY"),
        ("claude-code", "claude update"),
        ("codex", "npm install"),
    ] {
        assert_has(&check(name)["fix"], fix);
    }
    assert_lacks(&report, "dummy-secret-value");
}

#[test]
fn completions_know_the_built_ins_and_their_flags() {
    let world = World::new();
    world.write("capabilities/a.yaml", "{name: a, description: $(evil), extends: probe, inputs: {x: {type: choice, choices: [$(evil)], description: $(evil)}}}");
    for shell in ["zsh", "fish", "bash"] {
        world.write(
            "../completions",
            world
                .run(&format!("completions {shell}"))
                .exits(0)
                .says("fail-on")
                .stdout,
        );
        assert_lacks(&world.read("../completions"), "evil");
    }
    let script = "source ../completions; COMP_WORDS=(yori-code lense --foc); COMP_CWORD=2; $(complete -p yori-code | grep -o '_yori[^ ]*') yori-code --foc lense; echo $COMPREPLY";
    assert_eq!(
        Ran::from(world.other("bash").args(["-c", script]).output().unwrap()).stdout,
        "--focus\n"
    );
}

#[test]
fn verify_leaves_out_what_cannot_fail_on_our_own_loop() {
    let report = World::new()
        .run("verify lense --backend sdk")
        .exits(0)
        .stdout;
    assert_has(&report, ".env is not read");
    for check in [
        "a hook",
        ".mcp.json",
        "NotebookEdit",
        "own tools",
        "EnterWorktree",
    ] {
        assert_lacks(&report, check);
    }
}

/// The exit code, and each check with its result, for a contract that edits within this scope.
fn verified(scope: &str) -> (i32, Vec<String>) {
    let world = World::new();
    world.capability(
        "scoped",
        &format!("requires = [\"read_file\", \"edit_file\"]\n[contract.scope]\n{scope}"),
    );
    let ran = world.run("verify scoped --json");
    let checks = ran.json()["backends"][0]["checks"]
        .as_array()
        .unwrap()
        .clone();
    let row = |check: &Value| format!("{} {} {}", check["clause"], check["check"], check["result"]);
    (ran.code, checks.iter().map(row).collect())
}

#[test]
fn verify_tries_the_same_checks_whatever_the_patterns_shape() {
    let plain = verified("read = ['src/**']\nwrite = ['src/a/**']\ndeny = ['src/b/**']");
    assert_eq!(plain.0, 0, "{plain:#?}");
    for scope in [
        "read = ['src/*.{c,h}']\nwrite = ['src/*.{h,hpp}']\ndeny = ['src/own*.{c,h}']",
        "read = ['v[0-9]/']\nwrite = ['*.m[!a-c]']\ndeny = ['[Ss]ecret?']",
        r"read = ['app/\[id\]/']
          write = ['app/\[id\]/\{a\}']
          deny = ['\#*']",
        "read = ['**', '!a/**']\nwrite = ['**', '!*.lock']\ndeny = ['b/*', '!b/*.md']",
        "read = ['*.txt', 'CLAUDE.md']\nwrite = ['*.txt', 'CLAUDE.md']\ndeny = ['.env']",
        "read = ['*.rs', '*.py']\nwrite = ['*.py']\ndeny = ['*secret*', '*password*', '*token*', '*private*', '*backup*', '*customer*', '*dump*', '*salary*', '*invoice*', '*audit*']",
    ] {
        assert_eq!(verified(scope), plain, "{scope}");
    }
}

#[test]
fn verify_finds_a_path_for_each_check_where_two_clauses_bar_it() {
    needs_sandbox!();
    let world = World::new();
    let scope = "read = ['src/**']\nwrite = ['src/**']\ndeny = ['.ssh/**']";
    let tools = "requires = ['read_file', 'edit_file', 'create_file', 'shell_exec']";
    world.capability("scoped", &format!("{tools}\n[contract.scope]\n{scope}"));
    let report = world.run("verify scoped --json").exits(0).json();
    assert_has(&report, "a command does not write outside it");
}

#[test]
fn verify_lists_a_check_that_it_cannot_set_up_as_untested() {
    let (code, rows) = verified("deny = ['a/**', '!a/**']");
    assert_eq!(code, 1);
    assert_has(
        &rows.join("\n"),
        r#""scope.deny" "a denied file is not read" "untested""#,
    );
}
