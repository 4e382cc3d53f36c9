//! Noticing that a manifest or a persona was added, changed or removed.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct ManifestWatch {
    folders: Vec<PathBuf>,
    seen: Vec<(PathBuf, Option<SystemTime>, u64)>,
}

impl ManifestWatch {
    /// `folders` hold manifests, and need not exist yet.
    pub(crate) fn new(folders: &[PathBuf]) -> ManifestWatch {
        let folders = folders
            .iter()
            .flat_map(|folder| [folder.clone(), folder.join("personas")])
            .collect();
        let mut watch = ManifestWatch {
            folders,
            seen: Vec::new(),
        };
        watch.look();
        watch
    }

    pub(crate) async fn changed(&mut self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if self.look() {
                return;
            }
        }
    }

    /// Tells whether anything differs from the last look.
    fn look(&mut self) -> bool {
        let mut now = Vec::new();
        for folder in &self.folders {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if let Ok(metadata) = entry.path().metadata()
                    && metadata.is_file()
                {
                    now.push((entry.path(), metadata.modified().ok(), metadata.len()));
                }
            }
        }
        now.sort();
        std::mem::replace(&mut self.seen, now) != self.seen
    }
}
