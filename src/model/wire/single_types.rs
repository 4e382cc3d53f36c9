//! Rewrites a JSON Schema so that no `type` is a list, which crashes some chat templates. The gate
//! still checks answers against the schema as it was written.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::{Value, json};

use crate::base::json::items;

pub(crate) fn with_single_types(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Ok(schema) = (&mut schema).try_into() {
        rewrite(schema);
    }
    schema
}

fn rewrite(schema: &mut Schema) {
    let required = items(&schema.as_value()["required"]).to_vec();
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        for (name, field) in fields {
            if !required.contains(&json!(name)) && items(&field["type"]).len() > 1 {
                leave_null_out(field);
            }
        }
    }
    transform_subschemas(&mut rewrite, schema);
    let Some(Value::Array(types)) = schema.get("type").cloned() else {
        return;
    };
    let keywords = schema.ensure_object();
    if let [only] = &types[..] {
        keywords["type"] = only.clone();
    } else {
        keywords.shift_remove("type");
        let choices = types.iter().map(|name| json!({"type": name})).collect();
        keywords.entry("anyOf").or_insert(choices);
    }
}

/// An optional field needs no null: the model can leave it out.
fn leave_null_out(field: &mut Value) {
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(choices)) = field.get_mut(keyword) {
            choices.retain(|choice| *choice != null);
        }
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
