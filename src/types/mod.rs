//! The values that all modules share. Nothing here does I/O.

mod attribution;
mod clause;
mod contract;
mod diagnostic;
mod envelope;
mod event;
mod failure;
mod limits;
mod network;
mod pass;
mod tool;

pub(crate) use self::attribution::*;
pub(crate) use self::clause::*;
pub(crate) use self::contract::*;
pub(crate) use self::diagnostic::*;
pub(crate) use self::envelope::*;
pub(crate) use self::event::*;
pub(crate) use self::failure::*;
pub(crate) use self::limits::*;
pub(crate) use self::network::*;
pub(crate) use self::pass::*;
pub(crate) use self::tool::*;
