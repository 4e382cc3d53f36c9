//! Packs: copies of another repository's `capabilities/`, kept in `.yori/packs/NAME/`.
//!
//! The copy and its lock file are committed, so no run fetches anything.

mod change;
mod check;
mod fetch;
mod install;
mod lock;
mod source;

use std::collections::BTreeMap;

pub(crate) use self::change::PackChange;
pub(crate) use self::check::{faults, notice_of_edits};
pub(crate) use self::lock::{LOCK_FILE, PackLock};
pub(crate) use self::source::{PackSource, split_reference};
use super::NewFile;
use crate::types::Failure;
use crate::workspace::RelPath;

/// A pack's files, by their path inside it.
type PackFiles = BTreeMap<RelPath, NewFile>;

/// A name becomes a folder's, so it must be one plain word.
fn check_name(name: &str) -> Result<(), Failure> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= 64
        && name.chars().all(is_plain)
    {
        return Ok(());
    }
    let hint = "a name has up to 64 letters, digits, `-`, `_` and `.`; give one with --name";
    Err(Failure::refused(format!("`{name}` cannot be a pack's name")).hint(hint))
}
