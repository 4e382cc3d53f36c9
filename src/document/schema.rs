//! Checks a document against a JSON Schema, and words the faults for its author.

use std::collections::BTreeSet;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{ValidationError, Validator};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::lookalikes::with_lookalike_help;
use super::{Document, pointer_to};
use crate::base::json::plain;
use crate::base::text::clip;
use crate::types::{Code, Diagnostic, Tool, suggest};

const MAX_FAULTS: usize = 100;

/// The schema of a file that people write. Subschemas are inlined, so that a fault's schema
/// path leads to the fields that were expected.
pub fn schema_for<T: schemars::JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(without_null))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// TOML has no null, and in YAML a key with no value is a slip.
fn without_null(schema: &mut schemars::Schema) {
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(options)) = schema.get_mut(keyword) {
            options.retain(|option| !option.is_null() && option != "null");
            if let ("type", [only]) = (keyword, &options.clone()[..]) {
                schema.insert(keyword.into(), only.clone());
            }
        }
    }
    schema.remove("format");
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}

/// A schema's `$ref` never reaches the network or the disk.
pub fn compile_schema(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    jsonschema::options().offline().build(schema)
}

pub struct Schema {
    json: Value,
    validator: Validator,
}

impl Schema {
    pub fn new(json: Value) -> Schema {
        let validator = compile_schema(&json).expect("generated schemas are valid");
        Schema { json, validator }
    }

    /// The faults, and the typed value of what is left without the faulty pieces, so that
    /// later checks can report theirs in the same run.
    pub fn read<T: DeserializeOwned>(&self, document: &Document) -> (Option<T>, Vec<Diagnostic>) {
        let mut faults = Vec::new();
        let mut faulty = BTreeSet::new();
        for error in self.validator.iter_errors(&document.value).take(MAX_FAULTS) {
            for (pointer, fault) in self.reword(&error, document) {
                faulty.extend(pointer);
                faults.push(fault);
            }
        }
        let typed = T::deserialize(&pruned(&document.value, "", &faulty));
        if let (Err(error), true) = (&typed, faults.is_empty()) {
            faults.push(document.fault(Code::BadValue, "", error.to_string()));
        }
        (typed.ok(), faults)
    }

