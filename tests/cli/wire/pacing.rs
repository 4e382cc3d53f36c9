//! Rate limits, overloads, and paying for a shared prefix once.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use yori_code::testing::{items, sha256};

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
