//! Rewrites a JSON Schema so that no `type` is a list, which crashes some chat templates. The gate
//! still checks answers against the schema as it was written.

use serde_json::{Value, json};

use crate::base::json::items;

/// The keywords that hold a schema, or a list of them.
const NESTING: &[&str] = &[
    "items",
    "prefixItems",
    "additionalProperties",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
/// The keywords, besides `properties`, that hold schemas by name.
const NAMING: &[&str] = &["$defs", "definitions", "patternProperties"];

pub(crate) fn with_single_types(schema: &Value) -> Value {
    let mut schema = schema.clone();
    rewrite(&mut schema, false);
    schema
}

/// An optional field needs no null: the model can leave it out.
fn rewrite(schema: &mut Value, is_optional: bool) {
    let required = items(&schema["required"]).to_vec();
    let fields = match schema {
        Value::Object(fields) => fields,
        Value::Array(schemas) => {
            for schema in schemas {
                rewrite(schema, false);
            }
            return;
        }
        _ => return,
    };
    for (keyword, value) in fields.iter_mut() {
        if NESTING.contains(&keyword.as_str()) {
            rewrite(value, false);
        } else if keyword == "properties" || NAMING.contains(&keyword.as_str()) {
            for (name, inner) in value.as_object_mut().into_iter().flatten() {
                let is_optional = keyword == "properties" && !required.contains(&json!(name));
                rewrite(inner, is_optional);
            }
        }
    }
    let Some(Value::Array(mut types)) = fields.get("type").cloned() else {
        return;
    };
    if is_optional && types.len() > 1 {
        types.retain(|name| name != "null");
        if let Some(Value::Array(choices)) = fields.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
    if let [only] = &types[..] {
        fields["type"] = only.clone();
    } else {
        fields.shift_remove("type");
        let choices = types.iter().map(|name| json!({"type": name})).collect();
        fields.entry("anyOf").or_insert(choices);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_stays_only_where_the_field_is_required() {
        let nullable = json!({"type": ["string", "null"]});
        let object = |optional: &Value, required: &Value| {
            json!({
                "type": "array",
                "items": {"properties": {"type": optional, "b": required}, "required": ["b"]},
                "default": nullable,
            })
        };
        let either = json!({"anyOf": [{"type": "string"}, {"type": "null"}]});
        assert_eq!(
            with_single_types(&object(&nullable, &nullable)),
            object(&json!({"type": "string"}), &either)
        );
    }
}
