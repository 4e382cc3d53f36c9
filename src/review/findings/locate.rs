//! Checks a claim against the source: its quote must be there, white space aside.

use std::sync::OnceLock;

use super::surroundings::Assignments;
use super::{Claim, Excerpt, Finding, FindingState};
use crate::base::text::{clip, is_control_or_bidi, sha256};
use crate::review::selection::enclosing::function_around;
use crate::workspace::secrets::{MASK_PREFIX, without_mask_numbers};

const MAX_EXCERPT_LINES: usize = 8;
const MAX_EXCERPT_LINE_BYTES: usize = 2000;

/// A file's text, indexed for many claims.
pub(crate) struct SourceFile<'a> {
    lines: Vec<&'a str>,
    /// The text without white space, and where in it each line starts.
    squeezed: String,
    starts: Vec<usize>,
    assignments: OnceLock<Assignments>,
}

impl<'a> SourceFile<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        let mut file = SourceFile {
            lines: text.lines().collect(),
            squeezed: String::new(),
            starts: Vec::new(),
            assignments: OnceLock::new(),
        };
        for line in text.lines().map(squeeze) {
            file.starts.push(file.squeezed.len());
            file.squeezed.push_str(&line);
        }
        file
    }

    /// The first and last line of the occurrence nearest to the claimed line.
    fn find(&self, quote: &str, near: usize) -> Option<(usize, usize)> {
        // Try the quote without line numbers too, since models copy those that they were shown.
        let without_numbers = quote.lines().map(without_gutter).map(squeeze).collect();
        let mut spellings = [squeeze(quote), without_numbers]
            .into_iter()
            .filter(|quote| !quote.is_empty());
        spellings.find_map(|quote| {
            let lines_at =
                |(start, _)| (self.line_at(start), self.line_at(start + quote.len() - 1));
            let occurrences = self.squeezed.match_indices(&quote).map(lines_at);
            occurrences.min_by_key(|(first, last)| near.abs_diff(near.clamp(*first, *last)))
        })
    }

    fn line_at(&self, offset: usize) -> usize {
        self.starts.partition_point(|start| *start <= offset)
    }

    /// The other lines that have this one's text, white space aside.
    fn copies_of(&self, line: usize) -> impl Iterator<Item = usize> {
        let text = self.squeezed_line(line);
        (1..=self.lines.len())
            .filter(move |other| *other != line && self.squeezed_line(*other) == text)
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

    /// Whether a quote is anywhere in the file.
    pub(crate) fn holds(&self, quote: &str) -> bool {
        self.find(quote, 1).is_some()
    }

    /// Whether the file has this finding's quote, in a function with the very same text.
    pub(crate) fn holds_code_of(&self, finding: &Finding) -> bool {
        let quote = finding.quote.as_deref().unwrap_or_default();
        let Some((nearest, _)) = self.find(quote, finding.line.unwrap_or(1)) else {
            return false;
        };
        // Under another path the fingerprint differs, and the nearest quote has to do.
        let copies = self.lines_with(&finding.file, &finding.fingerprint);
        let mut lines = copies.into_iter().chain([nearest]);
        lines.any(|line| finding.function == Some(self.function_of(line)))
    }

    /// A hash of the function around a line.
    fn function_of(&self, line: usize) -> String {
        let function = function_around(&self.lines, line - 1);
        short_hash(self.squeezed_lines(function.start + 1, function.end))
    }

    /// A hash of the code that a dismissal on this line rests on.
    pub(crate) fn surroundings_of(&self, line: usize) -> String {
        let assignments = self
            .assignments
            .get_or_init(|| Assignments::new(&self.lines));
        let indexes = assignments.surroundings(&self.lines, line - 1).into_iter();
        let text: String = indexes.map(|index| self.squeezed_line(index + 1)).collect();
        short_hash(&text)
    }

    /// An earlier finding, still open, at the lines where this file now has its quote.
    pub(crate) fn place_again(&self, earlier: &Finding, file: &str) -> Finding {
        let claim = Claim {
            file: file.into(),
            line: earlier.line.map(|line| line as f64),
            quote: earlier.quote.clone(),
            severity: earlier.severity,
            title: earlier.title.clone(),
            detail: earlier.detail.clone(),
            suggestion: earlier.suggestion.clone(),
            ..Claim::default()
        };
        let mut finding = Finding {
            id: earlier.id.clone(),
            state: FindingState::Open,
            also: earlier.also.clone(),
            steps: earlier.steps.clone(),
            found_by: earlier.found_by.clone(),
            ..place(claim, Some(self))
        };
        // A replacement is for whole lines, which may have changed beside the quote.
        if finding.function == earlier.function {
            finding.replacement.clone_from(&earlier.replacement);
        }
        finding
    }

    /// The numbers of the lines that have this fingerprint in a file of this path.
    pub(crate) fn lines_with(&self, file: &str, wanted: &str) -> Vec<usize> {
        let lines = 1..=self.lines.len();
        lines
            .filter(|line| fingerprint(file, self.squeezed_line(*line)) == wanted)
            .collect()
    }

    fn squeezed_line(&self, line: usize) -> &str {
        self.squeezed_lines(line, line)
    }

    fn squeezed_lines(&self, first: usize, last: usize) -> &str {
        let start_of = |index| {
            self.starts
                .get(index)
                .copied()
                .unwrap_or(self.squeezed.len())
        };
        &self.squeezed[start_of(first - 1)..start_of(last)]
    }

    /// A model's new text for these lines, unless it would change nothing, hide characters, or
    /// put a secret's mask in the file.
    fn replacement(&self, first: usize, last: usize, given: &str) -> Option<String> {
        let old = self.lines[first - 1..last].join("\n");
        let mut new = given.lines().collect::<Vec<_>>().join("\n");
        // Restore the indentation that models trim from a single line, unless that is the fix.
        let is_trimmed_line = !new.contains('\n') && new.starts_with(|c: char| !c.is_whitespace());
        if is_trimmed_line && new != old.trim() {
            new.insert_str(0, &old[..old.len() - old.trim_start().len()]);
        }
        let is_hidden = |c| is_control_or_bidi(c) && c != '\n' && c != '\t';
        // An empty text is how many models leave a field out, so it does not mean a deletion.
        if new == old
            || new.trim().is_empty()
            || new.contains(is_hidden)
            || new.contains(MASK_PREFIX)
        {
            return None;
        }
        Some(new)
    }

    /// The line that this one is indented under, squeezed.
    pub(crate) fn heading_of(&self, line: usize) -> String {
        let indent = |line: &str| line.len() - line.trim_start().len();
        let own = indent(self.lines[line - 1]);
        if own == 0 {
            return String::new();
        }
        let heading = self.lines_above(line).find(|above| indent(above) < own);
        squeeze(heading.unwrap_or_default())
    }

    /// The earlier lines that are not blank, nearest first.
    fn lines_above(&self, line: usize) -> impl Iterator<Item = &str> {
        let above = self.lines[..line - 1].iter().rev();
        above.copied().filter(|line| !line.trim().is_empty())
    }
}

