//! Runs that outgrow a window or a budget, and taking a run up again.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

fn world() -> World {
    World::with(&[("a.txt", &"a line of plain words\n".repeat(1500))])
}

fn read_a() -> Turn {
    call("read_file", json!({"path": "a.txt"}))
}

fn holds(request: &Request, text: &str) -> bool {
    request.body.to_string().contains(text)
}

/// Lists the folder until it is told of its last turn, and then gives `last`.
fn busy_until_told(world: &mut World, last: Turn) -> Model {
    world.model(move |request| {
        if holds(request, "this is your last turn") {
            last.clone()
        } else {
            call("list_dir", json!({"path": "."}))
        }
    })
}

#[test]
fn cached_input_counts_a_tenth_against_a_pass_and_in_full_against_the_flag() {
    let mut world = world();
    world.capability(
        "long",
        "requires = ['list_dir']\n[budget]\ntokens = 60000\nturns = 20",
    );
    let _model = world.model(|request| {
        let mut events = match request.turn() {
            0..10 => request.events(&call("list_dir", json!({"path": "."}))),
            _ => request.events(&say("Done.")),
        };
        events[0]["message"]["usage"] =
            json!({"input_tokens": 9, "cache_read_input_tokens": 10_000});
        Answer::Events(events)
    });
    assert_ok(&world.envelope("long --backend sdk"));
    let capped = world.envelope("long --backend sdk --max-tokens 60000");
    assert_ends(&capped, "budget_exceeded", "--max-tokens");
}

#[test]
fn a_full_window_starts_afresh_from_the_instruction_and_a_note() {
    const WINDOW: usize = 16_000;
    for backend in ["gemini", "sdk", "openai", "azure"] {
        let mut world = world();
        let rounds = AtomicUsize::new(0);
        let model = world.model(move |request| {
            if holds(request, "Write that hand-over note") {
                say("NOTE-MARK")
            } else if rounds.fetch_add(1, SeqCst) < 8 {
                together(&[read_a(), read_a(), read_a()])
            } else {
                say("Done.")
            }
        });
        world.with_every_api();
        world.config(&format!("backends.{backend}.context_tokens = {WINDOW}"));
        let envelope = world.envelope(&format!("task INSTRUCTION-MARK --backend {backend}"));
        assert_ok(&envelope);
        assert_eq!(envelope["output"], "Done.");
        assert_has(&envelope["notices"], "hand-over note");
        let requests = model.requests();
        assert!(requests.iter().all(|request| request.bytes / 4 < WINDOW));
        assert_has(&requests[1].body, "Read on with offset");
        for text in ["INSTRUCTION-MARK", "NOTE-MARK"] {
            assert_has(&requests.last().unwrap().body, text);
        }
    }
}

#[test]
fn a_window_that_was_not_known_is_learnt_from_the_servers_refusal() {
    let mut world = world();
    let rounds = AtomicUsize::new(0);
    let model = world.model(move |request| {
        if request.bytes > 100_000 {
            Answer::Status(400, json!({"error": {"message": "maximum context length"}}))
        } else if rounds.fetch_add(1, SeqCst) < 9 {
            read_a().into()
        } else {
            say("Done.").into()
        }
    });
    assert_ok(&world.envelope("task go --backend openai:unknown"));
    let requests = model.requests();
    let refused = requests.iter().filter(|request| request.bytes > 100_000);
    assert_eq!(refused.count(), 1);
}

#[test]
fn the_last_turn_before_each_limit_gives_the_output() {
    let mut world = world();
    let model = busy_until_told(&mut world, say("Half is done."));
    for backend in world.with_every_api() {
        let before = model.requests().len();
        let envelope = world.envelope(&format!("probe go --backend {backend} --max-turns 3"));
        assert_ends(
            &envelope,
            "budget_exceeded",
            "--max-turns, or go on with --continue",
        );
        assert_eq!(envelope["output"], "Half is done.");
        assert_eq!(model.requests().len(), before + 3);
    }
    for (flag, cap) in [("--max-tokens", "12000"), ("--max-usd", "0.05")] {
        let envelope = world.envelope(&format!("task go --backend sdk {flag} {cap}"));
        assert_ends(&envelope, "budget_exceeded", flag);
        assert_eq!(envelope["output"], "Half is done.");
    }
}

#[test]
fn a_large_result_leaves_room_for_the_last_turn() {
    let mut world = world();
    let _model = world.model(|request| match request.turn() {
        0 => read_a(),
        _ => say("Half is done."),
    });
    let envelope = world.envelope("probe why --max-tokens 7000");
    assert_ends(&envelope, "budget_exceeded", "--max-tokens");
    assert_eq!(envelope["output"], "Half is done.");
}

#[test]
fn only_work_that_says_it_is_finished_on_its_last_turn_is_a_success() {
    let mut world = world();
    let _model = busy_until_told(&mut world, say("FINISHED\nAll of it."));
    let envelope = world.envelope("probe why --max-turns 2");
    assert_ok(&envelope);
    assert_eq!(envelope["output"], "All of it.");

    let found = finding("a.txt", 1, "a line of plain words", "low", "So far");
    let _model = busy_until_told(&mut world, submit(&[found]));
    for _ in 0..2 {
        let envelope = world.envelope("lense logic --max-turns 2");
        assert_ends(&envelope, "budget_exceeded", "--max-turns");
        assert_has(&envelope["output"], "So far");
    }
}

