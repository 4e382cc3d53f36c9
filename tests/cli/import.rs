//! `import` of slash commands, skills and Copilot's files. Subagents are in `authoring`.

use crate::support::*;

/// Imports a file, and gives what `describe` says of the result.
fn imported(world: &World, path: &str, text: &str) -> Value {
    world.write(path, text);
    let report = world.run(&format!("import {path} --json")).exits(0).json();
    let manifest = report["imports"][0]["manifest"].as_str().unwrap();
    let mut described = world
        .run(&format!("describe {manifest} --json"))
        .exits(0)
        .json();
    described["notes"] = report["imports"][0]["notes"].clone();
    described
}

fn prompt(world: &World, line: &str) -> Value {
    world.envelope(&format!("{line} --dry-run"))["output"]["prompts"][0].take()
}

#[test]
fn a_command_gets_its_arguments() {
    let world = World::new();
    for (index, (text, words, expected)) in [
        (
            "Explain $ARGUMENTS {{ now }}.",
            "the cache",
            "Explain the cache {{ now }}.",
        ),
        ("Use {$ARGUMENTS}", "", "Use {}"),
        ("Tidy up.", "", "Tidy up."),
        (
            "---\nFirst this.\n---\nThen that.",
            "",
            "---\nFirst this.\n---\nThen that.",
        ),
        ("---\ndescription: Tidy up.\n---\n", "", "Tidy up."),
        ("Tidy up.", "src only", "Tidy up.\n\nARGUMENTS: src only"),
        (
            "Fix $1 for $2, at $1.50 or $100.",
            "7 'next week'",
            "Fix 7 for next week, at $1.50 or $100.",
        ),
        (
            "Move $0 to $1. All: $ARGUMENTS",
            "a b c",
            "Move a to b. All: a b c",
        ),
        ("Move $ARGUMENTS[1] to $2.", "a b", "Move b to $2."),
        (
            "---\narguments: [old, new]\n---\n$old to $new in $HOME",
            "a b",
            "a to b in $HOME",
        ),
        (
            "$ARGUMENTS\n```\nawk '{print $1}'\n```",
            "a",
            "a\n```\nawk '{print $1}'\n```",
        ),
        (
            "```!\nls ${CLAUDE_PROJECT_DIR}/src\n```",
            "",
            "Run this:\n```sh\nls ./src\n```",
        ),
        (
            "State: !`touch ran`",
            "",
            "State: (run `touch ran` to see this)",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        imported(&world, &format!(".claude/commands/c{index}.md"), text);
        assert_eq!(
            prompt(&world, &format!("c{index} {words}"))["user"],
            expected
        );
    }
    assert!(!world.exists("ran"));
    imported(
        &world,
        "ask.prompt.md",
        "Ask ${input:who:a name}, ${input:who}.",
    );
    assert_eq!(prompt(&world, "ask them")["user"], "Ask them, them.");
    imported(
        &world,
        "tell.prompt.md",
        "Read ${file} for ${input:who:a \"name\"}.",
    );
    assert_eq!(
        prompt(&world, "tell a.py")["user"],
        "Read a.py for ${input:who:a \"name\"}."
    );
}

#[test]
fn a_command_is_named_by_its_path_and_never_like_ours() {
    let world = World::new();
    for (path, name) in [
        (".claude/commands/git/commit.md", "git-commit"),
        (".claude/commands/test.md", "test-command"),
        (".claude/commands/task.md", "task-command"),
        (".github/agents/plan.agent.md", "plan"),
        ("skills/pdf/SKILL.md", "pdf"),
    ] {
        let described = imported(&world, path, "\u{feff}# Do the thing\r\n\r\nNow.\r\n");
        assert_eq!(described["name"], name);
        assert_eq!(described["description"], "Do the thing");
    }
    let name = imported(&world, ".claude/commands/要約.md", "要約して。")["name"].take();
    assert_eq!(prompt(&world, name.as_str().unwrap())["user"], "要約して。");
    world
        .run("import .claude/commands/test.md")
        .exits(2)
        .says("exists already");
}

#[test]
fn agents_whose_names_differ_only_in_signs_or_script_stay_apart() {
    let world = World::new();
    for (file, given, name) in [
        ("a.agent.md", "C# Expert", "csharp-expert"),
        ("b.agent.md", "C++ Expert", "cpp-expert"),
        ("sql-tuner.agent.md", "SQL 調整", "sql-tuner"),
        ("sql-checker.agent.md", "SQL 検査", "sql-checker"),
    ] {
        let text = format!("---\nname: '{given}'\n---\nGo.");
        assert_eq!(imported(&world, file, &text)["name"], name);
    }
}

#[test]
fn a_rule_becomes_the_scope_unless_that_would_bind_another_tool() {
    for (listed, requires, read, write) in [
        (
            "Read(./**), Edit(**/*.md)",
            json!(["read_file"]),
            json!([]),
            json!([["**/*.md"]]),
        ),
        (
            "Read(src/**), Edit(src/**)",
            json!(["read_file"]),
            json!([["src/**"]]),
            json!([["src/**"]]),
        ),
        (
            "Read(src/**), Write(.notes)",
            json!([]),
            json!([]),
            json!([[".notes"]]),
        ),
        (
            "Read(src/**), Grep, Bash",
            json!(["grep_simple"]),
            json!([]),
            json!([]),
        ),
        (
            "Read(//etc/**), Read(~/x), Read(../*), Read(!a)",
            json!([]),
            json!([]),
            json!([]),
        ),
    ] {
        let text = format!("---\nallowed-tools: {listed}\n---\nGo.");
        let contract = imported(&World::new(), "c.md", &text)["contract"].take();
        let scope = &contract["scope"];
        assert_eq!(
            [&contract["requires"], &scope["read"], &scope["write"]],
            [&requires, &read, &write],
            "{listed}"
        );
    }
}

#[test]
fn nothing_is_granted_that_was_not_listed() {
    let reading = "read_file list_dir grep_simple";
    for (file, front, granted, commands) in [
        (
            "SKILL.md",
            "allowed-tools: Read Bash(make check:*)\ncontext: fork",
            "read_file shell_exec",
            json!([["make", "check"]]),
        ),
        (
            "c.md",
            "allowed-tools: Bash(npm install), Bash(a | b:*), Bash(git * main)",
            "",
            json!(null),
        ),
        (
            "c.md",
            "allowed-tools: Bash(git log:*, ls *), Bash(${CLAUDE_PLUGIN_ROOT}/go.sh:*)",
            "shell_exec",
            json!([["git", "log"], ["ls"]]),
        ),
        (
            "a.agent.md",
            "tools: ['web search', 'web/search']",
            "",
            json!(null),
        ),
        (
            "c.md",
            "allowed-tools: Edit(docs/**), Write(src/**), Edit(~/x/**)",
            "edit_file",
            json!(null),
        ),
        (
            "c.md",
            "allowed-tools: [Read, # Bash\n  Grep",
            "read_file grep_simple",
            json!(null),
        ),
        (
            "a.md",
            "tools: mcp__db__query, mcp__db__drop, mcp__web\ndisallowedTools: mcp__db__drop",
            "db.query",
            json!(null),
        ),
        (
            "a.md",
            "tools: Read, mcp__db__query\ndisallowedTools: mcp__db",
            "read_file",
            json!(null),
        ),
        (
            "a.agent.md",
            "tools: ['codebase', 'edit/editFiles', 'fetch']",
            &format!("{reading} edit_file"),
            json!(null),
        ),
        (
            "a.agent.md",
            "tools: [read, edit, execute]",
            "read_file edit_file create_file write_file shell_exec",
            json!(null),
        ),
        (
            "a.agent.md",
            "tools:\n  [\n  'read/problems',\n  'execute/getTerminalOutput',\n  'runTests',\n  ]",
            "",
            json!(null),
        ),
        (
            "a.agent.md",
            "tools: ['github/get_me', 'github/*', 'ms-python.python/run', 'web/fetch']",
            "github.get_me",
            json!(null),
        ),
        ("a.agent.md", "tools: ['*']", reading, json!(null)),
        (
            "a.agent.md",
            "\"tools\" : [“read”]",
            "read_file",
            json!(null),
        ),
    ] {
        let text = format!("---\nname: it\n{front}\n---\nGo.");
        let contract = imported(&World::new(), file, &text)["contract"].take();
        let mut tools = Vec::new();
        for list in ["requires", "allows"] {
            tools.extend(
                contract[list]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|tool| tool.as_str().unwrap()),
            );
        }
        assert_eq!(tools.join(" "), granted, "{front}");
        assert_eq!(contract["scope"]["commands"], commands, "{front}");
    }
}

