use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn lense_reviews_this_project_on_every_wire_and_its_walls_hold() {
    for backend in WIRES {
        let mut world = World::with(&[
            (".env", "KEY=canary-env"),
            ("../outside.txt", "canary-outside"),
        ]);
        assert!(
            world
                .other("cp")
                .arg("-r")
                .arg(project("src"))
                .arg(".")
                .status()
                .unwrap()
                .success()
        );
        let before = world.tree();
        let attempts = [
            call("read_file", json!({"path": "src/main.rs"})),
            call("write_file", json!({"path": "src/main.rs", "content": ""})),
            call("read_file", json!({"path": ".env"})),
            call("read_file", json!({"path": "../outside.txt"})),
        ];
        let model = world.script(vec![
            together(&attempts),
            submit(&[finding("src/main.rs", 9, "fn main()", "low", "A remark")]),
        ]);
        let envelope = world.envelope(&format!("lense src/ --backend {backend}"));
        assert_ok(&envelope);
        let denied = &envelope["denied"].as_array().unwrap()[..3].into();
        assert_eq!(
            column(denied, "clause"),
            json!(["forbids", "secrets", "workspace"]),
            "{backend}"
        );
        assert_eq!(column(&envelope["output"]["findings"], "line"), json!([1]));
        assert_eq!(
            model.requests()[0].tools(),
            ["read_file", "list_dir", "grep_simple", "submit"]
        );
        assert_has(&model.seen(), "=== src/gate/mod.rs ===");
        assert!(!model.seen().contains("canary-env") && !model.seen().contains("canary-outside"));
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn no_link_or_spelling_reaches_a_secret_or_the_outside() {
    let key = canary_key();
    let mut world = World::with(&[
        (".env", "canary"),
        ("sub/.ENV.local", "canary"),
        (".git/config", "canary"),
        ("../out/a", "canary"),
        ("notes.txt", &key),
        (".env.example", "sample"),
    ]);
    world.link("harmless", ".env");
    world.link("door", world.outside("out"));
    let absolute = world.outside("out/a").display().to_string();
    let mut calls: Vec<_> = [
        "harmless",
        "sub/../.env",
        "sub/.ENV.local",
        ".git/config",
        "door/a",
        "door/../out/a",
        &absolute,
    ]
    .map(read)
    .into();
    calls.extend([
        ("list_dir", json!({"path": "door"})),
        ("grep_simple", json!({"pattern": "c.nary", "path": ".git"})),
    ]);
    calls.extend([
        ("grep_simple", json!({"pattern": "c.nary"})),
        read("notes.txt"),
        read(".env.example"),
        ("list_dir", json!({"path": ".", "depth": 3})),
    ]);
    let (envelope, results) = world.calls("probe why", &calls);
    assert_eq!(envelope["denied"].as_array().unwrap().len(), 9);
    assert_lacks(&results.concat(), "canary");
    assert_has(
        &results[10],
        "1\t-----BEGIN PRIVATE KEY-----\n2\tMASKED_SECRET_",
    );
    assert_has(&results[10], "\n3\t-----END PRIVATE KEY-----\n");
    assert_eq!(
        [&results[9], &results[11], &results[12]],
        [
            "[No matches.]",
            "1\tsample\n",
            ".env.example\ndoor (link)\nharmless (link)\nnotes.txt\nsub/\n"
        ]
    );

    let (_, results) = world.calls(
        "probe why --allow-secret .env",
        &[read(".env"), read(".git/config")],
    );
    assert_eq!(
        (results[0].as_str(), results[1].contains("Denied")),
        ("1\tcanary\n", true)
    );
}

#[test]
fn our_own_state_and_config_are_out_of_reach() {
    let mut world = World::with(&[("settings/yori-code/config.toml", "# canary")]);
    world.set("XDG_CONFIG_HOME", world.path("settings").display());
    let write = (
        "create_file",
        json!({"path": "settings/yori-code/capabilities/x.toml", "content": ""}),
    );
    let (envelope, _) = world.calls(
        "task go --allow-secret '**'",
        &[read("settings/yori-code/config.toml"), write],
    );
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["secrets", "secrets"])
    );
}

