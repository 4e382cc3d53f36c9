//! `read_git`'s `log` and `blame`: which commits touched something.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use super::{GitHistory, ReadableChange, ResultPage, short};
use crate::base::text::escape_line;
use crate::gate::Refusal;
use crate::workspace::git::Commit;
use crate::workspace::{Kind, Lineage};

const COMMITS_TO_A_PAGE: usize = 50;
/// A search takes this many commits at a time, so that it can end once its page is full.
const SEARCHED_AT_ONCE: usize = 200;
const MAX_NAMED_FILES: usize = 5;

impl GitHistory<'_> {
    /// A line for each commit, newest first. With `search`, only for those whose message has that
    /// text, or whose change adds or removes it.
    pub(super) fn log(
        &self,
        revision: &str,
        search: Option<&str>,
        page: ResultPage,
    ) -> Result<String, Refusal> {
        let page = ResultPage {
            limit: page.limit.or(Some(COMMITS_TO_A_PAGE)),
            ..page
        };
        // One more than the page holds tells whether there is a next page.
        let needed = page.offset.saturating_add(page.limit.unwrap_or_default());
        let Some(search) = search else {
            let commits = self.commits(revision, needed)?;
            return Ok(page.show(commits.iter().map(summary)));
        };
        let mut lines = Vec::new();
        for commits in self.commits(revision, usize::MAX)?.chunks(SEARCHED_AT_ONCE) {
            lines.extend(self.search(commits, search)?);
            if lines.len() >= needed {
                break;
            }
        }
        Ok(page.show(lines))
    }

    fn commits(&self, revision: &str, limit: usize) -> Result<Vec<Commit>, Refusal> {
        let revisions = match self.git.range_ends(revision)? {
            Some((start, end)) => vec![format!("^{start}"), end],
            None => vec![self.commit(revision)?],
        };
        let is_whole_repository =
            self.path.is_root() && self.view.tree.workspace().root().join(".git").exists();
        let path = (!is_whole_repository).then_some(&self.path);
        let limit = limit.min(i32::MAX as usize);
        Ok(self.git.commits(&revisions, path, limit)?)
    }

    /// Git searches the real content of every file, so it only proposes. A match counts if it is in
    /// text that the model may see; otherwise a search would confirm a guess at a secret.
    fn search(&self, commits: &[Commit], text: &str) -> Result<Vec<String>, Refusal> {
        let ids: Vec<_> = commits.iter().map(|commit| commit.id.clone()).collect();
        let mut proposed = HashMap::new();
        let mut paths = BTreeSet::new();
        for (id, differences) in self.git.changes_of_text(&ids, text, &self.path)? {
            let changes = self.readable(differences);
            paths.extend(changes.iter().flat_map(ReadableChange::paths));
            proposed.insert(id, changes);
        }
        let tips: Vec<_> = proposed.keys().cloned().collect();
        let mut lineage = Lineage::trace(self.view, &self.git, &paths, &tips)?;
        let mut lines = Vec::new();
        for commit in commits {
            let mut files = Vec::new();
            for change in proposed.get(&commit.id).into_iter().flatten() {
                if files.len() <= MAX_NAMED_FILES
                    && let Ok([old, new]) = change.texts(&mut lineage)
                    && old.matches(text).count() != new.matches(text).count()
                {
                    files.push(escape_line(change.path.as_str()));
                }
            }
            if let Some(one_too_many) = files.get_mut(MAX_NAMED_FILES) {
                *one_too_many = "and more files".into();
            }
            let message = self.view.rules.secrets.mask(&commit.message);
            if !files.is_empty() {
                lines.push(format!("{} [in {}]", summary(commit), files.join(", ")));
            } else if message.to_lowercase().contains(&text.to_lowercase()) {
                lines.push(format!("{} [in its message]", summary(commit)));
            }
        }
        Ok(lines)
    }

    /// A page of the file's lines, under a heading wherever the commit that last changed them is
    /// another.
    pub(super) fn blame(&self, revision: &str, page: ResultPage) -> Result<String, Refusal> {
        if self.view.tree.kind(&self.path) == Some(Kind::Dir) {
            return Err(Refusal::Failed("blame needs the `path` of a file.".into()));
        }
        let id = self.commit(revision)?;
        let content = self.file_at(&id)?;
        let origins = self.git.blame(&id, &self.path)?;
        let ids: BTreeSet<_> = origins.values().cloned().collect();
        let revisions = Vec::from_iter(["--no-walk".to_owned()].into_iter().chain(ids));
        let commits = self.git.commits(&revisions, None, revisions.len())?;
        let mut summaries: HashMap<_, _> = commits
            .iter()
            .map(|commit| (&commit.id, summary(commit)))
            .collect();
        let mut entries = Vec::new();
        for (number, line) in (1..).zip(content.lines()) {
            let mut entry = String::new();
            if let Some(origin) = origins.get(&number)
                && number >= page.offset
                && (number == page.offset || origins.get(&(number - 1)) != Some(origin))
            {
                // A commit is described once, and after that goes by its id.
                let commit = summaries.remove(origin);
                let commit = commit.as_deref().unwrap_or(short(origin));
                let _ = writeln!(entry, "[From line {number}: {commit}]");
            }
            let _ = write!(entry, "{number}\t{line}");
            entries.push(entry);
        }
        let shown = page.show(entries);
        match self.view.text(&self.path) {
            Ok((_, now)) if now.lines().ne(content.lines()) => Ok(format!(
                "[These are the lines at {}. The file has changed since.]\n{shown}",
                short(&id)
            )),
            _ => Ok(shown),
        }
    }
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
