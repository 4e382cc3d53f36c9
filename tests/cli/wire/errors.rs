//! Broken replies, bursts of errors and stalls.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

type Fault = fn(&Request) -> Answer;

#[test]
fn a_broken_reply_ends_with_an_error_on_every_wire() {
    let faults: [(Fault, &str); 5] = [
        (
            |request| {
                Answer::Events(
                    serde_json::from_str(
                        &json!(request.events(&say("Half")))
                            .to_string()
                            .replace("eason\"", "x\""),
                    )
                    .unwrap(),
                )
            },
            "no stop reason",
        ),
        (
            |_| Answer::raw(200, "content-length: 999\r\n", "data: {"),
            "connection",
        ),
        (
            |_| Answer::raw(200, "", "<html>Sign in to the hotel's wifi</html>"),
            "malformed",
        ),
        (
            |_| Answer::raw(200, "", &"x".repeat(17 << 20)),
            "limit of 16 MiB",
        ),
        (
            |_| Answer::raw(502, "retry-after-ms: 1\r\n", "down"),
            "HTTP 502: down",
        ),
    ];
    std::thread::scope(|scope| {
        for (backend, (fault, text)) in WIRES
            .into_iter()
            .flat_map(|backend| faults.map(|fault| (backend, fault)))
        {
            scope.spawn(move || {
                let mut world = World::new();
                let model = world.model(fault);
                assert_ends(
                    &world.envelope(&format!("probe why --backend {backend}")),
                    "error",
                    text,
                );
                assert!(model.requests().len() <= 5);
            });
        }
    });
}

#[test]
fn a_burst_of_errors_is_ridden_out_and_a_stall_can_be_interrupted() {
    for backend in WIRES {
        let mut world = World::new();
        let tries = AtomicUsize::new(0);
        let model = world.model(move |_| match tries.fetch_add(1, SeqCst) {
            early @ 0..3 => Answer::raw([429, 500, 529][early], "retry-after-ms: 1\r\n", ""),
            3 => say("Done.").into(),
            _ => Answer::Stall,
        });
        let line = format!("probe why --backend {backend}");
        assert_ok(&world.envelope(&line));
        let child = world.command(&format!("{line} --json")).spawn().unwrap();
        wait_until("it asks", || model.requests().len() == 5);
        signal(&child, rustix::process::Signal::INT);
        assert_eq!(finish(child).envelope()["status"], "interrupted");
    }
}

#[test]
fn a_backend_is_given_up_after_eight_errors_in_a_row() {
    // The request that succeeds, if any, and how many of the twelve steps are then tried.
    for (succeeds, tried) in [(None, 8), (Some(5), 12)] {
        let mut world = World::new();
        let steps: Vec<_> = (0..12)
            .map(|n| json!({"name": format!("s{n}"), "prompt": "Go."}))
            .collect();
        let manifest = json!({
            "name": "many",
            "description": "d",
            "contract": {},
            "prompt": {"user": "Go."},
            "steps": steps,
        });
        world.write("capabilities/many.yaml", manifest.to_string());
        let requests = std::sync::atomic::AtomicUsize::new(0);
        let model = world.model(move |_| {
            if Some(requests.fetch_add(1, std::sync::atomic::Ordering::Relaxed)) == succeeds {
                say("Done.").into()
            } else {
                Answer::Status(400, json!({"error": {"message": "broken"}}))
            }
        });
        let envelope = world.envelope("many --backend openai --jobs 1");
        assert_eq!(model.requests().len(), tried, "{envelope:#}");
        assert_ends(&envelope, "error", "broken");
        let steps = envelope["steps"].to_string();
        assert_eq!(steps.matches("openai keeps failing").count(), 12 - tried);
    }
}
