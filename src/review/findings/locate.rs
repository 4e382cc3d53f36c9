//! Checks a claim against the source: its quote must be there, white space aside.

use std::collections::HashMap;

use super::{Claim, Excerpt, Finding};
use crate::base::text::{clip, sha256};

const NEARBY_LINES: usize = 50;
const MAX_EXCERPT_LINES: usize = 8;
const MAX_EXCERPT_LINE_BYTES: usize = 2000;

/// A file's text, indexed for many claims.
pub struct SourceFile<'a> {
    lines: Vec<&'a str>,
    /// The text without white space, and where in it each line starts.
    squeezed: String,
    starts: Vec<usize>,
    copies: HashMap<String, usize>,
}

impl<'a> SourceFile<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut file = SourceFile {
            lines: text.lines().collect(),
            squeezed: String::new(),
            starts: Vec::new(),
            copies: HashMap::new(),
        };
        for line in text.lines().map(squeeze) {
            file.starts.push(file.squeezed.len());
            file.squeezed.push_str(&line);
            *file.copies.entry(line).or_default() += 1;
        }
        file
    }

    /// The first and last line of the occurrence nearest to the claimed line.
    fn find(&self, quote: &str, near: usize) -> Option<(usize, usize)> {
        let line_at = |offset: usize| self.starts.partition_point(|start| *start <= offset);
        let nearest = |quote: &str, from: usize, to: usize| {
            let offsets = self.squeezed[from..to]
                .match_indices(quote)
                .map(|(offset, _)| from + offset);
            let places = offsets.map(|offset| (line_at(offset), line_at(offset + quote.len() - 1)));
            places.min_by_key(|(first, last)| near.abs_diff(near.clamp(*first, *last)))
        };
        let start_of = |line: usize| {
            self.starts
                .get(line.saturating_sub(1))
                .copied()
                .unwrap_or(self.squeezed.len())
        };
        // Models sometimes copy the line numbers that they were shown.
        let spellings = [
            squeeze(quote),
            quote.lines().map(without_gutter).map(squeeze).collect(),
        ];
        spellings
            .iter()
            .filter(|quote| !quote.is_empty())
            .find_map(|quote| {
                // The claimed line is usually about right, which spares searching the whole file.
                let close_by = nearest(
                    quote,
                    start_of(near.saturating_sub(NEARBY_LINES)),
                    start_of(near.saturating_add(NEARBY_LINES)),
                );
                close_by.or_else(|| nearest(quote, 0, self.squeezed.len()))
            })
    }

    fn excerpt(&self, first: usize, last: usize) -> Excerpt {
        let first_line = first.saturating_sub(1).max(1);
        let shown = self.lines[first_line - 1..self.lines.len().min(last + 1)]
            .iter()
            .take(MAX_EXCERPT_LINES);
        Excerpt {
            first_line,
            lines: shown
                .map(|line| clip(line, MAX_EXCERPT_LINE_BYTES).into_owned())
                .collect(),
        }
    }

    /// Hashes of the heading that a line is indented under, and of that with the line before it.
    fn surroundings(&self, line: usize) -> (String, String) {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let own = indent(self.lines[line - 1]);
        let earlier = || {
            self.lines[..line - 1]
                .iter()
                .rev()
                .filter(|line| !line.trim().is_empty())
        };
        let heading = (own > 0)
            .then(|| earlier().find(|line| indent(line) < own))
            .flatten();
        let [heading, before] =
            [heading, earlier().next()].map(|line| squeeze(line.unwrap_or(&"")));
        (
            short_hash(&heading),
            short_hash(&format!("{heading}\n{before}")),
        )
    }
}

/// `source` is the claimed file, if it exists and the run may read it.
pub fn place(claim: Claim, source: Option<&SourceFile>) -> Finding {
    let line = claim
        .line
        .filter(|line| *line >= 1.0)
        .map(|line| line as usize);
    let quote = claim.quote.filter(|quote| !quote.trim().is_empty());
    let mut finding = Finding {
        file: claim.file,
        line,
        severity: claim.severity,
        title: claim.title,
        detail: claim.detail,
        suggestion: claim
            .suggestion
            .filter(|suggestion| !suggestion.trim().is_empty()),
        located: source.is_some() && quote.is_none() && line.is_none(),
        ..Finding::default()
    };
    let mut anchor = quote.as_deref().map(squeeze).unwrap_or_default();
    if let Some(source) = source
        && let Some((first, last)) = quote
            .as_ref()
            .and_then(|quote| source.find(quote, line.unwrap_or(1)))
    {
        (finding.line, finding.end_line, finding.located) = (Some(first), Some(last), true);
        finding.excerpt = Some(source.excerpt(first, last));
        anchor = squeeze(source.lines[first - 1]);
        let (heading, context) = source.surroundings(first);
        (finding.heading, finding.context, finding.repeated) =
            (Some(heading), Some(context), source.copies[&anchor] > 1);
    }
    finding.fingerprint = short_hash(&format!("{}\n{anchor}", finding.file));
    Finding { quote, ..finding }
}

pub fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

fn without_gutter(line: &str) -> &str {
    let is_gutter = |start: &str| {
        start
            .chars()
            .all(|c| c.is_ascii_digit() || "+- ".contains(c))
    };
    line.split_once('\t')
        .filter(|(start, _)| is_gutter(start))
        .map_or(line, |(_, text)| text)
}

pub fn short_hash(text: &str) -> String {
    sha256(text)[..20].to_owned()
}
