//! What a `files` input selects. Each file is either shown to the model or listed as skipped.

mod added_secrets;
mod change;
mod changed_file;
mod content;
pub(super) mod enclosing;
mod hunks;
mod listing;
mod lock_files;
mod notebook;
mod parts;
mod preamble;
pub(super) mod range;
mod run_changes;
mod skip;
mod stdin;
mod whole;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(crate) use self::added_secrets::is_added_secret;
pub(crate) use self::listing::{Listing, numbered, render};
pub(crate) use self::parts::Part;
pub(crate) use self::range::ChangeRange;
use super::findings::Finding;
use crate::types::{Change, Failure, SkipReason, Skipped, closest};
use crate::workspace::{Barrier, Kind, Patterns, RelPath, Secrets, View};

pub(crate) const STDIN: &str = "<stdin>";

/// What the user asked to have selected.
pub(crate) struct SelectionQuery<'a> {
    /// What the paths are relative to.
    pub folder: &'a Path,
    /// Set for a change. The view must show its new side.
    pub range: Option<&'a ChangeRange>,
    pub exclude: &'a [String],
    /// What the earlier stages of a workflow changed.
    pub changed: &'a [Change],
    /// The text for `-`.
    pub stdin: Option<&'a [u8]>,
    /// The capability's steps, for the hint when a missing path looks like one.
    pub steps: Vec<&'a str>,
    /// The capability reports findings, so a change is there to be judged.
    pub is_review: bool,
}

#[derive(Default)]
pub(crate) struct Selection {
    /// Each file as the model is shown it, sorted by [`Listing::place`].
    pub listings: Vec<Arc<Listing>>,
    /// The listings, packed.
    pub parts: Vec<Part>,
    pub skipped: Vec<Skipped>,
    pub notices: Vec<String>,
    /// The new path of each renamed file, by its old path.
    pub renames: BTreeMap<String, String>,
    /// A finding for each secret that the change adds. No model has a say in these.
    pub added_secrets: Vec<Finding>,
    /// The text that findings are checked against, where it is not the view's: for stdin, a
    /// notebook, and a file outside a sparse checkout.
    pub sources: BTreeMap<String, String>,
    /// It comes from `--staged` or `--diff`.
    pub is_change: bool,
    /// Stdin holds a diff, whose base is not known.
    pub has_piped_diff: bool,
    /// The commit messages of a change, newest first.
    pub commits: Vec<String>,
    /// What each part starts with.
    pub preamble: String,
    pub part_bytes: usize,
}

impl Selection {
    /// The selection of a capability that takes no files: one part, which is empty.
    pub(crate) fn without_files() -> Selection {
        Selection {
            parts: vec![Part::default()],
            ..Selection::default()
        }
    }

    /// Packs some of the files.
    pub(crate) fn pack(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Part> {
        let mut wanted = self.listings.clone();
        wanted.retain(|listing| is_wanted(&listing.path));
        parts::pack(&wanted, self.part_bytes)
    }

    /// What the model is shown of a part. The files' lines were masked when they were read.
    pub(crate) fn text_of(&self, part: &Part, secrets: &Secrets) -> String {
        let mut text = secrets.mask(&self.preamble).into_owned();
        for listing in &part.0 {
            text += &format!("=== {} ===\n", secrets.mask(&listing.heading()));
            text.extend([&listing.body(), "\n"]);
        }
        text
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.listings.iter().map(|listing| listing.path.as_str())
    }

    pub(crate) fn listing(&self, path: &str) -> Option<&Listing> {
        let place = listing::folder_and_name(path);
        let index = self
            .listings
            .binary_search_by(|listing| listing.place().cmp(&place))
            .ok()?;
        Some(&self.listings[index])
    }

    /// Whether a change is under review, and the finding is on a file or on lines that it leaves
    /// as they were.
    pub(crate) fn is_outside_change(&self, finding: &Finding) -> bool {
        if !self.is_change || !finding.located {
            return false;
        }
        match (self.listing(&finding.file), finding.line) {
            (Some(listing), Some(line)) => {
                !listing.changes_any(line..=finding.end_line.unwrap_or(line))
            }
            (Some(_), None) => false,
            (None, _) => !self.skipped.iter().any(|file| file.path == finding.file),
        }
    }

    /// Takes in what was found out for some of the files.
    fn absorb(&mut self, other: Selection) {
        self.listings.extend(other.listings);
        self.skipped.extend(other.skipped);
        self.notices.extend(other.notices);
        self.renames.extend(other.renames);
        self.added_secrets.extend(other.added_secrets);
        self.sources.extend(other.sources);
    }
}

struct Selector<'a> {
    view: &'a View,
    query: &'a SelectionQuery<'a>,
    excluded: Patterns,
    /// The current folder. An `--exclude` pattern may start there, or at the root.
    here: RelPath,
    /// The files and folders that the user named, and the files that earlier stages changed.
    paths: Vec<RelPath>,
    /// Those that the user named, each with their spelling.
    named: BTreeMap<RelPath, String>,
}

