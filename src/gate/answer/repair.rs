//! Mending an answer whose meaning is beyond doubt, and naming the faults of any other.

use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::{JsonType, JsonTypeSet, ValidationError, Validator};
use serde_json::Value;

use crate::base::json::{items, plain};
use crate::base::text::clip;

/// A string that is opened can hold more strings to mend.
const MAX_ROUNDS: usize = 4;

/// The JSON pointer of a string, and the value that replaces it.
type Repair = (String, Value);

/// Replaces strings that the schema rejects by the list, object, number, truth value or choice
/// that they spell. What the schema accepts is never touched.
pub(crate) fn repaired(validator: &Validator, mut answer: Value) -> Value {
    for _ in 0..MAX_ROUNDS {
        let mut repairs = Vec::new();
        for error in validator.iter_errors(&answer) {
            repairs.extend(repairs_for(&error).unwrap_or_default());
        }
        if repairs.is_empty() {
            break;
        }
        for (pointer, value) in repairs {
            if let Some(place) = answer.pointer_mut(&pointer) {
                *place = value;
            }
        }
    }
    answer
}

fn repairs_for(error: &ValidationError) -> Option<Vec<Repair>> {
    let value = match error.kind() {
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            return repairs_for_one_of(context);
        }
        Kind::Type { kind } => {
            let spelled = serde_json::from_str(error.instance().as_str()?).ok()?;
            is_of_type(&spelled, kind).then_some(spelled)?
        }
        Kind::Enum { options } => choice(error.instance().as_str()?, items(options))?,
        Kind::Constant { expected_value } => choice(
            error.instance().as_str()?,
            std::slice::from_ref(expected_value),
        )?,
        _ => return None,
    };
    Some(vec![(error.instance_path().to_string(), value)])
}

/// The repairs for the only alternative whose faults can all be mended.
fn repairs_for_one_of(alternatives: &[Vec<ValidationError>]) -> Option<Vec<Repair>> {
    let mut mendable = Vec::new();
    for errors in alternatives {
        let repairs: Option<Vec<_>> = errors.iter().map(repairs_for).collect();
        mendable.extend(repairs);
    }
    let [repairs] = <[_; 1]>::try_from(mendable).ok()?;
    Some(repairs.into_iter().flatten().collect())
}

fn is_of_type(value: &Value, wanted: &TypeKind) -> bool {
    let types = match wanted {
        TypeKind::Single(one) => JsonTypeSet::from(*one),
        TypeKind::Multiple(several) => *several,
    };
    let is_whole = value.is_i64() || value.is_u64();
    types.contains(JsonType::from(value)) || (is_whole && types.contains(JsonType::Integer))
}

/// The only option that the text spells, whatever its case and the spaces around it.
fn choice(text: &str, options: &[Value]) -> Option<Value> {
    let spells = |option: &&Value| plain(option).to_lowercase() == text.trim().to_lowercase();
    match options.iter().filter(spells).collect::<Vec<_>>()[..] {
        [only] => Some(only.clone()),
        _ => None,
    }
}

/// Names the field, and all that it may hold.
pub(crate) fn describe(error: &ValidationError) -> String {
    let given = clip(&error.instance().to_string(), 100).to_string();
    let fault = match error.kind() {
        Kind::Enum { options } => format!("{given} is not one of {options}"),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            let first_faults = context.iter().filter_map(|errors| errors.first());
            let faults: Vec<_> = first_faults.map(describe).collect();
            format!("no alternative fits ({})", faults.join("; or "))
        }
        _ => clip(&error.masked_with(given).to_string(), 300).to_string(),
    };
    format!("at `{}`: {fault}", error.instance_path())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::document::compile_schema;

    #[test]
    fn only_what_is_beyond_doubt_is_mended() {
        let list = json!({"type": "array", "items": {"type": "integer"}});
        let nullable = json!({"anyOf": [{"type": "null"}, {"enum": ["low", "high"]}]});
        for (schema, given, expected) in [
            (list.clone(), json!("[1, \"2\"]"), Some(json!([1, 2]))),
            (list.clone(), json!(""), None),
            (list.clone(), json!("null"), None),
            (list.clone(), json!(["1.5"]), None),
            (list, json!(["4-6"]), None),
            (json!({"type": "number"}), json!(" 2"), Some(json!(2))),
            (json!({"type": "boolean"}), json!("true"), Some(json!(true))),
            (
                json!({"type": ["string", "array"]}),
                json!("[]"),
                Some(json!("[]")),
            ),
            (json!({"enum": [1, 2]}), json!("2"), Some(json!(2))),
            (json!({"enum": ["mb", "MB"]}), json!("Mb"), None),
            (nullable.clone(), json!("High "), Some(json!("high"))),
            (nullable, json!("highest"), None),
        ] {
            let validator = compile_schema(&schema).unwrap();
            let answer = repaired(&validator, given.clone());
            assert_eq!(
                validator.is_valid(&answer).then_some(answer),
                expected,
                "{given}"
            );
        }
    }

    #[test]
    fn a_fault_names_the_field_and_every_choice_however_long_the_value() {
        let choices = json!({"enum": ["a", "b", "c", "d", "last"]});
        for (field, expected) in [
            (choices.clone(), r#"["a","b","c","d","last"]"#),
            (json!({"anyOf": [{"type": "null"}, choices]}), "\"last\""),
            (json!({"type": "array"}), "is not of type \"array\""),
        ] {
            let validator = compile_schema(&json!({"properties": {"f": field}})).unwrap();
            let answer = json!({"f": "x".repeat(900)});
            let fault = describe(&validator.validate(&answer).unwrap_err());
            assert!(
                fault.starts_with("at `/f`") && fault.contains(expected),
                "{fault}"
            );
        }
    }
}
