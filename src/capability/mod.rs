//! Capabilities: checking a manifest, finding one by name, and rendering its prompts.

pub mod catalog;
pub mod manifest;
pub mod template;
