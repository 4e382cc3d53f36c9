//! What earlier reviews left open, so that a report can say what is new, still open, and fixed.
//!
//! A finding is fixed only if its code changed on this line of history, and a model then looked.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::baseline::BaselineEntry;
use super::findings::identity::{Likeness, are_like_titles, give_ids, pair};
use super::findings::locate::squeeze;
use super::findings::{Finding, FindingState, Report, SourceFile};
use super::selection::{ChangeRange, STDIN, is_added_secret};
use super::{ReviewRequest, ReviewedFiles, memory_folder, recall, remember};

use crate::base::text::sha256;
use crate::state::store::Store;
use crate::workspace::secrets::MASK_PREFIX;
use crate::workspace::{Kind, MAX_FILE_BYTES, RelPath, Target, Tree, View, Workspace};

#[derive(Serialize, Deserialize)]
struct OpenFinding {
    finding: Finding,
    /// A hash of what the review that reported it was asked to select.
    query: String,
    revision: ReviewedRevision,
    /// A hash of its file's content at the time.
    file_hash: String,
    /// A later review did not see its code, but could not call it fixed. It is no longer listed,
    /// and is kept so that it gets its id back if it is reported again.
    is_withdrawn: bool,
}

/// Where in git's history a review took place. Outside a repository, it has neither.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ReviewedRevision {
    commit: Option<String>,
    branch: Option<String>,
}

pub(super) struct FindingHistory {
    file: Option<PathBuf>,
    query: String,
    target: Target,
    /// HEAD's id, if that is known already.
    head: Option<String>,
    steps: BTreeSet<String>,
    revision: OnceLock<ReviewedRevision>,
    /// The earlier findings that this review neither reported nor found fixed.
    kept: Mutex<Vec<OpenFinding>>,
}

impl FindingHistory {
    pub(super) fn new(
        request: &ReviewRequest,
        files: &ReviewedFiles,
        memory: Option<&Path>,
    ) -> FindingHistory {
        let source = request.source;
        let query = json!({
            "paths": request.paths,
            "folder": files.view.tree.resolve(&files.folder),
            "exclude": request.exclude,
            "source": [source.is_staged(), source.diff().is_some(), source.is_commit()],
        });
        FindingHistory {
            file: memory.map(|folder| file_in(folder, request.capability, request.is_scripted)),
            query: sha256(query.to_string()),
            target: request
                .range
                .map_or(Target::WorkingTree, |range| range.target.clone()),
            head: request.range.and_then(ChangeRange::head),
            steps: request.steps.clone(),
            revision: OnceLock::new(),
            kept: Mutex::default(),
        }
    }

    fn revision(&self, files: &ReviewedFiles) -> &ReviewedRevision {
        self.revision.get_or_init(|| {
            let git = files.view.tree.workspace().git();
            let head = self.head.clone().or_else(|| git.commit("HEAD").ok());
            match &self.target {
                Target::Commit(commit) if head.as_ref() != Some(commit) => ReviewedRevision {
                    commit: Some(commit.clone()),
                    branch: None,
                },
                _ => ReviewedRevision {
                    commit: head,
                    branch: git.branch(),
                },
            }
        })
    }

