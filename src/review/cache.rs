//! Finished passes on disk, kept so that no file is paid for twice.
//!
//! A folder holds the passes of one reviewer: one prompt, contract and model. Only the newest pass
//! over a file counts. An older one may have been clean for a reason that no longer holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Answer;
use crate::base::private;
use crate::state::store::run_id;

/// A provider can change the model behind a name, so no pass counts for ever.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct KeptPass {
    /// The same for all passes of one review. A later review has a greater one.
    pub batch: String,
    /// A hash of the whole selection.
    pub selection: String,
    /// A hash of each commit message that it was given.
    pub commits: BTreeSet<String>,
    pub reviewed: BTreeMap<String, KeptFile>,
    /// The content's hash for each file that its tools showed it.
    pub read: BTreeMap<String, String>,
    /// The same for each file that it reviewed, was told of, or reported on.
    pub seen: BTreeMap<String, String>,
    pub steps: Vec<String>,
    pub model: Option<String>,
    pub answer: Answer,
    /// The files of `reviewed` that no later pass has reviewed.
    #[serde(skip)]
    pub newest_for: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeptFile {
    /// A hash of all that the model is told of the file.
    pub identity: String,
    /// How many passes share the file, if it is larger than a part.
    pub pieces: usize,
}

/// The passes of all reviewers of one workspace.
pub(super) struct PassCache {
    root: PathBuf,
    batch: String,
}

impl PassCache {
    /// Also removes the folders of reviewers that have been out of use for too long.
    pub(super) fn open(root: PathBuf) -> PassCache {
        for folder in children(&root).filter(|folder| is_expired(folder)) {
            let _ = std::fs::remove_dir_all(folder);
        }
        let batch = run_id(jiff::Timestamp::now());
        PassCache { root, batch }
    }

    pub(super) fn save(&self, key: &str, part: usize, mut pass: KeptPass) -> io::Result<()> {
        pass.batch.clone_from(&self.batch);
        let folder = self.root.join(key);
        private::make_folder(&folder)?;
        let path = folder.join(format!("{}-{part}.json", self.batch));
        private::replace(&path, serde_json::to_vec(&pass)?)
    }

    /// A reviewer's passes that are the newest for some file. The others are removed.
    pub(super) fn load(&self, key: &str) -> Vec<KeptPass> {
        let folder = self.root.join(key);
        // A file with another ending is one that a run is saving now.
        let mut paths: Vec<_> = children(&folder)
            .filter(|path| path.extension().is_some_and(|ending| ending == "json"))
            .collect();
        paths.sort();
        let mut newest_batch: HashMap<String, String> = HashMap::new();
        let mut passes = Vec::new();
        for path in paths.iter().rev() {
            let Ok(mut pass) = read(path) else {
                // Without this pass, an older one over its files would count as the newest.
                let _ = std::fs::remove_dir_all(&folder);
                return Vec::new();
            };
            for file in pass.reviewed.keys() {
                let newest = newest_batch.entry(file.clone());
                if *newest.or_insert(pass.batch.clone()) == pass.batch {
                    pass.newest_for.insert(file.clone());
                }
            }
            if pass.newest_for.is_empty() || is_expired(path) {
                let _ = std::fs::remove_file(path);
            } else {
                passes.push(pass);
            }
        }
        passes
    }
}

fn read(path: &Path) -> io::Result<KeptPass> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn is_expired(path: &Path) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn save(root: &Path, batch: &str, part: usize, files: &[&str]) {
        let mut pass = KeptPass::default();
        for file in files {
            let (identity, pieces) = (String::new(), 1);
            pass.reviewed
                .insert(file.to_string(), KeptFile { identity, pieces });
        }
        let (root, batch) = (root.into(), batch.into());
        PassCache { root, batch }.save("key", part, pass).unwrap();
    }

    fn newest(root: &Path) -> Vec<String> {
        let passes = PassCache::open(root.into()).load("key");
        let in_words = |pass: &KeptPass| format!("{} {:?}", pass.batch, pass.newest_for);
        passes.iter().map(in_words).collect()
    }

    #[test]
    fn only_the_newest_review_of_a_file_counts() {
        let folder = tempfile::tempdir().unwrap();
        save(folder.path(), "1", 0, &["a", "b"]);
        save(folder.path(), "1", 1, &["c"]);
        save(folder.path(), "2", 0, &["b", "c"]);
        assert_eq!(newest(folder.path()), [r#"2 {"b", "c"}"#, r#"1 {"a"}"#]);
    }

    #[test]
    fn a_damaged_pass_takes_the_older_ones_with_it() {
        let folder = tempfile::tempdir().unwrap();
        save(folder.path(), "1", 0, &["a"]);
        std::fs::write(folder.path().join("key/2-0.json"), "{").unwrap();
        assert_eq!(newest(folder.path()), [""; 0]);
    }
}
