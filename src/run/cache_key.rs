//! A hash of all that shapes a pass, apart from its files and what its tools show.

use serde_json::{Value, json};

use super::PreparedStage;
use crate::backend::{self, Readiness};
use crate::base::text::sha256;
use crate::config::{Engine, Host};
use crate::gate::declarations;
use crate::model::Prompt;
use crate::plan::Plan;
use crate::types::Effects;

const KEY_LENGTH: usize = 32;

/// Whether a plan's passes may be kept: not if they are scripted, or could do more than read the
/// workspace.
pub(super) fn is_repeatable(plan: &Plan) -> bool {
    !matches!(plan.engine, Engine::Replay(_)) && plan.granted.only_reads()
}

impl PreparedStage {
    /// The prompt only names a picture or a long text, so those count beside the facts.
    pub(super) fn cache_key(&self, facts: Value) -> String {
        let attachments = Vec::from_iter(self.attachments.values().map(sha256));
        let all = json!([env!("CARGO_PKG_VERSION"), facts, attachments]);
        sha256(all.to_string())[..KEY_LENGTH].into()
    }
}

/// What is asked, under which rules, and of whom. Pace, consent and budget are left out. A budget
/// only decides whether a pass finishes, and a stopped review is resumed with another.
pub(super) fn request(prompt: &Prompt, plan: &Plan, host: &Host) -> Value {
    json!({
        "prompt": [prompt.system, prompt.shared, prompt.own],
        "tools": declarations(plan, None),
        "capability": plan.capability,
        "contract": plan.contract,
        "allowed_folders": format!("{:?}", plan.flags.allowed_folders),
        "allowed_secrets": plan.flags.allowed_secrets,
        "encodings": plan.flags.encodings,
        "model": model(plan, host),
    })
}

/// Which model answers, and where.
fn model(plan: &Plan, host: &Host) -> Vec<Value> {
    let profile = &plan.profile;
    let url = profile.given_url(&host.env);
    let mut facts = vec![json!([plan.backend, plan.model, profile, url])];
    // Variables can also give a part of the address, such as a region.
    if let Engine::Api(provider) = &plan.engine
        && let Ok(address) = provider.address(profile, &host.env)
    {
        facts.push(address.base_url.as_str().into());
    }
    // An agent program chooses its model by its variables, or else by its version.
    let keys = host.keys();
    for (name, value) in host.env.only(&profile.pass_env).iter() {
        if !keys.contains(value) {
            facts.push(json!([name, value]));
        }
    }
    if let Ok(Readiness::Program(path)) = backend::for_engine(&plan.engine).readiness(profile, host)
    {
        let size = path.metadata().map(|metadata| metadata.len()).ok();
        let file = path.canonicalize().unwrap_or(path);
        facts.push(json!([file.to_string_lossy(), size]));
    }
    facts
}
