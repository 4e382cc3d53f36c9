//! The tool `submit`, through which a model gives a structured answer.

use serde_json::{Value, json};

use crate::model::ToolSpec;

pub(crate) const SUBMIT: &str = "submit";

pub(crate) fn declaration(answer_schema: &Value) -> ToolSpec {
    let schema = if needs_wrapping(answer_schema) {
        let answer = moved_to(answer_schema, "/properties/answer");
        json!({"type": "object", "properties": {"answer": answer}, "required": ["answer"]})
    } else {
        moved_to(answer_schema, "")
    };
    let description = "Give your final answer. Call it once, last: it ends your work.".into();
    ToolSpec {
        name: SUBMIT.into(),
        description,
        schema,
    }
}

/// The answer in the arguments of a `submit` call.
pub(crate) fn unwrap_answer<'a>(answer_schema: &Value, arguments: &'a Value) -> &'a Value {
    match arguments.get("answer") {
        Some(answer) if needs_wrapping(answer_schema) => answer,
        _ => arguments,
    }
}

/// A tool's arguments must be an object, so any other answer goes in a field.
fn needs_wrapping(schema: &Value) -> bool {
    schema["type"] != "object"
        || ["oneOf", "anyOf", "allOf"]
            .iter()
            .any(|key| schema.get(key).is_some())
}

/// A schema as it must be written at this place inside another.
pub(crate) fn moved_to(schema: &Value, pointer: &str) -> Value {
    let mut moved = schema.clone();
    // The draft's name and the id go, since some APIs reject them.
    if let Some(fields) = moved.as_object_mut() {
        fields.shift_remove("$schema");
        fields.shift_remove("$id");
    }
    let own_id = schema["$id"].as_str().unwrap_or_default();
    if let Ok(root) = <&mut schemars::Schema>::try_from(&mut moved) {
        move_references(root, own_id, pointer);
    }
    moved
}

/// Puts `pointer` in front of each reference that is a JSON pointer. An anchor is found anywhere.
fn move_references(schema: &mut schemars::Schema, own_id: &str, pointer: &str) {
    // A subschema with an id is the root of its own references.
    if schema.get("$id").is_some() {
        return;
    }
    if let Some(Value::String(reference)) = schema.get_mut("$ref") {
        let (resource, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if resource.is_empty() || resource == own_id {
            let is_anchor = !fragment.is_empty() && !fragment.starts_with('/');
            *reference = format!("#{}{fragment}", if is_anchor { "" } else { pointer });
        }
    }
    let mut descend = |inner: &mut schemars::Schema| move_references(inner, own_id, pointer);
    schemars::transform::transform_subschemas(&mut descend, schema);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::compile_schema;

    #[test]
    fn a_wrapped_schema_accepts_what_the_original_does() {
        for reference in [
            "#word",
            "#/$defs/word",
            "urn:list#word",
            "urn:list#/$defs/word",
        ] {
            let original = json!({
                "$id": "urn:list",
                "type": "array",
                "items": {"anyOf": [{"$ref": reference}, {"$ref": "#"}, {"const": {"$ref": "#/x"}}]},
                "$defs": {"word": {"$anchor": "word", "type": "string"}},
            });
            let wrapped = compile_schema(&declaration(&original).schema).unwrap();
            let good = json!({"answer": ["a", ["b"], {"$ref": "#/x"}]});
            assert!(wrapped.is_valid(&good), "{reference}");
            assert!(
                !wrapped.is_valid(&json!({"answer": ["a", [1]]})),
                "{reference}"
            );
        }
    }
}
