//! Drives the built binary from an empty environment. Tests that are slow or need another program
//! are ignored by default; `.ci/run` installs those programs and runs them too.

mod agents;
mod answers;
mod authoring;
mod bad_days;
mod budgets;
mod catalog;
mod changes;
mod checkouts;
mod children;
mod compiler;
mod consent;
mod docs;
mod formats;
mod gate;
mod hooks;
mod logging;
mod mcp;
mod memory;
mod noise;
mod panel;
mod properties;
mod record;
mod review;
mod saved_files;
mod selection;
mod shell;
mod shell_without_layer;
mod steps;
mod support;
mod terminal;
mod undo;
mod validate;
mod wire;
