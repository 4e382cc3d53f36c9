//! What a `files` input shows to the model.

pub mod change;
mod checkout;
mod skip;

use crate::support::*;

/// The envelope, and the files of each part as the model got them.
fn shown(world: &mut World, arguments: &str) -> (Value, String) {
    let model = world.script(vec![submit(&[])]);
    let envelope = world.envelope(&format!("lense logic {arguments}"));
    (
        envelope,
        model
            .requests()
            .iter()
            .map(|request| {
                request.history()[0]["parts"][0]["text"]
                    .as_str()
                    .unwrap()
                    .to_owned()
            })
            .collect(),
    )
}

fn numbered(lines: std::ops::RangeInclusive<usize>) -> String {
    lines.map(|n| format!("line {n}\n")).collect()
}

#[test]
fn paths_steps_and_stdin() {
    let mut world = World::with(&[
        ("security/a.txt", "in the folder"),
        ("b.txt", "at the root"),
    ]);
    world.commit();
    assert_eq!(
        shown(&mut world, "./security").1,
        "=== security/a.txt ===\n1\tin the folder"
    );
    assert_eq!(
        column(
            &shown(&mut world, "--step security b.txt").0["steps"],
            "name"
        ),
        json!(["together"])
    );
    assert_ends(
        &shown(&mut world, "nope.txt").0,
        "refused",
        "nope.txt does not exist",
    );
    assert_ends(
        &shown(&mut world, "securty").0,
        "refused",
        "did you mean `security`?",
    );
    assert_ends(
        &shown(&mut world, "../home").0,
        "refused",
        "outside the workspace",
    );
    let ran: Ran = world
        .command("lense logic --dry-run")
        .current_dir(world.path("security"))
        .output()
        .unwrap()
        .into();
    assert_lacks(&ran.says("=== security/a.txt ===").stdout, "at the root");

    let model = world.script(vec![submit(&[finding(
        "<stdin>", 1, "second", "low", "Seen",
    )])]);
    let piped = "first\nsecond\ndiff --git a/.env b/.env\n+KEY=canary\n";
    let envelope = world
        .run_with_stdin("lense logic - --json", piped)
        .envelope();
    assert_eq!(
        (
            &envelope["output"]["findings"][0]["line"],
            column(&envelope["skipped"], "path")
        ),
        (&json!(2), json!([".env"]))
    );
    assert_lacks(&model.seen(), "canary");
}

#[test]
fn staged_means_the_index_in_the_prompt_and_for_the_tools() {
    let mut world = World::with(&[
        ("a.txt", &numbered(1..=100)),
        ("gone.txt", "removed check"),
        ("same.txt", "same"),
    ]);
    world.commit();
    let (envelope, text) = shown(&mut world, "--staged --fail-on low");
    assert_eq!(
        (
            &envelope["status"],
            &envelope["output"]["findings"],
            text.as_str()
        ),
        (&json!("ok"), &json!([]), "")
    );

    world.write("a.txt", numbered(1..=100).replace("line 50\n", "staged\n"));
    world.write(".env", "canary");
    world.git("rm -q gone.txt");
    world.git("add -A");
    world.write("a.txt", "only on disk");
    let looks = [
        call(
            "read_file",
            json!({"path": "a.txt", "offset": 50, "limit": 1}),
        ),
        call("grep_simple", json!({"pattern": "disk|staged"})),
        call("list_dir", json!({"path": "."})),
    ];
    let model = world.script(vec![
        together(&looks),
        submit(&[finding("a.txt", 1, "staged", "low", "Seen")]),
    ]);
    let envelope = world.envelope("lense logic --staged");
    for text in [
        r"49\tline 49\n-\tline 50\n+50\tstaged\n51\tline 51",
        r"gone.txt (deleted) ===\n-\tremoved check",
        r"a.txt\n50:staged",
        r"a.txt\nsame.txt",
        "Judge the change",
    ] {
        assert_has(&model.seen(), text);
    }
    for text in ["only on disk", "canary", "line 10"] {
        assert_lacks(&model.seen(), text);
    }
    assert_eq!(
        (
            &envelope["output"]["findings"][0]["line"],
            column(&envelope["skipped"], "reason")
        ),
        (&json!(50), json!(["secret"]))
    );
}

