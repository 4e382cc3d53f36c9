//! Finished passes on disk, kept so that no file is paid for twice.
//!
//! One file holds the passes of one reviewer: one prompt, contract and model. Only the last review
//! of a file is kept. An older one may have been clean for a reason that no longer holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Answer, PassResult, recall, remember};

use crate::types::Usage;

/// A provider can change the model behind a name, so no pass counts for ever.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(super) struct KeptPass {
    pub result: PassResult,
    made: SystemTime,
    /// A hash of the whole selection.
    pub selection: String,
    /// A hash of each commit message that it was given.
    pub commits: BTreeSet<String>,
    /// The files that it reviewed, each with a hash of all that the model was told of it.
    pub reviewed: BTreeMap<String, String>,
    /// The content's hash for each file that it reviewed, was told of, or reported on.
    pub seen: BTreeMap<String, String>,
}

impl KeptPass {
    pub(super) fn new(mut result: PassResult) -> KeptPass {
        result.report.cached = true;
        result.report.usage = Usage::default();
        KeptPass {
            result,
            made: SystemTime::now(),
            selection: String::new(),
            commits: BTreeSet::new(),
            reviewed: BTreeMap::new(),
            seen: BTreeMap::new(),
        }
    }

    /// Takes some of its files out, and with them its findings in those files.
    pub(super) fn drop_files(&mut self, is_dropped: impl Fn(&String) -> bool) {
        if let Some(Answer::Findings(claims)) = &mut self.result.answer {
            claims.retain(|claim| {
                !self.reviewed.contains_key(&claim.file) || !is_dropped(&claim.file)
            });
        }
        self.reviewed.retain(|file, _| !is_dropped(file));
    }
}

/// The folder with the passes of all reviewers of one workspace.
pub(super) struct PassCache(PathBuf);

impl PassCache {
    /// Also removes the passes of reviewers that have been out of use for too long.
    pub(super) fn open(folder: PathBuf) -> PassCache {
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            let modified = entry.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(is_expired) {
                let path = entry.path();
                // An earlier release made a folder for each reviewer.
                let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
        PassCache(folder)
    }

    /// If the reviewer's file is missing or damaged there are none, and all is reviewed again.
    pub(super) fn load(&self, key: &str) -> Vec<KeptPass> {
        let mut passes: Vec<KeptPass> = recall(&self.file(key)).unwrap_or_default();
        passes.retain(|pass| !is_expired(pass.made));
        passes
    }

    pub(super) fn save(&self, key: &str, passes: &[KeptPass]) -> io::Result<()> {
        remember(&self.file(key), passes)
    }

    fn file(&self, key: &str) -> PathBuf {
        self.0.join(format!("{key}.json"))
    }
}

fn is_expired(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > MAX_AGE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::findings::Claim;

    fn pass(reviewed: &[&str], reported: &[&str]) -> KeptPass {
        let claim = |file: &&str| Claim {
            file: file.to_string(),
            ..Claim::default()
        };
        let mut pass = KeptPass::new(PassResult {
            answer: Some(Answer::Findings(reported.iter().map(claim).collect())),
            ..PassResult::default()
        });
        pass.reviewed.extend(
            reviewed
                .iter()
                .map(|file| (file.to_string(), String::new())),
        );
        pass
    }

    #[test]
    fn a_file_that_is_dropped_takes_only_its_own_findings_with_it() {
        let mut pass = pass(&["a", "b"], &["a", "b", "outside"]);
        pass.drop_files(|file| file != "a");
        assert_eq!(Vec::from_iter(pass.reviewed.keys()), ["a"]);
        let reported = pass.result.claims().iter().map(|claim| &claim.file);
        assert_eq!(Vec::from_iter(reported), ["a", "outside"]);
    }

    #[test]
    fn neither_an_old_pass_nor_a_damaged_file_counts() {
        let folder = tempfile::tempdir().unwrap();
        let cache = PassCache::open(folder.path().into());
        let mut passes = [pass(&["a"], &[]), pass(&["b"], &[])];
        passes[0].made -= 2 * MAX_AGE;
        cache.save("key", &passes).unwrap();
        assert_eq!(cache.load("key").len(), 1);
        std::fs::write(cache.file("key"), "[").unwrap();
        assert_eq!(cache.load("key").len(), 0);
    }
}
