//! `read_git`: history, under the same rules as files. Git only names commits and objects, and
//! all that is shown of their content is put together here.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::filled;
use super::{CallContext, Handler};
use crate::base::diff;
use crate::base::text::{clip, count, escape_line};
use crate::gate::{Gate, MAX_RESULT_BYTES, Refusal};
use crate::plan::Plan;
use crate::types::Failure;
use crate::workspace::git::{Blob, Commit, Difference, Git, Target};
use crate::workspace::{Barrier, Kind, Lineage, ReadError, RelPath, View};

const MAX_COMMITS: usize = 50;
const MAX_FILES: usize = 200;
const MAX_LINE_BYTES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadGit {
    command: Command,
    revision: Option<String>,
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Command {
    Status,
    Log,
    Show,
    Diff,
    Blame,
}

impl Handler for ReadGit {
    fn description(plan: &Plan) -> String {
        let mut text = "Read git history. `revision` is a commit, or A..B.".to_owned();
        if plan.shell.is_some() {
            text.push_str(" Use read_git in place of git, since the shell cannot see .git.");
        }
        text
    }

    async fn run(self, context: CallContext) -> Result<String, Refusal> {
        context.gate.off_thread(move |gate| self.answer(gate)).await
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        Refusal::Failed(format!("{}.", failure.message))
    }
}

impl ReadGit {
    fn answer(&self, gate: &Gate) -> Result<String, Refusal> {
        let revision = filled(&self.revision).unwrap_or("HEAD").trim();
        let (revision, file) = match revision.split_once(':') {
            Some((revision, file)) if !revision.contains('{') => (revision, Some(file)),
            _ => (revision, None),
        };
        let reader = History {
            view: &gate.view,
            git: gate.view.tree.workspace().git(),
            path: judged(&gate.view, file.or(filled(&self.path)).unwrap_or("."))?,
            sees_index: gate.plan.flags.source.is_staged(),
        };
        let text = match self.command {
            Command::Status => reader.status()?,
            Command::Log => reader.log(revision)?,
            Command::Show if file.is_some() => reader.file_at(&reader.commit(revision)?)?,
            Command::Show if !revision.contains("..") => reader.show(revision)?,
            Command::Show | Command::Diff => reader.diff(revision)?,
            Command::Blame => reader.blame(revision)?,
        };
        let masked = gate.view.rules.secrets.mask(&text);
        Ok(within_limit(&masked, gate.max_result_bytes()))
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

fn within_limit(text: &str, max_bytes: usize) -> String {
    let mut shown = String::new();
    for line in text.lines() {
        if shown.len() > max_bytes {
            return shown + "[Clipped. Give a narrower `path` or `revision`.]";
        }
        let _ = writeln!(shown, "{}", clip(line, MAX_LINE_BYTES));
    }
    if shown.is_empty() {
        "[Nothing.]".into()
    } else {
        shown
    }
}

struct History<'a> {
    view: &'a View,
    git: Git,
    path: RelPath,
    /// The other tools see the index, and not the working tree.
    sees_index: bool,
}

impl History<'_> {
    /// A commit's id. Only ids are passed on to git, so no revision can act as an option.
    fn commit(&self, revision: &str) -> Result<String, Refusal> {
        if revision.starts_with('-') {
            return Err(Refusal::Failed(
                "`revision` takes no options. Give a commit such as HEAD~2, or A..B.".into(),
            ));
        }
        Ok(self.git.commit(if revision.is_empty() {
            "HEAD"
        } else {
            revision
        })?)
    }

    /// A git whose index holds what the other tools see.
    fn present(&self) -> Result<Git, Refusal> {
        if self.sees_index {
            return Ok(self.git.clone());
        }
        Ok(self.git.snapshot(Vec::new())?.git)
    }

    fn is_wanted(&self, path: &RelPath) -> bool {
        path.starts_with(&self.path) && self.view.rules.may_read(path.as_ref(), false).is_ok()
    }

    fn lineage(&self, commit: &str) -> Result<Lineage<'_>, Refusal> {
        let lineage = Lineage::trace(
            self.view,
            &self.git,
            &[self.path.clone()].into(),
            &[commit.into()],
        )?;
        let verdict = lineage.may_read(&self.path);
        verdict.map_err(|barrier| {
            Refusal::barred(&format!("{}, under another name,", self.path), barrier)
        })?;
        Ok(lineage)
    }

    /// The readable files that differ, at or below the path. One that was renamed from out of
    /// reach counts as new.
    fn changes(&self, git: &Git, base: &str, target: &Target) -> Result<Vec<Change>, Refusal> {
        let mut changes = Vec::new();
        for mut difference in git.differences(base, target)? {
            let Some(path) = RelPath::new(&difference.path) else {
                continue;
            };
            let mut old_path = difference
                .old_path
                .as_ref()
                .and_then(RelPath::new)
                .unwrap_or(path.clone());
            if self.view.rules.may_read(old_path.as_ref(), false).is_err() {
                old_path = path.clone();
                difference.old = None;
            }
            let is_readable = self.view.rules.may_read(path.as_ref(), false).is_ok();
            if is_readable && (self.is_wanted(&path) || self.is_wanted(&old_path)) {
                changes.push(Change {
                    old_path,
                    path,
                    difference,
                });
            }
        }
        Ok(changes)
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
        for change in self.changes(&self.present()?, &head, &Target::Index)? {
            let is_staged = staged.get(&change.path) == Some(&change.difference.new);
            let _ = writeln!(
                text,
                "{}{}",
                change.heading(),
                if is_staged { " (staged)" } else { "" }
            );
        }
        if !self.sees_index {
            for path in self.git.untracked()?.iter().filter_map(RelPath::new) {
                if self.is_wanted(&path) {
                    let _ = writeln!(text, "untracked {}", escape_line(path.as_str()));
                }
            }
        }
        Ok(text)
    }

    fn log(&self, revision: &str) -> Result<String, Refusal> {
        let revisions = match self.git.range_ends(revision)? {
            Some((start, end)) => vec![format!("^{start}"), end],
            None => vec![self.commit(revision)?],
        };
        let is_whole_repository =
            self.path.is_root() && self.view.tree.workspace().root().join(".git").exists();
        let path = if is_whole_repository {
            None
        } else {
            Some(&self.path)
        };
        let commits = self.git.commits(&revisions, path, MAX_COMMITS + 1)?;
        let mut text = String::new();
        for commit in commits.iter().take(MAX_COMMITS) {
            let _ = writeln!(text, "{}", summary(commit));
        }
        if let Some(next) = commits.get(MAX_COMMITS) {
            let _ = write!(
                text,
                "[Clipped. Read on with revision={}.]",
                short(&next.id)
            );
        }
        Ok(text)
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

    fn patch(&self, git: &Git, changes: &[Change], tips: &[String]) -> Result<String, Refusal> {
        let first = &changes[..changes.len().min(MAX_FILES)];
        let paths = first
            .iter()
            .flat_map(|change| [change.old_path.clone(), change.path.clone()]);
        let mut lineage = Lineage::trace(self.view, git, &paths.collect(), tips)?;
        let mut text = String::new();
        let mut shown = 0;
        for change in first {
            if text.len() > MAX_RESULT_BYTES {
                break;
            }
            let hunks = self
                .hunks(change, &mut lineage)
                .unwrap_or_else(|error| match error {
                    ReadError::Barred(barrier) => {
                        format!("[Not shown: under another name, it {barrier}.]\n")
                    }
                    _ => format!("[Not shown: it {error}.]\n"),
                });
            let _ = write!(text, "{}\n{hunks}", change.heading());
            shown += 1;
        }
        if shown < changes.len() {
            let _ = write!(
                text,
                "[Clipped: {} more. Give a narrower `path`.]",
                count(changes.len() - shown, "file")
            );
        }
        Ok(text)
    }

    fn hunks(&self, change: &Change, lineage: &mut Lineage) -> Result<String, ReadError> {
        let mut bytes_of = |blob: &Option<Blob>| match blob {
            Some(blob) => lineage.stored(blob),
            None => Ok(Vec::new()),
        };
        let (old, new) = (
            bytes_of(&change.difference.old)?,
            bytes_of(&change.difference.new)?,
        );
        let old_text = lineage.shown(&change.old_path, &old)?;
        let new_text = lineage.shown(&change.path, &new)?;
        if old_text == new_text && old != new {
            return Ok("[Only masked or undecodable text differs.]\n".into());
        }
        Ok(diff::lines(&old_text, &new_text).unified_diff().to_string())
    }

    fn file_at(&self, commit: &str) -> Result<String, Refusal> {
        let mut lineage = self.lineage(commit)?;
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

    /// The file's lines, under a heading wherever the commit that last changed them is another.
    fn blame(&self, revision: &str) -> Result<String, Refusal> {
        if self.view.tree.kind(&self.path) == Some(Kind::Dir) {
            return Err(Refusal::Failed("blame needs the `path` of a file.".into()));
        }
        let id = self.commit(revision)?;
        let content = self.file_at(&id)?;
        let origins = self.git.blame(&id, &self.path)?;
        let ids: BTreeSet<_> = origins.values().cloned().collect();
        let revisions = Vec::from_iter(["--no-walk".to_owned()].into_iter().chain(ids));
        let commits = self.git.commits(&revisions, None, revisions.len())?;
        let summaries: HashMap<_, _> = commits
            .iter()
            .map(|commit| (&commit.id, summary(commit)))
            .collect();
        // The lines of a long file are left out, so that all of its headings fit.
        let has_room = content.len() < MAX_RESULT_BYTES / 2;
        let mut text = String::new();
        for (number, line) in (1..).zip(content.lines()) {
            if let Some(origin) = origins.get(&number)
                && origins.get(&(number - 1)) != Some(origin)
                && let Some(summary) = summaries.get(origin)
            {
                let _ = writeln!(text, "[From line {number}: {summary}]");
            }
            if has_room {
                let _ = writeln!(text, "{number}\t{line}");
            }
        }
        Ok(text)
    }
}

struct Change {
    old_path: RelPath,
    path: RelPath,
    difference: Difference,
}

impl Change {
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

fn summary(commit: &Commit) -> String {
    let subject = commit.message.lines().next().unwrap_or_default();
    format!(
        "{} {} {}: {subject}",
        short(&commit.id),
        commit.date,
        commit.author
    )
}
