//! Capabilities: checking a manifest, finding one by name, and rendering its prompts.

pub mod catalog;
pub mod expression;
pub mod grants;
pub mod manifest;
#[cfg(test)]
mod properties;
pub mod template;
