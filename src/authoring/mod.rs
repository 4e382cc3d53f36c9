//! Writing capabilities: starting one, importing one, testing it offline, and trying its walls.

pub(crate) mod case;
mod git;
pub(crate) mod import;
mod new_file;
pub(crate) mod pack;
pub(crate) mod schemas;
mod scratch;
mod stand_in_server;
pub(crate) mod starter;
pub(crate) mod verify;

pub(crate) use self::new_file::NewFile;
