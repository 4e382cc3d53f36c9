//! `grep_simple`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};

use super::read::existing;
use super::{Arguments, MAX_RESULT_BYTES, Refusal};
use crate::base::parallel;
use crate::base::text::{clip, escape_line};
use crate::workspace::secrets::WITHHELD;
use crate::workspace::{Kind, MAX_FILE_BYTES, Patterns, ReadError, RelPath, View};

const MAX_MATCHES: usize = 200;
const MAX_LINE_BYTES: usize = 300;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_BYTES: usize = 10 << 20;

/// What a thread reuses from file to file.
struct Tools {
    searcher: Searcher,
    buffer: Vec<u8>,
}

impl Default for Tools {
    fn default() -> Tools {
        Tools {
            searcher: SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .build(),
            buffer: Vec::new(),
        }
    }
}

pub fn grep(view: &View, arguments: &Arguments) -> Result<String, Refusal> {
    let matcher = compile(arguments.text("pattern")?)?;
    let glob = arguments
        .optional_text("glob")?
        .map(|glob| Patterns::new(&[glob]))
        .transpose();
    let glob = glob.map_err(|why| Refusal::Failed(format!("Bad glob: {why}.")))?;
    let given = arguments.optional_text("path")?.unwrap_or(".");
    let (start, mut files) = match existing(view, given)? {
        (folder, Kind::Dir) => (folder.clone(), view.tree.entries(&folder, usize::MAX)),
        _ => {
            let (file, _) = view
                .text(given)
                .map_err(|error| Refusal::unreadable(given, error))?;
            (file.parent(), vec![(file, Kind::File)])
        }
    };
    // Models mean a glob from the workspace root or from `path`.
    let named = |glob: &Patterns, path: &RelPath| {
        glob.selects(path.as_ref(), false)
            || path
                .below(&start)
                .is_some_and(|rest| glob.selects(rest.as_ref(), false))
    };
    files.retain(|(path, kind)| {
        *kind == Kind::File && glob.as_ref().is_none_or(|glob| named(glob, path))
    });

    let found = AtomicUsize::new(0);
    let matches = parallel::map_while(&files, |tools: &mut Tools, (path, _)| {
        (found.load(Relaxed) <= MAX_MATCHES).then(|| {
            let lines = search_file(view, path, &matcher, &mut tools.searcher, &mut tools.buffer)
                .unwrap_or_default();
            found.fetch_add(lines.len(), Relaxed);
            lines
        })
    });

    let mut shown = String::new();
    for (number, line) in matches.iter().flatten().enumerate() {
        if number == MAX_MATCHES || shown.len() > MAX_RESULT_BYTES {
            return Ok(format!(
                "{shown}[Clipped after {number} matches. Narrow the pattern, path or glob.]"
            ));
        }
        shown.push_str(line);
    }
    Ok(if shown.is_empty() {
        "[No matches.]".into()
    } else {
        shown
    })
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

/// Most files do not match, so only one that does is judged, decoded and searched again as the
/// model may see it. Nothing of a barred file or a private key leaves this function.
fn search_file(
    view: &View,
    path: &RelPath,
    matcher: &RegexMatcher,
    searcher: &mut Searcher,
    buffer: &mut Vec<u8>,
) -> Option<Vec<String>> {
    view.tree.read_into(path, MAX_FILE_BYTES + 1, buffer).ok()?;
    let mut matched = false;
    searcher
        .search_slice(
            matcher,
            buffer,
            Lossy(|_, _| {
                matched = true;
                Ok(false)
            }),
        )
        .ok()?;
    (matched || buffer.len() as u64 > MAX_FILE_BYTES).then_some(())?;
    view.rules.may_read(path.as_ref(), false).ok()?;
    let name = escape_line(path.as_str());
    let text = match view.shown(path, buffer) {
        Err(ReadError::Binary) => return None,
        Err(error) => return Some(vec![format!("{name}: [not searched: it {error}]\n")]),
        Ok(text) => text,
    };
    let mut lines = Vec::new();
    let keep = Lossy(|number, line: &str| {
        // Whether such a line is listed would tell if the pattern matched the key itself.
        lines.extend((!line.contains(WITHHELD)).then(|| {
            format!(
                "{name}:{number}:{}\n",
                clip(line.trim_end(), MAX_LINE_BYTES)
            )
        }));
        Ok(lines.len() <= MAX_MATCHES)
    });
    searcher.search_slice(matcher, text.as_bytes(), keep).ok()?;
    Some(lines)
}
