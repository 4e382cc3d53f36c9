//! Plumbing that knows nothing of contracts: processes, owner-only files and text.

pub(crate) mod address;
pub(crate) mod atomic;
pub(crate) mod diff;
pub(crate) mod file;
pub(crate) mod json;
pub(crate) mod parallel;
pub(crate) mod private;
pub(crate) mod process;
pub(crate) mod text;