    /// Gives the findings their ids and states, and makes the report of them, with the earlier ones
    /// that are fixed or unchecked. `seen` holds the files that a model was given in this run, and
    /// is `None` if the review did not finish.
    pub(super) fn compare(
        &self,
        mut findings: Vec<Finding>,
        files: &ReviewedFiles,
        seen: Option<&BTreeSet<&str>>,
        notify: &dyn Fn(String),
    ) -> Report {
        let recalled = self.file.as_deref().map_or(Ok(Vec::new()), recall);
        let mut earlier: Vec<OpenFinding> = recalled.unwrap_or_else(|error| {
            let loss = "the earlier findings are forgotten, so all count as new";
            notify(format!("{loss}: {error}"));
            Vec::new()
        });
        let (mut known, mut copies) = (Vec::new(), BTreeSet::new());
        for OpenFinding { finding, .. } in &mut earlier {
            let mut entry = BaselineEntry::new(finding);
            entry.moved_to = files.selection.renames.get(&finding.file).cloned();
            finding.file = entry.present_path().into();
            copies.insert(finding.fingerprint.clone());
            known.push(entry);
        }
        // A milder finding in other words is another problem on that line, and must not end this one.
        let pairs = pair(&findings, &known, |then, now, likeness| {
            likeness != Likeness::SameLineOnly || now.severity >= then.severity
        });
        let ids: Vec<_> = earlier.iter().map(|open| &*open.finding.id).collect();
        give_ids(&mut findings, &pairs, &ids);

        let reported: BTreeSet<_> = pairs.into_iter().flatten().collect();
        let mut kept = self.kept.lock().expect("no holder panics");
        let mut report = Report::default();
        let mut ancestors = HashMap::new();
        let mut gone = Vec::new();
        for (index, mut open) in earlier.into_iter().enumerate() {
            if reported.contains(&index) {
                continue;
            }
            if self.covers(&open, files) && self.follows(&open, files, &mut ancestors) {
                match seen {
                    None if open.is_withdrawn => {}
                    None => report.unchecked.push(open.finding.clone()),
                    Some(_) if is_reported_anew(&open.finding, &findings) => {
                        open.is_withdrawn = true;
                    }
                    Some(seen) if self.is_fixed(&open, files, seen) => {
                        if !pass_id_on(&open.finding, &mut findings) {
                            gone.push(open);
                        }
                        continue;
                    }
                    Some(_) => {
                        let standing = still_under_review(&open.finding, files);
                        open.is_withdrawn = standing.is_none();
                        report.unchecked.extend(standing);
                    }
                }
            }
            kept.push(open);
        }
        let mut moved = find_moved(&gone, &copies, files);
        for (index, mut open) in gone.into_iter().enumerate() {
            let Some(finding) = moved.remove(&index) else {
                report.fixed.push(open.finding);
                continue;
            };
            report.unchecked.push(finding.clone());
            open.file_hash = files.content_hash(&finding.file);
            open.finding = finding;
            open.is_withdrawn = false;
            kept.push(open);
        }
        Report { findings, ..report }
    }

    /// Whether this review has the finding's steps, and selects its file or would if it were there.
    fn covers(&self, open: &OpenFinding, files: &ReviewedFiles) -> bool {
        let finding = &open.finding;
        let selection = &files.selection;
        let mut skipped = selection.skipped.iter();
        (finding.steps.is_subset(&self.steps) || is_added_secret(finding))
            && (selection.listing(&finding.file).is_some()
                || (open.query == self.query && skipped.all(|file| file.path != finding.file)))
    }

    /// Whether this review is on the line of history on which the finding was reported. On one
    /// branch it is, even after a rebase. On another, the faulty code must have been in a commit
    /// that this one descends from, since another branch may simply never have had it.
    fn follows(
        &self,
        open: &OpenFinding,
        files: &ReviewedFiles,
        ancestors: &mut HashMap<String, bool>,
    ) -> bool {
        let (then, now) = (&open.revision, self.revision(files));
        if then == now || (now.branch.is_some() && then.branch == now.branch) {
            return true;
        }
        let (Some(earlier), Some(present)) = (&then.commit, &now.commit) else {
            return false;
        };
        let git = files.view.tree.workspace().git();
        let descends = *ancestors
            .entry(earlier.clone())
            .or_insert_with(|| git.is_ancestor(earlier, present));
        descends && was_committed_in(&open.finding.file, open, files)
    }

    fn is_fixed(&self, open: &OpenFinding, files: &ReviewedFiles, seen: &BTreeSet<&str>) -> bool {
        let finding = &open.finding;
        let listing = files.selection.listing(&finding.file);
        let has_looked = match listing {
            Some(_) => seen.contains(finding.file.as_str()),
            // The file is gone, or has left the change. Its code may have gone to another.
            None => !seen.is_empty(),
        };
        // What is piped in next may be any other text.
        if !has_looked
            || finding.file == STDIN
            || files.content_hash(&finding.file) == open.file_hash
            || self.is_still_on_disk(open, files)
        {
            return false;
        }
        let Some(text) = files.source_of(&finding.file) else {
            // The file may only have become unreadable, or have been renamed.
            let is_there = RelPath::new(&finding.file).and_then(|path| files.view.tree.kind(&path));
            let mut others = seen.iter().filter_map(|file| files.source_of(file));
            return is_there.is_none()
                && !others.any(|text| SourceFile::new(&text).holds_code_of(finding));
        };
        if !has_quote(finding, &text) {
            return true;
        }
        let Some(listing) = listing else { return false };
        if finding.function.is_none() {
            return true;
        }
        // A change shows only some lines, and says nothing of the others.
        let quote = finding.quote.as_deref().unwrap_or_default();
        let first_line = squeeze(quote.trim().lines().next().unwrap_or_default());
        let is_shown = listing
            .lines()
            .iter()
            .any(|line| squeeze(&line.text).contains(&first_line));
        is_shown && !SourceFile::new(&text).holds_code_of(finding)
    }

