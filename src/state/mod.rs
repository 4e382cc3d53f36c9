//! What outlives a run, in the user's state folder: records, undo data, and their retention.

pub(crate) mod changes;
pub(crate) mod drafts;
pub(crate) mod held;
pub(crate) mod nodes;
pub(crate) mod record;
pub(crate) mod retention;
pub(crate) mod store;
pub(crate) mod undo;