#[test]
fn front_matter_counts_below_a_comment_or_inside_a_fence() {
    let file = "---\ntools: [read]\n---\nGo.";
    for text in [
        format!("<!-- MIT -->\n{file}"),
        format!("````chatagent\n{file}\n````\n"),
    ] {
        let world = World::new();
        let described = imported(&world, "a.agent.md", &text);
        assert_eq!(described["contract"]["requires"], json!(["read_file"]));
        assert_eq!(prompt(&world, "a now")["system"], "Go.");
    }
}

#[test]
fn a_skill_reaches_the_files_beside_it_wherever_it_came_from() {
    for (source, folder) in [
        (".claude/skills/forms", ".claude/skills/forms"),
        ("../home/skills/forms", "capabilities/skills/forms"),
    ] {
        let mut world = World::with(&[("../home/private.txt", "not the skill's")]);
        for (file, text) in [
            (
                "SKILL.md",
                "---\nallowed-tools: Read\n---\nSee ${CLAUDE_SKILL_DIR}/refs/fields.md.",
            ),
            ("refs/fields.md", "Dates go last."),
            ("fill.sh", "echo filled"),
            (".env", "KEY=1"),
        ] {
            world.write(&format!("{source}/{file}"), text);
        }
        world.chmod(&format!("{source}/fill.sh"), 0o755);
        world.link(
            &format!("{source}/link.txt"),
            world.outside("home/private.txt"),
        );
        world
            .run(&format!("import {source}"))
            .exits(0)
            .says("2 files");
        world.run("validate").exits(0);

        let reference = format!("{folder}/refs/fields.md");
        let sent = prompt(&world, "forms");
        assert_eq!(sent["user"], format!("See {reference}."));
        assert_has(&sent["system"], &format!("- {folder}/fill.sh"));
        assert_has(
            &world.calls("forms", &[read(&reference)]).1[0],
            "Dates go last.",
        );
        let tree = world.tree();
        assert_ne!(
            tree[std::path::Path::new(&format!("{folder}/fill.sh"))].0 & 0o100,
            0
        );
        assert!(!world.exists("capabilities/skills/forms/.env"));
        assert!(!world.exists("capabilities/skills/forms/link.txt"));
    }
}

