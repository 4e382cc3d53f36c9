//! Writing capabilities: starting one, importing one, testing it offline, and trying its walls.

pub mod case;
pub mod import;
pub mod schemas;
mod scratch;
mod stand_in_server;
pub mod starter;
pub mod verify;
