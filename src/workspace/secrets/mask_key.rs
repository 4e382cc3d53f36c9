//! The key that a mask's number is made with.
//!
//! The number is a hash of the value, so one value has one mask in every file and every run. With a
//! plain hash, whoever sees the mask of a weak password could try guesses against it. So the hash
//! takes in a random key, which stays on the user's machine.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::base::private;
use crate::base::text::sha256;

const KEY_BYTES: usize = 32;

/// The default is the empty key. It is for workspaces that hold no real secret, such as a test case's.
#[derive(Default)]
pub(crate) struct MaskKey {
    /// Set for a real workspace. The file is `None` if the user has no state folder.
    source: Option<KeySource>,
    key: OnceLock<Vec<u8>>,
}

struct KeySource {
    file: Option<PathBuf>,
}

impl std::fmt::Debug for MaskKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("MaskKey")
    }
}

impl MaskKey {
    /// The key is made when the first mask is. If it cannot be stored, it lasts for this process.
    pub(crate) fn kept_in(state_folder: Option<&Path>) -> MaskKey {
        let file = state_folder.map(|folder| folder.join("mask-key"));
        MaskKey {
            source: Some(KeySource { file }),
            key: OnceLock::new(),
        }
    }

    pub(super) fn hash(&self, value: &str) -> String {
        let key = self.key.get_or_init(|| match &self.source {
            Some(source) => source.load(),
            None => Vec::new(),
        });
        sha256([key, value.as_bytes()].concat())
    }
}

impl KeySource {
    fn load(&self) -> Vec<u8> {
        let fresh = random_key().expect("the system gives random bytes");
        let Some(file) = &self.file else {
            return fresh;
        };
        // This fails if the file is there already, and then the stored key holds.
        let _ = private::write(file, &fresh);
        match std::fs::read(file) {
            Ok(stored) if stored.len() == KEY_BYTES => stored,
            _ => fresh,
        }
    }
}

fn random_key() -> io::Result<Vec<u8>> {
    let mut key = vec![0; KEY_BYTES];
    std::fs::File::open("/dev/urandom")?.read_exact(&mut key)?;
    Ok(key)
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
