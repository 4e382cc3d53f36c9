//! The size of a stage's first requests, and whether they fit the budgets.

use super::stage::{FirstRequest, Stage};
use crate::config::Host;
use crate::model::Tokens;
use crate::types::{Caps, Failure, Status};

#[derive(Default)]
pub struct Estimate {
    pub requests: u64,
    pub input_tokens: u64,
    usd: f64,
    /// The input tokens of the largest request.
    largest: u64,
    /// The tokens that one pass may spend.
    pass_budget: u64,
}

impl Stage {
    pub fn estimate(&self, host: &Host) -> Result<Estimate, Failure> {
        let mut estimate = Estimate::default();
        for request in self.first_requests() {
            estimate.add(&request?, host);
        }
        Ok(estimate)
    }
}

impl Estimate {
    pub fn add(&mut self, request: &FirstRequest, host: &Host) {
        let input = request.prompt.estimate_tokens();
        let model = request.plan.model.as_ref();
        let price = model.and_then(|model| host.prices.get(model));
        self.usd += price.unwrap_or_default().of(Tokens {
            input,
            ..Tokens::default()
        });
        self.requests += 1;
        self.input_tokens += input;
        self.largest = self.largest.max(input);
        self.pass_budget = request.plan.budget.tokens;
    }

    /// Fails if the first requests alone would pass a budget.
    pub fn check_fit(&self, caps: Caps) -> Result<(), Failure> {
        if let Some(cap) = caps.turns
            && self.requests > cap
        {
            return Err(too_large(
                format!("{} turns", self.requests),
                cap,
                "--max-turns",
            ));
        }
        if let Some(cap) = caps.tokens
            && self.input_tokens > cap
        {
            return Err(too_large(
                format!("{} tokens", self.input_tokens),
                cap,
                "--max-tokens",
            ));
        }
        if let Some(cap) = caps.usd
            && self.usd > cap
        {
            return Err(too_large(
                format!("${:.4}", self.usd),
                format!("${cap}"),
                "--max-usd",
            ));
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
