//! A file for each command.

pub(crate) mod apply;
pub(crate) mod completions;
pub(crate) mod describe;
pub(crate) mod dismiss;
pub(crate) mod doctor;
mod dry_run;
pub(crate) mod explain;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod list;
pub(crate) mod mcp;
pub(crate) mod new;
pub(crate) mod pack;
pub(crate) mod run;
mod run_files;
pub(crate) mod runs;
pub(crate) mod show;
mod stdin;
pub(crate) mod test;
pub(crate) mod undo;
pub(crate) mod validate;
pub(crate) mod verify;
