//! Which files need no model, since an earlier pass over them still holds.
//!
//! A pass holds for a file if the file is shown as it was then, the files that the pass read are
//! the same, and those that it was sent or told of are the same or are under review themselves. If
//! the selection has changed at all, the file must also have had no finding above `low`, since the
//! change may have mended that finding.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::Answer;
use super::cache::{KeptFile, KeptPass};
use super::findings::{Finding, Severity, note_on};
use super::selection::Part;
use super::stage::{FinishedPass, Review};
use crate::base::text::sha256;

/// Stands for the one part of a review that is given no files.
const NO_FILES: &str = "";

/// One group of steps on one backend.
pub(crate) struct Reviewer {
    pub backend: String,
    /// A hash of all that shapes its passes, apart from the files. `None` if they are not kept.
    pub key: Option<String>,
    /// The selected files that its steps apply to.
    pub files: HashSet<String>,
}

/// A kept pass, with the files for which it still holds.
pub(super) struct HeldPass {
    pub pass: KeptPass,
    pub files: BTreeSet<String>,
}

impl Review {
    /// Finds out which kept passes still hold. In a chain each step builds on those before it, so
    /// a file goes through all reviewers or none.
    pub(super) fn load_kept_passes(&mut self, is_chain: bool) {
        let Some(cache) = &self.cache else { return };
        let mut all_kept = Vec::new();
        for (index, reviewer) in self.reviewers.iter().enumerate() {
            let kept = reviewer
                .key
                .as_ref()
                .map_or(Vec::new(), |key| cache.load(key));
            self.settled[index] = self.settled_by(&kept, reviewer);
            all_kept.push(kept);
        }
        if is_chain {
            let mut due = HashSet::new();
            for (reviewer, settled) in self.reviewers.iter().zip(&self.settled) {
                due.extend(reviewer.files.difference(settled).cloned());
            }
            for settled in &mut self.settled {
                settled.retain(|file| !due.contains(file));
            }
        }
        for (index, kept) in all_kept.into_iter().enumerate() {
            for pass in kept {
                let is_settled = |file: &String| self.settled[index].contains(file);
                let (files, due) = pass.newest_for.iter().cloned().partition(is_settled);
                self.note_open_findings(&pass, &due);
                if !files.is_empty() {
                    self.held.push((index, HeldPass { pass, files }));
                }
            }
        }
    }

    /// The files for which all pieces have a pass that still holds.
    fn settled_by(&self, kept: &[KeptPass], reviewer: &Reviewer) -> HashSet<String> {
        let held: Vec<_> = kept
            .par_iter()
            .flat_map_iter(|pass| self.files_held_by(pass, reviewer))
            .collect();
        let mut found: HashMap<&String, usize> = HashMap::new();
        let mut settled = HashSet::new();
        for (file, kept) in held {
            let pieces = found.entry(file).or_default();
            *pieces += 1;
            if *pieces == kept.pieces {
                settled.insert(file.clone());
            }
        }
        settled
    }

