//! The user's config, backend profiles, prices, and the machine as one value.

mod backend_spec;
mod base_url;
mod default_backend;
mod file;
mod host;
mod models;
mod openings;
mod policy;
mod price;
mod profile;
mod profiles;
mod provider;
mod server;
mod workspace_file;

pub(crate) use self::backend_spec::BackendSpec;
pub(crate) use self::default_backend::save_default_backend;
pub(crate) use self::file::Config;
pub(crate) use self::host::Host;
pub(crate) use self::models::window_of;
pub(crate) use self::openings::variable_name;
pub(crate) use self::policy::{Policy, PolicyRules, SYSTEM_POLICY};
pub(crate) use self::price::{Price, Prices};
pub(crate) use self::profile::{OpenAiApi, OutputPointers, Profile};
pub(crate) use self::profiles::{Engine, Profiles, ResolvedProfile, built_in_names};
pub(crate) use self::provider::Provider;
pub(crate) use self::server::Server;
pub(crate) use self::workspace_file::source_in;
pub(crate) use crate::workspace::WORKSPACE_POLICY;