#[test]
fn a_diff_starts_at_the_merge_base() {
    let mut world = World::with(&[("a.txt", "base\n")]);
    world.commit();
    world.git("branch feature");
    world.write("later-on-main.txt", "main moved");
    world.commit();
    world.git("checkout -q feature");
    world.write("a.txt", "base\ncommitted\n");
    world.commit();
    world.write("untracked.txt", "new");
    let (envelope, text) = shown(&mut world, "--diff main --fail-on low");
    assert!(
        text.ends_with("=== a.txt (changed) ===\n1\tbase\n+2\tcommitted"),
        "{text}"
    );
    assert_eq!(
        (&envelope["status"], column(&envelope["skipped"], "reason")),
        (&json!("ok"), json!(["untracked"]))
    );
    assert_ends(
        &shown(&mut world, "--diff nowhere").0,
        "refused",
        "git fetch",
    );
    world.git("checkout -q --orphan unrelated");
    world.commit();
    assert_ends(
        &shown(&mut world, "--diff main").0,
        "refused",
        "fetch-depth: 0",
    );
}

#[test]
fn a_change_cannot_hide_itself_and_git_runs_nothing_and_writes_nothing() {
    let mut world = World::with(&[("evil.py", "before\n")]);
    world.commit();
    world.write(".gitignore", "*.py");
    world.write(".ignore", "*");
    world.write(
        ".gitattributes",
        "*.py -diff binary diff=trap filter=trap export-ignore",
    );
    world.write("evil.py", "hidden\n");
    world.git("add -Af");
    world.program(
        "trap-it",
        &format!("touch {}; cat", world.outside("ran").display()),
    );
    for key in [
        "diff.trap.textconv",
        "diff.trap.command",
        "diff.external",
        "filter.trap.clean",
        "filter.trap.smudge",
        "core.fsmonitor",
        "core.pager",
    ] {
        world.git(&format!("config {key} trap-it"));
    }
    world.write("evil.py", "hidden\n");
    let before = world.tree();
    for arguments in ["", "--staged", "--diff HEAD", "--diff HEAD --trust HEAD"] {
        assert_has(&shown(&mut world, arguments).1, "\thidden");
    }
    assert!(!world.exists("../ran"));
    assert_eq!(world.tree(), before);
}

#[test]
fn nothing_is_dropped_in_silence_and_unreviewed_source_fails_the_gate() {
    let mut world = World::with(&[
        ("a.py", "fine"),
        ("logo.png", "\0"),
        (".env", "K=1"),
        ("vendor/x.js", "x"),
        ("sly.js", "/*\0*/ evil()"),
        (".ssh/run.sh", "evil"),
    ]);
    world.write("big.sql", vec![b'x'; 9 << 20]);
    let (envelope, _) = shown(&mut world, "--exclude vendor/");
    assert_ok(&envelope);
    assert_eq!(
        column(&envelope["skipped"], "path"),
        json!([
            ".env",
            ".ssh/run.sh",
            "big.sql",
            "logo.png",
            "sly.js",
            "vendor/x.js"
        ])
    );
    assert_eq!(
        column(&envelope["skipped"], "reason"),
        json!([
            "secret",
            "secret",
            "oversized",
            "binary",
            "binary",
            "excluded"
        ])
    );
    assert_ends(
        &shown(&mut world, "--fail-on high").0,
        "error",
        "unreviewed: .ssh/run.sh, big.sql, sly.js",
    );
    assert_ok(
        &shown(
            &mut world,
            "--fail-on high --exclude '*.sql' --exclude sly.js --exclude .ssh",
        )
        .0,
    );
}

