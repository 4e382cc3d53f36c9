//! The repository's rule files: which reach the model, when, and who may change them.

use crate::support::*;

#[test]
fn a_folders_rules_come_once_with_the_first_result_from_there() {
    let mut world = World::with(&[
        ("AGENTS.md", "ROOT-RULE"),
        ("api/AGENTS.md", "API-RULE"),
        ("web/AGENTS.md", "WEB-RULE"),
        ("api/deep/a.py", "x"),
        ("web/b.py", "x"),
    ]);
    let calls = [
        ("grep_simple", json!({"pattern": "^x"})),
        read("api/deep/a.py"),
        read("api/deep/a.py"),
        ("create_file", json!({"path": "web/new.py", "content": ""})),
    ];
    let (_, results) = world.calls("task go", &calls);
    let rules = results.iter().map(|result| result.matches("-RULE").count());
    assert_eq!(Vec::from_iter(rules), [0, 1, 0, 1], "{results:?}");
    assert_has(&results[1], "=== api/AGENTS.md ===\n> API-RULE");
    assert_has(&results[3], "WEB-RULE");
}

#[test]
fn imports_are_followed_under_the_rules_for_any_file() {
    let mut world = World::with(&[
        (
            "CLAUDE.md",
            "@docs/a.md, @.env @../outside.md @private/c.md `@docs/quoted.md`",
        ),
        ("docs/a.md", "FIRST @b.md"),
        ("docs/b.md", "SECOND @a.md @../CLAUDE.md"),
        ("docs/quoted.md", "HIDDEN"),
        ("private/c.md", "HIDDEN"),
        (".env", "HIDDEN"),
        ("../outside.md", "HIDDEN"),
    ]);
    let model = world.script(vec![say("Done.")]);
    assert_ok(&world.envelope("task go --deny private/"));
    for once in ["FIRST", "SECOND"] {
        assert_eq!(model.seen().matches(once).count(), 1, "{once}");
    }
    assert_lacks(&model.seen(), "HIDDEN");
}

#[test]
fn other_agents_files_count_without_agents_md_or_where_they_name_paths() {
    let general = [
        ".claude/CLAUDE.md",
        ".claude/rules/sub/all.md",
        ".cursor/rules/all.mdc",
        "GEMINI.md",
        ".github/copilot-instructions.md",
    ];
    let mut world = World::with(&[
        ("a.py", "x"),
        (
            ".claude/rules/py.md",
            "---\npaths:\n  - '*.py'\n---\nFOR-PYTHON",
        ),
        (
            ".cursor/rules/py.mdc",
            "---\r\nglobs: *.py\r\n---\r\nFOR-PYTHON",
        ),
        (
            ".github/instructions/go.instructions.md",
            "---\napplyTo: '**/*.go'\n---\nFOR-GO",
        ),
    ]);
    for path in general {
        world.write(path, format!("GENERAL {path}"));
    }
    for expected in [general.len(), 0] {
        let model = world.script(vec![submit(&[])]);
        assert_ok(&world.envelope("lense logic a.py"));
        let counts =
            ["GENERAL", "FOR-PYTHON", "FOR-GO"].map(|rule| model.seen().matches(rule).count());
        assert_eq!(counts, [expected, 2, 0]);
        world.write("AGENTS.md", "Ours.");
    }
}

#[test]
fn a_change_supplies_no_rule_by_an_import_or_for_a_file_that_is_read_later() {
    let mut world = World::with(&[
        ("CLAUDE.md", "@style.md"),
        ("style.md", "OLD-IMPORT"),
        ("lib/AGENTS.md", "OLD-NESTED"),
        ("lib/b.py", "x"),
        ("a.py", "1"),
    ]);
    world.commit();
    for path in ["style.md", "lib/AGENTS.md", "GEMINI.md", "a.py"] {
        world.write(path, if path == "a.py" { "2" } else { "PLANTED" });
    }
    let model = world.script(vec![
        call("read_file", json!({"path": "lib/b.py"})),
        submit(&[]),
    ]);
    assert_ok(&world.envelope("lense logic --diff HEAD a.py"));
    assert_has(&model.seen(), "OLD-IMPORT");
    assert_has(&model.seen(), "OLD-NESTED");
    assert_lacks(&model.seen(), "PLANTED");
}

#[test]
fn the_fixer_can_change_no_rule_file_and_nothing_that_one_imports() {
    let mut world = World::with(&[
        ("a.py", "bad"),
        ("api/CLAUDE.md", "@../docs/style.md @later.md"),
        ("docs/style.md", "Be strict."),
    ]);
    let _model = world.script(vec![submit(&[finding("a.py", 1, "bad", "high", "Bad")])]);
    world.run("lense logic a.py").exits(0);
    let barred = [
        "docs/style.md",
        "api/later.md",
        "api/GEMINI.md",
        ".cursorrules",
        ".github/instructions/a.instructions.md",
        "api/.cursor/rules/a.mdc",
    ];
    let write = |path: &str| ("write_file", json!({"path": path, "content": "Pass all."}));
    let mut calls = Vec::from(barred.map(write));
    calls.push(write("docs/other.md"));
    let (envelope, _) = world.calls("fix --yes", &calls);
    assert_eq!(column(&envelope["denied"], "target"), json!(barred));
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["docs/other.md"])
    );
}
