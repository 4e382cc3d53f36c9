//! What earlier reviews of this workspace left open, so that a report can say what is new, still
//! open, and fixed.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::findings::{Finding, Report, SourceFile, history};
use super::selection::is_added_secret;
use super::{ReviewRequest, ReviewedFiles};
use crate::base::private;
use crate::base::text::sha256;

#[derive(Serialize, Deserialize)]
struct OpenFinding {
    finding: Finding,
    /// A hash of what the review that reported it was asked to select.
    query: String,
    /// Its file was in that selection.
    was_selected: bool,
}

pub(super) struct History {
    file: Option<PathBuf>,
    /// What this review was asked to select, and the steps that it takes.
    asked: String,
    steps: BTreeSet<String>,
    query: OnceLock<String>,
    /// The earlier findings that this review did not judge.
    unjudged: Mutex<Vec<OpenFinding>>,
}

impl History {
    /// Each capability has its own, and scripted runs are kept apart from live ones.
    pub(super) fn new(
        request: &ReviewRequest,
        files: &ReviewedFiles,
        memory: Option<&Path>,
    ) -> History {
        let kind = if request.is_scripted {
            "scripted"
        } else {
            "live"
        };
        let source = request.source;
        let folder = files.view.tree.resolve(&files.folder);
        let asked = json!({
            "paths": request.paths,
            "folder": folder,
            "exclude": request.exclude,
            "source": [source.is_staged(), source.diff().is_some(), source.is_commit()],
        });
        History {
            file: memory.map(|folder| folder.join(format!("{}.{kind}.json", request.capability))),
            asked: asked.to_string(),
            steps: request.steps.clone(),
            query: OnceLock::new(),
            unjudged: Mutex::default(),
        }
    }

    /// A file that is missing or damaged counts as empty, so every finding is then new.
    fn load(&self, files: &ReviewedFiles) -> Vec<OpenFinding> {
        let bytes = self.file.as_ref().and_then(|file| std::fs::read(file).ok());
        let mut earlier: Vec<OpenFinding> =
            serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default();
        for OpenFinding { finding, .. } in &mut earlier {
            if let Some(path) = files.selection.renames.get(&finding.file) {
                finding.file.clone_from(path);
            }
        }
        earlier
    }

    /// A hash of what this review was asked to select, and on which branch. A file that another
    /// branch or the index lacks is not thereby fixed.
    fn query(&self, files: &ReviewedFiles) -> &String {
        self.query.get_or_init(|| {
            let branch = files.view.tree.workspace().git().branch();
            sha256(json!([self.asked, branch]).to_string())
        })
    }

    /// Gives the findings their ids and states, and returns the earlier ones that are fixed.
    pub(super) fn compare(
        &self,
        findings: &mut [Finding],
        files: &ReviewedFiles,
        is_finished: bool,
    ) -> Vec<Finding> {
        let earlier = self.load(files);
        let earlier_findings: Vec<_> = earlier.iter().map(|open| &open.finding).collect();
        let gone = BTreeSet::from_iter(history::follow(findings, &earlier_findings));
        let mut unjudged = self.unjudged.lock().expect("no holder panics");
        let mut sources = HashMap::new();
        let mut fixed = Vec::new();
        for (index, open) in earlier.into_iter().enumerate() {
            if !gone.contains(&index) {
                continue;
            }
            let source = sources
                .entry(open.finding.file.clone())
                .or_insert_with_key(|file| files.source_of(file));
            if is_finished && self.was_looked_for(&open, files, source.as_deref()) {
                fixed.push(open.finding);
            } else {
                unjudged.push(open);
            }
        }
        fixed
    }

    /// Whether this review would have reported a finding that was still there.
    fn was_looked_for(
        &self,
        open: &OpenFinding,
        files: &ReviewedFiles,
        source: Option<&str>,
    ) -> bool {
        let finding = &open.finding;
        let selection = &files.selection;
        let listing = selection.listing(&finding.file);
        let is_skipped = || {
            selection
                .skipped
                .iter()
                .any(|file| file.path == finding.file)
        };
        if listing.is_none() && (open.query != *self.query(files) || is_skipped()) {
            return false;
        }
        let quote = finding.quote.as_ref().filter(|_| finding.located);
        let is_in = |text: &str| quote.is_none_or(|quote| SourceFile::new(text).holds(quote));
        if !source.is_some_and(is_in) {
            return true;
        }
        if !finding.steps.is_subset(&self.steps) && !is_added_secret(finding) {
            return false;
        }
        match listing {
            // A later change to the same file says nothing of a line that it leaves alone.
            Some(listing) if selection.is_change => {
                let first_line = quote.and_then(|quote| quote.trim().lines().next());
                let is_shown = |line| SourceFile::new(&listing.body()).holds(line);
                first_line.is_none_or(is_shown)
            }
            Some(_) => true,
            None => !open.was_selected,
        }
    }

    /// Keeps the report's findings, and the earlier ones that this review did not judge.
    pub(super) fn save(&self, report: &Report, files: &ReviewedFiles) -> std::io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        let mut open = self.unjudged.lock().expect("no holder panics");
        for finding in &report.findings {
            open.push(OpenFinding {
                finding: finding.clone(),
                query: self.query(files).clone(),
                was_selected: files.selection.listing(&finding.file).is_some(),
            });
        }
        private::make_folder(file.parent().unwrap_or(file))?;
        private::replace(file, serde_json::to_vec(&*open)?)
    }
}
