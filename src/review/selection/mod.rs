//! What a `files` input selects. Each file is either shown to the model or listed as skipped.

mod change;
mod parts;
mod skip;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use self::parts::Listing;
use crate::base::text::decode;
use crate::types::{Failure, SkipReason, Skipped, closest};
use crate::workspace::{
    Barrier, Kind, MAX_FILE_BYTES, Patterns, ReadError, RelPath, View, repository_root,
};

pub const STDIN: &str = "<stdin>";

/// What the user asked to have selected.
pub struct Query<'a> {
    /// What the paths are relative to.
    pub folder: &'a Path,
    pub staged: bool,
    pub diff: Option<&'a str>,
    pub exclude: &'a [String],
    /// The text for `-`.
    pub stdin: Option<&'a [u8]>,
    /// The capability's steps, for the hint when a missing path looks like one.
    pub steps: Vec<&'a str>,
    /// Whether to fill [`Selection::hunks`].
    pub keep_hunks: bool,
}

#[derive(Default)]
pub struct Selection {
    /// The text of each part.
    pub parts: Vec<String>,
    pub skipped: Vec<Skipped>,
    /// Kept, since findings are checked against it.
    pub stdin: Option<String>,
    /// For a change that will be escalated, each file's lines as they are shown.
    pub hunks: BTreeMap<String, String>,
    pub notices: Vec<String>,
}

/// A file or folder that the user named.
struct Place {
    path: RelPath,
    /// Its name in messages.
    shown: String,
}

/// One version of a file.
#[derive(Default)]
struct Content {
    /// What the model may be shown.
    text: String,
    bytes: Vec<u8>,
}

struct Selector<'a> {
    view: &'a View,
    excluded: Patterns,
    listings: Vec<Listing>,
    skipped: Vec<Skipped>,
    /// The current folder. An `--exclude` pattern may start there, or at the root.
    here: RelPath,
    notices: Vec<String>,
}

pub fn select(
    query: &Query,
    paths: &[&str],
    view: &View,
    part_bytes: usize,
) -> Result<Selection, Failure> {
    let excluded = Patterns::new(&view.tree.workspace().rooted(query.exclude))
        .map_err(|why| Failure::refused(format!("bad --exclude pattern: {why}")))?;
    let here = view.tree.resolve(query.folder).unwrap_or_default();
    let mut selector = Selector {
        view,
        excluded,
        here,
        listings: Vec::new(),
        skipped: Vec::new(),
        notices: Vec::new(),
    };
    let is_change = query.staged || query.diff.is_some();
    if is_change && paths.contains(&"-") {
        return Err(Failure::refused("`-` cannot go with --staged or --diff"));
    }
    let mut places = Vec::new();
    if paths.is_empty() {
        let root = view.tree.workspace().root();
        let default = if is_change { root } else { query.folder };
        places.extend(selector.place(default, query)?);
    }
    for path in paths.iter().filter(|path| **path != "-") {
        places.extend(selector.place(&query.folder.join(path), query)?);
    }
    if is_change {
        selector.change(&places, query)?;
    } else {
        selector.whole_files(&places, query)?;
    }
    let mut stdin = None;
    if paths.contains(&"-") {
        let bytes = query
            .stdin
            .ok_or_else(|| Failure::refused("`-` is not available here"))?;
        let text = view
            .shown(&RelPath::default(), bytes)
            .map_err(|error| Failure::refused(format!("the standard input {error}")))?;
        let text = selector.without_barred_hunks(&text);
        selector.listings.extend(Listing::whole(STDIN, &text));
        stdin = Some(text);
    }
    selector.skipped.sort_by(|a, b| a.path.cmp(&b.path));
    selector.skipped.dedup();
    let mut hunks = BTreeMap::new();
    if is_change && query.keep_hunks {
        for listing in &selector.listings {
            hunks.insert(listing.path.clone(), listing.body.clone());
        }
    }
    Ok(Selection {
        hunks,
        notices: selector.notices,
        parts: parts::pack(selector.listings, part_bytes, is_change),
        skipped: selector.skipped,
        stdin,
    })
}

fn missing(shown: &str, query: &Query) -> Failure {
    let failure = Failure::refused(format!("{shown} does not exist"));
    match closest(shown, &query.steps) {
        Some(step) => failure.hint(format!("did you mean `{step}`? Steps come before paths")),
        None => failure,
    }
}

