//! A copy of the index, for a git that does not see the working tree as it is.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Git, Place, Target, output};
use crate::types::Failure;
use crate::workspace::real_path;

impl Git {
    /// Copies the index, and marks as assume-unchanged each file that `is_altered` and that really
    /// is unchanged. Gives the path of the index, or `None` if it needs no copy.
    pub(crate) fn copy_index(
        &self,
        copy: &Path,
        is_altered: impl Fn(&Path) -> bool,
    ) -> Result<Option<PathBuf>, Failure> {
        // From a subfolder, this lists the files outside it too.
        let mut files = self.paths(&["--no-literal-pathspecs", "ls-files", "-z", ":/"])?;
        files.retain(|path| is_altered(path));
        if files.is_empty() {
            return Ok(None);
        }
        let mut changed = HashSet::new();
        for difference in self.differences(&self.head()?, &Target::WorkingTree)? {
            if difference.new.is_none() || matches!(difference.place, Place::Edited(_)) {
                changed.insert(difference.path);
            }
        }
        files.retain(|path| !changed.contains(path));

        let index = self.line(&["rev-parse", "--git-path", "index"])?;
        let index = real_path(&self.root.join(index));
        let cannot_copy = |error| Failure::error(format!("cannot copy git's index: {error}"));
        copy_with_time(&index, copy).map_err(cannot_copy)?;
        let mut command = self.command(&[
            "-c",
            "core.splitIndex=false",
            "update-index",
            "--assume-unchanged",
            "-z",
            "--stdin",
        ]);
        self.switch_filters_off(&mut command);
        command.env("GIT_INDEX_FILE", copy);
        command.stdin(listing_of(&files).map_err(cannot_copy)?);
        output(command)?;
        Ok(Some(index))
    }
}

/// By the index's time, git knows which files may have changed in the tick in which it was written.
fn copy_with_time(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}

fn listing_of(paths: &[PathBuf]) -> io::Result<File> {
    let paths: Vec<_> = paths
        .iter()
        .map(|path| path.as_os_str().as_bytes())
        .collect();
    let mut listing = tempfile::tempfile()?;
    listing.write_all(&paths.join(&0))?;
    listing.rewind()?;
    Ok(listing)
}
