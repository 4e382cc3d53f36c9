//! A file for each command.

pub mod completions;
pub mod describe;
pub mod dismiss;
pub mod doctor;
mod dry_run;
pub mod explain;
pub mod import;
pub mod init;
pub mod list;
pub mod mcp;
pub mod new;
pub mod run;
mod run_files;
pub mod runs;
pub mod show;
mod stdin;
pub mod test;
pub mod undo;
pub mod validate;
pub mod verify;
