//! Which files differ between a commit and the index, the working tree or another commit.

use std::path::PathBuf;

use super::checkout::Conversion;
use super::{Blob, Git, SUBMODULE_MODE, blob, entries, fields, output, to_path};
use crate::base::parallel;
use crate::types::Failure;

/// The new side of a change.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    Index,
    WorkingTree,
    /// By its id.
    Commit(String),
}

/// A file that differs between the two sides.
#[derive(Clone)]
pub(crate) struct Difference {
    pub path: PathBuf,
    /// Set if git takes the file for a renamed one. `old` is then the file at this path.
    pub old_path: Option<PathBuf>,
    pub old: Option<Blob>,
    /// `None` if it was deleted.
    pub new: Option<Blob>,
    pub place: Place,
}

/// Where the new content is.
#[derive(Clone)]
pub(crate) enum Place {
    /// In git's objects, under the new blob's id.
    Stored,
    /// Only on disk. The new blob's id means nothing.
    Edited(Conversion),
    /// On disk behind a filter, with the old size and a new time. Only running the filter could
    /// tell whether it changed.
    Touched,
}

impl Git {
    pub(crate) fn differences(
        &self,
        base: &str,
        target: &Target,
    ) -> Result<Vec<Difference>, Failure> {
        let mut args = match target {
            Target::Index => vec!["diff-index", "--cached", "--ita-invisible-in-index", base],
            Target::WorkingTree => vec!["diff-index", base],
            Target::Commit(commit) => vec!["diff-tree", "-r", base, commit],
        };
        args.extend([
            "--raw",
            "-z",
            "--find-renames",
            "--relative",
            "--ignore-submodules=dirty",
            "--",
        ]);
        // A repository may have told git to take a file for unchanged on little evidence.
        let careful = ["-c", "core.checkStat=default", "-c", "core.trustCtime=true"];
        let mut command = self.command(&[&careful[..], &args].concat());
        if *target != Target::WorkingTree {
            return Ok(parse(&output(command)?));
        }
        let (reported, index) = parallel::both(
            || {
                self.switch_filters_off(&mut command);
                output(command)
            },
            || self.run(&["ls-files", "-z", "--stage", "-v"]),
        );
        self.compared_by_content(parse(&reported?), &index?)
    }

    /// The last commit that the new side of a change holds.
    pub(crate) fn tip(&self, target: &Target) -> Result<String, Failure> {
        match target {
            Target::Commit(commit) => Ok(commit.clone()),
            Target::Index | Target::WorkingTree => self.head(),
        }
    }

    /// The messages of the commits after `base` that touch this folder, newest first.
    pub(crate) fn messages(&self, base: &str, target: &Target) -> Result<Vec<String>, Failure> {
        let tip = self.tip(target)?;
        if tip == base {
            return Ok(Vec::new());
        }
        let range = format!("{base}..{tip}");
        let listing = self.run(&[
            "rev-list",
            "--no-merges",
            "--encoding=UTF-8",
            "--format=%B%x00",
            &range,
            "--",
            ".",
        ])?;
        let mut messages = Vec::new();
        for record in fields(&listing) {
            // Each record starts with a line that names the commit.
            if let Some((_, message)) = String::from_utf8_lossy(record).trim().split_once('\n') {
                messages.push(message.to_owned());
            }
        }
        Ok(messages)
    }

    /// The submodules that are checked out, each with its path.
    pub(crate) fn submodules(&self) -> Result<Vec<(PathBuf, Git)>, Failure> {
        let listing = self.run(&["ls-files", "-z", "--stage"])?;
        let mut submodules = Vec::new();
        for (words, path) in entries(&listing) {
            let root = self.root.join(&path);
            if words.first() == Some(&SUBMODULE_MODE) && root.join(".git").exists() {
                submodules.push((
                    path,
                    Git {
                        root,
                        is_submodule: true,
                        ..self.clone()
                    },
                ));
            }
        }
        Ok(submodules)
    }

    /// Whether a tracked file differs from HEAD, here or in a submodule. `git status` could tell,
    /// but would run filters.
    pub(crate) fn has_edits(&self) -> Result<bool, Failure> {
        let differences = self.differences(&self.head()?, &Target::WorkingTree)?;
        if !differences.is_empty() {
            return Ok(true);
        }
        for (_, submodule) in self.submodules()? {
            if submodule.has_edits()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Parses git's raw format: a header, and then one path, or two for a rename.
fn parse(listing: &[u8]) -> Vec<Difference> {
    let side = |mode: &str, id: &str| (mode != "000000").then(|| blob(mode, id));
    let mut differences = Vec::new();
    let mut fields = fields(listing);
    while let Some(header) = fields.next() {
        let header = String::from_utf8_lossy(header);
        let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = words[..] else {
            continue;
        };
        let old_path = if status.starts_with('R') {
            fields.next().map(to_path)
        } else {
            None
        };
        differences.push(Difference {
            path: to_path(fields.next().unwrap_or_default()),
            old_path,
            old: side(old_mode, old_id),
            new: side(new_mode, new_id),
            place: Place::Stored,
        });
    }
    differences
}
