//! The user's config, backend profiles, prices, and the machine as one value.

mod file;
mod host;
mod price;
mod profile;

pub use self::file::Config;
pub use self::host::Host;
pub use self::price::{Price, Prices};
pub use self::profile::{Backend, Engine, OutputPointers, Profile, Profiles, built_in_names};
