//! Checks a document against a JSON Schema, and words the faults for its author.

use std::borrow::Cow;

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, ValidationError, Validator};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::lookalikes::with_lookalike_help;
use super::{Document, key_of, pointer_to};
use crate::base::json::{items, plain};
use crate::base::text::clip;
use crate::types::{Code, Diagnostic, Tool, suggest, suggest_tool};

const MAX_FAULTS: usize = 100;

/// The schema of a file that people write. Subschemas are inlined, so that a fault's schema
/// path leads to the fields that were expected.
pub(crate) fn schema_for<T: schemars::JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(RecursiveTransform(without_null))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Takes null out of a schema: TOML has none, and in YAML a key with no value is a slip.
fn without_null(schema: &mut schemars::Schema) {
    // An optional value that is itself a choice comes as a choice between it and null.
    if let Some([Value::Object(only), null]) = schema.get("anyOf").map(items)
        && *null == json!({"type": "null"})
    {
        let only = only.clone();
        schema.remove("anyOf");
        for (keyword, value) in only {
            schema.ensure_object().entry(keyword).or_insert(value);
        }
    }
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(options)) = schema.get_mut(keyword) {
            options.retain(|option| !option.is_null() && option != "null");
            if keyword == "type" && options.len() == 1 {
                let only = options[0].clone();
                schema.insert(keyword.into(), only);
            }
        }
    }
    schema.remove("format");
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}

/// Compiles a schema. Its `$ref`s never reach the network or the disk.
pub(crate) fn compile_schema(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    jsonschema::options().offline().build(schema)
}

pub(crate) struct Schema {
    json: Value,
    validator: Validator,
}

impl Schema {
    pub(crate) fn new(json: Value) -> Schema {
        let validator = compile_schema(&json).expect("generated schemas are valid");
        Schema { json, validator }
    }

