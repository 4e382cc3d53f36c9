//! A hash of all that shapes a pass, apart from its files and what its tools show.

use crate::backend::{self, Readiness};
use crate::base::text::sha256;
use crate::config::{Engine, Host};
use crate::gate::declarations;
use crate::plan::{Flags, Plan};
use crate::run::panel::Assignment;
use crate::run::stage::Stage;
use crate::types::{Caps, Failure};

const KEY_LENGTH: usize = 32;

pub(crate) fn of(
    stage: &Stage,
    assignment: &Assignment,
    plan: &Plan,
    host: &Host,
) -> Result<String, Failure> {
    let mut facts = vec![
        env!("CARGO_PKG_VERSION").to_owned(),
        format!("{} {}", stage.selection.is_change, stage.is_chain),
        request(stage, assignment, plan, host)?,
    ];
    // A step of a chain is given the results of the others.
    if stage.is_chain {
        for other in &stage.assignments {
            for plan in &other.plans {
                facts.push(request(stage, other, plan, host)?);
            }
        }
    }
    Ok(sha256(facts.join("\0"))[..KEY_LENGTH].to_owned())
}

/// Whole values go in, so that a field that is added to one of them counts at once.
fn request(
    stage: &Stage,
    assignment: &Assignment,
    plan: &Plan,
    host: &Host,
) -> Result<String, Failure> {
    let steps: Vec<_> = assignment.steps.iter().collect();
    let prompt = stage.prompts.render_steps(plan, &steps, "[the files]")?;
    let tools = serde_json::json!(declarations(plan, None));
    // Leave out the flags that do not shape an answer: pace, consent and budget. A budget only
    // decides whether a pass finishes, and a stopped review is resumed with another.
    let flags = Flags {
        one_request_at_a_time: false,
        caps: Caps::default(),
        consent: false,
        ..plan.flags.clone()
    };
    let asked = (
        &prompt.system,
        &prompt.shared,
        &prompt.own,
        &assignment.steps,
        tools,
    );
    let rules = (&plan.capability, &plan.contract, flags);
    Ok(format!("{asked:?} {rules:?} {}", model(plan, host)))
}

/// Which model answers, and where.
fn model(plan: &Plan, host: &Host) -> String {
    let profile = &plan.profile;
    let address = profile.given_url(&host.env);
    let mut text = format!("{:?}", (&plan.backend, &plan.model, profile, address));
    // Variables can also give a part of the address, such as a region.
    if let Engine::Api(provider) = &plan.engine
        && let Ok(address) = provider.address(profile, &host.env)
    {
        text.push_str(address.base_url.as_str());
    }
    // An agent program chooses its model by its variables, or else by its version.
    let keys = host.keys();
    for (name, value) in host.env.only(&profile.pass_env).iter() {
        if !keys.contains(value) {
            text.push_str(&format!("\0{name}={value}"));
        }
    }
    if let Ok(Readiness::Program(path)) = backend::of(&plan.engine).readiness(profile, host) {
        let size = path.metadata().map(|metadata| metadata.len());
        text.push_str(&format!("\0{:?} {:?}", path.canonicalize().ok(), size.ok()));
    }
    text
}
