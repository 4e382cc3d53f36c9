//! The files in which a run has found no secret. A model searches the same files many times, and
//! masking them anew would be most of each search.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Mutex;

use foldhash::quality::RandomState;

use super::Secret;

#[derive(Default)]
pub(super) struct CleanFiles {
    /// Its seed is random and no hash is ever shown, so no file can be made to pass for another.
    hasher: RandomState,
    /// Of each file's path and text.
    hashes: Mutex<HashSet<u64>>,
}

impl CleanFiles {
    /// What `search` finds, unless it has found nothing in this very text of the file before.
    pub(super) fn unless_known(
        &self,
        path: &Path,
        text: &str,
        search: impl FnOnce() -> Vec<Secret>,
    ) -> Vec<Secret> {
        let hash = self.hasher.hash_one((path.as_os_str(), text));
        let hashes = || self.hashes.lock().expect("no holder panics");
        if hashes().contains(&hash) {
            return Vec::new();
        }
        let found = search();
        if found.is_empty() {
            hashes().insert(hash);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_clean_text_at_the_same_path_is_not_searched_again() {
        let files = CleanFiles::default();
        let finds = |path: &str, text| {
            let search = || vec![Secret::new(0..1, "a key")];
            !files.unless_known(path.as_ref(), text, search).is_empty()
        };
        files.unless_known("a".as_ref(), "text", Vec::new);
        assert!(!finds("a", "text"));
        assert!(finds("b", "text"));
        assert!(finds("a", "edited") && finds("a", "edited"));
    }
}
