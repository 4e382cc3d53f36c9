//! The size of a stage's first requests, and whether they fit the budgets.

use super::panel::ModelStage;
use super::{CompiledRun, FirstRequest, Options, PreparedStage, User};
use crate::config::Host;
use crate::model::Tokens;
use crate::types::{Caps, Failure, Status};

/// A larger run starts only if the user agrees, or sets a limit.
const MAX_UNASKED_TOKENS: u64 = 2_000_000;

#[derive(Default)]
pub(crate) struct Estimate {
    pub requests: u64,
    pub input_tokens: u64,
    usd: f64,
    /// The input tokens of the largest request.
    largest: u64,
    /// The tokens that one pass may spend.
    pass_budget: u64,
}

impl CompiledRun {
    /// Connects a prepared stage's backends if there is anything to ask. Fails unless the stage fits
    /// the budgets, and is small or the user agrees to its size. This blocks.
    pub(super) fn admit(
        &self,
        stage: &ModelStage,
        prepared: PreparedStage,
        user: &User,
    ) -> Result<PreparedStage, Failure> {
        let mut estimate = Estimate::default();
        for request in prepared.first_requests() {
            let request = request?;
            estimate.add(&request, &self.host);
            if let Some(on_prompt) = &user.on_prompt {
                on_prompt(&request.prompt);
            }
        }
        if !prepared.selection.parts.is_empty() {
            stage.connect(&self.host)?;
        }
        estimate.check_fit(self.spec.options.flags.caps)?;
        if let Err(refusal) = estimate.check_size(&self.spec.options)
            && !user.ask.is_some_and(|ask| ask(&refusal.message))
        {
            return Err(refusal);
        }
        Ok(prepared)
    }
}

impl Estimate {
    pub(crate) fn add(&mut self, request: &FirstRequest, host: &Host) {
        let input = request.prompt.estimate_tokens();
        let model = request.plan.model.as_ref();
        let price = model.and_then(|model| host.prices.get(model));
        self.usd += price.unwrap_or_default().cost(Tokens {
            input,
            ..Tokens::default()
        });
        self.requests += 1;
        self.input_tokens += input;
        self.largest = self.largest.max(input);
        self.pass_budget = request.plan.budget.tokens;
    }

    /// Refuses a very large run for which the user has set no limit. A script costs nothing.
    pub(crate) fn check_size(&self, options: &Options) -> Result<(), Failure> {
        if self.input_tokens <= MAX_UNASKED_TOKENS
            || options.flags.caps.tokens.is_some()
            || options.script.is_some()
        {
            return Ok(());
        }
        let mut message = format!(
            "this run would send at least {} tokens in {} requests",
            self.input_tokens, self.requests
        );
        if self.usd > 0.0 {
            message += &format!(", for ${:.2} or more", self.usd);
        }
        Err(Failure::refused(message)
            .hint("select less, or allow it by setting a limit with --max-tokens"))
    }

    /// Fails if the first requests alone would pass a budget.
    pub(crate) fn check_fit(&self, caps: Caps) -> Result<(), Failure> {
        if let Some(cap) = caps.turns
            && self.requests > cap
        {
            let need = format!("{} turns", self.requests);
            return Err(too_large(need, cap, "--max-turns"));
        }
        if let Some(cap) = caps.tokens
            && self.input_tokens > cap
        {
            let need = format!("{} tokens", self.input_tokens);
            return Err(too_large(need, cap, "--max-tokens"));
        }
        if let Some(cap) = caps.usd
            && self.usd > cap
        {
            let need = format!("${:.4}", self.usd);
            return Err(too_large(need, format!("${cap}"), &caps.usd_setting()));
        }
        if self.largest > self.pass_budget {
            let need = format!("{} tokens in one step", self.largest);
            return Err(too_large(need, self.pass_budget, "--max-tokens"));
        }
        Ok(())
    }
}

fn too_large(need: String, limit: impl std::fmt::Display, flag: &str) -> Failure {
    let message =
        format!("this run needs at least {need}, and its budget is {limit}; nothing was sent");
    Failure::new(Status::BudgetExceeded, message)
        .hint(format!("raise it with {flag}, or select less"))
}
