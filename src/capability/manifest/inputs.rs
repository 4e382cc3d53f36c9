//! Checks that a manifest's inputs can become arguments and template variables.

use indexmap::IndexMap;

use super::prompts::LOCALE;
use super::raw::present;
use super::{Checker, Input, InputKind, ROUND, STAGES};
use crate::document::pointer_to;
use crate::types::Code;
use crate::workspace::RelPath;

/// Taken by the template language, or by the arguments of an MCP tool.
const KEYWORDS: [&str; 13] = [
    LOCALE, "steps", "true", "false", "none", "loop", "self", "and", "or", "not", "in", "is", "if",
];

pub(crate) fn flag_name(input: &str) -> String {
    input.replace('_', "-")
}

impl Checker<'_> {
    pub(super) fn inputs(&mut self, inputs: &mut IndexMap<String, Input>) {
        for (name, input) in &self.manifest.inputs {
            let pointer = pointer_to("/inputs", name);
            self.input_name(name, &pointer);
            // Check the other fields only if the type was understood, since they depend on it.
            let written_type = self.document.value.pointer(&format!("{pointer}/type"));
            if written_type.is_none_or(|written| *written == input.kind.to_string()) {
                self.input_fields(input, &pointer);
            }
            inputs.insert(name.clone(), input.clone());
        }
        let has_findings = inputs
            .values()
            .any(|input| input.kind == InputKind::Findings);
        let mut earlier: Vec<&Input> = Vec::new();
        for (name, input) in inputs.iter() {
            let (pointer, kind) = (pointer_to("/inputs", name), input.kind);
            self.input_order(input, &earlier, &pointer);
            earlier.push(input);
            if matches!(kind, InputKind::Ids | InputKind::Severity) && !has_findings {
                let message = format!(
                    "an input of type `{kind}` narrows a `findings` input, and there is none"
                );
                self.report(Code::BadInput, &pointer, message, "add one");
            }
        }
    }

    /// Checks that the command line can tell an input from those before it.
    fn input_order(&mut self, input: &Input, earlier: &[&Input], pointer: &str) {
        let is_plain = matches!(
            input.kind,
            InputKind::String | InputKind::Integer | InputKind::Boolean | InputKind::Choice
        );
        let is_second_of_type = !is_plain && earlier.iter().any(|other| other.kind == input.kind);
        let arguments = || earlier.iter().filter(|other| other.is_positional());
        let follows_files = arguments().any(|other| other.kind == InputKind::Files);
        let follows_optional = arguments().any(|other| !other.is_required());
        let (message, help) = if is_second_of_type {
            (
                "a capability has at most one input of this type",
                "take one out",
            )
        } else if input.is_positional() && follows_files {
            (
                "no argument can follow a `files` input",
                "put it first, or make it a flag",
            )
        } else if input.is_positional() && input.is_required() && follows_optional {
            (
                "a required argument cannot follow an optional one",
                "put it first, or give it a default",
            )
        } else {
            return;
        };
        self.report(Code::BadInput, pointer, message, help);
    }

    fn input_name(&mut self, name: &str, pointer: &str) {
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
        } else if self.resolver.reserved().flags.contains(&flag_name(name)) {
            (
                Code::NameCollision,
                "collides with a flag of yori-code",
                "choose another name",
            )
        } else if KEYWORDS.contains(&name) || (self.is_workflow && [ROUND, STAGES].contains(&name))
        {
            (
                Code::NameCollision,
                "is a reserved word",
                "choose another name",
            )
        } else {
            return;
        };
        let message = format!("the input `{name}` {message}");
        self.report_key(code, pointer, message, help);
    }

    /// Checks that each field suits the input's type.
    fn input_fields(&mut self, input: &Input, pointer: &str) {
        let mut report = |field: &str, message: &str, help: &str| {
            self.report(Code::BadInput, &format!("{pointer}{field}"), message, help);
        };
        let is_choice = input.kind == InputKind::Choice;
        if is_choice && input.choices.is_empty() {
            let message = "a `choice` input needs values to choose from";
            report("", message, "add `choices`");
        } else if !is_choice && !input.choices.is_empty() {
            let message = "only a `choice` input has choices";
            report("/choices", message, "set `type` to \"choice\"");
        } else if let Some(default) = &input.default
            && !input.accepts(default)
        {
            let help = format!("it must be {}", input.expectation());
            report(
                "/default",
                "this default does not fit the input's type",
                &help,
            );
        }
        if input.is_positional() && input.kind == InputKind::Boolean {
            let message = "a boolean is always a flag";
            report("/positional", message, "take `positional` out");
        } else if input.is_positional() && !input.is_given_by_caller() {
            let message = "this input is read from the repository, and is no argument";
            report("/positional", message, "take `positional` out");
        }
        let Some(names) = &input.names else { return };
        if input.kind != InputKind::Guidelines {
            let message = "only a `guidelines` input has names";
            return report("/names", message, "set `type` to \"guidelines\"");
        }
        for (field, name) in present("/names", names) {
            if RelPath::new(name).is_none_or(|path| path.is_root()) || name.contains('*') {
                let message = "this is not a file's name or its path from a folder";
                let help = "write it like \"AGENTS.md\" or \".github/rules.md\"";
                report(&field, message, help);
            }
        }
    }
}
