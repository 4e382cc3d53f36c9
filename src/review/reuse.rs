//! Which files need no model, since an earlier pass over them still holds.
//!
//! A pass holds for a file if the file is shown as it was then, the files that the pass read are
//! the same, and those that it was sent or told of are the same or are under review themselves. If
//! the selection has changed at all, the file must also have had no finding above `low`, since the
//! change may have mended that finding.

use std::collections::{BTreeSet, HashSet};
use std::io;

use rayon::prelude::*;

use super::cache::KeptPass;
use super::findings::{Finding, Severity, note_on};
use super::selection::Part;
use super::{Answer, PassResult, Review};
use crate::base::text::sha256;
use crate::types::Status;

/// Stands for the one part of a stage that is given no files.
pub(crate) const NO_FILES: &str = "";

/// One group of steps on one backend.
pub(crate) struct Reviewer {
    /// A hash of all that shapes its passes, apart from the files. `None` if they are not kept.
    pub key: Option<String>,
    /// The selected files that its steps apply to.
    pub files: HashSet<String>,
}

impl Review {
    /// Finds out which kept passes still hold, and leaves only the other files due. In a chain each
    /// step builds on those before it, so a file goes through all reviewers or none.
    pub(super) fn load_kept_passes(&mut self, is_chain: bool) {
        let Some(cache) = &self.cache else { return };
        let mut all_kept = Vec::new();
        for (index, reviewer) in self.reviewers.iter().enumerate() {
            let kept = reviewer
                .key
                .as_ref()
                .map_or(Vec::new(), |key| cache.load(key));
            // A file that is larger than a part has several passes, and all of them must hold.
            let lapsed: HashSet<_> = kept
                .par_iter()
                .flat_map_iter(|pass| self.lapsed_files(pass, reviewer))
                .collect();
            for file in kept.iter().flat_map(|pass| pass.reviewed.keys()) {
                if !lapsed.contains(file) {
                    self.due[index].remove(file);
                }
            }
            all_kept.push(kept);
        }
        if is_chain {
            let due_for_any: HashSet<_> = self.due.iter().flatten().cloned().collect();
            for (due, reviewer) in self.due.iter_mut().zip(&self.reviewers) {
                *due = &reviewer.files & &due_for_any;
            }
        }
        for (index, kept) in all_kept.into_iter().enumerate() {
            for mut pass in kept {
                self.note_open_findings(&pass, index);
                pass.drop_files(|file| {
                    self.is_due(index, file) || !self.reviewers[index].files.contains(file)
                });
                if !pass.reviewed.is_empty() {
                    pass.result.worker = index;
                    self.reused.push(pass.result);
                }
            }
        }
    }

    /// The files of a pass for which it no longer holds.
    fn lapsed_files(&self, pass: &KeptPass, reviewer: &Reviewer) -> Vec<String> {
        let all = || pass.reviewed.keys().cloned().collect();
        let mut lapsed: Vec<_> = all();
        lapsed.retain(|file| {
            !reviewer.files.contains(file) || pass.reviewed[file] != self.identity(file)
        });
        if lapsed.len() == pass.reviewed.len() || !self.has_same_surroundings(pass, reviewer) {
            return all();
        }
        if pass.selection != *self.selection_hash() {
            let open = self.open_findings(pass).into_iter();
            for finding in open.filter(|finding| finding.severity > Severity::Low) {
                // A finding outside the pass's files could have come from each of them.
                if !pass.reviewed.contains_key(&finding.file) {
                    return all();
                }
                lapsed.push(finding.file);
            }
        }
        lapsed
    }

    pub(super) fn has_read_the_same(&self, pass: &KeptPass) -> bool {
        let mut read = pass.result.files_read.iter();
        read.all(|(file, hash)| self.files.content_hash(file) == *hash)
    }

    /// Whether the commit messages and the other files that a pass saw still stand. A later commit
    /// may add its own message.
    fn has_same_surroundings(&self, pass: &KeptPass, reviewer: &Reviewer) -> bool {
        let is_accounted_for = |(file, hash): (&String, &String)| {
            let present = self.files.selection.renames.get(file).unwrap_or(file);
            reviewer.files.contains(present) || self.files.content_hash(file) == *hash
        };
        pass.commits.is_subset(&self.commit_hashes())
            && pass.seen.iter().all(is_accounted_for)
            && self.has_read_the_same(pass)
    }

