//! A path inside the workspace.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

const MAX_LINKS: usize = 40;

/// Plain names joined by `/`, with no `.` or `..`. The empty path is the workspace itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct RelPath(String);

impl RelPath {
    /// `None` if the path is absolute, climbs, or is not UTF-8.
    pub(crate) fn new(path: impl AsRef<Path>) -> Option<RelPath> {
        let mut joined = RelPath::default();
        for component in path.as_ref().components() {
            match component {
                Component::Normal(name) => joined.push(name.to_str()?),
                Component::CurDir => {}
                _ => return None,
            }
        }
        Some(joined)
    }

    /// A relative path that a walk has found. Bytes that are not UTF-8 are replaced.
    pub(crate) fn lossy(path: &Path) -> RelPath {
        RelPath(path.to_string_lossy().into_owned())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn parent(&self) -> RelPath {
        match self.0.rsplit_once('/') {
            Some((parent, _)) => RelPath(parent.to_owned()),
            None => RelPath::default(),
        }
    }

    /// The folders above this path, outermost first, without the workspace itself.
    pub(crate) fn folders(&self) -> impl Iterator<Item = RelPath> + '_ {
        self.0
            .match_indices('/')
            .map(|(end, _)| RelPath(self.0[..end].to_owned()))
    }

    /// What follows `folder`, if this path is that folder or lies below it.
    pub(crate) fn below(&self, folder: &RelPath) -> Option<&str> {
        if folder.is_root() {
            return Some(&self.0);
        }
        let rest = self.0.strip_prefix(&folder.0)?;
        if rest.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('/')
        }
    }

    pub(crate) fn starts_with(&self, folder: &RelPath) -> bool {
        self.below(folder).is_some()
    }

    fn push(&mut self, name: &str) {
        if !self.is_root() {
            self.0.push('/');
        }
        self.0.push_str(name);
    }
}

impl TryFrom<String> for RelPath {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        RelPath::new(&path).ok_or_else(|| format!("`{path}` is not a path inside the workspace"))
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(if self.is_root() { "." } else { &self.0 })
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_root() { "." } else { &self.0 })
    }
}

/// Where a path leads from `start`, which has no links in it. It follows `..` and every link, also
/// where the path's end does not exist. `None` if the links form a circle.
pub(super) fn follow_links(
    start: &Path,
    path: &Path,
    mut target_of: impl FnMut(&Path) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let mut reached = start.to_owned();
    let mut pending = path.to_owned();
    let mut links = 0;
    while links <= MAX_LINKS {
        let mut components = pending.components();
        let Some(next) = components.next() else {
            return Some(reached);
        };
        let mut rest = components.as_path().to_owned();
        if next == Component::ParentDir {
            reached.pop();
        } else if next != Component::CurDir {
            // An absolute path starts afresh with its first component.
            reached.push(next);
            if let Some(target) = target_of(&reached) {
                links += 1;
                reached.pop();
                rest = target.join(rest);
            }
        }
        pending = rest;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_relative_paths_are_accepted() {
        for (given, expected) in [
            ("./a//b/", Some("a/b")),
            (".", Some("")),
            ("a/../b", None),
            ("/a", None),
        ] {
            let path = RelPath::new(given);
            assert_eq!(path.as_ref().map(RelPath::as_str), expected, "{given}");
        }
    }

    #[test]
    fn below_compares_whole_names() {
        for (path, folder, expected) in [
            ("a/b/c", "a", Some("b/c")),
            ("a", "a", Some("")),
            ("a", "", Some("a")),
            ("ab/c", "a", None),
        ] {
            let path = RelPath::new(path).unwrap();
            assert_eq!(path.below(&RelPath::new(folder).unwrap()), expected);
        }
    }
}
