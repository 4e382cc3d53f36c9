//! From the passes' answers to findings that are placed in the source and merged.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::scheduler::PassResult;
use super::stage::Stage;
use crate::review::findings::locate::{fingerprint, squeeze};
use crate::review::findings::{self, Claim, Finding, SourceFile};
use crate::review::selection::STDIN;
use crate::workspace::MAX_FILE_BYTES;
use crate::workspace::secrets::MASK_PREFIX;

const NEARBY_LINES: usize = 3;

impl PassResult {
    /// The findings as the model gave them.
    pub(crate) fn claims(&self) -> Vec<Claim> {
        let Some(answer) = &self.answer else {
            return Vec::new();
        };
        Vec::deserialize(&answer["findings"]).expect("the answer met its schema")
    }
}

impl Stage {
    /// The text of a file that a finding names, if this stage may read it.
    pub(crate) fn source_of(&self, file: &str) -> Option<String> {
        if let Some(text) = self.selection.sources.get(file) {
            return Some(text.clone());
        }
        self.view.text(file).ok().map(|(_, text)| text)
    }

    /// A file's path from the workspace root, however the model spelt it.
    pub(crate) fn canonical(&self, file: &str) -> String {
        let spellings: [PathBuf; 3] = [
            file.into(),
            self.folder.join(file),
            file.replace('\\', "/").into(),
        ];
        for spelling in spellings {
            if let Ok((path, Some(_))) = self.view.locate(spelling) {
                return path.to_string();
            }
        }
        let is_stdin = self.selection.sources.contains_key(STDIN) && ["-", "stdin"].contains(&file);
        if is_stdin { STDIN } else { file }.into()
    }

    /// What the model is told of each file's dismissed findings. With no selection, that is all files.
    pub(crate) fn notes_on_dismissals(&self) -> BTreeMap<String, String> {
        self.baseline.notes_by_file(|file| {
            let is_in_view =
                self.selection.listings.is_empty() || self.selection.listing(file).is_some();
            if is_in_view {
                self.source_of(file)
            } else {
                None
            }
        })
    }

    /// The findings of a kept answer that are neither dismissed nor known.
    pub(crate) fn open_findings_in(&self, answer: &Value) -> Vec<Finding> {
        let claims = Vec::<Claim>::deserialize(&answer["findings"]).unwrap_or_default();
        self.baseline.hide_known(self.place_all(claims))
    }

    pub(crate) fn findings_of(&self, passes: &[PassResult]) -> Vec<Finding> {
        let mut all = Vec::new();
        for pass in passes {
            for mut finding in self.place_all(pass.claims()) {
                // A finding that names no step of its pass belongs to all of them.
                finding.steps.retain(|step| pass.steps.contains(step));
                if finding.steps.is_empty() {
                    finding.steps.extend(pass.steps.clone());
                }
                finding.found_by.insert(pass.plan.backend.clone());
                finding.outside_change = self.selection.is_outside_change(&finding);
                all.push(finding);
            }
        }
        findings::merge(all)
    }

    /// Checks claims against their files, each of which is read once.
    fn place_all(&self, mut claims: Vec<Claim>) -> Vec<Finding> {
        for claim in &mut claims {
            claim.file = self.canonical(&claim.file);
        }
        claims.sort_by(|a, b| a.file.cmp(&b.file));
        let mut placed = Vec::new();
        for of_file in claims.chunk_by(|a, b| a.file == b.file) {
            let text = self.source_of(&of_file[0].file);
            let source = text.as_deref().map(SourceFile::new);
            for claim in of_file {
                let mut finding = findings::place(claim.clone(), source.as_ref());
                if self.quotes_a_removed_line(claim, &finding) {
                    finding = findings::place(claim.clone(), None);
                }
                finding.unmasked_fingerprint = self.unmasked_fingerprint(&finding);
                placed.push(finding);
            }
        }
        placed
    }

    /// `None` unless the finding's line has a mask.
    fn unmasked_fingerprint(&self, finding: &Finding) -> Option<String> {
        let line = finding
            .line
            .filter(|_| finding.located && finding.anchor.contains(MASK_PREFIX))?;
        let (path, bytes) = self.view.bytes(&finding.file, MAX_FILE_BYTES).ok()?;
        let text = self.view.decode(&path, &bytes).text;
        Some(fingerprint(
            &finding.file,
            &squeeze(text.lines().nth(line - 1)?),
        ))
    }

    /// Whether a claim was placed at a copy of its quote that is farther off than a removed one.
    fn quotes_a_removed_line(&self, claim: &Claim, placed: &Finding) -> bool {
        let (Some(claimed), Some(line), Some(quote)) = (claim.line, placed.line, &placed.quote)
        else {
            return false;
        };
        let distance = |line: usize| line.abs_diff(claimed as usize);
        // A copy close by is more likely the line itself, rewritten.
        if distance(line) <= NEARBY_LINES {
            return false;
        }
        let Some(listing) = self.selection.listing(&placed.file) else {
            return false;
        };
        let removed = listing.removals_of(quote.trim().lines().next().unwrap_or_default());
        removed
            .into_iter()
            .any(|place| distance(place) < distance(line))
    }
}
