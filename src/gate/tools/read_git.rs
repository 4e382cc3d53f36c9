//! `read_git`: history, under the same rules as files. Git only names commits and objects, and
//! all that is shown of their content is put together here.

mod log;
mod page;

use std::collections::HashMap;
use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use self::page::ResultPage;
use super::arguments::filled;
use super::{CallContext, FileTool, ToolOutput};
use crate::base::diff;
use crate::base::text::{count, escape_line};
use crate::gate::{Files, Refusal};
use crate::types::Failure;
use crate::workspace::git::{Blob, Difference, Git, Target};
use crate::workspace::{Barrier, Kind, Lineage, ReadError, RelPath, View};

const MAX_FILES: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadGit {
    command: GitCommand,
    revision: Option<String>,
    path: Option<String>,
    search: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum GitCommand {
    Status,
    Log,
    Show,
    Diff,
    Staged,
    Blame,
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        Refusal::Failed(format!("{}.", failure.message))
    }
}

impl FileTool for ReadGit {
    const DESCRIPTION: &str = "Read git. `revision` is a commit, or A..B. `search` keeps the commits of a log that add, remove or mention a text. `offset` and `limit` count lines.";

    fn work(self, files: &Files, _: &CallContext) -> Result<ToolOutput, Refusal> {
        let revision = filled(&self.revision).unwrap_or("HEAD").trim();
        let (revision, file) = match revision.split_once(':') {
            Some((revision, file)) if !revision.contains('{') => (revision, Some(file)),
            _ => (revision, None),
        };
        let history = GitHistory {
            files,
            view: &files.view,
            git: files.view.tree.workspace().git(),
            path: judged(&files.view, file.or(filled(&self.path)).unwrap_or("."))?,
        };
        let page = ResultPage {
            offset: self.offset.unwrap_or(1),
            limit: self.limit,
            max_bytes: files.reporter.max_result_bytes,
            secrets: &files.view.rules.secrets,
        };
        let search = filled(&self.search);
        if search.is_some() && !matches!(self.command, GitCommand::Log) {
            return Err(Refusal::Failed("Only `log` takes `search`.".into()));
        }
        let submodule = history.submodule()?;
        if let Some(submodule) = &submodule
            && *submodule != history.path
        {
            return Err(Refusal::Failed(format!(
                "{} is in the submodule {submodule}, which has a history of its own. This \
                 repository's has only the commits that moved it: give path={submodule}.",
                history.path
            )));
        }
        let in_lines = |text: String| page.show(page.secrets.mask(&text).lines());
        let mut shown = match self.command {
            GitCommand::Log => history.log(revision, search, page)?,
            GitCommand::Blame => history.blame(revision, page)?,
            GitCommand::Status => in_lines(history.status()?),
            GitCommand::Staged => in_lines(history.staged()?),
            GitCommand::Show if file.is_some() => {
                in_lines(history.file_at(&history.commit(revision)?)?)
            }
            GitCommand::Show if !revision.contains("..") => in_lines(history.show(revision)?),
            GitCommand::Show | GitCommand::Diff => in_lines(history.diff(revision)?),
        };
        if let Some(path) = submodule {
            shown = format!(
                "[{path} is a submodule. Its own commits and edits are not shown.]\n{shown}"
            );
        }
        Ok(shown.into())
    }
}

/// A path that the rules let the model ask about. It need not exist any more.
fn judged(view: &View, given: &str) -> Result<RelPath, Refusal> {
    let barred = |barrier| Refusal::barred(given, barrier);
    let path = RelPath::new(given).or_else(|| view.tree.resolve(given));
    let path = path.ok_or_else(|| barred(Barrier::Workspace))?;
    let is_dir = view.tree.kind(&path) == Some(Kind::Dir);
    view.rules.may_read(path.as_ref(), is_dir).map_err(barred)?;
    Ok(path)
}

struct GitHistory<'a> {
    files: &'a Files,
    view: &'a View,
    git: Git,
    path: RelPath,
}

