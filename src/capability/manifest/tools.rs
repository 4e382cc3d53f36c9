//! Checks a manifest's `[tools]` and `[contract.limits]`, and lays them over its parent's.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::raw::{self, present};
use super::{Checker, Declaration};
use crate::base::text::clip;
use crate::capability::limits::{fault_of, fixed, is_open, most_calls, template_in};
use crate::capability::strict_schema::make_strict;
use crate::capability::{scope_inputs, template};
use crate::document::pointer_to;
use crate::types::{Code, CommandTool, Tool, ToolLimit, suggest, suggest_tool_among};

impl Checker<'_> {
    /// `outer_commands` is the parent's `scope.commands`.
    pub(super) fn command_tools(
        &mut self,
        merged: &mut Declaration,
        outer_commands: Option<&[Vec<String>]>,
    ) {
        for (name, written) in &self.manifest.tools {
            let pointer = pointer_to("/tools", name);
            let Some(written) = written else { continue };
            let Some(tool @ Tool::Command(_)) = Tool::parse_or_command(name) else {
                let help = "choose another, of at most 50 lower-case letters, digits, `-` and `_`";
                self.report(
                    Code::NameCollision,
                    &pointer,
                    format!("a tool cannot be called `{name}`"),
                    help,
                );
                continue;
            };
            if merged.contract.tools.contains_key(&tool) {
                let message = format!("the parent defines `{name}`, and a child cannot change it");
                self.report(
                    Code::WidensParent,
                    &pointer,
                    message,
                    "narrow it under `contract.limits`",
                );
                continue;
            }
            let run: Vec<_> = written.run.iter().flatten().cloned().collect();
            if outer_commands
                .is_some_and(|starts| !starts.iter().any(|start| run.starts_with(start)))
            {
                let message = "the parent's `scope.commands` does not allow this command";
                let help = "write this capability without `extends`";
                self.report(Code::WidensParent, &format!("{pointer}/run"), message, help);
            }
            let mut arguments = self.arguments(&written.arguments, &pointer);
            self.words(written, &pointer);
            // Words see only the call's arguments, so each input that one reads becomes a fixed argument.
            for variable in run.iter().flat_map(|word| template::variables(word)) {
                if self.input_names.contains(&variable.as_str()) {
                    let schema = json!({"const": scope_inputs::pattern_for(&variable)});
                    arguments.entry(variable).or_insert(schema);
                }
            }
            let limit = ToolLimit {
                arguments: Some(arguments),
                ..ToolLimit::default()
            };
            let description = written.description.clone();
            merged.contract.tools.insert(
                tool,
                CommandTool {
                    description,
                    run,
                    limit,
                },
            );
        }
    }

    fn words(&mut self, written: &raw::CommandTool, pointer: &str) {
        if self.lacks_parent {
            return;
        }
        let mut known: Vec<_> = written.arguments.keys().map(String::as_str).collect();
        known.extend(&self.input_names);
        for (pointer, word) in present(&format!("{pointer}/run"), &written.run) {
            self.report_in_string(&pointer, template::check(word, &known));
            let is_models = |variable: &String| {
                let schema = written.arguments.get(variable).and_then(Option::as_ref);
                schema.is_some_and(|schema| {
                    !schema.contains_key("const") && !schema.contains_key("enum")
                })
            };
            if pointer.ends_with("/0") && template::variables(word).iter().any(is_models) {
                let help = "name the program, or give the argument an `enum`";
                self.report(
                    Code::BadPattern,
                    &pointer,
                    "this lets the model run any program",
                    help,
                );
            }
        }
    }

    fn arguments(
        &mut self,
        written: &IndexMap<String, Option<Map<String, Value>>>,
        pointer: &str,
    ) -> IndexMap<String, Value> {
        let mut arguments = IndexMap::new();
        for (name, schema) in written {
            let pointer = pointer_to(&format!("{pointer}/arguments"), name);
            let mut schema = Value::Object(schema.clone().unwrap_or_default());
            self.argument_schema(&mut schema, &pointer);
            if !self.lacks_parent
                && let Some(text) = template_in(&schema)
            {
                let faults = template::check(text, &self.input_names);
                self.report_in_string(&format!("{pointer}/const"), faults);
            }
            arguments.insert(name.clone(), schema);
        }
        arguments
    }

    /// Checks the schema, and makes it strict.
    fn argument_schema(&mut self, schema: &mut Value, pointer: &str) {
        if let Some(fault) = self.document.bad_schema(Code::BadValue, pointer, schema) {
            return self.faults.push(fault);
        }
        self.keywords(schema, pointer, true);
        make_strict(schema);
        let schema = &*schema;
        for keyword in ["const", "default"] {
            if template_in(schema).is_none()
                && let Some(fault) = schema
                    .get(keyword)
                    .and_then(|value| fault_of(schema, value))
            {
                let message = format!("this does not meet its own schema: {}", clip(&fault, 200));
                self.report(
                    Code::BadValue,
                    &format!("{pointer}/{keyword}"),
                    message,
                    "change one of them",
                );
            }
        }
    }

    /// JSON Schema passes over a keyword that it does not know, and takes a template as text. In a
    /// limit, either would allow something other than what was meant.
    fn keywords(&mut self, schema: &Value, pointer: &str, is_top: bool) {
        const PLAIN: &str = "type enum const pattern minLength maxLength minimum maximum \
            exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems uniqueItems minContains \
            maxContains required dependentRequired minProperties maxProperties $ref";
        const NOTES: &str = "description title default examples format $comment deprecated";
        const ONE: &str = "items contains additionalProperties propertyNames not if then else \
            unevaluatedItems unevaluatedProperties";
        const SEVERAL: &str = "allOf anyOf oneOf prefixItems properties patternProperties \
            dependentSchemas $defs";
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let pointer = pointer_to(pointer, keyword);
            let is_in = |list: &str| list.split(' ').any(|known| known == keyword);
            let is_filled_in = is_top && keyword == "const" && value.is_string();
            if is_in(ONE) {
                self.keywords(value, &pointer, false);
            } else if is_in(SEVERAL) {
                for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
                    self.keywords(inner, &format!("{pointer}/{index}"), false);
                }
                for (name, inner) in value.as_object().into_iter().flatten() {
                    self.keywords(inner, &pointer_to(&pointer, name), false);
                }
            } else if !is_in(PLAIN) && !is_in(NOTES) {
                let known = [PLAIN, NOTES, ONE, SEVERAL]
                    .into_iter()
                    .flat_map(|list| list.split(' '));
                let message =
                    format!("JSON Schema has no keyword `{keyword}`, so it would limit nothing");
                self.report(Code::BadValue, &pointer, message, suggest(keyword, known));
            } else if is_in(PLAIN) && !is_filled_in && has_template(value) {
                let help = "only an argument's own `const` may be one, as a whole string";
                self.report(
                    Code::BadValue,
                    &pointer,
                    "a limit cannot have a template here",
                    help,
                );
            }
        }
    }

    pub(super) fn limits(&mut self, merged: &mut Declaration) {
        for (name, written) in &self.manifest.contract.limits {
            let pointer = pointer_to("/contract/limits", name);
            let Some(written) = written else { continue };
            let granted = merged.contract.grantable();
            let Some(tool) = granted.iter().find(|tool| tool.name() == name) else {
                if !self.lacks_parent {
                    let message =
                        format!("the contract does not grant `{name}`, so this limits nothing");
                    let help = suggest(name, granted.iter().map(Tool::name));
                    self.report(Code::UnknownTool, &pointer, message, help);
                }
                continue;
            };
            let arguments = written.arguments.as_ref();
            let limit = ToolLimit {
                set_by: merged.name.clone(),
                workflows_up: 0,
                calls: written.calls,
                arguments: arguments.map(|arguments| self.arguments(arguments, &pointer)),
            };
            self.only_tightens(&limit, &merged.contract.limits_of(tool), &pointer);
            merged
                .contract
                .limits
                .entry(tool.clone())
                .or_default()
                .push(limit);
        }
    }

    /// A call must meet every limit, so a looser one would have no effect. Say so where it shows.
    fn only_tightens(&mut self, limit: &ToolLimit, outer: &[&ToolLimit], pointer: &str) {
        let help = "a limit can only be tightened";
        if let Some(most) = most_calls(outer)
            && limit.calls.is_some_and(|calls| calls > most)
        {
            let message = format!("the parent allows only {most} calls");
            self.report(
                Code::WidensParent,
                &format!("{pointer}/calls"),
                message,
                help,
            );
        }
        for (name, schema) in limit.listed() {
            let message = match fixed(outer, name) {
                Some(value) if schema.get("const") != Some(value) => {
                    format!("`{name}` is fixed to {value} already")
                }
                None if !is_open(outer, name) => {
                    format!("`{name}` is not among the arguments that this tool may have")
                }
                _ => continue,
            };
            self.report(
                Code::WidensParent,
                &pointer_to(&format!("{pointer}/arguments"), name),
                message,
                help,
            );
        }
    }

    /// Checks that each name that is neither ours nor a server's is defined under `[tools]`: here,
    /// in a parent, or in a capability that a stage uses.
    pub(super) fn tool_names(&mut self, merged: &Declaration) {
        let defined = merged.command_tools();
        let own = &self.manifest.contract;
        let mut named = present("/contract/requires", &own.requires);
        named.extend(present("/contract/allows", &own.allows));
        named.extend(present("/contract/forbids", &own.forbids));
        for (pointer, stage) in present("/stages", &self.manifest.stages) {
            named.extend(present(&format!("{pointer}/forbids"), &stage.forbids));
        }
        for (pointer, tool) in named {
            let is_written = self.manifest.tools.contains_key(tool.name());
            if tool.is_command() && !defined.contains(tool) && !is_written {
                let help = suggest_tool_among(tool.name(), &defined);
                let message = format!("there is no tool `{tool}`");
                self.report(Code::UnknownTool, &pointer, message, help);
            }
        }
        let granted = merged.contract.grantable();
        for tool in merged.contract.tools.keys() {
            if self.manifest.tools.contains_key(tool.name())
                && !granted.contains(tool)
                && !tool.is_taken_by(&merged.contract.forbids)
            {
                let message = format!("the contract does not grant `{tool}`");
                let help = "add it to `requires` or `allows`";
                self.report(Code::UnknownTool, &format!("/tools/{tool}"), message, help);
            }
        }
    }
}

fn has_template(value: &Value) -> bool {
    match value {
        Value::String(text) => template::has_tags(text),
        Value::Array(items) => items.iter().any(has_template),
        Value::Object(fields) => fields.values().any(has_template),
        _ => false,
    }
}
