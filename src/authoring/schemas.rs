//! The published JSON Schemas. `schemas/` holds a copy of each.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::authoring::case::Case;
use crate::capability::manifest;
use crate::config::{Config, PolicyRules};
use crate::document::schema_for;
use crate::model::script::Script;
use crate::review::baseline::Baseline;
use crate::review::findings::Report;
use crate::types::{Envelope, Event};

pub const NAMES: [&str; 9] = [
    "manifest", "config", "policy", "test", "replay", "baseline", "envelope", "findings", "event",
];

pub(crate) fn named(name: &str) -> Option<Value> {
    Some(match name {
        "manifest" => manifest::schema(),
        "config" => schema_for::<Config>(),
        "policy" => schema_for::<PolicyRules>(),
        "test" => schema_for::<Case>(),
        "replay" => schema_for::<Script>(),
        "baseline" => schema_for::<Baseline>(),
        "envelope" => output_schema::<Envelope>(),
        "findings" => output_schema::<Report>(),
        "event" => output_schema::<Event>(),
        _ => return None,
    })
}

/// The schema of what we print, in one piece so that it can be put inside another.
fn output_schema<T: JsonSchema>() -> Value {
    let without_formats =
        schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
            schema.remove("format");
        });
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(without_formats)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}
