//! A capability's inputs, checked and with their defaults.

use serde_json::{Map, Value};

use crate::base::json::one_or_many;
use crate::base::process::Env;
use crate::capability::manifest::{Capability, Input, InputKind};
use crate::types::{Failure, suggest};

/// A value for every input that a caller can give.
pub(crate) fn complete(
    capability: &Capability,
    given: &Map<String, Value>,
) -> Result<Map<String, Value>, Failure> {
    let declared = &capability.inputs;
    if let Some(unknown) = given.keys().find(|name| !declared.contains_key(*name)) {
        let refusal = Failure::refused(format!("there is no input `{unknown}`"));
        return Err(refusal.hint(suggest(unknown, declared.keys())));
    }
    let mut inputs = Map::new();
    for (name, input) in declared {
        let given = given.get(name).filter(|value| !value.is_null());
        if !input.is_given_by_caller() && given.is_none() {
            continue;
        }
        let value = value_of(input, given)
            .map_err(|fault| Failure::refused(format!("the input `{name}` {fault}")))?;
        inputs.insert(name.clone(), value);
    }
    Ok(inputs)
}

fn value_of(input: &Input, given: Option<&Value>) -> Result<Value, String> {
    match given.or(input.default.as_ref()) {
        Some(value) if !input.accepts(value) => Err(format!("must be {}", input.expectation())),
        Some(Value::String(text)) if input.is_required() && text.trim().is_empty() => {
            Err("is empty".into())
        }
        Some(value) => Ok(value.clone()),
        None if input.is_required() => Err("is missing".into()),
        None if input.kind == InputKind::Boolean => Ok(false.into()),
        None => Ok(Value::Null),
    }
}

/// The paths of a `files` input, or the ids of an `ids` input.
pub(crate) fn strings(value: &Value) -> Vec<&str> {
    one_or_many(value)
        .iter()
        .filter_map(Value::as_str)
        .collect()
}

/// [`strings`] of the capability's input of this kind. Empty if it has none.
pub(crate) fn of_kind<'a>(
    capability: &Capability,
    kind: InputKind,
    inputs: &'a Map<String, Value>,
) -> Vec<&'a str> {
    capability
        .input_of_kind(kind)
        .and_then(|name| inputs.get(name))
        .map_or(Vec::new(), strings)
}

/// The user's locale without its encoding, such as `ja_JP`. Empty if it names no language.
pub(crate) fn locale(env: &Env) -> &str {
    let setting = ["LC_ALL", "LC_MESSAGES", "LANG"]
        .iter()
        .find_map(|name| env.get(name));
    match setting.and_then(|value| value.split(['.', '@']).next()) {
        None | Some("C" | "POSIX") => "",
        Some(locale) => locale,
    }
}
