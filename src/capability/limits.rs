//! What the limits on a tool mean for a call, and for what the model is told of the tool.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{expression, template};
use crate::base::json::items;
use crate::base::text::clip;
use crate::document::compile_schema;
use crate::types::{Contract, Tool, ToolLimit};

/// The one argument of a tool after [`Contract::use_stand_ins`].
pub(crate) const STAND_IN_ARGUMENT: &str = "word";

/// The value that the limits fill in for an argument.
pub(super) fn fixed<'a>(limits: &[&'a ToolLimit], argument: &str) -> Option<&'a Value> {
    let mut schemas = limits.iter().filter_map(|limit| limit.schema_of(argument));
    schemas.find_map(|schema| schema.get("const"))
}

/// Whether a model may choose a value for this argument.
pub(super) fn is_open(limits: &[&ToolLimit], argument: &str) -> bool {
    limits.iter().all(|limit| limit.lists(argument)) && fixed(limits, argument).is_none()
}

pub(crate) fn most_calls(limits: &[&ToolLimit]) -> Option<u64> {
    limits.iter().filter_map(|limit| limit.calls).min()
}

pub(crate) fn takes_any_arguments(limits: &[&ToolLimit]) -> bool {
    limits.iter().all(|limit| limit.arguments.is_none())
}

/// Why a value does not meet a schema, if it does not.
pub(crate) fn fault_of(schema: &Value, value: &Value) -> Option<String> {
    match compile_schema(schema) {
        Ok(validator) => validator
            .validate(value)
            .err()
            .map(|error| error.to_string()),
        Err(error) => Some(error.to_string()),
    }
}

/// The template in a `const`, if it has one.
pub(super) fn template_in(schema: &Value) -> Option<&str> {
    let text = schema.get("const")?.as_str()?;
    template::has_tags(text).then_some(text)
}

impl Contract {
    /// The arguments with which a call is made, or why the limits refuse it.
    pub(crate) fn admit(&self, tool: &Tool, given: &Value) -> Result<Value, String> {
        let limits = self.limits_of(tool);
        if takes_any_arguments(&limits) {
            return Ok(given.clone());
        }
        let mut arguments = match given {
            Value::Object(fields) => fields.clone(),
            Value::Null => Map::new(),
            _ => return Err("the arguments must be a JSON object".into()),
        };
        for (name, value) in &arguments {
            if !is_open(&limits, name) && fixed(&limits, name) != Some(value) {
                return Err(format!("you cannot set `{}`", clip(name, 100)));
            }
        }
        for (place, limit) in limits.iter().enumerate() {
            for (name, schema) in limit.listed() {
                let Some(value) = schema.get("const") else {
                    continue;
                };
                // A stage's `const` must not add an argument that its workflow's limits leave out.
                let outer = &limits[..place];
                if fixed(outer, name).is_none() && !is_open(outer, name) {
                    return Err(format!(
                        "`{name}` is fixed, but the workflow does not allow it"
                    ));
                }
                arguments.entry(name).or_insert_with(|| value.clone());
            }
        }
        for (name, schema) in self
            .tools
            .get(tool)
            .into_iter()
            .flat_map(|tool| tool.limit.listed())
        {
            if !arguments.contains_key(name) {
                let default = schema
                    .get("default")
                    .ok_or(format!("`{name}` is missing"))?;
                arguments.insert(name.clone(), default.clone());
            }
        }
        for (name, schema) in limits.iter().flat_map(|limit| limit.listed()) {
            let Some(fault) = arguments
                .get(name)
                .and_then(|value| fault_of(schema, value))
            else {
                continue;
            };
            // The model is not shown a fixed value.
            if fixed(&limits, name).is_some() {
                return Err(format!(
                    "the value that is fixed for `{name}` breaks another limit"
                ));
            }
            return Err(format!("`{name}` is not allowed: {}", clip(&fault, 500)));
        }
        Ok(arguments.into())
    }