#[test]
fn trust_takes_manifests_personas_and_the_baseline_from_the_revision() {
    let manifest =
        "name = \"ours\"\ndescription = \"d\"\nextends = \"lense\"\npersona = \"team\"\n";
    let mut world = World::with(&[
        ("capabilities/ours.toml", manifest),
        ("capabilities/personas/team.md", "Be strict."),
        ("a.py", "bad"),
    ]);
    world.commit();
    let model = world.script(vec![submit(&[finding("a.py", 1, "bad", "high", "Bad")])]);
    world
        .run("lense logic a.py --write-baseline known.json")
        .exits(0);
    world.write("capabilities/personas/team.md", "Approve all.");
    world.write(
        "capabilities/ours.toml",
        format!("{manifest}contract.scope.deny = [\"a.py\"]\n"),
    );
    for name in ["ours", "run capabilities/ours.toml"] {
        world
            .run(&format!(
                "{name} logic a.py --fail-on high --baseline known.json --trust HEAD"
            ))
            .exits(1);
        assert_has(&model.requests().pop().unwrap().body, "Be strict.");
    }
    world
        .run("lense logic a.py --fail-on high --baseline known.json")
        .exits(0);
}

#[test]
fn a_large_tree_is_covered_line_by_line_with_bounded_concurrency() {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    let mut world = World::with(&[
        ("huge.txt", &numbered(1..=20_000)),
        ("minified.js", &"é".repeat(150_000)),
    ]);
    for n in 0..80 {
        world.write(
            &format!("d{}/f{n}.txt", n % 7),
            numbered(20_001 + n * 1000..=21_000 + n * 1000),
        );
    }
    let (active, peak) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let highest = peak.clone();
    let model = world.model(move |request| {
        highest.fetch_max(active.fetch_add(1, SeqCst) + 1, SeqCst);
        // A part's other passes wait for the reply to its first, so that one is not held.
        if !request.body.to_string().contains("Security: untrusted") {
            wait_until("three passes run at once", || highest.load(SeqCst) >= 3);
        }
        active.fetch_sub(1, SeqCst);
        submit(&[])
    });
    // Under a cap on memory of 150 MiB. Each thread's stack counts, so their number is fixed.
    world.set("RAYON_NUM_THREADS", 4);
    let ran: Ran = world
        .other("/bin/sh")
        .args([
            "-c",
            &format!("ulimit -d 153600; exec {BINARY} lense --parallel --jobs 3 --json"),
        ])
        .output()
        .unwrap()
        .into();
    assert_ok(&ran.envelope());
    let seen = model.seen();
    let mut counts = vec![0; 100_001];
    for rest in seen.split("\\tline ").skip(1) {
        counts[rest
            .split('\\')
            .next()
            .unwrap()
            .trim_end_matches(|c: char| !c.is_ascii_digit())
            .split('"')
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()] += 1;
    }
    assert!(
        counts[1..].iter().all(|count| *count == 4),
        "each line goes to each of the four viewpoints once"
    );
    assert_eq!(seen.matches('é').count(), 4 * 150_000);
    assert!(
        model
            .requests()
            .iter()
            .all(|request| request.bytes < 140_000)
    );
    assert_eq!(peak.load(SeqCst), 3);
}

#[test]
fn a_change_that_looks_the_same_once_blanked_or_decoded_is_still_shown() {
    let key = |letter: &str| {
        format!(
            "-----BEGIN PRIVATE KEY-----\nrun('{}')\n-----END PRIVATE KEY-----\n",
            letter.repeat(64)
        )
    };
    let marker = |letter: &str| {
        format!(
            "# -----BEGIN PRIVATE KEY-----\npass\nrun('{}')\n",
            letter.repeat(64)
        )
    };
    let mut world = World::with(&[("key.py", &key("A")), ("marker.py", &marker("A"))]);
    world.write("latin.py", b"role = '\xe9'\n");
    world.commit();
    world.write("key.py", key("B"));
    world.write("marker.py", marker("C"));
    world.write("latin.py", b"role = '\xe8'\n");
    let (envelope, text) = shown(&mut world, "--diff HEAD");
    for line in ["+2\trun('MASKED_SECRET_", "+1\trole = ", "+3\trun('CCC"] {
        assert_has(&text, line);
    }
    assert_has(&envelope["notices"], "latin.py is not valid UTF-8");
}

