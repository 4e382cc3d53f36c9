//! yori-code runs AI agents under a declared contract. `docs/architecture.md` maps the modules.

#![warn(unreachable_pub)]

mod authoring;
mod backend;
mod base;
mod capability;
mod cli;
mod config;
mod document;
mod draft;
mod gate;
mod mcp;
mod model;
mod plan;
mod review;
mod run;
mod sandbox;
mod state;
#[cfg(test)]
mod test_support;
mod types;
mod workspace;

pub use self::cli::main;

/// What the integration tests and the benchmarks need. It is not an API.
#[doc(hidden)]
pub mod testing {
    pub use crate::authoring::schemas::NAMES as SCHEMA_NAMES;
    pub use crate::authoring::starter::manifest as starter_manifest;
    pub use crate::authoring::verify::stand_in::{Api, Request, StandIn, respond, sse};
    pub use crate::base::json::items;
    pub use crate::base::text::{clip, sha256};
    pub use crate::model::script::{Call, Turn};
}