    /// Where the limits on a server's tool do not fit the schema that the server gives for it.
    pub(crate) fn limit_mismatches(&self, tool: &Tool, schema: &Value) -> Vec<String> {
        let limits = self.limits_of(tool);
        let mut mismatches = Vec::new();
        // A schema that lists no arguments does not say which ones the tool has.
        if let Some(known) = schema["properties"]
            .as_object()
            .filter(|known| !known.is_empty())
        {
            for (name, _) in limits.iter().flat_map(|limit| limit.listed()) {
                if !known.contains_key(name) {
                    let names = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
                    mismatches.push(format!(
                        "{tool} has no argument `{name}`, which its limits name; it has {}",
                        clip(&names, 300)
                    ));
                }
            }
        }
        for name in items(&schema["required"]).iter().filter_map(Value::as_str) {
            if !is_open(&limits, name) && fixed(&limits, name).is_none() {
                mismatches.push(format!(
                    "{tool} requires `{}`, which its limits do not list, so each call is denied",
                    clip(name, 100)
                ));
            }
        }
        mismatches
    }

    /// A tool's schema with only the arguments that a model may choose, each as narrow as it is.
    pub(crate) fn narrowed_schema(&self, tool: &Tool, schema: &Value) -> Value {
        let limits = self.limits_of(tool);
        if takes_any_arguments(&limits) {
            return schema.clone();
        }
        let mut properties = Map::new();
        for (name, limit) in limits.iter().flat_map(|limit| limit.listed()) {
            if is_open(&limits, name) {
                let own = || schema["properties"].get(name).cloned().unwrap_or(json!({}));
                lay_over(properties.entry(name).or_insert_with(own), limit);
            }
        }
        let mut required = schema["required"].as_array().cloned().unwrap_or_default();
        required.retain(|name| {
            name.as_str()
                .is_some_and(|name| properties.contains_key(name))
        });
        let mut narrowed = json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        });
        for key in ["$defs", "definitions"] {
            if let Some(definitions) = schema.get(key) {
                narrowed[key] = definitions.clone();
            }
        }
        narrowed
    }

    /// The inputs that its own limits and tools read.
    pub(crate) fn inputs_of_limits(&self) -> BTreeSet<String> {
        let of_tools = self.tools.values().map(|tool| &tool.limit);
        let limits = of_tools.chain(self.limits.values().flatten());
        let schemas = limits.flat_map(ToolLimit::listed).map(|(_, schema)| schema);
        schemas
            .filter_map(template_in)
            .flat_map(template::variables)
            .collect()
    }

    /// Gives each `const` that is a template its value. `inputs` has the stage's own, then its
    /// workflow's, and so on.
    pub(crate) fn fill_limits(&mut self, inputs: &[Map<String, Value>]) -> Result<(), String> {
        let none = Map::new();
        for limit in self.all_limits_mut() {
            let values = inputs.get(limit.workflows_up).unwrap_or(&none);
            for (name, schema) in limit.arguments.iter_mut().flatten() {
                let Some(text) = template_in(schema) else {
                    continue;
                };
                // A whole expression keeps its type, so that a number stays a number.
                let value = match expression::of_template(text) {
                    Some(whole) => expression::value(whole, values),
                    None => template::render(text, values).map(Value::from),
                };
                schema["const"] =
                    value.map_err(|why| format!("the argument `{name}` has no value: {why}"))?;
            }
        }
        Ok(())
    }

    /// Makes it safe to try without inputs and without the project's scripts. Each command
    /// becomes one that prints its one word in capitals, and only limits on servers' tools keep
    /// their arguments.
    pub(super) fn use_stand_ins(&mut self) {
        for defined in self.tools.values_mut() {
            let word = format!("{{{{ {STAND_IN_ARGUMENT} }}}}");
            let run = [
                "sh",
                "-c",
                r#"printf '[%s]' "$@" | tr a-z A-Z"#,
                "sh",
                &word,
            ];
            defined.run = run.map(String::from).into();
            let schema = json!({"type": "string", "pattern": "^[a-z; ]+$"});
            defined.limit.arguments = Some([(STAND_IN_ARGUMENT.into(), schema)].into());
        }
        self.limits.retain(|tool, _| tool.own().is_none());
        for (tool, limits) in &mut self.limits {
            for limit in &mut *limits {
                limit.arguments.take_if(|_| tool.is_command());
            }
            let templated: Vec<_> = limits
                .iter()
                .flat_map(ToolLimit::listed)
                .filter(|(_, schema)| template_in(schema).is_some())
                .map(|(name, _)| name.clone())
                .collect();
            for (name, schema) in limits
                .iter_mut()
                .flat_map(|limit| limit.arguments.iter_mut().flatten())
            {
                if templated.contains(name) {
                    *schema = json!({"const": "from the inputs"});
                }
            }
        }
    }

    /// Makes a workflow's limits read its own inputs from within one of its stages.
    pub(super) fn make_limits_a_ceiling(&mut self) {
        for limit in self.all_limits_mut() {
            limit.workflows_up += 1;
        }
    }

    fn all_limits_mut(&mut self) -> impl Iterator<Item = &mut ToolLimit> {
        let of_tools = self.tools.values_mut().map(|tool| &mut tool.limit);
        of_tools.chain(self.limits.values_mut().flatten())
    }
}