/// Turns a claim into a finding. `source` is the claimed file, if it exists and the run may read it.
pub(crate) fn place(claim: Claim, source: Option<&SourceFile>) -> Finding {
    let line = claim
        .line
        .map(|line| line as usize)
        .filter(|line| *line > 0);
    let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let quote = filled(claim.quote);
    let mut finding = Finding {
        file: claim.file,
        line,
        severity: claim.severity,
        title: claim.title,
        detail: claim.detail,
        suggestion: filled(claim.suggestion),
        steps: claim.step.into_iter().collect(),
        located: source.is_some() && quote.is_none() && line.is_none(),
        ..Finding::default()
    };
    let mut line_text = quote.as_deref().map(squeeze).unwrap_or_default();
    if let Some(source) = source
        && let Some(quote) = &quote
        && let Some((first, last)) = source.find(quote, line.unwrap_or(1))
    {
        line_text = squeeze(source.lines[first - 1]);
        let heading = source.heading_of(first);
        let previous = squeeze(source.lines_above(first).next().unwrap_or_default());
        finding.line = Some(first);
        finding.end_line = Some(last);
        finding.located = true;
        // A notebook is shown as its cells, so new text for a cell would break the file's JSON.
        if let Some(given) = &claim.replacement
            && !finding.file.to_lowercase().ends_with(".ipynb")
        {
            finding.replacement = source.replacement(first, last, given);
        }
        finding.excerpt = Some(source.excerpt(first, last));
        finding.heading = Some(short_hash(&heading));
        finding.context = Some(short_hash(&format!("{heading}\n{previous}")));
        finding.function = Some(source.function_of(first));
        finding.surroundings = Some(source.surroundings_of(first));
        let mut copies = source.copies_of(first).peekable();
        finding.repeated = copies.peek().is_some();
        finding.alone_under_heading =
            finding.repeated && copies.all(|copy| source.heading_of(copy) != heading);
    }
    Finding {
        fingerprint: fingerprint(&finding.file, &line_text),
        line_texts: vec![line_text],
        quote,
        ..finding
    }
}