#[test]
#[ignore = "needs claude, codex, gemini and bubblewrap"]
fn programs_get_a_last_turn_and_can_be_continued() {
    for backend in ["claude-code", "codex", "gemini-cli"] {
        let mut world = world().installed();
        let _model = busy_until_told(&mut world, say("Half is done."));
        let line = format!("probe INSTRUCTION-MARK --backend {backend} --max-turns 3");
        let envelope = world.envelope(&line);
        assert_ends(&envelope, "budget_exceeded", "--max-turns");
        assert_eq!(envelope["output"], "Half is done.", "{backend}");

        let model = world.script(vec![say("Done.")]);
        assert_ok(&world.envelope(&format!("probe --continue --backend {backend}")));
        assert_has(&model.seen(), "INSTRUCTION-MARK");
        assert_has(&model.seen(), "Half is done.");
    }
}

#[test]
fn continue_gives_what_the_last_run_of_the_capability_was_asked_did_and_answered() {
    let mut world = world();
    assert_ends(
        &world.envelope("task --continue"),
        "refused",
        "no run of `task`",
    );
    let writing = call(
        "create_file",
        json!({"path": "DONE-MARK.txt", "content": "b"}),
    );
    let _model = world.script(vec![writing, say("NOTE-MARK")]);
    let first = world.envelope("task INSTRUCTION-MARK --max-turns 2");
    assert_eq!(first["status"], "budget_exceeded");
    let model = world.script(vec![say("ANSWER-MARK")]);
    assert_ok(&world.envelope("probe OTHER-MARK"));
    let sent_for = |line: &str| {
        assert_ok(&world.envelope(line));
        model.requests().pop().unwrap().body
    };

    let sent = sent_for("task --continue --backend sdk");
    for text in ["INSTRUCTION-MARK", "DONE-MARK", "NOTE-MARK"] {
        assert_has(&sent, text);
    }
    assert_lacks(&sent, "OTHER-MARK");
    let sent = sent_for("task --continue NEXT-MARK");
    for text in ["INSTRUCTION-MARK", "NOTE-MARK", "ANSWER-MARK", "NEXT-MARK"] {
        assert_has(&sent, text);
    }
    let id = first["run_id"].as_str().unwrap();
    let sent = sent_for(&format!("probe why --continue={id}"));
    assert_has(&sent, "NOTE-MARK");
    assert_lacks(&sent, "NEXT-MARK");
    assert_lacks(&sent["tools"], "create_file");
}

#[test]
fn continue_gives_nothing_that_the_new_run_may_not_read() {
    let mut world = World::with(&[(".env", "WORD=canary"), ("notes/plan.txt", "canary")]);
    world.calls("probe why --allow-secret .env", &[read(".env")]);
    let model = world.script(vec![say("Done.")]);
    assert_ends(
        &world.envelope("probe --continue"),
        "refused",
        "--allow-secret",
    );
    assert_eq!(model.seen(), "");

    let (wide, _) = world.calls("probe why", &[read("notes/plan.txt")]);
    world.capability(
        "narrow",
        "requires = ['read_file']\nscope.deny = ['notes/']",
    );
    let model = world.script(vec![say("Done.")]);
    let id = wide["run_id"].as_str().unwrap();
    assert_ok(&world.envelope(&format!("narrow --continue={id}")));
    assert_lacks(&model.seen(), "canary");
    assert_ok(&world.envelope(&format!("probe --continue={id}")));
    assert_has(&model.seen(), "canary");
}

#[test]
fn continue_gives_the_answer_if_both_runs_hide_the_same_files() {
    let mut world = World::new();
    world.config("deny = ['private/**']");
    let _first = world.script(vec![say("THE-PLAN")]);
    assert_ok(&world.envelope("probe why --backend openai"));
    for (flags, is_given) in [("", true), ("--deny other", false)] {
        let model = world.script(vec![say("Done.")]);
        assert_ok(&world.envelope(&format!("probe --continue --backend openai {flags}")));
        assert_eq!(model.seen().contains("THE-PLAN"), is_given, "{flags}");
    }
}

#[test]
fn what_is_said_along_with_a_call_on_the_last_turn_is_the_answer() {
    let mut world = World::with(&[("a.txt", "a")]);
    let _model = world.script(vec![Turn {
        text: "Done: a. Left: b.".into(),
        ..call("read_file", json!({"path": "a.txt"}))
    }]);
    let envelope = world.envelope("probe why --max-turns 2");
    assert_eq!(envelope["status"], "budget_exceeded");
    assert_eq!(envelope["output"], "Done: a. Left: b.");
}

#[test]
fn thinking_that_a_server_leaves_in_the_reply_is_not_part_of_the_answer() {
    let mut world = World::with(&[("a.py", "a = 1\n")]);
    let thinking = "Line 1 might be wrong, but it is not. ".repeat(10);
    let _model = world.script(vec![say(&format!(
        "<think>{thinking}</think>\n{{\"findings\": []}}"
    ))]);
    assert_ok(&world.envelope("lense --backend openai"));
}
