//! The values that all modules share. Nothing here does I/O.

mod contract;
mod diagnostic;
mod envelope;
mod event;
mod failure;
mod network;
mod pass;
mod tool;

pub use self::contract::*;
pub use self::diagnostic::*;
pub use self::envelope::*;
pub use self::event::*;
pub use self::failure::*;
pub use self::network::*;
pub use self::pass::*;
pub use self::tool::*;
