//! What a request can do without. A model's name does not tell what its server takes, since a
//! customer may have chosen it. So the server is asked, and what its refusal names is given up.

use std::collections::BTreeSet;

use strum::IntoEnumIterator;

/// The names of the cap on a reply, in all wire formats.
const OUTPUT_CAPS: [&str; 4] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
];
/// No model's own cap is lower.
const LEAST_OUTPUT_CAP: u64 = 2000;

/// A field without which the model answers the same. They are given up in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter)]
pub(crate) enum OptionalField {
    CacheBreakpoint,
    CacheKey,
    CacheControl,
    SealedReasoning,
    UsageInStream,
    /// `store: false`. A server that does not know it stores nothing.
    NoStorage,
}

impl OptionalField {
    /// Its name in a request, and any other word by which an error refers to it.
    fn words(self) -> &'static [&'static str] {
        match self {
            OptionalField::CacheBreakpoint => &["prompt_cache_breakpoint"],
            OptionalField::CacheKey => &["prompt_cache_key"],
            OptionalField::CacheControl => &["cache_control"],
            OptionalField::SealedReasoning => &["include", "encrypted"],
            OptionalField::UsageInStream => &["stream_options", "include_usage"],
            OptionalField::NoStorage => &["store"],
        }
    }
}

/// What is given up for one server.
#[derive(Clone, Debug, Default)]
pub(crate) struct Concessions {
    left_out: BTreeSet<OptionalField>,
    output_cap: Option<u64>,
}

impl Concessions {
    pub(super) fn sends(&self, field: OptionalField) -> bool {
        !self.left_out.contains(&field)
    }

    pub(super) fn max_output(&self, wanted: u64) -> u64 {
        self.output_cap.map_or(wanted, |cap| cap.min(wanted))
    }

    /// Each way to give up one more thing that the error names, for a request that asked for
    /// `wanted` output tokens. `None` rules out a lower cap.
    pub(super) fn next_steps(&self, error: &str, wanted: Option<u64>) -> Vec<Concessions> {
        let words: Vec<_> = error
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .collect();
        let names = |known: &[&str]| {
            let is_known = |word: &&str| known.iter().any(|name| name.eq_ignore_ascii_case(word));
            words.iter().any(is_known)
        };
        let mut steps = Vec::new();
        for field in OptionalField::iter() {
            if names(field.words()) {
                let mut step = self.clone();
                step.left_out.insert(field);
                steps.push(step);
            }
        }
        if let Some(half) = wanted.map(|wanted| self.max_output(wanted) / 2)
            && half >= LEAST_OUTPUT_CAP
            && names(&OUTPUT_CAPS)
        {
            steps.push(Concessions {
                output_cap: Some(half),
                ..self.clone()
            });
        }
        steps
    }

    pub(super) fn merge(&mut self, other: Concessions) {
        self.left_out.extend(other.left_out);
        self.output_cap = self.output_cap.into_iter().chain(other.output_cap).min();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_error_names_as_a_whole_word_is_given_up() {
        let steps = |error| Concessions::default().next_steps(error, Some(32_000));
        assert!(steps("the file was restored, and includes stores").is_empty());
        let [step] = &steps("input[0].content[0].prompt_cache_breakpoint: unknown")[..] else {
            panic!("one field is named");
        };
        assert!(!step.sends(OptionalField::CacheBreakpoint));
        assert!(step.sends(OptionalField::CacheKey));
    }

    #[test]
    fn the_cap_on_a_reply_is_halved_down_to_a_floor() {
        let mut concessions = Concessions::default();
        let mut caps = Vec::new();
        while let Some(step) = concessions.next_steps("max_tokens", Some(32_000)).pop() {
            caps.push(step.max_output(32_000));
            concessions = step;
        }
        assert_eq!(caps, [16_000, 8000, 4000, 2000]);
    }
}