    /// Each fault, with the pointer of the piece to leave out.
    fn reword(
        &self,
        error: &ValidationError,
        document: &Document,
    ) -> Vec<(Option<String>, Diagnostic)> {
        let pointer = error.instance_path().as_str();
        let rule = error
            .schema_path()
            .as_str()
            .rsplit_once('/')
            .and_then(|(rule, _)| self.json.pointer(rule));
        let rule = rule.unwrap_or(&Value::Null);
        let (value, field) = (error.instance(), field_name(pointer));
        let shown = plain(value);
        let shown = clip(&shown, 60);
        let fault = |code, message: String| document.fault(code, pointer, message);
        let fault = match error.kind() {
            Kind::AdditionalProperties { unexpected } => {
                let unknown = |key: &String| {
                    (
                        Some(pointer_to(pointer, key)),
                        self.unknown_field(document, pointer, key, rule),
                    )
                };
                return unexpected.iter().take(MAX_FAULTS).map(unknown).collect();
            }
            Kind::Required { property } => {
                let missing =
                    field_name(&pointer_to(pointer, property.as_str().unwrap_or_default()));
                return vec![(
                    None,
                    fault(Code::MissingField, format!("{missing} is missing")),
                )];
            }
            Kind::Enum { options } => {
                let is_tool = **options == json!(Vec::from_iter(Tool::all()));
                let options = options
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str);
                let fault = if is_tool {
                    fault(Code::UnknownTool, format!("there is no tool `{shown}`"))
                } else {
                    fault(Code::BadValue, format!("{field} cannot be `{shown}`"))
                };
                fault.help(suggest(&shown, options))
            }
            Kind::Type {
                kind: TypeKind::Single(expected),
            } => {
                let fault = fault(
                    Code::WrongType,
                    format!(
                        "{field} must be {}, not {}",
                        in_words(expected.as_str()),
                        type_of(value)
                    ),
                );
                match (expected.as_str(), value.as_ref()) {
                    ("array", Value::String(_)) => fault.help(format!(
                        "write a list, such as {}",
                        json!(shown.split(',').map(str::trim).collect::<Vec<_>>())
                    )),
                    ("boolean", _) => fault.help("write true or false, without quotes"),
                    ("string", Value::Object(_)) => {
                        fault.help("put quotes around it, or around its key if that has a dot")
                    }
                    ("string", Value::Number(_) | Value::Bool(_)) => {
                        fault.help("put quotes around it")
                    }
                    _ => fault,
                }
            }
            Kind::Pattern { .. } => fault(Code::BadValue, format!("`{shown}` is not a valid name"))
                .help(rule["description"].as_str().unwrap_or_default()),
            Kind::MinLength { .. } | Kind::MinItems { .. } => {
                fault(Code::BadValue, format!("{field} must not be empty"))
            }
            Kind::Minimum { limit } => {
                fault(Code::BadValue, format!("{field} must be at least {limit}"))
            }
            Kind::Maximum { limit } => {
                fault(Code::Limit, format!("{field} must be at most {limit}"))
            }
            Kind::MaxItems { limit } => fault(
                Code::Limit,
                format!("{field} has more than the limit of {limit} items"),
            ),
            _ => fault(Code::BadValue, format!("{field}: {}", error.masked())),
        };
        vec![(Some(pointer.to_owned()), with_lookalike_help(fault))]
    }

    fn unknown_field(
        &self,
        document: &Document,
        table: &str,
        key: &str,
        rule: &Value,
    ) -> Diagnostic {
        let expected = rule["properties"]
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys());
        // In TOML, a line put below the wrong heading lands in that table.
        let help = match home_of(key, &self.json, "") {
            Some(home) if home.is_empty() => {
                format!("`{key}` belongs at the top level, above any table")
            }
            Some(home) => format!("`{key}` belongs in {}", field_name(&home)),
            None => suggest(key, expected),
        };
        let fault = document.fault_in_key(
            Code::UnknownField,
            &pointer_to(table, key),
            format!("unknown field `{key}`"),
        );
        with_lookalike_help(fault.help(help))
    }
}

fn home_of(key: &str, schema: &Value, pointer: &str) -> Option<String> {
    let fields = schema["properties"].as_object()?;
    if fields.contains_key(key) {
        return Some(pointer.into());
    }
    fields
        .iter()
        .find_map(|(name, field)| home_of(key, field, &pointer_to(pointer, name)))
}

/// A faulty list item becomes null, not nothing, so that its neighbours keep their pointers.
fn pruned(value: &Value, pointer: &str, faulty: &BTreeSet<String>) -> Value {
    match value {
        _ if faulty.is_empty() => value.clone(),
        _ if faulty.contains(pointer) => Value::Null,
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| pruned(item, &format!("{pointer}/{index}"), faulty))
            .collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(key, _)| !faulty.contains(&pointer_to(pointer, key)))
            .map(|(key, field)| {
                (
                    key.clone(),
                    pruned(field, &pointer_to(pointer, key), faulty),
                )
            })
            .collect(),
        _ => value.clone(),
    }
}

fn field_name(pointer: &str) -> String {
    match pointer.strip_prefix('/') {
        Some(path) => format!("`{}`", path.replace('/', ".")),
        None => "the file".into(),
    }
}

fn type_of(value: &Value) -> &'static str {
    in_words(match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    })
}

fn in_words(json_type: &str) -> &'static str {
    match json_type {
        "boolean" => "a boolean",
        "integer" => "a whole number",
        "number" => "a number",
        "string" => "a string",
        "array" => "a list",
        "object" => "a table",
        _ => "empty",
    }
}
