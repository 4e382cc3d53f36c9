//! From the steps' answers to findings that are placed in the source and merged.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::crew::Done;
use super::prepare::Prepared;
use crate::review::findings::{self, Claim, Finding, SourceFile};
use crate::review::selection::STDIN;

pub fn claims(done: &Done) -> Vec<Claim> {
    let findings = done
        .answer
        .as_ref()
        .map(|answer| Vec::deserialize(&answer["findings"]));
    findings
        .transpose()
        .expect("the answer met its schema")
        .unwrap_or_default()
}

impl Prepared {
    /// The text of a file that a finding names, if this run may read it.
    pub fn source_of(&self, file: &str) -> Option<String> {
        if file == STDIN {
            self.selection.stdin.clone()
        } else {
            self.view.text(file).ok().map(|(_, text)| text)
        }
    }

    fn canonical(&self, file: &str) -> String {
        let existing = |path: &std::path::Path| {
            self.view
                .locate(path)
                .ok()
                .filter(|(_, kind)| kind.is_some())
                .map(|(path, _)| path.to_string())
        };
        let is_stdin = self.selection.stdin.is_some() && ["-", "stdin"].contains(&file);
        let spellings = [
            file.into(),
            self.request.folder.join(file),
            file.replace('\\', "/").into(),
        ];
        spellings
            .iter()
            .find_map(|path| existing(path))
            .unwrap_or(if is_stdin { STDIN } else { file }.into())
    }

    pub fn findings_of(&self, steps: &[Done]) -> Vec<Finding> {
        let mut by_file: BTreeMap<String, Vec<(Claim, &Done)>> = BTreeMap::new();
        for done in steps {
            claims(done).into_iter().for_each(|claim| {
                by_file
                    .entry(self.canonical(&claim.file))
                    .or_default()
                    .push((claim, done));
            });
        }
        let mut placed = Vec::new();
        for (file, claims) in by_file {
            let text = self.source_of(&file);
            let source = text.as_deref().map(SourceFile::new);
            placed.extend(claims.into_iter().map(|(claim, done)| Finding {
                steps: [done.report.name.clone()].into(),
                found_by: [done.report.backend.clone()].into(),
                ..findings::place(
                    Claim {
                        file: file.clone(),
                        ..claim
                    },
                    source.as_ref(),
                )
            }));
        }
        findings::merge(placed)
    }
}
