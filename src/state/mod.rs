//! What outlives a run, in the user's state folder: records, undo data, and their retention.

pub mod record;
pub mod retention;
pub mod store;
pub mod undo;
