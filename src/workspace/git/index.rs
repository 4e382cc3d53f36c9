//! A copy of the index, for a git that does not see the working tree as it is.

use std::collections::HashSet;

use std::path::{Path, PathBuf};

use super::snapshot::copy_with_time;
use super::{Git, Target, bytes_of, output};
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
        let snapshot = self.snapshot(Vec::new())?;
        let differences = snapshot.git.differences(&self.head()?, &Target::Index)?;
        let changed: HashSet<_> = differences.into_iter().map(|file| file.path).collect();
        files.retain(|path| !changed.contains(path));

        let index = self.line(&["rev-parse", "--git-path", "index"])?;
        let index = real_path(&self.root.join(index));
        let cannot_copy = |error| Failure::error(format!("cannot copy git's index: {error}"));
        copy_with_time(&index, copy).map_err(cannot_copy)?;
        let paths = Vec::from_iter(files.iter().map(|path| bytes_of(path))).join(&0);
        let args = ["update-index", "--assume-unchanged", "-z", "--stdin"];
        let mut command = snapshot.git.command_with_input(&args, &paths)?;
        command.env("GIT_INDEX_FILE", copy);
        output(command)?;
        Ok(Some(index))
    }
}
