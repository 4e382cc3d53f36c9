//! Plumbing that knows nothing of contracts: processes, owner-only files and text.

pub mod atomic;
pub mod json;
pub mod parallel;
pub mod private;
pub mod process;
pub mod text;
