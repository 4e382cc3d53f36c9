//! A server's tool as every model API takes it.
//!
//! The schema only guides the model, as the server checks the arguments itself. So what an API
//! would reject is loosened, never tightened.

use percent_encoding::percent_decode_str;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Map, Value, json};

use crate::base::json::items;
use crate::base::text::clip;
use crate::model::ToolSpec;
use crate::types::{Failure, Tool};
use crate::workspace::Secrets;

const MAX_DESCRIPTION_BYTES: usize = 8000;
const MAX_SCHEMA_BYTES: usize = 100_000;
/// How far references and alternatives are followed at the root. They can form a circle.
const MAX_DEPTH: usize = 4;

/// The keywords that are passed on. Some APIs reject those that they do not know.
const KEYWORDS: &str = "$ref $defs definitions type enum const format title description default \
    examples properties required additionalProperties patternProperties propertyNames \
    minProperties maxProperties items prefixItems contains minItems maxItems uniqueItems \
    minLength maxLength pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf \
    allOf anyOf oneOf not if then else";

pub(crate) fn declare(
    tool: &Tool,
    listed: &rmcp::model::Tool,
    secrets: &Secrets,
) -> Result<ToolSpec, Failure> {
    let mut schema = portable((*listed.input_schema).clone());
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(Failure::refused(format!(
            "its schema is larger than {MAX_SCHEMA_BYTES} bytes"
        )));
    }
    secrets.mask_json(&mut schema);
    // Give the contract's name for it, which prompts use.
    let description = format!(
        "{tool}: {}",
        listed.description.as_deref().unwrap_or_default()
    );
    Ok(ToolSpec {
        name: tool.declared_name(),
        description: clip(&secrets.mask(&description), MAX_DESCRIPTION_BYTES).into(),
        schema,
    })
}

/// The same schema in draft 2020-12, with a plain object at its root.
fn portable(schema: Map<String, Value>) -> Value {
    let mut schema = Schema::from(schema);
    RecursiveTransform(modernise).transform(&mut schema);
    let whole = schema.to_value();

    let mut root = RootFields::default();
    root.gather(&whole, &whole, true, 0);
    let mut flat = json!({"type": "object", "properties": root.properties});
    if !root.required.is_empty() {
        flat["required"] = root.required.into();
    }
    if let Some(value) = whole.get("additionalProperties") {
        flat["additionalProperties"] = value.clone();
    }
    add_used_definitions(&mut flat, &whole);
    flat
}

/// Copies the definitions that `flat` refers to, directly or through others. Some servers repeat
/// all the types of their API in every tool.
fn add_used_definitions(flat: &mut Value, whole: &Value) {
    let mut pending = Vec::new();
    gather_references(flat, &mut pending);
    while let Some(reference) = pending.pop() {
        let pointer = percent_decode_str(&reference).decode_utf8_lossy();
        let ["#", table @ ("$defs" | "definitions"), name, ..] =
            Vec::from_iter(pointer.split('/'))[..]
        else {
            continue;
        };
        let name = name.replace("~1", "/").replace("~0", "~");
        let is_copied = flat
            .get(table)
            .is_some_and(|copied| copied.get(&name).is_some());
        if !is_copied && let Some(definition) = whole[table].get(&name) {
            flat[table][name] = definition.clone();
            gather_references(definition, &mut pending);
        }
    }
}

fn gather_references(value: &Value, references: &mut Vec<String>) {
    references.extend(value["$ref"].as_str().map(String::from));
    let fields = value.as_object().into_iter().flat_map(Map::values);
    for inner in fields.chain(items(value)) {
        gather_references(inner, references);
    }
}

/// Rewrites one subschema's older or unknown keywords.
fn modernise(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    fields.retain(|keyword, value| match keyword.as_str() {
        // Older drafts have booleans here.
        "required" | "exclusiveMinimum" | "exclusiveMaximum" => !value.is_boolean(),
        keyword => KEYWORDS.split_whitespace().any(|known| known == keyword),
    });
    if fields.get("items").is_some_and(Value::is_array) {
        let tuple = std::mem::replace(&mut fields["items"], json!({}));
        fields.insert("prefixItems".into(), tuple);
    }
    // OpenAI rejects a list that says nothing of its items.
    if fields.get("type").is_some_and(|kind| kind == "array") {
        fields.entry("items").or_insert(json!({}));
    }
}