    /// The faults, and the typed value of what is left without the faulty pieces, so that
    /// later checks can report theirs in the same run.
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        document: &Document,
    ) -> (Option<T>, Vec<Diagnostic>) {
        let mut faults = Vec::new();
        let mut faulty = Vec::new();
        for error in self.validator.iter_errors(&document.value).take(MAX_FAULTS) {
            let pointer = error.instance_path().as_str();
            let rule = self.rule_of(&error);
            match error.kind() {
                Kind::AdditionalProperties { unexpected } => {
                    for key in unexpected.iter().take(MAX_FAULTS) {
                        faults.push(self.unknown_field(document, pointer, key, rule));
                        faulty.push(pointer_to(pointer, key));
                    }
                }
                Kind::Required { property } => {
                    let missing = pointer_to(pointer, property.as_str().unwrap_or_default());
                    let message = format!("{} is missing", field_name(&missing));
                    faults.push(document.fault(Code::MissingField, pointer, message));
                }
                _ => {
                    faults.push(with_lookalike_help(bad_value(&error, rule, document)));
                    faulty.push(pointer.to_owned());
                }
            }
        }
        let mut sound = Cow::Borrowed(&document.value);
        for pointer in faulty {
            prune(sound.to_mut(), &pointer);
        }
        let typed = T::deserialize(&*sound);
        if faults.is_empty()
            && let Err(error) = &typed
        {
            faults.push(document.fault(Code::BadValue, "", error.to_string()));
        }
        (typed.ok(), faults)
    }

    /// The subschema that holds the keyword which failed.
    fn rule_of(&self, error: &ValidationError) -> &Value {
        let path = error.schema_path().as_str();
        let parent = path.rsplit_once('/').map(|(parent, _keyword)| parent);
        parent
            .and_then(|parent| self.json.pointer(parent))
            .unwrap_or(&Value::Null)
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
        // Say where the field belongs, since in TOML a line easily lands below the wrong heading.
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

/// Words the fault of a value that is there, but breaks its rule.
fn bad_value(error: &ValidationError, rule: &Value, document: &Document) -> Diagnostic {
    let pointer = error.instance_path().as_str();
    let field = field_name(pointer);
    let value = error.instance();
    let text = plain(value);
    let shown = clip(&text, 60);
    let fault = |code, message: String| document.fault(code, pointer, message);
    match error.kind() {
        Kind::Enum { options } => {
            let help = suggest(&shown, items(options).iter().filter_map(Value::as_str));
            fault(Code::BadValue, format!("{field} cannot be `{shown}`")).help(help)
        }
        Kind::AnyOf { .. } if rule["anyOf"][0]["enum"] == json!(Vec::from_iter(Tool::all())) => {
            fault(Code::UnknownTool, format!("there is no tool `{shown}`"))
                .help(suggest_tool(&shown))
        }
        Kind::Type { kind } => {
            let expected = match kind {
                TypeKind::Single(only) => vec![only.as_str()],
                TypeKind::Multiple(several) => several.iter().map(|kind| kind.as_str()).collect(),
            };
            let wanted = Vec::from_iter(expected.iter().copied().map(in_words)).join(" or ");
            let message = format!(
                "{field} must be {wanted}, not {}",
                in_words(JsonType::from(value.as_ref()).as_str())
            );
            let meant = match expected[..] {
                [only] => only,
                _ if ["true", "false", "yes", "no"].contains(&&*text) => "boolean",
                _ => "array",
            };
            Diagnostic {
                help: type_help(meant, value, &shown).filter(|_| expected.contains(&meant)),
                ..fault(Code::WrongType, message)
            }
        }
        Kind::Pattern { .. } => {
            let help = rule["description"].as_str().unwrap_or_default();
            fault(Code::BadValue, format!("`{shown}` is not a valid name")).help(help)
        }
        Kind::MinLength { .. } | Kind::MinItems { .. } => {
            fault(Code::BadValue, format!("{field} must not be empty"))
        }
        Kind::Minimum { limit } => {
            fault(Code::BadValue, format!("{field} must be at least {limit}"))
        }
        Kind::Maximum { limit } => fault(Code::Limit, format!("{field} must be at most {limit}")),
        Kind::MaxItems { limit } => {
            let message = format!("{field} has more than the limit of {limit} items");
            fault(Code::Limit, message)
        }
        _ => fault(Code::BadValue, format!("{field}: {}", error.masked())),
    }
}

/// How to mend the usual slips of type.
fn type_help(expected: &str, value: &Value, shown: &str) -> Option<String> {
    let help = match (expected, value) {
        ("array", Value::String(_)) => {
            let items: Vec<_> = shown.split(',').map(str::trim).collect();
            return Some(format!("write a list, such as {}", json!(items)));
        }
        ("boolean", _) => "write true or false, without quotes",
        ("string", Value::Object(_)) => "put quotes around it, or around its key if that has a dot",
        ("string", Value::Number(_) | Value::Bool(_)) => "put quotes around it",
        _ => return None,
    };
    Some(help.into())
}

/// The pointer of the first table in a schema that has a field of this name.
fn home_of(key: &str, schema: &Value, pointer: &str) -> Option<String> {
    let fields = schema["properties"].as_object()?;
    if fields.contains_key(key) {
        return Some(pointer.into());
    }
    fields
        .iter()
        .find_map(|(name, field)| home_of(key, field, &pointer_to(pointer, name)))
}

/// Takes a faulty piece out. A list's item becomes null, so that its neighbours keep their pointers.
fn prune(value: &mut Value, pointer: &str) {
    if let Some((parent, token)) = pointer.rsplit_once('/')
        && let Some(Value::Object(fields)) = value.pointer_mut(parent)
    {
        fields.shift_remove(&key_of(token));
    } else if let Some(item) = value.pointer_mut(pointer) {
        *item = Value::Null;
    }
}

fn field_name(pointer: &str) -> String {
    match pointer.strip_prefix('/') {
        Some(path) => format!("`{}`", path.replace('/', ".")),
        None => "the file".into(),
    }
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