pub(crate) fn select(
    query: &SelectionQuery,
    paths: &[&str],
    view: &View,
    part_bytes: usize,
) -> Result<Selection, Failure> {
    let excluded = Patterns::new(&view.tree.workspace().rooted(query.exclude))
        .map_err(|why| Failure::refused(format!("bad --exclude pattern: {why}")))?;
    let here = view.tree.resolve(query.folder).unwrap_or_default();
    let mut selector = Selector {
        view,
        query,
        excluded,
        here,
        paths: Vec::new(),
        named: BTreeMap::new(),
    };
    let is_change = query.range.is_some();
    let mut selection = Selection {
        is_change,
        part_bytes,
        ..Selection::default()
    };
    if is_change && paths.contains(&"-") {
        return Err(Failure::refused("`-` cannot go with --staged or --diff"));
    }
    if paths.is_empty() {
        let root = view.tree.workspace().root();
        let default = if is_change { root } else { query.folder };
        selector.add_path(default, &mut selection)?;
    }
    for path in paths.iter().filter(|path| **path != "-") {
        selector.add_path(&query.folder.join(path), &mut selection)?;
    }
    selector.paths.extend(selector.named.keys().cloned());
    selector.follow_run_changes();
    if let Some(range) = query.range {
        selector.change(range, &mut selection)?;
    } else {
        selector.whole_files(&mut selection)?;
    }
    if paths.contains(&"-") {
        selector.stdin(&mut selection)?;
    }
    selection.skipped.sort_by(|a, b| a.path.cmp(&b.path));
    selection.skipped.dedup();
    selection.listings.sort_by(|a, b| a.place().cmp(&b.place()));
    selection.preamble = preamble::text_for(&selection, query.is_review);
    selection.parts = parts::pack(&selection.listings, part_bytes);
    Ok(selection)
}

impl Selector<'_> {
    /// Adds a named path to the selected ones. One that names a secret is listed as skipped.
    fn add_path(&mut self, path: &Path, selection: &mut Selection) -> Result<(), Failure> {
        let view = self.view;
        let root = view.tree.workspace().root();
        let shown = path
            .strip_prefix(self.query.folder)
            .unwrap_or(path)
            .display()
            .to_string();
        let outside = || {
            let message = format!("{shown} is outside the workspace, {}", root.display());
            Failure::refused(message).hint("choose the workspace with -C DIR")
        };
        let spelled = path.strip_prefix(root).ok().and_then(RelPath::new);
        let is_secret = |path: &RelPath| view.locate(path) == Err(Barrier::Secret);
        // In a change, a link or a secret is judged under its own name, as git has it.
        if let Some(spelled) = &spelled
            && selection.is_change
            && (is_secret(spelled) || view.tree.kind(spelled) == Some(Kind::Link))
        {
            self.named.insert(spelled.clone(), shown.clone());
            if is_secret(spelled) || view.tree.resolve(path).is_none() {
                return Ok(());
            }
        }
        let resolved = view.tree.resolve(path).ok_or_else(outside)?;
        if let Some(spelled) = spelled
            && is_secret(&spelled)
            && view.tree.kind(&resolved).is_some()
        {
            selection
                .skipped
                .push(self.skipped(&spelled, SkipReason::Secret));
        } else {
            self.named.insert(resolved, shown);
        }
        Ok(())
    }

    fn missing(&self, path: &RelPath) -> Failure {
        let shown = self.named.get(path).map_or(path.as_str(), String::as_str);
        let failure = Failure::refused(format!("{shown} does not exist"));
        match closest(shown, &self.query.steps) {
            Some(step) => failure.hint(format!("did you mean `{step}`? Steps come before paths")),
            None => failure,
        }
    }

    fn is_selected(&self, path: &RelPath) -> bool {
        self.paths.iter().any(|selected| path.starts_with(selected))
    }

    fn is_shortened_lock_file(&self, path: &RelPath) -> bool {
        lock_files::is_lock_file(path) && !self.named.contains_key(path)
    }

    /// Why a path is left out whatever it holds.
    fn barrier(&self, path: &RelPath) -> Option<SkipReason> {
        let mut spellings = [path.as_str()].into_iter().chain(path.below(&self.here));
        // A fixer could otherwise move a fault to where no review looks.
        if spellings.any(|path| self.excluded.selects(path.as_ref(), false))
            && !self.was_made_by_run(path)
        {
            return Some(SkipReason::Excluded);
        }
        match self.view.rules.may_read(path.as_ref(), false) {
            Err(Barrier::Secret | Barrier::Private | Barrier::OwnFiles) => Some(SkipReason::Secret),
            Err(_) => Some(SkipReason::OutOfScope),
            Ok(()) => None,
        }
    }
}
