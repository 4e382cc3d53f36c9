//! Answers as models really give them.

use crate::support::*;

const REVIEW: &str = "lense logic a.py --fail-on high";

fn world() -> World {
    World::with(&[("a.py", "answer = 41\n")])
}

#[test]
fn a_slip_with_a_plain_meaning_costs_no_second_request() {
    let mut slip = finding("a.py", 1, "41", "High", "Off by one");
    slip["line"] = json!("1");
    let as_string = json!({"findings": json!([slip]).to_string()});
    for turn in [
        call("submit", as_string.clone()),
        say(&as_string.to_string()),
    ] {
        let mut world = world();
        let model = world.script(vec![turn]);
        let envelope = world.envelope(REVIEW);
        let found = &envelope["output"]["findings"][0];
        assert_eq!(envelope["status"], "failed", "{envelope:#}");
        assert_eq!(
            [&found["severity"], &found["line"]],
            [&json!("high"), &json!(1)]
        );
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_correction_names_the_field_and_every_choice() {
    let mut world = world();
    let grave = submit(&[finding("a.py", 1, "41", "grave", "Off by one")]);
    let model = world.script(vec![grave]);
    assert_ends(
        &world.envelope(REVIEW),
        "invalid_output",
        "/findings/0/severity",
    );
    let told = model.requests()[1].history().last().unwrap().to_string();
    for text in ["/findings/0/severity", "low", "medium", "high", "critical"] {
        assert_has(&told, text);
    }
}

#[test]
fn a_call_written_as_text_is_neither_run_nor_an_answer() {
    let arguments = json!({"path": "new.txt", "content": "x"});
    let written = json!({"name": "create_file", "arguments": arguments}).to_string();
    let clean = json!({"name": "submit", "arguments": {"findings": []}});
    for (line, text) in [
        ("task go", written.clone()),
        ("probe why", format!("```json\n{written}\n```")),
        ("task go", written.replace("create_file", "apply")),
        (REVIEW, clean.to_string()),
    ] {
        let mut world = world();
        let model = world.script(vec![say(&text)]);
        assert_ends(
            &world.envelope(line),
            "invalid_output",
            "written out as text",
        );
        assert_eq!(
            (model.requests().len(), world.exists("new.txt")),
            (3, false)
        );
    }

    let mut world = world();
    let _model = world.script(vec![
        say(&written),
        call("create_file", arguments),
        say("Done."),
    ]);
    assert_eq!(world.envelope("task go")["output"], "Done.");
    assert!(world.exists("new.txt"));
}

#[test]
fn a_valid_answer_stands_whatever_words_came_before_it() {
    for words in [
        "There are no security concerns in this change.",
        "I checked a.py:1, and the caller validates it.",
        "LGTM, but I have nothing to add here.",
        "Die Änderung ist in Ordnung, ich habe nichts gefunden.",
        &"この変更を確認しました。".repeat(30),
    ] {
        for turns in [
            vec![say(words), submit(&[])],
            vec![say(&format!("{words}\n```json\n{{\"findings\": []}}\n```"))],
        ] {
            // Words that name a place, and come with no answer, bind the next one.
            if turns.len() == 2 && words.contains("a.py:1") {
                continue;
            }
            let mut world = world();
            let _model = world.script(turns);
            let envelope = world.envelope(REVIEW);
            assert_ok(&envelope);
            assert_has(&envelope["notices"], words);
        }
    }
}

#[test]
fn an_answer_may_quote_a_function_that_has_a_tools_name() {
    let answer = "It is loaded in a.py:4, by `read_file(path='app.ini')`";
    let mut world = world();
    let _model = world.script(vec![say(answer)]);
    assert_eq!(world.envelope("probe where")["output"], answer);
}

#[test]
fn several_submits_in_one_reply_must_come_back_as_one_whole_list() {
    let one = [finding("a.py", 1, "41", "low", "One")];
    let other = [finding("a.py", 1, "answer", "high", "Other")];
    for (first, then, status) in [
        ([submit(&[]), submit(&[])], submit(&[]), "ok"),
        (
            [submit(&one), submit(&other)],
            submit(&one),
            "invalid_output",
        ),
    ] {
        let mut world = world();
        let _model = world.script(vec![together(&first), then]);
        assert_eq!(world.envelope(REVIEW)["status"], status);
    }
}

#[test]
fn only_whole_findings_outside_the_answer_bind_it() {
    let grave = finding("a.py", 1, "41", "high", "Grave");
    let nit = json!({"findings": [finding("a.py", 1, "answer", "low", "Nit")]});
    let written = json!({"name": "read_file", "arguments": {"lines": [1, 4]}});
    for (first, status) in [
        (
            say(&format!("{}\n{nit}", json!({"findings": [grave]}))),
            "invalid_output",
        ),
        (
            call("submit", json!({"findings": [], "issues": [grave]})),
            "invalid_output",
        ),
        (call("view_files", json!({"paths": ["a.py"]})), "ok"),
        (say(&written.to_string()), "ok"),
    ] {
        let mut world = world();
        let _model = world.script(vec![first, submit(&[])]);
        assert_eq!(world.envelope(REVIEW)["status"], status);
    }
}

#[test]
fn a_field_that_the_schema_does_not_have_is_ignored() {
    let mut extra = finding("a.py", 1, "41", "high", "Off by one");
    extra["step"] = json!(1);
    let mut world = world();
    let _model = world.script(vec![submit(&[extra])]);
    assert_eq!(world.envelope(REVIEW)["status"], "failed");
}

#[test]
fn a_reply_that_is_cut_off_is_asked_for_once_more() {
    let begun = r#"{"findings": [{"file": "a.py", "severity": "high", "ti"#;
    for (text, cuts, status) in [
        ("Well,", 1, "ok"),
        ("Well,", 2, "error"),
        (begun, 1, "invalid_output"),
    ] {
        let mut world = world();
        let model = world.model(move |request| {
            if request.body.to_string().matches("smaller steps").count() >= cuts {
                return submit(&[]).into();
            }
            let content = json!({"role": "model", "parts": [{"text": text}]});
            let candidate = json!({"content": content, "finishReason": "MAX_TOKENS"});
            Answer::Events(vec![json!({"candidates": [candidate]})])
        });
        let envelope = world.envelope(&format!("{REVIEW} --backend gemini"));
        assert_eq!(envelope["status"], status, "{envelope:#}");
        assert!(model.requests().len() >= 2);
    }
}
