//! The standard input as a file. It may be a diff, as in `git diff | yori-code lense -`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::listing::ListingBody;
use super::{Listing, STDIN, Selection, Selector};
use crate::base::text::without_colours;
use crate::types::{Failure, SkipReason};
use crate::workspace::{Barrier, RelPath};

impl Selector<'_> {
    /// Of a diff, the lines of each file that may not be shown are blanked.
    pub(super) fn stdin(&self, selection: &mut Selection) -> Result<(), Failure> {
        let Some(bytes) = self.query.stdin else {
            return Err(Failure::refused("`-` is not available here"));
        };
        let coloured = self
            .view
            .shown(&RelPath::default(), bytes)
            .map_err(|error| Failure::refused(format!("the standard input {error}")))?;
        // Mask it again, since a colour may have cut a secret in two.
        let mut plain = without_colours(&coloured).into_owned();
        // Where line feeds end the lines, a lone carriage return is part of a file's text.
        if !plain.trim_end().contains('\n') {
            plain = plain.replace('\r', "\n");
        }
        let plain = self.view.rules.secrets.mask(&plain);
        let lines: Vec<_> = plain.lines().collect();
        // `git log --graph` draws its branches before every line.
        let graph: &[char] = if plain.starts_with("* ") {
            &['|', ' ']
        } else {
            &[]
        };
        let bare: Vec<_> = lines
            .iter()
            .map(|line| line.trim_start_matches(graph))
            .collect();
        let mut text = String::new();
        for section in sections(&bare) {
            let names = names_in(&bare[section.clone()]);
            selection.has_piped_diff |= !names.is_empty();
            match names.iter().find_map(|name| self.barrier_in_diff(name)) {
                Some((path, reason)) => {
                    selection.skipped.push(self.skipped_change(&path, reason));
                    text.push_str(&"\n".repeat(section.len()));
                }
                None => text.extend(lines[section].iter().flat_map(|line| [line, "\n"])),
            }
        }
        if !text.trim().is_empty() {
            let listing = Listing::new(STDIN, String::new(), ListingBody::Whole(text.clone()));
            selection.listings.push(listing);
        }
        selection.sources.insert(STDIN.into(), text);
        Ok(())
    }

    /// A diff's names may start with any prefix, such as `a/`. So folders are taken off the front
    /// until the rest names a file in the workspace or in the current folder. The file is left out
    /// if any of those readings is a secret or denied, or if the one that exists may not be shown.
    fn barrier_in_diff(&self, name: &str) -> Option<(RelPath, SkipReason)> {
        let folders = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
        let mut readings = Vec::new();
        for rest in std::iter::once(name).chain(folders) {
            readings.extend(RelPath::new(rest));
            readings.extend(RelPath::new(self.here.as_ref().join(rest)));
        }
        let existing = readings
            .iter()
            .position(|path| self.view.tree.kind(path).is_some());
        readings.truncate(existing.map_or(usize::MAX, |index| index + 1));
        let is_hidden = |path: &&RelPath| {
            let verdict = self.view.rules.may_read(path.as_ref(), false);
            verdict.is_err_and(|barrier| barrier != Barrier::Read)
        };
        // A file that is not here is shown if any reading of its name may be.
        let is_barred = |path: &RelPath| self.barrier(path).is_some();
        let path = match readings.iter().rfind(is_hidden) {
            Some(hidden) => hidden,
            None if existing.is_some() || readings.iter().all(is_barred) => readings.last()?,
            None => return None,
        };
        Some((path.clone(), self.barrier(path)?))
    }
}

/// Cuts the lines before each file of a diff. A file starts with a `diff` line, or as from `diff -u`
/// with its two names and a hunk.
fn sections(lines: &[&str]) -> Vec<Range<usize>> {
    let mut sections = Vec::new();
    let mut start = 0;
    let mut is_in_header = false;
    for (index, line) in lines.iter().enumerate() {
        let has_names = matches!(lines[index..], [old, new, hunk, ..]
            if old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@"));
        if line.starts_with("diff ") || (has_names && !is_in_header) {
            sections.push(start..index);
            (start, is_in_header) = (index, true);
        }
        is_in_header &= !line.starts_with("@@");
    }
    sections.push(start..lines.len());
    sections
}

/// The old and new names in a section's header. There are none if it is no part of a diff.
fn names_in(section: &[&str]) -> Vec<String> {
    const STARTS: [&str; 5] = ["--- ", "+++ ", "rename from ", "rename to ", "copy from "];
    let is_diff = |first: &&&str| first.starts_with("diff -") || first.starts_with("--- ");
    let Some(first) = section.first().filter(is_diff) else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for line in section.iter().take_while(|line| !line.starts_with("@@")) {
        let name = STARTS.iter().find_map(|start| line.strip_prefix(start));
        // A tab sets off the file's time.
        names.extend(name.and_then(|name| name.split('\t').next()).map(unquoted));
    }
    names.retain(|name| name != "/dev/null");
    if names.is_empty() {
        // For a binary file, or from a plain `diff`, only the first line has them. Git's two are
        // as long as each other.
        let last = match first.strip_prefix("diff --git ") {
            Some(both) => both[both.floor_char_boundary(both.len() / 2)..]
                .trim_start()
                .into(),
            None => shlex::split(first)
                .and_then(|mut words| words.pop())
                .unwrap_or_default(),
        };
        names.push(unquoted(&last));
    }
    names
}

/// Git quotes a name that is not plain ASCII, with the escapes of C.
fn unquoted(name: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\([0-3][0-7]{2}|.)").expect("the pattern is valid"));
    let Some(inner) = name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    else {
        return name.into();
    };
    let unescape = |found: &Captures| match found[1] {
        [a, b, c] if a.is_ascii_digit() => vec![(a - b'0') << 6 | (b - b'0') << 3 | (c - b'0')],
        [b't'] => vec![b'\t'],
        [b'n'] => vec![b'\n'],
        _ => found[1].to_vec(),
    };
    String::from_utf8_lossy(&ESCAPE.replace_all(inner.as_bytes(), unescape)).into_owned()
}
