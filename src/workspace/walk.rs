//! Walking a folder on disk, in parallel. Links are reported and never followed.
//!
//! If any ignore file is a pipe or a device, all ignore files are disregarded.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use ignore::{DirEntry, WalkBuilder, WalkState};

pub(crate) enum Ignores<'a> {
    /// With the user's own ignore file, if there is one.
    Honour(Option<&'a Path>),
    Disregard,
}

/// What to do with an entry: something to keep, and whether to look inside it.
pub(crate) struct Visit<T> {
    pub keep: Option<T>,
    pub descend: bool,
}

pub(crate) struct Walked<T> {
    pub kept: Vec<T>,
    /// Folders that could not be listed, relative to the root.
    pub unreadable: Vec<PathBuf>,
}

/// Visits all below `start`. `visit` gets each entry with its path relative to `root`.
pub(crate) fn walk<T: Send>(
    root: &Path,
    start: &Path,
    ignores: Ignores,
    visit: impl Fn(&Path, &DirEntry) -> Visit<T> + Sync,
) -> Walked<T> {
    let walked = Mutex::new(Walked {
        kept: Vec::new(),
        unreadable: Vec::new(),
    });
    let start: PathBuf = root.join(start).components().collect();
    let root_length = root.as_os_str().len();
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
    builder.require_git(top.is_some()).build_parallel().run(|| {
        Box::new(|entry| match entry {
            Ok(entry) if entry.depth() == 0 => WalkState::Continue,
            Ok(entry) => {
                let Visit { keep, descend } = visit(relative(entry.path(), root_length), &entry);
                if let Some(keep) = keep {
                    walked.lock().expect("no walker panics").kept.push(keep);
                }
                if descend {
                    WalkState::Continue
                } else {
                    WalkState::Skip
                }
            }
            Err(error) => {
                if let Some(path) = failed_path(&error)
                    && path.starts_with(root)
                    && path.is_dir()
                {
                    let mut walked = walked.lock().expect("no walker panics");
                    walked
                        .unreadable
                        .push(relative(path, root_length).to_owned());
                }
                WalkState::Continue
            }
        })
    });
    if met_odd_file.load(Relaxed) {
        return walk(root, &start, Ignores::Disregard, visit);
    }
    walked.into_inner().expect("no walker panics")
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

/// Cuts the root off by its length. `strip_prefix` compares each component, which is slow on
/// large trees.
fn relative(path: &Path, root_length: usize) -> &Path {
    use std::os::unix::ffi::OsStrExt;
    let rest = &path.as_os_str().as_bytes()[root_length..];
    Path::new(std::ffi::OsStr::from_bytes(
        rest.strip_prefix(b"/").unwrap_or(rest),
    ))
}

fn failed_path(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => failed_path(err),
        _ => None,
    }
}
