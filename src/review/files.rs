//! The files that a review sees, and placing a model's claims in them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::findings::locate::squeeze;
use super::findings::{self, Claim, Finding, SourceFile};
use super::selection::{Part, STDIN, Selection};
use crate::base::text::sha256;
use crate::workspace::secrets::MASK_PREFIX;
use crate::workspace::{MAX_FILE_BYTES, View};

const NEARBY_LINES: usize = 3;
/// The most that the names of the files in other parts take in a prompt.
const MAX_NAMES_BYTES: usize = 2000;

pub(crate) struct ReviewedFiles {
    pub view: View,
    /// The user's current folder.
    pub folder: PathBuf,
    pub selection: Arc<Selection>,
}

/// A hash of a file's bytes. It is empty for a file that is missing or may not be read.
pub(crate) fn content_hash(view: &View, file: &str) -> String {
    match view.bytes(file, MAX_FILE_BYTES) {
        Ok((_, bytes)) => sha256(bytes),
        Err(_) => String::new(),
    }
}

impl Selection {
    /// The selected files that a part lacks and is told of, and how many more there are.
    pub(crate) fn files_beside(&self, part: &Part) -> (Vec<&str>, usize) {
        // Whole files are named only if they fit one part: a list of thousands would tell nothing.
        if !self.is_change && self.parts.len() > 1 {
            return (Vec::new(), 0);
        }
        let own: HashSet<_> = part.files().collect();
        let (mut named, mut bytes) = (Vec::new(), 0);
        for file in self.files().filter(|file| !own.contains(file)) {
            if bytes > MAX_NAMES_BYTES {
                break;
            }
            bytes += file.len() + ", ".len();
            named.push(file);
        }
        let unnamed = self.listings.len() - own.len() - named.len();
        (named, unnamed)
    }
}

impl ReviewedFiles {
    pub(super) fn content_hash(&self, file: &str) -> String {
        match self.selection.sources.get(file) {
            Some(text) if file == STDIN => sha256(text),
            _ => content_hash(&self.view, file),
        }
    }

    /// The text of a file that a finding names, if this stage may read it.
    pub(super) fn source_of(&self, file: &str) -> Option<String> {
        if let Some(text) = self.selection.sources.get(file) {
            return Some(text.clone());
        }
        self.view.text(file).ok().map(|(_, text)| text)
    }

    /// A file's path from the workspace root, however the model spelt it.
    pub(super) fn canonical(&self, file: &str) -> String {
        let spellings: [PathBuf; 3] = [
            file.into(),
            self.folder.join(file),
            file.replace('\\', "/").into(),
        ];
        let mut found = Vec::new();
        for spelling in spellings {
            if let Ok((path, Some(_))) = self.view.locate(spelling) {
                found.push(path.to_string());
            }
        }
        // In `service/`, a model that says `app.py` means the file under review, even if the root
        // has one of that name too.
        let selected = found
            .iter()
            .find(|path| self.selection.listing(path).is_some());
        if let Some(path) = selected.or(found.first()) {
            return path.clone();
        }
        let is_stdin = self.selection.sources.contains_key(STDIN) && ["-", "stdin"].contains(&file);
        if is_stdin { STDIN } else { file }.into()
    }

    /// Checks claims against their files, each of which is read once.
    pub(super) fn place_claims(&self, claims: &[Claim]) -> Vec<Finding> {
        let mut claims = claims.to_vec();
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
                finding.line_texts.extend(self.unmasked_line(&finding));
                placed.push(finding);
            }
        }
        placed
    }

    /// `None` unless the finding's line has a mask.
    fn unmasked_line(&self, finding: &Finding) -> Option<String> {
        let line = finding
            .line
            .filter(|_| finding.located && finding.line_texts[0].contains(MASK_PREFIX))?;
        let (path, bytes) = self.view.bytes(&finding.file, MAX_FILE_BYTES).ok()?;
        let text = self.view.decode(&path, &bytes).text;
        Some(squeeze(text.lines().nth(line - 1)?))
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