    /// Has the model reminded of what a pass found in the unchanged files that are sent again. A
    /// finding whose cause lies in a file that is not sent would otherwise pass for fixed.
    fn note_open_findings(&mut self, pass: &KeptPass, reviewer: usize) {
        if !pass.reviewed.keys().any(|file| self.is_due(reviewer, file)) {
            return;
        }
        for finding in self.open_findings(pass) {
            let file = finding.file;
            if pass.reviewed.contains_key(&file)
                && self.is_due(reviewer, &file)
                && pass.seen.get(&file) == Some(&self.files.content_hash(&file))
            {
                let note = note_on(&file, finding.line, &finding.title, &finding.detail);
                self.still_open.entry(file).or_default().push_str(&note);
            }
        }
    }

    /// The findings of a kept pass that are neither dismissed nor known.
    fn open_findings(&self, pass: &KeptPass) -> Vec<Finding> {
        self.baseline
            .hide_known(self.files.place_claims(pass.result.claims()))
    }

    /// Keeps this run's passes in place of the earlier ones over their files. A file counts only if
    /// all passes over it ended well, so a review that was stopped takes up with the others.
    pub(crate) fn keep(&self, passes: &[(&Part, &PassResult)]) -> io::Result<()> {
        for (index, reviewer) in self.reviewers.iter().enumerate() {
            let (Some(cache), Some(key)) = (&self.cache, &reviewer.key) else {
                continue;
            };
            if self.due[index].is_empty() {
                continue;
            }
            let (mut new, mut unfinished) = (Vec::new(), HashSet::new());
            for (part, result) in passes.iter().filter(|(_, result)| result.worker == index) {
                match result.report.status {
                    Status::Ok => new.push(self.to_keep(part, result)),
                    _ => unfinished.extend(files_in(part)),
                }
            }
            for pass in &mut new {
                pass.drop_files(|file| unfinished.contains(file));
            }
            let mut kept = cache.load(key);
            for pass in &mut kept {
                pass.drop_files(|file| new.iter().any(|pass| pass.reviewed.contains_key(file)));
            }
            kept.extend(new);
            kept.retain(|pass| !pass.reviewed.is_empty());
            cache.save(key, &kept)?;
        }
        Ok(())
    }

    fn to_keep(&self, part: &Part, result: &PassResult) -> KeptPass {
        let mut pass = KeptPass::new(result.clone());
        pass.selection.clone_from(self.selection_hash());
        pass.commits = self.commit_hashes();
        let mut seen = files_in(part);
        for file in &seen {
            pass.reviewed.insert(file.clone(), self.identity(file));
        }
        // The pass may have trusted that a file which it was told of is there.
        let (told_of, _) = self.files.selection.files_beside(part);
        seen.extend(told_of.into_iter().map(String::from));
        if let Some(Answer::Findings(claims)) = &mut pass.result.answer {
            for claim in claims {
                claim.file = self.files.canonical(&claim.file);
                seen.push(claim.file.clone());
            }
        }
        for file in seen {
            pass.seen
                .entry(file)
                .or_insert_with_key(|file| self.files.content_hash(file));
        }
        pass
    }

    /// A hash of all that a model may learn of a selected file. A change shows only some lines,
    /// but the model may have read the others.
    fn identity(&self, file: &str) -> String {
        let Some(listing) = self.files.selection.listing(file) else {
            return sha256(serde_json::json!(self.dismissed).to_string());
        };
        let (shown, content) = (listing.identity(), self.files.content_hash(file));
        let dismissed = self.dismissed.get(file).map_or("", String::as_str);
        sha256(format!("{shown}\0{content}\0{dismissed}"))
    }

    fn selection_hash(&self) -> &String {
        self.selection_hash.get_or_init(|| {
            let listings = self.files.selection.listings.iter();
            let identities: String = listings.map(|listing| listing.identity()).collect();
            sha256(identities)
        })
    }

    fn commit_hashes(&self) -> BTreeSet<String> {
        self.files.selection.commits.iter().map(sha256).collect()
    }
}

fn files_in(part: &Part) -> Vec<String> {
    let files: Vec<_> = part.files().map(String::from).collect();
    if files.is_empty() {
        return vec![NO_FILES.into()];
    }
    files
}
