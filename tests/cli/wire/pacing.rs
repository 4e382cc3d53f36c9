//! Rate limits, overloads, and paying for a shared prefix once.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use yori_code::testing::{items, sha256, sse};

use crate::support::*;

#[test]
fn passes_settle_on_as_many_requests_at_once_as_the_server_takes() {
    let mut world = World::new();
    for number in 0..10 {
        world.write(&format!("f{number}.py"), "total = 1\n".repeat(600));
    }
    world.config("backends.gemini.context_tokens = 24000");
    let in_flight = AtomicUsize::new(0);
    let requests = AtomicUsize::new(0);
    let model = world.model(move |_| {
        // The first is always refused, since on a slow machine no three may overlap.
        let is_first = requests.fetch_add(1, SeqCst) == 0;
        if in_flight.fetch_add(1, SeqCst) >= 2 || is_first {
            in_flight.fetch_sub(1, SeqCst);
            return Answer::raw(429, "retry-after-ms: 5\r\n", "slow down");
        }
        std::thread::sleep(Duration::from_millis(150));
        in_flight.fetch_sub(1, SeqCst);
        submit(&[]).into()
    });
    let ran = world.run("lense --parallel --events").exits(0);
    let passes = ran.stdout.matches("\"step_finished\"").count();
    let waits = ran.stdout.matches("\"wait_ms\"").count();
    assert!(passes >= 12 && waits > 0, "{passes} passes, {waits} waits");
    assert_eq!(model.requests().len(), passes + waits);
    assert!(waits < 3 * passes, "{passes} passes, {waits} waits");
}

#[test]
fn waiting_out_an_overload_takes_neither_a_passs_time_nor_its_turns() {
    with_enough_seconds(|seconds| {
        let mut world = World::new();
        world.capability(
            "brief",
            &format!("[budget]\nseconds = {seconds}\nturns = 1"),
        );
        let tries = AtomicUsize::new(0);
        let _model = world.model(move |request| match tries.fetch_add(1, SeqCst) {
            0 => Answer::raw(529, &format!("retry-after: {seconds}\r\n"), ""),
            1 => {
                let mut events = request.events(&say("Never."));
                events.truncate(1);
                events.push(json!({"type": "error", "error": {"type": "overloaded_error"}}));
                Answer::Events(events)
            }
            2..5 => Answer::raw(503, "retry-after-ms: 1\r\n", ""),
            _ => say("Done.").into(),
        });
        world.envelope("brief --backend sdk")["status"] == "ok"
    });
}

