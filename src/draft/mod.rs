//! A run's own copy of the workspace: making it, comparing it, and applying its changes.

pub(crate) mod apply;
