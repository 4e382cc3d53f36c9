//! What tokens cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::models::spellings;
use crate::model::Tokens;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Price {
    #[schemars(range(min = 0))]
    pub input: f64,
    #[schemars(range(min = 0))]
    pub output: f64,
    /// For input read from the cache. Default: as `input`.
    #[schemars(range(min = 0))]
    pub cached: Option<f64>,
    /// For input written to the cache. Default: as `input`.
    #[schemars(range(min = 0))]
    pub cache_write: Option<f64>,
    /// Above this many input tokens, every rate is multiplied by `long_factor`.
    pub long_above: Option<u64>,
    #[schemars(range(min = 1))]
    pub long_factor: Option<f64>,
    /// The factor for output, where it is not `long_factor`.
    #[schemars(range(min = 1))]
    pub long_output_factor: Option<f64>,
}

impl Price {
    pub(crate) fn cost(&self, tokens: Tokens) -> f64 {
        let fresh = tokens
            .input
            .saturating_sub(tokens.cached + tokens.cache_written);
        let mut input = fresh as f64 * self.input
            + tokens.cached as f64 * self.cached.unwrap_or(self.input)
            + tokens.cache_written as f64 * self.cache_write.unwrap_or(self.input);
        let mut output = tokens.output as f64 * self.output;
        if self.long_above.is_some_and(|most| tokens.input > most) {
            let factor = self.long_factor.unwrap_or(1.0);
            input *= factor;
            output *= self.long_output_factor.unwrap_or(factor);
        }
        (input + output) / 1e6
    }

    /// The most that a request can cost: none of it read from the cache, all of it written.
    pub(crate) fn at_most(&self, input: u64, output: u64) -> f64 {
        self.cost(Tokens {
            input,
            output,
            cached: 0,
            cache_written: input,
        })
    }

    /// How many output tokens these dollars pay for, besides the input.
    pub(crate) fn output_for(&self, usd: f64, input: u64) -> u64 {
        let input_cost = self.at_most(input, 0);
        let per_token = self.at_most(input, 1) - input_cost;
        if usd >= input_cost && per_token <= 0.0 {
            return u64::MAX;
        }
        ((usd - input_cost) / per_token) as u64
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Prices(BTreeMap<String, Price>);

impl Prices {
    /// The built-in prices, with the user's laid over them.
    pub(crate) fn with(user: BTreeMap<String, Price>) -> Prices {
        let mut prices: BTreeMap<_, _> =
            toml::from_str(include_str!("prices.toml")).expect("the built-in prices are valid");
        prices.extend(user);
        Prices(prices)
    }

    /// A model with no price under a reseller's id, or with a date, has that of its plain id.
    pub(crate) fn get(&self, model: &str) -> Option<Price> {
        let ids = spellings(model);
        ids.iter().find_map(|id| self.0.get(id)).copied()
    }
}
