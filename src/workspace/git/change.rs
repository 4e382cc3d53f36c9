//! Which files differ between a commit and the index, the working tree or another commit.

use std::path::{Path, PathBuf};

use super::{Blob, Git, SUBMODULE_MODE, blob, entries, fields, to_path};
use crate::types::Failure;
use crate::workspace::RelPath;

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
}

/// The options with which [`parse`] understands a diff.
pub(super) const RAW_FORMAT: [&str; 4] = ["--raw", "-z", "--relative", "--ignore-submodules=dirty"];

impl Git {
    /// The blobs of the working tree cannot be read afterwards. For that, compare a
    /// [`Git::snapshot`]'s index.
    pub(crate) fn differences(
        &self,
        base: &str,
        target: &Target,
    ) -> Result<Vec<Difference>, Failure> {
        let sides = match target {
            Target::Index => ["diff-index", "--cached", "--ita-invisible-in-index", base],
            Target::Commit(commit) => ["diff-tree", "-r", base, commit],
            Target::WorkingTree => {
                let snapshot = self.snapshot(Vec::new())?;
                return snapshot.git.differences(base, &Target::Index);
            }
        };
        let args = [&sides[..], &RAW_FORMAT, &["--find-renames", "--"]].concat();
        Ok(parse(&self.run(&args)?))
    }

    /// The commits that an unfinished merge brings in.
    pub(crate) fn commits_being_merged(&self) -> Result<Vec<String>, Failure> {
        let file = self.line(&["rev-parse", "--git-path", "MERGE_HEAD"])?;
        match std::fs::read_to_string(self.root.join(&file)) {
            Ok(ids) => ids.lines().map(|id| self.commit(id)).collect(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(Failure::refused(format!("cannot read {file}: {error}"))),
        }
    }

    /// The tree that git's last merge made by itself. Older versions of git do not keep it.
    pub(crate) fn automatic_merge(&self) -> Option<String> {
        // A branch or a tag may have this name too, and must not pass for it.
        let file = self.line(&["rev-parse", "--git-path", "AUTO_MERGE"]).ok()?;
        let id = std::fs::read_to_string(self.root.join(file)).ok()?;
        Some(id.trim().into())
    }

    /// The messages of the commits of `base..tip` that touch this folder, newest first.
    pub(crate) fn messages(&self, base: &str, tip: &str) -> Result<Vec<String>, Failure> {
        if tip == base {
            return Ok(Vec::new());
        }
        let revisions = ["--no-merges".into(), format!("{base}..{tip}")];
        let commits = self.commits(&revisions, Some(&RelPath::default()), i32::MAX as usize)?;
        let messages = commits.into_iter().map(|commit| commit.message);
        Ok(messages.filter(|message| !message.is_empty()).collect())
    }

    /// Each of these commits that changes how often a text occurs in a file at or below `path`,
    /// with those files.
    pub(crate) fn changes_of_text(
        &self,
        commits: &[String],
        text: &str,
        path: &RelPath,
    ) -> Result<Vec<(String, Vec<Difference>)>, Failure> {
        let pickaxe = format!("-S{text}");
        let search = [
            "diff-tree",
            "-r",
            "--root",
            "--no-textconv",
            "--find-renames",
            &pickaxe,
        ];
        let path = path.to_string();
        let args = [&search[..], &["--stdin", "--no-patch", "--", &path]].concat();
        let matching = self.run_with_input(&args, (commits.join("\n") + "\n").as_bytes())?;
        let mut changes = Vec::new();
        for id in String::from_utf8_lossy(&matching).lines() {
            let args = [
                &search[..],
                &RAW_FORMAT,
                &["--no-commit-id", id, "--", &path],
            ]
            .concat();
            changes.push((id.to_owned(), parse(&self.run(&args)?)));
        }
        Ok(changes)
    }

    pub(crate) fn submodule_paths(&self) -> Result<Vec<PathBuf>, Failure> {
        let listing = self.run(&["ls-files", "-z", "--stage"])?;
        let submodules =
            entries(&listing).filter(|(words, _)| words.first() == Some(&SUBMODULE_MODE));
        Ok(submodules.map(|(_, path)| path).collect())
    }

    /// The submodules that are checked out, each with its path.
    pub(crate) fn submodules(&self) -> Result<Vec<(PathBuf, Git)>, Failure> {
        Ok(self.checked_out(self.submodule_paths()?))
    }

    pub(super) fn checked_out(&self, submodules: Vec<PathBuf>) -> Vec<(PathBuf, Git)> {
        let with_git = |path: PathBuf| self.submodule(&path).map(|git| (path, git));
        submodules.into_iter().filter_map(with_git).collect()
    }

    /// `None` if it is not checked out.
    pub(crate) fn submodule(&self, path: &Path) -> Option<Git> {
        let mut git = Git::new(&self.root.join(path), self.env.clone());
        git.is_submodule = true;
        git.root.join(".git").exists().then_some(git)
    }

    /// Whether a tracked file differs from HEAD, here or in a submodule. `git status` could tell,
    /// but would run filters.
    pub(crate) fn has_edits(&self) -> Result<bool, Failure> {
        let snapshot = self.snapshot(Vec::new())?;
        let differences = snapshot.git.differences(&self.head()?, &Target::Index)?;
        if differences.len() + snapshot.touched.len() + snapshot.unreadable.len() > 0 {
            return Ok(true);
        }
        for (_, submodule) in snapshot.submodules {
            if submodule.has_edits()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Parses git's raw format: a header, and then one path, or two for a rename.
pub(super) fn parse(listing: &[u8]) -> Vec<Difference> {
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
        });
    }
    differences
}