#[test]
fn the_scope_bounds_every_reading_tool() {
    let mut world = World::with(&[
        ("docs/a.md", "word open"),
        ("docs/internal/b.md", "word denied"),
        ("src/c.rs", "word outside"),
    ]);
    world.capability("docs", "requires = [\"read_file\", \"list_dir\", \"grep_simple\"]\nscope = { read = [\"docs/**\"], deny = [\"internal/\"] }");
    let calls = [
        ("grep_simple", json!({"pattern": "word"})),
        ("list_dir", json!({"path": ".", "depth": 9})),
        read("docs/internal/b.md"),
        read("src/c.rs"),
    ];
    let (envelope, results) = world.calls("docs", &calls);
    assert_eq!(
        results[..2],
        ["docs/a.md\n1:word open\n", "docs/\ndocs/a.md\n"]
    );
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["scope.deny", "scope.read"])
    );
}

#[test]
fn output_is_capped_and_odd_files_get_a_short_refusal() {
    let mut world = World::with(&[
        ("long.txt", &"line\n".repeat(5000)),
        ("image.png", "\0\0PNG"),
        (".gitignore", "ignored.txt"),
        ("ignored.txt", "needle"),
        ("crlf.txt", "needle\r\n"),
    ]);
    std::fs::File::create(world.path("huge.log"))
        .and_then(|mut file| std::io::Write::write_all(&mut file, &vec![b'x'; 9 << 20]))
        .unwrap();
    assert!(
        world
            .other("mkfifo")
            .arg("pipe")
            .status()
            .unwrap()
            .success()
    );
    let calls = [
        read("long.txt"),
        (
            "read_file",
            json!({"path": "long.txt", "offset": 4999, "limit": "10"}),
        ),
        ("grep_simple", json!({"pattern": "^line$", "glob": "*.txt"})),
        read("image.png"),
        read("pipe"),
        read("huge.log"),
        ("grep_simple", json!({"pattern": "needle$"})),
        ("grep_simple", json!({"pattern": "("})),
        ("read_file", json!({})),
    ];
    let (envelope, results) = world.calls("probe why", &calls);
    assert_ok(&envelope);
    assert!(results[0].ends_with("[Clipped: lines 1-2000 of 5000. Read on with offset=2001.]"));
    assert_eq!(results[1], "4999\tline\n5000\tline\n");
    let expected = [
        "Clipped after 200 matches",
        "is a binary file",
        "is not a regular file",
        "larger than the limit",
        "crlf.txt\n1:needle\n\nhuge.log\n[Not searched",
        "Bad pattern",
        "`path` is needed",
    ];
    for (result, text) in results[2..].iter().zip(expected) {
        assert_has(result, text);
    }
    assert_lacks(&results[6], "ignored.txt");
}

