//! Finished passes, kept so that no file is paid for twice.
//!
//! A folder holds the passes of one set-up: one step, prompt, contract and model. Only the newest
//! pass over a file counts. An older one may have been clean for a reason that no longer holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::private;
use crate::state::store::run_id;

/// A provider can change the model behind a name, so no pass counts for ever.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// One finished pass.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The same for all passes of one stage. A later stage has a greater one.
    pub batch: String,
    /// A hash of the whole selection.
    pub selection: String,
    /// A hash of each commit message that it was given.
    pub commits: BTreeSet<String>,
    /// The files that it reviewed.
    pub files: BTreeMap<String, Reviewed>,
    /// A hash of the text of each file that it reviewed, was told of, or reported on.
    pub texts: BTreeMap<String, String>,
    pub lookups: Vec<Lookup>,
    pub steps: Vec<String>,
    pub model: Option<String>,
    pub answer: Value,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reviewed {
    /// A hash of all that the model is told of the file.
    pub identity: String,
    /// How many passes share the file, if it is larger than a part.
    pub pieces: usize,
}

/// A tool call, with a hash of what it showed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Lookup {
    pub tool: String,
    pub arguments: Value,
    pub result: String,
}

/// A name for a batch that starts now.
pub(crate) fn new_batch() -> String {
    run_id(jiff::Timestamp::now())
}

/// The passes of one set-up.
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    pub(crate) fn save(&self, entry: &Entry, part: usize) -> io::Result<()> {
        private::make_folder(&self.0)?;
        let path = self.0.join(format!("{}-{part}.json", entry.batch));
        private::replace(&path, serde_json::to_vec(entry)?)
    }

    /// Each entry with the files for which it is the newest. Other entries are removed.
    pub(crate) fn load(&self) -> Vec<(Entry, BTreeSet<String>)> {
        let mut stored = Vec::new();
        for path in children(&self.0) {
            // A temporary file belongs to a run that is saving now.
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            let bytes = std::fs::read(&path).unwrap_or_default();
            match serde_json::from_slice::<Entry>(&bytes) {
                Ok(entry) => stored.push((path, entry)),
                // Without this one, an older pass over its files would pass for the newest.
                Err(_) => {
                    let _ = std::fs::remove_dir_all(&self.0);
                    return Vec::new();
                }
            }
        }
        stored.sort_by(|(a, _), (b, _)| b.cmp(a));
        let mut newest: HashMap<String, String> = HashMap::new();
        let mut entries = Vec::new();
        for (path, entry) in stored {
            let mut files = BTreeSet::new();
            for file in entry.files.keys() {
                if *newest.entry(file.clone()).or_insert(entry.batch.clone()) == entry.batch {
                    files.insert(file.clone());
                }
            }
            if files.is_empty() || is_expired(&path) {
                let _ = std::fs::remove_file(path);
            } else {
                entries.push((entry, files));
            }
        }
        entries
    }
}

/// Removes the set-ups below `root` that have been out of use for too long.
pub(crate) fn sweep(root: &Path) {
    for folder in children(root).filter(|folder| is_expired(folder)) {
        let _ = std::fs::remove_dir_all(folder);
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn is_expired(path: &Path) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
}
