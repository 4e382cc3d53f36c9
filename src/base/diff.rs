//! Comparing two versions. When that takes too long, the result is still right but not the shortest.

use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, TextDiff};

const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn lines<'a>(old: &'a str, new: &'a str) -> TextDiff<'a, 'a, str> {
    TextDiff::configure().timeout(PATIENCE).diff_lines(old, new)
}

/// The steps that turn one sequence into the other.
pub(crate) fn steps<T: Eq + Hash>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    let deadline = Some(Instant::now() + PATIENCE);
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline)
}
