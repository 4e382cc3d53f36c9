//! Reads the schema of a limited argument as its author means it. Plain JSON Schema lets through
//! whatever a keyword does not speak of: `items` passes any string, and `pattern` any longer text.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::Value;

/// Each type, with the keywords that apply only to it.
const KEYWORDS_BY_TYPE: [(&str, &str); 4] = [
    ("string", "pattern minLength maxLength"),
    (
        "number",
        "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    ),
    (
        "array",
        "items prefixItems contains minItems maxItems uniqueItems",
    ),
    (
        "object",
        "properties patternProperties additionalProperties unevaluatedProperties propertyNames \
         required dependentRequired dependentSchemas minProperties maxProperties",
    ),
];

/// At every depth, a keyword implies its type, a `pattern` must match the whole value, and an
/// object with `properties` takes no others. What the schema states itself is kept.
pub(super) fn make_strict(schema: &mut Value) {
    if let Ok(schema) = schema.try_into() {
        tighten(schema);
    }
}

fn tighten(schema: &mut Schema) {
    // A condition that matched less would let more through, so conditions stay as written.
    let conditions = ["not", "if"].map(|keyword| (keyword, schema.remove(keyword)));
    transform_subschemas(&mut tighten, schema);
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    for (keyword, condition) in conditions {
        keywords.extend(condition.map(|condition| (keyword.to_owned(), condition)));
    }
    let mut types = Vec::new();
    for (name, own) in KEYWORDS_BY_TYPE {
        if own.split(' ').any(|keyword| keywords.contains_key(keyword)) {
            types.push(name);
        }
    }
    if !types.is_empty() {
        keywords.entry("type").or_insert(match types[..] {
            [only] => Value::from(only),
            _ => Value::from(types),
        });
    }
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = format!("^(?:{pattern})$");
    }
    if keywords.contains_key("properties") && !keywords.contains_key("unevaluatedProperties") {
        keywords
            .entry("additionalProperties")
            .or_insert(Value::Bool(false));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::capability::limits::fault_of;

    #[test]
    fn a_schema_passes_only_what_it_speaks_of() {
        let open = json!({"properties": {"a": {}}, "additionalProperties": {"maximum": 1}});
        for (mut schema, passed, refused) in [
            (json!({"pattern": "[a-z]+"}), json!("a"), json!("a b")),
            (json!({"pattern": "^a|b$"}), json!("b"), json!("ax")),
            (json!({"pattern": "a"}), json!("a"), json!(["b"])),
            (json!({"maximum": 3}), json!(3), json!("4")),
            (json!({"items": {"enum": ["a"]}}), json!(["a"]), json!("b")),
            (json!({"properties": {"a": {}}}), json!({}), json!("b")),
            (
                json!({"items": {"properties": {"a": {}}}}),
                json!([{"a": 1}]),
                json!([{"b": 1}]),
            ),
            (open, json!({"b": 1}), json!({"b": 2})),
            (
                json!({"type": ["array", "null"], "items": {}}),
                json!(null),
                json!("a"),
            ),
            (
                json!({"not": {"pattern": "prod"}}),
                json!("dev"),
                json!("my-prod-1"),
            ),
        ] {
            make_strict(&mut schema);
            assert_eq!(fault_of(&schema, &passed), None, "{schema}");
            assert!(fault_of(&schema, &refused).is_some(), "{schema}");
        }
    }
}
