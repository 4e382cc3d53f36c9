//! What a `files` input selects. Each file is either shown to the model or listed as skipped.

mod change;
mod parts;
mod skip;

use std::collections::BTreeMap;
use std::fmt::Write;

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
    pub folder: &'a std::path::Path,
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
    let default = [if is_change {
        view.tree.workspace().root()
    } else {
        query.folder
    }
    .to_owned()];
    let given: Vec<_> = paths
        .iter()
        .filter(|path| **path != "-")
        .map(|path| query.folder.join(path))
        .collect();
    for path in if paths.is_empty() {
        &default[..]
    } else {
        &given
    } {
        let shown = path.strip_prefix(query.folder).unwrap_or(path).display();
        let outside = || {
            Failure::refused(format!(
                "{shown} is outside the workspace, {}",
                view.tree.workspace().root().display()
            ))
            .hint("choose the workspace with -C DIR")
        };
        let place = view.tree.resolve(path).ok_or_else(outside)?;
        let spelled = path
            .strip_prefix(view.tree.workspace().root())
            .ok()
            .and_then(RelPath::new);
        match spelled.filter(|spelled| view.locate(spelled) == Err(Barrier::Secret)) {
            Some(secret) if view.tree.kind(&place).is_some() => {
                selector.skip(&secret, SkipReason::Secret)
            }
            _ => places.push((place, shown.to_string())),
        }
    }
    if is_change {
        selector.change(query.diff, query.staged, &places, query)?;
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
    let hunks = selector
        .listings
        .iter()
        .filter(|_| is_change && query.keep_hunks)
        .map(|listing| (listing.path.clone(), listing.body.clone()));
    Ok(Selection {
        hunks: hunks.collect(),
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
    fn whole_files(&mut self, places: &[(RelPath, String)], query: &Query) -> Result<(), Failure> {
        let mut files = BTreeMap::new();
        for (place, shown) in places {
            match self
                .view
                .tree
                .kind(place)
                .ok_or_else(|| missing(shown, query))?
            {
                Kind::Dir => {
                    let mut entries = self.view.tree.entries(place, usize::MAX);
                    entries.retain(|(_, kind)| *kind != Kind::Dir);
                    if entries.is_empty() && !skip::files_below(self.view, place).is_empty() {
                        self.skip(place, self.barrier(place).unwrap_or(SkipReason::Ignored));
                    }
                    files.extend(entries);
                }
                kind => drop(files.insert(place.clone(), kind)),
            }
        }
        if places
            .iter()
            .any(|(place, _)| self.view.tree.kind(place) == Some(Kind::Dir))
        {
            self.check_git_answers();
        }
        for (path, kind) in files {
            if let Some((text, _)) = self.admit(&path, kind) {
                self.listings.extend(Listing::whole(path.as_str(), &text));
            }
        }
        Ok(())
    }

    /// Without git's list of tracked files, an ignore file could hide one.
    fn check_git_answers(&mut self) {
        let workspace = self.view.tree.workspace();
        let has_index = |root: &std::path::Path| {
            root.join(".git").is_file() || root.join(".git/index").exists()
        };
        if let Some(Err(failure)) = repository_root(workspace.root())
            .filter(|root| has_index(root))
            .map(|_| workspace.git().tracked())
        {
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
                let path = paths
                    .trim_end_matches('"')
                    .rsplit_once(" b/")
                    .or(paths.trim_end_matches('"').rsplit_once(" \"b/"));
                let reason = path
                    .and_then(|(_, path)| RelPath::new(path))
                    .and_then(|path| Some((self.barrier(&path)?, path)));
                barred = reason
                    .map(|(reason, path)| self.skip(&path, reason))
                    .is_some();
            }
            kept.extend([if barred { "" } else { line }, "\n"]);
        }
        kept
    }

    /// Why a path is left out whatever it holds.
    fn barrier(&self, path: &RelPath) -> Option<SkipReason> {
        let mut spellings = [path.as_str()].into_iter().chain(path.below(&self.here));
        match self.view.rules.may_read(path.as_ref(), false) {
            _ if spellings.any(|path| self.excluded.selects(path.as_ref(), false)) => {
                Some(SkipReason::Excluded)
            }
            Err(Barrier::Secret | Barrier::OwnFiles) => Some(SkipReason::Secret),
            Err(_) => Some(SkipReason::OutOfScope),
            Ok(()) => None,
        }
    }

    /// The text and the bytes of a file, or nothing once it has been listed as skipped.
    fn admit(&mut self, path: &RelPath, kind: Kind) -> Option<(String, Vec<u8>)> {
        let reason = match (self.barrier(path), kind) {
            (Some(reason), _) => reason,
            (None, Kind::Link) => SkipReason::Link,
            (None, Kind::Submodule | Kind::Dir) => SkipReason::Submodule,
            (None, Kind::Special | Kind::Unreadable) => SkipReason::Unreadable,
            (None, Kind::File) => match self
                .view
                .bytes(path, MAX_FILE_BYTES)
                .and_then(|(_, bytes)| Ok((self.view.shown(path, &bytes)?, bytes)))
            {
                Ok((text, bytes)) => {
                    if text.contains('\u{fffd}') && decode(&bytes).1 {
                        self.notices.push(format!(
                            "{path} is not UTF-8, so the model can read only its ASCII text"
                        ));
                    }
                    return Some((text, bytes));
                }
                Err(ReadError::Binary) => SkipReason::Binary,
                Err(ReadError::TooLarge) => SkipReason::Oversized,
                Err(_) => SkipReason::Unreadable,
            },
        };
        self.skip(path, reason);
        None
    }

    fn skip(&mut self, path: &RelPath, reason: SkipReason) {
        self.skipped.push(skip::skipped(self.view, path, reason));
    }
}

/// Lines as the model sees them, each after its number.
pub fn numbered<'a>(first: usize, lines: impl Iterator<Item = &'a str>) -> String {
    (first..)
        .zip(lines)
        .fold(String::new(), |mut text, (number, line)| {
            let _ = writeln!(text, "{number}\t{line}");
            text
        })
}
