//! `grep_simple`: a regular expression over the files that `list_dir` shows.

use std::fmt::Write;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{Searcher, SearcherBuilder};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::filled;
use super::{CallContext, FileTool, ToolOutput};
use crate::base::text::{clip, escape_line};
use crate::gate::{Files, Refusal};
use crate::workspace::{Kind, MAX_FILE_BYTES, Patterns, ReadError, RelPath, View};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 10 << 20;
/// Files are searched in batches of this size, so that a common word ends the search early.
const BATCH_FILES: usize = 2048;

#[derive(Deserialize, JsonSchema)]
pub(super) struct GrepSimple {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    context: Option<usize>,
    ignore_case: Option<bool>,
}

/// The result so far.
struct ShownMatches {
    text: String,
    matches: usize,
    max_bytes: usize,
    is_full: bool,
}

impl ShownMatches {
    /// Adds one file's matches under its name, as far as there is room.
    fn add(&mut self, name: &str, excerpts: &[String]) {
        for (index, excerpt) in excerpts.iter().enumerate() {
            if self.matches == MAX_MATCHES || self.text.len() > self.max_bytes {
                self.is_full = true;
                return;
            }
            if index == 0 {
                let gap = if self.text.is_empty() { "" } else { "\n" };
                let _ = writeln!(self.text, "{gap}{}", escape_line(name));
            }
            self.text.push_str(excerpt);
            self.matches += 1;
        }
    }
}

impl FileTool for GrepSimple {
    const DESCRIPTION: &str = "Search files for a regular expression. `glob` filters file names: `*.rs`, `!tests/`. `context` adds lines around a match.";

    fn work(self, files: &Files, call: &CallContext) -> Result<ToolOutput, Refusal> {
        let attachments = &*call.attachments;
        let matcher = compile(&self.pattern, self.ignore_case.unwrap_or(false))?;
        let context = self.context.unwrap_or(0);
        let mut listing = ShownMatches {
            text: String::new(),
            matches: 0,
            max_bytes: files.reporter.max_result_bytes,
            is_full: false,
        };
        let mut matched = Vec::new();
        let mut undecodable = None;
        let given = filled(&self.path).unwrap_or(".");
        let in_workspace = if attachments.contains_key(given) {
            Vec::new()
        } else {
            self.paths(files, given)?
        };
        'files: for batch in in_workspace.chunks(BATCH_FILES) {
            let found: Vec<_> = batch
                .par_iter()
                .map_init(FileSearcher::new, |searcher, path| {
                    Some((path, searcher.search(&files.view, path, &matcher, context)?))
                })
                .flatten()
                .collect();
            for (path, file) in found {
                // Bytes that do not decode matter to a line that is shown, or may hide a match.
                let matters = !file.matches.is_empty() || !self.pattern.is_ascii();
                if matters && let Some(fault) = file.fault {
                    undecodable.get_or_insert((path.clone(), fault));
                }
                listing.add(path.as_str(), &file.matches);
                matched.push(path.clone());
                if listing.is_full {
                    break 'files;
                }
            }
        }
        for (name, bytes) in attachments {
            let is_searched = name == given || (given == "." && filled(&self.glob).is_none());
            if is_searched && let Ok(text) = str::from_utf8(bytes) {
                let numbers = FileSearcher::new().matching_lines(text, &matcher);
                listing.add(name, &excerpts(text, &numbers, context));
            }
        }
        let mut shown = listing.text;
        if listing.is_full {
            let matches = listing.matches;
            let _ = write!(
                shown,
                "[Clipped after {matches} matches. Narrow the pattern, path or glob.]"
            );
        }
        if shown.is_empty() {
            shown.push_str("[No matches.]");
        }
        if let Some((path, fault)) = undecodable {
            let _ = write!(
                shown,
                "[{} {fault}. Only the user can do that.]",
                escape_line(path.as_str())
            );
            files.note_undecodable(&path, &fault);
        }
        Ok(ToolOutput {
            files: matched,
            ..shown.into()
        })
    }
}