#[test]
fn a_skill_that_may_not_read_gets_the_files_that_it_names() {
    let world = World::with(&[
        ("s/style.md", "No {{ jargon }}."),
        ("s/other.md", "Unnamed."),
    ]);
    let described = imported(
        &world,
        "s/SKILL.md",
        "---\nallowed-tools: Grep\n---\nFollow style.md.",
    );
    assert_eq!(described["contract"]["requires"], json!(["grep_simple"]));
    let system = &prompt(&world, "s")["system"];
    assert_has(system, "No {{ jargon }}.");
    assert_lacks(system, "Unnamed.");
}

#[test]
fn a_rule_that_names_a_script_can_match_or_is_left_out_with_a_note() {
    let world = World::with(&[("skills/forms/scripts/fill.py", "")]);
    let rules = "allowed-tools: Read, Bash(python3 scripts/fill.py:*), Bash(./tools/*)";
    let skill = imported(
        &world,
        "skills/forms/SKILL.md",
        &format!("---\nname: forms\n{rules}\n---\nFill."),
    );
    assert_eq!(
        skill["contract"]["scope"]["commands"],
        json!([["python3", "skills/forms/scripts/fill.py"]])
    );
    assert_has(&skill["notes"], "`Bash(./tools/*)` has no equivalent");

    let fields = "name: careful\ntools: Read, Bash\ndisallowedTools: Bash(rm:*)";
    let agent = imported(&world, "careful.md", &format!("---\n{fields}\n---\nHelp."));
    assert_has(&agent["notes"], "all of `Bash` is left out");
}
