//! Capabilities: checking a manifest, finding one by name, and rendering its prompts.

pub(crate) mod catalog;
pub(crate) mod expression;
pub(crate) mod grants;
pub(crate) mod limits;
pub(crate) mod manifest;
#[cfg(test)]
mod properties;
pub(crate) mod scope_inputs;
mod strict_schema;
pub(crate) mod template;
