//! Noticing that a manifest or a persona was added, changed or removed.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const INTERVAL: Duration = Duration::from_millis(500);

/// The time and the length of each file in a folder, or why it cannot be listed.
type FolderStamps = Result<BTreeMap<PathBuf, (SystemTime, u64)>, ErrorKind>;

pub(crate) struct ManifestWatch {
    seen: Vec<(PathBuf, FolderStamps)>,
}

impl ManifestWatch {
    /// `folders` hold manifests, and need not exist yet.
    pub(crate) fn new(folders: &[PathBuf]) -> ManifestWatch {
        let with_personas = |folder: &PathBuf| [folder.clone(), folder.join("personas")];
        let folders = folders.iter().flat_map(with_personas);
        let seen = folders.map(|folder| (folder.clone(), list(&folder)));
        ManifestWatch {
            seen: seen.collect(),
        }
    }

    pub(crate) async fn changed(&mut self) {
        let mut has_changed = false;
        while !has_changed {
            tokio::time::sleep(INTERVAL).await;
            for (folder, seen) in &mut self.seen {
                has_changed |= std::mem::replace(seen, list(folder)) != *seen;
            }
        }
    }
}

fn list(folder: &Path) -> FolderStamps {
    let stamp = |entry: io::Result<std::fs::DirEntry>| {
        let path = entry.ok()?.path();
        let file = path.metadata().ok().filter(|found| found.is_file())?;
        Some((path, (file.modified().ok()?, file.len())))
    };
    match folder.read_dir() {
        Ok(entries) => Ok(entries.filter_map(stamp).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        Err(error) => Err(error.kind()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_listed_differs_from_an_empty_or_missing_one() {
        let parent = tempfile::tempdir().unwrap();
        let circle = parent.path().join("circle");
        assert_eq!(list(&circle), list(parent.path()));
        std::os::unix::fs::symlink(&circle, &circle).unwrap();
        assert!(list(&circle).is_err());
    }
}