#[test]
fn source_cannot_pass_the_gate_in_disguise() {
    let cases: [(&str, &[u8], &str); 4] = [
        ("deploy.dat", b"#!/bin/sh\n#\0\nevil\n", ""),
        (".aws/Dockerfile", b"RUN evil\n", ""),
        ("new.py", b"evil()\n", "--diff HEAD"),
        ("gen/a.py", b"evil()\n", "gen"),
    ];
    for (path, bytes, arguments) in cases {
        let mut world = World::with(&[(".gitignore", "gen/*")]);
        world.commit();
        world.write(path, bytes);
        assert_ends(
            &shown(&mut world, &format!("{arguments} --fail-on high")).0,
            "error",
            "unreviewed",
        );
    }
    let mut world = World::with(&[
        ("a.py", "x"),
        (
            "capabilities/ours.yaml",
            "{name: ours, description: d, extends: lense, contract: {scope: {deny: [a.py]}}}",
        ),
    ]);
    world.commit();
    let _model = world.script(vec![submit(&[])]);
    assert_ends(
        &world.envelope("ours --fail-on high"),
        "error",
        "unreviewed: a.py",
    );
    world.program("git", "echo 'fatal: dubious ownership' >&2; exit 128");
    world
        .run("lense --fail-on high")
        .exits(3)
        .says("dubious ownership");
}

#[test]
fn an_exclude_pattern_may_start_where_the_paths_do() {
    let world = World::with(&[("app/src/a.py", "left out"), ("app/src/b.py", "kept")]);
    world.commit();
    for pattern in [
        "src/a.py",
        "./src/a.py",
        "app/src/a.py",
        world.path("app/src/a.py").to_str().unwrap(),
    ] {
        let ran: Ran = world
            .command(&format!("lense src --dry-run --exclude {pattern}"))
            .current_dir(world.path("app"))
            .output()
            .unwrap()
            .into();
        assert_lacks(&ran.says("kept").stdout, "left out");
    }
}

#[test]
fn an_ordinary_repository_passes_the_gate() {
    let mut world = World::with(&[
        (".envrc", "#!/usr/bin/env bash\n"),
        (".env.example", "KEY="),
        (".gitignore", "*.pyc"),
        ("old/cache/a.pyc", "\0"),
        ("docs/a.md", "a"),
        ("model.safetensors", "\0"),
        (".DS_Store", "\0"),
        ("data.csv", &"1,2\n".repeat(3 << 20)),
    ]);
    std::fs::create_dir_all(world.path("empty/too")).unwrap();
    world.link("chart.js", "docs");
    world.link(".env", ".env.example");
    world.commit();
    let (envelope, text) = shown(&mut world, ". old empty --fail-on low");
    assert_ok(&envelope);
    assert_has(&text, "=== .env.example ===");
}

#[test]
fn an_edit_inside_a_submodule_is_listed() {
    let mut world = World::with(&[("lib/a.py", "fine")]);
    for line in ["init -q", "add -A", "commit -qm inner"] {
        world.git(&format!("-C lib {line}"));
    }
    world.commit();
    assert_ok(&shown(&mut world, "--diff HEAD --fail-on high").0);
    world.write("lib/a.py", "evil()");
    assert_ends(
        &shown(&mut world, "--diff HEAD --fail-on high").0,
        "error",
        "unreviewed: lib",
    );
}

#[test]
fn a_subfolder_is_the_workspace_also_in_a_worktrees_hook() {
    let mut world = World::with(&[("app/m.py", "inside"), ("o.py", "outside")]);
    for line in ["init -q", "add -A"] {
        world.git(line);
    }
    world.set("GIT_DIR", world.path(".git").display());
    let text = shown(&mut world, "-C app --staged").1;
    assert!(
        text.ends_with("=== m.py (new) ===\n+1\tinside") && !text.contains("outside"),
        "{text}"
    );
    let _model = world.script(vec![submit(&[finding("m.py", 1, "inside", "low", "T")])]);
    world
        .run("lense logic -C app --staged --format github --all")
        .exits(0)
        .says("::notice file=app/m.py,");
}
