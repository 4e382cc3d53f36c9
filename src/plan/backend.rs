//! What the compiler knows of a backend, and what it refuses on that ground.

use super::PlanContents;
use crate::config::Price;
use crate::types::{Clause, Failure, Tools};

const HOW_TO_SET_A_COMMAND: &str = "in config.toml (`yori-code doctor` shows where), add \
    [backends.agent] with command = [\"my-agent\", \"--mcp-config\", \"{mcp_config}\"]; \
    it gets the prompt on stdin. Or use a preset: --backend codex or gemini-cli";

/// What a backend says of itself.
#[derive(Clone, Debug)]
pub(crate) struct BackendFacts {
    pub needs_command: bool,
    pub needs_sandbox: bool,
    pub needs_model: bool,
    /// Whether it can keep `--max-usd` only if the model's price is known.
    pub needs_price: bool,
    /// Whether it can stop at a cap on tokens or dollars.
    pub can_cap_tokens: bool,
    /// Whether the model may be told of tools that are not the gate's.
    pub keeps_own_tools: bool,
    /// For `explain`: how granted tools reach the model.
    pub granted_by: &'static str,
    /// For `explain`: what keeps these tools from the model.
    pub withheld_by: fn(&Tools) -> String,
    /// For `explain`: what enforces the budget.
    pub budget_by: &'static str,
    /// For `explain`: what we cannot enforce on it.
    pub outside_control: Vec<String>,
}

impl BackendFacts {
    /// Those of a workflow's command, which needs nothing and is bound by the gate alone. A
    /// backend says how it differs.
    pub(crate) const GATE_ONLY: BackendFacts = BackendFacts {
        needs_command: false,
        needs_sandbox: false,
        needs_model: false,
        needs_price: false,
        can_cap_tokens: true,
        keeps_own_tools: false,
        granted_by: "the gate runs the command",
        withheld_by: |_| "the gate judges the command's changes".into(),
        budget_by: "the gate ends the command",
        outside_control: Vec::new(),
    };
}

impl PlanContents {
    /// Refuses a plan that its backend cannot start, or whose caps it cannot keep.
    pub(super) fn check_backend(
        &self,
        sandbox: &Result<(), Failure>,
        price: Option<Price>,
    ) -> Result<(), Failure> {
        let facts = &self.backend_facts;
        let name = &self.backend;
        let caps = self.flags.caps;
        if facts.needs_command && self.profile.command.is_empty() {
            let refusal = Failure::refused(format!("the backend `{name}` has no command"));
            return Err(refusal.hint(HOW_TO_SET_A_COMMAND));
        }
        if facts.needs_sandbox
            && let Err(missing) = sandbox
        {
            return Err(Failure {
                hint: missing.hint.clone(),
                ..self.refusal(Clause::Scope, missing)
            });
        }
        let over_budget = |why| {
            let refusal = self.refusal(Clause::Budget, why);
            refusal.by_policy(caps.usd_policy.is_some())
        };
        let cost_cap = caps.usd_setting();
        if !facts.can_cap_tokens && (caps.tokens.is_some() || caps.usd.is_some()) {
            let cap = if caps.usd.is_some() {
                &cost_cap
            } else {
                "--max-tokens"
            };
            let why = format!(
                "{cap} cannot be kept, since an agent program tells its tokens only after it has spent them"
            );
            return Err(over_budget(why).hint("cap it with --max-turns or --timeout"));
        }
        if facts.needs_model && self.model.is_none() {
            let refusal = Failure::refused(format!("the backend `{name}` has no default model"));
            return Err(refusal.hint(format!("name one: --backend {name}:MODEL")));
        }
        if facts.needs_price && caps.usd.is_some() && price.is_none() {
            let model = self.model.as_deref().unwrap_or_default();
            let why =
                format!("{cost_cap} cannot be kept, since the price of `{model}` is not known");
            return Err(over_budget(why).hint(format!(
                "choose a model with a known price, or add [prices.\"{model}\"] \
                 with `input` and `output` to config.toml"
            )));
        }
        Ok(())
    }
}