    /// The index or a commit may lack faulty code only because it has not been added yet.
    fn is_still_on_disk(&self, open: &OpenFinding, files: &ReviewedFiles) -> bool {
        if self.target == Target::WorkingTree || self.revision(files).branch.is_none() {
            return false;
        }
        let Ok(tree) = Tree::on_disk(files.view.tree.workspace()) else {
            return true;
        };
        let disk = View {
            tree: tree.into(),
            rules: files.view.rules.clone(),
        };
        let file = disk.text(&open.finding.file);
        file.is_ok_and(|(_, text)| SourceFile::new(&text).holds_code_of(&open.finding))
    }

    /// Keeps the report's findings, and the earlier ones that are not fixed.
    pub(super) fn save(&self, report: &Report, files: &ReviewedFiles) -> std::io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let mut open = self.kept.lock().expect("no holder panics");
        for finding in &report.findings {
            open.push(OpenFinding {
                finding: finding.clone(),
                query: self.query.clone(),
                revision: self.revision(files).clone(),
                file_hash: files.content_hash(&finding.file),
                is_withdrawn: false,
            });
        }
        remember(file, &*open)
    }
}

/// What the last reviews of this branch left open, for a review that could not even begin.
pub(crate) fn left_open(store: &Store, workspace: &Workspace, capability: &str) -> Vec<Finding> {
    let Some(memory) = memory_folder(store, workspace) else {
        return Vec::new();
    };
    let branch = workspace.git().branch();
    let mut earlier: Vec<OpenFinding> =
        recall(&file_in(&memory, capability, false)).unwrap_or_default();
    earlier.retain(|open| !open.is_withdrawn && open.revision.branch == branch);
    earlier.into_iter().map(|open| open.finding).collect()
}

/// Each capability has a history of its own, and scripted runs are kept apart from live ones.
fn file_in(memory: &Path, capability: &str, is_scripted: bool) -> PathBuf {
    let kind = if is_scripted { "scripted" } else { "live" };
    memory.join(format!("{capability}.{kind}.json"))
}

/// Whether the text has the finding's quote. For a finding that has no located quote, any text does.
fn has_quote(finding: &Finding, text: &str) -> bool {
    match &finding.quote {
        Some(quote) if finding.located => SourceFile::new(text).holds(quote),
        _ => true,
    }
}

/// Whether the same fault is reported all the same, as when its code was moved or rearranged. An
/// open finding on another copy of its line does not count.
fn is_reported_anew(earlier: &Finding, findings: &[Finding]) -> bool {
    let quote = |finding: &Finding| finding.quote.as_deref().map(squeeze);
    findings.iter().any(|now| {
        let is_only_copy = now.file == earlier.file && !now.repeated && !earlier.repeated;
        (now.state == FindingState::New || is_only_copy)
            && quote(now) == quote(earlier)
            && are_like_titles(&earlier.title, now)
    })
}

/// Gives an earlier finding's id to a new one in its file that has a like title, or its line and
/// severity. The code was edited, as by renaming a variable, and the fault stayed.
fn pass_id_on(earlier: &Finding, findings: &mut [Finding]) -> bool {
    let alike = findings.iter_mut().filter(|now| {
        let is_in_its_place = now.line == earlier.line && now.severity == earlier.severity;
        now.state == FindingState::New
            && now.file == earlier.file
            && (is_in_its_place || are_like_titles(&earlier.title, now))
    });
    let distance = |now: &&mut Finding| now.line.unwrap_or(0).abs_diff(earlier.line.unwrap_or(0));
    let Some(now) = alike.min_by_key(distance) else {
        return false;
    };
    now.id.clone_from(&earlier.id);
    now.state = FindingState::Open;
    true
}

