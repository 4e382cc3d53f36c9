//! Reading JSON that others wrote. No I/O.

use serde::Deserialize;
use serde_json::Value;

/// Refuses a stored object whose `format` is above `newest`. Call it before parsing the rest,
/// which a newer version may have shaped differently.
pub(crate) fn check_format(object: &[u8], newest: u32) -> Result<(), &'static str> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    match serde_json::from_slice(object) {
        Ok(Header { format }) if format > u64::from(newest) => Err("a newer yori-code wrote it"),
        _ => Ok(()),
    }
}

/// Nothing for a missing value or one that is not a list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A list's items, or a single value as the only one.
pub(crate) fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A string without its quotes, and anything else as JSON.
pub(crate) fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
