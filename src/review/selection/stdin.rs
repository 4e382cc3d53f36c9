//! The standard input as a file. It may be a diff, as in `git diff | yori-code lense -`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::listing::Body;
use super::{Listing, STDIN, Selection, Selector};
use crate::types::{Failure, SkipReason};
use crate::workspace::{Barrier, RelPath, repository_root};

impl Selector<'_> {
    /// Of a diff, the lines of each file that may not be shown are blanked.
    pub(super) fn stdin(&self, selection: &mut Selection) -> Result<(), Failure> {
        static COLOUR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("the pattern is valid"));
        let Some(bytes) = self.query.stdin else {
            return Err(Failure::refused("`-` is not available here"));
        };
        let coloured = self
            .view
            .shown(&RelPath::default(), bytes)
            .map_err(|error| Failure::refused(format!("the standard input {error}")))?;
        // Mask it again, since a colour may have cut a secret in two.
        let plain = COLOUR.replace_all(&coloured, "");
        let plain = self.view.rules.secrets.mask(&plain);
        let lines: Vec<_> = plain.lines().collect();
        let mut text = String::new();
        for section in sections(&lines) {
            let names = names_in(section);
            selection.has_piped_diff |= !names.is_empty();
            match names.iter().find_map(|name| self.barrier_in_diff(name)) {
                Some((path, reason)) => {
                    selection.skipped.push(self.skipped_change(&path, reason));
                    text.push_str(&"\n".repeat(section.len()));
                }
                None => text.extend(section.iter().flat_map(|line| [line, "\n"])),
            }
        }
        if !text.trim().is_empty() {
            let listing = Listing::new(STDIN, String::new(), Body::Whole(text.clone()));
            selection.listings.push(listing.into());
        }
        selection.sources.insert(STDIN.into(), text);
        Ok(())
    }

    /// A diff does not say where its paths start: at the workspace, the current folder or the top
    /// of the repository, and maybe after a prefix. A file is hidden if any reading of its name is
    /// a secret or denied. For the other rules, the likeliest reading counts.
    fn barrier_in_diff(&self, name: &NameInDiff) -> Option<(RelPath, SkipReason)> {
        let root = self.view.tree.workspace().root();
        let top = repository_root(root).unwrap_or(root);
        let mut readings = Vec::new();
        for path in [name.likeliest(), name.whole(), name.without_prefix()] {
            for start in [top, root, self.query.folder] {
                let inside = start.join(path);
                readings.extend(inside.strip_prefix(root).ok().and_then(RelPath::new));
            }
        }
        let is_hidden = |path: &&RelPath| {
            let verdict = self.view.rules.may_read(path.as_ref(), false);
            verdict.is_err_and(|barrier| barrier != Barrier::Read)
        };
        let path = readings.iter().find(is_hidden).or(readings.first())?;
        Some((path.clone(), self.barrier(path)?))
    }
}

/// A file's name as a diff's header gives it.
#[derive(Debug, PartialEq)]
struct NameInDiff {
    text: String,
    /// It seems to start with a folder such as git's `a/`.
    has_prefix: bool,
}

impl NameInDiff {
    fn whole(&self) -> &Path {
        self.text.as_ref()
    }

    fn without_prefix(&self) -> &Path {
        let rest = self.text.split_once('/').map(|(_, rest)| rest);
        rest.unwrap_or(&self.text).as_ref()
    }

    fn likeliest(&self) -> &Path {
        if self.has_prefix {
            self.without_prefix()
        } else {
            self.whole()
        }
    }
}

/// Cuts the lines before each file of a diff. Git starts a file with a `diff` line. Without one,
/// as from `diff -u`, a file starts with its two names and a hunk.
fn sections<'a>(lines: &'a [&'a str]) -> Vec<&'a [&'a str]> {
    let mut sections = Vec::new();
    let mut start = 0;
    for (index, line) in lines.iter().enumerate() {
        let has_names = matches!(lines[index..], [old, new, hunk, ..]
            if old.starts_with("--- ") && new.starts_with("+++ ") && hunk.starts_with("@@"));
        if line.starts_with("diff ") || (has_names && !lines[start].starts_with("diff ")) {
            sections.push(&lines[start..index]);
            start = index;
        }
    }
    sections.push(&lines[start..]);
    sections
}

/// The old and new names in a section's header. There are none if it is no part of a diff.
fn names_in(section: &[&str]) -> Vec<NameInDiff> {
    let header = section.iter().take_while(|line| !line.starts_with("@@"));
    let mut names = Vec::new();
    let mut has_prefix = true;
    for line in header {
        if let Some(both) = line.strip_prefix("diff --git ") {
            // The names are as long as each other, except in a rename, which has lines of its own.
            let (old, new) = both.split_at(both.floor_char_boundary(both.len() / 2));
            has_prefix = old != new.trim_start();
            if !section
                .iter()
                .any(|line| line.starts_with("similarity index"))
            {
                let text = unquoted(new.trim_start());
                names.push(NameInDiff { text, has_prefix });
            }
        } else if !section[0].starts_with("diff ") && !section[0].starts_with("--- ") {
            break;
        } else if let Some(name) = ["rename from ", "rename to ", "copy from ", "copy to "]
            .iter()
            .find_map(|start| line.strip_prefix(start))
        {
            names.push(NameInDiff {
                text: unquoted(name),
                has_prefix: false,
            });
        } else if let Some(name) = line.strip_prefix("--- ").or(line.strip_prefix("+++ ")) {
            // A tab sets off the file's time.
            let text = unquoted(name.split('\t').next().unwrap_or(name));
            if text != "/dev/null" {
                names.push(NameInDiff { text, has_prefix });
            }
        }
    }
    names
}

/// Git quotes a name that is not plain ASCII, with the escapes of C.
fn unquoted(name: &str) -> String {
    static ESCAPE: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        regex::bytes::Regex::new(r"\\([0-3][0-7]{2}|.)").expect("the pattern is valid")
    });
    let Some(inner) = name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    else {
        return name.into();
    };
    let unescape = |found: &regex::bytes::Captures| match found[1] {
        [a, b, c] if a.is_ascii_digit() => vec![(a - b'0') << 6 | (b - b'0') << 3 | (c - b'0')],
        [b't'] => vec![b'\t'],
        [b'n'] => vec![b'\n'],
        _ => found[1].to_vec(),
    };
    String::from_utf8_lossy(&ESCAPE.replace_all(inner.as_bytes(), unescape)).into_owned()
}