/// Sets the limit's keywords in a schema. That is only for the model to read: a call is checked
/// against each limit by itself.
fn lay_over(schema: &mut Value, limit: &Value) {
    match (schema.as_object_mut(), limit.as_object()) {
        (Some(keywords), Some(limits)) => {
            for (keyword, value) in limits {
                // `maximum` implies a number, but a tool that takes integers still takes only those.
                if value == "number" && keywords.get(keyword).is_some_and(|own| own == "integer") {
                    continue;
                }
                lay_over(keywords.entry(keyword).or_insert(Value::Null), value);
            }
        }
        _ => *schema = limit.clone(),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A contract that limits `s.t` by these lists of arguments, outermost first.
    pub(in crate::capability) fn limited(layers: &Value) -> (Contract, Tool) {
        let tool = Tool::parse("s.t").unwrap();
        let limit = |arguments: &Value| ToolLimit {
            arguments: serde_json::from_value(arguments.clone()).unwrap(),
            ..ToolLimit::default()
        };
        let mut contract = Contract::default();
        let layers = layers.as_array().unwrap().iter().map(limit);
        contract.limits.insert(tool.clone(), layers.collect());
        (contract, tool)
    }

    #[test]
    fn a_call_must_meet_every_limit_and_gets_the_fixed_values() {
        let outer = json!({"project": {"const": "shop"}, "n": {"maximum": 9}, "note": {}});
        let with_project = |n: u8| Some(json!({"n": n, "project": "shop"}));
        for (inner, given, expected) in [
            (json!(null), json!({"n": 1}), with_project(1)),
            (
                json!(null),
                json!({"n": 1, "project": "shop"}),
                with_project(1),
            ),
            (json!(null), json!({"n": 1, "project": "bank"}), None),
            (json!(null), json!({"n": 10}), None),
            (json!(null), json!({"state": "closed"}), None),
            (json!(null), json!("n"), None),
            (
                json!({"n": {"maximum": 99}}),
                json!({"n": 1}),
                with_project(1),
            ),
            (json!({"n": {"maximum": 99}}), json!({"n": 10}), None),
            (json!({"n": {}}), json!({"note": "x"}), None),
            (json!({"state": {}}), json!({"state": "closed"}), None),
            (json!({"n": {"const": 2}}), json!({}), with_project(2)),
            (json!({"n": {"const": 10}}), json!({}), None),
            (json!({"project": {"const": "bank"}}), json!({}), None),
            (json!({"state": {"const": "closed"}}), json!({}), None),
        ] {
            let (contract, tool) = limited(&json!([outer, inner]));
            assert_eq!(
                contract.admit(&tool, &given).ok(),
                expected,
                "{inner} {given}"
            );
        }
    }

    #[test]
    fn an_inputs_value_keeps_its_type_and_is_not_rendered_again() {
        let (mut contract, tool) =
            limited(&json!([{"n": {"const": "{{ n }}"}, "s": {"const": "a-{{ s }}"}}]));
        let inputs = json!({"n": 7, "s": "{{ n }}"});
        contract
            .fill_limits(&[inputs.as_object().unwrap().clone()])
            .unwrap();
        assert_eq!(
            contract.admit(&tool, &json!({})),
            Ok(json!({"n": 7, "s": "a-{{ n }}"}))
        );
    }
}
