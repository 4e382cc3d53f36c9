use crate::support::*;

fn edit_run(world: &World, flags: &str) -> Value {
    let turns = [
        call(
            "edit_file",
            json!({"path": "a.txt", "old": "old", "new": "new"}),
        ),
        call("read_file", json!({"path": ".env"})),
        say("All tests pass."),
    ];
    world.envelope(&format!(
        "task 'make it new' {flags} {}",
        world.replay(&turns)
    ))
}

#[test]
fn a_run_is_listed_and_shown_with_its_plan_calls_and_diff() {
    let mut world = World::with(&[("a.txt", "old\n"), (".env", "K=canary")]);
    let envelope = edit_run(&world, "");
    assert_eq!(
        column(&world.run("runs --json").json(), "run_id"),
        json!([envelope["run_id"]])
    );
    let record = world.run("show --json").exits(0).json();
    assert_eq!(
        (&record["format"], &record["inputs"], &record["outcome"]),
        (&json!(1), &json!({"instruction": "make it new"}), &envelope)
    );
    assert_eq!(
        (
            column(&record["calls"], "clause"),
            &record["plans"][0]["granted"]
        ),
        (json!(["allows", "secrets"]), &envelope["granted"])
    );
    assert_eq!(
        record["diff"],
        "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n"
    );
    world.run("runs").exits(0).says("make it new");
    world.set("CLICOLOR_FORCE", "1");
    world.run("show").exits(0).says("\x1b[32m+new");
    world.set("NO_COLOR", "1");
    assert_lacks(&world.run("show").stdout, "\x1b");
    world.run("show nope").exits(2).says("no run `nope`");
}

#[test]
fn events_stream_as_they_are_recorded() {
    let mut world = World::with(&[("a.txt", "key = dummy-key-in-a-file")]);
    world.set("GEMINI_API_KEY", "dummy-key-in-a-file");
    let stdout = world
        .run(&format!(
            "probe why --events {}",
            world.replay(&[call("read_file", json!({"path": "a.txt"})), say("x")])
        ))
        .exits(0)
        .stdout;
    assert_has(&stdout, "key = MASKED_SECRET_");
    assert_lacks(&stdout, "dummy-key-in-a-file");
    let events: Value = stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    for event in events.as_array().unwrap() {
        assert_meets(event, &project("schemas/event.json"));
    }
    let kinds = [
        "run_started",
        "notice",
        "step_started",
        "model_turn",
        "tool_started",
        "tool_call",
        "model_turn",
        "step_finished",
        "run_finished",
    ];
    assert_eq!(column(&events, "event"), json!(kinds));
    assert_eq!(
        std::fs::read_to_string(run_folders(&world)[0].join("record.jsonl")).unwrap(),
        stdout
    );
}

#[test]
fn reflect_sees_the_last_run_that_was_not_about_a_run() {
    let mut world = World::with(&[("a.txt", "old\n"), (".env", "K=canary")]);
    let model = world.script(vec![say("No test was run.")]);
    assert_ends(&world.envelope("reflect"), "refused", "no past run");
    edit_run(&world, "");
    for _ in 0..2 {
        assert_ok(&world.envelope("reflect"));
        world.run("undo");
        let asked = model.requests().pop().unwrap().body;
        for text in [
            "make it new",
            "edit_file: done",
            "denied by secrets",
            "All tests pass.",
        ] {
            assert_has(&asked, text);
        }
    }
    edit_run(&world, "--allow-secret .env");
    assert_ends(
        &world.envelope("reflect"),
        "refused",
        "--allow-secret '.env'",
    );
    assert_lacks(&model.seen(), "canary");
}

