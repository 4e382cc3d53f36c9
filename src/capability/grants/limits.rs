//! How the limits on a tool have loosened. What cannot be shown to be as tight counts as looser.

use indexmap::IndexSet;
use serde_json::Value;

use crate::capability::limits::{
    fault_of, fixed, is_open, most_calls, takes_any_arguments, template_in,
};
use crate::types::ToolLimit;

/// What a call may newly do, each as the end of a sentence that begins "may call TOOL".
pub(super) fn loosened(new: &[&ToolLimit], old: &[&ToolLimit]) -> Vec<String> {
    let mut gains = Vec::new();
    match (most_calls(new), most_calls(old)) {
        (None, Some(was)) => gains.push(format!("any number of times, and not only {was}")),
        (Some(is), Some(was)) if is > was => gains.push(format!("{is} times, and not only {was}")),
        _ => {}
    }
    if takes_any_arguments(old) {
        return gains;
    }
    if takes_any_arguments(new) {
        gains.push("with any arguments".into());
        return gains;
    }
    let listed = new.iter().chain(old).flat_map(|limit| limit.listed());
    for name in listed.map(|(name, _)| name).collect::<IndexSet<_>>() {
        let schemas = |limits: &[&ToolLimit]| -> Vec<Value> {
            limits
                .iter()
                .filter_map(|limit| limit.schema_of(name))
                .cloned()
                .collect()
        };
        let (is, was) = (schemas(new), schemas(old));
        let can_have = |limits| is_open(limits, name) || fixed(limits, name).is_some();
        if let Some(value) = fixed(old, name) {
            if fixed(new, name) != Some(value) {
                gains.push(format!("with `{name}` no longer fixed to {value}"));
            }
        } else if can_have(new) && !can_have(old) {
            gains.push(format!("with `{name}`"));
        } else if can_have(new) && !was.iter().all(|old| implies(&is, old)) {
            let [was, is] =
                [was, is].map(|all| Vec::from_iter(all.iter().map(Value::to_string)).join(" and "));
            gains.push(format!(
                "with more values of `{name}`: it was {was}, and is {is}"
            ));
        }
    }
    gains
}

/// Whether each value that meets all of `new` is sure to meet `old`.
fn implies(new: &[Value], old: &Value) -> bool {
    for schema in new.iter().filter(|schema| template_in(schema).is_none()) {
        let only = schema.get("const").map(std::slice::from_ref);
        let values = only.or(schema["enum"].as_array().map(Vec::as_slice));
        if values.is_some_and(|values| values.iter().all(|value| fault_of(old, value).is_none())) {
            return true;
        }
    }
    let Some(keywords) = old.as_object() else {
        return *old == true || new.contains(old);
    };
    // Many keywords depend on their neighbours, as `items` does on `prefixItems`.
    let is_simple = |schema: &Value| {
        schema
            .as_object()
            .is_some_and(|all| all.keys().all(|keyword| stands_alone(keyword)))
    };
    if new.contains(old) || !is_simple(old) {
        return new.contains(old);
    }
    keywords.iter().all(|(keyword, was)| {
        let simple = new.iter().filter(|schema| is_simple(schema));
        let values: Vec<_> = simple
            .filter_map(|schema| schema.get(keyword))
            .cloned()
            .collect();
        match keyword.as_str() {
            "description" | "title" | "default" => true,
            "items" => implies(&values, was),
            _ if keyword.starts_with("max") => values.iter().any(|is| is.as_f64() <= was.as_f64()),
            _ if keyword.starts_with("min") => values.iter().any(|is| is.as_f64() >= was.as_f64()),
            _ => values.contains(was),
        }
    })
}

fn stands_alone(keyword: &str) -> bool {
    const KEYWORDS: &str = "description title default type enum const pattern items uniqueItems \
        minimum maximum minLength maxLength minItems maxItems";
    KEYWORDS.split(' ').any(|known| known == keyword)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::capability::limits::tests::limited;

    #[test]
    fn only_what_lets_more_through_is_a_gain() {
        let labels = |all: &[&str]| json!({"a": {"type": "array", "items": {"enum": all}}});
        for (old, new, is_gain) in [
            (labels(&["x", "y"]), labels(&["x"]), false),
            (labels(&["x"]), labels(&["x", "y"]), true),
            (
                json!({"a": {"maximum": 5}}),
                json!({"a": {"maximum": 4, "description": "d"}}),
                false,
            ),
            (
                json!({"a": {"maximum": 5}}),
                json!({"a": {"maximum": 6}}),
                true,
            ),
            (
                json!({"a": {"maximum": 5}}),
                json!({"a": {"const": 3}}),
                false,
            ),
            (
                json!({"a": {"pattern": "^a$"}}),
                json!({"a": {"pattern": "a"}}),
                true,
            ),
            (
                json!({"a": {"type": "string", "maxLength": 9}}),
                json!({"a": {"const": "{{ x }}"}}),
                true,
            ),
            (json!({"a": {}, "b": {}}), json!({"a": {}}), false),
            (json!({"a": {}}), json!({"a": {}, "b": {"const": 1}}), true),
            (json!({"a": {"const": 1}}), json!({}), true),
            (json!({"a": {}}), json!(null), true),
            (json!(null), json!({"a": {}}), false),
        ] {
            let ((was, tool), (is, _)) = (limited(&json!([old])), limited(&json!([new])));
            let gains = loosened(&is.limits_of(&tool), &was.limits_of(&tool));
            assert_eq!(!gains.is_empty(), is_gain, "{old} to {new}: {gains:?}");
        }
    }
}
