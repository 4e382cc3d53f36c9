//! A tool's arguments: the schema that the model is given, and reading what it sends.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::base::json::{items, plain};
use crate::base::text::clip;
use crate::document::schema_for;
use crate::gate::Refusal;

/// Only names, types and choices, since every request pays for the schema's size.
pub(crate) fn schema<T: JsonSchema>() -> Value {
    let derived = schema_for::<T>();
    let mut properties = Map::new();
    for (name, property) in derived["properties"].as_object().into_iter().flatten() {
        let mut short = json!({"type": property["type"]});
        if let Some(choices) = property.get("enum") {
            short["enum"] = choices.clone();
        }
        properties.insert(name.clone(), short);
    }
    json!({"type": "object", "properties": properties, "required": derived["required"]})
}

/// An error tells the model how to repair its call.
pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(given: Value) -> Result<T, Refusal> {
    let Value::Object(mut given) = given else {
        return Err(Refusal::Failed(
            "The arguments are not a JSON object. Send the call again.".into(),
        ));
    };
    let schema = schema::<T>();
    given.retain(|_, value| !value.is_null());
    check_names(&given, &schema)?;
    for (name, value) in &mut given {
        match schema["properties"][name]["type"].as_str() {
            Some("integer") => *value = count(name, value)?,
            Some("boolean") => *value = flag(name, value)?,
            Some("string") if !value.is_string() => return Err(needs_string(name)),
            _ => {}
        }
    }
    T::deserialize(&given).map_err(|error| {
        let mut required = items(&schema["required"]).iter().filter_map(Value::as_str);
        match required.find(|name| !given.contains_key(*name)) {
            Some(missing) => needs_string(missing),
            None => Refusal::Failed(format!("The arguments are not valid: {error}.")),
        }
    })
}

/// Refuses an argument that the tool does not have. If it were dropped, the model would believe
/// that it had worked.
fn check_names(given: &Map<String, Value>, schema: &Value) -> Result<(), Refusal> {
    let is_unknown = |name: &&String| schema["properties"].get(name).is_none();
    let unknown: Vec<_> = given
        .keys()
        .filter(is_unknown)
        .map(|name| format!("`{}`", clip(name, 50)))
        .collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let mut known = Vec::new();
    for (name, _) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = items(&schema["required"]).contains(&json!(name));
        let remark = if is_required { "" } else { " (optional)" };
        known.push(format!("`{name}`{remark}"));
    }
    Err(Refusal::Failed(format!(
        "There is no argument {}, so nothing was done. The arguments are: {}.",
        clip(&unknown.join(" or "), 500),
        known.join(", ")
    )))
}

/// Small models send `"true"` or `"True"` for true.
fn flag(name: &str, value: &Value) -> Result<Value, Refusal> {
    match plain(value).to_lowercase().parse() {
        Ok(flag) => Ok(Value::Bool(flag)),
        Err(_) => Err(Refusal::Failed(format!(
            "The argument `{name}` must be true or false."
        ))),
    }
}

fn needs_string(name: &str) -> Refusal {
    Refusal::Failed(format!("The argument `{name}` is needed, as a string."))
}

/// Small models send `"10"` or `10.0` for 10. Zero counts as absent.
fn count(name: &str, value: &Value) -> Result<Value, Refusal> {
    match value.as_f64().or_else(|| value.as_str()?.parse().ok()) {
        Some(0.0..1.0) => Ok(Value::Null),
        Some(number @ 1.0..) => Ok(json!(number as usize)),
        _ => Err(Refusal::Failed(format!(
            "The argument `{name}` must be a positive whole number."
        ))),
    }
}

/// An optional text, where models send `""` for none.
pub(crate) fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
