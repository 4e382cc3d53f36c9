//! A profile's `hosts`.

use super::{host_of, paths, site};
use crate::support::*;

#[test]
#[ignore = "needs bubblewrap and curl"]
fn a_program_under_a_preset_reaches_its_base_url_and_no_other_port() {
    for (preset, program, variable) in [
        ("codex", "codex", "OPENAI_BASE_URL"),
        ("gemini-cli", "gemini", "GOOGLE_GEMINI_BASE_URL"),
    ] {
        let mut world = World::new();
        let (model, other) = (site("model"), site("other"));
        world.set(variable, model.url());
        let (model_url, other_url) = (model.url(), other.url());
        world.program(
            program,
            &format!("curl -s {model_url} {other_url}/proxied; curl -s --noproxy '*' {other_url}/direct; exit 1"),
        );
        let line = format!("probe why --backend {preset}");
        let envelope = world.envelope(&line);
        assert_eq!(paths(&model), ["/"]);
        assert!(other.requests().is_empty());
        assert_eq!(envelope["denied"][0]["target"], host_of(&other));
        assert_eq!(envelope["denied"][0]["clause"], "backend.hosts");
        let remedy = format!(
            "add \"{}\" to `hosts` under [backends.{preset}]",
            host_of(&other)
        );
        assert_has(envelope["error"]["hint"].as_str().unwrap(), &remedy);

        world.config(&format!(
            "[backends.{preset}]\nhosts = ['{}']",
            host_of(&other)
        ));
        assert_eq!(world.envelope(&line)["denied"], json!([]));
        assert_eq!(paths(&other), ["/proxied"]);
        world.config(&format!("[backends.{preset}]\nhosts = true"));
        world.envelope(&line);
        assert_eq!(paths(&other), ["/proxied", "/proxied", "/direct"]);
        world.assert_nothing_left();
    }
}

#[test]
#[ignore = "needs the agent programs"]
fn the_real_programs_ask_for_no_host_that_their_preset_lacks() {
    for backend in ["codex", "gemini-cli"] {
        let mut world = World::new().installed();
        let _model = world.script(vec![say("Fine.")]);
        let envelope = world.envelope(&format!("probe why --backend {backend}"));
        assert_eq!(envelope["output"], "Fine.", "{envelope:#}");
        assert_eq!(envelope["denied"], json!([]), "{backend}");
    }
}