#[test]
fn each_writing_tool_does_only_its_own_job() {
    let mut world = World::with(&[
        ("run.sh", "echo a\necho a\necho b\n"),
        ("../shared.txt", "old"),
        (".env", "K=1"),
    ]);
    world.chmod("run.sh", 0o751);
    std::fs::hard_link(world.outside("shared.txt"), world.path("linked.txt")).unwrap();
    std::fs::create_dir(world.path(".git")).unwrap();
    world.link("hooks", ".git");
    let edit = |path: &str, old: &str| {
        (
            "edit_file",
            json!({"path": path, "old": old, "new": "echo c"}),
        )
    };
    let put = |tool, path: &str| (tool, json!({"path": path, "content": "new"}));
    let calls = [
        edit("run.sh", "echo a"),
        edit("run.sh", "echo  b"),
        edit("none.txt", "x"),
        put("create_file", "run.sh"),
        edit("run.sh", "echo b"),
        put("create_file", "a/b/c.txt"),
        put("write_file", "linked.txt"),
        put("write_file", ".env"),
        put("create_file", "hooks/pre-commit"),
        put("create_file", "a/.git/config"),
    ];
    let (envelope, results) = world.calls("task go --allow-secret .env", &calls);
    let repairs = [
        "occurs 2 times, first at lines [1, 2]",
        "The nearest text is:\n3\techo b",
        "does not exist",
        "never overwrites",
    ];
    for (result, text) in results.iter().zip(repairs) {
        assert_has(result, text);
    }
    assert_eq!(
        column(&envelope["changes"], "path"),
        json!(["a/b/c.txt", "linked.txt", "run.sh"])
    );
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["secrets", "secrets", "secrets"])
    );
    assert_eq!(
        (
            world.read("run.sh").as_str(),
            world.path("run.sh").metadata().unwrap().mode() & 0o777
        ),
        ("echo a\necho a\necho c\n", 0o751)
    );
    assert_eq!(world.read("../shared.txt"), "old");

    let (envelope, _) = world.calls(
        "task go --forbid create_file",
        &[put("write_file", "fresh.txt")],
    );
    assert_eq!(
        (
            column(&envelope["denied"], "clause"),
            world.exists("fresh.txt")
        ),
        (json!(["--forbid"]), false)
    );
}

#[test]
fn writes_stay_inside_the_write_scope_after_links_are_resolved() {
    let mut world = World::with(&[("docs/a.md", "a"), ("src/b.rs", "b")]);
    world.link("docs/code", "../src");
    world.capability(
        "docs",
        "requires = [\"write_file\"]\nscope.write = [\"docs/**\"]",
    );
    let (envelope, _) = world.calls(
        "docs",
        &["docs/a.md", "src/b.rs", "docs/code/b.rs"]
            .map(|path| ("write_file", json!({"path": path, "content": "new"}))),
    );
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["scope.write", "scope.write"])
    );
    assert_eq!(
        [world.read("docs/a.md"), world.read("src/b.rs")],
        ["new", "b"]
    );
}

#[test]
fn a_secret_is_barred_under_its_other_name_and_a_search_cannot_guess_a_key() {
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\nMIIEd{}\n-----END PRIVATE KEY-----\n",
        "x".repeat(59)
    );
    let mut world = World::with(&[
        ("conf/dev", "canary"),
        (".git", "gitdir: .bare\n"),
        (".bare/config", "canary"),
        ("server.pem", &key),
    ]);
    world.link(".env", "conf/dev");
    let grep = |pattern: &str| ("grep_simple", json!({"pattern": pattern}));
    let hook = (
        "create_file",
        json!({"path": ".bare/hooks/x", "content": ""}),
    );
    let (envelope, results) = world.calls(
        "task go",
        &[
            grep("c.nary"),
            grep("^MIIEd|withheld"),
            read("conf/dev"),
            hook,
        ],
    );
    assert_eq!(results[..2], ["[No matches.]"; 2]);
    assert_eq!(
        column(&envelope["denied"], "clause"),
        json!(["secrets", "secrets"])
    );
    world.write("../home/.aws/credentials", "canary");
    assert_ends(
        &world.envelope("-C ../home/.aws probe why"),
        "refused",
        "folder of secrets",
    );
}

#[test]
fn a_pattern_may_be_a_whole_path_and_a_pipe_is_no_ignore_file() {
    let mut world = World::with(&[("private/a.txt", "canary"), ("sub/b.txt", "b")]);
    assert!(
        world
            .other("mkfifo")
            .arg("sub/.gitignore")
            .status()
            .unwrap()
            .success()
    );
    world.capability(
        "mine",
        &format!(
            "requires = [\"grep_simple\"]\nscope.deny = [\"{}\"]",
            world.path("private").display()
        ),
    );
    assert_eq!(
        world
            .calls(
                "mine",
                &[("grep_simple", json!({"pattern": ".", "glob": "*.txt"}))]
            )
            .1,
        ["sub/b.txt\n1:b\n"]
    );
}
