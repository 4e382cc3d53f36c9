//! Which removed file became which new one, judged by their content and their names.
//!
//! The layer keeps no record of a rename, and `mv` copies a folder. So, as in git, a move is
//! inferred. A file that was both rewritten and given an unrelated name counts as removed.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use crate::base::text::sha256;
use crate::workspace::MAX_FILE_BYTES;

/// With more pairs than this, lines are not compared, and only names tell of an edited file.
const MAX_COMPARED_PAIRS: usize = 10_000;

/// A file or link at one end of a possible move.
pub(super) struct End<'a> {
    pub path: PathBuf,
    pub length: u64,
    /// The time of modification, which a move keeps and a build does not.
    pub modified: (i64, i64),
    pub is_ignored: bool,
    read: Box<dyn Fn() -> Vec<u8> + 'a>,
    hash: OnceCell<String>,
    lines: OnceCell<HashSet<u64>>,
}

impl<'a> End<'a> {
    /// `read` is called only if the content matters.
    pub(super) fn new(
        path: PathBuf,
        metadata: &cap_std::fs::Metadata,
        is_ignored: bool,
        read: impl Fn() -> Vec<u8> + 'a,
    ) -> End<'a> {
        use cap_std::fs::MetadataExt;
        End {
            path,
            length: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            is_ignored,
            read: Box::new(read),
            hash: OnceCell::new(),
            lines: OnceCell::new(),
        }
    }

    fn hash(&self) -> &str {
        self.hash.get_or_init(|| sha256((self.read)()))
    }

    fn lines(&self) -> &HashSet<u64> {
        self.lines.get_or_init(|| {
            let mut lines = HashSet::new();
            for line in (self.read)().split(|byte| *byte == b'\n') {
                if !line.trim_ascii().is_empty() {
                    let mut hasher = DefaultHasher::new();
                    line.trim_ascii().hash(&mut hasher);
                    lines.insert(hasher.finish());
                }
            }
            lines
        })
    }

    /// The name up to its first ending.
    fn prefix(&self) -> Option<&OsStr> {
        self.path.file_prefix()
    }

    fn is_about_as_long_as(&self, other: &End) -> bool {
        const SLACK_BYTES: u64 = 100;
        self.length.max(other.length) <= 2 * self.length.min(other.length) + SLACK_BYTES
    }
}

/// The files that are not yet paired, and the moves found so far.
pub(super) struct Pairing<'a> {
    pub sources: Vec<End<'a>>,
    pub targets: Vec<End<'a>>,
    pub pairs: Vec<(End<'a>, End<'a>)>,
}

impl Pairing<'_> {
    /// Pairs files with the same content.
    pub(super) fn pair_unchanged(&mut self) {
        // Most moves keep the name and the time. Taking those first keeps equal files apart.
        self.pair_by(
            |end| (end.length, end.modified, end.prefix().map(OsStr::to_owned)),
            same_content,
        );
        self.pair_by(|end| end.length, same_content);
    }

    /// Pairs files of which one looks like an edit of the other.
    pub(super) fn pair_edited(&mut self) {
        if self.sources.len() * self.targets.len() <= MAX_COMPARED_PAIRS {
            self.pair_by(|_| (), shared_lines);
        }
        self.pair_by(|end| end.prefix().map(OsStr::to_owned), like_names);
    }

    /// Gives each source the target with its key that `score` rates highest.
    fn pair_by<K: Eq + Hash, S: Ord>(
        &mut self,
        key: impl Fn(&End) -> K,
        score: impl Fn(&End, &End) -> Option<S>,
    ) {
        let mut by_key: HashMap<K, Vec<End>> = HashMap::new();
        for target in std::mem::take(&mut self.targets) {
            by_key.entry(key(&target)).or_default().push(target);
        }
        for source in std::mem::take(&mut self.sources) {
            let candidates = by_key.entry(key(&source)).or_default();
            let scores = candidates.iter().enumerate();
            let best = scores
                .filter_map(|(index, target)| Some((score(&source, target)?, index)))
                .max();
            match best {
                Some((_, index)) => self.pairs.push((source, candidates.remove(index))),
                None => self.sources.push(source),
            }
        }
        self.targets = by_key.into_values().flatten().collect();
        self.targets.sort_by(|a, b| a.path.cmp(&b.path));
    }
}

/// An original beats a copy, and a file that is applied anyway beats an ignored one.
fn same_content(source: &End, target: &End) -> Option<(bool, bool, usize)> {
    let kept_its_time = source.modified == target.modified;
    let tells = kept_its_time || (source.length > 0 && !source.is_ignored);
    if !tells || (source.is_ignored && target.is_ignored) || source.hash() != target.hash() {
        return None;
    }
    Some((
        kept_its_time,
        !target.is_ignored,
        shared_names(source, target),
    ))
}

/// At least half of their lines must be the same.
fn shared_lines(source: &End, target: &End) -> Option<(bool, usize)> {
    if !source.is_about_as_long_as(target) || source.length > MAX_FILE_BYTES {
        return None;
    }
    let shared = source.lines().intersection(target.lines()).count();
    let percent = 200 * shared / (source.lines().len() + target.lines().len()).max(1);
    (percent >= 50).then_some((!target.is_ignored, percent))
}

/// `a.txt` is like `old/a.txt`, `a.bak` and `a.txt.gz`.
fn like_names(source: &End, target: &End) -> Option<(bool, usize)> {
    let is_beside = source.path.parent() == target.path.parent();
    let has_its_name = source.path.file_name() == target.path.file_name();
    let is_like = target.path.with_extension("") == source.path
        || ((is_beside || has_its_name) && source.is_about_as_long_as(target));
    is_like.then(|| (!target.is_ignored, shared_names(source, target)))
}

/// How many of their last names two paths share.
fn shared_names(source: &End, target: &End) -> usize {
    let names = source.path.iter().rev().zip(target.path.iter().rev());
    names.take_while(|(a, b)| a == b).count()
}