impl GitHistory<'_> {
    /// A commit's id. Only ids are passed on to git, so no revision can act as an option.
    fn commit(&self, revision: &str) -> Result<String, Refusal> {
        if revision.starts_with('-') {
            return Err(Refusal::Failed(
                "`revision` takes no options. Give a commit such as HEAD~2, or A..B.".into(),
            ));
        }
        let named = Some(revision).filter(|revision| !revision.is_empty());
        Ok(self.git.commit(named.unwrap_or("HEAD"))?)
    }

    /// Whether the other tools see the index, and not the working tree.
    fn sees_index(&self) -> bool {
        self.files.plan.flags.source.is_staged()
    }

    /// A git whose index holds what the other tools see.
    fn present(&self) -> Result<Git, Refusal> {
        if self.sees_index() {
            return Ok(self.git.clone());
        }
        Ok(self.git.snapshot(self.files.replacements()?)?.git)
    }

    fn may_read(&self, path: &RelPath) -> bool {
        self.view.rules.may_read(path.as_ref(), false).is_ok()
    }

    fn changes(
        &self,
        git: &Git,
        base: &str,
        target: &Target,
    ) -> Result<Vec<ReadableChange>, Refusal> {
        Ok(self.readable(git.differences(base, target)?))
    }

    /// The readable files among these, at or below the path. One that was renamed from out of reach
    /// counts as new.
    fn readable(&self, differences: Vec<Difference>) -> Vec<ReadableChange> {
        let mut changes = Vec::new();
        for mut difference in differences {
            let Some(path) = RelPath::new(&difference.path) else {
                continue;
            };
            let former = difference.old_path.as_ref().and_then(RelPath::new);
            let mut old_path = former.unwrap_or(path.clone());
            if !self.may_read(&old_path) {
                old_path = path.clone();
                difference.old = None;
            }
            if self.may_read(&path)
                && (path.starts_with(&self.path) || old_path.starts_with(&self.path))
            {
                changes.push(ReadableChange {
                    old_path,
                    path,
                    difference,
                });
            }
        }
        changes
    }

    fn status(&self) -> Result<String, Refusal> {
        let head = self.git.head()?;
        let branch = self.git.branch().unwrap_or_else(|| short(&head).into());
        let mut text = format!("On {branch}.\n");
        let staged = self.changes(&self.git, &head, &Target::Index)?;
        let staged: HashMap<_, _> = staged
            .into_iter()
            .map(|change| (change.path, change.difference.new))
            .collect();
        let present = self.present()?;
        for change in self.changes(&present, &head, &Target::Index)? {
            let is_staged = staged.get(&change.path) == Some(&change.difference.new);
            let mark = if is_staged { " (staged)" } else { "" };
            let _ = writeln!(text, "{}{mark}", change.heading());
        }
        if !self.sees_index() {
            for path in present.untracked()?.iter().filter_map(RelPath::new) {
                if path.starts_with(&self.path)
                    && self.may_read(&path)
                    && self.view.tree.kind(&path).is_some()
                {
                    let _ = writeln!(text, "untracked {}", escape_line(path.as_str()));
                }
            }
        }
        Ok(text)
    }

    /// The submodule that the path is, or lies in.
    fn submodule(&self) -> Result<Option<RelPath>, Refusal> {
        if self.path.is_root() {
            return Ok(None);
        }
        let submodules = self.git.submodule_paths()?;
        let mut paths = submodules.into_iter().filter_map(RelPath::new);
        Ok(paths.find(|submodule| self.path.starts_with(submodule)))
    }

    fn staged(&self) -> Result<String, Refusal> {
        let changes = self.changes(&self.git, &self.git.head()?, &Target::Index)?;
        self.patch(&self.git, &changes, &[])
    }

    /// A commit with its change. For a file that it did not change, the file as it was then.
    fn show(&self, revision: &str) -> Result<String, Refusal> {
        let id = self.commit(revision)?;
        let commit = self.git.commits(std::slice::from_ref(&id), None, 1)?.pop();
        let commit =
            commit.ok_or_else(|| Refusal::Failed("Git did not describe the commit.".into()))?;
        let base = match commit.first_parent {
            Some(parent) => parent,
            None => self.git.empty_tree()?,
        };
        let changes = self.changes(&self.git, &base, &Target::Commit(id.clone()))?;
        if changes.is_empty() && self.view.tree.kind(&self.path) != Some(Kind::Dir) {
            return self.file_at(&id);
        }
        let patch = self.patch(&self.git, &changes, std::slice::from_ref(&id))?;
        Ok(format!(
            "{id} {} {}\n\n{}\n\n{patch}",
            commit.date, commit.author, commit.message
        ))
    }

    fn diff(&self, revision: &str) -> Result<String, Refusal> {
        if let Some((start, end)) = self.git.range_ends(revision)? {
            let changes = self.changes(&self.git, &start, &Target::Commit(end.clone()))?;
            return self.patch(&self.git, &changes, &[start, end]);
        }
        let base = self.commit(revision)?;
        let present = self.present()?;
        self.patch(
            &present,
            &self.changes(&present, &base, &Target::Index)?,
            &[base],
        )
    }

    fn patch(
        &self,
        git: &Git,
        changes: &[ReadableChange],
        tips: &[String],
    ) -> Result<String, Refusal> {
        let first = &changes[..changes.len().min(MAX_FILES)];
        let paths = first.iter().flat_map(ReadableChange::paths);
        let mut lineage = Lineage::trace(self.view, git, &paths.collect(), tips)?;
        let mut text = String::new();
        for change in first {
            let hunks = match change.hunks(&mut lineage) {
                Ok(hunks) => hunks,
                Err(ReadError::Barred(barrier)) => {
                    format!("[Not shown: under another name, it {barrier}.]\n")
                }
                Err(error) => format!("[Not shown: it {error}.]\n"),
            };
            let _ = write!(text, "{}\n{hunks}", change.heading());
        }
        if first.len() < changes.len() {
            let _ = write!(
                text,
                "[Clipped: {} more. Give a narrower `path`.]",
                count(changes.len() - first.len(), "file")
            );
        }
        Ok(text)
    }

    fn file_at(&self, commit: &str) -> Result<String, Refusal> {
        let paths = [self.path.clone()].into();
        let mut lineage = Lineage::trace(self.view, &self.git, &paths, &[commit.into()])?;
        if let Err(barrier) = lineage.may_read(&self.path) {
            let name = format!("{}, under another name,", self.path);
            return Err(Refusal::barred(&name, barrier));
        }
        let files = self.git.tree(commit)?;
        let Some((_, blob)) = files.iter().find(|(path, _)| path == self.path.as_ref()) else {
            return Err(Refusal::Failed(format!(
                "{} is no file at {}.",
                self.path,
                short(commit)
            )));
        };
        let text = lineage
            .stored(blob)
            .and_then(|bytes| lineage.shown(&self.path, &bytes));
        text.map_err(|error| Refusal::unreadable(self.path.as_str(), error))
    }
}