impl GrepSimple {
    /// The files below `path` that match `glob`.
    fn paths(&self, files: &Files, given: &str) -> Result<Vec<RelPath>, Refusal> {
        let glob = filled(&self.glob);
        let negated = glob.and_then(|glob| glob.strip_prefix('!'));
        let glob = negated
            .or(glob)
            .map(|glob| Patterns::new(&[glob]))
            .transpose();
        let glob = glob.map_err(|why| Refusal::Failed(format!("Bad glob: {why}.")))?;
        let (start, entries) = match files.existing(given)? {
            (folder, Kind::Dir) => (folder.clone(), files.view.tree.entries(&folder, usize::MAX)),
            _ => {
                let (file, _) = files
                    .view
                    .text(given)
                    .map_err(|error| Refusal::unreadable(given, error))?;
                (file.parent(), vec![(file, Kind::File)])
            }
        };
        // A glob may start at the workspace root or at `path`: models mean either.
        let is_named = |path: &RelPath| {
            let Some(glob) = &glob else { return true };
            let is_match = glob.selects(path.as_ref(), false)
                || path
                    .below(&start)
                    .is_some_and(|rest| glob.selects(rest.as_ref(), false));
            is_match != negated.is_some()
        };
        Ok(entries
            .into_iter()
            .filter(|(path, kind)| *kind == Kind::File && is_named(path))
            .map(|(path, _)| path)
            .collect())
    }
}

fn compile(pattern: &str, ignore_case: bool) -> Result<RegexMatcher, Refusal> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Refusal::Failed(format!(
            "The pattern is longer than the limit of {MAX_PATTERN_BYTES} bytes."
        )));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder
        .case_insensitive(ignore_case)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(MAX_COMPILED_BYTES);
    builder.build(pattern).map_err(|error| {
        Refusal::Failed(format!(
            "Bad pattern: {error}\nEscape literal characters such as ( and [ with a backslash."
        ))
    })
}

struct FileMatches {
    /// The lines to show for each match.
    matches: Vec<String>,
    /// Why the file's text is not exact.
    fault: Option<String>,
}

/// What a thread reuses from file to file.
struct FileSearcher {
    searcher: Searcher,
}

impl FileSearcher {
    fn new() -> FileSearcher {
        // Binary files are left out before this, and a log with one NUL in it is still text.
        let searcher = SearcherBuilder::new().bom_sniffing(false).build();
        FileSearcher { searcher }
    }

    fn matching_lines(&mut self, text: &str, matcher: &RegexMatcher) -> Vec<usize> {
        let mut numbers = Vec::new();
        let keep = Lossy(|number, _: &str| {
            numbers.push(number as usize);
            Ok(numbers.len() <= MAX_MATCHES)
        });
        self.searcher
            .search_slice(matcher, text.as_bytes(), keep)
            .expect("a search in memory, with no limit on its heap, cannot fail");
        numbers
    }

    /// The matching lines of one file. Only its masked text is searched: whether the real text
    /// matches would tell the model if it had guessed a secret.
    fn search(
        &mut self,
        view: &View,
        path: &RelPath,
        matcher: &RegexMatcher,
        context: usize,
    ) -> Option<FileMatches> {
        let bytes = view.tree.read(path, MAX_FILE_BYTES + 1).ok()?;
        // Most files do not match, so the rules are asked only about those that do.
        let may_read = || view.rules.may_read(path.as_ref(), false).is_ok();
        let text = match view.shown(path, &bytes) {
            Ok(text) => text,
            Err(ReadError::Binary) => return None,
            Err(_) if !may_read() => return None,
            Err(error) => {
                return Some(FileMatches {
                    matches: vec![format!("[Not searched: it {error}.]\n")],
                    fault: None,
                });
            }
        };
        let numbers = self.matching_lines(&text, matcher);
        let mut fault = None;
        if !text.is_ascii() && text.contains('\u{fffd}') {
            fault = view.decode(path, &bytes).fault();
        }
        if (numbers.is_empty() && fault.is_none()) || !may_read() {
            return None;
        }
        Some(FileMatches {
            matches: excerpts(&text, &numbers, context),
            fault,
        })
    }
}

/// Each matching line as `number:line`, with the lines around it as `number-line`. Where lines
/// are left out between two such groups, `--` says so.
fn excerpts(text: &str, numbers: &[usize], context: usize) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let mut excerpts = Vec::new();
    let mut next = 1;
    for (index, &matching) in numbers.iter().enumerate() {
        let first = next.max(matching.saturating_sub(context));
        let before_next_match = numbers.get(index + 1).map_or(lines.len(), |next| next - 1);
        let last = before_next_match.min(matching.saturating_add(context));
        let mut excerpt = String::new();
        if context > 0 && index > 0 && first > next {
            excerpt.push_str("--\n");
        }
        for number in first..=last {
            let mark = if number == matching { ':' } else { '-' };
            let line = clip(lines[number - 1].trim_end(), MAX_LINE_BYTES);
            let _ = writeln!(excerpt, "{number}{mark}{line}");
        }
        excerpts.push(excerpt);
        next = last + 1;
    }
    excerpts
}