#[test]
fn a_spent_daily_quota_says_what_the_free_tier_allows() {
    let mut world = World::new();
    let details = json!([{"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "36s"}]);
    let error = json!({"error": {"details": details}});
    let model = world.model(move |_| Answer::Status(429, error.clone()));
    assert_ends(&world.envelope("probe why"), "error", "20 requests a day");
    assert_eq!(model.requests().len(), 1);
}

/// Bills input as the providers document: a marked prefix costs a quarter more to write and a
/// tenth to read, and can be read only once the reply that writes it has begun.
#[derive(Default)]
struct Bill {
    readable_from: HashMap<String, Instant>,
    total: f64,
}

const TIME_TO_FIRST_EVENT: Duration = Duration::from_millis(200);

impl Bill {
    fn add(&mut self, request: &Request) {
        let body = &request.body;
        let mut blocks = vec![&body["tools"], &body["instructions"], &body["system"]];
        for turn in request.history() {
            match &turn["content"] {
                Value::Array(_) => blocks.extend(items(&turn["content"])),
                text => blocks.push(text),
            }
        }
        let now = Instant::now();
        let mut prefix = String::new();
        let mut read = 0;
        for block in blocks {
            prefix += &block.to_string();
            if block["cache_control"].is_object() || block["prompt_cache_breakpoint"].is_object() {
                let entry = self.readable_from.entry(sha256(&prefix));
                if *entry.or_insert(now + TIME_TO_FIRST_EVENT) <= now {
                    read = prefix.len();
                }
            }
        }
        self.total += read as f64 * 0.1 + (prefix.len() - read) as f64 * 1.25;
    }
}

fn assert_four_passes_cost_little_more_than_one(mut world: World, backend: &str) {
    world.write("a.py", "total = compute(order, rate)\n".repeat(2500));
    world.with_every_api();
    let bill = Arc::new(Mutex::new(Bill::default()));
    let billing = bill.clone();
    let model = world.model(move |request| {
        billing.lock().unwrap().add(request);
        std::thread::sleep(TIME_TO_FIRST_EVENT);
        submit(&[])
    });
    assert_ok(&world.envelope(&format!("lense --parallel --backend {backend}")));
    let requests = model.requests();
    assert_eq!(requests.len(), 4);
    let ratio = bill.lock().unwrap().total / requests[0].bytes as f64;
    assert!(ratio <= 1.6, "{backend}: {ratio}");
}

#[test]
fn a_shared_prefix_is_paid_for_once() {
    for backend in ["sdk", "responses", "openrouter", "bedrock"] {
        assert_four_passes_cost_little_more_than_one(World::new(), backend);
    }
}

#[test]
#[ignore = "needs claude"]
fn a_shared_prefix_is_paid_for_once_on_claude_code() {
    assert_four_passes_cost_little_more_than_one(World::new().installed(), "claude-code");
}

#[test]
fn a_local_server_gets_one_request_at_a_time() {
    let mut world = World::with(&[("a.py", "a = 1\n")]);
    let (in_flight, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let model = world.model(move |_| {
        seen.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        in_flight.fetch_sub(1, SeqCst);
        submit(&[])
    });
    assert_ok(&world.envelope("lense --parallel --backend ollama:local"));
    assert_eq!((model.requests().len(), most.load(SeqCst)), (4, 1));
}

#[test]
fn a_rate_limit_inside_a_stream_is_waited_out_in_each_shape() {
    let limit = json!({"type": "too_many_requests", "code": "no_capacity"});
    let failed = json!({"type": "response.failed", "response": {"error": null}});
    let role = json!({"choices": [{"delta": {"role": "assistant", "content": ""}}]});
    for (backend, events) in [
        ("azure", [failed, json!({"type": "error", "error": limit})]),
        ("openrouter", [role, json!({"error": {"code": 429}})]),
    ] {
        let mut world = World::new();
        world.with_every_api();
        let tries = AtomicUsize::new(0);
        let _model = world.model(move |_| match tries.fetch_add(1, SeqCst) {
            0..3 => Answer::raw(200, "retry-after-ms: 7\r\n", &sse(&events)),
            _ => say("Done.").into(),
        });
        let ran = world
            .run(&format!("probe why --events --backend {backend}"))
            .exits(0);
        assert_eq!(ran.stdout.matches("\"wait_ms\":7").count(), 3, "{backend}");
    }
}

#[test]
fn a_server_that_names_its_window_is_asked_again_within_it() {
    let mut world = World::new();
    let _model = world.model(|request| match request.body["max_tokens"].as_u64() {
        Some(8000..) => {
            let message = "This model's maximum context length is 8000 tokens.";
            Answer::Status(400, json!({"error": {"message": message}}))
        }
        _ => say("Done.").into(),
    });
    assert_ok(&world.envelope("probe why --backend openai"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_server_that_has_answered_is_tried_again_through_an_outage() {
    use std::io::{BufRead, BufReader, Write};
    let mut world = World::new();
    // No other test's server can take a port of this address.
    let listener = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    world.set(
        "GOOGLE_GEMINI_BASE_URL",
        format!("http://{}", listener.local_addr().unwrap()),
    );
    world.set("GEMINI_API_KEY", "dummy");
    let mut child = world.command("probe why --events").spawn().unwrap();
    let (mut stream, _) = listener.accept().unwrap();
    drop(listener);
    BufReader::new(&stream)
        .read_line(&mut String::new())
        .unwrap();
    stream
        .write_all(b"HTTP/1.1 503 Busy\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
    let events = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let retries =
        events.filter(|event| event.contains("cannot reach") && event.contains("wait_ms"));
    assert_eq!(retries.take(3).count(), 3);
    child.kill().unwrap();
    child.wait().unwrap();
}
