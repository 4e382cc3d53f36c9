//! `grep_simple`: a regular expression over the files that `list_dir` shows.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::arguments::filled;
use super::{CallContext, Handler, register};
use crate::base::text::{clip, escape_line};
use crate::gate::{Gate, MAX_RESULT_BYTES, Refusal};
use crate::plan::Plan;
use crate::types::{Effect, ToolInfo};
use crate::workspace::{Kind, MAX_FILE_BYTES, Patterns, ReadError, RelPath, View};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 10 << 20;
/// Files are searched in batches of this size, so that a common word ends the search early.
const BATCH_FILES: usize = 2048;

#[derive(Deserialize, JsonSchema)]
struct GrepSimple {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

register!(GrepSimple);

impl Handler for GrepSimple {
    const INFO: ToolInfo = ToolInfo {
        name: "grep_simple",
        rank: 30,
        effects: &[Effect::Read],
        goes_with: &[],
        claude_name: "Grep",
        aliases: &["grep", "grep_search"],
    };

    fn description(_: &Plan) -> String {
        "Search files for a regular expression. `glob` filters file names, such as `*.rs`.".into()
    }

    async fn run(self, context: CallContext) -> Result<String, Refusal> {
        context.gate.off_thread(move |gate| self.search(gate)).await
    }
}

impl GrepSimple {
    fn search(&self, gate: &Gate) -> Result<String, Refusal> {
        let matcher = compile(&self.pattern)?;
        let mut shown = String::new();
        let mut matches = 0;
        for batch in self.files(gate)?.chunks(BATCH_FILES) {
            let found: Vec<_> = batch
                .par_iter()
                .map_init(FileSearcher::new, |searcher, path| {
                    searcher.search(&gate.view, path, &matcher)
                })
                .flatten()
                .collect();
            for line in found.iter().flatten() {
                if matches == MAX_MATCHES || shown.len() > MAX_RESULT_BYTES {
                    return Ok(format!(
                        "{shown}[Clipped after {matches} matches. Narrow the pattern, path or glob.]"
                    ));
                }
                shown.push_str(line);
                matches += 1;
            }
        }
        Ok(if shown.is_empty() {
            "[No matches.]".into()
        } else {
            shown
        })
    }

    /// The files below `path` that match `glob`.
    fn files(&self, gate: &Gate) -> Result<Vec<RelPath>, Refusal> {
        let glob = filled(&self.glob)
            .map(|glob| Patterns::new(&[glob]))
            .transpose();
        let glob = glob.map_err(|why| Refusal::Failed(format!("Bad glob: {why}.")))?;
        let given = filled(&self.path).unwrap_or(".");
        let (start, entries) = match gate.existing(given)? {
            (folder, Kind::Dir) => (folder.clone(), gate.view.tree.entries(&folder, usize::MAX)),
            _ => {
                let (file, _) = gate
                    .view
                    .text(given)
                    .map_err(|error| Refusal::unreadable(given, error))?;
                (file.parent(), vec![(file, Kind::File)])
            }
        };
        // A glob may start at the workspace root or at `path`: models mean either.
        let is_named = |path: &RelPath| {
            let Some(glob) = &glob else { return true };
            glob.selects(path.as_ref(), false)
                || path
                    .below(&start)
                    .is_some_and(|rest| glob.selects(rest.as_ref(), false))
        };
        Ok(entries
            .into_iter()
            .filter(|(path, kind)| *kind == Kind::File && is_named(path))
            .map(|(path, _)| path)
            .collect())
    }
}

fn compile(pattern: &str) -> Result<RegexMatcher, Refusal> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Refusal::Failed(format!(
            "The pattern is longer than the limit of {MAX_PATTERN_BYTES} bytes."
        )));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder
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

/// What a thread reuses from file to file.
struct FileSearcher {
    searcher: Searcher,
    buffer: Vec<u8>,
}

impl FileSearcher {
    fn new() -> FileSearcher {
        let searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .build();
        FileSearcher {
            searcher,
            buffer: Vec::new(),
        }
    }

    /// The matching lines of one file. Only its masked text is searched: whether the real text
    /// matches would tell the model if it had guessed a secret.
    fn search(
        &mut self,
        view: &View,
        path: &RelPath,
        matcher: &RegexMatcher,
    ) -> Option<Vec<String>> {
        view.tree
            .read_into(path, MAX_FILE_BYTES + 1, &mut self.buffer)
            .ok()?;
        // Most files do not match, so the rules are asked only about those that do.
        let may_read = || view.rules.may_read(path.as_ref(), false).is_ok();
        let name = || escape_line(path.as_str());
        let text = match view.shown(path, &self.buffer) {
            Ok(text) => text,
            Err(ReadError::Binary) => return None,
            Err(error) => {
                return may_read()
                    .then(|| vec![format!("{}: [not searched: it {error}]\n", name())]);
            }
        };
        let mut lines = Vec::new();
        let keep = Lossy(|number, line: &str| {
            lines.push(format!(
                "{}:{number}:{}\n",
                name(),
                clip(line.trim_end(), MAX_LINE_BYTES)
            ));
            Ok(lines.len() <= MAX_MATCHES)
        });
        self.searcher
            .search_slice(matcher, text.as_bytes(), keep)
            .ok()?;
        (!lines.is_empty() && may_read()).then_some(lines)
    }
}