    fn files_held_by<'a>(
        &self,
        pass: &'a KeptPass,
        reviewer: &Reviewer,
    ) -> Vec<(&'a String, &'a KeptFile)> {
        let mut files: Vec<_> = pass.reviewed.iter().collect();
        files.retain(|(file, kept)| {
            pass.newest_for.contains(*file)
                && reviewer.files.contains(*file)
                && kept.identity == self.identity(file)
        });
        if files.is_empty() || !self.has_same_surroundings(pass, reviewer) {
            return Vec::new();
        }
        if pass.selection != *self.selection_hash() {
            // A finding outside the pass's files could have come from each of them.
            let mut open = self.open_findings(pass);
            open.retain(|finding| finding.severity > Severity::Low);
            for finding in open {
                let is_outside = !pass.reviewed.contains_key(&finding.file);
                files.retain(|(file, _)| !is_outside && **file != finding.file);
            }
        }
        files
    }

    pub(super) fn has_read_the_same(&self, pass: &KeptPass) -> bool {
        let mut read = pass.read.iter();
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
    fn note_open_findings(&mut self, pass: &KeptPass, due: &BTreeSet<String>) {
        if due.is_empty() {
            return;
        }
        for finding in self.open_findings(pass) {
            let file = finding.file;
            if due.contains(&file) && pass.seen.get(&file) == Some(&self.files.content_hash(&file))
            {
                let note = note_on(&file, finding.line, &finding.title, &finding.detail);
                self.still_open.entry(file).or_default().push_str(&note);
            }
        }
    }

    /// The findings of a kept pass that are neither dismissed nor known.
    fn open_findings(&self, pass: &KeptPass) -> Vec<Finding> {
        self.baseline
            .hide_known(self.files.place_claims(&pass.answer))
    }

    /// What the cache is to keep of a pass over this part.
    pub(super) fn to_keep(&self, part: &Part, finished: &FinishedPass) -> KeptPass {
        let mut pieces: BTreeMap<_, _> = part.piece_counts().collect();
        if pieces.is_empty() {
            pieces.insert(NO_FILES, 1);
        }
        let mut answer = finished.answer.clone();
        let mut seen_files: Vec<String> = pieces.keys().map(|file| file.to_string()).collect();
        // The pass may have trusted that a file which it was told of is there.
        let (told_of, _) = self.files.selection.files_beside(part);
        seen_files.extend(told_of.into_iter().map(String::from));
        if let Answer::Findings(claims) = &mut answer {
            for claim in claims {
                claim.file = self.files.canonical(&claim.file);
                seen_files.push(claim.file.clone());
            }
        }
        let mut pass = KeptPass {
            selection: self.selection_hash().clone(),
            commits: self.commit_hashes(),
            read: finished.files_read.clone(),
            steps: finished.steps.clone(),
            model: finished.model.clone(),
            answer,
            ..KeptPass::default()
        };
        for file in seen_files {
            let hash = self.files.content_hash(&file);
            pass.seen.insert(file, hash);
        }
        for (file, pieces) in pieces {
            let identity = self.identity(file);
            pass.reviewed
                .insert(file.into(), KeptFile { identity, pieces });
        }
        pass
    }

    /// A hash of all that a model may learn of a selected file. A change shows only some lines,
    /// but the model may have read the others.
    fn identity(&self, file: &str) -> String {
        let Some(listing) = self.files.selection.listing(file) else {
            return sha256(serde_json::json!(self.dismissed).to_string());
        };
        let dismissed = self.dismissed.get(file).map_or("", String::as_str);
        sha256(
            [
                &listing.identity(),
                &self.files.content_hash(file),
                dismissed,
            ]
            .join("\0"),
        )
    }

    fn selection_hash(&self) -> &String {
        self.selection_hash.get_or_init(|| {
            let listings = self.files.selection.listings.iter();
            sha256(String::from_iter(
                listings.map(|listing| listing.identity()),
            ))
        })
    }

    fn commit_hashes(&self) -> BTreeSet<String> {
        self.files.selection.commits.iter().map(sha256).collect()
    }
}

impl Reviewer {
    /// The same reviewer, in a review that is given no files.
    pub(super) fn without_files(self) -> Reviewer {
        let files = [NO_FILES.to_owned()].into();
        Reviewer { files, ..self }
    }
}

impl HeldPass {
    /// The pass's answer, without its findings in files that are reviewed anew.
    pub(super) fn answer(&self) -> Answer {
        let mut claims = self.pass.answer.claims().to_vec();
        claims.retain(|claim| {
            self.files.contains(&claim.file) || !self.pass.reviewed.contains_key(&claim.file)
        });
        Answer::Findings(claims)
    }
}

/// The name under which a file, or with `None` the one part that has no files, is settled.
pub(super) fn unit(file: Option<&str>) -> &str {
    file.unwrap_or(NO_FILES)
}
