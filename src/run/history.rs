//! What earlier reviews of this workspace left open, so that a report can say what is new, still
//! open, and fixed.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::Prepared;
use super::cache::memory_folder;
use crate::base::private;
use crate::base::text::sha256;
use crate::capability::manifest::InputKind;
use crate::config::Host;
use crate::review::findings::{Finding, Report, SourceFile, history};
use crate::review::selection::{Range, is_added_secret};

#[derive(Serialize, Deserialize)]
struct Open {
    finding: Finding,
    /// A hash of what the review that reported it was asked to select.
    query: String,
    /// Its file was in that selection.
    was_selected: bool,
}

pub(crate) struct History<'a> {
    prepared: &'a Prepared,
    host: &'a Host,
    file: Option<PathBuf>,
    query: OnceLock<String>,
    open: Vec<Open>,
}

impl<'a> History<'a> {
    /// Each capability has its own, and scripted runs are kept apart from live ones.
    pub(crate) fn load(prepared: &'a Prepared, host: &'a Host) -> History<'a> {
        let (spec, stage) = (&prepared.spec, &prepared.stage);
        let kind = if spec.options.script.is_some() {
            "scripted"
        } else {
            "live"
        };
        let name = format!("{}.{kind}.json", stage.capability.name);
        let file = memory_folder(host).map(|folder| folder.join(name));
        let bytes = file.as_ref().and_then(|file| std::fs::read(file).ok());
        let mut open: Vec<Open> =
            serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default();
        for Open { finding, .. } in &mut open {
            if let Some(path) = stage.selection.renames.get(&finding.file) {
                finding.file.clone_from(path);
            }
        }
        History {
            prepared,
            host,
            file,
            query: OnceLock::new(),
            open,
        }
    }

    /// A hash of what this review was asked to select, and where. A file that another branch or
    /// the index lacks is not thereby fixed. It is worked out on demand, since that starts git.
    fn query(&self) -> &String {
        self.query.get_or_init(|| {
            let spec = &self.prepared.spec;
            let options = &spec.options;
            let files = spec.capability.input_of_kind(InputKind::Files);
            let paths = files.and_then(|name| spec.inputs.get(name));
            let names_two_commits = options.diff.as_deref().map(Range::names_two_commits);
            let branch = self.host.workspace.git().branch();
            let selected = (paths, &spec.folder, &options.exclude);
            let source = (branch, options.flags.staged, names_two_commits);
            sha256(format!("{selected:?} {source:?}"))
        })
    }

    /// Gives the findings their ids and states, and lists what is fixed. A review that did not
    /// finish shows nothing to be fixed.
    pub(crate) fn compare(&mut self, report: &mut Report, is_finished: bool) {
        let earlier: Vec<_> = self.open.iter().map(|open| &open.finding).collect();
        let gone: BTreeSet<_> = history::follow(&mut report.findings, &earlier)
            .into_iter()
            .collect();
        let mut sources = HashMap::new();
        for (index, open) in std::mem::take(&mut self.open).into_iter().enumerate() {
            if !gone.contains(&index) {
                continue;
            }
            let file = &open.finding.file;
            let source = sources
                .entry(file.clone())
                .or_insert_with(|| self.prepared.stage.source_of(file));
            if is_finished && self.was_looked_for(&open, source.as_deref()) {
                report.fixed.push(open.finding);
            } else {
                self.open.push(open);
            }
        }
    }

    /// Whether this review would have reported a finding that was still there.
    fn was_looked_for(&self, open: &Open, source: Option<&str>) -> bool {
        let finding = &open.finding;
        let selection = &self.prepared.stage.selection;
        let listing = selection.listing(&finding.file);
        let is_skipped = || {
            selection
                .skipped
                .iter()
                .any(|file| file.path == finding.file)
        };
        if listing.is_none() && (open.query != *self.query() || is_skipped()) {
            return false;
        }
        let quote = finding.quote.as_ref().filter(|_| finding.located);
        let is_in = |text: &str| quote.is_none_or(|quote| SourceFile::new(text).holds(quote));
        if !source.is_some_and(is_in) {
            return true;
        }
        let assignments = self.prepared.stage.assignments.iter();
        let steps = assignments.flat_map(|assignment| &assignment.steps);
        let steps: BTreeSet<_> = steps.map(|step| step.name.clone()).collect();
        if !finding.steps.is_subset(&steps) && !is_added_secret(finding) {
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
    pub(crate) fn save(mut self, report: &Report) -> std::io::Result<()> {
        let Some(file) = &self.file else {
            return Ok(());
        };
        for finding in &report.findings {
            self.open.push(Open {
                finding: finding.clone(),
                query: self.query().clone(),
                was_selected: self
                    .prepared
                    .stage
                    .selection
                    .listing(&finding.file)
                    .is_some(),
            });
        }
        private::make_folder(file.parent().unwrap_or(file))?;
        private::replace(file, serde_json::to_vec(&self.open)?)
    }
}
