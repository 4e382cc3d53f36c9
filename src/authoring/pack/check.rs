//! Whether the packs in a workspace are as its lock file says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::lock::{LockedPack, hash};
use super::{LOCK_FILE, PackLock};
use crate::capability::catalog::{Catalog, Directory, PACKS_FOLDER, pack_names};
use crate::document::MAX_BYTES;
use crate::types::{Code, Diagnostic};
use crate::workspace::{Kind, RelPath, View};

/// Each file of a pack that is changed, added or missing, and each pack that is not locked.
pub(crate) fn faults(view: &View) -> Vec<Diagnostic> {
    let lock = match PackLock::read(view) {
        Ok(lock) => lock,
        Err(faults) => return faults,
    };
    let mut faults = Vec::new();
    for name in pack_names(view) {
        if !lock.packs.contains_key(&name) {
            let message = format!("this pack is not in {LOCK_FILE}");
            let fault = Diagnostic::of_file(
                Code::PackChanged,
                message,
                &format!("{PACKS_FOLDER}/{name}"),
            );
            faults.push(fault.help("remove it, and add it with `yori-code pack add`"));
        }
    }
    for (name, pack) in &lock.packs {
        for (path, difference) in differences(pack, &installed_files(view, name)) {
            let file = format!("{PACKS_FOLDER}/{name}/{path}");
            let fault = Diagnostic::of_file(Code::PackChanged, difference.to_string(), &file);
            faults.push(fault.help(format!(
                "change a pack with `extends` in a manifest of your own; \
                 `yori-code pack update {name}` fetches it again"
            )));
        }
    }
    faults
}

/// Says so if a capability that has been loaded comes from a pack that is not as it was fetched.
pub(crate) fn notice_of_edits(catalog: &Catalog) -> Option<String> {
    let directories = catalog.directories().iter();
    let is_used = |pack: &&Arc<Directory>| {
        pack.folder().starts_with(PACKS_FOLDER) && pack.loaded().next().is_some()
    };
    directories.filter(is_used).find_map(|pack| {
        let mut faults = faults(catalog.trusted_view()).into_iter();
        let Diagnostic { file, message, .. } = faults.find(|fault| {
            fault.file == LOCK_FILE || Path::new(&fault.file).starts_with(pack.folder())
        })?;
        Some(format!("{file}: {message}; `yori-code validate` says more"))
    })
}

#[derive(PartialEq, strum::Display)]
pub(super) enum FileDifference {
    #[strum(to_string = "this file is not as .yori/packs.lock has it")]
    Changed,
    #[strum(to_string = "this file is not in .yori/packs.lock")]
    Added,
    #[strum(to_string = "this file of .yori/packs.lock is missing")]
    Missing,
}

/// The bytes of a pack's files by their path inside it. They are `None` for a link, and for a file
/// that cannot be read.
pub(super) type InstalledFiles = BTreeMap<String, Option<Vec<u8>>>;

/// Hidden files are left out, as they are when a pack is fetched.
pub(super) fn installed_files(view: &View, name: &str) -> InstalledFiles {
    let in_workspace = |inside: &str| {
        RelPath::new(format!("{PACKS_FOLDER}/{name}/{inside}")).expect("the names are plain")
    };
    let mut files = InstalledFiles::new();
    let mut folders = vec![String::new()];
    while let Some(folder) = folders.pop() {
        for (child, kind) in view.tree.children(&in_workspace(&folder)) {
            let inside = format!("{folder}{child}");
            if child.starts_with('.') {
                continue;
            }
            if kind == Kind::Dir {
                folders.push(inside + "/");
                continue;
            }
            let read = || view.tree.read(&in_workspace(&inside), MAX_BYTES + 1).ok();
            let bytes = if kind == Kind::File { read() } else { None };
            files.insert(inside, bytes);
        }
    }
    files
}

pub(super) fn differences(
    pack: &LockedPack,
    installed: &InstalledFiles,
) -> Vec<(String, FileDifference)> {
    let mut differences = Vec::new();
    for path in BTreeSet::from_iter(pack.files.keys().chain(installed.keys())) {
        let difference = match (pack.files.get(path), installed.get(path)) {
            (Some(locked), Some(Some(bytes))) if *locked == hash(bytes) => continue,
            (Some(_), Some(_)) => FileDifference::Changed,
            (Some(_), None) => FileDifference::Missing,
            (None, _) => FileDifference::Added,
        };
        differences.push((path.clone(), difference));
    }
    differences
}