/// The fields of a root that is made of references and alternatives, which the APIs reject there.
#[derive(Default)]
struct RootFields {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

impl RootFields {
    /// `always_applies` is false inside an alternative, whose fields are then optional.
    fn gather(&mut self, part: &Value, whole: &Value, always_applies: bool, depth: usize) {
        for (name, field) in part["properties"].as_object().into_iter().flatten() {
            match self.properties.get_mut(name) {
                None => {
                    self.properties.insert(name.clone(), field.clone());
                }
                Some(known) if known != field && !always_applies => {
                    *known = json!({"anyOf": [known.take(), field]});
                }
                Some(_) => {}
            }
        }
        for name in items(&part["required"]) {
            if always_applies && !self.required.contains(name) {
                self.required.push(name.clone());
            }
        }
        if depth == MAX_DEPTH {
            return;
        }
        let pointer = part["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        let target = pointer.and_then(|pointer| whole.pointer(pointer));
        for inner in target.into_iter().chain(items(&part["allOf"])) {
            self.gather(inner, whole, always_applies, depth + 1);
        }
        for inner in items(&part["anyOf"]).iter().chain(items(&part["oneOf"])) {
            self.gather(inner, whole, false, depth + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made_portable(schema: Value) -> Value {
        portable(schema.as_object().unwrap().clone())
    }

    #[test]
    fn alternatives_at_the_root_become_optional_fields() {
        let schema = json!({
            "$ref": "#/$defs/base",
            "$defs": {"base": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
            "oneOf": [
                {"properties": {"kind": {"const": "a"}}, "required": ["kind"]},
                {"properties": {"kind": {"const": "b"}, "note": {"type": "string"}}},
            ],
        });
        let flat = made_portable(schema);
        let fields = json!({
            "id": {"type": "integer"},
            "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]},
            "note": {"type": "string"},
        });
        assert_eq!(flat["properties"], fields);
        assert_eq!(flat["required"], json!(["id"]));
        assert!(flat.get("oneOf").is_none() && flat.get("$ref").is_none());
    }

    #[test]
    fn older_drafts_are_rewritten_and_fields_keep_their_names() {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-04/schema#",
            "properties": {
                "x-pair": {"type": "array", "items": [{"type": "string", "x-order": 1}]},
                "tags": {"type": "array", "required": true},
                "size": {"minimum": 0, "exclusiveMinimum": true, "nullable": true},
            },
        });
        let fields = json!({
            "x-pair": {"type": "array", "items": {}, "prefixItems": [{"type": "string"}]},
            "tags": {"type": "array", "items": {}},
            "size": {"minimum": 0},
        });
        assert_eq!(
            made_portable(schema),
            json!({"type": "object", "properties": fields})
        );
    }

    #[test]
    fn only_the_definitions_that_are_reached_are_kept() {
        let used = json!({
            "a/b c": {"items": {"$ref": "#/$defs/node/properties/next"}},
            "node": {"properties": {"next": {"$ref": "#/$defs/node"}}},
        });
        let mut schema = json!({
            "properties": {"list": {"$ref": "#/$defs/a~1b%20c"}},
            "$defs": used,
            "definitions": {"unused": {"$ref": "#/$defs/other"}},
        });
        schema["$defs"]["other"] = json!({});
        let flat = made_portable(schema);
        assert_eq!((&flat["$defs"], flat.get("definitions")), (&used, None));
    }

    #[test]
    fn an_empty_or_circular_schema_is_an_object() {
        for schema in [json!({}), json!({"$ref": "#"})] {
            assert_eq!(
                made_portable(schema),
                json!({"type": "object", "properties": {}})
            );
        }
    }
}