/// The finding at its present lines, if its file is under review and still has its quote.
fn still_under_review(earlier: &Finding, files: &ReviewedFiles) -> Option<Finding> {
    files.selection.listing(&earlier.file)?;
    let text = files.source_of(&earlier.file)?;
    // What is piped in next may be any other text.
    if !has_quote(earlier, &text) || (earlier.file == STDIN && earlier.function.is_none()) {
        return None;
    }
    let mut finding = SourceFile::new(&text).place_again(earlier, &earlier.file);
    finding.outside_change = files.selection.is_outside_change(&finding);
    Some(finding)
}

/// Finds the functions that went unchanged to another file of their type, whether or not it is under
/// review. A copy that was committed already, or has one of the `known` fingerprints, is no move.
fn find_moved(
    gone: &[OpenFinding],
    known: &BTreeSet<String>,
    files: &ReviewedFiles,
) -> HashMap<usize, Finding> {
    if gone.is_empty() {
        return HashMap::new();
    }
    let moved_to = |path: &RelPath| {
        let file = path.as_str();
        let mut sought: Vec<_> = gone.iter().enumerate().collect();
        sought.retain(|(_, open)| {
            let former = &open.finding.file;
            former != file && Path::new(former).extension() == Path::new(file).extension()
        });
        if sought.is_empty() {
            return None;
        }
        // Few files have even the quote's longest word, and the others need not be masked and split.
        let bytes = files.view.tree.read(path, MAX_FILE_BYTES).ok()?;
        let unmasked = files.view.decode(path, &bytes).text;
        if !sought
            .iter()
            .any(|(_, open)| unmasked.contains(longest_word(&open.finding)))
        {
            return None;
        }
        let text = files.source_of(file)?;
        let source = SourceFile::new(&text);
        sought.retain(|(_, open)| {
            source.holds_code_of(&open.finding) && !was_committed_in(file, open, files)
        });
        let placed =
            |(index, open): (usize, &OpenFinding)| (index, source.place_again(&open.finding, file));
        Some(Vec::from_iter(sought.into_iter().map(placed)))
    };
    let entries = files.view.tree.entries(&RelPath::default(), usize::MAX);
    entries
        .par_iter()
        .filter(|(_, kind)| *kind == Kind::File)
        .flat_map_iter(|(path, _)| moved_to(path).unwrap_or_default())
        .filter(|(_, finding)| !known.contains(&finding.fingerprint))
        .collect()
}

/// The longest run of letters in a finding's quote, before any mask.
fn longest_word(finding: &Finding) -> &str {
    let quote = finding.quote.as_deref().unwrap_or_default();
    let plain = quote.split(MASK_PREFIX).next().unwrap_or_default();
    let words = plain.split(|c: char| !c.is_ascii_alphabetic());
    words.max_by_key(|word| word.len()).unwrap_or_default()
}

/// Whether a file had the finding's quote in the commit at which the finding was reported.
fn was_committed_in(file: &str, open: &OpenFinding, files: &ReviewedFiles) -> bool {
    let committed = || {
        let commit = open.revision.commit.as_ref()?;
        let path = RelPath::new(file)?;
        let mut blobs = files.view.tree.workspace().git().blobs();
        let bytes = blobs.read(&format!("{commit}:./{path}"), MAX_FILE_BYTES);
        files.view.shown(&path, &bytes.ok()?).ok()
    };
    committed().is_some_and(|text| has_quote(&open.finding, &text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reworded_finding_takes_the_id_only_on_the_same_line() {
        let finding = |id: &str, title: &str, line| Finding {
            id: id.into(),
            title: title.into(),
            line: Some(line),
            ..Finding::default()
        };
        for (line, expected) in [(4, "old"), (9, "new")] {
            let mut now = [finding("new", "Reaches a shell", line)];
            pass_id_on(&finding("old", "Injection", 4), &mut now);
            assert_eq!(now[0].id, expected);
        }
    }
}
