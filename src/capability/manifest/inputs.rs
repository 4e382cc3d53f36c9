//! Checks that a manifest's inputs can become arguments and template variables.

use indexmap::IndexMap;

use super::prompts::LOCALE;
use super::{Check, Input, InputKind, Reserved};
use crate::document::pointer_to;
use crate::types::Code;

/// Taken by the template language, or by the arguments of an MCP tool.
const KEYWORDS: [&str; 13] = [
    LOCALE, "steps", "true", "false", "none", "loop", "self", "and", "or", "not", "in", "is", "if",
];

pub fn flag_name(input: &str) -> String {
    input.replace('_', "-")
}

impl Check<'_> {
    pub(super) fn inputs(&mut self, inputs: &mut IndexMap<String, Input>, reserved: &Reserved) {
        for (name, input) in &self.manifest.inputs {
            let pointer = pointer_to("/inputs", name);
            self.input_name(name, &pointer, reserved);
            // With its type misspelt, the other fields cannot be judged.
            let written_type = self.document.value.pointer(&format!("{pointer}/type"));
            if written_type.is_none_or(|written| *written == serde_json::json!(input.kind)) {
                self.input_fields(input, &pointer);
            }
            inputs.insert(name.clone(), input.clone());
        }
        let mut earlier: Vec<&Input> = Vec::new();
        for (name, input) in inputs.iter() {
            let pointer = pointer_to("/inputs", name);
            let after = |test: fn(&Input) -> bool| {
                input.is_positional()
                    && earlier
                        .iter()
                        .any(|other| other.is_positional() && test(other))
            };
            if matches!(input.kind, InputKind::Files | InputKind::Run)
                && earlier.iter().any(|other| other.kind == input.kind)
            {
                self.report(
                    Code::BadInput,
                    &pointer,
                    "a capability has at most one input of this type",
                    "take one out",
                );
            } else if after(|other| other.kind == InputKind::Files) {
                self.report(
                    Code::BadInput,
                    &pointer,
                    "no argument can follow a `files` input",
                    "put it first, or make it a flag",
                );
            } else if input.is_required() && after(|other| !other.is_required()) {
                self.report(
                    Code::BadInput,
                    &pointer,
                    "a required argument cannot follow an optional one",
                    "put it first, or give it a default",
                );
            }
            earlier.push(input);
        }
    }

    fn input_name(&mut self, name: &str, pointer: &str, reserved: &Reserved) {
        let well_formed = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        let (code, message, help) = if !well_formed {
            (
                Code::BadInput,
                "cannot be a template variable",
                "use lower-case letters, digits and `_`; the flag gets `-` for `_`",
            )
        } else if reserved.flags.contains(&flag_name(name)) {
            (
                Code::NameCollision,
                "collides with a flag of yori-code",
                "choose another name",
            )
        } else if KEYWORDS.contains(&name) {
            (
                Code::NameCollision,
                "is a reserved word",
                "choose another name",
            )
        } else {
            return;
        };
        self.faults.push(
            self.document
                .fault_in_key(code, pointer, format!("the input `{name}` {message}"))
                .help(help),
        );
    }

    fn input_fields(&mut self, input: &Input, pointer: &str) {
        let is_choice = input.kind == InputKind::Choice;
        if is_choice && input.choices.is_empty() {
            self.report(
                Code::BadInput,
                pointer,
                "a `choice` input needs values to choose from",
                "add `choices`",
            );
        } else if !is_choice && !input.choices.is_empty() {
            self.report(
                Code::BadInput,
                &format!("{pointer}/choices"),
                "only a `choice` input has choices",
                "set `type` to \"choice\"",
            );
        } else if input
            .default
            .as_ref()
            .is_some_and(|default| !input.accepts(default))
        {
            let help = format!("it must be {}", input.expectation());
            self.report(
                Code::BadInput,
                &format!("{pointer}/default"),
                "this default does not fit the input's type",
                help,
            );
        }
        if input.kind == InputKind::Boolean && input.is_positional() {
            self.report(
                Code::BadInput,
                &format!("{pointer}/positional"),
                "a boolean is always a flag",
                "take `positional` out",
            );
        }
    }
}