/// `line_text` is the line's text, squeezed.
pub(crate) fn fingerprint(file: &str, line_text: &str) -> String {
    short_hash(&format!("{file}\n{line_text}"))
}

/// The text without any white space, and without the numbers of masks, which change with the file's
/// name and with the secrets above them.
pub(crate) fn squeeze(text: &str) -> String {
    without_mask_numbers(text).split_whitespace().collect()
}

fn without_gutter(line: &str) -> &str {
    let is_gutter = |start: &str| {
        start
            .chars()
            .all(|c| c.is_ascii_digit() || "+- ".contains(c))
    };
    match line.split_once('\t') {
        Some((start, text)) if is_gutter(start) => text,
        _ => line,
    }
}

pub(crate) fn short_hash(text: &str) -> String {
    sha256(text)[..20].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_is_kept_only_if_it_can_be_applied() {
        let source = SourceFile::new("if a:\n    run(x)\n");
        for (file, quote, given, expected) in [
            ("a.py", "run(x)", "    run(y)\r\n", Some("    run(y)")),
            ("a.py", "run(x)", "run(y)", Some("    run(y)")),
            ("a.py", "run(x)", "run(x)", Some("run(x)")),
            ("a.py", "run(x)", "    run(x)", None),
            ("a.py", "run(x)", "", None),
            ("a.py", "run(x)", "run(\u{202e}y)", None),
            ("a.py", "elsewhere", "run(y)", None),
            ("a.ipynb", "run(x)", "run(y)", None),
        ] {
            let claim = Claim {
                file: file.into(),
                quote: Some(quote.into()),
                replacement: Some(given.into()),
                ..Claim::default()
            };
            let replacement = place(claim, Some(&source)).replacement;
            assert_eq!(replacement.as_deref(), expected, "{given:?}");
        }
    }

    #[test]
    fn a_quote_is_found_nearest_to_the_claimed_line() {
        let text = format!("a = 1\nf(a,\n  b)\na = 1\n{}far()\n", "\n".repeat(200));
        let source = SourceFile::new(&text);
        for (quote, claimed, expected) in [
            ("a = 1", 1, Some((1, 1))),
            ("a=1", 3, Some((4, 4))),
            ("a = 1", usize::MAX, Some((4, 4))),
            ("f(a, b)", 1, Some((2, 3))),
            ("+2\tf(a,\n3\t  b)", 2, Some((2, 3))),
            ("far()", 1, Some((205, 205))),
            ("a = 2", 1, None),
            ("7\t", 1, None),
        ] {
            assert_eq!(
                source.find(quote, claimed),
                expected,
                "{quote:?} near {claimed}"
            );
        }
    }
}
