//! What tokens cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::Tokens;

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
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
}

impl Price {
    pub fn of(&self, tokens: Tokens) -> f64 {
        let fresh = tokens
            .input
            .saturating_sub(tokens.cached + tokens.cache_written);
        let factor = match (self.long_above, self.long_factor) {
            (Some(threshold), Some(factor)) if tokens.input > threshold => factor,
            _ => 1.0,
        };
        let millionths = fresh as f64 * self.input
            + tokens.cached as f64 * self.cached.unwrap_or(self.input)
            + tokens.cache_written as f64 * self.cache_write.unwrap_or(self.input)
            + tokens.output as f64 * self.output;
        millionths * factor / 1e6
    }

    /// The most that a request can cost: none of it read from the cache, all of it written.
    pub fn at_most(&self, input: u64, output: u64) -> f64 {
        self.of(Tokens {
            input,
            output,
            cached: 0,
            cache_written: input,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Prices(BTreeMap<String, Price>);

impl Prices {
    /// The built-in prices, with the user's laid over them.
    pub fn with(user: BTreeMap<String, Price>) -> Prices {
        let mut prices: BTreeMap<_, _> =
            toml::from_str(include_str!("prices.toml")).expect("the built-in prices are valid");
        prices.extend(user);
        Prices(prices)
    }

    /// A date or revision number after the id does not change the price.
    pub fn get(&self, model: &str) -> Option<Price> {
        if let Some(price) = self.0.get(model) {
            return Some(*price);
        }
        let (undated, ending) = model.rsplit_once('-')?;
        if ending.len() < 3 || !ending.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        self.0.get(undated).copied()
    }
}