impl Selector<'_> {
    /// Where a named path lies in the workspace. One that names a secret is listed as skipped.
    fn place(&mut self, path: &Path, query: &Query) -> Result<Option<Place>, Failure> {
        let view = self.view;
        let root = view.tree.workspace().root();
        let shown = path.strip_prefix(query.folder).unwrap_or(path).display();
        let Some(resolved) = view.tree.resolve(path) else {
            let message = format!("{shown} is outside the workspace, {}", root.display());
            return Err(Failure::refused(message).hint("choose the workspace with -C DIR"));
        };
        if let Some(spelled) = path.strip_prefix(root).ok().and_then(RelPath::new)
            && view.locate(&spelled) == Err(Barrier::Secret)
            && view.tree.kind(&resolved).is_some()
        {
            self.skip(&spelled, SkipReason::Secret);
            return Ok(None);
        }
        Ok(Some(Place {
            path: resolved,
            shown: shown.to_string(),
        }))
    }

    fn whole_files(&mut self, places: &[Place], query: &Query) -> Result<(), Failure> {
        let mut files = BTreeMap::new();
        let mut git_failure = None;
        for Place { path, shown } in places {
            let Some(kind) = self.view.tree.kind(path) else {
                return Err(missing(shown, query));
            };
            if kind != Kind::Dir {
                files.insert(path.clone(), kind);
                continue;
            }
            let (mut entries, failure) = self.view.tree.entries_and_git_failure(path, usize::MAX);
            git_failure = git_failure.or(failure);
            entries.retain(|(_, kind)| *kind != Kind::Dir);
            if entries.is_empty() && !skip::files_below(self.view, path).is_empty() {
                self.skip(path, self.barrier(path).unwrap_or(SkipReason::Ignored));
            }
            files.extend(entries);
        }
        if let Some(failure) = git_failure {
            self.report_git_failure(&failure);
        }
        for (path, kind) in files {
            if let Some(content) = self.read_or_skip(&path, kind) {
                self.listings
                    .extend(Listing::whole(path.as_str(), &content.text));
            }
        }
        Ok(())
    }

    /// Reports that git cannot list the tracked files, since an ignore file could then hide one.
    fn report_git_failure(&mut self, failure: &Failure) {
        let workspace = self.view.tree.workspace();
        let has_index =
            |root: &Path| root.join(".git").is_file() || root.join(".git/index").exists();
        if repository_root(workspace.root()).is_some_and(has_index) {
            self.notices.push(format!(
                "tracked files that an ignore file names are left out, since {failure}"
            ));
            self.skipped.push(Skipped {
                path: ".git/index".into(),
                reason: SkipReason::Unreadable,
                unreviewed_source: true,
            });
        }
    }

    /// In `git diff | yori-code NAME -`, the lines of a file that may not be shown are blanked.
    fn without_barred_hunks(&mut self, text: &str) -> String {
        let mut barred = false;
        let mut kept = String::new();
        for line in text.lines() {
            if let Some(paths) = line.strip_prefix("diff --git ") {
                barred = false;
                if let Some(path) = new_path_of(paths)
                    && let Some(reason) = self.barrier(&path)
                {
                    self.skip(&path, reason);
                    barred = true;
                }
            }
            if !barred {
                kept.push_str(line);
            }
            kept.push('\n');
        }
        kept
    }

    /// Why a path is left out whatever it holds.
    fn barrier(&self, path: &RelPath) -> Option<SkipReason> {
        let mut spellings = [path.as_str()].into_iter().chain(path.below(&self.here));
        if spellings.any(|path| self.excluded.selects(path.as_ref(), false)) {
            return Some(SkipReason::Excluded);
        }
        match self.view.rules.may_read(path.as_ref(), false) {
            Err(Barrier::Secret | Barrier::OwnFiles) => Some(SkipReason::Secret),
            Err(_) => Some(SkipReason::OutOfScope),
            Ok(()) => None,
        }
    }

    /// A file's content, or nothing once it has been listed as skipped.
    fn read_or_skip(&mut self, path: &RelPath, kind: Kind) -> Option<Content> {
        let reason = match (self.barrier(path), kind) {
            (Some(reason), _) => reason,
            (None, Kind::Link) => SkipReason::Link,
            (None, Kind::Submodule | Kind::Dir) => SkipReason::Submodule,
            (None, Kind::Special | Kind::Unreadable) => SkipReason::Unreadable,
            (None, Kind::File) => match self.read(path) {
                Ok(content) => return Some(content),
                Err(ReadError::Binary) => SkipReason::Binary,
                Err(ReadError::TooLarge) => SkipReason::Oversized,
                Err(_) => SkipReason::Unreadable,
            },
        };
        self.skip(path, reason);
        None
    }

    fn read(&mut self, path: &RelPath) -> Result<Content, ReadError> {
        let (_, bytes) = self.view.bytes(path, MAX_FILE_BYTES)?;
        let text = self.view.shown(path, &bytes)?;
        if text.contains('\u{fffd}') && decode(&bytes).1 {
            self.notices.push(format!(
                "{path} is not UTF-8, so the model can read only its ASCII text"
            ));
        }
        Ok(Content { text, bytes })
    }

    fn skip(&mut self, path: &RelPath, reason: SkipReason) {
        self.skipped.push(skip::skipped(self.view, path, reason));
    }
}

/// The second path of `a/x b/x`, in a diff's header. Git may have quoted it.
fn new_path_of(paths: &str) -> Option<RelPath> {
    let paths = paths.trim_end_matches('"');
    let (_, path) = paths.rsplit_once(" b/").or(paths.rsplit_once(" \"b/"))?;
    RelPath::new(path)
}

/// Lines as the model sees them, each after its number.
pub fn numbered<'a>(first: usize, lines: impl Iterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for (number, line) in (first..).zip(lines) {
        let _ = writeln!(text, "{number}\t{line}");
    }
    text
}
