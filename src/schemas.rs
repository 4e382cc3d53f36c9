//! The published JSON Schemas. `schemas/` holds a copy of each.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::document::schema_for;

pub const NAMES: [&str; 8] =
    ["manifest", "config", "test", "replay", "baseline", "envelope", "findings", "event"];

pub fn named(name: &str) -> Option<Value> {
    Some(match name {
        "manifest" => crate::manifest::schema(),
        "config" => schema_for::<crate::host::Config>(),
        "test" => schema_for::<crate::authoring::case::Case>(),
        "replay" => schema_for::<crate::model::script::Script>(),
        "baseline" => schema_for::<crate::findings::baseline::Baseline>(),
        "envelope" => of_output::<crate::outcome::Envelope>(),
        "findings" => of_output::<crate::findings::Report>(),
        "event" => of_output::<crate::event::Event>(),
        _ => return None,
    })
}

/// The schema of what we print, in one piece so that it can be put inside another.
pub fn of_output<T: JsonSchema>() -> Value {
    let without_formats = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        drop(schema.remove("format"))
    });
    let settings =
        SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(without_formats).into_generator().into_root_schema_for::<T>().to_value()
}
