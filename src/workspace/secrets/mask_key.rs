//! The key that a mask's number is made with.
//!
//! The number is a hash of the value, so one value has one mask in every file and every run. With a
//! plain hash, whoever sees the mask of a weak password could try guesses against it. So the hash
//! takes in a random key, which stays on the user's machine.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ring::rand::{SystemRandom, generate};

use crate::base::private;
use crate::base::text::sha256;

const KEY_BYTES: usize = 32;

/// The default is the empty key. It is for workspaces that hold no real secret, such as a test case's.
#[derive(Default)]
pub(crate) struct MaskKey {
    /// `None` if the user has no state folder.
    file: Option<PathBuf>,
    /// The key to use if none is stored yet.
    fresh: Vec<u8>,
    stored: OnceLock<Option<Vec<u8>>>,
}

impl std::fmt::Debug for MaskKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("MaskKey")
    }
}

impl MaskKey {
    /// The key is stored when the first mask is made. If it cannot be, it lasts for this process.
    pub(crate) fn kept_in(state_folder: Option<&Path>) -> MaskKey {
        let random = generate::<[u8; KEY_BYTES]>(&SystemRandom::new());
        MaskKey {
            file: state_folder.map(|folder| folder.join("mask-key")),
            fresh: random
                .expect("the system gives random bytes")
                .expose()
                .into(),
            stored: OnceLock::new(),
        }
    }

    pub(super) fn hash(&self, value: &str) -> String {
        let stored = self.stored.get_or_init(|| {
            let file = self.file.as_ref()?;
            // This fails if the file is there already, and then the stored key holds.
            let _ = private::write(file, &self.fresh);
            std::fs::read(file)
                .ok()
                .filter(|key| key.len() == KEY_BYTES)
        });
        sha256([stored.as_ref().unwrap_or(&self.fresh), value.as_bytes()].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_lasts_for_one_user_and_differs_for_another() {
        let (mine, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let hash = |folder: &Path| MaskKey::kept_in(Some(folder)).hash("hunter2");
        assert_eq!(hash(mine.path()), hash(mine.path()));
        assert_ne!(hash(mine.path()), hash(theirs.path()));
        assert_ne!(MaskKey::kept_in(None).hash("hunter2"), sha256("hunter2"));
    }
}
