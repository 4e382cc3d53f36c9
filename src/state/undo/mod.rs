//! A run's journal: what applying it changed, so that `undo` can take that back.

mod format;
mod history;
mod restore;
mod writer;

pub(crate) use self::format::{Entry, Node};
pub(crate) use self::history::History;
pub(crate) use self::restore::Reversal;
pub(crate) use self::writer::JournalWriter;