struct ReadableChange {
    old_path: RelPath,
    path: RelPath,
    difference: Difference,
}

impl ReadableChange {
    fn paths(&self) -> [RelPath; 2] {
        [self.old_path.clone(), self.path.clone()]
    }

    /// What the model may see of the file before and after.
    fn texts(&self, lineage: &mut Lineage) -> Result<[String; 2], ReadError> {
        let mut text = |path, blob: &Option<Blob>| {
            let bytes = match blob {
                Some(blob) => lineage.stored(blob)?,
                None => Vec::new(),
            };
            lineage.shown(path, &bytes)
        };
        Ok([
            text(&self.old_path, &self.difference.old)?,
            text(&self.path, &self.difference.new)?,
        ])
    }

    fn hunks(&self, lineage: &mut Lineage) -> Result<String, ReadError> {
        let [old, new] = self.texts(lineage)?;
        if old == new
            && let (Some(before), Some(after)) = (&self.difference.old, &self.difference.new)
            && before.id != after.id
        {
            return Ok("[Only masked or undecodable text differs.]\n".into());
        }
        Ok(diff::lines(&old, &new).unified_diff().to_string())
    }

    fn heading(&self) -> String {
        let path = &self.path;
        escape_line(&match (&self.difference.old, &self.difference.new) {
            (None, _) => format!("added {path}"),
            (_, None) => format!("deleted {path}"),
            _ if self.old_path != *path => format!("renamed {} to {path}", self.old_path),
            (Some(old), Some(new)) if old.is_executable != new.is_executable => {
                format!("modified {path}, and its mode")
            }
            _ => format!("modified {path}"),
        })
    }
}

fn short(id: &str) -> &str {
    id.get(..10).unwrap_or(id)
}
