//! What a request can do without. A model's name does not tell what its server takes, since a
//! customer may have chosen it. So the server is asked, and what its refusal names is given up.

use std::collections::BTreeSet;

use serde_json::Value;

use super::wire::{ModelInput, Wire};

/// The names of the cap on a reply, in all wire formats.
const OUTPUT_CAPS: [&str; 4] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
];
/// No model's own cap is lower.
const LEAST_OUTPUT_CAP: u64 = 2000;
/// The fields without which the model answers the same, in the order in which they are given up.
/// After each name come the other words by which an error refers to that field.
const OPTIONAL_FIELDS: [&[&str]; 6] = [
    &["prompt_cache_breakpoint"],
    &["prompt_cache_key"],
    &["cache_control"],
    &["include", "encrypted"],
    &["stream_options", "include_usage"],
    // It is sent as false, and a server that does not know it stores nothing.
    &["store"],
];

/// What is given up for one server.
#[derive(Clone, Debug, Default)]
pub(crate) struct Concessions {
    left_out: BTreeSet<&'static str>,
    output_cap: Option<u64>,
}

impl Concessions {
    /// A request's body, without what is given up.
    pub(super) fn body(&self, wire: Wire, input: &ModelInput) -> String {
        let mut body = wire.format().body(&ModelInput {
            max_output: self.max_output(input.max_output),
            ..*input
        });
        self.leave_out(&mut body);
        body.to_string()
    }

    /// Looks in the body, its turns and their blocks. Further down, a field of the same name is a
    /// tool's argument.
    fn leave_out(&self, value: &mut Value) {
        let Value::Object(fields) = value else { return };
        fields.retain(|name, _| !self.left_out.contains(name.as_str()));
        for list in ["messages", "input", "content"] {
            if let Some(Value::Array(items)) = fields.get_mut(list) {
                for item in items {
                    self.leave_out(item);
                }
            }
        }
    }

    fn max_output(&self, wanted: u64) -> u64 {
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
        for field in OPTIONAL_FIELDS {
            if names(field) {
                let mut step = self.clone();
                step.left_out.insert(field[0]);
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
        assert_eq!(step.left_out, ["prompt_cache_breakpoint"].into());
    }

    #[test]
    fn a_tools_argument_is_not_taken_for_an_optional_field() {
        let call = serde_json::json!({"type": "tool_use", "input": {"store": "north"}});
        let mut body = serde_json::json!({"store": false, "messages": [{"content": [call]}]});
        Concessions::default().next_steps("store", None)[0].leave_out(&mut body);
        assert_eq!(body, serde_json::json!({"messages": [{"content": [call]}]}));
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
