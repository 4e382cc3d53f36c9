//! The user's config, backend profiles, prices, and the machine as one value.

mod base_url;
mod default_backend;
mod file;
pub mod home;
mod host;
mod models;
mod price;
mod profile;
mod provider;
mod server;

pub use self::default_backend::save_default_backend;
pub use self::file::Config;
pub use self::host::Host;
pub use self::models::window_of;
pub use self::price::{Price, Prices};
pub use self::profile::{
    Engine, OpenAiApi, OutputPointers, Profile, Profiles, ResolvedProfile, built_in_names,
};
pub use self::provider::Provider;
pub use self::server::Server;