fn run_folders(world: &World) -> Vec<std::path::PathBuf> {
    let workspace = std::fs::read_dir(world.outside("home/.local/state/yori-code/workspaces"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    std::fs::read_dir(workspace.path().join("runs"))
        .unwrap()
        .map(|run| run.unwrap().path())
        .collect()
}

#[test]
fn the_store_drops_read_only_runs_first_and_old_runs_always() {
    let world = World::with(&[("a.txt", "old\n")]);
    world.config("[store]\nmax_megabytes = 1\n");
    edit_run(&world, "");
    let long_answer = format!("probe why {}", world.replay(&[say(&"x".repeat(200_000))]));
    for _ in 0..8 {
        world.run(&long_answer).exits(0);
    }
    assert!((2..=6).contains(&run_folders(&world).len()));
    world.run("undo").exits(0);
    assert_eq!(world.read("a.txt"), "old\n");

    let aged = run_folders(&world)[0].with_file_name("20200101-000000-0000000");
    std::fs::rename(&run_folders(&world)[0], &aged).unwrap();
    std::fs::remove_file(world.outside("home/.local/state/yori-code/tally.json")).unwrap();
    edit_run(&world, "");
    assert!(!aged.exists());
}

#[test]
fn with_no_usable_store_a_writing_run_is_refused_and_a_reading_run_goes_on() {
    let world = World::with(&[
        ("a.txt", "old\n"),
        ("../home/.local", "a file, where a folder is needed"),
    ]);
    assert_ends(&edit_run(&world, ""), "refused", "XDG_STATE_HOME");
    assert_eq!(world.read("a.txt"), "old\n");
    let envelope = edit_run(&world, "--backend noir");
    assert_ok(&envelope);
    assert_has(&envelope["notices"], "not recorded");
}

/// The files in `stored/` were written by the first release, and are never rewritten.
#[test]
fn a_record_a_journal_and_a_baseline_of_format_1_still_open() {
    let world = World::with(&[("a.txt", "new\n")]);
    world
        .run(&format!("probe why {}", world.replay(&[say("x")])))
        .exits(0);
    let store = run_folders(&world)[0]
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    assert!(
        world
            .other("cp")
            .arg("-r")
            .arg(project("tests/cli/stored/1/store/."))
            .arg(store)
            .status()
            .unwrap()
            .success()
    );
    let id = std::fs::read_dir(project("tests/cli/stored/1/store/runs"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name()
        .into_string()
        .unwrap();
    world
        .run(&format!("show {id}"))
        .exits(0)
        .says("make it new")
        .says("+new");
    world.run(&format!("undo {id}")).exits(0);
    assert_eq!(world.read("a.txt"), "old\n");
    let replay = world.replay(&[submit(&[finding("a.txt", 1, "old", "high", "Stale")])]);
    world
        .run(&format!(
            "lense logic --fail-on low {replay} --baseline {}",
            project("tests/cli/stored/1/baseline.json").display()
        ))
        .exits(0);
}

#[test]
fn reflect_says_when_it_cannot_give_the_whole_record() {
    let world = World::new();
    for (answer, is_cut) in [("short".to_owned(), false), ("long ".repeat(9000), true)] {
        assert_ok(&world.envelope(&format!("probe why {}", world.replay(&[say(&answer)]))));
        let notices = world.envelope("reflect --dry-run")["notices"].to_string();
        assert_eq!(notices.contains("with gaps"), is_cut, "{notices}");
    }
}

#[test]
fn a_script_is_recorded_through_a_link_unless_the_workspace_aims_it_outside() {
    let mut world = World::with(&[("real.json", ""), ("../mine.txt", "mine")]);
    world.link("inner.json", "real.json");
    world.link("planted.json", "../mine.txt");
    world.link("../outer.json", "mine.json");
    let _model = world.script(vec![say("So.")]);
    for link in ["inner.json", "../outer.json"] {
        world.run(&format!("probe why --record {link}")).exits(0);
        assert!(world.path(link).is_symlink());
    }
    assert_has(&world.read("real.json"), "So.");
    world
        .run("probe why --record planted.json")
        .exits(2)
        .says("outside the workspace");
    assert_eq!(world.read("../mine.txt"), "mine");
}
