//! Walking a folder on disk, in parallel. Links are reported and never followed.
//!
//! If any ignore file is a pipe or a device, all ignore files are disregarded.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ignore::{WalkBuilder, WalkState};

use super::Kind;

pub(crate) enum Ignores<'a> {
    /// With the user's own ignore file, if there is one.
    Honour(Option<&'a Path>),
    Disregard,
}

/// The entries that `keeps` takes, down to `depth` levels below `start`, in no order. Their paths
/// are relative to `root`. A folder that is not kept is not entered, and one that cannot be listed
/// comes once more, as `Unreadable`.
pub(crate) fn walk(
    root: &Path,
    start: &Path,
    depth: usize,
    ignores: Ignores,
    keeps: impl Fn(&Path, Kind) -> bool + Sync,
) -> Vec<(PathBuf, Kind)> {
    let start: PathBuf = root.join(start).components().collect();
    let honours =
        matches!(ignores, Ignores::Honour(_)) && !start.ancestors().any(has_odd_ignore_file);
    let mut builder = WalkBuilder::new(&start);
    let met_odd_file = Arc::new(AtomicBool::new(false));
    let flag = met_odd_file.clone();
    builder.filter_entry(move |entry| {
        let is_odd = honours
            && entry.file_type().is_some_and(|kind| kind.is_dir())
            && has_odd_ignore_file(entry.path());
        if is_odd {
            flag.store(true, Relaxed);
        }
        !is_odd
    });
    // Outside a repository ignore files still count. Inside one, those above it do not.
    let top = super::repository_root(root);
    if honours && let Ignores::Honour(Some(file)) = ignores {
        builder.current_dir(top.unwrap_or(root)).add_ignore(file);
    }
    builder
        .standard_filters(honours)
        .hidden(false)
        .git_global(false);
    builder.require_git(top.is_some()).max_depth(Some(depth));
    let found = Mutex::new(Vec::new());
    builder.build_parallel().run(|| {
        Box::new(|entry| {
            let (path, kind) = match &entry {
                Ok(entry) if entry.depth() == 0 => return WalkState::Continue,
                Ok(entry) => (
                    entry.path(),
                    entry.file_type().map_or(Kind::Special, Kind::from),
                ),
                Err(error) => match failed_path(error) {
                    Some(folder) if folder.is_dir() => (folder, Kind::Unreadable),
                    _ => return WalkState::Continue,
                },
            };
            match relative(path, root) {
                Some(path) if keeps(path, kind) => {
                    found
                        .lock()
                        .expect("no walker panics")
                        .push((path.into(), kind));
                    WalkState::Continue
                }
                _ if entry.is_err() => WalkState::Continue,
                _ => WalkState::Skip,
            }
        })
    });
    if met_odd_file.load(Relaxed) {
        return walk(root, &start, depth, Ignores::Disregard, keeps);
    }
    found.into_inner().expect("no walker panics")
}

/// Whether an ignore file here is a pipe or a device, which could be read without end.
fn has_odd_ignore_file(folder: &Path) -> bool {
    [".gitignore", ".ignore"].iter().any(|name| {
        folder
            .join(name)
            .metadata()
            .is_ok_and(|file| !file.is_file() && !file.is_dir())
    })
}

/// `Path::strip_prefix` compares each component, which is slow on large trees.
fn relative<'a>(path: &'a Path, root: &Path) -> Option<&'a Path> {
    let path = path.as_os_str().as_bytes();
    let rest = path.strip_prefix(root.as_os_str().as_bytes())?;
    Some(OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)).as_ref())
}

fn failed_path(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => failed_path(err),
        _ => None,
    }
}
